"""One view of pandas, polars and Arrow frames, and of structured arrays."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arrays import real_array
from bayeslin._base.libraries import frame_kind
from bayeslin._base.messages import Message
from bayeslin._columns.schema import NUMBER, missing_column
from bayeslin._columns.series import from_arrow_field, from_pandas, from_polars
from bayeslin._columns.values import Columns, Mask, Values, from_numpy, from_texts

# Taking a column out of pandas costs about as much as copying this many of its rows.
_ROWS_WORTH_COPYING = 4096
_CELLS_WORTH_BOXING = 1500  # so few become Python objects sooner than their columns are taken out
_FLOAT64 = np.dtype(np.float64)
_FEW_COLUMNS = 3  # to look up the types of all the columns costs about as much as to take so many


class Where(NamedTuple):
    """How errors name a frame, and a row of it."""

    name: str = "X"
    row: Callable[[int], str] = "row {}".format

    def error(self, problem: str, row: int, column: str, advice: str = "") -> ValueError:
        return ValueError(
            Message(f"{self.name} {problem} at {self.row(row)}, column {column!r}", advice)
        )

    def among(self, kept: Mask) -> "Where":
        """Return the names of the rows that are kept, which still count the others."""
        return Where(self.name, lambda row: self.row(int(np.flatnonzero(kept)[row])))


class Frame(NamedTuple):
    names: list[str]
    n_rows: int
    column: Callable[[int], Values]
    # The columns at some places, as one array, if they are all numbers and that is cheap.
    matrix: Callable[[list[int]], NDArray[Any] | None] = lambda places: None
    labels: Sequence[str] = ()  # columns that are read only if asked for: see `index_columns`
    weights: NDArray[Any] | None = None  # a row of weight 0 is no row, so it makes no level
    is_forecast: bool = False  # a level with no feature has no indicator, and gains none
    original: object = None  # what the user passed, for the labels of its rows
    several: Callable[[list[int]], list[Values]] | None = None  # quicker than `column` for each

    @property
    def data_names(self) -> list[str]:
        labels = self.labels
        return [name for name in self.names if name not in labels] if labels else self.names

    def places(self, names: Sequence[str], where: str) -> list[int]:
        if names == self.names:
            return list(range(len(names)))
        places = {name: j for j, name in enumerate(self.names)}
        try:
            return [places[name] for name in names]
        except KeyError as error:
            raise missing_column(error.args[0], self.names, where) from None

    def read(self, names: Sequence[str], where: str) -> Columns:
        """Return these columns by name. `where` is the frame's name, for an error."""
        places = self.places(names, where)
        values = self.several(places) if self.several else map(self.column, places)
        return dict(zip(names, values, strict=True))


def index_columns(names: Sequence[str], schema: Any = None) -> list[str]:
    """Return the columns that were a pandas index. An Arrow `schema` knows the named ones."""
    index = _pandas_notes(schema).get("index_columns", ())
    return [
        name
        for name in names
        if name in index or re.fullmatch(r"__index_level_\d+__|__null_dask_index__", name)
    ]


def _pandas_notes(schema: Any) -> dict[str, Any]:
    notes = getattr(schema, "pandas_metadata", None)
    return notes if isinstance(notes, dict) else {}


def is_table(table: object) -> bool:
    return frame_kind(table) in _VIEWS


def as_frame(table: object, argument: str) -> Frame | None:
    """Return a view of `table`, or None if it is not a frame."""
    if isinstance(table, np.ndarray):
        return _structured_frame(table) if table.dtype.names and table.ndim == 1 else None
    if isinstance(table, Frame):
        return _checked(table, argument)
    view = _VIEWS.get(frame_kind(table))
    if not view and hasattr(type(table), "columns"):  # as an array, it would lose its names
        library = library_of(table)
        advice = "bayeslin." + {"dask": "dask", "pyspark": "spark"}.get(library, "scan")
        raise TypeError(
            f"{argument} is a {type(table).__name__} from {library}, but a frame must be from "
            f"pandas, polars or pyarrow, and in memory. Convert it, or use {advice}"
        )
    return _checked(view(table), argument) if view else None


def _checked(frame: Frame | None, argument: str) -> Frame | None:
    if frame and len(set(frame.names)) < len(frame.names):
        twice = Counter(frame.names).most_common(1)[0][0]
        raise ValueError(f"{argument} has two columns named {twice!r}")
    return frame


def library_of(table: object) -> str:
    return type(table).__module__.lstrip("_").partition(".")[0]


