"""The lasso and the elastic net, with penalties chosen by cross-validation."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, finite_array, flag, integer
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, Schema
from bayeslin._columns.weights import WeightTally
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.point import warn_of_edge
from bayeslin._models.lasso.families import FamilyLasso
from bayeslin._models.lasso.fixed import _CertifiedEstimator
from bayeslin._models.lasso.folds import DEFAULT_FOLDS, Fold, folds_of, moments_folds, total
from bayeslin._models.lasso.problem import MAX_ITER, Settings, grid_for, solve_estimate
from bayeslin._results.family import NEEDS_ROWS
from bayeslin._results.moments import Moments, named_moments_of
from bayeslin._scan.source import MemorySource, Source

Self = TypeVar("Self", bound="_CrossValidatedEstimator")
# A default grid reaches further down, by this factor at a time, while that promises to remove more
# than these shares of the least error and of the error at its top.
_FURTHER, _LEAST_EPS = 1e-3, 1e-13
_SHARE_OF_LEAST, _SHARE_OF_TOP = 0.05, 1e-4

Problems = tuple[_core.LassoProblem, Iterable[Fold]]  # of all the rows, and of each fold


def _check_edge(grid: Floats, errors: Floats, largest_useful: float) -> None:
    best = grid[errors.argmin()]
    if grid[0] == grid[-1] or largest_useful == 0:
        return
    if best == grid[-1] or best == grid[0] < largest_useful:
        warn_of_edge(best, is_lowest=best == grid[-1])


def _is_still_falling(grid: Floats, errors: Floats) -> bool:
    """The error that a small penalty adds goes as its square, so two points show what is left."""
    if len(grid) < 2 or errors.argmin() < len(grid) - 1 or grid[-2] == grid[-1]:
        return False
    left = (errors[-2] - errors[-1]) / ((grid[-2] / grid[-1]) ** 2 - 1)
    return bool(left > max(_SHARE_OF_LEAST * errors[-1], _SHARE_OF_TOP * errors[0]))


class _CrossValidatedEstimator(_CertifiedEstimator):
    _detail_names = ("dual_gap", "n_iter", "alpha", "l1_ratio", "alphas", "mse_path")
    _roles = ("offset", "trials")
    alphas: int | ArrayLike
    eps: float
    cv: Any
    fit_intercept: bool

    def _fit_arrays(self, source: MemorySource) -> Fitted:
        has_intercept = flag(self.fit_intercept, "fit_intercept")
        cv = (list(self.cv) or self.cv) if isinstance(self.cv, Iterator) else self.cv
        if not self._likelihood.is_gaussian:
            return self._fit_family(source, cv)
        problems = partial(folds_of, source.chunk, cv, has_intercept)
        return self._choose(problems, source.chunk.schema, self.eps)

    def fit_moments(self: Self, moments: Sequence[Moments]) -> Self:
        """Fit from one `Moments` for each fold, such as `scan_folds` gives. ``cv`` is not used.

        Parameters
        ----------
        moments : list of Moments
            One for each fold.
        """
        if not isinstance(moments, Iterable):
            raise TypeError("moments must be a list with one Moments for each fold")
        with self._changing():
            self._likelihood.require_gaussian("fit_moments", NEEDS_ROWS)
            self._fitted = self._fit_folds(list(moments))
        return self

    def _fit_rows(self, rows: Source) -> Fitted:
        flag(self.fit_intercept, "fit_intercept")
        cv = DEFAULT_FOLDS if self.cv is None else self.cv
        if not isinstance(cv, int | np.integer):
            raise TypeError(
                f"fit_source takes cv as a number of folds, not {type(cv).__name__}. For other "
                "folds, give fit_moments a scan of each"
            )
        if not self._likelihood.is_gaussian:
            return self._fit_family(rows, cv)
        return self._fit_folds(rows.folds(integer(cv, "cv", least=2), precise=rows.starts_precise))

    def _fit_family(self, source: Source, cv: Any) -> Fitted:
        posed = FamilyLasso(source, self._likelihood, self.fit_intercept)
        fitted = self._choose(lambda: (posed.problem, posed.folds(cv)), posed.schema, self.eps)
        assert fitted.result
        return fitted._replace(result=posed.finished(fitted.result))

    def _fit_folds(self, moments: Sequence[Moments]) -> Fitted:
        folds = [named_moments_of(fold) for fold in moments]
        if len(folds) < 2:
            raise ValueError(f"moments must have at least 2 folds, not {len(folds)}")
        schema = reduce(Schema.joined, (fold.schema for fold in folds))
        self._check_features(schema.features)
        schema = schema.with_features(self._rules.declare(schema.features))
        if len(tallies := [fold.weights for fold in folds if fold.weights]) == len(folds):
            weighting = reduce(WeightTally.merged, tallies).weighting_for(self._weight_kind)
            folds = [fold.reweighted(weighting) for fold in folds]
        parts = [fold.with_features(schema.features).core for fold in folds]
        has_intercept = flag(self.fit_intercept, "fit_intercept")
        whole = _core.LassoProblem.from_moments(total(parts), has_intercept)
        fitted = self._choose(
            lambda: (whole, moments_folds(parts, has_intercept)), schema, self.eps
        )
        return fitted._replace(n_dropped=sum(fold.n_dropped for fold in moments))

    def _choose(self, problems: Callable[[], Problems], schema: Schema, eps: float) -> Fitted:
        whole, folds = problems()
        given = Settings.of(self)
        ratios = finite_array(given.l1_ratio, "l1_ratio")
        if ratios.ndim > 1 or ratios.size == 0:
            raise ValueError("l1_ratio must be a number, or a list of one number or more")
        candidates = [given._replace(l1_ratio=ratio) for ratio in ratios.ravel().tolist()]
        options = [candidate.checked(schema) for candidate in candidates]
        targets = range(schema.n_targets)
        # The axes are targets, ratios, penalties and folds.
        grids = np.array(
            [[grid_for(whole, t, each, self.alphas, eps) for each in options] for t in targets]
        )
        errors, worst_gap = [], 0.0
        for fold in folds:
            errors.append(np.empty_like(grids))
            for t, r in np.ndindex(grids.shape[:2]):
                path = fold.train.path(t, grids[t, r], options[r], np.empty(0))
                errors[-1][t, r] = fold.errors(path, t)
                worst_gap = max(worst_gap, path.worst_gap())
        if not errors:
            raise ValueError("cv has no split with test rows, or none with any weight")

        mse = np.stack(errors, axis=-1)
        means = mse.mean(axis=-1)
        best_ratio, best_alpha = np.divmod(
            means.reshape(len(targets), -1).argmin(axis=1), grids.shape[2]
        )
        alphas = grids[targets, best_ratio, best_alpha]
        for t, r in enumerate(best_ratio):
            if not isinstance(self.alphas, int | np.integer):
                _check_edge(grids[t, r], means[t, r], whole.largest_alpha(t, options[r]))
            elif eps * _FURTHER > _LEAST_EPS and _is_still_falling(grids[t, r], means[t, r]):
                return self._choose(problems, schema, eps * _FURTHER)
        given.warn_if_short(worst_gap)
        fit = solve_estimate(whole, schema, [candidates[r] for r in best_ratio], alphas)
        details = {
            **fit.details,
            "l1_ratio": ratios.ravel()[best_ratio],
            "alphas": grids if ratios.ndim else grids[:, 0],
            "mse_path": mse if ratios.ndim else mse[:, 0],
        }
        return Fitted(schema, None, fit._replace(details=details))

    @property
    def alpha_(self) -> Any:
        """The penalty of least mean error over the folds. Each target has its own."""
        return self._detail("alpha")

    @property
    def alphas_(self) -> Floats:
        """The penalties that were tried, from the largest down."""
        return self._detail("alphas")

    @property
    def mse_path_(self) -> Floats:
        """The mean squared error of each penalty on each fold, of shape (n_alphas, n_folds).

        Under a family it is the mean deviance.
        """
        return self._detail("mse_path")


class LassoCV(_CrossValidatedEstimator):
    """`Lasso`, with the penalty chosen by cross-validation.

    For tall, dense X and an integer ``cv``, one pass serves every fold and every penalty.

    Parameters
    ----------
    alphas, eps
        As in `lasso_path`. If the error is still falling much at the end of the grid that these
        make, ``eps`` is lowered until it is not.
    cv : int, splitter, or (train, test) index pairs
        An integer means that many contiguous folds. ``fit_source`` takes only an integer, and
        since it cannot know the length of its source, puts row i in fold i mod ``cv``.
        So does any fit with a family, whose rows are often sorted by their outcome.
    fit_intercept, standardize, positive, penalty_factor, tol, max_iter
        As in `Lasso`.
    family, link, power, weight_kind, unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Attributes
    ----------
    coef_, intercept_, alpha_, alphas_, mse_path_, dual_gap_, n_iter_

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 30))
    >>> model = bl.LassoCV().fit(X, 3 * X[:, 4] + rng.normal(size=100))
    >>> int(np.abs(model.coef_).argmax()), model.mse_path_.shape
    (4, (100, 5))
    """

    _title = "Lasso"

    def __init__(
        self,
        *,
        alphas: int | ArrayLike = 100,
        cv: Any = 5,
        eps: float = 1e-3,
        family: str = "gaussian",
        link: str | None = None,
        power: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factor: ArrayLike | None = None,
        tol: float = 1e-8,
        max_iter: int = MAX_ITER,
        weight_kind: str = "auto",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.eps = eps
        self._set_family(family, link, power)
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)


class ElasticNetCV(_CrossValidatedEstimator):
    """`ElasticNet`, with the penalty chosen by cross-validation.

    Parameters
    ----------
    l1_ratio : float, or list of floats
        As in `ElasticNet`. With a list, the best is chosen too, and ``alphas_`` and ``mse_path_``
        gain an axis for it.
    alphas, cv, eps
        As in `LassoCV`.
    fit_intercept, standardize, positive, penalty_factor, tol, max_iter
        As in `Lasso`.
    family, link, power, weight_kind, unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Attributes
    ----------
    l1_ratio_
        And those of `LassoCV`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 30))
    >>> bl.ElasticNetCV(l1_ratio=[0.1, 1.0]).fit(X, 3 * X[:, 4] + rng.normal(size=100)).l1_ratio_
    1.0
    """

    _title = "Elastic net"

    def __init__(
        self,
        *,
        l1_ratio: ArrayLike = 0.5,
        alphas: int | ArrayLike = 100,
        cv: Any = 5,
        eps: float = 1e-3,
        family: str = "gaussian",
        link: str | None = None,
        power: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factor: ArrayLike | None = None,
        tol: float = 1e-8,
        max_iter: int = MAX_ITER,
        weight_kind: str = "auto",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.cv = cv
        self.eps = eps
        self._set_family(family, link, power)
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)

    @property
    def l1_ratio_(self) -> Any:
        """The chosen ratio."""
        return self._detail("l1_ratio")
