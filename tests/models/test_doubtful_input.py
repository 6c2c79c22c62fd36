"""Input that is valid, but nearly always a mistake."""

import numpy as np
import pytest
from helpers import close, linear_data
from sklearn.model_selection import KFold

import bayeslin as bl

X4, Y4 = np.arange(4.0)[:, None], np.array([0, 2.1, 3.9, 6])


def test_a_stream_refuses_sampling_weights_on_another_scale(rng):
    X, y = linear_data(rng, d=20)
    shares, stream = rng.dirichlet(np.ones(200)), bl.OnlineRegression()
    for weights in (shares, 10.5 * shares, 1e6 * shares):
        with pytest.raises(ValueError, match="Divide sampling weights by their mean"):
            stream.run(X, y, weights)
    stream.run(X, y, 200 * shares)
    close(stream.n_samples_, 200)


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
