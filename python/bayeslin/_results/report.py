"""The `Summary` of a fit, and the figures above its table."""

from collections.abc import Sequence

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import number
from bayeslin._columns.schema import listed
from bayeslin._results.absorbed import AbsorbedEstimate
from bayeslin._results.contrasts import rebased
from bayeslin._results.curves import curves_of
from bayeslin._results.fit import BAYES, FIRST_STAGE, LEAST_SQUARES, POINT, PRIOR_NOTE, REML, Fit
from bayeslin._results.mixed import MixedEstimate
from bayeslin._results.summary import Summary, Uncertainty
from bayeslin._results.weak_instruments import WeakInstruments

Facts = list[dict[str, float]]  # for each target
_NOTABLE_SHRINKAGE = 0.15  # coefficients that the prior decides


def summarise(
    fit: Fit, title: str, level: float, facts: Facts | None = None, notes: Sequence[str] = ()
) -> Summary:
    """Return the table of a fit's coefficients. By default, its method chooses the facts."""
    if fit.method == POINT:
        number(level, "level", above=0, below=1)
        return _point_summary(fit, title, [*family_notes(fit), *notes])
    fit.require_measured_noise()
    if facts is None:
        facts, notes = _facts(fit), [*_notes(fit), *notes]
    fit = fit.spelt_out()
    dense, names = fit.dense, fit.schema.features.coef_names
    stderr = fit.each(lambda part: part.deviations())
    dof = fit.by_target(dense.parameter_dofs())
    return Summary(
        title,
        fit.schema,
        fit.parameter_names(),
        fit.each(lambda part: part.mean()),
        facts,
        uncertainty=Uncertainty(stderr, dof, level, with_p_values=fit.method == LEAST_SQUARES),
        shown=rebased(
            dense.posteriors,
            fit.schema.features,
            stderr,
            has_levels=dense.n_absorbed > 0,
            dofs_of=dense.dofs_of,
        ),
        exact=fit.infer_sums(fit.shown_sums()[1], 0, level) if fit.region else None,
        redundant=[names[j] for j in dense.posteriors[0].dropped],
        notes=notes,
    )


def dropped_note(n_dropped: int) -> str:
    return f"Dropped {n_dropped:,} {'row' if n_dropped == 1 else 'rows'} with a missing value"


def _point_summary(fit: Fit, title: str, notes: Sequence[str]) -> Summary:
    estimate, profile = fit.estimate, fit.profile()
    coef, facts = np.asarray(estimate.coef()), []
    for t, slopes in enumerate(coef):
        about = {"n": profile.weight} if profile else {}
        if "alpha" in fit.details:
            about["alpha"] = fit.details["alpha"][t]
        facts.append(about | {"non-zero": int(np.count_nonzero(slopes))})
    if estimate.has_intercept:
        coef = np.column_stack([estimate.intercept(), coef])
    return Summary(
        title, fit.schema, fit.parameter_names(), fit.by_target(coef), facts, notes=notes
    )


def goodness(fit: Fit) -> Facts:
    """Return the R², information criteria and F test of a least-squares fit."""
    from scipy.special import fdtrc

    assert fit.moments
    estimate, parts, facts = fit.estimate, fit.estimate.posteriors, []
    is_within = isinstance(estimate, AbsorbedEstimate)
    judge = _core.goodness_of_fit
    if isinstance(estimate, AbsorbedEstimate):
        judge = estimate.absorbed.core.goodness
    for part, found in zip(parts, judge(fit.moments, parts), strict=True):
        about = {"R²": found.r_squared, "adjusted R²": found.adjusted_r_squared}
        f_dof, f_statistic = found.f_dof, found.f_statistic
        if is_within and fit.key_columns:
            about["within R²"] = found.within_r_squared
        elif is_within:  # the levels are features, so the test covers them too
            f_dof = found.f_dof + fit.dense.n_absorbed - 1
            odds = found.r_squared / max(1 - found.r_squared, np.finfo(float).tiny)
            f_statistic = np.nan if part.has_sandwich else odds * part.dof / f_dof
        p_value = float(fdtrc(f_dof, part.dof, f_statistic))
        about |= {"AIC": found.aic, "BIC": found.bic, "F": f_statistic, "F p-value": p_value}
        facts.append(about)
    return facts


