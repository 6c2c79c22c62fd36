"""Effects, surfaces and instruments."""

import numpy as np
import pandas as pd
import pytest
from contestants import Local, Peer, RPeer
from scipy.special import expit

import bayeslin as bl


@pytest.mark.target
@pytest.mark.parametrize("variable", ["x0", "arm"])
@pytest.mark.parametrize("terms", ["arm + x0 + x1", ".", "s(x0) + s(x1) + arm * x2"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_effects(race, quick, family, terms, variable):
    n, rng = 20_000 if quick else 1_000_000, np.random.default_rng(0)
    rows = pd.DataFrame(rng.standard_normal((n, 16))).add_prefix("x")
    rows["arm"] = pd.Categorical.from_codes(rng.integers(3, size=n), [*"ABC"])
    rows["y"] = 1.0 * (rng.random(n) < expit(rows.x0 + 0.3 * (rows.arm == "B")))
    model = bl.fit(f"y ~ {terms}", rows[:20_000], family=family)
    after, before, step = (
        (rows.x0 + 1e-4, rows.x0 - 1e-4, 2e-4) if variable == "x0" else ("B", "A", 1)
    )
    means = [model.predict(rows.assign(**{variable: each})).mean() for each in (after, before)]
    race(
        f"The effect of {variable}, {family}, y ~ {terms}, {n:,} rows",
        {
            "bayeslin": lambda: model.effects(variable, rows).estimate[0],
            "one prediction": Local(lambda: model.predict(rows), error=lambda _: 0),
        },
        error=lambda found: abs(found - (means[0] - means[1]) / step),
        tol=1e-7,
        targets={"one prediction": 1 / 3},
    )


@pytest.mark.target
def test_a_surface_and_a_spline(race, quick):
    n, rng = 20_000 if quick else 1_000_000, np.random.default_rng(0)
    X = rng.random((n, 3))
    truth = np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1]) + np.sin(6 * X[:, 2])
    rows = pd.DataFrame(X, columns=[*"abc"]).assign(y=truth + rng.standard_normal(n))
    race(
        f"A 10 x 10 surface and a spline, {n:,} rows",
        {
            "bayeslin": Local(
                lambda: bl.fit("y ~ te(a, b) + s(c)", rows),
                answer=lambda model: model.predict(rows[:5000]),
            ),
            "mgcv bam": RPeer("mgcv", "surface", X=X, y=rows.y.to_numpy(), new=X[:5000]),
        },
        error=lambda found: np.abs(found - truth[:5000]).mean() * n**0.5,
        tol=12,
        peer_tol=12,
        targets={"mgcv bam": 5},
    )


@pytest.mark.target
@pytest.mark.parametrize("sizes", [(10_000,), (100_000, 20)], ids=str)
def test_instruments(race, quick, sizes):
    n, rng = 200_000 if quick else 2_000_000, np.random.default_rng(0)
    groups = np.column_stack([rng.integers(size // (10 if quick else 1), size=n) for size in sizes])
    X, hidden = rng.standard_normal((n, 6)), rng.standard_normal(n)
    X[:, 5] += X[:, 3] + X[:, 4] + hidden
    y = X[:, :3].sum(axis=1) + 2 * X[:, 5] + hidden + np.sin(groups[:, 0])
    factors = pd.DataFrame(groups).add_prefix("g")
    rows = pd.DataFrame(X).add_prefix("x").join(factors).assign(y=y)
    options = {"instruments": {"x5": ["x3", "x4"]}, "absorb": list(factors), "cluster": "g0"}

    def fit():
        model = bl.fit("y ~ x5 + x0 + x1 + x2", rows, **options)
        return np.array([model.coef_[0], model.stderr_[0]])

    ours = fit()  # the tests hold it to fixest's
    race(
        f"Two-stage least squares, {n:,} rows, absorbing {sizes}, clustered",
        {"bayeslin": fit, "fereg": Peer("fereg", "fereg_instruments", X=X, y=y, groups=groups)},
        error=lambda found: np.abs(found - ours).max() / ours[1],
        peer_tol=1e-3,
        targets={"fereg": 2},
    )
