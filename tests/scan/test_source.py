"""One Source serves arrays, frames, blocks and partitions, with the same roles and statistics."""

import threading

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin._columns.formula.terms import _expand, expand
from bayeslin._scan.source import open_source, source_of_rows
from bayeslin._scan.statistics import Each, GroupMoments, MomentsOf, Sum, Summed, Together


@pytest.fixture
def table(rng):
    keys = {"school": rng.choice(list("abc"), 90), "room": rng.integers(0, 4, 90)}
    return pd.DataFrame({"x": rng.normal(size=90), "y": rng.uniform(1, 2, 90), **keys})


def sources(table, **roles):
    yield source_of_rows(table.drop(columns="y"), table["y"], **roles)
    for source in table, [table[:1], table[1:50], table[50:]], dd.from_pandas(table, 4):
        yield open_source(source, "y", **roles)


def test_statistics_merge_over_any_source(table):
    rows = Summed(lambda data: data.rows)
    both = Together(MomentsOf(False), GroupMoments("groups", False), rows)
    for source in sources(table, groups=["school", "room"]):
        moments, groups, count = source.reduce(both)
        close(moments.core.mean(), table[["x", "y"]].mean())
        assert groups.core.rows().tolist() == table.groupby(["school", "room"]).size().tolist()
        assert count.value == 90


@pytest.mark.parametrize("role", ["groups", "absorb", "cluster"])
def test_a_tuple_joins_columns_into_one_factor(table, role):
    def labels(chunk):
        factors = chunk.factors(role).items()
        return Sum([(name, label) for name, (keys, _) in factors for label in keys.labels()])

    pairs = {f"{school}, {room}" for school, room in zip(table.school, table.room, strict=True)}
    expected = {("school", name) for name in "abc"} | {("school:room", pair) for pair in pairs}
    for source in sources(table, **{role: ["school", ("school", "room")]}):
        assert source.roles[role] == {"school": ("school",), "school:room": ("school", "room")}
        assert set(source.reduce(Each(labels)).value) == expected


def test_a_later_pass_finds_each_row_among_known_keys(table):
    for source in sources(table, groups=["school", "room"]):
        keys, found = source.reduce(GroupMoments("groups", False)).keys, []
        source.ordered(lambda chunk: found.extend(chunk.codes("groups", keys)))  # noqa: B023
        assert found == table.groupby(["school", "room"]).ngroup().tolist()


def test_there_may_be_no_features(table):
    for source in (
        source_of_rows(np.empty((90, 0)), table["y"]),
        open_source(table, formula="y ~ 1"),
    ):
        close(source.moments(precise=False).core.mean(), [table["y"].mean()])
    assert bl.scan([table], formula="y ~ 1").n_features == 0


def test_a_column_may_be_in_the_target_and_be_the_weight(table):
    expected = bl.Ridge().fit(table[["room"]], table["x"] / table["y"], table["y"])
    for source in table, [table]:
        close(bl.fit("I(x / y) ~ room", source, bl.Ridge(), weight="y").coef_, expected.coef_)


def test_a_frame_under_a_formula_is_read_once_and_on_this_thread(table, monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", None)
    source = open_source(table, formula="y ~ s(x) + school")
    table.loc[0, "school"] = "z"
    assert source.moments(precise=False).schema.features.columns[-1].levels == ("a", "b", "c")


def test_the_pass_that_places_knots_is_checked(table):
    class Changing:
        def __init__(self):
            self.tables = iter([table.assign(x=100 * table["x"]), table, table, table])

        def __iter__(self):
            yield next(self.tables)

    with pytest.raises(ValueError, match="changed between two passes"):
        bl.scan(Changing(), formula="y ~ s(x)")


@pytest.mark.parametrize(
    "skeleton",
    [
        "v0 + v1 + v2 + v3",
        "(v0 + v1 + v2 + v3 + v4) - v2 + v1 : v3 - 1",
        "v0 : v1 + v2 + v3 + 0 + v4 + v5 + (group)",
        "(v0 + v1) * (v2 + v3) + v4 + v5",
        "v0 - (v1 + v2) + v3 + v4 - v5 + v6 + v7",
        "- v0 + v1 + v2 + (v3 + v4) ** 2 + v5 + (v6 + v7)",
    ],
)
def test_runs_of_plain_terms_expand_as_formulaic_expands_them(skeleton):
    assert expand(skeleton) == _expand(skeleton)
