"""A daily or weekly curve on times with a zone follows the local clock."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl


@pytest.fixture(scope="module")
def demand():
    times = pd.date_range("2023-01-01", "2023-12-31", freq="150min", tz="America/New_York")
    hours = times.hour + times.minute / 60
    noise = 0.05 * np.random.default_rng(0).normal(size=len(times))
    return pd.DataFrame({"t": times, "y": np.exp(-((hours - 9) ** 2) / 8) + noise})


def on_the_wall(rows):
    return rows.assign(t=rows.t.dt.tz_localize(None))


@pytest.mark.parametrize(
    "terms",
    [
        "s(t, period=1)",
        "s(t, period=7, k=30)",
        "s(t * 24, period=24)",
        "s(t % 1, k=20)",
        "sin(2 * np.pi * t) + cos(2 * np.pi * t)",
    ],
)
def test_a_cycle_is_that_of_the_wall_clock(demand, terms):
    model, wall = bl.fit(f"y ~ {terms}", demand), bl.fit(f"y ~ {terms}", on_the_wall(demand))
    assert_allclose(model.predict(demand), wall.predict(on_the_wall(demand)), atol=2e-3)


@pytest.mark.parametrize("terms", ["t", "s(t)", "s(t, period=0.5175)"])
def test_other_terms_keep_to_elapsed_time(demand, terms):
    in_utc = demand.assign(t=demand.t.dt.tz_convert("UTC"))
    assert_allclose(bl.fit(f"y ~ {terms}", demand).coef_, bl.fit(f"y ~ {terms}", in_utc).coef_)


def test_every_source_keeps_the_clock(demand, tmp_path):
    demand.to_csv(tmp_path / "rows.csv", index=False)
    demand.to_parquet(tmp_path / "rows.parquet")
    sources = [
        *(pl.from_pandas(demand), pa.table(demand), [demand[:500], demand[500:]]),
        *(tmp_path / "rows.csv", tmp_path / "rows.parquet", demand.assign(t=demand.t.astype(str))),
        demand.astype({"t": object}),
    ]
    expected = bl.fit("y ~ s(t, period=1)", demand).predict(demand)
    for source in sources:
        assert_allclose(bl.fit("y ~ s(t, period=1)", source).predict(demand), expected, atol=1e-6)


def test_a_saved_model_reads_any_zone_on_the_clock_of_its_fit(demand, tmp_path):
    bl.save(model := bl.fit("y ~ s(t, period=1)", demand), tmp_path / "model.npz")
    assert model.noise_variance_**0.5 < 0.052
    for zone in ("UTC", "Asia/Kolkata"):
        moved = demand.assign(t=demand.t.dt.tz_convert(zone))
        assert_allclose(bl.load(tmp_path / "model.npz").predict(moved), model.predict(demand))
