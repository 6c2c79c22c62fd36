"""Robust errors that are unknown, because one row or one cluster alone determines the estimate."""

from collections.abc import Sequence
from functools import partial

from bayeslin import _core
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.keys import Keys
from bayeslin._fitting.absorbed import level_codes
from bayeslin._results.absorbed import AbsorbedEstimate, AbsorbedFactors
from bayeslin._results.fit import Fit
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import Each, Sum


def with_unknown_errors(
    parts: Sequence[_core.Posterior],
    fit: Fit,
    source: Source,
    clusters: Sequence[Keys],
    *,
    is_suspect: bool = False,
) -> list[_core.Posterior]:
    """Mark such errors in the robust posteriors of a fit. Only a suspect one takes a pass."""
    absorbed = fit.estimate.absorbed if isinstance(fit.estimate, AbsorbedEstimate) else None
    marked, core = list(parts), absorbed and absorbed.core
    for t, part in enumerate(parts):
        if is_suspect or _core.may_rest_on_one_cluster(part, core):
            products = Each(partial(_products, part, absorbed, clusters))
            total = source.reduce(products, fit.schema.features).value
            marked[t] = _core.with_unknown_errors(part, core, total)
    return marked


def _products(
    part: _core.Posterior, absorbed: AbsorbedFactors | None, clusters: Sequence[Keys], chunk: Chunk
) -> Sum:
    levels = level_codes(chunk, absorbed.keys) if absorbed else []
    codes = [chunk.codes("cluster", keys) for keys in clusters]
    return Sum(
        _core.lone_products(part, absorbed and absorbed.core, chunk.counted_once(), levels, codes)
    )
