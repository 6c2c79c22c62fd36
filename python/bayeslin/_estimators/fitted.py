"""All that an estimator has learned."""

from typing import Any, NamedTuple

from bayeslin._columns.schema import Schema
from bayeslin._results.fit import Fit
from bayeslin._results.moments import NamedMoments


class Fitted(NamedTuple):
    """It is replaced whole, so a failed call changes nothing."""

    schema: Schema  # of the rows as they were read, with every level of a categorical
    moments: NamedMoments | None  # what partial_fit continues from
    result: Fit | None  # None after partial_fit, until it is first read
    unsolved_params: dict[str, Any] | None = None  # the parameters as partial_fit found them
    n_dropped: int = 0
