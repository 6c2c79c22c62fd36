"""Threads, the memory limit, and what this build is."""

import os

from bayeslin import _core
from bayeslin._base.arguments import integer
from bayeslin._base.machine import usable_bytes, usable_cpus

VERSION = "0.2.0"
_MOST_THREADS = 1024  # more than any machine gains from, and each parks results in memory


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
        The default is the number of CPUs that this process may run on, or its CPU quota or
        ``OMP_NUM_THREADS`` if either is lower.

    Examples
    --------
    >>> before = bl.show_config()["threads"]
    >>> bl.set_num_threads(1)
    >>> bl.show_config()["threads"]
    1
    >>> bl.set_num_threads(before)
    """
    _core.set_thread_count(min(integer(n, "n", least=1), _MOST_THREADS))


def _default_threads() -> int:
    cpus, asked = usable_cpus(), os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, int(asked)) if asked.isdecimal() and int(asked) > 0 else cpus


_core.set_thread_count(_default_threads())
_core.set_memory_limit(usable_bytes())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_core.note_fork)
