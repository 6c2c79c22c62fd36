"""Rows of Python objects as blocks: those of database cursors, JSON Lines and sheets."""

import datetime
import json
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

from bayeslin._base.errors import import_extra
from bayeslin._columns.frames import Where
from bayeslin._columns.schema import CATEGORY, NUMBER, level_text
from bayeslin._columns.text.dates import may_be_compact
from bayeslin._columns.values import Values, as_categories, from_objects
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks, block_rows, read_now

_OBJECTS_PER_FLOAT = 8  # an object takes about so much more memory
_MOST_HELD_BYTES = 2**25
_NUMBERS = {int, float, bool, Decimal, type(None)}


def as_text(item: object, decimal: str | None = ".") -> str:
    """Return a cell as a text file would have it."""
    if isinstance(item, datetime.timedelta):
        item = item / datetime.timedelta(1)
    if isinstance(item, datetime.datetime):
        return item.isoformat().removesuffix("T00:00:00")
    if isinstance(item, float | Decimal):
        text = level_text(item)
        # A fourth digit shows that the mark in 1.234 does not group thousands.
        return (text + "0" if text[-4:-3] == "." else text).replace(".", decimal or ".")
    return "" if item is None else str(item)


def object_block(
    columns: Mapping[str, Sequence[Any]], n_rows: int, where: Where, work: float, request: Request
) -> RowBlock:
    wanted = filter(request.wants_values, columns)
    column = read_now(wanted, lambda name: _values(name, columns[name], where, request))
    kept = {
        name: import_extra("pyarrow", "io").array(
            [_as_it_stands(item) for item in columns[name]], "string"
        )
        for name in request.verbatim
        if name in columns
    }
    return RowBlock(list(columns), n_rows, column, where, work, kept)


def _as_it_stands(item: object) -> str | None:
    if isinstance(item, dict | list | bool):
        return json.dumps(item, ensure_ascii=False)
    return None if item is None else level_text(item) if isinstance(item, float) else as_text(item)


def _values(name: str, items: Sequence[Any], where: Where, request: Request) -> Values:
    """A column that has any text or dates is read as text, so that it means what a CSV's would."""
    reader, types = request.reader, set(map(type, items))
    if types <= _NUMBERS and types != {type(None)}:
        if not types <= {int, float, bool}:
            items = [
                np.nan if item is None else float(item) if type(item) is Decimal else item
                for item in items
            ]
        values = from_objects(list(items), name)
        if reader.kinds.get(name) == CATEGORY:
            return reader.read(name, as_categories(values), where)
        if name in reader.kinds or not (name in reader.lone_words or may_be_compact(values.array)):
            reader.kinds.setdefault(name, NUMBER)
            return reader.read(name, values, where)
    for nested in types & {dict, list, bytes, memoryview}:
        row = list(map(type, items)).index(nested)
        advice = ", which is not a number, a date or text. Name the columns to use"
        raise where.error(f"has a {nested.__name__}", row, name, advice)
    if types != {str}:
        decimal = reader.decimal_of(name)
        items = [item if type(item) is str else as_text(item, decimal) for item in items]
    places = {text: j for j, text in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(places.__getitem__, items), np.int32, len(items))
    return reader.read(name, Values(CATEGORY, codes, list(places)), where)


def cursor_blocks(cursor: Any, name: str, request: Request) -> RowBlocks:
    """Read the result of a query through Python's DB-API."""
    if not getattr(cursor, "description", None):
        raise ValueError("the cursor has no result. Execute a query on it first")
    places = request.choose([column[0] for column in cursor.description], name)
    first = 0
    while rows := cursor.fetchmany(block_rows(len(cursor.description)) // _OBJECTS_PER_FLOAT):
        if isinstance(rows[0], Mapping):
            rows = [list(row.values()) for row in rows]
        columns = {column: [row[j] for row in rows] for column, j in places.items()}
        where = numbered(name, "row", range(first, first + len(rows)))
        yield object_block(columns, len(rows), where, len(rows), request)
        first += len(rows)


def json_blocks(
    pieces: Iterable[bytes], path: str, request: Request, keys: Sequence[str], *, is_live: bool
) -> RowBlocks:
    """Read one JSON object from each line. A key that a line lacks is a missing value."""
    first_line, names = 1, dict[str, None]()
    rows, lines, size = list[dict[str, Any]](), list[int](), 0
    for piece in chain(pieces, [b""]):
        texts = piece.splitlines()
        numbers = [first_line + j for j, text in enumerate(texts) if text.strip()]
        found = _json_objects([text for text in texts if text.strip()], numbers, path)
        names |= dict.fromkeys(chain.from_iterable(found))
        rows, lines, size = rows + found, lines + numbers, size + len(piece)
        first_line += len(texts)
        listed, spelt = list(names), [name.strip() for name in names]
        is_complete = {*request.respelt(spelt), *keys}.issuperset(request.names)
        # A key that is wanted may first appear far down the file.
        if rows and (is_complete or is_live or not piece or size > _MOST_HELD_BYTES):
            places = request.choose(spelt, path, keys=keys)
            columns = {name: [row.get(listed[j]) for row in rows] for name, j in places.items()}
            yield object_block(columns, len(rows), numbered(path, "line", lines), size, request)
            rows, lines, size = [], [], 0


def numbered(source: str, word: str, numbers: Sequence[int]) -> Where:
    """Return how errors name the rows of a block, which have these numbers in their source."""
    return Where(source, lambda row: f"{word} {numbers[row]}")


def _json_objects(texts: list[bytes], lines: list[int], path: str) -> list[dict[str, Any]]:
    rows, decode = [], json.JSONDecoder(strict=False).decode
    for text, line in zip(texts, lines, strict=True):
        try:
            rows.append(row := decode(text.decode()))
            problem = None if isinstance(row, dict) else f"it holds a {type(row).__name__}"
        except (ValueError, RecursionError) as error:
            problem = str(error).replace("line 1 ", "")
        if problem:
            raise ValueError(
                f"{path} has no whole JSON object at line {line} ({problem}). JSON Lines has one "
                "object on each line, with no brackets or commas between them"
            )
    return rows
