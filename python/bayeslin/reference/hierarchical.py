"""Hierarchical regression, through the n x n covariance of y."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bayeslin.reference.moments import Array, design

Term = tuple[Array, Sequence[int]]  # each row's group, from 0, and the columns whose slopes vary


class Fit(NamedTuple):
    criterion: float  # -2 ln L
    noise_variance: float
    fixed: Array  # [b, w]
    fixed_covariance: Array


def shared(
    X: Array, terms: Sequence[Term], A: Array, others: Sequence[Term], psis: Sequence[Array]
) -> Array:
    """The covariance of Σ Zu between the rows of X and those of A."""
    total = np.zeros((len(X), len(A)))
    for (groups, slopes), (theirs, _), psi in zip(terms, others, psis, strict=True):
        products = design(X[:, slopes]) @ psi @ design(A[:, slopes]).T
        total += np.equal.outer(groups, theirs) * products
    return total


def profile(
    X: Array,
    y: Array,
    terms: Sequence[Term],
    ratios: Sequence[Array],
    reml: bool = True,
    fit_intercept: bool = True,
) -> Fit:
    """The best b, w and σ², given each factor's Ψ / σ²."""
    F = design(X, fit_intercept)
    V = np.eye(len(y)) + shared(X, terms, X, terms, ratios)
    weighed = np.linalg.solve(V, F)
    precision = F.T @ weighed
    fixed = np.linalg.solve(precision, weighed.T @ y)
    residuals = y - F @ fixed
    dof = len(y) - reml * F.shape[1]
    noise = residuals @ np.linalg.solve(V, residuals) / dof
    log_det = np.linalg.slogdet(V)[1] + reml * np.linalg.slogdet(precision)[1]
    criterion = log_det + dof * (1 + np.log(2 * np.pi * noise))
    return Fit(criterion, noise, fixed, noise * np.linalg.inv(precision))


def fit(
    X: Array,
    y: Array,
    terms: Sequence[Term],
    reml: bool = True,
    diagonal: bool = False,
    fit_intercept: bool = True,
) -> tuple[Fit, list[Array]]:
    """The fit of greatest likelihood and each factor's Ψ, by a search over Cholesky factors."""
    identities = [np.eye(1 + len(slopes)) for _, slopes in terms]
    masks = [(own if diagonal else np.tri(len(own))) > 0 for own in identities]
    ends = np.cumsum([mask.sum() for mask in masks])

    def ratios(entries: Array) -> list[Array]:
        roots = [np.zeros(mask.shape) for mask in masks]
        for root, mask, own in zip(roots, masks, np.split(entries, ends[:-1]), strict=True):
            root[mask] = own
        return [root @ root.T for root in roots]

    def at(entries: Array) -> Fit:
        return profile(X, y, terms, ratios(entries), reml, fit_intercept)

    start = np.concatenate([own[mask] for own, mask in zip(identities, masks, strict=True)])
    best = minimize(lambda entries: at(entries).criterion, start, jac="3-point", tol=1e-7).x
    return at(best), [at(best).noise_variance * ratio for ratio in ratios(best)]


def predict(
    X: Array,
    y: Array,
    terms: Sequence[Term],
    psis: Sequence[Array],
    noise_variance: float,
    new: Array,
    new_terms: Sequence[Term],
    fit_intercept: bool = True,
) -> tuple[Array, Array]:
    """The joint mean and covariance of the lines' values at new rows, without the noise."""
    F = design(X, fit_intercept)
    inverse = np.linalg.inv(noise_variance * np.eye(len(y)) + shared(X, terms, X, terms, psis))
    fixed_covariance = np.linalg.inv(F.T @ inverse @ F)
    cross = shared(new, new_terms, X, terms, psis)
    unexplained = design(new, fit_intercept) - cross @ inverse @ F
    mean = cross @ inverse @ y + unexplained @ fixed_covariance @ F.T @ inverse @ y
    covariance = shared(new, new_terms, new, new_terms, psis) - cross @ inverse @ cross.T
    return mean, covariance + unexplained @ fixed_covariance @ unexplained.T
