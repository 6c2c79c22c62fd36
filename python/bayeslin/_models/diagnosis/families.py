"""The findings that concern a family: whether one is needed, and whether its fit holds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._models.diagnosis.findings import CHANCE, Finding
from bayeslin._models.diagnosis.residuals import Residuals, suited_family
from bayeslin._results.family import BINOMIAL, GAMMA, NEGATIVE_BINOMIAL, POISSON, TWEEDIE

# The least sizes that matter.
_IMPOSSIBLE = 0.1  # the share of intervals that reach below zero
_MISCALIBRATION = 0.1  # relative to the mean
_DISPERSION = 1.3
_EXCESS_ZEROS = 0.03  # of the rows

_ROWS_IN_RANGE = 25
_EVENTS_IN_RANGE = 10
_OUTCOMES = {
    POISSON: "y holds only counts",
    GAMMA: "y is always positive",
    TWEEDIE: "y is zero or a positive amount",
}


def is_yes_or_no(residuals: Residuals) -> bool:
    return suited_family(residuals) == BINOMIAL


def wrong_family(residuals: Residuals) -> Iterator[Finding]:
    family, means = suited_family(residuals), residuals.means
    if family == BINOMIAL:
        share = float(np.mean((means < 0) | (means > 1)))
        problem = (
            f"y is a yes or a no, so its noise is not Gaussian, and {share:.0%} of the predicted "
            "chances lie outside 0 to 1."
        )
    else:
        lowest = means if residuals.lower is None else residuals.lower
        if not family or (share := float(np.mean(lowest < 0))) <= _IMPOSSIBLE:
            return
        problem = f"{_OUTCOMES[family]}, but {share:.0%} of the forecasts reach below zero."
    yield Finding("wrong-family", share, problem, f'Fit with family="{family}".')


class Reliability(NamedTuple):
    """For each range of the forecasts: their mean, that of y, and its standard error."""

    predicted: Floats
    observed: Floats
    stderr: Floats
    shares: Floats  # of the rows, or of the trials

    @classmethod
    def of(
        cls, residuals: Residuals, most_ranges: int, order: Floats | None = None
    ) -> "Reliability":
        """The ranges have equal numbers of rows. A binomial's means are those of one trial.

        The rows are ranked by `order`, or else by their forecasts.
        """
        y = residuals.y
        trials = np.ones(len(y)) if residuals.trials is None else residuals.trials
        events = int(np.count_nonzero(y))
        if residuals.fit.likelihood.name == BINOMIAL:
            events = min(events, int(np.count_nonzero(trials - y)))
        count = min(max(min(len(y) // _ROWS_IN_RANGE, events // _EVENTS_IN_RANGE), 1), most_ranges)
        rates = residuals.means / trials if order is None else order
        edges = np.quantile(rates, np.arange(1, count) / count, method="lower")
        places = np.unique(np.searchsorted(edges, rates), return_inverse=True)[1]
        stated = np.bincount(places, residuals.scales**2) * (not residuals.fit.is_gaussian)
        variances = np.maximum(stated, np.bincount(places, residuals.values**2))
        sizes = np.bincount(places, trials)
        predicted, observed = (np.bincount(places, each) / sizes for each in (residuals.means, y))
        return cls(predicted, observed, np.sqrt(variances) / sizes, sizes / sizes.sum())


def calibration(residuals: Residuals) -> Iterator[Finding]:
    """Set the mean of y beside that of the forecasts in each tenth (Hosmer and Lemeshow, 1980)."""
    from scipy.special import chdtrc

    fit, line = residuals.fit, None
    # A level's effect was fitted to its own rows, so the rows are ranked without it.
    if fit.estimate.role and fit.estimate.posteriors:
        rows = residuals.chunk.with_features(fit.schema.features).x
        line = _core.predict_means(fit.estimate.posteriors, rows)[:, 0]
    predicted, observed, stderr, shares = Reliability.of(residuals, 10, line)
    errors, mean = observed - predicted, float(shares @ predicted)
    if residuals.fit.likelihood.name == BINOMIAL:
        mean = min(mean, 1 - mean)
    size = max(float(shares @ (errors**2 - stderr**2)), 0.0) ** 0.5 / mean
    scores = (errors / stderr) ** 2
    if size > _MISCALIBRATION and chdtrc(len(scores), scores.sum()) < CHANCE:
        worst = scores.argmax()
        yield Finding(
            "calibration",
            size,
            f"The forecasts are off by {size:.0%} of their mean. Where they average "
            f"{predicted[worst]:.3g}, y averages {observed[worst]:.3g}.",
            "Add splines or products of the main features. If these rows are new, the world may "
            "have changed: fit again on recent ones.",
        )


def dispersion(residuals: Residuals) -> Iterator[Finding]:
    """The scales already hold any excess that the fit found, so only what is left counts."""
    from scipy.special import ndtr

    fit, name = residuals.fit, residuals.fit.likelihood.name
    if name == BINOMIAL and residuals.trials is None and np.isin(residuals.y, (0, 1)).all():
        return  # a single yes or no has the variance that its mean says
    squares = (residuals.values / residuals.scales) ** 2
    size, error = float(squares.mean()), squares.std() / np.sqrt(len(squares))
    # The effects of levels follow their own rows, and leave them smaller residuals.
    is_low = size < 1 / _DISPERSION and not fit.estimate.role
    is_low = is_low and fit.schema.features.width < len(squares) / 10
    if (size > _DISPERSION or is_low) and 2 * ndtr(-abs(size - 1) / error) < CHANCE:
        counts = ', or family="negative-binomial"' if name == POISSON and not is_low else ""
        yield Finding(
            "dispersion",
            size,
            f"The rows vary {size:.3g} times as much as the model says, so its errors and "
            f"intervals are too {'wide' if is_low else 'narrow'}.",
            f'Fit again with noise="auto"{counts}.',
        )


def excess_zeros(residuals: Residuals) -> Iterator[Finding]:
    """Counts are taken for negative binomials of the model's own means and variances."""
    from scipy.special import ndtr

    if residuals.fit.likelihood.name not in (POISSON, NEGATIVE_BINOMIAL):
        return
    means, y = residuals.means, residuals.y
    if (y != np.round(y)).any():
        return
    excess = np.maximum(residuals.scales**2 / np.maximum(means, 1e-300) - 1, 1e-12)
    chances = np.exp(-means / excess * np.log1p(excess))
    found, expected = np.count_nonzero(y == 0), chances.sum()
    size, error = (found - expected) / len(y), np.sqrt(chances @ (1 - chances) + 1)
    if size > _EXCESS_ZEROS and ndtr((expected - found) / error) < CHANCE:
        yield Finding(
            "excess-zeros",
            float(size),
            f"{found:,} rows are zero, where the model expects {expected:,.0f}.",
            'Try family="negative-binomial". If some rows can have no event at all, fit whether y '
            "is above zero as a binomial, and the counts of the other rows apart.",
        )
