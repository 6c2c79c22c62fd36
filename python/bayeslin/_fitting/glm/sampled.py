"""A family's fit on a sample of its rows."""

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._results.estimates import Query
from bayeslin._results.factors import factor_codes
from bayeslin._results.family import Likelihood
from bayeslin._results.fit import Fit
from bayeslin._scan.samples import Sample


class SampledRows:
    """The rows that count. Those with no trials, or in a level that was left out, do not."""

    def __init__(self, fit: Fit, sample: Sample) -> None:
        estimate, chunk, self.share = fit.estimate, sample.chunk, sample.share
        codes = factor_codes(chunk, estimate.role, estimate.factors) if estimate.role else []
        counts = [each >= 0 for each in codes]
        if (trials := chunk.numbers("trials")) is not None:
            counts.append(trials > 0)
        if counts and not (are_used := np.all(counts, axis=0)).all():
            chunk, codes = chunk.take(np.flatnonzero(are_used)), [each[are_used] for each in codes]
        self.chunk, self.query = chunk, Query(chunk, codes, fit.rules)
        self.linear = estimate.means(self.query)[:, 0]  # without the offset

    @property
    def eta(self) -> Floats:
        offset = self.chunk.numbers("offset")
        return self.linear if offset is None else self.linear + offset

    @property
    def y(self) -> Floats:
        return self.chunk.y.to_array()[:, 0]

    @property
    def frequencies(self) -> Floats:
        return self.chunk.frequencies()

    def terms(self, likelihood: Likelihood) -> Floats:
        """Return three rows: the deviances, Pearson's residuals and Fisher's weights."""
        return _core.row_terms(likelihood.core, self.chunk.outcome(), self.linear).T
