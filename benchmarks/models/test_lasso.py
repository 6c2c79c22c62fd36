from functools import lru_cache

import numpy as np
import pytest
from helpers import correlated_data
from peers import Peer
from sklearn import linear_model

import bayeslin as bl
from bayeslin import reference as ref

# Rows, features, true non-zeros, eps, and the target beside lars_path.
PROBLEMS = {
    "tall": (100_000, 200, 20, 1e-3, 1.2),
    "wide": (500, 10_000, 30, 1e-2, 4),
    "square": (2000, 2000, 100, 1e-2, 4),
}
PACKAGES = {"glmnet": "python-glmnet", "adelie": "adelie", "skglm": "skglm"}


@lru_cache(maxsize=1)
def problem(n, d, non_zeros, eps):
    X, y = correlated_data(np.random.default_rng(0), n, d, non_zeros)
    return X, y, np.abs(X.T @ y).max() / n * np.geomspace(1, eps, 100)


def worst_gap(X, y, alphas, coefs):
    """Over the penalties that were reached: glmnet may end its path early."""
    return max(
        ref.lasso.duality_gap(X, y, coef, len(y) * alpha)
        for alpha, coef in zip(alphas, coefs, strict=False)
    )


@pytest.mark.parametrize("who", ["bayeslin", "lars_path", *PACKAGES])
@pytest.mark.parametrize("name", PROBLEMS)
def test_path(race, quick, tmp_path, name, who):
    n, d, non_zeros, eps, target = PROBLEMS[name]
    n, d = (n // 4, d // 4) if quick else (n, d)
    X, y, alphas = problem(n, d, non_zeros, eps)
    if who == "bayeslin":
        run, coefs_of = lambda: bl.lasso_path(X, y, eps=eps), lambda path: path.coef
    elif who == "lars_path":

        def run():
            return linear_model.lars_path(
                X, y, Gram="auto", method="lasso", alpha_min=alphas[-1], max_iter=10**6
            )

        def coefs_of(path):
            return np.transpose([np.interp(alphas, path[0][::-1], row[::-1]) for row in path[2]])

    else:
        run, coefs_of = Peer(PACKAGES[who], who, tmp_path, X=X, y=y, alphas=alphas), Peer.answer
    race(
        f"Lasso path, {n:,} x {d:,}",
        who,
        run,
        error=lambda answer: worst_gap(X, y, alphas, coefs_of(answer)),
        target=target if who == "lars_path" else 1,
        rounds=1 if who in PACKAGES else 7,
    )


@pytest.mark.parametrize("who", ["bayeslin", "numpy reference", "scikit-learn"])
def test_one_fit(race, who):
    X, y, alphas = problem(1000, 50, 10, 1e-2)
    fit = {
        "bayeslin": lambda: bl.Lasso(alphas[-1]).fit(X, y).coef_,
        "numpy reference": lambda: ref.lasso.elastic_net(X, y, alphas[-1])[0],
        "scikit-learn": lambda: (
            linear_model.Lasso(alphas[-1], tol=5e-9, max_iter=10**6).fit(X, y).coef_
        ),
    }[who]
    race("Lasso fit, 1,000 x 50", who, fit, error=lambda coef: worst_gap(X, y, alphas[-1:], [coef]))
