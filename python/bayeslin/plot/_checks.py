"""Whether the intervals hold, and what the residuals look like."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, choice, number
from bayeslin._columns.labels import paired
from bayeslin._columns.schema import NUMBER, missing_column
from bayeslin._columns.tables import by_labels
from bayeslin._columns.targets import targets_for
from bayeslin._columns.values import Mask
from bayeslin._models.diagnosis.residuals import residuals_of, roles_for
from bayeslin._models.online.conformal import ConformalTrace
from bayeslin._results.coverage import by_tenth
from bayeslin._results.family import BINOMIAL
from bayeslin._results.fit import RoleArguments
from bayeslin._results.intervals import two_sided_p
from bayeslin._results.questions import fit_of
from bayeslin._results.trace import Trace
from bayeslin.plot._drawing import (
    MOST_POINTS,
    axes,
    literal,
    observations,
    percent,
    require_one_target,
    target_name,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GAUSSIAN_DOF = 1e15  # as good as infinite, which old scipy does not take
_ASKED_LEVELS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]
_NOTHING = "there is nothing to draw: no row has a prediction with a bound"
_MOST_RANGES = 20
_ROWS_IN_RANGE = 25


def calibration(
    model: Any,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    by: str = "level",
    level: float = 0.9,
    groups: Any = None,
    noise_scale: ArrayLike | None = None,
    offset: Any = None,
    trials: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw how often intervals hold y: against their level, or in each tenth of the predictions.

    Below the dashed line, they are too narrow. Predictions that have no bound are left out.

    Parameters
    ----------
    model : an estimator that has intervals, Posterior, OnlineRegression, ActiveLearner or a trace
        Whose intervals to test.
    X : array or frame of shape (n, d)
        Rows that the model was not fitted on. A trace has its own: ``calibration(trace, y=y)``.
    y : array of shape (n,)
        The true values. A model with a formula finds them in X.
    by : "level" or "tenth"
        Intervals that are right on average can be wrong in every tenth.
    level : float
        The probability of the intervals, with ``by="tenth"``. A `ConformalTrace` has only its own
        level, and only tenths.
    groups, noise_scale, offset, trials : optional
        For a model whose intervals need them. Absorbed factors that X lacks are given as groups.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> X, y = X[:, :2], X.sum(axis=1)
    >>> model = bl.BayesianRegression().fit(X[:1000], y[:1000])
    >>> bl.plot.calibration(model, X[1000:], y[1000:], by="tenth").figure.savefig("tenths.png")
    """
    level = number(level, "level", above=0, below=1)
    if isinstance(model, Trace | ConformalTrace):
        if X is not None or y is None:
            raise TypeError("a trace takes y alone: call calibration(trace, y=y)")
        rows = _rows_of_trace(model, y)
    else:
        given = {"groups": groups, "noise_scale": noise_scale, "offset": offset, "trials": trials}
        rows = _rows_of_model(model, X, y, given)
    if choice(by, "by", ("level", "tenth")) == "tenth" or rows.only_level:
        level = rows.only_level or level
        means, is_inside = _hits(rows, level)
        ax = axes(ax, "tenth of the predictions", f"share inside the {percent(level)} interval")
        label = f"{is_inside.mean():.1%} of {len(means):,} rows"
        ax.plot(np.arange(1, 11), by_tenth(means, is_inside), "o-", label=label)
        ax.axhline(level, linestyle="--", color="0.6", linewidth=1, zorder=0)
        ax.set_xticks(np.arange(1, 11))
        ax.legend()
        return ax

    if rows.distribution is None:
        hits = [_hits(rows, asked, needs_bounds=False)[1] for asked in _ASKED_LEVELS]
        levels, covered, count = np.array(_ASKED_LEVELS), np.mean(hits, axis=1), len(hits[0])
    else:
        needed, levels = _needed_levels(rows.y, *rows.distribution()), np.linspace(0, 1, 101)
        covered, count = np.searchsorted(needed, levels, side="right") / len(needed), len(needed)
    ax = axes(ax, "level of the interval", "share of rows inside it")
    ax.plot(levels, covered, label=f"{count:,} rows")
    ax.plot([0, 1], [0, 1], "--", color="0.6", linewidth=1, zorder=0)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    ax.legend(loc="upper left")
    return ax


class _Rows(NamedTuple):
    """True values, and the forecasts of them."""

    y: Floats
    forecast: Callable[[float], Sequence[Floats]]  # from a level to the means and both ends
    distribution: Callable[[], Sequence[Floats]] | None  # the means, stds and dofs, if it has any
    only_level: float | None = None


def _rows_of_trace(trace: Trace | ConformalTrace, y: object) -> _Rows:
    plain = trace.trace if isinstance(trace, ConformalTrace) else trace
    truth = observations(plain._paired(y), len(trace.mean), allows_gaps=True)
    if isinstance(trace, ConformalTrace):
        ends = trace.lower, trace.upper
        return _Rows(truth, lambda _: (trace.mean, *ends), None, trace.level)
    distribution = plain.mean, plain.std, plain.dof
    return _Rows(truth, lambda level: (plain.mean, *plain.interval(level)), lambda: distribution)


