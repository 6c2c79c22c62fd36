"""The bytes of a text file: decompressed, decoded, and cut between records."""

import codecs
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bayeslin._base.messages import Message, Option

HEAD_BYTES = 2**18
CHUNK_BYTES = 2**23
LONGEST_RECORD = 2**26

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def decoded(cell: bytes) -> str:
    """UTF-8, or else Windows-1252. Judging each cell allows for a first accent late in a file."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in cell)


class Text:
    """Reads whole lines where it can, in an encoding that agrees with ASCII."""

    def __init__(self, stream: Any, path: str, encoding: str | None) -> None:
        self.path = path
        encoding = encoding or _wide_encoding(stream.peek(256)[:256])
        self._stream = io.TextIOWrapper(stream, encoding, newline="") if encoding else stream
        self._ends_with_cr = False
        head = self.read(HEAD_BYTES)
        while head.count(b"\n") + head.count(b"\r") < 40 and len(head) < LONGEST_RECORD:
            if not (more := self.read(len(head))):
                break
            head += more
        if b"\0" in head[:4096]:
            raise ValueError(f"{path} is not a text, Parquet or Arrow file")
        self._ends_with_cr = head.count(b"\r") > 2 * head.count(b"\n") + 1
        head = head.replace(b"\r", b"\n") if self._ends_with_cr else head
        self.head = head.removeprefix(codecs.BOM_UTF8)

    def read(self, size: int) -> bytes:
        data = self._stream.read(size) + self._stream.readline(2**16)
        data = data.encode() if isinstance(data, str) else data
        return data.replace(b"\r", b"\n") if self._ends_with_cr else data


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 > 8 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


@contextmanager
def open_text(raw: Any, path: str, encoding: str | None) -> Iterator[Text]:
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(_decompressed(raw, path, stack))
            yield Text(stream, path, encoding)
    except UnicodeError as error:
        raise ValueError(
            Message(f"{path} cannot be decoded ({error}). Set its ", Option("encoding"))
        ) from None
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged or cut short: {error}") from None


def _decompressed(raw: Any, path: str, stack: ExitStack) -> Any:
    magic = raw.peek(10)[:10]
    for pattern, codec in [
        (rb"\x1f\x8b", "gzip"),
        (rb"BZh\d(1AY|\x17rE)", "bz2"),
        (rb"\x28\xb5\x2f\xfd", "zstd"),
        (rb"\x04\x22\x4d\x18", "lz4"),
    ]:
        if re.match(pattern, magic):
            return io.BufferedReader(pa.CompressedInputStream(raw, codec))
    if magic.startswith(b"\xfd7zXZ"):
        return lzma.open(raw)
    is_workbook = magic.startswith(b"\xd0\xcf\x11\xe0")
    if magic.startswith((b"PK\3\4", b"PK\5\6")):
        archive = stack.enter_context(zipfile.ZipFile(raw))
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MAC)", name)]
        is_workbook = "[Content_Types].xml" in names or "content.xml" in names
        tables = [name for name in names if name.lower().endswith((".csv", ".tsv"))] or names
        if not is_workbook:
            if len(tables) != 1:
                raise ValueError(f"{path} holds {len(tables)} files, not one. Unpack it first")
            try:
                return archive.open(tables[0])
            except RuntimeError as error:  # a password, or an unknown compression
                raise ValueError(f"{path} cannot be unpacked: {error}") from None
    if is_workbook:
        raise ValueError(f"{path} is a workbook. Save its sheet as CSV")
    return raw


@cache
def _patterns(delimiter: bytes) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """A quoted cell, whose first group is without its padding; and a record.

    As in pyarrow, a quote is special only at the start of a cell.
    """
    padding = b"" if delimiter == b" " else b" *"
    quoted = rb'(?<![^%s\r\n])%s("[^"]*(?:""[^"]*)*(?:"|\Z))' % (re.escape(delimiter), padding)
    return re.compile(quoted), re.compile(rb'(?:%s|[^\r\n" ]+|[" ])+' % quoted)


class Record(NamedTuple):
    line: int  # where it starts, from 1
    end: int  # in bytes
    text: bytes

    def cells(self, delimiter: bytes) -> list[str]:
        """For the header and for errors. The rows themselves are parsed by pyarrow."""

        def unquoted(match: re.Match[bytes]) -> bytes:
            return match[1][1:-1].replace(b'""', b'"').replace(delimiter, b"\0")

        text = _patterns(delimiter)[0].sub(unquoted, self.text) if b'"' in self.text else self.text
        return [decoded(cell.replace(b"\0", delimiter)).strip() for cell in text.split(delimiter)]


def records(data: bytes, delimiter: bytes, line: int = 1, start: int = 0) -> Iterator[Record]:
    """The records from byte `start`, which is on `line`. Empty lines are not records."""
    for match in _patterns(delimiter)[1].finditer(data, start):
        line += data.count(b"\n", start, match.start())
        start = match.start()
        yield Record(line, match.end(), match[0])


class Chunk(NamedTuple):
    """Whole records. Blank rows are emptied but not removed, so that lines keep their numbers."""

    data: bytes
    line: int
    has_quoted_newline: bool


def chunks(text: Text, delimiter: bytes, start: int, line: int) -> Iterator[Chunk]:
    """The file from byte `start` of its head, which is on `line`."""
    data, is_last = text.head[start:], False
    while True:
        data, quotes = _find_quotes(data, delimiter)
        newlines = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        ends = newlines[np.searchsorted(quotes, newlines) % 2 == 0] if len(quotes) else newlines
        if len(quotes) % 2 and (is_last or len(data) - quotes[-1] > LONGEST_RECORD):
            line += int(np.searchsorted(newlines, quotes[-1]))
            raise ValueError(f"{text.path} has a quote at line {line} that is never closed")
        cut = len(data) if is_last else int(ends[-1]) + 1 if len(ends) else 0
        if len(data) - cut > 2 * LONGEST_RECORD:
            raise ValueError(f"{text.path} has no end to line {line + len(newlines)}")
        if cut:
            whole = _without_blank_rows(data[:cut], ends, delimiter)
            yield Chunk(whole, line, len(ends) < len(newlines))
        if is_last:
            return
        line += int(np.searchsorted(newlines, cut))
        more = text.read(CHUNK_BYTES)
        data, is_last = data[cut:] + more, not more


def _find_quotes(data: bytes, delimiter: bytes) -> tuple[bytes, NDArray[np.intp]]:
    """The places where quoting starts and stops in turn, in `data` with no padding before them."""
    if b'"' not in data:
        return data, np.empty(0, dtype=np.intp)
    array = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(array == ord('"'))
    opening = quotes[::2]
    if np.isin(array[opening[opening > 0] - 1], list(delimiter + b'"\r\n')).all():
        return data, quotes
    # Some quotes are padded, or are ordinary characters, as in 5" disk.
    quoted = _patterns(delimiter)[0]
    data = quoted.sub(rb"\1", data)
    places = [place for match in quoted.finditer(data) for place in match.span()]
    is_open = places and data.count(b'"', places[-2], places[-1]) % 2
    ends = np.array(places[:-1] if is_open else places, dtype=np.intp)
    ends[1::2] -= 1
    return data, ends


def _without_blank_rows(data: bytes, ends: NDArray[np.intp], delimiter: bytes) -> bytes:
    """Empties rows of nothing but delimiters and padding, which spreadsheets leave behind."""
    array, filler = np.frombuffer(data, np.uint8), list(delimiter + b" \t")
    starts = np.append(0, ends[ends < len(data) - 1] + 1)
    first, second = array[starts], array[np.minimum(starts + 1, len(data) - 1)]
    if not (np.isin(first, filler) | ((first == ord('"')) & (second == first))).any():
        return data
    mark = re.escape(delimiter)
    blank = rb'\n(?:[ \t%s]|""(?=%s)|(?<=%s)"")+(?=[\r\n]|\Z)' % (mark, mark, mark)
    return re.sub(blank, b"\n", b"\n" + data)[1:]
