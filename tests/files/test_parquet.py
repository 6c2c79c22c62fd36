"""Parquet's ways of storing a column change none of its values."""

import datetime
import struct
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import close

import bayeslin as bl


@pytest.fixture
def stored(tmp_path):
    def stored(x, **options):
        table = pa.table({"x": x, "y": np.arange(len(x))})
        pq.write_table(table, path := tmp_path / "a.parquet", **options)
        return path

    return stored


@pytest.mark.parametrize("store_schema", [True, False])
@pytest.mark.parametrize("year", [1, 1600, 2024, 9999])
def test_int96_times(stored, year, store_schema):
    # Before version 23, pyarrow writes no other time than midnight rightly in those early years.
    hour = 0 if year < 1677 and int(pa.__version__.split(".")[0]) < 23 else 6
    time = datetime.datetime(year, 12, 31, hour)
    path = stored([time], use_deprecated_int96_timestamps=True, store_schema=store_schema)
    expected = (time - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1)
    close(bl.scan(path, "y").mean[0], expected, 1e-15)


def test_int96_times_as_older_arrow_wrote_them(stored):
    """1960-12-31 06:00 was 18 hours before the next day."""
    times = [datetime.datetime(1961, 1, 1), None, datetime.datetime(2400, 1, 1)]
    options = {"use_dictionary": False, "compression": "none", "write_statistics": False}
    path = stored(times, use_deprecated_int96_timestamps=True, **options)
    day, content = 2_437_301, path.read_bytes()  # Julian
    content = content.replace(struct.pack("<qi", 0, day), struct.pack("<qi", -64_800 * 10**9, day))
    writer = pq.read_metadata(path).created_by.encode()
    path.write_bytes(content.replace(writer, b"parquet-cpp-arrow version 22".ljust(len(writer))))
    moments = bl.scan(path, "y", missing="drop")
    assert (moments.n_dropped, moments.mean[0]) == (1, (-3287.75 + 157_054) / 2)


@pytest.mark.parametrize(("precision", "scale"), [(38, 9), (38, 18), (18, 5), (9, 2)])
def test_a_code_in_a_decimal_column(stored, precision, scale):
    x = pa.array(map(Decimal, ["-999", "-99.9", "1.5"]), pa.decimal128(precision, scale))
    moments = bl.scan(stored(x), "y", missing="drop", missing_values=["-999", "-99.9"])
    assert (moments.n_dropped, moments.mean[0]) == (2, 1.5)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_text_in_any_encoding(stored, encoding):
    x = pa.array(["ab", "ac", None, "ab"])
    path = stored(x, use_dictionary=False, column_encoding={"x": encoding})
    close(bl.scan(path, "y", missing="drop").mean, [2 / 3, 1 / 3, 4 / 3])


@pytest.mark.parametrize("form", ["parquet", "arrows"])
def test_small_dictionaries_with_many_levels_in_all(tmp_path, form):
    def part(first):
        levels = pa.array([f"n{j:03}" for j in range(first, first + 100)])
        x = pa.DictionaryArray.from_arrays(pa.array(range(100), pa.int8()), levels)
        return pa.table({"x": x, "y": np.arange(first, first + 100)})

    kind = pq.ParquetWriter if form == "parquet" else pa.ipc.new_stream
    with kind(path := tmp_path / "table", part(0).schema) as writer:
        writer.write_table(part(100))
        writer.write_table(part(0))
    close(bl.LeastSquares().fit_moments(bl.scan(path, "y")).coef_, np.arange(1, 200), 1e-9)


@pytest.mark.parametrize(
    "x",
    [
        pd.Categorical([10, 2, 10, 7]),
        pd.Categorical([f"{i}" for i in range(20)]),
        pd.Categorical(pd.to_datetime(["2024-01-01", "2024-03-01", "2024-01-01"])),
        pd.period_range("2024-01", periods=3, freq="M"),
    ],
)
def test_what_pandas_notes_of_a_column(tmp_path, x):
    frame = pd.DataFrame({"x": x, "y": np.arange(len(x))})
    frame.to_parquet(path := tmp_path / "a.parquet")
    close(bl.scan(path, "y").scatter, bl.scan(frame, "y").scatter)
