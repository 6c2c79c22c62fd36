"""The lasso and the elastic net."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._arguments import (
    Floats,
    flag,
    integer,
    number,
    one_each,
    penalty_grid,
    require_positive,
)
from bayeslin._errors import ConvergenceWarning, warn
from bayeslin._estimator import Fitted, Line, _LinearEstimator, _MomentsEstimator
from bayeslin._moments import Totals
from bayeslin.tables.encoding import Schema
from bayeslin.tables.inputs import Batch, read_batch

MAX_ITER = 10_000


class Settings(NamedTuple):
    """The arguments that every lasso entry point shares, as the user gave them."""

    l1_ratio: Any
    fit_intercept: bool
    standardize: bool
    positive: bool
    penalty_factor: ArrayLike | None
    tol: float
    max_iter: int

    @classmethod
    def of(cls, estimator: object) -> "Settings":
        given = {name: getattr(estimator, name) for name in cls._fields[1:]}
        return cls(getattr(estimator, "l1_ratio", 1.0), **given)

    def checked(self, schema: Schema) -> _core.LassoOptions:
        flag(self.fit_intercept, "fit_intercept")
        ratio = number(self.l1_ratio, "l1_ratio")
        if not 0 < ratio <= 1:
            hint = ". For a pure ridge penalty use Ridge" if ratio == 0 else ""
            raise ValueError(f"l1_ratio must be in (0, 1], not {ratio}{hint}")
        factors = np.empty(0)
        if self.penalty_factor is not None:
            factors = one_each(
                self.penalty_factor, "penalty_factor", schema.features.width, "features"
            )
        return _core.LassoOptions(
            ratio,
            flag(self.standardize, "standardize"),
            flag(self.positive, "positive"),
            require_positive(factors, "penalty_factor", or_zero=True),
            schema.features.indicators,
            number(self.tol, "tol", above=0),
            integer(self.max_iter, "max_iter", least=1),
        )

    def warn_if_short(self, gap: float) -> None:
        if gap > max(self.tol, 1e-13):
            warn(
                f"the solver stopped with a duality gap of {gap:.2e}, above tol={self.tol:g}. "
                f"Raise max_iter (now {self.max_iter}), or if that does not help, alpha or tol",
                ConvergenceWarning,
            )


def needs_rows(batch: Batch) -> bool:
    """Whether the solver works on the rows themselves, and forms no d x d matrix."""
    return batch.is_wide or batch.features.sparse is not None


def row_problem(
    batch: Batch, fit_intercept: bool, data: _core.Data | None = None
) -> _core.LassoProblem:
    return _core.LassoProblem.from_rows(data or batch.data, batch.features.sparse, fit_intercept)


def grid_for(
    problem: _core.LassoProblem,
    target: int,
    options: _core.LassoOptions,
    alphas: object,
    eps: float,
) -> Floats:
    """The penalties, from the largest down."""
    eps = number(eps, "eps", above=0, below=1)
    if not isinstance(alphas, int | np.integer):
        return np.sort(penalty_grid(alphas))[::-1]
    count = integer(alphas, "alphas", least=1)
    _core.require_memory(count, 1, 32)
    # With nothing to explain, any penalty gives the same fit.
    largest = min(problem.largest_alpha(target, options), 1e300) or 1.0
    return np.maximum(largest * np.geomspace(1, eps, count), 1e-307)


def solve_paths(
    problem: _core.LassoProblem,
    schema: Schema,
    settings: list[Settings],
    grids: Floats,
    starts: Floats | None = None,
) -> tuple[Floats, Floats, Floats, NDArray[np.int_]]:
    """Coefficients, intercepts, gaps and iterations: each has axes for targets and penalties."""
    _core.require_memory(grids.size, schema.features.width, 1)
    coef, others = np.zeros((*grids.shape, schema.features.width)), []
    for t, own in enumerate(settings):
        start = np.empty(0) if starts is None else starts[t]
        others.append(problem.path(t, grids[t], own.checked(schema), start).unpack(coef[t]))
    intercept, gaps, iterations = map(np.array, zip(*others, strict=True))
    settings[0].warn_if_short(gaps.max())
    return coef, intercept, gaps, iterations


def solve_line(
    problem: _core.LassoProblem,
    schema: Schema,
    settings: list[Settings],
    alphas: Floats,
    starts: Floats | None = None,
) -> Line:
    coef, intercept, gaps, iterations = solve_paths(
        problem, schema, settings, alphas[:, None], starts
    )
    return Line(coef[:, 0], intercept[:, 0], {"dual_gap": gaps[:, 0], "n_iter": iterations[:, 0]})


class _CertifiedEstimator(_LinearEstimator):
    _takes_sparse = True
    _detail_names: ClassVar[tuple[str, ...]] = ("dual_gap", "n_iter")

    @property
    def dual_gap_(self) -> Any:
        """A bound on the distance from the minimum, relative to the objective at w = 0."""
        return self._detail("dual_gap")

    @property
    def n_iter_(self) -> Any:
        """The rounds that the solver took: each a sweep of coordinate descent and a Newton step."""
        return self._detail("n_iter")


class _PenalisedEstimator(_MomentsEstimator[Line], _CertifiedEstimator):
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
        self, problem: _core.LassoProblem, schema: Schema, settings: Settings
    ) -> Line:
        before = self._fitted.result if self.warm_start and self._fitted else None
        is_usable = before and before.coef.shape == (schema.n_targets, schema.features.width)
        alphas = np.full(schema.n_targets, float(self.alpha))
        starts = before.coef if before and is_usable else None
        return solve_line(problem, schema, [settings] * schema.n_targets, alphas, starts)

    def _solve(self, totals: Totals, batch: Batch | None) -> Line:
        settings = self._check_params(totals.schema)
        problem = _core.LassoProblem.from_moments(totals.core, self.fit_intercept)
        return self._solve_problem(problem, totals.schema, settings)

    def _fit_batch(self, batch: Batch) -> Fitted:
        settings = self._check_params(batch.schema)
        if not needs_rows(batch):
            return super()._fit_batch(batch)
        problem = row_problem(batch, self.fit_intercept)
        return Fitted(batch.schema, None, self._solve_problem(problem, batch.schema, settings))


class Lasso(_PenalisedEstimator):
    """Minimises RSS / 2n + alpha ‖w‖₁, and certifies the answer by its duality gap.

    Sparse X is never made dense, and wide X never forms a d x d matrix.

    Parameters
    ----------
    alpha : float
        For the textbook RSS + λ‖w‖₁, alpha is λ / 2n.
    fit_intercept : bool
    standardize : bool
        Penalise the coefficients of the standardised features. ``coef_`` stays in the data's units.
    positive : bool
        Keep every coefficient at zero or above.
    penalty_factor : array of shape (d,), optional
        Multiplies each feature's penalty. 0 leaves a feature unpenalised.
    tol : float
        The largest acceptable ``dual_gap_``.
    max_iter : int
    warm_start : bool
        Start from the last fit's coefficients.

    Attributes
    ----------
    coef_, intercept_, dual_gap_, n_iter_

    Examples
    --------
    >>> bl.Lasso(alpha=0.25).fit([[-1.0, 1.0], [1.0, 1.0]], [-1.0, 1.0]).coef_.round(6)
    array([0.75, 0.  ])
    """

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
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start


class ElasticNet(_PenalisedEstimator):
    """Minimises RSS / 2n + alpha (l1_ratio ‖w‖₁ + ½ (1 - l1_ratio) ‖w‖²).

    Parameters
    ----------
    l1_ratio : float
        In (0, 1]. The other parameters, and the attributes, are those of `Lasso`.

    Examples
    --------
    >>> bl.ElasticNet(alpha=0.5).fit([[-1.0], [1.0]], [-1.0, 1.0]).coef_.round(6)
    array([0.6])
    """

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

    @property
    def coef_names(self) -> NDArray[np.object_]:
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
) -> LassoPath:
    """Fit the lasso, or the elastic net, at each of many penalties.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
    y : array of shape (n,) or (n, k)
    alphas : int or array
        The penalties, which are sorted from the largest down; or how many to space evenly in log,
        from the smallest that uses no feature down to ``eps`` times that.
    eps : float
        The other parameters are those of `ElasticNet`; ``max_iter`` is for each penalty.

    Examples
    --------
    >>> path = bl.lasso_path([[-1.0], [1.0]], [-1.0, 1.0], alphas=3, eps=0.25)
    >>> path.alphas.round(6), path.coef.round(6).ravel()
    (array([1.  , 0.5 , 0.25]), array([0.  , 0.5 , 0.75]))
    """
    batch = read_batch(X, y, sample_weight, sparse="csc")
    schema, targets = batch.schema, batch.schema.n_targets
    settings = Settings(
        l1_ratio, fit_intercept, standardize, positive, penalty_factor, tol, max_iter
    )
    options = settings.checked(schema)
    # On large, nearly square data, the whole Gram matrix costs more than the path's passes.
    if needs_rows(batch) or schema.features.width > max(1000, batch.n_rows / 4):
        problem = row_problem(batch, fit_intercept)
    else:
        problem = _core.LassoProblem.from_moments(
            _core.accumulate(batch.data, False), fit_intercept
        )
    grids = np.array([grid_for(problem, t, options, alphas, eps) for t in range(targets)])
    arrays = (grids, *solve_paths(problem, schema, [settings] * targets, grids)[:3])
    grids, coef, intercept, gaps = (array[0] if schema.is_vector else array for array in arrays)
    return LassoPath(grids, coef, intercept, gaps, schema)
