"""A frame's columns as the core's rows. Indicators stay as codes, and are never dense."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import filterfalse

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.messages import Message, Option
from bayeslin._columns.census import MessyTableError
from bayeslin._columns.chunks import Chunk, Draw
from bayeslin._columns.formula.evaluation import term_columns
from bayeslin._columns.frames import Frame, Where
from bayeslin._columns.preparation import MISSING_LEVEL
from bayeslin._columns.rules import STRICT, Rules, Typical
from bayeslin._columns.schema import (
    CATEGORY,
    NO_LEVEL,
    NUMBER,
    Column,
    FeatureSet,
    sorted_levels,
)
from bayeslin._columns.spellings import spelt_like
from bayeslin._columns.values import Part, Values, as_categories

_TYPICAL = -2  # the core's code for a level that is like the others


def matrix_rows(
    frame: Frame, names: list[str], known: FeatureSet | None, where: Where
) -> Chunk | None:
    """Return these columns as one matrix, if they are all plain numbers and that is quicker."""
    if known and not known.is_numeric:
        return None
    if (matrix := frame.matrix(frame.places(names, where.name))) is None:
        return None
    features = known if known and known.columns else FeatureSet(map(Column, names))
    rows = _core.Rows(where.name, frame.n_rows, [(matrix, None)], names, 0)
    return Chunk(rows, features.bare_schema, [(matrix, None)], table=frame)


def frame_rows(
    frame: Frame,
    known: FeatureSet | None,
    where: Where,
    *,
    may_grow: bool = False,
    rules: Rules = STRICT,
    typical: Typical | None = None,
) -> Chunk:
    """Return the chunk of the columns that `known` names, or else of all the columns.

    With `may_grow`, a level that `known` lacks becomes a feature. Otherwise a forecast takes it for
    a `typical` one, and without that it is an error, unless it is a weightless one.
    """
    wanted = known.columns if known else ()
    averages = typical is not None and frame.is_forecast and bool(wanted)
    parts, feature_set, lacking = frame_parts(
        frame, known, where, may_grow=may_grow or averages, rules=rules
    )
    draws, starts = [], feature_set.starts if lacking else []
    for j, picked in lacking.items() if typical else ():
        assert typical
        shares, drawn = typical.of(starts[j], parts[j][1])
        parts[j] = np.where(picked, np.int32(_TYPICAL), parts[j][0]), shares
        draws += [Draw(picked, *drawn)] if drawn else []
    unfitted = np.any(list(lacking.values()), axis=0) if lacking and not typical else None
    rows = _core.Rows(where.name, frame.n_rows, parts, feature_set.coef_names, 0)
    return Chunk(rows, feature_set.bare_schema, parts, unfitted=unfitted, draws=tuple(draws))


def frame_parts(
    frame: Frame, known: FeatureSet | None, where: Where, *, may_grow: bool, rules: Rules
) -> tuple[list[Part], FeatureSet, dict[int, NDArray[np.bool_]]]:
    """Return an array for each column, and the features. The arguments are as in `frame_rows`.

    The last result has a forecast's rows whose level has no feature, by the place of the column.
    """
    wanted = known.columns if known else ()
    design, ready = known.design if known else None, dict[str, Part]()
    seen = {column.name: column for column in wanted}
    names = list(seen) if seen or design else frame.data_names
    if design and not design.is_plain:
        terms = [design.terms[name] for name in names if name in design.terms]
        given, ready = term_columns(design, terms, frame, where)
        given |= frame.read(names[len(terms) :], where.name)  # the indicators of gaps
    else:
        given = frame.read(names, where.name)
    columns, parts, lacking = [], [], {}
    seen = seen if seen or design else rules.declared_among(names, where.name)
    for j, name in enumerate(names):
        if name in ready:
            columns.append(seen[name])
            parts.append(ready[name])
            continue
        values, before = given[name], seen.get(name)
        if before and before.kind == values.kind != CATEGORY:
            columns.append(before)
            parts.append((values.array, None))
            continue
        values = _as_before(values, before)
        if values.kind == CATEGORY:
            column, part = _indicators(name, values, before, frame, where, may_grow, rules)
            if frame.is_forecast and (others := _unknown(values.levels, column)):
                rows = np.array([level in others for level in values.levels])[values.array]
                if rows.any():
                    lacking[j] = rows
        else:
            column, part = _plain_column(name, values, before, where), (values.array, None)
        columns.append(column)
        parts.append(part)
    if not known:
        return parts, FeatureSet(columns), lacking
    return parts, known if tuple(columns) == wanted else known.with_columns(columns), lacking


def _places(levels: tuple[str, ...]) -> dict[str, int]:
    """Return each level's place. It is kept, so that one row's forecast need not visit them all."""
    return _places_of(_Same(levels))


class _Same:
    """A key that equals another only if it holds the same object."""

    def __init__(self, levels: tuple[str, ...]) -> None:
        self.levels = levels

    def __hash__(self) -> int:
        return id(self.levels)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.levels is self.levels


@lru_cache(maxsize=32)
def _places_of(key: _Same) -> dict[str, int]:
    return {level: j for j, level in enumerate(key.levels)}


def _unknown(levels: Iterable[str], column: Column) -> set[str]:
    return set(filterfalse(_places(column.levels).__contains__, levels))


def _as_before(values: Values, before: Column | None) -> Values:
    """Return numbers or dates as levels, spelt as before, if the first rows made them levels."""
    if before and before.kind == CATEGORY:
        levels = as_categories(values)
        if not _unknown(levels.levels, before):
            return levels
        return spelt_like(levels, before.seen, before.name, were_numbers=values.kind == NUMBER)
    return as_categories(values) if values.is_declared and not before else values


def _plain_column(name: str, values: Values, before: Column | None, where: Where) -> Column:
    if before and before.kind != values.kind and np.isnan(values.array).all():
        return before
    return _joined(before, Column(name, values.kind), where)


def _indicators(
    name: str,
    values: Values,
    before: Column | None,
    frame: Frame,
    where: Where,
    may_grow: bool,
    rules: Rules,
) -> tuple[Column, Part]:
    max_levels = rules.max_levels
    if before and before.kind != CATEGORY and len(values.array) == 0:
        return before, (np.empty(0), None)

    codes, weights = values.array, frame.weights
    if codes.size and codes.min() < 0:
        raise where.error("has a missing value", int(np.argmax(codes < 0)), name)
    counted = slice(None) if weights is None or weights.all() else weights != 0
    counts = np.bincount(codes[counted], minlength=len(values.levels))
    used = {values.levels[code]: code for code in np.flatnonzero(counts).tolist()}
    is_known = before is not None and before.kind == CATEGORY
    is_closed = not may_grow or (before and before.is_fixed and not frame.is_forecast)
    free = set() if frame.is_forecast else {MISSING_LEVEL}  # no one need declare it
    unknown = _unknown(used, before) if before else set(used)
    if before and is_known and is_closed and (unseen := unknown - free - set(before.weightless)):
        is_unseen = np.array([level in unseen for level in values.levels])[codes]
        row = int(np.arange(len(codes))[counted][is_unseen[counted].argmax()])
        problem = f"has the level {values.levels[codes[row]]!r}"
        raise where.error(problem, row, name, _unseen_advice(before, frame, rules))
    if before and is_known and frame.is_forecast:
        column = before
    else:
        is_new = not before or not is_known or bool(unknown)
        order = tuple(values.levels) if values.is_ordered else ()
        column = Column(name, CATEGORY, sorted_levels(used, order) if is_new else (), order=order)
        column = _joined(before, column, where)
        if codes.size and not column.levels:
            column = column._replace(levels=(NO_LEVEL,))
        if is_new:
            require_few_levels(column, where.name, max_levels)
        # Weightless rows may hold an identifier, which must not fill the memory.
        if not isinstance(counted, slice) and len(before.seen if before else ()) <= max_levels:
            present = np.flatnonzero(np.bincount(codes)).tolist()
            column = column.with_weightless(values.levels[code] for code in present)
    places, skipped = _places(column.levels), column.drops_first
    # Another level has no indicator in a forecast. A sum needs one, but there the row has weight 0,
    # so any will do.
    other = skipped - frame.is_forecast
    recode = np.array([places.get(level, other) for level in values.levels], dtype=np.int32)
    recode -= skipped
    return column, (recode.take(codes), column.width)


def _unseen_advice(column: Column, frame: Frame, rules: Rules) -> str:
    reason = (
        ", which levels does not list" if column.is_fixed else ", which was not seen in fitting"
    )
    if not frame.is_forecast:
        return reason
    if rules.unseen == "average":
        return f"{reason}. It has no coefficient to learn: declare it in levels, or fit again"
    return Message(
        reason, ". To take it for a typical level, set ", Option("unseen"), ' to "average"'
    )


def _joined(before: Column | None, column: Column, where: Where) -> Column:
    try:
        return before.joined(column) if before else column
    except ValueError as error:
        raise ValueError(f"{where.name}: {error}") from None


def require_few_levels(column: Column, where: str, max_levels: int) -> None:
    if len(column.levels) > max_levels and not column.is_fixed:
        raise MessyTableError(
            Message(
                f"column {column.name!r} of {where} has more than {max_levels} levels, so it looks "
                "like an identifier. Leave it out, or raise ",
                Option("max_levels"),
            )
        )
