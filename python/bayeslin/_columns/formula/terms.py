"""What formulaic makes of a formula's skeleton: its terms, and the levels that each leaves out."""

import math
import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from itertools import product
from typing import Any

from bayeslin._base.errors import import_extra
from bayeslin._columns.formula.grammar import INTERCEPT, MOST_TERMS, Parsed
from bayeslin._columns.formula.nodes import COLUMN, Node

MOST_CROSSED = 8  # categoricals in one term: formulaic weighs every subset of them

Terms = tuple[tuple[int, ...], ...]  # each has its atoms, and the intercept has none

# Each factor's atom, and a code. For a categorical that is the number of first levels to leave out,
# or OPEN. For poly it is the power, and for a smooth term the straight lines that it holds.
Product = tuple[tuple[int, int], ...]
OPEN = -1  # a categorical on its own: it is read like any column, and so may gain levels


def _atom(factor: Any) -> int:
    return int(factor.expr[1:])


@lru_cache
def expand(skeleton: str) -> Terms:
    """Return the terms of a skeleton.

    Formulaic's time grows with the square of their number, so it sees only the first of each run of
    atoms that are merely added.
    """
    while "[" in skeleton:
        skeleton = re.sub(r"\[([^][]*)\]", _spelt_out, skeleton)
    tokens, runs = _without_runs(re.findall(r"v\d+|\w+|\*\*|%in%|\S", skeleton))
    terms = _expand(" ".join(tokens))
    return tuple(each for term in terms for each in (term, *runs.get(term, ())))


def _spelt_out(crossed: re.Match[str]) -> str:
    """Return as a sum some terms that cross the intercept, which formulaic takes for a multiple."""
    terms = _expand(f"0 + {INTERCEPT.sub('one', crossed[1])}")
    texts = [":".join(f"v{atom}" for atom in term) or "1" for term in terms]
    return f"({' + '.join(texts) or 'dot'})"


def _without_runs(tokens: list[str]) -> tuple[list[str], dict[tuple[int, ...], list[tuple[int]]]]:
    """Return the tokens that are left, and the terms that follow the first of each run."""
    counts, pieces, depth = Counter(tokens), [list[str]()], 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token in "+-" and not depth:
            pieces.append([])
        pieces[-1].append(token)
    kept: list[str] = []
    runs: dict[tuple[int, ...], list[tuple[int]]] = {}
    first: tuple[int] | None = None  # of the run that the last token belongs to
    for piece in pieces:
        is_sum = not {"*", "/", ":", "**", "%in%"}.intersection(piece)
        for token in piece:
            if not is_sum or token[0] != "v" or counts[token] > 1:
                first = first if is_sum and token == "+" else None
                kept.append(token)
            elif first:
                kept.pop()  # the plus before it
                runs[first].append((int(token[1:]),))
            else:
                first = None if kept[-1:] == ["-"] else (int(token[1:]),)
                runs |= {first: []} if first else {}
                kept.append(token)
    return kept, runs


@lru_cache
def _expand(skeleton: str) -> Terms:
    formulaic = import_extra("formulaic", "formula")
    try:
        terms = formulaic.Formula(skeleton)
    except (formulaic.errors.FormulaicError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"the formula's terms cannot be expanded: {reason}") from None
    found = (
        tuple(_atom(factor) for factor in term.factors if factor.expr not in ("1", "one"))
        for term in terms
        # A dot that has yet to meet the columns stands for nothing.
        if not any(factor.expr in ("group", "dot") for factor in term.factors)
    )
    return tuple(dict.fromkeys(found))


@lru_cache
def _codings(terms: Terms, categorical: frozenset[int]) -> dict[tuple[int, ...], list[Product]]:
    """The products that give each term full rank, from two rows that stand in for the data."""
    formulaic, pandas = (import_extra(name, "formula") for name in ("formulaic", "pandas"))
    rows = {
        f"v{atom}": pandas.Categorical(["a", "b"]) if atom in categorical else [0.0, 1.0]
        for term in terms
        for atom in term
    }
    texts = [":".join(f"v{atom}" for atom in term) or "1" for term in terms]
    matrix = formulaic.model_matrix(
        " + ".join(["0", *texts]), pandas.DataFrame(rows), context={}, output="numpy"
    )
    return {
        tuple(_atom(factor) for factor in entry.term.factors if factor.expr != "1"): [
            tuple((_atom(each.factor), int(each.reduced)) for each in scoped.factors)
            for scoped in entry.scoped_terms
        ]
        for entry in matrix.model_spec.structure
    }


def _lines_of(smooth: Node, alone: Collection[Node]) -> int:
    """Return a bit for each variable whose straight line is in this smooth term and no other."""
    taken = set() if smooth.by else set(alone)
    if len(smooth.variables) > 1 and not smooth.by:
        curves = (node for node in alone if node.is_smooth and len(node.args) == 1)
        taken |= {node.args[0] for node in curves if node.value.can_be_straight}
    periods = smooth.value.periods
    held = [j for j, node in enumerate(smooth.variables) if not periods[j] and node not in taken]
    return sum(1 << j for j in held) if smooth.value.can_be_straight else 0


def products(parsed: Parsed, terms: Terms, categorical: Collection[int]) -> list[Product]:
    """A product for each column of the design. `categorical` lists the atoms that have levels."""
    atoms, levelled = parsed.atoms, frozenset(categorical)
    for term in terms:
        if len(levelled.intersection(term)) > MOST_CROSSED:
            name = ":".join(atoms[atom].name for atom in term)
            raise ValueError(f"{name} crosses more than {MOST_CROSSED} categoricals")
    degrees = ([atoms[j].value for j in term if atoms[j].kind == "poly"] for term in terms)
    if sum(map(math.prod, degrees)) > MOST_TERMS:
        raise ValueError(
            f"the formula's powers would expand to more than {MOST_TERMS:,} terms. Cross fewer "
            "of poly(), or lower their degrees"
        )
    # Terms can overlap only if they have the same numbers.
    shared = {frozenset(term) - levelled for term in terms if levelled.intersection(term)}
    overlapping = tuple(term for term in terms if frozenset(term) - levelled in shared)
    codings = _codings(overlapping, levelled) if shared else {}
    has_constant = () in terms
    alone = {atoms[term[0]] for term in terms if len(term) == 1}
    found: list[Product] = []
    for term in terms:
        if len(term) == 1 and term not in codings and atoms[term[0]].kind == COLUMN:
            found.append(((term[0], 0),))
            continue
        for factors in filter(None, codings.get(term, [tuple((atom, 0) for atom in term)])):
            atom, code = factors[0]
            if len(factors) == 1 and atom in levelled and (has_constant or not code):
                has_constant = True
                found.append(((atom, OPEN),))
            elif (node := atoms[atom]).is_smooth:
                found.append(((atom, _lines_of(node, alone)),))
            else:
                choices = [
                    [(atom, power) for power in range(1, atoms[atom].value + 1)]
                    if atoms[atom].kind == "poly"
                    else [(atom, code)]
                    for atom, code in reversed(factors)
                ]
                found += [choice[::-1] for choice in product(*choices)]
    return found
