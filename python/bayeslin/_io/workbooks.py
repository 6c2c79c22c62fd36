"""Reading a sheet of a workbook. calamine parses it, and holds all of it in memory."""

import sys
from typing import Any, NamedTuple

from bayeslin._base.errors import import_extra
from bayeslin._base.messages import Message, Option
from bayeslin._columns.schema import listed, missing_column
from bayeslin._io.folders import File
from bayeslin._io.header import (
    SAMPLE_ROWS,
    Header,
    find_header,
    refuse_numbers_as_names,
    refuse_units,
)
from bayeslin._io.objects import as_text, numbered, object_block
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlocks


class _Table(NamedTuple):
    """The rows of a sheet that are not blank."""

    rows: list[list[Any]]
    numbers: list[int]  # as the spreadsheet shows them
    sample: list[list[str]]
    header: Header


def sheet_blocks(file: File, request: Request) -> RowBlocks:
    if sys.version_info < (3, 11):  # calamine's own limit
        raise ImportError("reading a workbook needs Python 3.11 or later. Save the sheet as CSV")
    calamine = import_extra("python_calamine", "io")
    try:
        with calamine.CalamineWorkbook.from_path(file.path) as book:
            worksheet, visible = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
            sheets = [each for each in book.sheets_metadata if each.typ == worksheet]
            names = [each.name for each in sheets if each.visible == visible]
            if (stated := request.text.sheet) is not None:
                if stated not in (names := [each.name for each in sheets]):
                    raise missing_column(stated, names, file.path, "sheet")
                names = [stated]
            has_merges = not file.path.lower().endswith(".ods")  # calamine does not read those
            found = (book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in names)
            tables = {sheet.name: _table(sheet, has_merges, file, request) for sheet in found}
    except calamine.CalamineError as error:
        raise ValueError(f"{file.path} cannot be read as a workbook: {error}") from None
    rows, numbers, sample, header = _best_table(tables, file.path)
    refuse_numbers_as_names(header, file.path, f"row {numbers[header.row]}")
    places = request.choose(header.names, file.path, keys=list(file.keys))
    start = header.first_below
    where = numbered(file.path, "row", numbers[start:])
    refuse_units(sample[start:], places, where, request)
    columns = {
        name: [None if row[j] == "" else row[j] for row in rows[start:]]
        for name, j in places.items()
    }
    yield object_block(columns, len(rows) - start, where, file.size, request)


def _table(sheet: Any, has_merges: bool, file: File, request: Request) -> _Table | None:
    rows = sheet.to_python(skip_empty_area=False)
    numbers = [
        number
        for number, row in enumerate(rows, 1)
        if number > (request.text.skip_rows or 0) and any(str(cell).strip() for cell in row)
    ]
    if not numbers:
        return None
    # A cell that is merged with those below it gives its value to each of their rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]
    rows = [rows[number - 1] for number in numbers]
    sample = [[as_text(cell).strip() for cell in row] for row in rows[:SAMPLE_ROWS]]
    wanted = set(request.names) - set(file.keys)
    header = find_header(sample, wanted, is_first=request.text.skip_rows is not None)
    return _Table(rows, numbers, sample, header)


def _best_table(tables: dict[str, _Table | None], path: str) -> _Table:
    """Return the sheet that has the most of the wanted columns, if there is only one."""
    filled = {name: table for name, table in tables.items() if table}
    if not filled:
        raise ValueError(f"{path} has no header")
    most = max(table.header.n_wanted for table in filled.values())
    best = [name for name, table in filled.items() if table.header.n_wanted == most]
    if len(best) > 1 and most:
        problem = f"{path} has these columns in the sheets {listed(best)}. Choose one with "
        raise ValueError(Message(problem, Option("sheet")))
    return filled[best[0]]
