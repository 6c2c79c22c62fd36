"""Hierarchical regression, through the n x n covariance of y."""

from collections.abc import Callable, Sequence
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


def satterthwaite(
    criterion: Callable[[Array], float], variances: Callable[[Array], Array], best: Array
) -> Array:
    """The degrees of freedom of some variances, by central differences.

    Both functions take the parameters of the covariance, and `criterion`, which is -2 ln L, is
    least at `best`. A parameter on which it does not depend counts as known.
    """
    size = 1e-3 * np.maximum(np.abs(best), 0.1)
    steps = np.diag(size)

    def slopes(function: Callable[[Array], Array | float], at: Array) -> Array:
        return np.array([function(at + step) - function(at - step) for step in steps]) / 2

    hessian = slopes(lambda at: slopes(criterion, at), best)
    gradients = slopes(lambda at: np.log(variances(at)), best)
    return 1 / np.sum(gradients * (np.linalg.pinv(hessian, 1e-8) @ gradients), axis=0)


def dofs(
    X: Array,
    y: Array,
    terms: Sequence[Term],
    psis: Sequence[Array],
    noise_variance: float,
    new: Array,
    new_terms: Sequence[Term],
    reml: bool = True,
) -> tuple[Array, Array]:
    """Satterthwaite's degrees of freedom of [b, w], and of the lines' values at new rows.

    The parameters are σ and the Cholesky factor of each Ψ, which must be positive definite.
    """
    F, masks = design(X), [np.tri(len(psi)) > 0 for psi in psis]
    ends = np.cumsum([mask.sum() for mask in masks])

    def unpacked(entries: Array) -> tuple[list[Array], float, Array]:
        roots = [np.zeros(mask.shape) for mask in masks]
        for root, mask, part in zip(roots, masks, np.split(entries, ends), strict=False):
            root[mask] = part
        psis, noise = [root @ root.T for root in roots], entries[-1] ** 2
        return psis, noise, noise * np.eye(len(y)) + shared(X, terms, X, terms, psis)

    def criterion(entries: Array) -> float:
        V = unpacked(entries)[2]
        weighed = np.linalg.solve(V, F)
        residuals = y - F @ np.linalg.solve(F.T @ weighed, weighed.T @ y)
        log_det = np.linalg.slogdet(V)[1] + reml * np.linalg.slogdet(F.T @ weighed)[1]
        return float(log_det + residuals @ np.linalg.solve(V, residuals))

    def variances(entries: Array) -> Array:
        psis, noise, V = unpacked(entries)
        fixed = np.linalg.inv(F.T @ np.linalg.solve(V, F))
        return np.r_[np.diag(fixed), np.diag(predict(X, y, terms, psis, noise, new, new_terms)[1])]

    roots = [np.linalg.cholesky(psi)[mask] for psi, mask in zip(psis, masks, strict=True)]
    found = satterthwaite(criterion, variances, np.concatenate([*roots, [noise_variance**0.5]]))
    return found[: F.shape[1]], found[F.shape[1] :]
