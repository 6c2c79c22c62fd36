"""Input that is valid, but nearly always a mistake."""

import numpy as np
import pytest
from helpers import close, linear_data
from sklearn.model_selection import KFold

import bayeslin as bl

X4, Y4 = np.arange(4.0)[:, None], np.array([0, 2.1, 3.9, 6])
WEIGHTED = {
    "fit": lambda X, y, w: bl.BayesianRegression().fit(X, y, w),
    "known noise": lambda X, y, w: bl.BayesianRegression(None, 1.0).fit(X, y, w),
    "partial_fit": lambda X, y, w: bl.BayesianRegression().partial_fit(X, y, w).coef_,
    "moments": lambda X, y, w: bl.BayesianRegression().fit_moments(bl.Moments().update(X, y, w)),
    "least squares": lambda X, y, w: bl.LeastSquares().fit(X, y, w).stderr_,
    "intervals": lambda X, y, w: bl.LeastSquares().fit(X, y, w).predict_interval(X),
    "stream": lambda X, y, w: bl.OnlineRegression().run(X, y, w),
}


@pytest.mark.parametrize("call", WEIGHTED.values(), ids=WEIGHTED)
def test_weights_that_sum_to_a_few_rows(rng, call):
    X, y = linear_data(rng, d=20)
    shares = rng.dirichlet(np.ones(200))
    for args in (X4, Y4, np.full(4, 0.5)), (X, y, shares), (X, y, 10.5 * shares):
        with pytest.warns(bl.BayeslinWarning, match="weights of these .* sum to .* mean of 1"):
            call(*args)
    call(X, y, 100 * shares)
    call(X4, Y4, np.ones(4))
    call(X[:, :1], y, np.arange(200) < 4)


def test_normalised_weights_are_no_fault_where_their_scale_is_none():
    weights = np.full(4, 0.25)
    close(bl.LeastSquares().fit(X4, Y4, weights).coef_, [1.98])
    close(bl.BayesianRegression(0.0, 1.0).fit(X4, Y4, weights).coef_, [1.98])
    close(bl.Lasso(0.1).fit(X4, Y4, weights).coef_, [1.9])


@pytest.mark.parametrize("kind", [bl.BayesianRegression, bl.LeastSquares, bl.Ridge, bl.Lasso])
def test_one_row_has_no_score(kind):
    model = kind().fit(X4, Y4)
    for args in (X4[:1], Y4[:1]), (X4[:1], Y4[:1], [3]), (X4, Y4, [0, 1, 0, 0]):
        with pytest.warns(bl.BayeslinWarning, match="one row"):
            assert np.isnan(model.score(*args))
    assert np.isfinite(model.score(X4[:2], Y4[:2]))


@pytest.mark.parametrize("kind", [bl.LassoCV, bl.ElasticNetCV])
def test_splits_that_are_not_there(rng, kind):
    X, y = linear_data(rng)
    model = kind(cv=KFold(3).split(X), alphas=[0.1]).fit(X, y)
    assert model.mse_path_.shape == (1, 3)
    with pytest.raises(ValueError, match=r"no splits\. A generator is used up"):
        model.fit(X, y)
    assert model.mse_path_.shape == (1, 3)
    rows = np.arange(200)
    for cv, words in [
        ([], "no splits$"),
        ([(rows[:0], rows)], "no rows to train on"),
        ([([], rows)], "no rows to train on"),
        ([(rows, rows[:0])], "no split with test rows"),
    ]:
        with pytest.raises(ValueError, match=words):
            kind(cv=cv).fit(X, y)
