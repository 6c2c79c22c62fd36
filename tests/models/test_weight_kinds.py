"""Whole weights are counts. Others are sampling weights, whose scale changes nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge, RidgeCV

import bayeslin as bl
from bayeslin._cli import main
from bayeslin.reference.moments import design_effect, sampling_weights

FEATURES = ["x", "z"]


def survey(n=240, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "g": np.arange(n) % 12})
    rows["y"] = 1 + 0.5 * rows.x + rng.normal(size=12)[rows.g] + rng.normal(size=n)
    rows["w"] = rng.lognormal(size=n) * (np.arange(n) % 17 > 0)
    return rows


def blocks(rows, size=50):
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def answers(model, rows):
    table = model.summary().to_frame().select_dtypes(float).to_numpy().ravel()
    forecasts = model.predict_interval(rows) if hasattr(model, "forecast") else model.predict(rows)
    return np.r_[table, np.ravel(forecasts)]


JOBS = {
    "bayesian": ("y ~ x + z", None, {}),
    "flat": ("y ~ x + z", bl.LeastSquares(), {}),
    "stated prior": ("y ~ x + z", bl.BayesianRegression(3.0), {}),
    "learned terms": ("y ~ scale(x) + poly(z, 2)", bl.LeastSquares(), {}),
    "curve": ("y ~ s(x) + z", None, {}),
    "HC3": ("y ~ x + z", bl.LeastSquares(covariance="HC3"), {}),
    "HAC": ("y ~ x + z", bl.LeastSquares(covariance="HAC"), {}),
    "clustered": ("y ~ x + z", None, {"cluster": "g"}),
    "absorbed": ("y ~ x + z", None, {"absorb": "g"}),
    "mixed": ("y ~ x + z + (1 + x | g)", None, {}),
    "student": ("y ~ x + z", None, {"noise": "student"}),
    "varying": ("y ~ x + z", None, {"noise": "varying"}),
    "per group": ("y ~ x + z", bl.PerGroup(bl.LeastSquares()), {"groups": "g"}),
    "average": ("y ~ x + z", bl.ModelAverage(), {}),
    "lasso": ("y ~ x + z", bl.Lasso(0.1), {}),
    "lasso cv": ("y ~ x + z", bl.LassoCV(), {}),
    "ridge cv": ("y ~ x + z", bl.RidgeCV(), {}),
    "conformal": ("y ~ x + z", bl.Conformal(bl.LeastSquares()), {}),
}


@pytest.mark.parametrize("job", JOBS)
def test_the_scale_of_sampling_weights_changes_nothing(job):
    formula, model, options = JOBS[job]
    rows = survey()
    expected = answers(first := bl.fit(formula, rows, model, weight="w", **options), rows)
    for scale, split in ((1e-7, False), (4321.5, False), (1e-3, True)):
        scaled = rows.assign(w=rows.w * scale)
        fitted = bl.fit(formula, blocks(scaled) if split else scaled, model, weight="w", **options)
        assert_allclose(answers(fitted, rows), expected, rtol=1e-4, atol=1e-7)
    assert_allclose(answers(pickle.loads(pickle.dumps(first)), rows), expected, rtol=1e-12)


@pytest.mark.parametrize("job", JOBS)
def test_equal_sampling_weights_are_no_weights(job):
    formula, model, options = JOBS[job]
    rows = survey().assign(w=0.1)
    weighted = bl.fit(formula, rows, model, weight="w", **options)
    plain = bl.fit(formula, rows, model, **options)
    assert_allclose(answers(weighted, rows), answers(plain, rows), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + (1 | g)"])
def test_a_late_fraction_makes_all_the_weights_sampling_weights(formula):
    rows = survey().assign(w=lambda rows: np.ceil(100 * rows.w))
    rows.loc[len(rows) - 1, "w"] = 0.5
    whole = bl.fit(formula, rows, weight="w", noise="constant")
    piped = bl.fit(formula, iter(blocks(rows)), weight="w", noise="constant")
    assert_allclose(answers(piped, rows), answers(whole, rows), rtol=1e-5)
    assert "n 225," in str(piped.summary())


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "HAC"])
@pytest.mark.parametrize("whole", [False, True])
def test_robust_errors_are_those_of_statsmodels(kind, whole):
    rows = survey().query("w > 0")
    w = np.ceil(1e6 * rows.w) if whole else 1e6 * rows.w
    lags = 3 if kind == "HAC" else None
    model = bl.LeastSquares(covariance=kind, lags=lags, weight_kind="sampling" if whole else "auto")
    peer = sm.WLS(rows.y, sm.add_constant(rows[FEATURES]), weights=w)
    peer = peer.fit(cov_type=kind, cov_kwds={"maxlags": 3} if lags else None)
    assert_allclose(model.fit(rows[FEATURES], rows.y, w).stderr_, peer.bse[1:], rtol=1e-10)


def test_whole_weights_under_robust_errors_need_their_kind():
    rows = survey().assign(w=lambda rows: np.ceil(rows.w))
    for source in (rows, blocks(rows)):
        with pytest.raises(ValueError, match="weight_kind"):
            bl.fit("y ~ x", source, weight="w", covariance="HC1")
    options = {"model": bl.LeastSquares(), "covariance": "HC1"}
    counted = bl.fit("y ~ x", rows, weight="w", weight_kind="counts", **options)
    repeated = bl.fit("y ~ x", rows.loc[rows.index.repeat(rows.w)], **options)
    assert_allclose(counted.stderr_, repeated.stderr_)
    picked = bl.fit("y ~ x", rows.assign(w=1 * (rows.w > 0)), weight="w", **options)
    assert_allclose(picked.stderr_, bl.fit("y ~ x", rows.query("w > 0"), **options).stderr_)
    with pytest.raises(ValueError, match="weight_kind must be"):
        bl.fit("y ~ x", rows, weight_kind="survey")


def test_errors_from_moments_take_the_design_effect():
    rows = survey()
    X, y, w = rows[FEATURES], rows.y, rows.w.to_numpy()
    counted = bl.LeastSquares(weight_kind="counts").fit(X, y, sampling_weights(w))
    model = bl.LeastSquares().partial_fit(X, y, w)
    assert_allclose(model.stderr_, counted.stderr_ * design_effect(w) ** 0.5)
    assert_allclose(model.noise_variance_, counted.noise_variance_)
    assert_allclose(model.f_statistic_, counted.f_statistic_ / design_effect(w))


@pytest.mark.parametrize("make", [bl.LeastSquares, bl.Ridge, bl.ModelAverage])
def test_rows_that_come_in_parts_give_the_same_fit(make, tmp_path):
    rows = survey()
    rows.loc[:49, "w"] = 2.0
    whole = make().partial_fit(rows[FEATURES], rows.y, rows.w)
    assert_allclose(whole.coef_, make().fit(rows[FEATURES], rows.y, rows.w).coef_)
    stepwise, moments = make(), bl.Moments()
    stepwise.fit(rows[FEATURES][:100], rows.y[:100], rows.w[:100])
    bl.save(stepwise, tmp_path / "first.npz")
    stepwise = bl.load(tmp_path / "first.npz")
    for part in blocks(rows[100:]):
        stepwise.partial_fit(part[FEATURES], part.y, part.w)
    for part in blocks(rows):
        moments.update(part[FEATURES], part.y, part.w)
    scanned = bl.scan(blocks(rows), "y", features=FEATURES, weight="w")
    assert_allclose([moments.n_samples, scanned.n_samples], rows.w.sum())
    for model in (stepwise, make().fit_moments(moments), make().fit_moments(scanned)):
        assert_allclose(answers(model, rows), answers(whole, rows), rtol=1e-9)


def test_a_posterior_carries_on_with_weights_on_the_first_scale():
    rows = survey().assign(w=lambda rows: 1000 * rows.w)
    first, rest = rows[:100], rows[100:]
    model = bl.BayesianRegression(2.0, noise="constant")
    updated = model.fit(first[FEATURES], first.y, first.w).posterior_
    updated = updated.update(rest[FEATURES], rest.y, rest.w)
    model.fit(rows[FEATURES], rows.y, rows.w)
    assert_allclose(updated.predict_interval(rows), model.predict_interval(rows))


def test_each_group_is_fitted_as_it_would_be_alone():
    rows = survey()
    each = bl.fit("y ~ x + z", rows, bl.PerGroup(bl.LeastSquares()), groups="g", weight="w")
    moments = bl.scan(blocks(rows), "y", features=FEATURES, by="g", weight="w")
    assert_allclose(bl.PerGroup(bl.LeastSquares()).fit_moments(moments).stderr_, each.stderr_)
    for key, part in rows.groupby("g"):
        alone = bl.fit("y ~ x + z", part, bl.LeastSquares(), weight="w")
        assert_allclose([each.stderr_[key], each[key].stderr_], [alone.stderr_] * 2)
        assert_allclose(each.predict_interval(part), alone.predict_interval(part))
        assert_allclose(each.n_samples_[key], np.count_nonzero(part.w))


def test_stated_penalties_keep_their_meaning():
    rows = survey().query("w > 0")
    X, y, w = rows[FEATURES].to_numpy(), rows.y.to_numpy(), rows.w.to_numpy() / 50
    assert_allclose(bl.Ridge(3.0).fit(X, y, w).coef_, Ridge(3.0).fit(X, y, w).coef_)
    grid = [1e-3, 0.1, 0.3, 1.0, 100.0]
    ours, theirs = bl.RidgeCV(grid).fit(X, y, w), RidgeCV(grid).fit(X, y, w)
    assert ours.alpha_ == theirs.alpha_
    assert_allclose(ours.coef_, theirs.coef_)
    textbook = bl.BayesianRegression(3.0, 0.5, fit_intercept=False).fit(X, y, w)
    covariance = np.linalg.inv(3 * np.eye(2) + (w * X.T) @ X / 0.5)
    assert_allclose(textbook.coef_, covariance @ (w * X.T) @ y / 0.5)
    assert_allclose(textbook.stderr_, np.sqrt(covariance.diagonal()))


def test_a_row_with_a_sampling_weight_is_left_out_whole():
    rows = survey(40)
    X, y, w = rows[FEATURES].to_numpy(), rows.y.to_numpy(), 1000 * rows.w.to_numpy()
    refitted = [
        bl.LeastSquares().fit(X, y, w * (np.arange(40) != i)).predict(X[[i]])[0] for i in range(40)
    ]
    assert_allclose(bl.LeastSquares().fit(X, y, w).leave_one_out(X, y, w).mean, refitted)


@pytest.mark.parametrize(
    ("formula", "model", "follows_x"),
    [
        ("y ~ x + z", bl.LeastSquares(), False),
        ("y ~ x + z", bl.LeastSquares(), True),
        ("y ~ x + z", None, False),
        ("y ~ x + z", None, True),
        ("y ~ x + z + (1 | g)", None, False),
        ("y ~ x + z + (1 | g)", None, True),
    ],
)
def test_intervals_cover_under_sampling_weights(formula, model, follows_x):
    covered = []
    for seed in range(300):
        rows = survey(600, seed)
        rows["w"] = 0.1 + rows.x**2 if follows_x else rows.w
        slope = bl.fit(formula, rows, model, weight="w").contrast({"x": 1})
        covered.append(slope.lower < 0.5 < slope.upper)
    assert 0.86 < np.mean(covered) < 0.94


def test_the_command_line_takes_the_kind(tmp_path, capsys):
    survey().assign(w=1000).to_csv(path := tmp_path / "rows.csv", index=False)
    command = ["fit", str(path), "--formula", "y ~ x", "--weight", "w", "--covariance", "HC1"]
    assert main(command)
    assert "--weight-kind" in capsys.readouterr().err
    assert not main([*command, "--weight-kind", "sampling"])
    assert "n 240," in capsys.readouterr().out
