"""`bayeslin stream`."""

import io
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import close
from pyarrow import csv

import bayeslin as bl
from bayeslin._cli import main

COMMAND = [sys.executable, "-m", "bayeslin", "stream"]
DAY = np.timedelta64(1, "D")


@pytest.fixture
def table(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    n = 300
    frame = pd.DataFrame(
        {
            "at": pd.date_range("2031-01-01", periods=n, freq="37min"),
            "shop": rng.choice(["north", "=south"], n),
            "x": rng.normal(size=n).round(3),
            "town": np.r_[["a"] * 100, rng.choice(list("abc"), n - 100)],
            "y": rng.normal(size=n).round(3),
        }
    )
    frame.to_csv("rows.csv", index=False)
    return frame


@pytest.fixture
def stream(capsys):
    def run(arguments, error=None):
        status = main(["stream", *arguments.split()])
        out, err = capsys.readouterr()
        assert status == bool(error), err
        assert error in err if error else not err
        if not out:
            return None
        table = csv.read_csv(io.BytesIO(out.encode())).to_pandas()
        return table.assign(
            lower=table["lower"].astype(float).mask(table["upper"] == np.inf, -np.inf)
        )

    return run


@pytest.mark.parametrize(
    ("flags", "options", "given"),
    [
        ("--half-life auto", {"half_life": "auto"}, {}),
        (
            "--half-life 1.5d --delay 2h --by shop",
            {"half_life": np.timedelta64(36, "h")},
            {"delay": np.timedelta64(2, "h"), "groups": "shop"},
        ),
        ("--window 50 --alpha 2 --delay 3", {"window": 50, "alpha": 2.0}, {"delay": 3}),
        ("--drift 0.01 --noise-variance 2", {"drift": 0.01, "noise_variance": 2.0}, {}),
        ("--drift auto --no-intercept", {"drift": "auto", "fit_intercept": False}, {}),
    ],
)
def test_a_file_that_grows_is_carried_on_as_the_library_would(table, stream, flags, options, given):
    model = bl.OnlineRegression(grow=True, **options)
    model = bl.OnlinePerGroup(model) if "groups" in given else model
    expected = model.run(table.drop(columns="y"), table["y"], time="at", **given)
    table[:70].to_csv("log.csv", index=False)
    first = stream(f"log.csv --target y --time at --grow --checkpoint state {flags}")
    table.to_csv("log.csv", index=False)
    found = pd.concat([first, stream(f"log.csv --checkpoint state {flags}")])
    assert found["row"].tolist() == list(range(1, 301))
    np.testing.assert_array_equal(
        found[["mean", "lower", "upper"]].T, [expected.mean, *expected.interval()]
    )
    assert stream("./log.csv --checkpoint state") is None
    assert np.array_equal(bl.load("state").coef_, model.coef_)


def test_several_files_gaps_and_kept_columns(table, stream, capsys):
    table.loc[5, "x"] = table.loc[6, "y"] = np.nan
    table[:100].to_csv("a.csv", index=False)
    table[100:].to_parquet("b.parquet")
    flags = "--target y --features x --keep shop --checkpoint state"
    stream(f"a.csv {flags}", "a.csv has a missing value at line 7, column 'x'")
    found = stream(f"a.csv {flags} --missing skip")
    assert found["mean"].isna().tolist() == [row == 5 for row in range(100)]
    assert set(found["shop"]) == {"north", "'=south"}
    assert len(stream(f"a.csv b.parquet {flags}")) == 200
    close(
        bl.load("state").coef_, bl.LeastSquares(missing="drop").fit(table[["x"]], table["y"]).coef_
    )
    assert main(["summary", "state"]) == 0
    assert "Online regression" in capsys.readouterr().out


def test_refusals_name_the_cause_and_keep_the_checkpoint(table, stream, tmp_path):
    stream("rows.csv --target y --time at --half-life 1d --checkpoint state")
    before = (tmp_path / "state").read_bytes()
    table[1:].to_csv("again.csv", index=False)
    stream("again.csv --checkpoint state", "time runs backwards at line 2 of again.csv")
    stream("rows.csv --checkpoint state --half-life 2d", "made with another --half-life")
    stream("rows.csv --checkpoint state --window 5", "made with another --window")
    stream("rows.csv --checkpoint state --target x", "made with another --target")
    stream("rows.csv --target y --half-life soon", "such as 90s")
    stream("rows.csv --target y --half-life 1d", "Pass --time")
    stream("rows.csv --target y --drift 1", "--drift needs --noise-variance")
    stream("rows.csv --target y --by shop --max-keys 1", "raise --max-keys")
    stream("rows.csv", "--target is needed")
    stream("rows.csv --target y --checkpoint rows.csv", "rows.csv")
    for changed in (table[:200], table.assign(y=table["y"].where(table.index != 150, 9.0))):
        changed.to_csv("rows.csv", index=False)
        stream("rows.csv --checkpoint state", "they have changed since")
    assert (tmp_path / "state").read_bytes() == before
    table.assign(at=table["at"] + 30 * DAY).to_csv("rows.csv", index=False)  # the log was rotated
    assert len(stream("rows.csv --checkpoint state")) == 300


def test_a_pipe_may_be_cut_anywhere(table, stream, monkeypatch, rng):
    table["shop"] = table["shop"].replace("north", 'the "old"\nmill')
    table.to_csv("rows.csv", index=False)
    source = io.BytesIO(table.to_csv(index=False).encode().rstrip())
    monkeypatch.setattr(source, "read1", lambda _: source.read(rng.integers(1, 400)), raising=False)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(source))
    flags = "--target y --time at --grow --window 2d"
    pd.testing.assert_frame_equal(
        stream(f"- {flags}"), stream(f"rows.csv {flags}"), check_exact=True
    )


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGTERM")
def test_a_pipes_row_is_answered_before_the_next_and_kept_on_a_stop(table):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    arguments = ["-", "--target", "y", "--checkpoint", "state", "--every", "1000"]
    with subprocess.Popen([*COMMAND, *arguments], **options) as process:
        print("x,y\n0,1", file=process.stdin, flush=True)
        assert process.stdout.readline().strip() == '"row","mean","lower","upper"'
        process.stdout.readline()
        for x in range(1, 5):
            print(f"{x},{1 + 2 * x}", file=process.stdin, flush=True)
            line = process.stdout.readline()
        assert float(line.split(",")[1]) == pytest.approx(9)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 130
    assert bl.load("state").n_samples_ == 5


