"""An estimate beside group effects, which are drawn from a learned distribution."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.keys import UNSEEN, Keys
from bayeslin._columns.rules import Typical
from bayeslin._persist.state import State, require_intact
from bayeslin._results.estimates import DenseEstimate, Prediction, Query


class MixedEstimate(DenseEstimate):
    """The one posterior is that of the population's line.

    `n_variances` counts the variances and correlations that were learned, without the noise.
    The effects of a factor begin with an intercept, which is held at zero and not shown if the
    factor is in `without_intercept`.
    """

    role = "groups"
    sparse_form = None
    has_row_dofs = True

    def __init__(
        self,
        core: _core.HierarchicalFit,
        factors: Mapping[str, Keys],
        n_variances: int,
        without_intercept: Sequence[str] = (),
    ) -> None:
        super().__init__([core.population_posterior()])
        self.core, self.factors, self.dofs_of = core, factors, core.contrast_dofs
        self.n_variances, self.without_intercept = n_variances, without_intercept

    def with_core(self, core: _core.HierarchicalFit) -> "MixedEstimate":
        return MixedEstimate(core, self.factors, self.n_variances, self.without_intercept)

    @property
    def is_scaled(self) -> bool:
        return self.core.is_scaled

    def spent(self) -> float:
        return self.core.spent

    def means(self, query: Query) -> Floats:
        return self.core.predict(query.chunk.x, query.codes, False, False)[0][:, np.newaxis]

    def predict(self, query: Query, include_noise: bool) -> Prediction:
        found = self.core.predict(query.chunk.x, query.codes, True, include_noise)
        return Prediction(*(values[:, np.newaxis] for values in found))

    def new_group_variances(self, query: Query) -> Floats | None:
        if all(codes.min(initial=0) != UNSEEN for codes in query.codes):
            return None
        return self.core.conditional(query.chunk.x, query.codes)[:, 3]

    def group_slopes(self, query: Query, features: Collection[int]) -> dict[int, Floats]:
        found: dict[int, Any] = {}
        for f, (_, varying, _) in enumerate(self.core.factors()):
            for k, j in enumerate(varying):
                if j in features:
                    of_groups = np.append(self.core.group_effects(f)[1 + k], 0)  # a new one is last
                    found[j] = found.get(j, 0) + of_groups[query.codes[f]]
        return found

    def variances(self) -> dict[str, float]:
        """Return the variance that each factor gives a row whose features are at their means."""
        found = {}
        for name, (_, varying, root) in zip(self.factors, self.core.factors(), strict=True):
            loadings = np.append(1, self.core.centre[varying]) @ root
            found[name] = float(self.core.noise * loadings @ loadings)
        return found

    def typical(self, moments: _core.Moments | None) -> Typical:
        return super().typical(moments)._replace(shares=self.core.centre)

    def profile(self, moments: _core.Moments | None) -> _core.Profile:
        return _core.Profile(self.core.weight, self.core.centre, self.core.spread)

    def require_measured_noise(self) -> None:
        """Fitting has already checked this, in words that suit a mixed model."""

    def line(self, key: object) -> tuple[_core.Posterior, _core.StreamPrior]:
        """Return the posterior of one group's line. `key` is as `posterior_for` takes it."""
        factors = self.factors
        if not isinstance(key, Mapping):
            if len(factors) > 1:
                raise TypeError(f"key must be a dict from factor to key: there are {list(factors)}")
            key = dict.fromkeys(factors, key)
        if unknown := [name for name in key if name not in factors]:
            raise ValueError(f"there is no factor {unknown[0]!r}. The factors are {list(factors)}")
        return self.core.line(
            [keys.index(key[name]) if name in key else UNSEEN for name, keys in factors.items()]
        )

    def _shown(self) -> list[tuple[int, str, slice]]:
        """Return each factor's place, its name, and which of its effects users see."""
        return [
            (place, name, slice(int(name in self.without_intercept), None))
            for place, name in enumerate(self.factors)
        ]

    def effect_names(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Name each factor's effects, given the names of the features."""
        slopes = [factor[1] for factor in self.core.factors()]
        return {
            name: ["intercept", *(names[j] for j in slopes[place])][shown]
            for place, name, shown in self._shown()
        }

    def covariances(self) -> dict[str, Floats]:
        roots = [self.core.noise**0.5 * factor[2] for factor in self.core.factors()]
        return {name: roots[f][shown] @ roots[f][shown].T for f, name, shown in self._shown()}

    def effects(self) -> dict[str, Floats]:
        return {name: self.core.group_effects(f)[shown].T for f, name, shown in self._shown()}

    def effect_stds(self) -> dict[str, Floats]:
        return {name: self.core.group_deviations(f)[shown].T for f, name, shown in self._shown()}

    def notes(self, names: Sequence[str]) -> list[str]:
        notes, effect_names = [], self.effect_names(names)
        for factor, covariance in self.covariances().items():
            effects, stds = effect_names[factor], np.sqrt(np.diag(covariance))
            spreads = ", ".join(
                f"{name} {std:.6g}" for name, std in zip(effects, stds, strict=True)
            )
            count = len(self.factors[factor])
            notes.append(f"Std between the {count:,} groups of {factor}: {spreads}")
            correlations = ", ".join(
                f"{effects[i]} and {effects[j]} {covariance[i, j] / stds[i] / stds[j]:.3f}"
                for i, j in combinations(range(len(effects)), 2)
                if covariance[i, j]
            )
            if correlations:
                notes.append(f"Correlation over {factor}: {correlations}")
        if self.core.is_estimated:
            notes.append(
                "The factors are large, so their variances and the likelihood were estimated from "
                "random probes."
            )
        return notes

    def state(self) -> State:
        factors = [
            {
                "name": name,
                "keys": keys.state(),
                "has_intercept": name not in self.without_intercept,
            }
            for name, keys in self.factors.items()
        ]
        groups = {"core": self.core.state(), "factors": factors, "n_variances": self.n_variances}
        if (population := self.posteriors[0]).has_sandwich:
            groups["robust"] = population.state()
        return {"groups": groups}

    @classmethod
    def from_state(cls, state: State) -> "MixedEstimate":
        core, saved = _core.HierarchicalFit.from_state(state["core"]), state["factors"]
        factors = {factor["name"]: Keys.from_state(factor["keys"]) for factor in saved}
        require_intact(
            [len(keys) for keys in factors.values()] == [factor[0] for factor in core.factors()]
            and all(isinstance(name, str) for name in factors)
            and type(state["n_variances"]) is int,
            "the list of groups",
        )
        without_intercept = [factor["name"] for factor in saved if not factor["has_intercept"]]
        estimate = cls(core, factors, state["n_variances"], without_intercept)
        if "robust" in state:
            estimate.posteriors = [_core.Posterior.from_state(state["robust"])]
        return estimate
