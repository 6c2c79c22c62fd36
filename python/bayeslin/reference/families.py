"""Generalised linear models: reweighted least squares, the lasso, and one varying intercept."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from bayeslin.reference.moments import Array, design

Function = Callable[[Array], Array]


class Link(NamedTuple):
    of_mean: Function
    mean: Function
    slope: Function  # of the mean in η


LINKS = {
    "logit": Link(special.logit, special.expit, stats.logistic.pdf),
    "probit": Link(special.ndtri, special.ndtr, stats.norm.pdf),
    "cloglog": Link(stats.gumbel_l.ppf, stats.gumbel_l.cdf, stats.gumbel_l.pdf),
    "log": Link(np.log, np.exp, np.exp),
    "inverse": Link(np.reciprocal, np.reciprocal, lambda eta: -1 / eta**2),
}


def variance(family: str, mean: Array, shape: float = 0) -> Array:
    """`shape` is a negative binomial's θ, or a Tweedie's power."""
    if family == "binomial":
        return mean * (1 - mean)
    if family == "negative-binomial":
        return mean + mean**2 / shape
    return mean ** {"poisson": 1, "gamma": 2, "tweedie": shape}[family]


def deviances(family: str, y: Array, mean: Array, shape: float = 0) -> Array:
    """Twice the integral of (y - t) / V(t), from the mean to y."""
    if family == "binomial":
        return 2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean))
    if family == "poisson":
        return 2 * special.kl_div(y, mean)
    if family == "negative-binomial":
        return 2 * (special.rel_entr(y, mean) - special.rel_entr(y + shape, mean + shape))
    if family == "gamma":
        return 2 * (y / mean - 1 - np.log(y / mean))
    a, b = 1 - shape, 2 - shape
    return 2 * (y**b / (a * b) - y * mean**a / a + mean**b / b)


def scores(family: str, link: str, y: Array, eta: Array, shape: float = 0) -> Array:
    """The derivative in η of each row's log-likelihood, at a dispersion of 1."""
    mean = LINKS[link].mean(eta)
    return (y - mean) * LINKS[link].slope(eta) / variance(family, mean, shape)


def fit(
    X: Array,
    y: Array,
    family: str,
    link: str,
    *,
    offset: Array | float = 0,
    weights: Array | float = 1,
    precision: float = 0,
    shape: float = 0,
) -> tuple[Array, Array]:
    """[b, w] and their covariance at a dispersion of 1, by Fisher's scoring."""
    rows, g = design(X, True), LINKS[link]
    penalty = np.diag(np.r_[0, np.full(X.shape[1], precision)])
    eta = g.of_mean((y + y.mean()) / 2)
    for _ in range(200):
        mean, slope = g.mean(eta), g.slope(eta)
        working = weights * slope**2 / variance(family, mean, shape)
        information = rows.T @ (working[:, np.newaxis] * rows) + penalty
        targets = eta - offset + (y - mean) / slope
        parameters = np.linalg.solve(information, rows.T @ (working * targets))
        before, eta = eta, rows @ parameters + offset
        if np.abs(eta - before).max() < 1e-12:
            break
    return parameters, np.linalg.inv(information)


def lasso_violation(X: Array, row_scores: Array, coef: Array, alpha: float) -> float:
    """How far a fit is from minimising deviance / 2n + α‖w‖₁, by its conditions of optimality."""
    pulls = X.T @ row_scores / len(X)
    of_slopes = np.where(coef != 0, np.abs(pulls - alpha * np.sign(coef)), np.abs(pulls) - alpha)
    return max(of_slopes.max(), abs(row_scores.mean()))


def integrated_logistic(X: Array, y: Array, groups: Array) -> tuple[Array, float, float]:
    """[b, w], the groups' deviation and the log-likelihood, with each effect summed on a grid."""
    nodes, masses = special.roots_hermitenorm(80)
    rows, signs, members = design(X, True), 2 * y - 1, np.equal.outer(np.unique(groups), groups)

    def cost(point: Array) -> float:
        eta = np.add.outer(rows @ point[:-1], point[-1] * nodes)
        by_group = members @ special.log_expit(signs[:, np.newaxis] * eta)
        return -special.logsumexp(by_group, axis=1, b=masses / masses.sum()).sum()

    start = np.r_[np.zeros(rows.shape[1]), 1]
    found = optimize.minimize(cost, start, jac="3-point", options={"gtol": 1e-7})
    return found.x[:-1], abs(found.x[-1]), -found.fun


def matched_stream(
    X: Array, y: Array, family: str, link: str, variance: float
) -> tuple[Array, Array]:
    """[b, w] and their covariance, when each row's moments are matched on a grid, in turn."""
    rows, grid = design(X, True), np.linspace(-8, 8, 801)
    mean, covariance = np.zeros(rows.shape[1]), variance * np.eye(rows.shape[1])
    for row, target in zip(rows, y, strict=True):
        gain = covariance @ row
        eta, spread = row @ mean, row @ gain
        points = eta + np.sqrt(spread) * grid
        means = np.clip(
            LINKS[link].mean(points), 1e-15, 1 - 1e-15 if family == "binomial" else None
        )
        masses = special.softmax(
            -(grid**2 + deviances(family, np.full_like(grid, target), means)) / 2
        )
        centre = masses @ points
        mean = mean + gain * (centre - eta) / spread
        covariance -= np.outer(gain, gain) * (spread - masses @ (points - centre) ** 2) / spread**2
    return mean, covariance
