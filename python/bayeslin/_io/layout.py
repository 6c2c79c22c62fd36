"""Finding the delimiter, the header and the decimal mark in the first lines of a text file."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Collection
from itertools import islice
from typing import NamedTuple

from bayeslin._base.messages import Message, Option
from bayeslin._io.cells import NUMBER_PATTERNS
from bayeslin._io.records import LONGEST_RECORD, Dialect, check_quotes, records
from bayeslin._io.request import TextOptions, folded

HEAD_BYTES = 2**18  # these settle the layout, and the type of each column
_HEAD_LINES = 40  # a wide table needs more bytes, to show enough rows
_SAMPLE_RECORDS, _SAMPLE_CELLS = 200, 5000  # far more than any title, and quick to read
_BINARY_BYTES = 4096  # nearly any file that is not text has a NUL this early
_DELIMITERS = "\t;|,"  # the earlier wins a tie: commas also occur in numbers and prose
_POINT, _COMMA = (re.compile(NUMBER_PATTERNS[mark], re.ASCII) for mark in ".,")


class _Row(NamedTuple):
    line: int
    end: int  # the byte after it
    cells: list[str]


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]  # one for each cell of a row; "" where the header has none
    n_header_cells: int  # fewer, if only the rows end with spare delimiters
    header_line: int
    start: int  # the byte after the header
    decimal: str | None  # if the first rows show it


def read_head(read: Callable[[int], bytes]) -> bytes:
    head = read(HEAD_BYTES)
    while len(head.splitlines()) < _HEAD_LINES and len(head) < LONGEST_RECORD:
        if not (more := read(len(head))):
            break
        head += more
    return head.removeprefix(codecs.BOM_UTF8)


def find_layout(head: bytes, path: str, wanted: Collection[str], options: TextOptions) -> Layout:
    """The reading of `head` under which a header names the `wanted` columns and the rows fit it."""
    # The last line feed may be a stray one, and some writers end lines with two returns and a feed.
    line_end = b"\r" if head.count(b"\r") > 2 * head.count(b"\n") + 1 else b"\n"
    skipped = options.skip_rows or 0
    body = b"".join(head.split(line_end, min(skipped, len(head)))[skipped:])
    best, wanted = None, set(map(folded, wanted))
    for delimiter in options.delimiter or _DELIMITERS:
        dialect = Dialect(delimiter, line_end)
        if rows := _sample(body, dialect, skipped + 1, len(head) - len(body)):
            score, index, width = _header(rows, wanted, options.skip_rows is not None)
            if best is None or score > best[0]:
                best = score, dialect, rows[index:], width
    if best is None:
        raise ValueError(f"{path} has no header" + (f" after line {skipped}" if skipped else ""))

    _, dialect, ((line, start, names), *rows), width = best
    n_cells, is_named = len(names), not wanted.isdisjoint(map(folded, names))
    if _fits(names, rows, width):
        names = (names + [""] * width)[:width]
    if b"\0" in head[: start if is_named else _BINARY_BYTES]:
        problem = f"{path} is not a text, Parquet or Arrow file: it has NUL bytes"
        raise ValueError(Message(problem, ". If it is text, set its ", Option("encoding")))
    # A stray quote in the header, or in a title that has swallowed the header.
    for record in records(body[: start - len(head) + len(body)], dialect, skipped + 1):
        if record.line == line or not is_named:
            check_quotes(record, dialect, path)
    if not is_named and all(is_number(name) for name in names if name):
        raise ValueError(
            f"{path} has numbers at line {line}, where a header should name the columns"
        )
    return Layout(dialect, names, n_cells, line, start, _decimal_mark(rows))


def _sample(body: bytes, dialect: Dialect, line: int, end: int) -> list[_Row]:
    """The first rows that are not blank. `body` starts on `line`, after byte `end`."""
    rows = []
    for record in records(body, dialect, line):
        end += len(record.raw)
        if any(cells := [cell.strip() for cell in record.cells]):
            rows.append(_Row(record.line, end, cells))
        if len(rows) == _SAMPLE_RECORDS:
            break
    return rows


def is_number(cell: str) -> bool:
    return bool(_POINT.match(cell) or _COMMA.match(cell))


def _fits(names: list[str], rows: list[_Row], width: int) -> bool:
    """Either the header or the rows may end with spare delimiters."""
    if len(names) >= width:
        return not any(names[width:])
    return not any(any(cells[len(names) :]) for _, _, cells in rows if len(cells) == width)


def _header(
    rows: list[_Row], wanted: set[str], is_first: bool
) -> tuple[tuple[float, ...], int, int]:
    """How well the best header suits the rows, which row it is, and the width of the table."""
    # Titles come first, so the later rows say more of the width.
    widths = Counter(len(cells) for _, _, cells in rows[len(rows) // 3 :][::-1])
    width = max(widths, key=lambda width: (widths[width], width))
    filled = Counter(sum(map(bool, cells)) for _, _, cells in rows if len(cells) == width)
    usual = max(filled, key=lambda count: (filled[count], count))

    best: tuple[tuple[float, ...], int] | None = None
    is_past_a_full_row = False
    for index, (_, _, cells) in enumerate(rows[:1] if is_first else rows):
        fits, count = _fits(cells, rows[index + 1 :], width), sum(map(bool, cells))
        is_full = fits and count >= max(usual - 1, min(usual, 2))
        named = len(wanted.intersection(map(folded, cells))) if wanted else 0
        if is_past_a_full_row and (not named or any(map(is_number, cells))):
            continue
        # A header that the rows do not fit is still better than a row taken for the header.
        score: tuple[float, ...] = (named, is_full, fits)
        if best is None or score > best[0]:
            best = score, index
        is_past_a_full_row |= is_full
    assert best
    score, index = best
    agreeing = sum(len(cells) == width for _, _, cells in rows[index + 1 :]) + score[-1]
    return (score[0], score[-1], width > 1, agreeing / (len(rows) - index), -index), index, width


def _decimal_mark(rows: list[_Row]) -> str | None:
    cells = islice((cell for row in rows for cell in row.cells), _SAMPLE_CELLS)
    readings = {(bool(_POINT.match(cell)), bool(_COMMA.match(cell))) for cell in cells}
    has_point, has_comma = (True, False) in readings, (False, True) in readings
    return None if has_point == has_comma else "." if has_point else ","
