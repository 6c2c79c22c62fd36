"""Reading Parquet and Arrow files."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa

from bayeslin._columns.frames import row_labels
from bayeslin._columns.values import Values
from bayeslin._io.folders import File
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks, block_rows, table_block

_BUFFER_BYTES = 2**18  # for each column, in place of its whole row group


def _choose(file: File, schema: Any, request: Request) -> tuple[list[str], dict[str, int]]:
    """The file's names for the columns to read, and the place of each column among those."""
    names = schema.names
    places = request.choose(names, file.path, row_labels(names, schema), list(file.keys))
    return [names[j] for j in places.values()], {name: j for j, name in enumerate(places)}


def parquet_blocks(file: File, request: Request) -> RowBlocks:
    from pyarrow import parquet

    metadata = parquet.read_metadata(file.path)
    schema = metadata.schema.to_arrow_schema()
    columns, places = _choose(file, schema, request)
    # Parquet stores text as codes already, so it need not be spelt out and then hashed.
    coded = {
        name: columns[j]
        for name, j in places.items()
        if schema.field(columns[j]).type in (pa.string(), pa.large_string())
        and name not in request.verbatim
    }
    with parquet.ParquetFile(
        file.path,
        metadata=metadata,
        read_dictionary=list(coded.values()),
        pre_buffer=False,  # it would keep every row group that has been read
        buffer_size=_BUFFER_BYTES,
    ) as reader:
        first = 0
        for batch in reader.iter_batches(block_rows(len(columns)), columns=columns):
            block = table_block(batch.select(columns), places, file.path, first, request)
            yield _undeclared(block, coded)._replace(
                work=file.size * len(batch) / metadata.num_rows
            )
            first += len(batch)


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