def test_a_kill_at_any_moment_loses_no_checkpoint_and_learns_no_row_twice(table, stream, tmp_path):
    (tmp_path / "parts").mkdir()
    for number in range(15):
        table[20 * number : 20 * number + 20].to_csv(f"parts/{number:02}.csv", index=False)
    flags = "parts --target y --features x --half-life 40 --every 0 --checkpoint"
    counts = []
    for lines in (45, 61):
        with subprocess.Popen(
            [*COMMAND, *flags.split(), "killed"], stdout=subprocess.PIPE
        ) as process:
            for _ in range(lines):
                process.stdout.readline()
            process.kill()
        counts.append(bl.load("killed")._progress["rows"])
    assert 0 < counts[0] < 300
    stream(f"{flags} killed")
    stream(f"{flags} whole")
    assert (tmp_path / "killed").read_bytes() == (tmp_path / "whole").read_bytes()


def test_identifiers_totals_and_copies_are_refused(table, stream):
    table.assign(email=[f"p{i}@example.org" for i in range(300)]).to_csv("people.csv", index=False)
    stream("people.csv --target y", "'email' hardly repeats")
    stream("people.csv --target y --grow", "'email' hardly repeats")
    assert len(stream("people.csv --target y --features email")) == 300
    assert len(stream("people.csv --target y --keep email")) == 300
    assert len(stream("people.csv --target y --categorical email --grow")) == 300
    stream("rows.csv people.csv --target y --features x", "have the same rows")
    sums = table[["x", "y"]].abs()
    pd.concat([sums, sums.sum().to_frame().T]).to_csv("sums.csv", index=False)
    stream("sums.csv --target y", "holds the totals")
