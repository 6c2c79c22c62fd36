"""A formula's columns: beside formulaic and statsmodels, in chunks, and from every source."""

import pickle

import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl

FORMULAS = [
    "y ~ x + z",
    "log(y) ~ np.log(x) + I(z ** 2) + {x / 2 - z} + x:z",
    "y ~ a * b + z",
    "y ~ a * z + b:x",
    "y ~ a:b",
    "y ~ a + b - 1",
    "y ~ 0 + a:b + c:C(m)",
    "y ~ c + a:b - 1",
    "y ~ a / b / z",
    "y ~ (b + c + z) ** 3 - b:c:z",
    "y ~ C(m) * `unit price`",
    "y ~ center(x) * scale(z) + poly(`unit price`, 3) * c",
    "y ~ I(center(log(x)) ** 2) + z %in% b",
]
LEARNING = "log(y) ~ s(x) + s(z, by=c, k=8) + a * b + poly(`unit price`, 2) + I(scale(m) ** 2)"


def formulaics(formula, frame):
    """Its design, under our names."""
    y, X = formulaic.model_matrix(formula, frame)
    names = X.columns.str.replace(r"(?<!\d\))\[(?:T\.)?(\w+)\]", r"=\1", regex=True)
    X = pd.DataFrame(X.to_numpy(float), columns=names.str.replace("np.", ""))
    return y.to_numpy().ravel(), X.rename(columns={"x / 2 - z": "I(x / 2 - z)"})


def chunks(frame, size=170):
    return [frame[start : start + size] for start in range(0, len(frame), size)]


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_design_is_formulaics(formula, shops):
    model = bl.fit(formula, chunks(shops), bl.LeastSquares())
    y, X = formulaics(formula, shops)
    assert model.fit_intercept == ("Intercept" in X)
    X = X.drop(columns="Intercept", errors="ignore")
    assert sorted(model.coef_names_) == sorted(X.columns)
    assert_allclose(model.formula_.design_matrix(shops), X[model.coef_names_], atol=1e-12)
    assert_allclose(model.formula_.target(shops), y)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(st.lists(st.sampled_from("abxz"), min_size=1, max_size=3, unique=True), min_size=1),
    st.booleans(),
)
def test_any_terms_have_formulaics_design(terms, has_intercept):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(80, 3)), columns=list("xzy"))
    frame = frame.assign(a=rng.choice(list("pqr"), 80), b=rng.choice(list("uv"), 80))
    formula = f"y ~ {' + '.join(map(':'.join, terms))}" + " - 1" * (not has_intercept)
    model = bl.fit(formula, frame, bl.LeastSquares())
    X = formulaics(formula, frame)[1].drop(columns="Intercept", errors="ignore")
    assert sorted(model.coef_names_) == sorted(X.columns)
    assert_allclose(model.formula_.design_matrix(frame), X[model.coef_names_])


def test_coefficients_and_errors_are_statsmodels(shops):
    formula = "np.log(y) ~ b * z + c * C(m) + I(x ** 2)"
    theirs, ours = smf.ols(formula, shops).fit(), bl.fit(formula, shops, bl.LeastSquares())
    names = theirs.params.index.str.replace(r"\[T\.(\w+)\]", r"=\1", regex=True)
    table = ours.summary().to_frame().loc[names.str.replace("Intercept", "intercept")]
    assert_allclose(table["coef"], theirs.params, rtol=1e-9)
    assert_allclose(table["stderr"], theirs.bse, rtol=1e-9)
    expected = theirs.get_prediction(shops[:5]).conf_int(obs=True, alpha=0.1)
    assert_allclose(np.transpose(ours.predict_interval(shops[:5])), expected)
    assert ours.score(shops) == pytest.approx(theirs.rsquared)


def test_plain_terms_are_the_plain_model(shops):
    ours = bl.fit("y ~ x + b", shops, unseen="average")
    plain = bl.BayesianRegression(unseen="average").fit(shops[["x", "b"]], shops.y)
    assert_array_equal(ours.coef_names_, plain.coef_names_)
    rows = {"x": [1, 2], "b": ["u", "new"]}
    assert_allclose(ours.predict(rows, return_std=True), plain.predict(rows, return_std=True))


@pytest.mark.parametrize(
    "model", [bl.Ridge(), bl.RidgeCV(), bl.Lasso(1e-3), bl.LassoCV(), bl.BayesianRegression(1.0)]
)
def test_every_estimator_fits_the_design(model, shops):
    fitted = bl.fit("y ~ log(x) * c + b:c", shops, model)
    X = fitted.formula_.design_matrix(shops)
    if isinstance(model, bl.LassoCV):  # whose folds differ
        model = bl.Lasso(fitted.alpha_)
    assert not hasattr(model, "formula_")
    assert_allclose(fitted.predict(shops), model.fit(X, shops.y).predict(X), atol=2e-3)


def test_every_source_gives_the_model_of_one_frame(shops, tmp_path):
    shops.to_csv(tmp_path / "a.csv", index=False)
    shops.to_parquet(tmp_path / "a.parquet", row_group_size=100)
    lazy = dd.from_pandas(shops, npartitions=3)
    sources = [chunks(shops), chunks(shops[::-1], 250), tmp_path / "a.csv", tmp_path / "a.parquet"]
    models = [bl.fit(LEARNING, own) for own in (*sources, pl.from_pandas(shops).lazy(), lazy)]
    whole, constant = bl.fit(LEARNING, shops), bl.fit(LEARNING, shops, noise="constant")
    for moments in bl.scan(chunks(shops), formula=LEARNING), bl.dask.scan(lazy, formula=LEARNING):
        model = bl.BayesianRegression().fit_moments(moments)
        assert_allclose(model.predict(shops, True), constant.predict(shops, True), atol=1e-7)
    for model in models:
        assert_array_equal(model.coef_names_, whole.coef_names_)
        assert_allclose(model.predict(shops, True), whole.predict(shops, True), atol=1e-7)
    assert_allclose(bl.dask.predict(whole, lazy).compute(), whole.predict(shops))


