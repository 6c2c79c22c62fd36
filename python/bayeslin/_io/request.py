"""What a reader is asked for: which columns, and how their text is written."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from bayeslin._base.messages import Message, Option
from bayeslin._columns.schema import missing_column
from bayeslin._columns.text.notation import PLAIN, Notation, TextOptions
from bayeslin._columns.text.reader import TextReader


def folded(name: str) -> str:
    """Return a column's name without regard to its case, its spacing or the form of its accents.

    A lone letter keeps its case, because t and T are different symbols.
    """
    name = " ".join(unicodedata.normalize("NFC", name).split())
    return name.casefold() if len(name) > 1 else name


class Request:
    """The columns to read. The first table settles those that are not named in advance.

    With `takes_rest`, every column is read but those in `leaves_out`. `kinds`, `levels` and
    `notation` say what is already known, as a fitted model knows it. The columns in `keys` name
    groups, and those in `verbatim` are also wanted as they stand. Rows that are for training are
    checked for totals and copies. A log may still be growing, so its last line is read only if it
    has ended.
    """

    def __init__(
        self,
        names: Sequence[str],
        *,
        takes_rest: bool,
        kinds: Mapping[str, str],
        text: TextOptions,
        levels: Mapping[str, Collection[str]] | None = None,
        keys: Collection[str] = (),
        notation: Notation = PLAIN,
        verbatim: Sequence[str] = (),
        leaves_out: Sequence[str] = (),
        is_training: bool = True,
        is_log: bool = False,
    ) -> None:
        self.names = list(dict.fromkeys([*names, *verbatim]))
        self.takes_rest, self.text, self.verbatim = takes_rest, text, verbatim
        self.reader = TextReader(text, notation, kinds, levels, keys)
        self.is_training, self.is_log = is_training and not is_log, is_log
        self.is_text_settled = False  # for all the partitions of a cluster's frame
        self.files: list[str] = []  # those that the latest pass has read
        self._named, self._leaves_out = set(names), leaves_out
        self._first_table: str | None = None

    @property
    def notation(self) -> Notation:
        """Return how the text has been read so far, for a model to remember."""
        return self.reader.notation

    def wants_values(self, name: str) -> bool:
        return name in self._named or name not in self.verbatim

    def respelt(self, names: Sequence[str]) -> list[str]:
        """Return a table's `names`, with RENT as rent if that is wanted and nothing else fits."""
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
        """Return the columns to read from a table, and their places among its `names`.

        Its row `labels` are read only if asked for. Its folders supply the columns named by `keys`.
        """
        spelt = self.respelt([*names, *(key for key in keys if key not in names)])
        places = {name: j for j, name in enumerate(spelt[: len(names)])}
        counts = Counter(filter(None, spelt))
        for name in self.names:
            if name not in counts:
                error = missing_column(name, list(counts), where)
                if len(names) == 1 and name in re.split(r"\W+", names[0]):
                    error = ValueError(
                        Message(f"{error}. To split that, set ", Option("delimiter"))
                    )
                raise error
        if self.takes_rest:
            named, labels = set(self.names), {*labels, *self._leaves_out}
            rest = [name for name in counts if name not in named and name not in labels]
            if self._first_table is None:
                self.names = [name for name in counts if name in named or name not in labels]
                self._first_table = where
            elif rest:
                raise ValueError(
                    Message(
                        f"{where} has a column {rest[0]!r} that {self._first_table} lacks. Name "
                        "the columns to use, with ",
                        Option("features"),
                    )
                )
        for name in self.names:
            if counts[name] > 1:
                raise ValueError(f"{where} has two columns named {name!r}")
        return {name: places[name] for name in self.names if name in places}
