"""A yes/no target that is written as two labels. The later label is the success."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._base.arrays import real_array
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


def labelled_outcomes(y: Any, labels: Sequence[Any]) -> Any:
    """Return y as 0 and 1 if it is written in a model's labels, and otherwise as it is."""
    if not labels:
        return y
    if isinstance(labels[0], str):
        return as_outcomes(text, labels, "y", Where()) if (text := text_target(y)) else y
    numbers = real_array(y, "y")
    is_gap, is_success = np.isnan(numbers), numbers == labels[1]
    if (is_new := ~(is_gap | is_success | (numbers == labels[0]))).any():
        row = int(is_new.argmax())
        raise ValueError(
            f"y has {numbers.flat[row].item()!r} at row {row}, but the model's labels are "
            f"{labels[0]!r} and {labels[1]!r}"
        )
    return np.where(is_gap, np.nan, is_success) if is_gap.any() else is_success


def coded_classes(y: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return a classifier's y as 0 and 1, and its labels in the order that scikit-learn expects."""
    labels: tuple[Any, ...]
    if text := text_target(y):
        labels = tuple(sorted(labels_in(text)))
    else:
        y = real_array(y, "y")
        if y.ndim != 1:
            raise ValueError(f"y must have one dimension, but has shape {y.shape}")
        known = y[~np.isnan(y)] if y.dtype.kind == "f" else y
        if np.isinf(known).any():
            raise ValueError(f"y is infinite at row {np.isinf(y).argmax()}")
        ends = np.unique([known.min(), known.max()]) if known.size else known
        is_pair = not known.size or ((known == ends[0]) | (known == ends[-1])).all()
        if not is_pair and (known != np.round(known)).any():
            raise ValueError("Unknown label type: y is continuous. Use BayesianRegression")
        labels = tuple((ends if is_pair else np.unique(known)).tolist())
    if len(labels) > 2:
        raise ValueError(f"Only binary classification is supported. y has {len(labels):,} classes")
    if len(labels) == 1:
        raise ValueError(
            f"y holds only one class, {labels[0]!r}, so there is nothing to tell apart"
        )
    return labelled_outcomes(y, labels), labels
