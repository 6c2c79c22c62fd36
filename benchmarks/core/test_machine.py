"""What this machine can do at best, for the report's shares of peak."""

import ctypes
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from contestants import Local
from threadpoolctl import threadpool_limits

import bayeslin as bl

pytestmark = pytest.mark.target


@pytest.fixture
def fma_loop(tmp_path):
    source, library = Path(__file__).with_name("fma_loop.cpp"), tmp_path / "fma_loop.so"
    flags = ["-std=c++17", "-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
    loop = ctypes.CDLL(str(library))
    loop.multiply_adds.argtypes = ctypes.c_long, ctypes.c_double, ctypes.c_double
    loop.multiply_adds.restype = ctypes.c_double
    return loop


def test_peak_arithmetic(race, fma_loop):
    """One core's best, times the cores. Short calls catch a shared machine at a quiet moment."""
    square, steps, cores = np.ones((768, 768)), 10**6, bl.show_config()["threads"]
    loop, count = f"multiply-adds on {fma_loop.lanes()} lanes", fma_loop.multiply_adds(1, 1, 1)
    contestants = {
        loop: Local(
            lambda: fma_loop.multiply_adds(steps, 1, 1),
            error=lambda done: abs(done - steps * count),
        ),
        "BLAS matrix product": lambda: square @ square,
    }
    with threadpool_limits(1):
        race("Peak arithmetic", contestants, error=lambda product: np.abs(product - 768).max())
    race.note(loop, flops=2 * steps * count * cores)
    race.note("BLAS matrix product", flops=2 * 768**3 * cores)


def test_peak_bandwidth(race):
    parts = np.ones((bl.show_config()["threads"], 2, 20_000_000))
    with threadpool_limits(1), ThreadPoolExecutor(len(parts)) as pool:
        race(
            "Peak bandwidth",
            {"BLAS dot products": lambda: sum(pool.map(np.dot, parts[:, 0], parts[:, 1]))},
            error=lambda total: abs(total - parts.size / 2),
        )
    race.note("BLAS dot products", bytes=parts.nbytes)
