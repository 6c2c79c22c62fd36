import pickle

import numpy as np
import pytest
from helpers import close, linear_data, parameters, same_posterior, snapshot
from scipy import stats

import bayeslin as bl
from bayeslin import reference as ref

both_methods = pytest.mark.parametrize("method", ["cholesky", "sherman-morrison"])
MODES = [
    {},
    {"alpha": 2.0},
    {"half_life": 20},
    {"half_life": 3, "alpha": 1.0, "fit_intercept": False},
    {"window": 30},
    {"method": "sherman-morrison"},
    {"method": "sherman-morrison", "half_life": 20, "alpha": 0.5},
]
all_modes = pytest.mark.parametrize("options", MODES, ids=str)


@both_methods
@pytest.mark.parametrize("noise", [0.01, 100.0])
def test_forecasts_are_the_references(rng, method, noise):
    X, y = linear_data(rng)
    online = bl.OnlineRegression(
        prior_precision=2.0, noise_variance=noise, fit_intercept=False, method=method
    )
    trace = online.run(X, y)
    mean, std, expected = ref.online.sherman_morrison(X, y, 2.0, noise)
    close(trace.mean, mean)
    close(trace.std, std)
    same_posterior(online.posterior_, expected)


@both_methods
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("precision", [2.0, [1, 2, 3, 4, 5], np.eye(5) + 0.5])
def test_it_reaches_the_batch_posterior_and_its_evidence(rng, method, fit_intercept, precision):
    X, y = linear_data(rng)
    options = {
        "prior_precision": precision,
        "noise_variance": 0.3,
        "prior_mean": rng.normal(size=5),
        "fit_intercept": fit_intercept,
    }
    online, batch = (
        bl.OnlineRegression(**options, method=method),
        bl.BayesianRegression(**options).fit(X, y),
    )
    trace = online.run(X, y)
    same_posterior(online.posterior_, batch.posterior_)
    close(
        stats.norm.logpdf(y, trace.mean, trace.std)[int(fit_intercept) :].sum(), batch.log_evidence_
    )
    assert np.isinf(trace.std[0]) == fit_intercept
    close(trace.mean[0], X[0] @ options["prior_mean"])
    for rows in (X[:3], X):
        close(online.predict(rows, True, False), batch.predict(rows, True, False))
        close(online.predict_interval(rows), batch.predict_interval(rows))


@pytest.mark.parametrize("precision", [0.0, [0, 1, 0, 2, 0], np.ones((5, 5))])
def test_a_prior_may_be_flat_in_places(rng, precision):
    X, y = linear_data(rng)
    online = bl.OnlineRegression(prior_precision=precision, noise_variance=0.3)
    online.run(X, y)
    same_posterior(online.posterior_, bl.BayesianRegression(precision, 0.3).fit(X, y).posterior_)


