"""Which columns a model takes, and how they become numbers."""

import datetime
import math
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from bayeslin import _core
from bayeslin._columns.formula.design import Design, Term
from bayeslin._columns.formula.nodes import COLUMN, Node
from bayeslin._columns.preparation import AS_GIVEN, MISSING_LEVEL, Preparation, flag_name
from bayeslin._columns.text.notation import Notation
from bayeslin._persist.state import State, require_intact

MAX_LEVELS = 100_000
DENSE_LEVELS = 1000  # the moments of more pass 8 MB, and solving them takes seconds
_NAMES_SHOWN = 12  # about a line of an error

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)

NUMBER, DATE, CATEGORY = "number", "date", "category"
CELLS, EXPANDED = "cells", "expanded"  # a formula's terms: crossed levels, and other wide ones

# The one level of a column whose rows so far all had weight 0. The first true level replaces it.
NO_LEVEL = "\0"


def level_text(value: object) -> str:
    """Return a level's name. 3, 3.0 and "3" are one level, so that files and frames agree."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value))  # an accent may be one character or two


def as_number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None


def sorted_levels(levels: Iterable[str], order: Sequence[str] = ()) -> tuple[str, ...]:
    """Sort levels as `order` lists them, then numbers by value, and then text by code point.

    The level of the gaps comes last, so that it is not the baseline.
    """
    ranks = {level: rank for rank, level in enumerate(order)}

    def key(text: str) -> tuple[float, float]:
        value = None if text[:1].isalpha() else as_number(text)
        return ranks.get(text, math.inf), math.inf if value is None else value

    texts = sorted(dict.fromkeys(levels))
    are_words = not ranks and all(map(str.isalpha, {text[:1] for text in texts}))
    if are_words:
        return tuple(texts)
    return tuple(sorted(texts, key=lambda text: (text == MISSING_LEVEL, key(text))))


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(map(repr, names[:_NAMES_SHOWN]))
    return f"{shown}, ..." if len(names) > _NAMES_SHOWN else shown


def missing_column(
    name: object, names: Sequence[str], where: str, kind: str = "column"
) -> ValueError:
    from difflib import get_close_matches

    by_case = {known.lower(): known for known in names}
    near = [by_case[match] for match in get_close_matches(str(name).lower(), by_case)]
    hint = f"Did you mean {listed(near)}?" if near else f"Its {kind}s are {listed(names)}"
    return ValueError(f"{where} has no {kind} {name!r}. {hint}")


class ManyLevelsError(Exception):
    """Some categoricals have over DENSE_LEVELS levels. It holds their names and y's width."""


class Column(NamedTuple):
    name: str
    kind: str = NUMBER
    levels: tuple[str, ...] = ()
    drops_first: bool = False
    weightless: tuple[str, ...] = ()  # levels seen only at weight 0: no feature, but no error
    is_fixed: bool = False  # its levels were declared: they keep their order, and gain none
    parts: tuple[str, ...] = ()  # the features of a formula's wide term
    order: tuple[str, ...] = ()  # all the levels of an ordered categorical, used or not
    is_apart: bool = False  # its levels make no features, because a term by level fits them

    @property
    def seen(self) -> tuple[str, ...]:
        return self.levels + self.weightless

    @property
    def width(self) -> int:
        if self.is_apart:
            return 0
        return (
            len(self.levels) - self.drops_first if self.kind == CATEGORY else len(self.parts) or 1
        )

    @property
    def keys(self) -> list[tuple[str, str | None]]:
        """The column and the level of each feature that it makes."""
        if self.kind != CATEGORY:
            return [(name, None) for name in self.parts or [self.name]]
        return [(self.name, level) for level in self.levels[len(self.levels) - self.width :]]

    def joined(self, other: "Column") -> "Column":
        if other.kind != self.kind:
            raise ValueError(
                f"column {self.name!r} holds {_PLURALS[other.kind]} here, but held "
                f"{_PLURALS[self.kind]} before"
            )
        column = self
        if self.is_fixed or other.is_fixed:
            column, rest = (self, other) if self.is_fixed else (other, self)
            if unlisted := sorted_levels(
                set(rest.levels) - {NO_LEVEL, MISSING_LEVEL, *column.levels}
            ):
                raise ValueError(
                    f"column {self.name!r} has the level {unlisted[0]!r}, which levels does not "
                    "list"
                )
            if MISSING_LEVEL in rest.levels and MISSING_LEVEL not in column.levels:
                column = column._replace(levels=(*column.levels, MISSING_LEVEL))
        elif not set(other.levels) <= set(self.levels):
            levels = [level for level in self.levels + other.levels if level != NO_LEVEL]
            order = tuple(dict.fromkeys(self.order + other.order))
            column = self._replace(levels=sorted_levels(levels or [NO_LEVEL], order), order=order)
        return column.with_weightless(other.weightless)

    def with_weightless(self, levels: Iterable[str]) -> "Column":
        weightless = {*self.weightless, *levels}
        weightless = weightless and weightless.difference(self.levels)
        is_same = weightless == set(self.weightless)
        return self if is_same else self._replace(weightless=sorted_levels(weightless))


