"""The lasso and the elastic net."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import (
    flag,
    number,
)
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._estimators.families import _FamilyAttributes
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.from_moments import _MomentsEstimator
from bayeslin._estimators.point import _PointEstimator
from bayeslin._fitting.drafts import Draft
from bayeslin._models.lasso.families import FamilyLasso
from bayeslin._models.lasso.problem import (
    MAX_ITER,
    Settings,
    needs_rows,
    row_problem,
    solve_estimate,
)
from bayeslin._results.family import NEEDS_ROWS
from bayeslin._results.fit import Fit
from bayeslin._results.moments import NamedMoments
from bayeslin._scan.source import Source


class _CertifiedEstimator(_PointEstimator, _FamilyAttributes):
    _sparse_form: ClassVar[str | None] = "csc"
    _detail_names: ClassVar[tuple[str, ...]] = ("dual_gap", "n_iter")

    @property
    def dual_gap_(self) -> Any:
        """A bound on the distance from the minimum, relative to the objective at w = 0.

        Under a family it is an estimate, from the last Newton step.
        """
        return self._detail("dual_gap")

    @property
    def n_iter_(self) -> Any:
        """The rounds that the solver took: each a sweep of coordinate descent and a Newton step."""
        return self._detail("n_iter")


class _PenalisedEstimator(_CertifiedEstimator, _MomentsEstimator):
    _roles = ("noise_scale", "offset", "trials")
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

    def _require_one_pass(self, call: str) -> None:
        self._likelihood.require_gaussian(call, NEEDS_ROWS)
        if call == "partial_fit" and self._fitted and self._fitted.result:
            self._fitted.result.require_no_family(call, NEEDS_ROWS)

    def _fit_rows(self, source: Source) -> Fitted:
        if not (likelihood := self._likelihood).is_gaussian:
            posed = FamilyLasso(source, likelihood, flag(self.fit_intercept, "fit_intercept"))
            settings = self._check_params(posed.schema)
            fit = self._solve_problem(posed.problem, posed.schema, settings, None)
            return Fitted(posed.schema, None, posed.finished(fit))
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
    row by 1 / s², in RSS and in n alike. Under a ``family``, the deviance takes the place of RSS,
    as in glmnet.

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
    family, link, power, weight_kind, unseen, missing, levels, max_levels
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
        family: str = "gaussian",
        link: str | None = None,
        power: float | None = None,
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
        self._set_family(family, link, power)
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
    family, link, power, weight_kind, unseen, missing, levels, max_levels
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
        family: str = "gaussian",
        link: str | None = None,
        power: float | None = None,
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
        self._set_family(family, link, power)
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)
