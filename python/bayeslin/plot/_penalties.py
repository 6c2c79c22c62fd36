"""Fits and errors along a range of penalties."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin._base.arguments import finite_array, flag
from bayeslin._models.bias_variance import BiasVariance
from bayeslin._models.lasso.cross_validated import ElasticNetCV, LassoCV
from bayeslin._models.lasso.path import LassoPath
from bayeslin._models.ridge import RidgeCV
from bayeslin._results.questions import fit_of
from bayeslin.plot._drawing import (
    MOST_NAMED_LINES,
    axes,
    effect_label,
    legend_beside,
    literal,
    require_one_target,
    units,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOG_SPAN = 100  # on a linear axis, the smaller settings of such a range would merge


def path(
    path: LassoPath | LassoCV | ElasticNetCV | RidgeCV,
    *,
    standardize: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the coefficients along a lasso path, or a fitted model's cross-validation curve.

    Parameters
    ----------
    path : LassoPath, LassoCV, ElasticNetCV or RidgeCV
        On a path, the first ten features to enter are named, and the rest are grey. For a model,
        the band is one standard error over the folds, and the chosen penalty is marked.
    standardize : bool
        On a path, draw each coefficient times its feature's standard deviation.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 30))
    >>> y = 3 * X[:, 4] + rng.normal(size=100)
    >>> bl.plot.path(bl.lasso_path(X, y)).figure.savefig("path.png")
    >>> bl.plot.path(bl.LassoCV().fit(X, y)).get_ylabel()
    'mean squared error on held-out rows'
    """
    if isinstance(path, LassoPath):
        ax = _coefficients(path, flag(standardize, "standardize"), ax)
    elif isinstance(path, LassoCV | ElasticNetCV | RidgeCV):
        ax = _held_out_errors(path, ax)
    else:
        raise TypeError(
            "path must be a LassoPath, or a fitted LassoCV, ElasticNetCV or RidgeCV, not "
            f"{type(path).__name__}"
        )
    ax.set_xscale("log")
    return ax


def _coefficients(path: LassoPath, standardize: bool, ax: Any) -> "Axes":
    require_one_target(path._schema)
    alphas, names = path.alphas.ravel(), path.coef_names
    coef = path.coef.reshape(len(alphas), -1)
    used = np.flatnonzero(coef.any(axis=0))
    scale = units(path._deviation, coef.shape[1], standardize=standardize)
    entry = (coef[:, used] != 0).argmax(axis=0)
    used = used[np.argsort(entry, kind="stable")]
    named, rest = used[:MOST_NAMED_LINES], used[MOST_NAMED_LINES:]

    ax, coef = axes(ax, "alpha", effect_label(standardize)), coef * scale
    lines = [ax.plot(alphas, coef[:, j], label=literal(names[j]))[0] for j in named]
    if len(rest):
        # One line with gaps draws far faster than thousands of lines.
        x = np.tile(np.append(alphas, np.nan), len(rest))
        y = np.vstack([coef[:, rest], np.full(len(rest), np.nan)]).ravel(order="F")
        lines += ax.plot(x, y, color="0.75", linewidth=0.6, zorder=1, label=f"{len(rest):,} more")
    ax.plot(alphas, np.zeros_like(alphas), color="0.4", linewidth=0.8)
    if lines:
        legend_beside(ax, lines, "in order of entry")
    return ax


def _held_out_errors(model: LassoCV | ElasticNetCV | RidgeCV, ax: Any) -> "Axes":
    require_one_target(fit_of(model).schema)
    grids = model.alphas_.reshape(-1, model.alphas_.shape[-1])  # one for each l1_ratio
    errors = model.mse_path_.reshape(*grids.shape, -1)
    ratios = np.ravel(getattr(model, "l1_ratio", 1.0))
    labels = [f"l1_ratio {ratio:g}" for ratio in ratios]
    if len(grids) == 1 or len(labels) != len(grids):  # set_params may have changed the ratios
        labels = ["mean error"] * len(grids)

    error = "squared error" if fit_of(model).is_gaussian else "deviance"
    ax = axes(ax, "alpha", f"mean {error} on held-out rows")
    for alphas, folds, label in zip(grids, errors, labels, strict=True):
        order = np.argsort(alphas)
        alphas, mean, n_folds = alphas[order], folds[order].mean(axis=1), folds.shape[1]
        line_color = ax.plot(alphas, mean, label=label)[0].get_color()
        if n_folds > 1:
            stderr = folds[order].std(axis=1, ddof=1) / np.sqrt(n_folds)
            ax.fill_between(alphas, mean - stderr, mean + stderr, color=line_color, alpha=0.2, lw=0)
    chosen = float(np.ravel(model.alpha_)[0])
    ax.axvline(chosen, color="0.3", linestyle="--", linewidth=1, label=f"chosen: {chosen:.3g}")
    ax.legend()
    return ax


def bias_variance(
    values: ArrayLike,
    results: Sequence[BiasVariance],
    *,
    xlabel: str = "alpha",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw bias², variance, noise and the expected loss against a setting, such as a penalty.

    Parameters
    ----------
    values : array of shape (m,)
        The settings. Positive ones that span a factor of 100 get a logarithmic axis.
    results : list of m BiasVariance
        From `bayeslin.bias_variance`, one for each setting.
    xlabel : str
        The name of the setting.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 20)[:, None]
    >>> def draw(rng):
    ...     return X, X[:, 0] + rng.normal(size=20)
    >>> alphas = [0.1, 1.0, 10.0]
    >>> results = [
    ...     bl.bias_variance(bl.Ridge(alpha), draw, X, X[:, 0], noise_variance=1, rng=0)
    ...     for alpha in alphas
    ... ]
    >>> bl.plot.bias_variance(alphas, results).figure.savefig("tradeoff.png")
    """
    settings = finite_array(values, "values")
    if not isinstance(results, Sequence) or not all(isinstance(r, BiasVariance) for r in results):
        raise TypeError("results must be a list of what bayeslin.bias_variance returns")
    if settings.shape != (len(results),) or not results:
        raise ValueError(
            f"values has shape {settings.shape}, but must have one entry for each of the "
            f"{len(results)} results, and at least one"
        )
    order = np.argsort(settings)
    ax = axes(ax, xlabel, "mean squared error")
    for field, label, style in [
        ("bias2", "bias²", {}),
        ("variance", "variance", {}),
        ("noise", "noise", {"color": "0.6", "linestyle": "--"}),
        ("expected_loss", "expected loss", {"color": "0.15"}),
    ]:
        ax.plot(settings[order], [getattr(results[j], field) for j in order], label=label, **style)
    if 0 < _LOG_SPAN * settings.min() <= settings.max():
        ax.set_xscale("log")
    ax.set_ylim(bottom=0)
    ax.legend()
    return ax
