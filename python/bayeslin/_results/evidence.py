"""What a fit says of the probability of its targets, and what that may be set beside."""

from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.schema import Schema
from bayeslin._results.curves import penalised
from bayeslin._results.family import FittedFamily
from bayeslin._results.fit import AVERAGE, BAYES, LEAST_SQUARES, ML, Fit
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
    absorbed: frozenset[tuple[str, int]] = frozenset()  # each factor's name and number of levels
    is_reweighted: bool = False  # a mixed model's means and deviations are of reweighted rows
    family: FittedFamily | None = None  # if it is not the Gaussian
    gain: float = 0.0  # that `value` would have if the default prior could shrink without limit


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
    if fit.region:
        return (
            f"the evidence of a fit with {fit.region.cause} is not known. Score it on held-out rows"
        )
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
        found = _mixed_evidence(fit, fit.estimate)
    else:
        found = _bayesian_evidence(fit)
    if isinstance(found, str) or not fit.family or fit.is_gaussian:
        return found
    return _of_family(found, fit, fit.family)


def _of_family(evidence: Evidence, fit: Fit, family: FittedFamily) -> Evidence:
    """The moments of a family's fit are those of its working rows, and so tell nothing of y."""
    count, trials, total = family.observed
    mean, size = np.array([[total / count], [trials / count]])
    likelihood, n_learned = family.likelihood, evidence.n_learned + bool(family.likelihood.shape)
    return evidence._replace(
        observed=Observed(fit.schema.target_names, count, mean, size, count),
        flat=dict.fromkeys(evidence.flat, (1.0, 0.0)),
        n_learned=n_learned + (likelihood.learns_dispersion and fit.method != ML),
        is_reweighted=False,
        family=family,
    )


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
    flat = _INTERCEPT if parts[0].has_flat_intercept else {}
    absorbed = frozenset((name, len(keys)) for name, keys in fit.estimate.factors.items())
    return Evidence(value, Observed.of(fit.moments, fit.schema), flat, absorbed=absorbed)


def _mixed_evidence(fit: Fit, estimate: MixedEstimate) -> Evidence | str:
    core, features, population = estimate.core, fit.schema.features, estimate.posteriors[0]
    if not core.accuracy.trusts_noise:
        return "its residuals are too small to measure, so its likelihood means nothing"
    precisions = population.prior_precision()
    flat = {
        name: (core.centre[j], core.spread[j])
        for j, name in enumerate(features.coef_names)
        if not precisions[j] and j not in population.dropped
    }
    if population.has_flat_intercept:
        flat |= _INTERCEPT
    y_mean, y_deviation = np.array([[core.y_centre], [core.y_spread]])
    observed = Observed(fit.schema.target_names, core.weight, y_mean, y_deviation, core.weight)
    is_reweighted = fit.is_scaled or bool(fit.noise.parts)
    evidence = Evidence(
        -core.criterion / 2, observed, flat, fit.method, is_reweighted=is_reweighted
    )
    if fit.method != ML:
        return evidence
    if penalised(features):
        return 'BIC cannot count the parameters of its splines. Fit it with method="reml"'
    n_learned = len(flat) + estimate.n_variances + population.learns_noise + len(fit.noise.parts)
    return evidence._replace(n_learned=n_learned)
