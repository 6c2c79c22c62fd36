from functools import lru_cache

import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge
from workloads import normal_data, relative_error

import bayeslin as bl
from bayeslin import reference as ref

# Each shape's targets: for a fit beside X.T @ X, and for a prediction beside BayesianRidge.
SHAPES = {
    (2_000_000, 10): (2, 10),
    (1_000_000, 32): (1.5, 6),
    (500_000, 100): (1.2, 4),
    (50_000, 500): (0.9, 2),
}


@lru_cache(maxsize=1)
def expected_posterior(n, d):
    return ref.bayesian.fit(*normal_data(n, d))


@pytest.mark.parametrize("who", ["bayeslin", "bare X.T @ X", "numpy reference", "BayesianRidge"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_fit(race, quick, shape, who):
    n, d = shape[0] // (10 if quick else 1), shape[1]
    X, y = normal_data(n, d)
    work, coef = f"Bayesian fit, {n:,} x {d}", expected_posterior(n, d).mean[1:]
    if who == "bare X.T @ X":
        assert race(work, who, lambda: X.T @ X, target=SHAPES[shape][0], rounds=15).shape == (d, d)
        return
    fit, rounds = {
        "bayeslin": (lambda: bl.BayesianRegression().fit(X, y).coef_, 15),
        "numpy reference": (lambda: ref.bayesian.fit(X, y).mean[1:], 3),
        "BayesianRidge": (lambda: BayesianRidge().fit(X, y).coef_, 2),
    }[who]
    race(
        work, who, fit, error=lambda answer: relative_error(answer, coef), tol=1e-10, rounds=rounds
    )
    if who == "bayeslin":
        race.note(flops=n * (d + 1) * (d + 2), bytes=X.nbytes + y.nbytes)


@pytest.mark.parametrize("who", ["bayeslin", "numpy reference", "BayesianRidge"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_predict(race, quick, shape, who):
    n, d = shape[0] // (10 if quick else 1), shape[1]
    X, y = normal_data(n, d)
    p = ref.bayesian.fit(X[:5000], y[:5000])
    model = (BayesianRidge() if who == "BayesianRidge" else bl.BayesianRegression()).fit(
        X[:5000], y[:5000]
    )
    expected = ref.posterior.predict(p, X[-999:])[1]
    race(
        f"Predict with std, {n:,} x {d}",
        who,
        lambda: (
            ref.posterior.predict(p, X)
            if who == "numpy reference"
            else model.predict(X, return_std=True)
        ),
        error=lambda answer: relative_error(answer[1][-999:], expected),
        tol=1e-10,
        target=SHAPES[shape][1] if who == "BayesianRidge" else None,
        rounds=15 if who == "bayeslin" else 5,
    )
    if who == "bayeslin":
        race.note(flops=n * d * (d + 5), bytes=X.nbytes + 2 * y.nbytes)


@pytest.mark.parametrize("who", ["bayeslin", "numpy reference"])
def test_small_fit(race, who):
    X, y = normal_data(100, 5)
    fit = {
        "bayeslin": lambda: bl.BayesianRegression().fit(X, y).coef_,
        "numpy reference": lambda: ref.bayesian.fit(X, y).mean[1:],
    }[who]
    coef = expected_posterior(100, 5).mean[1:]
    race(
        "Bayesian fit, 100 x 5",
        who,
        lambda: [fit() for _ in range(200)][-1],
        error=lambda answer: relative_error(answer, coef),
        target=1,
        per=200,
    )


@pytest.mark.parametrize("who", ["bayeslin", "a tenth of the rows"])
def test_time_is_linear_in_the_rows(race, quick, who):
    n = 400_000 if quick else 8_000_000
    X, y = (array[: n if who == "bayeslin" else n // 10] for array in normal_data(n, 32))
    model = race(
        f"Bayesian fit, {n:,} x 32", who, lambda: bl.BayesianRegression().fit(X, y), target=1 / 11
    )
    assert np.sqrt(model.noise_variance_) == pytest.approx(1, abs=0.02)
