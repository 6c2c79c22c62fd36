"""What a pass works out: a statistic of each chunk, whose parts merge."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.errors import TooLargeError
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.keys import Codes, Keys, places_among
from bayeslin._columns.weights import Weighting
from bayeslin._results.digits import rows_to_judge
from bayeslin._results.grouped import NamedGroups
from bayeslin._results.moments import NamedMoments

_MOST_HELD_CELLS = 2**21  # as many as one block has
_WORKING_COPIES = 6  # of its d x d matrix, that the core needs to accumulate and to merge
_FOLD_BYTES = 2000  # the Python objects of one fold, however few its columns

Part = TypeVar("Part")


class Statistic(ABC, Generic[Part]):
    """A summary of rows. It may run on a cluster's workers, so it must have no side effects.

    Its parts merge, as `earlier.merged(later)`. One that has an entry for each key has `keys` too.
    One that can be the first pass of a fit has `reweighted`, as sampling weights need.
    """

    @abstractmethod
    def of(self, chunk: Chunk) -> Part | None:
        """Return the part of these rows, or None if they add nothing."""

    def least_rows(self, chunk: Chunk) -> int:
        """Return how many rows are worth a merge. Smaller chunks wait, and are joined."""
        return 0

    def work(self, chunk: Chunk) -> float:
        """Return about how many multiplications `of` takes."""
        return dense_work(chunk)

    def moved(self, part: Part, n_rows: int) -> Part:
        """Return the part of a partition, whose rows turn out to follow `n_rows` others."""
        return part


def dense_work(chunk: Chunk) -> float:
    width = chunk.schema.features.width
    return max(chunk.n_rows, width) * width**2


class RunningSum(Generic[Part]):
    """The sum so far of the parts of a statistic.

    A merge copies both sides. So a part with keys waits until it has half as many as the one before
    it, and all the parts together are at most twice the size of the whole.
    """

    def __init__(self) -> None:
        self._parts: list[Any] = []

    def add(self, part: Part | None) -> None:
        if part is None:
            return
        parts = self._parts
        parts.append(part)
        while len(parts) > 1 and 2 * _n_keys(parts[-1]) >= _n_keys(parts[-2]):
            self._merge_last()

    def _merge_last(self) -> None:
        self._parts[-2:] = [self._parts[-2].merged(self._parts[-1])]

    def total(self) -> Part | None:
        while len(self._parts) > 1:
            self._merge_last()
        return self._parts[0] if self._parts else None


def _n_keys(part: object) -> int:
    return sum(map(_n_keys, part)) if isinstance(part, Parts) else len(getattr(part, "keys", ()))


@dataclass
class Each(Statistic[Part]):
    """A function from a chunk to a part."""

    function: Callable[[Chunk], Part]

    def of(self, chunk: Chunk) -> Part:
        return self.function(chunk)


class Sum(NamedTuple):
    value: Any

    def merged(self, other: "Sum") -> "Sum":
        return Sum(self.value + other.value)


@dataclass
class Summed(Statistic[Sum]):
    """A function from the core's data to something that adds with +."""

    function: Callable[[_core.Data], Any]

    def of(self, chunk: Chunk) -> Sum:
        return Sum(self.function(chunk.data))


class Parts(tuple[Any, ...]):
    """Parts that merge one by one."""

    def merged(self, other: "Parts") -> "Parts":
        return Parts(map(merge, self, other))

    def reweighted(self, weighting: Weighting) -> "Parts":
        return Parts(None if part is None else part.reweighted(weighting) for part in self)


def merge(earlier: Any, later: Any) -> Any:
    """Merge two parts, either of which may be None."""
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return earlier.merged(later)


class Together(Statistic[Parts]):
    """Several statistics in one pass."""

    def __init__(self, *statistics: Statistic[Any]) -> None:
        self._statistics = statistics

    def of(self, chunk: Chunk) -> Parts:
        return Parts(statistic.of(chunk) for statistic in self._statistics)

    def least_rows(self, chunk: Chunk) -> int:
        return max(statistic.least_rows(chunk) for statistic in self._statistics)

    def work(self, chunk: Chunk) -> float:
        return sum(statistic.work(chunk) for statistic in self._statistics)

    def moved(self, part: Parts, n_rows: int) -> Parts:
        pairs = zip(self._statistics, part, strict=True)
        return Parts(None if each is None else of.moved(each, n_rows) for of, each in pairs)


