"""Holding the rows of a source in memory, for a fit that cannot do with passes over it."""

from bayeslin import _core
from bayeslin._base.errors import TooLargeError
from bayeslin._columns.chunks import Chunk, joined
from bayeslin._columns.schema import Schema
from bayeslin._columns.weights import COUNTS
from bayeslin._scan.source import MemorySource, Source

_COPIES = 4  # of the rows: the blocks, their join, and what a fit works out for each row
_FEW_CELLS = 2**24  # 128 MB


class HeldRows:
    """The chunks of one pass."""

    def __init__(self) -> None:
        self._chunks: list[Chunk] = []
        self._n_rows = 0

    def add(self, chunk: Chunk) -> None:
        self._n_rows += chunk.n_rows
        try:
            _core.require_memory(self._n_rows, len(chunk.x_parts) + 2, _COPIES)
        except TooLargeError:
            raise TooLargeError(
                f"this fit must hold its rows in memory, and the first {self._n_rows:,} already "
                "need more than this process may use. A single model needs no memory for rows "
                "that can be read again, such as those of files"
            ) from None
        self._chunks.append(chunk.copied())

    def as_source(self, read: Source, weight_kind: str) -> MemorySource:
        """`read` is the source that the rows came from."""
        first = self._chunks[-1].schema.features.preparation.labels[:1]
        for each in self._chunks:  # rows that came before the first label took the second for it
            if each.schema.features.preparation.labels[:1] != first:
                each.set_targets([(1 - each.y_parts[0][0], None)], each.schema)
        chunk = joined(self._chunks, keeps_places=True)
        source = MemorySource(chunk.as_kind(weight_kind))
        source.roles, source.precise = read.roles, read.precise
        source.n_dropped, source.n_seen, source.n_passes = (
            read.n_dropped,
            read.n_seen,
            read.n_passes,
        )
        return source


def in_memory(source: Source, weight_kind: str) -> MemorySource:
    if isinstance(source, MemorySource):
        return source
    source.ordered((held := HeldRows()).add)
    return held.as_source(source, weight_kind)


def held_if_small(source: Source, schema: Schema) -> Source:
    """Return the rows in memory if they take little of it. The source has been read before."""
    if source.n_seen * (schema.features.n_columns + len(source.roles) + 1) > _FEW_CELLS:
        return source
    return in_memory(source, source.weights.weighting.kind if source.weights else COUNTS)
