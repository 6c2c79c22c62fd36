"""The exact derivatives of a formula's terms in one column, by the chain rule."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._columns.formula.design import Design, Term
from bayeslin._columns.formula.evaluation import Evaluation
from bayeslin._columns.formula.nodes import COLUMN, NEGATIVE, POWER, Node
from bayeslin._columns.frames import Frame, Where
from bayeslin._columns.values import Part

# For each function or operator, its derivative in each of its arguments.
_PARTIALS: Mapping[str, tuple[Callable[..., Any], ...]] = {
    "I": (lambda a: 1,),
    "center": (lambda a: 1,),
    NEGATIVE: (lambda a: -1,),
    "log": (lambda a: 1 / a,),
    "log2": (lambda a: 1 / (a * np.log(2)),),
    "log10": (lambda a: 1 / (a * np.log(10)),),
    "log1p": (lambda a: 1 / (1 + a),),
    "exp": (np.exp,),
    "sqrt": (lambda a: 0.5 / np.sqrt(a),),
    "abs": (np.sign,),
    "sin": (np.cos,),
    "cos": (lambda a: -np.sin(a),),
    "tanh": (lambda a: 1 - np.tanh(a) ** 2,),
    "minimum": (np.less, np.greater_equal),
    "maximum": (np.greater_equal, np.less),
    "+": (lambda a, b: 1, lambda a, b: 1),
    "-": (lambda a, b: 1, lambda a, b: -1),
    "*": (lambda a, b: b, lambda a, b: a),
    "/": (lambda a, b: 1 / b, lambda a, b: -a / b / b),
    "%": (lambda a, b: 1, lambda a, b: -np.floor(a / b)),
    "**": (lambda a, b: b * a ** (b - 1), lambda a, b: a**b * np.log(a)),
}


class Slopes:
    """The derivatives in the column `name`, at some rows."""

    def __init__(self, design: Design, frame: Frame, name: str) -> None:
        self._rows = Evaluation(frame, Where(), design.learned, design.kinds, design.zones)
        self._learned, self._name, self._n_rows = design.learned, name, frame.n_rows

    def of_node(self, node: Node) -> Floats:
        with np.errstate(all="ignore"):
            found = np.asarray(self._slope(node), dtype=np.float64)
        if not (is_finite := np.isfinite(found)).all():
            raise ValueError(
                f"{node.name} has no finite slope at row {is_finite.argmin()}. Compare some "
                f"values of {self._name} instead, by giving at"
            )
        return np.broadcast_to(found, self._n_rows)

    def _slope(self, node: Node) -> Any:
        if node.kind == COLUMN:
            return 1.0
        if node.kind == "scale":
            return self._slope(node.args[0]) / self._learned[node][1]
        if node.kind == POWER:
            (poly,) = node.args
            polynomial = np.polyder(self._learned[poly][::-1, node.value - 1])
            return np.polyval(polynomial, self._rows.numbers(poly.args[0])) * self._slope(
                poly.args[0]
            )
        if node.kind not in _PARTIALS:
            raise self._step(node)
        values = self._rows.arguments(node, node)
        return sum(
            partial(*values) * self._slope(arg)
            for partial, arg in zip(_PARTIALS[node.kind], node.args, strict=True)
            if self._name in arg.columns
        )

    def _step(self, node: Node) -> ValueError:
        return ValueError(
            f"{node.name} changes in steps, which a slope would miss. Compare some values of "
            f"{self._name} instead, by giving at"
        )

    def of_term(self, term: Term) -> Iterator[Part]:
        """Yield arrays, as the core's Rows takes them, whose sum is the term's derivative."""
        rows, numbers = self._rows, term.numbers
        for factor in term.factors:
            if self._name in factor.node.columns:
                raise self._step(factor.node)
        inputs = rows.inputs(term) if term.basis else None
        for j, node in enumerate(numbers):
            if self._name not in node.columns:
                continue
            slope = self.of_node(node)
            if not (term.basis and inputs):
                others = (rows.numbers(other) for other in numbers[:j] + numbers[j + 1 :])
                slope = reduce(np.multiply, others, slope)
                yield rows.by_cell(slope, term) if term.factors else (slope, None)
            elif j == len(inputs.variables):
                yield term.basis.part(inputs._replace(multipliers=slope))
            elif inputs.multipliers is None and node.kind == COLUMN:
                yield term.basis.part(inputs._replace(along=j))
            else:
                slope = slope if inputs.multipliers is None else slope * inputs.multipliers
                yield term.basis.part(inputs._replace(multipliers=slope, along=j))
