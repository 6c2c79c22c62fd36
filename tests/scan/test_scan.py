"""Every source gives the moments of the same rows in memory."""

import bz2
import gzip
import lzma
import sqlite3
import threading
import zipfile
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from helpers import added_megabytes, close, run_python

import bayeslin as bl
from bayeslin._io import lines, row_blocks

N = 700


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(row_blocks, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(lines, "HEAD_BYTES", 4000)
    monkeypatch.setattr(lines, "PASSAGE_BYTES", 15000)


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {
            "x": rng.normal(size=N),
            "town": [*rng.choice(["c", "b"], N - 1), "a"],
            "y": rng.normal(size=N),
            "rooms": rng.integers(1, 4, N),
            "new": rng.random(N) < 0.5,
            "day": rng.integers(0, 30, N).astype("datetime64[D]"),
        }
    )


def names(moments):
    return bl.Ridge().fit_moments(moments).coef_names_.tolist()


def same(moments, frame, weight=None):
    expected = bl.Moments().update(frame.drop(columns="y"), frame["y"], weight)
    assert (moments.n_rows, names(moments)) == (len(frame), names(expected))
    close(moments.mean, expected.mean)
    close(moments.scatter, expected.scatter)


def write_stream(frame, path):
    with pa.ipc.new_stream(path, pa.table(frame).schema) as writer:
        writer.write_table(pa.table(frame), 300)


def write_zip(frame, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._data.csv", b"\0")
        archive.writestr("data.csv", frame.to_csv())


def compressed(compress):
    return lambda frame, path: path.write_bytes(compress(frame.to_csv().encode()))


WRITERS = {
    "a.csv": pd.DataFrame.to_csv,
    "a.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "a.csv.gz": compressed(gzip.compress),
    "a.csv.bz2": compressed(bz2.compress),
    "a.csv.xz": compressed(lzma.compress),
    "a.csv.zst": compressed(lambda data: pa.compress(data, "zstd", asbytes=True)),
    "a.csv.zip": write_zip,
    "a.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=300),
    "indexed": lambda frame, path: frame.set_index(np.arange(N) ** 2).to_parquet(path),
    "a.feather": pd.DataFrame.to_feather,
    "a.arrows": write_stream,
}
OBJECTS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "table": pa.table,
    "reader": lambda frame: pa.table(frame).to_reader(100),
    "dataset": lambda frame: ds.dataset(pa.table(frame)),
    "scanner": lambda frame: ds.dataset(pa.table(frame)).scanner(),
    "duckdb": lambda frame: duckdb.from_df(frame),
    "cursor": lambda frame: duckdb.connect().register("t", frame).execute("select * from t"),
    "mixed": lambda frame: [frame[:0], pa.table(frame[:9]), pl.from_pandas(frame.iloc[9:, ::-1])],
    "generator": lambda frame: (frame[i : i + 300] for i in range(0, N, 300)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files(frame, tmp_path, name):
    WRITERS[name](frame, tmp_path / name)
    same(bl.scan(tmp_path / name, "y"), frame)


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith("sv")])
def test_a_file_cut_short_is_refused(frame, tmp_path, name):
    WRITERS[name](frame, path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"{name} is damaged or cut short"):
        bl.scan(path, "y")


@pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")
@pytest.mark.parametrize("kind", OBJECTS)
def test_frames_and_streams(frame, kind):
    same(bl.scan(OBJECTS[kind](frame), "y"), frame)


