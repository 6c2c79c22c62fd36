"""A formula on its way to a design: what it must learn from the rows first, and the learning.

All that is learned comes from tallies that merge, so neither the blocks nor their order matter.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._columns.formula.design import Design, column_behind
from bayeslin._columns.formula.evaluation import Evaluation
from bayeslin._columns.formula.grammar import Parsed, parse
from bayeslin._columns.formula.nodes import COLUMN, Node
from bayeslin._columns.formula.terms import OPEN, Product, Terms, expand, products
from bayeslin._columns.frame_rows import frame_parts, require_few_levels
from bayeslin._columns.frames import Frame, Where, frame_of
from bayeslin._columns.rules import Rules
from bayeslin._columns.schema import (
    CATEGORY,
    DATE,
    NO_LEVEL,
    NUMBER,
    Column,
    FeatureSet,
    missing_column,
)
from bayeslin._columns.values import Values
from bayeslin._columns.weights import AUTO
from bayeslin._columns.zones import zone_of
from bayeslin._results.formula import Formula
from bayeslin._results.moments import Moments, named_moments_of

_PLANS_KEPT = 32
_INDEPENDENT = 1e-13  # the share of a power's squares that the lower powers must leave


class Survey(NamedTuple):
    """What one pass over some of the rows found, for the plan as their first block resolved it."""

    plan: "Plan"
    tallies: Mapping[Node, Any]  # Moments, a smooth term's tally, or a Column with its levels

    def merged(self, other: "Survey", max_levels: int) -> "Survey":
        for name, kind in self.plan.kinds.items():
            Column(name, kind).joined(Column(name, other.plan.kinds[name]))
        tallies = dict(self.tallies)
        for node, theirs in other.tallies.items():
            if isinstance(theirs, Column):
                tallies[node] = tallies[node].joined(theirs)
                require_few_levels(tallies[node], "the source", max_levels)
            else:
                mine = tallies[node]
                tallies[node] = mine + theirs if isinstance(mine, Moments) else mine.merged(theirs)
        return Survey(self.plan, tallies)


@dataclass(frozen=True, eq=False)
class Plan:
    """It is resolved once a block has said what the columns are. Fits of one formula share it."""

    parsed: Parsed
    terms: Terms = ()
    rest: tuple[str, ...] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    products: list[Product] | None = None
    factors: tuple[int, ...] = ()  # the atoms whose levels must be fixed
    levels: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    learned: Mapping[Node, Floats] = field(default_factory=dict)
    tallies: Mapping[Node, Any] = field(default_factory=dict)  # of the curves that may be refined
    zones: Mapping[str, str] = field(default_factory=dict)  # as in Design
    given: FeatureSet | None = None  # the features of an earlier scan, which leave nothing to learn

    @classmethod
    def of(cls, formula: object) -> "Plan":
        if isinstance(formula, Plan):
            return formula
        if isinstance(formula, Formula):
            return cls(formula._design.parsed, given=formula._features)
        return cls._expanded(formula) if isinstance(formula, str) else cls(parse(formula))

    @staticmethod
    @lru_cache(_PLANS_KEPT)
    def _expanded(text: str, rest: tuple[str, ...] = (), levelled: tuple[str, ...] = ()) -> "Plan":
        parsed = parse(text, rest, levelled)
        terms = expand(parsed.skeleton)
        alone = [parsed.atoms[term[0]] for term in terms if len(term) == 1]
        if both := [node.name for node in parsed.targets if node in alone]:
            raise ValueError(f"the formula has {both[0]} on both sides")
        stated = (node for node in alone if node.is_smooth and node.value.is_stated)
        learned = {node: _lesson(node, None) for node in stated}
        return Plan(parsed, terms, rest, learned=learned)

    def with_rest(self, rest: tuple[str, ...], levelled: tuple[str, ...] = ()) -> "Plan":
        """Return the plan in which the dot stands for these columns. `levelled` get no curve."""
        return self._expanded(self.parsed.text, rest, levelled)

    def with_features(self, features: FeatureSet | None) -> "Plan":
        """Return a plan that has nothing to learn, as these features were read with it."""
        return replace(self, given=features)

    def with_learned(self, learned: Mapping[Node, Floats]) -> "Plan":
        return replace(self, learned={**self.learned, **learned})

    @cached_property
    def nodes(self) -> list[Node]:
        """The atoms that are left in the terms."""
        used = dict.fromkeys(atom for term in self.terms for atom in term)
        return [self.parsed.atoms[atom] for atom in used]

    @property
    def has_intercept(self) -> bool:
        return (
            self.given.design.has_intercept
            if self.given and self.given.design
            else () in self.terms
        )

    @cached_property
    def inputs(self) -> list[str]:
        if self.given:
            return self.given.names
        nodes = (*self.nodes, *self.parsed.offsets)
        return list(dict.fromkeys(name for node in nodes for name in node.columns))

    @cached_property
    def named(self) -> set[str]:
        """The columns that the right side names, even if only to take them away."""
        nodes = (*self.parsed.atoms, *self.parsed.offsets)
        return {name for node in nodes for name in node.columns}

    @property
    def takes_rest(self) -> bool:
        return self.parsed.has_dot and not self.is_resolved

    @property
    def is_resolved(self) -> bool:
        return self.products is not None or self.given is not None

    @cached_property
    def only_numbers(self) -> set[str]:
        """The columns that are only ever computed with."""
        nodes = [node for node in self.nodes if node.kind != COLUMN]
        plain = [node for node in self.nodes if node.kind == COLUMN] if nodes else []
        levelled = [*plain, *(node for node in nodes if node.kind == "C")]
        levelled += [by for node in nodes for by in node.by]
        return {name for node in nodes for name in node.columns} - set(map(column_behind, levelled))

    @cached_property
    def only_levels(self) -> list[str]:
        """The columns that are only ever categorical, and so can keep a file's own spelling."""
        if self.given and self.given.design:
            return [name for name in self.inputs if self.given.design.kinds[name] == CATEGORY]
        nodes = [
            *self.parsed.targets,
            *self.parsed.offsets,
            *(
                part
                for node in self.nodes
                for part in (node.variables if node.is_smooth else [node])
            ),
        ]
        wrapped = [node for node in nodes if node.kind == "C" and column_behind(node)]
        others = {name for node in nodes if node not in wrapped for name in node.columns}
        return [name for node in wrapped for name in node.columns if name not in others]

    def resolved(
        self, columns: Mapping[str, Values], taken: Collection[str], rules: Rules, where: str
    ) -> "Plan":
        """A dot stands for the columns that are not `taken`."""
        plan = self
        if self.parsed.has_dot:
            if not (rest := tuple(name for name in columns if name not in taken)):
                raise ValueError("the formula has a dot, but there is no other column to use")
            levelled = (
                name for name in rest if columns[name] and _kind_of(columns[name]) == CATEGORY
            )
            plan = self.with_rest(rest, () if self.parsed.dotted is None else tuple(levelled))
            # No column was asked for by name, and one misspelt after a minus would stay in.
            for wanted in (*plan.inputs, *(name for name in self.named if name not in taken)):
                if wanted not in columns:
                    raise missing_column(wanted, list(columns), where)
        kinds = {
            name: _kind_of(columns[name])
            for name in (*plan.inputs, *plan.parsed.target_columns)
            if name in columns
        }
        for name in plan.only_numbers:  # text such as 01 is a code, unless it is computed with
            if kinds.get(name) == CATEGORY and not columns[name].is_declared:
                kinds[name] = NUMBER
        kinds |= {name: NUMBER for name in plan.parsed.target_columns if name not in kinds}
        plan = _resolved(plan, tuple(kinds.items()), rules.declared)
        dates = [name for name, kind in kinds.items() if kind == DATE]
        zones = {name: zone for name in dates if (zone := zone_of(columns[name]))}
        return replace(plan, zones=zones) if zones else plan

    def with_kinds(self, kinds: Mapping[str, str], stated: tuple[Column, ...]) -> "Plan":
        """Return the plan for columns of these kinds, some of whose levels are `stated`."""
        plan, atoms = self, self.parsed.atoms
        categorical = [
            atom
            for atom, node in enumerate(atoms)
            if node.kind == "C" or (node.kind == COLUMN and kinds.get(node.value) == CATEGORY)
        ]
        found = products(plan.parsed, plan.terms, categorical)
        factors = [
            atom
            for product in found
            for atom, code in product
            if atom in categorical and code != OPEN
        ]
        splitting = (atoms.index(by) for node in plan.nodes for by in node.by)
        factors += [atom for atom in splitting if atom in categorical]
        declared = {column.name: column.levels for column in stated}
        levels = {
            atom: declared[name]
            for atom in factors
            if (name := column_behind(atoms[atom])) in declared
        }
        return replace(
            plan, kinds=kinds, products=found, factors=tuple(dict.fromkeys(factors)), levels=levels
        )

    @cached_property
    def unlearned(self) -> list[Node]:
        """The learners, and then the categoricals, that have yet to see the rows."""
        roots = () if self.given else (*self.parsed.targets, *self.nodes)
        learners = (node for root in roots for node in root.learners if node not in self.learned)
        factors = (self.parsed.atoms[atom] for atom in self.factors if atom not in self.levels)
        return list(dict.fromkeys([*learners, *factors]))

    @cached_property
    def may_learn(self) -> bool:
        """Whether an interaction has levels is not known until the plan is resolved."""
        has_factors = any(len(term) > 1 for term in self.terms) or any(
            node.by for node in self.nodes
        )
        return bool(self.unlearned) or (not self.is_resolved and (has_factors or self.takes_rest))

    def survey(self, frame: Frame, where: Where, rules: Rules) -> Survey:
        """Tally one block, for all that needs nothing else to be learned first."""
        rows = Evaluation(frame, where, self.learned, self.kinds, self.zones)
        weights = None if frame.weights is None else frame.weights.astype(np.float64)
        unlearned, tallies = self.unlearned, dict[Node, Any]()
        for node in unlearned:
            if any(inner in unlearned for arg in node.variables for inner in arg.learners):
                continue
            if not node.may_learn:
                alone = frame_of({node.name: rows.values(node)}, frame.n_rows, frame.weights)
                undeclared = rules._replace(declared=())
                _, features, _ = frame_parts(alone, None, where, may_grow=True, rules=undeclared)
                tallies[node] = features.columns[0]
                continue
            variables = rows.variables(node)
            if node.is_smooth:
                tallies[node] = node.value.tally(variables, weights)
            else:
                (x,) = variables
                powers = np.vander(x, (node.value or 1) + 1, increasing=True)[:, 1:]
                tallies[node] = Moments(precise=node.kind == "poly").update(powers, x, weights)
        return Survey(self, tallies)

    def taught(self, survey: Callable[["Plan"], Survey | None], weight_kind: str) -> "Plan":
        """After as many passes as it takes. One gives None if there are no rows."""
        plan = self
        while plan.may_learn and (found := survey(plan)):
            plan, levels, learned = found.plan, dict(found.plan.levels), dict(found.plan.learned)
            for node, tally in found.tallies.items():
                if _is_empty(tally):
                    raise ValueError("there is nothing to fit: every weight is zero")
                if isinstance(tally, Column):
                    levels[plan.parsed.atoms.index(node)] = tally.levels
                else:
                    learned[node] = _lesson(node, tally, weight_kind)
            tallies = {node: tally for node, tally in found.tallies.items() if node.may_refine}
            plan = replace(
                plan, levels=levels, learned=learned, tallies={**plan.tallies, **tallies}
            )
        return plan

    def require_taught(self, reader: str) -> None:
        """`reader` says why there is no pass to learn in."""
        if not (nodes := self.unlearned):
            return
        whole = [node for node in nodes if node.kind == "poly"]
        nodes = [node for node in nodes if not any(node is poly.args[0] for poly in whole)]
        needs = [f"{node.name} {_needs(node)}" for node in nodes]
        raise ValueError(
            f"{reader}, so no term can learn from the rows first. But {'; '.join(needs)}"
        )

    def features(self, rules: Rules) -> FeatureSet:
        """Before any rows, so a categorical on its own may have no levels yet."""
        if (given := self.given) and given.design:
            blank = FeatureSet.of_design(given.design, given.preparation).columns
            pairs = zip(given.columns, blank, strict=True)
            kept = (
                column._replace(drops_first=False) if column.is_fixed else new
                for column, new in pairs
            )
            return rules.declare(given.with_columns(kept))
        return rules.declare(self._blank_features)

    @cached_property
    def _blank_features(self) -> FeatureSet:
        design = Design(
            self.parsed,
            self.rest,
            self.has_intercept,
            self.products or [],
            self.kinds,
            self.levels,
            self.learned,
            self.zones,
        )
        return FeatureSet.of_design(design)


