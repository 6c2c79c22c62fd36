"""Finding the values that are missing, and filling them."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bayeslin._columns.preparation import MISSING_LEVEL, Preparation, flag_name
from bayeslin._columns.schema import CATEGORY, NUMBER
from bayeslin._columns.values import Columns, Mask, Values, as_categories


def gaps_in(values: Values) -> Mask:
    gaps: Mask = values.array < 0 if values.kind == CATEGORY else values.array != values.array
    return gaps


def missing_rows(columns: Mapping[str, Values], n_rows: int) -> Mask:
    found = np.zeros(n_rows, dtype=bool)
    for values in columns.values():
        if values.kind == CATEGORY or values.array.dtype.kind == "f":
            found |= gaps_in(values)
    return found


def unmasked(value: Any) -> Any:
    """Return a masked array with NaN for what it hides, and anything else as it is."""
    return value.astype(np.float64).filled(np.nan) if hasattr(value, "recordmask") else value


def empty_column(columns: Mapping[str, Values]) -> str | None:
    """Return the name of a column that has no value at all, if there is one."""
    return next((name for name, values in columns.items() if gaps_in(values).all()), None)


def no_rows_left(n_dropped: int, empty: str | None) -> str:
    """Return the end of the error for a table all of whose rows were dropped."""
    advice = f". Leave column {empty!r} out, or fill it" if empty else ""
    return f": all {n_dropped:,} have a missing value{advice}" if n_dropped else ""


def filled(columns: Columns, preparation: Preparation, spared: Collection[str] = ()) -> Columns:
    """Return the columns with their gaps imputed, followed by the indicators of those gaps."""
    if preparation.fills is None:
        return columns
    fills, result = dict(preparation.fills), dict(columns)
    for name, values in columns.items():
        if name in spared or not (gaps := gaps_in(values)).any():
            continue
        if name in fills and values.kind != CATEGORY:
            array = np.where(gaps, np.float64(fills[name]), values.array)
            result[name] = values._replace(array=array, integers=None)
        else:
            levels = values if values.kind == CATEGORY else as_categories(values)
            codes = np.where(gaps, np.int32(len(levels.levels)), levels.array)
            result[name] = levels._replace(array=codes, levels=[*levels.levels, MISSING_LEVEL])
    for name in preparation.flagged:
        if flag_name(name) in columns:
            raise ValueError(
                f"the gaps in {name!r} need the name {flag_name(name)!r}, which is taken"
            )
        result[flag_name(name)] = Values(NUMBER, gaps_in(columns[name]))
    return result
