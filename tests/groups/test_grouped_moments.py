"""GroupedMoments, from arrays, frames, files and Dask."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import close, linear_data, snapshot
from hypothesis import given
from hypothesis import strategies as st

import bayeslin as bl
from bayeslin import reference as ref


def same_groups(actual, expected, tol=1e-11):
    assert list(actual) == list(expected)
    for key, own in expected.items():
        assert (actual[key].n_rows, actual[key].n_features) == (own.n_rows, own.n_features)
        close(actual[key].mean, own.mean, tol)
        close(actual[key].scatter, own.scatter, tol)


@pytest.fixture
def sales(rng):
    n = 600
    frame = pd.DataFrame({"x": rng.normal(size=n), "y": rng.normal(size=n)})
    frame["kind"] = np.repeat(["c", "a", "b"], n // 3)  # so later blocks bring new levels
    frame["store"] = rng.choice(["north", "east", "south"], n)
    return frame.assign(week=rng.integers(8, 12, n), w=rng.integers(1, 4, n))


@given(
    n=st.integers(1, 700),
    d=st.integers(1, 19),
    count=st.sampled_from([1, 2, 7, 300]),
    weighted=st.booleans(),
    precise=st.booleans(),
    cut=st.floats(0, 1),
)
def test_each_group_has_the_references_moments(n, d, count, weighted, precise, cut):
    rng = np.random.default_rng(n)
    X, y = linear_data(rng, n, d)
    groups, weights = 3 * rng.integers(count, size=n), rng.uniform(0.1, 3, n) ** weighted
    g = bl.GroupedMoments(precise)
    for part in slice(int(cut * n)), slice(int(cut * n), None):
        g.update(X[part], y[part], groups[part], weights[part] if weighted else None)
    assert list(g) == np.unique(groups).tolist()
    for key in list(g)[:: len(g) // 5 + 1]:
        own = groups == key
        expected = ref.moments.moments(X[own], y[own], weights[own])
        close(g[key].n_samples, expected.n)
        close(g[key].mean, expected.mean)
        close(g[key].scatter, expected.scatter * (own.sum() > 1))
    assert (g.n_rows, g.pooled().n_rows) == (n, n)
    assert g.precise or not precise  # few rows are kept precise unasked
    close(g.pooled().scatter, ref.moments.moments(X, y, weights).scatter * (n > 1))


@pytest.mark.parametrize("count", [3, 40_000])
def test_the_bits_do_not_depend_on_the_threads(rng, threads, count):
    X, y = linear_data(rng, 400_000, 3)
    groups, states = rng.integers(count, size=len(y)), set()
    for n in 1, 2, 5:
        threads(n)
        g = bl.GroupedMoments().update(X, y, groups)
        states.add(snapshot((g + g, g.pooled())))
    assert len(states) == 1
    close(g[2].scatter, ref.moments.moments(X[groups == 2], y[groups == 2]).scatter)


def test_a_group_loses_nothing_by_lying_far_away(rng):
    X, y = rng.integers(-99, 99, (900, 2)).astype(float), rng.normal(size=900)
    groups, weights = np.arange(900) % 3, np.ones(900)
    X[:, 1] = 0.1 * groups
    far = X + np.c_[1e15 * groups, np.zeros(900)]
    far[0], X[0], weights[0] = 1e18, 1e18, 1e-40  # a first row that is no place to centre on
    near, moved = (bl.GroupedMoments().update(rows, y, groups, weights) for rows in (X, far))
    for key in near:
        close(moved[key].scatter, near[key].scatter, 1e-14)
    close(near[0].scatter, ref.moments.moments(X[::3], y[::3], weights[::3]).scatter, 1e-13)
    assert not moved[2].scatter[1].any()


@pytest.mark.parametrize("precise", [False, True])
def test_groups_share_one_encoding_and_add(sales, precise):
    X, y = sales[["x", "kind", "store"]], sales["y"]
    whole = bl.GroupedMoments(precise).update(X, y, "store")
    dense = pd.get_dummies(X[["x", "kind"]]).to_numpy(float)
    same_groups(whole, bl.GroupedMoments().update(dense, y, X["store"]))
    parts = [
        bl.GroupedMoments(precise or i == 0).update(X[i : i + 100], y[i : i + 100], "store")
        for i in range(0, 600, 100)
    ]
    same_groups(sum(parts), whole)
    assert sum(parts).precise == precise
    assert [key in whole for key in ("west", 3, "east")] == [False, False, True]


def test_keys_may_be_dates_and_tuples(sales):
    days = pd.to_datetime(sales["week"], unit="D")
    by_day = bl.GroupedMoments().update(sales[["x"]], sales["y"], days)
    assert next(iter(by_day)) == datetime.date(1970, 1, 9)
    both = bl.GroupedMoments().update(sales[["x", "store", "week"]], sales["y"], ["store", "week"])
    assert list(both) == sorted(set(zip(sales["store"], sales["week"], strict=True)))
    assert both["east", 9].n_rows == len(sales.query("store == 'east' and week == 9"))


@pytest.mark.parametrize("precise", [False, True])
def test_there_may_be_no_features(sales, tmp_path, precise):
    g = bl.GroupedMoments(precise).update(sales[["store"]], sales["y"], "store")
    g.update(np.empty((600, 0)), sales["y"], sales["store"])
    bl.save(g, tmp_path / "g")
    squares = [own.scatter[0, 0] for own in bl.load(tmp_path / "g").values()]
    close(squares, 2 * sales.groupby("store")["y"].agg(lambda y: len(y) * y.var(ddof=0)))
    with pytest.raises(ValueError, match="X has 1 features"):
        g.update(sales[["store", "x"]], sales["y"], "store")


def test_weight_zero_is_no_row(rng):
    X, y = linear_data(rng, 12, 2)
    g = bl.GroupedMoments().update(X, y, np.arange(12) % 3, np.arange(12) % 3)
    assert (g[0].n_samples, g[0].n_rows, g.n_samples) == (0, 4, 12)
    close(g.pooled().scatter, bl.Moments().update(X, y, np.arange(12) % 3).scatter)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": [1, None, 2]}, "groups has a missing key at row 1"),
        ({"groups": [1, 2]}, "X has 3 rows, but groups has 2"),
        ({"groups": [1, 2.5, 2]}, "keys are integers, text or dates"),
        ({"groups": None}, "groups must be given"),
        ({"X": [[1.0], [2.0], [np.nan]]}, "X contains NaN at row 2, column 0"),
        ({"X": [[1.0], [2.0], [np.inf]], "sample_weight": [1, 1, 0]}, "infinity at row 2"),
        ({"y": [1.0, 1e200, 0.0]}, "y contains 1e.200 at row 1"),
        ({"sample_weight": [1, -1, 1]}, "sample_weight is negative at row 1"),
        ({"y": [1e150, 0.0, 0.0], "sample_weight": [1e20] * 3}, "y, column 0, would overflow"),
        ({"X": np.ones((3, 2))}, "X has 2 features"),
    ],
)
@pytest.mark.parametrize("precise", [False, True])
def test_bad_rows_are_refused_and_change_nothing(change, message, precise):
    good = {"X": [[1.0], [2.0], [4.0]], "y": [1.0, 0.0, 3.0], "groups": [1, 1, 2]}
    g = bl.GroupedMoments(precise).update(**good)
    before = snapshot(g)
    with pytest.raises(ValueError, match=message):
        g.update(**good | change)
    assert snapshot(g) == before


def test_a_summary_too_large_is_refused_with_its_size():
    X = np.broadcast_to(0.0, (100_000, 20_000))
    with pytest.raises(MemoryError, match=r"needs 320\.\d TB.* 100000 groups of 20000 features"):
        bl.GroupedMoments().update(X, X[:, 0], np.arange(100_000))


@pytest.mark.parametrize("by", ["store", ["week", "store"]])
def test_every_source_gives_the_same_groups(sales, tmp_path, by):
    names = [name for name in sales if name not in ("y", "w")]
    options = {"by": by, "weight": "w"}
    expected = bl.GroupedMoments().update(sales[names], sales["y"], by, sales["w"])
    sales.to_csv(tmp_path / "sales.csv", index=False)
    for source in tmp_path / "sales.csv", (sales[i : i + 7] for i in range(0, 600, 7)):
        same_groups(bl.scan(source, "y", **options), expected)
    same_groups(bl.dask.scan(dd.from_pandas(sales, npartitions=11), "y", **options), expected)


def test_a_scan_names_or_drops_a_missing_key(sales, tmp_path):
    sales.loc[5, "store"] = None
    sales.to_csv(path := tmp_path / "sales.csv", index=False)
    with pytest.raises(ValueError, match=r"missing value at line 7, column 'store'"):
        bl.scan(path, "y", by="store")
    g = bl.scan(path, "y", by="store", features=[], missing="drop")
    assert (g.n_rows, g.n_dropped, g.n_features, g.files) == (599, 1, 0, (str(path),))
    close([own.mean[0] for own in g.values()], sales.groupby("store")["y"].mean())
    with pytest.raises(ValueError, match="no features"):
        bl.Ridge().fit_moments(g.pooled())
    with pytest.raises(TypeError, match="Pass its pooled"):
        bl.Ridge().fit_moments(g)
    with pytest.raises(ValueError, match="both target and by"):
        bl.scan(path, "y", by="y")
    with pytest.raises(TypeError, match="by must name columns"):
        bl.scan(path, "y", by=sales["store"])


def test_long_keys_in_a_text_file_stay_apart(tmp_path):
    (path := tmp_path / "ids.csv").write_text(f"id,x,y\n{2**60},1,2\n{2**60 + 1},2,3\n")
    assert list(bl.scan(path, "y", by="id")) == [2**60, 2**60 + 1]
    assert list(bl.scan(path, "y", by="id", categorical=["id"])) == [2**60, 2**60 + 1]


@pytest.mark.parametrize("precise", [False, True])
def test_many_rows_in_few_groups_are_taken_in_chunks(rng, threads, precise):
    n = 300_000
    (X, y), groups, weights = linear_data(rng, n, 3), rng.integers(0, 7, n), rng.integers(0, 3, n)
    groups[-1], weights[-1] = 7, 1  # which only the last chunk has
    found = []
    for count in 1, 3:
        threads(count)
        found.append(bl.GroupedMoments(precise).update(X + 1e6, y, groups, weights))
    assert snapshot(found[0]) == snapshot(found[1])
    for key, moments in found[0].items():
        own = groups == key
        alone = bl.Moments().update(X[own] + 1e6, y[own], weights[own])
        assert (moments.n_rows, moments.n_samples) == (alone.n_rows, alone.n_samples)
        close(moments.scatter, alone.scatter, 1e-11)
    X[290_000, 2] = np.inf
    with pytest.raises(ValueError, match=r"row 290000, column 2"):
        bl.GroupedMoments(precise).update(X, y, groups)
