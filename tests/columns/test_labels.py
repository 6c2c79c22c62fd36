"""Labels are honoured, or refused where they disagree. Throughout, y = a + 10 b."""

import sqlite3
from collections import deque, namedtuple
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from helpers import close, snapshot

import bayeslin as bl
from bayeslin._columns.labels import in_order

AB, BA = namedtuple("AB", "a b"), namedtuple("BA", "b a")


@pytest.fixture
def X(rng):
    return pd.DataFrame(rng.normal(size=(12, 2)), columns=["a", "b"])


@pytest.fixture
def y(X):
    return X["a"] + 10 * X["b"]


def database_rows(frame):
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql("rows", connection, index=False)
        connection.row_factory = sqlite3.Row
        return connection.execute("select * from rows").fetchall()


TABLES = {
    "namedtuples": lambda frame: list(frame.itertuples(index=False)),
    "deque": lambda frame: deque(frame.itertuples(index=False)),
    "series": lambda frame: [row for _, row in frame.iterrows()],
    "structured": lambda frame: frame.to_records(index=False),
    "records": lambda frame: list(frame.to_records(index=False)),
    "sqlite": database_rows,
    "polars struct": lambda frame: pl.from_pandas(frame).to_struct(),
    "xarray": xr.DataArray,
    "xarray rows": lambda frame: list(xr.DataArray(frame)),
}


@pytest.mark.parametrize("convert", TABLES.values(), ids=TABLES)
def test_any_table_with_names_is_read_by_name(X, y, convert):
    for first in X, convert(X):
        model = bl.LeastSquares().fit(first, y).partial_fit(convert(X[["b", "a"]]), y)
        assert model.feature_names_in_.tolist() == ["a", "b"]
        close(model.coef_, [1, 10])
        close(model.predict(convert(X[["b", "a"]].assign(spare=1.0))), y)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, *TABLES.values()])
def test_targets_are_matched_by_name(X, y, convert):
    Y = pd.DataFrame({"up": y, "down": -y})
    model = bl.LeastSquares().fit(X, convert(Y)).partial_fit(X, convert(Y[["down", "up"]]))
    close(model.coef_, [[1, 10], [-1, -10]])
    close(model.score(X, convert(Y[["down", "up"]])), 1)


ROWS = [
    BA(b=1, a=0),
    database_rows(pd.DataFrame({"b": [1], "a": [0]}))[0],
    pd.Series({"b": 1, "a": 0}),
    np.array([(1, 0)], dtype=[("b", "f8"), ("a", "i4")])[0],
    xr.DataArray([1, 0], coords={"feature": ["b", "a"]}),
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: type(row).__name__)
def test_one_row_is_read_by_name(X, y, row):
    online = bl.OnlineRegression()
    for first, target in zip(X.itertuples(index=False), y, strict=True):
        online.update(first, target)
    close(online.predict([row, AB(0, 1), [0, 1]]), [10, 10, 10], 1e-6)
    close(online.update(row, 10)[0], 10, 1e-6)


def test_records_may_hold_text(X, y):
    X["town"] = ["p", "q"] * 6
    model = bl.LeastSquares().fit(X, y + (X["town"] == "q"))
    for convert in TABLES["namedtuples"], TABLES["series"], TABLES["structured"], database_rows:
        close(model.predict(convert(X[["town", "b", "a"]])), model.predict(X))


@pytest.mark.parametrize("names", [["b", "c"], ["B", "A"]])
def test_other_names_are_refused(X, y, names):
    model, other = bl.LeastSquares().fit(X, y), X.set_axis(names, axis=1)
    for convert in TABLES["namedtuples"], TABLES["series"], xr.DataArray:
        with pytest.raises(ValueError, match="has no entry for 'a'"):
            model.predict(convert(other))


def test_labels_that_are_no_names_pass_quietly(X, y):
    spaced = X.set_axis(["a", "floor area"], axis=1)
    close(bl.LeastSquares().fit(spaced, y).predict(list(spaced.itertuples(index=False))), y)
    close(bl.LeastSquares().fit(X.to_numpy(), y).predict(list(X.itertuples(index=False))), y)
    series, online = pd.Series(np.arange(9.0) ** 2), bl.OnlineRegression()
    windows = [series[t - 2 : t] for t in range(2, 9)]
    for window, target in zip(windows, series[2:], strict=True):
        online.update(window, target)
    close(online.coef_, bl.LeastSquares().fit(windows, series[2:]).coef_, 1e-4)


