import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def figures_close():
    yield
    plt.close("all")


def test_an_event_study_lies_along_a_number_line_with_its_baseline_at_zero(rng):
    rows = pd.DataFrame({"event": rng.choice([-2, -1, 0, 5], 400)})
    rows["y"] = (rows.event >= 0) + rng.normal(size=400)
    model = bl.fit("y ~ event", rows, levels={"event": [-1, -2, 0, 5]})
    found = model.effects("event", rows)
    ax = bl.plot.effects(found)
    points = {x: y for line in ax.lines if line.get_marker() == "o" for x, y in line.get_xydata()}
    assert_allclose([points[x] for x in (-1, -2, 0, 5)], [0, *found.estimate])


def test_a_surface_shows_the_predictions(rng):
    rows = pd.DataFrame(rng.random((800, 2)), columns=["$x$", "z"])
    rows["y"] = 3 * rows["$x$"] * rows.z + 0.05 * rng.normal(size=800)
    model = bl.fit("y ~ te(`$x$`, z, k=4)", rows)
    (ax,) = bl.plot.surfaces(model)
    contours = ax.figure.axes[-1]._colorbar.mappable
    corner = rows[["$x$", "z"]].max().to_frame().T
    assert contours.zmax == pytest.approx(model.predict(corner)[0], 1e-3)
    assert r"\$x\$" in ax.get_xlabel()
    with pytest.raises(ValueError, match="no spline"):
        bl.plot.curves(model)


def test_many_curves_have_a_legend_and_no_bands(rng):
    rows = pd.DataFrame({"x": rng.random(2400), "hour": np.arange(2400) % 24})
    rows["y"] = np.sin(4 * rows.x) + rng.normal(size=2400)
    model = bl.fit("y ~ s(x, k=4, by=C(hour))", rows)
    (ax,) = bl.plot.curves(model)
    assert (len(ax.lines), len(ax.collections), len(ax.get_legend().get_texts())) == (24, 0, 24)
    (ax,) = bl.plot.curves(model, levels=[3, 7])
    assert (len(ax.lines), len(ax.collections)) == (2, 2)


def test_a_weekly_curve_has_weekdays(rng):
    days = pd.date_range("2030-01-01", periods=700)
    rows = pd.DataFrame({"day": days, "y": (days.day_of_week == 5) + 0.1 * rng.normal(size=700)})
    (ax,) = bl.plot.curves(bl.fit("y ~ s(day, period=7)", rows))
    x, y = ax.lines[0].get_data()
    nearest = np.abs(ax.get_xticks() - x[y.argmax()]).argmin()
    assert ax.get_xticklabels()[nearest].get_text() == "Sat"