_PLURALS = {NUMBER: "numbers", DATE: "dates", CATEGORY: "text or categories"}


def days_of(value: object) -> float | None:
    """Return a date or a datetime in days since 1970. One with no time zone is in UTC."""
    if isinstance(value, datetime.datetime):
        aware = value if value.tzinfo else value.replace(tzinfo=datetime.timezone.utc)
        return (aware - _EPOCH) / datetime.timedelta(1)
    return float((value - _EPOCH.date()).days) if isinstance(value, datetime.date) else None


def _lookup(column: Column) -> dict[Any, int] | bool | None:
    """Describe a column for the core's RecordEncoder: its levels' places, or True for dates."""
    if column.kind != CATEGORY:
        return column.kind == DATE or None
    places = {level: j - column.drops_first for j, level in enumerate(column.levels)}
    whole = {level: number for level in places if (number := as_number(level)) is not None}
    return {**places, **{int(n): places[text] for text, n in whole.items() if str(int(n)) == text}}


def _term_column(term: Term, design: Design) -> Column:
    if term.members == (Node(COLUMN, (), term.name),) and design.kinds[term.name] == NUMBER:
        return Column(term.name)
    if not term.is_plain:
        kind = EXPANDED if term.numbers else CELLS
        return Column(term.name, kind, parts=tuple(term.feature_names))
    if term.name in design.open:
        return Column(term.name, CATEGORY, design.factor_levels.get(term.numbers[0], ()))
    is_date = term.numbers[0].value == term.name and design.kinds[term.name] == DATE
    return Column(term.name, DATE if is_date else NUMBER)


