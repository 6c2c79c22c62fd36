"""Reading delimited text a passage at a time. pyarrow parses, and errors name lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin._base.messages import Message, Option
from bayeslin._columns.frames import Where
from bayeslin._columns.schema import CATEGORY, NUMBER
from bayeslin._columns.text.numbers import Numbers, is_number, shown_decimal
from bayeslin._columns.text.reader import shortened
from bayeslin._columns.values import Values
from bayeslin._io.cells import read_cells
from bayeslin._io.header import (
    SAMPLE_ROWS,
    Header,
    find_header,
    refuse_numbers_as_names,
    refuse_units,
)
from bayeslin._io.lines import LONGEST_RECORD, warn_of_unfinished_line, whole_lines
from bayeslin._io.objects import json_blocks
from bayeslin._io.records import Passage, Rows, cut, parse, stray_quote
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks, read_now

_DELIMITERS = "\t;|,"  # the earlier wins a tie, because commas also occur in numbers and prose
_HEAD_LINES = 40  # a wide table needs more bytes than usual to show so many
_SAMPLE_CELLS = 5000
_THREAD_BYTES = 2**20  # what one of pyarrow's threads parses at a time; a record must fit in it
# JSON may follow a comment or a fence, which is then refused for what it is.
_JSON = re.compile(rb'\s*((//|#|```).*\s*)?(\{\s*["}]|\[\s*\{)')
_LINE = re.compile(rb"[^\r\n]*(?:\r*\n|\r)")


def text_blocks(
    read: Callable[[int], bytes],
    path: str,
    request: Request,
    keys: Sequence[str],
    *,
    is_live: bool = False,
) -> RowBlocks:
    """Read delimited text or JSON Lines. The caller adds any of the `keys` that they lack.

    From a pipe that `is_live`, each row is given as soon as it is whole.
    """
    pieces, head, skipped = whole_lines(read, path, request), b"", request.text.skip_rows or 0
    head_lines = 2 if is_live else _HEAD_LINES  # a header and a row must do for a live pipe
    for piece in pieces:
        head += piece
        if _JSON.match(head):
            yield from json_blocks(chain([head], pieces), path, request, keys, is_live=is_live)
            return
        filled = (line for line in islice(_LINE.finditer(head), skipped, None) if line[0].strip())
        if len(list(islice(filled, head_lines))) == head_lines or len(head) > LONGEST_RECORD:
            break
    start = sum(len(line[0]) for line in islice(_LINE.finditer(head), min(skipped, len(head))))
    if not (head := head[start:]).strip():
        if request.is_log or is_live:
            return
        raise ValueError(f"{path} has no header" + (f" after line {skipped}" if skipped else ""))
    parser = _Parser(head, skipped + 1, path, request, keys)
    for passage in _passages(chain([head], pieces), parser.delimiter, skipped + 1, path, request):
        if passage.first_line < parser.first_line:
            rows = passage.rows()
            below = rows.starts[rows.lines >= parser.first_line]
            passage = passage.after(below[0] if len(below) else len(passage.data))
        if re.search(rb"[^\r\n]", passage.data):
            yield parser.block(passage)


def _passages(
    pieces: Iterator[bytes], delimiter: str, line: int, path: str, request: Request
) -> Iterator[Passage]:
    rest = b""
    for piece in pieces:
        passage, rest, is_stray = cut(rest + piece, delimiter, line)
        yield passage
        line = passage.next_line
        if is_stray or len(rest) > LONGEST_RECORD:
            raise stray_quote(path, line)
    if rest and not request.is_log:
        raise stray_quote(path, line)
    if rest:
        warn_of_unfinished_line(path)


def _best_layout(
    head: bytes, line: int, path: str, wanted: set[str], request: Request
) -> tuple[Header, Rows, list[list[str]]]:
    """Try each delimiter on the first lines. Return the best header, its rows and their cells."""
    size = max(found.end() for found in islice(_LINE.finditer(head), 2 * SAMPLE_ROWS))
    if b'"' not in head[:size]:  # or else a quoted cell might be cut
        head = head[:size]
    marks = request.text.delimiter or (request.reader.remembered.delimiter or "") + _DELIMITERS
    layouts, stray_lines = [], []
    first_line = re.split(rb"[\r\n]", head.lstrip(), maxsplit=1)[0]
    present = [mark for mark in marks if mark.encode() in head]
    if not any(mark.encode() in first_line for mark in present):
        present.append(request.text.delimiter or ";")  # one column may have decimal commas
    for mark in dict.fromkeys(present):
        passage, rest, _ = cut(head, mark, line)
        stray_lines += [passage.next_line] if rest else []
        if n_rows := len((rows := passage.rows()).starts):
            most = max(_SAMPLE_CELLS // int(rows.widths()[:SAMPLE_ROWS].max()), _HEAD_LINES)
            cells = rows.cells(range(min(n_rows, SAMPLE_ROWS, most)))
            header = find_header(cells, wanted, is_first=request.text.skip_rows is not None)
            layouts.append((header, rows, cells))
    best = max(layouts, key=lambda layout: layout[0].merit, default=None)
    if stray_lines and not (best and (best[0].n_wanted or best[1].passage.data == head)):
        raise stray_quote(path, max(stray_lines))
    if best is None:
        raise ValueError(f"{path} has no header")
    return best


class _Parser:
    """Finds the layout of a file in its first lines, and turns its passages into blocks."""

    def __init__(
        self, head: bytes, line: int, path: str, request: Request, keys: Sequence[str]
    ) -> None:
        self._path, self._request, self._reader = path, request, request.reader
        wanted = set(request.names) - set(keys)
        header, rows, cells = _best_layout(head, line, path, wanted, request)
        self.delimiter, self._names = rows.passage.delimiter, header.names
        self._header_line, self._header_width = int(rows.lines[header.row]), len(cells[header.row])
        self.first_line = int(rows.lines[header.first_below - 1]) + 1
        refuse_numbers_as_names(header, path, f"line {self._header_line}")
        self._places = request.choose(header.names, path, keys=keys)
        self._read = [name for name in self._places if request.wants_values(name)]
        last_named = max((j for j, name in enumerate(header.names) if name), default=0)
        self._unnamed = range(last_named + 1, len(header.names))
        self._as_text = set(request.verbatim)

        below = cells[header.first_below :]
        where = Where(path, lambda row: f"line {rows.lines[header.first_below + row]}")
        if all(len(row) == len(header.names) for row in below[1:2]):
            refuse_units(below, self._places, where, request)
        # Semicolons are the sign of a locale that may write a thousand as 1.000.
        self._reader.start_file(self._shown_decimal(below), point_may_group=self.delimiter == ";")

    def _shown_decimal(self, rows: list[list[str]]) -> str | None:
        """Return the decimal mark that the first rows show, or None.

        Unless semicolons separate the cells, a comma in an unused column may belong to a list.
        """
        kinds = self._reader.kinds
        used = [self._places[name] for name in self._read if kinds.get(name) != CATEGORY]
        columns = range(len(self._names)) if self.delimiter == ";" else used
        sample = (row[j] for row in rows for j in columns if j < len(row) and "\0" not in row[j])
        forms = Numbers(list(islice(sample, _SAMPLE_CELLS))).forms
        return shown_decimal([form for form in forms if not form.unit or form.has_known_unit])

    def block(self, passage: Passage) -> RowBlock:
        rows = cache(passage.rows)  # only an error needs them
        table = self._parse(passage, rows)
        where = Where(self._path, lambda row: f"line {rows().lines[row]}")
        cells = {name: table.column(str(j)).combine_chunks() for name, j in self._places.items()}
        column = read_now(self._read, lambda name: self._values(name, cells[name], where))
        self._check_unnamed_cells(table, rows)
        if passage.has_quoted_newline:
            self._refuse_joined_rows(rows())

        def cell(row: int, name: str) -> str:
            return rows().cells([row])[0][self._places[name]] if name in self._places else ""

        kept = {name: cells[name] for name in self._request.verbatim if name in cells}
        return RowBlock(
            list(self._places), len(table), column, where, len(passage.data), kept, cell
        )

    def _parse(self, passage: Passage, rows: Callable[[], Rows]) -> Any:
        """Return typed columns if the passage is clean, and otherwise text to be looked into."""
        reader, width = self._reader, len(self._names)
        decimal = reader.decimal or reader.remembered.decimal or "."
        as_text = dict.fromkeys([*self._places.values(), *self._unnamed] or [0], pa.string())
        has_leading_zero = cache(passage.has_leading_zero)
        typed = {
            self._places[name]: self._direct_type(name, decimal, has_leading_zero)
            for name in self._read
            if name not in self._as_text
        }

        def read(types: dict[int, Any], block_size: int) -> Any:
            return parse(
                passage.data,
                self.delimiter,
                width,
                types,
                newlines=passage.has_quoted_newline,
                block_size=block_size,
                null_values=reader.gap_spellings(NUMBER),
                decimal_point=decimal,
            )

        with suppress(pa.ArrowInvalid):
            table = read(as_text | typed, _THREAD_BYTES)
            # pyarrow takes any spelling of NaN for a number, listed as missing or not.
            floats = (column for column in table.columns if column.type == pa.float64())
            if not any(pc.any(pc.is_nan(column)).as_py() for column in floats):
                return table
        try:
            return read(as_text, len(passage.data) + 1)
        except pa.ArrowInvalid as error:
            if len(ragged := np.flatnonzero(rows().widths() != width)):
                raise self._ragged(rows(), ragged[0], width) from None
            raise ValueError(f"{self._path} cannot be parsed: {error}") from None

    def _direct_type(self, name: str, decimal: str, has_leading_zero: Callable[[], bool]) -> Any:
        """Return the type to which the parser itself may convert a column."""
        reader = self._reader
        if reader.kinds.get(name) == CATEGORY:
            return pa.dictionary(pa.int32(), pa.string())
        spelling = reader.spelling(name)
        is_plain = reader.may_be_plain(name) and spelling.unit == ""
        if not is_plain or reader.likely_decimal(name) != decimal:
            return pa.string()
        if reader.is_inferred(name) and not spelling.decimal and has_leading_zero():
            return pa.string()
        return pa.int64() if name in reader.keys else pa.float64()

    def _values(self, name: str, cells: Any, where: Where) -> Values:
        values = read_cells(name, cells, self._reader, where)
        if values.kind == NUMBER and values.integers is not None:
            self._as_text.add(name)  # the parser would round such long numbers
        return values

    def _check_unnamed_cells(self, table: Any, rows: Callable[[], Rows]) -> None:
        """Raise for a value past the last name, where a cell that is split in two pushes one."""
        for j in self._unnamed:
            cells = pc.utf8_trim_whitespace(table.column(str(j)))
            filled = np.flatnonzero(pc.binary_length(cells).to_numpy())
            if len(filled) and j >= self._header_width:
                raise self._ragged(rows(), filled[0], self._header_width)
            # Such a column may also have a value for every row, or notes beside some numbers.
            follows_numbers = self._reader.kinds.get(self._names[self._unnamed[0] - 1]) == NUMBER
            for row in filled if 2 * len(filled) <= len(cells) else ():
                if is_number(cells[row].as_py()) or not follows_numbers:
                    raise ValueError(
                        f"{self._path} has {shortened(cells[row].as_py())} at line "
                        f"{rows().lines[row]}, past the last column that has a name. If a cell "
                        f"before it holds {self.delimiter!r}, quote that cell. Otherwise name the "
                        "column in the header"
                    )

    def _refuse_joined_rows(self, rows: Rows) -> None:
        """Raise if two stray quotes, such as ditto marks, make a cell of the rows between them."""
        reader, mark = self._reader, self.delimiter
        numeric = [self._places[name] for name in self._read if reader.kinds.get(name) == NUMBER]
        gaps = reader.gap_spellings(NUMBER)

        def are_rows(*lines: bytes) -> bool:
            """Two rows have more numbers than one row with a newline in its text could have."""
            split = [line.decode().split(mark) for line in lines]
            if any(len(cells) != len(self._names) for cells in split):
                return False
            found = [cells[j].strip(' "') for cells in split for j in numeric]
            found = [cell for cell in found if cell not in gaps]
            return len(found) > len(numeric) and all(map(is_number, found))

        last_lines = rows.passage.first_line + np.searchsorted(
            rows.passage.line_ends, rows.stops - 1
        )
        for row in np.flatnonzero(last_lines > rows.lines).tolist() if numeric else ():
            lines = rows.text(row).splitlines()
            if are_rows(lines[0], lines[-1]):
                raise ValueError(
                    f"{self._path} has a quote at line {rows.lines[row]} that closes at line "
                    f"{last_lines[row]}, and so joins lines that are whole rows. Remove the "
                    "quotes, or write each as two inside a quoted cell"
                )

    def _ragged(self, rows: Rows, row: int, width: int) -> ValueError:
        if (count := int(rows.widths()[row])) > width:
            cause = (
                f"A cell that holds {self.delimiter!r} must be in quotes, and row labels or a "
                "spare delimiter need a cell in the header"
            )
        else:
            cause = f"It reads {shortened(rows.text(row).decode().strip())}. "
            if row == len(rows.starts) - 1:
                cause += "The file may be cut short. "
            cause += "Complete the line or remove it"
        return ValueError(
            Message(
                f"{self._path} has {count} {'cell' if count == 1 else 'cells'} at line "
                f"{rows.lines[row]}, but its header at line {self._header_line} has {width}. "
                f"{cause}. If the header was misread, set ",
                Option("delimiter"),
                " or ",
                Option("skip_rows"),
            )
        )
