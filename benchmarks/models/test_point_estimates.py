"""Least squares, ridge and LMS."""

import numpy as np
import pytest
from contestants import Local, Peer
from sklearn import linear_model
from workloads import distance_from, normal_data, shape_id

import bayeslin as bl
from bayeslin import reference as ref

INTELEX = "intelex LinearRegression"


@pytest.fixture
def data(quick):
    return normal_data(100_000 if quick else 1_000_000, 32)


@pytest.mark.parametrize(
    ("shape", "targets"),
    [
        pytest.param((1_000_000, 32), {"scikit-learn": 10}, id="n1000000_d32_"),
        pytest.param((8000, 2000), {INTELEX: 0.9}, id="n8000_d2000_", marks=pytest.mark.target),
    ],
)
def test_least_squares(race, quick, shape, targets):
    X, y = normal_data(*(size // 10 if quick and size > 1000 else size for size in shape))
    race(
        f"Least squares, {len(y):,} x {X.shape[1]:,}",
        {
            "bayeslin": lambda: bl.LeastSquares().fit(X, y).coef_,
            INTELEX: Peer("scikit-learn-intelex", "intelex", X=X, y=y),
        },
        others={
            "numpy reference": lambda: ref.least_squares.least_squares(X, y)[0],
            "scikit-learn": lambda: linear_model.LinearRegression().fit(X, y).coef_,
        },
        error=distance_from(ref.ridge.ridge(X, y, 0.0)[0]),
        tol=1e-12,
        targets=targets,
    )


@pytest.mark.parametrize("shape", [(1_000_000, 32), (200, 50_000)], ids=shape_id)
def test_ridge(race, quick, shape):
    X, y = normal_data(*(size // 10 if quick and size > 1000 else size for size in shape))

    def error(fitted):
        gradient = X.T @ (y - fitted.predict(X)) - fitted.coef_
        return np.abs(gradient).max() / np.abs(X.T @ y).max()

    race(
        f"Ridge, {len(y):,} x {X.shape[1]:,}",
        {
            "bayeslin": lambda: bl.Ridge().fit(X, y),
            "scikit-learn": lambda: linear_model.Ridge().fit(X, y),
        },
        error=error,
    )


def test_ridge_cv(race, data):
    alphas = np.geomspace(1e-3, 1e6, 10)
    race(
        f"RidgeCV on 10 penalties, {len(data[1]):,} x 32",
        {
            "bayeslin": lambda: bl.RidgeCV(alphas).fit(*data).mse_path_.min(),
            "numpy reference": lambda: min(ref.ridge.leave_one_out(*data, a) for a in alphas),
            "scikit-learn": lambda: -linear_model.RidgeCV(alphas).fit(*data).best_score_,
        },
        error=distance_from(ref.ridge.leave_one_out(*data, 1.0)),
        tol=1e-10,
        targets={"scikit-learn": 5},
    )


def test_lms(race, data):
    X, y = data
    sgd = linear_model.SGDRegressor(
        penalty=None, learning_rate="constant", eta0=1e-3, shuffle=False, max_iter=1, tol=None
    )
    # The rule forgets its start, so the last rows alone give the same answer.
    last = X[-40_000:], y[-40_000:]
    race(
        "One LMS epoch, d = 32",
        {
            "bayeslin": lambda: bl.LMS(1e-3, n_epochs=1).fit(X, y).coef_,
            "numpy reference": Local(lambda: ref.lms.lms(*last, 1e-3)[1:], per=40_000),
            "scikit-learn": lambda: sgd.fit(X, y).coef_,
        },
        error=distance_from(ref.lms.lms(*last, 1e-3)[1:]),
        targets={"scikit-learn": 2},
        per=len(y),
    )
