"""Least squares, ridge and LMS."""

import numpy as np
import pytest
from sklearn import linear_model
from workloads import normal_data, relative_error

import bayeslin as bl
from bayeslin import reference as ref

everyone = pytest.mark.parametrize("who", ["bayeslin", "numpy reference", "scikit-learn"])


@pytest.fixture
def data(quick):
    return normal_data(100_000 if quick else 1_000_000, 32)


def options(who, target=None):
    return {
        "target": target if who == "scikit-learn" else None,
        "rounds": 3 if who == "numpy reference" else 5,
    }


@everyone
def test_least_squares(race, data, who):
    fit = {
        "bayeslin": lambda: bl.LeastSquares().fit(*data).coef_,
        "numpy reference": lambda: ref.least_squares.least_squares(*data)[0],
        "scikit-learn": lambda: linear_model.LinearRegression().fit(*data).coef_,
    }[who]
    coef = ref.ridge.ridge(*data, 0.0)[0]
    race(
        f"Least squares, {len(data[1]):,} x 32",
        who,
        fit,
        error=lambda answer: relative_error(answer, coef),
        tol=1e-12,
        **options(who, 10),
    )


@pytest.mark.parametrize("who", ["bayeslin", "scikit-learn"])
@pytest.mark.parametrize("shape", [(1_000_000, 32), (200, 50_000)], ids=str)
def test_ridge(race, quick, shape, who):
    X, y = normal_data(*(size // 10 if quick and size > 1000 else size for size in shape))
    model = bl.Ridge() if who == "bayeslin" else linear_model.Ridge()

    def error(fitted):
        gradient = X.T @ (y - fitted.predict(X)) - fitted.coef_
        return np.abs(gradient).max() / np.abs(X.T @ y).max()

    race(
        f"Ridge, {len(y):,} x {X.shape[1]:,}",
        who,
        lambda: model.fit(X, y),
        error=error,
        **options(who),
    )


@everyone
def test_ridge_cv(race, data, who):
    alphas = np.geomspace(1e-3, 1e6, 10)
    fit = {
        "bayeslin": lambda: bl.RidgeCV(alphas).fit(*data).mse_path_.min(),
        "numpy reference": lambda: min(ref.ridge.leave_one_out(*data, alpha) for alpha in alphas),
        "scikit-learn": lambda: -linear_model.RidgeCV(alphas).fit(*data).best_score_,
    }[who]
    expected = ref.ridge.leave_one_out(*data, 1.0)
    race(
        f"RidgeCV on 10 penalties, {len(data[1]):,} x 32",
        who,
        fit,
        error=lambda mse: abs(mse / expected - 1),
        tol=1e-10,
        **options(who, 5),
    )


@everyone
def test_lms(race, data, who):
    n = 5000 if who == "numpy reference" else len(data[1])
    X, y = data[0][:n], data[1][:n]
    sgd = linear_model.SGDRegressor(
        penalty=None, learning_rate="constant", eta0=1e-3, shuffle=False, max_iter=1, tol=None
    )
    fit = {
        "bayeslin": lambda: bl.LMS(1e-3, n_epochs=1).fit(X, y).coef_,
        "numpy reference": lambda: ref.lms.lms(X, y, 1e-3)[1:],
        "scikit-learn": lambda: sgd.fit(X, y).coef_,
    }[who]
    # The rule forgets its start, so the last rows alone give the same answer.
    coef = ref.lms.lms(X[-40_000:], y[-40_000:], 1e-3)[1:]
    race(
        "One LMS epoch, d = 32",
        who,
        fit,
        error=lambda answer: relative_error(answer, coef),
        per=n,
        **options(who, 2),
    )
