"""Evenly spaced rows of a fit, for a check that must cost far less than the fit did."""

import numpy as np

from bayeslin import _core
from bayeslin._scan.pieces import Piece, joined

_MOST_WAITING = 64  # pieces, each of which has arrays of its own however few its rows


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

    @property
    def data(self) -> _core.Data:
        return joined(self._kept).data
