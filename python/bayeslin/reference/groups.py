"""A fit a group, absorbed effects, and robust covariances."""

from collections.abc import Callable, Sequence

import numpy as np

from bayeslin.reference.moments import Array


def per_group(
    fit: Callable[[Array, Array], tuple[Array, float]], X: Array, y: Array, groups: Array
) -> tuple[Array, Array, Array]:
    """The keys, and the w and b that `fit` gives each."""
    order = np.argsort(groups, kind="stable")
    keys, starts = np.unique(groups[order], return_index=True)
    coef, intercept = zip(
        *(fit(X[own], y[own]) for own in np.split(order, starts[1:])), strict=True
    )
    return keys, np.array(coef), np.array(intercept)


def indicators(factors: Sequence[Array]) -> Array:
    """A column for every level of every factor."""
    return np.column_stack([keys[:, None] == np.unique(keys) for keys in factors]).astype(float)


def absorbed(X: Array, y: Array, factors: Sequence[Array]) -> tuple[Array, Array, Array, int]:
    """w; X and the residuals, less their fits on the levels; and the rank of the levels."""
    levels = indicators(factors)
    effects, _, rank, _ = np.linalg.lstsq(levels, np.column_stack([X, y]), rcond=1e-10)
    within = np.column_stack([X, y]) - levels @ effects
    coef = np.linalg.lstsq(within[:, :-1], within[:, -1], rcond=1e-12)[0]
    return coef, within[:, :-1], within[:, -1] - within[:, :-1] @ coef, int(rank)


def sandwich(rows: Array, meat: Array) -> Array:
    bread = np.linalg.inv(rows.T @ rows)
    return bread @ meat @ bread


def heteroskedastic(rows: Array, residuals: Array, kind: str) -> Array:
    """The covariance "HC0" to "HC3" of the parameters that multiply `rows`."""
    (n, k), spare = rows.shape, 1 - np.sum(np.linalg.qr(rows)[0] ** 2, axis=1)
    factors = {"HC0": 1, "HC1": n / (n - k), "HC2": 1 / spare, "HC3": 1 / spare**2}[kind]
    return sandwich(rows, (factors * residuals**2 * rows.T) @ rows)


def newey_west(rows: Array, residuals: Array, lags: int) -> Array:
    scores = residuals[:, None] * rows
    meat = scores.T @ scores
    for lag in range(1, lags + 1):
        product = scores[lag:].T @ scores[:-lag]
        meat += (1 - lag / (lags + 1)) * (product + product.T)
    return sandwich(rows, meat)


def panel_newey_west(rows: Array, residuals: Array, units: Array, times: Array, lags: int) -> Array:
    """Two rows of a unit are as many lags apart as there are distinct times between them."""
    scores, periods = residuals[:, None] * rows, np.unique(times, return_inverse=True)[1]
    bartlett = np.maximum(1 - np.abs(periods[:, None] - periods) / (lags + 1), 0)
    return sandwich(rows, scores.T @ (bartlett * (units[:, None] == units)) @ scores)


def clustered(rows: Array, residuals: Array, clusters: Sequence[Array], k: int) -> Array:
    """By one factor or two, for a model of k parameters."""

    def term(*factors: Array) -> Array:
        codes = np.unique(np.column_stack(factors), axis=0, return_inverse=True)[1].ravel()
        sums = np.column_stack([np.bincount(codes, residuals * column) for column in rows.T])
        return len(sums) / (len(sums) - 1) * sums.T @ sums

    meat = term(clusters[0])
    if len(clusters) == 2:
        meat += term(clusters[1]) - term(*clusters)
    return sandwich(rows, (len(rows) - 1) / (len(rows) - k) * meat)
