"""Calibration by tenth, and residuals."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, coverage
from matplotlib.figure import Figure
from real_tables import tenths

import bayeslin as bl


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def rows(rng):
    X = pd.DataFrame({"$a": rng.uniform(1, 9, 2000), "b": rng.normal(size=2000)})
    return X, (X["$a"] * (1 + 0.1 * rng.standard_t(4, 2000))).to_numpy()


models = pytest.mark.parametrize(
    "model",
    [bl.LeastSquares(), bl.BayesianRegression(noise="student"), bl.Conformal(bl.Ridge())],
    ids=repr,
)


@models
def test_calibration_draws_the_coverage_of_the_models_intervals(rows, ax, model):
    X, y = rows
    bounds = model.fit(X, y).predict_interval(X, 0.8)
    drawn = bl.plot.calibration(model, X, y, by="tenth", level=0.8, ax=ax).lines[0].get_ydata()
    close(drawn, tenths(model.predict(X), bounds, y))
    curve = bl.plot.calibration(model, X, y, ax=Figure().subplots()).lines[0]
    close(np.interp(0.8, *curve.get_data()), coverage(bounds, y))


def test_traces_by_tenth(rows, ax):
    X, y = rows
    result = bl.OnlineConformal(
        bl.OnlineRegression(alpha=1.0, noise_variance=1.0, fit_intercept=False), 0.7
    ).run(X, y)
    bl.plot.calibration(result, y=y, ax=ax)
    close(ax.lines[0].get_ydata(), tenths(result.mean, (result.lower, result.upper), y))
    assert "70%" in ax.get_ylabel()
    bl.plot.calibration(result.trace, y=y, by="tenth", ax=ax)
    close(ax.lines[2].get_ydata(), tenths(result.mean, result.trace.interval(), y))


@models
def test_residuals_show_their_quantiles_beside_the_interval(rows, ax, model):
    X, y = rows
    bl.plot.residuals(model.fit(X, y), X, y, along="$a", ax=ax)
    points = np.asarray(ax.collections[0].get_offsets())
    close(points, np.c_[X["$a"], y - model.predict(X)])
    highest = points[np.argsort(points[:, 0])[-100:], 1]
    close(ax.lines[3].get_ydata()[-1], np.quantile(highest, 0.95))
    assert (ax.get_xlabel(), len(ax.collections)) == (r"\$a", 2)
    ax.figure.draw_without_rendering()


def test_residuals_of_a_point_estimate_and_misuse(rows, ax):
    X, y = rows
    model = bl.Lasso(0.01).fit(X, y)
    close(
        bl.plot.residuals(model, X, y, ax=ax).collections[0].get_offsets()[:, 0], model.predict(X)
    )
    assert bl.plot.residuals(model, X[:3], y[:3], along="row", ax=ax).get_xlabel() == "row"
    with pytest.raises(ValueError, match="'c'"):
        bl.plot.residuals(model, X, y, along="c", ax=ax)
    with pytest.raises(ValueError, match="by must be"):
        bl.plot.calibration(bl.LeastSquares().fit(X, y), X, y, by="fifth", ax=ax)
