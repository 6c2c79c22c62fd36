"""The errors of a fit under sampling weights, where there are no residuals to make a sandwich."""

from bayeslin import _core
from bayeslin._columns.weights import WeightTally
from bayeslin._results.fit import Fit


def with_design_effect(fit: Fit, weights: WeightTally | None) -> Fit:
    """Note the fit's weights, and unless its errors are robust, allow for their being unequal."""
    if not weights:
        return fit
    if (effect := weights.design_effect) > 1 and not fit.errors:
        parts = [_core.with_design_effect(part, effect) for part in fit.dense.posteriors]
        fit = fit.with_robust_errors(fit.dense.with_posteriors(parts), None)
    return fit._replace(weights=weights)
