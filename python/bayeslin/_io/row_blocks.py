"""What every reader gives back: consecutive rows, few enough to hold in memory."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslin._columns.frame_rows import Where
from bayeslin._columns.frames import Values, as_frame
from bayeslin._columns.schema import CATEGORY, NUMBER, as_number
from bayeslin._io.request import Request

_BLOCK_CELLS = 2**21


def block_rows(n_columns: int) -> int:
    """Enough rows to hide the cost of a call, and few enough to take little memory."""
    return max(_BLOCK_CELLS // max(n_columns, 8), 256)


class RowBlock(NamedTuple):
    """Consecutive rows of the requested columns."""

    names: list[str]
    n_rows: int
    column: Callable[[str], Values]
    where: Where
    work: float  # its share of `Source.size`
    table: Any = None  # an Arrow table with the `verbatim` columns
    cell: Callable[[int, str], str] | None = None  # what a text file has there


RowBlocks = Generator[RowBlock, None, None]


def table_block(
    table: Any, names: list[str], source: str, first: int, request: Request
) -> RowBlock:
    frame = as_frame(table, source)
    assert frame
    places = {name: j for j, name in enumerate(frame.names)}

    def column(name: str) -> Values:
        return without_codes(frame.column(places[name]), request.text.missing_values)

    where = Where(source, lambda row: f"row {first + row}")
    return RowBlock(names, frame.n_rows, column, where, frame.n_rows, table)


def without_codes(values: Values, codes: Sequence[str] | None) -> Values:
    """Codes for a missing value, as gaps. One such as -999 is matched by its value."""
    if codes and values.kind == CATEGORY:
        is_code = np.array([level in codes for level in values.levels] + [True])
        return values._replace(array=np.where(is_code[values.array], -1, values.array))
    numbers = [number for number in map(as_number, codes or ()) if number is not None]
    if not numbers or values.kind != NUMBER:
        return values
    # A float32 column holds the code as float32 rounds it.
    wanted = np.array(numbers, dtype=values.array.dtype if values.array.dtype.kind == "f" else None)
    return values._replace(array=np.where(np.isin(values.array, wanted), np.nan, values.array))
