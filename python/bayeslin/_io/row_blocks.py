"""What every reader gives back: consecutive rows, few enough to hold in memory."""

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslin._columns.frame_rows import Where
from bayeslin._columns.frames import as_frame
from bayeslin._columns.schema import CATEGORY, NUMBER, as_number
from bayeslin._columns.values import Values
from bayeslin._io.request import Request

_BLOCK_CELLS = 2**21  # 16 MB of float64
_FEWEST_COLUMNS, _FEWEST_ROWS = 8, 256  # a row has costs of its own, and so has a call


def block_rows(n_columns: int) -> int:
    """Enough rows to hide the cost of a call, and few enough to take little memory."""
    return max(_BLOCK_CELLS // max(n_columns, _FEWEST_COLUMNS), _FEWEST_ROWS)


class RowBlock(NamedTuple):
    """Consecutive rows of the requested columns."""

    names: list[str]
    n_rows: int
    column: Callable[[str], Values]
    where: Where
    work: float  # its share of `Source.size`
    verbatim: Mapping[str, Any]  # Arrow arrays of the columns that are wanted as they stand
    cell: Callable[[int, str], str] | None = None  # what a text file has there


RowBlocks = Generator[RowBlock, None, None]


def table_block(
    table: Any, places: Mapping[str, int], source: str, first: int, request: Request
) -> RowBlock:
    """The columns at `places` in a frame, whose first row is row `first` of `source`."""
    frame = as_frame(table, source)
    assert frame

    def column(name: str) -> Values:
        return without_codes(frame.column(places[name]), request.text.missing_values)

    where = Where(source, lambda row: f"row {first + row}")
    kept = {name: table.column(places[name]) for name in request.verbatim if name in places}
    return RowBlock(list(places), frame.n_rows, column, where, frame.n_rows, kept)


def without_codes(values: Values, codes: Sequence[str] | None) -> Values:
    """Codes for a missing value, as gaps. One such as -999 is matched by its value."""
    if codes and values.kind == CATEGORY:
        is_code = np.array([level in codes for level in values.levels] + [True])
        return values.with_gaps(is_code[values.array])
    numbers = [number for number in map(as_number, codes or ()) if number is not None]
    if not numbers or values.kind != NUMBER:
        return values
    # A float32 column holds the code as float32 rounds it.
    wanted = np.array(numbers, dtype=values.array.dtype if values.array.dtype.kind == "f" else None)
    return values.with_gaps(np.isin(values.array, wanted))
