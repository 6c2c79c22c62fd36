"""A command destroys no data, writes no formula, and reads new rows as the fit's were read."""

import io
from pathlib import Path

import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin._cli import main

ROWS = "x,y\n0,1.1\n1,2.9\n2,5.2\n4,8.8\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        found = main(command.split())
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else out

    Path("jan.csv").write_text(ROWS)
    run("fit jan.csv --target y -o model")
    return run


def other_files():
    Path("feb.csv").write_text(ROWS)
    Path("means.csv").write_text("id,mean,lower,upper\n1,2,1,3\n")
    Path("image.txt").write_bytes(b"\x89PNG\xff\n")
    pd.DataFrame({"mean": [1.0], "lower": [0], "upper": [2]}).to_parquet("feb.parquet")
    stream = bl.OnlineRegression()
    stream.update([1.0], 2.0)
    bl.save(stream, "stream")
    bl.save(bl.scan("jan.csv", "y"), "moments")
    return ["feb.csv", "means.csv", "image.txt", "feb.parquet", "stream", "moments"]


@pytest.mark.parametrize("command", ["fit jan.csv --target y", "predict model jan.csv"])
def test_only_force_replaces_what_the_command_did_not_write(run, command):
    run("predict model jan.csv -o forecasts.csv")
    run("fit jan.csv --target y -o other")
    for name in [*other_files(), "forecasts.csv" if "fit" in command else "other"]:
        before = Path(name).read_bytes()
        assert f"{name} exists, and is not what this command" in run(f"{command} -o {name}", 1)
        assert Path(name).read_bytes() == before
        run(f"{command} -o {name} --force")
        assert Path(name).read_bytes() != before
    assert "is also an input" in run(f"{command} -o jan.csv --force", 1)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_command_replaces_its_own_output(run, name):
    Path(name).touch()
    run(f"predict model jan.csv -o {name} --keep x")
    run(f"predict model jan.csv -o {name}")
    run("fit jan.csv --target y --model ridge -o model")
    for _ in range(2):
        run(f"predict model jan.csv -o {name} --keep y")
    assert list(getattr(pd, f"read_{name[4:]}")(name)) == ["y", "mean"]


def test_no_cell_is_one_that_a_spreadsheet_runs(run):
    notes = ["=1+1", "-inf", "+x", "@a", "-2", "007"]
    pd.DataFrame({"x": 1, "=note": notes, "z": float("-inf")}).to_parquet("new.parquet")
    out = run("predict model new.parquet --keep =note,z")
    table = pd.read_csv(io.StringIO(out), dtype=str)
    assert table["'=note"].tolist() == ["'=1+1", "'-inf", "'+x", "'@a", "-2", "007"]
    assert table["z"].isna().all()


@pytest.mark.parametrize(
    ("cells", "options", "new", "value"),
    [
        ("0 1 2 4", "--decimal ,", "2.500", 2500),
        ("0,0 1,0 2,0 4,0", "", "2.500", 2500),
        ("0,0 1,0 2,0 4,0", "", "2.5", 2.5),
        ("0kg 1kg 2kg 4kg", "", "3kg", 3),
        ("0kg 1kg 2kg 4kg", "", "3lb", None),
        ("0 1 2 4", "--missing-values=-999", "-999", None),
        ("13/01/1970 14/01/1970 15/01/1970 17/01/1970", "", "01/02/1970", 19),
        ("01/01/1970 02/01/1970 03/01/1970 05/01/1970", "--date-format %d/%m/%Y", "01/02/1970", 31),
    ],
)
def test_predict_reads_text_as_the_fit_did(run, cells, options, new, value):
    rows = "".join(f"{x};{y}\n" for x, y in zip(cells.split(), [1, 3, 5, 9], strict=True))
    Path("old.csv").write_text("x;y\n" + rows)
    Path("new.csv").write_text(f"x;z\n{new};0\n")
    run(f"fit old.csv --target y --model ridge --alpha 0 -o model {options}")
    if value is None:
        assert "at line 2, column 'x'" in run("predict model new.csv", 1)
    else:
        close(float(run("predict model new.csv").split()[-1]), 1 + 2 * value, 1e-9)


def test_predict_remembers_an_encoding_and_a_delimiter(run):
    rows = "town y\nОмск 1\nОмск 1\nТверь 3\nТверь 3\n"
    Path("old.txt").write_bytes(rows.encode("cp1251"))
    Path("new.csv").write_bytes(rows.replace(" ", ",").encode())
    bl.save(bl.Ridge(1e-12).fit_source("old.txt", "y", encoding="cp1251", delimiter=" "), "model")
    for name in ("old.txt", "new.csv"):
        close(list(map(float, run(f"predict model {name}").split()[1:])), [1, 1, 3, 3], 1e-9)


def test_a_messy_file_goes_to_a_forecast_by_imputing(run):
    Path("messy.csv").write_text("x,town,y\n0,a,1\n,b,3\n2,,5\n4,a,9\n3,b,\n1,b,2\n")
    run("fit messy.csv --target y --missing impute -o model")
    found = pd.read_csv(io.StringIO(run("predict model messy.csv")))
    expected = bl.fit("y ~ .", "messy.csv", missing="impute").predict(pd.read_csv("messy.csv"))
    close(found["mean"], expected, 1e-9)
