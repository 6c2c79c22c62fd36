"""A fit's coefficients, side by side."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, flag, integer
from bayeslin._estimators.point import _LinearEstimator
from bayeslin._models.average import ModelAverage
from bayeslin._models.hierarchical.model import HierarchicalRegression
from bayeslin._results.contrasts import rebased
from bayeslin._results.intervals import interval
from bayeslin._results.posterior import Posterior
from bayeslin.plot._drawing import (
    axes,
    effect_label,
    largest,
    literal,
    percent,
    require_one_target,
    units,
)
from bayeslin.plot._posterior import _one_line, _posterior_of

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
    if isinstance(model := _one_line(model), _LinearEstimator | ModelAverage):
        require_one_target(model._schema)
        coef, names = model.coef_.ravel(), list(model.coef_names_)
        profile = model._require_fitted().find_profile()
        if isinstance(model, ModelAverage):  # whose coefficients leave out the first levels
            profile = _core.Profile.of_moments(cast("_core.Moments", model._posterior._past))
        deviation, ends = profile.deviation if profile else None, None
    elif isinstance(model, HierarchicalRegression):
        summary, fit = model.summary(level), model._result.core
        coef, names, deviation = model.coef_, list(model.coef_names_), fit.spread
        ends = np.array([summary.lower, summary.upper])[:, fit.has_intercept :]
    else:
        names, coef, stderr, deviation = _of_posterior(posterior := _posterior_of(model))
        ends = np.array(interval(coef, stderr, posterior.dof, level))
    scale = units(deviation, len(coef), standardize=standardize)
    effects = np.abs(coef) * (1 if deviation is None else deviation)
    has_ends = np.ones(len(coef), bool) if ends is None else np.isfinite(ends).all(axis=0)
    shown = largest(np.where(has_ends, effects, -1), count)

    xlabel = effect_label(standardize) + f", with its {percent(level)} interval" * (
        ends is not None
    )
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


def _of_posterior(posterior: Posterior) -> tuple[list[str], Floats, Floats, Floats]:
    """The names, coefficients, standard errors and features' deviations."""
    features, offset = posterior._schema.features, posterior._parts[0].has_intercept
    coef, deviation = posterior.mean.ravel(), _deviations(posterior)
    stderr = posterior._each_given_noise(lambda part: part.deviations()).ravel()
    if shown := rebased(posterior._parts, features, stderr):
        deviation = deviation[np.array(shown.places[offset:]) - offset]
        features, coef, stderr = shown.features, shown.coef[0], shown.stderr[0]
    return features.coef_names, coef[offset:], stderr[offset:], deviation


def _deviations(posterior: Posterior) -> Floats:
    if isinstance(posterior._past, _core.Moments):
        return _core.Profile.of_moments(posterior._past).deviation
    # A stream keeps the scatter of its rows only within its precision.
    part = posterior._parts[0]
    precision = part.precision()
    squares = precision.diagonal()[part.has_intercept :] - part.prior_precision()
    if part.has_intercept:
        squares = squares - precision[0, 1:] * part.centre()
    with np.errstate(all="ignore"):
        variances = squares * part.noise_variance / np.float64(part.weight)
    return np.sqrt(np.nan_to_num(variances, posinf=0).clip(0))
