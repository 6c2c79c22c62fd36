"""Penalised cubic splines, and their smoothness by the evidence."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def spline_basis(x: Floats, knots: Floats, period: float = 0.0, derivative: int = 0) -> Floats:
    """Column j is the natural or cyclic cubic spline that is 1 at knot j and 0 at the others."""
    from scipy.interpolate import CubicSpline

    values = np.eye(len(knots))
    if period:
        closed = np.append(knots, knots[0] + period), np.vstack([values, values[0]])
        return CubicSpline(*closed, bc_type="periodic")(x, derivative)
    spline, inside = CubicSpline(knots, values, bc_type="natural"), np.clip(x, knots[0], knots[-1])
    if derivative:
        return spline(inside, derivative)
    return spline(inside) + (x - inside)[:, None] * spline(inside, 1)


def spline_roughness(knots: Floats, period: float = 0.0) -> Floats:
    """S with ∫f″² = fᵀSf, for the values f at the knots. Simpson's rule is exact for it."""
    ends = np.append(knots, knots[0] + period) if period else knots
    total = np.zeros((len(knots), len(knots)))
    for share, weight in ((0, 1 / 6), (0.5, 4 / 6), (1, 1 / 6)):
        second = spline_basis(ends[:-1] + share * np.diff(ends), knots, period, derivative=2)
        total += weight * second.T @ (np.diff(ends)[:, None] * second)
    return total


def learn_smoothness(
    X: Floats, y: Floats, penalties: Sequence[Floats], steps: int = 2000
) -> tuple[Floats, float, Floats]:
    """The coefficients, the noise variance and each coefficient's effective degrees of freedom.

    The prior precision is Σ λS / σ², for penalties S on separate columns, and is flat elsewhere.
    Each step is that of Wood and Fasiolo (2017), whose fixed point is a peak of the evidence.
    """
    gram, ranks = X.T @ X, np.array([np.linalg.matrix_rank(S) for S in penalties])
    even = np.array([np.trace(gram) / np.trace(S) for S in penalties])
    weights = even / 100
    for _ in range(steps):
        inverse = np.linalg.inv(gram + sum(a * S for a, S in zip(weights, penalties, strict=True)))
        coef, edf = inverse @ (X.T @ y), np.diag(inverse @ gram)
        noise = float(np.sum((y - X @ coef) ** 2) / (len(y) - edf.sum()))
        decided = ranks - weights * [np.sum(inverse * S) for S in penalties]
        wanted = noise * decided / [coef @ S @ coef for S in penalties]
        before, weights = weights, np.clip(wanted, 1e-12 * even, 1e7 * even)
        if np.allclose(weights, before, rtol=1e-10, atol=0):
            break
    return coef, noise, edf
