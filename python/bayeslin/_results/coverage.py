"""How often intervals hold y, in each tenth of the predictions."""

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats


def by_tenth(means: Floats, is_inside: NDArray[np.bool_]) -> Floats:
    """The share of the rows inside, from the lowest means to the highest. NaN for no rows."""
    tenths = np.array_split(is_inside[np.argsort(means, kind="stable")], 10)
    return np.array([tenth.mean() if tenth.size else np.nan for tenth in tenths])
