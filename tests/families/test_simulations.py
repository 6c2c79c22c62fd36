"""In simulation, a family's 90% intervals hold the truth 87% to 93% of the time."""

import numpy as np
import pytest
from family_cases import FAMILIES, draw, table

import bayeslin as bl

SLOPES = np.array([0.5, -0.3])


def covered(model):
    summary = model.summary(level=0.9)
    places = [list(summary.names).index(name) for name in "xz"]
    return (summary.lower[places] < SLOPES) & (summary.upper[places] > SLOPES)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_slopes_of_a_right_model(rng, family):
    found = []
    for _ in range(300):
        X = rng.normal(size=(300, 4))
        slopes = np.array([0.5, -0.3, 0.1, 0])
        model = bl.BayesianRegression(family=family).fit(X, draw(rng, family, X @ slopes))
        summary = model.summary(level=0.9)
        found.append((summary.lower[1:] < slopes) & (slopes < summary.upper[1:]))
    assert 0.87 < np.mean(found) < 0.93


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_the_slopes_beside_groups(rng, family):
    samples = (table(rng, family, 500, spread=0.6) for _ in range(250))
    formula = "y ~ x + z + c + (1 | g) + (1 | h)"
    assert (
        0.87 < np.mean([covered(bl.fit(formula, rows, family=family)) for rows in samples]) < 0.93
    )


@pytest.mark.parametrize("n", [80, 1000])
def test_counts_that_vary_more_than_poissons(rng, n):
    slopes, textbook, new_rows = [], [], []
    for _ in range(400):
        X = rng.normal(size=(2 * n, 2))
        y = draw(rng, "negative-binomial", 2 + X @ SLOPES)
        model = bl.BayesianRegression(family="poisson").fit(X[:n], y[:n])
        plain = bl.BayesianRegression(family="poisson", noise="constant").fit(X[:n], y[:n])
        for found, summary in [(slopes, model.summary()), (textbook, plain.summary())]:
            found.append((summary.lower[1:] < SLOPES) & (summary.upper[1:] > SLOPES))
        lower, upper = model.predict_interval(X[n:])
        new_rows.append((lower <= y[n:]) & (y[n:] <= upper))
    assert np.mean(textbook) < 0.6
    assert 0.87 < np.mean(slopes) < 0.93
    assert 0.89 < np.mean(new_rows) < 0.96  # an interval of whole numbers holds a little more


@pytest.mark.parametrize("size", [2, 3])
def test_small_binary_groups_have_no_bias_in_their_variance(rng, size):
    groups, X = np.repeat(np.arange(40_000), size), rng.normal(size=(40_000 * size, 1))
    y = draw(rng, "binomial", X[:, 0] + 1.5 * rng.normal(size=40_000)[groups])
    model = bl.HierarchicalRegression(family="binomial").fit(X, y, groups=groups)
    assert abs(model.group_covariance_["group"].item() ** 0.5 - 1.5) < 0.06
    assert abs(model.coef_[0] - 1) < 0.035
