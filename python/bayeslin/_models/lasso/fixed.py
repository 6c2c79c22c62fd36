"""The lasso and the elastic net."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import (
    Floats,
    flag,
    number,
)
from bayeslin._columns.inputs import read_chunk, require_features
from bayeslin._columns.rules import Levels, table_rules
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.from_moments import _MomentsEstimator
from bayeslin._estimators.point import _PointEstimator
from bayeslin._fitting.drafts import Draft
from bayeslin._models.lasso.problem import (
    MAX_ITER,
    Settings,
    grid_for,
    needs_rows,
    row_problem,
    solve_estimate,
    solve_paths,
)
from bayeslin._results.fit import Fit
from bayeslin._results.moments import NamedMoments, has_many_targets
from bayeslin._scan.source import Source

_SMALL_GRAM = 1000  # features whose Gram matrix is always cheap
_TALL = 4  # rows a feature, from which one pass for the Gram matrix beats many over the rows


class _CertifiedEstimator(_PointEstimator):
    _sparse_form: ClassVar[str | None] = "csc"
    _detail_names: ClassVar[tuple[str, ...]] = ("dual_gap", "n_iter")

    @property
    def dual_gap_(self) -> Any:
        """A bound on the distance from the minimum, relative to the objective at w = 0."""
        return self._detail("dual_gap")

    @property
    def n_iter_(self) -> Any:
        """The rounds that the solver took: each a sweep of coordinate descent and a Newton step."""
        return self._detail("n_iter")


class _PenalisedEstimator(_CertifiedEstimator, _MomentsEstimator):
    _roles = ("noise_scale",)
    alpha: float
    fit_intercept: bool
    warm_start: bool

    def _check_params(self, schema: Schema) -> Settings:
        if number(self.alpha, "alpha", least=0) == 0:
            raise ValueError("alpha must be greater than 0. For no penalty, use LeastSquares")
        flag(self.warm_start, "warm_start")
        settings = Settings.of(self)
        settings.checked(schema)
        return settings

    def _solve_problem(
        self, problem: _core.LassoProblem, schema: Schema, settings: Settings, count: float | None
    ) -> Fit:
        before = self._fitted.result if self.warm_start and self._fitted else None
        starts = np.asarray(before.estimate.coef()) if before else None
        if starts is not None and starts.shape != (schema.n_targets, schema.features.width):
            starts = None
        alphas = np.full(schema.n_targets, float(self.alpha))
        return solve_estimate(problem, schema, [settings] * schema.n_targets, alphas, starts, count)

    def _draft(self, moments: NamedMoments) -> Draft[Fit]:
        settings = self._check_params(moments.schema)
        problem = _core.LassoProblem.from_moments(moments.core, self.fit_intercept)
        count = moments.core.count if moments.core.is_scaled else None
        # The duality gap certifies the answer, whatever the moments.
        return Draft(False, lambda _: self._solve_problem(problem, moments.schema, settings, count))

    def _group_model(self, schema: Schema) -> tuple[_core.GroupModel, FeatureSet]:
        settings = self._check_params(schema)
        options, gap = settings.checked(schema), settings.largest_gap
        return _core.GroupModel.lasso(self.fit_intercept, self.alpha, options, gap), schema.features

    def _fit_rows(self, source: Source) -> Fitted:
        chunk = source.chunk and source.chunk.as_sparse("csc")
        if not (chunk and needs_rows(chunk)):
            return super()._fit_rows(source)
        settings = self._check_params(chunk.schema)
        problem = row_problem(chunk, self.fit_intercept)
        count = None
        if chunk.scales:
            count = float(chunk.weight.to_array().sum()) if chunk.weight else chunk.n_rows
        return Fitted(
            chunk.schema, None, self._solve_problem(problem, chunk.schema, settings, count)
        )


class Lasso(_PenalisedEstimator):
    """Minimises RSS / 2n + alpha ‖w‖₁, and certifies the answer by its duality gap.

    Sparse X is never made dense, and wide X never forms a d x d matrix. A noise scale s weighs a
    row by 1 / s², in RSS and in n alike.

    Parameters
    ----------
    alpha : float
        The strength of the penalty. For the textbook RSS + λ‖w‖₁, alpha is λ / 2n.
    fit_intercept : bool
        Whether the model has an intercept. It is never penalised.
    standardize : bool
        Penalise the coefficients of the standardised features. ``coef_`` stays in the data's units.
    positive : bool
        Keep every coefficient at zero or above.
    penalty_factor : array of shape (d,), optional
        Multiplies each feature's penalty. 0 leaves a feature unpenalised.
    tol : float
        The largest acceptable ``dual_gap_``.
    max_iter : int
        The most rounds of the solver. Stopping there gives a `ConvergenceWarning`.
    warm_start : bool
        Start from the last fit's coefficients.
    weight_kind, unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Attributes
    ----------
    coef_, intercept_, dual_gap_, n_iter_

    Examples
    --------
    >>> bl.Lasso(alpha=0.25).fit([[-1.0, 1.0], [1.0, 1.0]], [-1.0, 1.0]).coef_.round(6)
    array([0.75, 0.  ])
    """

    _title = "Lasso"

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factor: ArrayLike | None = None,
        tol: float = 1e-8,
        max_iter: int = MAX_ITER,
        warm_start: bool = False,
        weight_kind: str = "auto",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)


class ElasticNet(_PenalisedEstimator):
    """Minimises RSS / 2n + alpha (l1_ratio ‖w‖₁ + ½ (1 - l1_ratio) ‖w‖²).

    Parameters
    ----------
    alpha : float
        The strength of the whole penalty.
    l1_ratio : float
        The share of the penalty that is on ‖w‖₁, in (0, 1]. At 1 this is `Lasso`.
    fit_intercept, standardize, positive, penalty_factor, tol, max_iter, warm_start
        As in `Lasso`.
    weight_kind, unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Examples
    --------
    >>> bl.ElasticNet(alpha=0.5).fit([[-1.0], [1.0]], [-1.0, 1.0]).coef_.round(6)
    array([0.6])
    """

    _title = "Elastic net"

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factor: ArrayLike | None = None,
        tol: float = 1e-8,
        max_iter: int = MAX_ITER,
        warm_start: bool = False,
        weight_kind: str = "auto",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)


@dataclass(frozen=True, eq=False)
class LassoPath:
    """The fits along a path. With k targets, each array has a leading axis of length k.

    Attributes
    ----------
    alphas, intercept, dual_gap : ndarray of shape (n_alphas,)
        From the largest penalty down.
    coef : ndarray of shape (n_alphas, d)
    coef_names : ndarray of str
    """

    alphas: Floats
    coef: Floats
    intercept: Floats
    dual_gap: Floats
    _schema: Schema
    _deviation: Floats | None = None  # of each feature

    @property
    def coef_names(self) -> NDArray[np.object_]:
        """The name of each coefficient: a column's, or ``column=level`` for an indicator."""
        return np.array(self._schema.features.coef_names, dtype=object)

    def __repr__(self) -> str:
        return f"<LassoPath n_alphas={self.alphas.shape[-1]}, n_features={self.coef.shape[-1]}>"


