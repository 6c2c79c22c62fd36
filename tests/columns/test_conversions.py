"""The same table gives the same moments from every library and file, whatever its types."""

import ctypes
import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import close, run_python
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pyarrow import feather

import bayeslin as bl

EPOCH = datetime.date(1970, 1, 1)
STEPS = np.array([-999, 0, 1, 7, 120])


def days(*texts):
    return (np.array(texts, "datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def times(*texts, unit="us", zone=None):
    series = pd.Series(np.array(texts, f"datetime64[{unit}]"))
    return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series, days(*texts)


def arrow(values, kind):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, kind)))


def decimals(kind, *texts):
    return arrow(list(map(Decimal, texts)), kind), list(map(float, texts))


def periods(freq, *starts):
    return pd.Series([pd.Period(start, freq) for start in starts]), days(*starts)


def levels(values, names=None):
    return pd.Series(values, dtype="category"), names or list(map(str, values))


LARGE = [2**62, 2**62 + 1, 2**62 + 2]

# A few values of each type, and what they must become: numbers, or the names of levels in order.
TYPES = {
    **{kind: (pd.Series([0, 1, 127], dtype=kind), [0, 1, 127]) for kind in ["Int8", "UInt16"]},
    **{kind: (pd.Series(STEPS, dtype=kind), STEPS) for kind in ["Int32", "Int64"]},
    **{kind: (pd.Series(STEPS / 4, dtype=kind), STEPS / 4) for kind in ["f4", "f8", "Float32"]},
    "spelt byte order": (pd.Series(np.ctypeslib.as_array((ctypes.c_double * 2)(0.5, 3))), [0.5, 3]),
    "uint64": (pd.Series([1, 2**64 - 1], dtype="UInt64"), [1, 2.0**64]),
    "boolean": (pd.Series([False, True], dtype="boolean"), [0, 1]),
    "boolean objects": (pd.Series([False, True], dtype=object), [0, 1]),
    "decimal(9, 2)": decimals(pa.decimal128(9, 2), "-999", "0.07", "1234567.89"),
    "decimal(38, 9)": decimals(pa.decimal128(38, 9), "-999", "0.1", "98765432109.123456789"),
    "decimal(38, 30)": decimals(pa.decimal128(38, 30), "-999", "0.3", "1e-30"),
    "decimal objects": (pd.Series([Decimal("-999.0"), Decimal("0.3")]), [-999, 0.3]),
    "date": (
        pd.Series([datetime.date(1, 1, 1), EPOCH, datetime.date(9999, 12, 31)]),
        days("0001-01-01", "1970-01-01", "9999-12-31"),
    ),
    **{
        f"time in {unit}": times("1969-12-31T18:00", "2024-02-29T01:02:03", unit=unit)
        for unit in ["s", "ms", "us", "ns"]
    },
    "far time": times("1500-01-01T06:00", "9999-12-31T12:00"),
    "zoned time": times("2024-10-27T00:30", "2024-10-27T01:30", zone="Europe/London"),
    **{
        f"duration in {unit}": (
            pd.Series((STEPS * 3600).astype("m8[s]").astype(f"m8[{unit}]")),
            STEPS / 24,
        )
        for unit in ["s", "ms", "ns"]
    },
    "months": periods("M", "1969-12-01", "2024-02-01", "9999-12-01"),
    "quarters": periods("Q-NOV", "2023-12-01", "2024-03-01"),
    "weeks": periods("W", "2024-01-01", "2024-01-08"),
    "text": (pd.Series(["Ely", "York", "Zürich"], dtype=object), ["Ely", "York", "Zürich"]),
    "string": (pd.Series(["a", "b,c"], dtype="string"), ["a", "b,c"]),
    "large string": (arrow(["a", "b"], pa.large_string()), ["a", "b"]),
    "text levels": levels(["p", "q", "r"]),
    "integer levels": levels([-1, 2, 10, 1000]),
    "large integer levels": levels(LARGE),
    "real levels": levels([0.5, 2.0, 10.25], ["0.5", "2", "10.25"]),
    "boolean levels": levels([False, True]),
    "date object levels": levels([EPOCH, datetime.date(2024, 2, 29)]),
    "zoned time levels": levels(
        pd.to_datetime(["2024-01-01 09:00", "2024-01-01 21:30"]).tz_localize("Asia/Tokyo"),
        ["2024-01-01", "2024-01-01T12:30"],
    ),
    "date levels": levels(
        pd.to_datetime(["2024-01-01", "2024-03-01"]), ["2024-01-01", "2024-03-01"]
    ),
}


