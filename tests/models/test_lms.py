import re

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
    Y, model = np.c_[y, rng.normal(size=200)], bl.LMS(0.01)
    for rows in np.split(np.arange(200), [1, 1, 90]):
        model.partial_fit(X[rows], Y[rows])
    close(model.coef_, [bl.LMS(0.01, n_epochs=1).fit(X, Y[:, t]).coef_ for t in range(2)], 1e-14)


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


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_the_default_rate_is_the_reference(rng, form):
    X, y = linear_data(rng, 1500)
    X = (X + 3) * (rng.random(X.shape) < [1, 0.9, 0.5, 0.1, 1]) * [1e3, 1, 1e-3, 5, 1]
    model = bl.LMS(n_epochs=2).fit(form(X), y)
    close(parameters(model), ref.lms.standardised_lms(X, y, n_epochs=2))


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("options", [{}, {"normalized": True}, {"batch_size": 8}])
def test_the_default_rate_depends_on_no_units(rng, name, options):
    Z = rng.normal(size=(700, 3))
    y = 2 * Z[:, 1] + Z[:, 0] + 0.1 * rng.normal(size=700)
    units, fit = np.array([1e6, 1, 1e-4]), FITS[name]
    expected = np.atleast_2d(fit(bl.LMS(**options), Z, y).coef_)[-1, :3]
    found = fit(bl.LMS(**options), (Z + np.array([0, 2000, 5])) * units, y + 1e6).coef_
    close(np.atleast_2d(found)[-1, :3] * units, expected, 1e-6)
    close(expected, [1, 2, 0], 0.05)


def test_the_default_comes_close_to_least_squares(rng):
    for _ in range(200):
        n, d = rng.choice([30, 300, 5000]), rng.integers(1, 6)
        Z = rng.normal(size=(n, d)) + rng.choice([0, 2]) * rng.normal(size=(n, 1))
        y = Z @ rng.normal(size=d) + rng.choice([0.1, 1]) * rng.normal(size=n)
        X = (Z + rng.choice([0, 0, 1, 300], d)) * rng.choice([1e-3, 1, 1, 1, 100], d)
        assert bl.LMS().fit(X, y).score(X, y) > bl.LeastSquares().fit(X, y).score(X, y) - 0.2


@pytest.mark.parametrize("size", [1, 100])
def test_partial_fit_learns_the_scales_as_it_goes(rng, size):
    rooms = rng.integers(1, 7, 2000)
    X = np.c_[400 * rooms + 200 * rng.normal(size=2000), rooms]
    y, model = 5e4 + X @ [150, 1e4] + 1e4 * rng.normal(size=2000), bl.LMS()
    for rows in np.split(np.arange(2000), 2000 // size):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > 0.98


def test_stopping_far_short_is_refused_and_changes_nothing(rng):
    X, y = linear_data(rng)
    model = bl.LMS().fit(X, y).set_params(n_epochs=1)
    before = snapshot(model)
    with pytest.raises(ValueError, match=r"far short.*Raise n_epochs"):
        model.fit(X[:6], y[:6])
    assert snapshot(model) == before


def test_one_dense_column_among_a_million_sparse_ones(rng):
    n = 5000
    hashed = sparse.csr_array((np.ones(n), rng.integers(0, 2**20, n), np.arange(n + 1)), (n, 2**20))
    x = rng.normal(size=(n, 1))
    X = sparse.hstack([hashed, sparse.csr_array(x + 2000)])
    close(bl.LMS().fit(X, x[:, 0]).coef_[-1], 1, 0.05)
