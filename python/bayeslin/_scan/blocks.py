"""Rows with the columns that ride beside them, and the grouped moments that they add up to."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Protocol, TypeVar

from bayeslin import _core
from bayeslin._columns.asides import Aside
from bayeslin._columns.keys import Codes, Keys, places_among, read_keys, recoded
from bayeslin._columns.schema import Schema
from bayeslin._results.grouped import NamedGroups
from bayeslin._scan.pieces import Piece


class Block:
    """Some rows of a pass, or all of them, with each argument that gives one value a row."""

    def __init__(
        self,
        data: _core.Data,
        schema: Schema,
        n_rows: int,
        asides: Mapping[str, Aside],
        first_row: int = 0,
    ) -> None:
        self.data, self.schema, self.n_rows, self.asides = data, schema, n_rows, asides
        self._first_row = first_row
        self._numbered: dict[tuple[int, ...], tuple[Keys, Codes]] = {}

    @classmethod
    def of(cls, piece: Piece) -> "Block":
        return cls(piece.data, piece.schema, piece.n_rows, piece.asides, piece.first_row)

    def keys(self, argument: str) -> tuple[Keys, Codes]:
        """The keys that an argument's columns make together in these rows, and each row's code."""
        return self._read(self.asides[argument])

    def factors(self, argument: str) -> dict[str, tuple[Keys, Codes]]:
        """The same for each of its columns apart; nothing if the argument was not given."""
        columns = self.asides.get(argument, {})
        return {name: self._read({name: values}) for name, values in columns.items()}

    def _read(self, columns: Aside) -> tuple[Keys, Codes]:
        identity = tuple(map(id, columns.values()))
        if identity not in self._numbered:
            self._numbered[identity] = read_keys(columns, self.n_rows, self._first_row)
        return self._numbered[identity]


Summary = TypeVar("Summary")


class Summing(Protocol[Summary]):
    """The summary so far of some blocks. It can also take in the summary of later ones."""

    def add(self, block: Block) -> None: ...
    def keep(self, part: Summary) -> None: ...
    def total(self) -> Summary | None: ...


class RunningSum:
    """The sum in order of a statistic of each block."""

    def __init__(self, of: Callable[[_core.Data], Any]) -> None:
        self._of = of
        self._total: Any = None

    def add(self, block: Block) -> None:
        self.keep(self._of(block.data))

    def keep(self, part: Any) -> None:
        self._total = part if self._total is None else self._total + part

    def total(self) -> Any:
        return self._total


class _Keyed(Protocol):
    @property
    def keys(self) -> Keys: ...
    def merged(self: "Part", other: "Part") -> "Part": ...


Part = TypeVar("Part", bound=_Keyed)


class Running(Generic[Part]):
    """The sum so far of summaries that have an entry for each key.

    A merge copies both sides. So a part waits until it has half the groups of the one before it,
    and all the parts together are at most twice the size of the whole.
    """

    def __init__(self) -> None:
        self._parts: list[Part] = []

    def keep(self, part: Part) -> None:
        parts = self._parts
        parts.append(part)
        while len(parts) > 1 and 2 * len(parts[-1].keys) >= len(parts[-2].keys):
            self._merge_last()

    def _merge_last(self) -> None:
        self._parts[-2:] = [self._parts[-2].merged(self._parts[-1])]

    def total(self) -> Part | None:
        while len(self._parts) > 1:
            self._merge_last()
        return self._parts[0] if self._parts else None


class RunningGroups(Running[NamedGroups]):
    """The grouped moments so far, of every key or of `only` some."""

    def __init__(self, argument: str, *, precise: bool, only: Keys | None = None) -> None:
        super().__init__()
        self._argument, self._precise, self._only = argument, precise, only

    def add(self, block: Block) -> None:
        keys, codes = block.keys(self._argument)
        if self._only:
            if not (is_wanted := self._only.find(keys) >= 0).any():
                return
            keys, codes = keys.take(is_wanted), recoded(codes, places_among(is_wanted))
        self.keep(NamedGroups.of(block.data, block.schema, keys, codes, precise=self._precise))
