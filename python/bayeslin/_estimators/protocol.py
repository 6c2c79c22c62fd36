"""What every batch estimator has: a `Fit`, the ways to get one, and its saved state."""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin._base.arguments import Floats
from bayeslin._base.errors import not_fitted
from bayeslin._columns.formula.grammar import Parsed
from bayeslin._columns.inputs import (
    Batch,
    for_scoring,
    read_batch,
    targets_for,
)
from bayeslin._columns.labels import check_rows
from bayeslin._columns.rules import Levels, Rules, table_rules
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.sklearn_protocol import _SklearnProtocol
from bayeslin._persist.state import State, Stored, require_intact
from bayeslin._results.fit import Fit
from bayeslin._results.fit_state import fit_state, restored_fit
from bayeslin._results.formula import Formula
from bayeslin._results.moments import (
    NamedMoments,
    column_names,
)
from bayeslin._results.questions import Predicts, fit_of
from bayeslin._results.report import summarise
from bayeslin._results.scores import r_squared
from bayeslin._results.summary import Summary
from bayeslin._scan.passes import SourcePasses

Self = TypeVar("Self", bound="_Estimator")
_DEFAULT_RULES = {"unseen": "raise", "missing": "raise", "levels": None, "max_levels": MAX_LEVELS}


def has_intervals(model: object) -> bool:
    return fit_of(model).has_intervals


class _Estimator(Stored, _SklearnProtocol, Predicts):
    _title: ClassVar[str]  # of its summary
    _methods: ClassVar[tuple[str, ...]]  # those that its fits can have
    _learns_smoothness: ClassVar[bool] = False
    _asides: ClassVar[tuple[str, ...]] = ()  # the arguments of `fit` that give one value a row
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

    @property
    def _has_formula(self) -> bool:
        return bool(self._fitted and self._schema.features.design)

    @property
    def _allows_nan(self) -> bool:
        return bool(self._rule("missing") != "raise")

    def _takes(self, method: str, argument: str) -> bool:
        if argument in ("return_std", "include_noise") or (method, argument) == (
            "predict",
            "noise_scale",
        ):
            return self._has_stds and (argument != "noise_scale" or argument in self._asides)
        return argument == "sample_weight" or argument in self._asides

    @property
    def _has_stds(self) -> bool:
        return False

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def _require_fitted(self) -> Fitted:
        if self._fitted is None:
            raise not_fitted(f"This {type(self).__name__} is not fitted yet. Call fit first")
        return self._fitted

    @property
    def _result(self) -> Fit:
        result = self._require_fitted().result
        assert result
        return result

    @property
    def _fit(self) -> Fit:
        return self._result.under(self._forecast_rules)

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
        return self._result.schema.features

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

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
        absorb: Any = None,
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
        groups, absorb
            As in `Posterior.predict`.
        """
        schema = self._schema
        y = targets_for(X, y, schema.features)
        table = for_scoring(X, schema.features, sample_weight)
        roles = {"groups": groups, "absorb": absorb}
        # A subclass's predict need not take them.
        predicted = self.predict(table, **{k: v for k, v in roles.items() if v is not None})
        score = r_squared(predicted, y, sample_weight, schema, self._forecast_rules)
        check_rows(X=X, y=y, sample_weight=sample_weight)
        return score

    def summary(self, level: float = 0.9) -> Summary:
        """Return a table of the coefficients, with their errors and intervals if they have any.

        It shows each level of a categorical as its difference from the first. In a hierarchical
        model, a coefficient that varies by group, or whose feature is constant within groups,
        takes its degrees of freedom from the number of groups.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
        return summarise(self._fit, self._title, level)

    def _own_attributes(self) -> set[str]:
        """A parameter that a subclass sets, and does not take, is not in the state."""
        private = {name for name in super()._own_attributes() if name.startswith("_")}
        return private | self._defaults().keys()

    def _result_state(self, result: Fit) -> object:
        return fit_state(result)

    def _restore_result(self, state: Any, schema: Schema) -> Fit:
        fit = restored_fit(state)
        mine, given = fit.schema.features, schema.features
        require_intact(
            fit.method in self._methods
            and (fit.schema.n_targets, fit.schema.is_vector) == (schema.n_targets, schema.is_vector)
            and (mine.names, mine.n_columns) == (given.names, given.n_columns),
            "the fit",
        )
        return fit

    def _state(self) -> State:
        if self._fitted is None:
            return {"params": self.get_params(), "fitted": None}
        schema, moments, result, unsolved_params, n_dropped = self._fitted
        fitted = {
            "schema": schema.state(),
            "totals": moments and moments.state(),
            "result": None if result is None else self._result_state(result),
            "unsolved_params": unsolved_params,
            "n_dropped": n_dropped,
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
        self._fitted = Fitted(schema, moments, result, params, n_dropped)


class _LinearEstimator(_Estimator):
    """An estimator with one set of coefficients."""

    @property
    def coef_(self) -> Floats:
        """Of shape (d,), or (k, d) for k targets."""
        fit = self._result
        return fit.by_target(fit.estimate.coef())

    @property
    def intercept_(self) -> Any:
        """Zero without an intercept."""
        fit = self._result
        return fit.by_target(fit.estimate.intercept())
