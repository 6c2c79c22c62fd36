"""The priors of a model's terms, from an estimator's parameters to what the core takes."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, intercept_prior, prior, require_positive
from bayeslin._base.messages import Message, Option
from bayeslin._columns.labels import in_order
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._fitting.parameters import for_both, for_targets
from bayeslin._results.curves import curves_of

_STATED, _SHARED, _BY_FEATURE = range(3)  # as the core's Priors::Plain


class Priors(NamedTuple):
    """The parameters of `BayesianRegression` that have these names, as the user gave them."""

    prior_precision: Any = 0
    noise_variance: Any = None
    prior_mean: Any = None
    intercept_prior: Any = None

    @property
    def is_learned(self) -> bool:
        return self._kind() != _STATED

    @property
    def is_flat(self) -> bool:
        """Whether the plain features have no prior at all."""
        return np.isscalar(self.prior_precision) and self.prior_precision == 0

    def _kind(self) -> int:
        given = self.prior_precision
        if not isinstance(given, str):
            return _SHARED if given is None else _STATED
        if given not in ("ard", "evidence"):
            problem = f" must be 'ard', 'evidence', a number or an array, not {given!r}"
            raise ValueError(Message(Option("prior_precision"), problem))
        return _BY_FEATURE if given == "ard" else _SHARED

    def refuse_splines(self) -> None:
        """Raise if these priors cannot stand beside a spline's."""
        if self._kind() == _BY_FEATURE:
            raise ValueError(
                'prior_precision="ard" takes no splines, which learn a prior of their own. Leave '
                "it out, or use a fixed curve such as poly(x, 3)"
            )

    def stated_precision(self, features: FeatureSet) -> Floats | None:
        """Return the precision in the order of the features, or None if it is learned."""
        if self.is_learned:
            return None
        return np.array(self._in_order(features), float)

    def _in_order(self, features: FeatureSet) -> Any:
        return in_order(self.prior_precision, features.labels, "prior_precision")

    def for_core(self, schema: Schema, has_intercept: bool) -> list[_core.Priors]:
        """Check the parameters against the columns, and return the priors of each target."""
        features, kind = schema.features, self._kind()
        noises: list[Any] = [None] * schema.n_targets
        if self.noise_variance is not None:
            given = for_targets(self.noise_variance, "noise_variance", schema)
            noises = require_positive(given, "noise_variance").tolist()
        means = [] if self.prior_mean is None else for_both(self.prior_mean, "prior_mean", schema)
        if not means and (kind != _STATED or self.is_flat):
            stated = [_flat_prior(features.width)]
        else:
            precision = self._in_order(features) if kind == _STATED else 0.0
            stated = [prior(precision, mean) for mean in means or [np.zeros(features.width)]]
        of_intercept = None
        if self.intercept_prior is not None:
            of_intercept = intercept_prior(self.intercept_prior, has_intercept)
        splines = [penalty for curve in curves_of(features) for penalty in curve.penalties]
        rules = features.indicators, features.level_ranges, self.prior_precision is None
        return [
            _core.Priors(stated[t % len(stated)], kind, noise, splines, of_intercept, *rules)
            for t, noise in enumerate(noises)
        ]


@lru_cache(maxsize=4)
def _flat_prior(size: int) -> _core.Prior:
    return _core.Prior.from_diagonal(np.zeros(size), np.zeros(size))
