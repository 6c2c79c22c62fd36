"""The lasso at each of many penalties."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.classes import coded_labels
from bayeslin._columns.inputs import read_chunk, require_features
from bayeslin._columns.labels import paired
from bayeslin._columns.rules import Levels, table_rules
from bayeslin._columns.schema import MAX_LEVELS, Schema
from bayeslin._models.lasso.families import FamilyLasso
from bayeslin._models.lasso.problem import (
    MAX_ITER,
    Settings,
    grid_for,
    needs_rows,
    row_problem,
    solve_paths,
)
from bayeslin._results.family import BINOMIAL, Likelihood
from bayeslin._results.moments import has_many_targets
from bayeslin._scan.source import MemorySource

_SMALL_GRAM = 1000  # features whose Gram matrix is always cheap
_TALL = 4  # rows a feature, from which one pass for the Gram matrix beats many over the rows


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
    family: str = "gaussian",
    link: str | None = None,
    power: float | None = None,
    fit_intercept: bool = True,
    tol: float = 1e-8,
    sample_weight: ArrayLike | None = None,
    offset: Any = None,
    trials: Any = None,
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
    X, y, sample_weight, offset, trials
        As in `BayesianRegression.fit`.
    alphas : int or array
        The penalties, which are sorted from the largest down; or how many to space evenly in log,
        from the smallest that uses no feature down to ``eps`` times that.
    eps : float
        The smallest penalty over the largest, where ``alphas`` is a count.
    l1_ratio
        As in `ElasticNet`.
    family, link, power
        As in `BayesianRegression`.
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
    likelihood = Likelihood.of(family, link, power)
    if likelihood.name == BINOMIAL:
        y = coded_labels(paired(X, y, "y"))[0]
    elif trials is not None:
        raise ValueError('trials needs family="binomial"')
    roles = {"offset": offset, "trials": trials}
    chunk = require_features(read_chunk(X, y, sample_weight, sparse="csc", rules=rules, **roles))
    schema, targets = chunk.schema, chunk.schema.n_targets
    settings = Settings(
        l1_ratio, fit_intercept, standardize, positive, penalty_factor, tol, max_iter
    )
    options = settings.checked(schema)
    if likelihood.is_gaussian:
        problem = _gaussian_problem(chunk.less_offset(), fit_intercept)
    else:
        problem = FamilyLasso(MemorySource(chunk), likelihood, fit_intercept).problem
    grids = np.array([grid_for(problem, t, options, alphas, eps) for t in range(targets)])
    arrays = (grids, *solve_paths(problem, schema, [settings] * targets, grids)[:3])
    grids, coef, intercept, gaps = (array[0] if schema.is_vector else array for array in arrays)
    return LassoPath(grids, coef, intercept, gaps, schema, np.array(problem.profile().deviation))


def _gaussian_problem(chunk: Chunk, fit_intercept: bool) -> _core.LassoProblem:
    # On large, nearly square data, the whole Gram matrix costs more than the path's passes.
    if needs_rows(chunk) or chunk.schema.features.width > max(_SMALL_GRAM, chunk.n_rows / _TALL):
        return row_problem(chunk, fit_intercept)
    moments = _core.accumulate(chunk.data, False, has_many_targets(chunk.schema))
    return _core.LassoProblem.from_moments(moments, fit_intercept)
