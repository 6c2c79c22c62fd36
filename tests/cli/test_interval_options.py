"""Noise scales, noise models, conformal intervals and diagnose, on the command line."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import close, coverage

import bayeslin as bl
from bayeslin._cli import diagnoses, main

FEATURES = ["x", "town"]


@pytest.fixture
def frame(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"x": rng.normal(size=900), "town": list("abc") * 300})
    frame["bar"], frame["day"] = np.exp(frame["x"] / 2), np.arange(900) % 29
    frame["y"] = frame["x"] + np.cos(frame["day"] ** 2) + frame["bar"] * rng.normal(size=900)
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def bayeslin(capsys):
    def output(command, status=0):
        assert main(command.split()) == status, capsys.readouterr().err
        return capsys.readouterr()[status]

    return output


FIT = "fit data.csv --target y --features x,town -o model.npz"


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--noise varying", bl.BayesianRegression(noise="varying")),
        ("--noise student --noise-scale bar", bl.BayesianRegression(noise="student")),
        ("--model least-squares --noise-scale bar", bl.LeastSquares()),
        ("--model ridge --conformal --noise-scale bar", bl.Conformal(bl.Ridge())),
        ("--model lasso --alpha 0.01 --conformal", bl.Conformal(bl.Lasso(0.01))),
    ],
)
def test_the_commands_give_what_the_library_gives(frame, bayeslin, options, model):
    scales = {"noise_scale": frame["bar"]} if "bar" in options else {}
    flag = " --noise-scale bar" * bool(scales)
    model.fit(frame[FEATURES], frame["y"], **scales)
    assert bayeslin(f"{FIT} {options}").split("\n")[2:] == f"{model.summary()}\n".split("\n")[2:]
    bounds = model.predict_interval(frame, 0.8, **scales)
    found = pd.read_csv(io.StringIO(bayeslin(f"predict model.npz data.csv --level 0.8{flag}")))
    close(found[["lower", "upper"]].T, bounds, 1e-6)
    scores = bayeslin(f"score model.npz data.csv --level 0.8{flag}")
    close(float(scores.split()[-1]), coverage(bounds, frame["y"]), 1e-3)
    report = bl.diagnose(model, frame, frame["y"], "day", **scales)
    assert "group-correlation" in str(report)
    assert bayeslin(f"diagnose model.npz data.csv --groups day{flag}") == f"{report}\n"


def test_gaps_new_levels_and_long_files(frame, bayeslin, monkeypatch):
    bayeslin(f"{FIT} --conformal --noise-scale bar")
    frame.loc[3, "bar"], frame.loc[5, "town"] = np.nan, "new"
    frame.to_csv("new.csv", index=False)
    rest = "--noise-scale bar --unseen average"
    text = bayeslin(f"predict model.npz new.csv {rest} --missing blank")
    upper = pd.read_csv(io.StringIO(text))["upper"]
    assert np.flatnonzero(~np.isfinite(upper)).tolist() == [3]
    monkeypatch.setattr(diagnoses, "_MOST_ROWS", 100)
    text = bayeslin(f"diagnose model.npz new.csv data.csv {rest} --missing drop")
    assert all(part in text for part in ("899 rows", "Only the first", "Dropped 1 row"))


def test_misuse(frame, bayeslin):
    assert "does not apply" in bayeslin(f"{FIT} --model lasso --noise-scale bar", 1)
    assert "does not apply" in bayeslin(f"{FIT} --model ridge --noise student", 1)
    bayeslin(f"{FIT} --noise-scale bar")
    assert "Pass --noise-scale" in bayeslin("predict model.npz data.csv", 1)
    for command in (FIT, "predict model.npz data.csv"):
        error = bayeslin(f"{command} --noise-scale day", 1)
        assert "noise scale 0 at line 2, column 'day'" in error
