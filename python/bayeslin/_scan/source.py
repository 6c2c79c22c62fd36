"""The rows of one fit, which it may pass over any number of times."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any

from bayeslin._columns.census import FEW_VALUES, Census, MessyTableError, add_advice
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.frames import Frame, is_table
from bayeslin._columns.gaps import no_rows_left
from bayeslin._columns.inputs import advice_on, read_chunk
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._columns.preparation import AS_GIVEN
from bayeslin._columns.roles import Layout
from bayeslin._columns.rules import STRICT, Rules
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._columns.weights import AUTO, WeightTally
from bayeslin._io.sources import can_repeat
from bayeslin._results.moments import Moments, NamedMoments, has_many_targets
from bayeslin._scan.options import NewLabelsError, ScanOptions
from bayeslin._scan.plans import Plan, Survey
from bayeslin._scan.reading import Found, Pass, source_changed
from bayeslin._scan.samples import Sample, Sampled, sample_of
from bayeslin._scan.split import on_partitions
from bayeslin._scan.statistics import (
    FoldMoments,
    MomentsOf,
    Part,
    Statistic,
    Together,
    WithTally,
    merge,
)
from bayeslin._scan.tables import (
    ONE_PASS,
    Table,
    census_of,
    explained,
    text_census_of,
    whole_block,
)

_ROWS_AHEAD = 10**6  # that are counted beyond a fault, so that its error does not take a long pass


class Source(ABC):
    """Arrays, a frame, files or a cluster's partitions. Every pass must find the same rows."""

    roles: Mapping[str, Layout]  # the factors of each role that was given, and their columns
    plan: Plan | None = None  # of the formula, if there is one
    chunk: Chunk | None = None  # all the rows, if they are in memory
    can_repeat = True
    precise = False  # the user asked for precise moments
    n_dropped = n_seen = 0  # known after a pass; the second counts the dropped rows too
    weights: WeightTally | None = None  # known after a pass, if the rows have any
    n_passes = 0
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

    def replan(self, plan: Plan) -> None:
        """Read the rows with this plan from now on. It has nothing left to learn."""
        raise NotImplementedError

    def limit_dense_levels(self) -> None:
        """Raise ManyLevelsError, now or in a pass, for a categorical that is to be set apart."""
        raise NotImplementedError

    def set_apart(self, names: Sequence[str], role: str) -> None:
        """From now on, give these categoricals as factors of a role, and not as features."""
        raise NotImplementedError

    def watch(self, watcher: Callable[[Chunk], None] | None) -> None:
        """Show each chunk to `watcher` as it is read. Rows in memory are shown at once."""
        raise NotImplementedError

    def subtract_offset(self, subtracts: bool) -> None:
        """Say whether y is to be given less its offset. Rows in memory cannot be changed back."""
        raise NotImplementedError

    def keep_sample(self, size: Callable[[Chunk], int]) -> None:  # noqa: B027 (most need not)
        """Have the next pass keep so many rows, so that `sample` needs no pass of its own."""

    def sample(self, size: Callable[[Chunk], int], features: FeatureSet) -> Sample:
        """Return rows that are spread over all the source. `size` gives their number."""
        found = self.reduce(Sampled(size), features)
        return found.thinned(found.most)

    def explained(self, error: ValueError) -> ValueError:
        """Return an error that a fit on `chunk` raised, with every column in trouble listed."""
        return error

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
        return self.reduce(MomentsOf(precise or (False if self.can_repeat else None), apart))

    def folds(self, k: int, *, precise: bool) -> list[Moments]:
        """Make one pass, for the moments of the folds that `scan_folds` describes."""
        folds = []
        for fold, named in enumerate(self.total_of(FoldMoments(k, precise)) or [None] * k):
            n_dropped = len(range(fold, self.n_seen, k)) - (named.core.rows if named else 0)
            folds.append(Moments._of(named, precise=precise, n_dropped=n_dropped, files=self.files))
        return folds


