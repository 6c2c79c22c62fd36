"""What the plots share. Each checks its arguments before it asks for axes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats, finite_array
from bayeslin._base.arrays import real_array
from bayeslin._base.errors import import_extra
from bayeslin._base.texts import printable
from bayeslin._columns.schema import Schema

MOST_NAMED_LINES = 10  # matplotlib's colours repeat after this many
MOST_POINTS = 5000  # more are slow to draw, and look no different
_LONGEST_NAME = 40  # a longer one would squeeze the axes


def axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    if ax is None:
        ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    elif not isinstance(ax, import_extra("matplotlib.axes", "plot").Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def literal(name: object) -> str:
    """Escape a column's name, so that matplotlib shows it as it is."""
    text = printable(str(name))
    text = text if len(text) <= _LONGEST_NAME else f"{text[:24]}…{text[-15:]}"
    # A legend leaves out a label that starts with an underscore.
    return (f" {text}" if text.startswith("_") else text).replace("$", r"\$")


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def target_name(schema: Schema) -> str:
    require_one_target(schema)
    return literal(schema.target_names[0]) if schema.target_names else "y"


def require_one_target(schema: Schema) -> None:
    if schema.n_targets > 1:
        raise ValueError(
            f"a plot shows one target, but this has {schema.n_targets}. Fit the one to show alone, "
            "which gives the same answer"
        )


def observations(y: object, n_rows: int, name: str = "y", *, allows_gaps: bool = False) -> Floats:
    values = real_array(y, name).astype(np.float64) if allows_gaps else finite_array(y, name)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{name} must have shape ({n_rows},), not {values.shape}")
    return values.ravel()


def largest(sizes: Floats, count: int) -> NDArray[np.intp]:
    """Return the places of the `count` largest, in rising order of place."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def units(deviation: Floats | None, count: int, *, standardize: bool) -> Floats:
    """Return the factor that each coefficient is multiplied by before it is drawn."""
    if not standardize:
        return np.ones(count)
    if deviation is None:
        raise ValueError(
            "standardize needs the spread of each feature, which this result does not keep. LMS "
            "has none, and nor has a result that an earlier release made"
        )
    return deviation


def effect_label(standardize: bool) -> str:
    return "effect of one standard deviation" if standardize else "coefficient"


def legend_beside(ax: Any, lines: Iterable[Any], title: str | None) -> None:
    ax.legend(
        handles=list(lines), title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )


def band(ax: Any, x: Any, lower: Floats, upper: Floats, **style: Any) -> None:
    """Shade an interval. Call it last: where it has no ends, it fills the height in view."""
    is_bounded = np.isfinite(lower) & np.isfinite(upper)
    ax.fill_between(x, lower, upper, where=is_bounded, alpha=0.25, linewidth=0, **style)
    if (has_no_bound := np.isinf(lower) | np.isinf(upper)).any():
        style |= {"label": "no bound", "transform": ax.get_xaxis_transform()}
        ax.set_ylim(ax.get_ylim())
        ax.fill_between(x, 0, 1, where=has_no_bound, alpha=0.1, **style)
