"""The rows of one fit, which it may pass over any number of times."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from bayeslin import _core
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.frames import is_table
from bayeslin._columns.inputs import read_chunk
from bayeslin._columns.keys import Keys
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._columns.roles import Layout, columns_in
from bayeslin._columns.rules import STRICT, Rules
from bayeslin._columns.schema import FeatureSet
from bayeslin._io.sources import can_repeat
from bayeslin._results.grouped import NamedGroups
from bayeslin._results.moments import Moments, NamedMoments, has_many_targets
from bayeslin._scan.options import ScanOptions
from bayeslin._scan.plans import Plan, Survey
from bayeslin._scan.reading import Found, Pass, source_changed
from bayeslin._scan.split import on_partitions
from bayeslin._scan.statistics import (
    FoldMoments,
    GroupMoments,
    MomentsOf,
    Part,
    Statistic,
    Summed,
    merge,
)
from bayeslin._scan.tables import ONE_PASS, Table, whole_block


class Source(ABC):
    """Arrays, a frame, files or a cluster's partitions. Every pass must find the same rows."""

    roles: Mapping[str, Layout]  # the factors of each role that was given, and their columns
    plan: Plan | None = None  # of the formula, if there is one
    chunk: Chunk | None = None  # all the rows, if they are in memory
    can_repeat = True
    precise = False  # the user asked for precise moments
    n_dropped = n_seen = 0  # known after a pass; the second counts the dropped rows too
    files: tuple[str, ...] = ()  # those that the last pass read

    @abstractmethod
    def total_of(
        self, statistic: Statistic[Part], features: FeatureSet | None = None
    ) -> Part | None:
        """As `reduce`, but None if there are no rows."""

    @abstractmethod
    def ordered(self, use: Callable[[Chunk], None], features: FeatureSet | None = None) -> None:
        """Make one pass that brings the rows to this process, and gives them to `use` in order."""

    def reduce(self, statistic: Statistic[Part], features: FeatureSet | None = None) -> Part:
        """Make one pass, where the rows are, and return the statistic of them all.

        In the first pass a chunk may have more levels than the one before it. A later pass has the
        `features` that the first found, or if they are given, the same without their first levels.
        """
        total = self.total_of(statistic, features)
        self.require_rows()
        assert total is not None
        return total

    def require_rows(self) -> None:  # noqa: B027 (rows in memory are counted when they are read)
        """Raise if the last pass found no row to use."""

    def require_repeat(self, why: str) -> None:
        """Raise if there can be no second pass. A model that needs one asks before the first."""
        if not self.can_repeat:
            raise ValueError(
                f"{why}, but this source can be read only once. Pass files, a frame, a list of "
                "frames, an Arrow dataset or a DuckDB relation"
            )

    @property
    def starts_precise(self) -> bool:
        """Whether the first moments should be precise, as where rows are smaller than products."""
        return self.precise or (self.chunk is not None and self.chunk.is_wide)

    def moments(self, *, precise: bool) -> NamedMoments:
        apart = self.chunk is not None and has_many_targets(self.chunk.schema)
        return self.reduce(MomentsOf(precise, apart))

    def folds(self, k: int, *, precise: bool) -> list[Moments]:
        """Make one pass, for the moments of the folds that `scan_folds` describes."""
        folds = []
        for fold, named in enumerate(self.total_of(FoldMoments(k, precise)) or [None] * k):
            n_dropped = len(range(fold, self.n_seen, k)) - (named.core.rows if named else 0)
            folds.append(Moments._of(named, precise=precise, n_dropped=n_dropped, files=self.files))
        return folds

    # Former names, until their last users have switched.

    @property
    def asides(self) -> Mapping[str, list[str]]:
        return {role: columns_in(each) for role, each in self.roles.items() if role != "weight"}

    @property
    def may_have_weights(self) -> bool:
        return "weight" in self.roles

    @property
    def weights(self) -> _core.Rows | None:
        return self.chunk.weight if self.chunk else None

    def total(self, features: FeatureSet, of: Callable[[_core.Data], Part]) -> Part:
        return self.reduce(Summed(of), features).value

    def blocks(self, use: Callable[[Chunk], None], features: FeatureSet | None = None) -> None:
        self.ordered(use, features)

    def grouped(self, argument: str, *, precise: bool, only: Keys | None = None) -> NamedGroups:
        return self.reduce(GroupMoments(argument, precise, only))


def source_of_rows(
    X: object,
    y: object,
    sample_weight: object = None,
    *,
    rules: Rules = STRICT,
    sparse: str | None = None,
    **roles: Any,
) -> "MemorySource":
    """Return the source of an estimator's `fit`. X may have no columns."""
    chunk = read_chunk(X, y, sample_weight, sparse=sparse, rules=rules, **roles)
    if chunk.n_rows == 0:
        raise ValueError("X has no rows, and a fit needs at least one")
    return MemorySource(chunk)


