"""The factors that ``groups`` names, and the features whose slopes vary by each."""

from collections.abc import Mapping, Sequence, Set
from numbers import Integral
from typing import Any

import numpy as np

from bayeslin._columns.schema import CATEGORY, FeatureSet, missing_column

Layout = dict[str, tuple[str, ...]]  # the columns that make each factor's keys
LONE = "group"  # the factor of an array that has no name


class Varying:
    """The argument `varying`, checked as far as it can be before there are any rows."""

    def __init__(self, varying: object, factors: Sequence[str]) -> None:
        by_factor = varying if isinstance(varying, Mapping) else dict.fromkeys(factors, varying)
        by_factor = {str(name): own for name, own in by_factor.items()}
        if unknown := [name for name in by_factor if name not in factors]:
            raise ValueError(
                f"varying names the factor {unknown[0]!r}, but the factors are {list(factors)}"
            )
        self._columns = [_listed(by_factor.get(name)) for name in factors]

    def of_factors(self, features: FeatureSet) -> list[list[int]]:
        """Each factor's varying features. A categorical's first level is left to the intercept."""
        return [_places(own, features, first_levels=False) for own in self._columns]

    def of_all(self, features: FeatureSet, *, first_levels: bool = False) -> list[int]:
        """Those of any factor. During a pass, it is not yet known which level will come first."""
        each = (_places(own, features, first_levels=first_levels) for own in self._columns)
        return list(dict.fromkeys(j for own in each for j in own))


def _listed(columns: Any) -> list[str | int]:
    if columns is None:
        return []
    is_one = isinstance(columns, str | Integral) or not np.iterable(columns)
    listed = [columns] if is_one else list(columns)
    if isinstance(columns, Set) or not all(map(_is_column, listed)):
        raise TypeError(
            f"varying must list the names or the positions of columns, in order, not be {columns!r}"
        )
    return [own if isinstance(own, str) else int(own) for own in listed]


def _is_column(item: object) -> bool:
    return isinstance(item, str | Integral) and not isinstance(item, bool)


def _places(columns: Sequence[str | int], features: FeatureSet, *, first_levels: bool) -> list[int]:
    positions = [_position(column, features) for column in columns]
    if len(set(positions)) < len(positions):
        raise ValueError(f"varying names a column twice: {list(columns)}")
    if not features.columns:
        return positions
    places: list[int] = []
    for position in positions:
        column, first = features.columns[position], features.starts[position]
        skips = column.kind == CATEGORY and not column.drops_first and not first_levels
        places += range(first + skips, first + column.width)
    return places


def _position(column: str | int, features: FeatureSet) -> int:
    if isinstance(column, int):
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
