"""Reading Parquet and Arrow files."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from bayeslin._columns.frames import row_labels
from bayeslin._columns.series import from_arrow
from bayeslin._columns.values import Values
from bayeslin._io.folders import File
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks, block_rows, table_block
from bayeslin._io.totals import check_labels, has_label

_BUFFER_BYTES = 2**18  # for each column, in place of its whole row group
_SUMMARY_ROWS = 10_000  # a table with margins is made to be looked at, so it is short
_TEXT = (pa.string(), pa.large_string())
_WRAP = 2**64 // 1000  # the microseconds after which a count of nanoseconds wraps round
_FIRST_SOUND_INT96 = 23  # the version of Arrow


def _choose(file: File, schema: Any, request: Request) -> tuple[list[str], dict[str, int]]:
    """The file's names for the columns to read, and the place of each column among those."""
    names = schema.names
    places = request.choose(names, file.path, row_labels(names, schema), list(file.keys))
    return [names[j] for j in places.values()], {name: j for j, name in enumerate(places)}


def parquet_blocks(file: File, request: Request) -> RowBlocks:
    from pyarrow import parquet

    with pa.OSFile(file.path) as source:
        metadata = parquet.read_metadata(source)
        schema, n_rows = metadata.schema.to_arrow_schema(), metadata.num_rows
        columns, places = _choose(file, schema, request)
        # Parquet stores text as codes, so it need not be spelt out and then hashed. Asking for
        # codes also widens those of a categorical, whose row groups may have different levels.
        types = {name: schema.field(columns[j]).type for name, j in places.items()}
        text = {name for name, kind in types.items() if kind in _TEXT}
        coded = text.difference(request.verbatim).union(
            name for name, kind in types.items() if pa.types.is_dictionary(kind)
        )
        reader = parquet.ParquetFile(
            source,
            metadata=metadata,
            read_dictionary=_without_deltas({columns[places[name]] for name in coded}, metadata),
            pre_buffer=False,  # it would keep every row group that has been read
            buffer_size=_BUFFER_BYTES,
            coerce_int96_timestamp_unit="us",  # nanoseconds reach only from 1677 to 2262
            page_checksum_verification=True,
        )
        is_short = n_rows <= _SUMMARY_ROWS
        wanted = _with_index(columns, schema) if is_short else columns
        first, kept, wrapped = 0, [], _wrapped_columns(metadata)
        for batch in reader.iter_batches(block_rows(len(columns)), columns=wanted):
            chosen = _unwrapped(batch.select(columns), wrapped)
            block = table_block(chosen, places, file.path, first, request)
            yield _undeclared(block, text)._replace(work=file.size * len(batch) / n_rows)
            first += len(batch)
            if is_short:
                kept.append(batch.select(wanted))
    if columns and first != n_rows:
        raise ValueError(
            f"{file.path} is damaged or cut short: it has {first:,} of {n_rows:,} rows"
        )
    _check_labels(kept, places, file, request)


def _wrapped_columns(metadata: Any) -> set[str]:
    """Arrow used to write an INT96 before 1970 with a negative time of day, which reads as 2**64 ns
    too late.
    """
    writer = re.match(r"parquet-cpp\S* version (\d+)", metadata.created_by or "")
    if not writer or int(writer[1]) >= _FIRST_SOUND_INT96:
        return set()
    columns = map(metadata.schema.column, range(metadata.num_columns))
    return {column.path for column in columns if column.physical_type == "INT96"}


def _unwrapped(batch: Any, names: Collection[str]) -> Any:
    """Times from 1677 to 1969, which land between 2262 and 2554 and off the whole second."""
    for j, name in enumerate(batch.schema.names if names else ()):
        if name in names and pa.types.is_timestamp((times := batch.column(j)).type):
            ticks = times.cast(pa.int64()).fill_null(0).to_numpy()
            is_late = (ticks > _WRAP // 2) & (ticks <= _WRAP) & (ticks % 10**6 != 0)
            gaps = times.is_null().to_numpy(zero_copy_only=False)
            mended = pa.array(np.where(is_late, ticks - _WRAP, ticks), times.type, mask=gaps)
            batch = batch.set_column(j, batch.schema.field(j), mended)
    return batch


def _with_index(columns: list[str], schema: Any) -> list[str]:
    """pandas labels a margin in its index."""
    return list(dict.fromkeys([*columns, *row_labels(schema.names, schema)]))


def _check_labels(batches: list[Any], places: dict[str, int], file: File, request: Request) -> None:
    """`batches` are all the rows of a short file, or none."""
    labelled = {
        j for batch in batches for j, cells in enumerate(batch.columns) if _has_label(cells)
    }
    if labelled:
        table = pa.Table.from_batches(batches)
        text = (from_arrow(table.column(j), "") for j in sorted(labelled))
        check_labels(table_block(table, places, file.path, 0, request), text, request)


def _has_label(cells: Any) -> bool:
    text = cells.dictionary if pa.types.is_dictionary(cells.type) else cells
    return text.type in _TEXT and has_label(text.unique().drop_null().to_pylist())


def _without_deltas(columns: Collection[str], metadata: Any) -> list[str]:
    """pyarrow cannot give codes for text that is stored as differences."""
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    return [
        name
        for j in range(metadata.num_columns)
        if (name := metadata.schema.column(j).path) in columns
        and not any("DELTA" in way for group in groups for way in group.column(j).encodings)
    ]


def _undeclared(block: RowBlock, text_columns: Collection[str]) -> RowBlock:
    def column(name: str) -> Values:
        values = block.column(name)
        return values._replace(is_declared=False) if name in text_columns else values

    return block._replace(column=column)


def arrow_blocks(file: File, stream: Any, request: Request) -> RowBlocks:
    if stream.peek().startswith(b"ARROW1"):
        reader = pa.ipc.open_file(stream)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        reader = batches = pa.ipc.open_stream(stream)
    columns, places = _choose(file, reader.schema, request)
    first, left, step = 0, float(file.size), block_rows(len(columns))
    with_index, kept = _with_index(columns, reader.schema), []
    for batch in batches:
        is_short = first + len(batch) <= _SUMMARY_ROWS
        chosen = batch.select(with_index if is_short else columns)
        chosen.validate(full=True)  # Arrow trusts the offsets in a file
        for start in range(0, len(batch), step):
            block = table_block(
                chosen.slice(start, step), places, file.path, first + start, request
            )
            work = min(left, batch.nbytes * block.n_rows / len(batch))
            left -= work
            yield block._replace(work=work)
        first += len(batch)
        if is_short:
            kept.append(chosen)
    _check_labels(kept if first <= _SUMMARY_ROWS else [], places, file, request)
