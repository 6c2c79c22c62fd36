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
    own: range  # its features
    line: int | None  # the feature that is its straight line, if that is a term of its own

    @property
    def bends(self) -> range:
        """The features that have roughness."""
        return self.own[self.term.has_line :]

    @property
    def features(self) -> list[int]:
        return [*self.own] + ([] if self.line is None else [self.line])

    def basis(self, x: Floats) -> Floats:
        """A column for each of `features`."""
        own = _core.Rows("x", len(x), [(x, self.term.expansion(0))], [], 0).to_array()
        return own if self.line is None else np.column_stack([own, x])


def curves_of(features: FeatureSet) -> list[Curve]:
    if not features.design:
        return []
    terms = features.design.terms
    starts, found = dict(zip(terms, features.starts, strict=True)), []
    for name, term in terms.items():
        if not term.spline:
            continue
        is_apart = not term.has_line and not term.spline.value.period
        line = starts.get(term.numbers[0].name) if is_apart else None
        for j, own in enumerate(term.curve_names):
            first = starts[name] + j * term.functions
            found.append(Curve(own, term, range(first, first + term.functions), line))
    return found


def penalised(features: FeatureSet) -> list[tuple[int, int]]:
    """As the core takes curves."""
    return [(curve.bends.start, len(curve.bends)) for curve in curves_of(features) if curve.bends]


def effective_dofs(features: FeatureSet, precision: Floats, deviations: Floats) -> dict[str, float]:
    """The data decides a coefficient as far as its variance has fallen below its prior's."""
    held = np.minimum((np.sqrt(precision) * np.where(precision > 0, deviations, 0)) ** 2, 1)
    return {curve.name: float((1 - held[curve.features]).sum()) for curve in curves_of(features)}


def as_facts(edf: dict[str, float]) -> dict[str, float]:
    """For a summary, whose table leaves the splines' coefficients out."""
    return {f"edf of {name}": round(value, 2) for name, value in edf.items()}
