"""Average effects and marginal means, beside statsmodels and beside sums of forecasts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import bayeslin as bl


def trial(n=600, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "arm": rng.choice(["A", "B", "C"], n),
            "site": rng.choice(["north", "south"], n),
            "shop": rng.integers(0, 20, n),
            "week": rng.integers(0, 7, n),
            "treat": rng.integers(0, 2, n),
            "x": rng.uniform(1, 3, n),
            "z": rng.normal(size=n),
        }
    )
    eta = 0.4 * (rows.arm == "B") + np.sin(rows.x) * (1 + rows.z / 4) + 0.3 * rows.treat - 0.8
    eta += rng.normal(0, 0.4, 20)[rows.shop] + rng.normal(0, 0.3, 20)[rows.shop] * rows.z
    return rows.assign(
        y=5 + eta + rng.normal(size=n),
        won=1 * (rng.random(n) < expit(eta)),
        count=rng.poisson(np.exp(eta)),
    )


ROWS = trial()
MODELS = {
    "interactions": ("y ~ arm * x + x:z + treat + poly(x, 3):site", {}),
    "functions": ("y ~ arm + log(x) + I(z / x**2) + sin(2 * x):arm + scale(x):treat + sqrt(x)", {}),
    "curves": ("y ~ s(x, by=arm) + s(z, by=x) + treat", {}),
    "surface": ("y ~ te(log(x), z) + arm + treat", {}),
    "logit": ("won ~ arm * x + treat + s(z)", {}),
    "probit": ("won ~ arm + x * z + treat", {"family": "binomial", "link": "probit"}),
    "cloglog": ("won ~ arm + x + treat", {"family": "binomial", "link": "cloglog"}),
    "offset": ("count ~ arm + z + treat + offset(log(x))", {"family": "poisson"}),
    "inverse": ("y ~ arm + x + treat", {"family": "gamma", "link": "inverse"}),
    "slopes": ("y ~ arm + x + z + x:z + treat + (z + treat | shop)", {}),
    "glmm": ("count ~ arm + x + treat + (x | shop)", {"family": "poisson"}),
    "absorbed": ("count ~ arm + x + treat", {"family": "poisson", "absorb": ["shop", "week"]}),
    "lasso": ("y ~ arm * x + treat", {"model": bl.Lasso(0.001)}),
}


@pytest.mark.parametrize("name", MODELS)
def test_they_are_averages_of_forecasts(name):
    formula, options = MODELS[name]
    model = bl.fit(formula, ROWS, **options)

    def mean(**changes):
        return pd.Series(model.predict(ROWS.assign(**changes))).groupby(ROWS.site).mean()

    means = np.array([mean(arm=arm) for arm in "ABC"]).T
    assert_allclose(model.means("arm", ROWS, by="site").estimate, means.ravel(), rtol=1e-9)
    lift = model.effects("arm", ROWS, by="site", relative=True, baseline="C")
    assert_allclose(lift.estimate, (means[:, :2] / means[:, 2:] - 1).ravel(), atol=1e-9)
    assert lift.to_frame().index.tolist() == [
        (s, f"arm={a}") for s in ("north", "south") for a in "AB"
    ]
    slope = (mean(x=ROWS.x + 1e-5) - mean(x=ROWS.x - 1e-5)) / 2e-5
    assert_allclose(model.effects("x", ROWS, by="site").estimate, slope, atol=1e-6)
    change = model.effects("treat", ROWS, by="site").estimate
    assert_allclose(change, mean(treat=1) - mean(treat=0), atol=1e-9)
    assert_allclose(model.means("x", ROWS, by="site", at=[2]).estimate, mean(x=2), rtol=1e-9)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_errors_are_those_of_statsmodels(link):
    model = bl.fit("won ~ x + z + treat", ROWS, family="binomial", link=link, priors="flat")
    fitted = getattr(smf, link)("won ~ x + z + treat", ROWS).fit(disp=0)
    theirs = fitted.get_margeff(dummy=True)
    ours = pd.concat([model.effects(name, ROWS).to_frame() for name in ("x", "z", "treat")])
    assert_allclose(ours.estimate, theirs.margeff, rtol=1e-6)
    assert_allclose(ours.stderr, theirs.margeff_se, rtol=1e-5 if link == "logit" else 0.02)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["binomial", "poisson"]))
def test_the_core_agrees_with_the_reference(seed, family):
    rows = trial(200, seed)
    X, y = rows[["x", "z"]].to_numpy(), rows["won" if family == "binomial" else "count"]
    model = bl.BayesianRegression(0, family=family, noise="constant").fit(X, y)
    posterior, found = model.posterior_, model.effects("x1", X)
    expected = bl.reference.questions.mean_slope(X, 1, posterior.mean, posterior.covariance, family)
    assert_allclose([found.estimate[0], found.stderr[0]], expected, rtol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("factors", [["shop"], ["shop", "week"]])
def test_absorbed_factors_give_the_errors_of_indicators(family, factors):
    options = {"family": family, "priors": "flat", "noise": "constant"}
    absorbed = bl.fit("count ~ arm + x", ROWS, absorb=factors, **options)
    spelt = bl.fit(
        " + ".join(["count ~ arm + x", *(f"C({name})" for name in factors)]), ROWS, **options
    )
    for question in (
        lambda m: m.means("arm", ROWS, by="site"),
        lambda m: m.effects("x", ROWS[:99], relative=True),
    ):
        assert_allclose(
            question(absorbed).to_frame(), question(spelt).to_frame(), rtol=1e-4, atol=1e-9
        )


def test_they_follow_the_fits_own_errors():
    model = bl.fit("y ~ arm + x", ROWS, bl.LeastSquares(), cluster="shop")
    summary = model.summary().to_frame().loc[["arm=B", "arm=C"]]
    found = model.effects("arm", ROWS).to_frame()
    assert list(found) == ["estimate", "stderr", "lower", "upper", "dof", "p_value", "p_positive"]
    assert_allclose(found[["stderr", "lower", "p_value"]], summary[["stderr", "lower", "p_value"]])
    assert found.dof.tolist() == [19, 19]


def test_every_source_gives_the_same(tmp_path):
    model = bl.fit("won ~ arm * x + treat", ROWS)
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    ROWS.to_parquet(tmp_path / "rows.parquet")
    for name in ("arm", "x", "treat"):
        expected = model.effects(name, ROWS, by=["site", "week"], weight="x").to_frame()
        ordered = ROWS.sort_values("site")
        blocks = iter([ordered[:50], ordered[50:]])
        for source in (
            tmp_path / "rows.csv",
            str(tmp_path / "rows.parquet"),
            blocks,
            ROWS.to_dict("list"),
        ):
            found = model.effects(name, source, by=["site", "week"], weight="x").to_frame()
            pd.testing.assert_frame_equal(found, expected)


def test_a_column_that_starts_with_zeros_and_ones_still_has_a_slope():
    rows = ROWS.sort_values("week")
    model = bl.fit("won ~ week", rows)
    assert_allclose(
        model.effects("week", [rows[:99], rows[99:]]).estimate, model.effects("week", rows).estimate
    )


def test_rows_with_gaps_are_left_out_or_refused():
    gappy = ROWS.assign(z=ROWS.z.where(ROWS.index % 10 > 0))
    model = bl.fit("won ~ arm + z", gappy, missing="drop")
    found = model.effects("arm", gappy, by="site")
    assert_allclose(found.estimate, model.effects("arm", gappy.dropna(), by="site").estimate)
    assert "left out: 60" in str(found)
    with pytest.raises(ValueError, match="row 0, column 'z'"):
        model.set_params(missing="raise").effects("arm", gappy)


def test_several_targets_each_get_their_own():
    both = bl.fit("y + count ~ arm * x", ROWS, bl.LeastSquares()).effects("arm", ROWS, by="site")
    alone = bl.fit("count ~ arm * x", ROWS, bl.LeastSquares()).effects("arm", ROWS, by="site")
    pd.testing.assert_frame_equal(both.to_frame().loc["count"], alone.to_frame())


def test_a_lift_covers_even_where_the_baseline_is_uncertain(rng):
    arms, covered = {"arm": np.repeat(["A", "B"], 20)}, 0
    for _ in range(600):
        y = np.repeat([0.5, 1.5], 20) + rng.normal(size=40)
        lift = bl.LeastSquares().fit(arms, y).effects("arm", arms, relative=True)
        covered += lift.lower[0] < 2 < lift.upper[0]
    assert 0.87 < covered / 600 < 0.96


def test_the_mean_of_a_rare_event_has_a_possible_interval():
    rows = pd.DataFrame(
        {"arm": np.repeat(["A", "B"], 200), "won": 1 * np.isin(np.arange(400), [0, 200, 201])}
    )
    assert (bl.fit("won ~ arm", rows).means("arm", rows).lower > 0).all()


def test_anytime_alarms_are_rare_however_often_a_stream_is_asked(rng):
    plain = anytime = 0
    for _ in range(300):
        stream, looks = bl.OnlineRegression(), []
        for _ in range(28):
            stream.run(rng.integers(0, 2, (200, 1)).astype(float), rng.normal(size=200))
            looks.append([stream.contrast([1], 0.95, each) for each in (False, True)])
        alarms = np.array([[look.lower * look.upper > 0 for look in pair] for pair in looks])
        assert (alarms == [[look.p_value < 0.05 for look in pair] for pair in looks]).all()
        plain, anytime = plain + alarms[:, 0].any(), anytime + alarms[:, 1].any()
    assert plain / 300 > 0.15
    assert anytime / 300 <= 0.05


def test_an_anytime_p_value_is_the_references():
    model = bl.fit("y ~ treat + x", ROWS, bl.LeastSquares())
    found = model.effects("treat", ROWS, anytime=True)
    expected = bl.reference.questions.anytime_p(found.estimate[0] / found.stderr[0], 597, 600)
    assert found.p_value[0] == pytest.approx(expected)
    assert found.p_value[0] < 1


@pytest.mark.parametrize(
    ("formula", "question", "message"),
    [
        ("y ~ x", lambda m: m.effects("arm", ROWS), "no column 'arm'"),
        ("y ~ x", lambda m: m.means("x", ROWS), "list some of its values in at"),
        ("y ~ x", lambda m: m.effects("x", ROWS[:0]), "no rows"),
        ("y ~ x", lambda m: m.effects("x", ROWS, by="town"), "no column 'town'"),
        ("y ~ x", lambda m: m.effects("x", ROWS, weight="z"), "has the weight -"),
        ("y ~ arm", lambda m: m.effects("arm", ROWS, baseline="D"), "no level 'D'"),
        ("y ~ arm", lambda m: m.means("arm", ROWS, at=["D"]), "'D'"),
        ("y ~ x + I(x > 2)", lambda m: m.effects("x", ROWS), "changes in steps"),
        ("log(y) ~ arm", lambda m: m.effects("arm", ROWS, relative=True), "not a relative change"),
        ("y ~ x + (1 | shop)", lambda m: m.effects("shop", ROWS), "give it as by"),
    ],
)
def test_refusals_name_the_cause(formula, question, message):
    with pytest.raises(ValueError, match=message):
        question(bl.fit(formula, ROWS))


def test_a_stream_that_forgets_has_no_anytime_intervals():
    (stream := bl.OnlineRegression(half_life=50)).run(ROWS[["x"]], ROWS.y)
    assert stream.effects("x", ROWS).estimate == pytest.approx(stream.coef_)
    with pytest.raises(ValueError, match="forgets"):
        stream.contrast({"x": 1}, anytime=True)
