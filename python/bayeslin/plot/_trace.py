"""A stream over time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin._base.arguments import Floats, choice, finite_array, flag
from bayeslin._columns.schema import DATE, missing_column
from bayeslin._columns.series import column_of
from bayeslin._models.online.conformal import ConformalTrace
from bayeslin._results.intervals import interval
from bayeslin._results.trace import Trace
from bayeslin.plot._drawing import (
    MOST_NAMED_LINES,
    axes,
    band,
    effect_label,
    largest,
    legend_beside,
    literal,
    observations,
    percent,
    units,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 1000  # about one a pixel
_MOST_FORECASTS = 1000  # more would merge into a smear
_SPANS = 120
_WILD_PART = 50  # the first fiftieth of the rows does not set the height
_STEADY_DOF = 3  # with fewer, a t has no variance
_ROUNDING = 1e-12  # a smaller relative range is a flat line, which matplotlib scales itself


def trace(
    trace: Trace | ConformalTrace,
    y: ArrayLike | None = None,
    *,
    show: str | None = None,
    coef_names: Sequence[str] | None = None,
    level: float = 0.9,
    time: ArrayLike | None = None,
    between: tuple[Any, Any] | None = None,
    standardize: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a stream's coefficients, or its forecasts, row by row.

    No peak is lost from a long trace. Over 1,000 forecasts are drawn as their range and mean in
    each of 120 spans. The vertical range ignores the first 2% of the rows, where estimates are
    wild.

    Parameters
    ----------
    trace : Trace or ConformalTrace
        From a stream's ``run``. The forecasts of `OnlineConformal` have its own ends and level.
    y : array of shape (n,), optional
        What was observed, to show with the forecasts.
    show : "coefficients" or "forecasts", optional
        By default the coefficients, if the trace has them and y is not given.
    coef_names : list of str, optional
        Which of ``trace.coef_names`` to draw. By default, the ten that end with the largest
        standardised effect.
    level : float
        The probability of each interval.
    time : array of shape (n,), optional
        Each row's date or number, in order. By default the stream's times, or the dates that index
        y, or else the row's own number.
    between : (start, end), optional
        Draw only the rows from the one time to the other. None leaves an end open.
    standardize : bool
        Draw each coefficient times its feature's standard deviation.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> X, y = X[:, :2], X.sum(axis=1)
    >>> trace = bl.OnlineRegression(half_life=200).run(X, y, coefs=True)
    >>> bl.plot.trace(trace).get_ylabel(), bl.plot.trace(trace, y).get_ylabel()
    ('coefficient, with its 90% interval', 'y')
    """
    conformal = None
    if isinstance(trace, ConformalTrace):
        conformal, trace = trace, trace.trace
    if not isinstance(trace, Trace):
        raise TypeError(f"trace must come from OnlineRegression.run, not be {type(trace).__name__}")
    if len(trace.mean) == 0:
        raise ValueError("there is nothing to draw: the trace has no rows")
    if show is None:
        wants_coefs = coef_names is not None or (y is None and trace.coef is not None)
        show = "coefficients" if wants_coefs else "forecasts"
    view = _view(trace, y, time, between)
    if choice(show, "show", ("coefficients", "forecasts")) == "forecasts":
        return _forecasts(trace, y, level, conformal, view, ax)
    return _coefficients(trace, coef_names, level, flag(standardize, "standardize"), view, ax)


class _View(NamedTuple):
    rows: slice  # those to draw
    times: NDArray[Any]  # of each of them
    is_settled: NDArray[np.bool_]
    label: str


def _as_times(values: Any, name: str) -> NDArray[Any]:
    column = column_of(values, name)
    times = finite_array(column.array, name)
    if column.levels:
        raise TypeError(f"{name} must hold dates or numbers, not text")
    return np.round(times * 86_400e3).astype("M8[ms]") if column.kind == DATE else times


