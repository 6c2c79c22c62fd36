"""Rows that are read once keep their digits by themselves, or the fit is refused."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, linear_data
from scipy import sparse

import bayeslin as bl

NAMES = ["a", "b", "c"]


def years(rng, n=3000, *, is_sorted=False):
    year = rng.integers(2000, 2021, n).astype(float)
    year = np.sort(year) if is_sorted else year
    return np.c_[year, year**2, year**3], (year - 2015) ** 3 + 0.01 * rng.normal(size=n)


def near_copies(rng, n=3000):
    a, b, c = rng.normal(size=(3, n))
    return np.c_[a, a + 1e-9 * b, c], b + c + 0.01 * rng.normal(size=n)


def faint_noise(rng, n=3000):
    X = rng.normal(size=(n, 3))
    return X, X.sum(axis=1) + 1e-9 * rng.normal(size=n)


def sorted_years(rng):
    return years(rng, is_sorted=True)


def frames(X, y, size, **more):
    frame = pd.DataFrame(X, columns=NAMES).assign(y=y, **more)
    return (frame[at : at + size] for at in range(0, len(y), size))


def by_partial_fit(X, y, size):
    model = bl.LeastSquares()
    for at in range(0, len(y), size):
        model.partial_fit(X[at : at + size], y[at : at + size])
    return model


def by_update(X, y, size):
    moments = bl.Moments()
    for frame in frames(X, y, size):
        moments.update(frame[NAMES], frame["y"])
    return bl.LeastSquares().fit_moments(moments)


def by_sum(X, y, size):
    parts = [bl.Moments().update(frame[NAMES], frame["y"]) for frame in frames(X, y, size)]
    return bl.LeastSquares().fit_moments(sum(parts))


WAYS = {
    "partial_fit": by_partial_fit,
    "update": by_update,
    "sum": by_sum,
    "scan": lambda *rows: bl.LeastSquares().fit_moments(bl.scan(frames(*rows), "y")),
    "source": lambda *rows: bl.LeastSquares().fit_source(frames(*rows), "y"),
}
HARD = [years, sorted_years, near_copies, faint_noise]


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("size", [60, 999, 3000])
@pytest.mark.parametrize("make", HARD)
def test_one_pass_gives_what_fit_gives(rng, make, size, way):
    X, y = make(rng)
    found, expected = way(X, y, size), bl.LeastSquares().fit(X, y)
    close(found.noise_variance_ / expected.noise_variance_, 1, 1e-4)
    close(found.coef_ / expected.coef_, np.ones(3), 1e-4)


@pytest.mark.parametrize("make", HARD)
def test_so_does_one_row_at_a_time(rng, make):
    X, y = make(rng)
    close(by_partial_fit(X, y, 1).stderr_ / bl.LeastSquares().fit(X, y).stderr_, np.ones(3), 1e-4)


@pytest.mark.parametrize("size", [1, 7, 200])
def test_an_exact_line_is_no_trouble(size):
    x = np.arange(200.0)[:, None]
    assert by_partial_fit(x, 2 * x[:, 0], size).noise_variance_ < 1e-20


@pytest.mark.parametrize("size", [1, 50, 600])
def test_ordinary_rows_stay_plain(rng, size):
    X, y = linear_data(rng, 600)
    dummies = np.eye(4)[rng.integers(4, size=600)]
    for features in X, np.c_[X, dummies, np.ones(600), X[:, 0]], np.c_[X, 1.7e9 + np.arange(600)]:
        moments, groups = bl.Moments(), bl.GroupedMoments()
        for rows in np.split(np.arange(600), 600 // size):
            moments.update(features[rows], y[rows])
            groups.update(features[rows], y[rows], rows % 3)
        assert not moments.precise
        assert not groups.precise


def test_a_large_mean_costs_no_digits_without_an_intercept(rng):
    X = np.c_[np.ones(500), 1.7e9 + rng.normal(size=500)]
    y = X[:, 1] - 1.7e9 + rng.normal(size=500)
    model = bl.LeastSquares(fit_intercept=False).partial_fit(X, y)
    close(model.coef_[1], bl.LeastSquares().fit(X[:, 1:], y).coef_[0], 1e-5)


def test_a_need_that_shows_too_late_is_refused(rng):
    X, y = near_copies(rng)
    X[:2000, 1] = X[:2000, 0]  # exact copies, which plain moments can bear
    with pytest.raises(ValueError, match=r"nearly dependent.*precise=True"):
        by_update(X, y, 1000)
    X, y = faint_noise(rng)
    model = bl.LeastSquares().partial_fit(sparse.csr_array(X), y)
    close(model.coef_, np.ones(3))
    with pytest.raises(ValueError, match=r"residuals are too small.*precise=True"):
        model.summary()


@pytest.mark.parametrize("model", [bl.PerGroup(bl.LeastSquares()), bl.HierarchicalRegression()])
def test_groups_keep_their_digits_too(rng, model):
    X, y = years(rng)
    g = rng.integers(6, size=len(y))
    y += rng.normal(size=6)[g]
    expected = model.fit(X, y, groups=g).noise_variance_
    updated = bl.GroupedMoments()
    for rows in np.split(np.arange(len(y)), [2, 30, 1000]):
        updated.update(X[rows], y[rows], g[rows])
    for moments in updated, bl.scan(frames(X, y, 700, g=g), "y", by="g"):
        close(model.fit_moments(moments).noise_variance_ / expected, 1 + 0 * expected, 1e-3)
    model.fit_source(frames(X, y, 700, g=g), "y", groups="g")
    close(model.noise_variance_ / expected, 1 + 0 * expected, 1e-3)


@pytest.mark.parametrize("size", [1e7, 1e9, 1e11])
@pytest.mark.parametrize("factor", ["g", "h"])
def test_a_feature_that_is_mostly_its_levels_is_not_taken_for_absorbed(rng, size, factor):
    keys = {"g": rng.integers(40, size=3000), "h": rng.integers(15, size=3000)}
    x = size * keys[factor] + rng.normal(size=3000)
    z = x - size * keys[factor]  # exactly what the rounding has left
    y = 2 * z + np.sin(keys["g"]) + np.cos(keys["h"]) + rng.normal(size=3000)
    found, expected = (bl.LeastSquares().fit(v[:, None], y, absorb=keys) for v in (x, z))
    close(found.coef_, expected.coef_, 1e-4)
    close(found.stderr_ / expected.stderr_, [1], 1e-4)
    with pytest.warns(bl.ConditioningWarning, match="leave nothing of 'x1'"):
        bl.LeastSquares().fit(np.c_[z, size * np.sin(keys["g"]) + keys["h"]], y, absorb=keys)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("n", [4, 50])
@pytest.mark.parametrize("size", [1e-160, 1e-250])
def test_a_lasso_refuses_a_feature_too_small_to_square(rng, form, n, size):
    X = rng.normal(size=(n, 5))
    y, X = X[:, 2], X * [1, 1, size, 1, 1]
    for model in bl.Lasso(size / 100), bl.Lasso(0.01, standardize=True):
        with pytest.raises(ValueError, match="column 2, varies by too little"):
            model.fit(form(X), y)
    with pytest.raises(ValueError, match="varies by too little"):
        bl.LassoCV(cv=2).fit(form(X[:, 2:3]), y)
    assert bl.Lasso(0.01).fit(form(X), y).coef_[2] == 0  # which is exact under that penalty


def test_text_that_hardly_repeats_is_refused_by_name(rng):
    X = pd.DataFrame({"x": rng.normal(size=50), "mail": [f"u{i}@a.org" for i in range(50)]})
    y, model = rng.normal(size=50), bl.Ridge()
    for add in model.partial_fit, bl.Moments().update:
        with pytest.raises(ValueError, match="'mail' hardly repeats") as error:
            add(X, y)
        assert "@" not in str(error.value)
    with pytest.raises(ValueError, match="'mail' hardly repeats"):
        bl.GroupedMoments().update(X, y, np.arange(50) % 2)
    assert len(model.partial_fit(X.astype({"mail": "category"}), y).coef_) == 51
    assert len(bl.Ridge(levels={"mail": list(X["mail"])}).partial_fit(X, y).coef_) == 51
