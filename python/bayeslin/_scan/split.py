"""A pass over a Dask or Spark frame: each partition makes its own, and the results merge."""

import copy
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

from bayeslin._columns.frame_rows import require_few_levels
from bayeslin._columns.levels import as_one_part
from bayeslin._columns.schema import FeatureSet
from bayeslin._columns.text.reader import NotLevels
from bayeslin._io.sources import spread_frame
from bayeslin._io.spread import NAME, in_partition
from bayeslin._persist.transport import CannotTravel, packed, unpacked
from bayeslin._scan.reading import Found, Pass

Result = TypeVar("Result")
Share = tuple[Any, Found]  # what consecutive partitions send; the result is None if none is used


def on_partitions(
    reading: Pass, work: Callable[[Pass], Result], merge: Callable[[Any, Any, int], Result]
) -> Result:
    """Return `work(reading)`, as the merged work of each partition's pass if there are any.

    `merge` takes the results for some rows and for those that follow, either of which may be None,
    and the number of the former. Work that cannot travel is done here, on all the rows in turn.
    """
    if not (frame := spread_frame(reading.source, reading.options.request)):
        return work(reading)
    sent = copy.copy(reading)
    sent.source, sent.options = None, copy.copy(reading.options)
    sent.options.progress, sent.is_partition = False, True

    def attempt() -> bytes | None:
        leaf = partial(_read, packed((sent, work)))
        branch = partial(_merge, packed(merge), reading.options.rules.max_levels)
        return frame.reduced(leaf, branch) or None

    try:
        result, reading.found = unpacked(frame.with_text_settled(sent.options.request, attempt))
    except CannotTravel:
        return work(reading)
    return result


def _read(message: bytes, number: int, rows: object) -> bytes:
    reading, work = unpacked(message)
    reading.source, reading.first_row = rows, reading.starts.get(number, 0)
    try:
        with in_partition(number):
            result = work(reading)
    except NotLevels:
        return b""  # raised on a worker, it would be logged as a failure
    reading.found.lengths = {number: reading.found.n_seen}
    return packed((result, reading.found))


def _merge(message: bytes, max_levels: int, *results: bytes) -> bytes:
    if not all(results):
        return b""
    merge, shares = unpacked(message), [unpacked(result) for result in results]
    features = joined_features([found.features for _, found in shares], max_levels)

    def both(earlier: Share, later: Share) -> Share:
        first, second = earlier[1], later[1]
        return merge(earlier[0], later[0], first.n_seen), Found(
            features,
            first.n_seen + second.n_seen,
            first.n_dropped + second.n_dropped,
            (first.digest + second.digest) % 2**64,
            first.empty_column or second.empty_column,
            first.lengths | second.lengths,
        )

    with as_one_part():
        return packed(reduce(both, shares))


def joined_features(parts: list[FeatureSet | None], max_levels: int) -> FeatureSet | None:
    """Join the partitions' features, and refuse too many levels before any sum is allocated."""
    if not (known := [part for part in parts if part]):
        return None
    features = reduce(FeatureSet.joined, known)
    for column in features.columns:
        require_few_levels(column, NAME, max_levels)
    return features
