"""The expressions of a formula, as trees. They are data, and are never run as Python."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from bayeslin._columns.formula.smooths.table import SMOOTHS

COLUMN, CONSTANT, NEGATIVE, POWER = "column", "constant", "negative", "power"
NAME = r"[^\W\d][\w.]*"

FUNCTIONS: Mapping[str, np.ufunc] = {
    name: getattr(np, name)
    for name in (
        *("log", "log2", "log10", "log1p", "exp", "sqrt", "abs"),
        *("sin", "cos", "tanh", "floor", "minimum", "maximum"),
    )
}


def _comparison(compare: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b))


# Each operator's precedence, and what it does.
OPERATORS: Mapping[str, tuple[int, Callable[[Any, Any], Any]]] = {
    "<": (1, _comparison(np.less)),
    "<=": (1, _comparison(np.less_equal)),
    ">": (1, _comparison(np.greater)),
    ">=": (1, _comparison(np.greater_equal)),
    "==": (1, _comparison(np.equal)),
    "!=": (1, _comparison(np.not_equal)),
    "+": (2, np.add),
    "-": (2, np.subtract),
    "*": (3, np.multiply),
    "/": (3, np.divide),
    "%": (3, np.mod),
    "**": (5, lambda a, b: a**b),
}
SIGN_PRECEDENCE, _TIGHTEST = 4, 6


class Node(NamedTuple):
    """A column, a constant, an operator or a function.

    ``poly`` takes its argument scaled, and POWER is one of its columns. A smooth term's arguments
    are its variables, and then any ``by``.
    """

    kind: str
    args: tuple["Node", ...] = ()
    value: Any = None  # a column's name, a constant, a degree, or a Smooth

    def walk(self) -> Iterator["Node"]:
        """Every node, each after its arguments."""
        for arg in self.args:
            yield from arg.walk()
        yield self

    @property
    def is_smooth(self) -> bool:
        return self.kind in SMOOTHS

    @property
    def may_learn(self) -> bool:
        """Whether it is of a kind that keeps something learned from the rows."""
        return self.kind in ("center", "scale", "poly") or self.is_smooth

    @property
    def may_refine(self) -> bool:
        """Whether it is a smooth term whose basis may grow."""
        return self.is_smooth and bool(self.value.may_refine)

    @property
    def variables(self) -> tuple["Node", ...]:
        """Its arguments, without the ``by`` of a smooth term."""
        return self.args[: self.value.n_variables] if self.is_smooth else self.args

    @property
    def by(self) -> tuple["Node", ...]:
        """A smooth term's `by`: a factor whose levels each have a curve, or a multiplier."""
        return self.args[len(self.variables) :]

    @property
    def columns(self) -> list[str]:
        if self.kind == COLUMN:
            return [self.value]
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == COLUMN))

    @property
    def learners(self) -> list["Node"]:
        """The parts that must see the rows first."""
        if not self.args:
            return []
        found = (node for node in self.walk() if node.may_learn)
        return [node for node in found if not (node.is_smooth and node.value.is_stated)]

    @property
    def name(self) -> str:
        """As it is written, but a column on its own has no quotes."""
        return self.value if self.kind == COLUMN else self.text()

    def text(self, around: int = 0) -> str:
        """With brackets if it binds less tightly than the precedence `around` it."""
        kind, args, value = self
        if kind == COLUMN:
            return value if re.fullmatch(NAME, value) else f"`{value}`"
        if kind == CONSTANT:
            return "np.pi" if value == np.pi else _number(value)
        if kind == POWER:
            return f"{args[0].text()}[{value}]"
        if kind == NEGATIVE:
            precedence, text = SIGN_PRECEDENCE, f"-{args[0].text(SIGN_PRECEDENCE)}"
        elif kind in OPERATORS:
            precedence = OPERATORS[kind][0]
            left, right = (_TIGHTEST, precedence) if kind == "**" else (precedence, precedence + 1)
            text = f"{args[0].text(left)} {kind} {args[1].text(right)}"
        else:
            return f"{kind}({', '.join(self._arguments())})"
        return text if precedence >= around else f"({text})"

    def _arguments(self) -> list[str]:
        if self.kind == "poly":
            return [self.args[0].args[0].text(), str(self.value)]
        texts = [arg.text() for arg in self.variables] + [f"by={by.text()}" for by in self.by]
        options = asdict(self.value) if self.is_smooth else {}
        return texts + [f"{name}={_number(option)}" for name, option in options.items() if option]


def _number(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_number, value))}]"
    return repr(value).removesuffix(".0")


def column(name: str) -> Node:
    return Node(COLUMN, value=name)
