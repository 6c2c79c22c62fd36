"""Threads, forks and memory limits."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import close, correlated_data, linear_data, run_python
from saved_objects import MAKERS, carried_on, results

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


@needs_posix
def test_a_forked_child_has_every_kind_of_object_and_its_own_workers():
    code = f"""
        import os, pickle, signal, sys
        sys.path.insert(0, {str(Path(__file__).resolve().parents[1])!r})
        from saved_objects import carried_on, objects, results
        bl.set_num_threads(2)
        rng, kept = np.random.default_rng(0), objects()
        X, y, keys = rng.normal(size=(60_000, 14)), rng.normal(size=60_000), np.arange(60_000) % 99

        def work():
            fits = [
                bl.PerGroup(bl.Ridge()).fit(X, y, groups=keys),
                bl.HierarchicalRegression([0]).fit(X, y, groups=keys),
                bl.LeastSquares().fit(X, y, absorb=keys, cluster=keys),
                bl.BayesianRegression(noise="student").fit(X, y),
                bl.ModelAverage().fit(X, y),
            ]
            return [
                [fit.coef_ for fit in fits],
                bl.Conformal(bl.Ridge()).fit(X, y).predict_interval(X[:9]),
                bl.OnlinePerGroup().run(X, y, groups=keys).mean,
                bl.OnlineRegression(half_life="auto").run(X[:9000], y[:9000]).mean,
            ]

        copies = pickle.loads(pickle.dumps(kept))
        expected = work(), [results(carried_on(own)) for own in copies.values()]
        if os.fork() == 0:
            signal.alarm(100)
            found = work(), [results(carried_on(own)) for own in kept.values()]
            for own in (*found[1], *expected[1]):
                own.pop("variances", None)  # a learner's cache, which a pickle lacks
            np.testing.assert_equal(found, expected)
            os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code, timeout=300) == "7"


@needs_posix
def test_a_child_is_not_blocked_by_a_thread_that_was_feeding_groups_at_the_fork():
    code = """
        import os, signal, threading, time
        values = np.random.default_rng(0).random(3_000_000)
        X = np.lib.stride_tricks.sliding_window_view(values, 300)
        y, keys = values[: len(X)][::-1], np.arange(len(X)) % 2
        grouped, each = bl.GroupedMoments(True), bl.PerGroup(bl.Ridge())
        bank, live = bl.OnlinePerGroup(), bl.OnlineConformal(bl.OnlinePerGroup())
        calls = [grouped.update, each.fit, bank.run, live.run]
        for call in calls:
            call(X[:8], y[:8], groups=keys[:8])
        for call in calls:
            threading.Thread(target=call, args=(X, y), kwargs={"groups": keys}, daemon=True).start()
        time.sleep(0.5)
        if os.fork() == 0:
            signal.alarm(60)
            for call in calls:
                try:
                    print(call(X[:8], y[:8], groups=keys[:8]) is not None, flush=True)
                except RuntimeError as error:
                    print("forked" in str(error), flush=True)
            os._exit(7 * (grouped.n_rows == 16))
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        os._exit(0)
    """
    assert run_python(code, timeout=120).split() == ["True"] * 4 + ["7"]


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


def test_threads_that_share_groups_or_conformal_ends_lose_no_update(rng):
    X, y = linear_data(rng, 16_000)
    keys, stream = np.arange(16_000) // 3 % 40, bl.OnlineRegression(alpha=1.0)
    grouped, average, bank = bl.GroupedMoments(), bl.ModelAverage(), bl.OnlinePerGroup(stream)
    live = bl.OnlineConformal(bl.OnlinePerGroup(stream))

    def work(rows):
        for online in bank, live:
            for i in rows[:30]:
                online.update(X[i], y[i], group=keys[i])
            online.run(X[rows[30:]], y[rows[30:]], groups=keys[rows[30:]])
        grouped.update(X[rows], y[rows], keys[rows])
        assert np.isfinite(average.partial_fit(X[rows], y[rows]).coef_).all()
        assert np.isfinite(bank.coef_).all()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, np.split(np.arange(16_000), 64)))
    each = bl.PerGroup(bl.Ridge())
    found = [bank.coef_, live.stream.coef_, each.fit_moments(grouped).coef_]
    close(found, [each.fit(X, y, groups=keys).coef_] * 3)
    close(average.coef_, bl.ModelAverage().fit(X, y).coef_)
    assert abs(live.coverage_ - 0.9) < 0.01


@pytest.fixture
def restless():
    """Threads take turns as often as Python can make them."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("kind", MAKERS)
def test_a_thread_reads_and_saves_only_whole_states_of_what_another_changes(kind, restless):
    obj = MAKERS[kind]()
    twin = pickle.loads(pickle.dumps(obj))
    states = [results(twin), results(carried_on(twin))]
    name = next(name for name in ("predict", "design", "scatter", "coef") if name in states[0])

    def read(_):
        return results(obj)[name], results(pickle.loads(pickle.dumps(obj)))[name]

    with ThreadPoolExecutor(3) as pool:
        reads, change = pool.map(read, range(2)), pool.submit(carried_on, obj)
        found = [own for pair in reads for own in pair] + [results(change.result())[name]]
    assert all(any(np.array_equal(own, state[name]) for state in states) for own in found)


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
