"""Every contestant must bring the objective within 1e-8 of its least, at every penalty."""

import numpy as np
import pytest
from contestants import Local, Peer
from helpers import correlated_data
from scipy import sparse
from sklearn import linear_model

import bayeslin as bl
from bayeslin import reference as ref

# Rows, features, true non-zeros, eps, and the target beside lars_path.
PROBLEMS = {
    "tall": (100_000, 200, 20, 1e-3, 1.6),
    "wide": (500, 10_000, 30, 1e-2, 9),
    "square": (2000, 2000, 100, 1e-2, 10),
}
PACKAGES = {
    "glmnet": "python-glmnet",
    "adelie": "adelie",
    "skglm": "skglm",
    "celer": "celer",
    "glum": "glum",
}
TOLERANCES = [10.0**-digits for digits in range(2, 17)]


def penalties(X, y, eps, count):
    return np.abs(X.T @ y).max() / len(y) * np.geomspace(1, eps, count)


def duality_gaps(X, y, alphas, coefs):
    pairs = zip(alphas, coefs, strict=True)
    return np.array([ref.lasso.duality_gap(X, y, w, len(y) * alpha) for alpha, w in pairs])


def excess_objective(X, y, alphas):
    """The error of a path: its worst objective above the least, relative to the objective at zero.

    A path's own duality gap overstates that, and would make a peer work for more than it needs.
    The least is bounded from below by the dual of a tight solution, which numpy evaluates.
    """

    def objectives(coefs):
        rss = np.sum((y[:, None] - X @ coefs.T) ** 2, axis=0)
        return (rss + 2 * len(y) * alphas * np.abs(coefs).sum(axis=1)) / (y @ y)

    tight = bl.lasso_path(X, y, alphas=alphas, fit_intercept=False, tol=1e-11).coef
    least = objectives(tight) - duality_gaps(X, y, alphas, tight)

    def error(coefs):
        # glmnet may end its path early, and then its last fit stands for the rest.
        coefs = np.pad(coefs, ((0, len(alphas) - len(coefs)), (0, 0)), mode="edge")
        return np.abs(objectives(coefs) - least).max()

    return error


def our_path(X, y, alphas, /, **options):
    """At the default tolerance, and held to its own duality gap, which is the stricter test."""
    return Local(
        lambda: bl.lasso_path(X, y, **options).coef,
        error=lambda coefs: duality_gaps(X, y, alphas, coefs).max(),
    )


@pytest.mark.target
@pytest.mark.parametrize("name", PROBLEMS)
def test_dense_path(race, quick, name):
    n, d, non_zeros, eps, target = PROBLEMS[name]
    n, d = (n // 10, d // 10) if quick else (n, d)
    X, y = correlated_data(np.random.default_rng(0), n, d, non_zeros)
    alphas = penalties(X, y, eps, 100)

    def lars():
        return linear_model.lars_path(
            X, y, Gram="auto", method="lasso", alpha_min=alphas[-1], max_iter=10**6
        )

    def on_the_grid(path):
        return np.transpose([np.interp(alphas, path[0][::-1], row[::-1]) for row in path[2]])

    race(
        f"Lasso path, {n:,} x {d:,}",
        {"bayeslin": our_path(X, y, alphas, eps=eps), "lars_path": Local(lars, answer=on_the_grid)},
        others={
            who: Peer(package, who, tolerances=TOLERANCES, X=X, y=y, alphas=alphas)
            for who, package in PACKAGES.items()
        },
        error=excess_objective(X, y, alphas),
        peer_tol=0.1,  # a slow peer stops at a loose tolerance, and the report marks it
        targets={"lars_path": target} | dict.fromkeys(PACKAGES, 1),
    )


@pytest.mark.target
def test_sparse_path(race, quick):
    n, d, density = (2000, 5000, 0.01) if quick else (20_000, 50_000, 0.001)
    rng = np.random.default_rng(0)
    X = sparse.random(n, d, density, "csc", random_state=rng, data_rvs=rng.standard_normal)
    signal = X[:, rng.choice(d, d // 100, replace=False)] @ rng.standard_normal(d // 100)
    y = signal + signal.std() / 3 * rng.standard_normal(n)
    alphas = penalties(X, y, 0.02, 50)
    data = {"values": X.data, "indices": X.indices, "indptr": X.indptr, "y": y, "alphas": alphas}
    celers = {
        who: Peer("celer", "sparse_celer", tolerances=TOLERANCES, prune=prune, **data)
        for who, prune in {"celer": False, "celer, pruning": True}.items()
    }
    race(
        f"Sparse lasso path, {n:,} x {d:,}",
        {"bayeslin": our_path(X, y, alphas, alphas=alphas, fit_intercept=False), **celers},
        error=excess_objective(X, y, alphas),
        targets={tuple(celers): 5},
    )


def test_one_fit(race):
    X, y = correlated_data(np.random.default_rng(0), 1000, 50, 10)
    alpha = penalties(X, y, 1e-2, 2)[-1]
    theirs = linear_model.Lasso(alpha, tol=5e-9, max_iter=10**6, precompute=True)
    race(
        "Lasso fit, 1,000 x 50",
        {
            "bayeslin": lambda: bl.Lasso(alpha).fit(X, y).coef_,
            "numpy reference": lambda: ref.lasso.elastic_net(X, y, alpha)[0],
            "scikit-learn": lambda: theirs.fit(X, y).coef_,
        },
        error=lambda coef: duality_gaps(X, y, [alpha], [coef])[0],
    )
