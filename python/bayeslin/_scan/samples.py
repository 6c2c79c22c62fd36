"""Evenly spaced rows of a fit, for a check that must cost far less than the fit did."""

from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.frame_rows import Part
from bayeslin._columns.inputs import Batch
from bayeslin._scan.pieces import Piece, joined

_MOST_WAITING = 64  # pieces, each of which has arrays of its own however few its rows


def _step(n_rows: int, count: int) -> int:
    return -(-n_rows // count)


def batch_sample(batch: Batch, count: int) -> tuple[Any, Floats, Floats]:
    """X, y and the weights of at most `count` rows. A sparse X stays sparse."""
    source: Any = batch.source
    rows, step = batch.features.rows, _step(batch.n_rows, count)
    if rows.is_sparse:
        x = (source if source.format == "csc" else source.tocsr())[::step].astype(np.float64)
    else:
        x = rows.to_array(0, step)
    y = batch.y.to_array(0, step)
    return x, y, batch.weight.to_array(0, step)[:, 0] if batch.weight else np.ones(len(y))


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
        piece = piece.take(slice(None, None, _step(piece.n_rows, count)))
        weights = _dense(piece.weight)[:, 0] if piece.weight else np.ones(piece.n_rows)
        return _dense(piece.x), _dense(piece.y), weights


def _dense(parts: list[Part]) -> Floats:
    return _core.Rows("X", len(parts[0][0]), parts, [], 0).to_array()
