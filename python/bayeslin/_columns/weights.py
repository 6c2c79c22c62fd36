"""Whether weights are counts or sampling weights, and the scale on which a fit takes them.

Sampling weights are rescaled to a mean of 1. That needs all the rows, so sums that grow are kept
with a tally of their weights, and are rescaled when they are fitted.
"""

import math
from typing import Any, NamedTuple

from bayeslin import _core
from bayeslin._persist.state import require_intact

AUTO = "auto"
COUNTS = "counts"
SAMPLING = "sampling"
WEIGHT_KINDS = AUTO, COUNTS, SAMPLING
_FEW_ROWS = 5  # the mean of fewer weights says little of their scale
_FAR_FROM_ONE = 4


class Weighting(NamedTuple):
    """How some weights are taken. Whole weights whose kind was not stated stay `AUTO`."""

    kind: str = AUTO
    factor: float = 1.0  # by which the weights that were given are multiplied


UNSCALED = Weighting()


class WeightTally(NamedTuple):
    """The totals of some weights as they were given, and how the sums beside it take them."""

    rows: float  # that have any weight
    total: float
    norm: float  # the root of the sum of their squares
    is_whole: bool
    weighting: Weighting = UNSCALED

    @classmethod
    def of_ones(cls, count: float) -> "WeightTally":
        return cls(count, count, math.sqrt(count), True)

    def merged(self, other: "WeightTally") -> "WeightTally":
        rows, total = self.rows + other.rows, self.total + other.total
        norm = math.hypot(self.norm, other.norm)
        return WeightTally(rows, total, norm, self.is_whole and other.is_whole, self.weighting)

    def weighting_for(self, kind: str) -> Weighting:
        """Bad weights are left as they are, for the pass that reads them to refuse."""
        is_sampling = kind == SAMPLING or (kind == AUTO and not self.is_whole)
        if is_sampling and 0 < self.total < math.inf:
            return Weighting(SAMPLING, self.rows / self.total)
        return UNSCALED if kind == AUTO else Weighting(kind)

    def under(self, weighting: Weighting) -> "WeightTally":
        return WeightTally(self.rows, self.total, self.norm, self.is_whole, weighting)

    @property
    def is_sampling(self) -> bool:
        return self.weighting.kind == SAMPLING

    @property
    def is_ambiguous(self) -> bool:
        """Whether they could be of either kind. Weights of 0 and 1 mean the same as both."""
        return self.weighting.kind == AUTO and self.total != self.rows

    @property
    def design_effect(self) -> float:
        """Kish's n Σw² / (Σw)², by which unequal sampling weights multiply a mean's variance."""
        if not (self.is_sampling and self.total):
            return 1.0
        effect = self.rows * (self.norm / self.total) ** 2
        return 1.0 if math.isclose(effect, 1) else effect

    def state(self) -> list[Any]:
        return [self.rows, self.total, self.norm, self.is_whole, *self.weighting]

    @classmethod
    def from_state(cls, state: Any) -> "WeightTally | None":
        if state is None:
            return None
        rows, total, norm, is_whole, kind, factor = state
        is_sound = all(0 <= number < math.inf for number in (rows, total, norm, factor))
        require_intact(is_sound and factor and kind in WEIGHT_KINDS, "the tally of the weights")
        return cls(rows, total, norm, bool(is_whole), Weighting(kind, factor))


def require_counts(weights: _core.Rows) -> None:
    """Refuse a stream's first weights if they are plainly sampling weights on another scale."""
    rows, total, _, is_whole = _core.weight_totals(weights)
    is_far = total > rows * _FAR_FROM_ONE or total < rows / _FAR_FROM_ONE
    if is_far and not is_whole and rows >= _FEW_ROWS and total < math.inf:
        raise ValueError(
            f"these weights are not whole, and their mean is {total / rows:.3g}. A stream takes "
            "each weight for a count of rows, since it cannot know the mean of those to come. "
            "Divide sampling weights by their mean"
        )


def weight_factor(weights: WeightTally | None) -> float:
    """Return what a stated penalty must be multiplied by, to mean the same beside these sums."""
    return weights.weighting.factor if weights else 1.0
