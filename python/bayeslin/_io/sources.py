"""Frames, Arrow streams, files and iterables of them, as blocks of rows."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayeslin._base.errors import import_extra
from bayeslin._base.libraries import frame_kind, is_a
from bayeslin._columns.frames import as_frame, is_table, library_of, row_labels
from bayeslin._io.folders import is_leftover
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks, block_rows, table_block
from bayeslin._io.spark_frames import SparkFrame, is_spark_frame
from bayeslin._io.spread import DaskFrame, Fresh, SpreadFrame

if TYPE_CHECKING:
    from bayeslin._io.files import FileReader

_NAME = "the source"
_QUIET_SECONDS = 2  # a shorter scan needs no progress bar
_USUAL_COLUMNS = 16  # for a cursor, whose batches are sized before its columns are known


class Source(NamedTuple):
    blocks: RowBlocks
    size: float | None  # the total of the blocks' work, if it is known
    unit: str


@contextmanager
def read_blocks(
    source: object, request: Request, progress: bool | None
) -> Iterator[Iterator[RowBlock]]:
    """The blocks of `source`, none of them empty. Files and the progress bar close on exit."""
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
def _progress_bar(source: Source, progress: bool | None) -> Iterator[Any]:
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
    if isinstance(source, Iterator) or hasattr(kind, "read_next_batch"):
        return False
    # Frames and DuckDB's relations have a length, unlike its cursors and bare Arrow streams.
    is_query = hasattr(kind, "collect_batches") or hasattr(kind, "scanner")
    return is_query or is_spark_frame(source) or isinstance(source, Sized | Iterable)


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _file_reader(request: Request, *, arrive: bool) -> "FileReader":
    import_extra("pyarrow", "io")
    from bayeslin._io.files import FileReader

    return FileReader(request, arrive=arrive)


def _open(source: Any, request: Request) -> Source:
    is_paths = isinstance(source, list | tuple) and source and all(map(_is_path, source))
    if _is_path(source) or is_paths:
        reader = _file_reader(request, arrive=False)
        files = reader.find(source if is_paths else [source])
        return Source(reader.blocks(files), sum(file.size for file in files) or None, "B")
    if is_table(source):
        return Source(_table_blocks(source, request, 0), len(source), " rows")
    return Source(_stream_blocks(*_tables_of(source, request), request), None, " rows")


def spread_frame(source: object, request: Request) -> SpreadFrame | None:
    """The columns in use, if `source` is a Dask or Spark frame."""
    if is_a(source, "dask.dataframe", "DataFrame"):
        return DaskFrame(source, request)
    return SparkFrame(source, request) if is_spark_frame(source) else None


def _tables_of(source: Any, request: Request) -> tuple[Iterable[Any], bool]:
    """The frames in `source`, and whether it might overwrite one to make the next."""
    if isinstance(source, Fresh):
        return source.tables, False
    if frame := spread_frame(source, request):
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
        places = request.choose(names, _NAME, row_labels(names))
        return source.select([names[j] for j in places.values()]).collect_batches(), False
    if library == "pyarrow" and hasattr(source, "scanner"):
        names = source.schema.names
        places = request.choose(names, _NAME, row_labels(names, source.schema))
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
            "source must be a path, a frame, an Arrow stream or an iterable of frames, not "
            f"{type(source).__name__}. For an array or a sparse matrix, use an estimator's fit, or "
            "Moments.update"
        )
    return source, not isinstance(source, list | tuple)


def _stream_blocks(tables: Iterable[Any], may_reuse: bool, request: Request) -> RowBlocks:
    first, reader = 0, None
    for table in tables:
        if _is_path(table):
            reader = reader or _file_reader(request, arrive=True)
            blocks = reader.blocks([] if is_leftover(table) else reader.find([table]))
            yield from (block._replace(work=block.n_rows) for block in blocks)
            continue
        if not is_table(table):
            raise TypeError(f"source must yield frames or paths, not {type(table).__name__}")
        for block in _table_blocks(table, request, first):
            yield _copied(block) if may_reuse else block
        first += len(table)


def _copied(block: RowBlock) -> RowBlock:
    """A block is still in use while the next is made."""
    columns = {name: block.column(name) for name in block.names}
    copies = {name: values._replace(array=values.array.copy()) for name, values in columns.items()}
    return block._replace(column=copies.__getitem__)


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
