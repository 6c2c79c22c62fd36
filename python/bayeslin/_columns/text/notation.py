"""How a table writes its values: what the user states, and what a model remembers."""

import codecs
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bayeslin._base.arguments import choice, integer
from bayeslin._persist.state import State, require_intact

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")


def name_list(value: object, argument: str) -> list[str]:
    """Return one string, or several, as a list."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{argument} must be a string or a list of strings, but has {item!r}")
    return [str(item) for item in items]


class TextOptions(NamedTuple):
    """The options of a scan that describe its text. None leaves a choice to the table."""

    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    missing_values: Sequence[str] | None = None
    sheet: str | None = None

    def checked(self) -> "TextOptions":
        for name in ("delimiter", "date_format", "encoding", "sheet"):
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be a string, not {type(value).__name__}")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError(f"delimiter must be one ASCII character, such as ';', not {mark!r}")
        if self.decimal is not None:
            choice(self.decimal, "decimal", DECIMAL_MARKS)
        if self.date_format is not None and "%" not in self.date_format:
            raise ValueError(f"date_format must be like '%d/%m/%Y', not {self.date_format!r}")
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


class Spelling(NamedTuple):
    """What the cells of one column have shown so far. None means that they have not shown it."""

    decimal: str | None = None
    unit: str | None = None  # "" for plain numbers
    date_order: str | None = None


class Notation(NamedTuple):
    """How the table of a fit was read, so that later rows can be read in the same way."""

    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    missing_values: tuple[str, ...] | None = None
    # Only the columns with a unit, an order of day and month, or another mark than `decimal`.
    columns: tuple[tuple[str, Spelling], ...] = ()

    def joined(self, other: "Notation") -> "Notation":
        """Return the notation of two tables together. This one decides where they differ."""
        if other in (self, PLAIN):
            return self
        mine, theirs = dict(self.columns), dict(other.columns)
        for name in mine.keys() & theirs.keys():
            units = mine[name].unit, theirs[name].unit
            if all(units) and units[0] != units[1]:
                raise ValueError(f"column {name!r} is in {units[1]} here, but was in {units[0]}")
        pairs = zip(self, other, strict=True)
        merged = Notation._make(second if first is None else first for first, second in pairs)
        return merged._replace(columns=tuple(sorted((theirs | mine).items())))

    def state(self) -> State:
        codes = None if self.missing_values is None else list(self.missing_values)
        columns = [[name, *spelling] for name, spelling in self.columns]
        return self._asdict() | {"missing_values": codes, "columns": columns}

    @classmethod
    def from_state(cls, state: State) -> "Notation":
        stated = {name: state[name] for name in cls._fields if name != "columns"}
        codes = TextOptions(**stated).checked().missing_values
        columns = tuple((name, Spelling(*fields)) for name, *fields in state["columns"])
        for name, (decimal, unit, order) in columns:
            is_known = decimal in (None, *DECIMAL_MARKS) and order in (None, *DATE_ORDERS)
            is_text = isinstance(name, str) and isinstance(unit, str | None)
            require_intact(is_known and is_text, "the notation of a column")
        stated["missing_values"] = None if codes is None else tuple(codes)
        return cls(**stated, columns=columns)


PLAIN = Notation()
