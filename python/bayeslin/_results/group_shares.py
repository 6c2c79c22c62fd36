"""The error of an average over some of a mixed model's groups.

An average over most of a factor's groups stands for their population, and has the error of the
population's line. One over fewer groups also carries the error in those groups' own effects.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.keys import Codes
from bayeslin._columns.sparse import read_sparse
from bayeslin._results.estimates import Query
from bayeslin._results.mixed import MixedEstimate

_MOST_LINKED = 64  # effects of one sum, whose covariances are taken pair by pair


class GroupShares:
    """The weight that each segment of the rows has in each known group."""

    def __init__(self, estimate: MixedEstimate) -> None:
        self._estimate = estimate
        self._tables: list[Any] = [None] * len(estimate.factors)

    def add(
        self, query: Query, weights: Floats | None, codes: Codes | None, places: NDArray[np.intp]
    ) -> None:
        """`codes` gives each row's entry of `places`, which has its segment's number."""
        from scipy.sparse import csr_array

        for f, keys in enumerate(self._estimate.factors.values()):
            width, cells = len(keys) + 1, query.codes[f] + 1  # new groups come first
            found = np.arange(width)
            if codes is not None:
                found, cells = _core.number_keys(codes * np.int64(width) + cells)
            totals = np.bincount(cells, weights, len(found)).astype(np.float64)
            entries = totals, (places[found // width], found % width)
            table, before = csr_array(entries, (places.max() + 1, width)), self._tables[f]
            if before is not None:
                for each in (table, before):
                    each.resize(max(table.shape[0], before.shape[0]), width)
                table += before
            self._tables[f] = table

    def errors(self, segments: NDArray[np.intp], gradients: Floats, plain: Floats) -> Floats:
        """Return the error of each sum, given the population's error in `plain`.

        Each row of `gradients` has the weights of the intercept and the coefficients.
        """
        from scipy.sparse import csr_array, hstack

        core, is_one_group = self._estimate.core, np.zeros(len(segments), bool)
        parts = [csr_array(gradients[:, int(not self._estimate.has_intercept) :])]
        for table, (n_groups, varying, _) in zip(self._tables, core.factors(), strict=True):
            table.eliminate_zeros()
            of_sums = table[segments]
            known = of_sums[:, 1:].tocoo()
            counts = np.bincount(known.row, minlength=len(segments))
            is_one_group |= counts == 1
            scales = (2 * counts <= n_groups) / np.ravel(of_sums.sum(axis=1))
            loadings = gradients[:, [0, *(1 + j for j in varying)]] * scales[:, np.newaxis]
            size = loadings.shape[1]
            columns = size * known.col[:, np.newaxis] + np.arange(size)
            values = known.data[:, np.newaxis] * loadings[known.row]
            entries = values.ravel(), (known.row.repeat(size), columns.ravel())
            parts.append(csr_array(entries, (len(segments), size * n_groups)))
            parts[-1].eliminate_zeros()
        if not any(part.nnz for part in parts[1:]):
            return plain
        levels = _core.LevelCoefficients(core, self._estimate.posteriors[0])
        own = levels.deviations(read_sparse(hstack(parts, "csr"), "csr"), _MOST_LINKED)
        # Several groups may still stand for a population, as those of one arm of a trial do.
        return np.where(is_one_group, own, np.maximum(own, plain))
