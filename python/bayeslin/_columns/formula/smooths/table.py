"""The name by which a formula calls each kind of smooth term."""

from collections.abc import Mapping

from bayeslin._columns.formula.smooths.protocol import Smooth
from bayeslin._columns.formula.smooths.spline import Spline
from bayeslin._columns.formula.smooths.surface import Surface

SMOOTHS: Mapping[str, type[Smooth]] = {"s": Spline, "te": Surface}
