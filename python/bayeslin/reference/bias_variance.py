"""The bias-variance decomposition."""

import numpy as np

from bayeslin.reference.moments import Array


def decompose(predictions: Array, truth: Array) -> tuple[float, float]:
    """Bias² and variance, from one row of predictions for each training set."""
    return np.mean((predictions.mean(axis=0) - truth) ** 2), np.mean(predictions.var(axis=0))


def of_ridge(
    X: Array, w: Array, X_test: Array, alpha: float, noise_variance: float
) -> tuple[float, float]:
    """The same in closed form, for ridge without an intercept on a fixed design."""
    smoother = X_test @ np.linalg.solve(X.T @ X + alpha * np.eye(len(w)), X.T)
    bias = smoother @ (X @ w) - X_test @ w
    return float(np.mean(bias**2)), noise_variance * np.mean(np.sum(smoother**2, axis=1))
