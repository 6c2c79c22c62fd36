"""A block of a source's rows, whose columns are chosen by name, as a chunk."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.errors import WrongTypeError
from bayeslin._base.messages import Message, Option
from bayeslin._columns.census import Census, MessyTableError
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.classes import as_outcomes
from bayeslin._columns.formula.evaluation import offset_in, target_columns
from bayeslin._columns.frame_rows import frame_parts
from bayeslin._columns.frames import Frame, Where, as_frame, frame_of
from bayeslin._columns.gaps import filled, missing_rows
from bayeslin._columns.preparation import AS_GIVEN
from bayeslin._columns.roles import KEYS, NUMBERS, Roles, columns_in
from bayeslin._columns.schema import CATEGORY, FeatureSet, Schema, as_number
from bayeslin._columns.text.notation import PLAIN, Notation
from bayeslin._columns.values import WHOLE_FLOATS, Columns, Mask, Part, Values, as_categories
from bayeslin._io.missing import refuse_bad_value
from bayeslin._io.row_blocks import RowBlock, read_now
from bayeslin._scan.options import ScanOptions
from bayeslin._scan.plans import Survey

NAME = "the source"
ONE_PASS = "this source can be read only once"


def whole_block(table: object, options: ScanOptions) -> RowBlock | None:
    """Return a frame in memory as one block, whose columns are read once. None if it is empty."""
    if not (frame := as_frame(table, NAME)) or not frame.n_rows:
        return None
    request = options.request
    places = request.choose(frame.names, NAME, frame.labels)
    where = Where(NAME)
    try:
        found = frame.read([frame.names[j] for j in places.values()], NAME).values()
        given = dict(zip(places, found, strict=True)).__getitem__
    except ValueError:  # which matters only if that column is used
        given = read_now(places, lambda name: frame.column(places[name]))
    column = read_now(places, lambda name: request.reader.read(name, given(name), where))
    return RowBlock(list(places), frame.n_rows, column, where, 0, {})


def _read_columns(block: RowBlock, options: ScanOptions) -> tuple[Columns, dict[str, ValueError]]:
    """Return the columns in use that can be read, and the error of each other one."""
    columns, errors = {}, {}
    for name in options.used(block.names):
        try:
            columns[name] = block.column(name)
        except ValueError as error:
            errors[name] = error
    for name in columns.keys() & options.categorical:
        columns[name] = as_categories(columns[name])
    return columns, errors


def used_columns(block: RowBlock, options: ScanOptions) -> Columns:
    columns, errors = _read_columns(block, options)
    for error in errors.values():
        if isinstance(error, TypeError):
            raise error
        messy = MessyTableError(*error.args)
        messy.census = Census.of(columns, block.n_rows).with_unreadable(errors)
        raise messy
    return columns


def census_of(block: RowBlock, options: ScanOptions) -> Census:
    """Count what a block holds. Means are taken over the rows that a fit would use."""
    (columns, errors), n_rows = _read_columns(block, options), block.n_rows
    if not options.rules.imputes or errors.keys() & options.taken:
        return Census.of(columns, n_rows).with_unreadable(errors)
    kept = ~missing_rows({name: columns[name] for name in options.taken}, n_rows)
    columns = {name: values.take(kept) for name, values in columns.items()}
    name, where = options.weight, block.where.among(kept)
    weights = numbers_in(columns[name], name, where)[0] if name else None
    return Census.of(columns, int(kept.sum()), weights).with_unreadable(errors)


def text_census_of(block: RowBlock, options: ScanOptions) -> Census | None:
    """Count only the text that could be left out. None if the block has none."""
    columns = _read_columns(block, options)[0]
    texts = {name: each for name, each in columns.items() if each.levels and not each.is_declared}
    optional = options.optional_among(texts)
    texts = {name: each for name, each in texts.items() if name in optional}
    return Census.of(texts, block.n_rows) if texts else None


class Table:
    """The columns in use of one block, with their gaps dropped or filled as the options say.

    The first block tells a formula what its columns hold.
    """

    def __init__(self, block: RowBlock, options: ScanOptions, notation: Notation = PLAIN) -> None:
        self._block, self._options = block, options
        self._preparation = options.preparation or AS_GIVEN
        if notation != self._preparation.notation:
            self._preparation = self._preparation._replace(notation=notation)
        self.columns = rows = used_columns(block, options)  # of all the rows, as they were read
        self.kept: Mask | None = None
        self._where, self.n_rows = block.where, block.n_rows
        if options.rules.drops:
            needed = {name: rows[name] for name in options.taken} if options.rules.imputes else rows
            if (gaps := missing_rows(needed, block.n_rows)).any():
                self.kept, places = ~gaps, np.flatnonzero(~gaps)
                rows = {name: values.take(places) for name, values in rows.items()}
                self._where, self.n_rows = block.where.among(self.kept), len(places)
        self._rows = filled(rows, self._preparation, spared=options.taken)
        if (plan := options.plan) and not plan.is_resolved:
            left_out = dict(self._preparation.left_out)
            names = [name for name in block.names if name not in left_out]
            if left_out and set(options.taken).issuperset(names):
                raise self._no_features()
            given: Any = dict.fromkeys(names) | {name: self._rows[name] for name in rows}
            options.plan = plan.resolved(given, options.taken, options.rules, block.where.name)

    def _no_features(self) -> ValueError:
        note = FeatureSet(0, None, self._preparation).left_out_note
        return ValueError(f"{self._where.name} has no column to use as a feature.{note}")

    def _frame(self, columns: Mapping[str, Values]) -> Frame:
        weight = self._options.weight
        weights = numbers_in(self._rows[weight], weight, self._where)[0] if weight else None
        return frame_of(columns, self.n_rows, weights)

    def survey(self) -> Survey:
        """Tally what the formula must learn next."""
        plan, rules = self._options.plan, self._options.rules
        assert plan
        try:
            return plan.survey(self._frame(self._rows), self._where, rules)
        except ValueError as error:
            raise self.placed(error) from None

    def chunk(self, known: FeatureSet | None, first_row: int = 0) -> Chunk:
        """Return the rows under the `known` features, which grow by any new level."""
        try:
            return self._chunk(known, first_row)
        except ValueError as error:
            raise self.placed(error) from None

    def _chunk(self, known: FeatureSet | None, first_row: int) -> Chunk:
        options, columns, where = self._options, self._rows, self._where
        targets = [self._target(name) for name in options.targets]
        preparation, roles = self._preparation, self._roles()
        if options.labels:
            preparation = preparation._replace(labels=options.labels)
        names, is_vector = tuple(options.targets), options.is_vector
        if plan := options.plan:
            if not known:
                plan.require_taught(ONE_PASS)
                known = plan.features(options.rules).prepared(self._preparation)
            assert known.design
            frame, names = self._frame(columns), tuple(node.name for node in plan.parsed.targets)
            if names != tuple(options.targets):
                targets = [(array, None) for array in target_columns(known.design, frame, where)]
            is_vector = len(targets) == 1
            if plan.parsed.offsets:
                roles = roles.with_offset(offset_in(known.design, frame, where))
        else:
            others = set(options.taken).difference(options.features or ())
            frame = self._frame({name: columns[name] for name in columns if name not in others})
            if not frame.names and not options.columns_holding(KEYS):
                raise self._no_features()
        parts, features, _ = frame_parts(frame, known, where, may_grow=True, rules=options.rules)
        features = features.prepared(preparation)
        x = _core.Rows(where.name, self.n_rows, parts, features.coef_names, 0)
        schema = Schema(features, len(targets), is_vector, names)
        chunk = Chunk(
            x,
            schema,
            parts,
            self.kept,
            roles,
            table=frame,
            name=where.name,
            first_row=first_row,
            weighting=options.weighting,
        )
        chunk.set_targets(targets, schema)
        return chunk

    def _target(self, name: str) -> Part:
        options, values = self._options, self._rows[name]
        if not (options.takes_labels and values.kind == CATEGORY):
            if options.labels and not np.isnan(values.array).all():
                raise self._where.error("has a number", 0, name, ", after rows that held labels")
            return numbers_in(values, name, self._where)
        options.note_labels(values)
        return as_outcomes(values, options.labels, name, self._where), None

    def _roles(self) -> Roles:
        options, columns, where = self._options, self._rows, self._where
        for name in options.columns_holding(KEYS):
            _require_exact(columns[name], name, where)
        for name in options.columns_holding(NUMBERS):
            numbers_in(columns[name], name, where)
        named = {
            role: {name: columns[name] for name in columns_in(layout)}
            for role, layout in options.roles.items()
        }
        roles = Roles(named, options.roles)
        roles.check(where)
        return roles

    def placed(self, error: ValueError) -> ValueError:
        """Return an error about a value in the terms of the source, and any other as it is.

        The core checks values as it reads them, so a clean block is read only once.
        """
        options, block = self._options, self._block
        if_missing = None if options.rules.drops else ""
        try:
            refuse_bad_value(block, self.columns, weight=options.weight, if_missing=if_missing)
        except ValueError as found:
            error = found
        if isinstance(error, MessyTableError):
            error.census = Census.of(self.columns, block.n_rows)
        return error


def explained(error: ValueError, options: ScanOptions, census: Census | None) -> ValueError:
    """Return the error with a list of every column that a census shows to be in trouble."""
    advice = census.advice(options.features_among(census.columns), options.rules) if census else ""
    return ValueError(Message(error.args[0], advice))


def _require_exact(values: Values, name: str, where: Where) -> None:
    """A text file's numbers are read as floats, which would make one key of two long ones."""
    is_float = values.integers is None and values.array.dtype.kind == "f"
    if is_float and (is_long := np.abs(values.array) >= WHOLE_FLOATS).any():
        advice = Message(". List the column in ", Option("categorical"), " to keep its digits")
        raise where.error("has a key too long for a float", int(is_long.argmax()), name, advice)


def numbers_in(values: Values, name: str, where: Where) -> Part:
    """Return a column that must hold numbers, such as a target."""
    if values.kind != CATEGORY:
        return values.array, None
    is_word = np.array([as_number(level) is None for level in values.levels] + [False])
    if (words := is_word[values.array]).any():
        row = int(words.argmax())
        problem = f"has {values.levels[values.array[row]]!r}"
        raise where.error(problem, row, name, ", which must hold numbers")
    raise WrongTypeError(f"column {name!r} of {where.name} must hold numbers, not text or levels")
