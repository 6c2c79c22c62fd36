"""The bytes of a text file, decompressed and in UTF-8."""

import codecs
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from bayeslin._base.messages import Message, Option

_LONGEST_LINE_END = 2**16  # a read goes on to the next line feed, but a file may have none

# pyarrow tells a codec only from a file's name, and a pipe has none.
_CODECS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d(1AY|\x17rE)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
}
_MAGIC_BYTES = 10
_SHOWN_BYTES = 30  # of a value, on each side of a byte that is not UTF-8
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
_WINDOWS_1252 = {byte: bytes([byte]).decode("cp1252", "ignore") or byte for byte in range(128, 160)}
_BETWEEN_CELLS = re.compile(rb'[,;|"\t\r\n]')


def _as_windows_1252(error: Any) -> tuple[str, int]:
    """All the bytes up to the next ASCII one. The five that it lacks are read as Latin-1."""
    run = _NOT_ASCII.match(error.object, error.start)
    assert run
    return run[0].decode("latin-1").translate(_WINDOWS_1252), run.end()


codecs.register_error("bayeslin.cp1252", _as_windows_1252)


def decoded(data: bytes) -> str:
    """UTF-8, and Windows-1252 where it is not. The first accent may come late in a file."""
    return data.decode("utf-8", "bayeslin.cp1252")


def first_guess(data: bytes) -> str | None:
    """The first value that is not UTF-8, as it is read."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        before, after = data[: error.start][-_SHOWN_BYTES:], data[error.start :][:_SHOWN_BYTES]
        return decoded(_BETWEEN_CELLS.split(before)[-1] + _BETWEEN_CELLS.split(after)[0]).strip()
    return None


def is_utf8(data: bytes) -> bool:
    try:  # Arrow checks several times faster than Python decodes
        return data.isascii() or bool(pa.array([data]).cast(pa.string()))
    except pa.ArrowInvalid:
        return False


@contextmanager
def open_text(raw: Any, path: str, encoding: str | None) -> Iterator[Callable[[int], bytes]]:
    """A function that reads about so many bytes. They are UTF-8, or else for `decoded`."""

    def read(size: int) -> bytes:
        data = stream.read(size) + stream.readline(_LONGEST_LINE_END)
        return data.encode() if isinstance(data, str) else data

    try:
        with _decompressed(raw, path) as stream:
            marked = json.detect_encoding(stream.peek(4)[:4])  # UTF-8, UTF-16 or UTF-32
            if encoding or not marked.startswith("utf-8"):
                stream = io.TextIOWrapper(stream, encoding or marked, newline="")
            yield read
    except UnicodeError as error:
        raise ValueError(
            Message(f"{path} cannot be decoded ({error}). Set its ", Option("encoding"))
        ) from None
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged or cut short: {error}") from None


def _decompressed(raw: Any, path: str) -> Any:
    magic = raw.peek(_MAGIC_BYTES)
    for codec, pattern in _CODECS.items():
        if re.match(pattern, magic):
            return io.BufferedReader(pa.CompressedInputStream(raw, codec))
    if magic.startswith(b"\xfd7zXZ"):
        return lzma.open(raw)
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path} is a workbook. Save its sheet as CSV")
    return _only_table(raw, path) if magic.startswith((b"PK\3\4", b"PK\5\6")) else raw


def _only_table(raw: Any, path: str) -> Any:
    with zipfile.ZipFile(raw) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MAC)", name)]
        if "[Content_Types].xml" in names or "content.xml" in names:
            raise ValueError(f"{path} is a workbook. Save its sheet as CSV")
        tables = [name for name in names if name.lower().endswith((".csv", ".tsv"))] or names
        if len(tables) != 1:
            raise ValueError(f"{path} holds {len(tables)} files, not one. Unpack it first")
        try:
            return archive.open(tables[0])
        except RuntimeError as error:  # a password, or an unknown compression
            raise ValueError(f"{path} cannot be unpacked: {error}") from None
