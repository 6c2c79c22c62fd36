"""The statistic of a mixed model. A cell is the rows that share a group in every factor."""

from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.keys import Codes, Keys
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._columns.weights import Weighting
from bayeslin._fitting.group_terms import GroupTerms


class Cells(NamedTuple):
    """The core's summary, with its column names and keys. Immutable."""

    core: _core.GroupSummary
    schema: Schema
    keys: Keys
    groups: GroupTerms

    @classmethod
    def of(cls, chunk: Chunk, groups: GroupTerms) -> "Cells":
        keys, codes = chunk.keys("groups")
        varying = groups.varying(chunk.schema.features, first_levels=True)
        core = _core.GroupSummary(chunk.data, codes, len(keys), varying)
        return cls(core, chunk.schema, keys, groups)

    def placed(
        self, places: Codes, features: FeatureSet
    ) -> tuple[_core.GroupSummary, Codes, list[int]]:
        """Return the summary, where its cells go in a sum, and where each feature comes from."""
        sources = features.sources_in(self.schema.features)
        return self.core, places, list(range(features.width)) if sources is None else sources

    def factors(self) -> dict[str, tuple[Keys, Codes]]:
        """Return each factor's keys, and each cell's code among them."""
        return {name: self.keys.of_columns(names) for name, names in self.groups.layout.items()}

    def union(self, other: "Cells") -> tuple["Cells", Codes, Codes]:
        """Return the sum, and the places in it of these cells and of the other's."""
        schema = self.schema.joined(other.schema)
        keys, mine, theirs = self.keys.union(other.keys)
        parts = [self.placed(mine, schema.features), other.placed(theirs, schema.features)]
        varying = self.groups.varying(schema.features, first_levels=True)
        core = _core.GroupSummary.merged(parts, len(keys), varying)
        return Cells(core, schema, keys, self.groups), mine, theirs

    def reweighted(self, weighting: Weighting) -> "Cells":
        if weighting.factor == 1:
            return self
        return self._replace(core=_core.reweighted_summary(self.core, weighting.factor))

    def to_fit(self, features: FeatureSet) -> tuple["Cells", Codes]:
        """Keep only these features and the cells that have weight. Also return their places."""
        keys, places = with_weight(self.keys, self.core.weights())
        if keys is self.keys and not self.schema.features.indicators:
            return self, places
        parts = [self.placed(places, features)]
        core = _core.GroupSummary.merged(parts, len(keys), self.groups.varying(features))
        return self._replace(core=core, keys=keys), places


def with_weight(keys: Keys, weights: Floats) -> tuple[Keys, Codes]:
    """Return the keys that have weight, and the place of each key among them, or -1."""
    has_weight = weights > 0
    if not has_weight.any():
        raise ValueError("there is nothing to fit: every weight is zero")
    places = has_weight.cumsum(dtype=np.int32) * has_weight - np.int32(1)
    return keys if has_weight.all() else keys.take(has_weight), places


def require_one_target(schema: Schema) -> None:
    if schema.n_targets != 1:
        raise ValueError(
            f"y has {schema.n_targets} targets, but a hierarchical model takes one. Fit each alone"
        )