def test_a_weight_is_a_frequency(shops):
    counts = shops.assign(n=np.arange(len(shops)) % 3)
    counts.loc[0, ["x", "b"]] = 1e6, "never"  # of weight 0, so it moves no knot and makes no level
    weighted = bl.fit(LEARNING, counts, weight="n")
    repeated = bl.fit(LEARNING, counts.loc[counts.index.repeat(counts.n)])
    assert_allclose(weighted.predict(shops, True), repeated.predict(shops, True), atol=1e-7)


def test_dropped_rows_teach_nothing(shops):
    gappy = shops.copy()
    gappy.loc[0, ["x", "y", "b"]] = 1e6, np.nan, "never"
    gappy.loc[1, "z"] = gappy.loc[2, "a"] = None
    model, clean = bl.fit(LEARNING, gappy, missing="drop"), bl.fit(LEARNING, shops[3:])
    assert model.n_dropped_ == 3
    assert_allclose(model.predict(gappy[1:]), np.r_[np.nan, np.nan, clean.predict(shops[3:])])
    assert model.score(gappy[1:].assign(y=gappy.y.where(gappy.index != 9))) > 0.5


def test_a_dot_is_the_other_columns(shops):
    frame = shops[["y", "x", "b", "m"]].assign(z=np.nan)
    model = bl.fit("log(y) ~ . - z", iter(chunks(frame)), weight="m")
    assert list(model.feature_names_in_) == ["x", "b"]
    assert_allclose(model.coef_, bl.fit("log(y) ~ x + b", frame, weight="m").coef_)
    with pytest.raises(ValueError, match=r"no column 'mm'. Did you mean 'm'"):
        bl.fit("log(y) ~ . - z - mm", frame)


def test_declared_levels_choose_the_baseline(shops):
    levels = {"c": ["yes", "no"], "m": [4, 3, 2, 1]}
    model = bl.fit("y ~ c * C(m)", shops, bl.LeastSquares(), levels=levels)
    assert list(model.coef_names_[:5]) == ["c=no", "C(m)=3", "C(m)=2", "C(m)=1", "c=no:C(m)=3"]
    cell = shops.query("c == 'yes' and m == 4")
    assert model.intercept_ == pytest.approx(cell.y.mean())


def test_a_pipe_takes_what_learns_nothing_and_names_the_rest(shops):
    fixed = "log(y) ~ a + x:z + s(x, knots=[1, 3, 5, 7, 10]) + c:z"
    piped = bl.fit(fixed, iter(chunks(shops)), levels={"c": ["no", "yes"]})
    assert_allclose(piped.predict(shops), bl.fit(fixed, shops).predict(shops))
    for term in ("center(x)", "scale(z)", "poly(x, 2)", "s(x)"):
        pipe = iter(chunks(shops))
        with pytest.raises(ValueError, match="read only once") as caught:
            bl.fit(f"y ~ b + {term}", pipe)
        assert f"But {term} needs" in str(caught.value)
        assert len(list(pipe)) == 4
    with pytest.raises(ValueError, match="But b needs its levels"):
        bl.fit("y ~ b * z", iter(chunks(shops)))


def test_moments_add_only_under_one_design(shops):
    old, new, text = shops[::2], shops[1::2], "y ~ s(x) + b * z"
    first = bl.scan(old, formula=text)
    with pytest.raises(ValueError, match="other knots"):
        first + bl.scan(new, formula=text)
    both = bl.BayesianRegression().fit_moments(first + bl.scan(iter([new]), formula=first.formula))
    assert_allclose(both.predict(shops), bl.fit(first.formula, shops).predict(shops))
    continued = bl.fit(text, old).partial_fit(new, None)
    assert_allclose(continued.predict(shops), both.predict(shops))


def test_the_formula_travels_with_the_model(shops, tmp_path):
    model = bl.fit(LEARNING, shops)
    bl.save(model, tmp_path / "m.npz")
    row = shops.drop(columns="y").iloc[7].to_dict()
    for twin in bl.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model)):
        assert str(twin.formula_) == LEARNING
        assert twin.edf_ == model.edf_
        assert_array_equal(twin.predict(shops, True), model.predict(shops, True))
        assert_allclose(twin.posterior_.predict(row), model.predict(shops)[7])


def test_several_targets_are_each_their_own_fit(shops):
    both = bl.fit("log(y) + z ~ s(x) + a", shops)
    for t, target in enumerate(["log(y)", "z"]):
        alone = bl.fit(f"{target} ~ s(x) + a", shops)
        assert_allclose(both.predict(shops)[:, t], alone.predict(shops), atol=1e-8)
        assert both.edf_["s(x)"][t] == pytest.approx(alone.edf_["s(x)"], abs=1e-6)


@pytest.mark.parametrize(
    "target", ["y", "log(y)", "log1p(y)", "sqrt(y)", "scale(log10(y))", "I(3 - log2(y + 1) / 2)"]
)
def test_intervals_can_be_had_on_the_original_scale(target, shops):
    model = bl.fit(f"{target} ~ s(x) + b * z + a", shops)
    formula, (lower, upper) = model.formula_, model.predict_interval(shops)
    assert_allclose(formula.original_scale(left := formula.target(shops)), shops.y)
    low, high = formula.original_scale((lower, upper))
    is_inside = (low <= shops.y) & (shops.y <= high)
    assert_array_equal(is_inside, (lower <= left) & (left <= upper))
    assert 0.86 < is_inside.mean() < 0.95
