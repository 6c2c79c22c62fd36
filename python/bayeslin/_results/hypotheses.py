"""What it means for a term to have no effect, as weighted sums of the coefficients that are zero.

The hypotheses are of type III under sum coding. A term's effect is averaged evenly over the levels
of any other categorical that it is crossed with, and is taken where any number that it is crossed
with is zero. So they do not depend on which levels are the baselines.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._columns.formula.nodes import POWER, Node
from bayeslin._columns.schema import Column, FeatureSet


class _Factor(NamedTuple):
    name: str
    n_levels: int
    skipped: int  # first levels that have no feature
    is_compared: bool  # another term holds its mean, so only its levels' differences are its own


class _Product(NamedTuple):
    """The features of one column: some numbers, times the indicators of some factors."""

    name: str
    features: slice
    numbers: frozenset[Node | str]
    factors: Sequence[_Factor]


def _products(features: FeatureSet, has_constant: bool) -> list[_Product]:
    terms, found = features.design.terms if features.design else {}, []
    columns = features.columns or [Column(name) for name in features.coef_names]
    baselines = features.without_first_levels(has_intercept=has_constant).baselines
    first = 0
    for column in columns:
        span, term = slice(first, first := first + column.width), terms.get(column.name)
        if not column.width or (term and term.smooth):
            continue
        if column.levels:
            factor = _Factor(
                column.name, len(column.levels), column.drops_first, column.name in baselines
            )
            found.append(_Product(column.name, span, frozenset(), [factor]))
        elif term:
            factors = [
                _Factor(node.name, len(levels), skipped, bool(skipped))
                for node, levels, skipped in term.factors
            ]
            name = column.name
            for node in term.numbers:  # the powers of one poly() are tested together
                name = name.replace(node.name, node.args[0].name) if node.kind == POWER else name
            found.append(_Product(name, span, frozenset(term.numbers), factors))
        else:
            found.append(_Product(column.name, span, frozenset([column.name]), []))
    return found


def _weights(tested: _Product, other: _Product) -> Floats:
    """Return the weights that one product's hypothesis gives to the features of another."""
    names = [factor.name for factor in tested.factors]
    theirs = {factor.name: factor for factor in other.factors}
    pieces = {}
    for name, n_levels, _, is_compared in tested.factors:
        levels = np.eye(n_levels)
        levels = levels[1:] - levels[0] if is_compared else levels
        if name in theirs:  # a column that stands alone may have gained a level for its gaps
            levels = np.pad(levels, ((0, 0), (0, max(theirs[name].n_levels - n_levels, 0))))
            pieces[name] = levels[:, theirs[name].skipped : theirs[name].n_levels]
        else:
            pieces[name] = levels.sum(axis=1, keepdims=True)
    for name, n_levels, skipped, _ in other.factors:
        pieces.setdefault(name, np.full((1, n_levels - skipped), 1 / n_levels))
    # The first factor's level changes fastest, both in the rows and in the features.
    order = list(pieces)
    table = reduce(np.multiply.outer, pieces.values(), np.ones(()))
    rows = [2 * order.index(name) for name in reversed([*names, *(order[len(names) :])])]
    columns = [
        2 * order.index(name) + 1
        for name in reversed([*theirs, *(n for n in names if n not in theirs)])
    ]
    return table.transpose(rows + columns).reshape(-1, other.features.stop - other.features.start)


def term_hypotheses(
    features: FeatureSet, has_constant: bool, wanted: Sequence[str] | None
) -> dict[str, Floats]:
    """Return the sums of each `wanted` term, or of all, but for the smooth ones."""
    alike: dict[frozenset[Node | str], list[_Product]] = {}
    for product in (products := _products(features, has_constant)):
        alike.setdefault(product.numbers, []).append(product)
    found: dict[str, Floats] = {}
    for tested in products:
        if wanted is not None and tested.name not in wanted:
            continue
        compared = {factor.name for factor in tested.factors if factor.is_compared}
        rows = np.zeros((len(_weights(tested, tested)), features.width))
        for other in alike[tested.numbers]:
            if compared <= {factor.name for factor in other.factors}:
                rows[:, other.features] = _weights(tested, other)
        found[tested.name] = np.vstack([found[tested.name], rows]) if tested.name in found else rows
    return found


def numbers_at_zero(features: FeatureSet) -> dict[str, list[str]]:
    """Return the numbers that each term is crossed with, for the terms that have any."""
    products, found = _products(features, True), dict[str, list[str]]()
    crossings = [each for each in products if len(each.numbers) + len(each.factors) > 1]
    by_member: dict[Node | str, list[_Product]] = {}
    for crossing in crossings:
        for member in _members(crossing):
            by_member.setdefault(member, []).append(crossing)
    for tested in products:
        own = _members(tested)
        wider = (each for each in by_member.get(next(iter(own)), []) if own <= _members(each))
        numbers = {number for each in wider for number in each.numbers - tested.numbers}
        if numbers:
            found[tested.name] = sorted(str(getattr(each, "name", each)) for each in numbers)
    return found


def _members(product: _Product) -> frozenset[Node | str]:
    return product.numbers.union(factor.name for factor in product.factors)


def term_names(features: FeatureSet) -> list[str]:
    """Return the names that `term_hypotheses` takes."""
    return list(dict.fromkeys(product.name for product in _products(features, True)))
