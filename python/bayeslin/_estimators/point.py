"""Estimators whose result is a point estimate."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, read_only
from bayeslin._base.errors import ConvergenceWarning, warn
from bayeslin._columns.inputs import read_features
from bayeslin._columns.rules import Typical
from bayeslin._columns.schema import Schema
from bayeslin._estimators.protocol import Fitted, _Estimator
from bayeslin._persist.state import require_intact
from bayeslin._results.summary import Summary


def warn_of_edge(alpha: float, *, is_lowest: bool, advice: str = "Widen alphas") -> None:
    edge = "smallest" if is_lowest else "largest"
    warn(
        f"the best penalty, {alpha:.3g}, is the {edge} in the grid, so a better one may lie beyond "
        f"its edge. {advice}",
        ConvergenceWarning,
    )


class PointEstimate(NamedTuple):
    """A point estimate. Each array has a leading axis for the targets."""

    coef: Floats
    intercept: Floats
    details: dict[str, NDArray[Any]]


def _typical(fitted: Fitted) -> Typical:
    if (profile := fitted.find_profile()) is None:
        raise ValueError(
            'unseen="average" needs the share of each level, which the release that fitted this '
            "model did not keep. Fit it again"
        )
    return Typical(profile.mean**2 + profile.deviation**2)  # an indicator is its own square


class _LinearEstimator(_Estimator[PointEstimate]):
    """An estimator whose result is a point estimate."""

    _title: ClassVar[str] = "Linear model"
    _detail_names: ClassVar[tuple[str, ...]] = ()
    fit_intercept: bool

    def _shaped(self, values: NDArray[Any]) -> Any:
        if not self._schema.is_vector:
            return read_only(values)
        return read_only(values[0]) if values.ndim > 1 else values[0].item()

    @property
    def _ridge_penalties(self) -> Floats | None:
        """Each target's, if the fit is a ridge fit: its leave-one-out errors are then exact."""
        return None

    def _detail(self, name: str) -> Any:
        return self._shaped(self._result.details[name])

    @property
    def coef_(self) -> Floats:
        """Of shape (d,), or (k, d) for k targets."""
        return self._shaped(self._result.coef)

    @property
    def intercept_(self) -> Any:
        """Zero without an intercept."""
        return self._shaped(self._result.intercept)

    def predict(self, X: ArrayLike) -> Floats:
        """Predict each row of an array, a frame, a sparse matrix, a dict or a list of dicts.

        Parameters
        ----------
        X
            As in `Posterior.predict`.
        """
        with self._lock:
            estimate, fitted = self._result, self._require_fitted()
        features = read_features(
            X,
            fitted.schema.features,
            sparse="any",
            owner=type(self).__name__,
            rules=self._forecast_rules,
            typical=lambda: _typical(fitted),
        )
        means = _core.predict_linear(features.rows, estimate.coef.T, estimate.intercept)
        return features.with_gaps(means[:, 0] if fitted.schema.is_vector else means)

    def summary(self) -> Summary:
        """Return a table of the coefficients. They have no standard errors."""
        with self._lock:
            (coef, intercept, details), fitted = self._result, self._require_fitted()
        names, profile = fitted.schema.features.coef_names, fitted.find_profile()
        facts = [{"n": profile.weight} if profile else {} for _ in coef]
        penalties = details.get("alpha")
        for t, about in enumerate(facts):
            if penalties is not None:
                about["alpha"] = penalties[t]
            about["non-zero"] = int(np.count_nonzero(coef[t]))
        if intercept.any() or self.fit_intercept:
            names, coef = ["intercept", *names], np.column_stack([intercept, coef])
        return Summary(self._title, fitted.schema, names, self._shaped(coef), facts)

    def _result_state(self, result: PointEstimate) -> object:
        return result._asdict()

    def _restore_result(self, state: Any, schema: Schema) -> PointEstimate:
        estimate, targets = PointEstimate(**state), schema.n_targets
        names = {*self._detail_names, *estimate.details}
        arrays = [
            estimate.coef,
            estimate.intercept,
            *(estimate.details[name] for name in names),
        ]
        require_intact(
            all(isinstance(array, np.ndarray) and array.shape[:1] == (targets,) for array in arrays)
            and (estimate.coef.shape, estimate.intercept.ndim)
            == ((targets, schema.features.width), 1)
            and np.isfinite(estimate.coef).all()
            and np.isfinite(estimate.intercept).all(),
            "the coefficients",
        )
        for name in names:
            detail, is_curve = estimate.details[name], name in ("alphas", "mse_path")
            require_intact((detail.ndim > 1) == is_curve and not np.isnan(detail).any(), name)
        return estimate