def lasso_path(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alphas: int | ArrayLike = 100,
    eps: float = 1e-3,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    tol: float = 1e-8,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    positive: bool = False,
    penalty_factor: ArrayLike | None = None,
    max_iter: int = MAX_ITER,
    missing: str = "raise",
    levels: Levels | None = None,
    max_levels: int = MAX_LEVELS,
) -> LassoPath:
    """Fit the lasso, or the elastic net, at each of many penalties.

    Parameters
    ----------
    X, y, sample_weight
        As in `BayesianRegression.fit`.
    alphas : int or array
        The penalties, which are sorted from the largest down; or how many to space evenly in log,
        from the smallest that uses no feature down to ``eps`` times that.
    eps : float
        The smallest penalty over the largest, where ``alphas`` is a count.
    l1_ratio
        As in `ElasticNet`.
    fit_intercept, tol, standardize, positive, penalty_factor
        As in `Lasso`.
    max_iter : int
        The most rounds of the solver, for each penalty.
    missing, levels, max_levels
        As in `scan`.

    Examples
    --------
    >>> path = bl.lasso_path([[-1.0], [1.0]], [-1.0, 1.0], alphas=3, eps=0.25)
    >>> path.alphas.round(6), path.coef.round(6).ravel()
    (array([1.  , 0.5 , 0.25]), array([0.  , 0.5 , 0.75]))
    """
    rules = table_rules(missing=missing, levels=levels, max_levels=max_levels)
    chunk = require_features(read_chunk(X, y, sample_weight, sparse="csc", rules=rules))
    schema, targets = chunk.schema, chunk.schema.n_targets
    settings = Settings(
        l1_ratio, fit_intercept, standardize, positive, penalty_factor, tol, max_iter
    )
    options = settings.checked(schema)
    # On large, nearly square data, the whole Gram matrix costs more than the path's passes.
    if needs_rows(chunk) or schema.features.width > max(_SMALL_GRAM, chunk.n_rows / _TALL):
        problem = row_problem(chunk, fit_intercept)
    else:
        problem = _core.LassoProblem.from_moments(
            _core.accumulate(chunk.data, False, has_many_targets(chunk.schema)), fit_intercept
        )
    grids = np.array([grid_for(problem, t, options, alphas, eps) for t in range(targets)])
    arrays = (grids, *solve_paths(problem, schema, [settings] * targets, grids)[:3])
    grids, coef, intercept, gaps = (array[0] if schema.is_vector else array for array in arrays)
    return LassoPath(grids, coef, intercept, gaps, schema, np.array(problem.profile().deviation))
