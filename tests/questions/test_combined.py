"""Questions to fits that combine several features, each beside an answer found another way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 4)), columns=["x", "z", "i", "u"])
    table = table.assign(arm=rng.choice(["A", "B"], 600), g=rng.integers(30, size=600))
    table = table.assign(t=rng.integers(2, size=600), item=rng.integers(12, size=600))
    heights, slopes = rng.normal(size=(2, 30))[:, table.g]
    signal = 5 * (table.arm == "B") + table.x + heights + slopes * table.t + table.item % 3
    return table.assign(y=signal + rng.normal(size=600))


@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ x:arm", {"absorb": "arm"}), ("y ~ x:arm + (1 | arm)", {})]
)
def test_a_column_with_effects_by_level_is_refused_even_in_an_interaction(rows, formula, options):
    with pytest.raises(ValueError, match="has an effect for each of its levels"):
        bl.fit(formula, rows, **options).effects("arm", rows)


@pytest.mark.parametrize(
    "terms", ["(1 + t | g)", "(1 + t | g) + (1 | item)", "(1 | g) + (1 | item)"]
)
def test_the_mean_of_one_group_has_the_error_of_its_forecast(rows, terms):
    model = bl.fit(f"y ~ arm + t + {terms}", rows)
    grid = pd.DataFrame({"g": range(30), "arm": "A", "t": 1, "item": 3})
    found, expected = (
        model.means("t", grid, by="g", at=[1]),
        model.forecast(grid, include_noise=False),
    )
    assert_allclose([found.estimate, found.stderr], [expected.mean, expected.std], rtol=1e-8)


def test_the_effect_in_one_group_has_the_error_of_its_line(rows, tmp_path):
    model = bl.fit("y ~ t + (1 + t | g)", rows, noise="constant")
    expected = [model.posterior_for(g).contrast([1]).std for g in range(30)]
    assert_allclose(model.effects("t", rows, by="g").stderr, expected, rtol=1e-8)
    for part in range(3):
        rows.sort_values("g")[200 * part :][:200].to_csv(tmp_path / f"{part}.csv", index=False)
    assert_allclose(model.effects("t", tmp_path, by="g").stderr, expected, rtol=1e-8)
    assert_allclose(model.effects("t", rows).stderr, model.stderr_, rtol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_means_over_a_few_groups_cover(family):
    rng, groups = np.random.default_rng(1), np.arange(1200).repeat(10)
    eta = 1 + 0.5 * rng.normal(size=1200)
    table = pd.DataFrame({"g": groups, "region": groups // 4, "x": rng.normal(size=12_000)})
    if family == "poisson":
        table["y"], truth = rng.poisson(np.exp(eta[groups])), np.exp(eta)
    else:
        table["y"], truth = rng.normal(eta[groups]), eta
    found = bl.fit("y ~ x + (1 | g)", table, family=family).means("x", table, by="region", at=[0])
    truth = truth.reshape(-1, 4).mean(axis=1)
    assert 0.85 < np.mean((found.lower < truth) & (truth < found.upper)) < 0.95


@pytest.mark.parametrize("anytime", [False, True])
def test_totals_of_an_experiment_count_as_its_rows_do(anytime):
    totals = pd.DataFrame({"arm": ["A", "B"], "won": [1000, 1060], "n": 10_000})
    each = pd.DataFrame({"arm": [*"AABB"], "won": [1, 0, 1, 0], "n": [1000, 9000, 1060, 8940]})
    found = bl.fit("won ~ arm", totals, family="binomial", trials="n")
    found, expected = (
        model.effects("arm", totals, anytime=anytime)
        for model in (found, bl.fit("won ~ arm", each, weight="n"))
    )
    assert_allclose([found.lower, found.upper], [expected.lower, expected.upper], rtol=1e-4)


def test_totals_of_counts_are_not_shrunk_as_two_rows_would_be():
    totals = pd.DataFrame({"arm": ["A", "B"], "events": [1000, 1030]})
    found = bl.fit("events ~ arm", totals, family="poisson").effects("arm", totals)
    assert_allclose([found.estimate[0], found.stderr[0]], [30, 2030**0.5], rtol=0.01)


def test_a_rate_model_with_one_term_has_effects(rows):
    rows = rows.assign(n=np.arange(600) % 7, days=1 + rows.t)
    model = bl.fit("n ~ arm + offset(log(days))", rows, family="poisson")
    expected = model.predict(rows.assign(arm="B")) - model.predict(rows.assign(arm="A"))
    assert_allclose(model.effects("arm", rows).estimate, expected.mean())


@pytest.mark.parametrize("shape", ["increasing", "decreasing"])
def test_a_shape_is_no_evidence_of_a_slope(rows, shape):
    free = bl.fit("z ~ s(x)", rows).effects("x", rows)
    found = bl.fit(f"z ~ s(x, shape='{shape}')", rows).effects("x", rows)
    assert_allclose(found.p_value, free.p_value, rtol=1e-3)
    assert found.lower[0] <= 0 <= found.upper[0]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_prior_of_the_intercept_is_for_the_summarys(rows, family):
    rows = rows.assign(y=np.arange(600) % 7)
    model = bl.fit("y ~ x + arm", rows, family=family, priors={"intercept": (2, 1e-4)})
    assert_allclose(model.contrast({"intercept": 1}).estimate, 2, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"absorb": "g"}])
def test_a_number_has_a_slope_at_one_too(rows, options):
    rows = rows.assign(k=np.exp(rows.x))
    for formula, name in [("y ~ x + I(x**2)", "x"), ("y ~ log(k)", "k")]:
        model = bl.fit(formula, rows, **options)
        at_one, near = (model.effects(name, {name: at, "g": 0}) for at in (1.0, 1 + 1e-9))
        assert_allclose(at_one.estimate, near.estimate, rtol=1e-6)


def test_a_yes_or_no_column_has_a_difference_in_the_treated_rows_alone(rows):
    rows = rows.assign(n=np.arange(600) % 3 + 2 * rows.t)
    model, treated = bl.fit("n ~ t + x", rows, family="poisson", absorb="g"), rows[rows.t == 1]
    expected = model.predict(treated) - model.predict(treated.assign(t=0))
    assert_allclose(model.effects("t", treated).estimate, expected.mean())


def test_an_instrument_that_a_control_spans_is_refused(rows):
    with pytest.raises(ValueError, match="z:arm spans z"):
        bl.fit("y ~ x + z:arm", rows, instruments={"x": ["i", "z"]})


def test_forecasts_under_weak_instruments_have_the_intervals_of_means(rows):
    rows = rows.assign(p=0.2 * rows.i + rows.u + rows.x)
    model = bl.fit("y ~ p", rows, instruments={"p": "i"})
    assert model.first_stage_f_["p"] < 30
    found = model.forecast({"p": [-3.0, 5.0]}, include_noise=False)
    expected = model.means("p", rows, at=[-3, 5])
    assert_allclose([found.lower, found.upper], [expected.lower, expected.upper], rtol=1e-8)
    with pytest.raises(ValueError, match="instruments are weak"):
        bl.fit("y ~ p", rows, instruments={"p": "i"}, absorb="g").forecast(rows)


def test_a_test_says_where_it_holds_a_number(rows):
    assert "'arm' is tested where 't' is 0" in str(bl.fit("y ~ arm * t + x", rows).test())
    assert "tested where" not in str(bl.fit("y ~ arm + t + x", rows).test())


def test_the_level_of_the_gaps_is_no_baseline(rows):
    rows.loc[:2, "arm"] = None
    found = bl.fit("y ~ arm", rows, missing="impute").effects("arm", rows)
    assert found.names.tolist() == ["arm=B", "arm=(missing)"]


def test_a_boolean_may_be_the_baseline(rows):
    rows = rows.assign(b=rows.t == 1)
    model = bl.fit("y ~ b", rows)
    assert_allclose(model.effects("b", rows, baseline=True).estimate, -model.coef_)
