import logging
import os
import pickle
from pathlib import Path

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from distributed import Client
from helpers import close, linear_data, run_python, two_worker_cluster
from spread_cases import same_moments

import bayeslin as bl
from bayeslin._scan.source import open_source


def in_pieces(table, *edges):
    bounds = zip((0, *edges), (*edges, len(table)), strict=True)
    pieces = [dask.delayed(table.iloc[start:stop]) for start, stop in bounds]
    return dd.from_delayed(pieces, meta=table.iloc[:0])


@pytest.fixture
def rents(rng):
    """Sorted by town, so that partitions hold different levels."""
    X, y = linear_data(rng, d=2)
    towns = np.repeat(["c", "a", "d", "b"], 50)
    columns = {"size": X[:, 0], "town": towns, "age": X[:, 1], "rent": y + (towns == "a")}
    return pd.DataFrame(columns | {"count": rng.integers(0, 4, 200)}, index=np.arange(200) * 3)


FEATURES = ["size", "town", "age"]


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize(
    ("x_chunks", "y_chunks"),
    [
        (-1, -1),
        ((3, 5), 3),
        ((64, 2), 17),
        (((0, 120, 0, 80, 0), 5), ((0, 1, 0, 199),)),
        (((150, 50), 5), ((50, 150),)),
    ],
)
def test_any_chunking_gives_the_answer_in_memory(rng, x_chunks, y_chunks, precise):
    X, y = linear_data(rng)
    weight = rng.uniform(size=200)
    lazy = da.from_array(X, x_chunks), da.from_array(y, y_chunks), da.from_array(weight, y_chunks)
    same_moments(bl.dask.moments(*lazy, precise=precise), bl.Moments(precise).update(X, y, weight))


def test_several_targets_unknown_chunks_and_targets_in_memory(rng):
    X, Y = rng.normal(size=(200, 4)), rng.normal(size=(200, 3))
    lazy, targets, kept = da.from_array(X, (30, 3)), da.from_array(Y, (70, 1)), X[:, 0] > 0
    for y in targets, Y, Y.tolist():
        same_moments(bl.dask.moments(lazy, y), bl.Moments().update(X, Y))
    for y in targets.rechunk(30)[lazy[:, 0] > 0], da.from_array(Y[kept], 9):
        same_moments(
            bl.dask.moments(lazy[lazy[:, 0] > 0], y), bl.Moments().update(X[kept], Y[kept])
        )


def test_frames_may_be_cut_differently(rents):
    X, y, weight = in_pieces(rents[FEATURES], 0, 60, 60, 130), rents["rent"], rents["count"]
    expected = bl.Moments().update(rents[FEATURES], y, weight)
    for edges in (0, 60, 60, 130), (10, 20, 30, 40), (100, 100):
        same_moments(bl.dask.moments(X, in_pieces(y, *edges), in_pieces(weight, *edges)), expected)
    same_moments(bl.dask.moments(X, y, da.from_array(weight.to_numpy(), 33)), expected)


def test_a_common_source_is_computed_once(rng, rents):
    calls = []

    def shuffled(rows):
        calls.append(len(rows))
        return rows.sample(frac=1, random_state=rng)

    frame = in_pieces(rents, 50, 120).map_partitions(shuffled, meta=rents.iloc[:0])
    found = bl.dask.moments(frame[FEATURES], frame["rent"])
    same_moments(found, bl.Moments().update(rents[FEATURES], rents["rent"]))
    assert sorted(calls) == [50, 70, 80]


def test_scan_takes_empty_partitions_new_levels_and_gaps(rents):
    rents.iloc[100:110, 1] = None
    rents.iloc[3, 0] = np.nan
    frame = in_pieces(rents, 0, 40, 40, 100, 110, 200)
    for options in [
        {"target": "rent", "weight": "count"},
        {"target": ["rent", "age"], "categorical": ["count"], "precise": True},
        {"target": "rent", "features": ["town", "size"]},
    ]:
        found = bl.dask.scan(frame, missing="drop", **options)
        same_moments(found, bl.scan(rents, missing="drop", **options))
        assert found.n_dropped == 11
    assert bl.dask.scan(frame[frame["age"] > 99], "rent").n_rows == 0


def test_scan_reads_only_the_columns_in_use_from_parquet(rents, tmp_path, monkeypatch):
    in_pieces(rents.astype({"town": "category"}), 50, 120).to_parquet(tmp_path)
    read, asked = pq.ParquetFile.read, []

    def recording(file, columns, **options):
        asked.append(set(columns) & set(rents))
        return read(file, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "read", recording)
    found = bl.dask.scan(dd.read_parquet(tmp_path), "rent", features=FEATURES)
    same_moments(found, bl.Moments().update(rents[FEATURES], rents["rent"]))
    assert asked == [{*FEATURES, "rent"}] * 3


