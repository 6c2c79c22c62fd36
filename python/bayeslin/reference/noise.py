"""Noise that has known scales, that varies with x, or that has heavy tails. Priors are flat."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, stats

from bayeslin.reference import surface
from bayeslin.reference.moments import Array, design
from bayeslin.reference.posterior import Posterior


def scaled(X: Array, y: Array, scales: Array) -> Posterior:
    """Var εᵢ = σ² sᵢ²: least squares on the rows over their scales."""
    rows, targets = design(X, True) / scales[:, np.newaxis], y / scales
    inverse, dof = np.linalg.inv(rows.T @ rows), len(y) - rows.shape[1]
    mean = inverse @ rows.T @ targets
    noise = np.sum((targets - rows @ mean) ** 2) / dof
    return Posterior(mean, noise * inverse, noise, dof, True)


def studentised(p: Posterior, X: Array, y: Array, scales: Array) -> Array:
    """r / √(1 - h), which has the variance of the row's noise."""
    rows = design(X, True)
    h = np.einsum("ij,ij->i", rows @ p.covariance, rows) / (p.noise_variance * scales**2)
    return (y - rows @ p.mean) / np.sqrt(1 - h)


def varying(X: Array, y: Array) -> tuple[Posterior, Callable[[Array], Array]]:
    """Up to five rounds of a scale for the residuals and a weighted fit; and the noise at x."""
    scales = np.ones(len(y))
    p = scaled(X, y, scales)
    sizes = np.abs(studentised(p, X, y, scales))
    typical = max(float(surface.quantile(sizes, 0.75)), sizes.mean() / 10)
    for _ in range(5):
        basis = surface.basis(X, p.mean[1:])
        f = surface.log_scale(basis(X), studentised(p, X, y, scales) / typical)
        unit = np.sqrt(np.mean(np.exp(2 * f(basis(X)))))
        scales = np.exp(f(basis(X))) / unit
        before, p = p, scaled(X, y, scales)
        moves = design(X, True) @ (p.mean - before.mean) / scales
        if np.mean(moves**2) < 0.01 * p.noise_variance:
            break
    # A far row counts as 3.5 deviations.
    sizes, noise = np.abs(studentised(p, X, y, scales)) / scales, np.sqrt(p.noise_variance)
    for _ in range(200 * (sizes.max() > 3.5 * noise)):
        noise = max(np.sqrt(np.mean(np.minimum(sizes, 3.5 * noise) ** 2)), sizes.mean())
    return p, lambda rows: noise * np.exp(f(basis(rows))) / unit


def student(X: Array, y: Array) -> tuple[Posterior, float]:
    """The peak of the t likelihood, by EM, and its degrees of freedom ν.

    The scale is spared as many rows as there are parameters, and 1 / ν has an exponential prior.
    """
    rows = design(X, True)
    (n, size), start = rows.shape, scaled(X, y, np.ones(len(y)))
    mean, logs = start.mean, np.log([np.sqrt(start.noise_variance), 4])

    def cost(logs: Array, residuals: Array) -> float:
        scale, dof = np.exp(logs)
        return 3 / dof - size * logs[0] - stats.t.logpdf(residuals, dof, scale=scale).sum()

    bounds = [(None, None), (0, np.log(1000))]
    for _ in range(100):
        (scale, dof), before = np.exp(logs), mean
        weights = (dof + 1) / (dof + ((y - rows @ mean) / scale) ** 2)
        gram = rows.T @ (weights[:, np.newaxis] * rows)
        mean = np.linalg.solve(gram, rows.T @ (weights * y))
        logs = optimize.minimize(cost, logs, (y - rows @ mean,), bounds=bounds, tol=1e-14).x
        if (mean - before) @ gram @ (mean - before) < 1e-10 * scale**2:
            break
    covariance = scale**2 * (dof + 3) / (dof + 1) * np.linalg.inv(gram)
    return Posterior(mean, covariance, scale**2, n - size, True), dof
