"""Streams pair rows by label, and read a name, a key or a time alike however it arrives."""

import datetime
import pickle
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close

import bayeslin as bl

N = 60
NANOSECOND = np.timedelta64(1, "ns")
TIMES = np.datetime64("2030-01-01", "ns") + np.arange(N) * NANOSECOND
MODELS = {
    "stream": lambda **options: bl.OnlineRegression(**options),
    "bank": lambda **options: bl.OnlinePerGroup(bl.OnlineRegression(**options)),
    "conformal": lambda **options: bl.OnlineConformal(bl.OnlineRegression(**options)),
    "conformal bank": lambda **options: bl.OnlineConformal(MODELS["bank"](**options)),
}


@pytest.fixture
def table(rng):
    x = rng.normal(size=N)
    columns = {"x": x, "y": 2 * x + rng.normal(size=N), "sample_weight": rng.integers(3, size=N)}
    columns |= {"noise_scale": rng.uniform(1, 2, N), "time": TIMES, "groups": np.arange(N) % 2}
    return pd.DataFrame(columns, index=[f"r{i}" for i in range(N)])


def ends(result):
    return (result.lower, result.upper) if hasattr(result, "lower") else result.interval()


@pytest.mark.parametrize("kind", MODELS)
def test_every_argument_is_paired_by_label(table, kind):
    names = ["y", "sample_weight", "noise_scale", "time", *["groups"] * ("bank" in kind)]
    models = [MODELS[kind](half_life=20 * NANOSECOND) for _ in range(2)]
    plain = {name: table[name].to_numpy() for name in names}
    shuffled = {name: table[name].sample(frac=1, random_state=j) for j, name in enumerate(names)}
    expected, found = (
        model.run(table[["x"]], **given)
        for model, given in zip(models, [plain, shuffled], strict=True)
    )
    np.testing.assert_array_equal(ends(found), ends(expected))
    for given in plain, shuffled:
        del given["y"], given["sample_weight"]
        given["time"] = given["time"] + N * NANOSECOND
    np.testing.assert_array_equal(
        models[1].predict_interval(table[["x"]], **shuffled),
        models[0].predict_interval(table[["x"]], **plain),
    )


@pytest.mark.parametrize("name", ["y", "sample_weight", "noise_scale", "time", "groups"])
def test_labels_that_show_a_mismatch_are_refused(table, name):
    bank = bl.OnlinePerGroup()
    given = {each: table[each] for each in table.columns[1:]}
    given[name] = table[name].rename({"r3": "other"})[::-1]
    with pytest.raises(ValueError, match="label"):
        bank.run(table[["x"]], **given)
    assert len(bank) == 0


def test_fit_drift_pairs_by_label(table):
    found, expected = (bl.fit_drift(table[["x"]], y) for y in (table["y"][::-1], table["y"]))
    assert found.noise_variance == expected.noise_variance


@pytest.mark.parametrize("options", [{}, {"grow": True}, {"missing": "skip"}], ids=str)
def test_a_namedtuple_is_read_by_its_names(rng, options):
    AB, BA = namedtuple("AB", "A B"), namedtuple("BA", "B A")
    stream, bank = MODELS["stream"](**options), MODELS["bank"](**options)
    for i, (a, b) in enumerate(rng.normal(size=(20, 2))):
        row = BA(B=b, A=a) if i % 2 else AB(A=a, B=b)
        stream.update(row, a + 10 * b)
        bank.update(row, a + 10 * b, group=0)
    close([stream.coef_, bank.coef_[0]], [[1, 10]] * 2)
    close(stream.predict([BA(B=1, A=2)]), [12])


def counts(bank):
    return dict(zip(bank.keys_.tolist(), bank.n_samples_.tolist(), strict=True))


def by_update(bank, keys):
    for key in keys:
        bank.update([1.0], 1.0, group=key)


def by_run(bank, keys):
    bank.run(np.ones((len(keys), 1)), np.ones(len(keys)), groups=np.array(keys, dtype=object))