def test_folders_globs_and_lists(frame, tmp_path):
    (tmp_path / "more").mkdir()
    paths = [tmp_path / "1.csv", tmp_path / "2.parquet", tmp_path / "more" / "3.csv"]
    frame[:200].to_csv(paths[0])
    frame.iloc[200:500, ::-1].astype({"rooms": float, "town": "category"}).to_parquet(paths[1])
    frame.iloc[500:, ::-1].to_csv(paths[2], sep=";", decimal=",")
    frame[:0].to_csv(tmp_path / "4.csv")
    (tmp_path / "5.csv").touch()
    for name in ("_SUCCESS", ".1.csv.crc", "README.md", "~$1.csv"):
        (tmp_path / name).write_text("not data")
    for source in (tmp_path, f"{tmp_path}/**/[0-9].*", paths, iter(paths)):
        same(bl.scan(source, "y"), frame)

    frame[:5].assign(extra=1).to_csv(tmp_path / "6.csv")
    with pytest.raises(ValueError, match=r"6\.csv has a column 'extra' that .*1\.csv lacks"):
        bl.scan(tmp_path, "y")
    frame[:5].assign(x="text").to_parquet(tmp_path / "6.parquet")
    with pytest.raises(ValueError, match=r"6\.parquet has 'text' at row 0, column 'x'"):
        bl.scan([paths[0], tmp_path / "6.parquet"], "y")


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_hive_folders_give_columns(frame, tmp_path, form):
    frame["town"] = frame["town"].replace({"b": "b/c d", "a": None})
    keys = {"partitioning": ["town", "rooms"], "partitioning_flavor": "hive"}
    ds.write_dataset(pa.table(frame), tmp_path, format=form, **keys)
    expected = frame[["x", "new", "day", "town", "rooms", "y"]][:-1]
    for source in (tmp_path, tmp_path / "*" / "*" / f"*.{form}"):
        moments = bl.scan(source, "y", missing="drop")
        same(moments, expected)
        assert moments.n_dropped == 1


def test_features_categoricals_weights_and_targets(frame, tmp_path, rng):
    frame["w"] = rng.integers(0, 3, N)
    frame.to_csv(path := tmp_path / "a.csv")
    for source in (frame, path):
        chosen = {"features": ["rooms", "x"], "categorical": ["rooms"], "weight": "w"}
        moments = bl.scan(source, "y", precise=True, **chosen)
        same(moments, frame[["rooms", "x", "y"]].astype({"rooms": "category"}), frame["w"])
        assert moments.precise
        model = bl.Ridge().fit_moments(bl.scan(source, ["y", "x"], features=["town"]))
        close(model.coef_, bl.Ridge().fit(frame[["town"]], frame[["y", "x"]]).coef_)
    assert bl.Ridge().fit_moments(bl.scan(frame, ["y"])).predict(frame).shape == (N, 1)


def test_dates_as_levels_agree_between_files_and_frames(frame, tmp_path):
    frame.to_csv(path := tmp_path / "a.csv")
    found = [names(bl.scan(source, "y", categorical=["day"])) for source in (frame, path)]
    assert found[0] == found[1]
    assert "day=1970-01-02" in found[0]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_missing_values(frame, tmp_path, name):
    frame.loc[[400, 500], "y"] = frame.loc[[300, 500], "x"] = None
    frame.loc[[350, N - 1], "town"] = frame.loc[600, "day"] = None
    WRITERS[name](frame, path := tmp_path / name)
    place = "line 302" if name == "a.csv" else "row 300"
    with pytest.raises(ValueError, match=f"{name} has a missing value at {place}, column 'x'"):
        bl.scan(path, "y")
    moments = bl.scan(path, "y", missing="drop")
    same(moments, frame.dropna())
    assert moments.n_dropped == 6
    assert bl.scan(path, "rooms", features=["new"], missing="drop").n_dropped == 0


@pytest.mark.parametrize("gaps", [[], [0, 1, 300, 305]])
def test_row_i_goes_to_fold_i_mod_k(frame, gaps):
    frame.loc[gaps, "x"] = None
    folds = bl.scan_folds(frame, "y", 3, missing="drop")
    dense = pd.get_dummies(frame[["town"]]).assign(x=frame["x"], y=frame["y"])
    dense = dense[["x", "town_a", "town_b", "town_c", "y"]].to_numpy(float)
    for index, fold in enumerate(folds):
        rows = dense[index::3][~np.isnan(dense[index::3, 0])]
        assert (fold.n_rows, fold.n_dropped) == (len(rows), len(dense[index::3]) - len(rows))
        close(fold.mean[[0, 1, 2, 3, -1]], rows.mean(axis=0))
    same(sum(folds), frame.dropna())