def _kind_of(values: Values) -> str:
    return CATEGORY if values.is_declared else values.kind


@lru_cache(_PLANS_KEPT)
def _resolved(plan: Plan, kinds: tuple[tuple[str, str], ...], stated: tuple[Column, ...]) -> Plan:
    return plan.with_kinds(dict(kinds), stated)


_NEEDS_LEVELS = "needs its levels, for an interaction or a spline: declare them in levels"
_NEEDS = {
    "center": "needs a mean: subtract a number in I()",
    "scale": "needs a mean and a deviation: write them as numbers in I()",
    "poly": "needs moments: write the powers in I()",
}


def _needs(node: Node) -> str:
    return str(node.value.needs) if node.is_smooth else _NEEDS.get(node.kind, _NEEDS_LEVELS)


def _is_empty(tally: Any) -> bool:
    if isinstance(tally, Column):
        return tally.levels == (NO_LEVEL,)
    return not tally.n_samples if isinstance(tally, Moments) else bool(tally.is_empty)


def _lesson(node: Node, tally: Any, weight_kind: str = AUTO) -> Floats:
    """Return what a design keeps. scale divides by n - 1, and poly's columns have a norm of 1."""
    if node.is_smooth:
        try:
            learned: Floats = node.value.learn(tally)
        except ValueError as error:
            raise ValueError(f"in {node.name}, {error}") from None
        return learned
    moments = named_moments_of(tally).as_kind(weight_kind).core
    mean, scatter, n = moments.mean()[:-1], moments.scatter()[:-1, :-1], moments.count
    if node.kind != "poly":
        if node.kind == "scale" and not scatter[0, 0] > 0:
            raise ValueError(f"{node.args[0].name} is constant, so it cannot be scaled")
        return np.array([mean[0], np.sqrt(scatter[0, 0] / (n - 1 if n > 1 else n))])
    try:
        root = np.linalg.cholesky(scatter).T
    except np.linalg.LinAlgError:
        root = np.zeros_like(scatter)
    if (root.diagonal() ** 2 <= _INDEPENDENT * scatter.diagonal()).any():
        raise ValueError(
            f"{node.name} has too few distinct values for its degree, or too long a tail. Lower "
            "the degree, or use s()"
        )
    whitener = np.linalg.inv(root)
    return np.vstack([-mean @ whitener, whitener])
