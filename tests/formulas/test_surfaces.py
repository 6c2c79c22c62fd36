"""`te()`, a curve that multiplies a number, `s(.)`, and formulas in scikit-learn's copies."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import bayeslin as bl
from bayeslin.reference.splines import spline_basis


def hills(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "x": rng.random(n),
            "hour": rng.uniform(0, 24, n),
            "dose": rng.normal(2, 1, n),
            "flag": rng.random(n) < 0.3,
            "town": rng.choice(["Bath", "York"], n),
            "g": rng.integers(0, 20, n),
        }
    )
    rows["truth"] = np.sin(3 * rows.x) * np.cos(rows.hour * np.pi / 12) + rows.x
    return rows.assign(y=rows.truth + 0.3 * rng.normal(size=n))


ROWS, NEW = hills(), hills(500, 1)


def test_a_surface_spans_the_products_of_two_splines():
    model = bl.fit("y ~ te(x, hour, k=[4, 5], period=[None, 24])", ROWS)
    (term,) = model.formula_._design.terms.values()
    first, second = (
        spline_basis(NEW.x.to_numpy(), term.basis.knots[0], 0),
        spline_basis(NEW.hour.to_numpy(), term.basis.knots[1], 24),
    )
    products = np.einsum("ni,nj->nij", first, second).reshape(500, -1)
    design = np.c_[np.ones(500), model.formula_.design_matrix(NEW)]
    assert design.shape == products.shape
    assert_allclose(design @ np.linalg.lstsq(design, products, None)[0], products, atol=1e-9)
    assert_allclose(model.predict(NEW), design @ np.r_[model.intercept_, model.coef_])


@pytest.mark.parametrize(
    "terms",
    [
        "te(x, hour, period=[None, 24])",
        "te(hour, x, period=[24, None]) + s(x)",
        "te(x, hour) + x + (1 | g)",
        "te(x, hour, by=town, k=6, period=[None, 24])",
    ],
)
def test_a_surface_finds_the_truth_from_any_source(terms, tmp_path):
    model = bl.fit(f"y ~ {terms}", ROWS)
    found = model.forecast(NEW, include_noise=False)
    assert np.std(found.mean - NEW.truth) < 0.07
    assert np.mean((found.lower < NEW.truth) & (NEW.truth < found.upper)) > 0.85
    bl.save(bl.fit(f"y ~ {terms}", [ROWS[:700], ROWS[700:]]), tmp_path / "model.npz")
    assert_allclose(bl.load(tmp_path / "model.npz").predict(NEW), found.mean, atol=1e-4)
    if "24" in terms:
        assert_allclose(model.predict(NEW.assign(hour=NEW.hour + 24)), found.mean, atol=1e-9)


def test_each_direction_has_its_own_smoothness_in_any_units():
    rows = ROWS.assign(y=np.sin(12 * ROWS.x) * (1 + ROWS.hour / 24) + ROWS.y - ROWS.truth)
    model = bl.fit("y ~ te(x, hour)", rows)
    assert model.edf_["te(x, hour)"] < 30
    scaled = rows.assign(x=1e6 * rows.x)
    assert_allclose(
        bl.fit("y ~ te(x, hour)", scaled).predict(scaled), model.predict(rows), atol=5e-3
    )


def test_a_curve_may_multiply_a_number():
    rows = ROWS.assign(y=ROWS.dose * (1 + np.sin(40 * ROWS.x)) + ROWS.y - ROWS.truth)
    model = bl.fit("y ~ s(x, by=dose)", rows)
    slopes = model.predict(NEW.assign(dose=1)) - model.predict(NEW.assign(dose=0))
    assert np.abs(slopes - 1 - np.sin(40 * NEW.x)).mean() < 0.03


def test_a_dot_gives_each_number_a_curve(tmp_path):
    rows = ROWS.drop(columns="truth")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    expected = bl.fit("y ~ s(x) + s(dose) + flag + town + s(hour, period=24)", rows)
    for source in (rows, tmp_path / "rows.csv"):
        model = pickle.loads(pickle.dumps(bl.fit("y ~ s(.) + s(hour, period=24) - g", source)))
        assert set(model.coef_names_) == set(expected.coef_names_)
        assert_allclose(model.predict(NEW), expected.predict(NEW), atol=1e-4)
    with pytest.raises(ValueError, match=r"smoothness of s\(\.\)"):
        bl.fit("y ~ s(.)", rows, bl.LeastSquares())


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("te(x)", "expected ','"),
        ("te(x, hour, period=24)", "both directions"),
        ("te(x, hour, k=30)", "400 at most"),
        ("te(x, hour, shape='increasing')", "takes 2 columns"),
        ("s(x, shape='convex')", "'increasing' or 'decreasing'"),
        ("s(hour, period=24, shape='increasing')", "takes no shape"),
        ("s(x, knots=[0, None, 1, 2])", "knots must list"),
        ("s(., by=town)", "takes only k"),
        ("s(.):town", "cannot be part of an interaction"),
    ],
)
def test_bad_terms_are_refused(term, message):
    with pytest.raises(ValueError, match=message):
        bl.fit(f"y ~ {term}", ROWS)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(x) + s(hour)", {}),
        ("exp(y) ~ x + (x | g:town)", {}),
        ("flag ~ x + town", {"levels": {"town": np.array(["York", "Bath"])}}),
        ("y ~ x", {"absorb": "g", "weight": "hour"}),
    ],
)
def test_cross_validation_fits_the_formula_on_each_fold(formula, options):
    model = pickle.loads(pickle.dumps(bl.fit(formula, ROWS, **options)))
    folds = KFold(3).split(ROWS)
    expected = [bl.fit(formula, ROWS.iloc[a], **options).score(ROWS.iloc[b]) for a, b in folds]
    assert_allclose(cross_val_score(model, ROWS, cv=3, error_score="raise"), expected)
    copy = pickle.loads(pickle.dumps(clone(model)))
    assert_allclose(cross_val_score(copy, ROWS, model.formula_.target(ROWS), cv=3), expected)


def test_y_may_stand_apart_but_may_not_differ():
    model = bl.fit("y ~ s(x)", ROWS)
    search = GridSearchCV(model, {"noise": ["constant", "student"]}, cv=3).fit(ROWS[["x"]], ROWS.y)
    assert str(search.best_estimator_.formula_) == "y ~ s(x)"
    with pytest.raises(ValueError, match="differs from the left side"):
        clone(bl.fit("exp(y) ~ x", ROWS)).fit(ROWS, ROWS.y)
