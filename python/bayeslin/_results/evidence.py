"""What a fit says of the probability of its targets, and what that may be set beside."""

from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.schema import Schema
from bayeslin._results.curves import penalised
from bayeslin._results.fit import AVERAGE, BAYES, LEAST_SQUARES, ML, REML, Fit
from bayeslin._results.mixed import MixedEstimate

_INTERCEPT = {"intercept": (1.0, 0.0)}


class Observed(NamedTuple):
    """A fingerprint of the targets, which does not depend on the order of the rows."""

    names: tuple[str, ...]
    n_samples: float
    mean: Floats
    deviation: Floats
    weight: float  # behind the mean and the deviation; it differs from the count under noise scales

    @classmethod
    def of(cls, moments: _core.Moments, schema: Schema) -> "Observed":
        targets = moments.with_features([])
        return cls(
            schema.target_names,
            moments.count,
            targets.mean(),
            np.sqrt(targets.scatter().diagonal() / moments.weight),
            moments.weight,
        )


class Evidence(NamedTuple):
    value: float  # a logarithm, summed over the targets
    observed: Observed
    flat: dict[str, tuple[float, float]]  # what has a flat prior: its column's mean and deviation
    method: str = BAYES
    n_learned: int = 0  # under ML, the numbers that the likelihood was maximised over


def evidence_of(fit: Fit, owner: str) -> Evidence | str:
    """Return what `compare` needs of a fit, or the reason why it has nothing to compare."""
    if fit.method == LEAST_SQUARES:
        return (
            "least squares has a flat prior, which is improper, and leaves an arbitrary constant "
            "in the evidence. Use BayesianRegression, or compare aic_ or bic_"
        )
    if fit.method == AVERAGE:
        return (
            "a ModelAverage has an improper prior on the noise. It has compared the subsets of its "
            "own columns already: see top_models"
        )
    if fit.intervals or not fit.estimate.posteriors:
        return f"{owner} has no evidence. Use BayesianRegression"
    if fit.estimate.posteriors[0].relevant:
        return (
            "ARD has maximised its evidence over a precision for each feature, which flatters "
            "it. Use ModelAverage to weigh features, or score the models on held-out rows"
        )
    if fit.noise.kind == "varying":
        return (
            'under noise="varying" its evidence takes the shape of the noise as known, though '
            "that was fitted, which flatters it. Score the models on held-out rows"
        )
    if isinstance(fit.estimate, MixedEstimate):
        return _mixed_evidence(fit, fit.estimate)
    return _bayesian_evidence(fit)


def _bayesian_evidence(fit: Fit) -> Evidence | str:
    parts = fit.estimate.posteriors
    assert fit.moments
    if (value := sum(part.log_evidence for part in parts)) == -np.inf:
        return (
            "its prior is improper, since prior_precision is flat in some direction, and that "
            "leaves an arbitrary constant in the evidence. State a proper one, or none"
        )
    if not all(part.accuracy.trusts_noise for part in parts):
        return (
            "its residuals are too small for plain moments to measure. Use "
            "Moments(precise=True), or fit on the rows themselves"
        )
    if any(part.dof <= 0 for part in parts):
        return "it has too few rows to learn the noise. Add rows, or state noise_variance"
    flat = {name: (float(len(keys)), 0.0) for name, keys in fit.estimate.factors.items()}
    if parts[0].has_flat_intercept:
        flat |= _INTERCEPT
    return Evidence(value, Observed.of(fit.moments, fit.schema), flat)


def _mixed_evidence(fit: Fit, estimate: MixedEstimate) -> Evidence | str:
    core, features, population = estimate.core, fit.schema.features, estimate.posteriors[0]
    if not core.accuracy.trusts_noise:
        return "its residuals are too small to measure, so its likelihood means nothing"
    columns = zip(features.coef_names, core.centre, core.spread, strict=True)
    flat = {
        name: (mean, deviation)
        for j, (name, mean, deviation) in enumerate(columns)
        if j not in population.dropped
    }
    if estimate.has_intercept:
        flat |= _INTERCEPT
    y_mean, y_deviation = np.array([[core.y_centre], [core.y_spread]])
    observed = Observed(fit.schema.target_names, core.weight, y_mean, y_deviation, core.weight)
    if fit.method == REML:
        return Evidence(-core.criterion / 2, observed, flat, REML)
    if penalised(features):
        return 'BIC cannot count the parameters of its splines. Fit it with method="reml"'
    return Evidence(-core.criterion / 2, observed, flat, ML, len(flat) + estimate.n_variances + 1)
