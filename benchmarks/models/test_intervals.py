import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from contestants import Local, Peer
from helpers import coverage
from real_tables import halves, interval_score, tenths
from sklearn.linear_model import HuberRegressor
from workloads import normal_data

import bayeslin as bl

PLAIN = "bayeslin, constant noise"
CROSS, QUANTILES = "MAPIE cross-conformal", "MAPIE conformalised quantiles"
HELD_OUT = 20_000


@pytest.fixture
def rows(quick):
    """Rows whose noise varies, and more of them to check the intervals on."""
    X, y = normal_data((100_000 if quick else 1_000_000) + HELD_OUT, 32)
    y = y + np.exp(X[:, 0] / 2) * np.random.default_rng(1).standard_normal(len(y))
    return X[HELD_OUT:], y[HELD_OUT:], X[:HELD_OUT], y[:HELD_OUT]


def timed_fit(model, X, y, new):
    return Local(lambda: model.fit(X, y), answer=lambda fitted: fitted.predict_interval(new))


def misses_level(truth):
    return lambda bounds: abs(coverage(bounds, truth) - 0.9)


@pytest.mark.target
@pytest.mark.parametrize("is_clean", [True, False], ids=["clean", "unequal"])
def test_checked_noise(race, rows, is_clean):
    X, y, new, truth = rows
    if is_clean:
        X, y = normal_data(len(y) + HELD_OUT, 32)
        X, y, new, truth = X[HELD_OUT:], y[HELD_OUT:], X[:HELD_OUT], y[:HELD_OUT]
    race(
        f"Default fit under {'Gaussian' if is_clean else 'unequal'} noise, {len(X):,} x 32",
        {
            "bayeslin": timed_fit(bl.BayesianRegression(), X, y, new),
            PLAIN: timed_fit(bl.BayesianRegression(noise="constant"), X, y, new),
        },
        error=misses_level(truth),
        tol=0.02,
        targets={PLAIN: 1 / 1.15 if is_clean else 1 / 2},
    )


@pytest.mark.target
def test_conformal(race, rows):
    X, y, new, truth = rows
    race(
        f"Conformal fit, {len(X):,} x 32",
        {
            "bayeslin": timed_fit(bl.Conformal(bl.BayesianRegression()), X, y, new),
            PLAIN: timed_fit(bl.BayesianRegression(noise="constant"), X, y, new),
            CROSS: Peer("mapie", "mapie_cross", X=X, y=y, new=new, method="base"),
        },
        error=misses_level(truth),
        tol=0.02,
        peer_tol=0.02,
        targets={PLAIN: 1 / 8, CROSS: 20},
        figures=lambda bounds: {"interval_score": interval_score(bounds, truth)},
    )


@pytest.mark.target
def test_varying(race, rows):
    X, y, new, truth = rows
    race(
        f"Varying noise, {len(X):,} x 32",
        {
            "bayeslin": timed_fit(bl.BayesianRegression(noise="varying"), X, y, new),
            PLAIN: timed_fit(bl.BayesianRegression(noise="constant"), X, y, new),
        },
        error=misses_level(truth),
        tol=0.02,
        targets={PLAIN: 1 / 25},
        figures=lambda bounds: {"interval_score": interval_score(bounds, truth)},
    )


@pytest.mark.target
def test_student(race, quick):
    X, rng = normal_data(100_000 if quick else 1_000_000, 32)[0], np.random.default_rng(1)
    coef = rng.standard_normal(32)
    y, with_ones = X @ coef + rng.standard_t(3, len(X)), sm.add_constant(X)
    race(
        f"Heavy tails, {len(X):,} x 32",
        {
            "bayeslin": lambda: bl.BayesianRegression(noise="student").fit(X, y).coef_,
            "statsmodels RLM": lambda: sm.RLM(y, with_ones).fit(tol=1e-5, conv="coefs").params[1:],
            "HuberRegressor": lambda: HuberRegressor(alpha=0).fit(X, y).coef_,
        },
        # In standard errors of unit noise. Least squares would be near √3.
        error=lambda found: np.sqrt(len(X) * np.mean((found - coef) ** 2)),
        tol=1.7,
        peer_tol=1.7,
        targets={"statsmodels RLM": 20, "HuberRegressor": 20},
    )


@pytest.mark.target
def test_online_conformal(race, quick):
    X, y = normal_data(20_000 if quick else 200_000, 8)
    race(
        "OnlineConformal.run, d = 8",
        {
            "bayeslin": Local(
                lambda: bl.OnlineConformal(bl.OnlineRegression()).run(X, y),
                answer=lambda result: (result.lower, result.upper),
            ),
            "bayeslin, the stream alone": Local(
                lambda: bl.OnlineRegression().run(X, y), answer=lambda trace: trace.interval()
            ),
        },
        error=misses_level(y),
        tol=0.005,
        per=len(y),
        targets={"bayeslin, the stream alone": 1 / 1.3},
    )


@pytest.mark.parametrize("name", ["flights", "wages", "computers"])
def test_scores_beside_mapie(race, quick, name):
    X, y, new, truth = halves(name)
    X, y = (X[:2000], y[:2000]) if quick else (X, y)
    dense = pd.get_dummies(pd.concat([X, new]), drop_first=True).to_numpy(dtype=float)
    arrays = {"X": dense[: len(X)], "y": y, "new": dense[len(X) :]}
    means = bl.BayesianRegression(unseen="average").fit(X, y).predict(new)

    def figures(bounds):
        each = tenths(means, bounds, truth)
        score = interval_score(bounds, truth)
        return {"interval_score": score, "worst_tenth": each.min(), "best_tenth": each.max()}

    answers = race(
        f"90% intervals on the {name}",
        {
            "bayeslin": timed_fit(bl.Conformal(bl.BayesianRegression(unseen="average")), X, y, new),
            CROSS: Peer("mapie", "mapie_cross", **arrays, method="plus"),
            QUANTILES: Peer("mapie", "mapie_quantiles", **arrays),
        },
        error=misses_level(truth),
        tol=0.025,
        peer_tol=0.05,
        once=True,
        figures=figures,
    )
    scores = {who: interval_score(bounds, truth) for who, bounds in answers.items()}
    assert quick or scores["bayeslin"] == min(scores.values())
