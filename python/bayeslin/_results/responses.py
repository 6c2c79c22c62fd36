"""From forecasts of the linear predictor η to those of a family's y."""

from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._results.estimates import Estimate, Query
from bayeslin._results.family import BINOMIAL, GAMMA, TWEEDIE, FittedFamily, Likelihood
from bayeslin._results.intervals import interval, quantile

_ROUNDS = 3  # that share a quantile between the uncertainty of η and the noise
_POISSON_SHAPE = 1e12  # a negative binomial of this shape is Poisson's to every digit that shows
_VAST_COUNT = 1e7
_TINY = np.finfo(float).tiny


class Responses:
    """The outcomes of some rows. Each array is a vector, with NaN for the rows that have gaps."""

    def __init__(
        self,
        family: FittedFamily,
        trials: Floats | None = None,
        of_new_groups: Floats | None = None,
    ) -> None:
        self._family, self._of_new_groups = family, of_new_groups
        self._likelihood, self._link = family.likelihood, family.likelihood.core_link
        self._trials: Any = 1.0 if trials is None else trials
        self._is_single = trials is None and self._likelihood.name == BINOMIAL

    @classmethod
    def of_rows(cls, family: FittedFamily, estimate: Estimate, query: Query) -> "Responses":
        chunk, trials = query.chunk, query.chunk.numbers("trials")
        variances = estimate.new_group_variances(query)
        return cls(
            estimate.family_of_rows(family, query),
            None if trials is None else chunk.with_gaps(trials.astype(float)),
            None if variances is None else np.nan_to_num(chunk.with_gaps(variances)),
        )

    def means_and_slopes(self, eta: Floats) -> Floats:
        """Return two columns: the mean of y, and its derivative in η."""
        variances = np.zeros(len(eta)) if self._of_new_groups is None else self._of_new_groups
        both = _core.averaged_means(self._link, eta, variances)[:, :2]
        return np.where(np.isnan(eta), np.nan, both.T * self._trials).T

    def means(self, eta: Floats) -> Floats:
        if self._of_new_groups is None:
            return self._likelihood.means(eta) * self._trials
        return self.means_and_slopes(eta)[:, 0]

    def marginal_linear(self, eta: Floats) -> Floats:
        """Return the η that gives each row's mean, which differs from `eta` in new groups."""
        if self._of_new_groups is None:
            return eta
        rates = _core.averaged_means(self._link, eta, self._of_new_groups)[:, 0]
        return np.where(
            (self._of_new_groups > 0) & ~np.isnan(eta), self._likelihood.linear(rates), eta
        )

    def noise_stds(self, eta: Floats) -> Floats:
        return np.sqrt(self.noise_variances(self._likelihood.means(self.marginal_linear(eta))))

    def noise_variances(self, rates: Floats) -> Floats:
        """Return the variance of y, where its mean for one trial is known."""
        constant, slope = self._family.excess or (1, 0)
        sizes = self._trials - 1 if self._likelihood.name == BINOMIAL else rates
        factors = 1 if self._is_single else constant + slope * sizes
        return self._likelihood.variances(rates) * self._trials * factors

    def stds(self, eta: Floats, eta_stds: Floats, include_noise: bool) -> Floats:
        is_known = np.isfinite(eta + eta_stds)
        variances = np.where(is_known, eta_stds, 0) ** 2
        with np.errstate(over="ignore", invalid="ignore"):
            stds = _core.mean_deviations(self._link, eta, variances) * self._trials
            if include_noise and not self._is_single:
                rates = _core.averaged_means(self._link, eta, variances)[:, 0]
                spread = stds / np.maximum(self._trials, 1)
                either_side = (
                    self.noise_variances(self._clipped(rates + s)) for s in (spread, -spread)
                )
                stds = np.sqrt(stds**2 + sum(either_side) / 2)
        return np.where(is_known, stds, np.where(np.isnan(eta_stds), np.nan, np.inf))

    def _clipped(self, rates: Floats) -> Floats:
        return np.clip(rates, 0, 1 if self._likelihood.name == BINOMIAL else None)

    def forecast(
        self,
        eta: Floats,
        stds: Floats,
        ends: tuple[Floats, Floats],
        level: float,
        include_noise: bool,
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the means, stds and intervals of y, given those of η."""
        lower, upper = self.interval(eta, ends, level, include_noise)
        return self.means(eta), self.stds(eta, stds, include_noise), lower, upper

    def interval(
        self, eta: Floats, ends: tuple[Floats, Floats], level: float, include_noise: bool
    ) -> tuple[Floats, Floats]:
        lower, upper = ends[::-1] if self._likelihood.link == "inverse" else ends
        if not include_noise or self._is_single:
            return self._rates(lower) * self._trials, self._rates(upper) * self._trials
        score = quantile(np.inf, level)
        with np.errstate(all="ignore"):
            return self._end(eta, lower, -score), self._end(eta, upper, score)

    def _rates(self, eta: Floats) -> Floats:
        """Do as the link does, but give an end that lies beyond its range the nearest mean."""
        rates = self._likelihood.means(eta)
        if self._likelihood.link == "inverse":
            return np.where(eta <= 0, np.inf, rates)
        largest = 1 if self._likelihood.name == BINOMIAL else np.inf
        return np.where(np.isinf(eta), np.where(eta < 0, 0, largest), rates)

    def _end(self, eta: Floats, eta_end: Floats, score: float) -> Floats:
        """Return the quantile at this normal score, which η and the noise share between them.

        Each takes a part in proportion to its deviation. That is exact if either has none, and
        otherwise it is the first-order method of Hasofer and Lind (1974).
        """
        from scipy.special import ndtr

        reach, share = eta_end - eta, np.zeros(len(eta))
        for _ in range(_ROUNDS):
            rates, slopes, _ = _core.averaged_means(self._link, eta + share * reach, share[:0]).T
            of_eta = np.abs(slopes * self._trials * reach / score)
            of_both = np.sqrt(of_eta**2 + self.noise_variances(rates))
            share = np.nan_to_num(of_eta / np.maximum(of_both, _TINY))
        rates = self._rates(eta + share * reach)
        found = self._quantiles(ndtr(score * np.sqrt(1 - np.minimum(share, 1) ** 2)), rates)
        is_bounded = np.isfinite(eta_end) & np.isfinite(found)
        return np.where(is_bounded, found, self._rates(eta_end) * self._trials)

    def _quantiles(self, chances: Floats, rates: Floats) -> Floats:
        from scipy import special, stats

        name, means = self._likelihood.name, np.maximum(rates * self._trials, _TINY)
        variances = np.maximum(self.noise_variances(rates), _TINY)
        if name == BINOMIAL:
            return self._successes(chances, rates, variances)
        if name in (GAMMA, TWEEDIE):
            above_zero: Any = 1.0
            if name == TWEEDIE:  # a Poisson number of amounts, whose sum is then all but gamma
                above_zero = -np.expm1(-(means**2) / variances / (2 - self._likelihood.shape))
            scales = np.maximum(variances / means + means - means / above_zero, _TINY)
            within = np.maximum(1 - (1 - chances) / above_zero, 0)
            return scales * special.gammaincinv(means / above_zero / scales, within)
        shapes = means / np.maximum(variances / means - 1, 1 / _POISSON_SHAPE)
        # A vast count is as good as continuous, and scipy's search for it does not always end.
        counts = np.round(variances / means * special.gammaincinv(means**2 / variances, chances))
        are_few = (means + variances / means < _VAST_COUNT) & (means > 1 / _VAST_COUNT**2)
        at = (np.broadcast_to(each, means.shape)[are_few] for each in (chances, shapes, means))
        chance, shape, mean = at
        counts[are_few] = stats.nbinom.ppf(chance, shape, shape / (shape + mean))
        narrower = np.round(means + (counts - means) * np.sqrt(variances / means))
        return np.where(are_few & (variances < means), narrower, counts)

    def _successes(self, chances: Floats, rates: Floats, variances: Floats) -> Floats:
        """Rows that vary more than a binomial's take the beta distribution of their share."""
        from scipy import special, stats

        trials = self._trials
        if not self._family.departs:
            return stats.binom.ppf(chances, np.round(trials), rates)
        size = np.maximum(rates * (1 - rates) * trials**2 / variances - 1, 1 / _POISSON_SHAPE)
        return np.round(trials * special.betaincinv(size * rates, size * (1 - rates), chances))


def stream_family(name: str, link: str, dispersion: Any) -> FittedFamily:
    """Return a stream's family. Its dispersion is one number, or one for each row."""
    if name == GAMMA:
        return FittedFamily(Likelihood(name, link, dispersion=dispersion))
    return FittedFamily(
        Likelihood(name, link), excess=None if name == BINOMIAL else (dispersion, 0.0)
    )


def stream_interval(
    family: tuple[str, str], linear: Any, level: float, *, include_noise: bool
) -> tuple[Floats, Floats]:
    """`linear` has the mean and the std of each row's η, and then its dispersion."""
    eta, stds, dispersions = linear
    responses = Responses(stream_family(*family, np.nan_to_num(dispersions, nan=1.0)))
    return responses.interval(eta, interval(eta, stds, np.inf, level), level, include_noise)
