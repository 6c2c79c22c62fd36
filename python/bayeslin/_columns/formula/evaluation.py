"""A formula's expressions on some rows, and the columns that its terms make of them."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats
from bayeslin._base.errors import WrongTypeError
from bayeslin._columns.formula.design import Design, Factor, Learned, Term
from bayeslin._columns.formula.nodes import (
    COLUMN,
    CONSTANT,
    FUNCTIONS,
    NEGATIVE,
    OPERATORS,
    POWER,
    Node,
)
from bayeslin._columns.formula.smooths.protocol import Expansion, Inputs
from bayeslin._columns.frames import Frame, Where, frame_of
from bayeslin._columns.schema import CATEGORY, DATE, NUMBER, as_number
from bayeslin._columns.spellings import spelt_like
from bayeslin._columns.values import Columns, Part, Values, as_categories
from bayeslin._columns.zones import local_days

_CYCLES = {"sin": 2 * np.pi, "cos": 2 * np.pi}
_WHOLE_WEEKS = 364.0  # days, into which every daily or weekly cycle goes a whole number of times


class Evaluation:
    """Works out each expression once. `kinds` and `zones` are the columns' in fitting."""

    def __init__(
        self,
        frame: Frame,
        where: Where,
        learned: Learned,
        kinds: Mapping[str, str],
        zones: Mapping[str, str],
    ) -> None:
        self._frame, self._where, self._learned, self._kinds = frame, where, learned, kinds
        self._zones, self._columns = zones, Columns()
        self._numbers: dict[Node, Any] = {}
        self._codes: dict[Node, NDArray[np.int32]] = {}

    def column(self, name: str) -> Values:
        if name not in self._columns:
            self.read([name])
        return self._columns[name]

    def read(self, names: Sequence[str]) -> None:
        """Read these columns now, which is quicker than to read them one by one."""
        self._columns |= self._frame.read(names, self._where.name)

    def values(self, node: Node) -> Values:
        """Of a whole term. A plain column is left for the core to check."""
        if node.kind == COLUMN:
            return self.column(node.value)
        if node.kind == "C":
            return as_categories(self.values(node.args[0]))
        return Values(NUMBER, self.numbers(node))

    def numbers(
        self, node: Node, within: Node | None = None, *, allows_gaps: bool = False
    ) -> Floats:
        """All finite. Errors name the term that it is `within`."""
        with np.errstate(all="ignore"):
            found = self._unchecked(node, within or node)
            if np.isfinite(found.sum()):
                return found
        is_bad = ~np.isfinite(found)
        for name in node.columns if allows_gaps else ():
            is_bad &= ~np.isnan(self.column(name).array)
        if is_bad.any():
            raise self._fault(node, within or node, int(is_bad.argmax()))
        return found

    def variables(self, node: Node) -> list[Floats]:
        """Return the arguments of a term that learns from them, or of a smooth term."""
        periods = node.value.periods if node.is_smooth else [0.0] * len(node.variables)
        pairs = zip(node.variables, periods, strict=True)
        return [self._on_clock(arg, period).numbers(arg, node) for arg, period in pairs]

    def _on_clock(self, node: Node, period: float) -> "Evaluation":
        """Return these rows by the local clock, if `node` goes round by the day or by the week."""
        if not (self._zones and period and len(node.columns) == 1):
            return self
        (name,) = node.columns
        if name not in self._zones or self.column(name).kind != DATE:
            return self

        def at(days: Floats) -> Evaluation:
            frame = frame_of({name: Values(DATE, days)}, len(days))
            return Evaluation(frame, self._where, self._learned, self._kinds, {})

        with np.errstate(all="ignore"):
            first, last = at(np.array([0, _WHOLE_WEEKS]))._unchecked(node, node)
            turns = abs(last - first) / period
        # An expression that is a cycle itself, such as t % 1, has not moved.
        if not (turns > 0.5 and abs(turns - np.round(turns)) < 1e-6 * turns):
            return self
        return at(local_days(self.column(name), self._zones[name]))

    def _unchecked(self, node: Node, term: Node) -> Any:
        if node not in self._numbers:
            self._numbers[node] = self._compute(node, term)
        return self._numbers[node]

    def _compute(self, node: Node, term: Node) -> Any:
        kind, value = node.kind, node.value
        if kind == COLUMN:
            return self._column_of_numbers(value, term)
        if kind == CONSTANT:
            return np.float64(value)
        if kind == POWER:
            poly = node.args[0]
            x = self._unchecked(poly.args[0], term)
            return np.polyval(self._learned[poly][::-1, value - 1], x)
        args = self.arguments(node, term)
        if kind in ("center", "scale"):
            mean, deviation = self._learned[node]
            return args[0] - mean if kind == "center" else (args[0] - mean) / deviation
        if kind in ("I", NEGATIVE):
            return args[0] if kind == "I" else -args[0]
        return (OPERATORS[kind][1] if kind in OPERATORS else FUNCTIONS[kind])(*args)

    def arguments(self, node: Node, term: Node) -> list[Any]:
        """Return the values that an operator or a function is applied to."""
        args = [self._unchecked(arg, term) for arg in node.args]
        if self._zones and (
            node.kind in _CYCLES or (node.kind == "%" and not node.args[1].columns)
        ):
            rows = self._on_clock(node.args[0], _CYCLES.get(node.kind) or args[1])
            args[0] = rows._unchecked(node.args[0], term)
        return args

    def _column_of_numbers(self, name: str, term: Node) -> Floats:
        values, where = self.column(name), self._where
        if not len(values.array):
            return np.empty(0)
        if values.kind == CATEGORY:
            user = "the formula" if term.kind == COLUMN else term.name
            wanted = "dates" if self._kinds.get(name) == DATE else "numbers"
            is_word = np.array([as_number(level) is None for level in values.levels] + [False])
            if (words := is_word[values.array]).any():
                row = int(words.argmax())
                problem = f"has {values.levels[values.array[row]]!r}"
                raise where.error(problem, row, name, f", but {user} needs {wanted}")
            if wanted == "numbers" and not values.is_declared:  # codes, such as months from 01
                return np.array([*map(as_number, values.levels), None], np.float64)[values.array]
            raise WrongTypeError(
                f"column {name!r} of {where.name} holds text or levels, but {user} needs {wanted}"
            )
        before = self._kinds.get(name, values.kind)
        if (before == DATE) != (values.kind == DATE) and not np.isnan(values.array).all():
            now, then = ("numbers", "dates") if before == DATE else ("dates", "numbers")
            raise ValueError(
                f"{where.name}: column {name!r} holds {now} here, but held {then} before"
            )
        return values.array.astype(np.float64, copy=False)

    def _fault(self, part: Node, term: Node, row: int) -> ValueError:
        """For the innermost piece of `part` that has no finite value in this row."""

        def at(node: Node) -> float:
            found = self._numbers.get(node, 0.0)
            return float(found[row] if np.ndim(found) else found)

        node = next(inner for inner in part.walk() if not np.isfinite(at(inner)))
        if node.kind == COLUMN:
            problem = "has a missing value" if np.isnan(at(node)) else f"has {at(node)}"
            return self._where.error(problem, row, node.value)
        causes = [f"{arg.name} is {at(arg):g}" for arg in node.args if arg.columns]
        within = "" if node == term else f", in {term.name},"
        cause = f", where {' and '.join(causes)}" if causes else ""
        return ValueError(
            f"{node.name}{within} is {'undefined' if np.isnan(at(node)) else 'infinite'} at "
            f"{self._where.row(row)} of {self._where.name}{cause}"
        )

    def codes(self, factor: Factor, term: Term) -> NDArray[np.int32]:
        """Each row's place among all the levels. One of no weight may have none, which is -1."""
        if factor.node in self._codes:
            return self._codes[factor.node]
        given, name = self.values(factor.node), factor.node.name
        values = spelt_like(
            as_categories(given), factor.levels, name, were_numbers=given.kind == NUMBER
        )
        places = {level: j for j, level in enumerate(factor.levels)}
        recode = np.array([*(places.get(level, -1) for level in values.levels), -1], dtype=np.int32)
        codes = self._codes[factor.node] = recode[values.array]
        if not codes.size or codes.min() >= 0:
            return codes
        if values.array.min() < 0:
            raise self._where.error("has a missing value", int(np.argmax(values.array < 0)), name)
        weights = self._frame.weights
        if (is_new := (codes < 0) & (True if weights is None else weights != 0)).any():
            row = int(is_new.argmax())
            advice = (
                f", which was not seen in fitting, and {term.name} has no typical level. Declare "
                "it in levels"
            )
            problem = f"has the level {values.levels[values.array[row]]!r}"
            raise self._where.error(problem, row, name, advice)
        return codes

    def cells(self, term: Term) -> NDArray[np.int32]:
        """Each row's combination of levels, or -1 if it has one that is left out."""
        cells, size = np.zeros(self._frame.n_rows, dtype=np.int32), 1
        for factor in term.factors:
            count = len(factor.levels) - factor.skipped
            # A level that is left out takes away more than the others can add.
            steps = [-term.cells] * factor.skipped + list(range(0, size * count, size))
            cells += np.array([*steps, -term.cells], dtype=np.int32)[self.codes(factor, term)]
            size *= count
        return np.maximum(cells, -1, out=cells)

    def product(self, term: Term) -> Floats:
        with np.errstate(over="ignore"):  # the core refuses it
            return reduce(np.multiply, (self.numbers(node) for node in term.numbers))

    def inputs(self, term: Term) -> Inputs:
        """Return these rows as a smooth term's basis takes them."""
        assert term.smooth
        variables = self.variables(term.smooth)
        if term.factors:
            return Inputs(variables, None, self.cells(term), term.cells)
        return Inputs(variables, term.multiplier and self.numbers(term.multiplier, term.smooth))

    def by_cell(self, values: Floats, term: Term) -> Part:
        """Return the columns that have each row's value in the cell of its levels."""
        return np.stack([values, self.cells(term)]).T, Expansion(term.cells, True, [], [])


