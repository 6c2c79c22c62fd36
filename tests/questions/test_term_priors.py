"""`priors=` by term, signs, and curves that only rise or fall."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayeslin as bl


def market(n=200, seed=0):
    rng = np.random.default_rng(seed)
    tv, price, z = rng.normal(size=(3, n))
    rows = pd.DataFrame(
        {
            "tv": tv,
            "price": price + tv,
            "z": z,
            "x": rng.random(n),
            "arm": rng.choice([*"ABC"], n),
            "g": rng.integers(0, 25, n),
        }
    )
    eta = 0.5 * tv + 0.05 * rows.price + (rows.arm == "B") + np.minimum(4 * rows.x, 1.5) - 1.5
    eta += rng.normal(0, 0.5, 25)[rows.g]
    return rows.assign(y=eta + rng.normal(size=n), won=1 * (rng.random(n) < expit(eta)))


ROWS = market()
WAYS = {
    "plain": ("y ~ {}", {}),
    "flat": ("y ~ {}", {"prior_precision": 0}),
    "student": ("y ~ {}", {"noise": "student"}),
    "logit": ("won ~ {}", {}),
    "groups": ("y ~ {} + (1 | g)", {}),
    "glmm": ("won ~ {} + (1 | g)", {}),
    "absorbed": ("y ~ {}", {"absorb": "g", "cluster": "g"}),
    "robust": ("y ~ {}", {"covariance": "HC1"}),
}


def test_a_stated_prior_is_the_textbooks_on_differences_from_the_baseline():
    priors = {
        "tv": (1.0, 0.1),
        "arm": (0, 2),
        "arm=C": (0.5, 0.2),
        "z": "flat",
        "intercept": (0, 3),
    }
    model = bl.fit("y ~ tv + arm + z", ROWS, priors=priors, noise_variance=1.0)
    X = np.column_stack([np.ones(200), ROWS.tv, ROWS.arm == "B", ROWS.arm == "C", ROWS.z])
    precision = np.diag([1 / 9, 100, 1 / 4, 25, 0])
    covariance = np.linalg.inv(precision + X.T @ X)
    summary = model.summary()
    assert_allclose(
        summary.coef, covariance @ (X.T @ ROWS.y + precision @ [0, 1, 0, 0.5, 0]), atol=1e-8
    )
    assert_allclose(summary.stderr, np.sqrt(covariance.diagonal()), rtol=1e-7)
    assert "Priors: tv 1 ± 0.1" in str(summary)


@pytest.mark.parametrize("way", WAYS)
def test_a_tight_prior_decides_and_the_others_are_still_learned(way):
    formula, options = WAYS[way]
    priors = {"z": (0.7, 1e-4), "arm=C": (-0.2, 1e-4)}
    found = bl.fit(formula.format("tv + z + arm + s(x)"), ROWS, priors=priors, **options).summary()
    found = found.to_frame()
    assert_allclose(found.coef[["z", "arm=C"]], [0.7, -0.2], atol=1e-5)
    assert abs(found.coef["tv"] - 0.55) < 3 * found.stderr["tv"] < 0.7


def test_flat_priors_are_least_squares():
    expected = bl.fit("y ~ tv + arm", ROWS, bl.LeastSquares()).summary()
    for priors in ("flat", {"tv": "flat", "arm": "flat"}):
        found = bl.fit("y ~ tv + arm", ROWS, priors=priors, noise="constant").summary()
        assert_allclose([found.coef, found.lower], [expected.coef, expected.lower], atol=1e-7)


@pytest.mark.parametrize("shift", [0, 0.2, 1, 4])
def test_one_sign_gives_a_truncated_normal(shift):
    rows, options = (
        ROWS.assign(y=ROWS.y + shift * ROWS.price),
        {"prior_precision": 0, "noise_variance": 1.0},
    )
    free = bl.fit("y ~ tv + price", rows, **options).contrast({"price": 1})
    model = bl.fit("y ~ tv + price", rows, priors={"price": "negative"}, **options)
    exact = stats.truncnorm(-np.inf, -free.estimate / free.std, free.estimate, free.std)
    found = model.contrast({"price": 1})
    assert_allclose(
        [found.estimate, found.lower, found.upper],
        [exact.mean(), *exact.ppf([0.05, 0.95])],
        atol=0.04 * found.std,
    )
    given_price = bl.fit(f"I(y + {-found.estimate} * price) ~ tv", rows, **options)
    assert model.coef_[0] == pytest.approx(given_price.coef_[0], abs=1e-6)


def test_several_signs_agree_with_the_reference():
    options = {"prior_precision": 0, "noise_variance": 9.0}
    free = bl.fit("y ~ tv + price + z", ROWS, **options).posterior_
    model = bl.fit(
        "y ~ tv + price + z",
        ROWS,
        priors={"tv": "positive", "price": "negative", "z": "positive"},
        **options,
    )
    kept = bl.reference.questions.truncated_draws(
        free.mean, free.covariance, np.diag([0, 1, -1, 1.0]), 400_000
    )
    summary, spread = model.summary(), kept.std(axis=0)
    assert np.abs((summary.coef - kept.mean(axis=0)) / spread).max() < 0.03
    assert_allclose(summary.stderr, spread, rtol=0.05)
    assert (
        np.abs(
            ([summary.lower, summary.upper] - np.quantile(kept, [0.05, 0.95], axis=0)) / spread
        ).max()
        < 0.15
    )


def test_a_sign_that_the_rows_contradict_raises_the_noise():
    rows = ROWS.assign(y=ROWS.y + 3 * ROWS.z)
    model = bl.fit("y ~ z + tv", rows, priors={"z": "negative"})
    assert -0.05 < model.coef_[0] < 0
    assert model.noise_variance_ == pytest.approx(bl.fit("y ~ tv", rows).noise_variance_, rel=0.03)


@pytest.mark.parametrize("way", WAYS)
def test_nothing_crosses_a_constraint(way, tmp_path):
    formula, options = WAYS[way]
    terms = "tv + price + arm + s(x, k=8, shape='increasing')"
    model = bl.fit(formula.format(terms), ROWS, priors={"price": "negative"}, **options)
    assert model.summary(0.999).to_frame().upper["price"] < 0
    assert model.effects("price", ROWS, level=0.999).upper[0] <= 0
    assert model.effects("x", ROWS[ROWS.x > 0.8], level=0.99).lower[0] >= 0
    assert model.draws(3000, rng=0)["price"].max() <= 0
    line = ROWS.loc[[0] * 400].assign(x=np.linspace(-0.2, 1.2, 400))
    forecast = model.forecast(line, include_noise=False)
    assert np.diff(forecast.mean).min() > 0
    if way not in ("groups", "glmm", "absorbed"):
        assert np.diff([forecast.lower, forecast.upper]).min() > -1e-9
    bl.save(model, tmp_path / "model.npz")
    loaded = bl.load(tmp_path / "model.npz")
    assert_allclose(loaded.forecast(line, include_noise=False).lower, forecast.lower, rtol=1e-12)
    assert str(loaded.summary()) == str(model.summary())


def test_a_shape_moves_each_draw_to_the_nearest_curve_that_has_it():
    options, grid = {"noise_variance": 1.0, "prior_precision": 0}, {"x": np.linspace(0, 1, 9)}
    free, shaped = (
        bl.fit(f"y ~ s(x, k=6{shape})", ROWS, **options) for shape in ("", ", shape='increasing'")
    )
    fine = free.formula_.design_matrix({"x": np.linspace(0, 1, 60)})
    bounds = np.pad(np.diff(fine, axis=0), ((0, 0), (1, 0)))
    draws = bl.reference.questions.nearest_draws(
        free.posterior_.mean, free.posterior_.covariance, bounds, 4000
    )
    curves = draws[:, :1] + draws[:, 1:] @ free.formula_.design_matrix(grid).T
    mean, std = shaped.predict(grid, return_std=True, include_noise=False)
    assert np.abs((mean - curves.mean(axis=0)) / std).max() < 0.2
    assert_allclose(std, curves.std(axis=0), rtol=0.1)


@pytest.mark.parametrize(
    ("curve", "least", "most_error"),
    [(lambda x: np.exp(-3 * x), 0.85, 1), (lambda x: -np.minimum(3 * x, 1), 0.73, 1.15)],
    ids=["smooth", "a corner and a plateau, where the manual says that bands fall short"],
)
def test_a_shape_is_as_accurate_as_the_manual_says(curve, least, most_error, rng):
    grid, covered, errors = {"x": np.linspace(0.02, 0.98, 25)}, [], []
    for _ in range(40):
        rows = pd.DataFrame({"x": rng.random(150)})
        rows["y"] = curve(rows.x) + 0.3 * rng.normal(size=150)
        truth = curve(grid["x"])
        found = bl.fit("y ~ s(x, shape='decreasing')", rows).forecast(grid, include_noise=False)
        covered.append((found.lower < truth) & (truth < found.upper))
        errors.append([found.mean - truth, bl.fit("y ~ s(x)", rows).predict(grid) - truth])
    assert np.mean(covered) > least
    shaped, free = np.square(errors).mean(axis=(0, 2))
    assert shaped < most_error * free


def test_units_sources_and_moments_change_nothing():
    priors = {"price": "negative"}
    model = bl.fit("y ~ tv + price", ROWS, priors=priors, noise="constant")
    scaled = bl.fit(
        "I(1000 * y) ~ tv + price",
        ROWS.assign(price=ROWS.price / 50),
        priors=priors,
        noise="constant",
    )
    assert_allclose(scaled.coef_, model.coef_ * [1e3, 5e4], rtol=1e-4)
    once = bl.fit("y ~ tv + price", iter([ROWS[:70], ROWS[70:]]), priors=priors, noise="constant")
    summed = bl.BayesianRegression(priors=priors).fit_moments(
        bl.scan(ROWS, "y", features=["tv", "price"])
    )
    assert_allclose([once.coef_, summed.coef_], [model.coef_] * 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"radio": "flat"}, "no term or coefficient 'radio'"),
        ({"tv": "large"}, "must be \\(mean, std\\)"),
        ({"tv": (1, 0)}, "prior std of 'tv'"),
        ({"arm=A": (0, 1)}, "is the baseline"),
        ({"s(x)": "positive"}, "give s\\(\\) a shape"),
        ({"intercept": "positive"}, "takes no sign"),
    ],
)
def test_bad_priors_are_refused(priors, message):
    with pytest.raises(ValueError, match=message):
        bl.fit("y ~ tv + arm + s(x)", ROWS, priors=priors)


def test_nothing_carries_on_as_if_there_were_no_constraint():
    model = bl.fit("y ~ tv + price", ROWS, priors={"price": "negative"})
    for call in (
        lambda: model.posterior_.update(ROWS, ROWS.y),
        lambda: bl.OnlineRegression.from_posterior(model.posterior_),
        lambda: model.leave_one_out(ROWS),
        lambda: bl.compare({"a": model, "b": model}),
        lambda: model.contrast({"tv": 1}, anytime=True),
    ):
        with pytest.raises(ValueError, match="a sign or a shape"):
            call()
    assert model.posterior_.sample(1000, rng=0)[:, 2].max() <= 0
