"""New levels, declared levels, gaps and dicts, in every estimator."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close, parameters, snapshot
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.model_selection import KFold

import bayeslin as bl

ESTIMATORS = {
    "bayesian": bl.BayesianRegression,
    "flat": lambda **rules: bl.BayesianRegression(0.0, **rules),
    "least-squares": bl.LeastSquares,
    "no-intercept": lambda **rules: bl.LeastSquares(fit_intercept=False, **rules),
    "ridge": bl.Ridge,
    "ridge-cv": bl.RidgeCV,
    "lasso": lambda **rules: bl.Lasso(0.01, **rules),
    "elastic-net": lambda **rules: bl.ElasticNet(0.01, fit_intercept=False, **rules),
    "lasso-cv": bl.LassoCV,
    "elastic-net-cv": bl.ElasticNetCV,
    "lms": bl.LMS,
}
each = pytest.mark.parametrize("make", ESTIMATORS.values(), ids=ESTIMATORS)
pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")


def rents(rng, n=300, towns=("Bath", "Leeds", "York")):
    shares = np.arange(1.0, len(towns) + 1)
    codes = rng.choice(len(towns), n, p=shares / shares.sum())
    X = pd.DataFrame({"area": rng.normal(size=n), "town": np.array(towns)[codes]})
    X["kind"] = rng.choice(["flat", "house"], n)
    return X, X["area"].to_numpy() + codes % 3 + (X["kind"] == "flat").to_numpy() + rng.normal(
        size=n
    )


def same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12, equal_nan=True)


@each
def test_a_new_level_is_refused_with_the_remedy(rng, make):
    model = make().fit(*rents(rng))
    with pytest.raises(ValueError, match=r"'Hull' at row 0, column 'town'.*set unseen to .average"):
        model.predict({"area": 1.0, "town": "Hull", "kind": "flat"})


@pytest.mark.parametrize("n_towns", [3, 60])
@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if kind != "bayesian"])
def test_without_a_proper_prior_a_new_level_is_the_mean_over_the_rows(rng, kind, n_towns):
    X, y = rents(rng, 600, [f"t{j}" for j in range(n_towns)])
    weights = rng.integers(1, 4, len(y))
    model = ESTIMATORS[kind](unseen="average").fit(X, y, weights)
    rows = X.assign(area=0.5, kind="house")
    expected = np.average(model.predict(rows), weights=weights)
    mixed = pd.concat([rows[:1].assign(town="Hull"), X[:5]])
    for own in (model, pickle.loads(pickle.dumps(model))):
        close(own.predict(mixed), np.r_[expected, model.predict(X[:5])], 1e-9)
    if hasattr(model, "forecast"):
        shares = pd.Series(weights / weights.sum()).groupby("town=" + X["town"]).sum().to_dict()
        at = {"area": 0.5, "kind=house": 1}
        at |= {"intercept": 1} if model.fit_intercept else {}
        close(
            model.forecast(mixed, include_noise=False).std[0], model.contrast(at | shares).std, 1e-8
        )


@pytest.mark.parametrize("n_towns", [3, 60])
@pytest.mark.parametrize("prior_mean", [None, 0.3])
def test_under_a_proper_prior_a_new_level_is_one_that_no_row_has(rng, n_towns, prior_mean):
    towns = [f"t{j:02}" for j in range(n_towns)]
    X, y = rents(rng, 600, towns)
    new = X[:4].assign(town=["Hull", X["town"][1], "Hull", "Hull"], kind=["flat"] * 3 + ["boat"])
    levels = {"town": [*towns, "Hull"], "kind": ["flat", "house", "boat"]}
    model = bl.BayesianRegression(2.0, prior_mean=prior_mean, unseen="average").fit(X, y)
    declared = bl.BayesianRegression(2.0, prior_mean=prior_mean, levels=levels).fit(X, y)
    found, expected = model.forecast(new), declared.forecast(new)
    for name in ("mean", "std", "lower", "upper"):
        close(getattr(found, name), getattr(expected, name), 1e-8)
    close(
        model.posterior_.log_density(new, y[:4]), declared.posterior_.log_density(new, y[:4]), 1e-8
    )
    assert found.std[3] > found.std[2] > found.std[1]


def test_intervals_for_new_levels_cover(rng):
    effects = rng.normal(size=400)
    codes = rng.integers(400, size=6000)
    X, y = (
        pd.DataFrame({"g": codes.astype("O")}).astype("category"),
        effects[codes] + 0.3 * rng.normal(size=6000),
    )
    is_new = codes >= 200
    f = bl.BayesianRegression(unseen="average").fit(X[~is_new], y[~is_new]).forecast(X[is_new])
    assert 0.85 < np.mean((f.lower < y[is_new]) & (y[is_new] < f.upper)) < 0.95


def test_the_rules_for_forecasts_follow_set_params_and_the_posterior(rng, tmp_path):
    X, y = rents(rng)
    model = bl.BayesianRegression().fit(X, y).set_params(unseen="average", missing="drop")
    new = X[:2].assign(town=["Hull", None])
    bl.save(model.posterior_.update(X, y), tmp_path / "posterior.npz")
    for own in (model, model.posterior_, bl.load(tmp_path / "posterior.npz")):
        assert np.isnan(own.predict(new)).tolist() == [False, True]
    with pytest.raises(ValueError, match="no coefficient to learn"):
        model.posterior_.update(new, y[:2])


@each
def test_declared_levels_keep_their_order_by_every_route(rng, make, tmp_path):
    X, y = rents(rng)
    levels = {"town": ["York", "Bath", "Hull", "Leeds"]}
    X.assign(y=y).to_csv(path := tmp_path / "rents.csv", index=False)
    model = make(levels=levels).fit(X, y)
    towns = [name[5:] for name in model.coef_names_ if name.startswith("town")]
    assert towns in (levels["town"], levels["town"][1:])
    is_flat = isinstance(model, bl.LeastSquares) or model.get_params().get("prior_precision") == 0
    assert np.isnan(model.predict(X[:1].assign(town="Hull")))[0] == is_flat  # it has no rows
    others = [
        make(levels=levels).fit_source(path, "y"),
        make().fit_source(path, "y", levels=levels),
    ]
    if hasattr(model, "partial_fit") and not isinstance(model, bl.LMS):
        others += [make(levels=levels).partial_fit(X[:1], y[:1]).partial_fit(X[1:], y[1:])]
        others += [make(levels=levels).fit_moments(bl.scan(path, "y"))]
        others += [make().fit_moments(bl.scan(path, "y", levels=levels))]
    for other in others:
        assert other.coef_names_.tolist() == model.coef_names_.tolist()
        if not hasattr(model, "cv"):  # a source has other folds
            close(parameters(other), parameters(model), 1e-6)


def test_numbers_and_dates_can_be_declared_and_saved(rng, tmp_path):
    days = np.array(["2024-03-02", "2024-03-01"], dtype="M8[ns]")
    X = pd.DataFrame({"floor": rng.choice([1, 2, 3], 50), "day": rng.choice(days, 50)})
    y = rng.normal(size=50)
    bl.save(bl.LeastSquares(levels={"floor": range(3, 0, -1), "day": days}), tmp_path / "m.npz")
    model = bl.load(tmp_path / "m.npz").fit(X, y)
    assert model.summary().baselines == {"floor": "3", "day": "2024-03-02"}
    close(
        model.predict({"floor": 2.0, "day": datetime.date(2024, 3, 1)}),
        [
            y
            @ np.linalg.pinv(
                np.column_stack(
                    [np.ones(50), X["floor"] == 2, X["floor"] == 1, X["day"] == days[1]]
                )
            ).T
            @ [1, 1, 0, 1]
        ],
    )


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"levels": {"town": ["Bath", "York"]}}, "'Leeds' at row .*levels does not list"),
        ({"levels": {"twon": ["Bath"]}}, "Did you mean 'town'"),
        ({"levels": {"town": "Bath"}}, "must be a list"),
        ({"levels": {"town": {"Bath"}}}, "in order"),
        ({"levels": {"town": ["Bath", "Bath"]}}, "twice"),
        ({"levels": {"town": ["Bath", None]}}, "none missing"),
        ({"levels": ["Bath"]}, "must map"),
        ({"max_levels": 2}, "more than 2 levels.*max_levels"),
        ({"unseen": "ignore"}, "'raise' or 'average'"),
        ({"missing": "ignore"}, "'raise' or 'drop'"),
    ],
)
def test_bad_rules_are_refused_and_change_nothing(rng, rules, words):
    X, y = rents(rng)
    model = bl.Ridge().fit(X, y).set_params(**rules)
    before = snapshot(model)
    with pytest.raises((ValueError, TypeError), match=words):
        model.fit(X, y)
    assert snapshot(model) == before


def test_max_levels_can_be_raised(rng):
    X = {"user": [f"u{j}" for j in range(1100)] * 2}
    assert len(bl.Ridge(max_levels=1100).fit(X, rng.normal(size=2200)).coef_) == 1100


@each
@pytest.mark.parametrize("form", ["pandas", "polars", "array", "masked"])
def test_dropping_equals_a_fit_on_the_whole_rows(rng, make, form):
    X, y = rents(rng)
    weights = rng.uniform(1, 2, 300)
    X.loc[[3, 40], "area"], X.loc[[40, 77], "town"] = np.nan, None
    y[5], weights[299] = np.nan, np.nan
    if form in ("array", "masked"):
        X = (
            pd.get_dummies(X, drop_first=True)
            .astype(float)
            .mask(X["town"].isna(), axis=0)
            .to_numpy()
        )
    gaps = np.isin(np.arange(300), [3, 40, 77])
    kept = ~gaps & ~np.isnan(y + weights)
    clean = make().fit(X[kept], y[kept], weights[kept])
    expected = np.full(300, np.nan)
    expected[~gaps] = clean.predict(X[~gaps])
    score = clean.score(X[kept], y[kept], weights[kept])
    if form == "polars":
        X = pl.from_pandas(X)
    if form == "masked":
        X = np.ma.array(np.nan_to_num(X), mask=np.isnan(X))
    model = make(missing="drop").fit(X, y, weights)
    assert model.n_dropped_ == 5
    same(model.predict(X), expected)
    close(model.score(X, y, weights), score)
    if hasattr(model, "forecast"):
        for values in (model.forecast(X).std, *model.predict_interval(X)):
            assert np.isnan(values).tolist() == gaps.tolist()
    if hasattr(model, "partial_fit"):
        assert model.partial_fit(X, y, weights).n_dropped_ == 10


def test_dropping_in_sparse_rows_sources_and_splits(rng):
    X, y = rng.normal(size=(60, 4)), rng.normal(size=60)
    y += X[:, 0]
    X[[2, 9], [1, 3]] = np.nan
    kept = ~np.isnan(X).any(axis=1)
    clean = bl.Lasso(0.1).fit(X[kept], y[kept])
    close(bl.Lasso(0.1, missing="drop").fit(sparse.csr_array(X), y).coef_, clean.coef_, 1e-7)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    model = bl.Lasso(0.1, missing="drop").fit_source(frame, "y")
    close(model.coef_, clean.coef_)
    assert model.n_dropped_ == 2
    splits, places = list(KFold(3).split(X)), np.cumsum(kept) - 1
    shifted = [[places[rows[kept[rows]]] for rows in split] for split in splits]
    expected = bl.LassoCV(cv=shifted).fit(X[kept], y[kept]).mse_path_
    close(bl.LassoCV(cv=splits, missing="drop").fit(X, y).mse_path_, expected)
    found = bl.LassoCV(cv=KFold(3), missing="drop").fit(frame.drop(columns="y"), y).mse_path_
    close(found, bl.LassoCV(cv=KFold(3)).fit(X[kept], y[kept]).mse_path_)


def test_after_dropping_errors_name_the_users_own_rows(rng):
    X, y = rents(rng)
    X.loc[0, "area"] = np.nan
    model = bl.LeastSquares(missing="drop").fit(X, y)
    with pytest.raises(ValueError, match="row 7"):
        model.predict(X.assign(town=X["town"].mask(X.index == 7, "Hull")))
    with pytest.raises(ValueError, match=r"infinity.*row 9"):
        model.fit(X.assign(area=X["area"].mask(X.index == 9, np.inf)), y)
    with pytest.raises(ValueError, match=r"all 300 have a missing value\. Leave column 'area' out"):
        model.fit(X.assign(area=np.nan), y)
    assert model.fit(X.assign(area=X["area"][:20]), y).n_dropped_ == 281
    assert np.isnan(model.forecast({"area": None, "town": "York", "kind": "flat"}).upper).all()


@each
def test_every_predict_takes_dicts(rng, make):
    X, y = rents(rng)
    model, records = make().fit(X, y), X[:5].to_dict("records")
    close(model.predict(records), model.predict(X[:5]))
    close(model.predict({"spare": [], **records[2]}), model.predict(X[2:3]))
    close(model.predict(X[:5].to_dict("list")), model.predict(X[:5]))
    close(make().fit(X.to_dict("records"), y).coef_, model.coef_)
    with pytest.raises(ValueError, match="no column 'town'"):
        model.predict({"area": 1.0, "kind": "flat"})


NUMBERS = st.floats() | st.integers() | st.booleans() | st.none() | st.just("1")
LEVELS = st.sampled_from([1, 2, 2.0, "2", "02", 7, True, None, np.int64(1), "x"])
DAYS = st.dates() | st.datetimes(timezones=st.none() | st.just(datetime.timezone.max)) | st.just(3)


@pytest.fixture(scope="module")
def of_each_kind():
    rng = np.random.default_rng(0)
    X = {"x": rng.normal(size=40), "g": rng.choice([1, 2], 40), "t": np.arange(40).astype("M8[D]")}
    return bl.LeastSquares(levels={"g": [2, 1]}).fit(X, rng.normal(size=40))


@given(st.fixed_dictionaries({"x": NUMBERS, "g": LEVELS, "t": DAYS}))
def test_the_quick_reading_of_a_dict_agrees_with_that_of_a_frame(of_each_kind, record):
    def outcome(X):
        try:
            return of_each_kind.predict(X)[0]
        except (ValueError, TypeError) as error:
            return str(error)

    quick, slow = outcome(record), outcome({name: [value] for name, value in record.items()})
    assert quick == (slow if isinstance(slow, str) else pytest.approx(slow, rel=1e-12))


@pytest.mark.parametrize("n_targets", [None, 2])
def test_a_forecast_is_the_prediction_with_its_interval(rng, n_targets):
    X, y = rents(rng, 12)
    y = np.column_stack([y, y**2]) if n_targets else y
    model = bl.BayesianRegression().fit(X, y)
    for include_noise in (True, False):
        f = model.forecast(X, level=0.8, include_noise=include_noise)
        close([f.mean, f.std], model.predict(X, True, include_noise))
        close([f.lower, f.upper], stats.t.interval(0.8, model.posterior_.dof, f.mean, f.std))
