"""What a reader is asked for, and the blocks of rows that it gives back."""

import codecs
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import choice, integer
from bayeslin._base.messages import Message, Option
from bayeslin._columns.frame_rows import Where
from bayeslin._columns.schema import CATEGORY, NUMBER, as_number, missing_column
from bayeslin._columns.values import Values

_BLOCK_CELLS = 2**21


def block_rows(n_columns: int) -> int:
    """Enough rows to hide the cost of a call, and few enough to take little memory."""
    return max(_BLOCK_CELLS // max(n_columns, 8), 256)


def name_list(value: object, argument: str) -> list[str]:
    """One string or several, as a list."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{argument} must be a string or a list of strings, but has {item!r}")
    return [str(item) for item in items]


class TextOptions(NamedTuple):
    """What the user says of text files. None leaves it to the file."""

    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    missing_values: Sequence[str] | None = None

    def checked(self) -> "TextOptions":
        for name in ("delimiter", "date_format", "encoding"):
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be a string, not {type(value).__name__}")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError(f"delimiter must be one ASCII character, such as ';', not {mark!r}")
        if self.decimal is not None:
            choice(self.decimal, "decimal", (".", ","))
        if self.date_format is not None and "%" not in self.date_format:
            raise ValueError(f"date_format must be like '%d/%m/%Y', not {self.date_format!r}")
        if "%f" in (self.date_format or ""):
            raise ValueError(
                "date_format cannot take %f. Only ISO 8601 may have fractions of a second, and it "
                "needs no format"
            )
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise ValueError(f"encoding {self.encoding!r} is not a text encoding") from None
        if self.skip_rows is not None:
            integer(self.skip_rows, "skip_rows", least=0)
        if self.missing_values is None:
            return self
        return self._replace(missing_values=name_list(self.missing_values, "missing_values"))


class Request:
    """The columns to read. The first table settles those that are not named in advance."""

    def __init__(
        self,
        names: Sequence[str],
        *,
        takes_rest: bool,
        kinds: Mapping[str, str],
        text: TextOptions,
        levels: Mapping[str, Collection[str]] | None = None,
        verbatim: Sequence[str] = (),
        leaves_out: Sequence[str] = (),
    ) -> None:
        self.names = list(dict.fromkeys([*names, *verbatim]))
        self.takes_rest = takes_rest
        self.kinds = dict(kinds)  # text files add what they find, so that later files agree
        self.text = text
        self.levels = levels or {}  # those of a fitted model
        self.verbatim = verbatim  # also wanted as they stand, in `Block.table`
        self._named = set(names)
        self._leaves_out = leaves_out
        self._first: str | None = None

    def wants_values(self, name: str) -> bool:
        return name in self._named or name not in self.verbatim

    def choose(self, names: Sequence[str], where: str, labels: Collection[str] = ()) -> list[str]:
        """Which of a table's columns to read. Its row `labels` are read only if asked for."""
        counts = Counter(name for name in names if name)
        for name in self.names:
            if name not in counts:
                raise missing_column(name, list(counts), where)
        if self.takes_rest:
            named, labels = set(self.names), {*labels, *self._leaves_out}
            rest = [name for name in counts if name not in named and name not in labels]
            if self._first is None:
                self.names = [name for name in counts if name in named or name not in labels]
                self._first = where
            elif rest:
                raise ValueError(
                    Message(
                        f"{where} has a column {rest[0]!r} that {self._first} lacks. Name the "
                        "columns to use, with ",
                        Option("features"),
                    )
                )
        for name in self.names:
            if counts[name] > 1:
                raise ValueError(f"{where} has two columns named {name!r}")
        return self.names


class Block(NamedTuple):
    """Consecutive rows of the requested columns."""

    names: list[str]
    n_rows: int
    column: Callable[[str], Values]
    where: Where
    work: float  # its share of `Source.size`
    table: Any = None  # an Arrow table with the `verbatim` columns
    cell: Callable[[int, str], str] | None = None  # what a text file has there


Blocks = Generator[Block, None, None]


def missing_rows(columns: Mapping[str, Values], n_rows: int) -> NDArray[np.bool_]:
    found = np.zeros(n_rows, dtype=bool)
    for kind, array, _, _ in columns.values():
        if kind == CATEGORY:
            found |= array < 0
        elif array.dtype.kind == "f":
            found |= np.isnan(array)
    return found


def without_codes(values: Values, codes: Sequence[str] | None) -> Values:
    """Codes for a missing value, as gaps. One such as -999 is matched by its value."""
    if codes and values.kind == CATEGORY:
        is_code = np.array([level in codes for level in values.levels] + [True])
        return values._replace(array=np.where(is_code[values.array], -1, values.array))
    numbers = [number for number in map(as_number, codes or ()) if number is not None]
    if not numbers or values.kind != NUMBER:
        return values
    # A float32 column holds the code as float32 rounds it.
    wanted = np.array(numbers, dtype=values.array.dtype if values.array.dtype.kind == "f" else None)
    return values._replace(array=np.where(np.isin(values.array, wanted), np.nan, values.array))


def without_rows(
    columns: Mapping[str, Values], where: Where, unwanted: NDArray[np.bool_]
) -> tuple[dict[str, Values], Where]:
    """The other rows, which errors still call by their places in the source."""
    kept = np.flatnonzero(~unwanted)
    rest = {name: values._replace(array=values.array[kept]) for name, values in columns.items()}
    return rest, Where(where.name, lambda row: where.row(int(kept[row])))


def refuse_bad_value(
    block: Block, columns: Mapping[str, Values], *, weight: str | None, if_missing: str | None
) -> None:
    """Raise for the first value that the core would refuse, in the terms of the source.

    `if_missing` is the advice for a missing value, or None if those are allowed.
    """
    gaps = missing_rows(columns, block.n_rows)
    faults = []
    for name, (kind, array, _, _) in columns.items():
        if kind == CATEGORY:
            bad = array < 0
        else:
            bad = ~(np.abs(array.astype(np.float64)) <= _core.largest_value) | (
                (name == weight) & (array < 0)
            )
        if (bad := bad if if_missing else bad & ~gaps).any():
            faults.append((int(bad.argmax()), name))
    if not faults:
        return
    row, name = min(faults, key=lambda fault: fault[0])
    value, error = float(columns[name].array[row]), block.where.error
    if columns[name].kind == CATEGORY or np.isnan(value):
        text, advice = block.cell(row, name) if block.cell else "", Message(". ", if_missing or "")
        if text and columns[name].kind == CATEGORY:
            advice = Message(advice, ". If it is a level, list the true ", Option("missing_values"))
        if block.n_rows > 1 and missing_rows({name: columns[name]}, block.n_rows).all():
            advice = Message(f", and in the {block.n_rows - 1:,} rows after it", advice)
        problem = f"has the missing value {text!r}" if text else "has a missing value"
        raise error(problem, row, name, advice) from None
    if abs(value) <= _core.largest_value:
        raise error(f"has the negative weight {value}", row, name) from None
    reason = "" if np.isinf(value) else ", which is too large to square. Rescale the data"
    raise error(f"has {value}", row, name, reason) from None
