"""The curves that a formula's splines have learned."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayeslin._base.arguments import Floats, number
from bayeslin._base.errors import import_extra
from bayeslin._columns.formula.design import Term
from bayeslin._columns.formula.nodes import COLUMN
from bayeslin._columns.formula.smooths.spline import SplineBasis
from bayeslin._columns.schema import DATE, FeatureSet, missing_column
from bayeslin._results.curves import Curve, curves_of
from bayeslin._results.intervals import interval
from bayeslin.plot._drawing import MOST_NAMED_LINES, axes, band, literal, percent, target_name
from bayeslin.plot._posterior import one_line

_POINTS = 300
_PANELS_ACROSS = 3
_PANEL_INCHES = 4.2, 3.2
_MILLISECONDS_A_DAY = 86_400_000


def curves(model: Any, term: str | None = None, *, level: float = 0.9, ax: Any = None) -> Any:
    """Draw each spline with its band: the mean of y along it, with all else at its average.

    An offset is taken as zero, so counts are drawn for one unit of exposure.
    Ticks mark the knots, which lie where the rows do.

    Parameters
    ----------
    model : estimator, Posterior or OnlineRegression
        One whose formula has an ``s``.
    term : str, optional
        One spline, such as ``"s(age)"``. By default, all of them.
    level : float
        The probability of each band.
    ax : Axes, or one for each spline, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes, or for several splines a list of them

    Examples
    --------
    >>> import pandas as pd
    >>> x = np.linspace(0, 6, 50)
    >>> rows = pd.DataFrame({"x": x, "y": np.sin(x) + 0.1 * np.cos(100 * x)})
    >>> bl.plot.curves(bl.fit("y ~ s(x)", rows)).get_xlabel()
    'x'
    """
    fit = one_line(model)
    features, ylabel = fit.schema.features, target_name(fit.schema)
    number(level, "level", above=0, below=1)
    by_term: dict[str, list[Curve]] = {}
    for curve in curves_of(features):
        by_term.setdefault(curve.term.name, []).append(curve)
    if not by_term:
        raise ValueError("the model has no spline. Fit a formula that has one, such as y ~ s(x)")
    if term is not None and term not in by_term:
        raise missing_column(term, list(by_term), "the model", kind="spline")
    names = list(by_term) if term is None else [term]
    panels, part = _panels(ax, len(names)), fit.dense.posteriors[0]
    centre = fit.typical().shares[: features.width]
    for j, name in enumerate(names):
        first = by_term[name][0].term
        panel = panels[j] = axes(panels[j], literal(first.numbers[0].name), ylabel)
        x, knots, shown = _grid(first, features)
        bands = []
        for place, curve in enumerate(by_term[name]):
            rows = _rows(curve, by_term[name], features, centre, x)
            if part.has_intercept:
                rows = np.column_stack([np.ones(len(x)), rows])
            mean, std = part.contrasts(rows).T
            ends: Sequence[Floats] = interval(mean, std, fit.dense.contrast_dofs(rows), level)
            if not fit.is_gaussian:
                mean, *ends = map(fit.likelihood.means, (mean, *ends))
            label = literal(first.factors[0].levels[place]) if first.factors else None
            (line,) = panel.plot(shown(x), mean, label=label)
            bands.append((ends, line.get_color()))
        for ends, colour in bands:
            band(panel, shown(x), ends[0], ends[1], color=colour)
        where = panel.get_xaxis_transform()
        panel.plot(shown(knots), np.zeros(len(knots)), "|", color="0.4", ms=10, transform=where)
        panel.set_title(f"{literal(name)}, with {percent(level)} band", fontsize="medium")
        if first.factors and first.cells <= MOST_NAMED_LINES:
            panel.legend(title=literal(first.factors[0].node.name), fontsize="small")
    return panels[0] if len(names) == 1 else panels


def _panels(ax: Any, count: int) -> list[Any]:
    if ax is not None:
        if len(given := list(np.ravel(ax))) != count:
            raise ValueError(f"ax must have {count} Axes, one for each spline. Or name one as term")
        return given
    if count == 1:
        return [None]
    down = math.ceil(count / _PANELS_ACROSS)
    across, (width, height) = math.ceil(count / down), _PANEL_INCHES
    pyplot = import_extra("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(across * width, down * height), layout="constrained")
    return [figure.add_subplot(down, across, j + 1) for j in range(count)]


def _grid(term: Term, features: FeatureSet) -> tuple[Floats, Floats, Callable[[Floats], Any]]:
    """Return where to draw, the knots, and a function that puts both in the axis's units."""
    assert isinstance(term.basis, SplineBasis)
    assert features.design
    knots, node, period = term.basis.knots, term.numbers[0], term.basis.period
    ends = (0, period) if period else knots[[0, -1]]
    knots = knots % period if period else knots
    x = np.union1d(np.linspace(ends[0], ends[1], _POINTS), knots)
    if node.kind == COLUMN and features.design.kinds[node.value] == DATE and not period:
        return x, knots, lambda days: np.round(days * _MILLISECONDS_A_DAY).astype("datetime64[ms]")
    return x, knots, np.asarray


def _rows(
    curve: Curve, siblings: list[Curve], features: FeatureSet, centre: Floats, x: Floats
) -> Floats:
    """Return copies of the mean row that move along this curve, and have its factor's level."""
    rows = np.tile(centre, (len(x), 1))
    for other in siblings:
        rows[:, other.block] = 0
    rows[:, curve.features] = curve.basis(x)
    for factor in curve.term.factors:
        chosen = factor.levels[[other.name for other in siblings].index(curve.name)]
        column = features.columns[place := features.terms.index(factor.node.name)]
        first = features.starts[place]
        rows[:, first : first + column.width] = [level == chosen for _, level in column.keys]
    return rows
