import numpy as np
import pytest
from contestants import Local, Peer
from sklearn.linear_model import BayesianRidge
from workloads import distance_from, normal_data, relative_error, shape_id

import bayeslin as bl
from bayeslin import reference as ref

GRAM, INTELEX = "bare X.T @ X", "intelex LinearRegression"
FIT_TARGETS = {
    (2_000_000, 10): {(GRAM, INTELEX): 3},
    (1_000_000, 32): {(GRAM, INTELEX): 2.5},
    (500_000, 100): {(GRAM, INTELEX): 1.6},
    (50_000, 500): {(GRAM, INTELEX): 1.05},
    (8000, 2000): {INTELEX: 0.6},
}
PREDICT_TARGETS = {(2_000_000, 10): 10, (1_000_000, 32): 6, (500_000, 100): 4, (50_000, 500): 2}
WEIGHTED_SHAPES = [(4_000_000, 1), (4_000_000, 2), (4_000_000, 3), (4_000_000, 5), *FIT_TARGETS]


def sized(shape, quick):
    n, d = shape
    return (n, d) if not quick else (n // 10, d // 10 if d > 1000 else d)


@pytest.mark.target
@pytest.mark.parametrize("shape", FIT_TARGETS, ids=shape_id)
def test_bayesian_fit(race, quick, shape):
    n, d = sized(shape, quick)
    X, y = normal_data(n, d)

    def gram_error(gram):
        return relative_error(gram.sum(axis=1), X.T @ X.sum(axis=1))

    def least_squares_error(coef):
        return relative_error(coef, ref.ridge.ridge(X, y, 0.0)[0])

    race(
        f"Bayesian fit, {n:,} x {d:,}",
        {
            "bayeslin": lambda: bl.BayesianRegression().fit(X, y).coef_,
            GRAM: Local(lambda: X.T @ X, error=gram_error),
            INTELEX: Peer("scikit-learn-intelex", "intelex", X=X, y=y, error=least_squares_error),
        },
        others={
            "numpy reference": lambda: ref.bayesian.fit(X, y).mean[1:],
            "BayesianRidge": lambda: BayesianRidge().fit(X, y).coef_,
        },
        error=distance_from(ref.bayesian.fit(X, y).mean[1:]),
        tol=1e-10,
        peer_tol=1e-3,  # BayesianRidge is a slightly different model
        targets=FIT_TARGETS[shape],
    )
    race.note(flops=n * (d + 1) * (d + 2), bytes=X.nbytes + y.nbytes)


@pytest.mark.target
@pytest.mark.parametrize("shape", WEIGHTED_SHAPES, ids=shape_id)
def test_weights(race, quick, shape):
    n, d = sized(shape, quick)
    X, y = normal_data(n, d)
    weights = np.random.default_rng(1).uniform(0.5, 1.5, n)
    race(
        f"Weighted Bayesian fit, {n:,} x {d:,}",
        {
            "bayeslin": lambda: bl.BayesianRegression().fit(X, y, weights).coef_,
            "bayeslin, no weights": Local(
                lambda: bl.BayesianRegression().fit(X, y).coef_,
                error=distance_from(ref.bayesian.fit(X, y).mean[1:]),
            ),
        },
        error=distance_from(ref.bayesian.fit(X, y, weights / weights.mean()).mean[1:]),
        tol=1e-10,
        targets={"bayeslin, no weights": 1 / 1.4},
    )


@pytest.mark.parametrize("shape", PREDICT_TARGETS, ids=shape_id)
def test_predict(race, quick, shape):
    n, d = sized(shape, quick)
    X, y = normal_data(n, d)
    first = X[:5000], y[:5000]
    p = ref.bayesian.fit(*first)
    ours, theirs = bl.BayesianRegression().fit(*first), BayesianRidge().fit(*first)
    expected = ref.posterior.predict(p, X[-999:])[1]
    race(
        f"Predict with std, {n:,} x {d}",
        {
            "bayeslin": lambda: ours.predict(X, return_std=True),
            "numpy reference": lambda: ref.posterior.predict(p, X),
            "BayesianRidge": lambda: theirs.predict(X, return_std=True),
        },
        error=lambda answer: relative_error(answer[1][-999:], expected),
        tol=1e-10,
        peer_tol=1e-3,
        targets={"BayesianRidge": PREDICT_TARGETS[shape]},
    )
    race.note(flops=n * d * (d + 5), bytes=X.nbytes + 2 * y.nbytes)


@pytest.mark.target
def test_small_fit(race):
    X, y = normal_data(100, 5)
    race(
        "Bayesian fit, 100 x 5",
        {
            "bayeslin": lambda: bl.BayesianRegression().fit(X, y).coef_,
            "numpy reference": lambda: ref.bayesian.fit(X, y).mean[1:],
        },
        error=distance_from(ref.bayesian.fit(X, y).mean[1:]),
        targets={"numpy reference": 8},
    )


def test_time_is_linear_in_the_rows(race, quick):
    n = 400_000 if quick else 8_000_000
    X, y = normal_data(n, 32)
    tenth = X[: n // 10], y[: n // 10]
    race(
        f"Bayesian fit, {n:,} x 32",
        {
            "bayeslin": lambda: bl.BayesianRegression().fit(X, y).coef_,
            "bayeslin, a tenth of the rows": Local(
                lambda: bl.BayesianRegression().fit(*tenth).coef_,
                error=distance_from(ref.bayesian.fit(*tenth).mean[1:]),
            ),
        },
        error=distance_from(ref.bayesian.fit(X, y).mean[1:]),
        tol=1e-10,
        targets={"bayeslin, a tenth of the rows": 1 / 11},
    )
