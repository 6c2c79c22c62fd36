"""PerGroup, against a loop of separate fits."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import close, exact_ridge, linear_data, snapshot
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import bayeslin as bl
from bayeslin import reference as ref

ESTIMATORS = [
    bl.LeastSquares(),
    bl.LeastSquares(fit_intercept=False),
    bl.Ridge(0.7),
    bl.Ridge(0.7, fit_intercept=False),
    bl.BayesianRegression(),
    bl.BayesianRegression(2.0, 0.3, prior_mean=0.5, intercept_prior=(1.0, 2.0)),
    bl.Lasso(0.1, tol=1e-13),
    bl.ElasticNet(0.1, standardize=True, positive=True, tol=1e-13),
]
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
ignoring_faults = pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")


@pytest.fixture
def sales(rng):
    n = 240
    frame = pd.DataFrame({"x": rng.normal(size=n), "kind": rng.choice(list("abc"), n)})
    frame["store"] = rng.choice(["north", "east", "south"], n)
    slopes = frame["store"].map({"north": 1.0, "east": -2.0, "south": 0.0})
    return frame, slopes * frame["x"] + (frame["kind"] == "b") + 0.3 * rng.normal(size=n)


def of_constant_noise(estimator):
    """PerGroup fits from moments, and so checks no residuals."""
    twin = clone(estimator)
    return twin.set_params(noise="constant") if hasattr(twin, "noise") else twin


def equals_the_loop(estimator, X, y, groups, weights=None, tol=1e-9):
    each = bl.PerGroup(estimator).fit(X, y, weights, groups=groups)
    has_intervals = hasattr(estimator, "forecast")
    new = np.concatenate([X, X + 0.25])
    keys = np.tile(groups, 2)
    mean = each.predict(new, groups=keys)
    forecast = each.forecast(new, 0.8, groups=keys) if has_intervals else None
    for j, key in enumerate(each.keys_):
        own = groups == key
        alone = of_constant_noise(estimator).fit(
            X[own], y[own], None if weights is None else weights[own]
        )
        close(np.r_[each.intercept_[j], each.coef_[j].T.ravel()], flat(alone), tol)
        close(flat(each[key]), flat(alone), tol)
        means = mean[keys == key], alone.predict(new[keys == key])
        assert np.array_equal(*np.isnan(means))
        close(*np.nan_to_num(means), tol)
        if forecast:
            expected = alone.forecast(new[keys == key], 0.8)
            close(forecast.std[keys == key], expected.std, 100 * tol)
            close(forecast.upper[keys == key], expected.upper, 100 * tol)
    return each


def flat(model):
    return np.r_[model.intercept_, model.coef_.T.ravel()]


@every_estimator
@pytest.mark.parametrize(("d", "targets", "weighted"), [(3, 0, False), (3, 2, True), (35, 0, True)])
def test_it_equals_a_loop_of_separate_fits(rng, estimator, d, targets, weighted):
    X, y = linear_data(rng, 400, d)
    y = np.c_[y, X[:, 0] + rng.normal(size=400)] if targets else y
    weights = rng.integers(0, 4, 400) if weighted else None
    each = equals_the_loop(estimator, X, y, 10 * rng.integers(4, size=400), weights)
    assert each.status_.tolist() == ["ok"] * 4
    assert each.n_samples_.sum() == (weights.sum() if weighted else 400)


@ignoring_faults
@given(st.integers(0, 10**6), st.sampled_from(ESTIMATORS[:6]), st.integers(1, 6))
def test_degenerate_groups_get_what_a_separate_fit_gives(seed, estimator, d):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(7), [1, 2, 3, 4, 6, 12, 12]))
    X, y = linear_data(rng, len(groups), d)
    X *= 10.0 ** rng.integers(-1, 2, d)
    X[groups == rng.integers(7), 0] = rng.choice([0, 0.3])
    copies = groups == rng.integers(7)
    X[copies, -1] = 2 * X[copies, 0]
    equals_the_loop(estimator, X, y, groups, tol=1e-7)


def test_the_reference_agrees(rng):
    X, y = linear_data(rng)
    groups = rng.integers(5, size=len(y))
    keys, coef, intercept = ref.groups.per_group(ref.least_squares.least_squares, X, y, groups)
    each = bl.PerGroup(bl.LeastSquares()).fit(X, y, groups=groups)
    close(np.c_[each.keys_, each.coef_, each.intercept_], np.c_[keys, coef, intercept])


def test_statuses_and_one_warning(rng):
    names = ["ok", "no-rows", "refused", "too-few-rows", "constant-column", "redundant-columns"]
    groups = np.repeat(np.arange(6), [9, 9, 9, 1, 9, 9])
    X, y = linear_data(rng, len(groups), 2)
    X[groups == 2, 0] *= 1e-170
    X[groups == 4, 1] = 7
    X[groups == 5, 1] = -X[groups == 5, 0]
    with pytest.warns(bl.BayeslinWarning, match="5 of the 6 groups.*varies by too little") as seen:
        each = bl.PerGroup(bl.LeastSquares()).fit(X, y, groups != 1, groups=groups)
    assert (len(seen), each.status_.tolist()) == (1, names)
    lower, upper = each.predict_interval(X, groups=groups)
    assert np.array_equal(np.isnan(upper), np.isin(groups, [1, 2]))
    assert np.array_equal(np.isinf(lower), groups == 3)
    assert "Groups with constant-column: 1 (4)" in repr(each.summary())
    with pytest.warns(bl.ConvergenceWarning, match="not-converged: 2"):
        bl.PerGroup(bl.Lasso(1e-4, max_iter=1, tol=1e-13)).fit(
            np.cumsum(rng.normal(size=(400, 60)), axis=1),
            rng.normal(size=400),
            groups=np.arange(400) % 2,
        )


def test_an_ill_conditioned_group_goes_back_to_its_rows(rng):
    X, y = linear_data(rng, 90, 2)
    groups = np.arange(90) % 3
    X[groups == 1, 1] = X[groups == 1, 0] + 1e-7 * rng.normal(size=30)
    each = bl.PerGroup(bl.LeastSquares()).fit(X, y, groups=groups)
    close(each.coef_[1], exact_ridge(X[1::3], y[1::3])[1:], 1e-7)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": groups, "y": y})
    parts = [frame[:2], frame[2:3], frame[3:]]
    close(clone(each).fit_source(parts, "y", groups="g").coef_, each.coef_, 1e-7)
    with pytest.warns(bl.ConditioningWarning, match=r"inaccurate: 1 \(1\)"):
        once = clone(each).fit_source(iter(parts), "y", groups="g")
    assert np.isnan(once.coef_).all(axis=1).tolist() == [False, True, False]
    precise = bl.GroupedMoments(precise=True).update(X, y, groups)
    close(clone(each).fit_moments(precise).coef_, each.coef_, 1e-7)


def test_timestamps_cost_no_digits(rng):
    x, groups = rng.integers(0, 1000, 300).astype(float), np.arange(300) % 3
    y = groups * x + rng.normal(size=300)
    near, far = (
        bl.PerGroup(bl.LeastSquares()).fit(rows, y, groups=groups).predict(rows, groups=groups)
        for rows in (x[:, None], x[:, None] + 1e15)
    )
    close(far, near, 1e-14)


@every_estimator
def test_frames_files_and_moments_agree(sales, estimator, tmp_path):
    X, y = sales
    each = bl.PerGroup(estimator).fit(X, y, groups="store")
    east = X["store"] == "east"
    alone = clone(estimator).fit(X[east][["x", "kind"]], y[east])
    close(each.coef_[0], alone.coef_, 1e-8)
    assert each.coef_names_.tolist() == alone.coef_names_.tolist()
    close(each.predict(X)[east], alone.predict(X[east]), 1e-8)
    assert each.score(X, y) > 0.2
    X.assign(y=y).to_csv(tmp_path / "sales.csv", index=False)
    read = clone(each).fit_source(tmp_path / "sales.csv", "y", groups="store")
    summed = clone(each).fit_moments(bl.scan(tmp_path / "sales.csv", "y", by="store"))
    bl.save(each, tmp_path / "each")
    for other in read, summed, bl.load(tmp_path / "each"):
        close(other.predict(X), each.predict(X), 1e-8)
    assert each.summary().names[-1] == "south: kind=c"


def test_the_summary_is_that_of_the_separate_fits(sales):
    X, y = sales
    each = bl.PerGroup(bl.LeastSquares()).fit(X, y, groups="store")
    table, own = each.summary(0.8).to_frame(), each["north"].summary(0.8).to_frame()
    close(table.iloc[4:8, :5].to_numpy(float), own.iloc[:, :5].to_numpy(float))
    close(each.stderr_[1], each["north"].stderr_)
    close(each.noise_variance_[1], each["north"].noise_variance_)


@pytest.mark.parametrize("kind", [bl.LeastSquares, bl.BayesianRegression])
def test_the_estimators_rules_hold_in_each_group(sales, kind):
    X, y = sales
    X.loc[3, "store"], X.loc[4, "x"] = None, np.nan
    each = bl.PerGroup(kind(unseen="average", missing="drop")).fit(X, y, groups="store")
    assert each.n_dropped_ == 2
    new = X[:20].assign(kind=["z", "a"] * 10)
    forecast = each.forecast(new)
    assert np.flatnonzero(np.isnan(forecast.upper)).tolist() == [3, 4]
    for key in each:
        own = (new["store"] == key) & new["x"].notna()
        close(forecast.upper[own], each[key].forecast(new[own]).upper)
        close(each.predict(new)[own], each[key].predict(new[own]))


def test_a_level_that_a_group_lacks_is_a_fault_only_without_a_penalty(sales):
    X, y = sales
    X.loc[(X["store"] == "east") & (X["kind"] == "c"), "kind"] = "a"
    assert set(bl.PerGroup(bl.Ridge()).fit(X, y, groups="store").status_) == {"ok"}
    with pytest.warns(bl.BayeslinWarning, match=r"constant-column: 1 \('east'\)"):
        bl.PerGroup(bl.LeastSquares()).fit(X, y, groups="store")


def test_the_bits_do_not_depend_on_the_threads(rng, threads):
    X, y = linear_data(rng, 30_000, 3)
    groups, found = rng.integers(4000, size=len(y)), set()
    for count in 1, 3:
        threads(count)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", bl.BayeslinWarning)
            each = bl.PerGroup(bl.LeastSquares()).fit(X, y, groups=groups)
        found.add(snapshot((each, each.predict(X, True, groups=groups))))
    assert len(found) == 1


def test_parameters_are_reached_as_in_scikit_learn():
    each = bl.PerGroup(bl.Ridge()).set_params(estimator__alpha=3.0)
    assert clone(each).get_params()["estimator__alpha"] == 3
    assert repr(each) == "PerGroup(estimator=Ridge(alpha=3.0))"


def test_bad_input(sales):
    X, y = sales
    each = bl.PerGroup(bl.Ridge()).fit(X, y, groups="store")
    before, x = snapshot(each), X[["x"]]
    for error, message, call in [
        (ValueError, "groups must be given", lambda: each.fit(x, y)),
        (ValueError, "groups must be given", lambda: each.fit_source(X.assign(y=y), "y")),
        (ValueError, "X has 240 rows, but groups has 2", lambda: each.fit(x, y, groups=[1, 2])),
        (ValueError, "sample_weight is zero", lambda: each.fit(X, y, 0 * y, groups="store")),
        (ValueError, "key 'west'", lambda: each.predict(X.assign(store="west"))),
        (ValueError, r"columns \['store'\]", lambda: each.predict(X[["x", "kind"]])),
        (ValueError, "NaN at row 0", lambda: each.predict(X.assign(x=np.nan))),
        (TypeError, "For intervals, use Bayes", lambda: each.predict_interval(X)),
        (TypeError, "Pass by=", lambda: each.fit_moments(bl.Moments())),
        (KeyError, "west", lambda: each["west"]),
        (TypeError, "not LassoCV", lambda: bl.PerGroup(bl.LassoCV()).fit(X, y, groups="store")),
        (ValueError, "alpha", lambda: bl.PerGroup(bl.Ridge(-1)).fit(X, y, groups="store")),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert snapshot(each) == before
    assert len(each.fit(x, y, groups=np.zeros(240)).coef_) == 1
    with pytest.warns(bl.BayeslinWarning, match="every row is a group of its own"):
        each.fit(x, y, groups=np.arange(240))
