"""A column that was constant in fitting has a prior that rests on its units alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import close, linear_data
from scipy import sparse

import bayeslin as bl

CARRY_ON = pytest.mark.parametrize(
    "use",
    [
        lambda model, X: model.posterior_.update(X, np.zeros(len(X))),
        lambda model, X: bl.ActiveLearner.from_posterior(model.posterior_, X),
    ],
)


@pytest.fixture
def rows(rng):
    X, y = linear_data(rng, 100, 2)
    return pd.DataFrame({"a": X[:, 0], "fee": 0.1, "b": X[:, 1]}), y


def test_a_row_that_moves_it_has_no_bound(rows):
    X, y = rows
    model, moved = bl.BayesianRegression().fit(X, y), X.assign(fee=np.r_[np.full(99, 0.1), 0.2])
    for each in (model, pickle.loads(pickle.dumps(model)), model.posterior_.update(X, y)):
        forecast = each.forecast(moved)
        assert np.isinf(forecast.std).nonzero()[0].tolist() == [99]
        assert (forecast.lower[99], forecast.upper[99]) == (-np.inf, np.inf)
        close(forecast.mean, each.predict(X))
    assert model.posterior_.log_density(moved, y)[99] == -np.inf


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_a_sparse_row_that_fills_an_empty_column_has_no_bound(rows, form):
    X, y = rows
    model = bl.BayesianRegression().fit(X.assign(fee=0.0).to_numpy(), y)
    moved = form(X.assign(fee=1.0 * (np.arange(100) == 7)).to_numpy())
    assert np.isinf(model.predict(moved, True)[1]).nonzero()[0].tolist() == [7]


@CARRY_ON
def test_learning_from_rows_that_move_it_is_refused(rows, use):
    X, y = rows
    model = bl.BayesianRegression().fit(X, y)
    use(model, X)
    with pytest.raises(ValueError, match="'fee' was constant in fitting"):
        use(model, X.assign(fee=np.r_[np.full(99, 0.1), 0.2]))


@CARRY_ON
def test_a_stated_prior_has_its_units(rows, use):
    X, y = rows
    use(model := bl.BayesianRegression(1.0).fit(X, y), X.assign(fee=0.2))
    assert np.isfinite(model.predict(X.assign(fee=0.2), True)[1]).all()
    assert np.isinf(bl.LeastSquares().fit(X, y).predict(X.assign(fee=0.2), True)[1]).all()


@pytest.mark.parametrize("method", ["cholesky", "sherman-morrison"])
def test_a_stream_finds_its_scale_when_it_first_moves(rng, rows, method):
    X, y = rows
    fee, traces = rng.normal(size=100), []
    for unit in (1e-3, 1, 1e3):
        model = bl.BayesianRegression().fit(X.assign(fee=0.1 * unit), y)
        online = bl.OnlineRegression.from_posterior(model.posterior_, method=method)
        before = X.assign(fee=0.1 * unit)
        close(online.predict(before[:3], True), model.predict(before[:3], True), 1e-8)
        traces.append(online.run(X.assign(fee=fee * unit), y + 5 * (fee - 0.1)))
        close(online.coef_[1] * unit, 5, 0.05)
    assert np.isinf(traces[0].std[0])
    for trace in traces[1:]:
        close(trace.std, traces[0].std, 1e-6)
        close(trace.mean, traces[0].mean, 1e-6)
