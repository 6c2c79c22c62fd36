"""Estimators whose fit is a function of the moments."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.errors import not_fitted
from bayeslin._columns.inputs import Batch, read_batch
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._estimators.drafts import Draft, solve
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.protocol import _Estimator
from bayeslin._persist.state import State
from bayeslin._results.fit import Fit
from bayeslin._results.moments import (
    Moments,
    NamedMoments,
    has_many_targets,
    named_moments_of,
    with_batch,
)
from bayeslin._scan.passes import BatchPasses, Passes, SourcePasses

Self = TypeVar("Self", bound="_MomentsEstimator")
Scaled = TypeVar("Scaled", bound="_ScaledEstimator")
MOST_PLAIN_FEATURES = 4096  # the cross-products of more take over 128 MB


def in_place_of(call: str) -> str:
    """What to do when `call` has only moments, and the fit needs the rows."""
    if call == "PerGroup":
        return "Fit the groups one at a time"
    return "Use fit, or fit_source for rows that are not in memory"


class _MomentsEstimator(_Estimator):
    """An estimator whose fit is a function of the moments."""

    _takes_sparse = True
    _sparse_form: ClassVar[str] = "csr"

    def _check_params(self, schema: Schema) -> object:
        """Refuse bad parameters."""
        raise NotImplementedError

    def _draft(self, moments: NamedMoments) -> Draft[Fit]:
        raise NotImplementedError

    def _require_one_pass(self, call: str) -> None:
        """Refuse a call that has only moments, if these parameters need the rows again."""

    def fit(self: Self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on these rows alone, and return this estimator.

        Parameters
        ----------
        X, y
            As in `BayesianRegression.fit`.
        sample_weight : array of shape (n,), optional
            Frequencies: weight 3 is the row three times, and weight 0 is no row.
            They are not precisions.
        """
        with self._changing():
            batch = self._read(X, y, sample_weight, self._sparse_form)
            fitted, n_dropped = self._fit_batch(batch), batch.n_dropped
            self._fitted = fitted._replace(n_dropped=n_dropped) if n_dropped else fitted
        return self

    def _fit_batch(self, batch: Batch) -> Fitted:
        return self._fit_rows(BatchPasses(batch))

    def _fit_source(self, rows: SourcePasses) -> Fitted:
        self._check_early(self._check_params)
        return self._fit_rows(rows)

    def _check_early(self, check: Callable[[Schema], object]) -> None:
        """Parameters that suit any columns can be refused before the long pass."""
        params = self.get_params() | {"levels": None, "intercept_prior": None}
        if all(value is None or np.isscalar(value) for value in params.values()):
            check(Schema(FeatureSet(1)))

    def _group_model(self, schema: Schema) -> tuple[_core.GroupModel, FeatureSet]:
        """This model as PerGroup's threads fit it, and the features of its coefficients."""
        raise TypeError(
            "PerGroup takes BayesianRegression, LeastSquares, Ridge, Lasso or ElasticNet, not "
            + type(self).__name__
        )

    def _fit_rows(self, rows: Passes) -> Fitted:
        moments, result = solve(rows, self._draft)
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
            result = self._draft(named).finish(None)
            self._fitted = Fitted(named.schema, named, result, n_dropped=moments.n_dropped)
        return self

    def partial_fit(
        self: Self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows to those seen so far, and return this estimator.

        The result is exactly that of one ``fit`` on all the rows. It is solved when first read.

        Parameters
        ----------
        X, y, sample_weight
            As in `BayesianRegression.fit`.
        """
        return self._add_rows(X, y, sample_weight, None)

    def _add_rows(
        self: Self, X: object, y: object, sample_weight: object, noise_scale: object
    ) -> Self:
        with self._changing():
            self._require_one_pass("partial_fit")
            before, owner = self._fitted, type(self).__name__
            if before and not before.moments:
                raise ValueError(
                    f"partial_fit cannot continue: this {owner} was fitted on wide or sparse X, "
                    "which forms no moments. Call partial_fit on a new one, with all the rows"
                )
            known, moments = (before.schema, before.moments) if before else (None, None)
            batch = read_batch(
                X,
                y,
                sample_weight,
                known,
                may_grow=True,
                sparse="csr",
                owner=owner,
                rules=self._rules,
                noise_scale=noise_scale,
            )
            self._check_params(batch.schema)
            # While there are far fewer rows than features, they are smaller than their products.
            precise = (
                moments.core.precise
                if moments
                else batch.is_wide and batch.schema.features.width > MOST_PLAIN_FEATURES
            )
            apart = has_many_targets(batch.schema)
            if moments := with_batch(moments, batch, precise=precise, targets_apart=apart):
                n_dropped = batch.n_dropped + (before.n_dropped if before else 0)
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
                    result = self._with_params(params)._draft(moments).finish(None)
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


class _ScaledEstimator(_MomentsEstimator):
    """One whose rows may have known noise scales."""

    _asides: ClassVar[tuple[str, ...]] = ("noise_scale",)

    def fit(
        self: Scaled,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> Scaled:
        """Fit on these rows alone, and return this estimator.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, d)
            The features. Text and categorical columns of a frame become indicators.
        y : array or frame of shape (n,) or (n, k)
            The target, or k of them. Rows are paired with those of X by position.
        sample_weight : array of shape (n,), optional
            Frequencies: weight 3 is the row three times, and weight 0 is no row.
            They are not precisions: 1 / σ² here gives wrong errors. Error bars are a noise scale.
        noise_scale : array of shape (n,), float or column name, optional
            Each row's noise is this many times σ. For known error bars, also state
            ``noise_variance=1``. For precision weights w, it is 1 / √w.
        """
        if noise_scale is None:
            return super().fit(X, y, sample_weight)
        with self._changing():
            sparse = self._sparse_form
            batch = read_batch(
                X, y, sample_weight, sparse=sparse, rules=self._rules, noise_scale=noise_scale
            )
            self._fitted = self._fit_batch(batch)._replace(n_dropped=batch.n_dropped)
        return self

    def partial_fit(
        self: Scaled,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        noise_scale: ArrayLike | None = None,
    ) -> Scaled:
        """Add rows to those seen so far, and return this estimator.

        The result is exactly that of one ``fit`` on all the rows. It is solved when first read.

        Parameters
        ----------
        X, y, sample_weight, noise_scale
            As in `BayesianRegression.fit`.
        """
        return self._add_rows(X, y, sample_weight, noise_scale)
