"""Sparse X gives what the same rows give dense, and to as many digits."""

import mpmath
import numpy as np
import pytest
from helpers import added_megabytes, close, exact_ridge, parameters, same_posterior, snapshot
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bayeslin as bl
from bayeslin import reference as ref

MODELS = [bl.BayesianRegression, bl.LeastSquares, bl.Ridge, bl.RidgeCV]


def mixed(rng, n=600, d=30):
    """Columns from nearly empty to full."""
    X = (2 + rng.normal(size=(n, d))) * (
        rng.random((n, d)) < rng.permutation(np.geomspace(0.02, 1, d))
    )
    return X, 3 + X @ rng.normal(size=d) + rng.normal(size=n)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**16),
    n=st.integers(1, 700),
    d=st.integers(1, 120),
    density=st.sampled_from([0, 0.01, 0.1, 0.2, 1]),
    spread=st.sampled_from([None, 0, 8]),
)
def test_moments_equal_the_reference(seed, n, d, density, spread):
    rng = np.random.default_rng(seed)
    X = (1 + rng.normal(size=(n, d))) * (rng.random((n, d)) < density)
    Y = rng.normal(size=(n, 2))
    weights = None if spread is None else rng.lognormal(0, spread, n) * (np.arange(n) % 5 != 3)
    moments, expected = (
        bl.Moments().update(sparse.csr_array(X), Y, weights),
        ref.moments.moments(X, Y, weights),
    )
    close(moments.mean, expected.mean, 1e-13)
    close(moments.scatter + 1e-9, expected.scatter + 1e-9, 1e-12)
    assert np.array_equal(moments.scatter, moments.scatter.T)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.dok_array]
)
def test_fits_and_predictions_equal_the_dense_ones(rng, model, form):
    (X, y), weights = mixed(rng), rng.uniform(0.5, 2, 600)
    fitted, dense = model().fit(form(X), y, weights), model().fit(X, y, weights)
    close(parameters(fitted), parameters(dense))
    close(fitted.predict(form(X)), dense.predict(X))
    close(fitted.score(form(X), y), dense.score(X, y))


@pytest.mark.parametrize("model", [bl.BayesianRegression, bl.LeastSquares])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_intervals_and_all_that_a_posterior_does(rng, model, fit_intercept):
    X, y = mixed(rng)
    rows, Y = sparse.csr_array(X), np.c_[y, rng.normal(size=600)]
    fitted, dense = (model(fit_intercept=fit_intercept).fit(own, Y) for own in (rows, X))
    close(fitted.predict_interval(rows), dense.predict_interval(X))
    close(fitted.predict(rows, True, False)[1], dense.predict(X, True, False)[1])
    close(fitted.leave_one_out(rows, Y).std, dense.leave_one_out(X, Y).std)
    if model is bl.BayesianRegression:
        close(fitted.posterior_.log_density(rows, Y), dense.posterior_.log_density(X, Y))
        same_posterior(fitted.posterior_.update(rows, Y), dense.posterior_.update(X, Y))
    close(fitted.partial_fit(rows[:50], Y[:50]).coef_, dense.partial_fit(X[:50], Y[:50]).coef_)


@pytest.mark.parametrize("noise", ["constant", "varying", "student"])
def test_noise_scales_and_noise_models(rng, noise):
    (X, y), scales = mixed(rng, d=8), rng.uniform(0.5, 2, 600)
    found = [
        bl.BayesianRegression(noise=noise)
        .fit(own, y, noise_scale=scales)
        .predict_interval(own, noise_scale=scales)
        for own in (sparse.csr_array(X), X)
    ]
    close(*found, 1e-8)


def test_an_average_of_models(rng):
    X, y = mixed(rng, d=8)
    expected = bl.ModelAverage().fit(X, y).predict_interval(X)
    rows = sparse.csr_array(X)
    close(bl.ModelAverage().fit(rows, y).predict_interval(rows), expected)


