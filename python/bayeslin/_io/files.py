"""Finding files, telling their formats apart, and reading Parquet and Arrow."""

import errno
import glob
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from bayeslin._columns.frame_rows import Where
from bayeslin._columns.frames import row_labels
from bayeslin._columns.values import Values
from bayeslin._io.cells import ColumnReader
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks, block_rows, table_block
from bayeslin._io.text import text_blocks

_TEXT = {".csv", ".tsv", ".tab", ".psv"}
_BINARY = {".parquet", ".parq", ".pq", ".arrow", ".arrows", ".feather", ".ipc"}
_NOTES = {".md", ".rst", ".json", ".yaml", ".yml", ".crc", ".log", ".pdf", ".html", ".npz", ".png"}


class File(NamedTuple):
    path: str
    size: int
    keys: dict[str, str]  # from folders named key=value


def find_files(source: Any) -> list[File]:
    """The file, the data files anywhere under the folder, or those that the glob matches."""
    path = os.path.expanduser(os.fsdecode(source))
    if os.path.exists(path) and not os.path.isdir(path):
        return [File(path, os.path.getsize(path), {})]
    if "://" in path:
        raise ValueError(f"{path} is not a local path. Pass a pyarrow dataset for remote files")
    if os.path.isdir(path):
        root, found = path, _data_files(path)
    else:
        fixed = path[: min(path.find(mark) % (len(path) + 1) for mark in "*?[")]
        root, found = os.path.dirname(fixed), []
        for match in sorted(glob.glob(path, recursive=True)):
            if os.path.isdir(match):
                found += _data_files(match)
            elif not any(map(_is_hidden, Path(os.path.relpath(match, root or ".")).parts)):
                found.append(match)
    if not found:
        problem = "No data files in" if os.path.isdir(path) else "No such file"
        raise FileNotFoundError(errno.ENOENT, problem, path)

    return [File(file, os.path.getsize(file), _keys(file, root)) for file in dict.fromkeys(found)]


def find_all_files(sources: Sequence[Any]) -> list[File]:
    """Keys count from the folder that the paths share, so a shell's expansion keeps them."""
    files = [file for source in sources for file in find_files(source)]
    if len(sources) == 1:
        return files
    folders = [os.path.dirname(os.path.abspath(file.path)) for file in files]
    if len({os.path.splitdrive(folder)[0] for folder in folders}) > 1:
        return files
    root = os.path.commonpath(folders)
    return [file._replace(keys=_keys(file.path, root) | file.keys) for file in files]


def _keys(file: str, root: str) -> dict[str, str]:
    folders = Path(os.path.relpath(file, root or ".")).parts[:-1]
    pairs = [folder.split("=", 1) for folder in folders if "=" in folder]
    return {unquote(key): unquote(value) for key, value in pairs}


def _is_hidden(name: str) -> bool:
    """Markers such as _SUCCESS, checksums, and the lock files of spreadsheets."""
    is_key = name.startswith("_") and "=" in name
    return not is_key and name.startswith((".", "_", "~$"))


def _data_files(root: str) -> list[str]:
    def fail(error: OSError) -> None:
        raise error

    found = []
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        for name in names:
            file = Path(folder, name)
            is_note = file.suffix.lower() in _NOTES or file.stem.upper() in ("README", "LICENSE")
            if not _is_hidden(name) and not is_note:
                found.append(str(file))
    return sorted(found)


def file_blocks(files: Sequence[File], request: Request) -> RowBlocks:
    partitions = _Partitions(files, request)
    for index, file in enumerate(files):
        if file.size == 0 and len(files) > 1 and os.path.isfile(file.path):
            continue  # writers leave an empty file for an empty partition
        with closing(_read(file, request)) as blocks:
            for block in blocks:
                yield partitions.added_to(block, index) if file.keys else block


def _read(file: File, request: Request) -> RowBlocks:
    with open(file.path, "rb") as stream:
        magic, suffix = stream.peek(8)[:8], Path(file.path).suffix.lower()
        try:
            if magic.startswith(b"PAR1") and suffix not in _TEXT:
                yield from _parquet_blocks(file, request)
            elif magic.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
                yield from _arrow_blocks(file, stream, magic, request)
            elif suffix in _BINARY:
                raise ValueError(f"{file.path} is damaged, or is not a Parquet or Arrow file")
            else:
                yield from text_blocks(stream, file.path, list(file.keys), request)
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise ValueError(f"{file.path} is damaged or cut short: {error}") from None


def _own_columns(file: File, schema: Any, request: Request) -> list[str]:
    own = set(schema.names)
    names = schema.names + [key for key in file.keys if key not in own]
    return [
        name for name in request.choose(names, file.path, row_labels(names, schema)) if name in own
    ]


def _parquet_blocks(file: File, request: Request) -> RowBlocks:
    from pyarrow import parquet

    metadata = parquet.read_metadata(file.path)
    schema = metadata.schema.to_arrow_schema()
    names = _own_columns(file, schema, request)
    # Parquet stores text as codes already, so it need not be spelt out and then hashed.
    coded = [
        name
        for name in names
        if schema.field(name).type in (pa.string(), pa.large_string())
        and name not in request.verbatim
    ]
    # Pre-buffering would keep every row group that has been read.
    with parquet.ParquetFile(
        file.path, metadata=metadata, read_dictionary=coded, pre_buffer=False, buffer_size=2**18
    ) as reader:
        first = 0
        for batch in reader.iter_batches(block_rows(len(names)), columns=names):
            block = _undeclared(table_block(batch, names, file.path, first, request), coded)
            yield block._replace(work=file.size * len(batch) / metadata.num_rows)
            first += len(batch)


def _undeclared(block: RowBlock, text_columns: list[str]) -> RowBlock:
    def column(name: str) -> Values:
        values = block.column(name)
        return values._replace(is_declared=False) if name in text_columns else values

    return block._replace(column=column)


def _arrow_blocks(file: File, stream: Any, magic: bytes, request: Request) -> RowBlocks:
    if magic.startswith(b"ARROW1"):
        reader = pa.ipc.open_file(stream)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        reader = batches = pa.ipc.open_stream(stream)
    names = _own_columns(file, reader.schema, request)
    first, left, step = 0, float(file.size), block_rows(len(names))
    for batch in batches:
        chosen = batch.select(names)
        chosen.validate(full=True)  # Arrow trusts the offsets in a file
        for start in range(0, len(batch), step):
            block = table_block(chosen.slice(start, step), names, file.path, first + start, request)
            work = min(left, batch.nbytes * block.n_rows / len(batch))
            left -= work
            yield block._replace(work=work)
        first += len(batch)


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
            reader = ColumnReader(key, self._request, ".")
            self._columns[key] = reader.read(cells.cast(pa.binary()), where)
        return self._columns[key]

    def added_to(self, block: RowBlock, index: int) -> RowBlock:
        request, table, added = self._request, block.table, {}
        keys = [key for key in self._files[index].keys if key in request.names]
        for key in (key for key in keys if key not in block.names):
            if request.wants_values(key):
                values = self._column(key)
                added[key] = values._replace(array=np.full(block.n_rows, values.array[index]))
            if key in request.verbatim:
                table = table.append_column(key, pa.repeat(self._text(key, index), block.n_rows))

        def column(name: str) -> Values:
            return added[name] if name in added else block.column(name)

        return block._replace(names=request.names, column=column, table=table)
