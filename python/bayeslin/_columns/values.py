"""One column of numpy, Python objects, pandas, polars or Arrow, as numbers, days or codes.

None of those libraries is imported: whoever made the column has done that.
"""

import datetime
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.errors import WrongTypeError
from bayeslin._columns.schema import CATEGORY, DATE, NUMBER, level_text


class Values(NamedTuple):
    """One column. A missing number is NaN, and a missing category has the code -1."""

    kind: str
    array: NDArray[Any]  # numbers, days since 1970 UTC, or codes
    levels: Sequence[str] = ()  # what the codes name, in any order; some may be unused
    is_declared: bool = False  # its type says that it is categorical


def from_numpy(array: NDArray[Any], name: str) -> Values:
    kind = array.dtype.kind
    if array.ndim != 1:
        raise WrongTypeError(f"column {name!r} holds arrays, which are not numbers, dates or text")
    if hasattr(array, "mask"):
        return (
            from_objects(list(array), name)
            if array.mask.any()
            else from_numpy(np.asarray(array), name)
        )
    if kind in "fiub":
        return Values(NUMBER, array if array.dtype.isnative else array.astype(np.float64))
    if kind == "M":
        return Values(DATE, (array - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
    if kind == "m":
        return Values(NUMBER, array / np.timedelta64(1, "D"))
    if kind == "c":
        raise WrongTypeError(f"Complex data not supported: column {name!r} must be real")
    return from_objects(array.tolist(), name)


def from_objects(items: list[Any], name: str) -> Values:
    """A column of Python objects, which must all be numbers, all dates or all text."""
    if set(map(type, items)) <= {float, np.float64}:
        return Values(NUMBER, np.array(items, dtype=np.float64))
    kinds = [_kind_of(item, name) for item in items]
    kind = next(iter(Counter(filter(None, kinds)).most_common(1)), (NUMBER,))[0]
    for row, found in enumerate(kinds):
        if found not in (None, kind):
            raise WrongTypeError(
                f"column {name!r} mixes types: row {row} holds {items[row]!r} among {kind} values"
            )
    pairs = zip(items, kinds, strict=True)
    if kind == CATEGORY:
        codes: dict[str, int] = {}
        array = [codes.setdefault(item, len(codes)) if found else -1 for item, found in pairs]
        return _categories(np.array(array, dtype=np.int32), list(codes), False)
    return Values(kind, np.array([_as_float(item) if found else np.nan for item, found in pairs]))


def _kind_of(item: Any, name: str) -> str | None:
    if isinstance(item, str):
        return CATEGORY
    if item is None or type(item).__name__ in ("NAType", "MaskedConstant") or np.any(item != item):
        return None
    if isinstance(item, datetime.date | np.datetime64):
        return DATE
    is_real = hasattr(item, "__float__") and np.ndim(item) == 0 and not np.iscomplexobj(item)
    if is_real or isinstance(item, datetime.timedelta):
        return NUMBER
    raise WrongTypeError(
        f"column {name!r} holds a {type(item).__name__}, which is not a number, a date or text"
    )


def _as_float(item: Any) -> float:
    if isinstance(item, np.datetime64 | np.timedelta64):
        return float(from_numpy(np.array([item]), "").array[0])
    if isinstance(item, datetime.datetime):
        aware = item if item.tzinfo else item.replace(tzinfo=datetime.timezone.utc)
        item = aware - datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
    elif isinstance(item, datetime.date):
        item = item - datetime.date(1970, 1, 1)
    return item / datetime.timedelta(1) if isinstance(item, datetime.timedelta) else float(item)


def _categories(codes: NDArray[Any], levels: Sequence[object], is_declared: bool) -> Values:
    return Values(CATEGORY, codes, [level_text(level) for level in levels], is_declared)


def from_pandas(series: Any, name: str) -> Values:
    pandas, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return _categories(series.array.codes, dtype.categories.tolist(), True)
    if isinstance(dtype, pandas.ArrowDtype):
        return from_arrow(sys.modules["pyarrow"].array(series), name)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return from_numpy(series.dt.tz_convert(None).to_numpy(), name)
    if not isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return Values(NUMBER, series.to_numpy(dtype=np.float64, na_value=np.nan))
    if dtype.kind == "O" and pandas.api.types.infer_dtype(series) == "string":
        codes, levels = series.factorize()
        return _categories(codes, levels.tolist(), False)
    return from_numpy(series.to_numpy(), name)


def from_polars(series: Any, name: str) -> Values:
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        text = series.cast(polars.String)
        levels = text.drop_nulls().unique(maintain_order=True)
        codes = text.cast(polars.Enum(levels)).to_physical().cast(polars.Int32).fill_null(-1)
        return _categories(codes.to_numpy(), levels.to_list(), dtype != polars.String)
    if dtype in (polars.Boolean, polars.Decimal, polars.Null) or str(dtype).endswith("Int128"):
        series = series.cast(polars.Float64)
    if dtype.is_nested():
        return from_objects(series.to_list(), name)
    return from_numpy(series.to_numpy(), name)


def from_arrow(array: Any, name: str) -> Values:
    arrow = sys.modules["pyarrow"]
    if isinstance(array, arrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind, types = array.type, arrow.types
    is_declared = types.is_dictionary(kind)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        array = array.dictionary_encode()
    if types.is_dictionary(array.type):
        if array.dictionary.null_count:
            array = array.dictionary_decode().dictionary_encode()
        codes = array.indices.cast(arrow.int32())
        codes = codes.fill_null(-1) if codes.null_count else codes
        return _categories(codes.to_numpy(), array.dictionary.to_pylist(), is_declared)
    if types.is_decimal(kind) or types.is_null(kind) or types.is_boolean(kind):
        array = array.cast(arrow.float64())
    return from_numpy(array.to_numpy(zero_copy_only=False), name)
