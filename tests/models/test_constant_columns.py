"""A column that was constant in fitting has a prior that rests on its units alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import close, linear_data

import bayeslin as bl

MOVED = pytest.mark.parametrize(
    "use",
    [
        lambda model, X: model.predict(X, return_std=True),
        lambda model, X: model.predict_interval(X),
        lambda model, X: model.posterior_.log_density(X, np.zeros(len(X))),
        lambda model, X: model.posterior_.update(X, np.zeros(len(X))),
        lambda model, X: bl.ActiveLearner.from_posterior(model.posterior_, X),
        lambda model, X: pickle.loads(pickle.dumps(model)).predict_interval(X),
    ],
)


@pytest.fixture
def rows(rng):
    X, y = linear_data(rng, 100, 2)
    return pd.DataFrame({"a": X[:, 0], "fee": 0.1, "b": X[:, 1]}), y


@MOVED
def test_moving_it_is_warned_of_and_leaving_it_is_not(rows, use):
    X, y = rows
    model = bl.BayesianRegression().fit(X, y)
    use(model, X)
    with pytest.warns(bl.ConditioningWarning, match="'fee' was constant in fitting"):
        use(model, X.assign(fee=np.r_[np.full(99, 0.1), 0.2]))


@MOVED
def test_a_stated_prior_has_its_units(rows, use):
    X, y = rows
    use(bl.BayesianRegression(1.0).fit(X, y), X.assign(fee=0.2))
    assert np.isinf(bl.LeastSquares().fit(X, y).predict(X.assign(fee=0.2), True)[1]).all()


def test_it_stays_marked_through_updates_that_leave_it(rows):
    X, y = rows
    posterior = bl.BayesianRegression().fit(X, y).posterior_.update(X, y)
    with pytest.warns(bl.ConditioningWarning, match="constant in fitting"):
        posterior.predict_interval(X.assign(fee=0.2))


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
