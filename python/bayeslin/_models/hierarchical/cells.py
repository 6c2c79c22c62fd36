"""The one pass over the rows. A cell is the rows that share a group in every factor."""

from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.keys import Codes, Keys
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._models.hierarchical.factors import Varying
from bayeslin._scan.blocks import Block
from bayeslin._scan.passes import Passes
from bayeslin._scan.statistics import Each


class Cells(NamedTuple):
    """The core's summary, with its column names and keys. Immutable."""

    core: _core.GroupSummary
    schema: Schema
    keys: Keys
    varying: Varying

    @classmethod
    def of(cls, block: Block, varying: Varying) -> "Cells":
        require_one_target(block.schema)
        keys, codes = block.keys("groups")
        places = varying.of_all(block.schema.features, first_levels=True)
        return cls(
            _core.GroupSummary(block.data, codes, len(keys), places), block.schema, keys, varying
        )

    def _part(
        self, places: Codes, features: FeatureSet
    ) -> tuple[_core.GroupSummary, Codes, list[int]]:
        sources = features.sources_in(self.schema.features)
        return self.core, places, list(range(features.width)) if sources is None else sources

    def merged(self, other: "Cells") -> "Cells":
        schema = self.schema.joined(other.schema)
        keys, mine, theirs = self.keys.union(other.keys)
        parts = [self._part(mine, schema.features), other._part(theirs, schema.features)]
        places = self.varying.of_all(schema.features, first_levels=True)
        return Cells(
            _core.GroupSummary.merged(parts, len(keys), places), schema, keys, self.varying
        )

    def to_fit(self, features: FeatureSet) -> tuple[_core.GroupSummary, Keys]:
        """With only these features, and only the cells that have weight."""
        keys, places = weighty(self.keys, self.core.weights())
        varying, own = self.varying.of_all(features), self.schema.features
        if keys is self.keys and not own.indicators:
            return self.core, keys
        return _core.GroupSummary.merged([self._part(places, features)], len(keys), varying), keys


def read_cells(rows: Passes, varying: Varying) -> Cells:
    return rows.reduce(Each(lambda chunk: Cells.of(chunk, varying)))


def weighty(keys: Keys, weights: Floats) -> tuple[Keys, Codes]:
    """The keys that have weight, and the place of each key among them, or -1."""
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