def test_a_timestamp_among_sparse_columns_costs_no_digits(rng):
    X, y = mixed(rng, 400, 12)
    X[:, 5] = 1.7e12 + rng.normal(size=400)
    y += X[:, 5] - 1.7e12
    rows = sparse.csr_array(X)
    close(bl.Ridge(0.5).fit(rows, y).coef_, exact_ridge(X, y, 0.5)[1:], 1e-13)
    close(bl.LeastSquares().fit(rows, y).coef_, exact_ridge(X, y)[1:], 1e-15)
    model = bl.BayesianRegression().fit(rows, y)
    X[:3, 5] = 0
    for own in (X[3:], X[:3]):
        for got, expected in zip(
            model.predict(sparse.csr_array(own), True, False),
            model.predict(own, True, False),
            strict=True,
        ):
            close(got, expected, 1e-13)


def test_a_column_that_is_rare_but_holds_the_weight_is_centred(rng):
    X, y = mixed(rng, 400, 12)
    X[:, 2], weights = 0, np.full(400, 1e-20)
    X[:20, 2], weights[:20] = 1e6 + rng.normal(size=20), 1
    moments = bl.Moments().update(sparse.csr_array(X), y, weights)
    close(moments.scatter[2, 2], ref.moments.moments(X, y, weights).scatter[2, 2], 1e-13)


