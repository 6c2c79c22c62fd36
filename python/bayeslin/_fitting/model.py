"""What is to be fitted, and what a solver makes of it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._fitting.group_terms import GroupTerms
from bayeslin._fitting.priors import Priors
from bayeslin._results.family import NEEDS_ROWS, Likelihood
from bayeslin._results.fit import Fit
from bayeslin._results.moments import NamedMoments


class Working(NamedTuple):
    """What the solver of group terms must know of a family's working rows."""

    schema: Schema  # of the rows themselves
    has_shift: bool = False  # X has one more column, as the core's glm/working.hpp explains
    roots: Sequence[Floats] = ()  # of each factor's covariance, from which the search starts


class Instruments(NamedTuple):
    endogenous: Sequence[str]  # columns or terms
    names: Sequence[str]  # of all their instruments
    added: str  # those as terms, which end the text of any formula that the rows are read with


class Model(NamedTuple):
    """A family, and terms with their priors. An estimator is a preset that makes one.

    The source supplies the rest: its features, and the factors that it absorbs or clusters by.
    """

    has_intercept: bool
    priors: Priors | None  # None is least squares
    noise: str = "constant"  # the name of a model of the noise, or "auto" to check the residuals
    groups: GroupTerms | None = None
    covariance: str = "classical"
    lags: int | None = None
    likelihood: Likelihood = Likelihood()
    bounds_separation: bool = False  # a flat prior may give way to a weak one for separated rows
    instruments: Instruments | None = None
    # A family's loop fixes these for each round: the one target's priors, at the family's noise.
    round_priors: _core.Priors | None = None
    working: Working | None = None

    def require_one_pass(self, call: str) -> None:
        """Refuse a call that has only moments, if this model needs the rows again."""
        instead = "Use fit, or fit_source for rows that are not in memory"
        if call == "PerGroup":
            instead = "Fit the groups one at a time"
        self.likelihood.require_gaussian(call, NEEDS_ROWS)
        if self.noise not in ("auto", "constant"):
            raise ValueError(
                f'{call} cannot fit noise="{self.noise}": a row\'s weight depends on its residual, '
                f"which moments do not hold. {instead}"
            )
        if self.instruments:
            raise ValueError(f"{call} takes no instruments. {instead}")
        if self.covariance != "classical":
            raise ValueError(
                f'{call} cannot give covariance="{self.covariance}": it needs the residuals, '
                f"which moments do not hold. {instead}"
            )

    def core_priors(self, schema: Schema, has_levels: bool = False) -> list[_core.Priors]:
        if self.round_priors:
            return [self.round_priors]
        return (self.priors or Priors()).for_core(schema, self.has_intercept, has_levels)

    def coef_features(self, features: FeatureSet, *, has_constant: bool) -> FeatureSet:
        """Leave out each categorical's first level, unless a prior can tell the levels apart."""
        if self.priors is None or (self.groups and self.priors.is_flat):
            return features.without_first_levels(has_intercept=has_constant)
        return features


class Solved(NamedTuple):
    """A Gaussian fit of some rows. A family may throw it away, so its warnings wait in `warn`."""

    schema: Schema  # of the rows as they were read, with every level of a categorical
    moments: NamedMoments | None  # if more rows can be added to them
    fit: Fit
    warn: Callable[[], None]
