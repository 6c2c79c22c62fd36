"""Reading Parquet and Arrow files."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from bayeslin._columns.frames import index_columns
from bayeslin._io.folders import File
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlocks, block_rows, table_block

_BUFFER_BYTES = 2**18  # for each column, in place of its whole row group
_TEXT = (pa.string(), pa.large_string())
_NANOSECOND_RANGE = 2**63 // 1000  # in microseconds, on each side of 1970
_FIRST_SOUND_INT96 = 23  # the version of Arrow


def _choose(file: File, schema: Any, request: Request) -> tuple[list[str], dict[str, int]]:
    """Return the file's names for the columns to read, and each column's place among those."""
    names = schema.names
    places = request.choose(names, file.path, index_columns(names, schema), list(file.keys))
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
        text = {name for name, kind in types.items() if kind in _TEXT}.difference(request.verbatim)
        coded = text.union(name for name, kind in types.items() if pa.types.is_dictionary(kind))
        ordered = {name for name, kind in types.items() if getattr(kind, "ordered", False)}
        as_codes = _without_deltas({columns[places[name]] for name in coded}, metadata)

        def batches(int96_unit: str) -> Iterator[Any]:
            reader = parquet.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=as_codes,
                pre_buffer=False,  # it would keep every row group that has been read
                buffer_size=_BUFFER_BYTES,
                coerce_int96_timestamp_unit=int96_unit,
                page_checksum_verification=True,
            )
            found = reader.iter_batches(block_rows(len(columns)), columns=columns)
            return (batch.select(columns) for batch in found)

        first = 0
        for batch in _with_exact_times(batches, columns, metadata):
            block = table_block(batch, places, file.path, first, request, text, ordered)
            yield block._replace(work=file.size * len(batch) / n_rows)
            first += len(batch)
    if columns and first != n_rows:
        raise ValueError(
            f"{file.path} is damaged or cut short: it has {first:,} of {n_rows:,} rows"
        )


def _with_exact_times(batches: Any, columns: list[str], metadata: Any) -> Iterator[Any]:
    """Read INT96 times in nanoseconds, which reach from 1677 to 2262, or else in microseconds."""
    stored = map(metadata.schema.column, range(metadata.num_columns))
    int96 = {column.path for column in stored if column.physical_type == "INT96"}
    if int96.isdisjoint(columns):
        yield from batches("us")
        return
    writer = re.match(r"parquet-cpp\S* version (\d+)", metadata.created_by or "")
    for coarse, fine in zip(batches("us"), batches("ns"), strict=True):
        for j in (j for j, name in enumerate(columns) if name in int96):
            ticks = coarse.column(j).cast(pa.int64()).fill_null(0).to_numpy()
            if writer and int(writer[1]) < _FIRST_SOUND_INT96:
                # Before 1970 it wrote a negative time of day, which reads as 2**64 ns too late.
                is_late = (
                    (ticks > _NANOSECOND_RANGE) & (ticks <= 2**64 // 1000) & (ticks % 10**6 != 0)
                )
                ticks = np.where(is_late, ticks - 2**64 // 1000, ticks)
            if (np.abs(ticks) >= _NANOSECOND_RANGE).any():
                gaps = coarse.column(j).is_null().to_numpy(zero_copy_only=False)
                times = pa.array(ticks, coarse.column(j).type, mask=gaps)
                fine = fine.set_column(j, coarse.schema.field(j), times)
        yield fine


def _without_deltas(columns: Collection[str], metadata: Any) -> list[str]:
    """Return the columns that are not delta-encoded, as pyarrow has codes only for those."""
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    return [
        name
        for j in range(metadata.num_columns)
        if (name := metadata.schema.column(j).path) in columns
        and not any("DELTA" in way for group in groups for way in group.column(j).encodings)
    ]


def arrow_blocks(file: File, stream: Any, request: Request) -> RowBlocks:
    if stream.peek().startswith(b"ARROW1"):
        reader = pa.ipc.open_file(stream)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        reader = batches = pa.ipc.open_stream(stream)
    columns, places = _choose(file, reader.schema, request)
    first, left, step = 0, float(file.size), block_rows(len(columns))
    for batch in batches:
        chosen = batch.select(columns)
        chosen.validate(full=True)  # Arrow trusts the offsets in a file
        for start in range(0, len(batch), step):
            block = table_block(
                chosen.slice(start, step), places, file.path, first + start, request
            )
            work = min(left, batch.nbytes * block.n_rows / len(batch))
            left -= work
            yield block._replace(work=work)
        first += len(batch)
