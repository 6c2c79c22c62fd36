"""A share of the rows of a fit, few enough to hold and to pass over many times."""

from bayeslin import _core
from bayeslin._columns.schema import FeatureSet
from bayeslin._scan.blocks import Block
from bayeslin._scan.passes import Passes


def thinned(rows: Passes, features: FeatureSet, cells: int) -> tuple[_core.Data, bool]:
    """One pass, for rows that make a basis of about so many numbers, and whether those are all."""
    samples: list[_core.Sample] = []

    def add(block: Block) -> None:
        samples[:] = samples or [_core.Sample(block.data.x, cells)]
        samples[0].add(block.data)

    rows.blocks(add, features)
    return samples[0].data(), samples[0].is_whole
