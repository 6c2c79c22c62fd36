"""The priors of a model's terms, from an estimator's parameters to what the core takes."""

from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, intercept_prior, prior, require_positive
from bayeslin._base.labelled import apart
from bayeslin._base.messages import Message, Option
from bayeslin._columns.labels import in_order
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._fitting.parameters import for_both, for_features, for_targets
from bayeslin._fitting.term_priors import FLAT, Stated, checked, stated_of
from bayeslin._results.curves import curves_of

_STATED, _SHARED, _BY_FEATURE = range(3)  # as the core's Priors::Plain


class Priors(NamedTuple):
    """The parameters of `BayesianRegression` that have these names, as the user gave them."""

    prior_precision: Any = 0
    noise_variance: Any = None
    prior_mean: Any = None
    intercept_prior: Any = None
    by_term: Mapping[str, Any] = MappingProxyType({})  # `priors`, once it has been checked
    pinned: Mapping[int, float] = MappingProxyType({})  # coefficients that are held at these values

    def with_terms(self, priors: object) -> "Priors":
        """Add the parameter `priors`."""
        if priors is None:
            return self
        if isinstance(priors, str) and priors == FLAT:
            if not (self.prior_precision is None or self.is_flat):
                raise ValueError('priors="flat" leaves nothing for prior_precision. Give only one')
            return self._replace(prior_precision=0)
        if self._kind() == _BY_FEATURE or np.ndim(apart(self.prior_precision)[0]) > 1:
            raise ValueError(
                "beside priors, prior_precision must be learned as a whole, one number, or one for "
                "each feature"
            )
        return self._replace(by_term=checked(priors))

    def stated(self, features: FeatureSet, has_constant: bool) -> Stated:
        return stated_of(self.by_term, features, has_constant)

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
        if self.is_learned or self.by_term:
            return None
        return np.array(self._in_order(features), float)

    def _in_order(self, features: FeatureSet) -> Any:
        return in_order(self.prior_precision, features.labels, "prior_precision")

    def for_core(
        self, schema: Schema, has_intercept: bool, has_levels: bool = False
    ) -> list[_core.Priors]:
        """Check the parameters against the columns, and return the priors of each target."""
        features, kind = schema.features, self._kind()
        noises: list[Any] = [None] * schema.n_targets
        if self.noise_variance is not None:
            given = for_targets(self.noise_variance, "noise_variance", schema)
            noises = require_positive(given, "noise_variance").tolist()
        means = [] if self.prior_mean is None else for_both(self.prior_mean, "prior_mean", schema)
        normals, held, of_intercept = dict[int, tuple[float, float]](), list[int](), None
        if self.by_term or self.pinned:
            normals, _, baselines, of_intercept = self.stated(features, has_intercept or has_levels)
            values = dict.fromkeys(baselines, 0.0) | dict(self.pinned)
            normals, held = normals | {j: (value, 0.0) for j, value in values.items()}, list(values)
        if normals:
            stated = [
                self._overridden(features, mean, normals)
                for mean in means or [np.zeros(features.width)]
            ]
        elif not means and (kind != _STATED or self.is_flat):
            stated = [_flat_prior(features.width)]
        else:
            precision = self._in_order(features) if kind == _STATED else 0.0
            stated = [prior(precision, mean) for mean in means or [np.zeros(features.width)]]
        if of_intercept and self.intercept_prior is not None:
            raise ValueError(
                "priors names the intercept, and so does intercept_prior. Give only one"
            )
        pair = of_intercept or self.intercept_prior
        intercept = None if pair is None else intercept_prior(pair, has_intercept)
        curves = (curve for curve in curves_of(features) if curve.block[0] not in self.pinned)
        splines = [penalty for curve in curves for penalty in curve.penalties]
        rules = features.indicators, features.level_ranges, self.prior_precision is None
        found = [
            _core.Priors(stated[t % len(stated)], kind, noise, splines, intercept, *rules)
            for t, noise in enumerate(noises)
        ]
        return [each.with_stated(list(normals), held) for each in found] if normals else found

    def _overridden(
        self, features: FeatureSet, mean: Floats, normals: Mapping[int, tuple[float, float]]
    ) -> _core.Prior:
        given = 0.0 if self.is_learned else self.prior_precision
        precisions = np.array(for_features(given, "prior_precision", features))
        means = np.array(mean)
        means[list(normals)], precisions[list(normals)] = np.array(list(normals.values())).T
        return prior(precisions, means)


@lru_cache(maxsize=4)
def _flat_prior(size: int) -> _core.Prior:
    return _core.Prior.from_diagonal(np.zeros(size), np.zeros(size))
