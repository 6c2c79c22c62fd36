"""Automatic relevance determination, by Tipping and Faul's changes of one feature at a time."""

import numpy as np

from bayeslin.reference.moments import Array


def _without(X: Array, variances: Array, j: int) -> Array:
    """The inverse covariance of y, over σ², without feature j."""
    others = np.where(np.arange(len(variances)) == j, 0, variances)
    return np.linalg.inv(np.eye(len(X)) + (X * others) @ X.T)


def learn_relevance(X: Array, y: Array, sweeps: int = 200) -> tuple[Array, float]:
    """Each coefficient's prior variance, which is zero if it is irrelevant, and σ².

    The model has a flat intercept. This ends on a peak of the evidence, but maybe not the highest.
    """
    X, y, free = X - X.mean(axis=0), y - y.mean(), len(y) - 1
    variances = np.zeros(X.shape[1])  # over σ²
    for _ in range(sweeps):
        before = variances.copy()
        for j, x in enumerate(X.T):
            inverse = _without(X, variances, j)
            s, q = x @ inverse @ x, x @ inverse @ y
            noise = (y @ inverse @ y - q**2 / s) / (free - 1)
            variances[j] = max(q**2 / noise - s, 0) / s**2
        if np.allclose(variances, before, rtol=1e-10, atol=0):
            break
    noise = y @ _without(X, variances, -1) @ y / free
    return noise * variances, noise


def selection_factor(X: Array, variances: Array, noise: float) -> float:
    """By how much every variance is raised, to allow for the features that fit only by chance."""
    kept = (X - X.mean(axis=0))[:, variances > 0]
    products = kept.T @ kept
    effective = np.trace(
        np.linalg.solve(products + np.diag(noise / variances[variances > 0]), products)
    )
    share = (kept.shape[1] - effective) / (len(X) - 1 - effective)
    return float(1 / (1 - np.clip(5 * share - 0.1, 0, 0.75)))
