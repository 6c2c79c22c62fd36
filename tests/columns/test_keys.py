"""Columns of keys become sorted keys and a code a row."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bayeslin._columns.keys import UNSEEN, Keys, read_keys
from bayeslin._columns.series import column_of


def columns(**arrays):
    return {name: column_of(array, name) for name, array in arrays.items()}


def read(**arrays):
    return read_keys(columns(**arrays), len(next(iter(arrays.values()))))


@pytest.mark.parametrize("spread", [1, 1000, 2**40])
@pytest.mark.parametrize("count", [1, 50, 200_000])
def test_integers_are_numbered_as_by_sorting(count, spread):
    values = np.random.default_rng(0).integers(-count // 3, count // 3 + 1, count) * spread
    keys, codes = read(g=values)
    distinct, inverse = np.unique(values, return_inverse=True)
    assert np.array_equal(keys.array(), distinct)
    assert np.array_equal(codes, inverse)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array([2**63 - 1, -(2**63), 2**63 - 1]), [-(2**63), 2**63 - 1]),
        (np.array([2**64 - 1, 3, 2**64 - 1], dtype=np.uint64), [3, 2**64 - 1]),
        ([2**53 + 1, 2**53, 2**53 + 1], [2**53, 2**53 + 1]),
        ([2**70 + 1, 2**70, 2**70 + 1], [2**70, 2**70 + 1]),
        (np.array([0.0, -3.0, -0.0]), [-3, 0]),
        (np.array([True, False, True]), [0, 1]),
        (np.array(["b", "a", "b"]), ["a", "b"]),
        (pl.Series(["10", "9", "10"]), [9, 10]),
        (pl.Series(["07", "007", "07 "]), ["007", "07"]),
        (pd.Categorical([10, 9, 10], categories=[10, 5, 9]), [9, 10]),
        (
            np.array(["2024-03-01", "1960-01-01", "2024-03-01"], dtype="datetime64[D]"),
            [datetime.date(1960, 1, 1), datetime.date(2024, 3, 1)],
        ),
        (
            pd.to_datetime(["2200-01-01 00:00:07", "2024-01-01 10:00:00", "2200-01-01 00:00:07"]),
            [datetime.datetime(2024, 1, 1, 10), datetime.datetime(2200, 1, 1, 0, 0, 7)],
        ),
    ],
)
def test_each_kind_of_key_is_exact_and_can_be_saved(column, expected):
    keys, codes = read(g=column)
    assert codes.tolist() == [1, 0, 1]
    for own in (keys, Keys.from_state(keys.state())):
        assert own.array().tolist() == [own[0], own[1]] == expected
        assert [own.index(key) for key in expected] == [0, 1]
        assert [own.index(key) for key in own.array()] == [0, 1]


def test_several_columns_make_tuples():
    keys, codes = read(a=["y", "x", "y", "x"], b=[1, 2, 0, 2])
    assert keys.array().tolist() == [("x", 2), ("y", 0), ("y", 1)]
    assert codes.tolist() == [2, 0, 1, 0]
    assert keys.index(("y", 0)) == 1
    new = columns(b=[1, 0, 7, 2], a=["y", "x", "y", "x"])
    assert keys.codes_of(new, 4).tolist() == [2, UNSEEN, UNSEEN, 0]
    assert keys.take(np.array([1, 2])).labels() == ["y, 0", "y, 1"]
    for absent in ("x", ("x", 0), ("x", None), ("x", 2, 3)):
        with pytest.raises(KeyError):
            keys.index(absent)


def test_a_union_says_where_each_key_went():
    both, first, second = read(a=["b", "d"], b=[1, 1])[0].union(read(a=["d", "a"], b=[1, 5])[0])
    assert both.array().tolist() == [("a", 5), ("b", 1), ("d", 1)]
    assert (first.tolist(), second.tolist()) == ([1, 2], [0, 2])
    both, first, second = read(g=[9, 10])[0].union(read(g=["x"])[0])
    assert (both.labels(), first.tolist(), second.tolist()) == (["10", "9", "x"], [1, 0], [2])


def test_text_finds_the_numbers_that_it_spells():
    keys = read(g=[3, 10])[0]
    assert keys.codes_of(columns(g=["10", "03", "x", "3"]), 4).tolist() == [1, 0, UNSEEN, 0]
    with pytest.raises(TypeError, match="g holds text here, but held integers before"):
        keys.codes_of(columns(g=["x"]), 1)


@pytest.mark.parametrize(
    "column",
    [
        [1, None, 2],
        ["a", None, "b"],
        pl.Series([2**60, None, 1]),
        pd.to_datetime(["2024-01-01", None, "2024-01-02"]),
    ],
)
def test_a_missing_key_is_refused(column):
    with pytest.raises(ValueError, match="g has a missing key at row 1"):
        read(g=column)


def test_fractions_wrong_lengths_and_damaged_states_are_refused():
    with pytest.raises(TypeError, match=r"g holds 1\.5 at row 1"):
        read(g=[1, 1.5])
    with pytest.raises(ValueError, match="X has 3 rows, but g has 2"):
        read_keys(columns(g=[1, 2]), 3)
    state = read(g=[1, 2])[0].state()
    for damage in ({"levels": [np.array([2, 1])]}, {"places": state["places"] + 1}):
        with pytest.raises(ValueError, match="damaged"):
            Keys.from_state(state | damage)
