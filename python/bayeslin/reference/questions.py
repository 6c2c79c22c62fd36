"""Average effects, tests, anytime p-values and two-stage least squares."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def mean_slope(
    X: Array, j: int, mean: Array, covariance: Array, family: str
) -> tuple[float, float]:
    """The mean of ∂μ/∂xⱼ under a logit or a logarithm, and its error by the delta method."""
    design = np.column_stack([np.ones(len(X)), X])
    eta = design @ mean
    mu = 1 / (1 + np.exp(-eta)) if family == "binomial" else np.exp(eta)
    slope = mu * (1 - mu) if family == "binomial" else mu
    curvature = slope * (1 - 2 * mu) if family == "binomial" else mu
    gradient = mean[1 + j] * (curvature @ design) / len(X)
    gradient[1 + j] += slope.mean()
    return float(mean[1 + j] * slope.mean()), float(np.sqrt(gradient @ covariance @ gradient))


def wald_f(sums: Array, mean: Array, covariance: Array) -> float:
    """F, for the hypothesis that sums · θ = 0."""
    estimates = sums @ mean
    return float(estimates @ np.linalg.solve(sums @ covariance @ sums.T, estimates) / len(sums))


def anytime_p(t: float, dof: float, n: float, prior_rows: float = 100) -> float:
    """One over the Bayes factor of a t statistic, under a prior that is worth so many rows."""
    share = prior_rows / (prior_rows + n)
    factor = share**0.5 * ((dof + t**2) / (dof + share * t**2)) ** ((dof + 1) / 2)
    return float(min(1 / factor, 1))


def two_stages(
    X: Array, Z: Array, y: Array, clusters: NDArray[np.intp] | None = None
) -> tuple[Array, Array]:
    """The coefficients and their covariance. X and Z both hold any constant."""
    n, k = X.shape
    fitted = Z @ np.linalg.lstsq(Z, X, rcond=None)[0]
    bread = np.linalg.inv(fitted.T @ fitted)
    coef = bread @ fitted.T @ y
    residuals = y - X @ coef
    if clusters is None:
        return coef, bread * (residuals @ residuals) / (n - k)
    scores = np.array(
        [residuals[clusters == g] @ fitted[clusters == g] for g in np.unique(clusters)]
    )
    factor = len(scores) / (len(scores) - 1) * (n - 1) / (n - k)
    return coef, factor * bread @ scores.T @ scores @ bread


def truncated_draws(mean: Array, covariance: Array, bounds: Array, n: int, seed: int = 0) -> Array:
    """Those of n Gaussian draws for which bounds · θ ≥ 0."""
    draws = np.random.default_rng(seed).multivariate_normal(mean, covariance, n)
    return draws[(draws @ bounds.T >= 0).all(axis=1)]


def nearest_draws(mean: Array, covariance: Array, bounds: Array, n: int, seed: int = 0) -> Array:
    """Gaussian draws, each moved to the nearest θ with bounds · θ ≥ 0, in the Gaussian's metric."""
    from scipy.optimize import lsq_linear

    root = np.linalg.cholesky(covariance)
    normals = (bounds @ root).T
    whitened = np.linalg.solve(root, mean) + np.random.default_rng(seed).normal(size=(n, len(mean)))
    pushes = [lsq_linear(normals, -u, (0, np.inf), "bvls").x for u in whitened]
    return (whitened + np.array(pushes) @ normals.T) @ root.T
