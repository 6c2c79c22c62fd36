"""The rule for labels: pair by them, or refuse where they show a mismatch.

Rows, features and targets are all matched by label wherever both sides have the same unique labels.
They are matched by position only where one side has no labels that could be compared.
"""

import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from bayeslin._base.labelled import axis_labels, entry_labels, parameter_labels
from bayeslin._base.libraries import is_a
from bayeslin._columns.frames import Frame
from bayeslin._columns.schema import listed

# What a namedtuple has in place of a name that is no identifier.
_PLACEHOLDER = re.compile(r"_\d+")

# Before a position, in the names that scikit-learn and polars give an array's columns.
_NUMBERING_PREFIXES = ["x", "column_"]

_UNLABELLED = frozenset({type(None), int, float, str, np.ndarray})


def as_names(labels: Any) -> tuple[str, ...]:
    """Return labels as the names of new features, or nothing if they are not fit for that.

    Numbers and dates are not: they label a window of a series, and change from row to row.
    """
    is_text = all(isinstance(label, str) and not _PLACEHOLDER.fullmatch(label) for label in labels)
    return tuple(map(str, labels)) if is_text and len(set(labels)) == len(labels) else ()


def places(labels: Any, names: Sequence[str], argument: str) -> list[int] | None:
    """Return where each of `names` is among `labels`, or None if `argument` is read by position.

    `names` is empty for the columns of an array, which are numbered from 0.
    """
    given = [str(label) for label in labels]
    if not names:
        return _numbered_places(given, argument)
    counts = Counter(given)
    if all(counts[name] == 1 for name in names):
        found = {label: j for j, label in enumerate(given)}
        return [found[name] for name in names]
    if not any(isinstance(label, str) for label in labels) and counts.keys().isdisjoint(names):
        return None
    pairs = zip(given, names, strict=False)
    if len(given) == len(names) and all(a == b or _PLACEHOLDER.fullmatch(a) for a, b in pairs):
        return None
    _require_all(given, names, argument)
    raise ValueError(f"{argument} has two entries for {max(names, key=counts.__getitem__)!r}")


def _numbered_places(given: list[str], argument: str) -> list[int] | None:
    numbers, members = [str(j) for j in range(len(given))], set(given)
    if given != numbers and members == set(numbers):
        return np.argsort([int(label) for label in given]).tolist()
    for prefix in _NUMBERING_PREFIXES:
        expected = [prefix + number for number in numbers]
        if given != expected and members == set(expected):
            raise ValueError(
                f"{argument} is labelled {listed(given)}, but the model has no names to match, and "
                f"its columns may be {listed(expected)}. Put them in that order, or if the "
                "positions are right, pass a plain array"
            )
    return None


def in_order(value: Any, names: Sequence[str], argument: str) -> Any:
    """Return a vector or a square matrix of parameters in the order of `names`.

    Labels that are not among the names are ignored, as a frame's spare columns are. A value without
    labels is returned as it is.
    """
    if type(value) in _UNLABELLED:
        return value
    if isinstance(value, Mapping):
        entries = {str(label): entry for label, entry in value.items()}
        if not names:
            raise ValueError(f"{argument} is a mapping, but the data has no names. Pass a list")
        _require_all(list(entries), names, argument)
        return [entries[name] for name in names]
    if (labels := entry_labels(value)) is not None:
        axes = [labels]
    else:
        axes = [parameter_labels(value, axis) for axis in (0, 1)]
    orders = [None if labels is None else places(labels, names, argument) for labels in axes]
    if not (known := [order for order in orders if order is not None]):
        return value
    # A square with names along one side alone is in that order along both.
    array = np.asarray(value.item() if isinstance(value, np.void) else value)
    if len(known) < array.ndim and len(set(array.shape)) > 1:
        return value
    return array[np.ix_(*(order or known[0] for order in orders))]


def _require_all(labels: Sequence[str], names: Sequence[str], argument: str) -> None:
    given = set(labels)
    if absent := [name for name in names if name not in given]:
        raise ValueError(f"{argument} has no entry for {listed(absent)}. It has {listed(labels)}")


