import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import close, coverage
from mixed_designs import generate

import bayeslin as bl

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def points(ax):
    """The own estimates and the shrunk ones, of a figure that renders."""
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=40)
    return [line.get_xydata() for line in ax.lines[:2]]


def test_a_groups_own_estimate_is_its_distance_from_the_other_groups(rng):
    keys = np.repeat([rf"$\shop{j}$" for j in range(8)], 4)
    y = 2 * rng.normal(size=8).repeat(4) + rng.normal(size=32)
    model = bl.HierarchicalRegression().fit(np.empty((32, 0)), y, groups=keys)
    ax = bl.plot.group_effects(model)
    means = y.reshape(8, 4).mean(axis=1)
    order = np.argsort(means)
    own, shrunk = points(ax)
    close(own[:, 0], (means - (means.sum() - means) / 7)[order])
    close(shrunk[:, 0], model.group_effects_["group"][order, 0])
    assert ax.get_yticklabels()[0].get_text() == rf"\$\shop{order[0]}\$"


def test_many_groups_are_drawn_against_their_errors(rng):
    groups = {"day": rng.integers(0, 5, 30_000), "shop": rng.integers(0, 9000, 30_000)}
    model = generate(rng, groups, {"day": [], "shop": [1]}).fit()
    own, shrunk = points(ax := bl.plot.group_effects(model, "x1"))
    assert "of the 8,6" in ax.get_xlabel()
    close(shrunk[:, 1], model.group_effects_["shop"][::3, 1])
    variance, kept = model.group_covariance_["shop"][1, 1], ~np.isnan(own[:, 0])
    close((own[:, 1] * variance / (variance + own[:, 0] ** 2))[kept], shrunk[kept, 1])


def test_no_variance_and_bad_arguments():
    X, y = pd.DataFrame({"shop": [1, 1, 2, 2, 3, 3]}), [0.0, 4.0, 1.0, 3.1, 0.5, 3.4]
    model = bl.HierarchicalRegression().fit(X, y, groups="shop")
    assert not points(bl.plot.group_effects(model))[1][:, 0].any()
    for options, message in [
        ({"max_groups": 2}, "variance of 'intercept' over 'shop' is zero"),
        ({"effect": "price"}, "effect must be"),
        ({"factor": "day"}, "factor must be"),
        ({"level": 2}, "level"),
    ]:
        with pytest.raises(ValueError, match=message):
            bl.plot.group_effects(model, **options)
    with pytest.raises(TypeError, match="must be a HierarchicalRegression"):
        bl.plot.group_effects(bl.LeastSquares().fit([[0], [1], [2]], [0, 1, 3]))


def test_the_populations_coefficients(rng):
    case = generate(rng, {"a": rng.integers(0, 9, 90)}, {"a": [0]})
    model = case.fit()
    ax, scale, summary = (
        bl.plot.coefficients(model, standardize=True),
        case.X.std(axis=0),
        model.summary(),
    )
    close(ax.lines[0].get_xdata(), model.coef_ * scale)
    close(np.array(ax.collections[0].get_segments())[:, 1, 0], summary.upper[1:] * scale)


def test_calibration_counts_what_the_intervals_hold(rng):
    case = generate(rng, {"a": rng.integers(0, 30, 400)}, {"a": []})
    X = pd.DataFrame(case.X).add_prefix("x").assign(a=case.groups["a"])
    model = bl.HierarchicalRegression().fit(X[:50], case.y[:50], groups="a")
    curve = bl.plot.calibration(model, X[50:], case.y[50:]).lines[0].get_ydata()
    close(curve[80], coverage(model.predict_interval(X[50:], 0.8), case.y[50:]))