def term_columns(
    design: Design, terms: Sequence[Term], frame: Frame, where: Where
) -> tuple[Columns, dict[str, Part]]:
    """Return the plain terms as columns, and the others as the core's Rows takes them."""
    rows = Evaluation(frame, where, design.learned, design.kinds, design.zones)
    rows.read(list(dict.fromkeys(name for term in terms for name in term.columns)))
    plain, parts = {}, dict[str, Part]()
    for term in terms:
        name = term.name
        if term.is_plain:
            first, *others = term.numbers
            plain[name] = Values(NUMBER, rows.product(term)) if others else rows.values(first)
        elif not term.numbers:
            parts[name] = rows.cells(term), term.cells
        elif term.basis:
            parts[name] = term.basis.part(rows.inputs(term))
        else:
            parts[name] = rows.by_cell(rows.product(term), term)
    return plain, parts


def target_columns(
    design: Design, frame: Frame, where: Where, *, allows_gaps: bool = False
) -> list[Floats]:
    rows = Evaluation(frame, where, design.learned, design.kinds, design.zones)
    return [rows.numbers(node, allows_gaps=allows_gaps) for node in design.parsed.targets]


def offset_in(design: Design, frame: Frame, where: Where) -> Floats:
    """Return the sum of a formula's offsets, of which it must have one at least."""
    rows = Evaluation(frame, where, design.learned, design.kinds, design.zones)
    return reduce(np.add, map(rows.numbers, design.parsed.offsets))
