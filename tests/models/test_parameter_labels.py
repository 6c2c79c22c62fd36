"""A parameter's labels say which feature or target each entry is for."""

import copy
import pickle
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, snapshot

import bayeslin as bl

Pair = namedtuple("Pair", "b a")
FORMS = {
    "series": pd.Series({"b": 10.0, "a": 1.0}),
    "spare": pd.Series({"b": 10.0, "c": 5.0, "a": 1.0}),
    "dict": {"b": 10.0, "a": 1.0},
    "odd dict": {"b": 10.0, "no name": 5.0, "a": 1.0},
    "namedtuple": Pair(10.0, 1.0),
}
OF_FEATURES = {
    "prior_mean": lambda value: bl.BayesianRegression(9.0, 1.0, prior_mean=value),
    "prior_precision": lambda value: bl.BayesianRegression(value, 1.0),
    "lasso": lambda value: bl.Lasso(0.05, penalty_factor=value),
    "elastic net": lambda value: bl.ElasticNetCV(alphas=[0.05], penalty_factor=value),
}
OF_STREAMS = ["prior_mean", "prior_precision", "alpha"]
forms = pytest.mark.parametrize("value", FORMS.values(), ids=FORMS)


@pytest.fixture
def X(rng):
    return pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"])


@pytest.fixture
def y(X, rng):
    return X["a"] + 3 * X["b"] + rng.normal(size=20)


@pytest.fixture
def Y(y, rng):
    return pd.DataFrame({"a": y, "b": y + rng.normal(size=20)})


def copies(obj, folder):
    bl.save(obj, folder / "saved")
    loaded = bl.load(folder / "saved")
    return [obj, loaded, pickle.loads(pickle.dumps(loaded)), copy.deepcopy(loaded)]


@forms
@pytest.mark.parametrize("make", OF_FEATURES.values(), ids=OF_FEATURES)
def test_features_are_matched_by_name_also_after_saving(X, y, make, value, tmp_path):
    expected = make([1.0, 10.0]).fit(X, y).coef_
    assert not np.allclose(expected, make([10.0, 1.0]).fit(X, y).coef_)
    for model in copies(make(value), tmp_path):
        close(model.fit(X, y).coef_, expected)
        close(model.fit_source(X.assign(y=y), "y").coef_, expected, 1e-7)


@forms
def test_targets_are_matched_by_name(X, Y, value):
    close(bl.Ridge(value).fit(X, Y).coef_, bl.Ridge([1, 10]).fit(X, Y).coef_)
    close(bl.BayesianRegression(1.0, value).fit(X, Y).noise_variance_, [1, 10])


@forms
def test_a_path_and_a_learner(X, y, value):
    close(*(bl.lasso_path(X, y, penalty_factor=v).coef for v in (value, [1, 10])))
    learners = [
        bl.ActiveLearner(X, prior_precision=v, fit_intercept=False) for v in (value, [1, 10])
    ]
    close(*(learner.variances_ for learner in learners))


def test_tables_are_matched_along_both_axes(X, Y, tmp_path):
    table = pd.DataFrame([[4.0, 1.0], [1.0, 2.0]], index=["b", "a"], columns=["b", "a"])
    for model in copies(bl.BayesianRegression(table), tmp_path):
        close(model.fit(X, Y["a"]).prior_precision_, [[2, 1], [1, 4]])
    means = pd.DataFrame([[4.0, 3.0], [2.0, 1.0]], index=["v", "u"], columns=["b", "a"])
    for given in means, [means.loc["u"], means.loc["v"]], {"v": [3, 4], "u": [1, 2]}:
        model = bl.BayesianRegression(1e12, 1.0, prior_mean=given)
        close(model.fit(X, Y.set_axis(["u", "v"], axis=1)).coef_, [[1, 2], [3, 4]], 1e-8)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_with_names_for_its_columns_alone(X, y, frame, tmp_path):
    precision = frame({"b": [4e12, 1e12], "a": [1e12, 2e12]})
    given = bl.BayesianRegression(precision, 1.0, prior_mean=frame({"b": [10.0], "a": [1.0]}))
    for model in copies(given, tmp_path):
        close(model.fit(X, y).coef_, [1, 10], 1e-8)
        close(model.prior_precision_, [[2e12, 1e12], [1e12, 4e12]])


