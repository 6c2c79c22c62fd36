"""Fixtures for the benchmarks. `make bench` runs them, and tools/bench_report.py lays them out.

Each benchmark times one contender at one piece of work, and checks its answer:

    @pytest.mark.parametrize("who", ["bayeslin", "numpy"])
    def test_fit(race, quick, who):
        race("Fit, 1,000 x 5", who, contenders[who], error=lambda answer: ..., target=2)

`quick` is True under --quick, which asks for smaller sizes and fewer rounds.
"""

import time

import pytest


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="smaller sizes and fewer rounds")


@pytest.fixture(scope="session")
def quick(request):
    return request.config.getoption("--quick")


class Race:
    _ours = (None, None, 1)  # the last work that bayeslin did, its function, and its `per`

    def __init__(self, benchmark, quick):
        self._benchmark, self._quick = benchmark, quick

    def __call__(self, work, who, function, *, error=None, tol=1e-8, target=None, rounds=7, per=1):
        """Time `function`, and return its answer.

        work    the heading that contenders share
        who     "bayeslin", or a peer's name
        error   a function of the answer. bayeslin's must be at most `tol`; a peer's is reported
        target  for a peer: how many times as fast as it bayeslin should be
        per     the rows or calls in one run, to report the time of each
        """
        self._benchmark.group = work
        if who == "bayeslin":
            Race._ours = work, function, per
        our_work, ours, our_per = Race._ours
        alternates, our_times = who != "bayeslin" and target and our_work == work, []

        def before_each_round():
            """A machine's speed drifts, so a peer with a target takes turns with bayeslin."""
            # BLAS threads spin for a while, and would slow whoever goes next. The wait is a busy
            # one, since a core that has slept starts slowly, and the peer never starts on one.
            resume = time.perf_counter() + 0.12
            while (start := time.perf_counter()) < resume:
                pass
            ours()
            our_times.append((time.perf_counter() - start) / our_per)

        time.sleep(0.2)
        answer = self._benchmark.pedantic(
            function,
            setup=before_each_round if alternates else None,
            rounds=min(rounds, 2) if self._quick else rounds,
        )
        self.note(who=who, per=per, target=None if who == "bayeslin" else target)
        if our_times:
            self.note(beside=min(our_times))
        if error:
            measured = float(error(answer))
            self.note(error=measured)
            assert who != "bayeslin" or measured <= tol
        return answer

    def note(self, **figures):
        """Record other figures beside the time, such as megabytes=..., for the report."""
        self._benchmark.extra_info.update(figures)


@pytest.fixture
def race(benchmark, quick):
    return Race(benchmark, quick)
