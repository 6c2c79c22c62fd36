"""Leaving out a block's rows that lack a value, and naming the values that cannot be used."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.messages import Message, Option
from bayeslin._columns.frames import Where
from bayeslin._columns.gaps import missing_rows
from bayeslin._columns.schema import CATEGORY
from bayeslin._columns.values import Values
from bayeslin._io.row_blocks import RowBlock

TO_DROP = Message("To leave such rows out, set ", Option("missing"), ' to "drop"')


def without_rows(
    columns: Mapping[str, Values], where: Where, unwanted: NDArray[np.bool_]
) -> tuple[dict[str, Values], Where]:
    """The other rows, which errors still call by their places in the source."""
    kept = np.flatnonzero(~unwanted)
    rest = {name: values.take(kept) for name, values in columns.items()}
    return rest, Where(where.name, lambda row: where.row(int(kept[row])))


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
            bad = ~(np.abs(array.astype(np.float64)) <= _core.largest_value) | (
                (name == weight) & (array < 0)
            )
        if (bad := bad if if_missing else bad & ~gaps).any():
            faults.append((int(bad.argmax()), name))
    if not faults:
        return
    row, name = min(faults, key=lambda fault: fault[0])
    value, error = float(columns[name].array[row]), block.where.error
    if columns[name].kind == CATEGORY or np.isnan(value):
        text, advice = block.cell(row, name) if block.cell else "", Message(". ", if_missing or "")
        if text and columns[name].kind == CATEGORY:
            advice = Message(advice, ". If it is a level, list the true ", Option("missing_values"))
        if block.n_rows > 1 and missing_rows({name: columns[name]}, block.n_rows).all():
            advice = Message(f", and in the {block.n_rows - 1:,} rows after it", advice)
        problem = f"has the missing value {text!r}" if text else "has a missing value"
        raise error(problem, row, name, advice) from None
    if abs(value) <= _core.largest_value:
        raise error(f"has the negative weight {value}", row, name) from None
    reason = "" if np.isinf(value) else ", which is too large to square. Rescale the data"
    raise error(f"has {value}", row, name, reason) from None
