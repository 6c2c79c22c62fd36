"""Estimators whose result is a point estimate."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, read_only
from bayeslin._base.errors import ConvergenceWarning, warn
from bayeslin._columns.inputs import read_features
from bayeslin._columns.schema import Schema
from bayeslin._estimators.protocol import _Estimator
from bayeslin._persist.state import require_intact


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


class _LinearEstimator(_Estimator[PointEstimate]):
    """An estimator whose result is a point estimate."""

    _detail_names: ClassVar[tuple[str, ...]] = ()

    def _shaped(self, values: NDArray[Any]) -> Any:
        if not self._schema.is_vector:
            return read_only(values)
        return read_only(values[0]) if values.ndim > 1 else values[0].item()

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
        """Predict each row of an array, a frame or a sparse matrix."""
        with self._lock:
            estimate, schema = self._result, self._schema
        features = read_features(X, schema.features, sparse="any", owner=type(self).__name__)
        means = _core.predict_linear(features.rows, estimate.coef.T, estimate.intercept)
        return means[:, 0] if schema.is_vector else means

    def _result_state(self, result: PointEstimate) -> object:
        return result._asdict()

    def _restore_result(self, state: Any, schema: Schema) -> PointEstimate:
        estimate, targets = PointEstimate(**state), schema.n_targets
        arrays = [
            estimate.coef,
            estimate.intercept,
            *(estimate.details[name] for name in self._detail_names),
        ]
        require_intact(
            all(isinstance(array, np.ndarray) and array.shape[:1] == (targets,) for array in arrays)
            and (estimate.coef.shape, estimate.intercept.ndim)
            == ((targets, schema.features.width), 1)
            and np.isfinite(estimate.coef).all()
            and np.isfinite(estimate.intercept).all(),
            "the coefficients",
        )
        for name in self._detail_names:
            detail, is_curve = estimate.details[name], name in ("alphas", "mse_path")
            require_intact((detail.ndim > 1) == is_curve and not np.isnan(detail).any(), name)
        return estimate
