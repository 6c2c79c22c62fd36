"""A column means the same by every route, or is refused."""

import dask.dataframe as dd
import duckdb
import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from helpers import close

import bayeslin as bl


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(size=(40, 3)), columns=["a", "b", "y"])


def names(moments):
    return bl.Ridge().fit_moments(moments).coef_names_.tolist()


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: dd.from_pandas(X, 2),
        lambda X: pl.from_pandas(X).lazy(),
        duckdb.from_df,
        narwhals.from_native,
    ],
)
def test_other_frames_are_not_read_by_position(frame, convert):
    model = bl.Ridge().fit(frame[["a", "b"]], frame["y"])
    with pytest.raises(TypeError, match="must be from pandas, polars or pyarrow"):
        model.predict(convert(frame[["b", "a"]]))


def test_numbers_are_names_unless_they_are_positions(frame):
    years = frame.set_axis([2020, 2021, 2022], axis=1)
    model = bl.Ridge().fit(years, frame["y"])
    assert np.array_equal(model.predict(years[[2022, 2021, 2020]]), model.predict(years))
    assert not hasattr(
        bl.Ridge().fit(frame.set_axis(range(3), axis=1), frame["y"]), "feature_names_in_"
    )


@pytest.mark.parametrize("read", [str, ds.dataset, pq.read_table, pl.read_parquet, pl.scan_parquet])
def test_a_stored_index_is_no_feature(frame, tmp_path, read):
    frame.sample(frac=1, random_state=0).to_parquet(path := str(tmp_path / "rows.parquet"))
    assert names(bl.scan(read(path), "y")) == ["a", "b"]
    if read in (pq.read_table, pl.read_parquet):
        assert bl.Ridge().fit(read(path), frame["y"]).coef_names_.tolist() == ["a", "b", "y"]


@pytest.mark.parametrize("pattern", ["*", "*/*.parquet"])
def test_a_glob_that_the_shell_expands_keeps_its_keys(frame, tmp_path, pattern):
    frame.assign(town=["p", "q"] * 20).to_parquet(tmp_path, partition_cols=["town"])
    moments = bl.scan(sorted(tmp_path.glob(pattern)), "y")
    assert names(moments) == ["a", "b", "town=p", "town=q"]
    close(moments.scatter, bl.scan(tmp_path, "y").scatter)


@pytest.mark.parametrize("day", ["31/02/2024", "29/02/2023", "31/04/2024 10:30"])
def test_an_impossible_date_is_refused(tmp_path, day):
    (path := tmp_path / "rows.csv").write_text(f"d,y\n30/01/2024,1\n01/03/2024 10:30,1\n{day},2\n")
    with pytest.raises(ValueError, match="line 4, column 'd'"):
        bl.scan(path, "y")


@pytest.mark.parametrize("source", ["frame", "csv", "parquet"])
@pytest.mark.parametrize(("code", "dtype"), [(-999, "i4"), (-999, "f8"), (-99.9, "f4")])
def test_missing_codes_apply_to_every_source(tmp_path, source, code, dtype):
    table = pd.DataFrame({"a": np.array([1, code, 3, 4], dtype), "t": list("ppqx"), "y": range(4)})
    if source != "frame":
        getattr(table, f"to_{source}")(tmp_path / source, index=False)
        table = tmp_path / source
    moments = bl.scan(table, "y", missing="drop", missing_values=[str(code), "x"])
    assert (moments.n_dropped, moments.mean[0]) == (2, 2)


def test_moments_say_when_every_row_was_dropped(frame):
    with pytest.raises(ValueError, match="all 40 had a missing value"):
        bl.Ridge().fit_moments(bl.scan(frame.assign(a=np.nan), "y", missing="drop"))


@pytest.mark.parametrize(
    ("kind", "values"),
    [("numbers", np.arange(40) / 4), ("dates", pd.date_range("2024", periods=40))],
)
def test_measurements_as_text_are_not_levels(frame, kind, values):
    frame["a"] = pd.Series(values).astype(str)
    typed = frame.assign(a=pd.Series(values))
    assert np.array_equal(bl.scan(frame, "y").mean, bl.scan(typed, "y").mean), kind
    assert bl.scan(frame, "y", categorical=["a"]).n_features == 41


def test_moments_of_different_targets_do_not_add(frame):
    with pytest.raises(ValueError, match=r"targets are \['b'\] here, but \['y'\]"):
        bl.scan(frame, "y", features=["a"]) + bl.scan(frame, "b", features=["a"])


@pytest.mark.parametrize("levels", [("True", "False"), ("01", "02"), ("1.50", "2.25")])
def test_a_model_of_a_file_takes_the_frame_that_pandas_reads_from_it(tmp_path, levels):
    (path := tmp_path / "rows.csv").write_text("z,y\n" + "{},1\n{},5\n".format(*levels) * 2)
    model = bl.Ridge(1e-9).fit_moments(bl.scan(path, "y", categorical=["z"]))
    close(model.predict(pd.read_csv(path)), [1, 5, 1, 5], 1e-6)


def test_polars_128_bit_integers(frame):
    wide = pl.DataFrame({"a": pl.Series(range(40), dtype=pl.Int128)})
    assert bl.Moments().update(wide, frame["y"]).mean[0] == 19.5
