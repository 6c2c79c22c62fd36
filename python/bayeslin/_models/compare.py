"""Which of several fitted models the rows favour."""

from collections.abc import Mapping
from itertools import combinations
from math import isclose
from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, read_only
from bayeslin._columns.schema import listed
from bayeslin._estimators.protocol import _Estimator
from bayeslin._fitting.priors import Priors
from bayeslin._results.absorbed import AbsorbedEstimate
from bayeslin._results.evidence import Evidence, Observed, evidence_of
from bayeslin._results.family import (
    BINOMIAL,
    GAMMA,
    GAUSSIAN,
    NEGATIVE_BINOMIAL,
    POISSON,
    TWEEDIE,
    Likelihood,
)
from bayeslin._results.fit import ML, REML, Fit
from bayeslin._results.layout import Block
from bayeslin._results.questions import fit_of
from bayeslin._results.table import _Table

# Relative. Other routes to the same sums differ by rounding, and other rows by far more.
_SAME = 1e-9
_ROUNDING = 1e-14
_OVERDISPERSED = 1.2
_KINDS_OF_Y = {
    GAUSSIAN: "any number",
    BINOMIAL: "successes",
    POISSON: "count",
    NEGATIVE_BINOMIAL: "count",
    GAMMA: "amount",
    TWEEDIE: "amount",
}


class Comparison(_Table):
    """Models in order of their evidence, the best first. It prints and exports as `Summary` does.

    Attributes
    ----------
    names : ndarray of str
    log_evidence : ndarray
    log_bayes_factor : ndarray
        Against the best model, so never above 0.
    probability : ndarray
        That each model is the right one, if one is, and all were equally likely beforehand.
    best : str

    Examples
    --------
    >>> x = np.arange(8.0)[:, np.newaxis]
    >>> y = [0.1, 1.2, 1.9, 3.1, 4.0, 4.8, 6.1, 7.0]
    >>> fits = {str(power): bl.BayesianRegression().fit(x**power, y) for power in (3, 2, 1)}
    >>> bl.compare(fits).names.tolist()
    ['1', '2', '3']
    """

    def __init__(self, values: Mapping[str, float], count: float, notes: list[str]) -> None:
        # `compare` makes comparisons, and users only read them.
        names = sorted(values, key=lambda name: -values[name])
        self.names = read_only(np.array(names, dtype=object))
        self.best = names[0]
        self.log_evidence: Floats = read_only(np.array([values[name] for name in names]))
        self.log_bayes_factor: Floats = read_only(self.log_evidence - self.log_evidence[0])
        odds = np.exp(self.log_bayes_factor)
        self.probability: Floats = read_only(odds / odds.sum())
        columns = {
            key: vars(self)[key] for key in ("log_evidence", "log_bayes_factor", "probability")
        }
        self._blocks = [Block("Model comparison", {"n": count}, names, columns)]
        self._targets, self._is_vector, self._notes = [""], True, notes

    def _page(self, *, is_whole: bool) -> tuple[list[Block], list[str]]:
        block = self._blocks[0]
        headers = ("log evidence", "log Bayes factor", "probability")
        columns = dict(zip(headers, block.columns.values(), strict=True))
        return [block._replace(columns=columns)], self._notes


