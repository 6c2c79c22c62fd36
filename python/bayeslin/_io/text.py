"""Reading delimited text a chunk at a time. pyarrow parses, and errors name lines."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import csv

from bayeslin._base.messages import Message, Option
from bayeslin._columns.frame_rows import Where
from bayeslin._columns.schema import NUMBER
from bayeslin._io.cells import ColumnReader, as_strings, gap_spellings
from bayeslin._io.layout import Layout, find_layout
from bayeslin._io.records import Chunk, Record, chunks, open_text, records
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock

_TOTAL = re.compile(rb'(?i)[ "]*((?:grand )?totals?|sum):?[ "]*(.)')


def text_blocks(raw: Any, path: str, keys: list[str], request: Request) -> Iterator[RowBlock]:
    """`keys` are columns that the caller adds, unless the file has them."""
    with open_text(raw, path, request.text.encoding) as text:
        layout = find_layout(text.head, path, set(request.names) - set(keys), request.text)
        offered = layout.names + [key for key in keys if key not in layout.names]
        names = [name for name in request.choose(offered, path) if name in layout.names]
        parser, done, last = _Parser(path, layout, names, request), 0, None
        for chunk in chunks(text, layout.delimiter, layout.start, layout.line):
            if chunk.data and not chunk.data.isspace():
                place = raw.tell() if raw.seekable() else done + len(chunk.data)
                yield parser.block(chunk, place - done)
                done, last = place, chunk
        if last:
            _refuse_total_row(last, layout, path)


def _refuse_total_row(chunk: Chunk, layout: Layout, path: str) -> None:
    """A spreadsheet's last row may be the sum of the others, and would pass for a level."""
    tail = chunk.data[-(2**16) :].rstrip()
    found = _TOTAL.match(tail[tail.rfind(b"\n") + 1 :])
    if found and found[2] == layout.delimiter and chunk.data.count(found[0]) == 1:
        line = chunk.line + chunk.data.rstrip().count(b"\n")
        raise ValueError(
            f"{path} ends with {found[1].decode()!r} at line {line}, which seems to sum the other "
            "rows. Remove that line, or move it up if it is a row like any other"
        )


class _Parser:
    def __init__(self, path: str, layout: Layout, names: list[str], request: Request) -> None:
        self._path, self._layout, self._names, self._request = path, layout, names, request
        self._decimal = request.text.decimal or layout.decimal or "."
        # Semicolons are the sign of a locale that may write a thousand as 1.000.
        doubts_point = layout.delimiter == b";" and len(layout.names) > 1
        self._readers = {
            name: ColumnReader(name, request, layout.decimal, doubts_point=doubts_point)
            for name in names
            if request.wants_values(name)
        }
        # The parser knows columns by position, since names may be empty or repeated.
        places = {name: str(j) for j, name in enumerate(layout.names)}
        self._places = [places[name] for name in names]

    def block(self, chunk: Chunk, work: int) -> RowBlock:
        delimiter, names = self._layout.delimiter, self._layout.names

        def record(row: int) -> Record:
            return next(islice(records(chunk.data, delimiter, chunk.line), row, None))

        def cell(row: int, name: str) -> str:
            return record(row).cells(delimiter)[names.index(name)] if name in names else ""

        where = Where(self._path, lambda row: f"line {record(row).line}")
        table = self._parse(chunk)
        cells = {
            name: table.column(place).combine_chunks()
            for name, place in zip(self._names, self._places, strict=True)
        }
        values = {name: reader.read(cells[name], where) for name, reader in self._readers.items()}
        verbatim = {
            name: as_strings(cells[name]) for name in self._request.verbatim if name in cells
        }
        kept = pa.table({"": pa.nulls(len(table))} | verbatim) if self._request.verbatim else None
        return RowBlock(self._names, len(table), values.__getitem__, where, work, kept, cell)

    def _parse(self, chunk: Chunk) -> Any:
        """Typed columns if the chunk is clean. Otherwise bytes, for the readers to look into."""
        direct = [
            pa.binary()
            if name in self._request.verbatim
            else self._readers[name].direct_type(self._decimal)
            for name in self._names
        ]
        try:
            return self._read_csv(chunk, direct, 2**20)
        except pa.ArrowInvalid:
            pass
        try:
            return self._read_csv(chunk, [pa.binary()] * len(direct), len(chunk.data) + 1)
        except pa.ArrowInvalid as error:
            self._refuse_ragged_row(chunk)
            raise ValueError(f"{self._path} cannot be parsed: {error}") from None

    def _read_csv(self, chunk: Chunk, types: list[Any], block_size: int) -> Any:
        columns = [str(j) for j in range(len(self._layout.names))]
        return csv.read_csv(
            pa.BufferReader(chunk.data),
            csv.ReadOptions(column_names=columns, block_size=block_size),
            csv.ParseOptions(
                delimiter=self._layout.delimiter.decode(),
                newlines_in_values=chunk.has_quoted_newline,
            ),
            csv.ConvertOptions(
                column_types=dict(zip(self._places, types, strict=True)),
                include_columns=self._places,
                null_values=gap_spellings(self._request, NUMBER),
                decimal_point=self._decimal,
            ),
        )

    def _refuse_ragged_row(self, chunk: Chunk) -> None:
        delimiter, width = self._layout.delimiter, len(self._layout.names)
        for record in records(chunk.data, delimiter, chunk.line):
            if (count := len(record.cells(delimiter))) == width:
                continue
            if count > width:
                cause = f"A cell that holds {delimiter.decode()!r} must be in quotes"
            elif record.end == len(chunk.data):
                cause = "The file seems to be cut short"
            else:
                cause = "Complete the line or remove it"
            raise ValueError(
                Message(
                    f"{self._path} has {count} cell{'s' * (count != 1)} at line {record.line}, "
                    f"but its header at line {self._layout.line} has {width}. {cause}. If the "
                    "header was misread, set ",
                    Option("delimiter"),
                    " or ",
                    Option("skip_rows"),
                )
            ) from None
