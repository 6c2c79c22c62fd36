"""HAC's lags stay inside the units of a panel, and follow a time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin._cli import main
from bayeslin.reference.groups import panel_newey_west


@pytest.fixture
def panel():
    i = np.arange(60)
    rows = pd.DataFrame({"firm": i // 12, "year": 2000 + i % 12, "w": 1.5 + np.sin(i * 1.3)})
    rows["x"] = np.sin(i * 0.7) + np.cos(i * i * 0.1)
    rows["y"] = rows.x + np.sin(i * 0.4) + 0.5 * np.cos(i * i * 0.3)
    return rows.drop([3, 17, 18, 40])


def hac(rows, lags=3, **roles):
    return bl.fit("y ~ x", rows, bl.LeastSquares(covariance="HAC", lags=lags), **roles)


# From fixest's vcov = NW(lags) ~ firm + year, with ssc(adj = FALSE, cluster.adj = FALSE).
@pytest.mark.parametrize(
    ("lags", "roles", "expected"),
    [
        (3, {"absorb": "firm"}, 0.1207049679053),
        (3, {"panel": "firm"}, 0.1301662244327),
        (2, {"absorb": ["year", "firm"], "weight": "w"}, 0.1171308044373),
    ],
)
def test_errors_are_fixests_in_any_order_of_the_rows(panel, lags, roles, expected):
    shuffled = panel.sample(frac=1, random_state=0)
    dated = shuffled.assign(year=pd.to_datetime(shuffled.year.astype(str), format="%Y"))
    for rows in (panel, shuffled, [shuffled[:20], shuffled[20:]], [dated[:9], dated[9:]]):
        model = hac(rows, lags, time="year", **roles)
        assert_allclose(model.stderr_, expected, rtol=1e-8)
    assert "within firm" in str(model.summary())


def test_without_a_time_the_rows_of_a_unit_are_in_order(panel):
    expected = hac(panel.assign(t=panel.groupby("firm").cumcount()), absorb="firm", time="t")
    for rows in (panel, panel.sort_values(["year", "firm"])):
        assert_allclose(hac(rows, absorb="firm").stderr_, expected.stderr_)
    counts = panel.assign(w=np.arange(len(panel)) % 3)
    repeated = counts.loc[counts.index.repeat(counts.w)]
    assert_allclose(
        hac(counts, absorb="firm", weight="w").stderr_, hac(repeated, absorb="firm").stderr_
    )


def test_one_series_is_put_in_order_and_its_seasons_are_no_units(panel):
    series = panel.assign(t=np.arange(len(panel)), season=np.arange(len(panel)) % 4)
    shuffled = series.sample(frac=1, random_state=1)
    assert_allclose(hac(shuffled, time="t").stderr_, hac(series).stderr_)
    indicators = bl.fit("y ~ x + C(season)", series, bl.LeastSquares(covariance="HAC", lags=3))
    assert_allclose(hac(shuffled, time="t", absorb="season").stderr_, indicators.stderr_[:1])


def test_a_long_panel_with_gaps_matches_the_reference():
    rng = np.random.default_rng(0)
    units, times = rng.integers(30, size=1500), rng.integers(90, size=1500)
    X, y = rng.normal(size=(1500, 2)), rng.normal(size=1500)
    model = bl.LeastSquares(covariance="HAC", lags=5).fit(X, y, panel=units, time=times)
    rows = np.column_stack([np.ones(1500), X])
    expected = panel_newey_west(rows, y - model.predict(X), units, times, 5)
    assert_allclose(model.stderr_**2, expected.diagonal()[1:])


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"time": "year"}, "share a time.*panel"),
        ({"time": "year", "panel": "firm", "lags": 12}, "number of periods, 12"),
    ],
)
def test_an_unclear_panel_is_refused(panel, roles, message):
    with pytest.raises(ValueError, match=message):
        hac(panel, **roles)


def test_the_roles_need_hac(panel):
    with pytest.raises(ValueError, match="time needs covariance"):
        bl.fit("y ~ x", panel, time="year")


def test_the_command_line_takes_the_roles(panel, tmp_path):
    panel.to_csv(path := tmp_path / "panel.csv", index=False)
    options = "--covariance HAC --lags 3 --time year --panel firm --formula y~x -o"
    assert not main(["fit", str(path), *options.split(), str(tmp_path / "model.npz")])
    assert_allclose(bl.load(tmp_path / "model.npz").stderr_, 0.1301662244327)