def _facts(fit: Fit) -> Facts:
    estimate, parts, facts = fit.estimate, fit.estimate.posteriors, []
    of_least_squares = goodness(fit) if fit.method == LEAST_SQUARES else None
    noise_dofs, edfs = fit.noise.dofs(len(parts)), fit.edf()
    for t, part in enumerate(parts):
        about = {"n": part.weight}
        if of_least_squares:
            shown = fit.spelt_out().estimate.posteriors[t]
            about["rank"] = len(shown.coef) - len(shown.dropped)
        if fit.family and not fit.is_gaussian:
            about |= fit.family.facts()
            if fit.method == BAYES and part.log_evidence > -np.inf:
                about["log evidence"] = part.log_evidence
            facts.append(about | _edf_facts(edfs[t]))
            continue
        if noise_dofs[t] < np.inf:
            about |= {"noise scale": part.noise_variance**0.5, "noise dof": noise_dofs[t]}
        else:
            about["noise std"] = part.noise_variance**0.5
        if isinstance(estimate, MixedEstimate) and fit.method != BAYES:
            name = "restricted log-likelihood" if fit.method == REML else "log-likelihood"
            about[name] = -0.5 * estimate.core.criterion
        elif FIRST_STAGE in fit.details:
            about["dof"] = part.dof
            about |= {f"first-stage F of {name}": f for name, f in fit.details[FIRST_STAGE]}
        elif fit.region:
            about["dof"] = part.dof
        elif of_least_squares:
            about |= {"dof": part.dof, "log-likelihood": _core.log_likelihood(part)}
            about |= of_least_squares[t]
        else:
            about |= {"dof": part.dof, "log evidence": part.log_evidence}
        facts.append(about | _edf_facts(edfs[t]))
    return facts


def _edf_facts(edfs: dict[str, float]) -> dict[str, float]:
    return {f"edf of {name}": round(edf, 2) for name, edf in edfs.items()}


def family_notes(fit: Fit) -> list[str]:
    return fit.family.notes(fit.schema.features.preparation.labels) if fit.family else []


def _notes(fit: Fit) -> list[str]:
    dense, names = fit.dense, fit.schema.features.coef_names
    notes = family_notes(fit) + dense.notes(names)
    if fit.errors:
        notes.append(f"Errors: {fit.errors}")
        if apart := fit.schema.features.apart:
            notes.append(
                f"The levels of {listed(apart)} are too many for robust errors of their own."
            )
    if fit.weights and fit.weights.is_sampling:
        effect = fit.weights.design_effect
        notes.append(f"Sampling weights: the errors allow for their design effect of {effect:.3g}.")
    if note := fit.noise.note(fit.schema):
        notes.append(note)
    if isinstance(fit.region, WeakInstruments):
        notes.append("The instruments may be weak, so the intervals are Anderson and Rubin's.")
    if note := fit.details.get(PRIOR_NOTE) or _shrinkage_note(fit):
        notes.append(note)
    if dense.posteriors[0].relevant:
        is_used = np.any([part.relevant for part in dense.posteriors], axis=0)
        if unused := [name for name, used in zip(names, is_used, strict=True) if not used]:
            notes.append(f"Irrelevant features: {listed(unused)}")
    return notes


def _shrinkage_note(fit: Fit) -> str | None:
    """Say how much a learned prior has decided, of the coefficients that are not a curve's."""
    features, dense = fit.schema.features, fit.dense
    if not fit.learns_prior or fit.region or dense.posteriors[0].relevant:
        return None
    curves = curves_of(features)
    n_bends = sum(len(curve.bends) for curve in curves)
    n_lines = sum(len(curve.features) for curve in curves) - n_bends
    # Each categorical's levels add up to the constant, which the first may have to supply.
    n_sums = max(len(features.level_ranges) - (not dense.has_intercept and not dense.n_absorbed), 0)
    n_unknown = np.isinf(dense.posteriors[0].deviations()[dense.has_intercept :]).sum()
    n_free = features.width - n_bends - n_sums - n_unknown
    kept = min(
        part.effective_coefficients() - (sum(edfs.values()) - n_lines)
        for part, edfs in zip(dense.posteriors, fit.edf(), strict=True)
    )
    if n_free - kept < _NOTABLE_SHRINKAGE:
        return None
    return (
        f"The learned prior shrinks: {n_free:,} coefficients count as {kept:,.1f}. "
        "prior_precision=0 does not."
    )
