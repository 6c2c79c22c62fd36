"""A level whose rows all have weight 0 has no coefficient, but can be forecast."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl
from bayeslin._cli import main

KINDS = [bl.LeastSquares, bl.BayesianRegression, bl.Ridge, bl.Lasso, bl.ElasticNet, bl.LMS]


@pytest.fixture
def table(rng):
    levels, x = np.array(["a", "a", *"bcd" * 20]), rng.normal(size=62)
    y = 2 * x + (levels == "c") + rng.normal(size=62)
    return pd.DataFrame({"x": x, "c": levels, "y": y, "w": 1.0 * (levels != "a")})


def parts(table):
    return table[["x", "c"]], table["y"], table["w"]


def check_forecasts(model, X):
    assert "c=a" not in model.coef_names_
    mean = model.predict(X)
    close(mean[:2], model.intercept_ + model.coef_[0] * X["x"][:2])
    close(mean[2:], model.predict(X[2:]))
    if hasattr(model, "predict_interval"):
        lower, upper = model.predict_interval(X)
        assert (upper - lower)[:2].tolist() == [np.inf] * 2
        close(upper[2:], model.predict_interval(X[2:])[1])
    with pytest.raises(ValueError, match="level 'z' at row 0"):
        model.predict(X.replace("a", "z"))


@pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")
@pytest.mark.parametrize("kind", [*KINDS, bl.RidgeCV, bl.LassoCV])
def test_every_fit_forecasts_its_own_rows(table, kind, tmp_path):
    fitted = kind().fit(*parts(table))
    bl.save(fitted, tmp_path / "model.npz")
    models = [fitted, bl.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fitted))]
    for source in [table[:2], table[2:]], [table[2:], table[:2]]:
        models.append(kind().fit_source(source, "y", weight="w"))
    if kind in KINDS:
        models.append(kind().partial_fit(*parts(table[2:])).partial_fit(*parts(table[:2])))
    for model in models:
        check_forecasts(model, table)


def test_every_sum_of_moments_keeps_the_level(table):
    first, rest = (bl.Moments().update(*parts(rows)) for rows in (table[:2], table[2:]))
    for moments in (
        first + rest,
        rest + pickle.loads(pickle.dumps(first)),
        sum(bl.scan_folds(table, "y", 3, weight="w")),
        bl.dask.scan(dd.from_pandas(table, 31), "y", weight="w"),
    ):
        check_forecasts(bl.LeastSquares().fit_moments(moments), table)


def test_a_scan_joins_a_short_first_block_of_no_weight(table, rng):
    table = table.assign(g=[f"g{j // 2}" for j in range(62)])
    pieces = bl.scan([table[j : j + 2] for j in range(0, 62, 2)], "y", weight="w", precise=True)
    close(pieces.scatter, bl.scan(table, "y", weight="w").scatter)


def test_nothing_bounds_the_level(table):
    X, y, w = parts(table)
    assert np.isinf(bl.LeastSquares().fit(X, y, w).leverage(X)).tolist() == (w == 0).tolist()
    posterior = bl.BayesianRegression().fit(X, y, w).posterior_
    without = bl.BayesianRegression().fit(X[2:], y[2:]).posterior_
    assert posterior.log_density(X, y)[:2].tolist() == [-np.inf] * 2
    close(posterior.log_density(X, y)[2:], without.log_density(X[2:], y[2:]))
    assert posterior.kl_divergence(without) == pytest.approx(0, abs=1e-9)
    with pytest.warns(bl.BayeslinWarning, match="row 0 of pool"):
        learner = bl.ActiveLearner.from_posterior(posterior, X)
    for own in learner, pickle.loads(pickle.dumps(learner)):
        assert np.isinf(own.variances_).tolist() == (w == 0).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_the_level_gains_a_coefficient_with_its_first_weight(table, kind):
    X, y, w = parts(table)
    model = kind().partial_fit(X, y, w).partial_fit(X, y)
    if kind is bl.LMS:
        first = pd.get_dummies(X, dtype=float).to_numpy()
        every_level = kind().partial_fit(first, y, w).partial_fit(first, y)
    else:
        every_level = kind().partial_fit(X[2:], y[2:]).partial_fit(X, y)
    close(model.coef_, every_level.coef_)
    if hasattr(model, "predict_interval"):
        assert np.isfinite(model.predict_interval(X)).all()


def test_a_streams_first_rows_name_its_levels_whatever_they_weigh(table):
    X, y, w = parts(table)
    online = bl.OnlineRegression(alpha=1.0)
    online.run(X, y, w)
    online.run(X, y)
    close(online.coef_, bl.Ridge().fit(X, y, np.add(w, 1)).coef_)


def test_a_stream_forecasts_the_level_and_refuses_to_learn_it(table):
    X, y, w = parts(table)
    history = bl.BayesianRegression(1.0, 1.0).fit(X, y, w)
    online = bl.OnlineRegression.from_posterior(history.posterior_)
    check_forecasts(pickle.loads(pickle.dumps(online)), X)
    coef = online.coef_.copy()
    with pytest.raises(ValueError, match="no coefficient to learn"):
        online.run(X[:2], y[:2])
    with pytest.raises(ValueError, match="no coefficient to learn"):
        online.update({"x": 0.0, "c": "a"}, 9.0)
    assert online.run(X[:2], y[:2], [0, 0]).std.tolist() == [np.inf] * 2
    close(online.coef_, coef)
    with pytest.raises(ValueError, match="weight"):
        online.run(X[:2], y[:2], [-1, 0])


def test_a_posterior_refuses_to_learn_the_level(table):
    X, y, w = parts(table)
    fitted = bl.BayesianRegression().fit(X, y, w).posterior_
    for posterior in fitted, bl.OnlineRegression.from_posterior(fitted).posterior_:
        expected = posterior.update(X[2:], y[2:]).mean
        close(posterior.update(X, y, w).mean, expected)
        with pytest.raises(ValueError, match="row 0 has a level"):
            posterior.update(X, y)


def test_the_command_line_forecasts_the_level(table, tmp_path):
    data, model, out = (str(tmp_path / name) for name in ("rows.csv", "model.npz", "out.csv"))
    table.to_csv(data, index=False)
    bl.save(bl.LeastSquares().fit_source(data, "y", weight="w"), model)
    assert main(["predict", model, data, "--output", out]) == 0
    found = pd.read_csv(out)
    close(found["mean"], bl.load(model).predict(table))
    assert np.isinf(found["upper"]).tolist() == (table["w"] == 0).tolist()