@pytest.mark.parametrize(("method", "tol"), [("cholesky", 1e-10), ("sherman-morrison", 1e-7)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_default_is_a_flat_prior_in_any_units(rng, method, tol, fit_intercept):
    X, y = linear_data(rng)
    X, weights = X * np.geomspace(1e-8, 1e10, 5), rng.integers(0, 4, 200)
    online = bl.OnlineRegression(method=method, fit_intercept=fit_intercept)
    online.run(X, y, weights)
    batch = bl.BayesianRegression(0.0, fit_intercept=fit_intercept).fit(X, y, weights)
    close(online.predict_interval(X), batch.predict_interval(X), tol)
    assert online.n_samples_ == weights.sum()


@both_methods
@pytest.mark.parametrize("n", [4, 150])
def test_alpha_learns_the_noise_as_a_ridge_fit_does(rng, method, n):
    X, y = linear_data(rng, n)
    weights = rng.uniform(0.5, 3, n)
    online = bl.OnlineRegression(alpha=3.0, method=method)
    online.run(X, y, weights)
    coef, intercept, noise, dof = ref.online.refit(X, y, weights, 3.0)
    close(parameters(online), np.r_[intercept, coef])
    close(online.noise_variance_, noise)
    close(online.posterior_.dof, dof)


@all_modes
def test_update_is_run_and_forecasts_as_predict_does(rng, options):
    X, y = linear_data(rng, 90)
    weights = rng.integers(0, 3, 90).astype(float)
    trace = bl.OnlineRegression(**options).run(X, y, weights, coefs=True)
    online = bl.OnlineRegression(**options)
    for i in range(90):
        predicted = np.ravel(online.predict(X[i : i + 1], return_std=True))
        forecast = online.update(X[i] if i % 2 else X[i].tolist(), y[i], weights[i])
        assert forecast == (trace.mean[i], trace.std[i])
        if i > 25:
            close(forecast, predicted, 1e-8)
        close(np.r_[trace.intercept[i], trace.coef[i]], parameters(online), 1e-12)
    assert np.isfinite(trace.mean).all()


@all_modes
@pytest.mark.parametrize("cut", [0, 3, 45])
def test_a_pickle_resumes_bit_for_bit(rng, options, cut):
    X, y = linear_data(rng)
    online = bl.OnlineRegression(**options)
    online.run(X[:cut], y[:cut])
    copy = pickle.loads(pickle.dumps(online))
    first, second = (model.run(X[cut:], y[cut:]) for model in (online, copy))
    assert np.array_equal([first.mean, first.std, first.dof], [second.mean, second.std, second.dof])


@both_methods
@pytest.mark.parametrize("half_life", [2.5, 40])
def test_forgetting_is_weighted_least_squares(rng, method, half_life):
    X, y = linear_data(rng, 2000, 4)
    weights = rng.integers(0, 3, 2000).astype(float)
    online = bl.OnlineRegression(half_life=half_life, method=method)
    online.run(X, y, weights)
    left = ref.online.weights_in_effect(weights, half_life=half_life)
    coef, intercept = ref.least_squares.least_squares(X, y, left)
    close(parameters(online), np.r_[intercept, coef], 1e-8 if method == "cholesky" else 1e-6)
    close(online.n_samples_, left.sum())


@both_methods
@pytest.mark.parametrize("half_life", [0.5, 2.7, 30])
@pytest.mark.parametrize("precision", [np.diag([1.0, 2, 3, 4, 5]), np.eye(5) + 0.5])
def test_the_prior_stays_between_half_and_all_of_itself(rng, method, half_life, precision):
    online = bl.OnlineRegression(
        prior_precision=precision,
        noise_variance=2.0,
        prior_mean=3.0,
        half_life=half_life,
        fit_intercept=False,
        method=method,
    )
    online.run(*linear_data(rng))
    online.run(np.zeros((3000, 5)), np.zeros(3000))
    for _ in range(35):
        online.update(np.zeros(5), 0.0)
        shares = np.linalg.eigvals(np.linalg.solve(precision, online.posterior_.precision)).real
        assert 0.5 - 1e-9 <= shares.min() <= shares.max() <= 1 + 1e-9
    close(online.coef_, np.full(5, 3.0))


@pytest.mark.parametrize(("window", "alpha"), [(1, 2.0), (4, 2.0), (30, 2.0), (30, None)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_window_is_a_fit_of_its_rows(rng, window, alpha, fit_intercept):
    X, y = linear_data(rng, 130, 3)
    weights = rng.uniform(1.5, 3, 130) * (rng.random(130) < 0.9 if window > 4 else 1)
    online = bl.OnlineRegression(window=window, alpha=alpha, fit_intercept=fit_intercept)
    online.run(X[:10], y[:10], weights[:10])
    for n in range(11, 131):
        online.update(X[n - 1], y[n - 1], weights[n - 1])
        left = ref.online.weights_in_effect(weights[:n], window=window)
        coef, intercept, noise, _ = ref.online.refit(
            X[:n], y[:n], left, alpha or 0.0, fit_intercept
        )
        close(parameters(online), np.r_[intercept, coef], 1e-9)
        assert online.noise_variance_ == pytest.approx(noise, rel=1e-8)


@both_methods
@pytest.mark.parametrize(
    "options",
    [
        {"prior_precision": 2.0, "noise_variance": 0.3, "prior_mean": 1.0},
        {"prior_precision": np.eye(5) + 1, "noise_variance": 0.3},
        {"prior_precision": 0.0},
    ],
)
@pytest.mark.parametrize("n", [4, 80])
def test_from_posterior_carries_on(rng, method, options, n):
    X, y = linear_data(rng)
    p = bl.BayesianRegression(**options).fit(X[:n], y[:n]).posterior_
    online = bl.OnlineRegression.from_posterior(p, method=method)
    close(online.predict(X[:4], True)[0], p.predict(X[:4]))
    online.run(X[n:], y[n:])
    same_posterior(
        online.posterior_,
        bl.BayesianRegression(**options).fit(X, y).posterior_,
        1e-10 if n == 80 else 1e-7,
    )


def test_from_a_default_fit_the_noise_goes_on_learning(rng):
    X, y = linear_data(rng, 5000)
    y[50:] += 2 * rng.normal(size=4950)
    p = bl.BayesianRegression().fit(X[:50], y[:50]).posterior_
    online = bl.OnlineRegression.from_posterior(p)
    same_posterior(online.posterior_, p)
    online.run(X[50:], y[50:])
    assert online.noise_variance_ == pytest.approx(4.25, rel=0.05)


def test_the_rows_behind_a_posterior_fade(rng):
    X, y = linear_data(rng, 300)
    online = bl.OnlineRegression.from_posterior(
        bl.BayesianRegression(0.0).fit(X[:200], y[:200]).posterior_, half_life=25
    )
    online.run(X[200:], y[200:])
    left = np.r_[np.full(200, 0.5**4), ref.online.weights_in_effect(np.ones(100), half_life=25)]
    close(online.coef_, ref.least_squares.least_squares(X, y, left)[0], 1e-9)


@pytest.mark.parametrize("options", [{}, {"alpha": 2.0}])
@pytest.mark.parametrize("cut", [0, 2, 50])
def test_a_streams_posterior_goes_on_as_the_stream_would(rng, options, cut):
    X, y = linear_data(rng)
    online = bl.OnlineRegression(5, **options)
    online.run(X[:cut], y[:cut])
    updated = pickle.loads(pickle.dumps(online.posterior_)).update(X[cut:], y[cut:])
    online.run(X[cut:], y[cut:])
    same_posterior(updated, online.posterior_, 1e-9)


def test_a_feature_that_has_never_moved_bounds_nothing(rng):
    X, y = linear_data(rng, 50, 2)
    X[:, 1] = 4
    online = bl.OnlineRegression()
    online.run(X, y)
    assert np.isinf(online.predict([[0, 4], [0, 5]], True)[1]).tolist() == [False, True]
    assert online.update([0, 5], 1.0)[1] == np.inf
    assert online.update([0, 5], 1.0)[1] < 2


@all_modes
@pytest.mark.parametrize("n", [5, 25, 100_000])
def test_a_bad_row_is_named_and_changes_nothing(rng, options, n):
    X, y = linear_data(rng, n)
    online = bl.OnlineRegression(**options)
    online.run(*linear_data(rng, 40))
    before = snapshot(online)
    X[-1, 3] = np.nan
    with pytest.raises(ValueError, match=f"X contains NaN at row {n - 1}, column 3"):
        online.run(X, y)
    for row, message in [
        ((X[-1], 1.0), "x contains NaN at column 3"),
        ((X[0], np.inf), "y contains infinity"),
        ((X[0], 1.0, -1.0), "weight is negative"),
        ((X[0, :4], 1.0), "x has 4 features"),
        ((X[:2], 1.0), "x must be one row"),
        ((X[0] * 1e150, 1.0), "overflow"),
    ]:
        with pytest.raises(ValueError, match=message):
            online.update(*row)
    assert snapshot(online) == before


def test_a_refused_first_row_does_not_fix_the_width():
    online = bl.OnlineRegression()
    with pytest.raises(ValueError, match="NaN"):
        online.update([np.nan], 1.0)
    online.update([1.0, 2.0], 1.0)
    assert online.n_features_in_ == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_precision": 1.0}, "prior_precision needs noise_variance"),
        (
            {"prior_precision": 1.0, "noise_variance": 1.0, "alpha": 1.0},
            "prior_precision and alpha",
        ),
        ({"half_life": 5, "window": 5}, "half_life and window"),
        ({"window": 5, "method": "sherman-morrison"}, "window needs"),
        ({"method": "qr"}, "method must be"),
        ({"half_life": 0}, "half_life must be"),
        ({"window": 0}, "window must be"),
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"noise_variance": -1}, "noise_variance must be"),
        ({"n_features": 2, "prior_mean": [1, 2, 3]}, "prior_mean has shape"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        bl.OnlineRegression(**options)
