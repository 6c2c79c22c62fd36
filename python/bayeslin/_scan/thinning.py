"""A share of the rows of a fit, few enough to hold and to pass over many times."""

from bayeslin import _core
from bayeslin._columns.schema import FeatureSet
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import Each


def thinned(rows: Source, features: FeatureSet, cells: int) -> tuple[_core.Data, bool]:
    """One pass, for rows that make a basis of about so many numbers, and whether those are all."""
    sample = rows.reduce(
        Each(lambda chunk: _core.Sample(chunk.data, chunk.first_row, cells)), features
    )
    return sample.data(), sample.is_whole
