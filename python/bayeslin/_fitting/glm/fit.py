"""A family's fit from start to end: the census, the rounds, the likelihood and the errors."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import TooLargeError
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.weights import COUNTS
from bayeslin._fitting.dense import warn_of_fit
from bayeslin._fitting.families.family import WorkingRows
from bayeslin._fitting.glm.census import Census, take_census
from bayeslin._fitting.glm.dense import DenseRounds
from bayeslin._fitting.glm.dispersion import with_checked_dispersion
from bayeslin._fitting.glm.levels import LevelRounds, weights_at
from bayeslin._fitting.glm.newton import MOST_ROUNDS, Newton
from bayeslin._fitting.glm.one_intercept import (
    InterceptRounds,
    suits_one_intercept,
    wants_quadrature,
)
from bayeslin._fitting.glm.rounds import Rounds, Sums
from bayeslin._fitting.glm.shapes import Shapes
from bayeslin._fitting.glm.silent import silent_levels
from bayeslin._fitting.model import Model, Solved
from bayeslin._fitting.priors import Priors
from bayeslin._fitting.residuals import rows_to_keep
from bayeslin._fitting.robust import with_robust_errors
from bayeslin._results.family import FittedFamily
from bayeslin._results.fit import Fit
from bayeslin._results.mixed import MixedEstimate
from bayeslin._results.weights import with_design_effect
from bayeslin._scan.held import in_memory
from bayeslin._scan.source import MemorySource, Source
from bayeslin._scan.statistics import Each, KeySums, Summed

Solver = Callable[[Model, Source], Solved]
SomeRounds = TypeVar("SomeRounds", bound=Rounds)

_TOLERANCE = 1e-4  # in standard errors
_EXACT = 1e-8  # for a small fit whose prior is not learned, which is often checked to six digits
_SMALL_FIT = 2e5  # rows times features
# A sample is fitted first if it is this much smaller, and has enough events for each coefficient.
_SAMPLE_SHARE, _EVENTS_EACH, _SAMPLE_CELLS = 1 / 8, 8, 2**22
_SAMPLE_TOLERANCE, _SAMPLE_ROUNDS = 0.1, 12
# A bias is refused if it is over the first share of a coefficient, and the second of its error.
_LEAST_BIAS, _MOST_BIAS = 0.01, 0.5


def fit_family(model: Model, solver: Solver | None, source: Source, is_robust: bool) -> Solved:
    """`solver` is the Gaussian one of a model with levels."""
    assert model.priors
    source.keep_sample(lambda chunk: max(rows_to_keep(chunk), _most_sampled(chunk)))
    fitter = _Fitter(model, solver, source)
    fit, sums = fitter.fit()
    is_unequal = bool(source.weights and source.weights.design_effect > 1)
    checked = fit
    if model.noise == "auto" and "absorb" in source.roles and fitter.census.is_binomial:
        _refuse_incidental_bias(fit, fitter.census.totals.trials)
    if model.noise == "auto" and (fitter.census.totals.not_binary or not fitter.census.is_binomial):
        checked = with_checked_dispersion(source, fit, sums.pearson)
    if is_robust or (is_unequal and not model.groups):
        rows = WorkingRows(source, fitter.census.schema, 0, precise=False)
        rows.weighing = weights_at(fit, fitter.shapes.likelihood, fitter.used)
        robust = with_robust_errors(
            model if is_robust else model._replace(covariance="HC1"), rows, fit
        )
        fit = robust._replace(family=checked.family, weights=source.weights)
    else:
        fit = with_design_effect(checked, source.weights)
    return Solved(fitter.census.schema, None, fit, lambda: None)


def _refuse_incidental_bias(fit: Fit, trials: float) -> None:
    """With T trials for each absorbed effect, the coefficients are too large by about 1 / T.

    That bias does not shrink as levels are added (Neyman and Scott, 1948), though the errors do.
    """
    share = (fit.dense.n_absorbed - 1) / trials
    if share <= _LEAST_BIAS:
        return
    estimates, errors = fit.dense.posteriors[0].contrasts(fit.shown_sums()[1]).T
    if (share * np.abs(estimates) > _MOST_BIAS * errors).any():
        raise ValueError(
            f"the absorbed levels have about {1 / share:.0f} yes/no rows each, which makes the "
            f"coefficients some {share / (1 - min(share, 0.5)):.0%} too large, and their intervals "
            'miss. Use a group term such as (1 | g), or noise="constant" for the textbook fit'
        )


def _most_sampled(chunk: Chunk) -> int:
    return _SAMPLE_CELLS // (2 * chunk.schema.features.n_numbers + 2 * len(chunk.x_parts) + 30)


class _Fitter:
    def __init__(self, model: Model, solver: Solver | None, source: Source) -> None:
        assert model.priors
        self._model, self._solver, self._source = model, solver, source
        self.census = self._all_rows = take_census(source, model.likelihood)
        if model.priors.intercept_prior is None:
            self.census.require_events(model.likelihood)
        self.used = silent_levels(source, self.census) if "absorb" in source.roles else None
        if self.used:
            self._require_levels()
        features = self.census.schema.features
        if solver:
            features = model.coef_features(
                features, has_constant=model.has_intercept or not model.groups
            )
        elif not features.width and not model.has_intercept:
            raise ValueError("there are no features and no intercept, so there is nothing to fit")
        self._features = features
        self.shapes = self._shapes(self.census)
        self._newton = self._newton_for(self.shapes)

    def _require_levels(self) -> None:
        try:
            self.census = take_census(self._source, self._model.likelihood, self.used)
        except ValueError:
            raise ValueError(
                "no absorbed level has both kinds of outcome, so there is nothing to fit. Use a "
                "group term instead"
            ) from None

    def _shapes(self, census: Census) -> Shapes:
        return Shapes(
            self._model.likelihood,
            census,
            lambda features: self._source.sample(rows_to_keep, features),
            has_groups=bool(self._model.groups),
        )

    def _newton_for(self, shapes: Shapes) -> Newton:
        model, schema = self._model, self.census.schema.with_features(self._features)
        assert model.priors
        (priors,) = model.core_priors(schema, "absorb" in self._source.roles)
        is_learned, observed = model.priors.is_learned, self.census.observed
        priors = priors.with_observations(max(observed.size(model.likelihood) / observed.rows, 1))
        return Newton(
            shapes,
            priors,
            self._features,
            self._deviations,
            is_learned=is_learned,
            may_hold_back=is_learned or model.bounds_separation,
        )

    def _deviations(self) -> Floats:
        profile = self._source.reduce(Summed(_core.Profile.of_rows), self._features).value
        return np.array(profile.deviation)

    def fit(self) -> tuple[Fit, Sums]:
        model, source, census = self._model, self._source, self.census
        likelihood, level = self.shapes.likelihood, census.constant(self.shapes.likelihood)
        from_y = likelihood.link == "log" and (census.mean >= 0.5 or likelihood.learns_dispersion)
        if not self._solver:
            start = self._fit_of_sample(level, from_y) or from_y
            return self._finish(self._converged(DenseRounds(model, source, census, level, start)))
        if suits_one_intercept(model, likelihood) and (chunk := self._rows_to_sort()):
            rounds = InterceptRounds(model, chunk, census, likelihood, level)
            self._converged(rounds).solved.warn()
            assert rounds.sums
            best = census.totals.best_log_likelihood + census.totals.least_loss / 2
            fit, log_likelihood = rounds.finished(best)
            family = self._family(rounds.sums.loss, log_likelihood)
            family = family._replace(uses_quadrature=rounds.uses_quadrature)
            return fit._replace(family=family), rounds.sums
        levels = LevelRounds(model, self._solver, source, census, self.used, level, from_y=from_y)
        return self._finish(self._converged(levels))

    def _rows_to_sort(self) -> Chunk | None:
        """Return the rows if they are in memory, or if small groups make it worth holding them."""
        source = self._source
        if source.chunk or not self.census.is_binomial:
            return source.chunk
        keys = source.reduce(Each(_group_keys)).keys
        if wants_quadrature(self.census, len(keys)):
            kind = source.weights.weighting.kind if source.weights else COUNTS
            return in_memory(source, kind).chunk
        return None

    def _fit_of_sample(self, level: float, from_y: bool) -> _core.Posterior | None:
        """Return a start that spares some passes over all the rows, if a sample can give one."""
        source, census, features = self._source, self.census, self._features
        n_rows = source.n_seen - source.n_dropped
        needed = _EVENTS_EACH * (features.width + 10) * census.totals.rows / max(census.events, 1)
        size = int(max(needed, n_rows / 32))
        if size > _SAMPLE_SHARE * n_rows or (source.chunk and n_rows * features.width < _SMALL_FIT):
            return None
        most = size if source.chunk else n_rows // 4  # a pass over files costs far more
        sample = source.sample(lambda chunk: min(most, _most_sampled(chunk)), features).chunk
        if sample.n_rows < needed / 2:
            return None
        rows = MemorySource(sample)
        with suppress(ValueError, TooLargeError):
            of_sample = take_census(rows, self._model.likelihood)
            model = self._model._replace(priors=Priors(None))
            (priors,) = model.core_priors(of_sample.schema)
            shapes = self._shapes(of_sample)
            newton = Newton(
                shapes,
                priors,
                features,
                lambda: np.ones(features.width),
                is_learned=True,
                may_hold_back=False,
            )
            rounds = DenseRounds(model, rows, of_sample, level, from_y)
            if newton.converge(rounds, _SAMPLE_TOLERANCE, _SAMPLE_ROUNDS):
                self.shapes.likelihood = shapes.likelihood
                return rounds.posterior
        return None

    def _converged(self, rounds: SomeRounds) -> SomeRounds:
        assert self._model.priors
        size = (self._source.n_seen - self._source.n_dropped) * (self._features.width + 10)
        is_exact = size < _SMALL_FIT and not self._model.priors.is_learned
        tolerance = (_EXACT * 100 if self._model.groups else _EXACT) if is_exact else _TOLERANCE
        if not self._newton.converge(rounds, tolerance):
            raise ValueError(
                f"the {self.shapes.likelihood.name} fit has not converged in {MOST_ROUNDS} rounds. "
                "Look for an offset or a feature of a huge size, or let fewer slopes vary"
            )
        return rounds

    def _finish(self, rounds: DenseRounds | LevelRounds) -> tuple[Fit, Sums]:
        """Give the last fit the family's own likelihood, and without groups Fisher's errors."""
        shapes, model, likelihood = self.shapes, self._model, self.shapes.likelihood
        gain = 0.0  # of the last step
        if (
            isinstance(rounds, LevelRounds)
            or not likelihood.is_canonical
            or likelihood.learns_dispersion
        ):
            rounds.solve(likelihood, self._newton.priors(), expected=not model.groups)
        else:
            gain = self._newton.length**2
        fit, sums = rounds.fit(), rounds.sums
        assert sums
        if isinstance(rounds, LevelRounds):
            rounds.solved.warn()
        else:
            warn_of_fit(model, fit)
        loss, totals = sums.loss - gain, self.census.totals
        at_best = shapes.for_likelihood(loss)
        if likelihood.shape or likelihood.learns_dispersion:
            totals = take_census(self._source, at_best, self.used).totals
        fall = (loss - totals.least_loss) / (2 * at_best.dispersion)
        log_likelihood, estimate = totals.best_log_likelihood - fall, fit.dense
        if isinstance(estimate, MixedEstimate):
            core = estimate.core.of_family(likelihood.learns_dispersion, False, log_likelihood)
            estimate, log_likelihood = estimate.with_core(core), -core.criterion / 2
        else:
            dof, (part,) = math.inf, estimate.posteriors
            evidence = log_likelihood + _core.occam_factor(part)
            if likelihood.learns_dispersion:
                dof = shapes.spare_rows(fit)
            part = _core.finished_fit(part, likelihood.dispersion, dof, evidence)
            estimate = estimate.with_posteriors([part])
        return fit._replace(estimate=estimate, family=self._family(loss, log_likelihood)), sums

    def _family(self, loss: float, log_likelihood: float) -> FittedFamily:
        census = self.census
        return FittedFamily(
            self.shapes.likelihood,
            deviance=max(loss - census.totals.least_loss, 0.0),
            log_likelihood=log_likelihood,
            observed=census.observed,
            silent=self.used.levels if self.used else {},
            n_silent_rows=self._all_rows.totals.rows - census.totals.rows,
            is_held_back=self._newton.is_held_back,
        )


def _group_keys(chunk: Chunk) -> KeySums:
    keys = chunk.keys("groups")[0]
    return KeySums(keys, np.empty((0, len(keys))))
