"""Fitting again with more knots, for as long as the residuals show that a curve needs them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._base.errors import TooLargeError
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.formula.nodes import Node
from bayeslin._columns.formula.smooths.protocol import Residuals
from bayeslin._estimators.fitted import Fitted
from bayeslin._fitting.glm.sampled import SampledRows
from bayeslin._results.estimates import Query
from bayeslin._results.factors import factor_codes
from bayeslin._results.fit import PER_GROUP
from bayeslin._scan.plans import Plan
from bayeslin._scan.samples import Sample
from bayeslin._scan.source import Source

_SAMPLED_ROWS = 2048
_NEGLIGIBLE = 1e-6  # of the target's variance: a curve with no noise need not be followed closer
_WORTHWHILE = 15  # the least fall in the sampled rows' deviance for which more knots are kept


class _Trial(NamedTuple):
    fitted: Fitted
    rows: Chunk
    residuals: list[Residuals]  # for each target
    deviances: list[float]  # the same

    def improves_on(self, other: "_Trial") -> bool:
        bar = np.exp(-_WORTHWHILE / self.rows.n_rows)
        pairs = zip(self.deviances, other.deviances, strict=True)
        return any(mine < bar * theirs for mine, theirs in pairs)


def with_enough_knots(fit_rows: Callable[[Source], Fitted], source: Source) -> Fitted:
    """Fit on a source. The check takes a sample of the rows, and so needs no pass."""
    if not (plan := source.plan) or not (
        plan.parsed.dotted is not None or any(node.may_refine for node in plan.parsed.atoms)
    ):
        return fit_rows(source)
    best = trial = _trial(fit_rows, source)
    # A curve may stay flat until it has nearly enough knots, so no gain is no reason to stop.
    while source.plan and (finer := _finer_curves(source.plan, trial)):
        try:
            source.replan(source.plan.with_learned(finer))
            trial = _trial(fit_rows, source)
        except TooLargeError:
            break
        if trial.improves_on(best):
            best = trial
    return best.fitted


def _trial(fit_rows: Callable[[Source], Fitted], source: Source) -> _Trial:
    source.keep_sample(lambda _: _SAMPLED_ROWS)
    fit = (fitted := fit_rows(source)).result
    assert fit
    sample = source.sample(lambda _: _SAMPLED_ROWS, fit.schema.features)
    if not fit.is_gaussian:
        return _trial_of_family(fitted, sample)
    rows, estimate = sample.chunk, fit.estimate
    codes = factor_codes(rows, estimate.role, estimate.factors) if estimate.role else []
    targets, means = rows.y.to_array(), estimate.means(Query(rows, codes, fit.rules))
    weights = rows.weight.to_array()[:, 0] if rows.weight else np.ones(rows.n_rows)
    if rows.scales:
        weights = weights / rows.scales.to_array()[:, 0] ** 2
    groups = codes[0] if fit.method == PER_GROUP else None
    residuals = []
    for y, mean in zip(targets.T, means.T, strict=True):
        is_known = np.isfinite(mean)
        errors, least = np.where(is_known, y - mean, 0), _NEGLIGIBLE * y.var() if y.size else 0
        residuals.append(Residuals(errors, weights * is_known, groups, least))
    return _Trial(fitted, rows, residuals, [each.squares for each in residuals])


def _trial_of_family(fitted: Fitted, sample: Sample) -> _Trial:
    """Its residuals are the working ones, and its squares are the deviance."""
    fit = fitted.result
    assert fit
    rows = SampledRows(fit, sample)
    deviances, pearson, weights = rows.terms(fit.likelihood)
    is_known, frequencies = np.isfinite(deviances + pearson), rows.frequencies
    errors = np.where(is_known, pearson / np.sqrt(weights), 0)
    groups = rows.query.codes[0] if fit.method == PER_GROUP else None
    residuals = Residuals(errors, np.where(is_known, frequencies * weights, 0), groups, 0)
    return _Trial(fitted, rows.chunk, [residuals], [float(frequencies @ np.nan_to_num(deviances))])


def _finer_curves(plan: Plan, trial: _Trial) -> dict[Node, Floats]:
    features, finer = trial.rows.schema.features, {}
    assert features.design
    for name, part in zip(features.terms, trial.rows.x_parts, strict=False):
        term = features.design.terms.get(name)
        if term and (node := term.smooth) and node in plan.tallies:
            tally, learned = plan.tallies[node], plan.learned[node]
            x, last, residuals = part[0][:, 0], part[0][:, -1], trial.residuals
            if term.multiplier:  # a row then tells of the curve by its residual over its multiplier
                divisor = np.where(last == 0, 1, last)
                residuals = [
                    each._replace(values=each.values / divisor, weights=each.weights * last**2)
                    for each in residuals
                ]
            cells = last if term.factors else np.empty(0)
            found = node.value.refined(tally, learned, x, cells, term.cells, residuals)
            if found is not None:
                finer[node] = found
    return finer
