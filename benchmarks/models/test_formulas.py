import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from contestants import Local, Peer, RPeer
from helpers import added_megabytes
from pyarrow import parquet

import bayeslin as bl

ADDITIVE = "y ~ s(x0) + s(x1) + s(x2) + s(x3)"


def additive_data(n, seed):
    """A wave, a growth, a narrow bump, and a feature of no effect. The noise variance is 1."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 4))
    mean = np.sin(6 * X[:, 0]) + np.exp(1.5 * X[:, 1]) + 2 * np.exp(-60 * (X[:, 2] - 0.3) ** 2)
    return X, mean + rng.standard_normal(n), mean


def additive_race(race, n, peers, targets=None):
    """The error is the squared error on new rows, less the noise."""
    (X, y, _), (new, _, truth) = additive_data(n, 0), additive_data(5000, 1)
    frame, new_frame = (pd.DataFrame(own).add_prefix("x") for own in (X, new))
    frame["y"] = y
    ours = Local(lambda: bl.fit(ADDITIVE, frame), answer=lambda model: model.predict(new_frame))
    bearable = 1e-4 + 77 / n  # as if all the coefficients were free
    answers = race(
        f"Four splines of 20 knots, smoothness learned, {n:,} rows",
        {"bayeslin": ours, **peers({"X": X, "y": y, "new": new})},
        error=lambda answer: np.mean((answer - truth) ** 2),
        tol=bearable,
        peer_tol=3 * bearable,
        targets=targets,
    )
    errors = {who: 1 + np.mean((answer - truth) ** 2) for who, answer in answers.items()}
    assert errors["bayeslin"] < 1.02 * min(errors.values())


@pytest.mark.target
def test_splines_beside_mgcv(race, quick):
    def peers(data):
        return {"mgcv bam": RPeer("mgcv", "additive", **data, discrete=True)}

    additive_race(race, 30_000 if quick else 1_000_000, peers, {"mgcv bam": 5})


@pytest.mark.target
def test_splines_beside_pygam(race, quick):
    def peers(data):
        return {"pyGAM gridsearch": Peer("pygam", "additive", **data)}

    additive_race(race, 3000 if quick else 100_000, peers, {"pyGAM gridsearch": 100})


def test_splines_on_few_rows(race):
    def peers(data):
        return {"mgcv gam, REML": RPeer("mgcv", "additive", **data, discrete=False)}

    additive_race(race, 500, peers)


@pytest.mark.target
@pytest.mark.parametrize("dtype", ["category", "str"])
def test_formula_with_an_interaction(race, quick, dtype):
    import statsmodels.formula.api as smf

    rng, n = np.random.default_rng(0), 30_000 if quick else 1_000_000
    x, z = rng.standard_normal(n), rng.uniform(1, 5, n)
    a, b, letters = rng.integers(0, 5, n), rng.integers(0, 10, n), np.array(list("ABCDEFGHIJ"))
    frame = pd.DataFrame({"a": letters[a], "b": letters[b]}, dtype=dtype)
    frame = frame.assign(x=x, z=z, y=a * x + np.log(z) + b + rng.standard_normal(n))
    formula = "y ~ a * x + b + np.log(z)"
    X = np.c_[np.eye(5)[a], np.eye(5)[a] * x[:, None], np.eye(10)[b][:, 1:], np.log(z)]
    expected = X[:1000] @ np.linalg.solve(X.T @ X, X.T @ frame.y.to_numpy())

    def answer(model):
        return np.asarray(model.predict(frame[:1000]))

    race(
        f"Formula with an interaction and two categoricals of type {dtype}, {n:,} rows",
        {
            "bayeslin": Local(lambda: bl.fit(formula, frame, bl.LeastSquares()), answer=answer),
            "statsmodels ols": Local(lambda: smf.ols(formula, frame).fit(), answer=answer),
        },
        error=lambda found: np.abs(found - expected).max(),
        targets={"statsmodels ols": 10},
    )


@pytest.mark.long
def test_memory_is_flat_in_the_rows_of_a_file(race, quick, tmp_path):
    counts = (1_000_000, 3_000_000) if quick else (2_000_000, 16_000_000)
    X, y, _ = additive_data(500_000, 0)
    part, added = pa.table(dict(pd.DataFrame(X).add_prefix("x").assign(y=y))), []
    path = str(tmp_path / "rows.parquet")
    for n in counts:
        with parquet.ParquetWriter(path, part.schema) as writer:
            for _ in range(n // len(part)):
                writer.write_table(part)
        set_up = "import bayeslin as bl, formulaic, pyarrow.parquet"
        added.append(added_megabytes(set_up, f"bl.fit({ADDITIVE!r}, {path!r})"))
    race(
        f"Four splines from a Parquet file of {n:,} rows",
        {"bayeslin": lambda: bl.fit(ADDITIVE, path)},
        error=lambda model: abs(model.noise_variance_ - 1),
        tol=0.01,
        once=True,
    )
    race.note(**{"added MB": added[1]})
    assert added[1] < 1.25 * added[0] + 30
