"""Weighted sums of the parameters: those that a user asks for, and levels less their baseline."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, finite_array, number
from bayeslin._base.libraries import is_a
from bayeslin._columns.schema import FeatureSet, missing_column

Weights = Mapping[str, float] | ArrayLike
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Contrast:
    """A weighted sum of the parameters. With k targets, each number is an array of shape (k,).

    Attributes
    ----------
    estimate, std, lower, upper : float
        ``std`` is infinite if neither the rows nor the prior determine the sum.
    level : float
    dof, p_value, p_positive : float
        The degrees of freedom, the two-sided p-value against zero, and the chance that the sum is
        above zero.

    Examples
    --------
    >>> towns = {"town": ["Bath", "Bath", "York", "York"]}
    >>> model = bl.LeastSquares().fit(towns, [1.0, 2.0, 5.0, 6.0])
    >>> c = model.contrast({"town=York": 1, "town=Bath": -1})
    >>> round(c.estimate, 2), round(c.std, 2)
    (4.0, 0.71)
    """

    estimate: Any
    std: Any
    lower: Any
    upper: Any
    level: float
    dof: Any = math.nan
    p_value: Any = math.nan
    p_positive: Any = math.nan


def combination(
    weights: Any, features: FeatureSet, *, has_intercept: bool, has_levels: bool
) -> Floats:
    """Return a weight for each parameter, given weights for the rows of a summary.

    A baseline level may be named, and counts as zero. `has_levels` is as in `rebased`.
    """
    size = features.width + has_intercept
    if not (isinstance(weights, Mapping) or is_a(weights, "pandas", "Series")):
        if (values := finite_array(weights, "weights")).shape not in ((size,), (features.width,)):
            also = ", perhaps after one for the intercept" if has_intercept else ""
            raise ValueError(
                f"weights has shape {values.shape}, but must be a dict from names to numbers, or "
                f"have an entry for each of the {features.width} features{also}"
            )
        return np.concatenate([np.zeros(size - len(values)), values])
    baselines = [f"{name}={level}" for name, level in features.baselines.items()]
    places = dict.fromkeys(baselines, size)
    names = ["intercept", *features.coef_names] if has_intercept else features.coef_names
    places |= {name: j for j, name in enumerate(names)}
    values = np.zeros(size + 1)
    for name, weight in weights.items():
        if name not in places:
            raise missing_column(name, list(places), "the model", kind="coefficient")
        values[places[name]] += number(weight, f"the weight of {name!r}")
    _, changes, baseline_places = _rebasing(features, has_intercept, has_levels)
    values[baseline_places] = 0
    for j, others, sign in changes:
        values[others] += sign * values[j]
    return values[:size]


def _rebasing(
    features: FeatureSet, has_intercept: bool, has_levels: bool
) -> tuple[FeatureSet, list[tuple[int, list[int], int]], list[int]]:
    """Return the features without their baselines, the changes, and the baselines' places.

    A change is a parameter, with the baselines that it gains (1) or loses (-1).
    """
    reduced = features.without_first_levels(has_intercept=has_intercept or has_levels)
    if reduced.width == features.width:
        return features, [], []
    spans = [
        (range(has_intercept + first, has_intercept + first + len(column.levels)), column)
        for first, column in zip(features.starts, reduced.columns, strict=True)
        if column.levels
    ]
    baselines = [span[0] for span, column in spans if column.drops_first]
    constant = range(has_intercept) if has_intercept or has_levels else spans[0][0]
    changes = [(j, baselines, 1) for j in constant]
    changes += [
        (j, [span[0]], -1) for span, column in spans if column.drops_first for j in span[1:]
    ]
    return reduced, changes, baselines


def shown_sums(
    features: FeatureSet, has_intercept: bool, has_levels: bool
) -> tuple[list[str], Floats]:
    """Return the names that a summary gives the parameters, and the weights of each."""
    reduced, changes, baselines = _rebasing(features, has_intercept, has_levels)
    _core.require_memory(size := features.width + has_intercept, size, 3)
    rows = np.eye(size)
    for j, others, sign in changes:
        rows[j, others] += sign
    names = ["intercept", *reduced.coef_names] if has_intercept else reduced.coef_names
    return names, np.delete(rows, baselines, axis=0)


def _combinations(changes: list[tuple[int, list[int], int]], size: int, is_dense: bool) -> Any:
    entries = [(row, j, 1) for row, (j, _, _) in enumerate(changes)]
    entries += [(row, k, sign) for row, (_, others, sign) in enumerate(changes) for k in others]
    rows, columns, weights = np.array(entries).T
    if is_dense:
        combinations = np.zeros((len(changes), size))
        combinations[rows, columns] = weights
        return combinations
    from scipy.sparse import csr_array

    return csr_array((weights.astype(float), (rows, columns)), shape=(len(changes), size))


class Rebased(NamedTuple):
    """The parameters as least squares states them: each level less the first of its column."""

    features: FeatureSet
    places: list[int]  # where each of these is among all the parameters
    coef: Floats  # a row for each target
    stderr: Floats
    dof: Floats | None = None  # of each, if they differ


def rebased(
    parts: Sequence[_core.Posterior],
    features: FeatureSet,
    stderr: Floats,
    *,
    has_levels: bool = False,
    dofs_of: Callable[[Floats], Floats] | None = None,
) -> Rebased | None:
    """Restate each level as its difference from the first, or return None if that changes nothing.

    A fit that has a coefficient for every level cannot tell them from the intercept, so each has a
    large error. Their differences are well determined. With `has_levels`, absorbed effects take
    the place of the intercept. `dofs_of` gives the degrees of freedom of some weighted sums.
    """
    reduced, changes, baselines = _rebasing(features, parts[0].has_intercept, has_levels)
    if not baselines:
        return None
    coef, stderr = np.array([part.mean() for part in parts]), np.array(stderr, ndmin=2)
    size = coef.shape[1]
    dof = dofs_of(np.eye(size)) if dofs_of else None
    is_dense = isinstance(parts[0], _core.Posterior)
    step = _CELLS_AT_ONCE // size + 1 if is_dense else len(changes)
    for start in range(0, len(changes), step):
        block = changes[start : start + step]
        combinations, changed = _combinations(block, size, is_dense), [j for j, _, _ in block]
        for t, part in enumerate(parts):
            coef[t, changed], stderr[t, changed] = part.contrasts(combinations).T
        if dofs_of and dof is not None:
            dof[changed] = dofs_of(combinations)
    places = sorted(set(range(size)).difference(baselines))
    return Rebased(
        reduced, places, coef[:, places], stderr[:, places], None if dof is None else dof[places]
    )
