"""A share of the rows of a fit, few enough to hold and to pass over many times."""

from bayeslin import _core
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.schema import FeatureSet
from bayeslin._scan.source import Source


def thinned(rows: Source, features: FeatureSet, cells: int) -> tuple[_core.Data, bool]:
    """One pass, for rows that make a basis of about so many numbers, and whether those are all."""
    samples: list[_core.Sample] = []

    def add(chunk: Chunk) -> None:
        samples[:] = samples or [_core.Sample(chunk.data.x, cells)]
        samples[0].add(chunk.data)

    rows.ordered(add, features)
    return samples[0].data(), samples[0].is_whole
