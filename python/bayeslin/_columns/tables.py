"""Anything with rows and columns, as a frame if it is read by name, and otherwise as it came."""

from collections.abc import Mapping, Sequence, Sized
from numbers import Number
from typing import Any

import numpy as np

from bayeslin._base.arrays import real_array
from bayeslin._base.labelled import axis_labels, entry_labels
from bayeslin._base.libraries import is_a
from bayeslin._columns.frames import Frame, as_frame
from bayeslin._columns.labels import as_names, paired, places
from bayeslin._columns.series import column_of
from bayeslin._columns.values import Values, from_numpy, from_objects


def by_labels(table: Any, names: Sequence[str] | None, argument: str) -> Any:
    """Return a `Frame` if the table is read by name, and otherwise something for `real_array`.

    `names` are the columns wanted. It is empty if they have no names, and None if `table` is the
    first, and so gives them theirs.
    """
    if type(table) is np.ndarray and not table.dtype.names:
        return table
    if frame := as_frame(table, argument):
        order = None if names is None or names else places(frame.data_names, names, argument)
        return frame if order is None else _reordered(frame, order)
    if isinstance(table, Mapping) and not hasattr(table, "tocsr"):  # a sparse matrix may be a dict
        return by_labels(_from_mapping(table, names, argument), names, argument)
    if isinstance(table, Sequence) and table and isinstance(table[0], Mapping):
        return by_labels(_from_mappings(table, argument), names, argument)
    if isinstance(table, Sequence):
        return _from_records(table, names, argument)
    if is_a(table, "polars", "Series") and hasattr(table.dtype, "fields"):
        labels = table.struct.fields
    elif (labels := axis_labels(table, 1)) is None or table.ndim != 2:
        return table
    wanted = as_names(labels) if names is None else names
    if (names is None and not wanted) or (order := places(labels, wanted, argument)) is None:
        return table
    array = np.asarray(table)
    if not wanted:
        return array[:, order]
    is_whole = order == list(range(array.shape[1])) and array.dtype.kind in "fiub"
    return Frame(
        list(wanted),
        len(array),
        lambda j: from_numpy(array[:, order[j]], wanted[j]),
        lambda places: (
            real_array(array, argument) if is_whole and len(places) == len(order) else None
        ),
    )


def _reordered(frame: Frame, order: list[int]) -> Frame:
    names = [frame.data_names[j] for j in order]
    columns = frame.places(names, "X")
    return Frame(names, frame.n_rows, lambda j: frame.column(columns[j]), original=frame.original)


def needs_names(name: str) -> TypeError:
    return TypeError(
        f"the model has a formula, so {name} must have named columns: pass a frame or a dict"
    )


def row_by_labels(row: Any, names: Sequence[str] | None, argument: str) -> Any:
    """Return what `by_labels` does, for one row."""
    if is_a(row, "pandas", "Series") and all(isinstance(label, str) for label in row.index):
        labels, values = list(row.index), row.tolist()
    elif isinstance(row, Mapping):
        labels, values = [str(label) for label in row], list(row.values())
    else:
        return by_labels(row if entry_labels(row) is None else [row], names, argument)
    frame = Frame(labels, 1, lambda j: from_objects([values[j]], labels[j]))
    return by_labels(frame, names, argument)


def _from_mapping(table: Mapping[Any, Any], names: Sequence[str] | None, argument: str) -> Frame:
    """Read a dict as one row, or as columns if every entry in use is a vector."""
    labels, values = [str(label) for label in table], list(table.values())
    wanted = set(names or ())
    used = [
        entry for label, entry in zip(labels, values, strict=True) if not wanted or label in wanted
    ]
    lengths = {
        len(entry) if isinstance(entry, list | tuple) or np.ndim(entry) else None for entry in used
    }
    if lengths <= {None}:
        return _from_mappings([table], argument)
    if len(lengths) > 1:
        raise ValueError(
            f"{argument} is a dict, so its entries must all be single values, or all be columns of "
            "one length"
        )
    columns = dict(table)

    def column(j: int) -> Values:
        return column_of(paired(columns, values[j], labels[j], argument), labels[j])

    return Frame(labels, lengths.pop() or 0, column, original=columns)


def _from_mappings(rows: Sequence[Any], argument: str) -> Frame:
    """Read dicts as rows. A name that only some of them have is a missing value in the others."""
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(
                f"the first row of {argument} is a dict, but row {number} is {type(row).__name__}"
            )
    keys = list({key: None for row in rows for key in row})
    labels = [str(key) for key in keys]
    return Frame(
        labels, len(rows), lambda j: from_objects([row.get(keys[j]) for row in rows], labels[j])
    )


def _from_records(rows: Sequence[Any], names: Sequence[str] | None, argument: str) -> Any:
    """Read a list of rows, each of which may have labels, and may have them in another order."""
    if not rows or isinstance(rows[0], Number) or set(map(type, rows)) <= {list, tuple, np.ndarray}:
        return rows
    labelled = [entry_labels(row) for row in rows]
    if names is None:
        first = next((labels for labels in labelled if labels is not None), ())
        if not (names := as_names(first)):
            return _in_order_of(first, rows, labelled)
    orders: dict[tuple[Any, ...], list[int] | None] = {}
    ordered, is_named = [], False
    for row, labels in zip(rows, labelled, strict=True):
        if labels is not None:
            if (key := tuple(labels)) not in orders:
                orders[key] = places(key, names, f"a row of {argument}")
            if order := orders[key]:
                values = row if isinstance(row, Sequence | np.void) else list(np.asarray(row))
                row, is_named = [values[j] for j in order], True
        ordered.append(row.item() if isinstance(row, np.void) else row)
    lengths = {len(row) if isinstance(row, Sized) else 0 for row in ordered}
    if not is_named or lengths != {len(names)}:
        return ordered
    columns = list(zip(*ordered, strict=True))
    return Frame(list(names), len(rows), lambda j: from_objects(list(columns[j]), names[j]))


def _in_order_of(first: Any, rows: Sequence[Any], labelled: list[Any]) -> Any:
    """Put each row's entries in the order of the first row, by labels that are not names."""
    expected, ordered = list(first), list(rows)
    members = set(expected)
    for number, labels in enumerate(labelled):
        given = expected if labels is None or labels is first else list(labels)
        if given != expected and set(given) == members and len(given) == len(members):
            entries = dict(zip(given, np.asarray(rows[number]), strict=True))
            ordered[number] = [entries[label] for label in expected]
    return ordered
