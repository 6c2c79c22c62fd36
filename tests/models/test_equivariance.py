"""Other units give the same fit, out to the limits in docs/limits.md."""

import numpy as np
import pytest
from helpers import close, linear_data
from scipy import sparse

import bayeslin as bl

# Each is made from the units of X and of y.
MAKERS = {
    "least squares": lambda a, b: bl.LeastSquares(),
    "ridge": lambda a, b: bl.Ridge(a * a),
    "ridge cv": lambda a, b: bl.RidgeCV(np.array([0.01, 1, 100]) * a * a),
    "ridge cv, own grid": lambda a, b: bl.RidgeCV(),
    "bayesian": lambda a, b: bl.BayesianRegression(),
    "known noise": lambda a, b: bl.BayesianRegression(noise_variance=b * b),
    "lasso": lambda a, b: bl.Lasso(0.05 * a * b),
    "standardised": lambda a, b: bl.Lasso(0.05 * b, standardize=True),
    "lasso cv": lambda a, b: bl.LassoCV(alphas=12),
    "standardised cv": lambda a, b: bl.LassoCV(alphas=12, standardize=True),
    "lms": lambda a, b: bl.LMS(fit_intercept=False),
    "normalised lms": lambda a, b: bl.LMS(fit_intercept=False, normalized=True),
}
POWERS = [(-80, 80), (80, -80), (-145, 145), (145, -145), (145, 145), (-145, -145), (0, 150)]
pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")


@pytest.mark.parametrize("powers", POWERS, ids=str)
@pytest.mark.parametrize("shape", [(60, 4), (20, 30)], ids=str)
@pytest.mark.parametrize("name", MAKERS)
def test_estimators(rng, name, shape, powers):
    X, y = linear_data(rng, *shape)
    a, b = 10.0 ** np.array(powers)
    expected = MAKERS[name](1, 1).fit(X, y)
    assert expected.coef_.any()
    forms = [np.asarray, sparse.csr_matrix] if "lasso" in name or "lms" in name else [np.asarray]
    for form in forms:
        model = MAKERS[name](a, b).fit(form(X * a), y * b)
        close(model.coef_ * a / b, expected.coef_, 1e-6)
        close(model.predict(X * a) / b, expected.predict(X), 1e-6)
        close(model.score(X * a, y * b), expected.score(X, y), 1e-6)
    if hasattr(model, "mse_path_"):
        close(model.mse_path_ / b / b, expected.mse_path_, 1e-6)
    if hasattr(model, "predict_interval"):
        close(np.divide(model.predict_interval(X * a), b), expected.predict_interval(X), 1e-6)


@pytest.mark.parametrize("powers", [(-80, 80), (80, -80), (-130, 140), (140, -140)], ids=str)
@pytest.mark.parametrize(
    "options", [{}, {"half_life": 20}, {"window": 30}, {"method": "sherman-morrison"}], ids=str
)
def test_streams(rng, options, powers):
    X, y = linear_data(rng, 100, 3)
    a, b = 10.0 ** np.array(powers)
    expected, online = bl.OnlineRegression(**options), bl.OnlineRegression(**options)
    plain, scaled = expected.run(X, y), online.run(X * a, y * b)
    close(scaled.mean / b, plain.mean, 1e-6)
    close(scaled.std[8:] / b, plain.std[8:], 1e-6)
    close(online.coef_ * a / b, expected.coef_, 1e-6)


@pytest.mark.parametrize("power", [-140, -80, 80, 140])
@pytest.mark.parametrize("criterion", ["variance", "average-variance"])
def test_learners(rng, criterion, power):
    pool = rng.normal(size=(200, 4))
    picks = [
        bl.ActiveLearner(pool * unit, noise_variance=1.0, criterion=criterion).ask(12)
        for unit in (1, 10.0**power)
    ]
    assert np.array_equal(*picks)
