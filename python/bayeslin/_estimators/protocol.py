"""scikit-learn's estimator protocol, without importing scikit-learn."""

import inspect
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, read_only
from bayeslin._base.errors import not_fitted
from bayeslin._columns.inputs import (
    Batch,
    array_rows,
    read_batch,
    read_features,
    read_targets,
    read_weights,
)
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._persist.state import State, Stored, require_intact
from bayeslin._results.moments import (
    Moments,
    NamedMoments,
    column_names,
    named_moments_of,
    with_batch,
)

Result = TypeVar("Result")
Self = TypeVar("Self", bound="_Estimator[Any]")
MomentsSelf = TypeVar("MomentsSelf", bound="_MomentsEstimator[Any]")


class Fitted(NamedTuple):
    """All that an estimator has learned. It is replaced whole, so a failed call changes nothing."""

    schema: Schema
    named: NamedMoments | None  # what partial_fit continues from
    result: Any  # None until it is first read, after partial_fit
    unsolved_params: dict[str, Any] | None = None  # the parameters as partial_fit found them


class _Estimator(Stored, Generic[Result]):
    _takes_sparse: ClassVar[bool] = False
    _fitted: Fitted | None = None

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls.__init__).parameters
        return {name: parameters[name].default for name in list(parameters)[1:]}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self: Self, **params: Any) -> Self:
        """Change constructor arguments, for the next fit, and return this estimator."""
        if unknown := sorted(params.keys() - self._defaults().keys()):
            raise ValueError(
                f"Invalid parameter {unknown[0]!r} for {type(self).__name__}. Valid parameters "
                f"are: {sorted(self._defaults())}"
            )
        with self._lock:
            vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [
            f"{name}={shown[name]}"
            for name, default in self._defaults().items()
            if shown[name] != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True, multi_output=True),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(sparse=self._takes_sparse),
        )

    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn's metadata routing for ``sample_weight``, ``return_std`` and the like.

        They are always wanted, so there is no ``set_fit_request`` to call.
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "partial_fit", "predict", "score"):
            if hasattr(self, method):
                for name in inspect.signature(getattr(self, method)).parameters.keys() - {"X", "y"}:
                    getattr(request, method).add_request(param=name, alias=True)
        return request

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def _require_fitted(self) -> Fitted:
        if self._fitted is None:
            raise not_fitted(f"This {type(self).__name__} is not fitted yet. Call fit first")
        return self._fitted

    @property
    def _result(self) -> Result:
        result: Result = self._require_fitted().result
        return result

    def _read(
        self, X: ArrayLike, y: ArrayLike, weight: ArrayLike | None, sparse: str | None = None
    ) -> Batch:
        batch = read_batch(X, y, weight, sparse=sparse)
        if batch.n_rows == 0:
            raise ValueError("X has no rows, and a fit needs at least one")
        return batch

    @property
    def _schema(self) -> Schema:
        return self._require_fitted().schema

    @property
    def _coef_features(self) -> FeatureSet:
        return self._schema.features

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X, before any encoding."""
        return self._schema.features.n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns of X, if it was a frame."""
        return column_names(self._schema.features)

    @property
    def coef_names_(self) -> NDArray[np.object_]:
        """The name of each coefficient: a column's, or ``column=level`` for an indicator."""
        return np.array(self._coef_features.coef_names, dtype=object)

    def predict(self, X: ArrayLike) -> Any:
        raise NotImplementedError

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R² on these rows, averaged over the targets."""
        predicted, schema = array_rows(self.predict(X), "X"), self._schema
        targets, _ = read_targets(y, schema.features, schema)
        weights = read_weights(sample_weight, predicted.rows)
        return _core.r_squared(_core.Data(predicted, targets, weights))

    def _own_attributes(self) -> set[str]:
        return super()._own_attributes() | self._defaults().keys()

    def _result_state(self, result: Result) -> object:
        raise NotImplementedError

    def _restore_result(self, state: Any, schema: Schema) -> Result:
        raise NotImplementedError

    def _state(self) -> State:
        if self._fitted is None:
            return {"params": self.get_params(), "fitted": None}
        schema, named, result, unsolved_params = self._fitted
        fitted = {
            "schema": schema.state(),
            "totals": named and named.state(),
            "result": None if result is None else self._result_state(result),
            "unsolved_params": unsolved_params,
        }
        return {"params": self.get_params(), "fitted": fitted}

    def _restore(self, state: State) -> None:
        self.set_params(**self._defaults() | state["params"])
        if (fitted := state["fitted"]) is None:
            return
        schema, params = Schema.from_state(fitted["schema"]), fitted["unsolved_params"]
        named = None if fitted["totals"] is None else NamedMoments.from_state(fitted["totals"])
        result = (
            None if fitted["result"] is None else self._restore_result(fitted["result"], schema)
        )
        can_solve = named and isinstance(params, dict) and params.keys() <= self._defaults().keys()
        require_intact(result is not None or can_solve, "the fit")
        require_intact(not named or named.schema == schema, "the list of columns")
        self._fitted = Fitted(schema, named, result, params)


class _MomentsEstimator(_Estimator[Result]):
    """An estimator whose fit is a function of the moments."""

    def _check_params(self, schema: Schema) -> object:
        """Refuse bad parameters."""
        raise NotImplementedError

    def _solve(self, named: NamedMoments, batch: Batch | None) -> Result | None:
        """Fit. Given the rows, it may return None to ask for precise moments."""
        raise NotImplementedError

    def fit(
        self: MomentsSelf, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> MomentsSelf:
        """Fit on these rows alone, and return this estimator.

        Parameters
        ----------
        X : array or frame of shape (n, d)
        y : array or frame of shape (n,) or (n, k)
        sample_weight : array of shape (n,), optional
            Frequencies: weight 3 is the row three times, and weight 0 is no row.
        """
        with self._changing():
            batch = self._read(X, y, sample_weight, "csc" if self._takes_sparse else None)
            self._fitted = self._fit_batch(batch)
        return self

    def _fit_batch(self, batch: Batch) -> Fitted:
        named = NamedMoments.of(batch, precise=batch.is_wide)
        if (result := self._solve(named, batch)) is None:
            named = NamedMoments.of(batch, precise=True)
            result = self._solve(named, batch)
        return Fitted(batch.schema, named, result)

    def fit_moments(self: MomentsSelf, moments: Moments) -> MomentsSelf:
        """Fit on the rows behind these moments alone, and return this estimator."""
        named = named_moments_of(moments)
        with self._changing():
            self._fitted = Fitted(named.schema, named, self._solve(named, None))
        return self

    def partial_fit(
        self: MomentsSelf, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> MomentsSelf:
        """Add rows to those seen so far, and return this estimator.

        The result is exactly that of one ``fit`` on all the rows. It is solved when first read.
        """
        with self._changing():
            before, owner = self._fitted, type(self).__name__
            if before and not before.named:
                raise ValueError(
                    f"partial_fit cannot continue: this {owner} was fitted on wide or sparse X, "
                    "which forms no moments. Call partial_fit on a new one, with all the rows"
                )
            known, named = (before.schema, before.named) if before else (None, None)
            batch = read_batch(X, y, sample_weight, known, may_grow=True, owner=owner)
            self._check_params(batch.schema)
            # While there are far fewer rows than features, they are smaller than their products.
            precise = (
                named.core.precise
                if named
                else batch.is_wide and batch.schema.features.width > 4096
            )
            if named := with_batch(named, batch, precise=precise):
                self._fitted = Fitted(named.schema, named, None, self.get_params())
        return self

    @property
    def _result(self) -> Result:
        if self._require_fitted().result is None:
            with self._lock:
                unsolved = schema, named, result, params = self._require_fitted()
                if result is None and named and params is not None:
                    if named.core.weight == 0:
                        raise not_fitted("there is nothing to fit: no row has had any weight yet")
                    result = self._solve_as(params, named)
                    if self._fitted is unsolved:  # a signal handler may have added rows
                        self._fitted = Fitted(schema, named, result)
                return self._result
        return super()._result

    def _with_params(self: MomentsSelf, params: dict[str, Any]) -> MomentsSelf:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self) | params)
        return twin

    def _solve_as(self, params: dict[str, Any], named: NamedMoments) -> Result | None:
        return self._with_params(params)._solve(named, None)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        # A subclass comes only from a pickle, and does not have its own attributes back yet.
        if self._fitted and self._fitted.result is None and type(self) in self._classes.values():
            self._with_params(self._fitted.unsolved_params or {})._check_params(self._fitted.schema)


class PointEstimate(NamedTuple):
    """A point estimate. Each array has a leading axis for the targets."""

    coef: Floats
    intercept: Floats
    details: dict[str, NDArray[Any]]


class _LinearEstimator(_Estimator[PointEstimate]):
    """An estimator whose result is a point estimate."""

    _detail_names: ClassVar[tuple[str, ...]] = ()

    def _shaped(self, values: NDArray[Any]) -> Any:
        if not self._schema.is_vector:
            return read_only(values)
        return read_only(values[0]) if values.ndim > 1 else values[0].item()

    def _detail(self, name: str) -> Any:
        return self._shaped(self._result.details[name])

    @property
    def coef_(self) -> Floats:
        """Of shape (d,), or (k, d) for k targets."""
        return self._shaped(self._result.coef)

    @property
    def intercept_(self) -> Any:
        """Zero without an intercept."""
        return self._shaped(self._result.intercept)

    def predict(self, X: ArrayLike) -> Floats:
        """Predict each row of an array, a frame or a sparse matrix."""
        with self._lock:
            estimate, schema = self._result, self._schema
        features = read_features(X, schema.features, sparse="any", owner=type(self).__name__)
        means = _core.predict_linear(
            features.sparse or features.rows, estimate.coef.T, estimate.intercept
        )
        return means[:, 0] if schema.is_vector else means

    def _result_state(self, result: PointEstimate) -> object:
        return result._asdict()

    def _restore_result(self, state: Any, schema: Schema) -> PointEstimate:
        estimate, targets = PointEstimate(**state), schema.n_targets
        arrays = [
            estimate.coef,
            estimate.intercept,
            *(estimate.details[name] for name in self._detail_names),
        ]
        require_intact(
            all(isinstance(array, np.ndarray) and array.shape[:1] == (targets,) for array in arrays)
            and (estimate.coef.shape, estimate.intercept.ndim)
            == ((targets, schema.features.width), 1)
            and np.isfinite(estimate.coef).all()
            and np.isfinite(estimate.intercept).all(),
            "the coefficients",
        )
        for name in self._detail_names:
            detail, is_curve = estimate.details[name], name in ("alphas", "mse_path")
            require_intact((detail.ndim > 1) == is_curve and not np.isnan(detail).any(), name)
        return estimate