def paired(X: Any, value: Any, name: str, first: str = "X") -> Any:
    """Return `value`, which has an entry for each row of X, with its rows in the order of X's."""
    if type(value) in _UNLABELLED:
        return value
    order = _row_order(row_labels(X), row_labels(value), first, name)
    if order is None:
        return value
    if isinstance(value, list):
        return [value[row] for row in order]
    return getattr(value, "iloc", value)[order]


def check_rows(**arguments: Any) -> None:
    """Refuse arguments that are about to be paired by position, if their row labels disagree."""
    if _UNLABELLED.issuperset(map(type, arguments.values())):
        return
    indexes = [(name, row_labels(value)) for name, value in arguments.items()]
    for (first, left), (second, right) in combinations(indexes, 2):
        if _row_order(left, right, first, second) is not None:
            raise _rows_disagree(left, right, first, second)


def row_labels(table: Any) -> Any:
    """Return the pandas index of a table's rows, or None."""
    if isinstance(table, Frame):
        table = table.original
    if isinstance(table, dict):  # of columns, which are put in the order of the first with labels
        indexes = (axis_labels(column, 0) for column in table.values())
        return next((index for index in indexes if index is not None), None)
    if isinstance(table, list) and table and all(is_a(row, "pandas", "Series") for row in table):
        index = sys.modules["pandas"].Index([row.name for row in table])
        return index if index.is_unique else None  # windows of one series all have its name
    return axis_labels(table, 0)


def _row_order(left: Any, right: Any, first: str, second: str) -> Any:
    """Return the place in `right` of each label of `left`, or None if positions pair the rows."""
    # Different lengths are an error, which is raised where the rows are paired.
    if left is None or right is None or left is right or len(left) != len(right):
        return None
    if _label_kind(left) != _label_kind(right):
        left, right = _read_like(left, right), _read_like(right, left)
    if _label_kind(left) != _label_kind(right) or left.equals(right):
        return None
    if left.is_unique and right.is_unique and (order := right.get_indexer(left)).min() >= 0:
        return None if (order[1:] > order[:-1]).all() else order
    # 0, 1, 2... is what a scaler or reset_index leaves, so those are positions and not labels.
    if only_counts(left) or only_counts(right):
        return None
    if _first_difference(left, right) is None:
        return None
    raise _rows_disagree(left, right, first, second)


def _read_like(index: Any, other: Any) -> Any:
    """Return labels of text as numbers or dates, if they spell just the labels of the `other`."""
    if _label_kind(index) == "string" and other.dtype.kind in "fiuM":
        with suppress(ValueError, TypeError, OverflowError):
            if (converted := index.astype(other.dtype)).isin(other).all():
                return converted
    return index


def _label_kind(index: Any) -> object:
    """Return the kind of some labels. Two kinds, such as numbers and dates, cannot be compared."""
    if index.nlevels > 1:
        return index.nlevels
    values = getattr(index, "categories", index)
    if values.dtype.kind in "fiu":
        return "number"
    if values.dtype.kind == "M":
        return "time", getattr(values, "tz", None) is None
    return values.inferred_type.replace("integer", "number")


def only_counts(index: Any) -> bool:
    """Return whether the labels are 0, 1, 2 and so on."""
    return index.dtype.kind in "iu" and index.equals(sys.modules["pandas"].RangeIndex(len(index)))


def _first_difference(left: Any, right: Any) -> int | None:
    codes = left.append(right).factorize()[0]  # labels may be missing, or may not compare
    differs = codes[: len(left)] != codes[len(left) :]
    return int(differs.argmax()) if differs.any() else None


def _rows_disagree(left: Any, right: Any, first: str, second: str) -> ValueError:
    row = _first_difference(left, right) or 0
    ours, theirs = (labels[row : row + 1].tolist()[0] for labels in (left, right))
    return ValueError(
        f"the row labels of {first} and {second} disagree: row {row} is {ours!r} in the one and "
        f"{theirs!r} in the other. Give them the same rows in the same order. If the positions are "
        f"right, as in a lag, pass {second} as a plain array, with .to_numpy()"
    )
