"""Threads, the memory limit, and what this build is."""

import os
from contextlib import suppress

from bayeslin import _core
from bayeslin._base.arguments import integer

VERSION = "0.1.0"


class _Config(dict[str, object]):
    def __repr__(self) -> str:
        return "\n".join(f"{name:<9}{value}" for name, value in self.items())


def show_config() -> dict[str, object]:
    """Describe this build, as a dict that prints well.

    Returns
    -------
    dict
        ``"version"``, ``"isa"`` (the instruction set in use), ``"threads"``, ``"eigen"`` and
        ``"compiler"``.

    Examples
    --------
    >>> list(bl.show_config())
    ['version', 'isa', 'threads', 'eigen', 'compiler']
    """
    return _Config(
        version=VERSION,
        isa=_core.isa,
        threads=_core.thread_count(),
        eigen=_core.eigen,
        compiler=_core.compiler,
    )


def set_num_threads(n: int) -> None:
    """Set how many threads a call may use. Results are bit-identical for any count.

    Parameters
    ----------
    n : int
        The default is the number of CPUs that this process may run on, or ``OMP_NUM_THREADS`` if
        that is lower.

    Examples
    --------
    >>> before = bl.show_config()["threads"]
    >>> bl.set_num_threads(1)
    >>> bl.show_config()["threads"]
    1
    >>> bl.set_num_threads(before)
    """
    _core.set_thread_count(min(integer(n, "n", least=1), 1024))


def _default_threads() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, int(asked)) if asked.isdecimal() and int(asked) > 0 else cpus


def _memory_bytes() -> float:
    """Physical memory, or a container's limit if that is lower. 4 TB where neither is known."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(ValueError, OSError), open(path, "rb") as file:
            limits.append(int(file.read()))
    return min((limit for limit in limits if limit > 0), default=4e12)


_core.set_thread_count(_default_threads())
_core.set_memory_limit(_memory_bytes())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_core.note_fork)
