"""A few rows from all through a table, as they were read, on which a formula's curves are tried."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._columns.schema import CATEGORY
from bayeslin._columns.values import Columns, Values, concatenated

MOST_ROWS = 2048
_JITTER = np.arange(MOST_ROWS) * (5**0.5 - 1) / 2 % 1


def spread_places(n_rows: int, count: int = MOST_ROWS) -> NDArray[np.int64]:
    """Return one row of each of `count` equal runs. A fixed step could keep time with a cycle."""
    count = min(count, n_rows)
    starts = np.arange(count + 1) * n_rows // max(count, 1)
    return starts[:-1] + (_JITTER[:count] * np.diff(starts)).astype(np.int64)


class SpreadRows(NamedTuple):
    columns: Columns
    size: int
    n_seen: int  # the rows that these stand for

    @classmethod
    def of(cls, columns: Columns, n_rows: int) -> "SpreadRows":
        return cls(columns, n_rows, n_rows).thinned(MOST_ROWS)

    def thinned(self, count: int) -> "SpreadRows":
        places = spread_places(self.size, count)
        columns = {name: _compact(values.take(places)) for name, values in self.columns.items()}
        return SpreadRows(columns, len(places), self.n_seen)

    def merged(self, other: "SpreadRows") -> "SpreadRows":
        n_seen = self.n_seen + other.n_seen
        count = MOST_ROWS * self.n_seen // n_seen
        mine, theirs = self.thinned(count), other.thinned(MOST_ROWS - count)
        columns = {
            name: concatenated([values, theirs.columns[name]])
            for name, values in mine.columns.items()
        }
        return SpreadRows(columns, mine.size + theirs.size, n_seen)


def _compact(values: Values) -> Values:
    """Forget the levels that no row has, so that they do not pile up from block to block."""
    if values.kind != CATEGORY:
        return values
    used, codes = np.unique(np.append(values.array, -1), return_inverse=True)
    levels = [values.levels[code] for code in used[1:].tolist()]
    return values._replace(array=(codes[:-1] - 1).astype(np.int32), levels=levels)