def test_no_rows_give_empty_moments(frame):
    for source in (frame[:0], pl.from_pandas(frame[:0]), [], frame.assign(x=None)):
        moments = bl.scan(source, "y", missing="drop")
        assert (moments.n_rows, moments.n_features) == (0, None)
        same(moments + bl.scan(frame, "y"), frame)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("x", np.inf, "has inf at row 650, column 'x'"),
        ("y", 1e200, "at row 650, column 'y', which is too large"),
        ("rooms", -1, r"negative weight -1\.0 at row 650, column 'rooms'"),
    ],
)
def test_bad_values_are_placed_in_the_source(frame, column, value, message):
    frame.loc[640, "x"], frame.loc[650, column] = None, value
    with pytest.raises(ValueError, match=message):
        bl.scan_folds(frame, "y", 4, weight="rooms", missing="drop")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "Y"}, "no column 'Y'. Did you mean 'y'"),
        ({"categorical": ["room"]}, "Did you mean 'rooms'"),
        ({"target": "town"}, "at row 0, column 'town', which must hold numbers"),
        ({"target": []}, "target names no column"),
        ({"target": 3}, "target must be a string"),
        ({"features": ["x", "y"]}, "'y' is named twice"),
        ({"features": ["x"], "categorical": ["rooms"]}, "not among the features"),
        ({"missing": "ignore"}, "missing must be 'raise' or 'drop'"),
        ({"max_levels": 2}, "column 'town' of the source has more than 2 levels"),
        ({"delimiter": "::"}, "delimiter must be one"),
        ({"encoding": "hex"}, "not a text encoding"),
        ({"source": np.ones((2, 2))}, "use an estimator's fit, or Moments.update"),
        ({"source": [1]}, "must yield frames"),
        ({"source": pd.DataFrame({"y": [1]})}, "no column to use as a feature"),
        ({"source": "nothing-*.csv"}, "No such file"),
    ],
)
def test_bad_arguments(frame, options, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        bl.scan(**{"source": frame, "target": "y"} | options)


def test_an_identifier_stops_the_scan_early():
    made, threads = [], threading.active_count()

    def frames():
        for i in range(100):
            made.append(i)
            yield pd.DataFrame({"id": [f"{i}x{j}" for j in range(200)], "y": 1.0})

    with pytest.raises(ValueError, match=r"column 'id' .* looks like an identifier"):
        bl.scan(frames(), "y", features=["id"])
    assert len(made) < 10
    assert threading.active_count() == threads


def test_a_generator_may_reuse_its_buffer(rng):
    rows, buffer = rng.normal(size=(40, 200, 2)), np.empty((200, 2), order="F")

    def frames():
        for part in rows:
            buffer[:] = part
            yield pd.DataFrame(buffer, columns=["x", "y"], copy=False)

    same(bl.scan(frames(), "y"), pd.DataFrame(rows.reshape(-1, 2), columns=["x", "y"]))


def test_a_cursor_stays_on_its_thread(frame):
    frame = frame[["x", "town", "y"]]
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("t", database, index=False)
        same(bl.scan(pd.read_sql("select * from t", database, chunksize=300), "y"), frame)


def test_progress_is_shown_when_asked_for(frame, tmp_path, capsys):
    frame.to_csv(path := tmp_path / "a.csv")
    bl.scan(path, "y")
    assert capsys.readouterr().err == ""
    for source in (path, frame):
        bl.scan(source, "y", progress=True)
        assert "100%" in capsys.readouterr().err


def test_frames_need_no_pyarrow():
    printed = run_python("""
        import sys
        sys.modules["pyarrow"] = None
        import polars
        print(bl.scan(polars.DataFrame({"x": ["a", "b"], "y": [1, 2]}), "y").n_features)
        try:
            bl.scan("a.csv", "y")
        except ImportError as error:
            print(error)
    """)
    assert printed.startswith("2\nthis needs pyarrow, from the extra bayeslin[io]")


def test_memory_does_not_grow_with_the_file(tmp_path, rng):
    table = pa.table({f"x{j}": rng.normal(size=250_000) for j in range(8)})
    for name, copies in (("small", 3), ("large", 15)):
        options = {"compression": None, "use_dictionary": False}
        with pq.ParquetWriter(tmp_path / name, table.schema, **options) as writer:
            for _ in range(copies):
                writer.write_table(table)
    small, large = (f"bl.scan({str(tmp_path / name)!r}, 'x0')" for name in ("small", "large"))
    assert added_megabytes(small, large) < 15 * table.nbytes / 2**20 / 3
    (tmp_path / "large").unlink()
