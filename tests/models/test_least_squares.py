import re
from contextlib import nullcontext

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import close, exact_ridge, linear_data, parameters

import bayeslin as bl
from bayeslin import reference as ref

# The digits of the exact solution of each float64 design, and its polynomial degree.
NIST = {
    "Norris": (14.1, 1),
    "Pontius": (13.5, 2),
    "NoInt1": (14.7, 1),
    "NoInt2": (15, 1),
    "Filip": (7.6, 10),
    "Longley": (14.6, None),
    "Wampler1": (15, 5),
    "Wampler2": (13.2, 5),
    "Wampler3": (15, 5),
    "Wampler4": (15, 5),
    "Wampler5": (15, 5),
}


def digits(actual, expected):
    return -np.log10(max(np.max(np.abs(actual / expected - 1)), 1e-15))


def read_nist(folder, name):
    lines = (folder / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array(
        [line.split()[1:3] for line in lines[30:60] if re.match(r"\s*B\d", line)], float
    )
    table, degree = np.loadtxt(lines[60:]), NIST[name][1]
    X = (
        np.array([[x**j for j in range(1, degree + 1)] for x in table[:, 1].tolist()])
        if degree
        else table[:, 1:]
    )
    return X, table[:, 0], *certified.T


@pytest.mark.parametrize("name", NIST)
def test_nist(reference_data, name):
    X, y, certified, stderr = read_nist(reference_data, name)
    model = bl.LeastSquares(fit_intercept=not name.startswith("NoInt")).fit(X, y)
    assert digits(model.summary().coef, certified) >= NIST[name][0] - 0.2
    np.testing.assert_allclose(model.summary().stderr, stderr, rtol=1e-6, atol=1e-12)
    assert model.rank_ == X.shape[1]


def test_filip_seen_once_gets_precise_moments(reference_data):
    X, y, certified, _ = read_nist(reference_data, "Filip")
    halves = bl.Moments().update(X[:40], y[:40]) + bl.Moments().update(X[40:], y[40:])
    assert digits(parameters(bl.LeastSquares().fit_moments(halves)), certified) > 6


@pytest.mark.parametrize(
    ("low", "high", "degree"), [(0, 1, 12), (0, 20, 8), (-9, -3, 10), (1990, 2020, 4)]
)
@pytest.mark.parametrize("noise", [0, 1e-3, 1])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_polynomials_to_the_last_digit(rng, low, high, degree, noise, fit_intercept):
    X = np.linspace(low, high, 60)[:, None] ** np.arange(1, degree + 1)
    y = 1 + X @ (1 / np.abs(X).max(axis=0)) + noise * rng.normal(size=60)
    model = bl.LeastSquares(fit_intercept=fit_intercept).fit(X, y)
    assert digits(model.summary().coef, exact_ridge(X, y, 0, fit_intercept)) >= 14


def test_many_hard_rows_are_refined_too(rng):
    X = rng.uniform(10, 20, size=(45_000, 1)) ** np.arange(1, 5)
    y = X.sum(axis=1) + rng.normal(size=len(X))
    assert digits(parameters(bl.LeastSquares().fit(X, y)), exact_ridge(X, y)) >= 14


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n", [40, 50_000])
def test_it_matches_statsmodels(rng, fit_intercept, n):
    X, y = linear_data(rng, n, noise=3)
    rows = ref.moments.design(X, fit_intercept)
    theirs, model = sm.OLS(y, rows).fit(), bl.LeastSquares(fit_intercept=fit_intercept).fit(X, y)
    summary = model.summary(0.95)
    close(summary.coef, theirs.params)
    close(model.stderr_, theirs.bse[-5:])
    close([summary.lower, summary.upper], theirs.conf_int().T)
    np.testing.assert_allclose(summary.p_value, theirs.pvalues, rtol=1e-7, atol=1e-300)
    close(model.log_likelihood_, theirs.llf)
    close(model.leverage(X), theirs.get_influence().hat_matrix_diag)
    close(
        model.predict_interval(X[:9]),
        theirs.get_prediction(rows[:9]).conf_int(obs=True, alpha=0.1).T,
    )
    residuals = y - model.predict(X)
    assert np.abs(rows.T @ residuals).max() < 1e-12 * np.linalg.norm(rows) * np.linalg.norm(
        residuals
    )


def test_weights_and_targets(rng):
    X, y = linear_data(rng)
    Y, weights = np.c_[y, rng.normal(size=200)], rng.integers(0, 4, 200)
    model = bl.LeastSquares().fit(X, Y, weights)
    for t in range(2):
        repeated = X.repeat(weights, axis=0), Y[:, t].repeat(weights)
        close(model.coef_[t], ref.least_squares.least_squares(*repeated)[0])
        close(model.stderr_[t], ref.least_squares.standard_errors(*repeated)[1:])


def redundant_data(rng, n=100):
    X, y = linear_data(rng, n, 4)
    return np.c_[X, 2 * X[:, 1], np.ones(n), X[:, 0] - 3 * X[:, 1], np.eye(3)[np.arange(n) % 3]], y


@pytest.mark.parametrize("route", ["fit", "plain", "precise"])
@pytest.mark.parametrize("n", [100, 100_000])
def test_redundant_columns_give_the_least_norm(rng, route, n):
    X, y = redundant_data(rng, n)
    model = bl.LeastSquares()
    model.fit(X, y) if route == "fit" else model.fit_moments(
        bl.Moments(route == "precise").update(X, y)
    )
    coef, intercept = ref.least_squares.least_squares(X, y)
    close(parameters(model), np.r_[intercept, coef])
    assert model.rank_ == 6
    assert model.summary().redundant == ["x4", "x5", "x6", "x9"]
    assert "Redundant columns: x4, x5, x6, x9" in str(model.summary())
    assert np.flatnonzero(np.isfinite(model.stderr_)).tolist() == [2, 3]
    close(model.leverage(X), ref.least_squares.leverage(X[:, [0, 1, 2, 3, 7, 8]]))


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_data_gives_the_least_norm(rng, fit_intercept):
    X, y = linear_data(rng, 20, 300)
    model = bl.LeastSquares(fit_intercept=fit_intercept).fit(X, y)
    close(model.coef_, ref.least_squares.least_squares(X, y, None, fit_intercept)[0])
    assert model.rank_ == 20 - fit_intercept
    close(model.leverage(X), np.ones(20))
    assert np.isinf(model.predict_interval(X)).all()


@pytest.mark.parametrize("factor", [1e9, 1e-9])
@pytest.mark.parametrize("column", range(10))
@pytest.mark.parametrize("n", [5, 100])
def test_rescaling_a_column_changes_neither_rank_nor_predictions(rng, factor, column, n):
    X, y = redundant_data(rng, n)
    scaled = X.copy()
    scaled[:, column] *= factor
    plain, model = bl.LeastSquares().fit(X, y), bl.LeastSquares().fit(scaled, y)
    assert model.rank_ == plain.rank_
    close(model.predict(scaled), plain.predict(X))


def test_a_shifted_copy_is_redundant_in_spite_of_its_rounding(rng):
    X, y = linear_data(rng, 500, 2)
    model = bl.LeastSquares().fit(np.c_[X, X[:, 0] + 1.7e9], y)
    assert model.summary().redundant == ["x2"]


@pytest.mark.parametrize("gap", [1e-6, 1e-9, 1e-11])
def test_near_copies_keep_their_digits(rng, gap):
    X, y = linear_data(rng, 200, 3)
    X[:, 2] = X[:, 1] + gap * rng.normal(size=200)
    with pytest.warns(bl.ConditioningWarning) if gap < 1e-10 else nullcontext():
        once = bl.LeastSquares().fit_moments(bl.Moments().update(X, y))
    assert digits(parameters(once), exact_ridge(X, y)) >= 13 + np.log10(gap)
    assert digits(parameters(bl.LeastSquares().fit(X, y)), exact_ridge(X, y)) >= 14


def test_prostate(prostate):
    X, y, X_test, y_test = prostate
    model = bl.LeastSquares().fit(X, y)
    assert parameters(model).round(3).tolist() == [
        2.465,
        0.68,
        0.263,
        -0.141,
        0.21,
        0.305,
        -0.288,
        -0.021,
        0.267,
    ]
    assert model.summary().stderr.round(2).tolist() == [
        0.09,
        0.13,
        0.1,
        0.1,
        0.1,
        0.12,
        0.15,
        0.15,
        0.15,
    ]
    assert np.mean((model.predict(X_test) - y_test) ** 2).round(3) == 0.521
