"""Clock time, drift, many keys, and rows that come as dicts."""

import numpy as np
import pandas as pd
import pytest
from contestants import Local, Peer
from helpers import added_megabytes
from statsmodels.tsa.statespace.mlemodel import MLEModel
from workloads import distance_from, normal_data, relative_error

import bayeslin as bl
from bayeslin import reference as ref

RLS, RIDGE = "polars-online rls", "polars-online ewridge, solving every row"
UNIT_PRIOR = {"prior_precision": 1.0, "noise_variance": 1.0}
widths = pytest.mark.parametrize("d", [8, 32], ids="d{}_".format)


def rows_for(d, quick):
    return normal_data((100_000 if quick else 3_200_000) // d, d)


def of_the_last(expected, y):
    return lambda means: np.abs(means[-len(expected) :] - expected).max() / y.std()


@pytest.mark.target
@widths
@pytest.mark.parametrize("option", ["half_life", "window"])
def test_clock(race, quick, d, option):
    X, y = rows_for(d, quick)
    # No row falls on a window's far edge, which the two libraries need not treat alike.
    seconds, span = 2 * np.cumsum(np.random.default_rng(0).integers(1, 10, len(y))), 2501
    times = seconds.astype("datetime64[s]")

    def exact_forecast(t):
        past = slice(max(t - 15_000, 0), t)  # older rows weigh less than 1e-17
        left = ref.online.weights_by_clock(1.0, seconds[t] - seconds[past], **{option: span})
        coef, intercept = ref.least_squares.least_squares(X[past], y[past], left)
        return intercept + X[t] @ coef

    given = {"X": X, "y": y, "seconds": seconds, option: span}
    peers = {RIDGE: Peer("polars-online", "ewridge", every_row=True, **given)}
    if option == "half_life":
        peers[RLS] = Peer("polars-online", "rls", **given)
    options = {option: np.timedelta64(span, "s")}
    race(
        f"Stream with a {option} in clock time, d = {d}",
        {"bayeslin": lambda: bl.OnlineRegression(**options).run(X, y, time=times).mean, **peers},
        error=of_the_last([exact_forecast(t) for t in range(len(y) - 5, len(y))], y),
        peer_tol=0.02,  # its window is that of the row before
        targets={tuple(peers): 4},
        per=len(y),
    )


@pytest.mark.target
@widths
def test_drift(race, quick, d):
    (X, y), drift, n = rows_for(d, quick), np.full(d + 1, 1e-3), 3000  # by then the start is lost
    design, start = np.c_[np.ones(n), X[-n:]], (np.zeros(d + 1), np.eye(d + 1))
    expected = ref.online.kalman(design, y[-n:], np.tile(drift, (n, 1)), np.ones(n), *start)[0]
    race(
        f"Stream with drift, d = {d}",
        {
            "bayeslin": lambda: bl.OnlineRegression(drift=drift, noise_variance=1.0).run(X, y).mean,
            "polars-online kalman": Peer("polars-online", "kalman", X=X, y=y, drift=drift),
        },
        error=of_the_last(expected[-5:], y),
        targets={"polars-online kalman": 4},
        per=len(y),
    )


@pytest.mark.target
@widths
def test_ten_thousand_keys(race, quick, d):
    n_keys = 100 if quick else 10_000
    X, y = normal_data(100 * n_keys, d)
    keys = np.random.default_rng(0).integers(0, n_keys, len(y))

    def exact_forecasts(alpha):
        for t in range(len(y) - 5, len(y)):
            own = np.flatnonzero(keys[:t] == keys[t])
            coef = ref.ridge.ridge(np.c_[np.ones(len(own)), X[own]], y[own], alpha, None, False)[0]
            yield coef[0] + X[t] @ coef[1:]

    def ours(**options):
        return lambda: bl.OnlinePerGroup(bl.OnlineRegression(**options)).run(X, y, groups=keys).mean

    race(
        f"Streams for {n_keys:,} keys of 100 rows, d = {d}",
        {
            "bayeslin": ours(**UNIT_PRIOR, intercept_prior=(0.0, 1.0)),
            RLS: Peer("polars-online", "rls", X=X, y=y, keys=keys, delta=1.0),
        },
        others={
            "bayeslin, default prior and learned noise": Local(
                ours(), error=of_the_last(list(exact_forecasts(0.0)), y)
            )
        },
        error=of_the_last(list(exact_forecasts(1.0)), y),
        targets={RLS: 4},
        per=len(y),
    )


@pytest.mark.target
@pytest.mark.parametrize("smooths", [False, True], ids=["filter", "smoother"])
def test_state_space(race, quick, smooths):
    (X, y), drift = normal_data(5000 if quick else 100_000, 8), np.full(9, 1e-3)
    model = MLEModel(y, k_states=9, initialization="diffuse")
    model["design"], model["obs_cov"] = np.c_[np.ones(len(y)), X].T[None], [[1.0]]
    model["transition"] = model["selection"] = np.eye(9)
    model["state_cov"] = np.diag(drift)

    def theirs():
        """It is asked for no more than we give: forecasts, or states and their variances."""
        if not smooths:
            model.ssm.set_conserve_memory(
                memory_no_predicted=True,
                memory_no_filtered=True,
                memory_no_gain=True,
                memory_no_smoothing=True,
            )
            found = model.ssm.filter()
            return np.c_[found.forecasts[0], np.sqrt(found.forecasts_error_cov[0, 0])]
        model.ssm.set_smoother_output(0, smoother_state=True, smoother_state_cov=True)
        found = model.ssm.smooth()
        return np.c_[found.smoothed_state[1], np.sqrt(found.smoothed_state_cov[1, 1])]

    def ours():
        trace = bl.OnlineRegression(drift=drift, noise_variance=1.0).run(X, y, smooth=smooths)
        return (
            np.c_[trace.coef[:, 0], trace.coef_std[:, 0]]
            if smooths
            else np.c_[trace.mean, trace.std]
        )

    expected = theirs()[30:]
    race(
        f"Kalman {'filter and smoother' if smooths else 'filter'}, d = 8",
        {"bayeslin": ours, "statsmodels": theirs},
        error=lambda answer: relative_error(answer[30:], expected),
        targets={"statsmodels": 10},
        per=len(y),
    )


@pytest.mark.target
@widths
def test_choosing_the_half_life(race, quick, d):
    X, y = rows_for(d, quick)
    race(
        f'Stream with half_life="auto", d = {d}',
        {
            "bayeslin": lambda: bl.OnlineRegression(half_life="auto").run(X, y).mean,
            "bayeslin, half_life=1000": lambda: bl.OnlineRegression(half_life=1000).run(X, y).mean,
        },
        error=lambda means: abs(np.mean((means - y)[len(y) // 2 :] ** 2) - 1),
        tol=0.1,  # the noise has a variance of 1
        targets={"bayeslin, half_life=1000": 1 / 5},
        per=len(y),
    )


@pytest.mark.target
def test_river(race):
    river = pytest.importorskip("river.linear_model")
    X, y = normal_data(3000, 8)
    rows = list(
        zip(pd.DataFrame(X, columns=list("abcdefgh")).to_dict("records"), y.tolist(), strict=True)
    )

    def last_forecast(model):
        for x, target in rows:
            forecast = model.predict_one(x)
            model.learn_one(x, target)
        return forecast

    race(
        "predict_one and learn_one from a dict, d = 8",
        {
            "bayeslin": lambda: last_forecast(
                bl.river.Regressor(**UNIT_PRIOR, fit_intercept=False)
            ),
            "river": lambda: last_forecast(river.BayesianLinearRegression(alpha=1, beta=1)),
        },
        error=distance_from(X[-1] @ ref.ridge.ridge(X[:-1], y[:-1], 1.0, None, False)[0]),
        targets={"river": 4},
        per=len(y),
    )


@pytest.mark.target
def test_thompson(race):
    X, y = normal_data(20_000, 8)
    X, y, x = X.reshape(1000, 20, 8), y.reshape(1000, 20).copy(), np.ones(8)
    y[617] += 10 * X[617] @ x  # so that every draw chooses this arm
    bank = bl.OnlinePerGroup(bl.OnlineRegression(**UNIT_PRIOR, fit_intercept=False))
    bank.run(X.reshape(-1, 8), y.ravel(), groups=np.repeat(np.arange(1000), 20))
    rng = np.random.default_rng(0)
    race(
        "A Thompson draw over 1,000 arms, d = 8",
        {
            "bayeslin": lambda: bank.sample(x, rng).argmax(),
            "bayesianbandits": Peer("bayesianbandits", "thompson", X=X, y=y, x=x),
        },
        error=lambda arm: arm != 617,
        targets={"bayesianbandits": 50},
    )


@pytest.mark.target
def test_update_from_a_dict(race):
    X, y = normal_data(5000, 5)
    frame, rng = pd.DataFrame(X, columns=list("abcde")), np.random.default_rng(0)
    for name, count in {"town": 6, "kind": 3, "agent": 4}.items():
        frame[name] = rng.choice([f"{name} {j}" for j in range(count)], len(y))
    dense = np.ascontiguousarray(pd.get_dummies(frame, dtype=float))

    def updates(rows):
        pairs = list(zip(rows, y.tolist(), strict=True))

        def run():
            online = bl.OnlineRegression(**UNIT_PRIOR)
            online.run(frame[:50], y[:50])
            for x, target in pairs[50:]:
                online.update(x, target)
            return online.coef_

        return run

    race(
        "One update of 8 features, 3 of them categorical",
        {"bayeslin": updates(frame.to_dict("records")), "bayeslin, from an array": updates(dense)},
        error=distance_from(ref.ridge.ridge(dense, y, 1.0, None, True)[0]),
        targets={"bayeslin, from an array": 1 / 4},
        per=len(y),
    )


@pytest.mark.long
def test_a_million_keys(race, quick):
    """Each key has 15 rows, at which it is largest: it keeps its first rows until it has 16."""
    n_keys = 20_000 if quick else 1_000_000
    set_up = f"rng, keys, bank = np.random.default_rng(0), np.arange({n_keys}), bl.OnlinePerGroup()"
    work = """
        for part in np.array_split(keys, 100):
            X = rng.normal(size=(15 * len(part), 5))
            bank.run(X, X.sum(axis=1), groups=np.tile(part, 15))
        assert np.allclose(bank[keys[-1]].coef_, 1)
    """
    answers = race(
        f"A bank of {n_keys:,} keys, d = 5, in a new process",
        {"bayeslin": lambda: added_megabytes(set_up, work)},
        error=lambda megabytes: 0,  # the process checks its own answer
        figures=lambda megabytes: {"megabytes_grown": megabytes},
        once=True,
    )
    assert quick or answers["bayeslin"] * 2**20 < 1.5e9
