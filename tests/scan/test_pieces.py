"""What a scan costs: small blocks, many folds, and long work."""

import signal
import sys
import time

import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin import _core


@pytest.fixture
def frames(rng):
    """Each brings a few of 200 levels, and its own types."""
    return [
        pd.DataFrame(
            {
                "shop": [f"s{code}" for code in rng.integers(0, 200, 6)],
                "x": rng.integers(-9, 9, 6).astype(["int8", "float32", "int64"][j % 3]),
                "w": rng.integers(1, 3, 6),
                "y": rng.normal(size=6),
            }
        )
        for j in range(60)
    ]


@pytest.mark.parametrize("precise", [False, True])
def test_small_blocks_are_added_together(frames, monkeypatch, precise):
    whole = pd.concat(frames, ignore_index=True)
    expected = bl.scan_folds(whole, "y", 2, weight="w")
    calls, accumulate = [], _core.accumulate
    monkeypatch.setattr(_core, "accumulate", lambda *args: calls.append(1) or accumulate(*args))
    found = bl.scan_folds(frames, "y", 2, weight="w", precise=precise)
    assert len(calls) <= 6
    for mine, theirs in zip(found, expected, strict=True):
        assert mine.n_rows == theirs.n_rows
        close(mine.mean, theirs.mean)
        close(mine.scatter, theirs.scatter)


@pytest.mark.parametrize(("column", "value"), [("y", np.inf), ("y", np.nan), ("w", -1)])
def test_a_fault_in_a_block_that_waits_keeps_its_place(frames, column, value):
    frames[40].loc[2, column] = value
    frames[41] = None
    with pytest.raises(ValueError, match=f"at row 242, column '{column}'"):
        bl.scan(frames, "y", weight="w")


@pytest.mark.parametrize("k", [10**5, 10**12])
def test_folds_that_cannot_fit_are_refused(k):
    frame = pd.DataFrame(np.eye(3, 4000)).add_prefix("x")
    with pytest.raises(MemoryError, match=f"{k:,} folds need .* GB.*fewer folds"):
        bl.scan_folds(frame, "x0", k)


@pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")
def test_ctrl_c_stops_a_precise_scan_of_many_levels(rng):
    frame = pd.DataFrame({"shop": rng.integers(0, 1000, 600_000), "y": rng.normal(size=600_000)})
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with pytest.raises(KeyboardInterrupt):
            bl.scan(frame, "y", categorical=["shop"], precise=True)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    assert time.process_time() - start < 2.5 * bl.show_config()["threads"]