DAY, NOON = datetime.date(2030, 1, 1), datetime.datetime(2030, 1, 1, 12)


@pytest.mark.parametrize("feed", [by_update, by_run])
@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        (["York", "Bath"], ["York ", " York", "York"], {"Bath": 1, "York": 4}),
        (["York ", "York"], ["York"], {"York": 3}),
        ([97, 5], ["097", "97", " 97"], {5: 1, 97: 4}),
        (["097", "5"], [97, 5, 6], {"097": 2, "5": 2, "6": 1}),
        (["007", "07"], ["7", "07"], {"007": 1, "07": 2, "7": 1}),
        (["7"], ["007"], {"007": 1, "7": 1}),
        ([DAY], ["2030-01-01", "2030-01-01 00:00"], {DAY: 3}),
        (["2030-01-01 12:00:00"], [NOON], {"2030-01-01 12:00:00": 2}),
    ],
)
def test_a_key_is_the_same_one_however_it_arrives(feed, first, later, expected):
    bank = bl.OnlinePerGroup()
    feed(bank, first)
    bank = pickle.loads(pickle.dumps(bank))
    feed(bank, later)
    assert counts(bank) == expected
    assert all(key in bank for key in first + later)


def test_a_number_that_may_be_either_of_two_codes_is_refused():
    bank = bl.OnlinePerGroup(keys=["007", "07"])
    with pytest.raises(ValueError, match=r"may be '0+7' or '0+7'"):
        bank.update([1.0], 1.0, group=7)


def test_a_saved_key_with_spaces_is_still_found():
    bank = bl.OnlinePerGroup()
    by_run(bank, ["York"])
    state = bank.__getstate__()
    state["state"]["keys"]["levels"] = [["York "]]
    bank.__setstate__(state)
    by_run(bank, ["York ", "York"])
    by_update(bank, ["York ", "York"])
    assert counts(bank) == {"York ": 5}


def test_the_fields_of_a_key_are_matched_by_name():
    bank = bl.OnlinePerGroup()
    bank.run(pd.DataFrame({"a": [1, 2], "b": [2, 1], "x": 1.0}), [1.0, 1.0], groups=["a", "b"])
    bank.update({"x": 1.0}, 1.0, group=namedtuple("Key", "b a")(b=2, a=1))
    assert counts(bank) == {(1, 2): 2, (2, 1): 1}


def test_keys_keep_their_nanoseconds():
    bank = bl.OnlinePerGroup()
    bank.run(np.ones((3, 1)), np.ones(3), groups=TIMES[:3])
    bank = pickle.loads(pickle.dumps(bank))
    by_update(bank, [pd.Timestamp(TIMES[1]), TIMES[2], TIMES[2], TIMES[3]])
    assert bank.n_samples_.tolist() == [1, 2, 3, 1]
    assert list(bank.keys_) == list(TIMES[:4])