def write_csv(table, path):
    # pandas writes a period as its name, a duration in words, and integers with gaps as floats.
    column = table["x"]
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.map(lambda period: str(period.asfreq("D", "start")), na_action="ignore")
    elif column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    elif isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "i":
        column = column.astype(object)
    table.assign(x=column).to_csv(path, index=False)
    return path


def write_parquet(table, path):
    table.to_parquet(path, row_group_size=4)
    return path


def write_feather(table, path):
    feather.write_feather(table, path, chunksize=4)
    return path


def as_polars(table, _):
    """polars has no categoricals but of text, and its older versions have no periods."""
    column = table["x"]
    if isinstance(column.dtype, pd.PeriodDtype) and not hasattr(pl, "Extension"):
        column = column.array.asfreq("us", "start").asi8.view("datetime64[us]")
    stored = pa.array(column, from_pandas=True)
    if pa.types.is_dictionary(stored.type) and table["x"].cat.categories.inferred_type != "string":
        stored = stored.dictionary_decode()
    return pl.from_arrow(pa.table({"x": stored, "y": table["y"]}))


ROUTES = {
    "pandas": lambda table, _: table,
    "objects": lambda table, _: table.astype({"x": object}),
    "polars": as_polars,
    "arrow": lambda table, _: pa.concat_tables([pa.table(table)[:3], pa.table(table)[3:]]),
    "parquet": write_parquet,
    "parquet as arrow": lambda table, path: pq.read_table(write_parquet(table, path)),
    "feather": write_feather,
    "csv": write_csv,
}
FORGETS_CATEGORICALS = ("objects", "polars", "csv")


@pytest.mark.parametrize("kind", TYPES)
@settings(max_examples=4, phases=[Phase.generate])  # a smaller seed is no simpler
@given(seed=st.integers(0, 2**32 - 1), n_gaps=st.integers(0, 2))
def test_every_route_gives_the_same_moments(tmp_path_factory, kind, seed, n_gaps):
    rng, (values, meanings) = np.random.default_rng(seed), TYPES[kind]
    picks = np.r_[np.arange(len(values)), rng.integers(0, len(values), 6), [-1] * n_gaps]
    picks, y = rng.permutation(picks).astype(int), rng.integers(-99, 99, len(picks)) / 8
    table = pd.DataFrame({"x": values.array.take(picks, allow_fill=True), "y": y})
    is_levels = isinstance(meanings[0], str)
    rows = np.column_stack([(np.eye(len(values)) if is_levels else np.array(meanings))[picks], y])
    expected = bl.Moments().update(rows[picks >= 0, :-1], y[picks >= 0])
    model = bl.Ridge().fit_moments(bl.scan(table, "y", missing="drop"))
    assert model.coef_names_.tolist() == (
        [f"x={name}" for name in meanings] if is_levels else ["x"]
    )

    for route, convert in ROUTES.items():
        source = convert(table, tmp_path_factory.mktemp("routes") / "table")
        declared = ["x"] if kind.endswith("levels") and route in FORGETS_CATEGORICALS else None
        found = bl.scan(source, "y", missing="drop", categorical=declared)
        assert (found.n_dropped, found.n_features) == (n_gaps, expected.n_features), route
        np.testing.assert_allclose(found.mean, expected.mean, 1e-13, 1e-13, err_msg=route)
        close(found.scatter, expected.scatter, 1e-13)
        if not n_gaps and hasattr(source, "shape"):
            close(model.predict(source), model.predict(table), 1e-13)
            close(bl.Ridge().fit_moments(found).predict(source), model.predict(table), 1e-9)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u8", "f4", "<f8", ">f8", "M8[D]", "m8[h]", "U1", "O"]
)
@settings(max_examples=4, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32 - 1))
def test_a_masked_record_array_is_read_as_its_frame_is(dtype, seed):
    rng = np.random.default_rng(seed)
    x, y, row = rng.integers(0, 3, 9).astype(dtype), rng.normal(size=9), rng.integers(9)
    records = np.ma.array(np.rec.fromarrays([x], names="x").view(np.ndarray))
    frame = pd.DataFrame({"x": x.astype(x.dtype.newbyteorder("="))})
    close(bl.Moments().update(records, y).scatter, bl.Moments().update(frame, y).scatter, 1e-13)
    records[row] = np.ma.masked
    with pytest.raises(ValueError, match=f"row {row}, column 'x'"):
        bl.Moments().update(records, y)


