"""ARD, averaging and comparing on the command line."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin._cli.commands import main


@pytest.fixture
def rows(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(rng.normal(size=(80, 4)), columns=list("abcd"))
    y = frame.a + rng.normal(size=80)
    frame.assign(y=y).to_parquet("rows.parquet")
    return frame, y


def fit(output, *options):
    return main(["fit", "rows.parquet", "--target", "y", "-o", output, *options])


def test_average(rows, capsys):
    assert fit("m.npz", "--model", "average", "--g", "20", "--prior-inclusion", "0.3") == 0
    assert "inclusion" in capsys.readouterr().out
    expected = bl.ModelAverage(20, 0.3).fit(*rows)
    assert main(["predict", "m.npz", "rows.parquet", "-o", "out.parquet"]) == 0
    close(pd.read_parquet("out.parquet").upper.to_numpy(), expected.forecast(rows[0]).upper)
    assert main(["score", "m.npz", "rows.parquet"]) == 0
    assert fit("m.npz", "--model", "average", "--method", "sample", "--random-state", "3") == 0
    assert "sampling error" in capsys.readouterr().out
    assert fit("m.npz", "--g", "20") == 1
    assert "--g does not apply" in capsys.readouterr().err


def test_ard_and_compare(rows, capsys):
    assert fit("ard.npz", "--prior-precision", "ard") == 0
    assert np.array_equal(
        bl.load("ard.npz").relevant_, bl.BayesianRegression("ard").fit(*rows).relevant_
    )
    assert fit("a.npz", "--features", "a") == fit("b.npz", "--features", "b") == 0
    capsys.readouterr()
    assert main(["compare", "b.npz", "a.npz", "--format", "csv"]) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out)).name.tolist() == ["a.npz", "b.npz"]
    assert main(["compare", "a.npz", "ard.npz"]) == 1
    assert "'ard.npz' cannot be compared" in capsys.readouterr().err
