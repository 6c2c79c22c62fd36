import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from install_peers import RSCRIPT

import bayeslin as bl

collect_ignore = ["spark"]  # which needs Java: make test-spark

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("BAYESLIN_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(20240229)


@pytest.fixture
def threads():
    """Sets the thread count, and puts it back afterwards."""
    before = bl.show_config()["threads"]
    yield bl.set_num_threads
    bl.set_num_threads(before)


@pytest.fixture(scope="session")
def reference_data():
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("BAYESLIN_REFERENCE_DATA", default))
    if not (folder / "nist").is_dir():
        pytest.skip("the NIST and prostate data are not here: set BAYESLIN_REFERENCE_DATA")
    return folder


@pytest.fixture(scope="session")
def prostate(reference_data):
    """Standardised over all rows, as in The Elements of Statistical Learning."""
    table = np.genfromtxt(reference_data / "prostate.data", dtype=str, skip_header=1)
    X, y, train = table[:, 1:9].astype(float), table[:, 9].astype(float), table[:, 10] == "T"
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    return X[train], y[train], X[~train], y[~train]


@pytest.fixture
def with_r(monkeypatch):
    """R has a C++ library of its own, so it cannot take the one that `make sanitize` preloads."""
    if not RSCRIPT.exists():
        pytest.skip("R is not here: tools/install_peers.py gets it")
    monkeypatch.delenv("LD_PRELOAD", raising=False)
