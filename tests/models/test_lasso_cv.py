import numpy as np
import pytest
from helpers import close, correlated_data, linear_data
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold, TimeSeriesSplit

import bayeslin as bl


@pytest.mark.parametrize(("n", "d"), [(103, 20), (33, 50)])
@pytest.mark.parametrize(
    "cv",
    [5, KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(2)],
    ids=["int", "shuffled", "time"],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_it_picks_scikit_learns_penalty(rng, n, d, cv, form):
    X, y = correlated_data(rng, n, d, 3, 0.2)
    X, weights = X + 3, rng.uniform(0.5, 2, n)
    theirs = linear_model.LassoCV(alphas=30, eps=5e-3, cv=cv, tol=1e-13, max_iter=10**6).fit(
        X, y, weights
    )
    model = bl.LassoCV(alphas=30, eps=5e-3, cv=cv).fit(form(X), y, weights)
    close(model.alphas_, theirs.alphas_)
    close(model.mse_path_, theirs.mse_path_, 1e-7)
    close(model.alpha_, theirs.alpha_)
    close(model.coef_, theirs.coef_, 1e-7)


def test_a_list_of_ratios(rng):
    X, y = correlated_data(rng, 80, 20, 4)
    options = {"l1_ratio": [0.3, 0.9], "alphas": 20, "cv": 4}
    theirs = linear_model.ElasticNetCV(**options, tol=1e-13, max_iter=10**6).fit(X, y)
    model = bl.ElasticNetCV(**options).fit(X, y)
    close(model.mse_path_, theirs.mse_path_, 1e-7)
    close([model.l1_ratio_, model.alpha_], [theirs.l1_ratio_, theirs.alpha_])


@pytest.mark.parametrize("precise", [False, True])
def test_one_moments_a_fold_and_several_targets(rng, precise):
    X, y = correlated_data(rng, 90, 20, 4)
    Y = np.c_[y, X[:, 0] + rng.normal(size=90)]
    folds = [bl.Moments(precise).update(X[rows], Y[rows]) for rows in np.split(np.arange(90), 5)]
    model = bl.LassoCV(standardize=True).fit_moments(folds)
    for t in range(2):
        alone = bl.LassoCV(standardize=True).fit(X, Y[:, t])
        close(model.mse_path_[t], alone.mse_path_)
        close(model.coef_[t], alone.coef_)


def test_the_edge_of_a_grid_is_warned_of(rng):
    X, y = linear_data(rng)
    with pytest.warns(bl.ConvergenceWarning, match="smallest in the grid"):
        bl.LassoCV(alphas=[1.0, 0.5]).fit(X, y)
    with pytest.warns(bl.ConvergenceWarning, match="largest in the grid"):
        bl.LassoCV(alphas=[1e-3, 1e-2]).fit(*correlated_data(rng, 60, 40, 2))


@pytest.mark.parametrize("noise", [0, 1e-3, 0.1])
def test_its_own_grid_reaches_as_far_as_it_must(rng, noise):
    X = rng.normal(size=(300, 3))
    y = X.sum(axis=1) + noise * rng.normal(size=300)
    clean = bl.LassoCV().fit(X, y)
    close(clean.alphas_[-1] / clean.alphas_[0], 1e-3)
    for model, units in (bl.LassoCV(eps=0.2), [1, 1, 1]), (bl.LassoCV(), [500, 1, 1]):
        close(model.fit(X * units, y).coef_ * units, np.ones(3), 0.03)


@pytest.mark.parametrize("d", [20, 70])
def test_a_fold_of_no_weight_is_no_fold(rng, d):
    X, y = correlated_data(rng, 50, d, 3)
    model = bl.LassoCV().fit(X, y, np.arange(50) >= 10)
    close(model.mse_path_, bl.LassoCV(cv=4).fit(X[10:], y[10:]).mse_path_, 1e-7)


def test_one_moments_is_not_enough(rng):
    with pytest.raises(TypeError, match="one Moments for each fold"):
        bl.LassoCV().fit_moments(bl.Moments().update(*linear_data(rng)))
