"""Finding a value's labels, and keeping those of a parameter that outlives its pandas form."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin._base.libraries import frame_kind, is_a

Axes = Sequence[Sequence[str | int] | None]


class LabelledArray(np.ndarray[Any, Any]):
    """An array with labels. Only a whole copy keeps them: slices and sums have none."""

    labels: Axes = ()

    def __new__(cls, values: ArrayLike, labels: Axes) -> "LabelledArray":
        array = np.array(values).view(cls)
        array.labels = labels
        return array

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce__(self) -> Any:
        return LabelledArray, (np.asarray(self), self.labels)

    def __copy__(self) -> "LabelledArray":
        return LabelledArray(self, self.labels)

    def __deepcopy__(self, memo: object) -> "LabelledArray":
        return LabelledArray(self, self.labels)


def axis_labels(value: Any, axis: int) -> Any:
    """Return the pandas index along one axis of a pandas or xarray object, or None."""
    if is_a(value, "pandas", "Series", "DataFrame"):
        return value.axes[axis] if axis < value.ndim else None
    if is_a(value, "xarray", "DataArray") and axis < value.ndim:
        return value.indexes.get(value.dims[axis])
    return None


def entry_labels(vector: Any) -> Any:
    """Return the labels of a namedtuple, a record, a database row or a labelled vector, or None."""
    if type(vector) in (list, tuple, np.ndarray):
        return None
    if isinstance(vector, Sequence):
        # PySpark's rows have the second, and sqlite3's the method.
        fields = getattr(vector, "_fields", None) or getattr(vector, "__fields__", None)
        return fields or (vector.keys() if hasattr(vector, "keys") else None)
    if isinstance(vector, np.void):
        return vector.dtype.names
    return parameter_labels(vector, 0) if getattr(vector, "ndim", None) == 1 else None


def parameter_labels(value: Any, axis: int) -> Any:
    """Return what `axis_labels` does, or the labels of a `LabelledArray` or of any other frame."""
    if (kind := frame_kind(value)) in ("polars", "arrow"):
        names = value.columns if kind == "polars" else value.schema.names
        return names if axis == 1 else None
    if isinstance(value, LabelledArray):
        return value.labels[axis] if axis < len(value.labels) else None
    return axis_labels(value, axis)


def apart(value: Any) -> tuple[Any, Axes]:
    """Return a parameter's values, and the labels of each axis, which are empty if it has none."""
    axes: list[Any]
    if isinstance(value, Mapping):
        value, axes = list(value.values()), [list(map(str, value))]
    elif (labels := entry_labels(value)) is not None:
        value, axes = value.item() if isinstance(value, np.void) else value, [labels]
    else:
        axes = [parameter_labels(value, axis) for axis in (0, 1)]
    if all(labels is None for labels in axes):
        return value, ()
    return value, [None if labels is None else list(map(_plain, labels)) for labels in axes]


def _plain(label: object) -> str | int:
    return int(label) if isinstance(label, Integral) else str(label)
