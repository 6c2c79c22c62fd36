"""Predictions and their uncertainty."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import finite_array, integer
from bayeslin._columns.labels import paired
from bayeslin._columns.values import from_numpy
from bayeslin._models.online.bank import OnlinePerGroup
from bayeslin._models.online.conformal import OnlineConformal
from bayeslin._results.fit import PER_GROUP, Fit
from bayeslin._results.posterior import posterior_of
from bayeslin._results.questions import fit_of
from bayeslin.plot._drawing import (
    MOST_POINTS,
    axes,
    band,
    literal,
    observations,
    percent,
    require_one_target,
    target_name,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CROWD = 200  # points that would hide the band


def one_line(model: Any) -> Fit:
    """Return the fit of a model that has one target, and one set of coefficients."""
    if isinstance(model, OnlineConformal):
        model = model.stream
    if isinstance(model, OnlinePerGroup) or (fit := fit_of(model)).method == PER_GROUP:
        name = "OnlinePerGroup" if isinstance(model, OnlinePerGroup) else "PerGroup"
        raise TypeError(
            f"{name} has a fit for each group, and this plot shows one. Pass model[key]"
        )
    require_one_target(fit.schema)
    return fit


def _one_input(x: object, name: str) -> NDArray[Any]:
    values = np.asarray(x)
    values = values if values.dtype.kind == "M" else finite_array(x, name)
    if values.shape[1:] not in ((), (1,)) or values.ndim == 0:
        raise ValueError(f"{name} must hold the values of one input, not have shape {values.shape}")
    return values.ravel()


def predictive(
    model: Any,
    x: ArrayLike,
    *,
    basis: Callable[[NDArray[Any]], ArrayLike] | None = None,
    observed: tuple[ArrayLike, ArrayLike] | None = None,
    level: float = 0.9,
    include_noise: bool = True,
    n_draws: int = 10,
    rng: "np.random.Generator | int | None" = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the predictive mean and band along one input, with functions drawn from the posterior.

    Parameters
    ----------
    model : an estimator that has intervals, Posterior, OnlineRegression or ActiveLearner
        Whose predictions to draw.
    x : array of shape (n,)
        Where to draw: numbers or dates, in any order.
    basis : callable, optional
        ``basis(x)`` gives the model's X, as an array or a frame. By default x is the only feature,
        or the only column of a formula.
    observed : (x, y), optional
        Points to show. Of more than 5,000, an evenly spaced sample is shown.
    level, include_noise
        As in `Posterior.predict_interval`.
    n_draws : int
        How many functions to draw. An improper posterior has none, and needs 0.
    rng : Generator or seed, optional
        The source of random numbers. Give one for the same result each time.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> def powers(x):
    ...     return np.column_stack([x, x**2])
    >>> x, y = np.arange(6.0), np.array([0.1, 0.8, 4.3, 8.7, 16.2, 24.9])
    >>> model = bl.BayesianRegression().fit(powers(x), y)
    >>> ax = bl.plot.predictive(model, np.linspace(-1, 7), basis=powers, observed=(x, y))
    >>> ax.figure.savefig("band.png")
    """
    fit, grid = one_line(model), np.sort(_one_input(x, "x"))
    if not fit.has_intervals:
        raise TypeError(f"model must be one that has intervals, not {type(model).__name__}")
    features = fit.schema.features
    is_formula_of_x = features.design and len(features.names) == 1
    if basis is None and features.width > 1 and not is_formula_of_x:
        raise ValueError(
            f"the model has {features.width} features: give basis, a function from x to all of them"
        )
    X: Any = from_numpy(grid, "x").array[:, None] if basis is None else basis(grid)
    X = {features.names[0]: grid} if basis is None and is_formula_of_x else X
    if n_draws and fit.estimate.role:
        kind = "absorbed" if fit.estimate.role == "absorb" else "group"
        raise ValueError(f"{kind} effects have no draws, so this model needs n_draws=0")
    if n_draws and not fit.estimate.posteriors:
        raise ValueError("a point estimate has no draws, so this model needs n_draws=0")
    if include_noise and fit.is_scaled:
        raise ValueError(
            "the model was fitted with noise_scale, so the noise along x is unknown. Pass "
            "include_noise=False"
        )
    forecast = fit.forecast(X, level, include_noise, {}, "the model")
    mean, lower, upper = map(np.ravel, (forecast.mean, forecast.lower, forecast.upper))
    if len(mean) != len(grid):
        raise ValueError(f"basis gave {len(mean)} rows for {len(grid)} values of x")
    curves = np.empty((len(grid), 0))
    if integer(n_draws, "n_draws", least=0):
        draws = posterior_of(fit).sample(n_draws, rng).reshape(n_draws, -1)
        intercepts = draws[:, 0] if draws.shape[1] > features.width else np.zeros(n_draws)
        rows = fit.read(X, {}, "the model").chunk
        curves = _core.predict_linear(rows.x, draws[:, -features.width :].T, intercepts)
        if (offset := rows.numbers("offset")) is not None:
            curves += offset[:, np.newaxis]
        if not fit.is_gaussian:
            curves = fit.likelihood.means(curves.ravel()).reshape(curves.shape)
        curves = rows.with_gaps(curves)
    if observed is not None:
        if not isinstance(observed, tuple | list) or len(observed) != 2:
            raise TypeError("observed must be a pair, (x, y)")
        seen_x = _one_input(observed[0], "the observed x")
        seen_y = observations(
            paired(observed[0], observed[1], "y", "x"), len(seen_x), "the observed y"
        )

    names = [getattr(x, "name", None), *getattr(x, "columns", ())]
    names += features.names if basis is None else []
    xlabel = next((literal(name) for name in names if isinstance(name, str) and name), "x")
    ax = axes(ax, xlabel, target_name(fit.schema))
    line_color = ax.plot(grid, mean, label="mean", zorder=3)[0].get_color()
    if n_draws:
        ax.plot(grid, curves, color=line_color, alpha=0.4, linewidth=0.6)[0].set_label("draws")
    if observed is not None:
        step = max(-(-len(seen_x) // MOST_POINTS), 1)
        # A crowd of points goes behind the band, which it would hide.
        size, grey, order = (16, "0.15", 4) if len(seen_x) < _CROWD else (2, "0.6", 0.5)
        label = "observed" if step == 1 else f"observed (1 in {step:,})"
        ax.scatter(seen_x[::step], seen_y[::step], size, grey, label=label, zorder=order)
    band(ax, grid, lower, upper, color=line_color, label=f"{percent(level)} interval")
    ax.legend()
    return ax
