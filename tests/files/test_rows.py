"""Rows that are joined, shifted or made from other rows never pass in silence."""

import random

import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin._io import lines, totals


def refused(words):
    return pytest.raises(ValueError, match=words)


@pytest.mark.parametrize("before", [0, 200])
@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ('1,"cut,3\n2,"ok",5\n3,"ok",7\n', "quote at line {} that is never closed"),
        ('1,"cut,3\n2,"",5\n3,"ok",7\n', "quote at line {} that is never closed"),
        ('1,"cut,3\r\n2,5" disk,5\r\n', "quote at line {} that is never closed"),
        ('1, "cut,3\n2, "ok",5\n', "quote at line {} that is never closed"),
        ('1,ok,"3\n', "quote at line {} that is never closed"),
        ("1,5,ok,3\n", "4 cells at line {}"),
        ("1,ok,3,5\n2,ok\n", "4 cells at line {}"),
    ],
)
def test_rows_are_neither_joined_nor_shifted(put, monkeypatch, rows, words, before):
    monkeypatch.setattr(lines, "HEAD_BYTES", 200)
    monkeypatch.setattr(lines, "PASSAGE_BYTES", 300)
    path = put("a.csv", "x,note,y\n" + '0,"ok",1\n' * (before + 1) + rows)
    with pytest.raises(ValueError, match=words.format(before + 3)):
        bl.scan(path, "y", features=["x"])


@pytest.mark.parametrize("rows", ['1,",3\n2,",5\n', '1,"cut,3\n2,disk 5",5\n'])
def test_two_stray_quotes_that_make_a_valid_cell(put, rows):
    with refused("quote at line 3 that closes at line 4"):
        bl.scan(put("a.csv", "x,note,y\n0,ok,1\n" + rows), "y", features=["x"])
    address = 'x,note,y\n0,"1, High St\nBath, UK",1\n1,5" disk,3\n2,3" disk,5\n'
    assert bl.scan(put("b.csv", address), "y", features=["x"]).n_rows == 3


@pytest.mark.parametrize("top", ['x,"note,y\n', '"Report\nx,note,y\n', 'x,y,"note\n'])
def test_a_stray_quote_in_the_header(put, top):
    with pytest.raises(ValueError, match="quote at line 1 that is never closed"):
        bl.scan(put("a.csv", top + '0,"1",1\n1,"2",3\n2,"3",5\n'), "y", features=["x"])


@pytest.mark.parametrize(("line", "shown"), [("(3 rows)", r"\(3 rows\)"), ("\x1a", r"\\x1a")])
def test_a_footer_is_shown(put, line, shown):
    with pytest.raises(ValueError, match=f"1 cell at line 4.* It reads '{shown}'"):
        bl.scan(put("a.csv", "x,y\n0,1\n1,3\n" + line), "y")


@pytest.mark.parametrize("rows", ["1,1 2,3 All,4", "2024-01-01,1 2024-01-02,3 Total,4"])
def test_the_label_of_a_total_among_numbers_or_dates(put, rows):
    with pytest.raises(ValueError, match=r"at line 4.* remove its row"):
        bl.scan(put("a.csv", "x,y\n" + rows.replace(" ", "\n")), "y")


def test_every_row_has_one_cell_too_many(put):
    with pytest.raises(
        ValueError, match=r"3 cells at line 2, but its header at line 1 has 2.* row labels"
    ):
        bl.scan(put("a.csv", "x,y\n1,0,1\n2,1,3\n3,2,5\n"), "y")


@pytest.mark.parametrize("name", ["{}", '"{}"', "car{}"])
def test_row_names_beside_an_empty_last_column(put, name):
    rows = "".join(f"{name.format(i)},{i % 3},{i % 5},\n" for i in range(1, 30))
    with refused(r"4 cells at line 2, but its header at line 1 has 3.* row labels"):
        bl.scan(put("a.csv", "x,y,note\n" + rows), "y", features=["x"])


@pytest.mark.parametrize(
    ("cell", "level"),
    [
        ('"a \\"b\\", c"', 'a "b", c'),
        ('"He said "hi""', 'He said "hi"'),
        ('"big" box', '"big" box'),
    ],
)
def test_quotes_inside_a_cell(put, cell, level):
    moments = bl.scan(put("a.csv", f"x,y\n{cell},1\n{cell},2\n"), "y")
    assert bl.Ridge().fit_moments(moments).coef_names_.tolist() == [f"x={level}"]


def test_a_split_cell_among_spare_delimiters(put):
    with pytest.raises(ValueError, match="at line 5"):
        bl.scan(put("a.csv", "x,y\n0,1,\n1,3,\n1,5,\n1,5,4\n"), "y")
    with refused("'4' at line 5, past the last column"):
        bl.scan(put("b.csv", "x,y,\n0,1,\n1,3,\n2,5,\n1,5,4\n"), "y")


