"""Reading delimited text a passage at a time. pyarrow parses, and errors name lines."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bayeslin._base.messages import Message, Option
from bayeslin._columns.frame_rows import Where
from bayeslin._columns.schema import NUMBER
from bayeslin._io.cells import ColumnReader, gap_spellings
from bayeslin._io.decoding import first_guess, is_utf8, open_text
from bayeslin._io.layout import Layout, find_layout, read_head
from bayeslin._io.records import Passage, Record, is_blank, passages, records
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks

_THREAD_BYTES = 2**20  # what one of pyarrow's threads parses at a time; a record must fit in it
_TOTAL = re.compile(rb'(?i)[ "]*((?:grand )?totals?|sum):?[ "]*(.)')


def text_blocks(raw: Any, path: str, keys: Sequence[str], request: Request) -> RowBlocks:
    """`keys` are columns that the caller adds, unless the file has them."""
    with open_text(raw, path, request.text.encoding) as read:
        head = read_head(read)
        layout = find_layout(head, path, set(request.names) - set(keys), request.text)
        if not is_utf8(title := head[: layout.start]):
            _warn_of_encoding(title, path, request)
        parser, done = _Parser(path, layout, keys, request), 0
        passage = None
        line = 1 + title.count(layout.dialect.line_end)
        for passage in passages(head[layout.start :], read, layout.dialect, line, path):
            if not passage.is_unicode:
                _warn_of_encoding(passage.raw, path, request)
            place = raw.tell() if raw.seekable() else done + len(passage.raw)
            yield parser.block(passage, place - done)
            done = place
        if passage:
            _refuse_total_row(passage, layout, path)


def _refuse_total_row(passage: Passage, layout: Layout, path: str) -> None:
    """A spreadsheet's last row may be the sum of the others, and would pass for a level."""
    text = passage.standard
    found = _TOTAL.match(text[-(2**16) :].rstrip().splitlines()[-1])
    if found and found[2].decode() == layout.dialect.delimiter and text.count(found[0]) == 1:
        *_, last = (
            row for row in records(passage.raw, layout.dialect, passage.line) if not is_blank(row)
        )
        raise ValueError(
            f"{path} ends with {found[1].decode()!r} at line {last.line}, which seems to sum the "
            "other rows. Remove that line, or move it up if it is a row like any other"
        )


def _warn_of_encoding(data: bytes, path: str, request: Request) -> None:
    request.warn_once(
        "encoding",
        f"{path} is not Unicode, so it was read as Windows-1252, which gives "
        f"{first_guess(data)!r}. Set ",
        Option("encoding"),
        " to 'cp1252' if that is right, or else to the file's own, such as 'cp1251'",
    )


class _Parser:
    def __init__(self, path: str, layout: Layout, keys: Sequence[str], request: Request) -> None:
        self._path, self._layout, self._request = path, layout, request
        self._decimal = request.text.decimal or layout.decimal or "."
        # The parser knows columns by position, since names may be empty or repeated.
        self._places = request.choose(layout.names, path, keys=keys)
        # Semicolons are the sign of a locale that may write a thousand as 1.000.
        doubts_point = layout.dialect.delimiter == ";" and len(layout.names) > 1
        self._readers = {
            name: ColumnReader(name, request, layout.decimal, doubts_point=doubts_point)
            for name in self._places
            if request.wants_values(name)
        }

    def block(self, passage: Passage, work: int) -> RowBlock:
        def record(row: int) -> Record:
            return next(islice(self._rows(passage), row, None))

        def cell(row: int, name: str) -> str:
            return record(row).cells[self._places[name]].strip() if name in self._places else ""

        where = Where(self._path, lambda row: f"line {record(row).line}")
        table = self._parse(passage)
        cells = {name: table.column(str(j)).combine_chunks() for name, j in self._places.items()}
        values = {name: reader.read(cells[name], where) for name, reader in self._readers.items()}
        kept = {name: cells[name] for name in self._request.verbatim if name in cells}
        names = list(self._places)
        return RowBlock(names, len(table), values.__getitem__, where, work, kept, cell)

    def _rows(self, passage: Passage) -> Iterator[Record]:
        found = records(passage.raw, self._layout.dialect, passage.line)
        return (record for record in found if not is_blank(record))

    def _parse(self, passage: Passage) -> Any:
        """Typed columns if the passage is clean. Otherwise text, for the readers to look into."""
        as_text = {str(j): pa.string() for j in self._places.values()}
        typed = {
            str(self._places[name]): reader.direct_type(self._decimal)
            for name, reader in self._readers.items()
            if name not in self._request.verbatim
        }
        with suppress(pa.ArrowInvalid):
            table = self._read_csv(passage, as_text | typed, _THREAD_BYTES)
            # pyarrow takes any spelling of NaN for a number, listed as missing or not.
            if not any(
                column.type == pa.float64() and pc.any(pc.is_nan(column)).as_py()
                for column in table.columns
            ):
                return table
        try:
            return self._read_csv(passage, as_text, len(passage.standard) + 1)
        except pa.ArrowInvalid as error:
            self._refuse_ragged_row(passage)
            raise ValueError(f"{self._path} cannot be parsed: {error}") from None

    def _read_csv(self, passage: Passage, types: dict[str, Any], block_size: int) -> Any:
        columns = [str(j) for j in range(len(self._layout.names))]
        return csv.read_csv(
            pa.BufferReader(passage.standard),
            csv.ReadOptions(column_names=columns, block_size=block_size),
            csv.ParseOptions(
                delimiter=self._layout.dialect.delimiter,
                newlines_in_values=passage.has_quoted_newline,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=gap_spellings(self._request, NUMBER),
                decimal_point=self._decimal,
            ),
        )

    def _refuse_ragged_row(self, passage: Passage) -> None:
        width = len(self._layout.names)
        for record in self._rows(passage):
            if (count := len(record.cells)) == width:
                continue
            if count > width:
                cause = f"A cell that holds {self._layout.dialect.delimiter!r} must be in quotes"
            elif passage.raw.endswith(record.raw):
                cause = "The file may be cut short. Complete the line or remove it"
            else:
                cause = "Complete the line or remove it"
            raise ValueError(
                Message(
                    f"{self._path} has {count} cell{'s' * (count != 1)} at line {record.line}, "
                    f"but its header at line {self._layout.header_line} has {width}. {cause}. If "
                    "the header was misread, set ",
                    Option("delimiter"),
                    " or ",
                    Option("skip_rows"),
                )
            ) from None
