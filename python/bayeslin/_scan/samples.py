"""Evenly spaced rows of a fit, for a check that must cost far less than the fit did."""

from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.arrays import real_array
from bayeslin._columns.frame_rows import Part, Where, frame_parts
from bayeslin._columns.frames import Frame
from bayeslin._columns.inputs import Batch
from bayeslin._columns.schema import MAX_LEVELS
from bayeslin._scan.pieces import Piece, joined

_MOST_WAITING = 64  # pieces, each of which has arrays of its own however few its rows


def spaced(n_rows: int, count: int) -> slice:
    """At most `count` of these rows."""
    return slice(None, None, -(-n_rows // count))


def batch_sample(batch: Batch, count: int) -> tuple[Any, Floats, Floats]:
    """X, y and the weights of at most `count` rows. A sparse X stays sparse."""
    source: Any = batch.source
    pick, features = spaced(batch.n_rows, count), batch.schema.features
    y = batch.y.to_array()[pick]
    if hasattr(source, "tocsr"):
        x = (source if source.format == "csc" else source.tocsr())[pick].astype(np.float64)
    elif not isinstance(source, Frame):
        x = real_array(source[pick], "X") if type(source) is list else real_array(source, "X")[pick]
        x = _dense([(x, None)])
    elif not features.indicators and (matrix := source.matrix()) is not None:
        x = _dense([(matrix[pick], None)])
    else:
        parts, _ = frame_parts(source, features, Where(), may_grow=False, max_levels=MAX_LEVELS)
        x = _dense([(array[pick], levels) for array, levels in parts])
    return x, y, batch.weight.to_array()[pick, 0] if batch.weight else np.ones(len(y))


class RunningSample:
    """Between half of `count` rows and all of them, from a pass of unknown length."""

    def __init__(self, count: int) -> None:
        self._count, self._step = count, 1
        self._kept: list[Piece] = []
        self.n_seen = 0

    def add(self, piece: Piece) -> None:
        first, self.n_seen = self.n_seen, self.n_seen + piece.n_rows
        thinning = 1
        while self.n_seen > self._count * self._step:
            self._step, thinning = 2 * self._step, 2 * thinning
        if self._kept and (thinning > 1 or len(self._kept) > _MOST_WAITING):
            self._kept = [joined(self._kept).take(slice(None, None, thinning))]
        self._kept.append(piece.take(np.arange(-first % self._step, piece.n_rows, self._step)))

    def rows(self, count: int) -> tuple[Any, Floats, Floats]:
        """As `batch_sample`."""
        piece = joined(self._kept)
        piece = piece.take(spaced(piece.n_rows, count))
        weights = _dense(piece.weight)[:, 0] if piece.weight else np.ones(piece.n_rows)
        return _dense(piece.x), _dense(piece.y), weights


def _dense(parts: list[Part]) -> Floats:
    return _core.Rows("X", len(parts[0][0]), parts, [], 0).to_array()
