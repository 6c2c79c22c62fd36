"""A value means the same however it arrives, and a model reads new rows as it read its table."""

import datetime
import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close

import bayeslin as bl


def csv(tmp_path, text):
    (path := tmp_path / "table.csv").write_text(text)
    return path


def copies(model, tmp_path):
    bl.save(model, tmp_path / "model.npz")
    return model, bl.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ I(2 * x)"])
def test_a_model_remembers_its_decimal_mark_and_its_codes(tmp_path, formula):
    path = csv(tmp_path, "x;y\n1,5;3\n2,5;5\n-999;0\n4;8\n")
    options = {"decimal": ",", "missing_values": ["-999"], "missing": "drop"}
    for model in copies(bl.fit(formula, path, bl.LeastSquares(), **options), tmp_path):
        close(model.predict({"x": "2.500"}), [5000])
        close(model.predict(pd.DataFrame({"x": ["2,5"]})), [5])
        for rows in {"x": -999}, {"x": "-999"}, pd.DataFrame({"x": [-999.0]}):
            assert np.isnan(model.predict(rows)).all()


def test_a_code_is_a_gap_in_an_array_too(tmp_path):
    path = csv(tmp_path, "x,y\n1,2\n2,4\n-999,0\n4,8\n")
    model = bl.LeastSquares(missing="drop").fit_source(path, "y", missing_values=["-999"])
    found = model.predict(np.array([[3.0], [-999.0]]))
    assert found[0] == pytest.approx(6)
    assert np.isnan(found[1])


def test_dates_may_come_as_text(tmp_path):
    path = csv(tmp_path, "d,y\n13/02/2020,13\n14/02/2020,14\n20/02/2020,20\n")
    model = bl.LeastSquares().fit_source(path, "y")
    for day in "2020-03-01", "01/03/2020", datetime.date(2020, 3, 1):
        close(model.predict({"d": day}), [30])


@pytest.mark.parametrize(
    ("texts", "slope"),
    [
        (["10 kg", "20 kg", "40 kg"], 0.1),
        (["$1.00", "$2.00", "$4.00"], 1),
        (["2024-01-01", "2024-01-02", "2024-01-04"], 1),
        (["20240131", "20240201", "20240203"], 1),
        (["1", "2", "4"], 1),
    ],
)
def test_text_in_a_frame_is_a_quantity_or_a_date_as_in_a_file(texts, slope):
    model = bl.LeastSquares().fit(pd.DataFrame({"x": texts}), [1, 2, 4])
    close(model.coef_, [slope])
    close(model.predict({"x": texts[1]}), [2])


def test_codes_and_padded_levels_are_the_same_levels():
    X = pd.DataFrame({"zip": ["02134", "10001", "02134 ", " 10001"]})
    model = bl.LeastSquares().fit(X, [1, 5, 1, 5])
    assert model.coef_names_.tolist() == ["zip=10001"]
    for zips in ["02134", "10001 "], [2134, 10001], pd.Categorical([" 02134", "10001"]):
        close(model.predict(pd.DataFrame({"zip": zips})), [1, 5])


def test_codes_are_numbers_where_a_formula_computes_with_them(tmp_path):
    model = bl.fit("y ~ I(2 * m)", csv(tmp_path, "m,y\n01,2\n02,4\n12,24\n"), bl.LeastSquares())
    close(model.predict({"m": ["03", "11"]}), [6, 22])
    close(model.predict({"m": 3}), [6])


def test_a_far_date_does_not_overflow_beside_nanoseconds():
    days = [np.datetime64(1, "ns"), datetime.date(2500, 1, 1)]
    close(bl.Moments().update({"d": days}, [0, 0]).mean, [193_579 / 2, 0])


def means_by(keys, tmp_path):
    lines = "".join(f"{key},{x},{10 * j}\n" for j, key in enumerate(keys) for x in range(3))
    return bl.PerGroup(bl.Ridge()).fit_source(csv(tmp_path, f"g,x,y\n{lines}"), "y", groups="g")


@pytest.mark.parametrize(
    ("keys", "spellings"),
    [
        (["Bath", "York"], ["York ", " York"]),
        (["102", "097"], ["097", "097 ", 97, 97.0]),
        (["102", "97"], ["097", "97 ", "97.0", 97]),
        (["007", "07"], ["07"]),
        (["13/01/2024", "01/02/2024"], ["01/02/2024", "2024-02-01", datetime.date(2024, 2, 1)]),
    ],
)
def test_a_key_is_the_same_however_it_arrives(keys, spellings, tmp_path):
    model = means_by(keys, tmp_path)
    for key in spellings:
        close(model.predict({"g": key, "x": 1}), [10])


