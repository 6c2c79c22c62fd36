"""Text in a frame or a dict means what it does in a file."""

from collections.abc import Collection

import numpy as np

from bayeslin._base.messages import Message, Option
from bayeslin._columns.census import FEW_VALUES, HARDLY_REPEATS, UNREADABLE, Tally
from bayeslin._columns.frames import Frame, Where
from bayeslin._columns.preparation import AS_GIVEN, Preparation
from bayeslin._columns.roles import ROLES, TIMES, Roles
from bayeslin._columns.rules import Rules
from bayeslin._columns.schema import CATEGORY, DATE, FeatureSet
from bayeslin._columns.text.notation import PLAIN, Notation
from bayeslin._columns.text.reader import TextReader, read_text
from bayeslin._columns.values import Columns, Values, as_categories


def as_first_read(columns: Columns, rules: Rules, where: Where) -> tuple[Columns, Preparation]:
    """Settle which text holds numbers or dates, and return how those are written."""
    declared = {column.name: column.levels for column in rules.declared}
    if rules.imputes:  # so that a gap among declared levels gets a level, and no mean
        columns |= {name: as_categories(columns[name]) for name in declared if name in columns}
    texts = [name for name, values in columns.items() if values.kind == CATEGORY]
    if not texts:
        return columns, AS_GIVEN
    reader = TextReader(kinds=dict.fromkeys(declared, CATEGORY), levels=declared)
    left_out = []
    for name in texts:
        try:
            columns[name] = reader.read(name, columns[name], where)
        except ValueError:
            if not rules.imputes or name in declared:
                raise
            left_out.append((name, UNREADABLE))
            del columns[name]
    notation = reader.notation if reader.spellings else PLAIN
    is_as_given = not left_out and notation == PLAIN
    return columns, AS_GIVEN if is_as_given else Preparation(notation, tuple(left_out))


def refuse_identifiers(frame: Frame, spared: Collection[str], rules: Rules, where: str) -> None:
    """Raise if the first rows of many have text that hardly repeats, outside the `spared` columns.

    A batch fit leaves such text out, but a stream or a running sum cannot know that it will not
    repeat later.
    """
    if not FEW_VALUES <= frame.n_rows <= 2 * rules.max_levels:
        return  # among more rows, an identifier is refused for its number of levels
    spared = {*spared, *(column.name for column in rules.declared)}
    columns = frame.read([name for name in frame.data_names if name not in spared], where)
    for name, values in as_first_read(columns, rules, Where(where))[0].items():
        if values.levels and Tally.of(values, None).reason_to_leave_out(rules) == HARDLY_REPEATS:
            problem = f"column {name!r} hardly repeats, so it looks like an identifier. "
            raise ValueError(Message(problem, "Leave it out, or declare its ", Option("levels")))


def with_text_read(roles: Roles, notation: Notation) -> Roles:
    """Read the text of keys and times: its gaps, and its dates as the fit's table wrote them."""
    changed: dict[str, Columns] = {}
    for role, columns in roles.columns.items():
        for name, values in columns.items():
            if values.kind != CATEGORY or values.is_declared:
                continue
            if ROLES[role].holds == TIMES or name in dict(notation.columns):
                values = read_text(values, name, DATE, notation, Where())
            elif notation.date_format:
                values = TextReader(remembered=notation, keys=[name]).read(name, values, Where())
            else:
                values = _without_gap_spellings(values, notation)
            changed[role] = changed.get(role, columns) | {name: values}
    return Roles({**roles.columns, **changed}, roles.layouts) if changed else roles


def _without_gap_spellings(values: Values, notation: Notation) -> Values:
    """This is all that most keys need, and it takes far less time than to read each of them."""
    gaps = set(TextReader(remembered=notation).gap_spellings(CATEGORY))
    if gaps.isdisjoint(map(str.strip, values.levels)):
        return values
    is_gap = np.array([*(level.strip() in gaps for level in values.levels), True])
    return values.with_gaps(is_gap[values.array])


def as_fitted(columns: Columns, known: FeatureSet, where: Where) -> Columns:
    """Read the columns of new rows as those of the fit were read."""
    notation, inputs = known.notation, known.inputs_by_name
    for name, values in columns.items():
        if (column := inputs.get(name)) is None:
            continue
        kind, levels = column
        if values.kind == CATEGORY == kind and levels.issuperset(values.levels):
            continue
        if values.kind == CATEGORY or values.kind != kind or notation.missing_values:
            columns[name] = read_text(values, name, kind, notation, where, levels)
    return columns
