"""`bayeslin stream --checkpoint` learns each row of a log once, whatever befalls the log."""

import gzip
import io
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin._cli import main

COMMAND = [sys.executable, "-m", "bayeslin", "stream"]
FLAGS = ["--target", "y", "--checkpoint", "state"]
DATA = np.random.default_rng(0).normal(size=(600, 2)).round(6)
LINES = [f"{x},{y}\n" for x, y in DATA]
posix = pytest.mark.skipif(os.name != "posix", reason="POSIX signals and descriptors")


def log(first, end):
    return "x,y\n" + "".join(LINES[first:end])


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stream(capsys, monkeypatch):
    """Run the command on files, or on a pipe that is cut into pieces, and count its forecasts."""

    def run(*words, pipe=None, piece=97, says="", status=0):
        if pipe is not None:
            source = io.BytesIO(pipe.encode())
            monkeypatch.setattr(source, "read1", lambda _: source.read(piece), raising=False)
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(source))
        found = main(["stream", *(["-"] if pipe is not None else []), *words, *FLAGS])
        out, err = capsys.readouterr()
        assert (found, says in err, bool(err)) == (status, True, bool(says)), err
        return max(out.count("\n") - 1, 0)

    return run


def assert_learned(n_rows):
    expected = bl.OnlineRegression()
    expected.run(DATA[:n_rows, :1], DATA[:n_rows, 1])
    found = bl.load("state")
    assert (found.n_samples_, found.coef_.tolist()) == (n_rows, expected.coef_.tolist())


@pytest.mark.parametrize("by_pipe", [False, True])
def test_a_log_may_be_read_when_it_ends_at_any_byte(stream, by_pipe):
    whole, n_forecasts = log(0, 4), 0
    for end in range(len(whole) + 1):
        text = whole[:end]
        Path("log.csv").write_text(text)
        says = "unfinished line" if text and not text.endswith("\n") else ""
        if by_pipe and text.count("\n") > 1 and Path("state").exists() and not says:
            says = "were not learned again"
        source = {"pipe": text} if by_pipe else {}
        n_forecasts += stream(*([] if by_pipe else ["log.csv"]), **source, says=says)
    assert n_forecasts == 4
    assert_learned(4)


def renamed():
    os.rename("log.csv", "log.csv.1")
    return "log.csv.1"


def copied_and_truncated():
    return shutil.copy("log.csv", "old.csv")


def compressed():
    Path("log.csv.1.gz").write_bytes(gzip.compress(Path("log.csv").read_bytes()))
    return "log.csv.1.gz"


@pytest.mark.parametrize("rotate", [renamed, copied_and_truncated, compressed])
def test_a_rotated_log_is_known_by_its_rows(stream, rotate):
    Path("log.csv").write_text(log(0, 100))
    assert stream("log.csv") == 100
    Path("log.csv").write_text(log(0, 130))
    old = rotate()
    Path("log.csv").write_text("")
    assert stream(old, "log.csv") == 30
    Path("log.csv").write_text(log(130, 200))
    assert stream("log.csv", old) == 70
    assert stream(old, "log.csv") == 0
    assert_learned(200)


def test_a_pipe_that_starts_again_is_not_learned_twice(stream):
    assert stream(pipe=log(0, 100)) == 100
    assert stream(pipe=log(0, 100), piece=10**6) == 0
    assert stream(pipe=log(0, 250), piece=31) == 150
    Path("log.csv").write_text(log(0, 300))
    assert stream("log.csv") == 50
    assert stream(pipe=log(300, 400)) == 100  # other rows are new
    assert stream(pipe=log(0, 300)) == 0
    assert_learned(400)


@pytest.mark.parametrize("start", [1, 40])
@pytest.mark.parametrize("name", ["log.csv", "other.csv"])
def test_logs_that_only_start_alike_are_both_learned(stream, name, start):
    for path, lines in ("log.csv", LINES[:50]), (name, LINES[50:120]):
        Path(path).write_text("x,y\n" + "0,0\n" * start + "".join(lines))
        assert stream(path) == start + len(lines)
    assert bl.load("state").n_samples_ == 120 + 2 * start


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.csv", log(0, 60)),
        ("log.csv", log(30, 150)),
        ("log.csv", log(0, 150).replace(LINES[0], "1,1\n")),
        ("log.csv", log(0, 150).replace(LINES[5], "1,1\n")),
        ("copy.csv", log(0, 150).replace(LINES[70], "1,1\n")),
        ("copy.csv", log(0, 70) + "".join(LINES[200:300])),
        ("copy.csv", log(0, 6)),
    ],
    ids=["cut short", "trimmed", "first row", "early row", "edited copy", "regrown", "its start"],
)
def test_a_log_whose_learned_rows_have_changed_is_refused(stream, name, text):
    Path("log.csv").write_text(log(0, 100))
    stream("log.csv")
    before = Path("state").read_bytes()
    Path(name).write_text(text)
    assert stream(name, says="they have changed since", status=1) == 0
    assert Path("state").read_bytes() == before