def _rows_of_model(model: object, X: object, y: object, given: RoleArguments) -> _Rows:
    if not (fit := fit_of(model)).has_intervals:
        raise TypeError(
            f"model must have intervals, and {type(model).__name__} has none. Wrap it in "
            "Conformal, or use BayesianRegression or LeastSquares"
        )
    require_one_target(fit.schema)
    if X is None or (y is None and not fit.schema.features.design):
        raise TypeError("a model needs both X and y: call calibration(model, X, y)")
    roles = roles_for(fit, X, given)
    if fit.likelihood.name == BINOMIAL and roles["trials"] is None:
        raise ValueError("a yes or a no has no interval to fall in. Use plot.reliability")
    query = fit.read(X, roles, "the model")
    y, n_rows = (
        paired(X, targets_for(X, y, fit.schema.features), "y"),
        query.chunk.n_rows + query.chunk.n_dropped,
    )

    def forecast(level: float) -> list[Floats]:
        found = fit.forecast(X, level, True, roles, "the model")
        return [np.ravel(part) for part in (found.mean, found.lower, found.upper)]

    def distribution() -> list[Floats]:
        return [part.ravel() for part in np.broadcast_arrays(*fit.predictive(query, True))]

    truth = observations(y, n_rows, allows_gaps=fit.rules.drops)
    return _Rows(truth, forecast, distribution if fit.has_stds and fit.is_gaussian else None)


def _hits(rows: _Rows, level: float, *, needs_bounds: bool = True) -> tuple[Floats, Mask]:
    """Return the means, and whether each y is inside its interval."""
    y, (means, lower, upper) = rows.y, rows.forecast(level)
    kept = ~np.isnan(means + y) & (np.isfinite(lower) | np.isfinite(upper) | (not needs_bounds))
    if not kept.any():
        raise ValueError(_NOTHING)
    return means[kept], ((lower <= y) & (y <= upper))[kept]


def _needed_levels(y: Floats, mean: Floats, std: Floats, dof: Floats) -> Floats:
    """Return, in order, the level of the narrowest interval that holds each y."""
    if not (kept := np.isfinite(std + y) & (dof > 0)).any():
        raise ValueError(_NOTHING)
    tails = two_sided_p((y - mean)[kept], std[kept], np.minimum(dof[kept], _GAUSSIAN_DOF))
    return np.sort(1 - tails)


def residuals(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    along: str | None = None,
    level: float = 0.9,
    groups: Any = None,
    noise_scale: ArrayLike | None = None,
    offset: Any = None,
    trials: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the residuals, with where they lie and where the model's intervals say that they do.

    In ranges of equal count, solid lines show their median and the quantiles of ``level``, and a
    band shows the model's interval. A bent median is a mean that is no line. Quantiles that leave
    the band are intervals that fail there. Of more than 5,000 rows, an evenly spaced sample is
    shown as points.

    Parameters
    ----------
    model, X, y, level, groups, noise_scale, offset, trials
        As in `diagnose`.
    along : str, optional
        A coefficient's name, a column of numbers that a formula uses, or ``"row"`` for the order of
        the rows. By default, the prediction.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(1, 10, size=(1000, 1))
    >>> y = x[:, 0] * (1 + 0.1 * rng.normal(size=1000))
    >>> bl.plot.residuals(bl.LeastSquares().fit(x, y), x, y).figure.savefig("residuals.png")
    """
    level = number(level, "level", above=0, below=1)
    given = {"groups": groups, "noise_scale": noise_scale, "offset": offset, "trials": trials}
    found = residuals_of(fit_of(model), X, y, given, level)
    if not (n_rows := len(found.values)):
        raise ValueError("there is nothing to draw: there are no rows")
    names, target = found.chunk.schema.features.coef_names, target_name(found.chunk.schema)
    inputs = [column.name for column in found.chunk.schema.features.inputs if column.kind == NUMBER]
    if along is None:
        x = found.means
    elif along in names:
        picks = np.equal(np.arange(len(names)), names.index(along)).astype(np.float64)
        x = _core.predict_linear(found.chunk.x, picks[:, np.newaxis], np.zeros(1))[:, 0]
    elif along in inputs:
        frame = by_labels(found.chunk.table, inputs, "X")
        x = frame.column(frame.names.index(along)).array.astype(np.float64)
    elif along == "row":
        x = found.row_numbers.astype(np.float64)
    else:
        raise missing_column(along, [*dict.fromkeys(inputs + names)], "the model")
    count = min(max(n_rows // _ROWS_IN_RANGE, 1), _MOST_RANGES)
    edges = np.unique(np.quantile(x, np.arange(1, count) / count, method="lower"))
    places = np.searchsorted(edges, x)
    ranges = [places == place for place in np.unique(places)]
    centres, tail = [np.median(x[rows]) for rows in ranges], (1 - level) / 2
    low, middle, high = np.transpose(
        [np.quantile(found.values[rows], [tail, 0.5, 1 - tail]) for rows in ranges]
    )

    ax = axes(ax, f"predicted {target}" if along is None else literal(along), "residual")
    step = -(-n_rows // MOST_POINTS)
    label = "residuals" if step == 1 else f"residuals (1 in {step:,})"
    ax.scatter(x[::step], found.values[::step], 4, "0.65", linewidths=0, label=label, zorder=0.5)
    ax.axhline(0, color="0.4", linewidth=0.8)
    color = ax.plot(centres, middle, label="median")[0].get_color()
    ax.plot(centres, low, centres, high, color=color, linewidth=0.9)[0].set_label(
        f"middle {percent(level)}"
    )
    if found.lower is not None and found.upper is not None:
        ends = (
            [np.median((end - found.means)[rows]) for rows in ranges]
            for end in (found.lower, found.upper)
        )
        ax.fill_between(
            centres,
            *ends,
            color="C1",
            alpha=0.25,
            linewidth=0,
            label=f"the model's {percent(level)} interval",
        )
    ax.legend()
    return ax
