"""The one loop that fits every model: solve, reweight until the family settles, take errors."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import choice
from bayeslin._fitting.absorbed import solve_absorbed
from bayeslin._fitting.constraints import with_term_priors
from bayeslin._fitting.dense import dense_draft, solve_dense
from bayeslin._fitting.drafts import solve_moments
from bayeslin._fitting.families.family import Family, Stage, WorkingRows
from bayeslin._fitting.families.student import Student
from bayeslin._fitting.families.varying import Varying
from bayeslin._fitting.glm.fit import fit_family
from bayeslin._fitting.instruments import fit_two_stages
from bayeslin._fitting.many_levels import by_level_if_many
from bayeslin._fitting.mixed import solve_mixed
from bayeslin._fitting.model import Model, Solved
from bayeslin._fitting.residuals import rows_to_keep, with_checked_noise, with_sampling_errors
from bayeslin._fitting.robust import wants_robust_errors, with_robust_errors
from bayeslin._results.accuracy import check_digits
from bayeslin._results.estimates import DenseEstimate
from bayeslin._results.family import Likelihood
from bayeslin._results.fit import Fit
from bayeslin._results.moments import NamedMoments
from bayeslin._results.noise import NoiseModel
from bayeslin._results.weights import refuse_invented_variance, with_design_effect
from bayeslin._scan.samples import for_basis
from bayeslin._scan.source import Source

FAMILIES: dict[str, type[Family]] = {"varying": Varying, "student": Student}

_SAMPLE_CELLS = 2**22  # of the rows that a family's first rounds run on: 32 MB

Solver = Callable[[Model, Source], Solved]


def check_noise(noise: object, noise_variance: object, likelihood: Likelihood) -> str:
    name = choice(noise, "noise", ("auto", "constant", *FAMILIES))
    if name in FAMILIES or noise_variance is not None:
        option = f'noise="{name}"' if name in FAMILIES else "noise_variance"
        likelihood.require_gaussian(option, "a family says itself how its rows vary")
    if name == "varying" and noise_variance is not None:
        raise ValueError(
            'noise="varying" learns the noise, so it takes no noise_variance. For known error '
            "bars, fit with noise_scale"
        )
    return name


def fit_model(model: Model, source: Source) -> Solved:
    """Fit a model on a source, in as many passes as its family, terms and errors need."""
    if model.instruments:
        return fit_two_stages(model, source, _solver_for(model, source))
    solved = by_level_if_many(_fit_terms, model, source)
    if model.groups and source.weights:
        refuse_invented_variance(solved.fit, source.weights)
    fit = with_term_priors(
        model, solved.fit, lambda pinned: _fit_terms(pinned, source, solved.moments).fit
    )
    return solved if fit is solved.fit else solved._replace(fit=fit)


def _fit_terms(model: Model, source: Source, moments: NamedMoments | None = None) -> Solved:
    """`moments` are those of the rows, if an earlier fit has found them."""
    solver = _solver_for(model, source)
    family = FAMILIES.get(model.noise)
    is_robust = wants_robust_errors(model, source)
    if not model.likelihood.is_gaussian:
        return fit_family(model, None if solver is solve_dense else solver, source, is_robust)
    if family:
        _check_family(
            model, family, source, has_levels=solver is not solve_dense, is_robust=is_robust
        )
    if is_robust or solver is solve_absorbed:
        source.require_repeat("absorbing and robust errors need several passes")
    checks_noise = model.noise == "auto"
    is_weighted_least_squares = not (model.priors or is_robust) and "weight" in source.roles
    if checks_noise or is_weighted_least_squares:
        source.keep_sample(rows_to_keep)

    solved = (
        solve_moments(moments, partial(dense_draft, model)) if moments else solver(model, source)
    )
    solved.warn()
    if family:
        fit = _under_family(model, family, solver, source, solved, is_robust)
    elif is_weighted_least_squares:
        fit = with_sampling_errors(source, solved.fit)
    else:
        fit = with_checked_noise(source, solved.fit) if checks_noise else solved.fit
        if is_robust:  # the errors that the user asked for stand, beside any shape of the noise
            fit = with_robust_errors(model, source, solved.fit)._replace(noise=fit.noise)
    if source.weights:
        fit = with_design_effect(fit, source.weights)
    return solved if fit is solved.fit else solved._replace(fit=fit)


def _solver_for(model: Model, source: Source) -> Solver:
    if model.groups:
        return solve_mixed
    return solve_absorbed if "absorb" in source.roles else solve_dense


def _check_family(
    model: Model, family: type[Family], source: Source, *, has_levels: bool, is_robust: bool
) -> None:
    name = f'noise="{model.noise}"'
    if has_levels and not family.takes_levels:
        raise ValueError(
            f"{name} cannot go with groups or absorbed factors: it judges each residual by its "
            'leverage, which a level\'s effect changes. Use noise_scale, or noise="student"'
        )
    if is_robust and not family.takes_robust_errors:
        raise ValueError(
            f"{name} cannot go with robust or clustered errors: those take each row's weight for "
            "fixed, and here it depends on the row's residual. Use one or the other"
        )
    source.require_repeat(f"{name} needs several passes, to weigh each row")


def _under_family(
    model: Model, kind: type[Family], solver: Solver, source: Source, start: Solved, is_robust: bool
) -> Fit:
    """Refit each target of a Gaussian fit, which has its own weights."""
    gaussian, n_targets = start.fit, start.schema.n_targets
    sample, stages = None, [Stage.ALL]
    if solver is solve_dense:
        found = source.sample(for_basis(_SAMPLE_CELLS), start.schema.features)
        sample = found.chunk.data
        stages = stages if found.share == 1 else [Stage.SAMPLE, Stage.REST]
    elif n_targets > 1:
        raise ValueError(
            f'under noise="{model.noise}" each target weighs the rows in its own way, and so has '
            "its own absorbed effects. Fit each target alone"
        )
    precise = bool(gaussian.moments and gaussian.moments.precise)
    fits, noises = [], []
    for target, priors in enumerate(model.core_priors(gaussian.schema, solver is solve_absorbed)):
        rows = WorkingRows(source, start.schema, target, precise=precise)
        fit, of_target = gaussian, sample and sample.of_target(target)
        if n_targets > 1:
            fit = fit._replace(estimate=DenseEstimate([fit.estimate.posteriors[target]]))
        family, is_settled = kind(fit, of_target), True
        for stage in stages:
            rows.stand_in = None if stage is Stage.REST else of_target
            fit, is_settled = _rounds(model, priors, family, stage, solver, rows, fit)
        fit, noise = family.finish(fit, is_settled)
        rows.weighing = family.weights()
        fits.append(with_robust_errors(model, rows, fit) if is_robust else fit)
        noises.append(noise)

    parts = [fit.estimate.posteriors[0] for fit in fits]
    if all(part.accuracy.trusts_coef for part in gaussian.estimate.posteriors):  # or it has warned
        check_digits([part.accuracy for part in parts], precise=True)
    estimate = fits[0].estimate if n_targets == 1 else DenseEstimate(parts)
    finished = gaussian._replace(estimate=estimate, noise=NoiseModel(model.noise, noises))
    if is_robust:
        edf = [fit.details["edf"][0] for fit in fits if "edf" in fit.details]
        details = {"edf": np.array(edf)} if edf else {}
        finished = finished._replace(errors=fits[0].errors, details=details)
    return finished


def _rounds(
    model: Model,
    priors: _core.Priors,
    family: Family,
    stage: Stage,
    solver: Solver,
    rows: WorkingRows,
    fit: Fit,
) -> tuple[Fit, bool]:
    """Weigh the rows and solve, in turn. Return the last fit, and whether it had settled."""
    for _ in range(family.most_rounds(stage)):
        rows.weighing, noise = family.weights(), family.noise_variance()
        this_round = model._replace(
            round_priors=priors if noise is None else priors.at_noise(noise)
        )
        fit = solver(this_round, rows).fit
        if family.step(rows.sums, fit, stage):
            return fit, True
    return fit, False
