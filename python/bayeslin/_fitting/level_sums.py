"""The statistic of large crossed factors whose intercepts alone vary.

It has the sums of each level, and of each combination of levels only its weight. So it is far
smaller than a summary of each cell.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._columns.chunks import Chunk, array_rows
from bayeslin._columns.keys import Codes, Keys
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._columns.weights import Weighting
from bayeslin._fitting.cells import Cells, require_one_target
from bayeslin._fitting.group_terms import GroupTerms

Factors = Mapping[str, tuple[Keys, Codes]]

_MOST_CELL_NUMBERS = 2**22  # a fit holds several copies of them, each of 32 MB


class LevelSums(NamedTuple):
    levels: list[Cells]  # for each factor of the model
    keys: _core.CrossTable  # a sum is balanced by the length of this
    order: list[int]  # which factor each of the table's is

    @classmethod
    def of_chunk(cls, chunk: Chunk, groups: GroupTerms) -> "LevelSums":
        factors = chunk.factors("groups")
        levels = [
            Cells(_core.GroupSummary(chunk.data, codes, len(keys), []), chunk.schema, keys, groups)
            for keys, codes in factors.values()
        ]
        return cls._with_table(levels, chunk.data, factors)

    @classmethod
    def of_cells(cls, cells: Cells) -> "LevelSums":
        factors, features = cells.factors(), cells.schema.features
        levels = [
            cells._replace(
                core=_core.GroupSummary.merged([cells.placed(codes, features)], len(keys), []),
                keys=keys,
            )
            for keys, codes in factors.values()
        ]
        weights = array_rows(cells.core.weights(), "sample_weight")
        return cls._with_table(levels, _core.Data(weights, weights, weights), factors)

    @classmethod
    def _with_table(cls, levels: list[Cells], data: _core.Data, factors: Factors) -> "LevelSums":
        order, codes = _largest_first([each.keys for each in levels]), list(factors.values())
        sizes = [len(levels[f].keys) for f in order]
        return cls(levels, _core.CrossTable(sizes, data, [codes[f][1] for f in order]), order)

    @property
    def schema(self) -> Schema:
        return self.levels[0].schema

    def merged(self, other: "LevelSums") -> "LevelSums":
        unions = [a.union(b) for a, b in zip(self.levels, other.levels, strict=True)]
        levels, mine, theirs = map(list, zip(*unions, strict=True))
        return _placed_together(levels, [(self, mine), (other, theirs)])

    def reweighted(self, weighting: Weighting) -> "LevelSums":
        if weighting.factor == 1:
            return self
        state = self.keys.state()
        table = _core.CrossTable.from_state(
            state | {"weights": weighting.factor * state["weights"]}
        )
        return LevelSums([each.reweighted(weighting) for each in self.levels], table, self.order)

    def to_fit(self, features: FeatureSet) -> "LevelSums":
        """Keep only these features, and only the levels that have weight."""
        pairs = [each.to_fit(features) for each in self.levels]
        if all(kept.keys is each.keys for (kept, _), each in zip(pairs, self.levels, strict=True)):
            return self._replace(levels=[kept for kept, _ in pairs])
        places = [np.maximum(places, 0) for _, places in pairs]  # the others are in no cell
        return _placed_together([kept for kept, _ in pairs], [(self, places)])

    def reduced(self) -> _core.ReducedRows:
        return _core.ReducedRows([self.levels[f].core for f in self.order], self.keys, self.order)


def _largest_first(factors: list[Keys]) -> list[int]:
    return sorted(range(len(factors)), key=lambda f: -len(factors[f]))


def _placed_together(levels: list[Cells], parts: list[tuple[LevelSums, list[Codes]]]) -> LevelSums:
    """Add the tables of some parts, each of which comes with its levels' places in `levels`."""
    order = _largest_first([each.keys for each in levels])
    tables = [
        (part.keys, [part.order.index(f) for f in order], [places[f] for f in order])
        for part, places in parts
    ]
    sizes = [len(levels[f].keys) for f in order]
    return LevelSums(levels, _core.CrossTable.merged(sizes, tables), order)


def _suits_levels(factors: Factors, n_rows: int, width: int) -> bool:
    """Say whether cells would need too large a dense matrix, or too much memory themselves."""
    (largest, inner), *others = sorted(factors.values(), key=lambda factor: -len(factor[0]))
    n_cells = min(n_rows, len(largest) * math.prod(len(keys) for keys, _ in others))
    is_bulky = n_cells * (width + 2) > _MOST_CELL_NUMBERS
    if not is_bulky and sum(len(keys) for keys, _ in others) <= _core.most_exact_levels:
        return False
    n_crossed = sum(len(keys) for keys, outer in others if not _core.nesting(inner, outer))
    return n_crossed > (0 if is_bulky else _core.most_exact_levels)


class GroupSums(NamedTuple):
    """The sums of a mixed model: by cell while those are few, and then by level."""

    part: Cells | LevelSums

    @classmethod
    def of(cls, chunk: Chunk, groups: GroupTerms) -> "GroupSums":
        require_one_target(chunk.schema)
        width = chunk.schema.features.width
        if groups.are_intercepts and _suits_levels(chunk.factors("groups"), chunk.n_rows, width):
            return cls(LevelSums.of_chunk(chunk, groups))
        return cls(Cells.of(chunk, groups))

    @property
    def keys(self) -> Keys | _core.CrossTable:
        return self.part.keys

    def merged(self, other: "GroupSums") -> "GroupSums":
        if not (isinstance(self.part, Cells) and isinstance(other.part, Cells)):
            return GroupSums(self._by_level().merged(other._by_level()))
        cells = self.part.union(other.part)[0]
        n_cells, width = len(cells.keys), cells.schema.features.width
        if cells.groups.are_intercepts and _suits_levels(cells.factors(), n_cells, width):
            return GroupSums(LevelSums.of_cells(cells))
        return GroupSums(cells)

    def _by_level(self) -> LevelSums:
        return LevelSums.of_cells(self.part) if isinstance(self.part, Cells) else self.part

    def reweighted(self, weighting: Weighting) -> "GroupSums":
        return GroupSums(self.part.reweighted(weighting))
