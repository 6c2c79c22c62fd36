"""Yes/no rows or Poisson counts in memory, with one intercept that varies by group.

The rows are sorted by group once, so that each group's effect is integrated out where its rows are
in cache. The core's glm/group_integrals.hpp explains the working rows that come of that.
"""

import math

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._fitting.glm.census import Census
from bayeslin._fitting.glm.dense import constant_function
from bayeslin._fitting.glm.rounds import Sums, remaining
from bayeslin._fitting.mixed import solve_mixed
from bayeslin._fitting.model import Model, Working
from bayeslin._results.family import BINOMIAL, POISSON, Likelihood
from bayeslin._results.fit import Fit
from bayeslin._results.mixed import MixedEstimate
from bayeslin._scan.source import MemorySource

SMALL_GROUPS = 8  # with fewer trials in a group, Laplace's method shrinks the variance
_LONGEST_MOVE = 3  # of any row's η
_REMEMBERED = 4  # rounds, from which the next point is extrapolated
_NEAR = 1.0  # a move of η, within which the rounds are nearly linear
_LARGEST_VARIANCE = 1e4


def suits_one_intercept(model: Model, likelihood: Likelihood) -> bool:
    terms = model.groups.terms if model.groups else []
    return len(terms) == 1 and not terms[0].slopes and likelihood.name in (BINOMIAL, POISSON)


def wants_quadrature(census: Census, n_groups: int) -> bool:
    return census.is_binomial and census.totals.trials < SMALL_GROUPS * n_groups


class InterceptRounds:
    """A point is the coefficients, the intercept, and the deviation between the groups."""

    def __init__(
        self, model: Model, chunk: Chunk, census: Census, likelihood: Likelihood, level: float
    ) -> None:
        keys, codes = chunk.keys("groups")
        if not (codes[1:] >= codes[:-1]).all():
            chunk = chunk.take(_core.order_by_group(codes, len(keys)), keeps_keys=True)
        self._features = model.coef_features(
            chunk.schema.features, has_constant=model.has_intercept
        )
        self._model, self._chunk, self._keys = model, chunk, keys
        starts = np.append(0, np.bincount(codes, minlength=len(keys)).cumsum())
        self.uses_quadrature = wants_quadrature(census, len(keys))
        self._rows = chunk.with_features(self._features)
        self._integrals = _core.GroupIntegrals(
            likelihood.core, self._rows.outcome(), starts, self.uses_quadrature
        )
        self._function, self._deviation = constant_function(self._features.width, level), 1.0
        self._history: list[tuple[Floats, Floats]] = []  # each round's fit, and its scaled step
        self._lengths: list[float] = []
        self._point = np.append(np.zeros(self._features.width), [level, 1.0])
        self._centre = np.zeros(self._features.width)
        self._move, self.is_newton = 0.0, False
        self.sums: Sums | None = None

    def solve(self, likelihood: Likelihood, priors: _core.Priors, *, expected: bool) -> None:
        self.sums = None
        data, self._skews, loss, pearson, self.excess = self._integrals.match(
            self._function, self._deviation**2
        )
        self.sums = Sums(loss, pearson, largest_move=self._move)
        working = Working(self._chunk.schema, roots=[np.array([[self._deviation]])])
        model = self._model._replace(round_priors=priors, working=working)
        self.solved = solve_mixed(model, MemorySource(self._rows.with_data(data)))

    @property
    def _mixed(self) -> _core.HierarchicalFit:
        estimate = self.solved.fit.estimate
        assert isinstance(estimate, MixedEstimate)
        return estimate.core

    @property
    def posterior(self) -> _core.Posterior:
        return self.solved.fit.estimate.posteriors[0]

    def advance(self) -> float:
        core, posterior = self._mixed, self.posterior
        if not self._lengths:
            self._centre = np.array(core.centre)
        deviation = abs(float(core.factors()[0][2][0, 0]))
        if deviation**2 > _LARGEST_VARIANCE:
            raise ValueError(
                "almost every group has only one kind of outcome, so the variance between the "
                "groups is infinite. Fit on one row for each group"
            )
        level = posterior.intercept + float(self._centre @ posterior.coef)
        found = np.append(posterior.coef, [level, deviation])
        step = (found - self._point) * np.append(core.spread, [1, 1])
        of_deviation = abs(step[-1]) * math.sqrt(len(self._keys)) / max(deviation, 1)
        self._lengths.append(math.hypot(_core.step_length(self._function, posterior), of_deviation))
        self._move, self.is_newton = float(np.abs(step).max()), True
        if self._move > _NEAR:
            self._history = []
            found = self._point + (found - self._point) * min(_LONGEST_MOVE / self._move, 1)
        else:
            self._history = [*self._history[1 - _REMEMBERED :], (found, step)]
            found = self._extrapolated()
        self._point, self._deviation = found, abs(found[-1])
        self._function = _core.LinearFunction(self._centre, found[:-2, np.newaxis], found[-2:-1])
        return self._lengths[-1]

    def _extrapolated(self) -> Floats:
        """Return the mix of the last fits whose steps cancel best (Anderson, 1965)."""
        fits, steps = (np.array(each) for each in zip(*self._history, strict=True))
        if len(fits) < 2 or self._move > np.abs(steps[-2]).max() or not fits[-1, -1]:
            self._history = self._history[-1:]
            return fits[-1]
        shares = np.linalg.lstsq(np.diff(steps, axis=0).T, steps[-1], rcond=1e-10)[0]
        change = shares @ np.diff(fits, axis=0)
        return fits[-1] - change * min(_NEAR / max(np.abs(change[-2:]).max(), _NEAR), 1)

    def retreat(self, share: float) -> None:
        raise ValueError("the likelihood overflows. Look for an offset or a feature of a huge size")

    def has_settled(self, tolerance: float) -> bool:
        lengths = self._lengths
        return lengths[-1] < tolerance or max(remaining(lengths, 1), lengths[-1] / 10) < tolerance

    def fit(self) -> Fit:
        return self.solved.fit

    def finished(self, best: float) -> tuple[Fit, float]:
        """Return the fit with its effects at their modes, and its log-likelihood."""
        fit, skews = self.solved.fit, self._skews
        assert self.sums
        assert isinstance(fit.estimate, MixedEstimate)
        if len(kept := next(iter(fit.estimate.factors.values()))) < len(self._keys):
            skews = skews[self._keys.find(kept)]
        log_likelihood = best - (self.sums.loss + self.excess) / 2
        core = self._mixed.with_moved_effects(skews).of_family(False, False, log_likelihood)
        estimate = fit.estimate.with_core(core)
        population = self._integrals.with_full_covariance(
            estimate.posteriors[0], self._deviation**2
        )
        return fit._replace(estimate=estimate.with_posteriors([population])), -core.criterion / 2
