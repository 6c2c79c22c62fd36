"""Dask collections as lists of blocks of whole rows, cut alike so that they can be paired."""

import math
import sys
from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from bayeslin._base.arrays import real_array
from bayeslin._base.errors import import_extra
from bayeslin._base.libraries import is_a
from bayeslin._base.shuffles import Graph, in_turn, is_dask_array, shuffles_in
from bayeslin._columns.labels import check_shuffles


def is_frame(value: object) -> bool:
    """A Dask frame or series."""
    return is_a(value, "dask.dataframe", "DataFrame", "Series")


def with_whole_rows(array: Any, name: str) -> Any:
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, not {array.ndim}")
    if array.ndim == 2 and math.isnan(array.shape[1]):
        raise ValueError(f"{name} has an unknown number of columns: call compute_chunk_sizes()")
    return array.rechunk({1: -1}) if array.ndim == 2 else array


class Partitions(NamedTuple):
    name: str
    blocks: list[Any]  # delayed, or one table in memory
    lengths: list[int] | None  # None if only computing would tell
    is_lazy: bool = True

    @classmethod
    def of(cls, value: Any, name: str) -> "Partitions":
        # Optimised apart, X and y would each compute their common source, and a shuffle need not
        # give its rows in the same order twice.
        if is_frame(value):
            return cls(name, value.to_delayed(optimize_graph=False), None)
        if is_dask_array(value):
            array = with_whole_rows(value, name)
            lengths = None if math.isnan(array.shape[0]) else list(array.chunks[0])
            return cls(name, array.to_delayed(optimize_graph=False).ravel().tolist(), lengths)
        table = value if hasattr(value, "iloc") else real_array(value, name)
        if table.ndim == 0:
            raise ValueError(f"{name} must have a value for each row, not be one number")
        return cls(name, [table], [len(table)], is_lazy=False)


def with_shuffles_alike(tables: list[Partitions]) -> list[Partitions]:
    """The same tables, such that a shuffle leaves their rows in one order. Frames share theirs."""
    graphs: list[Graph] = [
        table.blocks[0].__dask_graph__() if table.is_lazy else {} for table in tables
    ]
    shuffles = {table.name: shuffles_in(graph) for table, graph in zip(tables, graphs, strict=True)}
    check_shuffles(shuffles)
    if not all(shuffles.values()) or all(own == shuffles["X"] for own in shuffles.values()):
        return tables
    return [_on(table, in_turn(graph)) for table, graph in zip(tables, graphs, strict=True)]


def _on(table: Partitions, graph: Graph) -> Partitions:
    delayed = import_extra("dask.delayed", "dask").Delayed
    return table._replace(blocks=[delayed(block.key, graph) for block in table.blocks])


def may_match(tables: list[Partitions]) -> bool:
    """Whether the blocks could pair up as they are."""
    counts = {len(table.blocks) for table in tables}
    lengths = {tuple(table.lengths) for table in tables if table.lengths is not None}
    return len(counts) == 1 and len(lengths) <= 1 and all(table.is_lazy for table in tables)


def matched(tables: list[Partitions]) -> list[list[Any]]:
    """Each table's blocks, cut like those of the first. Unknown lengths cost one pass."""
    dask = import_extra("dask", "dask")
    count = dask.delayed(len, pure=False)
    lengths = dask.compute(*(table.lengths or list(map(count, table.blocks)) for table in tables))
    wanted, *others = ([0, *accumulate(own)] for own in lengths)
    result = [tables[0].blocks]
    for table, edges in zip(tables[1:], others, strict=True):
        if edges[-1] != wanted[-1]:
            raise ValueError(
                f"{table.name} has {edges[-1]} rows, but {tables[0].name} has {wanted[-1]}"
            )
        result.append([_cut(table, edges, start, stop) for start, stop in pairwise(wanted)])
    return result


def _cut(table: Partitions, edges: list[int], start: int, stop: int) -> Any:
    """Rows `start` to `stop`, delayed. Block j has the rows from `edges[j]` to `edges[j + 1]`."""
    delayed = import_extra("dask", "dask").delayed
    if not table.is_lazy:
        return delayed(_rows(table.blocks[0], start, stop), traverse=False, pure=False)
    # Even no rows come from some block, which gives them their columns.
    first = min(bisect_right(edges, start), len(table.blocks)) - 1
    pieces = [
        delayed(_rows, pure=False)(table.blocks[j], max(start - edges[j], 0), stop - edges[j])
        for j in range(first, max(bisect_left(edges, stop), first + 1))
    ]
    return pieces[0] if len(pieces) == 1 else delayed(_stacked, pure=False)(*pieces)


def _rows(block: Any, start: int, stop: int) -> Any:
    return getattr(block, "iloc", block)[start:stop]


def _stacked(*pieces: Any) -> Any:
    pieces = tuple(piece for piece in pieces if len(piece))
    if hasattr(pieces[0], "iloc"):
        return sys.modules["pandas"].concat(pieces)
    # np.concatenate would drop a mask, and with it the refusal of masked values.
    return (np.ma.concatenate if any(map(np.ma.isMA, pieces)) else np.concatenate)(pieces)
