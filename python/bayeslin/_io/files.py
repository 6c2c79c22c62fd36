"""Reading files of any format in turn, with the columns that their folders stand for."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bayeslin._columns.frame_rows import Where
from bayeslin._columns.values import Values
from bayeslin._io.cells import ColumnReader
from bayeslin._io.columnar import arrow_blocks, parquet_blocks
from bayeslin._io.copies import DistinctFiles
from bayeslin._io.delimited import text_blocks
from bayeslin._io.folders import File, find_files, versioned_table
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks
from bayeslin._persist.atomic import naming_errors

_TEXT = {".csv", ".tsv", ".tab", ".psv"}
_BINARY = {".parquet", ".parq", ".pq", ".arrow", ".arrows", ".feather", ".ipc"}


class FileReader:
    """One pass over files, which are listed at once or else `arrive` one by one."""

    def __init__(self, request: Request, *, arrive: bool) -> None:
        self._request, self._arrive = request, arrive
        self._distinct = DistinctFiles(request, arrive=arrive)

    def find(self, sources: Sequence[Any]) -> list[File]:
        files = find_files(sources)
        # The table's own library may have listed these, or else a shell.
        are_listed = self._arrive or len(sources) > 1
        if are_listed and (problem := versioned_table(file.path for file in files)):
            self._request.warn_once("table", problem)
        # Writers leave an empty file for an empty partition.
        filled = [file for file in files if file.size or not os.path.isfile(file.path)]
        return self._distinct.new(filled if len(files) > 1 else files)

    def blocks(self, files: Sequence[File]) -> RowBlocks:
        partitions = _Partitions(files, self._request)
        for index, file in enumerate(files):
            self._request.files.append(file.path)
            with closing(_read(file, self._request)) as blocks:
                for block in blocks:
                    yield partitions.added_to(block, index) if file.keys else block


def _read(file: File, request: Request) -> RowBlocks:
    with naming_errors(file.path), open(file.path, "rb") as stream:
        magic, suffix, may_grow = stream.peek(), Path(file.path).suffix.lower(), False
        try:
            if magic.startswith(b"PAR1") and suffix not in _TEXT:
                yield from parquet_blocks(file, request)
            elif magic.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
                yield from arrow_blocks(file, stream, request)
            elif suffix in _BINARY:
                raise ValueError(f"{file.path} is damaged, or is not a Parquet or Arrow file")
            else:
                may_grow = True
                yield from text_blocks(stream, file.path, list(file.keys), request)
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            _check_unchanged(file, request, may_grow=may_grow)
            is_unsupported = isinstance(error, NotImplementedError) or "Not yet impl" in str(error)
            problem = "cannot be read by pyarrow" if is_unsupported else "is damaged or cut short"
            raise ValueError(f"{file.path} {problem}: {error}") from None
        except ValueError:
            _check_unchanged(file, request, may_grow=may_grow)
            raise
    _check_unchanged(file, request, may_grow=may_grow)


def _check_unchanged(file: File, request: Request, *, may_grow: bool) -> None:
    """Readers take a file that is emptied under them to have ended. A log may gain lines."""
    if not os.path.isfile(file.path):
        return  # a pipe, or a file that was removed, which leaves an open one whole
    now = os.stat(file.path)
    is_same = (now.st_size, now.st_mtime_ns) == (file.size, file.stat.st_mtime_ns)
    if is_same or not os.path.samestat(now, file.stat):
        return
    if not (may_grow and now.st_size > file.size):
        raise ValueError(
            f"{file.path} changed during the scan. Scan it when it is complete"
        ) from None
    request.warn_once(
        "growth",
        f"{file.path} grew during the scan, so some rows may be missing or cut short. Scan it "
        "when it is complete",
    )


class _Partitions:
    """The columns that folders named key=value stand for. All files decide a key's type."""

    def __init__(self, files: Sequence[File], request: Request) -> None:
        self._files, self._request = files, request
        self._columns: dict[str, Values] = {}

    def _text(self, key: str, index: int) -> str:
        keys = self._files[index].keys
        text = dict(zip(self._request.respelt(list(keys)), keys.values(), strict=True)).get(key, "")
        return "" if text == "__HIVE_DEFAULT_PARTITION__" else text

    def _column(self, key: str) -> Values:
        if key not in self._columns:
            cells = pa.array([self._text(key, index) for index in range(len(self._files))])
            where = Where("the folder", lambda index: self._files[index].path)
            reader = ColumnReader(key, self._request, ".", is_key=True)
            self._columns[key] = reader.read(cells, where)
        return self._columns[key]

    def added_to(self, block: RowBlock, index: int) -> RowBlock:
        request, kept, added = self._request, dict(block.verbatim), {}
        for key in set(request.names).difference(block.names):
            if request.wants_values(key):
                values = self._column(key)
                added[key] = values._replace(array=np.full(block.n_rows, values.array[index]))
            if key in request.verbatim:
                kept[key] = pa.repeat(self._text(key, index), block.n_rows)

        def column(name: str) -> Values:
            return added[name] if name in added else block.column(name)

        return block._replace(names=request.names, column=column, verbatim=kept)
