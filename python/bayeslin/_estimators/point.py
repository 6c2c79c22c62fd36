"""Estimators whose result is a point estimate."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import ConvergenceWarning, warn
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._estimators.protocol import _LinearEstimator
from bayeslin._persist.state import require_intact
from bayeslin._results.estimates import PointEstimate
from bayeslin._results.fit import POINT, Fit


def warn_of_edge(alpha: float, *, is_lowest: bool) -> None:
    edge = "smallest" if is_lowest else "largest"
    warn(
        f"the best penalty, {alpha:.3g}, is the {edge} in the grid, so a better one may lie beyond "
        "its edge. Widen alphas",
        ConvergenceWarning,
    )


def point_fit(
    schema: Schema,
    coef: Floats,
    intercept: Floats,
    *,
    has_intercept: bool,
    profile: _core.Profile | None,
    **details: NDArray[Any],
) -> Fit:
    """Make the fit of a point estimate. Each array has a leading axis for the targets."""
    return Fit(
        schema, PointEstimate(coef, intercept, has_intercept, profile), POINT, details=details
    )


class _PointEstimator(_LinearEstimator):
    """An estimator whose coefficients have no covariance."""

    _methods = (POINT,)
    _detail_names: ClassVar[tuple[str, ...]] = ()  # the details that its fits must have
    fit_intercept: bool

    def _detail(self, name: str) -> Any:
        fit = self._result
        return fit.by_target(fit.details[name])

    @property
    def _coef_features(self) -> FeatureSet:
        return self._schema.features  # which needs no solving after partial_fit

    def _restore_result(self, state: Any, schema: Schema) -> Fit:
        fit = super()._restore_result(state, schema)
        for name in {*self._detail_names, *fit.details}:
            detail, is_table = fit.details[name], name in ("alphas", "mse_path", "scales")
            require_intact(
                isinstance(detail, np.ndarray)
                and detail.shape[:1] == (schema.n_targets,)
                and (detail.ndim > 1) == is_table
                and not np.isnan(detail).any(),
                name,
            )
        return fit
