"""A fit's coefficients, with their covariance as an operator.

`Estimate` is all that a `Fit` knows of how its model was solved. Its methods see rows that have
already been read, and every result has an axis for the targets.
"""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.keys import Codes, Keys
from bayeslin._columns.rules import Rules, Typical
from bayeslin._persist.state import State, require_intact
from bayeslin._results.accuracy import SMALL_RESIDUALS
from bayeslin._results.family import FittedFamily

Dof = float | Floats  # one for all the targets, one for each, or one for each row and target


class Query(NamedTuple):
    """Rows to be forecast, after reading."""

    chunk: Chunk
    codes: Sequence[Codes]  # each row's level of each of the estimate's factors, or UNSEEN
    rules: Rules
    unknown: NDArray[np.bool_] | None = None  # the rows of levels that a family's fit left out


class Prediction(NamedTuple):
    """A Student-t distribution for each row and target. `std` is its scale."""

    mean: Floats
    std: Floats
    dof: Dof


class Estimate:
    """The parameters are ``[b, w...]``, or ``[w...]`` if `has_intercept` is false. Immutable."""

    has_intercept: bool
    # The parameters' distribution for each target. It is empty if there is no such thing.
    posteriors: Sequence[_core.Posterior] = ()
    # The factors that have an effect for each level, and the argument that gives a row's levels.
    factors: Mapping[str, Keys] = MappingProxyType({})
    role: ClassVar[str | None] = None
    sparse_form: ClassVar[str | None] = None  # the form in which it takes a sparse X
    has_row_dofs: ClassVar[bool] = False  # a row's dof depends on the parts of its variance

    @property
    def has_covariance(self) -> bool:
        return bool(self.posteriors)

    @property
    def is_scaled(self) -> bool:
        """Whether its rows had noise scales."""
        return bool(self.posteriors) and self.posteriors[0].is_scaled

    def coef(self) -> Sequence[Floats] | Floats:
        raise NotImplementedError

    def intercept(self) -> Sequence[float] | Floats:
        raise NotImplementedError

    def means(self, query: Query) -> Floats:
        raise NotImplementedError

    def predict(self, query: Query, include_noise: bool) -> Prediction:
        """With `include_noise`, every row's variance also holds the one noise variance."""
        raise NotImplementedError

    def undetermined(self, query: Query) -> NDArray[np.bool_] | None:
        """Return which rows have a mean that the fit cannot determine, or None if none has."""
        return None

    def noise_variances(self, query: Query) -> Floats:
        """Return the noise variance of each target, or of each row and target."""
        return np.array([part.noise_variance for part in self.posteriors])

    def family_of_rows(self, family: FittedFamily, query: Query) -> FittedFamily:
        """Return the family with the numbers that these rows have, if they differ by row."""
        return family

    def new_group_variances(self, query: Query) -> Floats | None:
        """Return the variance that new groups add to each row's η, or None if none is new."""
        return None

    def group_slopes(self, query: Query, features: Collection[int]) -> dict[int, Floats]:
        """Return what each row's groups add to the slopes of those of these features that vary."""
        return {}

    def profile(self, moments: _core.Moments | None) -> _core.Profile | None:
        """Return the features' means and deviations over the fit's rows, if they are known."""
        return _core.Profile.of_moments(moments) if moments else None

    def typical(self, moments: _core.Moments | None) -> Typical:
        """Return what stands in for a feature's level that the fit has not seen."""
        raise NotImplementedError

    def new_level_advice(self, rules: Rules) -> str | None:
        """Say what to do about a new level of one of `factors`, or return None to allow it."""
        return None

    def notes(self, names: Sequence[str]) -> list[str]:
        """Return the lines that a summary gives to `factors`. `names` are those of the features."""
        return []

    def holds_rows(self) -> bool:
        """Say whether rows of the data can be worked out from the state."""
        return False

    def state(self) -> State:
        raise NotImplementedError


class PointEstimate(Estimate):
    """Coefficients with no covariance, such as the lasso's."""

    sparse_form = "any"

    def __init__(
        self, coef: Floats, intercept: Floats, has_intercept: bool, profile: _core.Profile | None
    ) -> None:
        self._coef, self._intercept, self._profile = coef, intercept, profile
        self.has_intercept = bool(has_intercept)

    def coef(self) -> Floats:
        return self._coef

    def intercept(self) -> Floats:
        return self._intercept

    def means(self, query: Query) -> Floats:
        return _core.predict_linear(query.chunk.x, self._coef.T, self._intercept)

    def profile(self, moments: _core.Moments | None) -> _core.Profile | None:
        return self._profile

    def typical(self, moments: _core.Moments | None) -> Typical:
        if (profile := self._profile) is None:
            raise ValueError(
                'unseen="average" needs the share of each level, which the release that fitted '
                "this model did not keep. Fit it again"
            )
        return Typical(profile.mean**2 + profile.deviation**2)  # an indicator equals its square

    def state(self) -> State:
        profile = self._profile
        point = {
            "coef": self._coef,
            "intercept": self._intercept,
            "has_intercept": self.has_intercept,
            "profile": profile and [profile.weight, profile.mean, profile.deviation],
        }
        return {"point": point}

    @classmethod
    def from_state(cls, state: State, n_targets: int, width: int) -> "PointEstimate":
        coef, intercept = state["coef"], state["intercept"]
        require_intact(
            all(isinstance(array, np.ndarray) for array in (coef, intercept))
            and (coef.shape, intercept.shape) == ((n_targets, width), (n_targets,))
            and np.isfinite(coef).all()
            and np.isfinite(intercept).all()
            and type(state["has_intercept"]) is bool,
            "the coefficients",
        )
        profile = None if state["profile"] is None else _core.Profile(*state["profile"])
        require_intact(not profile or len(profile.mean) == width, "the profile")
        return cls(coef, intercept, state["has_intercept"], profile)


