"""Cutting text into passages of whole records, which pyarrow parses one at a time.

pyarrow does not count lines, and it accepts stray quotes. So a passage knows where its records end,
and has had its quotes checked.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

_CACHE_BYTES = 2**17
_FEED, _RETURN, _QUOTE = b'\n\r"'


class Passage(NamedTuple):
    """Whole records, in which quotes stand only around cells, and a blank row is an empty line."""

    data: bytes
    delimiter: str
    first_line: int
    line_ends: NDArray[np.intp]  # the last byte of each line
    record_ends: NDArray[np.intp]  # those of them that are not inside quotes

    @property
    def next_line(self) -> int:
        return self.first_line + len(self.line_ends)

    @property
    def has_quoted_newline(self) -> bool:
        return len(self.record_ends) < len(self.line_ends)

    def has_leading_zero(self) -> bool:
        """Return whether some cell may be a code such as 007, of which pyarrow would make 7."""
        array, end = np.frombuffer(self.data, np.uint8), ord(self.delimiter)
        for start in range(0, len(array), _CACHE_BYTES):
            part = array[start : start + _CACHE_BYTES + 4]
            is_digit = part - np.uint8(ord("0")) < 10
            is_edge = (part == end) | (part <= _QUOTE)  # which takes in line ends and padding
            opens = is_edge[1:-3] & (is_edge[:-4] | (part[1:-3] != ord(" ")))
            is_zero = opens & (part[2:-2] == ord("0")) & is_digit[3:-1]
            if (is_zero & (is_digit[4:] | is_edge[4:])).any():
                return True
        return bool(re.match(rb"\W?0\d", self.data))

    def rows(self) -> "Rows":
        starts = np.append(0, self.record_ends + 1)[:-1]
        first_bytes = np.frombuffer(self.data, np.uint8)[starts]
        is_filled = (first_bytes != _FEED) & (first_bytes != _RETURN)
        lines = self.first_line + np.searchsorted(self.line_ends, starts[is_filled])
        return Rows(self, starts[is_filled], self.record_ends[is_filled] + 1, lines)

    def after(self, start: int) -> "Passage":
        """Return the records from byte `start` on."""
        line_ends, record_ends = (ends[ends >= start] - start for ends in self[3:])
        first_line = self.next_line - len(line_ends)
        return Passage(self.data[start:], self.delimiter, first_line, line_ends, record_ends)


class Rows(NamedTuple):
    """The records of a passage that are not blank."""

    passage: Passage
    starts: NDArray[np.intp]
    stops: NDArray[np.intp]
    lines: NDArray[np.intp]

    def text(self, row: int) -> bytes:
        return self.passage.data[self.starts[row] : self.stops[row]].rstrip(b"\r\n")

    def widths(self) -> NDArray[np.intp]:
        """Return the number of cells in each row."""
        array = np.frombuffer(self.passage.data, np.uint8)
        marks = np.flatnonzero(array == ord(self.passage.delimiter))
        marks = _unquoted(marks, _quotes(self.passage.data))
        return np.searchsorted(marks, self.stops) - np.searchsorted(marks, self.starts) + 1

    def cells(self, rows: Sequence[int]) -> list[list[str]]:
        """Return the trimmed cells of some rows, which may differ in width."""
        mark, widths = self.passage.delimiter, self.widths()[list(rows)].tolist()
        width = max(widths) + 1
        padded = b"".join(
            self.text(row) + mark.encode() * (width - count) + b"\n"
            for row, count in zip(rows, widths, strict=True)
        )
        types = dict.fromkeys(range(width), pa.string())
        table = parse(padded, mark, width, types, newlines=True, block_size=len(padded) + 1)
        cells = pa.concat_arrays([column.chunk(0) for column in table.columns]).to_pylist()
        return [
            [cell.strip() for cell in cells[j :: len(widths)][:count]]
            for j, count in enumerate(widths)
        ]


def parse(
    data: bytes,
    delimiter: str,
    width: int,
    types: dict[int, Any],
    *,
    newlines: bool,
    block_size: int,
    **conversion: Any,
) -> Any:
    """Return the columns in `types` as a table. They go by number, since names may repeat."""
    return csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=list(map(str, range(width))), block_size=block_size),
        csv.ParseOptions(delimiter=delimiter, newlines_in_values=newlines),
        csv.ConvertOptions(
            check_utf8=False,
            column_types={str(j): kind for j, kind in types.items()},
            include_columns=list(map(str, types)),
            **conversion,
        ),
    )


def cut(data: bytes, delimiter: str, first_line: int) -> tuple[Passage, bytes, bool]:
    """Return the whole records of some lines, the rest, and whether that starts a stray quote."""
    line_ends, quotes, stop = _line_ends(data), _quotes(data), len(data)
    record_ends = _unquoted(line_ends, quotes)
    if not _is_tidy(data, delimiter.encode(), quotes, record_ends):
        data, stop = _tidied(data, delimiter)
        line_ends = _line_ends(data[:stop])
        record_ends = _unquoted(line_ends, _quotes(data))
    size = record_ends[-1] + 1 if len(record_ends) else 0
    line_ends = line_ends[: np.searchsorted(line_ends, size)]
    passage = Passage(data[:size], delimiter, first_line, line_ends, record_ends)
    return passage, data[size:], stop < len(data)


def stray_quote(path: str, line: int) -> ValueError:
    return ValueError(
        f"{path} has a quote at line {line} that is never closed, or that closes inside a later "
        "cell. Close it, and double any quote inside a quoted cell"
    )


def _line_ends(data: bytes) -> NDArray[np.intp]:
    array = np.frombuffer(data, np.uint8)
    is_end = array == _FEED
    if _RETURN in data:
        is_end |= (array == _RETURN) & ~np.append(is_end[1:], False)
    return np.flatnonzero(is_end)


def _quotes(data: bytes) -> NDArray[np.intp]:
    return np.flatnonzero(np.frombuffer(data if _QUOTE in data else b"", np.uint8) == _QUOTE)


def _unquoted(places: NDArray[np.intp], quotes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the places that follow an even number of quotes."""
    return places[np.searchsorted(quotes, places) % 2 == 0] if len(quotes) else places


