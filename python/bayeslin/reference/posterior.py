"""A Gaussian posterior over [b, w], and what follows from it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from bayeslin.reference.moments import Array, design


class Posterior(NamedTuple):
    mean: Array
    covariance: Array
    noise_variance: float
    dof: float
    fit_intercept: bool


def predict(p: Posterior, X: Array, include_noise: bool = True) -> tuple[Array, Array]:
    """Mean xᵀμ, and variance σ² + xᵀΣx."""
    rows = design(X, p.fit_intercept)
    variance = np.einsum("ij,ij->i", rows @ p.covariance, rows) + include_noise * p.noise_variance
    return rows @ p.mean, np.sqrt(variance)


def predict_interval(p: Posterior, X: Array, level: float = 0.9) -> tuple[Array, Array]:
    mean, std = predict(p, X)
    quantile = stats.t.ppf((1 + level) / 2, p.dof)
    return mean - quantile * std, mean + quantile * std


def log_density(p: Posterior, X: Array, y: Array) -> Array:
    return stats.t.logpdf(y, p.dof, *predict(p, X))


def contrast(p: Posterior, c: Array) -> tuple[float, float]:
    """cᵀμ, and its deviation √(cᵀΣc)."""
    return float(c @ p.mean), float(np.sqrt(c @ p.covariance @ c))


def leave_one_out(fit: Callable[[Array, Array], Posterior], X: Array, y: Array) -> Array:
    """The mean and the std of each row, from a fit on the others."""
    others = ~np.eye(len(y), dtype=bool)
    return np.hstack([predict(fit(X[rest], y[rest]), X[~rest]) for rest in others])


def entropy(p: Posterior) -> float:
    """½ ln((2πe)ᵈ det Σ)."""
    return 0.5 * np.linalg.slogdet(2 * np.pi * np.e * p.covariance)[1]


def kl_divergence(p: Posterior, q: Posterior) -> float:
    ratio, gap = np.linalg.solve(q.covariance, p.covariance), p.mean - q.mean
    distance = gap @ np.linalg.solve(q.covariance, gap)
    return 0.5 * (np.trace(ratio) - len(gap) + distance - np.linalg.slogdet(ratio)[1])
