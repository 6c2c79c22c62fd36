"""Noise that varies, and noise with heavy tails."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import close, coverage, linear_data, parameters, same_posterior, snapshot
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.miscmodels.tmodel import TLinearModel

import bayeslin as bl
from bayeslin import reference as ref

kinds = pytest.mark.parametrize("noise", ["varying", "student"])


def uneven(rng, n, d=3):
    X, y = linear_data(rng, n, d, noise=0)
    noise = np.exp(0.5 * (X[:, 0] - X[:, 0].mean()) / X[:, 0].std())
    return X, y + noise * rng.normal(size=n), noise


def heavy(rng, n, dof=3):
    X, y = linear_data(rng, n, 3, noise=0)
    return X, y + 2 * rng.standard_t(dof, n)


def test_varying_is_its_twin(rng):
    X, y, _ = uneven(rng, 600)
    y[0] += 30
    model, (expected, noise_at) = (
        bl.BayesianRegression(0.0, noise="varying"),
        ref.noise.varying(X, y),
    )
    same_posterior(model.fit(X, y).posterior_, expected, 1e-8)
    close(model.predict_noise(2 * X), noise_at(2 * X), 1e-8)
    of_mean = ref.posterior.predict(expected, X, include_noise=False)[1]
    close(model.predict(X, True)[1], np.hypot(of_mean, noise_at(X)), 1e-8)


@pytest.mark.parametrize("n", [20_000, 400_000])
def test_varying_finds_the_noise_and_gains_from_it(rng, n):
    X, y, noise = uneven(rng, n)
    model = bl.BayesianRegression(noise="varying").fit(X, y)
    assert np.quantile(np.abs(model.predict_noise(X) / noise - 1), 0.95) < 0.06
    known = bl.LeastSquares().fit(X, y, noise_scale=noise).summary()
    close(model.summary().stderr, known.stderr, 0.03)
    assert (np.abs(parameters(model) - known.coef) < 0.5 * known.stderr).all()
    assert model.summary().facts["n"] == n
    assert model.noise_dof_ == np.inf


def test_varying_follows_levels_and_bends_and_stays_in_its_range(rng):
    X = pd.DataFrame(
        {"x": rng.normal(size=9000), "z": rng.normal(size=9000), "shop": list("abc") * 3000}
    )
    noise = X["shop"].map({"a": 1, "b": 1, "c": 4}).to_numpy(float) * np.exp(X["z"].abs() / 2)
    model = bl.BayesianRegression(noise="varying").fit(X, X["x"] + noise * rng.normal(size=9000))
    assert np.quantile(np.abs(model.predict_noise(X) / noise - 1), 0.95) < 0.1
    assert model.predict_noise(X.assign(z=1e9)).max() <= model.predict_noise(X).max()


def test_varying_leaves_constant_noise_constant(rng):
    X, y = linear_data(rng, 2000)
    model = bl.BayesianRegression(noise="varying").fit(X, y)
    close(model.predict_interval(X), bl.BayesianRegression().fit(X, y).predict_interval(X), 1e-3)


def test_student_is_its_twin_and_near_statsmodels(rng, capsys):
    X, y = heavy(rng, 1500)
    model, (expected, dof) = bl.BayesianRegression(0.0, noise="student"), ref.noise.student(X, y)
    same_posterior(model.fit(X, y).posterior_, expected, 2e-4)
    close(model.noise_dof_, dof, 5e-4)
    theirs = TLinearModel(y, np.c_[np.ones(1500), X]).fit(method="bfgs", disp=False)
    assert (np.abs(expected.mean - theirs.params[:4]) < 0.02 * theirs.bse[:4]).all()
    close([dof, expected.noise_variance**0.5], theirs.params[4:], 0.03)
    close(np.sqrt(np.diag(expected.covariance)), theirs.bse[:4], 0.05)


def test_student_forecasts_are_those_of_its_t(rng):
    X, y = heavy(rng, 300_000)
    model = bl.BayesianRegression(noise="student").fit(X, y)
    close([model.noise_dof_, model.noise_variance_], [3, 4], 0.02)
    f = model.forecast(X, 0.99)
    close(f.upper, f.mean + f.std * stats.t.ppf(0.995, model.noise_dof_))
    close(model.predict_noise(X[:2]), np.full(2, model.noise_variance_**0.5))
    densities = stats.t.logpdf(y, model.noise_dof_, f.mean, f.std)
    close(model.posterior_.log_density(X, y), densities)
    assert 0 < densities.sum() - model.log_evidence_ < 40
    assert abs(coverage((f.lower, f.upper), y) - 0.99) < 0.001
    # It has settled on all the rows, and not on its sample of them.
    z = (y - f.mean) / model.noise_variance_**0.5
    pulls = np.c_[np.ones(len(y)), X - X.mean(0)] * (z / (model.noise_dof_ + z**2))[:, None]
    assert np.abs(pulls.sum(0) / np.sqrt((pulls**2).sum(0))).max() < 0.1


@pytest.mark.parametrize("shift", [50, -1e9])
def test_student_shrugs_off_a_tenth_of_outliers(rng, shift):
    X, w = rng.normal(size=(2000, 5)), rng.normal(size=5)
    y = 1 + X @ w + rng.normal(size=2000) + shift * (np.arange(2000) % 10 == 0)
    assert (
        np.abs(parameters(bl.BayesianRegression(noise="student").fit(X, y)) - [1, *w]).max() < 0.1
    )
    assert np.abs(parameters(bl.BayesianRegression().fit(X, y)) - [1, *w]).max() > 1


@pytest.mark.parametrize("n", [40, 500])
def test_student_loses_little_on_gaussian_data(rng, n):
    errors = np.zeros(2)
    for _ in range(150):
        X, w = rng.normal(size=(n, 4)), rng.normal(size=4)
        y = X @ w + rng.normal(size=n)
        fits = (bl.BayesianRegression(noise=noise).fit(X, y) for noise in ("student", "constant"))
        errors += [np.sum((parameters(fit) - [0, *w]) ** 2) for fit in fits]
    assert errors[0] < 1.05 * errors[1]


def test_student_takes_a_stated_scale(rng):
    X, y = heavy(rng, 5000)
    model = bl.BayesianRegression(noise_variance=4.0, noise="student").fit(X, y)
    assert model.noise_variance_ == 4
    assert 2.7 < model.noise_dof_ < 3.3


@kinds
def test_the_prior_is_still_learned(rng, noise):
    X = rng.normal(size=(150, 40))
    y = X @ rng.normal(size=40) / 10 + rng.normal(size=150)
    learned, flat = (bl.BayesianRegression(p, noise=noise).fit(X, y) for p in (None, 0.0))
    assert 40 < learned.prior_precision_.mean() < 400
    assert np.linalg.norm(learned.coef_) < 0.8 * np.linalg.norm(flat.coef_)


@kinds
@settings(max_examples=10)
@given(st.integers(0, 99), st.floats(-30, 30), st.floats(-30, 30))
def test_units_and_frequencies(noise, seed, x_power, y_power):
    rng = np.random.default_rng(seed)
    X, y, _ = uneven(rng, 200)
    counts, x_units, y_unit = rng.integers(0, 4, 200), 10 ** (x_power * rng.random(3)), 10**y_power
    model = bl.BayesianRegression(noise=noise)
    expected = model.fit(np.repeat(X, counts, 0), np.repeat(y, counts)).predict_interval(X)
    model.fit((X + 100) * x_units, y * y_unit, counts)
    close(np.divide(model.predict_interval((X + 100) * x_units), y_unit), expected, 1e-4)


@kinds
def test_sources_targets_threads_and_files_agree(rng, noise, tmp_path, threads):
    X, y, _ = uneven(rng, 60_000, 40)
    frame = pd.DataFrame(X).add_prefix("x").assign(shop=list("abc") * 20_000, y=y, other=y[::-1])
    rows, model = frame.drop(columns=["y", "other"]), bl.BayesianRegression(noise=noise)
    threads(1)
    expected = model.fit(rows, y).predict_interval(rows[:50])
    threads(3)
    np.testing.assert_array_equal(model.fit(rows, y).predict_interval(rows[:50]), expected)
    model.fit_source([frame[:9], frame[9:58_000], frame[58_000:]], ["other", "y"])
    bl.save(model, tmp_path / "model.npz")
    for own in (bl.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model.posterior_))):
        close(np.array(own.predict_interval(rows[:50]))[..., 1], expected, 1e-6)
        close(own.predict(rows[:50])[:, 1], np.mean(expected, axis=0), 1e-6)


@kinds
def test_known_scales_gaps_and_new_levels(rng, noise):
    X, y, scales = uneven(rng, 3000)
    frame = pd.DataFrame(X).add_prefix("x").assign(shop=list("abc") * 1000)
    frame.loc[5, "x1"] = np.nan
    model = bl.BayesianRegression(noise=noise, missing="drop", unseen="average")
    model.fit(frame, y, noise_scale=scales * 7)
    found = model.predict_noise(frame.assign(shop="new"), noise_scale=scales * 7)
    assert np.flatnonzero(np.isnan(found)).tolist() == [5]
    assert np.nanmax(np.abs(found / scales - 1)) < 0.1
    assert model.n_dropped_ == 1


def test_varying_leaves_one_out(rng):
    X, y, _ = uneven(rng, 2000)
    model = bl.BayesianRegression(noise="varying").fit(X, y)
    left, fitted = model.leave_one_out(X, y), model.forecast(X)
    assert (np.abs(y - left.mean) > np.abs(y - fitted.mean)).all()
    close(left.std / fitted.std, np.ones(2000), 0.01)


@kinds
@pytest.mark.parametrize(
    "case",
    ["line", "constant", "zeros", "mostly zero", "one level", "two values", "3 rows", "wide"],
)
def test_exact_and_tied_residuals(rng, noise, case):
    X = np.c_[rng.normal(size=400), np.arange(400) % 5 == 0]
    y = {
        "constant": np.full(400, 3.0),
        "zeros": np.zeros(400),
        "mostly zero": rng.exponential(size=400) * (rng.random(400) < 0.2),
        "one level": X[:, 1] * rng.normal(size=400),
        "two values": np.arange(400) % 2.0,
    }.get(case, 1 + 2 * X[:, 0])
    if case == "3 rows":
        X, y = X[:3], rng.normal(size=3)
    if case == "wide":
        X, y = rng.normal(size=(20, 60)), rng.normal(size=20)
    model = bl.BayesianRegression(noise=noise).fit(X, y)
    f = model.forecast(X)
    assert np.isfinite(f.mean).all()
    assert not np.isnan([f.lower, f.upper]).any()
    is_exact = case in ("line", "constant", "zeros")
    assert model.predict_noise(X).min() > (0 if is_exact else 1e-4 * y.std())
    if is_exact:
        close(f.mean, y, 1e-6)


def test_student_keeps_wide_intervals_when_most_rows_are_exact():
    X = np.arange(50.0)[:, None]
    y = 1 + 2 * X[:, 0] + 100 * (X[:, 0] % 10 == 3)
    model = bl.BayesianRegression(noise="student").fit(X, y)
    lower, upper = model.predict_interval(X)
    assert np.mean((lower < y) & (y < upper)) >= 0.9
    close(parameters(model), [1, 2], 1e-8)
    close(model.noise_variance_, 100, 1e-6)


@kinds
def test_what_has_only_moments_refuses_and_says_why(rng, noise):
    X, y, _ = uneven(rng, 100)
    model = bl.BayesianRegression(noise=noise).fit(X, y)
    before, posterior = snapshot(model), model.posterior_
    for call in (
        lambda: model.partial_fit(X, y),
        lambda: model.fit_moments(bl.Moments().update(X, y)),
    ):
        with pytest.raises(ValueError, match="depends on its residual"):
            call()
    with pytest.raises(ValueError, match=r"several passes.*only once"):
        model.fit_source(iter([pd.DataFrame({"x": X[:, 0], "y": y})]), "y")
    for call in (
        lambda: posterior.update(X, y),
        lambda: bl.OnlineRegression.from_posterior(posterior),
        lambda: bl.ActiveLearner.from_posterior(posterior, X),
    ):
        with pytest.raises(ValueError, match=f'cannot carry on from noise="{noise}"'):
            call()
    with pytest.raises(ValueError, match=f'PerGroup cannot fit noise="{noise}"'):
        bl.PerGroup(model).fit(X, y, groups=np.arange(100) % 2)
    assert snapshot(model) == before


def test_bad_options(rng):
    X, y = linear_data(rng)
    with pytest.raises(ValueError, match="noise must be"):
        bl.BayesianRegression(noise="laplace").fit(X, y)
    with pytest.raises(ValueError, match="takes no noise_variance"):
        bl.BayesianRegression(noise_variance=1.0, noise="varying").fit(X, y)
    with pytest.raises(ValueError, match="no closed form"):
        bl.BayesianRegression(noise="student").fit(X, y).leave_one_out(X, y)
