"""Rows on their way from a source to the core, and the moments that they add up to."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.errors import TooLargeError
from bayeslin._columns.asides import Aside, take_rows
from bayeslin._columns.frame_rows import Part
from bayeslin._columns.schema import Column, Schema
from bayeslin._columns.values import concatenated
from bayeslin._results.moments import NamedMoments

_MOST_HELD_CELLS = 2**21  # as many as one block has
_FEWEST_ROWS = 256  # LMS judges divergence call by call, and a few rows could mislead it
_WORKING_COPIES = 6  # of its d x d matrix, that the core needs to accumulate and to merge
_FOLD_BYTES = 2000  # the Python objects of one fold, however few its columns


class Piece(NamedTuple):
    """Rows with an array for each column, so that they can be picked out and joined."""

    source: str  # as errors name it
    schema: Schema
    x: list[Part]
    y: list[Part]
    weight: list[Part]  # none, or one
    asides: Mapping[str, Aside] = {}  # the columns of each argument that gives one value a row
    first_row: int = 0  # of its block, in the source

    @property
    def n_rows(self) -> int:
        return len(self.y[0][0])

    @property
    def data(self) -> _core.Data:
        """The values are unchecked: the pass that reads them checks them."""

        def rows(parts: list[Part], labels: Sequence[str]) -> _core.Rows:
            return _core.Rows(self.source, self.n_rows, parts, labels, 0)

        x, y = rows(self.x, self.schema.features.coef_names), rows(self.y, self.schema.target_names)
        data = _core.Data(x, y, rows(self.weight, []) if self.weight else None)
        for values in self.asides.get("noise_scale", {}).values():
            data = data.scaled(rows([(values.array, None)], []))
        return data

    def take(self, rows: Any) -> "Piece":
        x, y, weight = (
            [(array[rows], levels) for array, levels in parts]
            for parts in (self.x, self.y, self.weight)
        )
        return self._replace(x=x, y=y, weight=weight, asides=take_rows(self.asides, rows))

    def to_keep(self) -> "Piece":
        """For later use. It is checked now, while an error can still be traced to its block.

        It is a copy, since a view may hold on to far more than these rows.
        """
        self.data.check()
        return self.take(np.arange(self.n_rows))


def joined(pieces: Sequence[Piece]) -> Piece:
    """Pieces of one pass as one. The last has the levels of them all."""
    last = pieces[-1]
    if len(pieces) == 1:
        return last

    def feature(j: int, column: Column) -> Part:
        places = {key: place for place, key in enumerate(column.keys)}
        arrays = []
        for piece in pieces:
            array, own = piece.x[j][0], piece.schema.features.columns[j]
            if own.levels != column.levels:  # the code -1 is no level, and stays so
                codes = [places.get(key, 0) for key in own.keys]  # NO_LEVEL's rows have no weight
                array = np.array([*codes, -1], dtype=np.int32)[array]
            arrays.append(array)
        return np.concatenate(arrays), last.x[j][1]

    def numbers(parts: Sequence[list[Part]]) -> list[Part]:
        columns = zip(*parts, strict=True)
        return [(np.concatenate([array for array, _ in column]), None) for column in columns]

    return last._replace(
        x=[feature(j, column) for j, column in enumerate(last.schema.features.columns)],
        y=numbers([piece.y for piece in pieces]),
        weight=numbers([piece.weight for piece in pieces]),
        asides={
            argument: {
                name: concatenated([piece.asides[argument][name] for piece in pieces])
                for name in aside
            }
            for argument, aside in last.asides.items()
        },
        first_row=pieces[0].first_row,
    )


class WholeBatches:
    """Passes on the pieces of one pass, cut where batches of `size` rows end."""

    def __init__(self, size: int, use: Callable[[Piece], None]) -> None:
        self._size, self._use = size, use
        self._waiting: list[Piece] = []
        self._n_waiting = 0

    def add(self, piece: Piece) -> None:
        self._waiting.append(piece.to_keep())
        self._n_waiting += piece.n_rows
        if self._n_waiting >= max(self._size, _FEWEST_ROWS):
            rows, end = joined(self._waiting), self._n_waiting - self._n_waiting % self._size
            self._waiting, self._n_waiting = [rows.take(slice(end, None))], self._n_waiting - end
            self._use(rows.take(slice(end)))

    def finish(self) -> None:
        """Pass on the rest, whose last batch may be short."""
        if self._n_waiting:
            self._use(joined(self._waiting))


def require_memory_for_folds(k: int, rows: int, width: int) -> None:
    """For k matrices of this shape."""
    try:
        _core.require_memory(rows * width + _FOLD_BYTES / 8, 1, k + _WORKING_COPIES)
    except TooLargeError:
        size = (8 * rows * width + _FOLD_BYTES) * (k + _WORKING_COPIES)
        raise TooLargeError(
            f"{k:,} folds need {size / 1e9:,.1f} GB of memory for their moments, which is more "
            "than this process may use. Use fewer folds, or fewer features"
        ) from None


class RunningMoments:
    """The moments so far of one of k folds.

    Adding to them costs the square of the width, however few the rows. So pieces that are small
    beside that wait, and are added together.
    """

    def __init__(self, k: int, *, precise: bool) -> None:
        self._k, self._precise = k, precise
        self._total: NamedMoments | None = None
        self._waiting: list[Piece] = []
        self._n_waiting = self._n_rows = 0

    def add(self, piece: Piece) -> None:
        self._n_rows += piece.n_rows
        width = piece.schema.features.width + len(piece.y)
        if self._k > 1:
            height = min(self._n_rows, width) if self._precise else width
            require_memory_for_folds(self._k, height, width)
        # Rows that cost about as much as the merge. A QR factor spends width**2 on each.
        cells = min(width**2, _MOST_HELD_CELLS)
        enough = width if self._precise else cells // (len(piece.x) + len(piece.y))
        is_small = piece.n_rows < enough
        if not is_small:
            self.total()
        self._waiting.append(piece.to_keep() if is_small else piece)
        self._n_waiting += piece.n_rows
        if self._n_waiting >= enough:
            self.total()

    def total(self) -> NamedMoments | None:
        if self._waiting:
            piece, self._waiting, self._n_waiting = joined(self._waiting), [], 0
            added = NamedMoments.of(piece.data, piece.schema, precise=self._precise)
            self._total = self._total.merged(added) if self._total else added
        return self._total