def frame_of(
    columns: Mapping[str, Values],
    n_rows: int,
    weights: NDArray[Any] | None = None,
    *,
    is_forecast: bool = False,
) -> Frame:
    column = list(columns.values()).__getitem__
    return Frame(list(columns), n_rows, column, weights=weights, is_forecast=is_forecast)


def _structured_frame(table: Any) -> Frame:
    names = list(table.dtype.names)
    return Frame(names, len(table), lambda j: from_numpy(table[names[j]], names[j]))


def _pandas_frame(table: Any) -> Frame | None:
    labels = table.columns.tolist()
    is_text = set(map(type, labels)) == {str}
    names, n_rows = labels if is_text else list(map(str, labels)), len(table)
    if not is_text and labels == list(range(len(labels))) and all(map(_is_plain, table.dtypes)):
        return None  # these are positions, which pandas gives to an array's columns

    def column(j: int) -> Values:
        series = table[labels[j]] if is_text else table.iloc[:, j]  # a name is found faster
        return from_pandas(series, names[j])

    dtypes: list[Any] = []  # looked up once, and only if they are needed

    # Unquoted, these types would be built on every call.
    def matrix(places: "list[int]") -> "NDArray[Any] | None":
        if n_rows >= _ROWS_WORTH_COPYING or not places:
            return None
        dtypes[:] = dtypes or table.dtypes.tolist()
        if len(kinds := {dtypes[j] for j in places}) > 1 or not _is_plain(kinds.pop()):
            return None
        is_all = places == list(range(len(names)))
        return real_array((table if is_all else table.take(places, axis=1)).to_numpy(), "X")

    def several(places: "list[int]") -> "list[Values]":
        if n_rows >= _ROWS_WORTH_COPYING or len(places) <= _FEW_COLUMNS:
            return list(map(column, places))
        dtypes[:] = dtypes or table.dtypes.tolist()
        found = _read_together(table, dtypes, places)
        return [found[j] if j in found else column(j) for j in places]

    return Frame(names, n_rows, column, matrix, several=several)


def _read_together(table: Any, dtypes: list[Any], places: list[int]) -> dict[int, Values]:
    """Return those of a small pandas frame's columns that one conversion gives exactly."""
    floats = [j for j in places if dtypes[j] is _FLOAT64]
    text_type = sys.modules["pandas"].StringDtype
    others = [dtype for dtype in dtypes if not _is_plain(dtype)]
    is_mostly_wanted = len(dtypes) <= 2 * len(places)
    if is_mostly_wanted and not others:
        matrix = table.to_numpy(np.float64)
        return {j: Values(NUMBER, matrix[:, j]) for j in floats}
    is_tiny = len(table) * len(dtypes) <= _CELLS_WORTH_BOXING
    if is_mostly_wanted and is_tiny and all(isinstance(dtype, text_type) for dtype in others):
        cells = table.to_numpy(object)
        texts = (j for j in places if isinstance(dtypes[j], text_type))
        found = {j: from_texts(cells[:, j].tolist()) for j in texts}
        return found | {j: Values(NUMBER, cells[:, j].astype(np.float64)) for j in floats}
    if len(floats) <= 2 * _FEW_COLUMNS:
        return {}
    matrix = table.take(floats, axis=1).to_numpy()
    return {j: Values(NUMBER, matrix[:, k]) for k, j in enumerate(floats)}


def _is_plain(dtype: Any) -> bool:
    """Return whether a pandas column holds numpy's real numbers."""
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def _polars_frame(table: Any) -> Frame:
    names = table.columns

    def column(j: int) -> Values:
        return from_polars(table.to_series(j), names[j])

    return Frame(names, table.height, column, labels=index_columns(names))


def _arrow_frame(table: Any) -> Frame:
    schema = table.schema
    names = schema.names
    # Parquet gives back a categorical as one only if it holds text.
    described = _pandas_notes(schema).get("columns", ())
    declared = {
        note.get("field_name") for note in described if note.get("pandas_type") == "categorical"
    }

    def column(j: int) -> Values:
        array, name = table.column(j), names[j]
        return from_arrow_field(array, schema.field(j), name, was_categorical=name in declared)

    return Frame(names, table.num_rows, column, labels=index_columns(names, schema))


_VIEWS: dict[str | None, Callable[[Any], Frame | None]] = {
    "pandas": _pandas_frame,
    "polars": _polars_frame,
    "arrow": _arrow_frame,
}
