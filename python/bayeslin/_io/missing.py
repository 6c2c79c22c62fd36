"""Naming the value of a block that cannot be used."""

from collections.abc import Mapping

import numpy as np

from bayeslin import _core
from bayeslin._base.messages import Message, Option
from bayeslin._columns.census import MessyTableError
from bayeslin._columns.frames import Where
from bayeslin._columns.gaps import missing_rows
from bayeslin._columns.schema import CATEGORY
from bayeslin._columns.values import Columns, Mask, Values
from bayeslin._io.row_blocks import RowBlock

TO_DROP = Message("To leave such rows out, set ", Option("missing"), ' to "drop"')


def without_rows(
    columns: Mapping[str, Values], where: Where, unwanted: Mask
) -> tuple[Columns, Where]:
    """Return the other rows, which errors still call by their places in the source."""
    kept = ~unwanted
    return {name: values.take(kept) for name, values in columns.items()}, where.among(kept)


def refuse_bad_value(
    block: RowBlock, columns: Mapping[str, Values], *, weight: str | None, if_missing: str | None
) -> None:
    """Raise for the first value that the core would refuse, in the terms of the source.

    `if_missing` is the advice for a missing value, or None if those are allowed.
    """
    gaps = missing_rows(columns, block.n_rows)
    faults = []
    for name, (kind, array, *_) in columns.items():
        if kind == CATEGORY:
            bad = array < 0
        else:
            is_too_large = ~(np.abs(array.astype(np.float64)) <= _core.largest_value)  # or NaN
            bad = is_too_large | (array < 0) if name == weight else is_too_large
        if (bad := bad & ~gaps if if_missing is None else bad).any():
            faults.append((int(bad.argmax()), name))
    if not faults:
        return
    row, name = min(faults, key=lambda fault: fault[0])
    value, error = float(columns[name].array[row]), block.where.error
    if columns[name].kind == CATEGORY or np.isnan(value):
        text = block.cell(row, name) if block.cell else ""
        advice = Message(". ", if_missing) if if_missing else ""
        if text and columns[name].kind == CATEGORY:
            advice = Message(advice, ". If it is a level, list the true ", Option("missing_values"))
        if block.n_rows > 1 and missing_rows({name: columns[name]}, block.n_rows).all():
            advice = Message(f", and in the {block.n_rows - 1:,} rows after it", advice)
        problem = f"has the missing value {text!r}" if text else "has a missing value"
        raise MessyTableError(*error(problem, row, name, advice).args) from None
    if abs(value) <= _core.largest_value:
        raise error(f"has the negative weight {value}", row, name) from None
    reason = "" if np.isinf(value) else ", which is too large to square. Rescale the data"
    raise MessyTableError(*error(f"has {value}", row, name, reason).args) from None
