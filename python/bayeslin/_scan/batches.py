"""For a learner that takes the rows in order: whole batches, and a sample to check it on."""

from collections.abc import Callable

import numpy as np

from bayeslin import _core
from bayeslin._columns.chunks import Chunk, joined

_FEWEST_ROWS = 256  # LMS judges divergence call by call, and a few rows could mislead it
_MOST_WAITING = 64  # chunks, each of which has arrays of its own however few its rows


class WholeBatches:
    """Passes on the chunks of one pass, cut where batches of `size` rows end."""

    def __init__(self, size: int, use: Callable[[Chunk], None]) -> None:
        self._size, self._use = size, use
        self._waiting: list[Chunk] = []
        self._n_waiting = 0

    def add(self, chunk: Chunk) -> None:
        self._waiting.append(chunk.copied())
        self._n_waiting += chunk.n_rows
        if self._n_waiting >= max(self._size, _FEWEST_ROWS):
            rows, end = joined(self._waiting), self._n_waiting - self._n_waiting % self._size
            self._waiting, self._n_waiting = [rows.take(slice(end, None))], self._n_waiting - end
            self._use(rows.take(slice(end)))

    def finish(self) -> None:
        """Pass on the rest, whose last batch may be short."""
        if self._n_waiting:
            self._use(joined(self._waiting))


class RunningSample:
    """Evenly spaced rows of a pass of unknown length: between half of `count` and all of it."""

    def __init__(self, count: int) -> None:
        self._count, self._step = count, 1
        self._kept: list[Chunk] = []
        self.n_seen = 0

    def add(self, chunk: Chunk) -> None:
        first, self.n_seen = self.n_seen, self.n_seen + chunk.n_rows
        thinning = 1
        while self.n_seen > self._count * self._step:
            self._step, thinning = 2 * self._step, 2 * thinning
        if self._kept and (thinning > 1 or len(self._kept) > _MOST_WAITING):
            self._kept = [joined(self._kept).take(slice(None, None, thinning))]
        self._kept.append(chunk.take(np.arange(-first % self._step, chunk.n_rows, self._step)))

    @property
    def data(self) -> _core.Data:
        return joined(self._kept).data
