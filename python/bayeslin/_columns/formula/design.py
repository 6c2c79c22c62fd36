"""A formula with all that it has learned from the rows. It fixes how any row becomes features."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import TooLargeError
from bayeslin._columns.formula.grammar import Parsed, parse
from bayeslin._columns.formula.nodes import COLUMN, POWER, Node
from bayeslin._columns.formula.smooths.protocol import Basis, Inputs
from bayeslin._columns.formula.terms import OPEN, Product, expand
from bayeslin._persist.state import State, require_intact

# center and scale have the mean and the deviation. poly has the map from the powers of its
# argument to its columns. A smooth term has whatever its `learn` returned.
Learned = Mapping[Node, Floats]

_WORKING_COPIES = 6  # of the features' products, in a fit


class Factor(NamedTuple):
    """A categorical within an interaction or a spline, whose levels are fixed."""

    node: Node
    levels: tuple[str, ...]
    skipped: int  # first levels that have no feature


class Term(NamedTuple):
    """The product of some numbers and of some factors' indicators, or a smooth term."""

    name: str
    members: tuple[Node | Factor, ...]
    smooth: Node | None = None
    basis: Basis | None = None  # of the smooth term

    @property
    def numbers(self) -> list[Node]:
        return [member for member in self.members if isinstance(member, Node)]

    @property
    def factors(self) -> list[Factor]:
        return [member for member in self.members if isinstance(member, Factor)]

    @property
    def columns(self) -> list[str]:
        """The columns that it is made of."""
        nodes = (each.node if isinstance(each, Factor) else each for each in self.members)
        return list(dict.fromkeys(name for node in nodes for name in node.columns))

    @property
    def multiplier(self) -> Node | None:
        """The `by` of a smooth term, if that is a number."""
        return self.smooth.by[0] if self.smooth and self.smooth.by and not self.factors else None

    @property
    def is_plain(self) -> bool:
        """It is one column of numbers or of levels, like those of a frame."""
        return not self.smooth and Factor not in map(type, self.members)

    @property
    def cells(self) -> int:
        if self.is_plain:
            return 1
        return math.prod(len(member.levels) - member.skipped for member in self.factors)

    @property
    def functions(self) -> int:
        return self.basis.width if self.basis else 1

    @property
    def curve_names(self) -> list[str]:
        levels = [level for factor in self.factors for level in factor.levels]
        return [f"{self.name}[{level}]" for level in levels] or [self.name]

    @property
    def feature_names(self) -> list[str]:
        """The first factor's level changes fastest."""
        if self.basis:
            first = 0 if self.basis.has_line else 1
            numbers = range(first, first + self.functions)
            return [f"{name}[{j}]" for name in self.curve_names for j in numbers]
        choices = [
            [f"{member.node.name}={level}" for level in member.levels[member.skipped :]]
            if isinstance(member, Factor)
            else [member.name]
            for member in reversed(self.members)
        ]
        return [":".join(reversed(choice)) for choice in product(*choices)]


def learners_of(parsed: Parsed) -> list[Node]:
    """In an order that depends on the text alone, so that a saved file can number them."""
    roots = (*parsed.targets, *parsed.atoms)
    return list(dict.fromkeys(node for root in roots for node in root.walk() if node.may_learn))


