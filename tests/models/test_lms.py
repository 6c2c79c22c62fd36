import re
import warnings

import numpy as np
import pandas as pd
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


def fit_from_blocks(model, X, y):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    return model.fit_source([frame[at : at + 300] for at in range(0, len(y), 300)], "y")


FITS = {
    "array": lambda model, X, y: model.fit(X, y),
    "list": lambda model, X, y: model.fit(X.tolist(), y),
    "csr": lambda model, X, y: model.fit(sparse.csr_array(X), y),
    "coo": lambda model, X, y: model.fit(sparse.coo_matrix(X), y),
    "frame": lambda model, X, y: model.fit(pd.DataFrame(X).add_prefix("x"), y),
    "levels": lambda model, X, y: model.fit(pd.DataFrame(X).add_prefix("x").assign(c="a"), y),
    "weights": lambda model, X, y: model.fit(X, y, 1 + np.arange(len(y)) % 2),
    "targets": lambda model, X, y: model.fit(X, np.c_[0 * y, y]),
    "source": fit_from_blocks,
}


def test_stopping_short_warns_and_changes_no_arithmetic():
    X, y = np.array([[100.0], [101], [102]]), np.array([0.0, 2, 4])
    with pytest.warns(bl.ConvergenceWarning, match=r"learns 'x0' too slowly\. Centre and scale"):
        model = bl.LMS().fit(X, y)
    assert model.coef_.round(3) == 0.024
    before = snapshot(model)
    with pytest.raises(bl.ConvergenceWarning):  # the tests turn warnings into errors
        model.fit(X, -y)
    assert snapshot(model) == before
    close(bl.LMS().fit(X - 101, y).coef_, [2], 0.1)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize("options", [{}, {"normalized": True}, {"batch_size": 8}])
@pytest.mark.parametrize("n", [200, 9000])
def test_a_feature_that_is_learned_too_slowly_is_named(rng, fit, options, n):
    Z = rng.normal(size=(n, 3))
    y = 2 * Z[:, 1] + Z[:, 0] + rng.normal(size=n)
    for X in np.add(Z, [0, 2000, 0]), Z * [1, 1e-4, 1]:
        with pytest.warns(bl.ConvergenceWarning, match="learns 'x1'"):
            fit(bl.LMS(**options), X, y)
    fit(bl.LMS(**options), Z, y)
    fit(bl.LMS(**options), Z * [1, 1, 1e-4], y)  # it is slow, but explains nothing


def test_a_stated_rate_and_a_slow_intercept_warn_too(rng):
    x = rng.normal(size=(500, 1))
    with pytest.warns(bl.ConvergenceWarning, match="learns 'x0'"):
        bl.LMS(1e-5).fit(x + 100, x[:, 0])
    with pytest.warns(bl.ConvergenceWarning, match="learns the intercept"):
        bl.LMS().fit(1e4 * x, 5 + x[:, 0])


def test_a_warning_means_a_poor_fit_and_a_poor_fit_a_warning(rng):
    outcomes = []
    for _ in range(300):
        n, d = rng.choice([30, 300, 5000]), rng.integers(1, 6)
        Z = rng.normal(size=(n, d))
        y = Z @ rng.normal(size=d) + rng.choice([0.1, 1]) * rng.normal(size=n)
        X = (Z + rng.choice([0, 0, 1, 300], d)) * rng.choice([1e-3, 1, 1, 1, 100], d)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = bl.LMS().fit(X, y)
        missed = bl.LeastSquares().fit(X, y).score(X, y) - model.score(X, y)
        assert missed > 0.03 if caught else missed < 0.5
        outcomes.append(bool(caught))
    assert 50 < sum(outcomes) < 250


def test_one_dense_column_among_a_million_sparse_ones(rng):
    n = 5000
    hashed = sparse.csr_array((np.ones(n), rng.integers(0, 2**20, n), np.arange(n + 1)), (n, 2**20))
    x = rng.normal(size=(n, 1))
    bl.LMS().fit(sparse.hstack([hashed, sparse.csr_array(x)]), x[:, 0])
    with pytest.warns(bl.ConvergenceWarning, match="learns 'x1048576'"):
        bl.LMS().fit(sparse.hstack([hashed, sparse.csr_array(x + 2000)]), x[:, 0])
