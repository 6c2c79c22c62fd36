"""Without a stated k, a curve takes the knots that it needs."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl


def waves(cycles, n, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.uniform(size=n), "z": rng.normal(size=n)})
    rows["g"] = rng.choice(list("abcd"), n)
    return rows.assign(y=np.sin(2 * np.pi * cycles * rows.x) + 0.1 * rng.normal(size=n))


def error(model, rows):
    return np.std(rows.y - model.predict(rows))


@pytest.mark.parametrize(
    ("cycles", "n"), [(8, 300), (15, 300), (15, 2000), (15, 50_000), (27, 2000), (50, 5000)]
)
def test_a_curve_follows_many_cycles(cycles, n):
    model = bl.fit("y ~ s(x)", waves(cycles, n))
    assert_allclose(model.noise_variance_**0.5, 0.1, rtol=0.12)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(x) + s(z) + g", {}),
        ("y ~ s(x, by=g)", {}),
        ("y ~ s(x, period=1)", {}),
        ("y ~ s(scale(x))", {}),
        ("y ~ s(x) + (1 | g)", {}),
        ("y ~ s(x)", {"absorb": "g"}),
        ("y ~ s(x)", {"model": bl.PerGroup(bl.BayesianRegression()), "groups": "g"}),
        ("y ~ s(x)", {"model": bl.Conformal(bl.BayesianRegression())}),
    ],
)
def test_every_model_and_source_refines_its_curves(formula, options, tmp_path):
    rows, fresh = waves(15, 6000).sort_values("x"), waves(15, 1000, seed=1)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for source in (
        rows,
        tmp_path / "rows.csv",
        [rows[at : at + 700] for at in range(0, 6000, 700)],
    ):
        bl.save(bl.fit(formula, source, **options), tmp_path / "model.npz")
        assert error(bl.load(tmp_path / "model.npz"), fresh) < 0.115


def test_a_cluster_refines_its_curves():
    model = bl.fit("y ~ s(x) + g", dd.from_pandas(waves(15, 6000), npartitions=5))
    assert error(model, waves(15, 1000, seed=1)) < 0.115


def test_only_the_curve_in_need_grows_and_a_stated_k_stays():
    rows = waves(15, 3000)
    names = bl.fit("y ~ s(x) + s(z)", rows).coef_names_
    assert sum(name.startswith("s(z)") for name in names) == 19
    assert len(bl.fit("y ~ s(x, k=20)", rows).coef_) == 19


@pytest.mark.parametrize("n", [30, 300, 20_000])
def test_an_ordinary_curve_keeps_its_knots_and_seldom_takes_a_further_pass(n):
    class Counted(list):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    n_refitted = 0
    for seed in range(20):
        rows = waves(seed % 3, n, seed)
        rows["y"] += np.random.default_rng(seed).standard_t(3, n) * rows.x * (seed % 2)
        free, stated = Counted([rows]), Counted([rows])
        model, fixed = bl.fit("y ~ s(x)", free), bl.fit("y ~ s(x, k=20)", stated)
        assert_allclose(model.coef_, fixed.coef_)
        n_refitted += free.passes > stated.passes
    assert n_refitted <= 1
