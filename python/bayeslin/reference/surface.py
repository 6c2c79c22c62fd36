"""The location and the scale of residuals, as additive functions of the fitted value and of x."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslin.reference.moments import Array


def quantile(values: Array, shares: Array | float) -> Array:
    return np.quantile(values, np.multiply(shares, 1 - 1e-12), method="inverted_cdf")


def basis(X: Array, coef: Array) -> Callable[[Array], Array]:
    """Hats at the deciles of the fitted value; each feature, and its distance from its mean."""
    knots = np.unique(quantile(X @ coef, np.linspace(0, 1, 11)))

    def columns(rows: Array) -> Array:
        hats = [np.interp(rows @ coef, knots, top) for top in np.eye(len(knots))]
        return np.column_stack([*hats, rows, np.abs(rows - X.mean(0))])

    mean, deviation = columns(X).mean(0), columns(X).std(0)
    deviation[: len(knots)] = 1
    return lambda rows: (columns(rows) - mean) / deviation


class Function(NamedTuple):
    constant: float
    coef: Array
    left_out: Array  # at each row, from the other rows
    low: float = -np.inf
    high: float = np.inf

    def __call__(self, B: Array) -> Array:
        return np.clip(self.constant + B @ self.coef, self.low, self.high)


def regress(B: Array, t: Array) -> Function:
    """Ridge, with the penalty of largest evidence on a grid. A constant has a start of two nats."""
    n, gram, centred = len(t), B.T @ B, t - t.mean()
    best, least = Function(t.mean(), np.zeros(len(gram)), np.full(n, t.mean())), -4.0
    for penalty in n * np.exp(6 - np.arange(41) / 2):
        inverse = np.linalg.inv(gram + penalty * np.eye(len(gram)))
        if np.trace(inverse @ gram) > n / 8:
            break
        coef = inverse @ B.T @ centred
        cost = (n - 1) * np.log(1 - centred @ B @ coef / (centred @ centred))
        cost -= np.linalg.slogdet(penalty * inverse)[1]
        if cost < least:
            h = 1 / n + np.einsum("ij,ij->i", B @ inverse, B)
            best, least = Function(t.mean(), coef, t - (centred - B @ coef) / (1 - h)), cost
    return best


def within_range(f: Function, B: Array) -> Function:
    odd = min(5 / len(B), 0.002)
    low, high = quantile(f(B), np.array([odd, 1 - odd]))
    return f._replace(left_out=np.clip(f.left_out, low, high), low=low, high=high)


def location(B: Array, residuals: Array) -> Function:
    return within_range(regress(B, residuals), B)


def log_scale(B: Array, residuals: Array) -> Function:
    """A gamma regression of |r| by Fisher scoring, for residuals of a typical size of 1."""
    sizes = np.maximum(np.abs(residuals), 1 / 300)
    eta = regress(B, np.log(sizes))(B)
    eta = eta + np.log(np.minimum(sizes / np.exp(eta), 6).mean())
    for _ in range(3):
        f = regress(B, eta + np.minimum(sizes / np.exp(eta), 6) - 1)
        eta = f(B)
    return within_range(f, B)
