"""Absorbed levels whose outcome never varies. Their effects are infinite, and they say nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeslin._columns.chunks import Chunk
from bayeslin._columns.keys import UNSEEN, Keys
from bayeslin._columns.values import Mask
from bayeslin._fitting.glm.census import Census
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import Each, KeySums, Parts


@dataclass
class WithoutSilent:
    """Gives no weight to the rows of these levels."""

    levels: Mapping[str, Keys]

    def __call__(self, chunk: Chunk) -> Chunk:
        return chunk.with_weights(chunk.frequencies() * self.are_used(chunk))

    def are_used(self, chunk: Chunk) -> Mask:
        codes = [chunk.codes("absorb", keys) for keys in self.levels.values()]
        are_used: Mask = np.all([each == UNSEEN for each in codes], axis=0)
        return are_used


def silent_levels(source: Source, census: Census) -> WithoutSilent | None:
    """Leaving out a binomial's rows can silence levels of another factor, so that repeats."""
    found = WithoutSilent({})
    while census.is_binomial or census.totals.above_zero < census.totals.rows:
        counts = source.reduce(Each(partial(_outcome_counts, found, census.is_binomial)))
        levels, n_factors = dict(found.levels), len(counts)
        for name, (keys, (events, others)) in zip(source.roles["absorb"], counts, strict=True):
            is_silent = (events == 0) != (others == 0) if census.is_binomial else events == 0
            if (is_silent := is_silent & (events + others > 0)).any():
                new = keys.take(is_silent)
                levels[name] = levels[name].union(new)[0] if name in levels else new
        is_same = all(keys is found.levels.get(name) for name, keys in levels.items())
        found = WithoutSilent(levels)
        if is_same or n_factors == 1 or not census.is_binomial:
            break
    return found if found.levels else None


def _outcome_counts(left_out: WithoutSilent, is_binomial: bool, chunk: Chunk) -> Parts:
    """Count each level's rows that have an event, and those that could have had more."""
    y, trials = chunk.y.to_array()[:, 0], chunk.numbers("trials")
    is_used = (chunk.frequencies() > 0) & left_out.are_used(chunk)
    could_rise = y < (1 if trials is None else trials) if is_binomial else y == 0
    kinds = is_used & (y > 0), is_used & could_rise
    return Parts(
        KeySums(keys, np.array([np.bincount(codes[rows], minlength=len(keys)) for rows in kinds]))
        for keys, codes in chunk.factors("absorb").values()
    )
