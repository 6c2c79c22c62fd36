"""The elastic net by coordinate descent, and its duality gap."""

import numpy as np

from bayeslin.reference.moments import Array, centred


def soft_threshold(value: float, threshold: float) -> float:
    return np.sign(value) * max(abs(value) - threshold, 0.0)


def duality_gap(X: Array, y: Array, w: Array, l1: Array | float, l2: Array | float = 0.0) -> float:
    """For ½RSS + Σ l1|w| + ½ Σ l2 w², with centred X and y, relative to the objective at zero.

    The l2 term is a block of extra rows. The dual point is the residual, shrunk to be feasible.
    """
    r = y - X @ w
    rss = r @ r + np.sum(l2 * w**2)
    shrink = 1 / max(1.0, np.max(np.abs(X.T @ r - l2 * w) / l1))
    primal = 0.5 * rss + np.sum(l1 * np.abs(w))
    dual = shrink * (r @ y) - 0.5 * shrink**2 * rss
    return float((primal - dual) / (0.5 * y @ y))


def coordinate_descent(
    X: Array, y: Array, w: Array, l1: Array, l2: Array, positive: bool = False, tol: float = 1e-13
) -> Array:
    """Sweep from w until no coefficient moves the fit by more than tol ‖y‖."""
    w, r, squares = w.copy(), y - X @ w, np.sum(X**2, axis=0)
    while True:
        largest = 0.0
        for j in np.flatnonzero(squares):
            new = soft_threshold(X[:, j] @ r + squares[j] * w[j], l1[j]) / (squares[j] + l2[j])
            new = max(new, 0.0) if positive else new
            r -= (new - w[j]) * X[:, j]
            largest, w[j] = max(largest, abs(new - w[j]) * np.sqrt(squares[j])), new
        if largest <= tol * np.linalg.norm(y):
            return w


def elastic_net(
    X: Array,
    y: Array,
    alpha: float,
    l1_ratio: float = 1.0,
    *,
    weights: Array | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    positive: bool = False,
    penalty_factor: Array | float = 1.0,
) -> tuple[Array, float]:
    """The w and b that minimise RSS/2n + alpha (l1_ratio ‖w‖₁ + ½ (1 - l1_ratio) ‖w‖²)."""
    n = len(y) if weights is None else weights.sum()
    X, y, x_mean, y_mean = centred(X, y, weights, fit_intercept)
    scale = np.sqrt(np.sum(X**2, axis=0) / n) if standardize else np.ones(X.shape[1])
    l1 = n * alpha * penalty_factor * l1_ratio * scale
    l2 = n * alpha * penalty_factor * (1 - l1_ratio) * scale**2
    coef = coordinate_descent(X, y, np.zeros(X.shape[1]), l1, l2, positive)
    return coef, float(y_mean - x_mean @ coef)
