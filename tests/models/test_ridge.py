import numpy as np
import pytest
from helpers import close, exact_ridge, linear_data, parameters

import bayeslin as bl
from bayeslin import reference as ref

shapes = pytest.mark.parametrize(("n", "d"), [(40, 6), (12, 30)])


@shapes
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_it_is_the_reference_and_the_posterior_mean(rng, n, d, fit_intercept):
    X, y = linear_data(rng, n, d)
    weights = rng.uniform(0, 2, n)
    model = bl.Ridge(1.5, fit_intercept=fit_intercept).fit(X, y, weights)
    coef, intercept = ref.ridge.ridge(X, y, 1.5, weights, fit_intercept)
    close(parameters(model), np.r_[intercept, coef])
    close(model.predict(X), intercept + X @ coef)
    close(
        bl.BayesianRegression(5.0, 0.3, fit_intercept=fit_intercept).fit(X, y, weights).coef_, coef
    )
    model.fit(X[:5], y[:5], weights[:5]).partial_fit(X[5:], y[5:], weights[5:])
    close(model.coef_, coef)


@shapes
def test_each_target_may_have_its_own_penalty(rng, n, d):
    X, Y = rng.normal(size=(n, d)), rng.normal(size=(n, 3))
    expected = [ref.ridge.ridge(X, Y[:, t], alpha)[0] for t, alpha in enumerate([1, 1, 9])]
    close(bl.Ridge([1, 1, 9]).fit(X, Y).coef_, expected)


@shapes
def test_no_penalty_is_least_squares(rng, n, d):
    X, y = linear_data(rng, n, d)
    close(bl.Ridge(0).fit(X, y).coef_, ref.least_squares.least_squares(X, y)[0])


@shapes
def test_columns_of_very_different_scales(rng, n, d):
    X, y = linear_data(rng, n, d)
    X *= rng.permutation(np.geomspace(1e-4, 1e7, d))
    close(bl.Ridge(1.0).fit(X, y).predict(X), np.c_[np.ones(n), X] @ exact_ridge(X, y, 1.0), 1e-9)


@shapes
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("scale", [1, 1e4])
@pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")
def test_leave_one_out_is_refitting(rng, n, d, fit_intercept, scale):
    X, y = linear_data(rng, n, d)
    X[:, 0] *= scale
    weights, alphas = rng.choice([0, 0.5, 1, 3], n), [10.0, 0.1, 300.0]
    model = bl.RidgeCV(alphas, fit_intercept=fit_intercept, weight_kind="counts").fit(X, y, weights)

    def error(alpha, i):
        left = weights - np.minimum(weights, 1) * (np.arange(n) == i)
        return (
            bl.Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, left).predict(X[[i]])[0] - y[i]
        )

    expected = [
        np.average([error(alpha, i) ** 2 for i in range(n)], weights=weights) for alpha in alphas
    ]
    close(model.mse_path_, expected, 1e-9)
    assert model.alpha_ == alphas[np.argmin(expected)]
    close(model.coef_, bl.Ridge(model.alpha_, fit_intercept=fit_intercept).fit(X, y, weights).coef_)


@shapes
def test_the_default_grid_follows_the_scale_of_the_data(rng, n, d):
    X, y = linear_data(rng, n, d, noise=2)
    Y = np.c_[y, rng.normal(size=n)]
    model = bl.RidgeCV().fit(X, Y)
    close(bl.RidgeCV().fit(1e6 * X, Y).predict(1e6 * X), model.predict(X), 1e-7)
    close(model.mse_path_[0, 25], ref.ridge.leave_one_out(X, y, model.alphas_[0, 25]))
    close(model.coef_[1], bl.RidgeCV().fit(X, Y[:, 1]).coef_)


def test_redundant_columns_of_very_different_scales(rng):
    X, y = linear_data(rng, 300, 3)
    X = np.c_[1e-6 * X[:, 0], X[:, 1], 1e9 * X[:, 2], 1e9 * X[:, 2]]
    assert bl.RidgeCV().fit(X, y).score(X, y) > 0.99 * bl.LeastSquares().fit(X[:, 1:], y).score(
        X[:, 1:], y
    )


def test_an_outlier_that_hides_every_score_is_refused(rng):
    X, y = linear_data(rng)
    X[0, 0] = 1e10
    with pytest.raises(ValueError, match="lost in rounding"):
        bl.RidgeCV([1.0]).fit(X, y)


def test_the_edge_of_a_grid_is_warned_of(rng):
    X, y = linear_data(rng)
    with pytest.warns(bl.ConvergenceWarning, match="smallest in the grid"):
        bl.RidgeCV([100, 1000]).fit(X, y)
    with pytest.warns(bl.ConvergenceWarning, match="largest in the grid"):
        bl.RidgeCV([1e-3, 1e-2]).fit(X, 0.01 * y + rng.normal(size=200))


def test_prostate(prostate):
    model = bl.Ridge(24).fit(*prostate[:2])
    np.testing.assert_allclose(
        model.coef_, [0.42, 0.238, -0.046, 0.162, 0.227, 0, 0.04, 0.133], atol=0.003
    )
    assert round(model.intercept_, 3) == 2.464


@pytest.mark.parametrize(
    "model", [bl.Ridge(-1), bl.Ridge([1, 2]), bl.RidgeCV([0, 1]), bl.RidgeCV([])]
)
def test_bad_penalties(rng, model):
    with pytest.raises(ValueError, match="alpha"):
        model.fit(*linear_data(rng))