def source_of_rows(
    X: object,
    y: object,
    sample_weight: object = None,
    *,
    rules: Rules = STRICT,
    sparse: str | None = None,
    weight_kind: str = AUTO,
    labels: tuple[Any, ...] = (),
    **roles: Any,
) -> "MemorySource":
    """Return the source of an estimator's `fit`. X may have no columns. `labels` are those of y."""
    chunk = read_chunk(X, y, sample_weight, sparse=sparse, rules=rules, **roles)
    if chunk.n_rows == 0:
        raise ValueError("X has no rows, and a fit needs at least one")
    if labels:
        features = chunk.schema.features
        features = features.prepared(features.preparation._replace(labels=labels))
        chunk.schema = chunk.schema.with_features(features)
    return MemorySource(chunk.as_kind(weight_kind), rules)


def open_source(
    source: object, target: object = None, *, once: bool = False, **given: Any
) -> Source:
    """Return the source of whatever `scan` reads. It takes the options of `scan`, and any role.

    `once` promises that the caller makes one pass, which then needs no checksum. Its sums are of
    the weights as they were given, since more rows may be added to them.
    """
    options = ScanOptions(target, **given)
    if once and options.plan and options.plan.parsed.offsets:
        raise ValueError(
            "moments hold no offset. Use bayeslin.fit, or subtract it from the target, as in "
            "I(y - z) ~ x"
        )
    if is_table(source) and not options.progress and (block := whole_block(source, options)):
        try:
            if not options.preparation:
                count = census_of if options.rules.imputes else text_census_of
                options.settle(count(block, options))
            if (table := Table(block, options, options.request.notation)).n_rows:
                return TableSource(table, options, once=once)
        except MessyTableError as error:
            raise explained(error, options, error.census) from None
    return BlockSource(source, options, once=once)


class MemorySource(Source):
    """Rows that are one chunk, so that a pass is one call."""

    chunk: Chunk

    def __init__(self, chunk: Chunk, rules: Rules = STRICT) -> None:
        self.chunk = self._latest = chunk
        self.roles, self.n_dropped = chunk.roles.layouts, chunk.n_dropped
        self.n_seen = chunk.n_rows + self.n_dropped
        self.weights, self._rules = chunk.weight_tally(), rules

    def total_of(
        self, statistic: Statistic[Part], features: FeatureSet | None = None
    ) -> Part | None:
        self.n_passes += 1
        return statistic.of(self._under(features))

    def ordered(self, use: Callable[[Chunk], None], features: FeatureSet | None = None) -> None:
        self.n_passes += 1
        use(self._under(features))

    def watch(self, watcher: Callable[[Chunk], None] | None) -> None:
        if watcher:
            watcher(self.chunk)

    def subtract_offset(self, subtracts: bool) -> None:
        if subtracts:
            self.chunk = self._latest = self.chunk.less_offset()

    def limit_dense_levels(self) -> None:
        self.chunk.schema.require_dense_levels()

    def set_apart(self, names: Sequence[str], role: str) -> None:
        self.chunk = self._latest = self.chunk.set_apart(names, role)
        self.roles = self.chunk.roles.layouts

    def sample(self, size: Callable[[Chunk], int], features: FeatureSet) -> Sample:
        return sample_of(self.chunk, size(self.chunk)).with_features(features)

    def explained(self, error: ValueError) -> ValueError:
        chunk = self.chunk
        if isinstance(frame := chunk.table, Frame):
            columns = frame.read(chunk.schema.features.names, chunk.name)
            add_advice(error, advice_on(columns, chunk.y_parts, chunk.roles, self._rules))
        return error

    def _under(self, features: FeatureSet | None) -> Chunk:
        if features is None:
            return self.chunk
        if features is not self._latest.schema.features:
            self._latest = self.chunk.with_features(features)
        return self._latest


class TableSource(MemorySource):
    """A frame in memory, whose columns are chosen by name."""

    def __init__(self, table: Table, options: ScanOptions, *, once: bool = False) -> None:
        def survey(plan: Plan) -> Survey:
            options.plan = plan
            return table.survey()

        self._table, self._options = table, options
        if options.plan:
            options.plan = options.plan.taught(survey, options.weight_kind)
        chunk = table.chunk(None)
        super().__init__(chunk if once else chunk.as_kind(options.weight_kind), options.rules)
        self.plan, self.precise = options.plan, options.precise
        warn_of_spellings(self.chunk.schema.features)

    def replan(self, plan: Plan) -> None:
        self.plan = self._options.plan = plan
        self.chunk = self._latest = self._table.chunk(None).as_kind(self._options.weight_kind)
        self.roles = self.chunk.roles.layouts

    def explained(self, error: ValueError) -> ValueError:
        placed = self._table.placed(error)
        if isinstance(placed, MessyTableError):
            return explained(placed, self._options, placed.census)
        return placed