@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame, lambda c: pa.table(c).to_pandas()])
@pytest.mark.parametrize("scale", [2, 9, 18, 30])
def test_decimals_become_the_nearest_float(rng, convert, scale):
    texts = ["-999", *(f"{digits}e-2" for digits in rng.integers(-(10**6), 10**6, 200))]
    x = pa.array(list(map(Decimal, texts)), pa.decimal128(38, scale))
    table = convert({"x": x, "y": np.zeros(len(x))})
    pool = bl.ActiveLearner(table)._pool.to_array()
    assert pool[:, 0].tolist() == list(map(float, texts))
    assert bl.scan(table, "y", missing="drop", missing_values=["-999"]).n_dropped == 1


def test_a_missing_code_in_a_nullable_float32():
    table = pd.DataFrame({"x": pd.array([1, -99.9, None, 3], "Float32"), "y": 1})
    assert bl.scan(table, "y", missing="drop", missing_values=["-99.9"]).mean[0] == 2


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, as_polars])
def test_large_integers_stay_apart_as_levels(convert):
    table = pd.DataFrame({"x": pd.array([*LARGE, None, -1], "Int64"), "y": range(5)})
    source = convert(table, None) if convert is as_polars else convert(table)
    options = {"categorical": ["x"], "missing": "drop", "missing_values": ["-1"]}
    model = bl.BayesianRegression(1e-9, 1.0).fit_moments(bl.scan(source, "y", **options))
    assert model.coef_names_.tolist() == [f"x={level}" for level in LARGE]
    online = bl.OnlineRegression.from_posterior(model.posterior_)
    close(online.update({"x": LARGE[2]}, 2.0)[0], 2, 1e-6)
    with pytest.raises(ValueError, match=f"level '{2**62 + 3}'"):
        online.update({"x": 2**62 + 3}, 2.0)


def test_a_categorical_from_parquet_still_serves_as_numbers(tmp_path):
    table = pd.DataFrame({"x": [1, 2, 4], "y": [3, 5, 9]})
    path = write_parquet(table.astype("category"), tmp_path / "table")
    close(bl.LeastSquares().fit(table[["x"]], table["y"]).predict(pq.read_table(path)), [3, 5, 9])
    close(bl.scan(path, "y").mean, [1 / 3, 1 / 3, 1 / 3, 17 / 3])


@pytest.mark.parametrize(
    "values",
    [
        pd.to_datetime(["2024-01-01 00:00", "2024-01-01 12:30"]),
        pd.to_datetime(["2024-01-01 00:00", "2024-01-01 12:30"]).tz_localize("Asia/Tokyo"),
        pd.to_timedelta(["-6h", "36h"]),
    ],
)
def test_levels_of_time_are_known_under_the_names_that_pandas_prints(values):
    model = bl.LeastSquares().fit(pd.DataFrame({"x": list(map(str, values))}), [1, 2])
    for column in values, pd.Categorical(values):
        close(model.predict(pd.DataFrame({"x": column})), [1, 2])


def test_bins_have_the_same_names_in_arrow():
    table = pd.DataFrame({"x": pd.cut([1, 5, 1], [0, 2, 10])})
    close(bl.LeastSquares().fit(table, [1, 2, 1]).predict(pa.table(table)), [1, 2, 1])


def test_periods_in_a_process_that_has_not_met_any(tmp_path):
    values, expected = TYPES["quarters"]
    path = write_parquet(pd.DataFrame({"x": values, "y": 0}), tmp_path / "table")
    assert float(run_python(f"print(bl.scan({str(path)!r}, 'y').mean[0])")) == expected.mean()


def int8_chunk(names):
    return pa.DictionaryArray.from_arrays(pa.array(range(len(names)), pa.int8()), pa.array(names))


def test_small_dictionaries_with_many_levels_in_all():
    names = [f"n{j:03}" for j in range(200)]
    x = pa.chunked_array([int8_chunk(names[100:]), int8_chunk([*names[:100], None])])
    moments = bl.scan(pa.table({"x": x, "y": np.arange(201)}), "y", missing="drop")
    model = bl.LeastSquares().fit_moments(moments)
    assert moments.n_dropped == 1
    close(model.predict(pa.table({"x": x[:200]})), np.arange(200))


