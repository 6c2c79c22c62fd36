"""The tally of the weights of each of many groups."""

from typing import Any, NamedTuple

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._columns.keys import Codes
from bayeslin._columns.weights import AUTO, SAMPLING, Weighting, WeightTally
from bayeslin._persist.state import State, require_intact


class GroupWeights(NamedTuple):
    """A `WeightTally` for each group. Whether the weights are whole is a fact of all the rows."""

    totals: Floats  # three rows, for the groups' rows, totals and norms
    is_whole: bool
    kind: str
    factors: Floats

    @classmethod
    def of_ones(cls, counts: Floats) -> "GroupWeights":
        return cls(np.array([counts, counts, np.sqrt(counts)]), True, AUTO, np.ones(len(counts)))

    def of_group(self, code: int) -> WeightTally:
        rows, total, norm = self.totals[:, code].tolist()
        weighting = Weighting(self.kind, float(self.factors[code]))
        return WeightTally(rows, total, norm, self.is_whole, weighting)

    def pooled(self) -> WeightTally:
        """Return the tally of all the rows, whose groups must share one factor."""
        rows, total = self.totals[:2].sum(axis=1).tolist()
        norm = float(np.hypot.reduce(self.totals[2]))
        weighting = Weighting(self.kind, float(self.factors[0]))
        return WeightTally(rows, total, norm, self.is_whole, weighting)

    def take(self, kept: Any) -> "GroupWeights":
        return self._replace(totals=self.totals[:, kept], factors=self.factors[kept])

    def merged(
        self, other: "GroupWeights", mine: Codes, theirs: Codes, size: int
    ) -> "GroupWeights":
        """Both must have the same one factor. `mine` and `theirs` say where their groups go."""
        totals = np.zeros((3, size))
        totals[:, mine] = self.totals
        totals[:2, theirs] += other.totals[:2]
        totals[2, theirs] = np.hypot(totals[2, theirs], other.totals[2])
        is_whole = self.is_whole and other.is_whole
        return GroupWeights(totals, is_whole, self.kind, np.full(size, self.factors[0]))

    def separate_factors(self) -> Floats:
        """Return the factors that give the weights of each group a mean of 1."""
        rows, total, _ = self.totals
        return np.divide(rows, total, out=np.ones(len(rows)), where=total > 0)

    def design_effects(self) -> Floats | None:
        if self.kind != SAMPLING:
            return None
        rows, total, norm = self.totals
        return np.maximum(rows * (norm / np.where(total > 0, total, 1)) ** 2, 1)

    def state(self) -> State:
        return self._asdict()

    @classmethod
    def from_state(cls, state: State, size: int) -> "GroupWeights":
        weights = cls(**state)
        require_intact(
            (np.shape(weights.totals), np.shape(weights.factors)) == ((3, size), (size,))
            and np.isfinite(weights.totals.sum() + weights.factors.sum())
            and (weights.factors > 0).all(),
            "the tally of the weights",
        )
        return weights
