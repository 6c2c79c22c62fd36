"""Threads, forks, interrupts and memory limits."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import close, correlated_data, linear_data, run_python, snapshot

import bayeslin as bl

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and interval timers")


def test_results_are_bit_identical_for_any_thread_count(rng, threads):
    X, y = linear_data(rng, 60_001, 33)
    wide, few = correlated_data(rng, 150, 9000, 9)
    square, many = linear_data(rng, 1500, 750)
    middling, some = linear_data(rng, 9000, 203)  # by chunks on few threads, by panels on many
    hard = np.c_[X, X[:, 0] + 1e-6 * rng.normal(size=len(X))]

    def results():
        return [
            *bl.BayesianRegression().fit(X, y, np.abs(y)).predict(X, True),
            *bl.BayesianRegression().fit(square, many).predict(square, True),
            bl.Moments().update(middling, some, np.abs(some)).scatter,
            *bl.BayesianRegression().fit(wide, few).predict(wide + 1, True),
            bl.LeastSquares().fit(hard, y).coef_,
            bl.RidgeCV().fit(X, y).mse_path_,
            bl.lasso_path(wide, few, eps=0.05, alphas=20).coef,
            bl.ActiveLearner(X, criterion="average-variance").ask(9),
        ]

    threads(1)
    expected = results()
    for count in (2, 7):
        threads(count)
        assert all(map(np.array_equal, results(), expected))


def test_the_default_count_respects_omp_num_threads():
    assert (
        run_python('print(bl.show_config()["threads"])', os.environ | {"OMP_NUM_THREADS": "1"})
        == "1"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_the_default_count_respects_affinity():
    code = """
        import importlib, os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(importlib.reload(bl._config).show_config()["threads"])
    """
    assert run_python(code) == "1"


@needs_posix
def test_a_fit_works_in_a_forked_child():
    code = """
        import os
        bl.set_num_threads(2)
        X = np.random.default_rng(0).random((200_000, 20))
        coef = bl.BayesianRegression().fit(X[:, 1:], X[:, 0]).coef_
        if os.fork() == 0:
            os._exit(7 * np.array_equal(bl.BayesianRegression().fit(X[:, 1:], X[:, 0]).coef_, coef))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code, timeout=120) == "7"


@pytest.mark.parametrize("rows", [20_000, 20_000_000], ids=["ending calls", "one long call"])
def test_python_exits_cleanly_while_a_daemon_thread_fits(rows):
    code = f"""
        import threading, time
        values = np.random.default_rng(0).random({rows} + 50)
        X = np.lib.stride_tricks.sliding_window_view(values, 50)
        started = threading.Event()

        def work():
            while True:
                started.set()
                bl.Moments().update(X, X[:, 0])

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)

        np.slow_exit = SlowExit()
        threading.Thread(target=work, daemon=True).start()
        print(started.wait())
    """
    assert run_python(code, timeout=120) == "True"


def test_threads_that_share_an_object_lose_no_update(rng):
    X, y = linear_data(rng, 64_000)
    moments, model, online, learner = (
        bl.Moments(),
        bl.Ridge(),
        bl.OnlineRegression(alpha=1.0),
        bl.ActiveLearner(X[:999]),
    )

    def work(rows):
        for i in rows[:50]:
            online.update(X[i], y[i])
        online.run(X[rows[50:]], y[rows[50:]])
        moments.update(X[rows], y[rows])
        assert np.isfinite(model.partial_fit(X[rows], y[rows]).coef_).all()
        picks = learner.ask(3)
        learner.tell(picks, y[picks])
        return picks

    with ThreadPoolExecutor(8) as pool:
        picks = np.concatenate(list(pool.map(work, np.split(np.arange(64_000), 64))))
    assert moments.n_rows == online.n_samples_ == 64_000
    assert len(set(picks)) == len(learner.information_gain_) == 192
    close([online.coef_, model.coef_], [bl.Ridge().fit(X, y).coef_] * 2)


def endless_rows(rng, n, d):
    """Overlapping views of one short vector, so that a long call needs little memory."""
    values = rng.normal(size=n + d)
    return np.lib.stride_tricks.sliding_window_view(values, d)[:n], rng.normal(size=n)


@contextmanager
def interrupt_after(seconds):
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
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
    "lasso": (lambda _: bl.Lasso(1e-5), "fit", (2500, 20_000)),
    "lms": (lambda _: bl.LMS(n_epochs=10**6), "fit", (100_000, 50)),
    "ask": (lambda X: bl.ActiveLearner(X, criterion="average-variance"), "ask", (100_000, 30)),
}


@needs_posix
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


@needs_posix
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


@pytest.mark.parametrize(
    "job",
    [
        lambda row: bl.OnlineRegression(3_000_000),
        lambda row: bl.OnlineRegression().update(row[0], 1.0),
        lambda row: bl.OnlineRegression(10, window=10**12),
        lambda row: bl.Moments().update(row, [1.0]),
        lambda row: bl.ActiveLearner(row),
        lambda row: bl.BayesianRegression(1.0, 1.0).fit(row, [1.0]).posterior_.covariance,
        lambda row: bl.Ridge().fit(
            np.broadcast_to(row, (4_000_000, 3_000_000)), np.broadcast_to(1.0, 4_000_000)
        ),
    ],
)
def test_a_job_too_large_for_memory_is_refused_with_its_size(job):
    with pytest.raises(MemoryError, match=r"needs [\d.]+ TB of memory") as error:
        job(np.broadcast_to(1.0, (1, 3_000_000)))
    assert isinstance(error.value, ValueError)
