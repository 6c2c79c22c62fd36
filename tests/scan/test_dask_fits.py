"""fit_source on Dask frames. Spark's frames share all but the tree, and have tests/spark."""

import os
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from helpers import close, exact_ridge, parameters, run_python, snapshot, two_worker_cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from spread_cases import (
    FEATURES,
    FITS,
    check_fit,
    counting_fetches,
    hard_table,
    rents,
    same_moments,
)

import bayeslin as bl
from bayeslin import _core
from bayeslin._io.spread import DaskFrame
from bayeslin._persist.transport import packed
from bayeslin._scan.source import open_source
from bayeslin._scan.statistics import Summed

TABLE = rents()


def cut(table, edges):
    bounds = zip((0, *edges), (*edges, len(table)), strict=True)
    return dd.from_map(lambda own: table.iloc[own], [slice(*own) for own in bounds], meta=table[:0])


@pytest.mark.parametrize("name", FITS)
def test_a_fit_is_that_in_memory(name):
    check_fit(name, cut(TABLE, (0, 3, 5, 100, 100, 101, 250, 333, 590, 600)), TABLE, DaskFrame)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 600), max_size=11).map(sorted), st.integers(2, 7))
def test_folds_do_not_depend_on_the_partitions(edges, k):
    options = {"features": FEATURES, "missing": "drop"}
    folds = [bl.scan_folds(source, "rent", k, **options) for source in (cut(TABLE, edges), TABLE)]
    for actual, expected in zip(*folds, strict=True):
        same_moments(actual, expected)


def test_least_squares_keeps_every_digit():
    table = hard_table()
    with counting_fetches(DaskFrame) as tables:
        model = bl.LeastSquares().fit_source(dd.from_pandas(table, 9), "y")
    assert not tables.called
    close(parameters(model), exact_ridge(table.drop(columns="y"), table["y"]), 1e-14)


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # distributed's own sockets
def test_worker_processes_give_the_bits_of_threads(tmp_path):
    frame, options = dd.from_pandas(TABLE, 10), {"features": FEATURES, "missing": "drop"}

    def fits():
        return [
            FITS[name][0]().fit_source(frame, "rent", **options | FITS[name][1]).coef_.tobytes()
            for name in ("least squares", "ridge cv", "hierarchical")
        ]

    on_threads = fits()
    with two_worker_cluster(tmp_path) as cluster, Client(cluster):
        assert fits() == on_threads


def test_workers_with_another_instruction_set_leave_the_refinement_to_the_caller(monkeypatch):
    def on_other_hardware(message):
        with monkeypatch.context() as patch:
            patch.setattr(_core, "isa", "another")
            return pickle.loads(message)

    monkeypatch.setattr("bayeslin._scan.split.unpacked", on_other_hardware)
    table = hard_table()
    with counting_fetches(DaskFrame) as tables, dask.config.set(scheduler="sync"):
        model = bl.LeastSquares().fit_source(dd.from_pandas(table, 3), "y")
    assert tables.called
    close(parameters(model), exact_ridge(table.drop(columns="y"), table["y"]), 1e-14)


@pytest.mark.parametrize("noise", ["student", "varying"])
def test_a_noise_model_takes_its_sample_on_the_workers(noise, monkeypatch):
    monkeypatch.setattr("bayeslin._fitting.loop._SAMPLE_CELLS", 2000)
    table = rents(6000).dropna()[["size", "age", "rent"]]
    with counting_fetches(DaskFrame) as tables:
        actual = bl.BayesianRegression(noise=noise).fit_source(dd.from_pandas(table, 3), "rent")
    assert tables.call_count == 0
    parts = [part.compute() for part in dd.from_pandas(table, 3).partitions]
    expected = bl.BayesianRegression(noise=noise).fit_source(parts, "rent")
    close(actual.predict_interval(table), expected.predict_interval(table), 1e-8)


def test_work_that_cannot_travel_is_done_on_the_rows_in_turn():
    rows = open_source(dd.from_pandas(TABLE, 4), "rent", features=FEATURES, missing="drop")
    features = rows.moments(precise=False).schema.features
    stateless = _core.LmsOptions(None, 1, 1, True, True)

    def count(data):
        return _core.accumulate(data, False, False).rows

    for statistic, fetches in [(count, 0), (lambda data: count(data) * bool(stateless), 1)]:
        with counting_fetches(DaskFrame) as tables:
            assert rows.reduce(Summed(statistic), features).value == 595
        assert tables.call_count == fetches


def test_a_message_names_no_instruction_set_and_a_digest_no_process(tmp_path):
    moments = bl.Moments().update([[0.0], [2.0]], [1.0, 5.0])._named.core
    message = packed((moments.mean, _core.accumulate, _core.Moments, lambda: _core.isa))
    assert _core.__name__.encode() not in message
    assert pickle.loads(message)[0]().tolist() == [1, 3]
    code = """
        from bayeslin._columns.series import column_of
        from bayeslin._columns.digests import digest_of
        print(digest_of({"town": column_of(["a", "b"], "town")}))
    """
    assert len({run_python(code, os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"}) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.assign(rent=rows["rent"] + 1), "other values"),
        (lambda rows: rows.iloc[1:], "it had 595 rows, and now has 594"),
        (lambda rows: rows.assign(town="Zug"), "it has a new level"),
    ],
)
def test_a_frame_that_changes_between_passes_is_refused(change, message):
    table, calls = TABLE.dropna().astype({"town": object}), []

    def read(start):
        calls.append(start)
        rows = table.iloc[start : start + 300]
        return change(rows) if start and calls.count(start) > 1 else rows

    model = bl.LeastSquares().fit([[0], [1], [3]], [1, 2, 2])
    before = snapshot(model)
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_map(read, [0, 300], meta=table[:0])
    with pytest.raises(ValueError, match=f"changed between two passes.*{message}"):
        model.fit_source(frame, "rent", features=FEATURES)
    assert snapshot(model) == before


def test_bad_frames_are_refused():
    frame, model = dd.from_pandas(TABLE, 6), bl.BayesianRegression()
    with pytest.raises(ValueError, match=r"in partition 2, .*row 90"):
        model.fit_source(cut(TABLE[100:], (100, 100)), "rent", features=["size"])
    with pytest.raises(ValueError, match=r"no column 'rant'\. Did you mean 'rent'"):
        model.fit_source(frame, "rant")
    with pytest.raises(ValueError, match=r"all 600 have a missing value\. Leave column 'gap' out"):
        model.fit_source(frame.assign(gap=np.nan), "rent", missing="drop")
    with pytest.raises(ValueError, match="no rows to fit"):
        model.fit_source(frame[frame["age"] > 99], "rent")
    with pytest.raises(ValueError, match="'town' of the frame has more than 4 levels"):
        model.fit_source(frame, "rent", missing="drop", max_levels=4)
    with pytest.raises(TypeError, match=r"bayeslin\.dask\.moments"):
        model.fit_source(frame["rent"], "rent")


def test_spellings_that_no_partition_sees_together_warn_once():
    table = pd.DataFrame({"town": ["Bern"] * 5 + ["bern"] * 5, "y": np.arange(10.0) % 3})
    with pytest.warns(bl.BayeslinWarning, match="bern") as caught:
        bl.LeastSquares().fit_source(dd.from_pandas(table, 2), "y")
    assert len(caught) == 1
