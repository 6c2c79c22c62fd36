"""Frames, Arrow streams, cursors, files and iterables of them, as blocks of rows."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayeslin._base.errors import import_extra
from bayeslin._base.libraries import frame_kind, is_a
from bayeslin._columns.frames import as_frame, index_columns, is_table, library_of
from bayeslin._columns.values import Values
from bayeslin._io.folders import find_files, is_leftover
from bayeslin._io.objects import cursor_blocks
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks, block_rows, read_now, table_block
from bayeslin._io.spark_frames import SparkFrame, is_spark_frame
from bayeslin._io.spread import DaskFrame, Fresh, SpreadFrame

if TYPE_CHECKING:
    from bayeslin._io.files import FileReader

_NAME = "the source"
_QUIET_SECONDS = 2  # a shorter scan needs no progress bar
_USUAL_COLUMNS = 16  # for a cursor, whose batches are sized before its columns are known


class _Opened(NamedTuple):
    blocks: RowBlocks
    size: float | None  # the total of the blocks' work, if it is known
    unit: str


@contextmanager
def read_blocks(
    source: object, request: Request, progress: bool | None
) -> Iterator[Iterator[RowBlock]]:
    """Give the blocks of `source`, none of them empty. Files and the progress bar close on exit."""
    request.files = []

    def blocks() -> RowBlocks:
        opened = _open(source, request)
        with closing(opened.blocks), _progress_bar(opened, progress) as bar:
            for block in opened.blocks:
                if block.n_rows:
                    yield block
                if bar is not None:
                    bar.update(block.work)

    with closing(blocks()) as result:
        yield result


@contextmanager
def _progress_bar(source: _Opened, progress: bool | None) -> Iterator[Any]:
    from importlib.util import find_spec

    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not (progress or (progress is None and on_terminal and find_spec("tqdm"))):
        yield None
        return
    with import_extra("tqdm", "io").tqdm(
        total=source.size,
        unit=source.unit,
        unit_scale=True,
        delay=0 if progress else _QUIET_SECONDS,
        leave=bool(progress),
    ) as bar:
        yield bar


def can_repeat(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        path = os.path.expanduser(os.fsdecode(source))
        # On macOS, to open one of these again is to share its place in the file.
        is_descriptor = path.startswith(("/dev/stdin", "/dev/fd/"))
        is_pipe = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
        return not (is_descriptor or is_pipe)
    if isinstance(source, list | tuple):
        return all(map(can_repeat, source))
    kind = type(source)
    if isinstance(source, Iterator) or hasattr(kind, "read_next_batch") or _is_cursor(source):
        return False
    # Frames and DuckDB's relations have a length, unlike its cursors and bare Arrow streams.
    is_query = hasattr(kind, "collect_batches") or hasattr(kind, "scanner")
    return is_query or is_spark_frame(source) or isinstance(source, Sized | Iterable)


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_cursor(source: object) -> bool:
    """DuckDB's cursors and relations are left out, because they give Arrow batches."""
    return hasattr(type(source), "fetchmany") and library_of(source) != "duckdb"


def _file_reader(request: Request) -> "FileReader":
    import_extra("pyarrow", "io")
    from bayeslin._io.files import FileReader

    return FileReader(request)


def _open(source: Any, request: Request) -> _Opened:
    is_paths = isinstance(source, list | tuple) and source and all(map(_is_path, source))
    if _is_path(source) or is_paths:
        reader = _file_reader(request)
        files = find_files(source if is_paths else [source])
        return _Opened(reader.blocks(files), sum(file.size for file in files) or None, "B")
    if is_table(source):
        return _Opened(_table_blocks(source, request, 0), len(source), " rows")
    if _is_cursor(source):
        return _Opened(cursor_blocks(source, _NAME, request), None, " rows")
    return _Opened(_stream_blocks(*_tables_of(source, request), request), None, " rows")