def compare(models: Mapping[str, object]) -> Comparison:
    """Return a table of each model's evidence and posterior probability.

    Evidences that cannot be compared are refused, with the reason: those of other rows or another
    target, of an improper prior other than a flat intercept that all share, of REML fits with
    different fixed effects, of ARD, and of ``noise="varying"``. Hierarchical fits by ``"ml"`` are
    compared with each other by BIC. Families must take y for the same kind of number, as the
    Poisson and the negative binomial do.

    Parameters
    ----------
    models : dict
        Maps a name to a fitted `BayesianRegression` or `HierarchicalRegression`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X[:, 0] + rng.normal(size=200)
    >>> fits = {name: bl.BayesianRegression().fit(X[:, [j]], y) for j, name in enumerate("ab")}
    >>> table = bl.compare(fits)
    >>> table.best, table.probability.round(3)
    ('a', array([1., 0.]))
    """
    if not isinstance(models, Mapping):
        raise TypeError(f"models must be a dict from name to model, not {type(models).__name__}")
    if len(models) < 2:
        raise ValueError(f"compare needs two models or more, but models has {len(models)}")
    evidences = {name: _evidence_of(name, model) for name, model in models.items()}
    for (a, first), (b, second) in combinations(evidences.items(), 2):
        if problem := _problem(first, second):
            raise ValueError(f"{a!r} and {b!r} cannot be compared: {problem}")
    one = next(iter(evidences.values()))
    count, notes = one.observed.n_samples, []
    if one.method == ML:
        notes.append("These fits maximise the likelihood, so each log evidence is -BIC / 2.")
    if not all(_are_weighed_alike(one, other) for other in evidences.values()):
        notes.append("The noise scales differ, so only the number of rows was checked to agree.")
    if raised := [name for name, found in evidences.items() if found.gain]:
        notes.append(f"Above log_evidence_, since a stronger prior fits better: {listed(raised)}")
    values = {
        name: found.value + found.gain - found.n_learned * np.log(count) / 2
        for name, found in evidences.items()
    }
    best = max(values, key=lambda name: values[name])
    if (family := evidences[best].family) and family.mean_square > _OVERDISPERSED:
        raise ValueError(
            f"{best!r} has the largest evidence, but its rows vary {family.mean_square:.3g} times "
            f"as much as the {family.likelihood.name} family says, which exaggerates every "
            'difference. Use family="negative-binomial" for counts, or add a group term'
        )
    return Comparison(values, count, notes)


def _evidence_of(name: object, model: object) -> Evidence:
    if not isinstance(name, str):
        raise TypeError(f"the names of the models must be text, but one is {name!r}")
    if not isinstance(model, _Estimator):
        raise TypeError(
            f"{name!r} must be a fitted BayesianRegression or HierarchicalRegression, not "
            f"{type(model).__name__}"
        )
    if not model.__sklearn_is_fitted__():
        raise ValueError(f"{name!r} cannot be compared: it is not fitted yet")
    found = evidence_of(fit_of(model), type(model).__name__)
    if isinstance(found, str):
        raise ValueError(f"{name!r} cannot be compared: {found}")
    return found._replace(gain=_gain_from_shrinking(fit_of(model), model.get_params()))


def _gain_from_shrinking(fit: Fit, parameters: Mapping[str, Any]) -> float:
    """Return how much higher the log evidence is if the default prior may shrink without limit.

    That prior is kept weak so that intervals hold. Its evidence would charge each of many small
    effects as a large one, and reject them all however clear they are together.
    """
    is_default = fit.learns_prior and parameters["prior_precision"] is None
    if not is_default or fit.noise.parts or not fit.moments:
        return 0.0
    estimate, moments = fit.estimate, fit.moments

    def solved(precision: str | None) -> list[_core.Posterior]:
        others: dict[str, Any] = {name: parameters.get(name) for name in Priors._fields[1:4]}
        stated = Priors(precision, **others).with_terms(parameters.get("priors"))
        priors = stated.for_core(fit.schema, estimate.has_intercept, bool(estimate.role))
        if not fit.is_gaussian:
            priors = [each.at_noise(fit.likelihood.dispersion) for each in priors]
        if isinstance(estimate, AbsorbedEstimate):
            return estimate.absorbed.core.fit(moments, priors)
        return _core.fit_dense(moments, estimate.has_intercept, priors)

    # A family's own evidence is not that of its working rows, but it gains as much as theirs does.
    parts = estimate.posteriors if fit.is_gaussian else solved(None)
    charge = np.log(moments.count) / 2  # as BIC's, for the variance that is learned
    return sum(
        max(peak.log_evidence - charge - part.log_evidence, 0.0)
        for peak, part in zip(solved("evidence"), parts, strict=True)
    )