ROUTES = {
    "pandas": lambda frame: frame,
    "zoned": lambda frame: frame.assign(time=frame["time"].dt.tz_localize("UTC")),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dicts": lambda frame: frame.to_dict("records"),
    "columns": lambda frame: {name: column.to_numpy() for name, column in frame.items()},
    "structured": lambda frame: frame.to_records(index=False),
    "text": lambda frame: frame.assign(time=np.datetime_as_string(TIMES)),
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_times_keep_their_nanoseconds(table, route):
    stream = bl.OnlineRegression(window=10 * NANOSECOND)
    stream.run(route(table[["x", "time"]]), table["y"].to_numpy(), time="time")
    assert stream.n_samples_ == 10


@pytest.mark.parametrize("form", [pd.Timestamp, np.datetime64, str])
def test_one_time_keeps_its_nanoseconds(form):
    stream = bl.OnlineRegression(window=10 * NANOSECOND, grow=True)
    for i, time in enumerate(TIMES):
        stream.update({f"x{i // 20}": float(i)}, 1.0, time=form(time))
    assert stream.n_samples_ == 10


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_source_keeps_its_nanoseconds(table, tmp_path, suffix):
    getattr(table, f"to_{suffix}")(path := tmp_path / f"rows.{suffix}", index=False)
    stream = bl.fit("y ~ x", path, bl.OnlineRegression(window=10 * NANOSECOND), time="time")
    assert stream.n_samples_ == 10


def test_conformal_ends_wait_to_the_nanosecond(table):
    by_time, by_rows = MODELS["conformal"](), MODELS["conformal"]()
    expected = by_rows.run(table[["x"]], table["y"], delay=2).upper
    options = {"time": "time", "delay": 3 * NANOSECOND}
    first = by_time.run(table[["x", "time"]][:30], table["y"][:30], **options).upper
    by_time = pickle.loads(pickle.dumps(by_time))
    rest = by_time.run(table[["x", "time"]][30:], table["y"][30:], **options).upper
    np.testing.assert_array_equal(np.r_[first, rest], expected)


@pytest.mark.parametrize("kind", MODELS)
def test_drop_and_skip_mean_the_same(table, kind):
    X, y = table[["x"]].mask(table["x"] > 1), table["y"].mask(table["x"] < -1)
    given = {"groups": table["groups"]} if "bank" in kind else {}
    dropped, skipped = (MODELS[kind](missing=word).run(X, y, **given) for word in ("drop", "skip"))
    np.testing.assert_array_equal(ends(dropped), ends(skipped))
    assert np.isnan(dropped.mean).tolist() == (table["x"] > 1).tolist()


@pytest.mark.parametrize("options", [{}, {"grow": True}, {"formula": "y ~ d + size"}], ids=str)
def test_text_means_what_it_does_in_a_file(options):
    rows = [{"d": f"2020-03-{1 + i:02}", "size": f"{i * i} kg"} for i in range(20)]
    stream = bl.OnlineRegression(**options)
    stream.run(rows, [2.0 * i + i * i for i in range(20)])
    close(stream.coef_, [2, 1])
    close(stream.update({"d": "2020-03-31", "size": "3 kg"}, 63.0)[0], 63)
    with pytest.raises(ValueError, match="kg"):
        stream.predict({"d": "2020-03-31", "size": "3 g"})


def test_a_stream_of_a_file_remembers_how_it_was_read(tmp_path):
    (path := tmp_path / "rows.csv").write_text(
        "x;y\n-999;0\n" + "".join(f"{x},5;{2 * x + 1}\n" for x in range(20))
    )
    options = {"decimal": ",", "missing_values": ["-999"], "missing": "drop"}
    streams = [
        bl.fit("y ~ x", path, bl.OnlineRegression(), **options),
        bl.OnlineRegression.from_posterior(
            bl.BayesianRegression(prior_precision=0).fit_source(path, "y", **options).posterior_,
            missing="skip",
        ),
    ]
    for stream in pickle.loads(pickle.dumps(streams)):
        close(stream.predict({"x": "2.500"}), [5000])
        assert np.isnan(stream.update({"x": -999}, 1.0)[0])
        assert stream.n_samples_ == 20


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 1.0}, {"drift": 0.1, "noise_variance": 1.0}], ids=str
)
def test_an_empty_dict_is_a_row_of_zeros_from_the_first(rng, options):
    rows = [{}, {}, {}, *({"a": a, "b": b} for a, b in rng.normal(size=(30, 2))), {}]
    y = rng.normal(size=len(rows))
    expected = bl.OnlineRegression(**options).run([{"a": 0, "b": 0} | row for row in rows], y)
    stream, bank = MODELS["stream"](grow=True, **options), MODELS["bank"](grow=True, **options)
    found = [stream.update(row, label)[0] for row, label in zip(rows, y, strict=True)]
    close(found, expected.mean, 1e-6)
    for row, label in zip(rows, y, strict=True):
        bank = pickle.loads(pickle.dumps(bank))
        bank.update(row, label, group=1)
    close(bank.coef_[0], stream.coef_)
    assert stream.coef_names_.tolist() == ["a", "b"]
