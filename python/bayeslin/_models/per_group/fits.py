"""The fits of all the groups: making them, judging them, and saving them."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import BayeslinWarning, ConditioningWarning, ConvergenceWarning, warn
from bayeslin._columns.schema import listed
from bayeslin._estimators.from_moments import _MomentsEstimator
from bayeslin._persist.state import State, require_intact
from bayeslin._results.grouped import NamedGroups
from bayeslin._results.moments import NamedMoments
from bayeslin._results.posterior import warn_of_small_residuals
from bayeslin._scan.passes import Passes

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


class GroupFits:
    """An estimator's fit to each group. It does not change once `fit` has made it."""

    parameters: Floats  # by group and target: the coefficients, and then the intercept
    status: NDArray[np.int8]

    def __init__(
        self, template: _MomentsEstimator[Any], moments: NamedGroups, precise: NamedGroups | None
    ) -> None:
        self.template, self.moments, self.keys = template, moments, moments.keys
        self._model, self.features = template._group_model(moments.schema)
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
        cls, template: _MomentsEstimator[Any], moments: NamedGroups, rows: Passes | None
    ) -> "GroupFits":
        fits, schema = cls(template, moments, None), moments.schema
        shape = len(moments.keys), schema.n_targets, fits.features.width + 1
        fits.parameters, fits.status = np.empty(shape), np.empty(shape[0], dtype=np.int8)
        wants_precise, reason = fits.core.fit(fits.parameters, fits.status)
        if rows and rows.can_repeat and wants_precise.any():
            fits._use(rows.grouped("groups", precise=True, only=fits.keys.take(wants_precise)))
            reason = fits.core.fit(fits.parameters, fits.status)[1] or reason
        if np.isnan(fits.parameters[:, 0, 0]).all():
            raise ValueError(reason or "there is nothing to fit: sample_weight is zero for all")
        fits._warn(reason)
        return fits

    def group(self, code: int) -> NamedMoments:
        if self._precise and self._places[code] >= 0:
            return self._precise.group(self._places[code])
        return self.moments.group(code)

    def faults(self) -> dict[str, str]:
        """For each status that some group has, other than "ok": how many, and the first few."""
        found = {}
        for number in np.flatnonzero(np.bincount(self.status)[1:]) + 1:
            codes = np.flatnonzero(self.status == number)
            keys = listed([self.keys[code] for code in codes[:_KEYS_SHOWN]])
            more = ", ..." * (len(codes) > _KEYS_SHOWN)
            found[STATUSES[number]] = f"{len(codes):,} ({keys}{more})"
        return found

    def _warn(self, reason: str) -> None:
        faults, count, sentences = self.faults(), len(self.keys), []
        if count == 1:
            sentences.append("there is only one group, so this is one ordinary fit. Check groups")
        elif count == self.moments.core.rows().sum():
            sentences.append("every row is a group of its own, so the keys look like identifiers")
        if faults:
            counts = "; ".join(f"{status}: {which}" for status, which in faults.items())
            sentences += [
                f"{np.count_nonzero(self.status):,} of the {count:,} groups are not ok. {counts}",
                "each is marked in status_, and has what a separate fit gives, or else NaN",
                *[f"the first refusal was: {reason}"] * ("refused" in faults),
                *(_ADVICE[status] for status in faults if status in _ADVICE),
            ]
        if sentences:
            first, *others = sentences
            message = ". ".join([first, *(text[0].upper() + text[1:] for text in others)])
            kinds = [_CATEGORIES[status] for status in faults if status in _CATEGORIES]
            warn(message, kinds[0] if kinds else BayeslinWarning)

    @cached_property
    def _uncertainty(self) -> tuple[Floats, Floats, Floats, bool]:
        return self.core.deviations()

    def uncertainty(self) -> tuple[Floats, Floats, Floats]:
        """The parameters' deviations, and by group and target, the noise variance and its dof."""
        deviations, noise, dof, trusts_noise = self._uncertainty
        if not trusts_noise:
            warn_of_small_residuals()
        return deviations, noise, dof.T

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
