"""A yes/no target that is written as two labels. The later label is the success."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._columns.frames import Where
from bayeslin._columns.schema import CATEGORY, listed, sorted_levels
from bayeslin._columns.series import column_of
from bayeslin._columns.values import Values


def labels_in(values: Values, known: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the `known` labels and those that these rows use, in order."""
    used = np.flatnonzero(np.bincount(values.array + 1)[1:]).tolist()
    order = values.levels if values.is_ordered else ()
    return sorted_levels([*known, *(values.levels[code] for code in used)], order)


def require_two(labels: Sequence[str], name: str) -> None:
    if len(labels) > 2:
        raise ValueError(
            f"{name} has the labels {listed(labels)}, but a target must hold numbers, or two "
            "labels for yes and no"
        )


def as_outcomes(values: Values, labels: Sequence[str], name: str, where: Where) -> Floats:
    """Return 0 for the first label, 1 for the second, and NaN for a gap."""
    places = {label: float(place) for place, label in enumerate(labels)}
    outcomes = np.array([*(places.get(level, -1.0) for level in values.levels), np.nan])
    found: Floats = outcomes[values.array]
    if (is_new := found < 0).any():
        row = int(is_new.argmax())
        problem = f"has {values.levels[values.array[row]]!r}"
        raise where.error(problem, row, name, f", but the model's labels are {listed(labels)}")
    return found


def text_target(y: Any) -> Values | None:
    """Return y as a column if it is one column of text or categories."""
    if getattr(getattr(y, "dtype", None), "kind", "O") in "biuf" or np.ndim(y) != 1:
        return None
    values = column_of(y, "y")
    return values if values.kind == CATEGORY else None


def coded_labels(y: Any) -> tuple[Any, tuple[str, ...]]:
    """Return y as numbers, and its labels if it was text."""
    if y is None or not (text := text_target(y)):
        return y, ()
    require_two(labels := labels_in(text), "y")
    return as_outcomes(text, labels, "y", Where()), labels
