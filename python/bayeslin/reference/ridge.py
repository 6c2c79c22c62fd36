"""Ridge regression."""

import numpy as np

from bayeslin.reference.moments import Array, centred, design


def ridge(
    X: Array, y: Array, alpha: float, weights: Array | None = None, fit_intercept: bool = True
) -> tuple[Array, float]:
    """The w and b that minimise RSS + alpha ‖w‖²."""
    X, y, x_mean, y_mean = centred(X, y, weights, fit_intercept)
    coef = np.linalg.solve(X.T @ X + alpha * np.eye(X.shape[1]), X.T @ y)
    return coef, float(y_mean - x_mean @ coef)


def leave_one_out(X: Array, y: Array, alpha: float, fit_intercept: bool = True) -> float:
    """The mean of (residual / (1 - leverage))²."""
    rows = design(X, fit_intercept)
    penalty = np.pad(alpha * np.eye(X.shape[1]), (int(fit_intercept), 0))
    solved = rows @ np.linalg.inv(rows.T @ rows + penalty)
    residuals = y - rows @ (y @ solved)
    return np.mean((residuals / (1 - np.einsum("ij,ij->i", solved, rows))) ** 2)
