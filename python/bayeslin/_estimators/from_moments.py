"""Estimators whose fit is a function of the moments."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import choice
from bayeslin._base.errors import not_fitted
from bayeslin._columns.inputs import read_chunk, require_features
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._columns.weights import WEIGHT_KINDS
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.protocol import _Estimator
from bayeslin._fitting.drafts import Draft, solve, solve_moments
from bayeslin._persist.state import State
from bayeslin._results.fit import Fit
from bayeslin._results.moments import (
    Moments,
    NamedMoments,
    has_many_targets,
    named_moments_of,
    with_chunk,
)
from bayeslin._scan.source import Source

Self = TypeVar("Self", bound="_MomentsEstimator")
MOST_PLAIN_FEATURES = 4096  # the cross-products of more take over 128 MB
NOT_BY_GROUP = "PerGroup takes BayesianRegression, LeastSquares, Ridge, Lasso or ElasticNet, not {}"


class _MomentsEstimator(_Estimator):
    """An estimator whose fit is a function of the moments."""

    _sparse_form: ClassVar[str | None] = "csr"

    def _check_params(self, schema: Schema) -> object:
        """Refuse bad parameters."""
        raise NotImplementedError

    def _draft(self, moments: NamedMoments) -> Draft[Fit]:
        raise NotImplementedError

    def _require_one_pass(self, call: str) -> None:
        """Refuse a call that has only moments, if these parameters need the rows again."""

    def _check_before_reading(self) -> None:
        self._check_early(self._check_params)

    def _check_early(self, check: Callable[[Schema], object]) -> None:
        """Parameters that suit any columns can be refused before the long pass."""
        params = self.get_params() | {"levels": None, "intercept_prior": None}
        if all(value is None or np.isscalar(value) for value in params.values()):
            check(Schema(FeatureSet(1)))

    def _group_model(self, schema: Schema) -> tuple[_core.GroupModel, FeatureSet]:
        """Return this model as PerGroup's threads fit it, and the features of its coefficients."""
        raise TypeError(NOT_BY_GROUP.format(self._name))

    def _fit_rows(self, source: Source) -> Fitted:
        moments, result = solve(source, self._draft)
        return Fitted(moments.schema, moments, result)

    def fit_moments(self: Self, moments: Moments) -> Self:
        """Fit on the rows behind these moments alone, and return this estimator.

        Parameters
        ----------
        moments : Moments
            From `scan`, or from `Moments.update`.
        """
        named = named_moments_of(moments)
        with self._changing():
            self._require_one_pass("fit_moments")
            self._check_features(named.schema.features)
            named = named.with_features(self._rules.declare(named.schema.features))
            result = solve_moments(named.as_kind(self._weight_kind), self._draft)
            self._keep(Fitted(named.schema, named, result), moments.n_dropped)
        return self

    def partial_fit(
        self: Self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> Self:
        """Add rows to those seen so far, and return this estimator.

        The result is exactly that of one ``fit`` on all the rows. It is solved when first read.

        Parameters
        ----------
        X, y, sample_weight, noise_scale
            As in `BayesianRegression.fit`.
        """
        roles = self._given(noise_scale=noise_scale)
        with self._changing():
            self._require_one_pass("partial_fit")
            before, owner = self._fitted, type(self).__name__
            if before and not before.moments:
                raise ValueError(
                    f"partial_fit cannot continue: this {owner} was fitted on wide or sparse X, "
                    "which forms no moments. Call partial_fit on a new one, with all the rows"
                )
            known, moments = (before.schema, before.moments) if before else (None, None)
            chunk = read_chunk(
                X,
                y,
                sample_weight,
                known,
                may_grow=True,
                sparse="csr",
                owner=owner,
                rules=self._rules,
                **roles,
            )
            if not before:
                require_features(chunk)
            self._check_params(chunk.schema)
            choice(self.weight_kind, "weight_kind", WEIGHT_KINDS)
            # While there are far fewer rows than features, they are smaller than their products.
            is_vast = chunk.schema.features.width > MOST_PLAIN_FEATURES
            precise = is_vast and (moments.core.precise if moments else chunk.is_wide)
            apart = has_many_targets(chunk.schema)
            if moments := with_chunk(moments, chunk, precise=precise, targets_apart=apart):
                n_dropped = chunk.n_dropped + (before.n_dropped if before else 0)
                self._fitted = Fitted(moments.schema, moments, None, self.get_params(), n_dropped)
        return self

    @property
    def _result(self) -> Fit:
        result = self._require_fitted().result
        if result is None:
            with self._lock:
                unsolved = self._require_fitted()
                moments, params = unsolved.moments, unsolved.unsolved_params
                if unsolved.result is None and moments and params is not None:
                    if moments.core.weight == 0:
                        raise not_fitted("there is nothing to fit: no row has had any weight yet")
                    twin = self._with_params(params)
                    result = solve_moments(moments.as_kind(twin._weight_kind), twin._draft)
                    if self._fitted is unsolved:  # a signal handler may have added rows
                        self._fitted = unsolved._replace(result=result, unsolved_params=None)
                return self._result
        return result

    def _with_params(self: Self, params: dict[str, Any]) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self) | params)
        return twin

    def _restore(self, state: State) -> None:
        super()._restore(state)
        # A subclass comes only from a pickle, and does not have its own attributes back yet.
        if self._fitted and self._fitted.result is None and type(self) in self._classes.values():
            self._with_params(self._fitted.unsolved_params or {})._check_params(self._fitted.schema)