def _view(trace: Trace, y: Any, time: Any, between: Any) -> _View:
    n_rows = len(trace.mean)
    candidates = [trace._times, getattr(y, "index", None), trace._row_labels]
    dates = [
        each for each in candidates if getattr(getattr(each, "dtype", None), "kind", "") == "M"
    ]
    if time is None and dates and getattr(dates[0], "is_monotonic_increasing", True):
        time = dates[0]
    times = np.arange(n_rows) if time is None else _as_times(time, "time")
    if len(times) != n_rows or (times[1:] < times[:-1]).any():
        raise ValueError(f"time must have a value for each of the {n_rows:,} rows, in order")
    if between is not None and not (isinstance(between, tuple | list) and len(between) == 2):
        raise TypeError("between must be a pair, (start, end)")
    start, end = between or (None, None)
    rows = slice(
        0 if start is None else times.searchsorted(_bound(start, times), "left"),
        n_rows if end is None else times.searchsorted(_bound(end, times), "right"),
    )
    if rows.start >= rows.stop:
        raise ValueError(f"there is nothing to draw: the rows run from {times[0]} to {times[-1]}")
    is_settled = np.arange(rows.start, rows.stop) >= rows.stop // _WILD_PART
    name = getattr(time, "name", None)
    label = "row" if time is None else literal(name) if isinstance(name, str) and name else "time"
    return _View(rows, times[rows], is_settled, label)


def _bound(value: Any, times: NDArray[Any]) -> Any:
    bound = _as_times([np.datetime64(value) if isinstance(value, str) else value], "between")
    if (bound.dtype.kind == "M") != (are_dates := times.dtype.kind == "M"):
        raise TypeError(f"between must hold {'dates' if are_dates else 'numbers'}, as the times do")
    return bound[0]


def _axes(ax: Any, view: _View, note: str, ylabel: str) -> Any:
    ax = axes(ax, view.label + note, ylabel)
    if view.times.dtype.kind == "M":
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        ax.xaxis.set_major_locator(locator := AutoDateLocator())  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return ax


def _coefficients(
    trace: Trace, names: Sequence[str] | None, level: float, standardize: bool, view: _View, ax: Any
) -> "Axes":
    if trace.coef is None:
        raise ValueError("this trace has no coefficients: call run with coefs=True")
    coef, known, title = trace.coef[view.rows], trace.coef_names.tolist(), None
    deviation = trace._deviation
    scale = units(deviation, len(known), standardize=standardize)
    if names is None:
        effects = np.abs(coef[-1]) * (1 if deviation is None else deviation)
        shown = largest(effects, MOST_NAMED_LINES).tolist()
        if len(shown) < len(known):
            title = (
                f"{len(shown)} {'largest' if deviation is None else 'strongest'} of {len(known):,}"
            )
    else:
        names = [names] if isinstance(names, str) else list(names)
        if not names:
            raise ValueError("there is nothing to draw: coef_names is empty")
        if unknown := [name for name in names if name not in known]:
            raise missing_column(unknown[0], known, "the trace")
        shown = [known.index(name) for name in names]
    starts, bands = _starts(len(coef), _BINS), []
    # A row's estimate has the degrees of freedom of the next row's forecast.
    dof = np.append(trace.dof[1:], trace.dof[-1])[view.rows]
    label = effect_label(standardize)
    if trace.coef_std is not None:
        label += f", with its {percent(level)} interval"
        for j in shown:
            lower, upper = interval(coef[:, j], trace.coef_std[view.rows, j], dof, level)
            with np.errstate(invalid="ignore"):
                bands.append(scale[j] * _envelope(lower, upper, starts))

    ax, lines, heights = _axes(ax, view, "", label), [], []
    for j in shown:
        rows = _extremes(values := coef[:, j] * scale[j])
        lines += ax.plot(view.times[rows], values[rows], linewidth=1, label=literal(known[j]))
        heights.append(values[rows[view.is_settled[rows]]])
    # A band that dwarfs the lines is cut off, so that they stay in sight.
    heights += [np.median(ends[:, view.is_settled[starts]], axis=1) for ends in bands]
    _fit_height(ax, np.concatenate(heights))
    for line, ends in zip(lines, bands, strict=False):
        style = {"color": line.get_color(), "alpha": 0.15, "linewidth": 0}
        ax.fill_between(view.times[starts], *ends, where=np.isfinite(ends).all(axis=0), **style)
    legend_beside(ax, lines, title)
    return ax