def test_numbered_columns_are_matched_by_their_numbers(X, y):
    X = X.set_axis([0, 1], axis=1)
    model, online = bl.LeastSquares().fit(X, y), bl.OnlineRegression()
    online.run(X, y)
    close(model.predict(X[[1, 0]]), y)
    close(model.predict([X.iloc[0][[1, 0]]]), y[:1])
    close(model.partial_fit(X[[1, 0]], y).coef_, [1, 10])
    close(online.update(pd.Series({1: 1, 0: 0}), 10)[0], 10, 1e-6)
    close(online.update({1: 1, 0: 0}, 10)[0], 10, 1e-6)
    close(bl.LeastSquares().fit(X, X).score(X, X[[1, 0]]), 1)
    close(bl.LeastSquares().fit(X[[1, 0]], y).predict(X), y)
    rows = [row if t % 2 == 0 else row[[1, 0]] for t, (_, row) in enumerate(X.iterrows())]
    close(bl.LeastSquares().fit(rows, y).coef_, [1, 10])
    for shuffled in X.add_prefix("x")[["x1", "x0"]], pl.DataFrame(X.to_numpy())[:, ::-1]:
        with pytest.raises(ValueError, match="the model has no names to match"):
            model.predict(shuffled)


def test_other_numbers_are_names_in_a_row_too(X, y):
    online = bl.OnlineRegression()
    online.run(X.set_axis([2020, 2021], axis=1), y)
    close(online.update(pd.Series({2021: 1, 2020: 0}), 10)[0], 10, 1e-6)


def test_a_name_given_twice_is_refused():
    with pytest.raises(ValueError, match="two columns named 'a'"):
        bl.OnlineRegression().update(pd.Series([1, 2], ["a", "a"]), 1)


def test_rows_in_another_order_are_paired_by_label(X, y):
    close(bl.LeastSquares().fit(X.sort_values("a"), y).coef_, [1, 10])
    close(bl.LeastSquares().fit(X, y.sort_values().to_frame("y")).coef_, [[1, 10]])
    close(bl.LeastSquares().fit(xr.DataArray(X), xr.DataArray(y[::-1])).coef_, [1, 10])


def test_a_dict_of_series_is_paired_by_label(X, y):
    columns = {"a": X["a"].sort_values(), "b": X["b"]}
    model = bl.LeastSquares().fit(columns, y)
    close(model.coef_, [1, 10])
    close(model.predict(columns), y[columns["a"].index])


def test_every_role_is_paired_by_label(X, y, rng):
    y = y + rng.normal(size=12)
    counts, firms = (
        pd.Series(np.arange(1, 13)),
        pd.Series(list("pqr") * 4).sample(frac=1, random_state=0),
    )
    for roles in [
        {"sample_weight": counts},
        {"noise_scale": counts},
        {"absorb": firms.sort_index()},
        {"cluster": firms.sort_index()},
    ]:
        expected = bl.LeastSquares().fit(X, y, **roles)
        shuffled = {role: values.iloc[rng.permutation(12)] for role, values in roles.items()}
        model = bl.LeastSquares().fit(X.sort_values("a"), y[::-1], **shuffled)
        close([model.coef_, model.stderr_], [expected.coef_, expected.stderr_])


@pytest.mark.parametrize(
    "labels", [list("qwertyuiopas"), pd.MultiIndex.from_product([[1, 2], range(6)])]
)
def test_the_names_of_a_list_of_series_are_row_labels(X, y, labels):
    convert = TABLES["series"]
    X, y = X.set_axis(labels), y.set_axis(labels)
    close(bl.LeastSquares().fit(convert(X), y).coef_, [1, 10])
    close(bl.LeastSquares().fit(convert(X[::-1]), y).coef_, [1, 10])


DAYS = pd.bdate_range("2024-01-01", periods=6)
PANEL = pd.MultiIndex.from_product([["p", "q"], [1, 2, 3]])


