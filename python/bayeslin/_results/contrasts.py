"""Weighted sums of the parameters: those that a user asks for, and levels less their baseline."""

from collections.abc import Mapping, Sequence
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


def combination(weights: Any, features: FeatureSet, *, has_intercept: bool) -> Floats:
    """Return a weight for each parameter. A baseline level may be named, and counts as zero."""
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
    return values[:size]


class Rebased(NamedTuple):
    """The parameters as least squares states them: each level less the first of its column."""

    features: FeatureSet
    places: list[int]  # where each of these is among all the parameters
    coef: Floats  # a row for each target
    stderr: Floats


def rebased(
    parts: Sequence[_core.Posterior],
    features: FeatureSet,
    stderr: Floats,
    *,
    has_levels: bool = False,
) -> Rebased | None:
    """Restate each level as its difference from the first, or return None if that changes nothing.

    A fit that has a coefficient for every level cannot tell them from the intercept, so each has a
    large error. Their differences are well determined. With `has_levels`, absorbed effects take
    the place of the intercept.
    """
    offset = parts[0].has_intercept
    reduced = features.without_first_levels(has_intercept=offset or has_levels)
    if reduced.width == features.width:
        return None
    spans = [
        (range(offset + first, offset + first + len(column.levels)), column.drops_first)
        for first, column in zip(features.starts, reduced.columns, strict=True)
        if column.levels
    ]
    baselines = [span[0] for span, drops in spans if drops]
    # Each changed parameter, with those that it gains or loses. The constant gains every baseline.
    constant = range(offset) if offset or has_levels else spans[0][0]
    changes = [(j, baselines, 1) for j in constant]
    changes += [(j, [span[0]], -1) for span, drops in spans if drops for j in span[1:]]
    coef, stderr = np.array([part.mean() for part in parts]), np.array(stderr, ndmin=2)
    size = coef.shape[1]
    for start in range(0, len(changes), step := _CELLS_AT_ONCE // size + 1):
        block = changes[start : start + step]
        combinations, changed = np.zeros((len(block), size)), [j for j, _, _ in block]
        for row, (j, others, sign) in zip(combinations, block, strict=True):
            row[j], row[others] = 1, sign
        for t, part in enumerate(parts):
            coef[t, changed], stderr[t, changed] = part.contrasts(combinations).T
    places = sorted(set(range(size)).difference(baselines))
    return Rebased(reduced, places, coef[:, places], stderr[:, places])
