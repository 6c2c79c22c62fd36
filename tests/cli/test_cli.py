"""The command line gives what the library gives."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import close, parameters

import bayeslin as bl
from bayeslin._cli import main
from bayeslin._io import lines


@pytest.fixture(autouse=True)
def frame(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lines, "HEAD_BYTES", 2000)
    monkeypatch.setattr(lines, "PASSAGE_BYTES", 4000)
    frame = pd.DataFrame(rng.normal(size=(150, 3)), columns=["x", "z", "y"])
    frame["town"] = rng.choice(["a", "b"], 150)
    frame["y"] += 2 * frame["x"] + (frame["town"] == "a")
    frame.to_csv("data.csv", index=False)
    bl.save(bl.BayesianRegression().fit(frame.drop(columns="y"), frame["y"]), "model.npz")
    return frame


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        try:
            found = main(command.split())
        except SystemExit as error:
            found = error.code
        out, err = capsys.readouterr()
        assert found == status, err
        assert status == 0 or len(err.splitlines()) == 1
        return err if status else out

    return run


def table(text):
    return pd.read_csv(io.StringIO(text), skip_blank_lines=False)


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("", bl.BayesianRegression()),
        ("--prior-precision 2 --noise-variance 3", bl.BayesianRegression(2, 3)),
        ("--model least-squares --precise", bl.LeastSquares()),
        ("--model ridge --alpha 5 --no-intercept", bl.Ridge(5, fit_intercept=False)),
        ("--model lasso --alpha 0.1 --standardize", bl.Lasso(0.1, standardize=True)),
        ("--model elastic-net --alpha 0.1 --l1-ratio 0.2", bl.ElasticNet(0.1, l1_ratio=0.2)),
    ],
)
def test_fit_and_predict(run, frame, options, model):
    printed = run(f"fit data.csv --target y -o fitted {options}")
    model.fit(frame.drop(columns="y"), frame["y"])
    close(parameters(bl.load("fitted")), parameters(model), 1e-8)
    assert " of y\nn 150, " in printed
    assert f"{model.coef_[0]:.6g}" in printed
    predicted = table(run("predict fitted data.csv --level 0.5"))
    close(predicted["mean"], model.predict(frame), 1e-8)
    if hasattr(model, "predict_interval"):
        close(predicted[["lower", "upper"]].T, model.predict_interval(frame, 0.5), 1e-8)
    else:
        assert list(predicted) == ["mean"]


def test_lasso_chooses_its_penalty_on_folds(run, frame):
    printed = run("fit data.csv --target y --model lasso")
    assert f"alpha {bl.LassoCV().fit_moments(bl.scan_folds(frame, 'y', 5)).alpha_:.6g}" in printed


def test_several_targets_to_parquet(run, frame):
    frame.to_parquet("data.parquet")
    run("fit data.parquet --target y,z --features town --features x -o two")
    run("predict two data.parquet --keep town,y -o out.parquet")
    out, model = pd.read_parquet("out.parquet"), bl.load("two")
    close(out[["y_mean", "z_mean"]], model.predict(frame))
    close(out[["y_upper", "z_upper"]], model.predict_interval(frame)[1])
    assert out[["town", "y"]].equals(frame[["town", "y"]])


def test_gaps(run, frame):
    frame.loc[120, "x"] = None
    frame.to_csv("gaps.csv")
    assert "Dropped 1 row with" in run("fit gaps.csv --target y --missing drop")
    assert "line 122, column 'x'" in run("predict model.npz gaps.csv", 1)
    means = table(run("predict model.npz gaps.csv --missing blank"))["mean"]
    assert np.flatnonzero(means.isna()).tolist() == [120]
    close(means.dropna(), bl.load("model.npz").predict(frame.dropna()))


def test_other_saved_models_predict(run, frame):
    X, online = frame[["x", "z"]], bl.OnlineRegression()
    X.to_csv("X.csv")
    online.run(X, frame["y"])
    for model in (online, online.posterior_, bl.Ridge().fit(X.to_numpy(), frame["y"])):
        bl.save(model, "other")
        close(table(run("predict other X.csv"))["mean"], model.predict(X))
    bl.save(bl.scan(frame, "y"), "other")
    assert "not a fitted model" in run("predict other X.csv", 1)


def test_no_rows_give_just_a_header(run, frame):
    frame[:0].to_csv("empty.csv")
    assert run("predict model.npz empty.csv --keep town") == '"town","mean","lower","upper"\n'
    assert "no rows to fit" in run("fit empty.csv --target y", 1)


@pytest.mark.parametrize("name", ["notes.csv", "notes.parquet"])
def test_text_never_becomes_a_formula(run, frame, name):
    notes = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "-2.5", "007", 'a,"b"']
    frame = frame[:8].assign(**{"=note": notes})
    frame.to_csv(name) if name.endswith("csv") else frame.to_parquet(name)
    out = table(run(f"predict model.npz {name} --keep =note"))
    assert out["'=note"].tolist() == ["'" + note for note in notes[:5]] + notes[5:]


def test_a_failure_leaves_the_output_as_it_was(run, frame):
    frame.loc[149, "town"] = "z"
    frame.to_csv("late.csv")
    Path("out.csv").write_text("before")
    files = sorted(os.listdir())
    error = run("predict model.npz late.csv -o out.csv --force", 1)
    assert "late.csv has the level 'z' at line 151, column 'town'" in error
    run("fit late.csv --target town -o out.csv --force", 1)
    assert (Path("out.csv").read_text(), sorted(os.listdir())) == ("before", files)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("fit data.csv", 2, "--target --formula is required"),
        ("fit none.csv --target y", 1, "No such file: none.csv"),
        ("fit data.csv --target towns", 1, "Did you mean 'town'?"),
        ("fit data.csv --target y --alpha 1", 1, "--alpha does not apply to --model bayesian"),
        ("fit data.csv --target y --max-levels 1", 1, "raise --max-levels"),
        ("fit data.csv --target y --level 90", 1, "--level must be less than 1"),
        ("fit data.csv --target y -o data.csv", 1, "is also an input"),
        ("fit data.csv --target y -o no/model", 1, "no/model"),
        ("predict data.csv data.csv", 1, "data.csv"),
        ("predict model.npz data.csv -o out.xlsx", 1, "must be a .csv or .parquet file"),
        ("predict model.npz data.csv --keep mean", 1, "a prediction has that name"),
    ],
)
def test_errors_are_one_line(run, command, status, message):
    assert message in run(command, status)


def test_advice_names_the_flag_that_works(run):
    Path("odd.csv").write_text("day;x;y\n03/04/2025;1,234;1\n04/04/2025;2;3\n05/04/2025;7;4\n")
    command = "fit odd.csv --target y --model ridge"
    assert "Set --date-format to '%d/%m/%Y'" in run(command, 1)
    assert "Set --decimal" in run(command + " --date-format %d/%m/%Y", 1)
    assert "n 3," in run(command + " --date-format %d/%m/%Y --decimal ,")


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdin")
def test_the_module_runs_in_a_pipeline(frame):
    command = [sys.executable, "-m", "bayeslin", "predict", "model.npz", "/dev/stdin"]
    done = subprocess.run(command, input=frame.to_csv(), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    close(table(done.stdout)["mean"], bl.load("model.npz").predict(frame))


def scores(text):
    headers, values = text.splitlines()[2:4]
    return dict(
        zip(re.split(r"\s{2,}", headers.strip()), map(float, values.split()[1:]), strict=True)
    )


def test_score_equals_the_library(run, frame, rng):
    model = bl.load("model.npz")
    frame["w"] = rng.integers(0, 3, 150)
    frame.loc[[3, 100], "y"], frame.loc[7, "x"] = np.nan, np.nan
    frame.rename(columns={"y": "truth"}).to_csv("test.csv", index=False)
    assert "no column 'y'" in run("score model.npz test.csv", 1)
    assert 'set --missing to "drop"' in run("score model.npz test.csv --target truth", 1)
    text = run("score model.npz test.csv --target truth --weight w --missing drop --level 0.5")
    rows = frame.dropna()
    f, y, w = model.forecast(rows, 0.5), rows["y"], rows["w"]
    errors = [(y - f.mean) ** 2, abs(y - f.mean), y - f.mean, (f.lower <= y) & (y <= f.upper)]
    mse, *rest = np.average(errors, axis=1, weights=w)
    assert list(scores(text)) == ["R²", "RMSE", "MAE", "mean error", "inside 50%"]
    close(list(scores(text).values()), [model.score(rows, y, w), mse**0.5, *rest], 1e-5)
    assert "Dropped 3 rows" in text


def test_score_takes_a_point_estimate_of_an_array(run, frame):
    model = bl.Ridge().fit(frame[["x", "z"]].to_numpy(), frame["y"].to_numpy())
    bl.save(model, "ridge.npz")
    frame[["x", "y", "z"]].to_csv("test.csv", index=False)
    assert "--target must name" in run("score ridge.npz test.csv", 1)
    found = scores(run("score ridge.npz test.csv --target y"))
    close(found["R²"], model.score(frame[["x", "z"]].to_numpy(), frame["y"]), 1e-5)


@pytest.mark.parametrize("model", ["bayesian", "least-squares", "ridge", "lasso"])
def test_summary_repeats_what_fit_printed(run, model):
    printed = run(f"fit data.csv --target y --model {model} --level 0.8 -o m.npz")
    assert run("summary m.npz --level 0.8") == printed
    summary = bl.load("m.npz").summary()
    assert run("summary m.npz --format markdown") == summary.to_markdown()
    close(table(run("summary m.npz --format csv"))["coef"], summary.to_frame()["coef"])


def test_levels_and_the_intercepts_prior(run, frame):
    run("fit data.csv --target y --levels town=b,c,a --intercept-prior -2 0.01 -o m.npz")
    model = bl.BayesianRegression(intercept_prior=(-2, 0.01), levels={"town": list("bca")})
    close(
        parameters(bl.load("m.npz")),
        parameters(model.fit(frame.drop(columns="y"), frame["y"])),
        1e-8,
    )
    assert "as in town=a,b" in run("fit data.csv --target y --levels town", 1)
    assert "--intercept-prior needs" in run(
        "fit data.csv --target y --intercept-prior 0 1 --no-intercept", 1
    )


def test_a_new_level_follows_the_model_or_the_option(run, frame):
    frame.loc[120, "town"] = "new"
    frame.to_csv("new.csv", index=False)
    assert 'set --unseen to "average"' in run("predict model.npz new.csv", 1)
    expected = bl.load("model.npz").set_params(unseen="average").forecast(frame).upper
    close(table(run("predict model.npz new.csv --unseen average"))["upper"], expected)
    run("fit data.csv --target y --unseen average -o m.npz")
    close(table(run("predict m.npz new.csv"))["upper"], expected, 1e-9)
    assert "line 122" in run("score m.npz new.csv --unseen raise", 1)


@pytest.mark.parametrize(
    ("options", "model", "arguments"),
    [
        ("--by town", bl.PerGroup(bl.BayesianRegression()), {"groups": "town"}),
        ("--by shop --model ridge", bl.PerGroup(bl.Ridge()), {"groups": "shop"}),
        ("--model bayesian --covariance HC1", bl.BayesianRegression(covariance="HC1"), {}),
        (
            "--absorb town:shop --cluster shop --prior-precision 2 --prior-mean 1",
            bl.BayesianRegression(2.0, prior_mean=1.0),
            {"absorb": [("town", "shop")], "cluster": "shop"},
        ),
        (
            "--groups shop --noise student --prior-precision 2 --intercept-prior 0 9",
            bl.HierarchicalRegression(noise="student", prior_precision=2.0, intercept_prior=(0, 9)),
            {"groups": "shop"},
        ),
        (
            "--groups shop --noise-scale bar --noise-variance 1",
            bl.HierarchicalRegression(noise_variance=1.0),
            {"groups": "shop", "noise_scale": "bar"},
        ),
        ("--covariance HAC --lags 3", bl.LeastSquares(covariance="HAC", lags=3), {}),
        (
            "--absorb town,shop --cluster shop",
            bl.LeastSquares(),
            {"absorb": ["town", "shop"], "cluster": "shop"},
        ),
    ],
)
def test_groups_apart_absorbed_and_clustered(run, frame, options, model, arguments):
    frame = frame.assign(shop=np.arange(150) % 7, bar=1 + np.arange(150) % 3)
    frame.to_csv("shops.csv", index=False)
    model.fit(frame.drop(columns="y"), frame["y"], **arguments)
    printed = run(f"fit shops.csv --target y {options} -o fit.npz")
    assert printed.strip() == model.summary().to_string()
    scale = arguments.get("noise_scale")
    data = "shops.csv --noise-scale bar" if scale else "shops.csv"
    predicted = table(run(f"predict fit.npz {data}"))
    close(predicted["mean"], model.predict(frame))
    if "ridge" not in options:
        close(predicted["upper"], model.predict_interval(frame, noise_scale=scale)[1])
    assert f"{model.score(frame, frame['y']):.6g}" in run(f"score fit.npz {data}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--absorb town --model ridge", "--absorb does not apply to --model ridge"),
        ("--by town --cluster town", "--cluster cannot be combined with --by"),
        ("--by town --model lasso", "--by needs --alpha"),
        ("--model least-squares --lags 2", "--lags needs --covariance"),
    ],
)
def test_options_for_groups_that_do_not_go_together(run, options, message):
    assert message in run(f"fit data.csv --target y {options}", 1)


def test_a_model_that_imputes_forecasts_every_row(run, frame):
    messy = frame.assign(x=frame.x.mask(frame.index % 7 == 0), y=frame.y.mask(frame.index < 2))
    messy["mail"] = [f"person{i}@example.com" for i in range(150)]
    messy.to_csv("messy.csv", index=False)
    summary = run("fit messy.csv --target y --missing impute -o filled.npz")
    assert "Dropped 2 rows" in summary
    assert re.search("Left out: mail", summary)
    messy.loc[5, "town"] = "new"
    messy.to_csv("new.csv", index=False)
    found = pd.read_csv(io.StringIO(run("predict filled.npz new.csv")))
    expected = bl.load("filled.npz").forecast(messy)
    close(found.to_numpy().T, [expected.mean, expected.lower, expected.upper])
    assert "n 148" in run("score filled.npz new.csv")
    assert "on 148 rows" in run("diagnose filled.npz new.csv")
    assert "column 'y'" in run("score filled.npz new.csv --missing raise", 1)


def test_new_files_are_read_as_the_training_file_was(run):
    rows = "".join(f"{x},5;{2 * x + 1}\n" for x in range(0, 3000, 100))
    Path("german.csv").write_text(f"x;y\n{rows}-999;4\n")
    options = "--decimal , --missing-values=-999 --missing drop"
    run(f"fit german.csv --target y --model ridge {options} -o german.npz")
    Path("new.csv").write_text("x;y\n2.500;5000\n-999;1\n")
    found = pd.read_csv(io.StringIO(run("predict german.npz new.csv --keep y --missing blank")))
    assert abs(found["mean"][0] - 5000) < 0.01
    assert np.isnan(found["mean"][1])
