"""The curves and the surfaces that a formula has learned."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin._base.arguments import number
from bayeslin._base.errors import import_extra
from bayeslin._columns.schema import level_text, missing_column
from bayeslin._results.curves import Curve
from bayeslin._results.fit import Fit
from bayeslin.plot._drawing import MOST_NAMED_LINES, axes, band, literal, percent, target_name
from bayeslin.plot._posterior import one_line
from bayeslin.plot._smooths import Along, chosen_terms, rows_along, scale_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS, _POINTS_A_SIDE = 400, 60
_PANELS_ACROSS = 3
_PANEL_INCHES = 4.2, 3.2
_MOST_BANDS = 5  # more would hide one another
_MOST_IN_LEGEND, _LEGEND_ROWS = 30, 15


def curves(
    model: Any,
    term: str | None = None,
    *,
    level: float = 0.9,
    levels: Sequence[Any] | None = None,
    ax: Any = None,
) -> "list[Axes]":
    """Draw each spline with its band: the mean of y along it, with all else at its average.

    An offset is taken as zero, so counts are drawn for one unit of exposure. Where ``by`` is a
    number, the curve is that number's slope.

    Parameters
    ----------
    model : estimator, Posterior or OnlineRegression
        One whose formula has an ``s``.
    term : str, optional
        One spline, such as ``"s(age)"``. By default, all of them.
    level : float
        The probability of each band.
    levels : list, optional
        For a curve by level, the levels to draw. More than five are drawn without bands.
    ax : Axes, or one for each spline, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    list of Axes, with one for each spline

    Examples
    --------
    >>> import pandas as pd
    >>> x = np.linspace(0, 6, 50)
    >>> rows = pd.DataFrame({"x": x, "y": np.sin(x) + 0.1 * np.cos(100 * x)})
    >>> (ax,) = bl.plot.curves(bl.fit("y ~ s(x)", rows))
    >>> ax.get_xlabel()
    'x'
    """
    fit = one_line(model)
    number(level, "level", above=0, below=1)
    terms = chosen_terms(fit.schema.features, term, 1)
    shown = [_of_levels(siblings, levels) for siblings in terms]
    panels = _panels(ax, len(terms), "spline")
    return [_draw_curves(fit, *each, level) for each in zip(terms, shown, panels, strict=True)]


def _of_levels(siblings: list[Curve], levels: Sequence[Any] | None) -> dict[str, Curve]:
    """Return the curves to draw, by their labels."""
    if not (factors := siblings[0].term.factors):
        return {"": siblings[0]}
    known = dict(zip(factors[0].levels, siblings, strict=True))
    wanted = list(known) if levels is None else list(map(level_text, np.ravel(levels).tolist()))
    for name in wanted:
        if name not in known:
            raise missing_column(name, list(known), factors[0].node.name, kind="level")
    return {name: known[name] for name in wanted}


def _draw_curves(
    fit: Fit, siblings: list[Curve], shown: dict[str, Curve], ax: Any, level: float
) -> Any:
    term = siblings[0].term
    along = Along.of(term, 0, fit.schema.features, _POINTS)
    ylabel, to_scale = scale_of(fit, term, target_name(fit.schema))
    ax, bands = axes(ax, along.name, ylabel), []
    shades = import_extra("matplotlib", "plot").colormaps["turbo"].resampled(len(shown))
    for j, (name, curve) in enumerate(shown.items()):
        found = fit.infer_sums(rows_along(fit, curve, siblings, [along.x]), 0, level)
        style = {"color": shades(j), "linewidth": 1} if len(shown) > MOST_NAMED_LINES else {}
        (line,) = ax.plot(along.shown, to_scale(found.estimate), label=literal(name), **style)
        bands.append((to_scale(found.lower), to_scale(found.upper), line.get_color()))
    title = literal(term.name)
    if len(shown) <= _MOST_BANDS:
        title += f", with {percent(level)} band"
        for lower, upper, colour in bands:
            band(ax, along.shown, lower, upper, color=colour)
    ax.set_title(title, fontsize="medium")
    along.set_ticks(ax.xaxis)
    if term.factors:
        _legend(ax, ax.lines[-len(shown) :], literal(term.factors[0].node.name))
    return ax


def _legend(ax: Any, lines: Sequence[Any], title: str) -> None:
    """Name the lines. Of very many it names an even spread, since their colours are in order."""
    if len(lines) <= _MOST_BANDS:
        ax.legend(handles=list(lines), title=title, fontsize="small")
        return
    named = lines[:: math.ceil(len(lines) / _MOST_IN_LEGEND)]
    ax.legend(
        handles=list(named),
        title=title if len(named) == len(lines) else f"{title} ({len(named)} of {len(lines)})",
        fontsize="x-small",
        ncols=math.ceil(len(named) / _LEGEND_ROWS),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )


def surfaces(
    model: Any, term: str | None = None, *, levels: Sequence[Any] | None = None, ax: Any = None
) -> "list[Axes]":
    """Draw each surface as a map: the mean of y across it, with all else at its average.

    Parameters
    ----------
    model : estimator, Posterior or OnlineRegression
        One whose formula has a ``te``.
    term : str, optional
        One surface, such as ``"te(x, z)"``. By default, all of them.
    levels : list, optional
        For a surface by level, the levels to draw. Each gets its own Axes.
    ax : Axes, or one for each surface, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    list of Axes, with one for each surface

    Examples
    --------
    >>> import pandas as pd
    >>> x, z, noise = np.random.default_rng(0).random((3, 500))
    >>> rows = pd.DataFrame({"x": x, "z": z, "y": np.sin(6 * x * z) + 0.1 * noise})
    >>> (ax,) = bl.plot.surfaces(bl.fit("y ~ te(x, z)", rows))
    >>> ax.get_ylabel()
    'z'
    """
    fit = one_line(model)
    terms = chosen_terms(fit.schema.features, term, 2)
    shown = [(curve, each) for each in terms for curve in _of_levels(each, levels).values()]
    panels = _panels(ax, len(shown), "surface")
    return [_draw_surface(fit, *each, panel) for each, panel in zip(shown, panels, strict=True)]


def _draw_surface(fit: Fit, curve: Curve, siblings: list[Curve], ax: Any) -> Any:
    across, up = (Along.of(curve.term, j, fit.schema.features, _POINTS_A_SIDE) for j in range(2))
    label, to_scale = scale_of(fit, curve.term, target_name(fit.schema))
    rows = rows_along(fit, curve, siblings, [each.ravel() for each in np.meshgrid(across.x, up.x)])
    values = to_scale(rows @ fit.dense.posteriors[0].mean()).reshape(len(up.x), len(across.x))
    ax = axes(ax, across.name, up.name)
    ax.figure.colorbar(ax.contourf(across.shown, up.shown, values, levels=14), ax=ax, label=label)
    ax.set_title(literal(curve.name), fontsize="medium")
    across.set_ticks(ax.xaxis)
    up.set_ticks(ax.yaxis)
    return ax


def _panels(ax: Any, count: int, kind: str) -> list[Any]:
    if ax is not None:
        if len(given := list(np.ravel(ax))) != count:
            raise ValueError(f"ax must have {count} Axes, one for each {kind}. Or name one as term")
        return given
    if count == 1:
        return [None]
    down = math.ceil(count / _PANELS_ACROSS)
    across, (width, height) = math.ceil(count / down), _PANEL_INCHES
    pyplot = import_extra("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(across * width, down * height), layout="constrained")
    return [figure.add_subplot(down, across, j + 1) for j in range(count)]
