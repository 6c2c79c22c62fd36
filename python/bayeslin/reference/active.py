"""Greedy choice of rows to label."""

from collections.abc import Sequence

import numpy as np

from bayeslin.reference.bayesian import posterior
from bayeslin.reference.moments import Array, design


def next_pick(
    pool: Array,
    taken: Sequence[int],
    prior_precision: Array,
    noise_variance: float = 1.0,
    criterion: str = "variance",
    fit_intercept: bool = True,
) -> int:
    """The best row that is not taken, by refitting from scratch. The prior is a diagonal."""
    if fit_intercept and not taken:
        distances = np.sum((pool - pool.mean(axis=0)) ** 2 / prior_precision, axis=1)
        return int(distances.argmax() if criterion == "variance" else distances.argmin())
    labelled, labels = pool[list(taken)], np.zeros(len(taken))
    p = posterior(labelled, labels, prior_precision, noise_variance, fit_intercept=fit_intercept)
    rows = design(pool, fit_intercept)
    gains = rows @ p.covariance
    scores = noise_variance + np.sum(gains * rows, axis=1)
    if criterion == "average-variance":
        # A label at x lowers the variance at z by (zᵀΣx)² / (σ² + xᵀΣx).
        scores = np.sum(gains @ (rows.T @ rows) * gains, axis=1) / scores
    scores[list(taken)] = -np.inf
    return int(scores.argmax())


def rank_one_picks(
    pool: Array, k: int, prior_precision: Array, noise_variance: float = 1.0
) -> list[int]:
    """k picks by variance, without an intercept, with a rank-1 update of the scores for each."""
    covariance = np.diag(1 / prior_precision)
    scores, picks = pool**2 @ (1 / prior_precision), []
    for _ in range(k):
        picks.append(int(scores.argmax()))
        gain = covariance @ pool[picks[-1]]
        s = noise_variance + pool[picks[-1]] @ gain
        scores -= (pool @ gain) ** 2 / s
        scores[picks[-1]] = -np.inf
        covariance -= np.outer(gain, gain) / s
    return picks
