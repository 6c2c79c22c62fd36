"""A count of what a table's columns hold, from which its preparation and its errors follow."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.messages import Message, Option
from bayeslin._columns.gaps import gaps_in
from bayeslin._columns.preparation import Preparation
from bayeslin._columns.rules import Rules
from bayeslin._columns.schema import CATEGORY
from bayeslin._columns.values import Values

FEW_VALUES = 10  # a column with fewer different values is too small to be judged an identifier
_MOST_COUNTED = 10_000  # levels that are counted over all blocks, and not within each
_MOST_LISTED = 100  # columns in one error

HARDLY_REPEATS = "hardly repeats"
TOO_MANY_LEVELS = "has too many levels"
NO_VALUES = "has no values"
UNREADABLE = "has cells that cannot be read"


class MessyTableError(ValueError):
    """A column has a gap, a bad cell or too many levels. The source adds a list of all such."""

    census: "Census | None" = None  # of the block that it was found in


class Tally(NamedTuple):
    """One column."""

    n_missing: int
    n_present: int
    n_infinite: int = 0
    weight: float = 0.0  # of its finite numbers
    mean: float = 0.0
    counts: Mapping[str, int] | None = None  # of each level, unless there are very many
    n_levels: int = 0
    n_alone: int = 0  # rows whose level no other row has
    is_declared: bool = False
    is_unreadable: bool = False

    @classmethod
    def of(cls, values: Values, weights: NDArray[Any] | None) -> "Tally":
        array = values.array
        n_missing = int(np.count_nonzero(gaps_in(values)))
        tally = cls(n_missing, len(array) - n_missing)
        if values.kind == CATEGORY:
            found = np.bincount(array.astype(np.intp) + 1, minlength=len(values.levels) + 1)[1:]
            counts = Counter[str]()
            for code in np.flatnonzero(found).tolist():
                counts[values.levels[code]] += int(found[code])
            return tally._replace(is_declared=values.is_declared).with_counts(counts)
        is_finite = np.isfinite(array)
        numbers = array[is_finite].astype(np.float64)
        shares = np.ones(len(numbers)) if weights is None else weights[is_finite].astype(np.float64)
        weight = float(shares.sum())
        mean = float(numbers[0] + (numbers - numbers[0]) @ shares / weight) if weight > 0 else 0.0
        return tally._replace(n_infinite=tally.n_present - len(numbers), weight=weight, mean=mean)

    def with_counts(self, counts: Mapping[str, int]) -> "Tally":
        n_alone, kept = list(counts.values()).count(1), len(counts) <= _MOST_COUNTED
        return self._replace(counts=counts if kept else None, n_levels=len(counts), n_alone=n_alone)

    def merged(self, other: "Tally") -> "Tally":
        weight = self.weight + other.weight
        total = Tally(
            self.n_missing + other.n_missing,
            self.n_present + other.n_present,
            self.n_infinite + other.n_infinite,
            weight,
            self.mean + (other.mean - self.mean) * (other.weight / weight if weight > 0 else 0),
            None,
            max(self.n_levels, other.n_levels),
            self.n_alone + other.n_alone,
            self.is_declared or other.is_declared,
            self.is_unreadable or other.is_unreadable,
        )
        if not total.n_levels or max(self.n_levels, other.n_levels) > _MOST_COUNTED:
            return total
        return total.with_counts(Counter(self.counts) + Counter(other.counts))

    def reason_to_leave_out(self, rules: Rules) -> str | None:
        if self.is_unreadable:
            return UNREADABLE if rules.imputes else None
        is_identifier = self.n_levels >= FEW_VALUES and 2 * self.n_alone > self.n_present
        if is_identifier and not self.is_declared:
            return HARDLY_REPEATS
        if rules.imputes and self.n_levels > rules.max_levels:
            return TOO_MANY_LEVELS
        return NO_VALUES if rules.imputes and not self.n_present else None


class Census(NamedTuple):
    n_rows: int
    n_incomplete: int  # rows that have a gap
    columns: Mapping[str, Tally]
    is_whole: bool = True  # it has counted all the rows of its table

    @classmethod
    def of(
        cls, columns: Mapping[str, Values], n_rows: int, weights: NDArray[Any] | None = None
    ) -> "Census":
        tallies = {name: Tally.of(values, weights) for name, values in columns.items()}
        gaps = [gaps_in(columns[name]) for name, tally in tallies.items() if tally.n_missing]
        n_incomplete = int(np.count_nonzero(np.logical_or.reduce(gaps))) if gaps else 0
        return cls(n_rows, n_incomplete, tallies)

    def merged(self, other: "Census") -> "Census":
        columns = dict(self.columns)
        for name, tally in other.columns.items():
            columns[name] = columns[name].merged(tally) if name in columns else tally
        n_rows, n_incomplete = self.n_rows + other.n_rows, self.n_incomplete + other.n_incomplete
        return Census(n_rows, n_incomplete, columns, self.is_whole and other.is_whole)

    def with_unreadable(self, names: Iterable[str]) -> "Census":
        unreadable = dict.fromkeys(names, Tally(0, 0, is_unreadable=True))
        return self._replace(columns={**self.columns, **unreadable})

    def preparation(
        self, features: Collection[str], optional: Collection[str], rules: Rules
    ) -> Preparation:
        """Return what to do with these features. Those that are `optional` may be left out."""
        tallies = {name: tally for name, tally in self.columns.items() if name in features}
        reasons = {
            name: reason
            for name, tally in tallies.items()
            if name in optional and (reason := tally.reason_to_leave_out(rules))
        }
        if not rules.imputes:
            return Preparation(left_out=tuple(reasons.items()))
        numbers = {
            name: tally
            for name, tally in tallies.items()
            if name not in reasons and not tally.n_levels and not tally.is_declared
        }
        return Preparation(
            left_out=tuple(reasons.items()),
            fills=tuple((name, tally.mean) for name, tally in numbers.items()),
            flagged=tuple(name for name, tally in numbers.items() if tally.n_missing),
        )

    def advice(self, features: Collection[str], rules: Rules) -> str:
        """Return the rest of an error, which lists every column in trouble. It may be empty."""
        troubles, refuses_gaps = [], rules.missing == "raise" and self.n_incomplete > 0
        declared = {column.name for column in rules.declared}
        for name, tally in self.columns.items():
            if tally.n_missing and refuses_gaps:
                troubles.append(f"{name!r} ({tally.n_missing:,} missing)")
            if tally.is_unreadable:
                troubles.append(f"{name!r} (cells that cannot be read)")
            if tally.n_infinite:
                troubles.append(f"{name!r} ({tally.n_infinite:,} infinite)")
            if tally.n_levels > rules.max_levels and name in features and name not in declared:
                troubles.append(f"{name!r} (over {rules.max_levels:,} levels)")
        if not refuses_gaps and len(troubles) < 2:
            return ""
        where = "In all" if self.is_whole else f"In the {self.n_rows:,} rows that were counted"
        more = ", ..." if len(troubles) > _MOST_LISTED else ""
        listing = (
            f". {where}, the columns in trouble are {', '.join(troubles[:_MOST_LISTED])}{more}"
        )
        if not refuses_gaps:
            return listing
        return Message(
            f"{listing}. Set ",
            Option("missing"),
            f' to "impute" to fill the gaps, or to "drop", which would lose {self.n_incomplete:,} '
            f"of the {self.n_rows:,} rows",
        )


def add_advice(error: ValueError, advice: str) -> None:
    if advice and error.args:
        error.args = (Message(error.args[0], advice),)