def test_a_bad_value_names_its_partition_and_row(rents):
    model = bl.Ridge().fit(rents[["size", "age"]], rents["rent"])
    rents.iloc[127, 2] = np.inf
    frame, array = in_pieces(rents, 60, 120), da.from_array(rents[["size", "age"]].values, (60, 1))
    for call in [
        lambda: bl.dask.scan(frame, "rent"),
        lambda: bl.dask.moments(frame[FEATURES], frame["rent"]),
        lambda: bl.dask.moments(array, rents["rent"]),
        bl.dask.predict(model, frame).compute,
        bl.dask.predict(model, array).compute,
    ]:
        with pytest.raises(ValueError, match=r"partition 2\b.*inf(inity)? at row 7\b"):
            call()


def test_bad_arguments_are_refused(rents):
    frame, X = in_pieces(rents, 50, 100, 150), da.ones((10, 2), chunks=5)
    ridge = bl.Ridge().fit(np.eye(3), np.ones(3))
    for error, words, call in [
        (TypeError, "X must be a Dask", lambda: bl.dask.moments(np.ones((3, 2)), np.ones(3))),
        (ValueError, "two dimensions", lambda: bl.dask.moments(X[:, 0], X[:, 0])),
        (ValueError, "y has 9 rows, but X has 10", lambda: bl.dask.moments(X, X[1:, 0])),
        (ValueError, "y must be given", lambda: bl.dask.moments(X, None)),
        (ValueError, "for each row", lambda: bl.dask.moments(X, 1.0)),
        (TypeError, "must be a Dask frame", lambda: bl.dask.scan(rents, "rent")),
        (ValueError, "Did you mean 'rent'", lambda: bl.dask.scan(frame, "rnet")),
        (ValueError, "'town'.*more than 3", lambda: bl.dask.scan(frame, "rent", max_levels=3)),
        (ValueError, "expecting 3 features", lambda: bl.dask.predict(ridge, X)),
        (ValueError, "not fitted", lambda: bl.dask.predict(bl.Ridge(), X)),
        (TypeError, "with intervals", lambda: bl.dask.predict(ridge, X, return_std=True)),
        (TypeError, "a fitted estimator", lambda: bl.dask.predict(bl.Moments(), X)),
    ]:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.parametrize("target", ["rent", ["rent"], ["rent", "count"]])
def test_predictions_equal_those_in_memory(rents, target):
    model = bl.BayesianRegression().fit(rents[FEATURES], rents[target])
    lazy = bl.dask.predict(model, in_pieces(rents, 0, 60, 130), True, include_noise=False)
    for found, expected in zip(dask.compute(*lazy), model.predict(rents, True, False), strict=True):
        close(found, expected)
        assert found.index.equals(rents.index)
        assert target == "rent" or list(found.columns) == target

    X = rents[["size", "age"]].to_numpy()
    array, posterior = da.from_array(X, (70, 1)), model.fit(X, rents[target]).posterior_
    close(dask.compute(*bl.dask.predict(posterior, array, True)), posterior.predict(X, True))
    close(bl.dask.predict(model, array[array[:, 0] > 0]).compute(), model.predict(X[X[:, 0] > 0]))


def test_prediction_uses_the_model_as_it_was(rng):
    X, y = linear_data(rng)
    online = bl.OnlineRegression()
    online.run(X, y)
    lazy, expected = bl.dask.predict(online, da.from_array(X, 50)), online.predict(X)
    online.run(X, -y)
    close(lazy.compute(), expected)


def test_the_model_is_one_node_of_the_graph(rng):
    X, y = linear_data(rng, n=400, d=100)
    model = bl.BayesianRegression().fit(X, y)
    array = da.ones((4000, 100), chunks=(100, 100))
    for table in array, dd.from_dask_array(array, columns=[f"x{j}" for j in range(100)]):
        (lazy,) = dask.optimize(bl.dask.predict(model, table))
        sizes = [len(cloudpickle.dumps(task)) for task in dict(lazy.__dask_graph__()).values()]
        assert sum(size > len(pickle.dumps(model)) / 2 for size in sizes) == 1


@pytest.mark.parametrize("d", [10, 100, 1000])
def test_a_partition_sends_one_square_matrix(rng, d):
    """The sizes that docs/dask.md quotes."""
    size = len(pickle.dumps(bl.Moments().update(*linear_data(rng, n=2000, d=d)), protocol=5))
    assert 0 < size - 8 * (d + 1) * (d + 3) < 700


