"""A stream over time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin._base.arguments import Floats, choice
from bayeslin._columns.schema import missing_column
from bayeslin._results.intervals import interval
from bayeslin._results.trace import Trace
from bayeslin.plot._drawing import (
    MOST_NAMED_LINES,
    axes,
    band,
    largest,
    legend_beside,
    literal,
    observations,
    percent,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 1000  # about one a pixel
_MOST_FORECASTS = 300  # more would merge into a smear
_WILD_PART = 50  # the first fiftieth of the rows does not set the height
_STEADY_DOF = 3  # with fewer, a t has no variance
_ROUNDING = 1e-12  # a smaller relative range is a flat line, which matplotlib scales itself


def trace(
    trace: Trace,
    y: ArrayLike | None = None,
    *,
    show: str | None = None,
    coef_names: Sequence[str] | None = None,
    level: float = 0.9,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a stream's coefficients, or its forecasts, row by row.

    A long trace is thinned. Coefficients keep every peak, and forecasts are shown for 300 evenly
    spaced rows. The vertical range ignores the first 2% of the rows, where estimates are wild.

    Parameters
    ----------
    trace : Trace
        From `OnlineRegression.run`.
    y : array of shape (n,), optional
        What was observed, to show with the forecasts.
    show : "coefficients" or "forecasts", optional
        By default the coefficients, if the trace has them and y is not given.
    coef_names : list of str, optional
        Which of ``trace.coef_names`` to draw. By default, the ten that end largest.
    level : float
        Of the forecasts' intervals.
    ax : Axes, optional

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> X, y = X[:, :2], X.sum(axis=1)
    >>> trace = bl.OnlineRegression(half_life=200).run(X, y, coefs=True)
    >>> bl.plot.trace(trace).get_ylabel(), bl.plot.trace(trace, y).get_ylabel()
    ('coefficient', 'y')
    """
    if not isinstance(trace, Trace):
        raise TypeError(f"trace must come from OnlineRegression.run, not be {type(trace).__name__}")
    if len(trace.mean) == 0:
        raise ValueError("there is nothing to draw: the trace has no rows")
    if show is None:
        wants_coefs = coef_names is not None or (y is None and trace.coef is not None)
        show = "coefficients" if wants_coefs else "forecasts"
    if choice(show, "show", ("coefficients", "forecasts")) == "forecasts":
        return _forecasts(trace, y, level, ax)
    if trace.coef is None:
        raise ValueError("this trace has no coefficients: call run with coefs=True")
    return _coefficients(trace.coef, trace.coef_names.tolist(), coef_names, ax)


def _coefficients(coef: Floats, known: list[str], names: Sequence[str] | None, ax: Any) -> "Axes":
    title = None
    if names is None:
        shown = largest(np.abs(coef[-1]), MOST_NAMED_LINES).tolist()
        if len(shown) < len(known):
            title = f"{len(shown)} largest of {len(known):,}"
    else:
        names = [names] if isinstance(names, str) else list(names)
        if not names:
            raise ValueError("there is nothing to draw: coef_names is empty")
        if unknown := [name for name in names if name not in known]:
            raise missing_column(unknown[0], known, "the trace")
        shown = [known.index(name) for name in names]

    ax = axes(ax, "row", "coefficient")
    lines, settled = [], []
    for j in shown:
        rows = _extremes(coef[:, j])
        lines += ax.plot(rows, coef[rows, j], linewidth=1, label=literal(known[j]))
        settled.append(coef[rows[rows >= len(coef) // _WILD_PART], j])
    _fit_height(ax, np.concatenate(settled))
    legend_beside(ax, lines, title)
    return ax


def _extremes(values: Floats) -> NDArray[np.intp]:
    """The ends, and the lowest and highest row of each bin: on a screen, the same line."""
    size = -(-len(values) // _BINS)
    bins = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    starts = np.arange(len(bins)) * size
    rows = [[0, len(values) - 1], starts + bins.argmin(axis=1), starts + bins.argmax(axis=1)]
    return np.unique(np.concatenate(rows))


def _forecasts(trace: Trace, y: ArrayLike | None, level: float, ax: Any) -> "Axes":
    n_rows = len(trace.mean)
    step = -(-n_rows // _MOST_FORECASTS)
    rows = np.arange(step - 1, n_rows, step)
    mean = trace.mean[rows]
    lower, upper = interval(mean, trace.std[rows], trace.dof[rows], level)
    seen = None if y is None else observations(y, n_rows)[rows]
    trace._check_rows(y)

    name = getattr(y, "name", None)
    xlabel = "row" if step == 1 else f"row (1 in {step:,} is shown)"
    ax = axes(ax, xlabel, literal(name) if isinstance(name, str) and name else "y")
    line_color = ax.plot(rows, mean, linewidth=1, label="forecast")[0].get_color()
    if seen is not None:
        ax.scatter(rows, seen, 5, "0.15", label="observed", zorder=3)
    # With few degrees of freedom an interval is vast, however short the trace.
    is_settled = rows >= n_rows // _WILD_PART
    is_steady = is_settled & (trace.dof[rows] >= _STEADY_DOF)
    heights = [mean[is_settled], lower[is_steady], upper[is_steady]]
    _fit_height(ax, np.concatenate(heights if seen is None else [*heights, seen]))
    band(ax, rows, lower, upper, color=line_color, label=f"{percent(level)} interval")
    legend_beside(ax, ax.get_legend_handles_labels()[0], None)
    return ax


def _fit_height(ax: Any, values: Floats) -> None:
    values = values[np.isfinite(values)]
    if (margin := 0.08 * np.ptp(values)) > _ROUNDING * np.abs(values).max():
        ax.set_ylim(values.min() - margin, values.max() + margin)
