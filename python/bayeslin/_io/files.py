"""Reading files of any format in turn, with the columns that their folders stand for."""

import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bayeslin._columns.frames import Where
from bayeslin._columns.schema import CATEGORY
from bayeslin._columns.values import Values
from bayeslin._io.columnar import arrow_blocks, parquet_blocks
from bayeslin._io.copies import Copies
from bayeslin._io.delimited import text_blocks
from bayeslin._io.folders import COLUMNAR, WORKBOOKS, File
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks, read_now
from bayeslin._io.totals import refusing_totals
from bayeslin._io.workbooks import sheet_blocks
from bayeslin._persist.atomic import naming_errors

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_DAMAGE = (pa.ArrowException, OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class FileReader:
    """One pass over files, which may be given all at once or a few at a time."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._copies = Copies(partial(_read, request=request))

    def blocks(self, files: Sequence[File]) -> RowBlocks:
        request = self._request
        key_column = cache(partial(_key_column, files, request))
        for index, file in enumerate(files):
            request.files.append(file.path)
            with closing(_read(file, request)) as blocks:
                if request.is_training:
                    again = partial(_read, file, request) if os.path.isfile(file.path) else None
                    blocks = self._copies.refusing(file, refusing_totals(blocks, again))
                for block in blocks:
                    yield (
                        _with_keys(block, file, index, key_column, request) if file.keys else block
                    )


def _read(file: File, request: Request) -> RowBlocks:
    with naming_errors(file.path), open(file.path, "rb") as stream:
        try:
            yield from _blocks_of(file, stream, request)
        except (*_DAMAGE, ValueError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            _check_unchanged(file, request)
            if not isinstance(error, _DAMAGE):
                raise
            is_unsupported = isinstance(error, NotImplementedError) or "Not yet impl" in str(error)
            problem = "cannot be read by pyarrow" if is_unsupported else "is damaged or cut short"
            raise ValueError(f"{file.path} {problem}: {error}") from None
    _check_unchanged(file, request)


def _blocks_of(file: File, stream: Any, request: Request) -> RowBlocks:
    start, suffix = stream.peek(), Path(file.path).suffix.lower()
    if start.startswith(b"PAR1\x15") or (start.startswith(b"PAR1") and suffix in COLUMNAR):
        return parquet_blocks(file, request)
    if start.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return arrow_blocks(file, stream, request)
    if suffix in COLUMNAR:
        raise ValueError(f"{file.path} is damaged, or is not a Parquet or Arrow file")
    if suffix in WORKBOOKS:
        return sheet_blocks(file, request)
    blocks = text_blocks(
        _unpacked(stream, file.path, suffix).read, file.path, request, list(file.keys)
    )
    return _with_progress(blocks, stream) if stream.seekable() else blocks


def _unpacked(stream: Any, path: str, suffix: str) -> Any:
    if suffix in _CODECS:
        return pa.CompressedInputStream(stream, _CODECS[suffix])
    if suffix == ".xz":
        return lzma.open(stream)
    if suffix != ".zip":
        return stream
    archive = zipfile.ZipFile(stream)
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MAC)", name)]
    tables = [name for name in names if name.lower().endswith((".csv", ".tsv"))] or names
    if len(tables) != 1:
        raise ValueError(f"{path} holds {len(tables)} files, not one. Unpack it first")
    try:
        return archive.open(tables[0])
    except RuntimeError as error:  # a password, or an unknown compression
        raise ValueError(f"{path} cannot be unpacked: {error}") from None


def _with_progress(blocks: RowBlocks, stream: Any) -> RowBlocks:
    """Measure the work of each block in the file's bytes, which may be compressed."""
    done = 0
    for block in blocks:
        before, done = done, stream.tell()
        yield block._replace(work=done - before)


def _check_unchanged(file: File, request: Request) -> None:
    """Raise if the file has changed. A reader would take one that is emptied to have ended."""
    if not os.path.isfile(file.path):
        return  # a pipe, or a file that was removed, which leaves an open one whole
    now = os.stat(file.path)
    is_same = (now.st_size, now.st_mtime_ns) == (file.size, file.stat.st_mtime_ns)
    has_grown = request.is_log and now.st_size > file.size
    if os.path.samestat(now, file.stat) and not (is_same or has_grown):
        raise ValueError(
            f"{file.path} changed during the scan. Scan it when it is complete"
        ) from None


def _key_text(file: File, key: str, request: Request) -> str:
    keys = dict(zip(request.respelt(list(file.keys)), file.keys.values(), strict=True))
    return "" if keys.get(key) == "__HIVE_DEFAULT_PARTITION__" else keys.get(key, "")


def _key_column(files: Sequence[File], request: Request, key: str) -> Values:
    """Return each file's value of a key. All the files together decide its kind."""
    texts = [_key_text(file, key, request) for file in files]
    levels, codes = np.unique(texts, return_inverse=True)
    values = Values(CATEGORY, codes, levels.tolist()).with_gaps(np.array(texts) == "")
    where = Where("the folder", lambda index: files[index].path)
    found = request.reader.read(key, values, where)
    if request.reader.kinds.get(key, CATEGORY) != CATEGORY or not any(texts):
        return found
    # Folders have a name of their own for a gap, so among text, NA is a level like any other.
    return request.reader.read(key, values._replace(is_declared=True), where)


def _with_keys(
    block: RowBlock, file: File, index: int, key_column: Any, request: Request
) -> RowBlock:
    keys = set(request.names).difference(block.names)
    rows = np.full(block.n_rows, index)
    added = read_now(filter(request.wants_values, keys), lambda key: key_column(key).take(rows))
    kept = {
        key: pa.repeat(_key_text(file, key, request), block.n_rows)
        for key in keys.intersection(request.verbatim)
    }
    return block._replace(
        names=request.names,
        column=lambda name: added(name) if name in keys else block.column(name),
        verbatim={**block.verbatim, **kept},
    )
