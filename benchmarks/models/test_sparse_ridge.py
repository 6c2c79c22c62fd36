"""Ridge on sparse rows."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from workloads import distance_from

import bayeslin as bl

ACCURACY = 1e-12  # at which our iteration stops


def sparse_data(n, d, is_skewed):
    """Ten draws a row, of columns that are equally likely, or as unequal as words are."""
    rng, chances = np.random.default_rng(0), 1 / np.arange(1, d + 1)
    places = rng.choice(d, 10 * n, p=chances / chances.sum() if is_skewed else None)
    starts = np.arange(0, 10 * n + 1, 10, dtype=np.int32)
    X = sparse.csr_array((rng.standard_normal(10 * n), places.astype(np.int32), starts), (n, d))
    X.sum_duplicates()
    return X, X @ rng.standard_normal(d) + rng.standard_normal(n)


def exact_coef(X, y):
    mean = X.mean(axis=0)
    gram = (X.T @ X).toarray() - len(y) * np.outer(mean, mean)
    return np.linalg.solve(gram + np.eye(len(gram)), X.T @ (y - y.mean()))


def at_equal_accuracy(solver, X, y, error):
    """The solver at the loosest tolerance that is accurate enough. The direct ones take no sparse
    X with an intercept, and sag needs far longer than these."""

    def coef(tol):
        return linear_model.Ridge(solver=solver, tol=tol, copy_X=False).fit(X, y).coef_

    tolerances = 10.0 ** -np.arange(9, 17)
    return partial(coef, next(tol for tol in tolerances if error(coef(tol)) <= ACCURACY))


@pytest.mark.target
@pytest.mark.parametrize("columns", ["even", "skewed"])
def test_sparse_ridge(race, quick, columns):
    X, y = sparse_data(*((20_000, 200) if quick else (1_000_000, 2000)), columns == "skewed")
    error = distance_from(exact_coef(X, y))
    peers = {
        f"scikit-learn {solver}": at_equal_accuracy(solver, X, y, error)
        for solver in ("sparse_cg", "lsqr")
    }
    race(
        f"Ridge on sparse {len(y):,} x {X.shape[1]:,}, {columns} columns",
        {"bayeslin": lambda: bl.Ridge().fit(X, y).coef_} | peers,
        error=error,
        tol=ACCURACY,
        targets={tuple(peers): 3},
    )
