"""What a family learns beside the coefficients: its dispersion, its θ or its power."""

import math
from collections.abc import Callable

import numpy as np

from bayeslin import _core
from bayeslin._columns.schema import FeatureSet
from bayeslin._fitting.glm.census import Census
from bayeslin._fitting.glm.rounds import Rounds, Sums
from bayeslin._fitting.glm.sampled import SampledRows
from bayeslin._results.family import GAMMA, NEGATIVE_BINOMIAL, TWEEDIE, Likelihood
from bayeslin._results.fit import Fit
from bayeslin._results.mixed import MixedEstimate
from bayeslin._scan.samples import Sample

_LARGEST_THETA = 1e6  # times the mean: the rows are then Poisson's
_LONGEST_STEP = 5  # as a factor of θ
_LEAST_DISPERSION = 1e-28  # of the first guess: the residuals are then rounding
_NEAR = 3  # errors from the optimum, within which a Tweedie's shape is worth learning
_STEADY_POWER = 2e-3
_LEAST_DAMPING = 1 / 8


class Shapes:
    """It holds the likelihood as it now stands. `sample` gives rows under some features."""

    def __init__(
        self,
        likelihood: Likelihood,
        census: Census,
        sample: Callable[[FeatureSet], Sample],
        *,
        has_groups: bool,
    ) -> None:
        self.census, self._sample, self.has_groups = census, sample, has_groups
        self.unit = census.mean if likelihood.link == "inverse" else 1.0  # of η, as a factor
        self._learns_power = likelihood.name == TWEEDIE and not likelihood.shape
        if likelihood.name == NEGATIVE_BINOMIAL:
            likelihood = likelihood._replace(shape=1.0)
        elif likelihood.name == TWEEDIE:
            power = likelihood.shape or 1.5
            likelihood = likelihood._replace(shape=power, dispersion=census.mean ** (2 - power))
        self.likelihood, self._least = likelihood, _LEAST_DISPERSION * likelihood.dispersion
        self._is_steady = False
        self._last_step, self._damping = 0.0, 1.0  # of 1 / θ

    def update(self, sums: Sums, rounds: Rounds) -> float:
        """Learn from a round, and return how far that moves the fit, in standard errors."""
        name = self.likelihood.name
        if name == NEGATIVE_BINOMIAL:
            return self._update_theta(sums)
        if not self.likelihood.learns_dispersion:
            return 0.0
        if not rounds.is_newton:  # the rows were at their own y, and so have no residuals
            return math.inf
        fit, before = rounds.fit(), self.likelihood.dispersion
        if name == TWEEDIE:
            return self._update_tweedie(sums, fit)
        count = self.census.totals.rows
        if isinstance(estimate := fit.estimate, MixedEstimate):
            squares = estimate.core.effect_squares
            self._set_dispersion(_core.gamma_dispersion((sums.loss + squares) / count))
        else:
            self._set_dispersion(sums.pearson / self.spare_rows(fit))
        return abs(math.log(self.likelihood.dispersion / before)) * self._sensitivity(fit)

    def _sensitivity(self, fit: Fit) -> float:
        """Return about how many errors the fit moves by when the dispersion doubles."""
        return 1.0 if self.has_groups or fit.dense.posteriors[0].prior_precision().any() else 0.0

    def spare_rows(self, fit: Fit) -> float:
        spare = self.census.totals.rows - fit.dense.spent()
        if spare < 1e-6 and self.likelihood.learns_dispersion:
            raise ValueError(
                f"the {self.likelihood.name} family learns its dispersion from the residuals, but "
                "there are no more rows than coefficients. Add rows, or use fewer features"
            )
        return spare

    def _set_dispersion(self, dispersion: float) -> None:
        self.likelihood = self.likelihood._replace(dispersion=max(dispersion, self._least))

    def _update_theta(self, sums: Sums) -> float:
        """Take Newton's step in 1 / θ, in which Poisson's rows are no special case."""
        information = sums.shape_curvature if sums.shape_curvature > 0 else sums.shape_squares
        if not information > 0:
            return math.inf
        before, least = 1 / self.likelihood.shape, 1 / (_LARGEST_THETA * max(self.census.mean, 1))
        wanted = before + sums.shape_score / information
        now = min(max(wanted, before / _LONGEST_STEP, least), before * _LONGEST_STEP)
        # Group effects answer a move of θ in the next round, which can make the steps swing.
        step = now - before
        if self.has_groups and step * self._last_step < 0 and 2 * abs(step) > abs(self._last_step):
            self._damping = max(self._damping / 2, _LEAST_DAMPING)
        self._last_step = step
        self.likelihood = self.likelihood._replace(shape=1 / (before + self._damping * step))
        return abs(step) * math.sqrt(information)

    def _update_tweedie(self, sums: Sums, fit: Fit) -> float:
        """Its density is a series, so its shape is learned from a sample, and then held."""
        if self._is_steady:
            return 0.0
        spare, before = self.spare_rows(fit), self.likelihood
        if abs(sums.step) > _NEAR**2 * before.dispersion * fit.dense.spent():
            self._set_dispersion(sums.pearson / spare)
            return math.inf
        rows = SampledRows(fit, self._sample(fit.schema.features))
        count, squares, effects = self.census.totals.rows, 0.0, np.empty((0, 2))
        if isinstance(estimate := fit.estimate, MixedEstimate):
            squares = estimate.core.effect_squares * rows.frequencies.sum() / count
            conditional = estimate.core.conditional(rows.chunk.x, rows.query.codes)
            effects, spare = conditional[:, 1:3] / before.dispersion, count
        power, dispersion = _core.fitted_tweedie(
            before.core, rows.eta, rows.y, rows.frequencies, squares, effects, self._learns_power
        )
        self.likelihood = before._replace(shape=power)
        self._set_dispersion(dispersion * count / spare)
        change = abs(power - before.shape) + abs(self.likelihood.dispersion / before.dispersion - 1)
        self._is_steady = change < _STEADY_POWER / (4 if self.has_groups else 1)
        return math.inf

    def for_likelihood(self, deviance: float) -> Likelihood:
        """Return the family at which the log-likelihood is greatest."""
        if self.likelihood.name != GAMMA or self.has_groups:
            return self.likelihood
        dispersion = _core.gamma_dispersion(deviance / self.census.totals.rows)
        return self.likelihood._replace(dispersion=dispersion)
