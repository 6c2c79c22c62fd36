"""Counts, means and centred cross-products."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Moments(NamedTuple):
    n: float
    mean: Array
    scatter: Array


def moments(X: Array, y: Array, weights: Array | None = None) -> Moments:
    rows = np.column_stack([X, y])
    mean = np.average(rows, axis=0, weights=weights)
    rows -= mean
    if weights is None:
        return Moments(len(rows), mean, rows.T @ rows)
    return Moments(weights.sum(), mean, (weights * rows.T) @ rows)


def merge(a: Moments, b: Moments) -> Moments:
    n, gap = a.n + b.n, b.mean - a.mean
    return Moments(
        n, a.mean + gap * b.n / n, a.scatter + b.scatter + np.outer(gap, gap) * a.n * b.n / n
    )


def centred(
    X: Array, y: Array, weights: Array | None = None, fit_intercept: bool = True
) -> tuple[Array, Array, Array, float]:
    """X and y, centred and scaled by the roots of the weights, and their means."""
    x_mean = np.average(X, axis=0, weights=weights) * fit_intercept
    y_mean = float(np.average(y, weights=weights)) * fit_intercept
    if weights is None:
        return X - x_mean, y - y_mean, x_mean, y_mean
    roots = np.sqrt(weights)
    return roots[:, None] * (X - x_mean), roots * (y - y_mean), x_mean, y_mean


def design(X: Array, fit_intercept: bool = True) -> Array:
    """The rows that multiply the parameters [b, w]."""
    return np.column_stack([np.ones(len(X)), X]) if fit_intercept else X


def sampling_weights(weights: Array) -> Array:
    """The weights rescaled to a mean of 1 over the rows that have any."""
    return weights / weights[weights > 0].mean()


def design_effect(weights: Array) -> float:
    """Kish's factor, by which unequal sampling weights multiply a covariance."""
    return float(np.count_nonzero(weights) * np.sum(weights**2) / weights.sum() ** 2)
