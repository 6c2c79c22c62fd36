"""The rule for labels: honour them, or say that they disagree.

Features and targets are matched by name wherever both sides have names. Otherwise they are matched
by position, and rows always are. If the labels then show that the positions are wrong, that is a
warning.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bayeslin._base.labelled import axis_labels, entry_labels, parameter_labels
from bayeslin._base.libraries import is_a
from bayeslin._base.shuffles import is_dask_array, shuffles_in
from bayeslin._columns.doubts import doubt
from bayeslin._columns.frames import Frame
from bayeslin._columns.schema import listed

# What a namedtuple has in place of a name that is no identifier.
_PLACEHOLDER = re.compile(r"_\d+")

# Before a position, in the names that pandas, scikit-learn and polars give an array's columns.
_NUMBERING_PREFIXES = ["", "x", "column_"]

_UNLABELLED = frozenset({type(None), int, float, np.ndarray})


def as_names(labels: Any) -> tuple[str, ...]:
    """Labels as the names of new features, if they are fit for that.

    Numbers and dates are not: they label a window of a series, and change from row to row.
    """
    is_text = all(isinstance(label, str) and not _PLACEHOLDER.fullmatch(label) for label in labels)
    return tuple(map(str, labels)) if is_text and len(set(labels)) == len(labels) else ()


def places(labels: Any, names: Sequence[str], argument: str) -> list[int] | None:
    """Where each of `names` is among `labels`, or None if `argument` is to be read by position.

    `names` is empty for features or targets that came without any.
    """
    given = [str(label) for label in labels]
    numbers = [str(j) for j in range(len(given))]
    is_text = any(isinstance(label, str) for label in labels)
    is_numbered = given == numbers and not is_text
    counts = Counter(given)
    if names and not is_numbered and all(counts[name] == 1 for name in names):
        found = {label: j for j, label in enumerate(given)}
        return [found[name] for name in names]
    if is_numbered:
        orders = [list(names)]
    else:
        prefixes = [""] if names else _NUMBERING_PREFIXES
        orders = [[prefix + number for number in numbers] for prefix in prefixes]
    expected = next((own for own in orders if own != given and set(own) == set(given)), None)
    if is_text and len(names) == len(given):
        pairs = zip(given, names, strict=True)
        if any(label != name and not _PLACEHOLDER.fullmatch(label) for label, name in pairs):
            expected = list(names)
    if expected:
        warn_of_order(given, expected, argument)
    return None


def warn_of_order(labels: Sequence[Any], expected: Sequence[Any], argument: str) -> None:
    doubt(
        f"{argument} is labelled {listed(labels)}, but is read by position, as {listed(expected)}. "
        "Give it those labels in that order, or pass a plain array"
    )


def in_order(value: Any, names: Sequence[str], argument: str) -> Any:
    """A parameter with an entry for each of `names`, or a square of them, in their order.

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
    for labels, order in zip(axes, orders, strict=True):
        if order is None and labels is not None and len(labels) != len(names) and as_names(labels):
            _require_all(list(labels), names, argument)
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


def check_rows(**arguments: Any) -> None:
    """Warn if the row labels of these arguments show that positions pair the wrong rows."""
    if _UNLABELLED.issuperset(map(type, arguments.values())):
        return
    if any(map(is_dask_array, arguments.values())):
        check_shuffles(
            {
                name: shuffles_in(value.__dask_graph__()) if is_dask_array(value) else set()
                for name, value in arguments.items()
                if value is not None and not np.isscalar(value)
            }
        )
    for (first, left), (second, right) in _indexed_pairs(arguments):
        if (row := _first_wrong_row(left, right)) is not None:
            doubt(_rows_message(first, second, _place(left, right, row)))
            return


def check_shuffles(shuffles: Mapping[str, set[str]]) -> None:
    """Warn if some arguments have been through a Dask shuffle, and others have not."""
    shuffled = [name for name, own in shuffles.items() if own]
    others = [name for name, own in shuffles.items() if not own]
    if shuffled and others:
        doubt(
            f"{shuffled[0]} comes from a Dask shuffle, as after set_index or a merge, and "
            f"{others[0]} does not. A shuffle may order the rows differently each time, and they "
            "are paired by position. Take both from one frame, or persist it first"
        )


def _indexed_pairs(arguments: Mapping[str, Any]) -> Iterable[tuple[Any, Any]]:
    indexes = [(name, _row_index(value)) for name, value in arguments.items() if value is not None]
    return combinations([(name, index) for name, index in indexes if index is not None], 2)


