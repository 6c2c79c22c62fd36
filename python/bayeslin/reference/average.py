"""Bayesian model averaging under Zellner's g-prior, one subset at a time."""

from itertools import product
from typing import NamedTuple

import numpy as np

from bayeslin.reference.moments import Array


class Subset(NamedTuple):
    """One subset's posterior. It is Student-t, on n - 1 degrees of freedom."""

    terms: tuple[bool, ...]
    probability: float
    coef: Array
    scale: Array  # of the coefficients: a matrix
    noise: float


def subsets(
    X: Array,
    y: Array,
    g: float,
    prior_inclusion: float = 0.5,
    widths: list[int] | None = None,
    parents: dict[int, list[int]] | None = None,
) -> list[Subset]:
    """Every subset of the terms, which are runs of `widths` columns, beside a flat intercept.

    A term that has `parents` may be in only if they all are.
    """
    n, d = X.shape
    X, y, widths, c = X - X.mean(axis=0), y - y.mean(), widths or [1] * d, g / (1 + g)
    found, logs = [], []
    for terms in product([False, True], repeat=len(widths)):
        barred = [j for j, needed in (parents or {}).items() if not all(terms[i] for i in needed)]
        if any(terms[j] for j in barred):
            continue
        own = X * np.repeat(terms, widths)
        inverse = np.linalg.pinv(own)
        spread = y @ y - c * y @ own @ (inverse @ y)
        logs.append(
            sum(terms) * np.log(prior_inclusion / (1 - prior_inclusion))
            - len(barred) * np.log(1 - prior_inclusion)
            - np.linalg.matrix_rank(own) / 2 * np.log1p(g)
            - (n - 1) / 2 * np.log(spread)
        )
        noise = spread / (n - 1)
        found.append(Subset(terms, 0, c * inverse @ y, c * noise * inverse @ inverse.T, noise))
    odds = np.exp(np.array(logs) - max(logs))
    return [own._replace(probability=p) for own, p in zip(found, odds / odds.sum(), strict=True)]


def inclusion(all_subsets: list[Subset]) -> Array:
    return np.array([own.probability for own in all_subsets]) @ [own.terms for own in all_subsets]


def components(all_subsets: list[Subset], X: Array, y: Array, rows: Array) -> tuple[Array, Array]:
    """The centre and the scale of each subset's forecast of each row, given the fitted X and y."""
    rows = rows - X.mean(axis=0)
    centres = [y.mean() + rows @ own.coef for own in all_subsets]
    squares = [
        own.noise * (1 + 1 / len(y)) + np.sum(rows @ own.scale * rows, axis=1)
        for own in all_subsets
    ]
    return np.array(centres), np.sqrt(squares)


def forecast(all_subsets: list[Subset], X: Array, y: Array, rows: Array) -> tuple[Array, Array]:
    """The mixture's mean, and the scale of the Student-t that has its variance."""
    p, dof = np.array([own.probability for own in all_subsets]), len(y) - 1
    centres, scales = components(all_subsets, X, y, rows)
    mean = p @ centres
    return mean, np.sqrt(p @ (scales**2 + (dof - 2) / dof * (centres - mean) ** 2))
