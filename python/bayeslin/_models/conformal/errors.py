"""The errors of forecasts that did not see their rows, and the calibrations that they make."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.gaps import unmasked
from bayeslin._columns.inputs import array_rows, read_features, read_targets, read_weights
from bayeslin._columns.rules import Rules
from bayeslin._columns.scales import set_scale_aside
from bayeslin._estimators.wrappers import unfitted_copy
from bayeslin._results.calibrated import ConformalIntervals
from bayeslin._results.estimates import DenseEstimate
from bayeslin._results.fit import BAYES, LEAST_SQUARES, Fit
from bayeslin._results.questions import fit_of
from bayeslin._scan.blocks import Block
from bayeslin._scan.passes import Passes
from bayeslin._scan.thinning import thinned

_SAMPLE_CELLS = 2**20  # of the basis that a location and a scale are learned on
_FOLDS = 10
_ROWS_A_FEATURE = 50  # with so many, a fit's own residuals are within 1% of its errors
_PER_ROW = {"noise_scale"}  # arguments of a fit that leave its forecasts a line in X


def is_linear(model: Any, per_row: Mapping[str, object]) -> bool:
    return "groups" not in model._asides and per_row.keys() <= _PER_ROW


def _ridge_penalties(fit: Fit) -> Floats | None:
    """Return each target's penalty, if the fit is a ridge fit. The lasso's has a duality gap."""
    return None if "dual_gap" in fit.details else fit.details.get("alpha")


def leaves_out_exactly(model: Any) -> bool:
    """Say whether the fit is a ridge fit, once its few hyperparameters are known."""
    if (fit := fit_of(model)).method not in (BAYES, LEAST_SQUARES):
        return _ridge_penalties(fit) is not None
    return not (fit.noise.parts or fit.estimate.posteriors[0].relevant)


def has_rows_to_spare(model: Any, n_rows: int) -> bool:
    return n_rows >= _ROWS_A_FEATURE * (model._schema.features.width + 1)


def _smoother(model: Any, rows: Passes) -> Fit:
    """Return the model's posterior, or that of its ridge penalty, or else that of least squares."""
    if (fit := fit_of(model)).method == BAYES and leaves_out_exactly(model):
        return fit
    moments = model._fitted.moments or rows.moments(precise=rows.starts_precise)
    core, schema = moments.with_features(model._coef_features)
    penalties, zeros = _ridge_penalties(fit), np.zeros(schema.features.width)
    assumptions = [
        _core.Assumptions(_core.Prior.from_diagonal(zeros + penalty, zeros), False, 1.0)
        for penalty in (np.zeros(schema.n_targets) if penalties is None else penalties)
    ]
    parts = _core.fit_bayesian(core, model.fit_intercept, assumptions, [])
    return Fit(schema, DenseEstimate(parts), BAYES, core)


def by_leverage(model: Any, rows: Passes) -> ConformalIntervals:
    """From one pass for a sample, and unless that is all the rows, one more."""
    smoother = _smoother(model, rows)
    features, targets = smoother.schema.features, list(enumerate(smoother.estimate.posteriors))
    coef, intercept = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)

    sample, is_whole = thinned(rows, features, _SAMPLE_CELLS)
    calibrators = []
    for t, part in targets:
        errors = _core.studentised_residuals(part, sample.of_target(t), coef[t], intercept[t])
        calibrators.append(_core.Calibrator(sample, errors, coef[t], is_whole))

    def add(block: Block) -> None:
        for t, part in targets:
            calibrators[t].add(block.data.of_target(t), part, coef[t], intercept[t])

    if not is_whole:
        rows.blocks(add, features)
    calibrations = [calibrator.result() for calibrator in calibrators]
    return ConformalIntervals(smoother, calibrations, smoother.is_scaled)


def predict(model: Any, X: Any, per_row: Mapping[str, object]) -> Floats:
    """The model's means, with a column for each target."""
    given = {name: per_row[name] for name in per_row.keys() - _PER_ROW}
    means = model.predict(X, **given)
    return means.reshape(len(means), model._schema.n_targets)


def read_scales(X: Any, noise_scale: object, n_rows: int, rules: Rules) -> Floats:
    """Each row's, or NaN for a gap that the rules allow."""
    if noise_scale is None:
        return np.ones(n_rows)
    scale = set_scale_aside(X, noise_scale, None)[1]
    features = read_features(np.ones((n_rows, 1)), rules=rules, noise_scale=scale)
    assert features.scales
    return features.with_gaps(features.scales.to_array()[:, 0])


def by_folds(
    model: Any, X: Any, y: Any, sample_weight: Any, per_row: Mapping[str, object]
) -> ConformalIntervals:
    """From fits that each give a tenth of the rows no weight. The errors follow the means alone."""
    targets = read_targets(unmasked(y), model._schema.features, model._schema)[0].to_array()
    given, n_rows = read_weights(unmasked(sample_weight), len(targets)), len(targets)
    weights = np.nan_to_num(given.to_array()[:, 0]) if given else np.ones(n_rows)
    scales = read_scales(X, per_row.get("noise_scale"), n_rows, model._forecast_rules)
    is_used = (weights > 0) & ~np.isnan(targets.sum(1) + predict(model, X, per_row).sum(1) + scales)
    used = np.random.RandomState(0).permutation(np.flatnonzero(is_used))
    means = np.full(targets.shape, np.nan)
    for fold in np.array_split(used, min(_FOLDS, len(used))) if len(used) > 1 else ():
        others = weights.copy()
        others[fold] = 0
        fitted = unfitted_copy(model).fit(X, y, others, **per_row)
        means[fold] = predict(fitted, X, per_row)[fold]

    def calibrate(mean: Floats, target: Floats) -> _core.Calibration:
        x = array_rows(np.nan_to_num(mean), "X")
        data = _core.Data(x, x, array_rows(weights, "sample_weight"))
        return _core.Calibrator(data, (target - mean) / scales, np.ones(1), True).result()

    calibrations = list(map(calibrate, means.T, targets.T))
    return ConformalIntervals(None, calibrations, "noise_scale" in per_row)