def test_without_dask_the_error_says_what_to_install():
    code = """
        import sys
        sys.modules["dask"] = None
        try:
            bl.dask.moments(None, None)
        except ImportError as error:
            print(error)
    """
    assert "bayeslin[dask]" in run_python(code)


# distributed leaves the sockets of a lost worker to the garbage collector.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_cluster_gives_the_same_bits_even_when_it_loses_a_worker(rng, rents, tmp_path):
    X, y = linear_data(rng, n=4000)
    array, target, marker = da.from_array(X, (100, 5)), da.from_array(y, 100), tmp_path / "died"
    expected = bl.dask.moments(array, target)
    same_moments(expected, bl.Moments().update(X, y))

    def die_once(block):
        # By its tenth block, a worker holds results that are lost with it.
        count = Path(f"{marker}-{os.getpid()}")
        with count.open("a") as file:
            file.write(".")
        if count.stat().st_size == 10:
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return block
            os._exit(1)
        return block

    cluster = two_worker_cluster(tmp_path, silence_logs=logging.CRITICAL)
    with cluster, Client(cluster) as client:
        workers = set(client.run(os.getpid).values())
        assert len(workers - {os.getpid()}) == 2
        frame = in_pieces(rents, 0, 60, 130)
        model = bl.BayesianRegression().fit_moments(bl.dask.scan(frame, "rent", features=FEATURES))
        in_memory = bl.BayesianRegression().fit(rents[FEATURES], rents["rent"])
        close(bl.dask.predict(model, frame).compute(), in_memory.predict(rents))

        found = bl.dask.moments(array.map_blocks(die_once, meta=X[:0]), target)
        assert marker.exists()
        client.wait_for_workers(2, timeout=60)
        assert len(workers & set(client.run(os.getpid).values())) == 1
    assert found.n_rows == 4000
    np.testing.assert_array_equal(found.scatter, expected.scatter)


SHUFFLES = {
    "set_index": lambda frame: frame.set_index("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "shuffle": lambda frame: frame.shuffle("key"),
    "merge": lambda frame: frame.merge(
        dd.from_pandas(pd.DataFrame({"key": range(9), "other": 1}), 6), on="key"
    ),
}


@pytest.fixture
def line(rng):
    x = rng.normal(size=600)
    return pd.DataFrame({"x": x, "y": 2 * x, "key": rng.integers(0, 9, 600)})


@pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)
def test_rows_from_a_shuffled_frame_stay_paired_or_are_refused(line, shuffle):
    frame = shuffle(dd.from_pandas(line, 6))
    X, y, expected = frame[["x"]], frame["y"], bl.Moments().update(line[["x"]], line["y"])
    both = frame[["x", "y"]].values
    same_moments(bl.dask.moments(X, y), expected)
    same_moments(bl.dask.moments(both[:, :1], both[:, 1]), expected)
    for call in bl.dask.moments, bl.LeastSquares().fit:
        for target in y.values, y.compute().to_numpy():
            with pytest.raises(ValueError, match=r"comes from a Dask shuffle.* Persist the frame"):
                call(X.values, target)
    kept = frame.persist()
    X, y = kept[["x"]].values, kept["y"].values
    same_moments(bl.dask.moments(X, y), expected)
    close(bl.LeastSquares().fit(X, y).coef_, [2])


@pytest.mark.parametrize("features", [["x"], ["x", "z"], ["y", "z"]])
@pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)
def test_predictions_stay_on_their_rows_after_a_shuffle(line, shuffle, features):
    line["z"] = np.cos(line["x"])
    model = bl.LeastSquares().fit(line[features], line["y"])
    frame = shuffle(dd.from_pandas(line, 6))
    predicted = bl.dask.predict(model, frame)
    assigned, forecast = frame.assign(mean=predicted), bl.dask.forecast(model, frame)
    for table in assigned, assigned[assigned["y"] > 0], forecast:
        for name, factor in ("y", 1), ("x", 2):
            rows = table[[name, "mean"]].compute()
            close(rows["mean"], factor * rows[name], 1e-9)
    close((frame["y"] - predicted).compute() + 1, np.ones(600), 1e-9)


def test_a_bank_and_a_conformal_stream_forecast(rents):
    bank, conformal = (
        bl.OnlinePerGroup(bl.OnlineRegression()),
        bl.OnlineConformal(bl.OnlineRegression()),
    )
    bank.run(rents[FEATURES], rents["rent"], groups="town")
    conformal.run(rents[["size"]], rents["rent"])
    for model in bank, conformal:
        found = bl.dask.forecast(model, in_pieces(rents, 60)).compute()
        assert ("std" in found) == (model is bank)
        close(found["upper"], model.forecast(rents, 0.9).upper)
        close(bl.dask.predict(model, in_pieces(rents, 60)).compute(), model.predict(rents))


