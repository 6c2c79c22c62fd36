"""Options and fixtures of the benchmarks. Each one is a race, as racing.py describes:

    def test_fit(race, quick):
        race("Fit, 1,000 x 5", {"bayeslin": ..., "numpy": ...}, error=..., targets={"numpy": 2})

A run writes results.json, and prints what tools/bench_report.py makes of it.
"""

import json
import os
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

# These would hold the peers' BLAS to fewer cores or older kernels. It reads them as it is loaded.
HANDICAPS = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"}
for name in HANDICAPS & set(os.environ):
    if "numpy" in sys.modules:
        raise pytest.UsageError(f"numpy was loaded with {name} set: unset it")
    del os.environ[name]

RESULTS = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="smaller sizes and fewer rounds")
    parser.addoption("--ours", action="store_true", help="time bayeslin alone")
    parser.addoption("--rounds", type=int, help="timed turns for each contestant (default: 7)")
    parser.addoption("--results", type=Path, default="build/bench", help="the folder to write to")


def pytest_configure(config):
    config.addinivalue_line("markers", "target: a headline speed target")
    config.addinivalue_line("markers", "long: a test of endurance or memory, timed once")
    config.stash[RESULTS] = {"races": [], "versions": {}}


@pytest.fixture(scope="session")
def quick(request):
    return request.config.getoption("--quick")


@pytest.fixture
def threads():
    """Sets the thread count, and puts it back afterwards."""
    import bayeslin as bl

    before = bl.show_config()["threads"]
    yield bl.set_num_threads
    bl.set_num_threads(before)


@pytest.fixture
def race(request, quick):
    import sklearn
    from racing import Race, Rules

    option = request.config.option
    rules = Rules(
        rounds=option.rounds or (1 if quick else 7),
        seconds=0.01 if quick else 0.1,
        only_ours=option.ours,
        only_targets=option.markexpr == "target",
    )
    with sklearn.config_context(assume_finite=True):
        yield Race(rules, request.config.stash[RESULTS])


def machine():
    import cpuinfo
    import threadpoolctl

    import bayeslin as bl

    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    blas = {
        f"{p.get('architecture', p['internal_api'])} on {p['num_threads']} threads" for p in pools
    }
    cpu = cpuinfo.get_cpu_info()
    processor = cpu.get("brand_raw", "Unknown processor")
    if "family" in cpu and "model" in cpu:  # a virtual machine's brand may not tell the generation
        processor += f" (family {cpu['family']}, model {cpu['model']})"
    return {"processor": processor, "blas": ", ".join(sorted(blas)), **bl.show_config()}


def pytest_terminal_summary(terminalreporter, config):
    results, folder = config.stash[RESULTS], config.option.results
    if not results["races"]:
        return
    from bench_report import report

    results["machine"], results["quick"] = machine(), config.option.quick
    results["versions"] |= {name: version(name) for name in ("numpy", "scikit-learn", "pyarrow")}
    results["failed"] = [test.nodeid for test in terminalreporter.getreports("failed")]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(results, indent=1, default=float), "utf-8")
    terminalreporter.write_line("\n" + report(results))