class BlockSource(Source):
    """Rows that are read a block at a time, in each pass anew."""

    def __init__(self, source: object, options: ScanOptions, *, once: bool = False) -> None:
        self._source, self._options = source, options
        self.roles, self.plan, self.precise = options.roles, options.plan, options.precise
        self.can_repeat = options.restarts_for_labels = can_repeat(source)
        self._once, self._untaught = once, options.plan
        self._first: Found | None = None
        self._features: FeatureSet | None = None
        self._to_sample: Sampled | None = None
        self._sample: Sample | None = None

    def limit_dense_levels(self) -> None:
        self._options.limits_dense_levels = True

    def set_apart(self, names: Sequence[str], role: str) -> None:
        before = self._options.apart
        self._options.apart = [*(before[0] if before else ()), *names], role
        layout = {**self.roles.get(role, {}), **{name: (name,) for name in names}}
        self.roles = {**self.roles, role: layout}
        self._first = self._features = self._sample = None

    def watch(self, watcher: Callable[[Chunk], None] | None) -> None:
        self._options.watcher = watcher

    def subtract_offset(self, subtracts: bool) -> None:
        self._options.subtracts_offset = subtracts

    def keep_sample(self, size: Callable[[Chunk], int]) -> None:
        self._to_sample = Sampled(size)

    def sample(self, size: Callable[[Chunk], int], features: FeatureSet) -> Sample:
        kept = self._sample
        if kept and (most := size(kept.pieces[-1].chunk)) <= kept.most:
            return kept.thinned(most).with_features(features)
        return super().sample(size, features)

    def total_of(
        self, statistic: Statistic[Part], features: FeatureSet | None = None
    ) -> Part | None:
        if sampled := self._to_sample:
            self._to_sample = None
            both = self.total_of(Together(statistic, sampled), features)
            total, self._sample = both or (None, None)
            return total
        options = self._options
        if not options.weight or self.weights or self._once:
            return self._total(statistic, features)
        # Only the last block settles the kind and the mean of the weights, so the first pass is
        # rescaled once it has ended.
        part: Any
        part, tally = self._total(WithTally(statistic), features) or (None, None)
        if tally:
            options.weighting = tally.weighting_for(options.weight_kind)
            self.weights = tally.under(options.weighting)
        return None if part is None else part.reweighted(options.weighting)

    def _total(self, statistic: Statistic[Part], features: FeatureSet | None) -> Part | None:
        work = partial(Pass.reduce, statistic=statistic)

        def read(reading: Pass) -> Part | None:
            return on_partitions(
                reading, work, partial(_merge_parts, statistic, not reading.starts)
            )

        return self._pass_finding_codes(features, read)

    def ordered(self, use: Callable[[Chunk], None], features: FeatureSet | None = None) -> None:
        self._pass(features, lambda reading: reading.run(use))
        self.require_rows()

    def replan(self, plan: Plan) -> None:
        self.plan = self._options.plan = plan
        self._features = self._sample = None

    def require_rows(self) -> None:
        if self._first and self.n_seen == self.n_dropped:
            reason = no_rows_left(self.n_dropped, self._first.empty_column)
            raise ValueError(f"the source has no rows to fit{reason}")

    def _pass_finding_codes(
        self, features: FeatureSet | None, read: Callable[[Pass], Part]
    ) -> Part:
        """Make a pass. Start a first one again for a new label, or for numbers that are codes."""
        may_restart = self.can_repeat and not (features or self._features)
        try:
            result = self._pass(features, read)
            if not (may_restart and self._options.adopt_late_codes()):
                return result
        except NewLabelsError as found:
            if not may_restart:
                raise source_changed("its target has a new label") from None
            (self._options.labels,) = found.args
        except ValueError:
            if not (may_restart and self._options.adopt_late_codes()):
                raise
        self._first = self._features = None
        return self._pass_finding_codes(features, read)

    def _pass(self, features: FeatureSet | None, read: Callable[[Pass], Part]) -> Part:
        """Make a pass. If it meets a messy table, count what the whole table holds.

        No partition of a cluster can tell alone that text hardly repeats. So the first pass there
        takes all the columns, and is made again in the rare case that some must be left out.
        """
        options, reading = self._options, None
        try:
            result = read(reading := self._start(features))
            found = reading.found
            is_messy = not options.preparation and _may_have_identifier(found, options)
            if is_messy and self._leaves_out_more(self._census()):
                return self._pass(features, read)
        except MessyTableError as error:
            census = error.census and error.census._replace(is_whole=False)
            if self.can_repeat:
                with suppress(ValueError):  # the first fault is the one to report
                    census = self._census(_ROWS_AHEAD + (reading.found.n_seen if reading else 0))
            if self.can_repeat and not options.preparation and self._leaves_out_more(census):
                return self._pass(features, read)
            raise explained(error, options, census) from None
        options.preparation = options.preparation or AS_GIVEN
        self._finish(reading)
        return result

    def _census(self, most_rows: float = math.inf) -> Census | None:
        reading = Pass(self._source, self._options, None, digests=False)
        work = partial(Pass.census, most_rows=most_rows)
        return on_partitions(reading, work, lambda earlier, later, _: merge(earlier, later))

    def _leaves_out_more(self, census: Census | None) -> bool:
        """Settle the preparation, and if it leaves a column out, forget the passes so far."""
        options = self._options
        options.settle(census)
        if not (options.preparation and options.preparation.left_out):
            return False
        options.plan, self._first = self._untaught, None
        return True

    def _start(self, features: FeatureSet | None) -> Pass:
        if self._first:
            self.require_repeat("this fit needs a second pass")
        else:
            self._learn()
        digests = self.can_repeat and (not self._once or self._first is not None)
        reading = Pass(self._source, self._options, features or self._features, digests=digests)
        if self._first:
            lengths = self._first.lengths
            reading.starts = dict(
                zip(lengths, accumulate(lengths.values(), initial=0), strict=False)
            )
        return reading

    def _learn(self) -> None:
        """Before the first pass, make those that imputation and a formula need."""
        options = self._options
        if options.rules.imputes and not options.preparation:
            self.require_repeat('missing="impute" needs a pass for the means')
            options.settle(self._census())
        if options.plan and self.can_repeat:
            self.plan = options.plan = options.plan.taught(self._survey, options.weight_kind)
        elif options.plan:
            options.plan.require_taught(ONE_PASS)

    def _survey(self, plan: Plan) -> Survey | None:
        reading = Pass(self._source, self._options, None, digests=True)
        work = partial(Pass.survey, plan=plan)
        survey = on_partitions(reading, work, partial(_merge_surveys, self._options.rules))
        if survey and survey.tallies:
            self.n_passes += 1
            self._compare(reading.found)
        return survey

    def _finish(self, reading: Pass) -> None:
        found = reading.found
        self.n_passes += 1
        if found.features and self._options.limits_dense_levels:  # no one partition had so many
            Schema(found.features, len(self._options.targets)).require_dense_levels()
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


def _may_have_identifier(found: Found, options: ScanOptions) -> bool:
    columns = found.features.inputs if found.features else []
    optional = options.optional_among([column.name for column in columns])
    most = max((len(column.levels) for column in columns if column.name in optional), default=0)
    return most >= FEW_VALUES and 2 * most > found.n_seen - found.n_dropped


def _merge_parts(
    statistic: Statistic[Part], counts_from_zero: bool, earlier: Any, later: Any, n_rows: int
) -> Any:
    """In a first pass, no partition knows how many rows come before it."""
    if later is not None and counts_from_zero:
        later = statistic.moved(later, n_rows)
    return merge(earlier, later)


def _merge_surveys(rules: Rules, earlier: Any, later: Any, n_rows: int) -> Any:
    return earlier.merged(later, rules.max_levels) if earlier and later else earlier or later
