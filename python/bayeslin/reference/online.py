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
    """w, b, σ² and its degrees of freedom: a ridge fit, with σ² = RSS / (N - γ).

    Targets that are all equal leave σ² unknown.
    """
    coef, intercept = ridge(X, y, alpha, weights, fit_intercept)
    if np.ptp(y[weights > 0]) == 0:
        return coef, intercept, np.inf, 0
    rows = centred(X, y, weights, fit_intercept)[0]
    eigenvalues = np.linalg.eigvalsh(rows.T @ rows)
    dof = weights.sum() - fit_intercept - np.sum(eigenvalues / (eigenvalues + alpha))
    return coef, intercept, weights @ (y - intercept - X @ coef) ** 2 / dof, dof


def weights_by_clock(
    weights: Array, ages: Array, half_life: float | None = None, window: float | None = None
) -> Array:
    """What is left of the weight of rows of these ages."""
    return weights * 0.5 ** (ages / (half_life or np.inf)) * (ages < (window or np.inf))


def blend(means: Array, leverages: Array, y: Array) -> Array:
    """The forecasts of half_life="auto", from a column of forecasts for each half-life."""
    scores, blended = np.zeros(means.shape[1]), np.empty(len(y))
    for i, own in enumerate(means):
        ratios = (scores.min() + 1e-300) / (scores + 1e-300)
        shares = np.where(ratios > 0.8, ratios**64, 0)
        blended[i] = shares @ own / shares.sum()
        if np.isfinite(least := leverages[i].min()):
            scores = 0.995 * scores + (y[i] - own) ** 2 / (1 + least)
    return blended


def kalman(
    X: Array, y: Array, steps: Array, noise: Array, mean: Array, covariance: Array
) -> tuple[Array, Array, Array, Array]:
    """Each row's forecast mean and variance, and the mean and the covariance after it.

    Row i of `steps` has the variances of the walk before that row, and noise[i] is the row's.
    """
    forecasts, variances, means, covariances = [], [], [], []
    for x, target, step, own in zip(X, y, steps, noise, strict=True):
        covariance = covariance + np.diag(step)
        k = covariance @ x
        forecasts.append(x @ mean)
        variances.append(own + x @ k)
        mean = mean + k * (target - forecasts[-1]) / variances[-1]
        covariance = covariance - np.outer(k, k) / variances[-1]
        means.append(mean)
        covariances.append(covariance)
    return np.array(forecasts), np.array(variances), np.array(means), np.array(covariances)


def smoother(means: Array, covariances: Array, steps: Array) -> tuple[Array, Array]:
    """The same means and covariances, given all the rows (Rauch, Tung and Striebel, 1965)."""
    means, covariances = means.copy(), covariances.copy()
    for i in reversed(range(len(means) - 1)):
        ahead = covariances[i] + np.diag(steps[i + 1])
        gain = covariances[i] @ np.linalg.inv(ahead)
        means[i] += gain @ (means[i + 1] - means[i])
        covariances[i] += gain @ (covariances[i + 1] - ahead) @ gain.T
    return means, covariances
