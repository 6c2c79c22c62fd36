"""The columns of pandas, polars and Arrow as `Values`. Whoever made one has imported its library.

Each library's own conversion to numpy loses something: gaps, time zones, the last digits of a
decimal, or the difference between two large integers.
"""

import json
import sys
from importlib import import_module
from typing import Any

import numpy as np

from bayeslin._base.libraries import is_a
from bayeslin._columns.schema import NUMBER
from bayeslin._columns.values import (
    WHOLE_FLOATS,
    Values,
    categories,
    coded,
    from_numpy,
    from_objects,
    zone_name,
)

_PERIOD = "pandas.period"  # an Arrow extension type, which stores ordinals
_EXACT_POWERS = 22  # float64 holds the powers of ten up to this one


def column_of(value: Any, name: str) -> Values:
    """Read a vector from any library, as the same column of a frame would be read."""
    if is_a(value, "pandas", "Index", "Categorical"):
        from pandas import Series

        value = Series(value)
    if is_a(value, "pandas", "Series"):
        return from_pandas(value, name)
    if is_a(value, "polars", "Series"):
        return from_polars(value, name)
    if is_a(value, "pyarrow", "Array", "ChunkedArray"):
        return from_arrow(value, name)
    if isinstance(value, list | tuple):
        return from_objects(list(value), name)
    if (array := np.asanyarray(value)).ndim != 1:
        raise ValueError(f"{name} must have one dimension, but has shape {array.shape}")
    return from_numpy(array, name)


def from_pandas(series: Any, name: str) -> Values:
    pandas, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_numpy(series.to_numpy(), name)
    if isinstance(dtype, pandas.CategoricalDtype):
        codes, levels, is_ordered = series.array.codes, dtype.categories, bool(dtype.ordered)
        if levels.inferred_type.startswith(("date", "timedelta")):
            return coded(codes, from_pandas(levels.to_series(), name), is_ordered=is_ordered)
        return categories(codes, levels.tolist(), is_declared=True, is_ordered=is_ordered)
    if isinstance(dtype, pandas.ArrowDtype):
        return from_arrow(sys.modules["pyarrow"].array(series), name)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        times = from_numpy(utc := series.dt.tz_convert(None).to_numpy(), name)
        if zone := zone_name(dtype.tz):
            return times._replace(zone=zone)
        offsets = (series.dt.tz_localize(None).to_numpy() - utc) / np.timedelta64(1, "D")
        return times._replace(offsets=offsets)
    if isinstance(dtype, pandas.PeriodDtype):
        return _period_starts(series.array, name)
    if isinstance(dtype, pandas.SparseDtype):
        return from_numpy(np.asarray(series), name)
    if not isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        plain = getattr(dtype, "numpy_dtype", np.float64)
        values = Values(NUMBER, series.to_numpy(dtype=plain, na_value=0))
        return values.with_gaps(series.isna().to_numpy()) if series.hasnans else values
    if dtype.kind == "O" and pandas.api.types.infer_dtype(series) == "string":
        codes, levels = series.array.factorize()
        return categories(codes, np.asarray(levels).tolist(), is_declared=False)
    return from_numpy(series.to_numpy(), name)


def _period_starts(periods: Any, name: str) -> Values:
    # Nanoseconds, which `to_timestamp` may choose, end in 2262.
    return from_numpy(periods.asfreq("us", "start").asi8.view("datetime64[us]"), name)


def _from_ordinals(ordinals: Values, metadata: str | bytes, name: str) -> Values:
    """Read periods that were stored as numbers. Only pandas knows where its weeks start."""
    try:
        pandas = import_module("pandas")
    except ImportError as error:
        raise ImportError(f"column {name!r} holds periods, which need pandas") from error
    gaps = np.isnan(ordinals.array)
    counts = np.where(gaps, 0, ordinals.array).astype(np.int64)
    dtype = pandas.PeriodDtype(json.loads(metadata)["freq"])
    return _period_starts(pandas.arrays.PeriodArray(counts, dtype=dtype), name).with_gaps(gaps)


def from_polars(series: Any, name: str) -> Values:
    polars, dtype = sys.modules["polars"], series.dtype
    if series.name.startswith("^"):  # polars would take such a name for a pattern
        series = series.alias("values")
    if dtype == polars.Enum:
        codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
        return categories(codes, dtype.categories.to_list(), is_declared=True, is_ordered=True)
    if hasattr(dtype, "ext_name"):
        stored = from_polars(series.ext.storage(), name)
        is_period = dtype.ext_name() == _PERIOD
        return _from_ordinals(stored, dtype.ext_metadata(), name) if is_period else stored
    if dtype in (polars.String, polars.Categorical):
        text = series.cast(polars.String)
        levels = text.drop_nulls().unique(maintain_order=True)
        codes = text.cast(polars.Enum(levels)).to_physical().cast(polars.Int32).fill_null(-1)
        return categories(codes.to_numpy(), levels.to_list(), is_declared=dtype != polars.String)
    if dtype.is_nested():
        return from_objects(series.to_list(), name)
    if dtype == polars.Decimal or str(dtype).endswith("Int128"):
        numbers, scale = series.cast(polars.Float64).to_numpy(), getattr(dtype, "scale", 0)
        if not _divides_exactly(numbers * 10.0**scale, scale):
            numbers = series.cast(polars.String).cast(polars.Float64).to_numpy()
        return _keeping_digits(numbers, series.to_list, name)
    if dtype in (polars.Boolean, polars.Null):
        series = series.cast(polars.Float64)
    elif dtype.is_integer() and series.null_count():
        return Values(NUMBER, series.fill_null(0).to_numpy()).with_gaps(series.is_null().to_numpy())
    values = from_numpy(series.to_numpy(), name)
    return values._replace(zone=dtype.time_zone) if dtype == polars.Datetime else values


