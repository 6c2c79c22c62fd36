"""Dask collections as lists of blocks of whole rows, cut alike so that they can be paired."""

import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from bayeslin._base.arrays import real_array
from bayeslin._base.errors import import_extra
from bayeslin._base.libraries import dask_shuffles, is_a, unpairable
from bayeslin._columns.labels import only_counts, paired


def is_dask_array(value: object) -> bool:
    return is_a(value, "dask.array", "Array")


def is_frame(value: object) -> bool:
    """Return whether `value` is a Dask frame or series."""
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
    is_labelled: bool = False

    @classmethod
    def of(cls, value: Any, name: str) -> "Partitions":
        # Optimised apart, X and y would each compute their common source, and a shuffle need not
        # give its rows in the same order twice.
        if is_frame(value):
            return cls(name, value.to_delayed(optimize_graph=False), None, is_labelled=True)
        if is_dask_array(value):
            array = with_whole_rows(value, name)
            lengths = None if math.isnan(array.shape[0]) else list(array.chunks[0])
            return cls(name, array.to_delayed(optimize_graph=False).ravel().tolist(), lengths)
        table = value if hasattr(value, "iloc") else real_array(value, name)
        if table.ndim == 0:
            raise ValueError(f"{name} must have a value for each row, not be one number")
        return cls(name, [table], [len(table)], is_lazy=False, is_labelled=hasattr(value, "iloc"))


def require_one_order(tables: list[Partitions]) -> None:
    """Refuse tables whose rows a shuffle would put in different orders. Frames share theirs."""
    shuffles = [dask_shuffles(table.blocks[0]) if table.is_lazy else set() for table in tables]
    for table, found in zip(tables, shuffles, strict=True):
        if any(found - others for others in shuffles):
            raise unpairable(table.name)


def labels_agree(blocks: Sequence[Any]) -> bool:
    """Return whether the row labels of some blocks let their rows be paired by position."""
    first, *others = [block.index for block in blocks if hasattr(block, "iloc")] or [None]
    return all(
        first.equals(other)
        or (only_counts(first) and other.is_monotonic_increasing)
        or (only_counts(other) and first.is_monotonic_increasing)
        for other in others
    )


def paired_by_label(tables: list[Partitions]) -> list[Partitions]:
    """Put the labelled tables in the order of the first, as they would be in memory, or refuse.

    This brings the labels of the first, and the whole of the others, to this process.
    """
    dask, pandas = import_extra("dask", "dask"), sys.modules["pandas"]
    first, *others = [table for table in tables if table.is_labelled]
    labels = [dask.delayed(_labels_alone, pure=False)(block) for block in first.blocks]
    computed = dask.compute(labels, *(table.blocks for table in others))

    def whole(blocks: list[Any]) -> Any:
        # On a Dask frame, reset_index counts from 0 in each partition.
        return pandas.concat(blocks, ignore_index=all(only_counts(block.index) for block in blocks))

    index, replaced = pandas.concat(computed[0]).index, {}
    for table, blocks in zip(others, computed[1:], strict=True):
        rows = paired(whole(computed[0]), whole(blocks), table.name, first.name)
        replaced[table.name] = Partitions.of(rows.set_axis(index), table.name)
    return [replaced.get(table.name, table) for table in tables]


def _labels_alone(block: Any) -> Any:
    """Return a frame with the labels of a block, and no columns."""
    return sys.modules["pandas"].DataFrame(index=block.index)


def may_match(tables: list[Partitions]) -> bool:
    """Return whether the blocks could pair up as they are."""
    counts = {len(table.blocks) for table in tables}
    lengths = {tuple(table.lengths) for table in tables if table.lengths is not None}
    return len(counts) == 1 and len(lengths) <= 1 and all(table.is_lazy for table in tables)


def matched(tables: list[Partitions]) -> list[list[Any]]:
    """Return each table's blocks, cut like those of the first. Unknown lengths cost one pass."""
    dask = import_extra("dask", "dask")
    count = dask.delayed(len, pure=False)
    lengths = dask.compute(*(table.lengths or list(map(count, table.blocks)) for table in tables))
    wanted, *others = ([0, *accumulate(sizes)] for sizes in lengths)
    result = [tables[0].blocks]
    for table, edges in zip(tables[1:], others, strict=True):
        if edges[-1] != wanted[-1]:
            raise ValueError(
                f"{table.name} has {edges[-1]} rows, but {tables[0].name} has {wanted[-1]}"
            )
        result.append([_cut(table, edges, start, stop) for start, stop in pairwise(wanted)])
    return result


def _cut(table: Partitions, edges: list[int], start: int, stop: int) -> Any:
    """Return rows `start` to `stop`, delayed. Block j starts at row `edges[j]`."""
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