def fit_with(left, right):
    X = pd.DataFrame({"x": np.arange(len(left))}, index=left)
    return bl.Moments().update(X, pd.Series(1.0, index=right)).n_rows


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([0, 1, 2], [1, 2, 0]),
        (list("abc"), list("acb")),
        (DAYS, DAYS[::-1]),
        (PANEL, PANEL[[0, 3, 1, 4, 2, 5]]),
        ([1.0, np.nan, 2.0], [np.nan, 1.0, 2.0]),
        (pd.CategoricalIndex(list("abc")), list("cba")),
    ],
)
def test_any_kind_of_label_pairs_rows(left, right):
    X = pd.DataFrame({"x": np.arange(len(left))}, index=left)
    y = (2 * X["x"]).reindex(right)
    close(bl.LeastSquares().fit(X, y).coef_, [2])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([1, 1, 2], [1, 2, 1]),
        ([0, 1, 3, 4], [0, 2, 3, 4]),  # each dropped its own gaps
        ([1, 2, 3], [2, 3, 4]),  # which a lag cannot be told from
        ([7, 2, 9, 4], [4, 9, 1, 7]),  # each was sampled apart
        (DAYS[:3], DAYS[3:]),
        (DAYS[:-1], DAYS[1:]),
        (PANEL[[0, 1, 3, 4]], PANEL[[1, 2, 4, 5]]),
        (["jan", "feb", "mar"], ["feb", "mar", "apr"]),
    ],
)
def test_row_labels_that_disagree_are_refused(left, right):
    with pytest.raises(ValueError, match=r"labels of X and y disagree.*to_numpy"):
        fit_with(left, right)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([5, 2, 9], [5.0, 2.0, 9.0]),
        ([1, 1, 2], [1, 1, 2]),
        ([1.0, np.nan], [1.0, np.nan]),
        (range(4), [7, 2, 0, 3]),  # X went through a scaler after a split
        ([0, 2, 3, 5], range(4)),
        (range(6), DAYS),
        (PANEL, range(6)),
        (list("abc"), [3, 4, 5]),
        (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        (DAYS.tz_localize("UTC"), DAYS),
        (DAYS, DAYS.to_period("D")),
    ],
)
def test_harmless_row_labels_pass_quietly(left, right):
    assert fit_with(left, right) == len(left)


def test_every_call_with_rows_checks_them_before_it_changes_anything(X, y):
    model, online = bl.BayesianRegression().fit(X, y + X["a"] ** 2), bl.OnlineRegression()
    before, weight = snapshot((model, online)), pd.Series(np.arange(12.0))
    for call in model.fit, model.partial_fit, model.posterior_.update, online.run, bl.lasso_path:
        for rows, weights in [
            ((X[::-1], y.rename({3: 30})), None),
            ((X[::-1], y.to_numpy()), weight.rename({3: 30})),
            ((X.to_numpy(), y.to_frame()), weight[::-1]),
        ]:
            with pytest.raises(ValueError, match="row labels"):
                call(*rows, sample_weight=weights)
    assert snapshot((model, online)) == before


@pytest.mark.parametrize("value", [*ROWS, {"b": 1, "a": 0, "spare": 5}, [0, 1], pd.Series([0, 1])])
def test_a_parameter_is_put_in_order(value):
    close(in_order(value, ["a", "b"], "prior_mean"), [0, 1])


def test_a_square_parameter_is_put_in_order():
    square = pd.DataFrame([[1, 2], [2, 5]], index=["a", "b"], columns=["a", "b"])
    flipped = square.iloc[::-1, ::-1]
    for value in flipped, square[::-1], xr.DataArray(flipped), flipped.reset_index(drop=True):
        close(in_order(value, ["a", "b"], "prior_precision"), square)


def test_a_parameter_that_lacks_a_name_says_so():
    for value in {"a": 1, "c": 2}, pd.Series({"a": 1}), pd.Series({"c": 1, "a": 2}):
        with pytest.raises(ValueError, match="alpha has no entry for 'b'"):
            in_order(value, ["a", "b"], "alpha")
    with pytest.raises(ValueError, match="the data has no names"):
        in_order({"a": 1}, [], "alpha")


@pytest.mark.parametrize("index", [pd.RangeIndex(5), pd.date_range("2024-01-01", periods=5)])
def test_labels_that_one_side_has_as_text_pair_the_rows(index):
    X = pd.DataFrame({"x": [3.0, 1, 4, 0, 2]}, index=index)
    as_text = X.set_axis(index.astype(str)).sort_values("x")
    close(bl.LeastSquares().fit(as_text, 2 * X["x"]).coef_, [2])
