"""The reading loop: one pass over a source, as pieces of rows in the core's terms."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import flag
from bayeslin._base.errors import WrongTypeError
from bayeslin._base.messages import Message, Option
from bayeslin._columns.formula.evaluation import target_columns
from bayeslin._columns.frame_rows import Part, Where, frame_parts
from bayeslin._columns.frames import Frame, frame_of, is_table
from bayeslin._columns.gaps import missing_rows
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._columns.rules import table_rules
from bayeslin._columns.schema import (
    CATEGORY,
    MAX_LEVELS,
    NUMBER,
    FeatureSet,
    Schema,
    as_number,
)
from bayeslin._columns.values import WHOLE_FLOATS, Values, as_categories
from bayeslin._io.missing import TO_DROP, refuse_bad_value, without_rows
from bayeslin._io.request import Request, TextOptions, name_list
from bayeslin._io.row_blocks import RowBlock
from bayeslin._io.sources import can_repeat, read_blocks
from bayeslin._results.grouped import GroupedMoments
from bayeslin._results.moments import Moments
from bayeslin._scan.blocks import Block, RunningGroups
from bayeslin._scan.pieces import Piece, RunningMoments, require_memory_for_folds
from bayeslin._scan.plans import Plan, Survey

# Multiplications that take about half a second. Only the main thread sees Ctrl-C.
_LONG_WORK = 4e9

_KEY_ARGUMENTS = {"by", "groups", "absorb", "cluster"}

_ONE_PASS = "this source can be read only once"

Job = Callable[[], None]


class Scan:
    """A source, and how to read it: the options of `bayeslin.scan`, checked.

    `asides` has the columns of each argument that gives one value a row, such as groups. They are
    no features unless `features` lists them, and beside them there need be no features at all.
    """

    def __init__(
        self,
        source: object,
        target: object,
        *,
        formula: object = None,
        asides: Mapping[str, object] | None = None,
        features: object = None,
        categorical: object = None,
        weight: str | None = None,
        missing: str = "raise",
        precise: bool = False,
        progress: bool | None = None,
        levels: object = None,
        max_levels: int = MAX_LEVELS,
        **text: Any,
    ) -> None:
        if unknown := sorted(text.keys() - TextOptions._fields):
            raise TypeError(f"there is no option {unknown[0]!r}. The options are those of scan")
        if not isinstance(weight, str | None):
            raise TypeError(f"weight must be the name of a column, not {type(weight).__name__}")
        self.plan = plan = None if formula is None else Plan.of(formula)
        if plan:
            _check_formula(plan, target, features)
            target = plan.parsed.target_columns
            features = (
                None
                if plan.takes_rest
                else [name for name in plan.inputs if name not in (*target, weight)]
            )
        elif target is None:
            raise TypeError("give a target, or a formula")
        self.targets, self.is_vector = name_list(target, "target"), isinstance(target, str)
        self.features = None if features is None else name_list(features, "features")
        self.categorical = [] if categorical is None else name_list(categorical, "categorical")
        self.weight = weight
        self.others = self.targets + ([] if weight is None else [weight])
        self.asides = {
            argument: _column_names(names, argument)
            for argument, names in (asides or {}).items()
            if names is not None
        }
        self.beside = list(dict.fromkeys(name for own in self.asides.values() for name in own))
        self.scales = self.asides.get("noise_scale", [])
        self.has_keys = bool(self.asides.keys() - {"noise_scale"})
        self.rules = table_rules(missing=missing, levels=levels, max_levels=max_levels)
        self.drops = self.rules.missing == "drop"
        self.precise = flag(precise, "precise")
        self._check_names()
        declared = {column.name: frozenset(column.levels) for column in self.rules.declared}
        self.categorical += [name for name in declared if name not in self.categorical]
        if plan:
            self.categorical += [name for name in plan.only_levels if name not in self.categorical]
        self.source, self.can_repeat = source, can_repeat(source)
        # A formula may take several passes, and a frame's text need be read for only one.
        self._held: list[RowBlock] | None = [] if plan and is_table(source) else None
        self.may_change = self.can_repeat and self._held is None
        self.progress = None if progress is None else flag(progress, "progress")
        # One for all passes, so that they agree on the columns, and a file's warnings come once.
        self.request = Request(
            self.others + (self.features or self.categorical) + self.beside,
            takes_rest=self.features is None,
            kinds=dict.fromkeys(self.others + self.scales, NUMBER)
            | dict.fromkeys(self.categorical, CATEGORY),
            text=TextOptions(**text).checked(),
            levels=declared,
        )

    def _check_names(self) -> None:
        if not self.targets or (self.features == [] and not self.plan and not self.has_keys):
            raise ValueError(f"{'features' if self.targets else 'target'} names no column")
        if len(self.scales) > 1:
            raise ValueError(f"noise_scale must be one column, not {len(self.scales)}")
        if self.scales and "by" in self.asides:
            raise ValueError(
                "grouped moments take no noise_scale: they count a group's rows by their weights"
            )
        seen = set()
        for name in self.others + (self.features or []):
            if name in seen:
                raise ValueError(f"column {name!r} is named twice in target, features and weight")
            seen.add(name)
        for name in self.categorical:
            is_unread = self.features is not None and name not in self.features + self.beside
            if name in self.others or is_unread:
                raise ValueError(f"categorical names {name!r}, which is not among the features")
        for name, *_ in self.rules.declared:
            if not self.is_feature(name) or name not in (self.features or [name]):
                raise ValueError(f"levels names {name!r}, which is not among the features")
        for argument, names in self.asides.items():
            if both := [name for name in names if name in self.targets]:
                raise ValueError(f"column {both[0]!r} is named in both target and {argument}")

    @contextmanager
    def blocks(self) -> Iterator[Iterable[RowBlock]]:
        with read_blocks(self.source, self.request, self.progress) as blocks:
            if self._held == []:
                self._held = [block._replace(column=cache(block.column)) for block in blocks]
            yield self._held or blocks

    def columns_of(self, block: RowBlock) -> dict[str, Values]:
        """Those in use. The first block tells a formula what they are."""
        plan, names = self.plan, block.names
        if plan and plan.is_resolved:
            used = {*plan.inputs, *self.others, *self.beside}
            names = [name for name in names if name in used]
        columns = {name: block.column(name) for name in names}
        for name in columns.keys() & self.categorical:
            columns[name] = as_categories(columns[name])
        if plan and not plan.is_resolved:
            taken = self.others + self.beside
            self.plan = plan.resolved(columns, taken, self.rules, block.where.name)
            return self.columns_of(block)
        return columns

    def is_feature(self, name: str) -> bool:
        return name in (self.features or ()) or name not in self.others + self.beside


def _check_formula(plan: Plan, target: object, features: object) -> None:
    if target is not None or features is not None:
        raise TypeError("a formula names the target and the features: leave those out")
    if plan.parsed.bars and not plan.takes_groups:
        raise ValueError(
            "only bayeslin.fit takes a formula with a group term. To scan by group, give by"
        )
    if not plan.given and not any(plan.terms) and not plan.parsed.bars and not plan.takes_rest:
        raise ValueError("the formula has no term, and a fit needs at least one")


def _column_names(names: object, argument: str) -> list[str]:
    if not isinstance(names, str | list | tuple):
        raise TypeError(
            f"with a source, {argument} must name columns, not be {type(names).__name__}"
        )
    listed = name_list(names, argument)
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"{argument} names {'a column twice' if listed else 'no column'}")
    return listed


class Pass:
    """One reading of a source. Row i goes to fold i mod k, counting the rows that are dropped.

    `features` are those to start from, and grow by any new level. `watch` sees each block's
    columns as they were read.
    """

    def __init__(
        self,
        scan: Scan,
        features: FeatureSet | None = None,
        watch: Callable[[Mapping[str, Values]], None] | None = None,
    ) -> None:
        self._scan, self._watch = scan, watch
        self.features = features
        self.n_seen = 0
        self.empty_column: str | None = None  # one that had no value in a whole block
        self.n_dropped = np.zeros(1, dtype=np.int64)

    def moments(self, k: int, *, precise: bool) -> list[Moments]:
        """Read the source into the moments of k folds."""
        require_memory_for_folds(k, 0, 0)
        folds = [RunningMoments(k, precise=precise) for _ in range(k)]
        self.run([fold.add for fold in folds], spells_out_levels=precise)
        files = tuple(self._scan.request.files)
        return [
            Moments._of(fold.total(), precise=precise, n_dropped=n_dropped, files=files)
            for fold, n_dropped in zip(folds, self.n_dropped.tolist(), strict=True)
        ]

    def grouped(self, argument: str, *, precise: bool) -> GroupedMoments:
        """Read the source into the moments of each key of one argument."""
        groups = RunningGroups(argument, precise=precise)
        self.run([lambda piece: groups.add(Block.of(piece))], spells_out_levels=True)
        files, n_dropped = tuple(self._scan.request.files), int(self.n_dropped[0])
        return GroupedMoments._of(groups.total(), precise=precise, n_dropped=n_dropped, files=files)

    def run(self, folds: Sequence[Callable[[Piece], None]], *, spells_out_levels: bool) -> None:
        """Read the source, and call each fold's function with its pieces, in order.

        `spells_out_levels` says that their work grows with the levels, and not just the columns.
        """
        scan, before = self._scan, self.features
        self.n_dropped = np.zeros(len(folds), dtype=np.int64)
        self._teach()
        with scan.blocks() as blocks:
            _overlapped(blocks, partial(self._add, folds, spells_out_levels))
        if self.features:
            warn_of_spellings(self.features, before)

    def _teach(self) -> None:
        """Before the first pass, make those that a formula needs."""
        scan = self._scan
        if scan.plan and scan.can_repeat:
            scan.plan = scan.plan.taught(self.survey)
        elif scan.plan:
            scan.plan.require_taught(_ONE_PASS)

    def survey(self, plan: Plan) -> Survey | None:
        """Read the source for what a formula must learn next. None if it has no rows."""
        scan, total = self._scan, None
        scan.plan = plan
        with scan.blocks() as blocks:
            for block in blocks:
                columns = kept = scan.columns_of(block)
                if not scan.plan.unlearned:
                    return Survey(scan.plan, {})
                where = block.where
                if scan.drops and (gaps := missing_rows(columns, block.n_rows)).any():
                    if gaps.all():
                        continue
                    kept, where = without_rows(columns, where, gaps)
                with self._placing_errors(block, columns):
                    found = scan.plan.survey(self._frame(kept, where), where, scan.rules)
                total = total.merged(found, scan.rules.max_levels) if total else found
        return total

    def _frame(self, columns: Mapping[str, Values], where: Where) -> Frame:
        weight = self._scan.weight
        weights = numbers_in(columns[weight], weight, where)[0] if weight else None
        return frame_of(columns, len(next(iter(columns.values())).array), weights)

    def _add(
        self, folds: Sequence[Callable[[Piece], None]], spells_out_levels: bool, block: RowBlock
    ) -> Job | None:
        """Use a block, or if that is long work, return it as a job."""
        scan, k = self._scan, len(folds)
        columns = scan.columns_of(block)
        if self._watch:
            self._watch(columns)
        first, self.n_seen = self.n_seen, self.n_seen + block.n_rows
        picks: list[Any] = [slice((fold - first) % k, None, k) for fold in range(k)]
        kept, where = columns, block.where
        if scan.drops and (gaps := missing_rows(columns, block.n_rows)).any():
            self.n_dropped += [np.count_nonzero(gaps[pick]) for pick in picks]
            if gaps.all():
                empty = (
                    name for name in columns if missing_rows({name: columns[name]}, len(gaps)).all()
                )
                self.empty_column = self.empty_column or next(empty, None)
                return None
            kept, where = without_rows(columns, where, gaps)
            if k > 1:
                places = np.cumsum(~gaps) - 1
                picks = [places[pick][~gaps[pick]] for pick in picks]

        with self._placing_errors(block, columns):
            piece = self._piece(kept, where)._replace(first_row=first)

        def job() -> None:
            with self._placing_errors(block, columns):
                for use, pick in zip(folds, picks, strict=True):
                    use(piece.take(pick))

        width = piece.schema.features.width if spells_out_levels else len(piece.x)
        if max(piece.n_rows, k * width * spells_out_levels) * width**2 > _LONG_WORK:
            return job
        job()
        return None

    @contextmanager
    def _placing_errors(self, block: RowBlock, columns: Mapping[str, Values]) -> Iterator[None]:
        """The core checks values as it reads them, so a clean block is read only once."""
        try:
            yield
        except ValueError:
            if_missing = None if self._scan.drops else TO_DROP
            refuse_bad_value(block, columns, weight=self._scan.weight, if_missing=if_missing)
            raise

    def _piece(self, columns: Mapping[str, Values], where: Where) -> Piece:
        scan = self._scan
        targets = [numbers_in(columns[name], name, where) for name in scan.targets]
        weights = [numbers_in(columns[scan.weight], scan.weight, where)] if scan.weight else []
        features = {name: values for name, values in columns.items() if scan.is_feature(name)}
        names, is_vector = tuple(scan.targets), scan.is_vector
        if plan := scan.plan:
            if not self.features:
                plan.require_taught(_ONE_PASS)
                self.features = plan.features(scan.rules)
            assert self.features.design
            features, names = dict(columns), tuple(node.name for node in plan.parsed.targets)
            left = target_columns(self.features.design, self._frame(columns, where), where)
            targets, is_vector = [(own, None) for own in left], len(left) == 1
        if not features and not scan.has_keys:
            raise ValueError(f"{where.name} has no column to use as a feature")
        parts, self.features, _ = frame_parts(
            frame_of(features, len(targets[0][0]), weights[0][0] if weights else None),
            self.features,
            where,
            may_grow=True,
            rules=scan.rules,
        )
        schema = Schema(self.features, len(targets), is_vector, names)
        asides = {arg: {name: columns[name] for name in own} for arg, own in scan.asides.items()}
        for argument in asides.keys() & _KEY_ARGUMENTS:
            for name, values in asides[argument].items():
                _require_exact(values, name, where)
        for name in scan.scales:
            require_scales(numbers_in(columns[name], name, where)[0], name, where)
        return Piece(where.name, schema, parts, targets, weights, asides)


def _overlapped(blocks: Iterable[RowBlock], use: Callable[[RowBlock], Job | None]) -> None:
    """Use each block on a second thread while this one reads the next.

    Reading stays on the caller's thread, because database cursors may not leave theirs. So does a
    job that `use` hands back, so that Ctrl-C can stop it.
    """
    from concurrent.futures import Future, ThreadPoolExecutor

    pending: list[Future[Job | None]] = []

    def finish_pending() -> None:
        if pending and (job := pending.pop().result()):
            job()

    with ThreadPoolExecutor(1, "bayeslin-scan") as worker:
        try:
            for block in blocks:
                finish_pending()
                pending.append(worker.submit(use, block))
        except Exception:
            # A fault in an earlier block takes precedence over one in reading the next.
            try:
                finish_pending()
            except Exception as earlier:
                raise earlier from None
            raise
        finish_pending()


def _require_exact(values: Values, name: str, where: Where) -> None:
    """A text file's numbers are read as floats, which would make one key of two long ones."""
    is_float = values.integers is None and values.array.dtype.kind == "f"
    if is_float and (is_long := np.abs(values.array) >= WHOLE_FLOATS).any():
        advice = Message(". List the column in ", Option("categorical"), " to keep its digits")
        raise where.error("has a key too long for a float", int(is_long.argmax()), name, advice)


def require_scales(scales: NDArray[Any], name: str, where: Where) -> None:
    least, largest = map(np.float64, _core.scale_limits)
    if (is_bad := ~((scales >= least) & (scales <= largest))).any():
        scale = float(scales[row := int(is_bad.argmax())])
        rule = f"between {least:g} and {largest:g}" if scale > 0 else "greater than 0"
        raise where.error(f"has the noise scale {scale:g}", row, name, f", which must be {rule}")


def numbers_in(values: Values, name: str, where: Where) -> Part:
    """A target or the weights."""
    if values.kind != CATEGORY:
        return values.array, None
    is_word = np.array([as_number(level) is None for level in values.levels] + [False])
    if (words := is_word[values.array]).any():
        row = int(words.argmax())
        problem = f"has {values.levels[values.array[row]]!r}"
        raise where.error(problem, row, name, ", which must hold numbers")
    raise WrongTypeError(f"column {name!r} of {where.name} must hold numbers, not text or levels")
