"""Many targets, many levels and many empty columns: the same answers, at the cost of the job."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import close, linear_data
from scipy import sparse

import bayeslin as bl
from bayeslin._base.machine import usable_bytes

ESTIMATORS = [
    bl.LeastSquares,
    bl.Ridge,
    bl.BayesianRegression,
    lambda: bl.BayesianRegression(2.0, fit_intercept=False),
    lambda: bl.Lasso(0.05),
]


@pytest.fixture
def little_memory():
    bl._core.set_memory_limit(2e8)
    yield
    bl._core.set_memory_limit(usable_bytes())


@pytest.mark.parametrize(("n", "d"), [(400, 5), (6, 5), (8, 12)])
@pytest.mark.parametrize("make", [*ESTIMATORS, bl.RidgeCV, lambda: bl.LassoCV(cv=3, alphas=5)])
@pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")
def test_many_targets_are_fitted_as_each_is_alone(rng, make, n, d):
    X = rng.normal(size=(n, d)) + 3
    Y, weights = X @ rng.normal(size=(d, 100)) + rng.normal(size=(n, 100)), rng.integers(1, 4, n)
    model = make().fit(X, Y, weights)
    for t in (0, 41, 99):
        alone = make().fit(X, Y[:, t], weights)
        close(model.coef_[t], alone.coef_, 1e-7)
        if hasattr(alone, "noise_variance_"):
            # Six rows are fitted exactly, and their noise is rounding.
            assert model.noise_variance_[t] == pytest.approx(alone.noise_variance_, 1e-6, 1e-25)


@pytest.mark.parametrize("make", ESTIMATORS)
def test_they_are_added_in_parts_through_pickles_and_new_levels(rng, make):
    X = pd.DataFrame({"a": rng.normal(size=200), "g": np.repeat(list("bcad"), 50)})
    Y = np.outer(X.a + (X.g == "a"), rng.normal(size=80)) + rng.normal(size=(200, 80))
    model = make()
    for part in np.split(np.arange(200), [1, 3, 60, 61, 130]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X.iloc[part], Y[part])))
    alone = make().fit(X, Y[:, 7])
    close(model.predict(X)[:, 7], alone.predict(X), 1e-7)
    if hasattr(alone, "posterior_"):
        updated = model.posterior_.update(X, Y).predict(X, True)[1][:, 7]
        close(updated, alone.posterior_.update(X, Y[:, 7]).predict(X, True)[1], 1e-7)


@pytest.mark.parametrize("make", ESTIMATORS)
def test_their_memory_is_linear(rng, make, little_memory):
    X, Y = rng.normal(size=(50, 3)), rng.normal(size=(50, 5000))
    assert make().fit(X, Y).coef_.shape == make().partial_fit(X, Y).coef_.shape == (5000, 3)
    with pytest.raises(ValueError, match="fewer targets"):
        bl.Moments().update(X, Y)


def with_levels(rng, counts, n=1500, numbers=2, nested=False):
    """A frame, the same as indicators in an array, and y."""
    codes = [rng.permutation(n) % count for count in counts]
    if nested:
        codes[1] = codes[0] % counts[1]
    frame = pd.DataFrame({f"g{c}": pd.Categorical(own) for c, own in enumerate(codes)})
    blocks = [np.eye(count)[own] for count, own in zip(counts, codes, strict=True)]
    for j in range(numbers):
        blocks.insert(j, 100 + rng.normal(size=(n, 1)) * 10**j)
        frame.insert(j, f"x{j}", blocks[j][:, 0])
    array = np.hstack(blocks)
    return frame, array, array @ rng.normal(size=array.shape[1]) + rng.normal(size=n)


LAYOUTS = pytest.mark.parametrize(
    "layout",
    [
        {"counts": [60]},
        {"counts": [60], "numbers": 0},
        {"counts": [3, 90]},
        {"counts": [40, 5, 50]},
        {"counts": [80, 40], "nested": True},
        {"counts": [80, 4], "nested": True},
    ],
    ids=str,
)


@LAYOUTS
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_many_levels_predict_as_their_indicators_do(rng, layout, fit_intercept):
    frame, array, y = with_levels(rng, **layout)
    other = frame.assign(g0=frame.g0[::-1].to_numpy())  # which breaks any nesting
    spelled = pd.get_dummies(other.astype({"g0": "category"}), dtype=float).to_numpy()
    for make in (lambda **own: bl.BayesianRegression(0.01, **own), bl.LeastSquares):
        model, plain = (make(fit_intercept=fit_intercept).fit(X, y) for X in (frame, array))
        close(model.predict(frame, True), plain.predict(array, True), 1e-8)
        close(model.predict(other, True)[1], plain.predict(spelled, True)[1], 1e-7)


@LAYOUTS
@pytest.mark.parametrize(("targets", "fit_intercept"), [(1, True), (11, True), (1, False)])
@pytest.mark.parametrize("has_level_feature", [False, True])
def test_and_are_left_out_as_their_indicators_are(
    rng, layout, targets, fit_intercept, has_level_feature
):
    frame, array, y = with_levels(rng, **layout)
    if has_level_feature:
        frame["area"] = np.sin(frame.g0.astype(float))
        array = np.c_[array, frame["area"]]
    Y, weights = y[:, None] + rng.normal(size=(len(y), targets)), rng.uniform(0.1, 3, len(y))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bl.ConvergenceWarning)
        model, plain = (
            bl.RidgeCV(fit_intercept=fit_intercept).fit(X, Y, weights) for X in (frame, array)
        )
    close(model.alphas_, plain.alphas_)
    np.testing.assert_allclose(model.mse_path_, plain.mse_path_, rtol=1e-8)
    close(model.predict(frame), plain.predict(array), 1e-8)


def test_a_learner_takes_a_pool_of_categoricals_alone():
    pool = pd.DataFrame({"g": list("aabbcc")})
    assert sorted(pool.g[bl.ActiveLearner(pool, noise_variance=1.0).ask(3)]) == list("abc")


def test_empty_columns_change_no_lasso(rng):
    X, y = linear_data(rng, 60, 8)
    X *= rng.random(X.shape) < 0.5
    places, factors = np.sort(rng.choice(np.arange(1, 5000), 8, False)), rng.uniform(0, 2, 5000)
    wide = sparse.lil_matrix((60, 5000))
    wide[:, places] = X
    for make in (bl.LassoCV, lambda **own: bl.ElasticNet(0.01, standardize=True, **own)):
        model = make(penalty_factor=factors).fit(wide.tocsr(), y)
        close(model.coef_[places], make(penalty_factor=factors[places]).fit(X, y).coef_, 1e-6)
        assert not np.delete(model.coef_, places).any()
    assert not bl.Lasso(0.1).fit(sparse.csr_matrix((60, 9)), y).coef_.any()


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_ridge_read_after_each_part_is_one_fit(rng, fit_intercept):
    X, y = rng.normal(size=(40, 4200)), rng.normal(size=40)
    model = bl.Ridge(fit_intercept=fit_intercept)
    for end in range(5, 41, 5):
        model.partial_fit(X[end - 5 : end], y[end - 5 : end])
        if end != 20:
            close(model.coef_, bl.Ridge(fit_intercept=fit_intercept).fit(X[:end], y[:end]).coef_)