class FeatureSet:
    """Named columns, or for arrays just their number. Immutable.

    With a `design`, the columns are a formula's terms, and `names` are those that they are made of.
    """

    preparation = AS_GIVEN

    def __init__(
        self,
        columns: Iterable[Column] | int,
        design: Design | None = None,
        preparation: Preparation = AS_GIVEN,
    ) -> None:
        self.design, self.preparation = design, preparation
        self.columns = () if isinstance(columns, int) else tuple(columns)
        self.width = columns if isinstance(columns, int) else len(self._keys)

    @classmethod
    def of_design(cls, design: Design, preparation: Preparation = AS_GIVEN) -> "FeatureSet":
        """Return a formula's features. Only a categorical in an interaction has levels yet."""
        terms = (_term_column(term, design) for term in design.terms.values())
        return cls(terms, design).prepared(preparation)

    def with_columns(self, columns: Iterable[Column]) -> "FeatureSet":
        return FeatureSet(columns, self.design, self.preparation)

    def with_number(self, name: str) -> "FeatureSet":
        """Return these features with one more at the end."""
        if self.width and not self.columns:
            return unnamed(self.width + 1)
        return self.with_columns([*self.columns, Column(name)])

    def prepared(self, preparation: Preparation) -> "FeatureSet":
        """Return these features with a preparation, and with its indicators of gaps at the end."""
        if preparation == self.preparation:
            return self
        present = set(self.terms)
        flags = [
            Column(name) for name in map(flag_name, preparation.flagged) if name not in present
        ]
        return FeatureSet([*self.columns, *flags] or self.width, self.design, preparation)

    @property
    def notation(self) -> Notation:
        """How the table of the fit wrote its numbers, dates and gaps."""
        return self.preparation.notation

    @property
    def left_out(self) -> dict[str, str]:
        """The default features that were not used, each with the reason."""
        return dict(self.preparation.left_out)

    @property
    def left_out_note(self) -> str:
        """The same as the end of an error, or nothing."""
        reasons = ", ".join(f"{name!r} {reason}" for name, reason in self.preparation.left_out)
        advice = "To use such a column, declare its levels, or give it a categorical type"
        return f" Some columns were left out: {reasons}. {advice}" if reasons else ""

    @cached_property
    def _keys(self) -> list[tuple[str, str | None]]:
        return [key for column in self.columns for key in column.keys]

    @cached_property
    def names(self) -> list[str]:
        n_inputs = len(self.columns) - len(self.preparation.flagged)
        return self.design.inputs if self.design else self.terms[:n_inputs]

    @property
    def terms(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def inputs(self) -> list[Column]:
        """The columns that are read, with their kinds and any levels."""
        if not (design := self.design):
            return list(self.columns[: len(self.names)])
        levels = {
            design.source_of(column.name): column.seen for column in self.columns if column.levels
        }
        levels |= {
            design.source_of(node.name): fixed for node, fixed in design.factor_levels.items()
        }
        return [Column(name, design.kinds[name], levels.get(name, ())) for name in self.names]

    @cached_property
    def inputs_by_name(self) -> dict[str, tuple[str, frozenset[str]]]:
        """The kind of each column that is read, and the levels that it has shown."""
        return {column.name: (column.kind, frozenset(column.seen)) for column in self.inputs}

    @cached_property
    def takes_arrays(self) -> bool:
        """Whether an array of the right width holds these features as they stand."""
        return bool(self.width) and not self.design and not self.preparation.changes_numbers

    @property
    def n_columns(self) -> int:
        return len(self.names) or self.width

    @cached_property
    def coef_names(self) -> list[str]:
        if not self.columns:
            return [f"x{j}" for j in range(self.width)]
        return [name if level is None else f"{name}={level}" for name, level in self._keys]

    @property
    def labels(self) -> list[str]:
        """What a parameter's labels are matched with: `coef_names`, or nothing for an array."""
        return self.coef_names if self.columns else []

    @cached_property
    def is_numeric(self) -> bool:
        """Whether each feature is one column of numbers, as it stands."""
        is_plain = not self.design or (self.design.is_plain and bool(self.columns))
        is_plain = is_plain and not self.preparation.changes_numbers
        return is_plain and all(column.kind == NUMBER for column in self.columns)

    @cached_property
    def bare_schema(self) -> "Schema":
        """The schema of rows that have these features, before anything is known of a target."""
        return Schema(self)

    @cached_property
    def indicators(self) -> list[int]:
        kinds = (column.kind for column in self.columns for _ in range(column.width))
        return [j for j, kind in enumerate(kinds) if kind in (CATEGORY, CELLS)]

    @cached_property
    def n_numbers(self) -> int:
        """The features that are no indicators."""
        return self.width - len(self.indicators)

    @property
    def starts(self) -> list[int]:
        """The first feature of each column."""
        return [0, *accumulate(column.width for column in self.columns)][:-1]

    @cached_property
    def apart(self) -> list[str]:
        return [column.name for column in self.columns if column.is_apart]

    @cached_property
    def with_many_levels(self) -> list[str]:
        return [each.name for each in self.columns if each.levels and each.width > DENSE_LEVELS]

    @property
    def baselines(self) -> dict[str, str]:
        """The level that has no feature, of each column that has one."""
        return {column.name: column.levels[0] for column in self.columns if column.drops_first}

    @cached_property
    def encoder(self) -> _core.RecordEncoder | None:
        """Reads a dict of ordinary values quickly, if the features are columns as they stand."""
        is_plain = not self.design or self.design.is_plain
        if not self.columns or not is_plain or self.preparation.changes_numbers or self.apart:
            return None
        columns = [(column.name, column.width, _lookup(column)) for column in self.columns]
        return _core.RecordEncoder(columns, days_of)

    def __getstate__(self) -> dict[str, object]:
        formula = {"design": self.design.state()} if self.design else {}
        return {"columns": self.columns, "width": self.width} | formula | self._preparation_state()

    def _preparation_state(self) -> State:
        return {} if self.preparation == AS_GIVEN else {"preparation": self.preparation.state()}

    def __setstate__(self, state: State) -> None:
        design = Design.from_state(state["design"]) if "design" in state else None
        vars(self).update(state, design=design, preparation=_preparation_in(state))

    @property
    def level_ranges(self) -> list[tuple[int, int]]:
        """The first feature and the number of levels, of each categorical that keeps them all."""
        return [
            (first, column.width)
            for first, column in zip(self.starts, self.columns, strict=True)
            if column.levels and column.width == len(column.levels)
        ]

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, FeatureSet):
            return False
        return (self.width, self.columns, self.design) == (other.width, other.columns, other.design)

    def __hash__(self) -> int:
        return hash((self.width, self.columns))

    def joined(self, other: "FeatureSet") -> "FeatureSet":
        """Return these columns, in this order, with the levels of both sides."""
        if self.design != other.design:
            raise ValueError(
                "the two sides were not read with one formula, or it learned other knots, centres "
                "or levels on each. Scan all the rows at once, or pass the first scan's .formula "
                "to the second"
            )
        if not other.columns or self is other:
            return self
        if not self.columns:
            return other if other.width == self.width else self
        preparation = self.preparation.joined(other.preparation)
        if self == other:
            return self.prepared(preparation)
        theirs = {column.name: column for column in other.columns}
        if differ := sorted(set(theirs) ^ set(self.terms)):
            note = "." + other.left_out_note + self.left_out_note if preparation.left_out else ""
            raise ValueError(f"the column names differ: only one side has {differ[0]!r}{note}")
        columns = (column.joined(theirs[column.name]) for column in self.columns)
        return FeatureSet(columns, self.design, preparation)

    def without_first_levels(self, *, has_intercept: bool) -> "FeatureSet":
        """Drop each baseline. With no intercept, the first categorical keeps all its levels."""
        categoricals = [each.name for each in self.columns if each.levels and not each.is_apart]
        if not categoricals:
            return self
        dropping = set(categoricals if has_intercept else categoricals[1:])
        reduced = [column._replace(drops_first=column.name in dropping) for column in self.columns]
        has_features = any(column.width for column in reduced)
        return self.with_columns(reduced) if dropping and has_features else self

    def sources_in(self, other: "FeatureSet") -> list[int] | None:
        """Return each feature's place in `other`, or -1. Return None if nothing moves."""
        if not self.columns or not other.columns or self._keys == other._keys:
            return None
        places = {key: j for j, key in enumerate(other._keys)}
        return [places.get(key, -1) for key in self._keys]

    def state(self) -> State:
        columns = []
        for column in self.columns:
            if not column.parts:  # the formula makes wide terms again
                saved: State = {"name": column.name, "kind": column.kind}
                saved |= {"levels": list(column.levels), "drops_first": column.drops_first}
                saved |= {"is_apart": True} if column.is_apart else {}
                columns.append(saved | {"order": list(column.order)} if column.order else saved)
        weightless = [[each.name, level] for each in self.columns for level in each.weightless]
        fixed = [column.name for column in self.columns if column.is_fixed]
        state = {"width": self.width, "columns": columns, "weightless": weightless, "fixed": fixed}
        state |= self._preparation_state()
        return state | {"formula": self.design.state()} if self.design else state

    @classmethod
    def from_state(cls, state: State) -> "FeatureSet":
        unplaced: dict[str, list[str]] = {}
        for name, level in state["weightless"]:
            unplaced.setdefault(name, []).append(level)
        columns = [
            Column(
                **item | {"levels": tuple(item["levels"]), "order": tuple(item.get("order", ()))},
                weightless=tuple(unplaced.pop(item["name"], ())),
                is_fixed=item["name"] in state["fixed"],
            )
            for item in state["columns"]
        ]
        require_intact(not unplaced, "the list of levels")
        for name, kind, levels, drops_first, weightless, _, parts, order, is_apart in columns:
            texts = all(isinstance(text, str) for text in (name, *levels, *weightless, *order))
            require_intact(texts and kind in _PLURALS and type(drops_first) is bool, "a column")
            require_intact((levels or not drops_first) and not parts, "a column")
            require_intact(kind == CATEGORY or not (levels or weightless), "a column")
            require_intact(is_apart is False or (is_apart is True and levels), "a column")
        require_intact(type(state["width"]) is int and state["width"] >= 0, "the feature count")
        preparation = _preparation_in(state)
        features = cls(columns or state["width"], None, preparation)
        if "formula" in state:
            features = cls.of_design(design := Design.from_state(state["formula"]), preparation)
            plain = [column[:2] for column in features.columns if not column.parts]
            is_intact = plain == [column[:2] for column in columns]
            require_intact(is_intact and {*design.kinds.values()} <= {*_PLURALS}, "the formula")
            saved = iter(columns)
            features = features.with_columns(
                column if column.parts else next(saved) for column in features.columns
            )
        require_intact(features.width == state["width"], "the list of columns")
        flags = list(map(flag_name, preparation.flagged))
        require_intact(not flags or features.terms[-len(flags) :] == flags, "the list of columns")
        require_intact(set(preparation.flagged) <= set(features.names), "the list of columns")
        return features


