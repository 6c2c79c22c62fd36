"""Finding the delimiter, the header and the decimal mark in the first lines of a text file."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from bayeslin._io.cells import NUMBER_PATTERNS
from bayeslin._io.records import Record, records
from bayeslin._io.request import TextOptions

# The earlier wins a tie: commas also occur in numbers and prose, and the others seldom do.
_DELIMITERS = (b"\t", b";", b"|", b",")
_SAMPLE_RECORDS, _SAMPLE_CELLS = 200, 5000
_POINT, _COMMA = (re.compile(NUMBER_PATTERNS[mark], re.ASCII) for mark in ".,")

Row = tuple[Record, list[str]]


class Layout(NamedTuple):
    delimiter: bytes
    names: list[str]  # one for each cell of a row; "" where the header has none
    start: int  # the byte after the header
    line: int  # the line of that byte
    decimal: str | None  # if the first rows show it


def find_layout(head: bytes, path: str, wanted: Collection[str], options: TextOptions) -> Layout:
    """The reading of `head` under which a header names the `wanted` columns and the rows fit it."""
    skipped, start = options.skip_rows or 0, 0
    for _ in range(min(skipped, len(head))):
        start = head.find(b"\n", start) + 1 or len(head)
    best = None
    for delimiter in [options.delimiter.encode()] if options.delimiter else _DELIMITERS:
        sample = islice(records(head, delimiter, skipped + 1, start), _SAMPLE_RECORDS)
        rows = [(record, cells) for record in sample if any(cells := record.cells(delimiter))]
        if rows:
            score, index, width = _header(rows, set(wanted), options.skip_rows is not None)
            if best is None or score > best[0]:
                best = score, delimiter, rows[index:], width
    if best is None:
        raise ValueError(f"{path} has no header" + (f" after line {skipped}" if skipped else ""))

    _, delimiter, ((header, names), *rows), width = best
    if _fits(names, rows, width):
        names = (names + [""] * width)[:width]
    if not wanted or not set(wanted) & set(names):
        _refuse_numbers_as_header(names, header, path)
    line = header.line + header.text.count(b"\n")
    return Layout(delimiter, names, header.end, line, _decimal_mark(rows))


def _is_number(cell: str) -> bool:
    return bool(_POINT.match(cell) or _COMMA.match(cell))


def _fits(names: list[str], rows: list[Row], width: int) -> bool:
    """Either the header or the rows may end with spare delimiters."""
    if len(names) >= width:
        return not any(names[width:])
    return not any(any(cells[len(names) :]) for _, cells in rows if len(cells) == width)


def _header(
    rows: list[Row], wanted: set[str], is_first: bool
) -> tuple[tuple[float, ...], int, int]:
    """How well the best header suits the rows, which row it is, and the width of the table."""
    # Titles come first, so the later rows say more of the width.
    widths = Counter(len(cells) for _, cells in rows[len(rows) // 3 :][::-1])
    width = max(widths, key=lambda width: (widths[width], width))
    filled = Counter(sum(map(bool, cells)) for _, cells in rows if len(cells) == width)
    usual = max(filled, key=lambda count: (filled[count], count))

    best: tuple[tuple[float, ...], int] | None = None
    is_past_a_full_row = False
    for index, (_, cells) in enumerate(rows[:1] if is_first else rows):
        fits, count = _fits(cells, rows[index + 1 :], width), sum(map(bool, cells))
        is_full = fits and count >= max(usual - 1, min(usual, 2))
        named = len(wanted.intersection(cells)) if wanted else 0
        if is_past_a_full_row and (not named or any(map(_is_number, cells))):
            continue
        # A header that the rows do not fit is still better than a row taken for the header.
        score: tuple[float, ...] = (named, is_full, fits)
        if best is None or score > best[0]:
            best = score, index
        is_past_a_full_row |= is_full
    assert best
    score, index = best
    agreeing = sum(len(cells) == width for _, cells in rows[index + 1 :]) + score[-1]
    return (score[0], score[-1], width > 1, agreeing / (len(rows) - index), -index), index, width


def _refuse_numbers_as_header(names: list[str], header: Record, path: str) -> None:
    if all(_is_number(name) for name in names if name):
        raise ValueError(
            f"{path} has numbers at line {header.line}, where a header should name the columns"
        )


def _decimal_mark(rows: list[Row]) -> str | None:
    cells = islice((cell for _, row in rows for cell in row), _SAMPLE_CELLS)
    readings = {(bool(_POINT.match(cell)), bool(_COMMA.match(cell))) for cell in cells}
    has_point, has_comma = (True, False) in readings, (False, True) in readings
    return None if has_point == has_comma else "." if has_point else ","
