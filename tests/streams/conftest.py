import numpy as np
import pytest


@pytest.fixture
def uneven_times(rng):
    """Makes times that repeat, and sometimes jump. They are whole seconds, about a minute apart."""

    def make(n):
        gaps = (
            rng.exponential(60, n) * (rng.random(n) > 0.2) * np.where(rng.random(n) < 0.01, 20, 1)
        )
        return np.datetime64("2031-03-01T00:00:00") + np.cumsum(gaps.astype(int)).astype("m8[s]")

    return make