def _preparation_in(state: State) -> Preparation:
    return Preparation.from_state(state["preparation"]) if "preparation" in state else AS_GIVEN


@lru_cache
def unnamed(width: int) -> FeatureSet:
    """The features of an array, shared so that what they cache is worked out once."""
    return FeatureSet(width)


class Schema(NamedTuple):
    """The features and the targets of a data set."""

    features: FeatureSet
    n_targets: int = 1
    is_vector: bool = True  # y was one-dimensional, so results have no axis for the targets
    target_names: tuple[str, ...] = ()

    def with_features(self, features: FeatureSet) -> "Schema":
        return self if features is self.features else self._replace(features=features)

    def require_dense_levels(self) -> None:
        if names := self.features.with_many_levels:
            raise ManyLevelsError(names, self.n_targets)

    def joined(self, other: "Schema") -> "Schema":
        if other is self:
            return self
        if other.n_targets != self.n_targets:
            raise ValueError(f"y has {other.n_targets} targets here, but {self.n_targets} before")
        if () != self.target_names != other.target_names != ():
            raise ValueError(
                f"the targets are {list(other.target_names)} here, but "
                f"{list(self.target_names)} before"
            )
        return self.with_features(self.features.joined(other.features))

    def state(self) -> State:
        names = list(self.target_names)
        return self._asdict() | {"features": self.features.state(), "target_names": names}

    @classmethod
    def from_state(cls, state: State) -> "Schema":
        count, is_vector, names = state["n_targets"], state["is_vector"], state["target_names"]
        require_intact(type(count) is int and count > 0 and is_vector in (False, count == 1), "y")
        texts = all(isinstance(name, str) for name in names)
        require_intact(texts and len(names) in (0, count), "the list of targets")
        return cls(FeatureSet.from_state(state["features"]), count, is_vector, tuple(names))
