"""bayeslin.river."""

import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close, linear_data

import bayeslin as bl

pytest.importorskip("river")  # it needs a newer Python than we do
from river import checks, datasets, evaluate, linear_model, metrics, preprocessing


@pytest.mark.parametrize("options", [{}, {"half_life": 50, "alpha": 1.0}], ids=str)
def test_rivers_own_checks(options):
    random.seed(0)  # river drops features at random, and some draws leave them nearly dependent
    checks.check_estimator(bl.river.Regressor(**options))


def test_it_works_in_a_pipeline_and_beats_rivers_default():
    def error(model):
        pipeline = preprocessing.StandardScaler() | model
        return evaluate.progressive_val_score(
            datasets.TrumpApproval(), pipeline, metrics.MAE()
        ).get()

    assert error(bl.river.Regressor(half_life="auto", alpha=0.1)) < 0.5 * error(
        linear_model.LinearRegression()
    )


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", "b", "c"]], ids=str)
def test_it_equals_rivers_bayesian_regression(rng, names):
    X, y = linear_data(rng, 40, 3)
    ours = bl.river.Regressor(prior_precision=2.0, noise_variance=0.25, fit_intercept=False)
    theirs = linear_model.BayesianLinearRegression(alpha=2.0, beta=4.0)
    for i, (values, target) in enumerate(zip(X.tolist(), y, strict=True)):
        x = dict(list(zip(names, values, strict=True))[: 1 + i // 10])
        found, expected = ours.predict_one(x, with_dist=True), theirs.predict_dist_one(x)
        close(
            [found.mu, found.sigma, ours.predict_one(x)], [expected.mu, expected.sigma, expected.mu]
        )
        for model in (ours, theirs):
            model.learn_one(x, target)
    frame = pd.DataFrame(X, columns=names, index=np.arange(40) + 5)
    pd.testing.assert_series_equal(ours.predict_many(frame), theirs.predict_many(frame))


def test_polars_frames_and_clones(rng):
    X, y = linear_data(rng, 40, 2)
    frame, model = pl.DataFrame(X, schema=["a", "b"]), bl.river.Regressor(window=30).clone()
    assert model.predict_one({}) == 0
    model.learn_many(frame, pl.Series(y))
    means = model.predict_many(frame)
    assert isinstance(means, pl.Series)
    close(means.to_numpy(), bl.LeastSquares().fit(X[10:], y[10:]).predict(X))


@pytest.mark.parametrize("options", [{}, {"alpha": 1.0}, {"half_life": "auto"}], ids=str)
def test_a_forecast_with_no_bound_is_a_distribution_too(rng, options):
    model = bl.river.Regressor(**options)
    for i, value in enumerate(rng.normal(size=30)):
        x = {"a": value} | ({"b": value**2} if i >= 20 else {})
        found, (mean, std) = model.predict_dist_one(x), model.stream.predict([x], return_std=True)
        assert [found.mu, found.sigma] == pytest.approx([mean[0], std[0]])
        if i == 0 or (i == 20 and "alpha" not in options):
            assert (found.sigma, found.cdf(3.0), found(3.0)) == pytest.approx((np.inf, 0.5, 0))
        model.learn_one(x, rng.normal())


def test_an_empty_dict_is_a_row_of_zeros():
    model = bl.river.Regressor()
    for y in (4.0, 6.0):
        model.learn_one({}, y)
    assert model.predict_one({}) == model.predict_one({"a": 1.0}) == 5
    model.learn_one({"a": 1.0}, 8.0)
    close([model.predict_one({}), model.predict_one({"a": 2.0})], [5, 11])
    assert model.stream.n_samples_ == 3
