"""Bayesian linear regression, and its hyperparameters by the evidence."""

import numpy as np
from numpy.typing import ArrayLike

from bayeslin.reference.moments import Array, Moments, centred, design, moments
from bayeslin.reference.posterior import Posterior


def as_matrix(prior_precision: ArrayLike, d: int) -> Array:
    given = np.asarray(prior_precision, dtype=np.float64)
    return given if given.ndim == 2 else given * np.eye(d)


def posterior(
    X: Array,
    y: Array,
    prior_precision: ArrayLike,
    noise_variance: float,
    *,
    prior_mean: ArrayLike = 0.0,
    weights: Array | None = None,
    fit_intercept: bool = True,
    intercept_prior: tuple[float, float] = (0.0, np.inf),
) -> Posterior:
    """Σ = (Λ₀ + XᵀX/σ²)⁻¹ and μ = Σ(Λ₀m₀ + Xᵀy/σ²), with the intercept first."""
    d, rows = X.shape[1], design(X, fit_intercept)
    precision = np.pad(as_matrix(prior_precision, d), (int(fit_intercept), 0))
    mean = np.pad(np.broadcast_to(prior_mean, d), (int(fit_intercept), 0))
    if fit_intercept:
        mean, precision[0, 0] = np.r_[intercept_prior[0], mean[1:]], 1 / intercept_prior[1]
    weighted = rows.T if weights is None else weights * rows.T
    covariance = np.linalg.inv(precision + weighted @ rows / noise_variance)
    mean = covariance @ (precision @ mean + weighted @ y / noise_variance)
    return Posterior(mean, covariance, noise_variance, np.inf, fit_intercept)


def log_evidence(
    X: Array,
    y: Array,
    prior_precision: ArrayLike,
    noise_variance: float,
    *,
    prior_mean: ArrayLike = 0.0,
    fit_intercept: bool = True,
) -> float:
    """ln N(y; Xm₀, σ²I + XΛ₀⁻¹Xᵀ), integrated over a flat intercept."""
    n, d = X.shape
    covariance = noise_variance * np.eye(n) + X @ np.linalg.solve(
        as_matrix(prior_precision, d), X.T
    )
    r, inverse = y - X @ np.broadcast_to(prior_mean, d), np.linalg.inv(covariance)
    value = -0.5 * (np.linalg.slogdet(2 * np.pi * covariance)[1] + r @ inverse @ r)
    if fit_intercept:
        value += 0.5 * (
            (inverse @ r).sum() ** 2 / inverse.sum() + np.log(2 * np.pi / inverse.sum())
        )
    return value


def learn_noise(
    X: Array, y: Array, prior_precision: ArrayLike, fit_intercept: bool = True
) -> tuple[float, float]:
    """σ² and its degrees of freedom, for a stated Λ₀: the fixed point of σ² = RSS / (N - γ)."""
    X, y, _, _ = centred(X, y, None, fit_intercept)
    gram, noise, dof = X.T @ X, y.var(), 0.0
    for _ in range(200):
        inverse = np.linalg.inv(noise * as_matrix(prior_precision, len(gram)) + gram)
        dof = len(y) - fit_intercept - np.trace(inverse @ gram)
        noise = np.sum((y - X @ (inverse @ (X.T @ y))) ** 2) / dof
    return noise, dof


def learn_prior(m: Moments) -> tuple[Array, float, float]:
    """The diagonal of Λ₀, σ² and its degrees of freedom, for a model with an intercept.

    With a = λσ² on the standardised features, minimise N ln Q + Σ ln(1 + eᵢ/a), where
    Q = RSS + a‖w‖². MacKay's iteration does so by setting a‖w‖² = γσ². Then a is kept below a
    limit, and lowered until it shrinks no more than the rows for each coefficient allow.
    """
    scale = np.sqrt(np.diag(m.scatter)[:-1] / m.n)
    e, vectors = np.linalg.eigh(m.scatter[:-1, :-1] / np.outer(scale, scale))
    b, free, d = vectors.T @ (m.scatter[:-1, -1] / scale), m.n - 1, len(e)

    def at(a: float) -> tuple[float, float, float]:
        """Return γ, Q and RSS."""
        w = b / (e + a)
        return np.sum(e / (e + a)), m.scatter[-1, -1] - w @ b, m.scatter[-1, -1] - w @ (b + a * w)

    a, largest = 1.0, 20 * d * min(d / m.n, 1)
    for _ in range(10_000):
        gamma, q, _ = at(a)
        before, a = a, min(gamma * q / free / np.sum((b / (e + a)) ** 2), largest)
        if abs(a - before) <= 1e-13 * a:
            break

    allowance, excess = 0.1 * np.clip(20 * d / m.n, 1, 10) ** 24, np.inf
    all_gamma, _, least_rss = at(1e-12 * m.n)
    while excess >= 1.2:
        gamma, q, rss = at(a)
        misfit = max(rss - least_rss, 0) * free / q
        excess = max((all_gamma - gamma) / allowance, np.sqrt(misfit / allowance), 1)
        a /= excess
    gamma, _, rss = at(a)
    noise = rss / (free - gamma)
    return a * scale**2 / noise, noise, free - gamma


def fit(X: Array, y: Array, weights: Array | None = None) -> Posterior:
    """The default fit: centre, form the Gram matrix, learn the prior and the noise, and solve."""
    m = moments(X, y, weights)
    precision, noise, dof = learn_prior(m)
    covariance = np.linalg.inv(np.diag(precision) + m.scatter[:-1, :-1] / noise)
    w = covariance @ m.scatter[:-1, -1] / noise
    # b = ȳ - x̄ᵀw, where ȳ has variance σ²/n and is independent of w.
    to_parameters = np.vstack([-m.mean[:-1], np.eye(len(w))])
    mean, covariance = to_parameters @ w, to_parameters @ covariance @ to_parameters.T
    mean[0] += m.mean[-1]
    covariance[0, 0] += noise / m.n
    return Posterior(mean, covariance, noise, dof, True)