def spread_frame(source: object, request: Request) -> SpreadFrame | None:
    """Return the columns in use, if `source` is a Dask or Spark frame."""
    if is_a(source, "dask.dataframe", "DataFrame"):
        return DaskFrame(source, request)
    return SparkFrame(source, request) if is_spark_frame(source) else None


def _tables_of(source: Any, request: Request) -> tuple[Iterable[Any], bool]:
    """Return the frames in `source`, and whether it might overwrite one to make the next."""
    if isinstance(source, Fresh):
        return source.tables, False
    if frame := spread_frame(source, request):
        frame.settle_text(request)
        return frame.tables(), False
    library = library_of(source)
    if library == "dask":
        raise TypeError("source is a Dask collection, but no frame: use bayeslin.dask.moments")
    if library == "pyspark" and hasattr(source, "to_spark"):
        raise TypeError("source is a pandas-on-Spark frame: pass its to_spark()")
    if frame_kind(source) == "lazy polars":
        if not hasattr(source, "collect_batches"):
            raise TypeError("a LazyFrame needs polars 1.34 or later. Pass source.collect() instead")
        names = source.collect_schema().names()
        places = request.choose(names, _NAME, index_columns(names))
        chosen = sys.modules["polars"].nth(list(places.values()))  # a name might pass for a pattern
        return source.select(chosen).collect_batches(), False
    if library == "pyarrow" and hasattr(source, "scanner"):
        names = source.schema.names
        places = request.choose(names, _NAME, index_columns(names, source.schema))
        names = [names[j] for j in places.values()]
        return source.to_batches(columns=names, batch_readahead=2, fragment_readahead=1), False
    if library == "pyarrow" and hasattr(source, "to_reader"):
        return source.to_reader(), False
    if library == "duckdb" and not hasattr(type(source), "__arrow_c_stream__"):
        reader = getattr(source, "to_arrow_reader", None) or source.fetch_record_batch
        return reader(block_rows(_USUAL_COLUMNS)), False
    if hasattr(source, "__arrow_c_stream__") and not hasattr(source, "dtype"):
        return import_extra("pyarrow", "io").RecordBatchReader.from_stream(source), False
    is_array = isinstance(source, np.ndarray | Mapping | bytes) or hasattr(source, "read")
    if is_array or hasattr(source, "nnz") or not isinstance(source, Iterable):
        raise TypeError(
            "source must be a path, a frame, an Arrow stream, a cursor or an iterable of frames, "
            f"not {type(source).__name__}. For an array or a sparse matrix, use an estimator's "
            "fit, or Moments.update"
        )
    return source, not isinstance(source, list | tuple)


def _stream_blocks(tables: Iterable[Any], may_reuse: bool, request: Request) -> RowBlocks:
    first, reader = 0, None
    for table in tables:
        if _is_path(table):
            reader = reader or _file_reader(request)
            blocks = reader.blocks([] if is_leftover(table) else find_files([table]))
            yield from (block._replace(work=block.n_rows) for block in blocks)
            continue
        if not is_table(table):
            raise TypeError(f"source must yield frames or paths, not {type(table).__name__}")
        for block in _table_blocks(table, request, first):
            yield _copied(block) if may_reuse else block
        first += len(table)


def _copied(block: RowBlock) -> RowBlock:
    """Copy a block, which is still in use while its source makes the next table."""

    def copy(name: str) -> Values:
        values = block.column(name)
        return values._replace(array=values.array.copy())

    return block._replace(column=read_now(block.names, copy))


def _table_blocks(table: Any, request: Request, first: int) -> RowBlocks:
    if not (frame := as_frame(table, _NAME)):
        if len(table) == 0:
            return
        raise ValueError("the columns of the source have no names. For arrays, use Moments.update")
    places = request.choose(frame.names, _NAME, frame.labels)
    step = block_rows(len(places))
    for start in range(0, frame.n_rows, step):
        is_pandas = frame_kind(table) == "pandas"
        part = table.iloc[start : start + step] if is_pandas else table.slice(start, step)
        yield table_block(part, places, _NAME, first + start, request)
