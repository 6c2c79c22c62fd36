from functools import partial
from importlib.util import find_spec

import flights
import numpy as np
import pandas as pd
import psutil
import pytest
from contestants import Local, Peer
from helpers import coverage
from workloads import distance_from, normal_data, relative_error

import bayeslin as bl
from bayeslin import reference as ref

KNOWN = {"prior_precision": 1.0, "noise_variance": 1.0, "fit_intercept": False}
TARGETS = {"default": {8: 2.5, 32: 3, 128: 3}, "sherman-morrison": {8: 3, 32: 4, 128: 4}}
FEW = 700  # rows for the loops in Python
HAS_RIVER = find_spec("river") is not None  # it needs a newer Python than we do
widths = pytest.mark.parametrize("d", [8, 32, 128], ids="d{}_".format)


def river_forecasts(rows, y, **options):
    from river.linear_model import BayesianLinearRegression

    model, forecasts = BayesianLinearRegression(**options), []
    for row, target in zip(rows, y, strict=True):
        forecast = model.predict_dist_one(row)
        forecasts.append((forecast.mu, forecast.sigma))
        model.learn_one(row, target)
    return np.transpose(forecasts)


@pytest.mark.target
@widths
@pytest.mark.parametrize("method", TARGETS)
def test_stream(race, quick, threads, method, d):
    X, y = normal_data((200_000 if quick else 16_000_000) // d, d)

    def beside_batch_fits(rows, prior):
        """Return the error of an early row's mean and of the last, beside batch solutions."""
        expected = {
            t: rows[t] @ np.linalg.solve(prior + rows[:t].T @ rows[:t], rows[:t].T @ y[:t])
            for t in (FEW - 1, len(y) - 1)
        }
        return lambda found: max(abs(found[0][t] - mean) for t, mean in expected.items())

    def ours(count):
        def run():
            threads(count)
            options = {} if method == "default" else KNOWN | {"method": method}
            trace = bl.OnlineRegression(**options).run(X, y)
            return trace.mean, trace.std

        return Local(run, error=of_ours)

    of_known = beside_batch_fits(X, np.eye(d))
    of_ours = beside_batch_fits(np.c_[np.ones(len(y)), X], 0) if method == "default" else of_known
    race(
        f"Stream, {method}, d = {d}",
        {
            "bayeslin": ours(bl.show_config()["threads"]),
            "bayeslin, one thread": ours(1),
            "numba loop": Peer("numba", "numba_loop", X=X, y=y),
        },
        error=of_known,
        targets={"numba loop": TARGETS[method][d]},
        per=len(y),
    )


def test_one_update_call(race):
    X, y = normal_data(5000, 8)
    rows = list(zip(X, y, strict=True))

    def updates():
        online = bl.OnlineRegression(**KNOWN)
        for x, target in rows:
            online.update(x, target)
        return online.coef_

    race(
        "One update call, d = 8",
        {
            "bayeslin": updates,
            "numpy loop": lambda: ref.online.sherman_morrison(X, y, 1.0, 1.0)[2].mean,
        },
        error=distance_from(ref.ridge.ridge(X, y, 1.0, None, False)[0]),
        targets={"numpy loop": 12},
        per=5000,
    )


@pytest.mark.parametrize(("option", "value"), [("half_life", 100), ("window", 250)])
@widths
def test_forgetting(race, quick, d, option, value):
    X, y = normal_data((100_000 if quick else 1_600_000) // d, d)

    def exact_forecast(t):
        past = slice(max(t - 6000, 0), t)  # older rows weigh less than 1e-18
        left = ref.online.weights_in_effect(np.ones(len(y[past])), **{option: value})
        coef, intercept = ref.least_squares.least_squares(X[past], y[past], left)
        return intercept + X[t] @ coef

    # Several rows in a run, since a peer that solves now and then is exact just after it has.
    expected = [exact_forecast(t) for t in range(len(y) - 5, len(y))]
    peer = partial(Peer, "polars-online", X=X, y=y, **{option: value})
    exact = {"polars-online ewridge, solving every row": peer("ewridge", every_row=True)}
    others = {}
    if option == "half_life":  # with a window, its default is to solve every row
        others["polars-online ewridge, default schedule"] = peer("ewridge", every_row=False)
        exact["polars-online rls"] = peer("rls")
    race(
        f"Stream with {option}={value}, d = {d}",
        {
            "bayeslin": lambda: bl.OnlineRegression(**{option: value}).run(X, y).mean,
            **exact,
        },
        others=others,
        error=lambda means: np.abs(means[-5:] - expected).max() / y.std(),
        peer_tol=0.2,  # the default schedule forecasts from a stale fit
        targets=dict.fromkeys(exact, 3),
        per=len(y),
    )


def test_flights(race, quick):
    """river does not learn the noise, so it runs with each variance that a user might give it."""
    table = flights.load_flights()[: 20_000 if quick else None]
    X = pd.get_dummies(table[flights.NUMBERS + flights.CATEGORIES], dtype=float).assign(one=1.0)
    y, design, rows = table["arr_delay"].to_numpy(), X.to_numpy(), X.to_dict("records")

    def residual_variance(n):
        coef, _, rank, _ = np.linalg.lstsq(design[:n], y[:n], rcond=None)
        return np.sum((y[:n] - design[:n] @ coef) ** 2) / (n - rank)

    def river(variance):
        # The prior keeps the strength, beside the noise, that it has by default.
        return Local(
            lambda: river_forecasts(rows, y.tolist(), alpha=1 / variance, beta=1 / variance),
            answer=lambda out: (out[0], (out[0] - 1.6449 * out[1], out[0] + 1.6449 * out[1])),
        )

    def rms_error(answer):
        return np.sqrt(np.mean((y - answer[0]) ** 2))

    variances = {
        "river, noise of the first 1,000 rows": residual_variance(1000),
        "river, noise of all rows": residual_variance(len(y)),
        "river, default noise of 1": 1.0,
    }
    ours = Local(
        lambda: bl.OnlineRegression().run(X, y),
        answer=lambda trace: (trace.mean, trace.interval(0.9)),
    )
    answers = race(
        "Stream of the flights",
        {"bayeslin": ours} | {who: river(v) for who, v in variances.items() if HAS_RIVER},
        error=lambda answer: relative_error(rms_error(answer), np.sqrt(residual_variance(len(y)))),
        tol=0.02,  # forecasts are a little worse than a fit in hindsight
        peer_tol=0.02,
        per=len(y),
        figures=lambda answer: {"rms_error": rms_error(answer), "coverage": coverage(answer[1], y)},
    )
    assert 0.88 < coverage(answers["bayeslin"][1], y) < 0.945


@pytest.mark.long
def test_soak(race, quick):
    chunks, size = (20 if quick else 1000), 100_000
    rng, online, moments = np.random.default_rng(0), bl.OnlineRegression(), bl.Moments()
    megabytes = []

    def soak():
        for _ in range(chunks):
            X = 100 + rng.random((size, 8))
            y = X @ np.arange(1.0, 9) + rng.random(size)
            online.run(X, y)
            moments.update(X, y)
            megabytes.append(psutil.Process().memory_info().rss / 1e6)
        return bl.LeastSquares().fit_moments(moments)

    def error(batch):
        return max(
            np.abs(online.coef_ / batch.coef_ - 1).max(),
            abs(online.noise_variance_ / batch.noise_variance_ - 1),
        )

    work = f"Soak of {chunks * size:,} rows, with their generation"
    race(work, {"bayeslin": soak}, error=error, tol=1e-9, once=True)
    race.note(megabytes_grown=max(megabytes[10:]) - max(megabytes[:10]))
    assert max(megabytes[10:]) < max(megabytes[:10]) + 10