def test_a_number_that_two_codes_spell_is_refused(tmp_path):
    with pytest.raises(ValueError, match="the number 7, which may be '007' or '07'"):
        means_by(["007", "07"], tmp_path).predict({"g": 7, "x": 1})


ORDER = ["none", "low", "mid", "high"]


def test_an_ordered_categorical_keeps_its_order(tmp_path):
    doses = pd.Categorical(["high", "mid", "low"] * 2, ORDER, ordered=True)
    table = pd.DataFrame({"dose": doses, "x": np.arange(6.0) ** 2, "y": np.sin(np.arange(6))})
    table.to_parquet(tmp_path / "table.parquet")
    enum = pl.from_pandas(table).with_columns(pl.col("dose").cast(pl.String).cast(pl.Enum(ORDER)))
    blocks = [table[i : i + 1] for i in range(6)]
    for source in table, pa.table(table), enum, blocks, tmp_path / "table.parquet":
        model = bl.LeastSquares().fit_source(source, "y")
        assert model.coef_names_.tolist() == ["dose=mid", "dose=high", "x"]
        names = bl.fit("y ~ x:dose", source, bl.Ridge()).coef_names_.tolist()
        assert names == ["x:dose=low", "x:dose=mid", "x:dose=high"]
    model = bl.Ridge().partial_fit(table[["dose"]][:1], [1])
    for each in copies(model, tmp_path):
        each.partial_fit(pd.DataFrame({"dose": ["mid", "low"]}), [2, 3])
        assert each.coef_names_.tolist() == ["dose=low", "dose=mid", "dose=high"]


TIMES = np.datetime64("2024-05-01T12:00:00", "ns") + np.array([0, 1, 0, 1])


def test_nanoseconds_tell_keys_and_levels_apart(tmp_path):
    table = pd.DataFrame({"t": TIMES, "x": [0.0, 0, 1, 1], "y": [1.0, 5, 1, 5]})
    table.to_parquet(tmp_path / "table.parquet")
    table.to_csv(tmp_path / "table.csv", index=False)
    sources = [table, pl.from_pandas(table), [table[:1], table[1:]], *tmp_path.iterdir()]
    for source in sources:
        for groups in copies(bl.scan(source, "y", by="t"), tmp_path):
            assert [groups[key].mean[-1] for key in groups] == [1, 5]
            assert groups[pd.Timestamp(TIMES[1])].mean[-1] == 5
        model = bl.LeastSquares().fit_source(source, "y", categorical=["t"])
        close(model.predict(table), table["y"])
        close(model.predict(table.to_dict("records")), table["y"])


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamp_ns", "timestamptz"])
@pytest.mark.parametrize("end", ["infinity", "-infinity"])
def test_duckdbs_infinite_date_is_refused(kind, end):
    rows = f"('2020-01-01'::{kind}, 1), ('2020-01-03'::{kind}, 2), ('{end}'::{kind}, 3)"
    relation = duckdb.sql(f"select * from (values {rows}) t(d, y)")
    for source in relation, relation.pl():
        with pytest.raises(ValueError, match=r"inf at row 2, column 'd'"):
            bl.scan(source, "y")
    with pytest.raises(ValueError, match="inf at row 2"):
        bl.scan(relation, "y", by="d")


def test_any_byte_but_zero_is_true():
    flags = np.array([0, 255, 1, 0], dtype=np.uint8).view(bool)
    for X in flags[:, None], pd.DataFrame({"a": flags}, copy=False), {"a": flags}:
        close(bl.LeastSquares().fit(X, flags, flags.astype(int) + 1).coef_, [1])
    assert bl.Moments().update(np.zeros((4, 1)), np.zeros(4), flags).n_samples == 2


def test_polars_names_are_no_patterns_and_its_long_integers_are_numbers():
    columns = {
        "^a$": ["p", "q", "p", "q"],
        "^b$": [1, None, 2, 3],
        "^c$": [True, False, False, True],
    }
    y = pl.Series("^y$", [1, 2, 3, 5], dtype=pl.Int128)
    model = bl.Ridge(missing="drop").fit(pl.DataFrame(columns), y)
    close(model.coef_, bl.Ridge(missing="drop").fit(pd.DataFrame(columns), [1, 2, 3, 5]).coef_)


def test_a_code_for_a_gap_is_refused_as_one():
    rows = pd.DataFrame({"x": [1.0, 2, 4], "y": [1.0, 3, 4]})
    model = bl.LeastSquares().fit_source(rows, "y", missing_values=["-999"])
    with pytest.raises(ValueError, match="or the code for one, at row 1, column 'x'"):
        model.predict({"x": [1, -999]})
