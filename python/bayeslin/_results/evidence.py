"""What a fit says of the probability of its targets, and what that may be set beside."""

from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.schema import Schema

MARGINAL, REML, ML = "marginal", "reml", "ml"
INTERCEPT = {"intercept": (1.0, 0.0)}


class Observed(NamedTuple):
    """Enough of the targets to tell them from others, in any order of the rows."""

    names: tuple[str, ...]
    n_samples: float
    mean: Floats
    deviation: Floats
    weight: float  # that the mean and the deviation rest on: the count, but for noise scales

    @classmethod
    def of(cls, moments: _core.Moments, schema: Schema) -> "Observed":
        targets = moments.with_features([])
        return cls(
            schema.target_names,
            moments.count,
            targets.mean(),
            np.sqrt(targets.scatter().diagonal() / moments.weight),
            moments.weight,
        )


class Evidence(NamedTuple):
    value: float  # a logarithm, summed over the targets
    observed: Observed
    flat: dict[str, tuple[float, float]]  # what has a flat prior: its column's mean and deviation
    kind: str = MARGINAL
    n_learned: int = 0  # under ML, the numbers that the likelihood was maximised over
