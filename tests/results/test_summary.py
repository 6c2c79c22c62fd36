"""Tables to hand over, contrasts, statistics of fit, and leaving each row out."""

import csv
import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import close, coverage, linear_data
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.outliers_influence import OLSInfluence

import bayeslin as bl
from bayeslin import reference


def towns(rng, n=400):
    X = pd.DataFrame({"g": rng.choice(list("abc"), n), "x": rng.normal(size=n)})
    X["h"] = rng.choice(["u", "v"], n)
    return X, 2 + (X["g"] == "b") - X["x"] + 0.5 * (X["h"] == "v") + rng.normal(size=n)


def test_the_default_table_shows_an_effect_as_plainly_as_least_squares(rng):
    X = pd.DataFrame({"g": rng.choice(["a", "b"], 10_000)})
    y = (X["g"] == "b") + rng.normal(size=10_000)
    model = bl.BayesianRegression().fit(X, y)
    summary, plain = model.summary(), bl.LeastSquares().fit(X, y).summary()
    table = summary.to_frame()
    assert table.index.tolist() == ["intercept", "g=b"]
    close(table["coef"], plain.coef, 1e-3)
    close(table["stderr"], plain.stderr, 1e-3)
    for own in (summary, plain):
        assert own.to_frame()["baseline"].tolist() == ["", "a"]
        assert "Baseline levels: g=a" in repr(own)
    assert summary.names.tolist() == ["intercept", "g=b"]
    close(summary.coef[1], model.coef_[1] - model.coef_[0])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_under_a_flat_prior_the_table_is_that_of_least_squares(rng, fit_intercept, n_targets):
    X, y = towns(rng)
    y = y if n_targets == 1 else pd.DataFrame({"y": y, "z": y**2})
    flat = bl.BayesianRegression(0.0, fit_intercept=fit_intercept, noise="constant")
    found = flat.fit(X, y).summary().to_frame()
    expected = bl.LeastSquares(fit_intercept=fit_intercept).fit(X, y).summary().to_frame()
    pd.testing.assert_frame_equal(found, expected.drop(columns="p_value"), rtol=1e-8)


@given(seed=st.integers(0, 10**6), n=st.sampled_from([3, 30]), fit_intercept=st.booleans())
def test_a_contrast_equals_the_reference(seed, n, fit_intercept):
    rng = np.random.default_rng(seed)
    X, y = linear_data(rng, n=n)
    weights = rng.normal(size=5 + fit_intercept) * (rng.random(5 + fit_intercept) < 0.7)
    found = bl.BayesianRegression(0.5, 2.0, fit_intercept=fit_intercept).fit(X, y).contrast(weights)
    exact = reference.bayesian.posterior(X, y, 0.5, 2.0, fit_intercept=fit_intercept)
    close([found.estimate, found.std], reference.posterior.contrast(exact, weights), 1e-9)


def test_a_contrast_takes_names_and_equals_statsmodels(rng):
    X, y = towns(rng)
    theirs = sm.formula.ols("y ~ g + h + x", X.assign(y=y)).fit()
    model = bl.LeastSquares().fit(X, y)
    for weights, text in [
        ({"g=c": 1, "g=b": -1}, "g[T.c] - g[T.b]"),
        ({"g=b": 1, "g=a": -1}, "g[T.b]"),
        (pd.Series({"x": 2, "intercept": 1}), "Intercept + 2 * x"),
    ]:
        c, test = model.contrast(weights, level=0.8), theirs.t_test(text)
        close(
            [c.estimate, c.std, c.lower, c.upper],
            np.r_[test.effect, test.sd[0], test.conf_int(0.2)[0]],
        )
    flat = bl.BayesianRegression(0.0).fit(X, y)
    assert flat.contrast(1.0 * (flat.coef_names_ == "g=b")).std == np.inf
    for weights, words in [
        ({"g=d": 1}, "no coefficient 'g=d'. Did you mean"),
        ({"x": np.nan}, "weight of 'x' must be finite"),
        ([1, 2], "each of the 4 features"),
    ]:
        with pytest.raises(ValueError, match=words):
            model.contrast(weights)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("constant", ["intercept", "none", "column", "levels"])
@pytest.mark.parametrize("is_redundant", [False, True])
def test_the_statistics_equal_statsmodels(rng, constant, is_redundant):
    X, y = linear_data(rng, n=60, noise=4)
    X = np.column_stack([X, X[:, 0] + X[:, 1]]) if is_redundant else X
    is_odd = np.arange(60) % 2
    more = {"none": [], "levels": [is_odd, 1 - is_odd]}.get(constant, [np.ones(60)])
    design, weights = np.column_stack([X, *more]), rng.integers(1, 3, 60)
    model = bl.LeastSquares(fit_intercept=constant == "intercept")
    model.fit(X if constant == "intercept" else design, y, weights)
    theirs = sm.OLS(y.repeat(weights), design.repeat(weights, axis=0)).fit()
    for ours, name in {
        "r_squared_": "rsquared",
        "adjusted_r_squared_": "rsquared_adj",
        "aic_": "aic",
        "bic_": "bic",
        "f_statistic_": "fvalue",
        "f_p_value_": "f_pvalue",
    }.items():
        close(getattr(model, ours), getattr(theirs, name), 1e-8)
    assert model.summary().facts["R²"] == model.r_squared_


