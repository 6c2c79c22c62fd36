"""What a reader is asked for: which columns, and how text is written."""

import codecs
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from bayeslin._base.arguments import choice, integer
from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._base.messages import Message, Option
from bayeslin._columns.schema import missing_column


def name_list(value: object, argument: str) -> list[str]:
    """One string or several, as a list."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{argument} must be a string or a list of strings, but has {item!r}")
    return [str(item) for item in items]


def folded(name: str) -> str:
    """A column's name, apart from its case, its spacing and the form of its accents.

    A lone letter keeps its case: t and T are different symbols.
    """
    name = " ".join(unicodedata.normalize("NFC", name).split())
    return name.casefold() if len(name) > 1 else name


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
        self.verbatim = verbatim  # also wanted as they stand, in `RowBlock.verbatim`
        self._named = set(names)
        self._leaves_out = leaves_out
        self._first: str | None = None
        self.files: list[str] = []  # those that the latest pass has read
        self._warned: set[str] = set()

    def warn_once(self, topic: str, *message: str | Option) -> None:
        """However many files and passes there are."""
        if topic not in self._warned:
            self._warned.add(topic)
            warn(Message(*message), BayeslinWarning)

    def wants_values(self, name: str) -> bool:
        return name in self._named or name not in self.verbatim

    def respelt(self, names: Sequence[str]) -> list[str]:
        """A table's `names`, with RENT as rent if that is asked for and no other column fits."""
        absent, spelt = set(self.names).difference(names), list(names)
        if absent:
            asked = set(self.names)
            spare = [None if name in asked else folded(name) for name in names]
            wanted = Counter(map(folded, absent))
            for name in absent:
                if spare.count(folded(name)) == wanted[folded(name)] == 1:
                    spelt[spare.index(folded(name))] = name
        return spelt

    def choose(
        self,
        names: Sequence[str],
        where: str,
        labels: Collection[str] = (),
        keys: Sequence[str] = (),
    ) -> dict[str, int]:
        """The columns to read from a table, and their places among its `names`.

        Its row `labels` are read only if asked for. Its folders supply the columns named by `keys`.
        """
        spelt = self.respelt([*names, *(key for key in keys if key not in names)])
        places = {name: j for j, name in enumerate(spelt[: len(names)])}
        counts = Counter(filter(None, spelt))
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
        return {name: places[name] for name in self.names if name in places}