def _is_tidy(
    data: bytes, mark: bytes, quotes: NDArray[np.intp], record_ends: NDArray[np.intp]
) -> bool:
    array = np.frombuffer(data, np.uint8)
    outside = array.take(np.append(quotes[::2] - 1, quotes[1::2] + 1), mode="clip")
    if outside.tobytes().strip(mark + b'"\r\n'):
        return False
    # The first two bytes of its rows show that most passages have no blank row.
    starts, filler = np.append(0, record_ends + 1)[:-1], mark + b' \t"'
    second = array[starts[np.isin(array[starts], list(filler))] + 1]
    may_be_blank = np.isin(second, list(filler + b"\r\n")).any()
    return not (may_be_blank and re.search(rb"[\r\n][%s]+[\r\n]" % re.escape(filler), b"\n" + data))


@cache
def _untidy(delimiter: str) -> re.Pattern[bytes]:
    """Return a pattern that finds each blank row, and each cell that has a quote."""
    mark, padding = re.escape(delimiter), "[{}]*".format(" \t".replace(delimiter, ""))
    end, inside = rf"{padding}(?=[{mark}\r\n])", r'"[^"]*(?:""[^"]*)*'
    return re.compile(
        rf'(?<![^{mark}\r\n])(?:(?P<blank>(?<![^\r\n])(?!""[\r\n])(?:[{mark} \t]|"")+(?=[\r\n]))'
        rf'|{padding}(?P<quoted>{inside}"){end}'
        rf'|{padding}(?P<escaped>"(?:[^"\\\r\n]|\\.)*"){end}'
        rf"|{padding}(?P<open>{inside}\Z)"
        rf'|(?P<bare>[^{mark}\r\n"]*"[^{mark}\r\n]*))'.encode()
    )


def _tidied(data: bytes, delimiter: str) -> tuple[bytes, int]:
    """Return the same lines made tidy as far as a stray quote, and the place of that quote."""
    pieces, done = list[bytes](), 0
    for found in _untidy(delimiter).finditer(data):
        kind = found.lastgroup or ""
        cell = found[kind]
        if kind == "escaped":
            cell = re.sub(rb"\\(.)", lambda escape: escape[1].replace(b'"', b'""'), cell)
        elif kind == "bare":  # quotes do no harm inside a cell, as in 5" disk
            if len(cell := cell.strip()) > 1 and cell[0] == cell[-1] == _QUOTE:
                cell = cell[1:-1]
            elif cell[0] == _QUOTE and cell.count(_QUOTE) % 2:
                tidy = b"".join([*pieces, data[done : found.start()]])
                return tidy + data[found.start() :], len(tidy)
            cell = b'"' + cell.replace(b'"', b'""') + b'"'
        pieces += [data[done : found.start()], b"" if kind == "blank" else cell]
        done = found.end()
    tidy = b"".join([*pieces, data[done:]])
    return tidy, len(tidy)
