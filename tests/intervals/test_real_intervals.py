"""Intervals on held-out halves of public tables."""

import numpy as np
import pytest
from helpers import coverage
from real_tables import halves, interval_score, tenths

import bayeslin as bl

# The interval score over that of constant noise. The first three are the tables of the manual.
SCORES = {
    "flights": (0.94, 0.97),
    "wages": (0.83, 0.88),
    "computers": (0.88, 0.93),
    "diamonds": (1, 1),
    "savings": (1, 1),
    "visits": (1, 1),
}
FEWEST_ROWS = 10_000  # a smaller table is split several times, or chance would rule its tenths


def measure(model, name):
    X, y, new, truth = halves(name)
    bounds = model.fit(X, y).predict_interval(new)
    default = bl.BayesianRegression(noise="constant").fit(X, y).predict_interval(new)
    score = interval_score(bounds, truth) / interval_score(default, truth)
    each = [tenths(model.predict(new), bounds, truth)]
    for seed in range(1, FEWEST_ROWS // len(truth)):
        X, y, others, theirs = halves(name, seed)
        each.append(tenths(model.fit(X, y).predict(others), model.predict_interval(others), theirs))
    return coverage(bounds, truth), np.mean(each, axis=0), score


@pytest.mark.parametrize("name", SCORES)
def test_conformal(name):
    overall, each, score = measure(bl.Conformal(bl.BayesianRegression()), name)
    assert 0.89 <= overall <= 0.915
    assert 0.86 <= each.min() <= each.max() <= 0.945
    assert score <= SCORES[name][0]


@pytest.mark.parametrize("name", SCORES)
def test_varying(name):
    overall, each, score = measure(bl.BayesianRegression(noise="varying"), name)
    least, most = (0.85, 0.96) if SCORES[name][1] < 1 else (0.84, 0.995)
    assert 0.88 <= overall <= 0.94
    assert least <= each.min() <= each.max() <= most
    assert score <= SCORES[name][1]


@pytest.mark.parametrize("name", ["wages", "diamonds"])
def test_constant_noise_fails_and_diagnose_says_so(name):
    X, y, new, truth = halves(name)
    model = bl.BayesianRegression(noise="constant").fit(X, y)
    report = bl.diagnose(model, new, truth)
    assert "unequal-noise" in [finding.kind for finding in report.findings]
    assert np.ptp(report.coverage_by_tenth) > 0.1
