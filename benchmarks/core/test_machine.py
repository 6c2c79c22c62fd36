"""What this machine can do at best, for the report's shares of peak."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bayeslin as bl


def test_peak_arithmetic(race):
    """One core's best, times the cores. Short rounds catch a shared machine at a quiet moment."""
    threadpoolctl = pytest.importorskip("threadpoolctl")
    square, config = np.ones((768, 768)), dict(bl.show_config())
    with threadpoolctl.threadpool_limits(1):
        product = race(
            "Peak arithmetic", "BLAS matrix product", lambda: square @ square, rounds=400
        )
    assert product[0, 0] == 768
    race.note(flops=2 * 768**3 * config["threads"], config=config)


def test_peak_bandwidth(race):
    threadpoolctl = pytest.importorskip("threadpoolctl")
    parts = np.ones((bl.show_config()["threads"], 2, 20_000_000))
    with threadpoolctl.threadpool_limits(1), ThreadPoolExecutor(len(parts)) as pool:
        total = race(
            "Peak bandwidth",
            "BLAS dot products",
            lambda: sum(pool.map(np.dot, parts[:, 0], parts[:, 1])),
        )
    assert total == parts.size / 2
    race.note(bytes=parts.nbytes)