def test_leaving_out_equals_statsmodels_and_refits(rng):
    X, y = linear_data(rng, n=25)
    left = bl.LeastSquares().fit(X, y).leave_one_out(X, y, level=0.8)
    theirs = OLSInfluence(sm.OLS(y, sm.add_constant(X)).fit())
    close(y - left.mean, theirs.resid_press)
    close((y - left.mean) / left.std, theirs.resid_studentized_external)
    close(left.mse, theirs.ess_press / 25)
    close(left.coverage, coverage((left.lower, left.upper), y))
    alone = bl.LeastSquares().fit(X[1:], y[1:]).forecast(X[:1], 0.8)
    close([left.lower[0], left.upper[0]], np.r_[alone.lower, alone.upper])


@pytest.mark.parametrize("n", [4, 25])
@pytest.mark.parametrize("prior", [{}, {"intercept_prior": (1.0, 0.3)}, {"fit_intercept": False}])
def test_leaving_out_equals_the_reference(rng, n, prior):
    X, y = linear_data(rng, n=n)
    left = bl.BayesianRegression(0.5, 2.0, **prior).fit(X, y).leave_one_out(X, y)
    fit = partial(reference.bayesian.posterior, prior_precision=0.5, noise_variance=2.0, **prior)
    close([left.mean, left.std], reference.posterior.leave_one_out(fit, X, y), 1e-9)


def test_leaving_out_with_weights_gaps_and_targets(rng):
    X, y = linear_data(rng, n=30)
    y, weights = np.column_stack([y, y**2]), rng.integers(1, 3, 30)
    rows = X.repeat(weights, axis=0), y.repeat(weights, axis=0)
    expected = bl.LeastSquares().fit(*rows).leave_one_out(*rows)
    X, y, weights = np.r_[X, X[:1] * np.nan], np.r_[y, y[:1]], np.r_[weights, 1]
    left = bl.LeastSquares(missing="drop").fit(X, y, weights).leave_one_out(X, y, weights)
    close(left.upper[:30].repeat(weights[:30], axis=0), expected.upper)
    close([left.mse, left.coverage], [expected.mse, expected.coverage])
    assert np.isnan(left.mean[30]).all()


def test_leaving_out_refuses_other_rows_and_flags_a_lone_one(rng):
    X, y = towns(rng)
    X.loc[17, "g"] = "z"
    model = bl.LeastSquares().fit(X, y)
    with pytest.warns(bl.BayeslinWarning, match="1 of the rows, from row 17"):
        left = model.leave_one_out(X, y)
    assert np.flatnonzero(np.isnan(left.mean)).tolist() == [17]
    close(left.mse, np.mean((y - left.mean).dropna() ** 2))
    for rows in [(X[1:], y[1:]), (X, y + 0.1)]:
        with pytest.raises(ValueError, match="the very rows"):
            model.leave_one_out(*rows)


def test_a_long_table_says_how_to_see_it_all(rng):
    summary = bl.Ridge().fit(*linear_data(rng, n=20, d=250)).summary()
    assert "x249" not in repr(summary)
    assert "51 more coefficients. to_string()" in repr(summary)
    for text in (summary.to_string(), summary.to_markdown(), summary.to_csv()):
        assert "x249" in text
        assert "more" not in text
    assert len(summary.to_frame()) == 251


@pytest.mark.parametrize("n_targets", [1, 2])
def test_the_csv_has_every_digit(rng, n_targets, tmp_path):
    X, y = towns(rng)
    y = y if n_targets == 1 else pd.DataFrame({"y": y, "z": y**2})
    summary = bl.LeastSquares().fit(X, y).summary()
    text = summary.to_csv(tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_bytes().decode() == text
    expected = summary.to_frame().reset_index()
    assert list(csv.reader(io.StringIO(text))) == [
        expected.columns.tolist(),
        *([str(cell) for cell in row] for row in expected.to_numpy().tolist()),
    ]


def test_names_stay_text(rng):
    names = ["=1+1", "a|b", "<b>[x](y)*z*", 'two\nlines,"q"', "snake_case", "www.x.org"]
    X = pd.DataFrame(rng.normal(size=(20, 6)), columns=names).assign(g=["-x", "@y"] * 10)
    summary = bl.LeastSquares().fit(X, pd.Series(rng.normal(size=20), name="`t`")).summary()
    table = pd.read_csv(io.StringIO(summary.to_csv()))
    assert table["name"].tolist() == ["intercept", "'=1+1", *names[1:], "g=@y"]
    assert table["baseline"].iloc[-1] == "'-x"
    lines = summary.to_markdown().splitlines()
    assert lines[0] == r"**Least squares of \`t\`**"
    assert [line.split(" | ")[0][2:] for line in lines[7:13]] == [
        "=1+1",
        r"a\|b",
        r"\<b\>\[x\](y)\*z\*",
        r'two\\nlines,"q"',
        "snake_case",
        r"www\.x.org",
    ]
    assert "<b>" not in summary._repr_html_()
