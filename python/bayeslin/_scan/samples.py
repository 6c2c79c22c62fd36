"""Rows that are spread evenly over a source, and are few enough to hold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk, joined
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._columns.weights import Weighting
from bayeslin._scan.statistics import Statistic

_SLACK = 2  # times the rows that are wanted may be held
_NO_FRACTIONS = np.empty(0)  # of a sample that is never thinned


class _Piece(NamedTuple):
    chunk: Chunk
    fractions: Floats

    def below(self, share: float) -> "_Piece":
        places = np.flatnonzero(self.fractions < share)
        return _Piece(self.chunk.take(places), self.fractions[places])


class Sample(NamedTuple):
    """Each row with any weight has a fraction, and the pieces hold all that are below `share`."""

    pieces: list[_Piece]
    share: float
    n_rows: int  # of the source, that have weight
    most: int  # that are wanted

    def merged(self, other: "Sample") -> "Sample":
        pieces, most = self.pieces + other.pieces, max(self.most, other.most)
        both = Sample(pieces, min(self.share, other.share), self.n_rows + other.n_rows, most)
        n_held = sum(len(piece.fractions) for piece in pieces)
        return both.thinned(most) if n_held > _SLACK * most else both

    def thinned(self, most: int) -> "Sample":
        """Return about so many of the rows, in one piece."""
        share = min(self.share, most / max(self.n_rows, 1))
        chunks = [piece.chunk for piece in self.pieces]
        schema = reduce(Schema.joined, [chunk.schema for chunk in chunks])
        chunks[-1] = chunks[-1].with_features(schema.features)
        whole = _Piece(joined(chunks), np.concatenate([each.fractions for each in self.pieces]))
        return Sample([whole if share >= 1 else whole.below(share)], share, self.n_rows, most)

    def reweighted(self, weighting: Weighting) -> "Sample":
        pieces = [_Piece(chunk.under(weighting), fractions) for chunk, fractions in self.pieces]
        return self._replace(pieces=pieces)

    def with_features(self, features: FeatureSet) -> "Sample":
        ((chunk, fractions),) = self.pieces
        if features is chunk.schema.features:
            return self
        return self._replace(pieces=[_Piece(chunk.with_features(features), fractions)])

    @property
    def chunk(self) -> Chunk:
        (piece,) = self.pieces
        return piece.chunk


def sample_of(chunk: Chunk, most: int, *, is_all: bool = True) -> Sample:
    """Sample the rows of a chunk. Unless that is all of its source, they are copied."""
    n_rows, weights, weighted = chunk.n_rows, chunk.numbers("weight"), None
    if weights is not None and not weights.all():
        weighted = np.flatnonzero(weights)
        n_rows = len(weighted)
    elif is_all and n_rows <= most:
        return Sample([_Piece(chunk.without_gaps(), _NO_FRACTIONS)], 1.0, n_rows, most)
    # Earlier rows are likely to have had weight as often as these, so fewer of these are needed.
    n_earlier = chunk.first_row * n_rows / max(chunk.n_rows + chunk.n_dropped, 1)
    share = min(most / max(n_rows + n_earlier / _SLACK, 1), 1.0)
    places, fractions = _core.spread_rows(chunk.first_row, n_rows, share)
    taken = chunk.take(places if weighted is None else weighted[places], keeps_keys=is_all)
    return Sample([_Piece(taken, fractions)], share, n_rows, most)


def for_basis(cells: int) -> Callable[[Chunk], int]:
    """Return the size of a sample on which a surface has a basis of about so many numbers."""
    return lambda chunk: _core.rows_for_basis(chunk.x, cells)


@dataclass
class Sampled(Statistic[Sample]):
    size: Callable[[Chunk], int]  # how many rows are wanted, given their columns

    def of(self, chunk: Chunk) -> Sample:
        return sample_of(chunk, self.size(chunk), is_all=False)

    def work(self, chunk: Chunk) -> float:
        return 0