@pytest.mark.parametrize(
    ("make", "mean"),
    [
        (lambda: pa.RunEndEncodedArray.from_arrays([2, 3, 4], [1.0, None, 4.0]), [2]),
        (lambda: pa.array([0, None, 86_400_000, 5 * 86_400_000], pa.date64()), [2]),
        (lambda: pa.array(np.array([1, np.nan, 1, 4], "f2")), [2]),
        (lambda: pa.array([1, None, 1, 4], pa.decimal256(50, 3)), [2]),
        (lambda: pa.array([1.5, np.nan, 1.5, 4]).dictionary_encode(), [2 / 3, 1 / 3]),
        (lambda: pa.array(["a", None, "a", "b"], pa.string_view()), [2 / 3, 1 / 3]),
        (lambda: pl.Series(["a", None, "a", "b"], dtype=pl.Enum(["z", "a", "b"])), [2 / 3, 1 / 3]),
        (lambda: pd.arrays.SparseArray([1, np.nan, 1, 4]), [2]),
    ],
)
def test_rarer_types_keep_their_gaps(make, mean):
    x = make()
    library = {"pyarrow": pa.table, "polars": pl.DataFrame, "pandas": pd.DataFrame}
    table = library[type(x).__module__.partition(".")[0]]({"x": x, "y": np.zeros(4)})
    moments = bl.scan(table, "y", missing="drop")
    assert moments.n_dropped == 1
    close(moments.mean[:-1], mean)


def test_masks_are_kept_in_lists_and_records():
    X = np.ma.array([[1.0, 2], [3, 4], [5, 7]], mask=[[0, 0], [0, 1], [0, 0]])
    records = X.ravel().view([("a", "f8"), ("b", "f8")])
    for rows, y, words in [
        (list(X), X.data[:, 0], "X has a masked value at row 1, column 1"),
        (tuple(X), X.data[:, 0], "X has a masked value at row 1, column 1"),
        (X.data, list(X[:, 1]), "y has a masked value at row 1"),
        (records, X.data[:, 0], "row 1, column 'b'"),
        (list(records), X.data[:, 0], "row 1"),
        (pd.DataFrame({"b": list(X[:, 1])}, dtype=object), X.data[:, 0], "row 1, column 'b'"),
    ]:
        with pytest.raises(ValueError, match=words):
            bl.Moments().update(rows, y)
    assert bl.Moments().update(list(X[::2]), list(X[::2, 1])).n_rows == 2


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (np.array([(1,), (2,)], [("x", "m8[M]")]), "months or years"),
        (np.zeros(2, [("x", "f8", 3)]), "holds arrays"),
        (pd.DataFrame({"x": pd.Series([1, 10**400], dtype=object)}), "too large"),
        (pa.table({"x": [datetime.time(1), datetime.time(2)]}), "holds a time"),
    ],
)
def test_what_has_no_number_is_refused(values, words):
    with pytest.raises(ValueError, match=f"column 'x' .*{words}"):
        bl.Moments().update(values, [1, 2])


@pytest.mark.parametrize("kind", [ctypes.c_double, ctypes.c_float, ctypes.c_int32])
def test_a_native_dtype_may_spell_out_its_byte_order(kind):
    x = np.ctypeslib.as_array((kind * 4)(1, 2, 3, 5))
    assert x.dtype.byteorder in "<>"
    for X in x[:, None], pd.DataFrame({"x": x}, copy=False), x.view([("x", x.dtype)]):
        close(bl.LeastSquares().fit(X, x, x).predict(X), [1, 2, 3, 5])
    online, expected = bl.OnlineRegression(alpha=1.0), bl.OnlineRegression(alpha=1.0)
    for _ in range(3):
        assert online.update(x, 1.0) == expected.update(x.tolist(), 1.0)


@pytest.mark.parametrize(
    "y",
    [
        pa.array([1, None, 3]),
        pa.array([1, None, 3]).dictionary_encode(),
        pa.chunked_array([pa.array([1, None, 3]).dictionary_encode()]),
        pl.Series([1, None, 3]),
        pd.Series([1, None, 3], dtype="category"),
    ],
)
def test_a_gap_in_a_lone_column_is_refused(y):
    with pytest.raises(ValueError, match="y contains NaN at row 1"):
        bl.Moments().update(np.eye(3), y)


def test_numpy_dates_among_numbers_are_refused():
    with pytest.raises(TypeError, match="X has numpy dates or durations among its numbers"):
        bl.Moments().update([[1.0, np.datetime64("1970-01-03")]], [0])


def test_frames_need_no_pyarrow():
    code = """
        import sys
        sys.modules["pyarrow"] = None
        import pandas as pd, polars as pl
        columns = {"x": [1.0, 2.0, 4.0], "town": ["a", "b", "a"], "y": [1, 2, 3]}
        print([bl.scan(library.DataFrame(columns), "y").n_features for library in (pd, pl)])
    """
    assert run_python(code) == "[3, 3]"
