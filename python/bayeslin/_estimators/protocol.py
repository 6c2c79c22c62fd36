"""scikit-learn's estimator protocol, without importing scikit-learn."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.errors import BayeslinWarning, not_fitted, warn
from bayeslin._columns.formula.grammar import Parsed
from bayeslin._columns.inputs import (
    Batch,
    array_rows,
    for_scoring,
    read_batch,
    read_targets,
    read_weights,
    targets_for,
)
from bayeslin._columns.labels import check_rows
from bayeslin._columns.rules import Levels, Rules, table_rules
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema, added_weightless, unnamed
from bayeslin._persist.state import Migration, State, Stored, added, in_turn, require_intact
from bayeslin._results.evidence import Evidence
from bayeslin._results.formula import Formula
from bayeslin._results.moments import (
    NamedMoments,
    column_names,
)
from bayeslin._scan.passes import SourcePasses

Result = TypeVar("Result")
Self = TypeVar("Self", bound="_Estimator[Any]")
_DEFAULT_RULES = {"unseen": "raise", "missing": "raise", "levels": None, "max_levels": MAX_LEVELS}


class Fitted(NamedTuple):
    """All that an estimator has learned. It is replaced whole, so a failed call changes nothing."""

    schema: Schema
    moments: NamedMoments | None  # what partial_fit continues from
    result: Any  # None until it is first read, after partial_fit
    unsolved_params: dict[str, Any] | None = None  # the parameters as partial_fit found them
    n_dropped: int = 0
    profile: _core.Profile | None = None  # of the features, from a fit that keeps no moments

    def find_profile(self) -> _core.Profile | None:
        return _core.Profile.of_moments(self.moments.core) if self.moments else self.profile


@lru_cache
def _defaults_of(constructor: Callable[..., None]) -> dict[str, Any]:
    """Shared, and so never changed. Reading a signature costs more than a small fit."""
    parameters = inspect.signature(constructor).parameters
    return {name: parameters[name].default for name in list(parameters)[1:]}


def has_intervals(model: Any) -> bool:
    """A model for each group has the methods whatever it wraps, and so says for itself."""
    return getattr(model, "_has_intervals", hasattr(model, "predict_interval"))


class _Estimator(Stored, Generic[Result]):
    _takes_sparse: ClassVar[bool] = False
    _learns_smoothness: ClassVar[bool] = False
    _asides: ClassVar[tuple[str, ...]] = ()  # the arguments of `fit` that give one value a row
    _migrations: ClassVar[Mapping[int, Migration]] = {
        2: in_turn(
            added("fitted", n_dropped=0, profile=None),
            added_weightless("fitted", "schema", "features"),
            added_weightless("fitted", "totals", "schema", "features"),
        )
    }
    _fitted: Fitted | None = None

    def _set_rules(self, unseen: str, missing: str, levels: Levels | None, max_levels: int) -> None:
        self.unseen, self.missing = unseen, missing
        self.levels, self.max_levels = levels, max_levels

    def _rule(self, name: str) -> Any:
        """A subclass's constructor need not set it."""
        return getattr(self, name, _DEFAULT_RULES[name])

    @property
    def _rules(self) -> Rules:
        return table_rules(*map(self._rule, _DEFAULT_RULES))

    @property
    def _forecast_rules(self) -> Rules:
        """They follow ``set_params`` at once, since they change nothing that was learned."""
        return table_rules(self._rule("unseen"), self._rule("missing"))

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return _defaults_of(cls.__init__)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name.

        Parameters
        ----------
        deep : bool
            Also return those of an inner estimator, if there is one.
        """
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self: Self, **params: Any) -> Self:
        """Change constructor arguments, for the next fit, and return this estimator.

        Parameters
        ----------
        **params
            New values, by name.
        """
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

    def _require_no_formula(self) -> None:
        """For what is about to fit a copy, which has the parameters alone."""
        if self._fitted and self._schema.features.design:
            raise TypeError(
                f"this {type(self).__name__} was fitted with a formula, which a copy would lack. "
                "Pass the formula and the model to bayeslin.fit. To cross-validate, do so for "
                "each fold, or use leave_one_out"
            )

    @property
    def __sklearn_clone__(self) -> Callable[[], None]:
        """It exists only where it must refuse, so that scikit-learn otherwise makes the copy."""
        if self._fitted and self._schema.features.design:
            return self._require_no_formula
        raise AttributeError("__sklearn_clone__")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True, multi_output=True),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(
                sparse=self._takes_sparse, allow_nan=self._rule("missing") == "drop"
            ),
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
        batch = read_batch(X, y, weight, sparse=sparse, rules=self._rules)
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

    @property
    def formula_(self) -> Formula:
        """The formula, if the model was fitted with one."""
        return Formula._of(self._coef_features)

    @property
    def n_dropped_(self) -> int:
        """The rows that ``missing="drop"`` left out of the fit, or of the scan behind it."""
        return self._require_fitted().n_dropped

    def fit_source(
        self: Self, source: object, target: str | Sequence[str] | None = None, **options: Any
    ) -> Self:
        """Fit on a table of any size, in flat memory, in as many passes as the fit needs.

        The source must not change between passes. One that can be read only once, such as an
        iterator or a pipe, gives what ``fit_moments`` gives, or is refused by a model that cannot
        do with one pass.

        Parameters
        ----------
        source, target
            As in `scan`.
        **options
            The other arguments of `scan`, such as ``features`` and ``weight``. ``missing``,
            ``levels`` and ``max_levels`` default to the estimator's. What ``fit`` takes for each
            row, such as ``groups`` or ``noise_scale``, is here the name of a column.
        """
        return self._fit_passes(self._source_passes(source, target, **options))

    def _source_passes(self, source: object, target: object, **options: Any) -> SourcePasses:
        asides = {argument: options.pop(argument, None) for argument in self._asides}
        own = {name: self._rule(name) for name in ("missing", "levels", "max_levels")}
        rows = SourcePasses(source, target, asides=asides, **own | options)
        if plan := rows.plan:
            self._check_formula(plan.parsed, has_intercept=plan.has_intercept)
        return rows

    def _check_formula(self, formula: Parsed, *, has_intercept: bool) -> None:
        """Refuse a formula that says what this estimator would not do."""
        if has_intercept != getattr(self, "fit_intercept", has_intercept):
            raise ValueError(
                f"the formula has {'an' if has_intercept else 'no'} intercept, so it needs "
                f"fit_intercept={has_intercept}"
            )
        if not self._learns_smoothness:
            for name in (node.name for node in formula.atoms if node.kind == "s"):
                raise ValueError(
                    f"{type(self).__name__} has no evidence to learn the smoothness of {name} "
                    "from. Use BayesianRegression, or a fixed curve such as poly(x, 3)"
                )

    def _check_features(self, features: FeatureSet) -> None:
        if design := features.design:
            self._check_formula(design.parsed, has_intercept=design.has_intercept)

    def _fit_passes(self: Self, rows: SourcePasses) -> Self:
        with self._changing():
            table_rules(self._rule("unseen"))
            self._fitted = self._fit_source(rows)._replace(n_dropped=rows.n_dropped)
        return self

    def _fit_source(self, rows: SourcePasses) -> Fitted:
        raise NotImplementedError

    def predict(self, X: ArrayLike) -> Any:
        raise NotImplementedError

    def score(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return R² on these rows, averaged over the targets. One row has none: that is NaN.

        A model with a formula needs no ``y``: it takes the left side from ``X``.

        Parameters
        ----------
        X
            As in `Posterior.predict`.
        y : array or frame of shape (n,) or (n, k)
            The true values.
        sample_weight
            As in `BayesianRegression.fit`.
        """
        return self._score(X, y, sample_weight)

    def _score(self, X: Any, y: Any, sample_weight: Any, **asides: Any) -> float:
        schema = self._schema
        y = targets_for(X, y, schema.features)
        predicted = self.predict(for_scoring(X, schema.features, sample_weight), **asides)
        if self._rule("missing") == "drop":
            known = schema.with_features(unnamed(schema.n_targets))
            columns = predicted.reshape(len(predicted), schema.n_targets)
            batch = read_batch(columns, y, sample_weight, known, rules=self._forecast_rules)
            rows, targets, weights = batch.features.rows, batch.y, batch.weight
        else:
            rows, targets = array_rows(predicted, "X"), read_targets(y, schema.features, schema)[0]
            weights = read_weights(sample_weight, rows.rows)
        score = _core.r_squared(_core.Data(rows, targets, weights))
        check_rows(X=X, y=y, sample_weight=sample_weight)
        if (np.count_nonzero(weights.to_array()) if weights else rows.rows) < 2:
            warn(
                "R² is not defined on one row, so the score is NaN. Score more rows, or use the "
                "squared error",
                BayeslinWarning,
            )
            return np.nan
        return score

    def _evidence(self) -> Evidence | str:
        """What `compare` needs of the fit, or why there is nothing to compare."""
        return f"{type(self).__name__} has no evidence. Use BayesianRegression"

    def _own_attributes(self) -> set[str]:
        """A parameter that a subclass sets, and does not take, is not in the state."""
        private = {name for name in super()._own_attributes() if name.startswith("_")}
        return private | self._defaults().keys()

    def _result_state(self, result: Result) -> object:
        raise NotImplementedError

    def _restore_result(self, state: Any, schema: Schema) -> Result:
        raise NotImplementedError

    def _state(self) -> State:
        if self._fitted is None:
            return {"params": self.get_params(), "fitted": None}
        schema, moments, result, unsolved_params, n_dropped, profile = self._fitted
        fitted = {
            "schema": schema.state(),
            "totals": moments and moments.state(),
            "result": None if result is None else self._result_state(result),
            "unsolved_params": unsolved_params,
            "n_dropped": n_dropped,
            "profile": profile and [profile.weight, profile.mean, profile.deviation],
        }
        return {"params": self.get_params(), "fitted": fitted}

    def _restore(self, state: State) -> None:
        self.set_params(**self._defaults() | state["params"])
        if (fitted := state["fitted"]) is None:
            return
        schema, params = Schema.from_state(fitted["schema"]), fitted["unsolved_params"]
        params = None if params is None else self._defaults() | params  # it may lack newer ones
        moments = None if fitted["totals"] is None else NamedMoments.from_state(fitted["totals"])
        result = (
            None if fitted["result"] is None else self._restore_result(fitted["result"], schema)
        )
        can_solve = moments and params and params.keys() == self._defaults().keys()
        require_intact(result is not None or can_solve, "the fit")
        require_intact(not moments or moments.schema == schema, "the list of columns")
        n_dropped = fitted["n_dropped"]
        require_intact(type(n_dropped) is int and n_dropped >= 0, "the count of dropped rows")
        profile = None if fitted["profile"] is None else _core.Profile(*fitted["profile"])
        require_intact(not profile or len(profile.mean) == schema.features.width, "the profile")
        self._fitted = Fitted(schema, moments, result, params, n_dropped, profile)