def _starts(n_rows: int, most: int) -> NDArray[np.intp]:
    return np.arange(0, n_rows, -(-n_rows // most))


def _envelope(lower: Floats, upper: Floats, starts: NDArray[np.intp]) -> Floats:
    """Return the lowest and highest value from each start to the next. Gaps do not count."""
    return np.array([np.fmin.reduceat(lower, starts), np.fmax.reduceat(upper, starts)])


def _extremes(values: Floats) -> NDArray[np.intp]:
    """Pick the ends, and each bin's lowest and highest row. On a screen they make the same line."""
    size = -(-len(values) // _BINS)
    bins = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    starts = np.arange(len(bins)) * size
    rows = [[0, len(values) - 1], starts + bins.argmin(axis=1), starts + bins.argmax(axis=1)]
    return np.unique(np.concatenate(rows))


def _forecasts(
    trace: Trace, y: Any, level: float, conformal: ConformalTrace | None, view: _View, ax: Any
) -> "Axes":
    mean, dof, times = trace.mean[view.rows], trace.dof[view.rows], view.times
    if conformal:
        lower, upper, level = (
            conformal.lower[view.rows],
            conformal.upper[view.rows],
            conformal.level,
        )
    else:
        lower, upper = interval(mean, trace.std[view.rows], dof, level)
    y = trace._paired(y)
    seen = None if y is None else observations(y, len(trace.mean), allows_gaps=True)[view.rows]
    # With few degrees of freedom an interval is vast, however short the trace.
    is_steady = view.is_settled & (dof >= _STEADY_DOF)
    heights = [mean[view.is_settled], lower[is_steady], upper[is_steady]]

    name, label = getattr(y, "name", None), f"{percent(level)} interval"
    ylabel = literal(name) if isinstance(name, str) and name else "y"
    if len(mean) <= _MOST_FORECASTS:
        ax, style = _axes(ax, view, "", ylabel), {}
        line = ax.plot(times, mean, linewidth=1, label="forecast")[0]
        if seen is not None:
            ax.scatter(times, seen, 5, "0.15", label="observed", zorder=3)
    else:
        starts = _starts(len(mean), _SPANS)
        ax = _axes(ax, view, f" (each step spans {starts[1]:,} rows)", ylabel)
        spans = [*range(len(starts)), -1]  # the last step has an end too
        times, style = times[[*starts, -1]], {"step": "post"}
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(np.nan_to_num(mean), starts) / np.add.reduceat(
                ~np.isnan(mean), starts
            )
        line = ax.step(times, means[spans], where="post", linewidth=1, label="forecast: mean")[0]
        shading = {"color": line.get_color(), "alpha": 0.45, "linewidth": 0, **style}
        ax.fill_between(
            times, *_envelope(mean, mean, starts)[:, spans], label="forecast: range", **shading
        )
        if seen is not None:
            ends = _envelope(seen, seen, starts)[:, spans].T
            ax.step(times, ends, "0.15", where="post", linewidth=0.7)[0].set_label(
                "observed: range"
            )
        (lower, upper), label = _envelope(lower, upper, starts)[:, spans], f"{label}s: range"
    _fit_height(ax, np.concatenate(heights if seen is None else [*heights, seen]))
    band(ax, times, lower, upper, color=line.get_color(), label=label, **style)
    legend_beside(ax, ax.get_legend_handles_labels()[0], None)
    return ax


def _fit_height(ax: Any, values: Floats) -> None:
    values = values[np.isfinite(values)]
    if values.size and (margin := 0.08 * np.ptp(values)) > _ROUNDING * np.abs(values).max():
        ax.set_ylim(values.min() - margin, values.max() + margin)
