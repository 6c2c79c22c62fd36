"""Making a Dask shuffle give its rows in the same order each time.

The shuffle on disk, Dask's default without a cluster, appends rows in the order in which its tasks
happen to run. An array that is made from a frame takes its own copy of the shuffle, so X and y from
one frame get different orders, unless each copy takes the partitions in turn.
"""

import sys
from collections.abc import Mapping
from typing import Any

from bayeslin._base.libraries import is_a

# How Dask names the tasks that write the rows, and those that read them back.
_APPENDING, _SHUFFLED = "shuffle-partition-", "diskshuffle-"

Graph = Mapping[Any, Any]


def is_dask_array(value: object) -> bool:
    return is_a(value, "dask.array", "Array")


def shuffles_in(graph: Graph) -> set[str]:
    return {key[0] for key in graph if _is_named(key, _SHUFFLED)}


def in_turn(graph: Graph) -> Graph:
    """The same tasks, with each partition appended after the one before it."""
    tasks = dict(graph)
    for name, number in [key for key in tasks if _is_named(key, _APPENDING)]:
        if number > 0:
            tasks[name, number] = (_after, (name, number - 1), tasks[name, number])
    return tasks


def computed(array: Any) -> Any:
    """A Dask array in memory, with its mask if it has one."""
    if not shuffles_in(graph := array.__dask_graph__()):
        return array.compute()
    ordered = sys.modules["dask.array"].Array(in_turn(graph), array.name, array.chunks, meta=array)
    return ordered.compute(optimize_graph=False)


def _is_named(key: object, start: str) -> bool:
    return isinstance(key, tuple) and str(key[0]).startswith(start)


def _after(_: object, result: object) -> object:
    return result
