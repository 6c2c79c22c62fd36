"""Categoricals of many levels give what their indicators, spelt out, would give."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin._columns import schema

FORMULA = "y ~ x + c + small"


def shops(rng, n=4000, levels=80):
    codes, x = rng.integers(levels, size=n), rng.normal(size=n)
    rows = pd.DataFrame({"x": x + codes / levels + 100, "c": [f"shop {code:05}" for code in codes]})
    rows = rows.assign(small=rng.choice(list("abc"), n), g=rng.integers(150, size=n))
    return rows.assign(y=x + np.cos(codes) + np.sin(rows.g) / 3 + rng.normal(size=n))


def indicators(rows):
    return pd.get_dummies(rows[["x", "c", "small"]], drop_first=True).to_numpy(float)


@pytest.fixture
def apart(monkeypatch):
    """Fit as if 20 levels were too many for a matrix."""

    def fit(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(schema, "DENSE_LEVELS", 20)
            model = bl.fit(*arguments, **options)
        assert getattr(model, "model_", model)._result.schema.features.apart
        return model

    return fit


@pytest.mark.parametrize("covariance", ["HC0", "HC3", "HAC", "cluster", "two-way"])
@pytest.mark.parametrize("has_weights", [False, True])
def test_robust_errors_from_sparse_scores(rng, covariance, has_weights):
    rows = shops(rng, levels=140)
    rows.loc[0, "c"] = "the only one"
    ways = {"cluster": {"g": rows.g}, "two-way": {"g": rows.g, "h": np.arange(len(rows)) % 300}}
    model = bl.LeastSquares(covariance="classical" if covariance in ways else covariance)
    model.weight_kind, weights = "counts", rng.integers(1, 3, len(rows)) if has_weights else None
    found, expected = (
        model.fit(X, rows.y, weights, cluster=ways.get(covariance)).stderr_
        for X in (rows[["x", "c", "small"]], indicators(rows))
    )
    assert np.isinf(expected).sum() == 1
    np.testing.assert_allclose(found, expected, rtol=1e-7)


def test_checked_noise_from_sparse_scores(rng):
    rows = shops(rng)
    rows["y"] += 4 * rng.normal(size=len(rows)) * (rows.x > 101)
    found = bl.fit(FORMULA, rows, prior_precision=0).summary()
    expected = bl.BayesianRegression(0).fit(indicators(rows), rows.y).summary()
    assert "robust" in str(found)
    np.testing.assert_allclose(found.stderr, expected.stderr, rtol=0.02)


@pytest.mark.parametrize("varying", [None, [0]])
def test_a_mixed_model_beside_many_levels(rng, varying):
    rows, weights = shops(rng), rng.integers(3, size=4000)
    model = bl.HierarchicalRegression(varying, noise="constant")
    found, expected = (
        (model.fit(X, rows.y, weights, groups=rows.g).stderr_, model.forecast(X, groups=rows.g).std)
        for X in (rows[["x", "c", "small"]], indicators(rows))
    )
    close(found[0], expected[0], 1e-6)
    close(found[1], expected[1], 1e-6)


def test_a_slope_for_each_level(rng):
    rows = shops(rng)
    model = bl.fit("y ~ x * c", rows, bl.LeastSquares())
    levels = pd.get_dummies(rows.c).to_numpy(float)
    X = np.hstack([levels, levels * (rows[["x"]].to_numpy() - 100)])
    close(model.predict(rows), X @ np.linalg.lstsq(X, rows.y, rcond=None)[0], 1e-9)


@pytest.mark.parametrize("formula", [FORMULA, "y ~ c", "y ~ x + c + C(g)", "y ~ 0 + c + x"])
@pytest.mark.parametrize("model", [bl.LeastSquares(), bl.BayesianRegression(noise="constant")])
def test_a_term_by_level_is_the_same_model(rng, apart, formula, model):
    rows = shops(rng)
    found, expected = apart(formula, rows, model), bl.fit(formula, rows, model)
    tol = 1e-8 if isinstance(model, bl.LeastSquares) else 3e-3
    assert list(found.coef_names_) == list(expected.coef_names_)
    ours, theirs = found.summary(), expected.summary()
    assert list(ours.names) == list(theirs.names)
    close(ours.coef, theirs.coef, tol)
    np.testing.assert_allclose(ours.stderr, theirs.stderr, rtol=tol)
    weights = {"c=shop 00003": 1, "c=shop 00007": -2, "c=shop 00000": 1}
    close(found.contrast(weights).upper, expected.contrast(weights).upper, tol)
    close(found.forecast(rows).upper, expected.forecast(rows).upper, tol)
    if isinstance(model, bl.LeastSquares):
        for name in "coef_", "intercept_", "stderr_", "rank_", "aic_":
            close(getattr(found, name), getattr(expected, name), tol)
    if isinstance(model, bl.LeastSquares) and found.fit_intercept:
        close(found.f_statistic_, expected.f_statistic_, tol)


def test_every_source_saving_and_new_levels(rng, apart, tmp_path):
    rows = shops(rng).sort_values("c")
    model = apart(FORMULA, rows)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    blocks = [rows[first : first + 300] for first in range(0, len(rows), 300)]
    bl.save(model, tmp_path / "model.npz")
    others = [bl.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))]
    sources = tmp_path / "rows.csv", blocks, dd.from_pandas(rows, npartitions=9, sort=False)
    for other in others + [apart(FORMULA, source) for source in sources]:
        close(other.coef_, model.coef_, 1e-6)
        close(other.forecast(rows).std, model.forecast(rows).std, 1e-6)
    row = {"x": 100.0, "c": "new", "small": "a"}
    with pytest.raises(ValueError, match="not seen in fitting"):
        model.predict(row)
    model.set_params(unseen="average")
    assert model.forecast(row).std > 1.1 * model.forecast(row | {"c": "shop 00001"}).std
    assert bl.diagnose(model, rows) is not None
    with pytest.raises(AttributeError, match="no posterior_, because 'c' has over"):
        _ = model.posterior_


def test_robust_errors_beside_a_term_by_level(rng, apart):
    rows = shops(rng)
    found = apart(FORMULA, rows, bl.LeastSquares(), cluster="g")
    expected = bl.fit(FORMULA, rows, bl.LeastSquares(), cluster="g")
    is_level = np.char.startswith(found.coef_names_.astype(str), "c=")
    close(found.stderr_[~is_level], expected.stderr_[~is_level], 1e-8)
    assert np.isnan(found.stderr_[is_level]).all()
    assert "too many for robust errors" in str(found.summary())


def test_gaps_and_conformal_intervals(rng, apart):
    rows = shops(rng)
    rows.loc[:50, "c"] = None
    found, expected = (fit("y ~ .", rows, missing="impute") for fit in (apart, bl.fit))
    close(found.predict(rows), expected.predict(rows), 3e-3)
    model = apart(FORMULA, rows[51:], bl.Conformal(bl.BayesianRegression()))
    lower, upper = model.predict_interval(new := shops(rng))
    assert 0.87 < ((lower < new.y) & (new.y < upper)).mean() < 0.93


@pytest.mark.parametrize("model", [None, bl.LeastSquares(), bl.Ridge(), bl.Lasso(1e-5)])
def test_twenty_thousand_levels_need_no_option(rng, model, tmp_path):
    rows = shops(rng, 100_000, 20_000)
    fitted = bl.fit(FORMULA, rows, model)
    assert len(fitted.summary().names) > 19_000
    assert fitted.score(rows) > 0.5
    bl.save(fitted, tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_size < 10e6
