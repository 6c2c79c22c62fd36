"""One view of pandas, polars and Arrow frames, and of single rows. None of them is imported."""

import datetime
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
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


class Frame(NamedTuple):
    names: list[str]
    n_rows: int
    column: Callable[[int], Values]
    matrix: Callable[[], NDArray[Any] | None] = lambda: None  # all columns at once, if that is free
    labels: Sequence[str] = ()  # columns that are read only if asked for: see `row_labels`

    @property
    def data_names(self) -> list[str]:
        return [name for name in self.names if name not in self.labels]


def row_labels(names: Sequence[str], schema: Any = None) -> list[str]:
    """The columns that were the index of a pandas frame. An Arrow `schema` knows the named ones."""
    described = getattr(schema, "pandas_metadata", None)
    index = described.get("index_columns", ()) if isinstance(described, dict) else ()
    return [name for name in names if name in index or re.fullmatch(r"__index_level_\d+__", name)]


def as_frame(table: object, argument: str) -> Frame | None:
    """A view of `table`, or None if it is not a frame."""
    if type(table) is np.ndarray:
        return None
    if isinstance(table, Frame):
        return table
    view = _view_for(table)
    if not view and hasattr(type(table), "columns"):  # as an array, it would lose its names
        library = library_of(table)
        advice = "bayeslin.dask" if library == "dask" else "bayeslin.scan"
        raise TypeError(
            f"{argument} is a {type(table).__name__} from {library}, but a frame must be from "
            f"pandas, polars or pyarrow, and in memory. Convert it, or use {advice}"
        )
    frame = view(table) if view else None
    if frame and len(set(frame.names)) < len(frame.names):
        twice = Counter(frame.names).most_common(1)[0][0]
        raise ValueError(f"{argument} has two columns named {twice!r}")
    return frame


def library_of(table: object) -> str:
    return type(table).__module__.lstrip("_").partition(".")[0]


def _view_for(table: object) -> Callable[[Any], Frame | None] | None:
    for library, types, view in _LIBRARIES:
        # Another thread may be half way through importing the library, as pyarrow does pandas.
        module = sys.modules.get(library)
        if module and isinstance(table, tuple(getattr(module, name, ()) for name in types)):
            return view
    return None


def is_table(table: object) -> bool:
    return _view_for(table) is not None


def frame_of(columns: Mapping[str, Values], n_rows: int) -> Frame:
    return Frame(list(columns), n_rows, list(columns.values()).__getitem__)


def row_as_frame(row: Mapping[Any, Any]) -> Frame:
    names, values = [str(name) for name in row], list(row.values())
    return Frame(names, 1, lambda j: from_objects([values[j]], names[j]))


def from_numpy(array: NDArray[Any], name: str) -> Values:
    kind = array.dtype.kind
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
    if item is None or type(item).__name__ == "NAType" or np.any(item != item):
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


def _from_pandas(table: Any) -> Frame | None:
    pandas = sys.modules["pandas"]
    names = [str(name) for name in table.columns]
    dtypes = set(table.dtypes.tolist())
    is_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)
    if is_plain and table.columns.tolist() == list(range(len(names))):
        return None  # these are positions, which pandas gives to an array's columns

    def column(j: int) -> Values:
        series = table.iloc[:, j]
        dtype = series.dtype
        if isinstance(dtype, pandas.CategoricalDtype):
            return _categories(series.array.codes, dtype.categories.tolist(), True)
        if isinstance(dtype, pandas.ArrowDtype):
            return from_arrow(sys.modules["pyarrow"].array(series), names[j])
        if isinstance(dtype, pandas.DatetimeTZDtype):
            return from_numpy(series.dt.tz_convert(None).to_numpy(), names[j])
        if not isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            return Values(NUMBER, series.to_numpy(dtype=np.float64, na_value=np.nan))
        if dtype.kind == "O" and pandas.api.types.infer_dtype(series) == "string":
            codes, levels = series.factorize()
            return _categories(codes, levels.tolist(), False)
        return from_numpy(series.to_numpy(), names[j])

    def matrix() -> NDArray[Any] | None:
        # Taking a column out costs about as much as copying a few thousand of its rows.
        is_cheap = len(table) < 4096 and is_plain and len(dtypes) == 1
        return from_numpy(table.to_numpy(), "").array if is_cheap else None

    return Frame(names, len(table), column, matrix)


def _from_polars(table: Any) -> Frame:
    polars = sys.modules["polars"]

    def column(j: int) -> Values:
        series = table.to_series(j)
        dtype = series.dtype
        if dtype in (polars.String, polars.Categorical, polars.Enum):
            text = series.cast(polars.String)
            levels = text.drop_nulls().unique(maintain_order=True)
            codes = text.cast(polars.Enum(levels)).to_physical().cast(polars.Int32).fill_null(-1)
            return _categories(codes.to_numpy(), levels.to_list(), dtype != polars.String)
        if dtype in (polars.Boolean, polars.Decimal, polars.Null) or str(dtype).endswith("Int128"):
            series = series.cast(polars.Float64)
        if dtype.is_nested():
            return from_objects(series.to_list(), series.name)
        return from_numpy(series.to_numpy(), series.name)

    return Frame(table.columns, table.height, column, labels=row_labels(table.columns))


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


def _from_arrow_table(table: Any) -> Frame:
    names = table.schema.names
    labels = row_labels(names, table.schema)
    return Frame(
        names, table.num_rows, lambda j: from_arrow(table.column(j), names[j]), labels=labels
    )


_LIBRARIES: list[tuple[str, tuple[str, ...], Callable[[Any], Frame | None]]] = [
    ("pandas", ("DataFrame",), _from_pandas),
    ("polars", ("DataFrame",), _from_polars),
    ("pyarrow", ("Table", "RecordBatch"), _from_arrow_table),
]
