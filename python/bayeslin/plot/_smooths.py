"""What the plots of curves and of surfaces share: their axes, and the rows along them."""

import calendar
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._base.errors import import_extra
from bayeslin._columns.formula.design import Term
from bayeslin._columns.formula.nodes import COLUMN
from bayeslin._columns.schema import DATE, FeatureSet, missing_column
from bayeslin._results.curves import Curve, curves_of
from bayeslin._results.fit import Fit
from bayeslin.plot._drawing import literal

_MILLISECONDS_A_DAY = 86_400_000
_FIRST_MONDAY = 4  # in days since 1970
_MONTH_STARTS = (
    np.arange("1970-01", "1971-01", dtype="datetime64[M]").astype("datetime64[D]").astype(int)
)


class Along(NamedTuple):
    """Points along one variable of a smooth term."""

    name: str
    x: Floats
    is_date: bool
    period: float

    @classmethod
    def of(cls, term: Term, variable: int, features: FeatureSet, count: int) -> "Along":
        assert term.basis
        assert term.smooth
        assert features.design
        node, period = term.numbers[variable], term.smooth.value.periods[variable]
        is_date = node.kind == COLUMN and features.design.kinds[node.value] == DATE
        start = _FIRST_MONDAY if is_date and period == 7 else 0
        first, last = (start, start + period) if period else term.basis.knots[variable][[0, -1]]
        return cls(literal(node.name), np.linspace(first, last, count), is_date, period)

    @property
    def shown(self) -> Any:
        if self.is_date and not self.period:
            return np.round(self.x * _MILLISECONDS_A_DAY).astype("datetime64[ms]")
        return self.x

    def set_ticks(self, axis: Any) -> None:
        """Give dates ticks that do not collide, and a day, a week or a year its own words."""
        if not self.is_date:
            return
        if not self.period:
            dates = import_extra("matplotlib.dates", "plot")
            axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif self.period == 1:
            axis.set_ticks(np.linspace(0, 1, 5), [f"{hour:02}:00" for hour in range(0, 25, 6)])
        elif self.period == 7:
            axis.set_ticks(_FIRST_MONDAY + np.arange(7), list(calendar.day_abbr))
        elif 365 <= self.period <= 366:
            axis.set_ticks(_MONTH_STARTS[::2], calendar.month_abbr[1::2])


def chosen_terms(features: FeatureSet, term: str | None, n_variables: int) -> list[list[Curve]]:
    """Return the curves of the smooth term that is named, or of each that has so many variables."""
    kind, example = ("spline", "s(x)") if n_variables == 1 else ("surface", "te(x, z)")
    by_term: dict[str, list[Curve]] = {}
    for curve in curves_of(features):
        if curve.term.smooth and len(curve.term.smooth.variables) == n_variables:
            by_term.setdefault(curve.term.name, []).append(curve)
    if not by_term:
        raise ValueError(
            f"the model has no {kind}. Fit a formula that has one, such as y ~ {example}"
        )
    if term is not None and term not in by_term:
        raise missing_column(term, list(by_term), "the model", kind=kind)
    return list(by_term.values()) if term is None else [by_term[term]]


def rows_along(
    fit: Fit, curve: Curve, siblings: Sequence[Curve], points: Sequence[Floats]
) -> Floats:
    """Return weights on the parameters: the mean row, moved along a curve and at its level.

    For a curve that multiplies a number, they give that number's slope.
    """
    features, term = fit.schema.features, curve.term
    starts = dict(zip(features.terms, features.starts, strict=True))
    centre = np.append(1.0, fit.typical().shares[: features.width])
    rows = np.tile(centre * (not term.multiplier), (len(points[0]), 1))
    of_features = rows[:, 1:]
    for other in siblings:
        of_features[:, other.block] = 0
    of_features[:, curve.features] = curve.basis(points)
    if term.multiplier and term.multiplier.name in starts:
        of_features[:, starts[term.multiplier.name]] = 1
    for node, x in zip(term.numbers, points, strict=False):
        if len(points) > 1 and not term.multiplier:  # a surface's main effects may stand apart
            if node.name in starts:
                of_features[:, starts[node.name]] = x
            for other in curves_of(features):
                if other.term.members == (node,):
                    of_features[:, other.features] = other.basis([x])
    for factor in term.factors:
        chosen = factor.levels[[other.name for other in siblings].index(curve.name)]
        column = features.columns[features.terms.index(factor.node.name)]
        span = starts[column.name] + np.arange(column.width)
        of_features[:, span] = [level == chosen for _, level in column.keys]
    return rows[:, 1 - fit.estimate.has_intercept :]


def scale_of(fit: Fit, term: Term, target: str) -> tuple[str, Callable[[Floats], Floats]]:
    """Return the label of a smooth term's values, and a function that takes η to them."""
    if term.multiplier:
        of = target if fit.is_gaussian else f"{fit.likelihood.link}({target})"
        return f"slope of {of} in {literal(term.multiplier.name)}", np.asarray
    return target, np.asarray if fit.is_gaussian else fit.likelihood.means
