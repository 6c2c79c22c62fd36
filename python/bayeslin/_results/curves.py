"""The curves of a formula's splines: which coefficients make each, and how free it was to bend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._columns.formula.design import Term
from bayeslin._columns.formula.smooths.protocol import Inputs
from bayeslin._columns.schema import FeatureSet


class Curve(NamedTuple):
    name: str
    term: Term
    block: range  # the features of its basis
    line: int | None  # the feature that is its straight line, if that is a term of its own

    @property
    def penalties(self) -> list[tuple[list[int], Floats]]:
        """The features of each of its penalties, and the diagonal of their roughness."""
        assert self.term.basis
        pairs = self.term.basis.penalties()
        return [([self.block[j] for j in places], base) for places, base in pairs]

    @property
    def bends(self) -> list[int]:
        """The features that have roughness."""
        return sorted({j for features, _ in self.penalties for j in features})

    @property
    def features(self) -> list[int]:
        return [*self.block] + ([] if self.line is None else [self.line])

    def basis(self, variables: Sequence[Floats], along: int | None = None) -> Floats:
        """Evaluate `features` at some points, or their derivatives `along` one variable."""
        assert self.term.basis
        basis = self.term.basis.at(Inputs(variables, along=along))
        if self.line is None:
            return basis
        return np.column_stack([basis, variables[0] if along is None else np.ones(len(basis))])

    def at_knots(self) -> Floats:
        assert self.term.basis
        return self.basis([each.ravel() for each in np.meshgrid(*self.term.basis.knots)])

    def rises(self) -> Floats:
        """Return a weighted sum of `features` for each interval between the knots.

        If none is negative, the curve falls nowhere. Its slope is a quadratic spline, and these are
        that spline's control points.
        """
        assert self.term.basis
        (knots,) = self.term.basis.knots
        ends, middles = self.basis([knots], 0), self.basis([(knots[:-1] + knots[1:]) / 2], 0)
        return 2 * middles - (ends[:-1] + ends[1:]) / 2


def curves_of(features: FeatureSet) -> list[Curve]:
    if not features.design:
        return []
    terms = features.design.terms
    starts, found = dict(zip(features.terms, features.starts, strict=True)), []
    for name, term in terms.items():
        if not term.smooth or not term.basis:
            continue
        is_straight = term.smooth.value.can_be_straight and len(term.smooth.variables) == 1
        is_apart = is_straight and not term.basis.has_line
        line = starts.get(term.numbers[0].name) if is_apart else None
        for j, curve_name in enumerate(term.curve_names):
            first = starts[name] + j * term.functions
            found.append(Curve(curve_name, term, range(first, first + term.functions), line))
    return found


def penalised(features: FeatureSet) -> list[tuple[int, int]]:
    """Return the first column and the width of each spline's penalised block."""
    return [(curve.bends[0], len(curve.bends)) for curve in curves_of(features) if curve.bends]


def effective_dofs(features: FeatureSet, precision: Floats, deviations: Floats) -> dict[str, float]:
    """Sum over each curve's coefficients the share by which the data has cut the prior variance."""
    held = np.minimum((np.sqrt(precision) * np.where(precision > 0, deviations, 0)) ** 2, 1)
    return {curve.name: float((1 - held[curve.features]).sum()) for curve in curves_of(features)}
