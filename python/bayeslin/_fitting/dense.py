"""The solver for a model whose terms are all columns of X. It needs only the moments."""

from bayeslin import _core
from bayeslin._columns.schema import Schema
from bayeslin._fitting.drafts import Draft, solve
from bayeslin._fitting.model import Model, Solved
from bayeslin._results.accuracy import check_digits
from bayeslin._results.estimates import DenseEstimate
from bayeslin._results.fit import BAYES, LEAST_SQUARES, Fit
from bayeslin._results.moments import NamedMoments
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import Summed


def solve_dense(model: Model, source: Source) -> Solved:
    return solve(source, lambda moments: dense_draft(model, moments))[1]


def dense_draft(model: Model, moments: NamedMoments) -> Draft[Solved]:
    if not moments.core.features and not model.has_intercept:
        raise ValueError("there are no features and no intercept, so there is nothing to fit")
    return (_bayesian if model.priors else _least_squares)(model, moments)


def _bayesian(model: Model, moments: NamedMoments) -> Draft[Solved]:
    core, schema, _ = moments
    parts = _core.fit_dense(core, model.has_intercept, model.core_priors(schema))

    def finish(source: Source | None) -> Solved:
        fit = gaussian_fit(model, schema, DenseEstimate(parts), core)
        return Solved(schema, moments, fit, lambda: warn_of_fit(model, fit))

    return Draft(any(part.accuracy.wants_more_digits for part in parts), finish)


def _least_squares(model: Model, moments: NamedMoments) -> Draft[Solved]:
    features = model.coef_features(moments.schema.features, has_constant=model.has_intercept)
    core, schema, _ = moments.with_features(features)
    refined = _core.LeastSquaresFit(core, model.has_intercept)

    def finish(source: Source | None) -> Solved:
        while source and refined.wants_pass:
            refined.correct(source.reduce(Summed(refined.sums), features).value)
        fit = gaussian_fit(model, schema, DenseEstimate(refined.posteriors()), core)
        return Solved(moments.schema, moments, fit, lambda: warn_of_fit(model, fit))

    return Draft(refined.wants_precise, finish)


def gaussian_fit(
    model: Model,
    schema: Schema,
    estimate: DenseEstimate,
    moments: _core.Moments,
) -> Fit:
    """Return the fit of an estimate that was solved from these moments."""
    if model.priors:
        stated = model.priors.stated_precision(schema.features)
        is_learned = model.priors.is_learned
        return Fit(schema, estimate, BAYES, moments, stated_prior=stated, learns_prior=is_learned)
    return Fit(schema, estimate, LEAST_SQUARES, moments)


def warn_of_fit(model: Model, fit: Fit) -> None:
    parts, moments = fit.estimate.posteriors, fit.moments
    assert moments
    check_digits([part.accuracy for part in parts], precise=moments.precise)
