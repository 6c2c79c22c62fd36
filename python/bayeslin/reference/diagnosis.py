"""The sizes that diagnose reports, for residuals that need no clipping."""

import numpy as np

from bayeslin.reference.moments import Array, design
from bayeslin.reference.surface import quantile


def _tenths(residuals: Array, along: Array) -> list[Array]:
    """The residuals about a line, in each tenth of a variable."""
    z = residuals - np.polyval(np.polyfit(along, residuals, 1), along)
    tenths = np.searchsorted(quantile(along, np.arange(1, 10) / 10), along)
    return [z[tenths == k] for k in range(10)]


def noise_ratio(residuals: Array, along: Array) -> float:
    spreads = [np.abs(z - z.mean()).mean() for z in _tenths(residuals, along)]
    return max(spreads) / min(spreads)


def bend(residuals: Array, along: Array) -> float:
    """The root of the share of the variance that lies between the tenths, less chance's."""
    tenths = _tenths(residuals, along)
    between = sum(len(z) * z.mean() ** 2 - np.mean(z**2) for z in tenths)
    return np.sqrt(between / sum(z @ z for z in tenths))


def excess_kurtosis(residuals: Array) -> float:
    z = residuals - residuals.mean()
    return np.mean(z**4) / np.mean(z**2) ** 2 - 3


def lag_correlation(residuals: Array) -> float:
    z = residuals - residuals.mean()
    return z[1:] @ z[:-1] / (z @ z)


def group_correlation(residuals: Array, groups: Array) -> float:
    """The intraclass correlation of a one-way analysis of variance."""
    parts = [residuals[groups == key] - residuals.mean() for key in np.unique(groups)]
    n, count = len(residuals), len(parts)
    between = sum(len(z) * z.mean() ** 2 for z in parts) / (count - 1)
    within = sum(len(z) * z.var() for z in parts) / (n - count)
    size = (n - sum(len(z) ** 2 for z in parts) / n) / (count - 1)
    return (between - within) / (between + (size - 1) * within)


def shifts(X: Array, y: Array) -> Array:
    """DFFITS: how far each row moves its own fitted value, in standard errors."""
    rows = design(X, True)
    hat = rows @ np.linalg.pinv(rows)
    h, r = np.diag(hat), y - hat @ y
    noise = (r @ r - r**2 / (1 - h)) / (len(y) - rows.shape[1] - 1)
    return np.abs(r) * np.sqrt(h / noise) / (1 - h)
