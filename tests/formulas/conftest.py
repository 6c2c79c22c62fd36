import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def shops():
    """Sorted, so that no chunk has all the levels or the whole range."""
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame(
        {
            "x": np.sort(rng.uniform(1, 10, n)),
            "z": rng.normal(size=n),
            "a": np.repeat(["q", "r", "p"], n // 3),
            "b": rng.choice(["u", "v", "w", "t"], n),
            "c": rng.choice(["no", "yes"], n),
            "m": rng.integers(1, 5, n),
            "unit price": rng.uniform(1, 2, n),
        }
    )
    signal = np.sin(frame.x) + frame.z * (frame.b == "v") + 0.5 * (frame.a == "q")
    return frame.assign(y=np.exp(0.3 * (signal + 0.4 * rng.normal(size=n))))
