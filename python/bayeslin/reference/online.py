"""Streams: the Sherman-Morrison loop, and what every mode must equal."""

import numpy as np

from bayeslin.reference.moments import Array, centred
from bayeslin.reference.posterior import Posterior
from bayeslin.reference.ridge import ridge


def sherman_morrison(
    X: Array, y: Array, prior_precision: float, noise_variance: float
) -> tuple[Array, Array, Posterior]:
    """Each row's forecast mean and std, and the last posterior. There is no intercept."""
    mean, covariance = np.zeros(X.shape[1]), np.eye(X.shape[1]) / prior_precision
    forecasts, variances = np.empty(len(y)), np.empty(len(y))
    for i, x in enumerate(X):
        k = covariance @ x
        variances[i] = s = noise_variance + x @ k
        forecasts[i] = forecast = x @ mean
        gain = k / s
        mean += gain * (y[i] - forecast)
        covariance -= gain[:, None] * k
    return forecasts, np.sqrt(variances), Posterior(mean, covariance, noise_variance, np.inf, False)


def weights_in_effect(
    weights: Array, half_life: float | None = None, window: int | None = None
) -> Array:
    """What is left of each row's weight after the last row."""
    ages = np.arange(len(weights))[::-1]
    return weights * 0.5 ** (ages / (half_life or np.inf)) * (ages < (window or np.inf))


def refit(
    X: Array, y: Array, weights: Array, alpha: float = 0.0, fit_intercept: bool = True
) -> tuple[Array, float, float, float]:
    """w, b, σ² and its degrees of freedom: a ridge fit, with σ² = RSS / (N - γ)."""
    coef, intercept = ridge(X, y, alpha, weights, fit_intercept)
    rows = centred(X, y, weights, fit_intercept)[0]
    eigenvalues = np.linalg.eigvalsh(rows.T @ rows)
    dof = weights.sum() - fit_intercept - np.sum(eigenvalues / (eigenvalues + alpha))
    return coef, intercept, weights @ (y - intercept - X @ coef) ** 2 / dof, dof
