"""The limits that the system puts on this process."""

import os
import subprocess
import sys

import psutil
import pytest

from bayeslin._base import machine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Linux's limits")
CPUS, SMALL = 16, 2**27
V1 = "5:memory:/job/step\n3:cpu,cpuacct:/job/step\n1:name=systemd:/other\n0::/\n"
V2 = "0::/job/step\n"


def v1_files(group, memory, quota):
    return {
        f"memory/{group}/memory.limit_in_bytes": memory,
        f"cpu/{group}/cpu.cfs_quota_us": quota,
        f"cpu/{group}/cpu.cfs_period_us": 100_000,
    }


def v2_files(group, memory, quota):
    return {f"{group}/memory.max": memory, f"{group}/cpu.max": f"{quota} 100000"}


@pytest.fixture
def found(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(CPUS))
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)

    def found(files):
        for name, value in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}".rstrip() + "\n")
        return machine.usable_bytes(), machine.usable_cpus()

    return found


@pytest.mark.parametrize("group", ["job/step", "job", "."])
@pytest.mark.parametrize(
    ("membership", "files", "none"),
    [(V1, v1_files, (2**63 - 4096, -1)), (V2, v2_files, ["max"] * 2)],
)
def test_the_tightest_of_a_group_and_its_parents_binds(found, membership, files, none, group):
    free = found({})
    assert SMALL < free[0] <= psutil.virtual_memory().total
    assert free[1] == CPUS
    others = files("other", 1, 1) | files("job/step/inner", 1, 1)
    assert found({"membership": membership} | others | files("job/step", *none))[1] == CPUS
    assert found(files("job/step", 2 * SMALL, 900_000)) == (2 * SMALL, 9)
    assert found(files(group, SMALL, 250_000)) == (SMALL, 3)
    assert found(files(group, SMALL, 1000)) == (SMALL, 1)


def test_a_container_that_sees_its_own_group_as_the_root(found):
    assert found({"membership": V1} | v1_files(".", SMALL, 200_000)) == (SMALL, 2)


@pytest.mark.parametrize(("kind", "taken"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_job_beyond_ulimit_is_refused_with_its_size(kind, taken):
    code = f"""if True:
        import resource, numpy as np, psutil
        room = psutil.Process().memory_info().{taken} + 10**9
        resource.setrlimit(resource.{kind}, (room, room))
        import bayeslin as bl
        bl.OnlineRegression(1000).update(np.ones(1000), 1.0)
        for job in (
            lambda: bl.OnlineRegression(10_000),
            lambda: bl.OnlineRegression(window=2 * 10**8),
            lambda: bl.Moments().update(np.ones((1, 10_000)), [1.0]),
        ):
            try:
                job()
            except MemoryError as error:
                print(error)
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    lines = done.stdout.splitlines()
    assert [" GB of memory " in line for line in lines] == [True] * 3, done.stderr
