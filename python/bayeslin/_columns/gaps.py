"""Finding the rows that lack a value, and leaving them out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arrays import real_array, require_matrix
from bayeslin._columns.frames import Frame, frame_of
from bayeslin._columns.schema import CATEGORY, missing_column
from bayeslin._columns.values import Values

Mask = NDArray[np.bool_]


def missing_rows(columns: Mapping[str, Values], n_rows: int) -> Mask:
    found = np.zeros(n_rows, dtype=bool)
    for kind, array, *_ in columns.values():
        if kind == CATEGORY:
            found |= array < 0
        elif array.dtype.kind == "f":
            found |= np.isnan(array)
    return found


def unmasked(value: Any) -> Any:
    """With NaN for what a masked array hides."""
    return value.astype(np.float64).filled(np.nan) if hasattr(value, "recordmask") else value


class Gappy:
    """A frame, an array or a sparse matrix, and which of its rows have a gap."""

    def __init__(self, table: Any, names: Sequence[str] | None, name: str, *, sparse: bool) -> None:
        self._columns: dict[str, Values] | None = None
        if isinstance(table, Frame):
            places = {own: j for j, own in enumerate(table.names)}
            if absent := [own for own in names or () if own not in places]:
                raise missing_column(absent[0], table.names, name)
            self._columns = {own: table.column(places[own]) for own in names or table.data_names}
            self.gaps = missing_rows(self._columns, table.n_rows)
        elif sparse and hasattr(table, "tocsr"):
            table = table.tocsr()
            self.gaps = np.zeros(table.shape[0], dtype=bool)
            entries = np.flatnonzero(table.data != table.data)
            self.gaps[np.searchsorted(table.indptr, entries, side="right") - 1] = True
        else:
            table = real_array(unmasked(table), name)
            require_matrix(table.shape, name)
            self.gaps = np.isnan(table).any(axis=1)
        self._table = table

    def emptiest_column(self) -> tuple[str, float]:
        """Its name, and the share of the rows that lack it."""
        shares = {
            name: float(missing_rows({name: values}, len(self.gaps)).mean())
            for name, values in (self._columns or {}).items()
        }
        return max(shares.items(), key=lambda item: item[1], default=("", 0.0))

    def rows(self, kept: Mask | None) -> Any:
        if self._columns is None:
            return self._table if kept is None else self._table[kept]
        if kept is None:
            return frame_of(self._columns, len(self.gaps))
        rest = {name: values.take(kept) for name, values in self._columns.items()}
        return frame_of(rest, int(kept.sum()))
