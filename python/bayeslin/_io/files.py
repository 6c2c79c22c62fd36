"""Reading files of any format in turn, with the columns that their folders stand for."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from bayeslin._columns.frame_rows import Where
from bayeslin._columns.values import Values
from bayeslin._io.cells import ColumnReader
from bayeslin._io.columnar import arrow_blocks, parquet_blocks
from bayeslin._io.delimited import text_blocks
from bayeslin._io.folders import File
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks

_TEXT = {".csv", ".tsv", ".tab", ".psv"}
_BINARY = {".parquet", ".parq", ".pq", ".arrow", ".arrows", ".feather", ".ipc"}


def file_blocks(files: Sequence[File], request: Request) -> RowBlocks:
    partitions = _Partitions(files, request)
    for index, file in enumerate(files):
        if file.size == 0 and len(files) > 1 and Path(file.path).is_file():
            continue  # writers leave an empty file for an empty partition
        with closing(_read(file, request)) as blocks:
            for block in blocks:
                yield partitions.added_to(block, index) if file.keys else block


def _read(file: File, request: Request) -> RowBlocks:
    with open(file.path, "rb") as stream:
        magic, suffix = stream.peek(), Path(file.path).suffix.lower()
        try:
            if magic.startswith(b"PAR1") and suffix not in _TEXT:
                yield from parquet_blocks(file, request)
            elif magic.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
                yield from arrow_blocks(file, stream, request)
            elif suffix in _BINARY:
                raise ValueError(f"{file.path} is damaged, or is not a Parquet or Arrow file")
            else:
                yield from text_blocks(stream, file.path, list(file.keys), request)
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise ValueError(f"{file.path} is damaged or cut short: {error}") from None


class _Partitions:
    """The columns that folders named key=value stand for. All files decide a key's type."""

    def __init__(self, files: Sequence[File], request: Request) -> None:
        self._files, self._request = files, request
        self._columns: dict[str, Values] = {}

    def _text(self, key: str, index: int) -> str:
        text = self._files[index].keys.get(key, "")
        return "" if text == "__HIVE_DEFAULT_PARTITION__" else text

    def _column(self, key: str) -> Values:
        if key not in self._columns:
            cells = pa.array([self._text(key, index) for index in range(len(self._files))])
            where = Where("the folder", lambda index: self._files[index].path)
            self._columns[key] = ColumnReader(key, self._request, ".").read(cells, where)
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
