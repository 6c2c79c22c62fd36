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
