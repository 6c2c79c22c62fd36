"""Finding the rows that lack a value."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin._columns.schema import CATEGORY
from bayeslin._columns.values import Mask as Mask
from bayeslin._columns.values import Values


def missing_rows(columns: Mapping[str, Values], n_rows: int) -> Mask:
    found = np.zeros(n_rows, dtype=bool)
    for kind, array, *_ in columns.values():
        if kind == CATEGORY:
            found |= array < 0
        elif array.dtype.kind == "f":
            found |= np.isnan(array)
    return found


def unmasked(value: Any) -> Any:
    """Return a masked array with NaN for what it hides, and anything else as it is."""
    return value.astype(np.float64).filled(np.nan) if hasattr(value, "recordmask") else value


def emptiest_column(columns: Mapping[str, Values], n_rows: int) -> tuple[str, float]:
    """Return the name of the column with the most gaps, and the share of the rows that lack it."""
    shares = {
        name: float(missing_rows({name: values}, n_rows).mean()) for name, values in columns.items()
    }
    return max(shares.items(), key=lambda item: item[1], default=("", 0.0))
