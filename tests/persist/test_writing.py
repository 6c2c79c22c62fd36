"""A write that fails names its file, and one that is stopped leaves nothing behind."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import bayeslin as bl

pytestmark = pytest.mark.skipif(os.name != "posix", reason="POSIX signals and limits")
ROWS = "1,2\n2,5\n4,7\n" * 100
FILES = ["data.csv", "model.npz"]
FIT, PREDICT = "fit data.csv --target y", "predict model.npz data.csv"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("x,y\n" + ROWS)
    bl.save(bl.LeastSquares().fit_source("data.csv", "y"), "model.npz")


def python(code, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([sys.executable, "-B", "-c", code], timeout=120, **options)


def with_small_files(command, **options):
    code = f"""if True:
        import resource, sys
        from bayeslin._cli import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
        sys.exit(main({command.split()}))
    """
    done = python(code, **options)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("command", "output"), [(FIT, "model.npz"), (PREDICT, "out.csv"), (PREDICT, "out.parquet")]
)
def test_a_full_disk_names_the_output(command, output):
    before = Path("model.npz").read_bytes()
    found = with_small_files(f"{command} -o {output}")
    assert found == (1, f"bayeslin: error: File too large: {output}\n")
    assert (sorted(os.listdir()), Path("model.npz").read_bytes()) == (FILES, before)


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("command", [FIT, PREDICT])
def test_a_full_standard_output_is_named(command, unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    with open("out", "w") as out:
        found = with_small_files(command, stdout=out)
    assert found == (1, "bayeslin: error: File too large: standard output\n")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_in_a_save_leaves_no_file_and_stops_the_process(name):
    code = f"""if True:
        import os, signal, bayeslin as bl
        signal.signal(signal.{name}, signal.SIG_DFL)
        os.fsync = lambda _: signal.raise_signal(signal.{name})
        bl.save(bl.Ridge(), "model.npz")
    """
    assert python(code).returncode == -getattr(signal, name)
    assert sorted(os.listdir()) == FILES
    assert type(bl.load("model.npz")) is bl.LeastSquares


@pytest.mark.parametrize("command", [FIT, PREDICT])
def test_sigterm_stops_a_command_that_waits_for_rows(command):
    os.mkfifo("rows")
    words = [sys.executable, "-m", "bayeslin", *command.replace("data.csv", "rows").split()]
    with subprocess.Popen([*words, "-o", "out.csv"]) as process, open("rows", "w") as rows:
        print("x,y\n" + ROWS * 2000, end="", file=rows, flush=True)
        time.sleep(0.3)
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    assert sorted(os.listdir()) == [*FILES, "rows"]


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, lambda *_: None])
def test_a_save_leaves_the_handlers_as_they_were(handler, monkeypatch):
    before, during = signal.signal(signal.SIGTERM, handler), []
    monkeypatch.setattr(os, "fsync", lambda _: during.append(signal.getsignal(signal.SIGTERM)))
    try:
        bl.save(bl.Ridge(), "model.npz")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(bl.save, bl.Lasso(), "model.npz").result()
    finally:
        after = signal.signal(signal.SIGTERM, before)
    assert after is handler
    assert (during[0] is handler) == (handler != signal.SIG_DFL)
    assert type(bl.load("model.npz")) is bl.Lasso