def test_a_level_is_named_as_its_coefficient_is(X, y):
    X = X[["a"]].assign(c=["p", "q"] * 10)
    model = bl.BayesianRegression(1e12, 1.0, prior_mean={"c=q": 3, "a": 1, "c=p": 2})
    close(model.fit(X, y).coef_, [1, 2, 3], 1e-8)


@forms
@pytest.mark.parametrize("name", OF_STREAMS)
def test_a_stream_orders_its_prior_by_its_first_row(X, y, name, value, tmp_path):
    def make(value):
        prior = {"alpha": 9.0} if name == "prior_mean" else {}
        return bl.OnlineRegression(noise_variance=1, fit_intercept=False, **prior, **{name: value})

    plain = make([1.0, 10.0])
    before, expected = plain.predict(X, True), plain.run(X, y)
    for online in copies(make(value), tmp_path):
        close(online.predict(X, True), before)
        state = snapshot(online)
        with pytest.raises(ValueError, match="NaN"):
            online.update({"b": 1.0, "a": 1.0}, np.nan)
        assert snapshot(online) == state
        online.update(X.iloc[0].to_dict(), y[0])
        close(copies(online, tmp_path)[1].run(X[1:], y[1:]).mean, expected.mean[1:])


def test_labels_that_cannot_be_honoured_are_refused(X, y):
    with pytest.raises(ValueError, match="prior_mean has no entry for 'a'"):
        bl.BayesianRegression(prior_mean=pd.Series({"b": 1, "c": 2})).fit(X, y)
    labelled = bl.Lasso(0.1, penalty_factor=pd.Series({1: 1, 0: 2})).fit(X.to_numpy(), y)
    close(labelled.coef_, bl.Lasso(0.1, penalty_factor=[2, 1]).fit(X, y).coef_)
    with pytest.raises(ValueError, match="alpha has no entry for 'b'"):
        bl.OnlineRegression(alpha={"a": 1}).run(X, y)


def test_rows_in_another_order_are_paired_by_label(X, y):
    model, backwards = bl.BayesianRegression().fit(X[["a"]], y), y[::-1]
    for call in [
        lambda y: model.score(X, y),
        lambda y: bl.bias_variance(model, lambda _: (X, X["a"]), X, y, noise_variance=1).bias2,
    ]:
        close(call(backwards), call(y))


@pytest.mark.parametrize("index", [range(20), list("abcdefghijklmnopqrst")])
def test_a_learner_is_told_labels_in_another_order(X, y, index):
    X.index = y.index = index
    bl.ActiveLearner(X).tell([7, 3], y.iloc[[7, 3]])
    bl.ActiveLearner(X).tell([7, 3], pd.Series([1.0, 2.0]))
    first, second = bl.ActiveLearner(X), bl.ActiveLearner(X)
    first.tell([7, 3], y.iloc[[7, 3]])
    second.tell([7, 3], y.iloc[[3, 7]])
    close(second.posterior_.mean, first.posterior_.mean)


def test_results_with_their_targets_in_another_order(X, Y):
    first, second = (bl.BayesianRegression().fit(X, own).posterior_ for own in (Y, Y[["b", "a"]]))
    assert np.abs(first.kl_divergence(second)).max() < 1e-9
    truth = pd.DataFrame({"u": X["a"], "v": -X["b"]})
    parts = bl.bias_variance(
        bl.LeastSquares(), lambda _: (X, truth[["v", "u"]]), X, truth, noise_variance=0
    )
    assert parts.bias2 < 1e-20