def levelled_among(names: Sequence[str], kinds: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(name for name in names if kinds.get(name) == "category")


def column_behind(node: Node) -> str | None:
    """The column whose levels a factor has, if it has any column's."""
    node = node.args[0] if node.kind == "C" else node
    return node.value if node.kind == COLUMN else None


class Design:
    """Immutable. `kinds` are those of the columns that it reads, and `rest` those of a dot.

    `zones` has the time zone of each column of dates that came in one.
    """

    def __init__(
        self,
        parsed: Parsed,
        rest: Sequence[str],
        has_intercept: bool,
        products: Sequence[Product],
        kinds: Mapping[str, str],
        levels: Mapping[int, Sequence[str]],
        learned: Learned,
        zones: Mapping[str, str],
    ) -> None:
        self.parsed, self.has_intercept, self.kinds = parsed, has_intercept, dict(kinds)
        self.learned, self.zones = dict(learned), dict(zones)
        self._rest, self._products = list(rest), list(products)
        self._levels = {parsed.atoms[atom]: tuple(fixed) for atom, fixed in levels.items()}
        terms = [self._term(factors) for factors in products]
        self._require_memory(terms)
        self.terms = {term.name: term for term in terms if term.cells}
        if len(self.terms) < sum(term.cells > 0 for term in terms):
            names = [term.name for term in terms]
            raise ValueError(f"the formula has two terms named {max(names, key=names.count)!r}")
        self.open = {
            parsed.atoms[factors[0][0]].name for factors in products if factors[0][1] == OPEN
        }

    def _term(self, factors: Product) -> Term:
        atoms = self.parsed.atoms
        first = atoms[factors[0][0]]
        if len(factors) == 1 and first.kind == COLUMN and first not in self._levels:
            return Term(first.value, (first,))
        if first.is_smooth:
            basis = first.value.basis(self.learned[first], factors[0][1])
            if first in (self.parsed.dotted or ()) and not basis.penalties():
                return Term(first.args[0].name, first.args)  # a column of two values cannot bend
            by = [
                Factor(node, self._levels[node], 0) if node in self._levels else node
                for node in first.by
            ]
            return Term(first.name, (*first.variables, *by), first, basis)
        members: list[Node | Factor] = []
        for atom, code in factors:
            if (node := atoms[atom]) in self._levels and code != OPEN:
                members.append(Factor(node, self._levels[node], code))
            else:
                members.append(Node(POWER, (node,), code) if node.kind == "poly" else node)
        names = [(each.node if isinstance(each, Factor) else each).name for each in members]
        return Term(":".join(names), tuple(members))

    @staticmethod
    def _require_memory(terms: Sequence[Term]) -> None:
        # Plain columns do not count, as a table with few rows needs no square matrix for them.
        widths = {term.name: term.cells * term.functions for term in terms if not term.is_plain}
        width = float(min(sum(widths.values()), 10**100))
        try:
            _core.require_memory(width, width, _WORKING_COPIES)
        except TooLargeError:
            name = max(widths, key=widths.__getitem__)
            raise TooLargeError(
                f"the term {name} has {widths[name]:,} features, and a fit would need "
                f"{8e-9 * _WORKING_COPIES * width**2:,.1f} GB of memory, which is more than this "
                "process may use. Leave it out, join some levels, or make it a group term, as in "
                "(1 | a:b)"
            ) from None

    def without(self, added: str) -> "Design":
        """Return the design that is left if these terms are taken from the end of its text."""
        extra, atoms = parse(f"y ~ 0{added}"), self.parsed.atoms
        terms = [{extra.atoms[atom] for atom in term} for term in expand(extra.skeleton)]
        columns = {name for node in extra.atoms for name in node.columns}
        rest = [name for name in self._rest if name not in columns]
        parsed = parse(self.parsed.text.removesuffix(added), rest)
        places = {node: j for j, node in enumerate(parsed.atoms)}
        products = [
            tuple((places[atoms[atom]], code) for atom, code in factors)
            for factors in self._products
            if (nodes := {atoms[atom] for atom, _ in factors}) not in terms and nodes <= {*places}
        ]
        levels = {places[node]: fixed for node, fixed in self._levels.items() if node in places}
        learned = {node: self.learned[node] for node in learners_of(parsed) if node in self.learned}
        return Design(
            parsed, rest, self.has_intercept, products, self.kinds, levels, learned, self.zones
        )

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that the features and any offset are made from."""
        parts: list[Term | Node] = [*self.terms.values(), *self.parsed.offsets]
        return list(dict.fromkeys(name for part in parts for name in part.columns))

    @cached_property
    def is_plain(self) -> bool:
        """Whether every term is a column as it stands, so that nothing need be worked out."""
        return not self.parsed.offsets and all(
            isinstance(first := term.members[0], Node)
            and first.kind == COLUMN
            and term.is_plain
            and len(term.members) == 1
            for term in self.terms.values()
        )

    def source_of(self, name: str) -> str | None:
        """The column whose levels the categorical of this name has."""
        return self._sources.get(name)

    @cached_property
    def _sources(self) -> dict[str, str | None]:
        return {node.name: column_behind(node) for node in reversed(self.parsed.atoms)}

    @property
    def factor_levels(self) -> Mapping[Node, tuple[str, ...]]:
        return self._levels

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        learned = {node: table.tobytes() for node, table in self.learned.items()}
        terms = [term.members for term in self.terms.values()]
        sides = self.parsed.targets, self.parsed.offsets
        return sides, self.has_intercept, list(self.terms), terms, learned

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Design) and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(tuple(self.terms))

    def state(self) -> State:
        atoms = self.parsed.atoms
        return {
            "text": self.parsed.text,
            "rest": self._rest,
            "has_intercept": self.has_intercept,
            "products": [[list(pair) for pair in factors] for factors in self._products],
            "kinds": [list(pair) for pair in self.kinds.items()],
            "zones": [list(pair) for pair in self.zones.items()],
            "levels": [[atoms.index(node), list(fixed)] for node, fixed in self._levels.items()],
            "learned": [self.learned.get(node) for node in learners_of(self.parsed)],
        }

    @classmethod
    def from_state(cls, state: State) -> "Design":
        rest, kinds, levels = state["rest"], dict(state["kinds"]), dict(state["levels"])
        zones = dict(state.get("zones", ()))
        texts = [
            *zones.values(),
            *rest,
            *kinds,
            *kinds.values(),
            *(text for fixed in levels.values() for text in fixed),
        ]
        require_intact(all(type(text) is str for text in texts), "the formula")
        parsed = parse(state["text"], rest, levelled_among(rest, kinds))
        atoms, learners = parsed.atoms, learners_of(parsed)
        require_intact(len(state["learned"]) == len(learners), "the formula")
        pairs = zip(learners, state["learned"], strict=True)
        learned = {node: table for node, table in pairs if table is not None}
        products = [tuple((atom, code) for atom, code in factors) for factors in state["products"]]
        used = [*levels, *(atom for factors in products for atom, _ in factors)]
        require_intact(
            all(type(atom) is int and 0 <= atom < len(atoms) for atom in used)
            and all(0 < len(fixed) == len(set(fixed)) for fixed in levels.values())
            and all(factors and _is_product(factors, atoms, levels) for factors in products)
            and type(state["has_intercept"]) is bool,
            "the formula",
        )
        roots = (*parsed.targets, *parsed.offsets, *(atoms[j] for j in used))
        for node in (part for root in roots for part in root.walk()):
            require_intact(node.kind != COLUMN or node.value in kinds, "the formula")
            require_intact(not node.may_learn or _suits(node, learned.get(node)), node.name)
        design = cls(parsed, rest, state["has_intercept"], products, kinds, levels, learned, zones)
        for term in design.terms.values():
            if term.basis:  # so that the core checks it now
                term.basis.part(Inputs([np.empty(0)] * len(term.basis.knots)))
        return design


def _is_product(factors: Product, atoms: Sequence[Node], levels: Mapping[int, object]) -> bool:
    for atom, code in factors:
        kind, _, value = node = atoms[atom]
        if node.is_smooth:
            has_levels = all(by.kind == COLUMN or atoms.index(by) in levels for by in node.by)
            is_whole = len(factors) == 1 and has_levels and atom not in levels
            codes = range(2 ** len(node.variables) if is_whole else 0)
        elif kind == "poly":
            codes = range(1, 1 + value * (atom not in levels))
        else:
            is_open = len(factors) == 1 and kind in (COLUMN, "C")
            codes = range(OPEN * is_open, 2 if atom in levels else int(kind != "C"))
        if type(code) is not int or code not in codes:
            return False
    return True


def _suits(node: Node, learned: object) -> bool:
    if not isinstance(learned, np.ndarray) or learned.dtype != np.float64:
        return False
    if not np.isfinite(learned).all():
        return False
    if node.is_smooth:
        return bool(node.value.suits(learned))
    if node.kind == "poly":
        return learned.shape == (node.value + 1, node.value)
    return learned.shape == (2,) and (node.kind == "center" or learned[1] > 0)
