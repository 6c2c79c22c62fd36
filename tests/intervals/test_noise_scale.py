"""Known noise scales."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import close, linear_data, parameters, same_posterior, snapshot
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import clone

import bayeslin as bl
from bayeslin import reference as ref


@pytest.fixture
def rows(rng):
    X, y = linear_data(rng, 120, 3, noise=0)
    scales = np.exp(rng.normal(size=120))
    return X, y + scales * rng.normal(size=120), scales


@pytest.fixture
def frame(rows):
    X, y, scales = rows
    return pd.DataFrame(X, columns=list("abc")).assign(town=list("pqr") * 40, bar=scales, y=y)


def test_a_flat_prior_is_statsmodels_weighted_least_squares(rows):
    X, y, scales = rows
    theirs = sm.WLS(y, sm.add_constant(X), weights=scales**-2).fit()
    expected = theirs.get_prediction(sm.add_constant(X[:9]), weights=scales[:9] ** -2)
    for model in (bl.BayesianRegression(0.0), bl.LeastSquares()):
        model.fit(X, y, noise_scale=scales)
        close(parameters(model), theirs.params)
        close(model.summary().stderr, theirs.bse)
        close(model.noise_variance_, theirs.scale)
        close(
            np.transpose(model.predict_interval(X[:9], noise_scale=scales[:9])),
            expected.conf_int(obs=True, alpha=0.1),
        )
        close(
            np.transpose(model.predict_interval(X[:9], include_noise=False)),
            expected.conf_int(alpha=0.1),
        )
        close(model.predict_noise(X, noise_scale=scales), theirs.scale**0.5 * scales)
        assert model.summary().facts["n"] == 120
    ours = model.log_likelihood_, model.r_squared_, model.adjusted_r_squared_, model.bic_
    close(ours, [theirs.llf, theirs.rsquared, theirs.rsquared_adj, theirs.bic])
    close(ref.noise.scaled(X, y, scales).covariance, theirs.cov_params())


@pytest.mark.parametrize("intercept_prior", [None, (1.0, 4.0)])
def test_error_bars_give_the_closed_form(rows, intercept_prior):
    X, y, scales = rows
    model = bl.BayesianRegression(
        2.0, 1.0, fit_intercept=bool(intercept_prior), intercept_prior=intercept_prior
    )
    mean, variance = intercept_prior or (0, 0)
    covariance = np.diag(scales**2) + X @ X.T / 2 + variance
    model.fit(X, y, noise_scale=scales)
    close(model.log_evidence_, stats.multivariate_normal.logpdf(y - mean, cov=covariance))
    close(model.coef_, X.T @ np.linalg.solve(covariance, y - mean) / 2)
    forecast = model.forecast(X, noise_scale=scales)
    densities = stats.norm.logpdf(y, forecast.mean, forecast.std)
    close(model.posterior_.log_density(X, y, noise_scale=scales), densities)


@given(st.floats(-30, 30), st.integers(0, 5), st.sampled_from([None, (1.0, 4.0)]))
def test_the_unit_of_the_scales_is_learned_and_frequencies_stay_rows(power, seed, intercept_prior):
    rng = np.random.default_rng(seed)
    X, y = linear_data(rng, 30, 3)
    scales, counts = rng.uniform(0.2, 5, 30), rng.integers(0, 4, 30)
    model = bl.BayesianRegression(intercept_prior=intercept_prior)
    repeated = (np.repeat(own, counts, axis=0) for own in (X, y))
    model.fit(*repeated, noise_scale=np.repeat(scales, counts))
    expected, evidence = model.predict_interval(X, noise_scale=scales), model.log_evidence_
    model.fit(X, y, counts, noise_scale=scales * 10**power)
    close(model.predict_interval(X, noise_scale=scales * 10**power), expected, 1e-8)
    close(model.log_evidence_, evidence, 1e-8)


def test_ridge_weighs_by_precision(rows):
    X, y, scales = rows
    close(
        parameters(bl.Ridge(3.0).fit(X, y, noise_scale=scales)),
        parameters(bl.Ridge(3.0).fit(X, y, scales**-2)),
    )


def test_every_way_in_gives_one_fit(frame, tmp_path):
    X, y, scales = frame.drop(columns=["y", "bar"]), frame["y"], frame["bar"]
    expected = bl.BayesianRegression().fit(X, y, noise_scale=scales).posterior_
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    named, spread = frame.drop(columns="y"), dd.from_pandas(frame, npartitions=3)
    first, second = (
        bl.Moments().update(named[part], y[part], noise_scale="bar")
        for part in (slice(50), slice(50, None))
    )
    bl.save(first, tmp_path / "first.npz")
    all_moments = [
        bl.load(tmp_path / "first.npz") + second,
        bl.Moments(precise=True).update(X, y, noise_scale=scales),
        bl.scan(path, "y", noise_scale="bar"),
        bl.scan([frame[:7], frame[7:]], "y", noise_scale="bar", features=list(X)),
        bl.dask.scan(spread, "y", noise_scale="bar", features=list(X)),
        bl.dask.moments(spread.drop(columns="y"), spread["y"], noise_scale="bar"),
        bl.dask.moments(
            spread[list(X)], y.to_numpy(), noise_scale=da.from_array(scales.to_numpy(), 17)
        ),
    ]
    assert {moments.n_samples for moments in all_moments} == {120}
    models = [bl.BayesianRegression().fit_moments(moments) for moments in all_moments]
    models.append(bl.BayesianRegression().fit_source(path, "y", noise_scale="bar"))
    models.append(bl.BayesianRegression().partial_fit(named[:50], y[:50], noise_scale="bar"))
    models[-1].partial_fit(named[50:], y[50:], noise_scale="bar")
    for model in models:
        same_posterior(model.posterior_, expected, 1e-8)
    stds = bl.dask.predict(model, spread, return_std=True, noise_scale="bar")[1].compute()
    close(stds, expected.predict(X, True, noise_scale=scales)[1], 1e-8)
    close(expected.predict(frame.iloc[3].to_dict(), True, noise_scale="bar")[1], stds[3:4], 1e-8)


def test_a_posterior_carries_on_and_leaves_out(rows):
    X, y, scales = rows
    first = bl.BayesianRegression(0.0).fit(X[1:], y[1:], noise_scale=scales[1:])
    model = bl.BayesianRegression(0.0).fit(X, y, noise_scale=scales)
    same_posterior(first.posterior_.update(X[:1], y[:1], noise_scale=scales[0]), model.posterior_)
    stream = bl.OnlineRegression.from_posterior(first.posterior_)
    snapshot_of_stream = stream.posterior_.update(X[:1], y[:1], noise_scale=scales[0])
    same_posterior(snapshot_of_stream, model.posterior_, 1e-8)
    with pytest.raises(ValueError, match="noise_scale"):
        stream.posterior_.predict_interval(X)
    left, fresh = (
        model.leave_one_out(X, y, noise_scale=scales),
        first.forecast(X[:1], noise_scale=scales[0]),
    )
    close([left.mean[:1], left.std[:1], left.upper[:1]], [fresh.mean, fresh.std, fresh.upper])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (0.0, "0 at row 7.* must be greater"),
        (-1.0, "-1 at row 7"),
        (np.nan, "nan at row 7"),
        (np.inf, "inf at row 7"),
        (1e-70, "row 7.* must be between"),
    ],
)
def test_a_bad_scale_is_refused_by_row(frame, bad, message):
    y = frame.pop("y")
    model = bl.LeastSquares().fit(frame, y, noise_scale="bar")
    before = snapshot(model)
    frame.loc[7, "bar"] = bad
    for call in (model.fit, model.partial_fit, bl.Moments().update, bl.Conformal(bl.Ridge()).fit):
        with pytest.raises(ValueError, match=f"noise scale.*{message}"):
            call(frame, y, noise_scale="bar")
        with pytest.raises(ValueError, match=f"noise_scale is.*{message}"):
            call(frame.drop(columns="bar"), y, noise_scale=frame["bar"])
    with pytest.raises(ValueError, match=message):
        model.predict_interval(frame, noise_scale="bar")
    with pytest.raises(ValueError, match="row 7, column 'bar'"):
        model.fit_source(frame.assign(y=y), "y", noise_scale="bar")
    assert snapshot(model) == before


def test_a_gap_in_the_scales_can_be_dropped(frame):
    y = frame.pop("y")
    expected = bl.LeastSquares().fit(frame[2:], y[2:], noise_scale="bar")
    frame.loc[0, "bar"] = frame.loc[1, "a"] = np.nan
    model = bl.LeastSquares(missing="drop").fit(frame, y, noise_scale="bar")
    assert model.n_dropped_ == 2
    close(model.coef_, expected.coef_)
    upper = model.predict_interval(frame, noise_scale="bar")[1]
    assert np.isnan(upper[:2]).all()
    close(upper[2:], expected.predict_interval(frame[2:], noise_scale="bar")[1])
    frame.loc[9, "bar"] = 0
    with pytest.raises(ValueError, match="row 9"):
        model.fit(frame, y, noise_scale="bar")


def test_a_new_row_needs_its_own_scale(rows):
    X, y, scales = rows
    model = bl.BayesianRegression().fit(X, y, noise_scale=scales)
    safe = bl.Conformal(bl.Ridge()).fit(X, y, noise_scale=scales)
    calls = model.predict_interval, model.forecast, model.predict_noise, safe.predict_interval
    for call in (*calls, lambda X: model.predict(X, True), lambda X: model.leave_one_out(X, y)):
        with pytest.raises(ValueError, match="Pass noise_scale for these rows"):
            call(X)
    assert model.predict(X).shape == (120,)


def test_other_misuse_is_named(rows, frame):
    X, y, scales = rows
    model = bl.LeastSquares().fit(X, y, noise_scale=scales)
    with pytest.raises(ValueError, match="others have none"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match="X has 120 rows, but noise_scale has 5"):
        model.fit(X, y, noise_scale=scales[:5])
    with pytest.raises(ValueError, match="sample_weight is negative at row 0"):
        model.fit(X, y, -scales, noise_scale=scales)
    with pytest.raises(TypeError, match="must hold real numbers"):
        model.fit(frame, y, noise_scale="town")
    with pytest.raises(TypeError, match="LassoCV takes no noise_scale"):
        bl.LassoCV().fit_source(frame, "y", noise_scale="bar")


def test_folds_take_scales(rng):
    frame = pd.DataFrame({"x": rng.normal(size=90), "bar": rng.uniform(1, 9, 90)})
    frame["y"] = frame.x + frame.bar * rng.normal(size=90)
    for k, fold in enumerate(bl.scan_folds(frame, "y", 3, noise_scale="bar")):
        own = bl.LeastSquares().fit(frame[k::3][["x", "bar"]], frame.y[k::3], noise_scale="bar")
        close(bl.LeastSquares().fit_moments(fold).summary().upper, own.summary().upper)


@pytest.mark.parametrize("shape", ["tall", "wide", "sparse"])
def test_the_lasso_weighs_a_row_by_its_precision(rng, shape):
    X = rng.normal(size=(40, 60 if shape == "wide" else 5))
    scales = rng.uniform(0.5, 3, 40)
    y, X = X[:, 0] + scales * rng.normal(size=40), sparse.csr_array(X) if shape == "sparse" else X
    model = bl.Lasso(0.1, tol=1e-12).fit(X, y, noise_scale=scales)
    close(model.coef_, bl.Lasso(0.1, tol=1e-12).fit(X, y, scales**-2).coef_, 1e-6)
    assert model.coef_[0] > 0
    assert model.summary().facts["n"] == 40


def test_a_model_average_is_that_of_the_rows_over_their_scales(rows):
    X, y, scales = rows
    model = bl.ModelAverage(fit_intercept=False).fit(X, y, noise_scale=scales)
    even = bl.ModelAverage(fit_intercept=False).fit(X / scales[:, None], y / scales)
    close(model.inclusion_, even.inclusion_)
    close(model.stderr_, even.stderr_)
    expected = even.forecast(X / scales[:, None]).upper * scales
    close(model.forecast(X, noise_scale=scales).upper, expected)
    first, second = (bl.ModelAverage().fit(X, y, noise_scale=unit * scales) for unit in (1, 1000))
    close(first.stderr_, second.stderr_)


@pytest.mark.parametrize(
    "model", [bl.LeastSquares(), bl.BayesianRegression(), bl.Ridge(), bl.Lasso(0.01, tol=1e-12)]
)
def test_each_group_takes_its_scales(rows, model):
    X, y, scales = rows
    shop = np.arange(120) % 3
    moments = bl.GroupedMoments().update(X, y, shop, noise_scale=scales)
    assert moments.n_samples == 120
    fitted = bl.PerGroup(model).fit(X, y, groups=shop, noise_scale=scales)
    for each in (fitted, bl.PerGroup(model).fit_moments(moments)):
        assert each.n_samples_.tolist() == [40] * 3
        for key in range(3):
            alone = clone(model).fit(X[key::3], y[key::3], noise_scale=scales[key::3])
            close(each.coef_[key], alone.coef_, 1e-7)
            if hasattr(model, "forecast"):
                found = each.forecast(X, groups=shop, noise_scale=scales).upper[key::3]
                close(found, alone.forecast(X[key::3], noise_scale=scales[key::3]).upper, 1e-7)
                with pytest.raises(ValueError, match="fitted with noise scales"):
                    each.forecast(X, groups=shop)
