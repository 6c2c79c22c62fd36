"""Threads, forks and memory limits."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import close, correlated_data, linear_data, run_python

import bayeslin as bl

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")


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
        print(importlib.reload(bl._base.config).show_config()["threads"])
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


@needs_posix
def test_a_child_can_use_what_another_thread_was_using_at_the_fork():
    code = """
        import os, signal, threading, time
        values = np.random.default_rng(0).random(9_000_000)
        X = np.lib.stride_tricks.sliding_window_view(values, 300)
        model = bl.Ridge().fit(X[:400], values[1000:1400])
        read, changed = bl.OnlineRegression(300, alpha=1.0), bl.OnlineRegression(300)
        read.run(X[:400], values[1000:1400])
        for work in (
            lambda: model.partial_fit(X, X[:, 0]),
            lambda: read.predict(X, True),
            lambda: changed.run(X, X[:, 0]),
        ):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.5)
        if os.fork() == 0:
            signal.alarm(60)
            model.partial_fit(X[:9], values[:9]).predict(X[:9])
            read.update(X[0], 1.0)
            try:
                changed.coef_
            except RuntimeError as error:
                os._exit(7 * (read.n_samples_ == 401 and "forked" in str(error)))
            os._exit(1)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        os._exit(0)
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