def open_source(
    source: object, target: object = None, *, once: bool = False, **given: Any
) -> Source:
    """Return the source of whatever `scan` reads. It takes the options of `scan`, and any role.

    `once` promises that the caller makes one pass, which then needs no checksum.
    """
    options = ScanOptions(target, **given)
    if is_table(source) and not options.progress and (block := whole_block(source, options)):
        table = Table(block, options)
        if table.n_rows:
            return _table_source(table, options)
    return BlockSource(source, options, once=once)


class MemorySource(Source):
    """Rows that are one chunk, so that a pass is one call."""

    chunk: Chunk

    def __init__(
        self, chunk: Chunk, placing_errors: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> None:
        self.chunk = self._latest = chunk
        self.roles, self.n_dropped = chunk.roles.layouts, chunk.n_dropped
        self.n_seen = chunk.n_rows + self.n_dropped
        self._placing_errors = placing_errors

    def total_of(
        self, statistic: Statistic[Part], features: FeatureSet | None = None
    ) -> Part | None:
        with self._placing_errors():
            return statistic.of(self._under(features))

    def ordered(self, use: Callable[[Chunk], None], features: FeatureSet | None = None) -> None:
        with self._placing_errors():
            use(self._under(features))

    def _under(self, features: FeatureSet | None) -> Chunk:
        if features is None:
            return self.chunk
        if features is not self._latest.schema.features:
            self._latest = self.chunk.with_features(features)
        return self._latest


def _table_source(table: Table, options: ScanOptions) -> MemorySource:
    def survey(plan: Plan) -> Survey:
        options.plan = plan
        return table.survey()

    if options.plan:
        options.plan = options.plan.taught(survey)
    source = MemorySource(chunk := table.chunk(None), table.placing_errors)
    source.plan, source.precise = options.plan, options.precise
    warn_of_spellings(chunk.schema.features)
    return source


class BlockSource(Source):
    """Rows that are read a block at a time, in each pass anew."""

    def __init__(self, source: object, options: ScanOptions, *, once: bool = False) -> None:
        self._source, self._options = source, options
        self.roles, self.plan, self.precise = options.roles, options.plan, options.precise
        self.can_repeat = can_repeat(source)
        self._once = once
        self._first: Found | None = None
        self._features: FeatureSet | None = None

    def total_of(
        self, statistic: Statistic[Part], features: FeatureSet | None = None
    ) -> Part | None:
        reading = self._start(features)
        work = partial(Pass.reduce, statistic=statistic)
        total = on_partitions(reading, work, partial(_merge_parts, statistic))
        self._finish(reading)
        return total

    def ordered(self, use: Callable[[Chunk], None], features: FeatureSet | None = None) -> None:
        reading = self._start(features)
        reading.run(use)
        self._finish(reading)
        self.require_rows()

    def require_rows(self) -> None:
        if self._first and self.n_seen == self.n_dropped:
            reason = f": all {self.n_dropped:,} have a missing value" if self.n_dropped else ""
            if self._first.empty_column:
                reason += f". Leave column {self._first.empty_column!r} out, or fill it"
            raise ValueError(f"the source has no rows to fit{reason}")

    def _start(self, features: FeatureSet | None) -> Pass:
        """Before the first pass, make those that a formula needs."""
        options = self._options
        if self._first:
            self.require_repeat("this fit needs a second pass")
        elif options.plan and self.can_repeat:
            options.plan = options.plan.taught(self._survey)
        elif options.plan:
            options.plan.require_taught(ONE_PASS)
        digests = self.can_repeat and (not self._once or self._first is not None)
        return Pass(self._source, options, features or self._features, digests=digests)

    def _survey(self, plan: Plan) -> Survey | None:
        reading = Pass(self._source, self._options, None, digests=True)
        work = partial(Pass.survey, plan=plan)
        survey = on_partitions(reading, work, partial(_merge_surveys, self._options.rules))
        if survey and survey.tallies:
            self._compare(reading.found)
        return survey

    def _finish(self, reading: Pass) -> None:
        found = reading.found
        self._compare(found)
        self.n_seen, self.n_dropped = found.n_seen, found.n_dropped
        self.files = tuple(self._options.request.files)
        if not self._features and found.features:
            self._features = found.features
            warn_of_spellings(found.features, reading.features)

    def _compare(self, found: Found) -> None:
        first = self._first = self._first or found
        if found.n_seen != first.n_seen:
            hint = "" if found.n_seen else ", so perhaps it can be read only once"
            raise source_changed(
                f"it had {first.n_seen:,} rows, and now has {found.n_seen:,}{hint}"
            )
        if found.digest != first.digest:
            raise source_changed("its rows have other values")


def _merge_parts(statistic: Statistic[Part], earlier: Any, later: Any, n_rows: int) -> Any:
    return merge(earlier, None if later is None else statistic.moved(later, n_rows))


def _merge_surveys(rules: Rules, earlier: Any, later: Any, n_rows: int) -> Any:
    return earlier.merged(later, rules.max_levels) if earlier and later else earlier or later
