"""What the rows cannot tell is infinite or NaN."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import close

import bayeslin as bl


@pytest.fixture
def table(rng):
    n = 600
    firm, year = np.arange(n) // 10, np.arange(n) % 10
    columns = {"x": rng.normal(size=n), "firm": firm, "year": year, "g": rng.choice(["a", "b"], n)}
    return pd.DataFrame(columns).assign(y=rng.normal(size=n) + rng.normal(size=60)[firm])


def errors(model):
    return model.summary().to_frame()["stderr"]


def infinite(model):
    return errors(model).index[np.isinf(errors(model))].tolist()


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "HAC"])
@pytest.mark.parametrize(
    ("right", "level", "unknown"),
    [
        ("0 + g + x", "c", ["g=c"]),
        ("g + x", "c", ["g=c"]),
        ("g + x", "0th", ["intercept", "g=a", "g=b"]),
    ],
)
def test_a_level_with_one_row_has_no_robust_error(table, kind, right, level, unknown):
    table.loc[599, "g"] = level
    model = bl.fit(f"y ~ {right}", table, bl.LeastSquares(covariance=kind))
    assert infinite(model) == infinite(pickle.loads(pickle.dumps(model))) == unknown
    without = bl.fit(f"y ~ {right}", table[:599], bl.LeastSquares(covariance=kind))
    close(errors(model)["x"], errors(without)["x"], 2e-3)
    difference = {"g=a": 1, "g=b": -1}
    close(model.contrast(difference).std, without.contrast(difference).std, 2e-3)
    assert np.isinf(model.forecast(table).std).nonzero()[0].tolist() == [599]


def test_two_rows_or_equal_targets_are_enough(table):
    table.loc[[0, 1], "g"], table.loc[2, "g"] = "c", "d"
    table.loc[table.g == "a", "y"] = 0.0
    assert infinite(bl.fit("y ~ g", table, bl.LeastSquares(covariance="HC1"))) == ["g=d"]


def test_a_weak_prior_does_not_stand_in_for_the_noise(table):
    table.loc[0, "g"] = "c"
    model = bl.fit("y ~ g + x", table, bl.BayesianRegression(0.01, covariance="HC1"))
    assert infinite(model) == ["g=c"]
    assert np.isinf(np.diag(model.posterior_.covariance)).any()
    with pytest.raises(ValueError, match="one row or one cluster alone"):
        model.posterior_.sample(1)


@pytest.mark.parametrize("cluster", ["firm", ["firm", "year"]])
def test_a_level_in_one_cluster_has_no_clustered_error(table, cluster, tmp_path):
    table.loc[(table.firm == 7) & (table.year < 6), "g"] = "c"
    table.to_parquet(tmp_path / "rows.parquet", row_group_size=73)
    for source in (table, tmp_path / "rows.parquet"):
        assert infinite(bl.fit("y ~ g + x", source, bl.LeastSquares(), cluster=cluster)) == ["g=c"]


@pytest.mark.parametrize("absorb", ["firm", ["firm", "year"]])
@pytest.mark.parametrize("treated", [1, 2, 30])
def test_one_treated_cluster_has_no_clustered_error(table, absorb, treated):
    table["policy"] = 1.0 * (table.firm < treated) * (table.year > 4)
    table["x"] += 1e6
    model = bl.fit("y ~ policy + x", table, bl.LeastSquares(), absorb=absorb, cluster="firm")
    assert infinite(model) == (["policy"] if treated == 1 else [])


def test_few_clusters_are_enough_if_the_others_determine_the_fit(rng):
    X, cluster = rng.normal(size=(24, 20)), np.arange(24) % 4
    model = bl.LeastSquares().fit(X, rng.normal(size=24), cluster=cluster)
    assert np.isinf(model.stderr_).all()  # the other clusters have too few rows to determine any
    X, cluster = rng.normal(size=(200, 20)), np.arange(200) % 4
    assert np.isfinite(
        bl.LeastSquares().fit(X, rng.normal(size=200), cluster=cluster).stderr_
    ).all()


@pytest.mark.parametrize(
    ("more", "estimator", "options"),
    [
        ("", bl.LeastSquares(), {}),
        ("", bl.BayesianRegression(0.0), {}),
        ("", bl.LeastSquares(), {"absorb": "firm"}),
        (" + (1 | firm)", None, {}),
    ],
)
@pytest.mark.parametrize("fault", ["empty cell", "copy", "constant"])
@pytest.mark.filterwarnings("ignore:the absorbed factors leave nothing")
def test_a_forecast_that_the_rows_cannot_determine_is_nan(table, more, estimator, options, fault):
    table = table.assign(h=np.where(table.year < 5, "u", "v"), twice=2 * table.x + 1, fee=0.1)
    table = table[(table.g == "b") | (table.h == "u")]
    right, change = {
        "empty cell": ("g * h", {"g": "a", "h": "v"}),
        "copy": ("x + twice", {"twice": 9.0}),
        "constant": ("x + fee", {"fee": 0.2}),
    }[fault]
    model = bl.fit(f"y ~ {right}{more}", table, estimator, **options)
    rows = pd.concat([table, table[:1].assign(**change)])
    forecast = model.forecast(rows)
    for means in (model.predict(rows), forecast.mean):
        assert np.isnan(means).nonzero()[0].tolist() == [len(table)]
    assert (forecast.std[-1], forecast.lower[-1], forecast.upper[-1]) == (np.inf, -np.inf, np.inf)
    assert np.isfinite(forecast.std[:-1]).all()
    with pytest.raises(ValueError, match="cannot determine the forecast"):
        bl.diagnose(model, rows)


@pytest.mark.parametrize(
    ("more", "estimator"),
    [
        ("", bl.BayesianRegression()),
        ("", bl.BayesianRegression("ard")),
        ("", bl.Conformal(bl.BayesianRegression())),
        (" + (1 | firm)", bl.HierarchicalRegression(prior_precision=None)),
    ],
)
@pytest.mark.parametrize("fee", [0.0, 0.1, 1e9 + 0.1])
def test_a_learned_prior_cannot_bound_a_feature_that_never_varied(table, more, estimator, fee):
    model = bl.fit(f"y ~ x + fee{more}", table.assign(fee=fee), estimator)
    for each in (model, pickle.loads(pickle.dumps(model))):
        upper = each.predict_interval(table[:2].assign(fee=[fee, fee + 1]))[1]
        assert np.isinf(upper).tolist() == [False, True]


@pytest.mark.parametrize("estimator", [bl.BayesianRegression(), bl.BayesianRegression(0.0)])
def test_it_stays_unbounded_when_the_noise_has_a_shape(rng, estimator):
    x = rng.normal(size=5000)
    table = pd.DataFrame({"x": x, "fee": 1.0, "y": x + rng.exponential(size=5000) ** 2})
    model = bl.fit("y ~ x + fee", table, estimator)
    forecast = model.forecast(rows := {"x": [0.0, 0.0], "fee": [1.0, 2.0]})
    assert forecast.median[0] < forecast.mean[0] - 1
    assert (forecast.std[1], forecast.lower[1], forecast.upper[1]) == (np.inf, -np.inf, np.inf)
    assert np.isinf(model.predict(rows, True)[1]).tolist() == [False, True]


def test_an_undetermined_row_spoils_a_score_only_if_it_has_weight(table):
    model = bl.fit("y ~ x + fee", table.assign(fee=0.0), bl.LeastSquares())
    rows = table.assign(fee=1.0 * (table.index == 0))
    assert np.isnan(model.score(rows))
    close(model.score(rows, sample_weight=1 - rows.fee), model.score(rows[1:]))
