"""Posing and solving a lasso problem: what the estimators, the path and the folds share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import (
    Floats,
    flag,
    integer,
    number,
    penalty_grid,
    require_positive,
)
from bayeslin._base.errors import ConvergenceWarning, warn
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.schema import Schema
from bayeslin._estimators.point import point_fit
from bayeslin._fitting.parameters import for_features
from bayeslin._results.fit import Fit

MAX_ITER = 10_000  # only a safeguard: the duality gap is what stops the solver
_ROUNDING_GAP = 1e-13  # a relative gap below this is rounding, whatever tol asks for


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
            factors = for_features(self.penalty_factor, "penalty_factor", schema.features)
        return _core.LassoOptions(
            ratio,
            flag(self.standardize, "standardize"),
            flag(self.positive, "positive"),
            require_positive(factors, "penalty_factor", or_zero=True),
            schema.features.indicators,
            number(self.tol, "tol", above=0),
            integer(self.max_iter, "max_iter", least=1),
        )

    @property
    def largest_gap(self) -> float:
        return max(self.tol, _ROUNDING_GAP)

    def warn_if_short(self, gap: float) -> None:
        if gap > self.largest_gap:
            warn(
                f"the solver stopped with a duality gap of {gap:.2e}, above tol={self.tol:g}. "
                f"Raise max_iter (now {self.max_iter}), or if that does not help, alpha or tol",
                ConvergenceWarning,
            )


def needs_rows(chunk: Chunk) -> bool:
    """Whether the solver works on the rows themselves, and forms no d x d matrix."""
    return chunk.is_wide or chunk.x.is_sparse


def row_problem(
    chunk: Chunk, fit_intercept: bool, data: _core.Data | None = None
) -> _core.LassoProblem:
    return _core.LassoProblem.from_rows(data or chunk.data, fit_intercept)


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
    return problem.grid(target, options, integer(alphas, "alphas", least=1), eps)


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
    for t, of_target in enumerate(settings):
        start = np.empty(0) if starts is None else starts[t]
        others.append(problem.path(t, grids[t], of_target.checked(schema), start).unpack(coef[t]))
    intercept, gaps, iterations = map(np.array, zip(*others, strict=True))
    settings[0].warn_if_short(gaps.max())
    return coef, intercept, gaps, iterations


def solve_estimate(
    problem: _core.LassoProblem,
    schema: Schema,
    settings: list[Settings],
    alphas: Floats,
    starts: Floats | None = None,
    count: float | None = None,
) -> Fit:
    """`count` is the number of rows, where noise scales make it differ from their weight."""
    coef, intercept, gaps, iterations = solve_paths(
        problem, schema, settings, alphas[:, None], starts
    )
    details = {"dual_gap": gaps[:, 0], "n_iter": iterations[:, 0], "alpha": alphas}
    profile = problem.profile()
    if count is not None:
        profile = _core.Profile(count, profile.mean, profile.deviation)
    return point_fit(
        schema,
        coef[:, 0],
        intercept[:, 0],
        has_intercept=settings[0].fit_intercept,
        profile=profile,
        **details,
    )
