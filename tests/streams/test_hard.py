"""The hard streams of tests/models/test_online_hard.py, under the other kinds of forgetting."""

import mpmath
import numpy as np
import pytest
from helpers import coverage, exact_ridge, linear_data

import bayeslin as bl

START, SECOND = np.datetime64("2031-01-01T00:00:00"), np.timedelta64(1, "s")


def timestamps(rng):
    X, y = linear_data(rng, 400, 4)
    X[:, 0] = 1.7e9 + 60 * np.arange(400)
    return X, y + 1e-4 * (X[:, 0] - 1.7e9), 1e-6


def twins(rng):
    X, y = linear_data(rng, 400, 4)
    X[:, 1] = X[:, 0] + 1e-7 * rng.normal(size=len(X))
    return X, y, 1e-12


def vague_prior(rng):
    return *linear_data(rng, 20, 8), 1e-12


hard = pytest.mark.parametrize(
    ("stream", "tol"), [(timestamps, 1e-7), (twins, 1e-6), (vague_prior, 1e-10)]
)


@hard
@pytest.mark.parametrize("option", ["half_life", "window"])
def test_under_a_clock(rng, stream, tol, option):
    X, y, alpha = stream(rng)
    n, late = len(y), np.arange(len(y)) >= len(y) // 4
    # Two half-lives pass at once, which quarters the earlier rows and restores the prior.
    online = bl.OnlineRegression(alpha=alpha, **{option: 5 * SECOND})
    online.run(X, y, time=START + 10 * SECOND * late)
    counts = np.where(late, 4, option == "half_life")
    rows = np.repeat(np.arange(n), counts)
    np.testing.assert_allclose(
        online.posterior_.mean, exact_ridge(X[rows], y[rows], 4 * alpha), rtol=tol
    )


def exact_filter(X, y, drift, alpha):
    """The last [b, w] of the textbook filter, in 80-digit arithmetic."""
    with mpmath.workdps(80):
        exact = np.vectorize(mpmath.mpf, otypes=[object])
        covariance = np.diag([mpmath.mpf(10) ** 45] + [1 / mpmath.mpf(alpha)] * X.shape[1])
        mean = exact(np.zeros(len(drift)))
        for x, target in zip(exact(np.c_[np.ones(len(X)), X]), exact(y), strict=True):
            covariance = covariance + np.diag(exact(drift))
            k = covariance @ x
            gain = k / (1 + x @ k)
            mean, covariance = mean + gain * (target - x @ mean), covariance - np.outer(gain, k)
        return mean.astype(float)


@hard
def test_under_drift(rng, stream, tol):
    X, y, alpha = stream(rng)
    drift = 1e-3 / np.r_[1, np.mean(X**2, axis=0)]
    online = bl.OnlineRegression(alpha=alpha, noise_variance=1.0, drift=drift)
    online.run(X, y)
    np.testing.assert_allclose(online.posterior_.mean, exact_filter(X, y, drift, alpha), rtol=tol)


@pytest.mark.parametrize("stream", [timestamps, twins])
@pytest.mark.parametrize("option", ["half_life", "drift"])
def test_under_auto(rng, stream, option):
    X, y, alpha = stream(rng)
    trace = bl.OnlineRegression(alpha=alpha, **{option: "auto"}).run(X, y)
    still = bl.OnlineRegression(alpha=alpha).run(X, y)
    assert np.mean((trace.mean - y)[50:] ** 2) < 1.05 * np.mean((still.mean - y)[50:] ** 2)


KINDS = [
    {"half_life": 69 * SECOND},
    {"window": 200 * SECOND},
    {"half_life": "auto"},
    {"drift": 0.01, "noise_variance": 0.01},
    {"drift": "auto"},
]


@pytest.mark.parametrize("stuck_at", [0.0, 3.3])
@pytest.mark.parametrize("options", KINDS, ids=str)
def test_an_idle_feature(rng, stuck_at, options):
    n = 12_000 if options.get("drift") == "auto" else 102_000
    X = rng.normal(size=(n, 4))
    X[1000:-1000, 3] = stuck_at
    y = X @ np.arange(1.0, 5) + 0.1 * rng.normal(size=n)
    trace = bl.OnlineRegression(**options).run(X, y, time=START + np.arange(n) * SECOND)
    errors = np.abs(trace.mean - y)
    assert np.isfinite(trace.mean).all()
    assert not np.isnan(trace.std).any()
    assert errors[100:-1000].max() < 0.6
    assert errors[-990:].max() < 0.6
    assert 0.89 < coverage(trace.interval(), y) < 0.91


@pytest.mark.parametrize("where", ["x", "y", "row", "weight"])
@pytest.mark.parametrize("at", [0, 400])
def test_a_clock_window_recovers_as_soon_as_an_outlier_leaves(rng, where, at):
    X, y = linear_data(rng, 700, 4)
    weights = np.ones(700)
    {"x": X[:, 2], "y": y, "row": X, "weight": weights}[where][at] = 1e9
    trace = bl.OnlineRegression(window=100 * SECOND).run(
        X, y, weights, coefs=True, time=START + np.arange(700) * SECOND
    )
    for end in (at + 101, at + 102, 700):
        expected = exact_ridge(X[end - 100 : end], y[end - 100 : end])
        np.testing.assert_allclose(
            np.r_[trace.intercept[end - 1], trace.coef[end - 1]], expected, rtol=1e-8
        )


@pytest.mark.parametrize("where", ["x", "row"])
def test_a_filter_keeps_its_digits_through_an_outlier(rng, where):
    X, y = linear_data(rng, 200, 3)
    {"x": X[:, 2], "row": X}[where][150] *= 1e9
    online = bl.OnlineRegression(alpha=1.0, noise_variance=1.0, drift=1e-6)
    online.run(X, y)
    np.testing.assert_allclose(
        online.posterior_.mean, exact_filter(X, y, np.full(4, 1e-6), 1.0), rtol=1e-8
    )