def test_short_pipes_do_not_pile_up_in_the_checkpoint(stream):
    for row in range(30):
        assert stream(pipe=log(row, row + 1)) == 1
    assert len(bl.load("state")._progress["files"]) == 1
    assert_learned(30)


def test_a_checkpoint_of_format_2_carries_on(stream):
    Path("log.csv").write_text(log(0, 100))
    stream("log.csv")
    model = bl.load("state")
    model._progress["files"] = [file[:4] for file in model._progress["files"]]
    bl.save(model, "state")
    Path("log.csv").write_text(log(0, 150).replace(LINES[70], "1,1\n"))
    stream("log.csv", says="they have changed since", status=1)
    Path("log.csv").write_text(log(0, 150))
    assert stream("log.csv") == 50
    assert_learned(150)


def test_a_log_with_times_is_the_same_in_any_format(stream):
    times = pd.date_range("2031-01-01", periods=len(DATA), freq="37min 1s 123ms")
    frame = pd.DataFrame({"at": times, "x": DATA[:, 0], "y": DATA[:, 1]})
    frame[:100].to_csv("log.csv", index=False)
    frame[:200].to_json("log.jsonl", orient="records", lines=True, date_format="iso")
    frame[:300].astype({"at": "M8[ms]"}).to_parquet("log.parquet")
    for path in ("log.csv", "log.jsonl", "log.parquet"):
        assert stream(path, "--time", "at") == 100


@posix
def test_a_burst_on_a_pipe_that_falls_idle_survives_a_kill(stream):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "-", *FLAGS, "--every", "0.5"], **options) as process:
        for text, n_lines in (log(0, 11), 12), ("".join(LINES[11:511]), 500):
            print(text, end="", file=process.stdin, flush=True)
            assert all(process.stdout.readline() for _ in range(n_lines))
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline and not (
            Path("state").exists() and bl.load("state").n_samples_ == 511
        ):
            time.sleep(0.05)
        process.kill()
    assert_learned(511)
    assert stream(pipe=log(0, 600)) == 89
    assert_learned(600)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads an output that is open for writing")
@pytest.mark.parametrize("left", ["", "101,0.1", "101,0.1,-2,2.3"])
def test_a_restart_leaves_one_table_with_no_half_line(monkeypatch, left):
    def append(n_rows, path, flags=FLAGS):
        Path("log.csv").write_text(log(0, n_rows))
        with open(path, "a") as out:
            monkeypatch.setattr(sys, "stdout", out)
            assert main(["stream", "log.csv", *flags]) == 0
        return Path(path).read_text()

    Path("out.csv").write_text('"row","me')
    Path("out.csv").write_text(append(100, "out.csv") + left)
    whole = append(150, "whole.csv", FLAGS[:2])
    assert append(150, "out.csv") == whole
    assert "-inf" not in whole
    Path("notes.txt").write_text("someone's note")
    assert append(151, "notes.txt").startswith('someone\'s note\n"row"')


def test_keys_of_a_file_stay_apart_whichever_comes_first(stream):
    Path("a.csv").write_text("shop,x,y\n7,1,1\n10,1,1\n")
    stream("a.csv", "--by", "shop")
    assert bl.load("state").keys_.tolist() == [7, 10]
    Path("b.csv").write_text("shop,x,y\n007,2,1\n07,1,1\n 7 ,2,1\n3a,1,1\n")
    stream("b.csv")
    bank = bl.load("state")
    counts = dict(zip(bank.keys_, bank.n_samples_, strict=True))
    assert counts == {"007": 1, "07": 1, "10": 1, "3a": 1, "7": 2}


def test_a_checkpoint_remembers_how_its_table_was_read(stream):
    Path("a.csv").write_text("x;y\n" + "".join(f"{x},5;{2 * x + 1}\n" for x in range(20)))
    stream("a.csv", "--missing-values=-999", "--missing", "drop")
    Path("b.csv").write_text("x;y\n2.500;5000\n-999;1\n")
    assert stream("b.csv", "--missing", "skip") == 2
    model = bl.load("state")
    assert model.n_samples_ == 21
    close(model.predict([{"x": "2.500"}, {"x": "2,5"}]), [5000, 5])
    assert np.isnan([model.update(x, 1.0)[0] for x in ({"x": -999}, np.array([-999.0]))]).all()


def test_times_in_a_file_keep_their_nanoseconds(stream):
    rows = "".join(f"2030-01-01 00:00:00.00100000{k},{k},1\n" for k in range(4))
    Path("a.csv").write_text(f"at,x,y\n{rows}2030-01-01 00:00:00.002000002,9,1\n")
    stream("a.csv", "--time", "at", "--window", "1ms")
    assert bl.load("state").n_samples_ == 2
