"""The curves of a formula's splines: which coefficients make each, and how free it was to bend."""

from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.formula.design import Term
from bayeslin._columns.schema import FeatureSet


class Curve(NamedTuple):
    name: str
    term: Term
    block: range  # the features of its basis
    line: int | None  # the feature that is its straight line, if that is a term of its own

    @property
    def bends(self) -> range:
        """The features that have roughness."""
        return self.block[self.term.has_line :]

    @property
    def features(self) -> list[int]:
        return [*self.block] + ([] if self.line is None else [self.line])

    def basis(self, x: Floats) -> Floats:
        """Evaluate the curve's features at x, in the order of `features`."""
        basis = _core.Rows("x", len(x), [(x, self.term.expansion(0))], [], 0).to_array()
        return basis if self.line is None else np.column_stack([basis, x])


def curves_of(features: FeatureSet) -> list[Curve]:
    if not features.design:
        return []
    terms = features.design.terms
    starts, found = dict(zip(features.terms, features.starts, strict=True)), []
    for name, term in terms.items():
        if not term.spline:
            continue
        is_apart = not term.has_line and not term.spline.value.period
        line = starts.get(term.numbers[0].name) if is_apart else None
        for j, curve_name in enumerate(term.curve_names):
            first = starts[name] + j * term.functions
            found.append(Curve(curve_name, term, range(first, first + term.functions), line))
    return found


def penalised(features: FeatureSet) -> list[tuple[int, int]]:
    """Return the first column and the width of each spline's penalised block."""
    return [(curve.bends.start, len(curve.bends)) for curve in curves_of(features) if curve.bends]


def effective_dofs(features: FeatureSet, precision: Floats, deviations: Floats) -> dict[str, float]:
    """Sum over each curve's coefficients the share by which the data has cut the prior variance."""
    held = np.minimum((np.sqrt(precision) * np.where(precision > 0, deviations, 0)) ** 2, 1)
    return {curve.name: float((1 - held[curve.features]).sum()) for curve in curves_of(features)}
