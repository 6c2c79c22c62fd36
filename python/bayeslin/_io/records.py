"""Cutting text into passages of whole records, which pyarrow can parse one at a time.

pyarrow knows nothing of lines, padded quotes or blank rows. The `csv` module does, but is slow, so
it reads only the header, a passage that has such things, and a passage with an error in it.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayeslin._io.decoding import decoded, is_utf8

PASSAGE_BYTES = 2**23  # enough to give several of pyarrow's threads a megabyte each
LONGEST_RECORD = 2**26  # beyond this, a quote is taken never to close

_NUL = "\udc00"  # stands in for one, and no decoded text has it


class Record(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]
    raw: bytes
    is_open: bool  # the text ends inside its quotes


class Dialect(NamedTuple):
    delimiter: str
    line_end: bytes  # the last byte of a line


def records(data: bytes, dialect: Dialect, line: int, *, strict: bool = False) -> Iterator[Record]:
    """The records of `data`, which starts on `line`. Blank rows are among them."""
    lines, first = data.splitlines(keepends=True), 0
    reader = csv.reader(
        # Only a quote that is still open takes in the extra line. Python 3.10 refuses a NUL.
        (decoded(text).replace("\0", _NUL) for text in [*lines, b""]),
        delimiter=dialect.delimiter,
        skipinitialspace=dialect.delimiter != " " and b' "' in data,
        strict=strict,
    )
    limit = csv.field_size_limit(2 * LONGEST_RECORD)
    try:
        for cells in reader:
            if raw := b"".join(lines[first : reader.line_num]):
                yield Record(line, cells, raw, reader.line_num > len(lines))
            first, line = reader.line_num, line + raw.count(dialect.line_end)
    finally:
        csv.field_size_limit(limit)


def is_blank(record: Record) -> bool:
    """Spreadsheets leave rows of nothing but delimiters. A lone "" is a missing value."""
    return not "".join(record.cells).strip(" \t") and record.raw.strip() != b'""'


class Passage(NamedTuple):
    """Whole records."""

    raw: bytes  # as the file has them
    line: int
    standard: bytes  # in UTF-8, with neither padded quotes nor blank rows
    has_quoted_newline: bool
    is_unicode: bool


def passages(
    data: bytes, read: Callable[[int], bytes], dialect: Dialect, line: int, path: str
) -> Iterator[Passage]:
    """`data`, which starts on `line`, and then all that `read` gives."""
    is_last = False
    while data or not is_last:
        if not data.endswith(dialect.line_end):
            data += read(1) or dialect.line_end  # the last line may lack its end
        passage = _as_it_is(data, dialect, line) or _rewritten(data, dialect, line, path)
        if passage.standard.lstrip(b"\r\n"):
            yield passage
        line += int(np.count_nonzero(np.frombuffer(passage.raw, np.uint8) == ord(dialect.line_end)))
        data = data[len(passage.raw) :]
        if data and (is_last or len(data) > LONGEST_RECORD):
            if b'"' in data:
                raise ValueError(f"{path} has a quote at line {line} that is never closed")
            raise ValueError(f"{path} has no end to line {line}")
        more = read(PASSAGE_BYTES)
        data, is_last = data + more, not more


def _as_it_is(data: bytes, dialect: Dialect, line: int) -> Passage | None:
    """The whole records of `data`, if quotes stand only around cells and no row is blank.

    A record then ends at each line end that follows an even number of quotes.
    """
    array, mark, end = np.frombuffer(data, np.uint8), dialect.delimiter.encode(), dialect.line_end
    line_ends = ends = np.flatnonzero(array == ord(end))
    if b'"' in data:
        quotes = np.flatnonzero(array == ord('"'))
        outside = array.take(np.append(quotes[::2] - 1, quotes[1::2] + 1), mode="clip")
        if outside.tobytes().strip(mark + b'"\r\n'):
            return None
        ends = line_ends[np.searchsorted(quotes, line_ends) % 2 == 0]
    if not len(ends):
        return None
    raw, starts, filler = data[: ends[-1] + 1], np.append(0, ends[:-1] + 1), mark + b' \t"'
    second = array[starts[np.isin(array[starts], list(filler))] + 1]
    may_be_blank = np.isin(second, list(filler + b"\r\n")).any()
    if may_be_blank and re.search(rb"%s[%s]+[\r\n]" % (end, re.escape(filler)), end + raw):
        return None
    is_unicode = is_utf8(raw)
    standard = raw if is_unicode else decoded(raw).encode()
    return Passage(raw, line, standard, len(ends) < len(line_ends), is_unicode)


def _rewritten(data: bytes, dialect: Dialect, line: int, path: str) -> Passage:
    text, size = io.StringIO(), 0
    writer = csv.writer(text, delimiter=dialect.delimiter)
    for record in records(data, dialect, line):
        if record.is_open or not record.raw.endswith((b"\r", b"\n")):
            break
        check_quotes(record, dialect, path)
        if not is_blank(record):
            writer.writerow(record.cells)
        size += len(record.raw)
    return Passage(
        data[:size], line, text.getvalue().replace(_NUL, "\0").encode(), True, is_utf8(data[:size])
    )


def check_quotes(record: Record, dialect: Dialect, path: str) -> None:
    """A stray quote does no harm within a line. Across lines, it would join two rows."""
    if len(record.raw.splitlines()) == 1:
        return
    unpadded = re.sub(b'" +', b'"', record.raw) if dialect.delimiter != " " else record.raw
    try:
        list(records(unpadded, dialect, record.line, strict=True))
    except csv.Error:
        raise ValueError(
            f"{path} has a quote at line {record.line} that is never closed, or that closes "
            "inside a later cell. Close it, and double any quote inside a quoted cell"
        ) from None
