"""The errors of forecasts that did not see their rows, and the calibrations that they make."""

from collections.abc import Callable

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk, array_rows
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._columns.weights import weight_factor
from bayeslin._estimators.fitted import Fitted
from bayeslin._fitting.priors import Priors
from bayeslin._results.calibrated import ConformalIntervals
from bayeslin._results.estimates import DenseEstimate, Query
from bayeslin._results.factors import factor_codes
from bayeslin._results.fit import BAYES, LEAST_SQUARES, Fit
from bayeslin._scan.samples import for_basis
from bayeslin._scan.source import MemorySource, Source

_SAMPLE_CELLS = 2**20  # of the basis that a location and a scale are learned on
_FOLDS = 10
_ROWS_A_FEATURE = 50  # with so many, a fit's own residuals are within 1% of its errors


def _ridge_penalties(fit: Fit) -> Floats | None:
    """Return each target's penalty, if the fit is a ridge fit. The lasso's has a duality gap."""
    return None if "dual_gap" in fit.details else fit.details.get("alpha")


def _leaves_out_exactly(fit: Fit) -> bool:
    """Say whether the fit is a ridge fit, once its few hyperparameters are known."""
    if fit.method not in (BAYES, LEAST_SQUARES):
        return _ridge_penalties(fit) is not None
    return not (fit.noise.parts or fit.estimate.posteriors[0].relevant)


def has_leverages(fit: Fit, chunk: Chunk) -> bool:
    """Say whether leverages give this fit's leave-one-out errors, exactly or very nearly."""
    if fit.estimate.role or chunk.x.is_sparse:
        return False
    n_rows = np.count_nonzero(chunk.weight.to_array()) if chunk.weight else chunk.n_rows
    has_rows_to_spare = n_rows >= _ROWS_A_FEATURE * (chunk.schema.features.width + 1)
    return _leaves_out_exactly(fit) or bool(has_rows_to_spare)


def _smoother(fit: Fit, fitted: Fitted, source: Source) -> Fit:
    """Return the model's posterior, or that of its ridge penalty, or else that of least squares."""
    if fit.method == BAYES and _leaves_out_exactly(fit):
        return fit.unchecked()
    moments = fitted.moments or source.moments(precise=source.starts_precise)
    core, schema, weights = moments.with_features(fit.schema.features)
    penalties, has_intercept = _ridge_penalties(fit), fit.estimate.has_intercept
    plain = Schema(FeatureSet(schema.features.width))
    priors = [
        Priors(float(penalty) * weight_factor(weights), 1.0).for_core(plain, has_intercept)[0]
        for penalty in (np.zeros(schema.n_targets) if penalties is None else penalties)
    ]
    parts = _core.fit_dense(core, has_intercept, priors)
    return Fit(schema, DenseEstimate(parts), BAYES, core)


def by_leverage(fitted: Fitted, source: Source) -> ConformalIntervals:
    """Calibrate in one pass for a sample, and unless that is all the rows, one more."""
    assert fitted.result
    smoother, estimate = _smoother(fitted.result, fitted, source), fitted.result.estimate
    features, targets = smoother.schema.features, list(enumerate(smoother.estimate.posteriors))
    coef, intercept = estimate.coef(), estimate.intercept()

    found = source.sample(for_basis(_SAMPLE_CELLS), features)
    sample, is_whole = found.chunk.data, found.share == 1
    calibrators, is_sampling = [], source.weights and source.weights.is_sampling
    left_out = _core.counted_once(sample) if is_sampling else sample
    for t, part in targets:
        errors = _core.studentised_residuals(part, left_out.of_target(t), coef[t], intercept[t])
        calibrators.append(_core.Calibrator(sample, errors, coef[t], is_whole))

    def add(chunk: Chunk) -> None:
        for t, part in targets:
            calibrators[t].add(chunk.data.of_target(t), part, coef[t], intercept[t])

    if not is_whole:
        source.ordered(add, features)
    calibrations = [calibrator.result() for calibrator in calibrators]
    return ConformalIntervals(smoother, calibrations, smoother.is_scaled)


def _means(fit: Fit, chunk: Chunk) -> Floats:
    estimate, chunk = fit.estimate, chunk.with_features(fit.schema.features)
    codes = factor_codes(chunk, estimate.role, estimate.factors) if estimate.role else ()
    return estimate.means(Query(chunk, codes, fit.rules))


def by_folds(fit_on: Callable[[MemorySource], Fitted], chunk: Chunk) -> ConformalIntervals:
    """Calibrate on fits that each give a tenth of the rows no weight.

    The size of the errors then follows the means alone, and not the features.
    """
    targets, ones = chunk.y.to_array(), np.ones(chunk.n_rows)
    weights = chunk.weight.to_array()[:, 0] if chunk.weight else ones
    scales = chunk.scales.to_array()[:, 0] if chunk.scales else ones
    used = np.random.RandomState(0).permutation(np.flatnonzero(weights))
    folds = np.array_split(used, min(_FOLDS, len(used))) if len(used) > 1 else []
    means = np.full(targets.shape, np.nan)
    for fold in folds:
        others = weights.copy()
        others[fold] = 0
        fit = fit_on(MemorySource(chunk.with_weights(others))).result
        assert fit
        means[fold] = _means(fit, chunk)[fold]

    def calibrate(mean: Floats, target: Floats) -> _core.Calibration:
        x = array_rows(np.nan_to_num(mean), "X")
        data = _core.Data(x, x, array_rows(weights, "sample_weight"))
        return _core.Calibrator(data, (target - mean) / scales, np.ones(1), True).result()

    calibrations = list(map(calibrate, means.T, targets.T))
    return ConformalIntervals(None, calibrations, "noise_scale" in chunk.roles)
