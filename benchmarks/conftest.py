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
        time.sleep(0.2)  # BLAS threads spin for a while, and would slow whoever goes next
        answer = self._benchmark.pedantic(
            function, rounds=min(rounds, 2) if self._quick else rounds
        )
        self.note(who=who, per=per, target=None if who == "bayeslin" else target)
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