class DenseEstimate(Estimate):
    """One of the core's posteriors for each target. It holds any robust covariance too."""

    sparse_form: ClassVar[str | None] = "csr"
    n_absorbed = 0  # the degrees of freedom that effects beside the parameters have used
    # This gives the degrees of freedom of weighted sums of the parameters, if those differ.
    dofs_of: Callable[[Floats], Floats] | None = None
    shown: Any = None  # what `Fit.spelt_out` has made of it

    def __init__(self, posteriors: Sequence[_core.Posterior]) -> None:
        self.posteriors = list(posteriors)

    @property
    def has_intercept(self) -> bool:  # type: ignore[override]
        return self.posteriors[0].has_intercept

    def with_posteriors(self, posteriors: Sequence[_core.Posterior]) -> "DenseEstimate":
        twin = copy.copy(self)
        twin.posteriors, twin.shown = list(posteriors), None
        return twin

    def spent(self) -> float:
        """Return the first target's effective number of parameters, of every kind."""
        return self.has_intercept + self.n_absorbed + self.posteriors[0].effective_coefficients()

    def coef(self) -> list[Floats]:
        return [part.coef for part in self.posteriors]

    def intercept(self) -> list[float]:
        return [part.intercept for part in self.posteriors]

    def dof(self) -> Dof:
        """Return the degrees of freedom of the regression function."""
        parts = self.posteriors
        return parts[0].dof if len(parts) == 1 else np.array([part.dof for part in parts])

    def parameter_dofs(self) -> Sequence[Any]:
        """Return for each target its degrees of freedom, or those of each of its parameters."""
        if self.dofs_of:
            return [self.dofs_of(np.eye(len(self.posteriors[0].mean())))]
        return [part.dof for part in self.posteriors]

    def contrast_dofs(self, weights: Floats, target: int = 0) -> Floats:
        """Return the degrees of freedom of each row's weighted sum."""
        dofs = np.full(len(weights), self.posteriors[target].dof)
        if self.dofs_of and (is_used := weights.any(axis=1)).any():
            dofs[is_used] = self.dofs_of(weights[is_used])
        return dofs

    def means(self, query: Query) -> Floats:
        return _core.predict_means(self.posteriors, query.chunk.x)

    def predict(self, query: Query, include_noise: bool) -> Prediction:
        rows = query.chunk.x
        mean, std = _core.predict_means_and_stds(self.posteriors, rows, include_noise)
        return Prediction(mean, std, self.dof())

    def undetermined(self, query: Query) -> NDArray[np.bool_] | None:
        part = self.posteriors[0]
        # A fit that passes through all its rows is the one of least norm, and so has an answer.
        if part.may_leave_span(query.chunk.x) and part.dof > 0:
            return np.isinf(self.leverages(query)[:, 0])
        return None

    def leverages(self, query: Query) -> Floats:
        return self.posteriors[0].leverage(query.chunk.x)

    def typical(self, moments: _core.Moments | None) -> Typical:
        parts = self.posteriors
        shares = moments.mean() if moments else parts[0].centre()
        precisions = np.nan_to_num([part.prior_precision() for part in parts])
        return Typical(shares, np.array([part.prior_mean() for part in parts]), precisions)

    @cached_property
    def _trusts_noise(self) -> bool:
        return all(part.accuracy.trusts_noise for part in self.posteriors)

    def require_measured_noise(self) -> None:
        """Raise if the residuals were too small to measure."""
        if not self._trusts_noise:
            raise ValueError(SMALL_RESIDUALS)

    def refuse_moved_constants(self, chunk: Chunk) -> None:
        """Raise if a feature that was constant in fitting has another value in these rows."""
        if moved := self.posteriors[0].moved_constants(chunk.x):
            name = chunk.schema.features.coef_names[moved[0]]
            others = f" (and {len(moved) - 1} more)" if len(moved) > 1 else ""
            raise ValueError(
                f"feature {name!r}{others} was constant in fitting, and has another value here. "
                "No prior could be learned for its effect. Fit on rows in which it varies, drop "
                "it, or state prior_precision"
            )

    def state(self) -> State:
        return {"parts": [part.state() for part in self.posteriors]}
