"""A long `run` goes in parallel waves. It must agree with `update`, which takes a row at a time."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeslin as bl

HOUR = np.timedelta64(1, "h")
OPTIONS = {
    "default": {},
    "known": {"prior_precision": 1.0, "noise_variance": 1.0, "fit_intercept": False},
    "covariance": {"prior_precision": 1.0, "noise_variance": 1.0, "method": "sherman-morrison"},
    "ridge": {"alpha": 0.5},
    "half-life": {"half_life": 60},
    "long half-life": {"half_life": 3000, "noise_variance": 1.0},
    "clock": {"half_life": HOUR},
    "auto": {"half_life": "auto"},
}
TROUBLES = [
    "outlier in x",
    "outlier in y",
    "idle",
    "twins",
    "gaps",
    "pause",
    "weights",
    "far",
    "exact",
]


def hard_rows(seed, n, d, troubles):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(n, d)) * rng.lognormal(0, 2, d), np.ones(n)
    signal = X @ (rng.normal(size=d) / X.std(axis=0))
    y, seconds = signal + rng.normal(size=n), rng.integers(0, 120, n)
    start = {trouble: int(rng.integers(n // 4, n - 700)) for trouble in troubles}
    for trouble, at in start.items():
        if trouble == "outlier in x":
            X[at, 0] *= 1e7
        elif trouble == "outlier in y":
            y[at] = 1e7
        elif trouble == "idle":
            X[at : at + n // 3, -1] = X[at, -1]
        elif trouble == "twins":
            X[at : at + 600, -1] = X[at : at + 600, 0]
        elif trouble == "gaps":
            X[rng.random(n) < 0.01, 0] = y[rng.random(n) < 0.05] = np.nan
        elif trouble == "pause":
            seconds[at] = 3600 * rng.choice([5, 30, 1000])
        elif trouble == "weights":
            weights = rng.integers(0, 4, n).astype(float)
        elif trouble == "far":
            X[:, 0] += 1e6 * np.nanstd(X[: n // 4, 0])
        elif trouble == "exact":
            y[at : at + 600] = signal[at : at + 600]
    return X, y, weights, np.datetime64("2030-01-01T00:00:00") + seconds.cumsum()


def row_by_row(stream, X, y, weights, times):
    """Runs of a hundred rows are too short for a wave."""
    parts = [slice(first, first + 100) for first in range(0, len(y), 100)]
    traces = [stream.run(X[at], y[at], weights[at], time=times[at]) for at in parts]
    return [
        np.concatenate([getattr(each, name) for each in traces]) for name in ("mean", "std", "dof")
    ]


def assert_agree(trace, mean, std, dof):
    bounded = np.isfinite(std)
    np.testing.assert_array_equal(np.isfinite(trace.std), bounded)
    assert np.abs((trace.mean - mean)[bounded] / std[bounded]).max() < 1e-8
    np.testing.assert_allclose(trace.std[bounded], std[bounded], rtol=1e-8)
    np.testing.assert_allclose(trace.dof[bounded], dof[bounded], rtol=1e-8)


@pytest.mark.parametrize("kind", OPTIONS)
@settings(max_examples=40)
@given(
    seed=st.integers(0, 9999),
    d=st.sampled_from([1, 2, 3, 8, 13]),
    troubles=st.lists(st.sampled_from(TROUBLES), max_size=2, unique=True),
)
def test_a_long_run_agrees_with_single_rows(kind, seed, d, troubles):
    if kind == "covariance":  # it warns of these, since it loses its own digits on them
        troubles = [each for each in troubles if each not in ("outlier in x", "far")]
    if kind == "auto":  # after 150 half-lives of twins, the row loop's own forecast is rounding
        troubles = [each for each in troubles if each != "twins"]
    X, y, weights, times = hard_rows(seed, 12_000, d, troubles)
    fast, slow = (bl.OnlineRegression(missing="skip", **OPTIONS[kind]) for _ in range(2))
    assert_agree(fast.run(X, y, weights, time=times), *row_by_row(slow, X, y, weights, times))
    assert fast.n_samples_ == pytest.approx(slow.n_samples_, rel=1e-10)


@pytest.mark.parametrize("kind", OPTIONS)
def test_it_agrees_with_update_itself_and_takes_another_way(kind):
    X, y, weights, times = hard_rows(0, 9000, 5, [])
    trace = bl.OnlineRegression(**OPTIONS[kind]).run(X, y, time=times)
    stream = bl.OnlineRegression(**OPTIONS[kind])
    mean, std = np.transpose(
        [stream.update(*row, time=at) for *row, at in zip(X, y, weights, times, strict=True)]
    )
    assert_agree(trace, mean, std, trace.dof)
    assert np.array_equal(trace.mean, mean) == (kind == "ridge")  # its prior counts in every row


@pytest.mark.parametrize("d", [33, 70])
def test_many_features_and_noise_scales(rng, d):
    X, y, _, _ = hard_rows(1, 20_000, d, [])
    scales = rng.uniform(0.5, 2, len(y))
    fast, slow = bl.OnlineRegression(), bl.OnlineRegression()
    trace = fast.run(X, y, noise_scale=scales)
    rows = zip(X, y, scales, strict=True)
    mean, std = np.transpose([slow.update(x, each, noise_scale=scale) for x, each, scale in rows])
    assert_agree(trace, mean, std, trace.dof)
    np.testing.assert_allclose(fast.coef_, slow.coef_, rtol=1e-9)


@pytest.mark.parametrize("kind", ["default", "half-life", "auto"])
def test_the_same_calls_give_the_same_bits_on_any_threads_and_after_a_load(kind, threads):
    X, y, _, _ = hard_rows(2, 80_000, 8, ["outlier in x"])
    found = []
    for count, is_copied in [(1, False), (3, True)]:
        threads(count)
        stream = bl.OnlineRegression(**OPTIONS[kind])
        stream.run(X[:30_000], y[:30_000])
        stream = pickle.loads(pickle.dumps(stream)) if is_copied else stream
        trace = stream.run(X[30_000:], y[30_000:])
        found.append([trace.mean, trace.std])
    np.testing.assert_array_equal(*found)


def test_a_bad_row_deep_in_a_long_run_is_named_and_nothing_is_learned():
    X, y, _, _ = hard_rows(3, 60_000, 8, [])
    X[[45_678, 59_000], 2] = np.inf
    stream = bl.OnlineRegression()
    with pytest.raises(ValueError, match="row 45678"):
        stream.run(X, y)
    assert stream.n_samples_ == 0


def test_copies_of_a_long_window_do_not_share_what_they_learn(rng):
    X = rng.normal(size=(9000, 2))
    y = X[:, 0] + rng.normal(size=9000)
    template = bl.OnlineRegression(window=3000)
    template.run(X[:4000], y[:4000])
    bank = bl.OnlinePerGroup(template)
    bank.run(X[4000:], -y[4000:], groups=np.arange(5000) % 2)
    template.run(X[4000:6500], y[4000:6500])
    np.testing.assert_allclose(
        template.coef_, bl.LeastSquares().fit(X[3500:6500], y[3500:6500]).coef_
    )
    rows, targets = np.r_[X[3500:4000], X[4001::2]], np.r_[y[3500:4000], -y[4001::2]]
    copy = pickle.loads(pickle.dumps(bank))
    np.testing.assert_allclose(copy[1].coef_, bl.LeastSquares().fit(rows, targets).coef_)
