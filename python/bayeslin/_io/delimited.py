"""Reading delimited text a passage at a time. pyarrow parses, and errors name lines."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bayeslin._base.messages import Message, Option
from bayeslin._columns.frame_rows import Where
from bayeslin._columns.schema import NUMBER
from bayeslin._io.cells import NUMBER_PATTERNS, ColumnReader, gap_spellings, shortened
from bayeslin._io.decoding import decoded, first_guess, is_utf8, open_text
from bayeslin._io.layout import Layout, find_layout, is_number, read_head
from bayeslin._io.records import Passage, Record, is_blank, passages, records
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks
from bayeslin._io.totals import check_labels, check_last_line

_THREAD_BYTES = 2**20  # what one of pyarrow's threads parses at a time; a record must fit in it
_RAGGED_ROWS = 200  # to choose among for an error; as many as settle the layout


def text_blocks(raw: Any, path: str, keys: Sequence[str], request: Request) -> RowBlocks:
    """`keys` are columns that the caller adds, unless the file has them."""
    with open_text(raw, path, request.text.encoding) as read:
        head = read_head(read)
        layout = find_layout(head, path, set(request.names) - set(keys), request.text)
        if not is_utf8(title := head[: layout.start]):
            _warn_of_encoding(title, path, request)
        parser, done = _Parser(path, layout, keys, request), 0
        last: Passage | None = None
        whole: RowBlock | None = None  # all the rows, if one passage holds them
        line = 1 + title.count(layout.dialect.line_end)
        for passage in passages(head[layout.start :], read, layout.dialect, line, path):
            if not passage.is_unicode:
                _warn_of_encoding(passage.raw, path, request)
            place = raw.tell() if raw.seekable() else done + len(passage.raw)
            block = parser.block(passage, place - done)
            yield block
            done, last, whole = place, passage, None if last else block
        if last:
            check_last_line(last, whole, layout.dialect, path, request)
        if whole:
            names = filter(request.wants_values, whole.names)
            check_labels(whole, map(whole.column, names), request)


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
        named = [j for j, name in enumerate(layout.names) if name]
        self._spare = range(max(named, default=0) + 1, len(layout.names))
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
        self._check_spare_cells(table, record)
        cells = {name: table.column(str(j)).combine_chunks() for name, j in self._places.items()}
        values = {name: reader.read(cells[name], where) for name, reader in self._readers.items()}
        if passage.has_quoted_newline:
            numeric = [self._places[name] for name in values if values[name].kind == NUMBER]
            self._warn_of_joined_rows(passage, numeric)
        kept = {name: cells[name] for name in self._request.verbatim if name in cells}
        names = list(self._places)
        return RowBlock(names, len(table), values.__getitem__, where, work, kept, cell)

    def _rows(self, passage: Passage) -> Iterator[Record]:
        found = records(passage.raw, self._layout.dialect, passage.line)
        return (record for record in found if not is_blank(record))

    def _parse(self, passage: Passage) -> Any:
        """Typed columns if the passage is clean. Otherwise text, for the readers to look into."""
        as_text = {str(j): pa.string() for j in [*self._places.values(), *self._spare]}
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

    def _check_spare_cells(self, table: Any, record: Callable[[int], Record]) -> None:
        """A cell that is split in two pushes the last value of its row past the last name."""
        for j in self._spare:
            cells = pc.utf8_trim_whitespace(table.column(str(j)))
            filled = np.flatnonzero(pc.binary_length(cells).to_numpy())
            if len(filled) and j >= self._layout.n_header_cells:
                raise self._ragged(record(filled[0]), self._layout.n_header_cells, is_last=False)
            # A column without a name may also hold notes, or a value for every row.
            numbers = pc.match_substring_regex(cells.take(filled), NUMBER_PATTERNS["."])
            if 2 * len(filled) <= len(cells) and pc.any(numbers).as_py():
                row = filled[pc.index(numbers, True).as_py()]
                self._request.warn_once(
                    "spare cell",
                    f"{self._path} has {cells[row].as_py()!r} at line {record(row).line}, past the "
                    "last column that has a name. If a cell before it holds "
                    f"{self._layout.dialect.delimiter!r}, the row is shifted: quote that cell",
                )

    def _warn_of_joined_rows(self, passage: Passage, numeric: Sequence[int]) -> None:
        """Two stray quotes, such as ditto marks, make a valid cell of the rows between them."""
        mark, width = self._layout.dialect.delimiter, len(self._layout.names)

        def is_row(line: bytes) -> bool:
            cells = decoded(line).split(mark)
            return len(cells) == width and all(is_number(cells[j].strip()) for j in numeric)

        lines = pc.split_pattern(pa.array([passage.raw]), self._layout.dialect.line_end).flatten()
        odd = np.flatnonzero(pc.count_substring(lines, '"').to_numpy() % 2)
        is_full = pc.count_substring(lines.take(odd), mark).to_numpy() == width - 1
        pairs = (odd[j : j + 2] for j in np.flatnonzero(is_full[:-1] & is_full[1:]))
        if not numeric or not any(all(is_row(lines[j].as_py()) for j in pair) for pair in pairs):
            return
        for record in self._rows(passage):
            first, *rest = record.raw.splitlines()
            if rest and is_row(first) and is_row(rest[-1]):
                self._request.warn_once(
                    "joined rows",
                    f"{self._path} has a quote at line {record.line} that closes at line "
                    f"{record.line + len(rest)}, so those lines were read as one row. If each is a "
                    "row, remove the quotes",
                )
                return

    def _refuse_ragged_row(self, passage: Passage) -> None:
        width = len(self._layout.names)
        ragged = (record for record in self._rows(passage) if len(record.cells) != width)
        # A row that only ends with spare delimiters is the least likely to be the one at fault.
        first = min(
            islice(ragged, _RAGGED_ROWS),
            key=lambda row: len(row.cells) > width and not "".join(row.cells[width:]).strip(),
            default=None,
        )
        if first:
            raise self._ragged(first, width, is_last=passage.raw.endswith(first.raw)) from None

    def _ragged(self, record: Record, width: int, *, is_last: bool) -> ValueError:
        if (count := len(record.cells)) > width:
            cause = (
                f"A cell that holds {self._layout.dialect.delimiter!r} must be in quotes, and row "
                "labels need a cell in the header"
            )
        else:
            cause = f"It reads {shortened(decoded(record.raw).strip())}. "
            cause += "The file may be cut short. " * is_last + "Complete the line or remove it"
        return ValueError(
            Message(
                f"{self._path} has {count} cell{'s' * (count != 1)} at line {record.line}, but its "
                f"header at line {self._layout.header_line} has {width}. {cause}. If the header "
                "was misread, set ",
                Option("delimiter"),
                " or ",
                Option("skip_rows"),
            )
        )
