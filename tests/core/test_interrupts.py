"""Ctrl-C, and signal handlers that use an object in the middle of a call."""

import pickle
import signal
import sys
import threading
import time
import warnings
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import close, snapshot
from scipy import sparse

import bayeslin as bl

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")


def endless_rows(rng, n, d):
    """Overlapping views of one short vector, so that a long call needs little memory."""
    values = rng.normal(size=n + d)
    return np.lib.stride_tricks.sliding_window_view(values, d)[:n], rng.normal(size=n)


@contextmanager
def interrupt_after(seconds, handler=signal.default_int_handler):
    handler = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


LONG_CALLS = {
    "moments": (lambda _: bl.Moments(), "update", (3_000_000, 600)),
    "precise moments": (lambda _: bl.Moments(True), "update", (3_000_000, 600)),
    "panels": (lambda _: bl.BayesianRegression(), "fit", (500_000, 2000)),
    "wide": (lambda _: bl.LeastSquares(), "fit", (2500, 4000)),
    "eigenvectors": (lambda _: bl.RidgeCV([1e3, 1e4]), "fit", (1500, 1400)),
    "stream": (lambda _: bl.OnlineRegression(), "run", (3_000_000, 300)),
    "window": (lambda _: bl.OnlineRegression(window=500), "run", (3_000_000, 300)),
    "half-lives": (lambda _: bl.OnlineRegression(half_life="auto"), "run", (3_000_000, 100)),
    "drift": (lambda _: bl.OnlineRegression(drift=1.0, noise_variance=1.0), "run", (10**6, 300)),
    "learned drift": (lambda _: bl.OnlineRegression(drift="auto"), "run", (1_000_000, 90)),
    "lasso": (lambda _: bl.Lasso(1e-5), "fit", (2500, 20_000)),
    "lms": (lambda _: bl.LMS(n_epochs=10**6), "fit", (100_000, 50)),
    "ard": (lambda _: bl.BayesianRegression("ard"), "fit", (2500, 2000)),
    "every subset": (lambda _: bl.ModelAverage(method="exact"), "fit", (100, 30)),
    "sampled subsets": (lambda _: bl.ModelAverage(n_sweeps=10**7), "fit", (1000, 100)),
    "conformal": (lambda _: bl.Conformal(bl.Ridge()), "fit", (3_000_000, 600)),
    "online conformal": (lambda _: bl.OnlineConformal(bl.OnlineRegression()), "run", (10**6, 300)),
    "ask": (lambda X: bl.ActiveLearner(X, criterion="average-variance"), "ask", (100_000, 30)),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_long_call_and_changes_nothing(rng, name):
    make, method, shape = LONG_CALLS[name]
    X, y = endless_rows(rng, *shape)
    target = make(X)
    before = snapshot(target)
    start = time.thread_time()
    with interrupt_after(0.3), pytest.raises(KeyboardInterrupt):
        getattr(target, method)(*((len(X),) if method == "ask" else (X, y)))
    assert time.thread_time() - start < 1.3
    assert snapshot(target) == before


def keys_of(y, count):
    return np.arange(len(y)) % count


def chained(y):
    """Two factors whose levels are linked only end to end, so that their effects settle slowly."""
    return {"a": np.arange(len(y)) // 4, "b": (np.arange(len(y)) + 2) // 4}


def later_times(y):
    return np.arange(len(y), 2 * len(y)).astype("M8[s]")


SECOND = np.timedelta64(1, "s")
# What has already learned from a few rows, the long call on it, and that call's shape.
LATER_CALLS = {
    "grouped moments": (
        lambda: bl.GroupedMoments(True),
        lambda g, X, y: g.update(X, y, keys_of(y, 5)),
        (1_000_000, 300),
    ),
    "each group's solve": (
        lambda: bl.PerGroup(bl.Lasso(1e-9, tol=1e-14)),
        lambda each, X, y: each.fit(X, y, groups=np.arange(len(y)) // 250),
        (40_000, 240),
    ),
    "absorbing": (
        bl.LeastSquares,
        lambda model, X, y: model.fit(X, y, absorb=chained(y)),
        (4_000_000, 3),
    ),
    "robust errors": (
        lambda: bl.LeastSquares(covariance="HC3"),
        lambda model, X, y: model.fit(X, y),
        (600_000, 300),
    ),
    "varying noise": (
        lambda: bl.BayesianRegression(noise="varying"),
        lambda model, X, y: model.fit(X, y),
        (1_000_000, 300),
    ),
    "student noise": (
        lambda: bl.BayesianRegression(noise="student"),
        lambda model, X, y: model.fit(X, y**3),
        (300_000, 300),
    ),
    "a family": (
        lambda: bl.BayesianRegression(family="binomial"),
        lambda model, X, y: model.fit(X, y > 0),
        (1_000_000, 300),
    ),
    "a stream of clicks": (
        lambda: bl.OnlineRegression(family="binomial"),
        lambda online, X, y: online.run(X, y > 0),
        (1_000_000, 300),
    ),
    "clock and delay": (
        lambda: bl.OnlineRegression(window=500 * SECOND),
        lambda online, X, y: online.run(X, y, time=later_times(y), delay=5),
        (1_000_000, 300),
    ),
    "smoothing": (
        lambda: bl.OnlineRegression(drift=1.0, noise_variance=1.0),
        lambda online, X, y: online.run(X, y, smooth=len(y) > 400),
        (4000, 200),
    ),
}


@pytest.mark.parametrize("name", LATER_CALLS)
def test_ctrl_c_leaves_what_was_learned_before(rng, name):
    make, call, shape = LATER_CALLS[name]
    X, y = endless_rows(rng, *shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bl.BayeslinWarning)
        call(target := make(), X[:400], y[:400])
    before, start = snapshot(target), time.thread_time()
    with interrupt_after(0.3), pytest.raises(KeyboardInterrupt):
        call(target, X, y)
    assert time.thread_time() - start < 1.3
    assert snapshot(target) == before


def predict_by_group(model, X, y):
    model.fit(X[:900], y[:900], groups=keys_of(y[:900], 2))
    return lambda: model.predict(X, True, groups=keys_of(y, 2))


def fit_formula(formula, X, y):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    bl.fit("y ~ x0", frame[:9])  # which imports formulaic
    return partial(bl.fit, formula, frame)


def average_means(X, y):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y > 0)
    model = bl.fit("y ~ s(x0, k=20) + x1", frame[:900])
    return partial(model.means, "x0", frame, at=np.linspace(-2, 2, 200))


def sum_sparse_rows(X, y):
    """Each row has every tenth of 2,000 columns."""
    places = (np.arange(0, 2000, 10) + keys_of(y, 10)[:, np.newaxis]).astype(np.int32).ravel()
    matrix = sparse.csr_array((np.ones(len(places)), places, 200 * np.arange(len(y) + 1)))
    return partial(bl.Moments(True).update, matrix, y)


SPLINES = "y ~ " + " + ".join(f"s(x{j}, k=200)" for j in range(10))
SHAPES = "y ~ " + " + ".join(f"s(x{j}, k=40, shape='increasing')" for j in range(9))
# What prepares a long call that changes no object, and its shape.
OTHER_CALLS = {
    "fit_drift": (lambda X, y: partial(bl.fit_drift, X, y), (100_000, 30)),
    "diagnose": (
        lambda X, y: partial(bl.diagnose, bl.Ridge().fit(X[:900], y[:900]), X, y),
        (1_000_000, 300),
    ),
    "splines": (partial(fit_formula, SPLINES), (20_000, 10)),
    "shapes": (partial(fit_formula, SHAPES), (5000, 9)),
    "means": (average_means, (2_000_000, 2)),
    "sparse rows": (sum_sparse_rows, (20_000, 1)),
    "each group's stds": (partial(predict_by_group, bl.PerGroup(bl.LeastSquares())), (10**6, 300)),
    "hierarchical stds": (partial(predict_by_group, bl.HierarchicalRegression()), (10**6, 300)),
}


@pytest.mark.parametrize("name", OTHER_CALLS)
def test_ctrl_c_stops_a_call_that_only_reads(rng, name):
    prepare, shape = OTHER_CALLS[name]
    call, start = prepare(*endless_rows(rng, *shape)), time.thread_time()
    with interrupt_after(0.3), pytest.raises(KeyboardInterrupt):
        call()
    assert time.thread_time() - start < 1.3


def test_ctrl_c_stops_a_bank_and_changes_no_key(rng):
    X, y = endless_rows(rng, 1_000_000, 200)
    bank, keys = bl.OnlinePerGroup(), np.arange(len(y)) % 5
    bank.run(X[:9], y[:9], groups=keys[:9])
    before, start = snapshot(bank), time.thread_time()
    with interrupt_after(0.3), pytest.raises(KeyboardInterrupt):
        bank.run(X, y, groups=keys)
    assert time.thread_time() - start < 1.3
    assert snapshot(bank) == before


@pytest.mark.parametrize(("n", "d", "factors"), [(3_000_000, 600, "a"), (1_500_000, 1, "abc")])
def test_ctrl_c_stops_a_hierarchical_pass_or_search(rng, n, d, factors):
    X, y = endless_rows(rng, n, d)
    groups = {name: rng.integers(0, 4000 if d > 1 else 200_000, n) for name in factors}
    model, start = bl.HierarchicalRegression(), time.thread_time()
    with interrupt_after(0.3), pytest.raises(KeyboardInterrupt):
        model.fit(X, y, groups=groups)
    assert time.thread_time() - start < 1.3
    assert not model.__sklearn_is_fitted__()


@pytest.mark.parametrize("method", ["update", "run"])
def test_ctrl_c_stops_the_rebuild_of_a_long_window(rng, method):
    window, d = 25_000, 250
    X, y = endless_rows(rng, 2 * window, d)
    online = bl.OnlineRegression(alpha=1.0, window=window)
    online.run(X[:-1], y[:-1])
    before = snapshot(online)
    last = (X[-1].copy(), y[-1]) if method == "update" else (X[-1:], y[-1:])
    with pytest.raises(KeyboardInterrupt), interrupt_after(0.01):
        getattr(online, method)(*last)
    assert snapshot(online) == before
    getattr(online, method)(*last)
    close(online.coef_, bl.Ridge().fit(X[window:], y[window:]).coef_)


def test_ctrl_c_is_seen_just_before_a_run_commits(rng):
    X, y = endless_rows(rng, 100_000, 30)
    online = bl.OnlineRegression(30, alpha=1.0)
    online.run(X[:9000], y[:9000])  # which has just looked, so the next look is not yet due
    with pytest.raises(KeyboardInterrupt), interrupt_after(0.003):
        online.run(X, y)
    assert online.n_samples_ == 9000


def test_ctrl_c_never_splits_a_short_run(rng):
    X, y = endless_rows(rng, 14, 600)
    prior = np.eye(600) + 0.1
    prior[0] = prior[:, 0] = 0
    online = bl.OnlineRegression(prior_precision=prior, noise_variance=1, method="sherman-morrison")
    online.run(X[:2], y[:2])
    with pytest.raises(KeyboardInterrupt), interrupt_after(0.005):
        online.run(X[2:], y[2:])
    assert online.n_samples_ in (2, 14)


@pytest.mark.parametrize("n_features", [None, 2])
def test_a_stream_that_keeps_its_rows_keeps_their_names(rng, n_features):
    frame = pd.DataFrame(rng.normal(size=(50, 2)), columns=["a", "b"])
    online = bl.OnlineRegression(n_features, alpha=1e-14, method="sherman-morrison")
    with pytest.raises(bl.ConditioningWarning):  # the tests turn warnings into errors
        online.run(frame, frame["a"])
    assert online.n_samples_ == 50
    assert np.array_equal(online.predict(frame[["b", "a"]]), online.predict(frame))


BUSY = {
    "moments": (lambda X: bl.Moments(), "update", "update"),
    "estimator": (lambda X: bl.Ridge(), "partial_fit", "partial_fit"),
    "stream": (lambda X: bl.OnlineRegression(X.shape[1]), "run", "update"),
    "conformal": (lambda X: bl.Conformal(bl.Ridge()), "fit", "fit"),
    "online conformal": (lambda X: bl.OnlineConformal(bl.OnlineRegression(300)), "run", "update"),
    "grouped moments": (lambda X: bl.GroupedMoments(), "update", "update"),
    "bank": (lambda X: bl.OnlinePerGroup(), "run", "run"),
    "learner": (lambda X: bl.ActiveLearner(X[:9000], criterion="average-variance"), "ask", "ask"),
}


@pytest.mark.parametrize("name", BUSY)
def test_a_handler_may_save_a_busy_object_but_not_change_it(rng, name):
    make, outer, inner = BUSY[name]
    X, y = endless_rows(rng, 3_000_000, 300)
    target, saved = make(X), []
    before = snapshot(target)
    few = (X[0].copy(), 1.0) if "online" in name or name == "stream" else (X[:2], y[:2])
    groups = keys_of(y, 2)  # made before the timer starts, so that the signal comes in the call

    def call(method, *rows):
        keys = {"groups": groups[: len(rows[1])]} if name in ("grouped moments", "bank") else {}
        getattr(target, method)(*rows, **keys)

    one_row = (1,) if name == "learner" else few

    def handler(*_):
        saved.append(pickle.loads(pickle.dumps(target)))
        call(inner, *one_row)

    with pytest.raises(RuntimeError, match="middle of a call"), interrupt_after(0.1, handler):
        call(outer, *((9000,) if name == "learner" else (X, y)))
    assert type(saved[0]) is type(target)
    assert snapshot(target) == before
    call(inner, *one_row)


def test_a_handler_can_save_a_stream_that_another_thread_waits_for(rng):
    X, y = endless_rows(rng, 3_000_000, 300)
    online = bl.OnlineRegression(alpha=1.0)
    online.run(X[:400], y[:400])
    other = threading.Timer(0.05, online.run, (X[400:500], y[400:500]))

    def handler(*_):
        pickle.dumps(online)
        raise KeyboardInterrupt

    other.start()
    with suppress(KeyboardInterrupt), interrupt_after(0.2, handler):
        online.predict(X, return_std=True)
    other.join()
    assert online.n_samples_ == 500
