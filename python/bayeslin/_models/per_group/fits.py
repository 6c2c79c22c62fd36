"""The fits of all the groups, from their moments."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import ConditioningWarning, warn
from bayeslin._base.messages import Message
from bayeslin._columns.chunks import array_rows
from bayeslin._columns.rules import Rules
from bayeslin._columns.weights import AUTO
from bayeslin._estimators.from_moments import _MomentsEstimator
from bayeslin._estimators.wrappers import unfitted_copy
from bayeslin._models.per_group.keyed import ADVICE, STATUSES, KeyedFits
from bayeslin._persist.state import State, require_intact
from bayeslin._results.accuracy import SMALL_RESIDUALS
from bayeslin._results.estimates import Prediction, Query
from bayeslin._results.grouped import NamedGroups
from bayeslin._results.moments import Moments
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import GroupMoments

_UNKNOWN_NOISE = Message("some groups have NaN for their uncertainty: ", SMALL_RESIDUALS)


class GroupFits(KeyedFits):
    """Gaussian fits, which the core makes from each group's moments in one threaded call."""

    def __init__(
        self, template: _MomentsEstimator, moments: NamedGroups, precise: NamedGroups | None
    ) -> None:
        super().__init__(template, moments.keys, moments.schema)
        self.moments = moments
        self._model, self.features = template._group_model(moments.schema)
        self._design_effects = moments.weights and moments.weights.design_effects()
        self._use(precise)

    def _use(self, precise: NamedGroups | None) -> None:
        """`precise` has the moments of the groups for which plain ones held too few digits."""
        self._precise = precise
        self._places = precise.keys.find(self.keys) if precise else np.empty(0, dtype=np.int32)
        columns = self.features.sources_in(self.moments.schema.features)
        self.core = _core.ModelOfGroups(
            self._model,
            columns or range(self.features.width),
            self.features.indicators,
            self.moments.core,
            precise and precise.core,
            self._places,
        )

    @classmethod
    def fit(
        cls,
        template: _MomentsEstimator,
        moments: NamedGroups,
        rows: Source | None,
        weight_kind: str,
    ) -> "GroupFits":
        moments = moments.as_kind(weight_kind, apart=True)
        fits, schema = cls(template, moments, None), moments.schema
        shape = len(moments.keys), schema.n_targets, fits.features.width + 1
        fits.parameters, fits.status = np.empty(shape), np.empty(shape[0], dtype=np.int8)
        wants_precise, reason = fits.core.fit(fits.parameters, fits.status)
        if rows and rows.can_repeat and wants_precise.any():
            precise = rows.reduce(GroupMoments("groups", True, fits.keys.take(wants_precise)))
            fits._use(precise.as_kind(weight_kind, apart=True))
            reason = fits.core.fit(fits.parameters, fits.status)[1] or reason
        is_inaccurate = fits.status == len(STATUSES) - 1
        if is_inaccurate.any() and not (moments.core.precise or fits._precise):
            fits.parameters[is_inaccurate] = np.nan
            reason = reason or f"the features are nearly dependent. {ADVICE['inaccurate']}"
        if np.isnan(fits.parameters[:, 0, 0]).all():
            raise ValueError(reason or "there is nothing to fit: sample_weight is zero for all")
        fits._warn(reason, moments.core.rows().sum())
        return fits

    def model(self, code: int, rules: Rules) -> Any:
        is_precise = self._precise and self._places[code] >= 0
        named = (
            self._precise.group(self._places[code])
            if self._precise and is_precise
            else self.moments.group(code)
        )
        model = unfitted_copy(self.template).set_params(unseen=rules.unseen, missing=rules.missing)
        if named.weights and named.weights.weighting.kind != AUTO:
            model.set_params(weight_kind=named.weights.weighting.kind)
        return model.fit_moments(Moments._of(named, precise=False))

    @property
    def is_scaled(self) -> bool:
        return self.moments.core.is_scaled

    def counts(self) -> Floats:
        return self.moments.core.counts()

    def noise_variances(self, query: Query) -> Floats:
        return self._uncertainty[1][query.codes[0]]

    def means(self, query: Query) -> Floats:
        mean = self.core.means(self.parameters, query.chunk.x, query.codes[0])
        for rows, fit, theirs in self._with_new_levels(query, mean):
            mean[rows] = fit.means(theirs)
        return mean

    def predict(self, query: Query, include_noise: bool) -> Prediction:
        rows, (groups, codes) = query.chunk.x, _core.number_keys(query.codes[0])
        places = groups.astype(np.int32)
        mean = self.core.means(self.parameters, rows, query.codes[0])
        std, dof, trusts_noise = self.core.stds(rows, codes, places, include_noise)
        if self._design_effects is not None:
            of_means = self.core.stds(rows, codes, places, False)[0] if include_noise else std
            excess = self._design_effects[query.codes[0], np.newaxis] - 1
            std = np.hypot(std, np.where(excess > 0, of_means, 0) * np.sqrt(excess))
        if not trusts_noise:
            warn(_UNKNOWN_NOISE, ConditioningWarning)
        for chosen, fit, theirs in self._with_new_levels(query, mean):
            mean[chosen], std[chosen], _ = fit.predictive(theirs, include_noise)
        return Prediction(mean, std, dof.T[codes])

    @cached_property
    def _is_singular(self) -> NDArray[np.bool_] | None:
        """Which groups may leave a coefficient undetermined, or None if none does."""
        precisions = np.ravel(self.template.get_params().get("prior_precision", 0)).tolist()
        found = np.isin(STATUSES, ["constant-column", "redundant-columns"])[self.status]
        return found if self.has_covariance and 0 in precisions and found.any() else None

    def undetermined(self, query: Query) -> NDArray[np.bool_] | None:
        if self._is_singular is None or not (found := self._is_singular[query.codes[0]]).any():
            return None
        rows = array_rows(query.chunk.x.to_array()[found], "X")
        groups, codes = _core.number_keys(query.codes[0][found])
        std, dof, _ = self.core.stds(rows, codes, groups.astype(np.int32), False)
        found[found.copy()] = np.isinf(std[:, 0]) & (dof[0, codes] > 0)
        return found

    @cached_property
    def _uncertainty(self) -> tuple[Floats, Floats, Floats, bool]:
        return self.core.deviations()

    def uncertainty(self) -> tuple[Floats, Floats, Floats]:
        deviations, noise, dof, trusts_noise = self._uncertainty
        if not trusts_noise:
            warn(_UNKNOWN_NOISE, ConditioningWarning)
        if self._design_effects is not None:
            deviations = deviations * np.sqrt(self._design_effects).reshape(-1, 1, 1)
        return deviations, noise, dof.T

    def holds_rows(self) -> bool:
        return self.moments.holds_rows()

    def state(self) -> State:
        return {
            "estimator": self.template,
            "moments": self.moments.state(),
            "precise": self._precise and self._precise.state(),
            "parameters": self.parameters,
            "status": self.status,
        }

    @classmethod
    def from_state(cls, state: State) -> "GroupFits":
        template, parameters, status = state["estimator"], state["parameters"], state["status"]
        require_intact(isinstance(template, _MomentsEstimator), "the estimator")
        moments = NamedGroups.from_state(state["moments"])
        precise = None if state["precise"] is None else NamedGroups.from_state(state["precise"])
        fits = cls(template, moments, precise)
        shape = len(moments.keys), moments.schema.n_targets, fits.features.width + 1
        require_intact(
            all(isinstance(array, np.ndarray) for array in (parameters, status))
            and (parameters.shape, parameters.dtype) == (shape, np.float64)
            and (status.shape, status.dtype) == (shape[:1], np.int8)
            and 0 <= status.min(initial=0) <= status.max(initial=0) < len(STATUSES),
            "the fit",
        )
        fits.parameters, fits.status = np.ascontiguousarray(parameters), status
        return fits
