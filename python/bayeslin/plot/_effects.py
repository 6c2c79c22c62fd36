"""Average effects and marginal means, with their intervals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._base.errors import import_extra
from bayeslin._columns.schema import as_number, sorted_levels
from bayeslin._results.effects import Effects
from bayeslin.plot._drawing import MOST_NAMED_LINES, axes, literal, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS, _MOST_NUMBERS = 25, 12
_CHARACTERS_ACROSS = 60  # more labels than fit in so many are slanted


def effects(result: Effects, *, ax: "Axes | None" = None) -> "Axes":
    """Draw what ``effects`` or ``means`` has found, with its intervals.

    The baseline is a hollow point at zero, and levels that are numbers lie along a number line. So
    the effects of the time since an event are an event study's picture.

    Parameters
    ----------
    result : Effects
        From a model's ``effects`` or ``means``. An interval with no ends is dotted.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> rows = {"arm": ["A", "A", "A", "B", "B", "B"]}
    >>> model = bl.LeastSquares().fit(rows, [9.0, 10.0, 11.0, 11.0, 12.0, 13.0])
    >>> bl.plot.effects(model.effects("arm", rows)).get_xlabel()
    'arm'
    """
    if not isinstance(result, Effects):
        raise TypeError(
            f"pass the result of a model's effects or means, not {type(result).__name__}"
        )
    if result.estimate.size != len(result.names):
        raise ValueError("a plot shows one target. Fit the one to show alone")
    layout = result.layout
    segments = [", ".join(map(str, each)) for each in layout.segments]
    table = np.reshape([result.estimate, result.lower, result.upper], (3, len(segments), -1))
    xlabel, labels, series = layout.variable, list(layout.levels or [""]), segments
    has_baseline = layout.baseline is not None
    if layout.by and len(labels) == 1:  # one effect in each segment, so those go along the axis
        xlabel, labels, series, has_baseline = ", ".join(layout.by), segments, [""], False
        table = table.swapaxes(1, 2)
    if len(series) > MOST_NAMED_LINES:
        raise ValueError(f"a plot tells {MOST_NAMED_LINES} segments apart, not {len(series)}")
    labels = [str(layout.baseline), *labels] if has_baseline else labels
    ax = axes(ax, literal(xlabel), _quantity(result, is_named=xlabel != layout.variable))
    x = _places(ax, labels)
    step = np.diff(np.sort(x)).min(initial=np.ptp(x) or 1) * 0.4 / len(series)
    for k, name in enumerate(series):
        _points(ax, x[has_baseline:] + (k - (len(series) - 1) / 2) * step, table[:, k], name)
    if has_baseline:
        ax.plot(x[0], 0, "o", color="0.3", markerfacecolor="white", label="baseline")
    if not result.is_of_means:
        ax.axhline(0, color="0.7", linewidth=0.8, zorder=0)
    if layout.is_relative:
        ax.yaxis.set_major_formatter(import_extra("matplotlib.ticker", "plot").PercentFormatter(1))
    if has_baseline or len(series) > 1:
        ax.legend(title=literal(", ".join(layout.by)), fontsize="small")
    return ax


def _quantity(result: Effects, *, is_named: bool) -> str:
    what = "relative effect" if result.layout.is_relative else "effect"
    what += f" of {literal(result.names[0])} on" if is_named else " on"
    what = "mean of" if result.is_of_means else what
    return f"{what} {literal(result.target)}, with {percent(result.level)} interval"


def _places(ax: Any, labels: Sequence[str]) -> Floats:
    """Return where each label goes, and put the ticks there."""
    numbers = list(map(as_number, labels))
    is_numeric = len(labels) > 2 and None not in numbers
    x = np.array(numbers if is_numeric else range(len(labels)), dtype=float)
    if (
        not is_numeric
        and list(labels[1:]) == list(sorted_levels(labels[1:]))
        and labels[0][:1].isdigit()
    ):
        x = np.argsort(np.argsort(labels)).astype(float)  # dates, with the baseline among them
    if not is_numeric:
        ax.set_xlim(-0.5, len(labels) - 0.5)
    if not is_numeric or len(labels) <= _MOST_NUMBERS:
        shown = np.argsort(x)[:: -(-len(labels) // _MOST_TICKS)]
        texts = [literal(labels[j]) for j in shown]
        is_crowded = len(texts) * max(map(len, texts)) > _CHARACTERS_ACROSS
        ax.set_xticks(x[shown], texts, **({"rotation": 45, "ha": "right"} if is_crowded else {}))
    return x


def _points(ax: Any, x: Floats, table: Floats, name: str) -> None:
    estimate, lower, upper = table
    (points,) = ax.plot(x, estimate, "o", markersize=5, label=literal(name) or None)
    has_ends = np.isfinite(lower) & np.isfinite(upper)
    ax.vlines(x[has_ends], lower[has_ends], upper[has_ends], points.get_color())
    for place in x[np.isinf(lower) | np.isinf(upper)]:
        ax.axvline(place, color=points.get_color(), linestyle=":")
