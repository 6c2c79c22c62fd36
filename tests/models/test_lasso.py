import numpy as np
import pandas as pd
import pytest
from helpers import added_megabytes, close, correlated_data, linear_data, parameters
from scipy import sparse
from sklearn import datasets, linear_model

import bayeslin as bl
from bayeslin import reference as ref


def recomputed_gap(X, y, coef, alpha, l1_ratio=1.0):
    X, y, _, _ = ref.moments.centred(X, y)
    return ref.lasso.duality_gap(
        X, y, coef, len(y) * alpha * l1_ratio, len(y) * alpha * (1 - l1_ratio)
    )


@pytest.mark.parametrize("penalty", [0.1, 30.0, 1e4])
def test_one_feature_is_soft_thresholded(rng, penalty):
    x, y = rng.normal(size=(2, 50))
    y -= 2 * x
    model = bl.Lasso(penalty / 100, fit_intercept=False).fit(x[:, None], y)
    close(model.coef_, [ref.lasso.soft_threshold(x @ y / (x @ x), penalty / (2 * x @ x))])


OPTIONS = [
    {},
    {"fit_intercept": False},
    {"standardize": True},
    {"positive": True},
    {"penalty_factor": "some zero"},
    {"penalty_factor": "some zero", "positive": True, "standardize": True},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
@pytest.mark.parametrize(("n", "d"), [(80, 12), (25, 40)])
def test_every_input_gives_the_reference(rng, options, l1_ratio, n, d):
    X = rng.normal(1, 2, size=(n, d)) * (rng.random((n, d)) < 0.5)
    y, weights = (
        X[:, :6] @ [2, -2, 1, -1, 1, -1] + rng.normal(size=n),
        rng.choice([0, 1, 2.5], n, p=[0.1, 0.6, 0.3]),
    )
    if "penalty_factor" in options:
        options = options | {"penalty_factor": np.r_[0, 0, rng.uniform(0.5, 2, d - 2)]}
    coef, intercept = ref.lasso.elastic_net(X, y, 0.5, l1_ratio, weights=weights, **options)
    assert 0 < np.count_nonzero(coef) < d
    model = bl.ElasticNet(0.5, l1_ratio=l1_ratio, **options)
    fits = [
        *(
            lambda rows=rows: model.fit(rows, y, weights)
            for rows in (
                X,
                np.asfortranarray(X),
                X.astype("g"),
                sparse.csr_matrix(X),
                sparse.coo_array(X),
            )
        ),
        lambda: model.fit_moments(bl.Moments(precise=True).update(X, y, weights)),
        lambda: model.fit_moments(bl.Moments().update(X[:9], y[:9], weights[:9])).partial_fit(
            X[9:], y[9:], weights[9:]
        ),
    ]
    for fit in fits:
        close(parameters(fit()), np.r_[intercept, coef], 1e-8)
        assert model.dual_gap_ <= 1e-8


def test_the_diabetes_path_is_lars():
    X, y = datasets.load_diabetes(return_X_y=True)
    alphas, _, coefs = linear_model.lars_path(X, y - y.mean(), method="lasso")
    close(bl.lasso_path(X, y, alphas=alphas[:-1]).coef, coefs.T[:-1], 1e-9)
    path = bl.lasso_path(X, y)
    close(path.alphas[[0, -1]], [alphas[0], alphas[0] / 1000])
    assert not path.coef[0].any()
    close(path.coef.T, [np.interp(path.alphas, alphas[::-1], row[::-1]) for row in coefs], 1e-9)


def test_prostate(prostate):
    X, y, _, _ = prostate
    scale = X.std(axis=0, ddof=1)
    model = bl.Lasso(0.2077).fit(X / scale, y)
    np.testing.assert_allclose(
        np.r_[model.intercept_, model.coef_ / scale],
        [2.468, 0.533, 0.169, 0, 0.002, 0.094, 0, 0, 0],
        atol=1e-3,
    )


@pytest.mark.parametrize(("n", "d"), [(300, 100), (100, 200), (100, 100)])
@pytest.mark.parametrize("correlation", [0.5, 0.99])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_paths_on_correlated_features_are_certified(rng, n, d, correlation, l1_ratio):
    X, y = correlated_data(rng, n, d, 15, correlation)
    path = bl.lasso_path(X, y, eps=1e-4, l1_ratio=l1_ratio, alphas=40)
    gaps = [
        recomputed_gap(X, y, coef, alpha, l1_ratio)
        for coef, alpha in zip(path.coef, path.alphas, strict=True)
    ]
    assert path.dual_gap.max() <= 1e-8
    np.testing.assert_allclose(path.dual_gap, gaps, atol=1e-10)
    cold = bl.ElasticNet(path.alphas[-1], l1_ratio=l1_ratio).fit(X, y)
    assert recomputed_gap(X, y, cold.coef_, cold.alpha, l1_ratio) <= 1e-8


@pytest.mark.parametrize("alpha", [1e-4, 1e-6])
@pytest.mark.parametrize("correlation", [0, 0.9, 0.95])
def test_a_support_as_large_as_the_rows_converges(alpha, correlation):
    for seed in range(12):
        X, y = correlated_data(np.random.default_rng(seed), 100, 200, 8, correlation)
        coef = bl.Lasso(alpha).fit(X, y).coef_
        assert np.count_nonzero(coef) < 100
        assert recomputed_gap(X, y, coef, alpha) <= 1e-8


@pytest.mark.parametrize("alpha", [1e-4, 1e-6])
def test_a_sparse_support_as_large_as_the_rows_converges(rng, alpha):
    X, y = sparse.random(400, 1500, 0.02, random_state=0), rng.normal(size=400)
    assert recomputed_gap(X.toarray(), y, bl.Lasso(alpha).fit(X, y).coef_, alpha) <= 1e-8


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("free", [0, 3])
def test_an_active_set_too_large_for_a_gram_matrix(rng, form, free):
    X, y = correlated_data(rng, 60, 3500, 20)
    model = bl.ElasticNet(0.5, l1_ratio=0.005, penalty_factor=np.arange(3500) >= free).fit(
        form(X), y
    )
    assert np.count_nonzero(model.coef_) > 1024
    basis = np.linalg.qr(X[:, :free])[0]
    X, y = X - basis @ (basis.T @ X), y - basis @ (basis.T @ y)
    assert recomputed_gap(X[:, free:], y, model.coef_[free:], 0.5, 0.005) <= 1e-8


@pytest.mark.parametrize("d", [50, 200])
def test_stopping_short_reports_the_true_gap(rng, d):
    X, y = correlated_data(rng, 100, d, 15, 0.9)
    with pytest.warns(bl.ConvergenceWarning, match="duality gap of") as caught:
        model = bl.Lasso(1e-3, max_iter=2).fit(X, y)
    assert f"{model.dual_gap_:.2e}" in str(caught[0].message)
    assert model.n_iter_ == 2
    close(model.dual_gap_, recomputed_gap(X, y, model.coef_, 1e-3), 1e-7)


@pytest.mark.parametrize("scale", [1e-100, 1e-12, 1e12, 1e100])
@pytest.mark.parametrize("d", [8, 80])
def test_a_tiny_or_huge_target(rng, scale, d):
    X, y = linear_data(rng, 40, d)
    close(bl.Lasso(0.1 * scale).fit(X, y * scale).coef_, scale * bl.Lasso(0.1).fit(X, y).coef_)
    expected = bl.LeastSquares().fit(X, y).predict(X) if scale > 1 else np.full(40, y.mean())
    close(bl.Lasso().fit(X, y * scale).predict(X), scale * expected, 1e-8)


@pytest.mark.parametrize("n", [8, 100])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_duplicated_constant_and_shifted_columns(rng, n, form):
    X, y = linear_data(rng, n, 4)
    X = np.round(X * 64) / 64
    padded = np.c_[X + 1.7e9 * np.eye(4)[0], X, -X[:, 1], np.full(n, 0.1), np.zeros(n)]
    model = bl.Lasso(0.05).fit(form(padded), y)
    coef = model.coef_
    close(coef[:4] + coef[4:8] - [0, coef[8], 0, 0], bl.Lasso(0.05).fit(X, y).coef_, 1e-8)
    assert not coef[9:].any()


def test_unpenalised_features_that_fit_every_row_leave_nothing_to_choose(rng):
    X, y = linear_data(rng, 5, 30)
    path = bl.lasso_path(X, y, penalty_factor=np.arange(30) >= 6)
    assert not path.coef[:, 6:].any()
    close(path.intercept[-1] + X @ path.coef[-1], y)


def test_standardize_leaves_indicators_alone(rng):
    frame = pd.DataFrame({"x": 10 * rng.normal(size=80), "kind": rng.choice(["a", "b"], 80)})
    y = 0.1 * frame["x"] + 2 * (frame["kind"] == "a") + rng.normal(size=80)
    dense, scale = pd.get_dummies(frame, dtype=float).to_numpy(), frame["x"].std(ddof=0)
    expected = bl.ElasticNet(0.1).fit(dense / [scale, 1, 1], y).coef_ / [scale, 1, 1]
    close(bl.ElasticNet(0.1, standardize=True).fit(frame, y).coef_, expected)


def test_every_route_picks_the_same_of_two_opposite_indicators(rng):
    for _ in range(30):
        X, y = linear_data(rng, 90, 2)
        X = np.c_[X, np.eye(2)[rng.integers(0, 2, 90)]]
        y += 2 * X[:, 2]
        coef = bl.Lasso(0.1).fit(X, y).coef_
        assert np.count_nonzero(coef[2:]) == 1
        close(bl.Lasso(0.1).fit(sparse.csc_array(X), y).coef_, coef)
        close(bl.Lasso(0.1).partial_fit(X[:31], y[:31]).partial_fit(X[31:], y[31:]).coef_, coef)


def test_a_constant_target(rng):
    path = bl.lasso_path(rng.normal(size=(9, 3)), np.full(9, 2.0))
    assert not path.coef.any()
    assert (path.intercept == 2).all()


def test_several_targets_are_separate_fits(rng):
    X, y = linear_data(rng)
    Y = np.c_[y, 5 * X[:, 0] + rng.normal(size=200)]
    model, path = bl.Lasso(0.2).fit(X, Y), bl.lasso_path(X, Y, alphas=5)
    for t in range(2):
        close(model.coef_[t], bl.Lasso(0.2).fit(X, Y[:, t]).coef_)
        close(path.coef[t], bl.lasso_path(X, Y[:, t], alphas=5).coef)


@pytest.mark.parametrize("d", [50, 200])
def test_a_warm_start_saves_work(rng, d):
    X, y = correlated_data(rng, 100, d, 15)
    warm = bl.Lasso(0.021, warm_start=True).fit(X, y).set_params(alpha=0.02).fit(X, y)
    cold = bl.Lasso(0.02).fit(X, y)
    close(warm.coef_, cold.coef_, 1e-8)
    assert warm.n_iter_ < cold.n_iter_ / 2


def test_repeated_sparse_entries_are_summed_without_touching_the_input():
    X = sparse.csc_matrix(([1.0, 2.0, 1.0], [0, 0, 1], [0, 3]), shape=(3, 1))
    close(
        bl.Lasso(0.1).fit(X, [3, 1, 0]).coef_, bl.Lasso(0.1).fit([[3], [1], [0]], [3, 1, 0]).coef_
    )
    assert X.nnz == 3


def test_a_million_sparse_features():
    set_up = """
        from scipy import sparse
        rng = np.random.default_rng(0)
        n, d = 100_000, 1_000_000
        rows = (rng.integers(0, n // 10, (d, 10)) + np.arange(0, n, n // 10)).ravel()
        X = sparse.csc_array((rng.normal(size=10 * d), rows, np.arange(0, 10 * d + 1, 10)), (n, d))
        y = X[:, :100] @ rng.choice([-1.0, 1.0], 100) + 0.03 * rng.normal(size=n)
    """
    work = """
        path = bl.lasso_path(X, y, eps=0.05)
        assert path.dual_gap.max() <= 1e-8 and np.count_nonzero(path.coef[-1, :100]) > 95
    """
    assert added_megabytes(set_up, work) < 1500


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bl.Lasso(0), "use LeastSquares"),
        (bl.Lasso(-1), "alpha must be"),
        (bl.ElasticNet(l1_ratio=0), r"l1_ratio must be in \(0, 1\]"),
        (bl.ElasticNet(l1_ratio=1.5), "l1_ratio must be"),
        (bl.Lasso(penalty_factor=[1, -1]), "penalty_factor must be at least 0"),
        (bl.Lasso(penalty_factor=[1]), "penalty_factor has shape"),
        (bl.Lasso(max_iter=0), "max_iter must be"),
        (bl.LassoCV(cv=21), "more folds than X has rows"),
        (bl.LassoCV(alphas=[1, 0]), "alphas must be greater than 0"),
    ],
)
def test_bad_parameters(rng, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*linear_data(rng, 20, 2))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_array])
def test_a_bad_value_is_named(rng, form):
    X, y = linear_data(rng, 10, 50)
    X[7, 3] = X[4, 45] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 4, column 45"):
        bl.Lasso().fit(form(X), y)


def test_partial_fit_says_why_it_cannot_follow_a_wide_fit(rng):
    X, y = linear_data(rng, 10, 50)
    with pytest.raises(ValueError, match="wide or sparse"):
        bl.Lasso().fit(X, y).partial_fit(X, y)
