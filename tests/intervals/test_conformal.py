"""Conformal intervals for batch estimators."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, coverage, linear_data, snapshot
from hypothesis import given, settings
from hypothesis import strategies as st
from real_tables import tenths
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import bayeslin as bl
from bayeslin import reference as ref

pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")


def skewed(rng, n, d=3):
    X = rng.normal(size=(n, d))
    return X, X[:, :3].sum(axis=1) + np.exp(X[:, 0] / 2) * rng.exponential(size=n)


@pytest.mark.parametrize(
    ("n", "level"), [(19, 0.9), (60, 0.5), (400, 0.9), (3000, 0.8), (3000, 0.99)]
)
def test_it_is_its_twin(rng, n, level):
    (X, y), new = skewed(rng, n), 1.5 * rng.normal(size=(200, 3))
    lower, upper = bl.Conformal(bl.LeastSquares()).fit(X, y).predict_interval(new, level)
    low, high = ref.conformal.interval(X, y, new, level)
    # An end is the outer score of its cell, so it is never inside the exact one, unless there are
    # several ranges: the cells then also round the counts that they are shrunk by.
    outward = np.array([low - lower, upper - high]) / (high - low)
    assert outward.min() > (-0.005 if (n, level) == (3000, 0.8) else -1e-8)
    assert outward.max() < (1e-8 if n < 100 else 0.005)


def test_the_twin_ranks_leave_one_out_errors(rng):
    X, y = skewed(rng, 39)
    left = bl.LeastSquares().fit(X, y).leave_one_out(X, y)
    noises = [bl.LeastSquares().fit(X, y, np.arange(39) != i).noise_variance_ for i in range(39)]
    scores = np.sort((y - left.mean) / left.std * np.sqrt(noises))
    model = bl.LeastSquares().fit(X, y)
    spread = np.sqrt(1 + model.leverage(X)) * np.divide(*stats.t.ppf(0.05, [35, 39]))
    close(ref.conformal.interval(X, y, X), model.predict(X) + scores[[1, -2], None] * spread)


@pytest.mark.parametrize(("n", "draws"), [(30, 500), (250, 120), (2500, 25)])
def test_it_holds_its_level_on_average(rng, n, draws):
    levels, found = np.array([0.5, 0.9, 0.99]), []
    for _ in range(draws):
        safe, (X, y) = bl.Conformal(bl.BayesianRegression()).fit(*skewed(rng, n)), skewed(rng, 1000)
        found.append([coverage(safe.predict_interval(X, level), y) for level in levels])
    excess, slack = np.mean(found, 0) - levels, 3 * np.std(found, 0) / draws**0.5
    assert (excess > -slack).all()
    assert (excess < 2 / (n + 1) + slack + 0.005).all()


@pytest.mark.parametrize(("n", "level"), [(19, 0.9), (199, 0.99), (3, 0.5)])
def test_too_few_rows_for_a_level_give_no_ends(rng, n, level):
    X, y = linear_data(rng, n, 1)
    safe = bl.Conformal(bl.Ridge())
    assert np.isfinite(safe.fit(X, y).predict_interval(X, level)).all()
    lower, upper = safe.fit(X[1:], y[1:]).predict_interval(X, level)
    assert (lower == -np.inf).all()
    assert (upper == np.inf).all()


MODELS = [
    bl.BayesianRegression(noise="varying"),
    bl.BayesianRegression(noise="student"),
    bl.LeastSquares(fit_intercept=False),
    bl.Ridge(30.0),
    bl.RidgeCV(),
    bl.Lasso(0.05),
    bl.ElasticNetCV(cv=3, alphas=5),
    bl.LMS(),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_any_estimator(rng, model):
    (X, y), (new, truth) = skewed(rng, 8000), skewed(rng, 30_000)
    safe = bl.Conformal(model).fit(X, y)
    assert not model.__sklearn_is_fitted__()
    close(safe.predict(new), clone(model).fit(X, y).predict(new))
    lower, upper = bounds = safe.predict_interval(new)
    assert abs(np.mean(truth < lower) - 0.05) < 0.01
    assert abs(np.mean(truth > upper) - 0.05) < 0.01
    assert np.abs(tenths(new[:, 0], bounds, truth) - 0.9).max() < 0.06
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    from_source = bl.Conformal(model).fit_source([frame[:5000], frame[5000:]], "y")
    if not isinstance(model, bl.LMS | bl.ElasticNetCV):  # whose own fits differ
        close(from_source.predict_interval(new), bounds, 1e-4)
    assert abs(coverage(from_source.predict_interval(new), truth) - 0.9) < 0.015
    assert "8,000 leave-one-out errors" in str(safe.summary())


@pytest.mark.parametrize("model", [bl.Lasso(0.02), bl.Ridge(), bl.BayesianRegression()], ids=repr)
@pytest.mark.parametrize("d", [50, 70])
def test_a_fit_that_nears_every_row_does_not_flatter_itself(rng, model, d):
    found = []
    for _ in range(40):
        safe, (X, y) = bl.Conformal(model).fit(*skewed(rng, 59, d)), skewed(rng, 200, d)
        found.append(coverage(safe.predict_interval(X), y))
    assert 0.88 < np.mean(found) < 0.94


def test_sparse_rows_and_groups_are_cross_validated(rng):
    X, y = skewed(rng, 4000)
    safe = bl.Conformal(bl.Lasso(0.01)).fit(sparse.csr_array(X[:2000]), y[:2000])
    assert abs(coverage(safe.predict_interval(sparse.csr_array(X[2000:])), y[2000:]) - 0.9) < 0.03
    shops = rng.integers(0, 20, 4000)
    y = y + 5 * rng.normal(size=20)[shops]
    for model in (bl.HierarchicalRegression(), bl.PerGroup(bl.Ridge())):
        safe = bl.Conformal(model).fit(X[:2000], y[:2000], groups=shops[:2000])
        lower, upper = safe.predict_interval(X[2000:], groups=shops[2000:])
        assert abs(coverage((lower, upper), y[2000:]) - 0.9) < 0.03
        assert np.mean(upper - lower) < 5
        assert "2,000 cross-validated errors" in str(safe.summary())
        frame = pd.DataFrame({"x": X[:, 0], "y": y, "g": shops})
        assert "4,000 cross-validated" in str(safe.fit_source(frame, "y", groups="g").summary())
        with pytest.raises(TypeError, match="rows in memory"):
            safe.fit_source([frame], "y", groups="g")
    safe = bl.Conformal(bl.LeastSquares()).fit(X[:2000], y[:2000], absorb=shops[:2000])
    lower, upper = safe.predict_interval(X[2000:], absorb=shops[2000:])
    assert abs(coverage((lower, upper), y[2000:]) - 0.9) < 0.03
    assert np.mean(upper - lower) < 5


def test_many_rows_all_count_and_threads_change_nothing(rng, threads):
    (X, y), (new, truth) = skewed(rng, 300_000), skewed(rng, 200_000)
    threads(1)
    expected = bl.Conformal(bl.LeastSquares()).fit(X, y).predict_interval(new)
    threads(3)
    safe = bl.Conformal(bl.LeastSquares()).fit(X, y)
    np.testing.assert_array_equal(safe.predict_interval(new), expected)
    assert np.abs(tenths(safe.predict(new), expected, truth) - 0.9).max() < 0.012
    assert np.isfinite(safe.predict_interval(new[:5], 1 - 2 / 300_000)).all()


@settings(max_examples=15)
@given(st.integers(0, 99), st.floats(-30, 30), st.floats(-30, 30), st.sampled_from([1, -1]))
def test_units_signs_and_frequencies(seed, x_power, y_power, sign):
    rng = np.random.default_rng(seed)
    X, y = skewed(rng, 200)
    counts, x_units, y_unit = rng.integers(0, 4, 200), 10 ** (x_power * rng.random(3)), 10**y_power
    safe = bl.Conformal(bl.BayesianRegression())
    expected = safe.fit(np.repeat(X, counts, 0), np.repeat(y, counts)).predict_interval(X)
    found = safe.fit((X + 100) * x_units, y * y_unit, counts).predict_interval((X + 100) * x_units)
    close(np.divide(found, y_unit), expected, 1e-3)
    plain = safe.fit(X[:90], y[:90]).predict_interval(X)
    close(sign * np.array(safe.fit(X[:90], sign * y[:90]).predict_interval(X))[::sign], plain)


@pytest.mark.parametrize("n", [90, 3000])
@pytest.mark.parametrize("model", [bl.BayesianRegression, bl.LeastSquares, bl.Lasso])
def test_tables_gaps_new_levels_targets_and_files(rng, model, n, tmp_path):
    X, y = skewed(rng, n)
    frame = pd.DataFrame(X).add_prefix("x").assign(shop=list("abc") * (n // 3))
    frame.loc[4, "x1"] = y[6] = np.nan
    safe = bl.Conformal(model(missing="drop")).fit(frame, np.c_[y, -2 * y])
    assert safe.n_dropped_ == 2
    with pytest.raises(ValueError, match="'new'"):
        safe.predict_interval(frame.assign(shop="new"))
    bl.save(safe.set_params(model__unseen="average"), tmp_path / "safe.npz")
    lower, upper = bl.load(tmp_path / "safe.npz").predict_interval(frame.assign(shop="new"))
    np.testing.assert_array_equal(safe.predict_interval(frame.assign(shop="new")), (lower, upper))
    assert np.flatnonzero(~np.isfinite(lower + upper).all(axis=1)).tolist() == [4]
    assert coverage((lower[7:], upper[7:]), np.c_[y, -2 * y][7:]) > 0.85
    close(safe.predict_interval(frame.iloc[0].to_dict()), safe.predict_interval(frame[:1]))


@pytest.mark.parametrize(
    "model", [bl.LeastSquares(), bl.BayesianRegression(noise="student")], ids=repr
)
def test_known_scales_set_the_widths(rng, model):
    X, y = linear_data(rng, 90, noise=0)
    scales = np.exp(rng.normal(size=90))
    safe = bl.Conformal(model).fit(X, y + scales * rng.normal(size=90), noise_scale=scales)
    lower, upper = safe.predict_interval(X[:2], noise_scale=[1, 100])
    close((upper - lower) / [1, 100], [3.3, 3.3], 0.35)


@pytest.mark.parametrize("n", [40, 2000])
@pytest.mark.parametrize("case", ["line", "zeros", "mostly zero", "counts", "gross"])
def test_exact_tied_and_gross_residuals(rng, case, n):
    def draw(n):
        X = rng.integers(0, 3, (n, 2)).astype(float)
        return X, {
            "line": 0.1 + X @ [0.3, 0.7],
            "zeros": np.zeros(n),
            "mostly zero": X[:, 0] * (X[:, 0] == 2) * rng.normal(size=n),
            "counts": rng.poisson(1 + X[:, 0]),
            "gross": X[:, 0] + rng.normal(size=n) + 1e12 * (rng.random(n) < 0.01),
        }[case]

    model = bl.BayesianRegression(noise="student") if case == "gross" else bl.LeastSquares()
    X, y = draw(3000)
    fits = (bl.Conformal(model).fit(*draw(n)) for _ in range(12))
    lower, upper = np.stack([safe.predict_interval(X) for safe in fits], axis=1)
    assert (lower < upper).all()
    assert np.median(upper - lower) < 10
    assert coverage((lower, upper), y) > 0.885


def test_it_is_a_scikit_learn_estimator(rng):
    X, y = linear_data(rng)
    search = GridSearchCV(bl.Conformal(bl.Ridge()), {"model__alpha": [1e5, 0.1]}).fit(X, y)
    assert repr(search.best_estimator_) == "Conformal(model=Ridge(alpha=0.1))"


def test_misuse(rng):
    X, y = linear_data(rng)
    for model, message in [
        (bl.Ridge, "the class itself"),
        (bl.OnlineRegression(), "OnlineConformal"),
    ]:
        with pytest.raises(TypeError, match=message):
            bl.Conformal(model).fit(X, y)
    with pytest.raises(ValueError, match="not fitted"):
        bl.Conformal(bl.Ridge()).predict_interval(X)
    safe = bl.Conformal(bl.Ridge()).fit(X, y)
    before = snapshot(safe)
    with pytest.raises(ValueError, match="level"):
        safe.predict_interval(X, 90)
    with pytest.raises(ValueError, match="NaN at row 0"):
        safe.fit(X * np.nan, y)
    with pytest.raises(ValueError, match="only once"):
        safe.fit_source(iter([pd.DataFrame({"x": X[:, 0], "y": y})]), "y")
    with pytest.raises(TypeError, match="Ridge takes no absorb"):
        safe.fit_source(pd.DataFrame({"x": X[:, 0], "y": y}), "y", absorb="x")
    assert snapshot(safe) == before
