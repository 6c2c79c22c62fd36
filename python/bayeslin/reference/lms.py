"""Least mean squares."""

import numpy as np

from bayeslin.reference.moments import Array, design


def lms(
    X: Array,
    y: Array,
    learning_rate: float,
    *,
    batch_size: int = 1,
    n_epochs: int = 1,
    normalized: bool = False,
    fit_intercept: bool = True,
) -> Array:
    """[b, w] after w += η Σ (y - xᵀw) x over each batch in turn."""
    rows = design(X, fit_intercept)
    w = np.zeros(rows.shape[1])
    for _ in range(n_epochs):
        for first in range(0, len(y), batch_size):
            batch = rows[first : first + batch_size]
            errors = y[first : first + batch_size] - batch @ w
            w += (
                learning_rate
                * (errors / np.sum(batch**2, axis=1) if normalized else errors)
                @ batch
            )
    return w


def standardised_lms(X: Array, y: Array, *, n_epochs: int = 1) -> Array:
    """[b, w] at the default rate, with an intercept and one row in each batch."""
    is_centred = np.mean(X != 0, axis=0) > 0.618
    centre = np.where(is_centred, X.mean(axis=0), 0)
    size = np.sqrt(np.sum(X**2, axis=0) / np.sum(X != 0, axis=0))
    scale = np.where(is_centred, X.std(axis=0), size)
    rows = design((X - centre) / scale, True)
    w, energy = np.r_[y.mean(), np.zeros(X.shape[1])], 0.0
    for _ in range(n_epochs):
        for row, target in zip(rows, y, strict=True):
            energy = max(energy, row @ row)
            w += 0.25 / energy * (target - row @ w) * row
    return np.r_[w[0] - centre @ (w[1:] / scale), w[1:] / scale]
