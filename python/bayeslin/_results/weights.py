"""The errors of a fit under sampling weights, where there are no residuals to make a sandwich."""

from bayeslin import _core
from bayeslin._columns.weights import WeightTally
from bayeslin._results.fit import Fit

_INVENTED = 0.1  # the largest share of the noise's variance that may pass for the groups'


def with_design_effect(fit: Fit, weights: WeightTally | None) -> Fit:
    """Note the fit's weights, and unless its errors are robust, allow for their being unequal."""
    if not weights:
        return fit
    if (effect := weights.design_effect) > 1 and not fit.errors:
        parts = [_core.with_design_effect(part, effect) for part in fit.dense.posteriors]
        fit = fit.with_robust_errors(fit.dense.with_posteriors(parts), None)
    return fit._replace(weights=weights)


def refuse_invented_variance(fit: Fit, weights: WeightTally) -> None:
    """Under unequal weights, a group's mean varies more than a mixed model expects of its rows.

    The model takes the excess, which is σ² (D - 1) over the group's rows, for a group effect.
    """
    for name, keys in fit.estimate.factors.items():
        size = weights.rows / len(keys)
        if name not in fit.schema.features.apart and weights.design_effect - 1 > _INVENTED * size:
            raise ValueError(
                f"the sampling weights are so unequal, with a design effect of "
                f"{weights.design_effect:.2g}, that in groups of about {size:.0f} rows they would "
                f"pass for a variance between the groups of {name!r}. Cluster the errors by group "
                "instead. If the weights are precisions, give them as noise_scale"
            )
