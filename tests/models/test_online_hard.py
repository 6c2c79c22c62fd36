"""Streams on which other libraries go wrong, against 80-digit answers."""

import numpy as np
import pytest
from helpers import close, coverage, exact_ridge, linear_data, parameters

import bayeslin as bl


def timestamps(rng):
    X, y = linear_data(rng, 1000, 8)
    X[:, 0] = 1.7e9 + 60 * np.arange(1000)
    return X, y + 1e-4 * (X[:, 0] - 1.7e9), 1e-6


def twins(rng):
    X, y = linear_data(rng, 20_000, 8)
    X[:, 1] = X[:, 0] + 1e-7 * rng.normal(size=len(X))
    return X, y, 1e-12


def vague_prior(rng):
    return *linear_data(rng, 20, 8), 1e-12


@pytest.mark.parametrize(
    ("stream", "tol"), [(timestamps, 1e-7), (twins, 1e-6), (vague_prior, 1e-10)]
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ill_conditioned_streams(rng, stream, tol, fit_intercept):
    X, y, precision = stream(rng)
    online = bl.OnlineRegression(
        prior_precision=precision, noise_variance=1.0, fit_intercept=fit_intercept
    )
    online.run(X, y)
    np.testing.assert_allclose(
        online.posterior_.mean, exact_ridge(X, y, precision, fit_intercept), rtol=tol
    )


@pytest.mark.parametrize("stream", [timestamps, twins, vague_prior])
def test_sherman_morrison_warns_on_them(rng, stream):
    X, y, precision = stream(rng)
    online = bl.OnlineRegression(
        prior_precision=precision,
        noise_variance=1.0,
        fit_intercept=False,
        method="sherman-morrison",
    )
    with pytest.warns(bl.ConditioningWarning, match='method="cholesky"'):
        trace = online.run(X, y)
    assert np.isfinite(trace.mean).all()
    assert (trace.std >= 1).all()
    assert (online.predict(X[:9], True)[1] >= 1).all()
    assert np.array_equal(online.posterior_.covariance, online.posterior_.covariance.T)


@pytest.mark.parametrize("d", [1, 8, 60])
def test_sherman_morrison_does_not_warn_on_easy_streams(d):
    for seed in range(40):
        X, y = linear_data(np.random.default_rng(seed), 300, d)
        online = bl.OnlineRegression(method="sherman-morrison")
        online.run(X, y)
        close(online.coef_, bl.LeastSquares().fit(X, y).coef_, 1e-6)


@pytest.mark.parametrize("stuck_at", [0.0, 3.3])
@pytest.mark.parametrize("shift", [0.0, 1e7])
@pytest.mark.parametrize("options", [{}, {"alpha": 1e-3}])
def test_an_idle_feature_under_forgetting(rng, stuck_at, shift, options):
    X = rng.normal(size=(102_000, 8))
    X[1000:101_000, 3] = stuck_at
    y = X @ np.arange(1.0, 9) + 0.1 * rng.normal(size=len(X))
    trace = bl.OnlineRegression(half_life=69, **options).run(X + shift, y)
    errors = np.abs(trace.mean - y)
    assert np.isfinite(trace.mean).all()
    assert np.isfinite(trace.std[20:]).all()
    assert errors[100:101_000].max() < 0.6
    assert errors[101_010:].max() < 0.6
    assert 0.89 < coverage(trace.interval(), y) < 0.91


@pytest.mark.parametrize("where", ["x", "y", "row", "weight"])
@pytest.mark.parametrize("at", [0, 1, 400, 499])
@pytest.mark.parametrize("options", [{}, {"alpha": 1.0, "noise_variance": 1.0}])
def test_a_window_recovers_as_soon_as_an_outlier_leaves(rng, where, at, options):
    X, y = linear_data(rng, 1100, 8)
    weights = np.ones(1100)
    {"x": X[:, 2], "y": y, "row": X, "weight": weights}[where][at] = 1e9
    trace = bl.OnlineRegression(window=250, **options).run(X, y, weights, coefs=True)
    for end in (at + 251, at + 252, at + 400, 1100):
        expected = exact_ridge(X[end - 250 : end], y[end - 250 : end], options.get("alpha", 0))
        np.testing.assert_allclose(
            np.r_[trace.intercept[end - 1], trace.coef[end - 1]], expected, rtol=1e-8
        )
    if not options:
        fresh = bl.LeastSquares().fit(X[at + 1 : at + 251], y[at + 1 : at + 251])
        close(trace.std[at + 251], fresh.predict(X[[at + 251]], True)[1][0], 1e-8)


@pytest.mark.parametrize("at", [0, 1, 100])
def test_an_outlier_does_not_set_the_default_prior(rng, at):
    X, y = linear_data(rng, 300, 4)
    X[at] *= 1e9
    online = bl.OnlineRegression()
    online.run(X, y)
    close(parameters(online), exact_ridge(X, y), 1e-6)


def test_features_that_start_vanishingly_small(rng):
    x = np.linspace(-25, 3, 2000)
    X = np.exp(-((x[:, None] - [-1, 0, 1]) ** 2))
    y = X @ [1, 2, 3] + 0.1 * rng.normal(size=2000)
    online = bl.OnlineRegression()
    assert np.isfinite(online.run(X, y).mean).all()
    close(parameters(online), exact_ridge(X, y), 1e-9)


def test_the_default_prior_suits_twins_and_redundant_columns(rng):
    X, y, _ = twins(rng)
    for options in ({}, {"noise_variance": 1.0}, {"window": 500}):
        online, rows = bl.OnlineRegression(**options), slice(-options.get("window", 0), None)
        online.run(X, y)
        close(parameters(online), exact_ridge(X[rows], y[rows]), 1e-6)
    X = np.c_[X[:, 1:], X[:, 2], np.eye(3)[rng.integers(0, 3, len(X))]]
    online = bl.OnlineRegression()
    online.run(X, y)
    close(online.predict(X, True), bl.LeastSquares().fit(X, y).predict(X, True), 1e-9)


def test_a_feature_too_small_to_square_is_warned_of(rng):
    X, y = linear_data(rng, 30, 2)
    with pytest.warns(bl.ConditioningWarning, match="too little to square"):
        bl.OnlineRegression().run(X * [1, 1e-150], y)


@pytest.mark.parametrize("y_scale", [1e6, 1e-6])
@pytest.mark.parametrize("options", [{}, {"half_life": 100}, {"window": 100}])
def test_intervals_cover_in_any_units(rng, y_scale, options):
    X, y = linear_data(rng, 30_000, 8)
    trace = bl.OnlineRegression(**options).run(X * np.geomspace(1e-8, 1e10, 8), y * y_scale)
    assert 0.89 <= coverage(trace.interval(), y * y_scale) <= 0.91


def test_intervals_cover_on_few_rows(rng):
    covered = []
    for _ in range(1000):
        X, y = linear_data(rng, 38, 12)
        online = bl.OnlineRegression()
        online.run(X[:18], y[:18])
        covered.append(coverage(online.predict_interval(X[18:]), y[18:]))
    assert 0.87 <= np.mean(covered) <= 0.93
