"""The lasso and the elastic net under a family."""

import numpy as np
import pandas as pd
import pytest
from family_cases import FAMILIES, PAIRS, TEXTBOOK, draw, shape_of
from helpers import close, parameters
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import KFold

import bayeslin as bl
from bayeslin.reference import families as reference


def rows_of(rng, family, n=400, d=10, link=None):
    X = rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1))
    return X, draw(rng, family, 0.6 * X[:, 0] - 0.4 * X[:, 1], link)


@pytest.mark.parametrize(("family", "link"), PAIRS)
@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    shape=st.sampled_from([(400, 10), (60, 150)]),
    share=st.sampled_from([0.5, 0.1]),
)
def test_the_fit_meets_the_conditions_of_a_minimum(family, link, seed, shape, share):
    X, y = rows_of(np.random.default_rng(seed), family, *shape, link)
    alpha = share * bl.lasso_path(X, y, alphas=1, family=family, link=link).alphas[0]
    model = bl.Lasso(alpha, family=family, link=link, tol=1e-12).fit(X, y)
    eta = model.predict(X, scale="link")
    eta = np.minimum(eta, 3.5) if link == "cloglog" else eta  # beyond it, the mean rounds to 1
    scores = reference.scores(family, link, y, eta, shape_of(model))
    assert model.coef_.any()
    assert reference.lasso_violation(X, scores, model.coef_, alpha) < 1e-4 * alpha


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_a_path_starts_where_the_first_feature_enters_and_ends_at_the_flat_fit(rng, family):
    X, y = rows_of(rng, family)
    offset = rng.uniform(0, 1, 400)
    path = bl.lasso_path(X, y, family=family, offset=offset, alphas=60, eps=1e-7, tol=1e-12)
    assert np.abs(path.coef[0]).max() < 1e-6 < np.abs(path.coef[1]).max()
    flat = bl.BayesianRegression(family=family, **TEXTBOOK).fit(X, y, offset=offset)
    close(path.coef[-1], flat.coef_, 1e-4)
    one = bl.Lasso(path.alphas[7], family=family, tol=1e-12).fit(X, y, offset=offset)
    close(np.r_[path.intercept[7], path.coef[7]], parameters(one), 1e-5)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_sparse_rows_and_standardising(rng, family):
    X = sparse.random(600, 20, 0.3, "csc", random_state=1) @ sparse.diags(rng.uniform(1, 9, 20))
    dense, counts = X.toarray(), rng.integers(1, 4, 600)
    y = draw(rng, family, (dense[:, 0] - dense[:, 1]) / 4)
    options = {"family": family, "tol": 1e-12}
    repeated = np.repeat(dense, counts, axis=0)
    scales = repeated.std(axis=0)
    expected = bl.ElasticNet(0.02, **options).fit(repeated / scales, np.repeat(y, counts))
    for rows in (X, dense):
        model = bl.ElasticNet(0.02, standardize=True, **options).fit(rows, y, counts)
        close(model.coef_ * scales, expected.coef_, 1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_cross_validation_goes_by_the_held_out_deviance(rng, family):
    X, y = rows_of(rng, family, 600)
    model = bl.LassoCV(family=family, alphas=12, cv=KFold(3), tol=1e-11).fit(X, y)
    assert np.abs(model.coef_).argmax() == 0
    if family in ("binomial", "poisson", "gamma"):
        fold = bl.Lasso(model.alphas_[4], family=family, tol=1e-11).fit(X[200:], y[200:])
        expected = reference.deviances(family, y[:200], fold.predict(X[:200])).mean()
        close(model.mse_path_[4, 0], expected, 1e-5)


def test_folds_of_sorted_rows_are_the_same_in_memory_and_in_files(rng, tmp_path, monkeypatch):
    X, y = rows_of(rng, "binomial", 600, 4)
    rows = pd.DataFrame(X, columns=list("abcd")).assign(y=y).sort_values("y")
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=170)
    model = bl.ElasticNetCV(family="binomial", alphas=8, cv=3)
    expected = model.fit(rows[list("abcd")], rows.y).mse_path_
    assert expected.min(axis=0).max() < expected[0].min()
    monkeypatch.setattr("bayeslin._scan.held._FEW_CELLS", 0)
    close(model.fit_source(tmp_path / "rows.parquet", "y").mse_path_, expected, 1e-6)


def test_a_path_into_separation_converges(rng):
    X = rng.normal(size=(300, 5))
    y = (X[:, 0] > 0).astype(float)
    path = bl.lasso_path(X, y, family="binomial", eps=1e-5, tol=1e-12)
    scores = reference.scores(
        "binomial", "logit", y, (X @ path.coef[-1] + path.intercept[-1]).clip(-30, 30)
    )
    assert reference.lasso_violation(X, scores, path.coef[-1], path.alphas[-1]) < 1e-7


def test_a_link_that_has_no_start_is_refused(rng):
    X, y = rows_of(rng, "poisson")
    with pytest.raises(ValueError, match="overflows"):
        bl.Lasso(0.01, family="gamma", link="inverse", fit_intercept=False).fit(X, y + 1)