def _divides_exactly(digits: Any, scale: int) -> bool:
    """Return whether digits / 10**scale is the nearest float, which is quicker than parsing."""
    return 0 <= scale <= _EXACT_POWERS and not (np.abs(digits) >= WHOLE_FLOATS).any()


def _keeping_digits(numbers: Any, as_objects: Any, name: str) -> Values:
    is_rounded = (np.abs(numbers) >= WHOLE_FLOATS).any()
    return from_objects(as_objects(), name) if is_rounded else Values(NUMBER, numbers)


def from_arrow_field(array: Any, field: Any, name: str, *, was_categorical: bool) -> Values:
    """Read a table's column, and restore from its schema what was lost on the way from pandas."""
    if was_categorical and sys.modules["pyarrow"].types.is_boolean(array.type):
        array = array.dictionary_encode()
    values, notes = from_arrow(array, name), field.metadata or {}
    if values.kind == NUMBER and notes.get(b"ARROW:extension:name") == _PERIOD.encode():
        values = _from_ordinals(values, notes[b"ARROW:extension:metadata"], name)
    return values._replace(is_declared=True) if was_categorical else values


def from_arrow(array: Any, name: str) -> Values:
    arrow = sys.modules["pyarrow"]
    kind, types = array.type, arrow.types
    if types.is_dictionary(kind):
        return _from_dictionary(array, name)
    if isinstance(array, arrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(kind, arrow.BaseExtensionType):
        if kind.extension_name == _PERIOD:
            stored = from_arrow(array.storage, name)
            return _from_ordinals(stored, kind.__arrow_ext_serialize__(), name)
        if kind.extension_name == "arrow.bool8":
            return from_arrow(array.storage.cast(arrow.bool_()), name)
        return from_arrow(array.storage, name)
    if types.is_run_end_encoded(kind):
        return from_arrow(import_module("pyarrow.compute").run_end_decode(array), name)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return _from_dictionary(array.dictionary_encode(), name)._replace(is_declared=False)
    if types.is_decimal(kind):
        return _from_decimals(array, name)
    if types.is_null(kind) or types.is_boolean(kind):
        array = array.cast(arrow.float64())
    values = from_numpy(array.to_numpy(zero_copy_only=False), name)
    if types.is_integer(kind) and array.null_count:
        return values.keeping(lambda: array.fill_null(0).to_numpy())
    return values._replace(zone=kind.tz) if types.is_timestamp(kind) else values


def _from_decimals(array: Any, name: str) -> Values:
    """Arrow's cast multiplies by a rounded 10**-scale, which makes -999 into -999.0000000000001."""
    arrow, kind = sys.modules["pyarrow"], array.type
    unscaled = array.view(getattr(arrow, f"decimal{kind.bit_width}")(kind.precision, 0))
    digits = unscaled.cast(arrow.float64()).to_numpy(zero_copy_only=False)
    if _divides_exactly(digits, kind.scale):
        return Values(NUMBER, digits / float(10**kind.scale))
    numbers = array.cast(arrow.string()).cast(arrow.float64()).to_numpy(zero_copy_only=False)
    return _keeping_digits(numbers, array.to_pylist, name)


def _from_dictionary(array: Any, name: str) -> Values:
    arrow = sys.modules["pyarrow"]
    if isinstance(array, arrow.ChunkedArray):
        # Arrow would unify the dictionaries, but not past their index type, nor with a null.
        chunks = array.chunks or [arrow.array([], array.type)]
        if len(chunks) > 1 and not all(c.dictionary.equals(chunks[0].dictionary) for c in chunks):
            return _joined([_from_dictionary(chunk, name) for chunk in chunks])
        indices = arrow.concat_arrays([chunk.indices for chunk in chunks])
        dictionary = chunks[0].dictionary
    else:
        indices, dictionary = array.indices, array.dictionary
    indices, kind, is_ordered = indices.cast(arrow.int32()), dictionary.type, array.type.ordered
    codes = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
    is_time = arrow.types.is_temporal(kind) and not arrow.types.is_time(kind)
    if is_time or arrow.types.is_floating(kind):
        return coded(codes, from_arrow(dictionary, name), is_ordered=is_ordered)
    if getattr(kind, "extension_name", "").startswith("pandas."):
        levels = kind.to_pandas_dtype().__from_arrow__(dictionary).tolist()
    else:
        levels = dictionary.to_pylist()
    values = categories(codes, levels, is_declared=True, is_ordered=is_ordered)
    if dictionary.null_count:
        return values.with_gaps(np.array([level is None for level in levels] + [True])[codes])
    return values


def _joined(parts: list[Values]) -> Values:
    places: dict[str, int] = {}
    arrays = []
    for part in parts:
        recode = [places.setdefault(level, len(places)) for level in part.levels]
        arrays.append(np.array([*recode, -1], dtype=np.int32)[part.array])
    return parts[0]._replace(array=np.concatenate(arrays), levels=list(places))
