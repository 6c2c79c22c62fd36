"""The models of groups take keys, and give tables and contrasts, in one way."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl


@pytest.fixture
def rows(rng):
    n = 600
    frame = pd.DataFrame(
        {
            "x": 50 + rng.normal(size=n),
            "kind": rng.choice(list("abc"), n),
            "shop": rng.choice(["Bath", "Hull", "Leeds", "Ripon", "York"], n),
        }
    )
    shifts = frame.shop.str.len() + (frame.kind == "b")
    return frame, (frame.x + shifts + rng.normal(size=n)).rename("y")


def bank_of(X, y, **options):
    bank = bl.OnlinePerGroup(bl.OnlineRegression(**options))
    bank.run(X, y, groups="shop")
    return bank


def test_a_bank_finds_the_columns_of_its_keys(rows, tmp_path):
    X, y = rows
    bl.save(bank_of(X, y), tmp_path / "bank.npz")
    bank = bl.load(tmp_path / "bank.npz")
    assert (bank.feature_names_in_.tolist(), bank.n_features_in_) == (["x", "kind"], 2)
    assert_array_equal(bank.predict(X), bank.predict(X, groups="shop"))
    assert bank.forecast(X.iloc[0].to_dict()).mean == pytest.approx(bank.predict(X)[0])
    bank.run(X, y)
    assert bank.n_samples_.sum() == 2 * len(y)
    with pytest.raises(ValueError, match=r"or X must have the columns \['shop'\]"):
        bank.predict(X[["x", "kind"]])
    with pytest.raises(ValueError, match="text names columns: pass values as an array"):
        bank.predict({"x": 50, "kind": "a"}, groups=["York"])
    with pytest.raises(ValueError, match="groups must be given"):
        bl.OnlinePerGroup().run(X, y)


def test_the_name_of_the_keys_column_does_not_become_a_key(rows):
    for bank in bank_of(*rows), bl.OnlinePerGroup():
        with pytest.raises(ValueError, match="'shop' names a column of x"):
            bank.update({"x": 50.0, "kind": "a", "shop": "York"}, 54.0, group="shop")
        assert "shop" not in bank
        bank.update({"x": 50.5, "kind": "a"}, 54.0, group="x")
        assert "x" in bank


@pytest.mark.parametrize("features", [["x"], ["x", "kind"]])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_table_of_many_keys_has_each_keys_own(rows, features, fit_intercept):
    X, y = rows[0][[*features, "shop"]], rows[1]
    each = bl.PerGroup(bl.BayesianRegression(fit_intercept=fit_intercept)).fit(X, y, groups="shop")
    banks = [bank_of(X, y, fit_intercept=fit_intercept, half_life=own) for own in (None, "auto")]
    for model in each, *banks:
        table = model.summary(0.8).to_frame()[["coef", "stderr", "lower", "upper"]]
        tables = {key: model[key].summary(0.8).to_frame()[table.columns] for key in model}
        assert list(table.index) == [f"{key}: {row}" for key in tables for row in tables[key].index]
        assert_allclose(table, pd.concat(tables), rtol=1e-6)
        if "kind" in features and fit_intercept and model is not banks[1]:
            assert table.lower["York: kind=b"] > 0.3
            assert model.summary().baselines == {"kind": "a"}


def test_a_table_of_many_keys_takes_targets_and_empty_keys(rows):
    X, y = rows
    each = bl.PerGroup(bl.BayesianRegression())
    with pytest.warns(bl.BayeslinWarning, match="no-rows"):
        each.fit(X, pd.DataFrame({"y": y, "z": -y}), (X.shop != "Bath") * 1, groups="shop")
    coef = each.summary().to_frame().coef
    assert coef["y"].isna().tolist() == [True] * 4 + [False] * 16
    assert_allclose(coef["y"], -coef["z"])
    bank = bl.OnlinePerGroup(keys=["Ayr"])
    bank.run(X, y, groups="shop")
    assert np.isinf(bank.summary().to_frame().stderr["Ayr: kind=b"])


def test_keys_that_look_alike_are_named(rows):
    X, y = rows
    X.loc[:40, "shop"] = "york"
    for fit in [
        lambda: bl.HierarchicalRegression().fit(X, y, groups="shop"),
        lambda: bl.PerGroup(bl.Ridge()).fit(X, y, groups="shop"),
        lambda: bl.LeastSquares().fit(X, y, absorb="shop"),
    ]:
        with pytest.warns(bl.BayeslinWarning, match="group of its own: 'York', 'york' in 'shop'"):
            fit()


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_hierarchical_contrast_is_generalised_least_squares(rows, fit_intercept):
    X, y = rows
    model = bl.HierarchicalRegression(fit_intercept=fit_intercept).fit(X, y, groups="shop")
    terms = "y ~ x + kind" if fit_intercept else "y ~ 0 + x + kind"
    same = np.equal.outer(X.shop.to_numpy(), X.shop.to_numpy())
    noise = model.group_covariance_["shop"] * same + model.noise_variance_ * np.eye(len(y))
    gls = smf.gls(terms, X.assign(y=y), sigma=noise).fit()
    names = {"Intercept": "intercept", "x": "x"} | {
        f"kind[{prefix}{kind}]": f"kind={kind}" for kind in "abc" for prefix in ("", "T.")
    }
    for weights in [{"kind=b": 1, "kind=c": -1}, {"intercept": -2 * fit_intercept, "x": -100}]:
        weights = {name: weight for name, weight in weights.items() if weight}
        row = np.array([weights.get(names[name], 0) for name in gls.params.index])
        found = model.contrast(weights)
        expected = row @ gls.params, np.sqrt(row @ gls.normalized_cov_params @ row)
        assert_allclose([found.estimate, found.std], expected, 1e-7)
    table, own = model.summary(0.8).to_frame(), model.contrast({"x": 1}, 0.8)
    assert_allclose([own.lower, own.upper], table.loc["x", ["lower", "upper"]].astype(float))


def test_a_hierarchical_contrast_that_the_rows_leave_open_is_infinite(rows):
    X, y = rows
    model = bl.HierarchicalRegression().fit(X.assign(copy=1e12 * X.x), y, groups="shop")
    assert model.contrast({"x": 1}).std == model.contrast({"copy": 1}).std == np.inf
    alone = bl.HierarchicalRegression().fit(X, y, groups="shop")
    assert model.contrast({"x": 1, "copy": 1e12}).std == pytest.approx(alone.stderr_[0], 1e-5)
    assert model.contrast({}).std == 0


def test_diagnose_tests_other_groups_than_the_models_own(rows, rng):
    X, y = rows
    X["shop"], X["day"] = X.shop.str.len(), rng.integers(0, 20, len(y))
    y, fitted = y + rng.normal(size=20)[X.day], X[["x", "kind", "shop"]]
    each = bl.PerGroup(bl.LeastSquares())
    for model in bl.HierarchicalRegression(), each, bl.Conformal(each):
        model.fit(fitted, y, groups="shop")
        report = bl.diagnose(model, X, y, groups="day")
        assert report.coverage == bl.diagnose(model, X, y).coverage
        assert "Residuals that share 'day'" in str(report)


def test_conformal_forecasts_are_its_intervals(rows):
    X, y = rows
    safe = bl.Conformal(bl.HierarchicalRegression()).fit(X, y, groups="shop")
    live = bl.OnlineConformal(bl.OnlinePerGroup(), level=0.8)
    live.run(X, y, groups="shop")
    for model in safe, live:
        own = model.forecast(X, 0.8)
        assert_array_equal(own.mean, model.predict(X))
        assert_array_equal([own.lower, own.upper], model.predict_interval(X, 0.8))
        assert own.level == 0.8
        assert np.isnan(own.std).all()
        assert "Forecasts have conformal" in str(model.summary())
    assert f"have held {live.coverage_:.1%}" in str(live.summary())
    with pytest.raises(ValueError, match="are for new observations"):
        live.predict_interval(X, include_noise=False)
    with pytest.raises(ValueError, match="a delay in rows counts each key's own"):
        live.run(X, y, delay=2)
