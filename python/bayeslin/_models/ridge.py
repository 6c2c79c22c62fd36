"""Ridge regression."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, flag, penalty_grid, require_positive
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._columns.weights import weight_factor
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.from_moments import MOST_PLAIN_FEATURES, _MomentsEstimator
from bayeslin._estimators.point import _PointEstimator, point_fit, warn_of_edge
from bayeslin._fitting.drafts import Draft, solve
from bayeslin._fitting.parameters import for_targets
from bayeslin._persist.transport import Remade
from bayeslin._results.accuracy import check_digits
from bayeslin._results.fit import Fit
from bayeslin._results.moments import NamedMoments
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import Each, Sum

_FEW_SPARSE_FEATURES = 1000  # the moments of more outgrow the caches, and iteration is quicker


class Ridge(_MomentsEstimator, _PointEstimator):
    """Minimises RSS + alpha ‖w‖². The intercept is not penalised.

    RSS takes the weights as they are given, whatever their kind.

    Parameters
    ----------
    alpha : float, or array of shape (k,)
        The strength of the penalty, or one for each target.
    fit_intercept : bool
        Whether the model has an intercept. It is never penalised.
    weight_kind, unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Attributes
    ----------
    coef_, intercept_

    Examples
    --------
    >>> bl.Ridge(alpha=2.0).fit([[-1.0], [1.0]], [-1.0, 1.0]).coef_.round(6)
    array([0.5])
    """

    _title = "Ridge"
    _roles = ("noise_scale",)

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        weight_kind: str = "auto",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)

    def _check_params(self, schema: Schema) -> Floats:
        flag(self.fit_intercept, "fit_intercept")
        alphas = for_targets(self.alpha, "alpha", schema)
        return require_positive(alphas, "alpha", or_zero=True)

    def _fit_rows(self, source: Source) -> Fitted:
        chunk = source.chunk and source.chunk.as_sparse("csr")
        width = chunk.schema.features.width if chunk else 0
        if chunk and chunk.x.is_sparse and (chunk.is_wide or width > _FEW_SPARSE_FEATURES):
            alphas = self._check_params(chunk.schema)
            affords_moments = not chunk.is_wide and width <= MOST_PLAIN_FEATURES
            if found := _core.iterate_ridge(
                chunk.data, self.fit_intercept, alphas * chunk.weighting.factor, affords_moments
            ):
                coef, intercept, profile = found
                fit = point_fit(
                    chunk.schema,
                    coef.T,
                    intercept,
                    has_intercept=self.fit_intercept,
                    profile=profile,
                    alpha=alphas,
                )
                return Fitted(chunk.schema, None, fit)
        return super()._fit_rows(source)

    def _draft(self, moments: NamedMoments) -> Draft[Fit]:
        alphas = self._check_params(moments.schema)
        scaled = alphas * weight_factor(moments.weights)
        coef, intercept, accuracy = _core.fit_ridge(moments.core, self.fit_intercept, scaled)

        def finish(rows: "Source | None") -> Fit:
            check_digits([accuracy], precise=moments.core.precise, has_errors=False)
            profile = _core.Profile.of_moments(moments.core)
            return point_fit(
                moments.schema,
                coef.T,
                intercept,
                has_intercept=self.fit_intercept,
                profile=profile,
                alpha=alphas,
            )

        return Draft(accuracy.wants_more_digits, finish)

    def _group_model(self, schema: Schema) -> tuple[_core.GroupModel, FeatureSet]:
        alphas = self._check_params(schema)
        return _core.GroupModel.ridge(self.fit_intercept, alphas), schema.features


class RidgeCV(_PointEstimator):
    """Ridge, with the penalty of least exact leave-one-out error, from one decomposition.

    It leaves out one row at a time, which under counts is one unit of weight. Each target gets its
    own penalty. A fit makes two passes over the rows.

    Parameters
    ----------
    alphas : array, optional
        The penalties to try. By default, a grid that spans the spectrum of XᵀX.
    fit_intercept : bool
        Whether the model has an intercept. It is never penalised.
    weight_kind, unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Attributes
    ----------
    coef_, intercept_, alpha_, alphas_, mse_path_

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(40, 20))
    >>> y = X @ rng.normal(size=20) + 3 * rng.normal(size=40)
    >>> bl.RidgeCV([0.1, 10.0, 1000.0]).fit(X, y).alpha_
    10.0
    """

    _title = "Ridge"
    _sparse_form = "csr"
    _detail_names = ("alpha", "alphas", "mse_path")

    def __init__(
        self,
        alphas: ArrayLike | None = None,
        *,
        fit_intercept: bool = True,
        weight_kind: str = "auto",
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.weight_kind = weight_kind
        self._set_rules(unseen, missing, levels, max_levels)

    def _fit_rows(self, rows: Source) -> Fitted:
        has_intercept = flag(self.fit_intercept, "fit_intercept")
        grid = np.empty(0) if self.alphas is None else penalty_grid(self.alphas)
        rows.require_repeat("RidgeCV needs a second pass, to leave out each row")

        def draft(moments: NamedMoments) -> Draft[Fit]:
            ranges = moments.schema.features.level_ranges
            scaled = grid * weight_factor(moments.weights)
            make = partial(_core.LeaveOneOut, moments.core, has_intercept, scaled, ranges)
            scores = make()
            errors = Remade(scores.squared_errors, lambda: make().squared_errors)

            def finish(_: Source | None) -> Fit:
                left_out = Each(lambda chunk: Sum(errors(chunk.counted_once())))
                total = rows.reduce(left_out, moments.schema.features).value
                return self._best(moments, scores, scores.mean_errors(total))

            return Draft(scores.accuracy.wants_more_digits, finish)

        moments, fit = solve(rows, draft)
        return Fitted(moments.schema, None, fit)

    def _best(self, moments: NamedMoments, scores: _core.LeaveOneOut, mse: Floats) -> Fit:
        factor, errors = weight_factor(moments.weights), np.array(mse.T)
        grid = scores.alphas / factor if self.alphas is None else penalty_grid(self.alphas)
        best = grid[errors.argmin(axis=1)]
        if np.isinf(errors).all():
            raise ValueError(
                "the leave-one-out errors are lost in rounding, so no penalty can be chosen. "
                "Remove extreme outliers and redundant columns, or raise alphas"
            )
        coef, intercept, accuracy = scores.fit(best * factor)
        check_digits([accuracy], precise=moments.core.precise, has_errors=False)
        if best.min() == grid.min() < grid.max() and scores.can_go_lower:
            warn_of_edge(best.min(), is_lowest=True)
        if best.max() == grid.max() > grid.min() and scores.can_go_higher:
            warn_of_edge(best.max(), is_lowest=False)
        details = {"alpha": best, "alphas": np.tile(grid, (len(best), 1)), "mse_path": errors}
        profile = _core.Profile.of_moments(moments.core)
        return point_fit(
            moments.schema,
            coef.T,
            intercept,
            has_intercept=self.fit_intercept,
            profile=profile,
            **details,
        )

    @property
    def alpha_(self) -> Any:
        """The chosen penalty."""
        return self._detail("alpha")

    @property
    def alphas_(self) -> Floats:
        """The penalties that were tried."""
        return self._detail("alphas")

    @property
    def mse_path_(self) -> Floats:
        """The mean squared leave-one-out error at each of ``alphas_``; inf if lost in rounding."""
        return self._detail("mse_path")