def _problem(first: Evidence, second: Evidence) -> str | None:
    if first.absorbed != second.absorbed:
        return (
            "absorbed effects have a flat prior, which is improper, so both must absorb the same "
            "factors. To weigh a factor, fit it as a group term"
        )
    if problem := _other_families(first, second):
        return problem
    is_alike = _are_weighed_alike(first, second)
    problem = _other_rows(first.observed, second.observed, is_alike=is_alike)
    return problem or _other_priors(first, second, is_alike=is_alike)


def _other_families(first: Evidence, second: Evidence) -> str | None:
    mine, theirs = (
        each.family.likelihood if each.family else Likelihood() for each in (first, second)
    )
    if _KINDS_OF_Y[mine.name] != _KINDS_OF_Y[theirs.name]:
        return (
            f"the {mine.name} and {theirs.name} families take y for different kinds of number, so "
            "their likelihoods have other units. Score the models on held-out rows"
        )
    if mine.link != theirs.link and first.flat and first.method != ML:
        return (
            "their intercepts have flat priors on the scales of different links, which leaves an "
            "arbitrary constant. State intercept_prior, or compare their log_likelihood_"
        )
    return None


def _differ(first: tuple[Any, Any], second: tuple[Any, Any]) -> bool:
    """Say whether two pairs of a mean and a deviation differ by more than rounding."""
    slack = _SAME * first[1] + _ROUNDING * abs(first[0])
    return bool((abs(np.subtract(first, second)) > slack).any())


def _are_weighed_alike(first: Evidence, second: Evidence) -> bool:
    """A mixed model does not keep its rows' total weight, so only equal sums can show this."""
    mine, theirs = first.observed, second.observed
    if first.is_reweighted or second.is_reweighted:
        return not _differ((mine.mean[0], mine.deviation[0]), (theirs.mean[0], theirs.deviation[0]))
    return isclose(mine.weight, theirs.weight, rel_tol=_SAME)


def _other_rows(first: Observed, second: Observed, *, is_alike: bool) -> str | None:
    if len(first.mean) != len(second.mean):
        return f"they have {len(first.mean)} and {len(second.mean)} targets"
    order: slice | list[int] = slice(None)
    if first.names and second.names:
        if set(first.names) != set(second.names):
            return (
                f"they have other targets, {listed(first.names)} and {listed(second.names)}. An "
                "evidence is the probability of one target, in its own units"
            )
        order = [second.names.index(name) for name in first.names]
    if not isclose(first.n_samples, second.n_samples, rel_tol=_SAME):
        return (
            f"they were fitted on other rows, {first.n_samples:,.12g} and "
            f"{second.n_samples:,.12g} of "
            "them. Fit both on the same rows: drop those with a gap in either's columns first"
        )
    mine, theirs = (first.mean, first.deviation), (second.mean[order], second.deviation[order])
    if is_alike and _differ(mine, theirs):
        return (
            "the mean or the spread of y differs, so they were fitted on other rows, another "
            "target, or one in other units. Fit both on the same y"
        )
    return None


def _other_priors(first: Evidence, second: Evidence, *, is_alike: bool) -> str | None:
    if ML in (first.method, second.method):
        return (
            None
            if first.method == second.method
            else 'one has a likelihood that method="ml" maximised over the coefficients, which '
            "flatters it, and the other an evidence. Fit both in the same way"
        )
    if first.flat.keys() == second.flat.keys():
        if not is_alike:  # the columns' means are then weighted in different ways too
            return None
        differ = [name for name, mine in first.flat.items() if _differ(mine, second.flat[name])]
        how = "are in other units, or have other values"
    else:
        differ, how = sorted(first.flat.keys() ^ second.flat.keys()), "are in only one of them"
    if not differ:
        return None
    if REML in (first.method, second.method) and differ != ["intercept"]:
        return (
            "REML gives the fixed effects a flat prior, so they must be the same in both, but "
            f'these {how}: {listed(differ)}. Fit hierarchical models with method="ml" to compare '
            "their features"
        )
    return (
        "only one has an intercept with a flat prior, which is improper, and leaves an arbitrary "
        "constant in its evidence. Give both a flat intercept, or state intercept_prior"
    )