def _row_index(table: Any) -> Any:
    if isinstance(table, Frame):
        table = table.original
    if isinstance(table, list) and table and all(is_a(row, "pandas", "Series") for row in table):
        index = sys.modules["pandas"].Index([row.name for row in table])
        return index if index.is_unique else None  # windows of one series all have its name
    return axis_labels(table, 0)


def _place(left: Any, right: Any, row: int) -> str:
    ours, theirs = (labels[row : row + 1].tolist()[0] for labels in (left, right))
    return f"row {row} is {ours!r} in the one and {theirs!r} in the other"


def _rows_message(first: str, second: str, place: str) -> str:
    return (
        f"the row labels of {first} and {second} disagree: {place}. Rows are paired by position. "
        "Put them in one order, or if the positions are right, pass plain arrays"
    )


class RowTally(NamedTuple):
    """What one partition knows of two arguments whose row labels differ in it.

    A label's partner may be in another partition. The hashes of the labels then cancel in the sum.
    """

    names: tuple[str, str]
    place: str
    balance: int | None  # None if the labels only count the rows of the partition
    is_wrong: bool  # by this partition alone


def tally_rows(partition: int, arguments: Mapping[str, Any], *, was_cut: bool) -> list[RowTally]:
    """If the rows were cut into new partitions, labels that only count may look shuffled."""
    tallies = []
    for (first, left), (second, right) in _indexed_pairs(arguments):
        if left.nlevels != right.nlevels or left.equals(right):
            continue
        ours, theirs = _as_codes(left, right)
        place = _place(left, right, int(np.argmax(ours != theirs)))
        hashed = sys.modules["pandas"].util.hash_pandas_object
        balance = int(hashed(left).to_numpy().sum()) - int(hashed(right).to_numpy().sum())
        only_counts = partition > 0 and _is_default(left)
        is_wrong = not was_cut and _first_wrong_row(left, right) is not None
        place = f"in partition {partition}, {place}"
        tallies.append(RowTally((first, second), place, None if only_counts else balance, is_wrong))
    return tallies


def check_tallies(tallies: Sequence[RowTally]) -> None:
    """As `check_rows`, from the tallies of all partitions."""
    for names in dict.fromkeys(tally.names for tally in tallies):
        own = [tally for tally in tallies if tally.names == names]
        balances = [tally.balance for tally in own if tally.balance is not None]
        is_shuffle = len(balances) == len(own) and sum(balances) % 2**64 == 0
        if wrong := [tally for tally in own if is_shuffle or tally.is_wrong]:
            doubt(_rows_message(*names, wrong[0].place))
            return


def _first_wrong_row(left: Any, right: Any) -> int | None:
    """None if two indexes agree, or say nothing against pairing their rows by position."""
    # Different lengths are an error, which is raised where the rows are paired.
    if len(left) != len(right) or left.nlevels != right.nlevels or left.equals(right):
        return None
    for own, other in (left, right), (right, left):
        # 0, 1, 2... is what a scaler or reset_index leaves, so it speaks only against its shuffle.
        if _is_default(own) and not _spans_positions(other):
            return None
    ours, theirs = _as_codes(left, right)
    shared, differs = np.isin(ours, theirs), ours != theirs
    if not shared.any() or not differs.any():
        return None
    if differs.all() and not np.array_equal(np.sort(ours), np.sort(theirs)):
        # A lag, such as X[:-1] against y[1:]: it keeps the order, or was shuffled as pairs.
        if np.array_equal(ours[shared], theirs[np.isin(theirs, ours)]):
            return None
        if _is_always_ahead(left, right):
            return None
    return int(differs.argmax())


def _as_codes(left: Any, right: Any) -> tuple[Any, Any]:
    """Labels may be missing, or of types that do not compare. Codes are neither."""
    codes = left.append(right).factorize()[0]
    return codes[: len(left)], codes[len(left) :]


def _is_default(index: Any) -> bool:
    return index.is_monotonic_increasing and _spans_positions(index)


def _spans_positions(index: Any) -> bool:
    """Whether the labels are 0 to n - 1, in any order."""
    is_integer = index.dtype.kind in "iu" and not index.hasnans
    return is_integer and index.min() == 0 and index.max() == len(index) - 1 and index.is_unique


def _is_always_ahead(left: Any, right: Any) -> bool:
    try:
        return bool((left < right).all() or (left > right).all())
    except TypeError:
        return False
