"""Rows that a fit may pass over more than once.

There are two kinds of pass: rows to moments, and rows with a fit to residual statistics that add.
On a Dask or Spark frame both run where the partitions are, so what they are given must have no side
effects. `blocks` and `each` bring the rows to this process.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from bayeslin import _core
from bayeslin._columns.asides import Aside, all_columns, set_aside, take_rows
from bayeslin._columns.inputs import Batch, read_batch
from bayeslin._columns.keys import Keys
from bayeslin._columns.rules import Rules
from bayeslin._columns.schema import FeatureSet
from bayeslin._results.grouped import NamedGroups
from bayeslin._results.moments import Moments, NamedMoments, has_many_targets, named_moments_of
from bayeslin._scan.blocks import Block, RunningGroups, RunningSum, Summing
from bayeslin._scan.digests import Digest
from bayeslin._scan.pieces import Piece
from bayeslin._scan.reading import Pass, Scan
from bayeslin._scan.split import SplitPass

Statistic = TypeVar("Statistic")


class Passes(ABC):
    """The rows of one fit."""

    can_repeat = True
    starts_precise = False  # the first moments should be precise ones
    n_dropped = 0  # known after a pass
    may_have_weights = True
    weights: _core.Rows | None = None  # if there are any, and they are in memory
    asides: Mapping[str, Collection[str]]  # the columns of each argument that gives a value a row

    @abstractmethod
    def moments(self, *, precise: bool) -> NamedMoments:
        """One pass, for the moments."""

    @abstractmethod
    def total(self, features: FeatureSet, of: Callable[[_core.Data], Statistic]) -> Statistic:
        """One more pass, for the sum in order of a statistic of each block of rows.

        `features` are those of the moments, perhaps without their first levels.
        """

    @abstractmethod
    def blocks(self, use: Callable[[Block], None], features: FeatureSet | None = None) -> None:
        """One pass, which gives `use` each block of rows in order, with its asides.

        In a first pass a block may have more levels than the one before it. A later one may ask
        for `features`, as in `total`.
        """

    def summed(
        self, start: Callable[[], Summing[Statistic]], features: FeatureSet | None = None
    ) -> Statistic:
        """One pass, for a summary that merges. `start` makes an empty one."""
        self.blocks((running := start()).add, features)
        total = running.total()
        assert total is not None
        return total

    def grouped(self, argument: str, *, precise: bool, only: Keys | None = None) -> NamedGroups:
        """One pass, for the moments of each key of one argument, or of `only` some."""
        return self.summed(lambda: RunningGroups(argument, precise=precise, only=only))

    def require_repeat(self, why: str) -> None:
        """For a model that is sure to need a second pass, to call before the first."""
        if not self.can_repeat:
            raise ValueError(
                f"{why}, but this source can be read only once. Pass files, a frame, a list of "
                "frames, an Arrow dataset or a DuckDB relation"
            )


class BatchPasses(Passes):
    """Rows in memory. `asides` are those of `set_aside`, for the rows that the batch has."""

    def __init__(self, batch: Batch, asides: Mapping[str, Aside] | None = None) -> None:
        self.asides = asides = asides or {}
        self._block = Block(batch.data, batch.schema, batch.n_rows, asides)
        self._batch, self.weights, self.n_dropped = batch, batch.weight, batch.n_dropped
        self.may_have_weights = batch.weight is not None
        self.starts_precise = batch.is_wide  # the rows are smaller than their products

    @classmethod
    def read(
        cls, X: object, y: object, weight: object, rules: Rules, bare: bool = False, **given: object
    ) -> "BatchPasses":
        """The rows of a fit, with the arguments `given` that have one value a row."""
        scale = given.pop("noise_scale", None)  # it becomes part of the data
        X, asides = set_aside(X, **given)
        columns = all_columns(asides)
        batch = read_batch(X, y, weight, rules=rules, asides=columns, bare=bare, noise_scale=scale)
        if batch.n_rows == 0:
            raise ValueError("X has no rows, and a fit needs at least one")
        return cls(batch, take_rows(asides, batch.features.kept))

    def moments(self, *, precise: bool) -> NamedMoments:
        data, schema = self._batch.data, self._batch.schema
        return NamedMoments.of(
            data, schema, precise=precise, targets_apart=has_many_targets(schema)
        )

    def total(self, features: FeatureSet, of: Callable[[_core.Data], Statistic]) -> Statistic:
        return of(self._with_features(features).data)

    def blocks(self, use: Callable[[Block], None], features: FeatureSet | None = None) -> None:
        use(self._with_features(features or self._batch.schema.features))

    def _with_features(self, features: FeatureSet) -> Block:
        block = self._block
        if features is not block.schema.features:
            block.data = self._batch.with_features(features)
            block.schema = block.schema.with_features(features)
        return block


class SourcePasses(Passes):
    """The rows of anything that `scan` reads. Every pass must find the same ones, in any order."""

    def __init__(self, source: object, target: object, **options: Any) -> None:
        if (weight := options.pop("sample_weight", None)) is not None:  # as fit calls it
            if options.get("weight") is not None:
                raise TypeError("weight and sample_weight are one option: give one of them")
            options["weight"] = weight
        self._scan = Scan(source, target, **options)
        self.asides, self.plan = self._scan.asides, self._scan.plan
        self.can_repeat = self._scan.can_repeat
        self.starts_precise = self._scan.precise
        self.n_targets = len(self._scan.targets)
        self.weight = 0.0  # of all the rows; known after a pass for moments
        self._first: tuple[int, int] | None = None  # the first pass's count of rows, and digest
        self._features: FeatureSet | None = None

    def moments(self, *, precise: bool) -> NamedMoments:
        return named_moments_of(self.folds(1, precise=precise)[0])

    def folds(self, k: int, *, precise: bool) -> list[Moments]:
        """One pass, for the moments of the folds that `scan_folds` makes."""
        with self._pass(self._features) as reading:
            folds = reading.moments(k, precise=precise)
        self.weight = sum(fold.n_samples for fold in folds)
        return folds

    def total(self, features: FeatureSet, of: Callable[[_core.Data], Statistic]) -> Statistic:
        return self.summed(lambda: RunningSum(of), features)

    def summed(
        self, start: Callable[[], Summing[Statistic]], features: FeatureSet | None = None
    ) -> Statistic:
        def work(reading: Pass) -> Statistic | None:
            _use_blocks(reading, (running := start()).add)
            return running.total()

        def merge(first: Statistic, second: Statistic, _: int) -> Statistic | None:
            (running := start()).keep(first)
            running.keep(second)
            return running.total()

        with self._pass(features or self._features) as reading:
            total = reading.shared(work, merge)
        assert total is not None
        return total

    def blocks(self, use: Callable[[Block], None], features: FeatureSet | None = None) -> None:
        with self._pass(features or self._features) as reading:
            _use_blocks(reading, use)

    def each(self, use: Callable[[Piece], None]) -> None:
        """One pass, for a model that takes the rows in order. The first pass finds the levels."""
        with self._pass(self._features) as reading:
            reading.run([use], spells_out_levels=True)

    @contextmanager
    def _pass(self, features: FeatureSet | None) -> Iterator[SplitPass]:
        if self._first:
            self.require_repeat("this fit needs a second pass")
        digest = Digest()
        yield (
            reading := SplitPass(self._scan, features, digest if self._scan.may_change else None)
        )
        found = reading.n_seen, digest.value
        if self._first is None:
            self._first, self._features = found, reading.features
            self.n_dropped = int(reading.n_dropped.sum())
            if reading.n_seen == self.n_dropped:
                reason = f": all {self.n_dropped:,} have a missing value" if self.n_dropped else ""
                if reading.empty_column:
                    reason += f". Leave column {reading.empty_column!r} out, or fill it"
                raise ValueError(f"the source has no rows to fit{reason}")
        elif found[0] != self._first[0]:
            hint = "" if found[0] else ", so perhaps it can be read only once"
            raise _changed(f"it had {self._first[0]:,} rows, and now has {found[0]:,}{hint}")
        elif found != self._first:
            raise _changed("its rows have other values")


def _use_blocks(reading: Pass, use: Callable[[Block], None]) -> None:
    features = reading.features

    def add(piece: Piece) -> None:
        if features and piece.schema.features != features:
            raise _changed("it has a new level")
        use(Block.of(piece))

    reading.run([add], spells_out_levels=True)


def _changed(how: str) -> ValueError:
    return ValueError(
        f"the source changed between two passes of the fit: {how}. Fit on a copy that stays as it "
        "is, or in one pass, with scan and fit_moments"
    )
