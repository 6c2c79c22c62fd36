"""Anything that stands for an array of numbers, as one that the core can read."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.errors import WrongTypeError
from bayeslin._base.libraries import dask_shuffles, is_a, unpairable

_FLOAT64 = np.dtype(np.float64)


def real_array(value: Any, name: str) -> NDArray[Any]:
    """Return an array of real numbers that the core can read, with no copy if `value` is one."""
    if type(value) is float or (type(value) is np.ndarray and value.dtype is _FLOAT64):
        return np.asarray(value)
    if hasattr(type(value), "toarray") and hasattr(value, "nnz"):
        raise TypeError(
            f"{name} is sparse, which this call does not take. Pass {name}.toarray(), or use "
            "a model that does, such as BayesianRegression, Ridge or Lasso"
        )
    if type(value) not in (np.ndarray, list):
        value = _with_gaps_in_sight(value, name)
    if (place := _first_masked(value)) is not None:
        at = " at row " + ", column ".join(map(str, place)) if place else ""
        raise ValueError(f"{name} has a masked value{at}")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: {error}") from None
    kind = array.dtype.kind
    if kind in "fiub":
        return native(array)
    if kind == "c":
        raise WrongTypeError(f"Complex data not supported: {name} must hold real numbers")
    if kind != "O" or value is None:
        raise WrongTypeError(f"{name} must hold real numbers, not {_describe(value, array)}")
    try:
        numbers = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise WrongTypeError(f"{name} must hold real numbers: {error}") from None
    if not {np.datetime64, np.timedelta64}.isdisjoint(map(type, array.flat)):
        raise WrongTypeError(
            f"{name} has numpy dates or durations among its numbers. Convert them, or pass a "
            "frame, whose dates and durations become days"
        )
    return numbers


def native(array: NDArray[Any]) -> NDArray[Any]:
    """Return real numbers as the core reads them: in this machine's byte order, and True as 1."""
    if array.dtype.kind == "b":  # numpy takes any byte but 0 for True
        return array.view(np.uint8) != 0 if array.view(np.uint8).max(initial=0) > 1 else array
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _with_gaps_in_sight(value: Any, name: str) -> Any:
    """Convert what np.asarray would spoil: it drops a Dask mask, and fills a dictionary's nulls."""
    if is_a(value, "pandas", "Series") and isinstance(value.dtype, np.dtype):
        return value.values  # a Series is slow to say that it lacks an attribute
    if is_a(value, "dask.array", "Array") or is_a(value, "dask.dataframe", "Series"):
        if dask_shuffles(value):
            raise unpairable(name)
        return value.compute()
    if is_a(value, "polars", "Series") and str(value.dtype).endswith("Int128"):  # numpy has none
        return value.alias("").cast(float)
    if is_a(value, "pyarrow", "ChunkedArray") and hasattr(value.type, "index_type"):
        return value.cast(value.type.value_type)
    return value


def _first_masked(value: Any) -> list[int] | None:
    """Return the place of the first masked value in an array or a list of arrays, or None."""
    if hasattr(value, "_mask") and np.count_nonzero(np.ma.getmask(value)):
        return list(np.argwhere(np.atleast_1d(np.ma.getmask(value)))[0][: np.ndim(value)])
    if isinstance(value, list | tuple | deque):
        kinds = {kind for kind in set(map(type, value)) if hasattr(kind, "recordmask")}
        for row, item in enumerate(value if kinds else ()):
            if type(item) in kinds and (place := _first_masked(item)) is not None:
                return [row, *place]
    return None


def _describe(value: object, array: NDArray[Any]) -> str:
    return "None" if value is None else "text" if array.dtype.kind in "UST" else str(array.dtype)


def require_matrix(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must have two dimensions, rows and features, but has shape {shape}. Reshape "
            f"your data: {name}.reshape(-1, 1) for one feature, or (1, -1) for one row"
        )
