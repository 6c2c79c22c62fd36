"""The group terms of a mixed model: which effects vary by each factor, and which are correlated."""

from collections.abc import Mapping, Sequence, Set
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from bayeslin._base.arguments import choice
from bayeslin._columns.roles import Layout
from bayeslin._columns.schema import CATEGORY, FeatureSet, missing_column

INTERCEPT = "intercept"
_FORMS = ("full", "diagonal")

Column = str | int  # a name, or a position


class FactorTerm(NamedTuple):
    """The effects of one factor, as the user named them."""

    slopes: list[Column]
    # "full", "diagonal", or a list. In that, a list of names is correlated, and a name is not.
    covariance: Any

    def places(self, features: FeatureSet, *, first_levels: bool = False) -> list[int]:
        """Return the varying features. A categorical leaves its first level to the intercept."""
        positions = [_position(column, features) for column in self.slopes]
        if len(set(positions)) < len(positions):
            raise ValueError(f"varying names a column twice: {self.slopes}")
        return [j for position in positions for j in _features_at(position, features, first_levels)]

    def blocks(self, features: FeatureSet) -> list[list[int]]:
        """Return the sets of correlated effects. The intercept is 0, and the slopes follow it."""
        places = self.places(features)
        every = list(range(1 + len(places)))
        if isinstance(self.covariance, str):
            return [every] if self.covariance == "full" else [[effect] for effect in every]

        def effects(column: Column) -> list[int]:
            if column == INTERCEPT:
                return [0]
            found = _features_at(_position(column, features), features, False)
            if not set(found) <= set(places):
                raise ValueError(f"covariance names {column!r}, which is not in varying")
            return [1 + places.index(j) for j in found]

        blocks: list[list[int]] = []
        for item in self.covariance:
            if _is_column(item):
                blocks += [[effect] for effect in effects(item)]
            else:
                blocks.append(sorted(effect for column in item for effect in effects(column)))
        named = sorted(effect for block in blocks for effect in block)
        if not named or named not in (every, every[1:]):
            raise ValueError(
                f"covariance must name each varying column once, and the intercept once at most, "
                f"but is {self.covariance!r}"
            )
        if named[0] and any(_has_levels(column, features) for column in self.slopes):
            raise ValueError(
                "a categorical's levels vary about the intercept, so that must vary too. Write "
                "(1 + c | g), which is the same model as (0 + c | g)"
            )
        return [block for block in blocks if block]


class GroupTerms(NamedTuple):
    layout: Layout  # the columns that make each factor's keys
    terms: list[FactorTerm]  # for each factor
    restricted: bool
    max_iter: int
    are_categoricals: bool = False  # the factors are features, whose shrinkage has their limits

    @classmethod
    def of(
        cls, layout: Layout, varying: object, covariance: object, restricted: bool, max_iter: int
    ) -> "GroupTerms":
        """Check the arguments as far as that is possible before there are any rows."""
        slopes = _by_factor(varying, "varying", list(layout), None)
        forms = _by_factor(covariance, "covariance", list(layout), "full")
        terms = [
            FactorTerm(_listed(columns), _checked_form(form, isinstance(covariance, Mapping)))
            for columns, form in zip(slopes, forms, strict=True)
        ]
        return cls(layout, terms, restricted, max_iter)

    @property
    def are_intercepts(self) -> bool:
        """Whether there are several factors, and no slope varies."""
        return len(self.terms) > 1 and not any(term.slopes for term in self.terms)

    def varying(self, features: FeatureSet, *, first_levels: bool = False) -> list[int]:
        """Return the features that vary by any factor.

        During a pass it is not yet known which level will come first, so it asks for them all.
        """
        each = (term.places(features, first_levels=first_levels) for term in self.terms)
        return list(dict.fromkeys(j for places in each for j in places))


def _by_factor(value: object, name: str, factors: Sequence[str], default: object) -> list[Any]:
    if not isinstance(value, Mapping):
        return [value] * len(factors)
    given = {str(factor): item for factor, item in value.items()}
    if unknown := [factor for factor in given if factor not in factors]:
        raise ValueError(f"{name} names the factor {unknown[0]!r}, but the factors are {factors}")
    return [given.get(factor, default) for factor in factors]


def _checked_form(form: Any, may_list: bool) -> Any:
    if not may_list or not isinstance(form, list | tuple):
        return choice(form, "covariance", _FORMS)
    for item in form:
        if not _is_column(item) and not (
            isinstance(item, list | tuple) and all(map(_is_column, item))
        ):
            raise TypeError(f"covariance must list columns, or lists of them, not {item!r}")
    return form


def _listed(columns: Any) -> list[Column]:
    if columns is None:
        return []
    is_one = isinstance(columns, str | Integral) or not np.iterable(columns)
    listed = [columns] if is_one else list(columns)
    if isinstance(columns, Set) or not all(map(_is_column, listed)):
        raise TypeError(
            f"varying must list the names or the positions of columns, in order, not be {columns!r}"
        )
    return [column if isinstance(column, str) else int(column) for column in listed]


def _is_column(item: object) -> bool:
    return isinstance(item, str | Integral) and not isinstance(item, bool)


def _has_levels(column: Column, features: FeatureSet) -> bool:
    return bool(features.columns) and features.columns[_position(column, features)].kind == CATEGORY


def _features_at(position: int, features: FeatureSet, first_levels: bool) -> range:
    if not features.columns:
        return range(position, position + 1)
    column, first = features.columns[position], features.starts[position]
    skips = column.kind == CATEGORY and not column.drops_first and not first_levels
    return range(first + skips, first + column.width)


def _position(column: Column, features: FeatureSet) -> int:
    if not isinstance(column, str):
        if not 0 <= column < (len(features.columns) or features.width):
            raise ValueError(
                f"varying has the position {column}, but X has {features.n_columns} column(s), "
                "not counting the groups"
            )
        return column
    if not features.columns and features.width:
        raise ValueError(f"varying names {column!r}, but X has no column names. Give positions")
    if column not in features.terms:
        raise ValueError(f"in varying: {missing_column(column, features.terms, 'X')}")
    return features.terms.index(column)