def test_long_sums_of_one_value_do_not_drift():
    n, count = 1_000_000, 100_000
    values, places = np.tile([0.1, 0.3], count), np.tile([0, 1], count)
    X = sparse.csr_array((values, places, np.minimum(2 * np.arange(n + 1), 2 * count)), (n, 2))
    y = np.where(np.arange(n) < count, 0.7, 0)
    with mpmath.workdps(40):
        row = mpmath.matrix([0.1, 0.3, 0.7])
        expected = np.array((row * row.T * (count * (n - count) // n)).tolist(), float)
    np.testing.assert_allclose(bl.Moments().update(X, y).scatter[:2], expected[:2], rtol=4e-15)


def test_redundant_and_empty_columns(rng):
    X = np.c_[np.eye(20)[rng.integers(0, 20, 500)], np.zeros(500)]
    y, weights = X @ rng.normal(size=21) + rng.normal(size=500), rng.uniform(0.5, 2, 500)
    model, dense = (bl.LeastSquares().fit(own, y, weights) for own in (sparse.csr_array(X), X))
    assert model.rank_ == dense.rank_ == 19
    close(model.coef_, dense.coef_)
    rows = np.r_[X[:4], np.zeros((1, 21)), X[:1] + np.eye(21)[20]]
    std = model.predict(sparse.csr_array(rows), True)[1]
    close(std, dense.predict(rows, True)[1])
    assert np.isinf(std).tolist() == [False] * 4 + [True] * 2
    bayesian = bl.BayesianRegression().fit(sparse.csr_array(X), y)
    assert np.isinf(bayesian.predict(sparse.csr_array(rows), True)[1]).tolist() == [False] * 5 + [
        True
    ]


def test_ill_conditioned_rows_get_their_second_pass(rng):
    X, y = mixed(rng, 300, 8)
    X = np.c_[X, X[:, 0] * (1 + 1e-7 * rng.normal(size=300))]
    close(parameters(bl.LeastSquares().fit(sparse.csr_array(X), y)), exact_ridge(X, y), 1e-13)
    with pytest.raises(ValueError, match="precise"):
        bl.LeastSquares().fit_moments(bl.Moments().update(sparse.csr_array(X), y))


@pytest.mark.parametrize(
    "model", [bl.BayesianRegression(1.0, 1.0), bl.Ridge(), bl.Ridge(fit_intercept=False)]
)
def test_more_columns_than_rows(rng, model):
    X, y = mixed(rng, 40, 300)
    expected = model.fit(X, y).predict(X + 1)
    close(model.fit(sparse.csr_array(X), y).predict(sparse.csr_array(X + 1)), expected)


@pytest.mark.parametrize("shape", [(3000, 1100), (150, 1500)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_iterates_on_many_columns(rng, shape, fit_intercept):
    X = sparse.random_array(shape, density=0.02, random_state=rng).toarray()
    X[:, 0], X[:, 1], X[:, 2] = 1, 0, 3 + rng.normal(size=len(X))
    Y, weights = 5 + rng.normal(size=(len(X), 2)), rng.integers(0, 3, len(X))
    model, dense = (
        bl.Ridge([1, 30], fit_intercept=fit_intercept).fit(own, Y, weights)
        for own in (sparse.csr_array(X), X)
    )
    close(model.coef_, dense.coef_, 1e-11)
    close(model.intercept_, dense.intercept_, 1e-11)
    close(model.summary().facts["n"], dense.summary().facts["n"])
    with pytest.raises(ValueError, match="forms no moments"):
        model.partial_fit(X, Y)


@pytest.mark.parametrize("trouble", ["timestamp", "copies", "no penalty"])
def test_ridge_does_not_iterate_where_that_would_lose_digits(rng, trouble):
    X, y = (
        sparse.random_array((2500, 1010), density=0.02, random_state=rng).toarray(),
        rng.normal(size=2500),
    )
    X[:, 0] = 1e12 * (trouble == "timestamp") + rng.normal(size=2500)
    X[:, 1] += (trouble == "copies") * 1e6 * X[:, 0]
    model = bl.Ridge(0 if trouble == "no penalty" else 1e-3)
    expected = model.fit(X, y).coef_
    close(model.fit(sparse.csr_array(X), y).coef_, expected, 1e-8)
    assert model._fitted.moments


def test_the_bits_do_not_depend_on_the_threads(rng, threads):
    X, y = (
        sparse.random_array((60_000, 300), density=0.02, random_state=rng),
        rng.normal(size=60_000),
    )
    found = set()
    for count in (1, 2, 5):
        threads(count)
        model = bl.BayesianRegression(1.0, 1.0).fit(X, y)
        found.add(snapshot(model) + model.predict(X.tocsr()[:3000], True)[1].tobytes())
    assert len(found) == 1


def test_it_is_never_dense():
    set_up = """
        from scipy import sparse, special
        rng = np.random.default_rng(0)
        X = sparse.random_array((200_000, 500), density=0.004, format="csr", random_state=rng)
        y = X @ rng.normal(size=500) + rng.normal(size=200_000)
    """
    work = """
        bl.Ridge().fit(X, y).predict(X)
        bl.Ridge().fit(X.T, y[:500]).predict(X.T)
        for model in (bl.BayesianRegression(), bl.LeastSquares()):
            model.fit(X, y).predict_interval(X)
    """
    assert added_megabytes(set_up, work) < 80  # dense, it is 763


def test_bad_input_is_named_and_changes_nothing(rng):
    X, y = mixed(rng)
    moments = bl.Moments().update(sparse.csr_array(X), y)
    before, rows, gappy = snapshot(moments), sparse.csr_array(X), X.copy()
    gappy[7, 3] = np.nan
    huge = sparse.csr_array(([9e152] * 20, (range(20), [0] * 20)), X.shape)
    for arguments, message in [
        ((sparse.csr_array(gappy), y), "NaN at row 7, column 3"),
        ((rows, np.where(np.arange(600) == 9, np.inf, y)), "y contains infinity at row 9"),
        ((rows, y, np.arange(600.0) - 1), "sample_weight is negative at row 0"),
        ((rows, y, np.where(np.arange(600) == 4, np.nan, 1)), "NaN at row 4"),
        ((rows[:, :5], y), "5 features"),
        ((rows, y[:5]), "y has 5"),
        ((huge, y), "would overflow"),
    ]:
        with pytest.raises(ValueError, match=message):
            moments.update(*arguments)
    assert snapshot(moments) == before
    model = bl.BayesianRegression(missing="drop").fit(sparse.csr_array(gappy), y)
    close(model.coef_, bl.BayesianRegression(missing="drop").fit(gappy, y).coef_)
    assert np.flatnonzero(np.isnan(model.forecast(sparse.csr_array(gappy)).upper)).tolist() == [7]
    with pytest.raises(ValueError, match="varies by too little"):
        bl.LeastSquares().fit(huge * 1e-160 * 1e-160, y)
    with pytest.raises(MemoryError, match="Lasso"):
        bl.Moments().update(sparse.csr_array((600, 10**7)), y)
