"""The fits of all the groups: making them, judging them, and saving them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import BayeslinWarning, ConditioningWarning, ConvergenceWarning, warn
from bayeslin._base.messages import Message
from bayeslin._columns.chunks import array_rows
from bayeslin._columns.frames import Frame, frame_of
from bayeslin._columns.rules import Rules, Typical
from bayeslin._columns.schema import listed
from bayeslin._columns.weights import AUTO
from bayeslin._estimators.from_moments import _MomentsEstimator
from bayeslin._estimators.posterior import _PosteriorEstimator
from bayeslin._estimators.wrappers import unfitted_copy
from bayeslin._persist.state import State, require_intact
from bayeslin._results.accuracy import SMALL_RESIDUALS
from bayeslin._results.estimates import Estimate, Prediction, Query
from bayeslin._results.fit import PER_GROUP, Fit
from bayeslin._results.grouped import NamedGroups
from bayeslin._results.moments import Moments
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import GroupMoments

# In the order of the core's GroupStatus.
STATUSES = np.array(
    [
        "ok",
        "no-rows",
        "refused",
        "too-few-rows",
        "constant-column",
        "redundant-columns",
        "not-converged",
        "inaccurate",
    ],
    dtype=object,
)
_CATEGORIES = {"not-converged": ConvergenceWarning, "inaccurate": ConditioningWarning}
_ADVICE = {
    "too-few-rows": "HierarchicalRegression lets small groups learn from the others",
    "not-converged": "Raise max_iter",
    "inaccurate": "Remove the nearly redundant columns, or use precise moments",
}
_KEYS_SHOWN = 3
_UNKNOWN_NOISE = Message("some groups have NaN for their uncertainty: ", SMALL_RESIDUALS)


class GroupFits(Estimate):
    """An estimator's fit to each group. It does not change once `fit` has made it."""

    role = "groups"
    parameters: Floats  # by group and target: the coefficients, and then the intercept
    status: NDArray[np.int8]

    def __init__(
        self, template: _MomentsEstimator, moments: NamedGroups, precise: NamedGroups | None
    ) -> None:
        self.template, self.moments, self.keys = template, moments, moments.keys
        self.factors = {":".join(self.keys.names): self.keys}
        self.has_intercept = bool(template.get_params()["fit_intercept"])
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
            reason = reason or f"the features are nearly dependent. {_ADVICE['inaccurate']}"
        if np.isnan(fits.parameters[:, 0, 0]).all():
            raise ValueError(reason or "there is nothing to fit: sample_weight is zero for all")
        fits._warn(reason)
        return fits

    def as_fit(self) -> Fit:
        return Fit(self.moments.schema.with_features(self.features), self, PER_GROUP)

    def model(self, code: int, rules: Rules) -> Any:
        """Return a copy of the estimator that is fitted to one group."""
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
    def has_covariance(self) -> bool:
        return isinstance(self.template, _PosteriorEstimator)

    @property
    def is_scaled(self) -> bool:
        return self.moments.core.is_scaled

    def noise_variances(self, query: Query) -> Floats:
        return self._uncertainty[1][query.codes[0]]

    def new_level_advice(self, rules: Rules) -> str:
        return "Leave its rows out, or use HierarchicalRegression, which predicts new groups"

    def typical(self, moments: _core.Moments | None) -> Typical:
        """Return a prior that adds nothing, so that the draws only mark rows with a new level."""
        zeros = np.zeros((1, self.features.width))
        return Typical(zeros[0], zeros, zeros + np.inf)

    def means(self, query: Query) -> Floats:
        mean = self.core.means(self.parameters, query.chunk.x, query.codes[0])
        for rows, model, table in self._with_new_levels(query, mean):
            mean[rows] = model.predict(table).reshape(len(rows), -1)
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
        for chosen, model, table in self._with_new_levels(query, mean):
            both = model.predict(table, True, include_noise)
            mean[chosen], std[chosen] = (part.reshape(len(chosen), -1) for part in both)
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

    def _with_new_levels(self, query: Query, mean: Floats) -> Iterator[tuple[Any, Any, Frame]]:
        """Yield each group's rows that have a new level, with its model and a table of those rows.

        What is typical differs between the groups, so each must predict such rows for itself.
        """
        chunk, names = query.chunk, self.features.names
        if not chunk.draws:
            return
        assert isinstance(chunk.table, Frame)
        columns, codes = chunk.table.read(names, "X"), query.codes[0]
        is_new = np.any([draw.rows for draw in chunk.draws], axis=0)
        rows = np.flatnonzero(is_new & ~np.isnan(mean[:, 0]))
        rows = rows[np.argsort(codes[rows], kind="stable")]
        for chosen in filter(len, np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1)):
            table = {name: column.take(chosen) for name, column in columns.items()}
            yield chosen, self.model(codes[chosen[0]], query.rules), frame_of(table, len(chosen))

    def faults(self) -> dict[str, str]:
        """Describe the groups that have each status but "ok": how many, and the first few."""
        found = {}
        for number in np.flatnonzero(np.bincount(self.status)[1:]) + 1:
            codes = np.flatnonzero(self.status == number)
            keys = listed([self.keys[code] for code in codes[:_KEYS_SHOWN]])
            more = ", ..." if len(codes) > _KEYS_SHOWN else ""
            found[STATUSES[number]] = f"{len(codes):,} ({keys}{more})"
        return found

    def _warn(self, reason: str) -> None:
        faults, count, sentences = self.faults(), len(self.keys), []
        if count == self.moments.core.rows().sum():
            sentences.append("every row is a group of its own, so the keys look like identifiers")
        if faults:
            counts = "; ".join(f"{status}: {which}" for status, which in faults.items())
            sentences += [
                f"{np.count_nonzero(self.status):,} of the {count:,} groups are not ok. {counts}",
                "each is marked in status_, and has what a separate fit gives, or else NaN",
            ]
            if "refused" in faults:
                sentences.append(f"the first refusal was: {reason}")
            sentences += [_ADVICE[status] for status in faults if status in _ADVICE]
        if sentences:
            first, *others = sentences
            message = ". ".join([first, *(text[0].upper() + text[1:] for text in others)])
            kinds = [_CATEGORIES[status] for status in faults if status in _CATEGORIES]
            warn(message, kinds[0] if kinds else BayeslinWarning)

    @cached_property
    def _uncertainty(self) -> tuple[Floats, Floats, Floats, bool]:
        return self.core.deviations()

    def uncertainty(self) -> tuple[Floats, Floats, Floats]:
        """Return the parameters' deviations, noise variances and dofs, by group and target."""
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
