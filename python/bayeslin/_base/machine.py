"""How much memory, and how many CPUs, this process may use.

Control groups are read here because psutil does not know them, and loky reads only the root group.
That misses the limits of a systemd unit or a Slurm job.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    counts = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for folder in _control_groups("cpu"):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            if quota := _limit(folder, *names):
                counts.append(math.ceil(quota[0] / quota[1]))
    return min(counts)


def usable_bytes() -> int:
    limits = [psutil.virtual_memory().total]
    for folder in _control_groups("memory"):
        limits += _limit(folder, "memory.max") + _limit(folder, "memory.limit_in_bytes")
    if psutil.LINUX:  # `ulimit -v` and `ulimit -d`, less what Python and its libraries have taken
        process = psutil.Process()
        taken = process.memory_info()
        for kind, size in (psutil.RLIMIT_AS, taken.vms), (psutil.RLIMIT_DATA, taken.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(limit - size)
    return min(limits)


def _control_groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control group and of those above it, as all bind it."""
    with suppress(OSError):
        for line in os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            # Version 2 has one tree, and names no controller. Version 1 has a tree for each.
            if not controllers or controller in controllers.split(","):
                root, group = _GROUPS / (controllers and controller), Path(path.lstrip("/"))
                yield from (root / each for each in (group, *group.parents))


def _limit(folder: Path, *names: str) -> list[int]:
    """Return the numbers in these files, or none if a file is absent, or says "max" or -1."""
    with suppress(OSError):
        words = [word for name in names for word in (folder / name).read_bytes().split()]
        if all(word.isdigit() for word in words):
            return list(map(int, words))
    return []