def test_a_forecast_is_the_frame_with_new_columns(rents):
    model = bl.BayesianRegression().fit(rents[FEATURES], rents["rent"])
    frame = in_pieces(rents, 0, 60, 130)
    found, expected = bl.dask.forecast(model, frame, 0.8).compute(), model.forecast(rents, 0.8)
    assert list(found) == [*rents, "mean", "std", "lower", "upper"]
    close(found.iloc[:, -4:].T, [expected.mean, expected.std, expected.lower, expected.upper])
    with pytest.raises(ValueError, match="already has a column 'mean'"):
        bl.dask.forecast(model, frame.assign(mean=1))


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "02139"] * 10 + ["10001", "94105"] * 20,
        ["10001", "94105"] * 20 + ["02134", "02139"] * 10,
        ["1", "2"] * 10 + ["A", "B", "C", "D"] * 10,
        ["2.500", "3.000"] * 10 + ["1,5", "2,5"] * 20,
        ["01/02/2024", "03/02/2024"] * 10 + ["13/02/2024", "14/02/2024"] * 20,
        ["10 kg", "12 kg"] * 30,
    ],
)
def test_text_is_judged_over_all_the_partitions(rng, cells):
    table = pd.DataFrame({"x": cells, "y": rng.normal(size=60)})
    frame, expected = in_pieces(table, 20, 20, 40), bl.scan(table, "y")
    for moments in bl.dask.scan(frame, "y"), bl.dask.moments(frame[["x"]], frame["y"]):
        same_moments(moments, expected)
        found, wanted = (bl.Ridge().fit_moments(each) for each in (moments, expected))
        close(found.predict(table[:2]), wanted.predict(table[:2]))
    chunks = []
    open_source(frame, "y").ordered(chunks.append)
    assert chunks[-1].schema.features.coef_names == wanted.coef_names_.tolist()


def test_a_typo_in_a_partition_of_its_own_is_refused(rng):
    table = pd.DataFrame({"x": [*(f"{i}.5" for i in range(59)), "1O.5"], "y": rng.normal(size=60)})
    frame = in_pieces(table, 30, 59)
    for call in lambda: bl.dask.scan(frame, "y"), lambda: bl.dask.moments(frame[["x"]], frame["y"]):
        with pytest.raises(ValueError, match=r"partition 2.* '1O\.5' at row 0, column 'x'"):
            call()


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize("cells", [["a", "b"], ["1.5", "2.5"]])
def test_a_partition_may_have_no_text_at_all(rng, cells, missing):
    table = pd.DataFrame({"t": [None] * 20 + cells * 20, "x": rng.normal(size=60)})
    table["y"] = rng.normal(size=60)
    found, wanted = (
        bl.fit("y ~ t * x", each, missing=missing) for each in (in_pieces(table, 20, 40), table)
    )
    close(found.coef_, wanted.coef_, 1e-6)


def test_the_index_that_dask_stores_is_no_feature(line, tmp_path):
    import polars as pl

    dd.from_pandas(line, 2).to_parquet(tmp_path)
    for source in tmp_path, pl.scan_parquet(tmp_path), pl.read_parquet(tmp_path):
        same_moments(bl.scan(source, "y"), bl.scan(line, "y"))


def test_a_masked_array_is_refused_by_either_route():
    X = da.from_array(np.ma.masked_equal([[1.0], [2.0], [4.0]], 2), 2)
    for call in bl.dask.moments, bl.Moments().update:
        with pytest.raises(ValueError, match="X has a masked value at row 1"):
            call(X, np.ones(3))


def test_rows_are_paired_by_label(line):
    X, y = in_pieces(line[["x"]], 200, 400), line["y"]
    swapped = y.iloc[np.r_[:300, 301, 300, 302:600]]
    expected = bl.Moments().update(line[["x"]], y, y.abs())
    for other in y[::-1], in_pieces(y[::-1], 200, 400), in_pieces(swapped, 50):
        same_moments(bl.dask.moments(X, other, swapped.abs()), expected)
    with pytest.raises(ValueError, match="labels of X and y disagree"):
        bl.dask.moments(in_pieces(line[["x"]][1:], 200), y.drop(5))


def test_row_labels_that_only_count_pass_quietly(line):
    expected = bl.Moments().update(line[["x"]], line["y"])
    X, y = in_pieces(line[["x"]], 200), in_pieces(line["y"], 400)
    counted = X.reset_index(drop=True), y.reset_index(drop=True)
    for tables in counted, (counted[0], y), (X, counted[1]), (X, line["y"].set_axis(range(1, 601))):
        same_moments(bl.dask.moments(*tables), expected)
