"""What every reader gives back: consecutive rows, few enough to hold in memory."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from bayeslin._base.arguments import Floats
from bayeslin._columns.frames import Where, as_frame
from bayeslin._columns.schema import NUMBER
from bayeslin._columns.values import Columns, Values
from bayeslin._io.request import Request

_BLOCK_CELLS = 2**21  # 16 MB of float64
_FEWEST_COLUMNS, _FEWEST_ROWS = 8, 256  # a row has costs of its own, and so has a call


def block_rows(n_columns: int) -> int:
    """Return enough rows to hide the cost of a call, and few enough to take little memory."""
    return max(_BLOCK_CELLS // max(n_columns, _FEWEST_COLUMNS), _FEWEST_ROWS)


class RowBlock(NamedTuple):
    """Consecutive rows of the requested columns."""

    names: list[str]
    n_rows: int
    column: Callable[[str], Values]  # it raises if that column has a cell that cannot be read
    where: Where
    work: float  # its share of the source, for a progress bar
    verbatim: Mapping[str, Any]  # Arrow arrays of the columns that are wanted as they stand
    cell: Callable[[int, str], str] | None = None  # what a text file has there

    def readable(self) -> Columns:
        """Return the columns that have values. The error of any other is left to its user."""
        columns = {}
        for name in self.names:
            with suppress(KeyError, ValueError, TypeError):
                columns[name] = self.column(name)
        return columns

    def numbers(self) -> dict[str, Floats]:
        return {name: each.array for name, each in self.readable().items() if each.kind == NUMBER}


RowBlocks = Generator[RowBlock, None, None]


def read_now(names: Iterable[str], read: Callable[[str], Values]) -> Callable[[str], Values]:
    """Read the columns on this thread, because each block settles how the next is read.

    A column's error is raised only when that column is asked for.
    """
    found: dict[str, Values | Exception] = {}
    for name in names:
        try:
            found[name] = read(name)
        except (ValueError, TypeError) as error:
            found[name] = error

    def column(name: str) -> Values:
        if isinstance(values := found[name], Exception):
            raise values
        return values

    return column


def table_block(
    table: Any,
    places: Mapping[str, int],
    source: str,
    first: int,
    request: Request,
    coded_text: Iterable[str] = (),
    ordered: Iterable[str] = (),
) -> RowBlock:
    """Return the columns at `places` in a frame, whose first row is row `first` of `source`.

    The columns in `coded_text` have a categorical type only because that was quicker to read.
    Those in `ordered` had an ordered one in their file, which that way of reading forgets.
    """
    frame, where = as_frame(table, source), Where(source, lambda row: f"row {first + row}")
    assert frame

    def read(name: str) -> Values:
        values = frame.column(places[name])
        values = values._replace(is_declared=False) if name in coded_text else values
        values = values._replace(is_ordered=True) if name in ordered else values
        return request.reader.read(name, values, where)

    column = read_now(filter(request.wants_values, places), read)
    kept = {name: table.column(places[name]) for name in request.verbatim if name in places}
    return RowBlock(list(places), frame.n_rows, column, where, frame.n_rows, kept)
