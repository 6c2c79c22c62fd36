import re

import numpy as np
import pytest
from helpers import close, linear_data, parameters, snapshot
from scipy import sparse

import bayeslin as bl
from bayeslin import reference as ref


@pytest.mark.parametrize("batch_size", [1, 7, 2500])
@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_it_is_the_reference(rng, batch_size, normalized, fit_intercept, form):
    X, y = linear_data(rng, 3000)
    X[:, 1:] *= rng.random((3000, 4)) < 0.5
    options = {
        "batch_size": batch_size,
        "n_epochs": 2,
        "normalized": normalized,
        "fit_intercept": fit_intercept,
    }
    model = bl.LMS(0.01 / batch_size, **options).fit(form(X), y)
    close(parameters(model)[1 - fit_intercept :], ref.lms.lms(X, y, 0.01 / batch_size, **options))
    close(model.predict(form(X)), model.intercept_ + X @ model.coef_)


def test_chunks_are_one_epoch_and_targets_are_separate(rng):
    X, y = linear_data(rng)
    Y, model = np.c_[y, rng.normal(size=200)], bl.LMS()
    for rows in np.split(np.arange(200), [1, 1, 90]):
        model.partial_fit(X[rows], Y[rows])
    close(model.coef_, [bl.LMS(n_epochs=1).fit(X, Y[:, t]).coef_ for t in range(2)], 1e-14)


def test_a_weight_multiplies_its_rows_term(rng):
    X, y = linear_data(rng, 20)
    weights = rng.integers(0, 3, 20)
    repeated = bl.LMS(1e-3, batch_size=99).fit(X.repeat(weights, axis=0), y.repeat(weights))
    close(bl.LMS(1e-3, batch_size=99).fit(X, y, weights).coef_, repeated.coef_)


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("options", [{}, {"batch_size": 16}, {"normalized": True}])
def test_the_default_rate_is_stable_at_any_scale(rng, scale, options):
    X = scale * rng.normal(size=(2000, 5))
    y = X @ rng.normal(size=5) + 0.1 * scale * rng.normal(size=2000)
    assert bl.LMS(fit_intercept=False, **options).fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("rate", [0.5, 1e6])
def test_a_diverging_rate_suggests_a_stable_one_and_changes_nothing(rng, rate):
    X, y = linear_data(rng)
    model = bl.LMS().fit(X, y).set_params(learning_rate=rate)
    before = snapshot(model)
    with pytest.raises(ValueError, match="diverges") as error:
        model.partial_fit(X, y)
    assert snapshot(model) == before
    suggested = float(re.search(r"rows is (\S+);", str(error.value))[1])
    assert bl.LMS(suggested).fit(X, y).score(X, y) > 0.9


def test_slow_divergence_on_few_rows_is_caught_and_no_stable_rate_is_refused(rng):
    X, y = linear_data(rng, 60, 3)
    outcomes = set()
    for rate in np.geomspace(0.01, 2, 60):
        steps = [ref.lms.lms(X[:n], y[:n], rate) for n in range(1, 61)]
        losses = [np.mean((y - w[0] - X @ w[1:]) ** 2) / np.mean(y**2) for w in steps]
        if max(losses) < 2:
            close(parameters(bl.LMS(rate, n_epochs=1).fit(X, y)), steps[-1])
            outcomes.add("stable")
        elif losses[-1] > 30:
            with pytest.raises(ValueError, match="diverges"):
                bl.LMS(rate, n_epochs=1).fit(X, y)
            outcomes.add("diverged")
    assert outcomes == {"stable", "diverged"}


def test_a_bad_value_is_named(rng):
    X, y = linear_data(rng, 5000)
    X[4999, 3] = np.inf
    for form in (X, sparse.csr_array(X)):
        with pytest.raises(ValueError, match="infinity at row 4999, column 3"):
            bl.LMS().fit(form, y)
