"""A fit's coefficients, side by side."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats, flag, integer
from bayeslin._results.contrasts import rebased
from bayeslin._results.fit import AVERAGE, POINT, Fit
from bayeslin._results.intervals import interval
from bayeslin.plot._drawing import (
    axes,
    effect_label,
    largest,
    literal,
    percent,
    units,
)
from bayeslin.plot._posterior import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def coefficients(
    model: Any,
    *,
    level: float = 0.9,
    max_coefs: int = 25,
    standardize: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each coefficient with its interval, as ``summary`` shows it, without the intercept.

    Parameters
    ----------
    model : fitted estimator, Posterior, OnlineRegression or ActiveLearner
        A point estimate, such as the lasso's or a model average's, has no intervals.
        One with no ends is dotted.
    level : float
        The probability of each interval.
    max_coefs : int
        Of more than this, show those of largest standardised effect.
    standardize : bool
        Draw that effect: the coefficient times its feature's standard deviation. Features in any
        units can then be compared.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> model = bl.BayesianRegression().fit(X[:, :2], X.sum(axis=1))
    >>> [label.get_text() for label in bl.plot.coefficients(model).get_yticklabels()]
    ['x0', 'x1']
    """
    count, standardize = integer(max_coefs, "max_coefs", least=1), flag(standardize, "standardize")
    fit = one_line(model)
    deviation = _deviations(fit)
    if fit.method in (POINT, AVERAGE):
        names, coef, ends = fit.schema.features.coef_names, fit.estimate.coef()[0], None
    else:
        names, coef, ends, places = _with_intervals(fit, level)
        deviation = None if deviation is None else deviation[places]
    scale = units(deviation, len(coef), standardize=standardize)
    effects = np.abs(coef) * (1 if deviation is None else deviation)
    has_ends: Any = np.ones(len(coef), bool) if ends is None else np.isfinite(ends).all(axis=0)
    shown = largest(np.where(has_ends, effects, -1), count)

    xlabel = effect_label(standardize)
    if ends is not None:
        xlabel += f", with its {percent(level)} interval"
    chosen = (
        f"the {count} {'largest' if deviation is None else 'strongest'} of {len(coef):,} features"
    )
    ax = axes(ax, xlabel, chosen if len(shown) < len(coef) else "feature")
    places, has_ends = np.arange(len(shown)), has_ends[shown]
    points = ax.plot((coef * scale)[shown], places, "o", markersize=4, label="estimate")[0]
    if ends is not None:
        bounded = shown[has_ends]
        ax.hlines(places[has_ends], *(ends[:, bounded] * scale[bounded]), points.get_color())
        for place in places[~has_ends]:
            ax.axhline(place, color=points.get_color(), linestyle=":")
    ax.axvline(0, color="0.7", linewidth=0.8, zorder=0)
    ax.set_yticks(places, [literal(names[j]) for j in shown])
    ax.set_ylim(len(shown) - 0.5, -0.5)
    return ax


def _with_intervals(fit: Fit, level: float) -> tuple[list[str], Floats, Floats, NDArray[np.intp]]:
    """Return the names, values, intervals and places of the slopes that a summary shows."""
    features, dense, first = fit.schema.features, fit.dense, int(fit.estimate.has_intercept)
    coef, stderr = (
        dense.posteriors[0].mean(),
        fit.each_given_noise(lambda p: p.deviations()).ravel(),
    )
    dof, places = np.broadcast_to(dense.parameter_dofs()[0], coef.shape), np.arange(len(coef))
    if shown := rebased(dense.posteriors, features, stderr, dofs_of=dense.dofs_of):
        features, coef, stderr = shown.features, shown.coef[0], shown.stderr[0]
        places = np.array(shown.places)
        dof = dof[places] if shown.dof is None else shown.dof
    ends = np.array(interval(coef, stderr, dof, level))
    if fit.region:
        ends = np.array(fit.infer_sums(fit.shown_sums()[1], 0, level)[2:4])
    return features.coef_names, coef[first:], ends[:, first:], places[first:] - first


def _deviations(fit: Fit) -> Floats | None:
    """Return each feature's standard deviation over the fit's rows, if it is known."""
    if profile := fit.profile():
        return profile.deviation
    if not fit.estimate.posteriors:
        return None
    # A stream keeps the scatter of its rows only within its precision.
    part = fit.estimate.posteriors[0]
    precision = part.precision()
    squares = precision.diagonal()[part.has_intercept :] - part.prior_precision()
    if part.has_intercept:
        squares = squares - precision[0, 1:] * part.centre()
    with np.errstate(all="ignore"):
        variances = squares * part.noise_variance / np.float64(part.weight)
    return np.sqrt(np.nan_to_num(variances, posinf=0).clip(0))