@dataclass
class WithTally(Statistic[Parts]):
    """A statistic, and beside it the tally of the weights."""

    statistic: Statistic[Any]

    def of(self, chunk: Chunk) -> Parts:
        return Parts((self.statistic.of(chunk), chunk.weight_tally()))

    def least_rows(self, chunk: Chunk) -> int:
        return self.statistic.least_rows(chunk)

    def work(self, chunk: Chunk) -> float:
        return self.statistic.work(chunk)

    def moved(self, part: Parts, n_rows: int) -> Parts:
        found, tally = part
        return Parts((None if found is None else self.statistic.moved(found, n_rows), tally))


@dataclass
class MomentsOf(Statistic[NamedMoments]):
    precise: bool | None  # None lets each chunk take the kind that it needs
    targets_apart: bool = False

    def of(self, chunk: Chunk) -> NamedMoments:
        return NamedMoments.of(chunk, precise=self.precise, targets_apart=self.targets_apart)

    def least_rows(self, chunk: Chunk) -> int:
        """A merge costs the square of the width, and a QR factor spends that on each row."""
        n_targets = chunk.schema.n_targets
        width = chunk.schema.features.width + n_targets
        cells = min(width**2, _MOST_HELD_CELLS)
        least = width if self.precise else cells // (len(chunk.x_parts) + n_targets)
        return max(least, rows_to_judge(chunk)) if self.precise is None else least

    def work(self, chunk: Chunk) -> float:
        """Plain moments count a categorical's levels, and never spell them out."""
        return dense_work(chunk) if self.precise else chunk.n_rows * len(chunk.x_parts) ** 2


class FoldMoments(Statistic[Parts]):
    """The moments of k folds. Row i goes to fold i mod k, counting the rows that are dropped."""

    def __init__(self, k: int, precise: bool) -> None:
        self._k, self._moments = k, MomentsOf(precise)
        self._require_memory(0, 0)

    def of(self, chunk: Chunk) -> Parts:
        k, width = self._k, chunk.schema.features.width + chunk.schema.n_targets
        n_seen = chunk.first_row + chunk.n_rows
        self._require_memory(min(n_seen // k + 1, width) if self._moments.precise else width, width)
        if chunk.kept is None:
            picks: Any = (slice((fold - chunk.first_row) % k, None, k) for fold in range(k))
        else:
            folds = chunk.row_numbers % k
            picks = (np.flatnonzero(folds == fold) for fold in range(k))
        return Parts(self._moments.of(chunk.take(pick)) for pick in picks)

    def least_rows(self, chunk: Chunk) -> int:
        return self._k * self._moments.least_rows(chunk)

    def work(self, chunk: Chunk) -> float:
        width = chunk.schema.features.width if self._moments.precise else 0
        return max(self._moments.work(chunk), self._k * width**3)

    def moved(self, part: Parts, n_rows: int) -> Parts:
        return Parts(part[(fold - n_rows) % self._k] for fold in range(self._k))

    def _require_memory(self, height: int, width: int) -> None:
        copies = 2 * self._k + _WORKING_COPIES  # the sums so far, and those of one chunk
        try:
            _core.require_memory(height * width + _FOLD_BYTES / 8, 1, copies)
        except TooLargeError:
            size = (8 * height * width + _FOLD_BYTES) * copies
            raise TooLargeError(
                f"{self._k:,} folds need {size / 1e9:,.1f} GB of memory for their moments, which "
                "is more than this process may use. Use fewer folds, or fewer features"
            ) from None


@dataclass
class GroupMoments(Statistic[NamedGroups]):
    """The moments of each key of a role, or of `only` some keys."""

    role: str
    precise: bool | None
    only: Keys | None = None

    def of(self, chunk: Chunk) -> NamedGroups | None:
        if self.only is None:
            keys, codes = chunk.keys(self.role)
        else:
            codes = chunk.codes(self.role, self.only)
            is_present = np.bincount(codes + 1, minlength=len(self.only) + 1)[1:] > 0
            if not is_present.any():
                return None
            keys = self.only.take(is_present)
            codes = np.append(places_among(is_present), np.int32(-1))[codes]
        return NamedGroups.of(chunk, keys, codes, precise=self.precise)


class KeySums(NamedTuple):
    """Some sums for each key."""

    keys: Keys
    sums: NDArray[np.float64]  # a column for each key

    def merged(self, other: "KeySums") -> "KeySums":
        return self.union(other)[0]

    def union(self, other: "KeySums") -> tuple["KeySums", Codes, Codes]:
        """Return the sum, and the places in it of these keys and of the other's."""
        keys, mine, theirs = self.keys.union(other.keys)
        sums = np.zeros((len(self.sums), len(keys)), order="F")
        sums[:, mine] = self.sums
        sums[:, theirs] += other.sums
        return KeySums(keys, sums), mine, theirs
