"""A block of a source's rows, whose columns are chosen by name, as a chunk."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from bayeslin import _core
from bayeslin._base.errors import WrongTypeError
from bayeslin._base.messages import Message, Option
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.formula.evaluation import target_columns
from bayeslin._columns.frame_rows import frame_parts
from bayeslin._columns.frames import Frame, Where, as_frame, frame_of
from bayeslin._columns.gaps import missing_rows
from bayeslin._columns.roles import KEYS, NUMBERS, Roles, columns_in
from bayeslin._columns.schema import CATEGORY, FeatureSet, Schema, as_number
from bayeslin._columns.values import WHOLE_FLOATS, Columns, Mask, Part, Values, as_categories
from bayeslin._io.missing import TO_DROP, refuse_bad_value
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
    found = frame.read([frame.names[j] for j in places.values()], NAME).values()
    columns, where = dict(zip(places, found, strict=True)), Where(NAME)
    column = read_now(places, lambda name: request.reader.read(name, columns[name], where))
    return RowBlock(list(places), frame.n_rows, column, where, 0, {})


class Table:
    """The columns in use of one block, and its rows that have no gap if gaps are dropped.

    The first block tells a formula what its columns hold.
    """

    def __init__(self, block: RowBlock, options: ScanOptions) -> None:
        self._block, self._options = block, options
        self.columns = self._read()  # of all the rows
        self.kept: Mask | None = None
        self._rows, self._where, self.n_rows = self.columns, block.where, block.n_rows
        drops = options.rules.missing == "drop"
        if drops and (gaps := missing_rows(self.columns, block.n_rows)).any():
            self.kept, places = ~gaps, np.flatnonzero(~gaps)
            self._rows = {name: values.take(places) for name, values in self.columns.items()}
            self._where, self.n_rows = block.where.among(self.kept), len(places)

    def _read(self) -> Columns:
        options, block = self._options, self._block
        plan, names = options.plan, block.names
        if plan and plan.is_resolved:
            used = {*plan.inputs, *options.taken}
            names = [name for name in names if name in used]
        columns = {name: block.column(name) for name in names}
        for name in columns.keys() & options.categorical:
            columns[name] = as_categories(columns[name])
        if plan and not plan.is_resolved:
            options.plan = plan.resolved(columns, options.taken, options.rules, block.where.name)
            if plan.takes_rest:
                used = {*options.plan.inputs, *options.taken}
                columns = {name: values for name, values in columns.items() if name in used}
        return columns

    def _frame(self, columns: Mapping[str, Values]) -> Frame:
        weight = self._options.weight
        weights = numbers_in(self._rows[weight], weight, self._where)[0] if weight else None
        return frame_of(columns, self.n_rows, weights)

    def survey(self) -> Survey:
        """Tally what the formula must learn next."""
        plan, rules = self._options.plan, self._options.rules
        assert plan
        with self.placing_errors():
            return plan.survey(self._frame(self._rows), self._where, rules)

    def chunk(self, known: FeatureSet | None, first_row: int = 0) -> Chunk:
        """Return the rows under the `known` features, which grow by any new level."""
        with self.placing_errors():
            return self._chunk(known, first_row)

    def _chunk(self, known: FeatureSet | None, first_row: int) -> Chunk:
        options, columns, where = self._options, self._rows, self._where
        targets = [numbers_in(columns[name], name, where) for name in options.targets]
        names, is_vector = tuple(options.targets), options.is_vector
        if plan := options.plan:
            if not known:
                plan.require_taught(ONE_PASS)
                known = plan.features(options.rules)
            assert known.design
            frame, names = self._frame(columns), tuple(node.name for node in plan.parsed.targets)
            if names != tuple(options.targets):
                targets = [(array, None) for array in target_columns(known.design, frame, where)]
            is_vector = len(targets) == 1
        else:
            others = set(options.taken).difference(options.features or ())
            frame = self._frame({name: columns[name] for name in columns if name not in others})
            if not frame.names and not options.columns_holding(KEYS):
                raise ValueError(f"{where.name} has no column to use as a feature")
        parts, features, _ = frame_parts(frame, known, where, may_grow=True, rules=options.rules)
        x = _core.Rows(where.name, self.n_rows, parts, features.coef_names, 0)
        schema = Schema(features, len(targets), is_vector, names)
        chunk = Chunk(
            x,
            schema,
            parts,
            self.kept,
            self._roles(),
            table=frame,
            name=where.name,
            first_row=first_row,
        )
        return chunk.with_targets(targets, schema)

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

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Restate an error about a value in the terms of the source.

        The core checks values as it reads them, so a clean block is read only once.
        """
        try:
            yield
        except ValueError:
            options = self._options
            if_missing = None if options.rules.missing == "drop" else TO_DROP
            refuse_bad_value(
                self._block, self.columns, weight=options.weight, if_missing=if_missing
            )
            raise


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
