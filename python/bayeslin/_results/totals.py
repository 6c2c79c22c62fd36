"""What `Moments` and `GroupedMoments` share: sums over rows, which add and can be saved."""

from typing import Any, ClassVar, Generic, TypeVar

from bayeslin._base.arguments import flag
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._persist.state import State, Stored, require_intact

Named = TypeVar("Named", bound=Any)  # the core's sums, with their schema
Self = TypeVar("Self", bound="_Totals[Any]")


class _Totals(Stored, Generic[Named]):
    _named_type: ClassVar[Any]
    _precise: bool  # as it was asked for
    _named: Named | None  # None until there are rows
    _n_dropped: int
    _files: tuple[str, ...]

    def __init__(self, precise: bool = False) -> None:
        self._precise = flag(precise, "precise")
        self._named, self._n_dropped, self._files = None, 0, ()

    @classmethod
    def _of(
        cls: type[Self],
        named: Named | None,
        *,
        precise: bool,
        n_dropped: int = 0,
        files: tuple[str, ...] = (),
    ) -> Self:
        totals = cls(precise)
        totals._named, totals._n_dropped, totals._files = named, n_dropped, files
        return totals

    def __add__(self: Self, other: Self) -> Self:
        if not isinstance(other, _Totals) or other._named_type is not self._named_type:
            return NotImplemented
        mine, theirs = self._named, other._named
        if mine and theirs:
            parts = mine.schema.features, theirs.schema.features
            warn_of_spellings(parts[0].joined(parts[1]), *parts)
        return self._of(
            mine.merged(theirs) if mine and theirs else mine or theirs,
            precise=self._precise and other._precise,
            n_dropped=self._n_dropped + other._n_dropped,
            files=tuple(dict.fromkeys(self._files + other._files)),
        )

    def __radd__(self: Self, other: int) -> Self:
        """Let ``sum`` add moments, by adding to the 0 that it starts with."""
        if not isinstance(other, int) or other != 0:
            return NotImplemented
        return self + self._of(None, precise=self._precise)

    def _require_rows(self) -> Named:
        if self._named:
            return self._named
        if self._n_dropped:
            raise ValueError(
                f"these moments have no rows: all {self._n_dropped:,} had a missing value"
            )
        raise ValueError("these moments have no rows yet: call update first")

    @property
    def precise(self) -> bool:
        """Whether a QR factor is kept."""
        return bool(self._named.core.precise) if self._named else self._precise

    @property
    def n_features(self) -> int | None:
        """The number of encoded columns, or None before the first ``update``."""
        return int(self._named.core.features) if self._named else None

    @property
    def n_dropped(self) -> int:
        """The rows that a scan left out because they had a missing value."""
        return self._n_dropped

    @property
    def files(self) -> tuple[str, ...]:
        """The paths that a scan read, in order. A sum has those of both its parts, each once."""
        return self._files

    def _repr(self, counts: str) -> str:
        dropped = f", n_dropped={self._n_dropped}" if self._n_dropped else ""
        return f"<{type(self).__name__} {counts}{dropped}, precise={self.precise}>"

    def _holds_rows(self) -> bool:
        return bool(self._named and self._named.holds_rows())

    def _state(self) -> State:
        return {
            "precise": self._precise,
            "totals": self._named.state() if self._named else None,
            "n_dropped": self._n_dropped,
            "files": list(self._files),
        }

    def _restore(self, state: State) -> None:
        n_dropped, files, totals = state["n_dropped"], state["files"], state["totals"]
        require_intact(type(n_dropped) is int and n_dropped >= 0, "the count of dropped rows")
        require_intact(type(files) is list and set(map(type, files)) <= {str}, "the list of files")
        self._precise = flag(state["precise"], "precise")
        self._named = None if totals is None else self._named_type.from_state(totals)
        self._n_dropped, self._files = n_dropped, tuple(files)
