"""Fitting a categorical of very many levels as a term by level, with no matrix for its levels.

Under the learned prior its levels have a variance of their own, so they are a group term. Under a
flat prior they are an absorbed factor. `_results/spelt_out.py` shows them as coefficients again.
"""

from collections.abc import Callable

from bayeslin._columns.schema import ManyLevelsError
from bayeslin._fitting.group_terms import GroupTerms
from bayeslin._fitting.model import Model, Solved
from bayeslin._results.fit import BAYES
from bayeslin._scan.source import Source

_MOST_STEPS = 200


def by_level_if_many(
    fit: Callable[[Model, Source], Solved], model: Model, source: Source
) -> Solved:
    """Fit a model, and start again whenever a categorical turns out to have many levels."""
    has_shape = source.plan and source.plan.parsed.has_shape
    if has_shape or not (source.can_repeat and _can_set_apart(model)):
        return fit(model, source)
    while True:
        try:
            source.limit_dense_levels()
            if not (layout := source.roles.get("groups")):
                return fit(model, source)
            groups = GroupTerms.of(layout, None, "full", True, _MOST_STEPS)
            solved = fit(model._replace(groups=groups._replace(are_categoricals=True)), source)
            return solved._replace(fit=solved.fit._replace(method=BAYES))
        except ManyLevelsError as found:
            names, n_targets = found.args
            source.set_apart(names, "groups" if _learns(model, source, n_targets) else "absorb")


def _can_set_apart(model: Model) -> bool:
    if model.groups or model.noise == "varying":
        return False
    if not (priors := model.priors):
        return True
    is_plain = priors.prior_mean is None and priors.intercept_prior is None and not priors.by_term
    return is_plain and (priors.prior_precision is None or priors.is_flat)


def _learns(model: Model, source: Source, n_targets: int) -> bool:
    """Group terms take one target, and have no robust errors and no absorbed factors."""
    is_plain = model.covariance == "classical" and source.roles.keys().isdisjoint(
        {"absorb", "cluster"}
    )
    return bool(model.priors and model.priors.is_learned) and is_plain and n_targets == 1
