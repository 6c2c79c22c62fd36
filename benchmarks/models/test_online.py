import flights
import numpy as np
import pandas as pd
import pytest
from helpers import coverage
from peers import Peer
from workloads import normal_data, relative_error

import bayeslin as bl
from bayeslin import reference as ref

KNOWN = {"prior_precision": 1.0, "noise_variance": 1.0, "fit_intercept": False}
TARGETS = {"sherman-morrison": {8: 200, 32: 60, 128: 15}, "cholesky": {8: 100, 32: 35, 128: 12}}


def river_forecasts(rows, y, **options):
    model = pytest.importorskip("river.linear_model").BayesianLinearRegression(**options)
    forecasts = []
    for row, target in zip(rows, y, strict=True):
        forecast = model.predict_dist_one(row)
        forecasts.append((forecast.mu, forecast.sigma))
        model.learn_one(row, target)
    return np.transpose(forecasts)


@pytest.mark.parametrize("who", ["bayeslin", "numpy loop", "river"])
@pytest.mark.parametrize("d", [8, 32, 128])
@pytest.mark.parametrize("method", TARGETS)
def test_known_noise(race, quick, method, d, who):
    X, y = normal_data((100_000 if quick else 1_600_000) // d, d)
    n = len(y) if who == "bayeslin" else 700
    rows = [dict(enumerate(row)) for row in X[:700].tolist()]
    run = {
        "bayeslin": lambda: bl.OnlineRegression(**KNOWN, method=method).run(X, y).mean,
        "numpy loop": lambda: ref.online.sherman_morrison(X[:n], y[:n], 1.0, 1.0)[0],
        "river": lambda: river_forecasts(rows, y[:n].tolist(), alpha=1, beta=1)[0],
    }[who]
    exact = X[699] @ ref.ridge.ridge(X[:699], y[:699], 1.0, None, False)[0]
    race(
        f"Stream by {method}, d = {d}",
        who,
        run,
        error=lambda means: abs(means[699] - exact) / y.std(),
        tol=1e-10,
        target=TARGETS[method][d] if who == "numpy loop" else None,
        rounds=3 if who == "river" else 15,
        per=n,
    )
    if who == "bayeslin":
        race.note(flops=n * d * d * (3 if method == "sherman-morrison" else 2.5), threads=1)


@pytest.mark.parametrize("who", ["bayeslin", "numpy loop"])
def test_one_update_call(race, who):
    X, y = normal_data(5000, 8)
    rows = list(zip(X, y, strict=True))

    def updates():
        online = bl.OnlineRegression(**KNOWN)
        for x, target in rows:
            online.update(x, target)
        return online.coef_

    coef = ref.ridge.ridge(X, y, 1.0, None, False)[0]
    run = (
        updates
        if who == "bayeslin"
        else lambda: ref.online.sherman_morrison(X, y, 1.0, 1.0)[2].mean
    )
    race(
        "One update call, d = 8",
        who,
        run,
        error=lambda answer: relative_error(answer, coef),
        target=12,
        rounds=15,
        per=5000,
    )


@pytest.mark.parametrize(
    ("option", "value", "job"),
    [
        ("half_life", 100, None),
        ("half_life", 100, "rls"),
        ("half_life", 100, "ewridge"),
        ("window", 250, None),
        ("window", 250, "ewridge_window"),
    ],
)
@pytest.mark.parametrize("d", [8, 32, 128])
def test_forgetting(race, quick, tmp_path, d, option, value, job):
    X, y = normal_data((400_000 if quick else 1_600_000) // d, d)
    left = ref.online.weights_in_effect(np.ones(len(y) - 1), **{option: value})
    coef, intercept = ref.least_squares.least_squares(X[:-1], y[:-1], left)
    if job:
        who, run = (
            f"polars-online {job.split('_')[0]}",
            Peer("polars-online", job, tmp_path, X=X, y=y, **{option: value}),
        )
    else:
        who, run = "bayeslin", lambda: bl.OnlineRegression(**{option: value}).run(X, y)
    race(
        f"Stream with {option}={value}, d = {d}",
        who,
        run,
        error=lambda done: (
            abs((done.answer() if job else done.mean)[-1] - intercept - X[-1] @ coef) / y.std()
        ),
        target=3,
        rounds=3 if job else 7,
        per=len(y),
    )


@pytest.mark.parametrize("who", ["bayeslin", "river"])
def test_flights(race, quick, who):
    table = flights.load_flights()[: 20_000 if quick else None]
    X = pd.get_dummies(table[flights.NUMBERS + flights.CATEGORIES], dtype=float).assign(one=1.0)
    y = table["arr_delay"].to_numpy()
    work = "Stream of the flights, defaults"
    if who == "river":
        rows = X.to_dict("records")
        mean, std = race(work, who, lambda: river_forecasts(rows, y.tolist()), rounds=1, per=len(y))
        bounds = mean - 1.6449 * std, mean + 1.6449 * std
    else:
        trace = race(work, who, lambda: bl.OnlineRegression().run(X, y), per=len(y))
        mean, bounds = trace.mean, trace.interval(0.9)
        assert 0.88 < coverage(bounds, y) < 0.945
    race.note(rms_error=np.sqrt(np.mean((y - mean) ** 2)), coverage=coverage(bounds, y))


def test_soak(race, quick):
    psutil = pytest.importorskip("psutil")
    chunks, size = (20 if quick else 1000), 100_000
    rng, online, moments, megabytes = (
        np.random.default_rng(0),
        bl.OnlineRegression(),
        bl.Moments(),
        [],
    )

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

    race(
        f"Soak of {chunks * size:,} rows, with their generation",
        "bayeslin",
        soak,
        error=error,
        tol=1e-9,
        rounds=1,
    )
    race.note(megabytes_grown=max(megabytes[10:]) - max(megabytes[:10]))
    assert max(megabytes[10:]) < max(megabytes[:10]) + 10