@pytest.mark.parametrize("seed", range(20))
def test_any_text_that_pandas_writes_comes_back(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(lines, "HEAD_BYTES", 200)
    monkeypatch.setattr(lines, "PASSAGE_BYTES", 100)
    pick = random.Random(seed)
    notes = ["".join(pick.choices('ab ,;"\n\té', k=pick.randrange(6))) for _ in range(90)]
    frame = pd.DataFrame({"x": range(90), "note": notes, "y": pick.choices(range(9), k=90)})
    style = {"sep": pick.choice(",;\t"), "quoting": pick.randrange(3), "index": False}
    frame.to_csv(path := tmp_path / "a.csv", lineterminator=pick.choice(["\n", "\r\n"]), **style)
    close(bl.scan(path, "y", features=["x"]).scatter, 89 * frame[["x", "y"]].cov().to_numpy())


@pytest.mark.parametrize(
    "form", ["csv", "parquet", "indexed parquet", "feather", "indexed feather"]
)
def test_the_margins_of_a_pivot_table(tmp_path, form):
    frame = pd.DataFrame({"g": list("aabcc"), "x": [0, 1, 1, 2, 5], "y": [1, 3, 2, 5, 9]})
    table = frame.pivot_table(index="g", aggfunc="sum", margins=True)
    table = table if "indexed" in form else table.reset_index()
    getattr(table, f"to_{form.split()[-1]}")(path := tmp_path / "table")
    with refused(r"a row at (line 5|row 3) that holds the totals"):
        bl.scan(path, "y")


@pytest.mark.parametrize(
    ("rows", "place"),
    [
        ("a,0,1 b,1,3 c,2,5 Итого,3,9", "line 5 that holds the totals"),
        ("合計,3,9 a,0,1 b,1,3 c,2,5", "line 2 that holds the totals"),
        ("a,1,1 b,1,3 c,2,5 ,4,9", "line 5 that holds the totals"),
        ("a,1,1 b,1,3 c,2,5 z,,9", "line 5 that holds the totals"),
        ("a,1.5,-1.25 b,-1,3.5 c,-2,-2 z,-1.5,0.25", "line 5 that holds the totals"),
        ("a,.2,4 b,.3,3 c,.5,5 d,.1,4 z,.275,16", "line 6 that holds the totals"),
        ("a,1,1 b,1,3 s,2,4 c,2,5 d,4,4 s,6,9 z,8,13", "line 8 that holds the totals"),
        ("a,0,1 b,1,3 c,2,5 Average,1,3", "line 5 that holds the means"),
        ("a,1,2 b,5,3 c,2,9 d,4,1 e,8,5 Total,20,20 Mean,4,4", "line 7 that holds the totals"),
        ("a,1,2 b,5,3 c,2,9 d,4,1 e,8,5 Total,20,20 Mean,4,4 Note,,", "line 7 that holds the tot"),
        ("a,1,2 a,5,3 a,2,9 s,8,14 b,4,1 b,3,3 b,7,2 t,14,6", "line 9 that holds a subtotal"),
        (
            "s,.2,14 a,.5,3 a,.1,11 t,.3,4 b,.3,4 u,.4,6.5 c,.7,2 c,.1,4.5 v,.2,30 d,.1,10 d,.6,20",
            "line 2 that holds a subtotal",
        ),
        ("a,1,1 a,2,1 a,3,2 a,4,3 a,5,5 a,6,8 a,7,13 a,8,21 a,9,34 a,10,55 a,11,89 a,12,144", None),
        ("Good,0,1 Poor,1,3 Good,3,6 Average,2,4", None),
        ("All,0,1 Some,1,3 Some,4,6 All,2,4", None),
        ("Shell,0,1 BP,4,6 Total,1,3", None),
        ("a,1,1 a,1,3 a,2,5 a,4,9", None),
        ("2024-01-01,1,1 2024-01-02,1,3 2024-01-03,2,5 2024-01-04,4,9", None),
        ("a,1,2 b,2,4 c,3,6", None),
        ("a,0,0 a,1,2 a,2,4 a,3,6", None),
        ("a,1,1 a,2,2 a,3,4 a,4,8 a,6,15", None),
    ],
)
def test_a_row_that_sums_up_the_others(put, rows, place):
    path = put("a.csv", "g,x,y\n" + rows.replace(" ", "\n"))
    if place:
        with refused(place):
            bl.scan(path, "y")
    else:
        assert bl.scan(path, "y").n_rows == len(rows.split())


@pytest.mark.parametrize("short_rows", [10, 1000])
@pytest.mark.parametrize("is_last", [True, False])
def test_a_total_in_a_long_file(put, monkeypatch, is_last, short_rows):
    monkeypatch.setattr(totals, "_SHORT_ROWS", short_rows)
    monkeypatch.setattr(lines, "HEAD_BYTES", 200)
    monkeypatch.setattr(lines, "PASSAGE_BYTES", 300)
    rows = ["a,1,2\n" * 300, "All,300,600\n"]
    path = put("a.csv", "g,x,y\n" + "".join(rows if is_last else rows[::-1]))
    with refused(f"a row at line {302 if is_last else 2} that holds the totals"):
        bl.scan(path, "y", features=["x"])


def test_subtotals_of_long_groups(put, rng):
    groups = [rng.integers(1, 1000, size=(400, 2)) for _ in range(3)]
    table = np.vstack([part for group in groups for part in (group, group.sum(axis=0))])
    with refused("line 1204 that holds a subtotal"):
        bl.scan(put("a.csv", pd.DataFrame(table, columns=["x", "y"]).to_csv(index=False)), "y")


def test_ordinary_tables_are_not_taken_to_have_totals(put, rng):
    for n_rows in rng.integers(8, 40, size=100):
        table = pd.DataFrame(rng.integers(-3, 4, size=(n_rows, 2)), columns=["x", "y"])
        assert bl.scan(put("a.csv", table.to_csv(index=False)), "y").n_rows == n_rows
