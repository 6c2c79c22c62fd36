"""Ordinary least squares."""

import numpy as np

from bayeslin.reference.moments import Array, centred, design


def least_squares(
    X: Array, y: Array, weights: Array | None = None, fit_intercept: bool = True
) -> tuple[Array, float]:
    """The w of least norm among those that minimise RSS, and b."""
    X, y, x_mean, y_mean = centred(X, y, weights, fit_intercept)
    coef = np.linalg.lstsq(X, y, rcond=1e-12)[0]
    return coef, float(y_mean - x_mean @ coef)


def leverage(X: Array, fit_intercept: bool = True) -> Array:
    """The diagonal of the hat matrix."""
    return np.sum(np.linalg.qr(design(X, fit_intercept))[0] ** 2, axis=1)


def standard_errors(X: Array, y: Array, fit_intercept: bool = True) -> Array:
    """Of [b, w]."""
    rows = design(X, fit_intercept)
    inverse = np.linalg.inv(rows.T @ rows)
    rss = np.sum((y - rows @ (inverse @ (rows.T @ y))) ** 2)
    return np.sqrt(np.diag(inverse) * rss / (len(y) - len(inverse)))
