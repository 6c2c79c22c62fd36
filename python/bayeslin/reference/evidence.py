"""Any model of terms with priors, through the n x n covariance of y.

y = Fβ + g + ε, where β has a flat prior, and g and ε are Gaussian. `covariance` is that of g + ε.
Every term with a proper prior adds its own part to it.
"""

import numpy as np

from bayeslin.reference.moments import Array


def log_evidence(y: Array, flat: Array, covariance: Array) -> float:
    """ln p(y), with β integrated out under a density of 1. It is the restricted likelihood."""
    inverse = np.linalg.inv(covariance)
    precision = flat.T @ inverse @ flat
    residuals = y - flat @ np.linalg.solve(precision, flat.T @ inverse @ y)
    log_dets = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(precision)[1]
    constant = (len(y) - flat.shape[1]) * np.log(2 * np.pi)
    return -0.5 * (constant + log_dets + residuals @ inverse @ residuals)


def fitted(y: Array, flat: Array, covariance: Array, noise: Array) -> tuple[Array, Array]:
    """The mean and the deviation of Fβ + g at each row, given each row's noise variance."""
    inverse = np.linalg.inv(covariance)
    weighed = inverse @ flat
    projection = inverse - weighed @ np.linalg.solve(flat.T @ weighed, weighed.T)
    return y - noise * (projection @ y), np.sqrt(noise - noise**2 * np.diag(projection))


def sandwich(X: Array, residuals: Array, penalty: Array, clusters: Array) -> Array:
    """A⁻¹(M + P)A⁻¹ for a noise variance of 1, with no correction for small samples."""
    bread = np.linalg.inv(X.T @ X + penalty)
    scores = np.equal.outer(np.unique(clusters), clusters) @ (X * residuals[:, None])
    return bread @ (scores.T @ scores + penalty) @ bread
