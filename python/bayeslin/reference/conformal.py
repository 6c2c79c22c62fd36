"""Conformal intervals for least squares on rows without ties, and for a stream."""

import numpy as np
from scipy import stats

from bayeslin.reference import surface
from bayeslin.reference.moments import Array, design


def ends(scores: Array, level: float, lift: float = 0.0) -> Array:
    """The k-th score from each end, with k = ⌊(n + 1)(1 - level) / 2⌋."""
    k = int((len(scores) + 1) * (1 - level) / 2 + lift + 1e-9)
    return np.sort(scores)[[k - 1, -k]] if k else np.array([-np.inf, np.inf])


def ranges(fitted: Array, level: float) -> list[Array]:
    """The rows of each range: twentieths of the fitted values, joined until each has enough."""
    enough = max(300, 30 / (1 - level) - 1e-6)
    bins = np.searchsorted(surface.quantile(fitted, np.arange(1, 20) / 20), fitted)
    bounds = [0]
    for edge in range(1, 20):
        if min(np.sum((bounds[-1] <= bins) & (bins < edge)), np.sum(bins >= edge)) >= enough:
            bounds.append(edge)
    return [(a <= bins) & (bins < b) for a, b in zip(bounds, [*bounds[1:], 20], strict=True)]


def interval(X: Array, y: Array, new: Array, level: float = 0.9) -> tuple[Array, Array]:
    rows, new_rows = design(X, True), design(new, True)
    inverse = np.linalg.inv(rows.T @ rows)
    mean = inverse @ rows.T @ y
    # A leave-one-out error is r / (1 - h), and its deviation is σ / √(1 - h).
    errors = (y - rows @ mean) / np.sqrt(1 - np.einsum("ij,ij->i", rows @ inverse, rows))
    unit = surface.quantile(np.abs(errors), 0.75)
    scores, shift, scale = errors / unit, np.zeros(len(new)), np.ones(len(new))
    if len(y) >= 100:
        basis = surface.basis(X, mean[1:])
        location = surface.location(basis(X), np.clip(scores, -12, 12))
        log_scale = surface.log_scale(basis(X), scores - location.left_out)
        scores = (scores - location.left_out) / np.exp(log_scale.left_out)
        shift, scale = location(basis(new)), np.exp(log_scale(basis(new)))
    parts = ranges(rows @ mean, level)
    centres = [(rows @ mean)[part].mean() for part in parts]
    found = np.array([ends(scores[part], level, 0.5 * (len(parts) > 1)) for part in parts])
    # They shrink towards the ends of all the rows, as far as those are missed evenly.
    pooled, tail = ends(scores, level), (1 - level) / 2
    if len(parts) > 1:
        sizes = np.array([[part.sum()] for part in parts])
        is_missed = np.column_stack([scores <= pooled[0], scores >= pooled[1]])
        missed = np.array([is_missed[part].sum(0) for part in parts])
        chi_square = np.sum((missed - tail * sizes) ** 2 / (tail * (1 - tail) * sizes), axis=0)
        found = pooled + np.maximum(1 - (len(parts) - 1) / chi_square, 0) * (found - pooled)
    # The errors share their fits, and are worth only as many rows as the residuals are.
    found *= np.divide(*stats.t.ppf((1 - level) / 2, [len(y) - len(mean), len(y)]))
    spread = unit * np.sqrt(1 + np.einsum("ij,ij->i", new_rows @ inverse, new_rows))
    lower, upper = (
        new_rows @ mean + spread * (shift + scale * np.interp(new_rows @ mean, centres, end))
        for end in found.T
    )
    return lower, upper


def track(mean: Array, std: Array, y: Array, level: float = 0.9, delay: int = 0) -> Array:
    """Each row's lower and upper end, by q ← q + η (miss - α/2) in each tail."""
    tail, size, sides = (1 - level) / 2, np.sqrt(2 / np.pi), np.array([-1, 1])
    q, bounds = np.full(2, stats.norm.isf(tail) / size), np.empty((len(y), 2))
    for i in range(len(y)):
        bounds[i] = mean[i] + sides * np.where(
            (q > 19) | np.isinf(std[i]), np.inf, q * size * std[i]
        )
        if (j := i - delay) < 0 or not np.isfinite(std[j] + y[j]):
            continue
        q += 0.15 / (1 + delay / 20) * ((sides * y[j] > sides * bounds[j]) - tail)
        q = np.maximum(q + max(0.1 - q.sum(), 0) / 2, -19)
        size += 0.02 * (min(abs(y[j] - mean[j]) / std[j], 10 * size) - size)
    return bounds.T
