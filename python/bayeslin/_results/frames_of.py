"""Any source of rows, as frames that a fit can read."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bayeslin._base.arrays import real_array, require_matrix
from bayeslin._columns.frames import Frame, frame_of, is_table
from bayeslin._columns.schema import CATEGORY, NUMBER
from bayeslin._columns.tables import by_labels, needs_names
from bayeslin._columns.text.notation import TextOptions
from bayeslin._columns.values import from_numpy
from bayeslin._io.request import Request
from bayeslin._io.sources import read_blocks
from bayeslin._results.fit import Fit


def request_for(
    fit: Fit,
    text: TextOptions,
    kinds: Mapping[str, str],
    *,
    keys: Sequence[str] = (),
    verbatim: Sequence[str] = (),
    is_training: bool = False,
) -> Request:
    """Ask for the columns that a forecast needs, for those in `kinds`, and for more `keys`."""
    features, factors = fit.schema.features, fit.estimate.factors.values()
    columns, keys = features.inputs, [*fit.key_columns, *keys]
    names = [*features.names, *fit.key_columns, *kinds, *keys]
    kinds = {**kinds, **{name: CATEGORY for factor in factors for name in factor.text_columns}}
    return Request(
        list(dict.fromkeys(names)),
        takes_rest=not columns and features.width > 0,
        kinds=kinds | {column.name: column.kind for column in columns},
        text=text.checked(),
        levels={column.name: frozenset(column.seen) for column in columns},
        keys=[name for name in keys if name not in features.names],
        notation=features.notation,
        verbatim=verbatim,
        leaves_out=[*fit.schema.target_names],
        is_training=is_training,
    )


def for_each_frame(
    fit: Fit,
    data: object,
    use: Callable[[Frame, bool], None],
    *,
    numbers: Sequence[str],
    keys: Sequence[str],
    text: TextOptions,
) -> None:
    """Call `use` on each block of the rows, and tell it whether that is all of them."""
    if _is_in_memory(data):
        return use(_frame_of(fit, data), True)
    kinds = dict.fromkeys([*numbers, *fit.offset_columns], NUMBER)
    with read_blocks(data, request_for(fit, text, kinds, keys=keys), None) as blocks:
        for block in blocks:
            frame = frame_of({name: block.column(name) for name in block.names}, block.n_rows)
            try:
                use(frame, False)
            except ValueError as error:
                place = f"{block.where.row(0)} of {block.where.name}"
                raise ValueError(f"{error} (X is the rows from {place})") from None
    return None


def _is_in_memory(data: object) -> bool:
    if isinstance(data, list | tuple) and data:
        return isinstance(data[0], Mapping | list | tuple | np.ndarray)
    return is_table(data) or isinstance(data, Mapping | np.ndarray) or hasattr(data, "tocsr")


def _frame_of(fit: Fit, data: object) -> Frame:
    features = fit.schema.features
    if isinstance(table := by_labels(data, features.names or None, "data"), Frame):
        return table
    if features.design or features.indicators:
        raise needs_names("data")
    matrix = real_array(table, "data")
    require_matrix(matrix.shape, "data")
    names = features.names or features.coef_names
    if matrix.shape[1] != len(names):
        raise ValueError(f"data has {matrix.shape[1]} features, but the model has {len(names)}")
    return Frame(
        names,
        len(matrix),
        lambda j: from_numpy(matrix[:, j], names[j]),
        lambda places: matrix if len(places) == len(names) else None,
    )
