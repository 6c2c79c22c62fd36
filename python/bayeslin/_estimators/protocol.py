"""What every batch estimator has: a `Fit`, the ways to get one, and its saved state."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin._base.arguments import Floats, choice
from bayeslin._base.arrays import real_array
from bayeslin._base.errors import not_fitted
from bayeslin._columns.classes import coded_labels
from bayeslin._columns.formula.grammar import Parsed
from bayeslin._columns.inputs import for_scoring, require_features
from bayeslin._columns.labels import check_rows, paired
from bayeslin._columns.rules import Levels, Rules, table_rules
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._columns.targets import targets_for, targets_in
from bayeslin._columns.weights import COUNTS, WEIGHT_KINDS
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.knots import with_enough_knots
from bayeslin._estimators.outcomes import fit_guessing, fit_outcome
from bayeslin._estimators.recipes import Recipe
from bayeslin._estimators.sklearn_protocol import _SklearnProtocol
from bayeslin._persist.state import State, Stored, require_intact
from bayeslin._results.family import BINOMIAL, GAUSSIAN, Likelihood
from bayeslin._results.fit import Fit
from bayeslin._results.fit_state import fit_state, restored_fit
from bayeslin._results.formula import Formula, formula_of
from bayeslin._results.moments import (
    column_names,
)
from bayeslin._results.questions import Predicts
from bayeslin._results.report import dropped_note, summarise
from bayeslin._results.scores import deviance_explained, observed_rows, r_squared
from bayeslin._results.summary import Summary
from bayeslin._scan.held import in_memory
from bayeslin._scan.plans import Plan
from bayeslin._scan.source import MemorySource, Source, open_source, source_of_rows

Self = TypeVar("Self", bound="_Estimator")
_WHO_TAKES = {
    "noise_scale": "Use BayesianRegression, LeastSquares, Ridge or Lasso",
    "offset": "Use BayesianRegression, LeastSquares or Lasso, or subtract it from the target",
    "trials": 'Use BayesianRegression or Lasso, with family="binomial"',
    "groups": "Use HierarchicalRegression or PerGroup",
    "absorb": "Use BayesianRegression or LeastSquares",
    "cluster": "Use BayesianRegression or LeastSquares",
    "time": 'Use BayesianRegression or LeastSquares, with covariance="HAC"',
    "panel": 'Use BayesianRegression or LeastSquares, with covariance="HAC"',
}


class _Estimator(Stored, _SklearnProtocol, Predicts):
    _title: ClassVar[str]  # of its summary
    _methods: ClassVar[tuple[str, ...]]  # those that its fits can have
    _learns_smoothness: ClassVar[bool] = False
    _roles: ClassVar[tuple[str, ...]] = ()  # those that it can be fitted with, beside weights
    _needs_features: ClassVar[bool] = True  # otherwise it can fit y ~ 1
    _fitted: Fitted | None = None
    _recipe: Recipe | None = None  # of its last fit, if that had a formula
    # These stand for an estimator that has no such parameters.
    weight_kind, family = COUNTS, GAUSSIAN
    link: str | None = None
    power: float | None = None

    def _set_family(self, family: str, link: str | None, power: float | None) -> None:
        self.family, self.link, self.power = family, link, power

    @property
    def _likelihood(self) -> Likelihood:
        return Likelihood.of(self.family, self.link, self.power)

    def _set_rules(self, unseen: str, missing: str, levels: Levels | None, max_levels: int) -> None:
        self.unseen, self.missing = unseen, missing
        self.levels, self.max_levels = levels, max_levels

    @property
    def _rule_owner(self) -> "_Estimator":
        """The estimator whose arguments say how tables are read. A wrapper has none itself."""
        return self

    @property
    def _rules(self) -> Rules:
        owner = self._rule_owner
        return table_rules(owner.unseen, owner.missing, owner.levels, owner.max_levels)

    @property
    def _weight_kind(self) -> str:
        return choice(self.weight_kind, "weight_kind", WEIGHT_KINDS)

    @property
    def _forecast_rules(self) -> Rules:
        """These follow ``set_params`` at once, since they change nothing that was learned."""
        owner = self._rule_owner
        return table_rules(owner.unseen, owner.missing)

    @property
    def _has_formula(self) -> bool:
        return bool(self._recipe or (self._fitted and self._schema.features.design))

    @property
    def __sklearn_clone__(self) -> Callable[[], "_Estimator"]:
        """It exists only for a formula, so that scikit-learn otherwise makes the copy itself."""
        if self._has_formula:
            return self._copy_with_formula
        raise AttributeError("__sklearn_clone__")

    def _copy_with_formula(self) -> "_Estimator":
        from sklearn import clone

        if not self._recipe:
            raise TypeError(
                f"this {self._name} came from moments or from an earlier release, so a copy cannot "
                "be fitted as it was. Fit it with bayeslin.fit first"
            )
        twin = type(self)(**clone(self.get_params(deep=False), safe=False))
        twin._recipe = self._recipe._replace(is_followed=True)
        return twin

    @property
    def _allows_nan(self) -> bool:
        return self._rule_owner.missing != "raise"

    def _takes(self, method: str, argument: str) -> bool:
        if argument in ("return_std", "include_noise"):
            return self._has_stds
        if method == "predict" and argument == "noise_scale" and not self._has_stds:
            return False
        if argument == "scale":
            return self._rule_owner.family != GAUSSIAN
        return argument == "sample_weight" or argument in self._roles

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

    @property
    def _schema(self) -> Schema:
        return self._require_fitted().schema

    @property
    def _coef_features(self) -> FeatureSet:
        return self._result.spelt_out().schema.features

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
        return formula_of(self._coef_features)

    @property
    def n_dropped_(self) -> int:
        """The rows that the fit, or the scan behind it, left out for a missing value."""
        return self._require_fitted().n_dropped

    @property
    def n_passes_(self) -> int:
        """How often ``fit`` or ``fit_source`` went over the rows."""
        return self._require_fitted().n_passes

    def fit(
        self: Self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        noise_scale: ArrayLike | None = None,
        offset: Any = None,
        trials: Any = None,
        groups: Any = None,
        absorb: Any = None,
        cluster: Any = None,
        time: Any = None,
        panel: Any = None,
    ) -> Self:
        """Fit on these rows alone, and return this estimator.

        An estimator refuses by name any of the last eight arguments that it cannot use.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, d)
            The features. Text and categorical columns of a frame become indicators.
        y : array or frame of shape (n,) or (n, k)
            The target, or k of them. A binomial's may be two labels, of which the later is the
            success.
        sample_weight : array of shape (n,), optional
            Whole weights are counts, so that 3 is the row three times. Others are sampling
            weights, whose scale changes nothing. ``weight_kind`` overrules that. 0 is no row.
            They are not precisions: 1 / σ² here gives wrong errors. Error bars are a noise scale.
        noise_scale : array of shape (n,), float or column name, optional
            Each row's noise is this many times σ. For known error bars, also state
            ``noise_variance=1``. For precision weights w, it is 1 / √w.
        offset : array of shape (n,), float or column name, optional
            A term whose coefficient is 1. For counts, it is the logarithm of the exposure.
        trials : array of shape (n,), float or column name, optional
            For the binomial family, where y is the number of successes in so many trials.
        groups : array of shape (n,), str, list of str, or dict of arrays, optional
            For `HierarchicalRegression` and `PerGroup`. An array holds integers, text or dates. A
            string names a column of X, which is then no feature. In a hierarchical model each
            column is a factor, and a tuple joins columns: ``["school", ("school", "class")]`` makes
            the factors ``"school"`` and ``"school:class"``. `PerGroup` joins them all.
        absorb : optional
            Factors, given likewise, whose levels each get a fixed effect with no indicators formed.
        cluster : optional
            One factor or two, given likewise. The errors then allow for any correlation between
            the rows of a cluster.
        time : array of shape (n,) or column name, optional
            For ``covariance="HAC"``: numbers or dates, which put the rows in order.
        panel : optional
            For ``covariance="HAC"``: the units that no lag may cross, given as ``groups`` are. By
            default they are the levels of an absorbed factor.
        """
        roles = self._given(
            noise_scale=noise_scale,
            offset=offset,
            trials=trials,
            groups=groups,
            absorb=absorb,
            cluster=cluster,
            time=time,
            panel=panel,
        )
        if self._recipe and self._recipe.is_followed:
            return self._follow(self._recipe, X, y, bool(roles) or sample_weight is not None)
        with self._changing():
            source = self._read_arrays(X, y, sample_weight, roles)
            try:
                fitted = fit_outcome(self._fit_arrays, self._likelihood, roles, source)
                self._keep(fitted, source.n_dropped, source.n_passes)
            except ValueError as error:
                raise source.explained(error) from error.__cause__
        return self

    def _follow(self: Self, recipe: Recipe, X: object, y: Any, has_roles: bool) -> Self:
        """Fit a copy of a model that had a formula."""
        if has_roles:
            raise ValueError(
                "this model has a formula, so its weights and groups are columns of X. Name them "
                "in bayeslin.fit"
            )
        table, twin = recipe.table(X, y), self._copy_with_formula()
        twin._fit_source(table, None, recipe.options | {"formula": Plan.of(recipe.formula)})
        features = twin._schema.features
        if y is not None and not features.preparation.labels:  # a scorer will compare with y
            given = real_array(paired(X, y, "y"), "y").ravel()
            left = targets_in(table, features).ravel()
            if given.shape != left.shape or not np.allclose(given, left, 1e-6, 0, equal_nan=True):
                raise ValueError(
                    f"y differs from the left side of {recipe.formula!r}. Give model.formula_."
                    "target(X), or no y"
                )
        with self._changing():
            self._fitted = twin._fitted
        return self

    def _given(self, **roles: object) -> dict[str, Any]:
        """Return the roles that are not None, and refuse any that this estimator cannot use."""
        given = {role: value for role, value in roles.items() if value is not None}
        for role in given:
            if role not in self._roles:
                raise TypeError(f"{self._name} takes no {role}. {_WHO_TAKES[role]}")
        return given

    def _read_arrays(
        self, X: object, y: object, sample_weight: object, roles: dict[str, Any]
    ) -> MemorySource:
        has_factors = not roles.keys() <= {"noise_scale", "time", "offset", "trials"}
        sparse = None if has_factors else self._sparse_form
        y, labels = self._coded_target(X, y)
        source = source_of_rows(
            X,
            y,
            sample_weight,
            rules=self._rules,
            sparse=sparse,
            weight_kind=self._weight_kind,
            labels=labels,
            **roles,
        )
        if self._needs_features or not has_factors:  # scikit-learn requires this refusal
            require_features(source.chunk)
        return source

    def _coded_target(self, X: object, y: object) -> tuple[object, tuple[Any, ...]]:
        """Return y as the reader takes it, and its labels if it had any."""
        return coded_labels(paired(X, y, "y")) if self._likelihood.name == BINOMIAL else (y, ())

    def _keep(self, fitted: Fitted, n_dropped: int, n_passes: int = 0) -> None:
        self._fitted = Fitted(*fitted[:4], n_dropped or fitted.n_dropped, n_passes)
        if self._recipe:
            self._recipe = None

    def _fit_rows(self, source: Source) -> Fitted:
        """Fit on any source. Every estimator has this."""
        raise NotImplementedError

    def _fit_arrays(self, source: MemorySource) -> Fitted:
        """Fit on the arguments of `fit`. Some estimators have a quicker way for those."""
        return self._fit_rows(source)

    def fit_source(
        self: Self, source: object, target: str | Sequence[str] | None = None, **options: Any
    ) -> Self:
        """Fit on a table of any size, in flat memory, in as many passes as the fit needs.

        The source must not change between passes. One that can be read only once, such as an
        iterator or a pipe, gives what ``fit_moments`` gives, or is refused by a model that cannot
        do with one pass. A family other than the Gaussian holds such rows in memory.

        Parameters
        ----------
        source, target
            As in `scan`.
        **options
            The other arguments of `scan`, such as ``features`` and ``weight``. ``missing``,
            ``levels`` and ``max_levels`` default to the estimator's. What ``fit`` takes for each
            row, such as ``groups`` or ``noise_scale``, is here the name of a column.
        """
        return self._fit_source(source, target, options)

    def _fit_source(
        self: Self,
        source: object,
        target: object,
        options: dict[str, Any],
        *,
        guesses: bool = False,
    ) -> Self:
        """If it `guesses`, a yes/no target sets ``family``."""
        given, options = options, dict(self._columns_to_read(options))
        roles = self._given(**{role: options.pop(role, None) for role in _WHO_TAKES})
        owner = self._rule_owner
        rules: dict[str, Any] = {
            "missing": owner.missing,
            "levels": owner.levels,
            "max_levels": owner.max_levels,
            "weight_kind": owner._weight_kind,
            "takes_labels": guesses or self._likelihood.name == BINOMIAL,
        }
        with self._changing():
            table_rules(owner.unseen)  # which refuses a bad value
            rows = open_source(source, target, takes=roles, **rules | options | roles)
            if plan := rows.plan:
                self._check_formula(plan.parsed, has_intercept=plan.has_intercept)
                if self._needs_features and not (plan.given or any(plan.terms) or plan.takes_rest):
                    raise ValueError(
                        f"the formula has no term, and {self._name} needs at least one"
                    )
            if not rows.chunk:
                self._check_before_reading()

            def fit_as(is_binomial: bool, rows: Source) -> Fitted:
                self.family = BINOMIAL if is_binomial else GAUSSIAN
                return self._fit_opened(rows, roles)

            try:
                if guesses:
                    fitted = fit_guessing(fit_as, rows, self._weight_kind)
                else:
                    fitted = self._fit_opened(rows, roles)
                self._keep(fitted, rows.n_dropped, rows.n_passes)
                if recipe := Recipe.of(given):
                    self._recipe = recipe
            except ValueError as error:
                raise rows.explained(error) from error.__cause__
        return self

    def _columns_to_read(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return the options of `fit_source`, with any more columns that the parameters name."""
        return options

    def _fit_opened(self, rows: Source, roles: dict[str, Any]) -> Fitted:
        likelihood = self._likelihood
        if not (likelihood.is_gaussian or rows.can_repeat):
            rows = in_memory(rows, self._weight_kind)
        fit_rows = partial(fit_outcome, self._fit_rows, likelihood, roles)
        if getattr(self._rule_owner, "covariance", None) == "HAC":  # so runs of residuals are noise
            return fit_rows(rows)
        return with_enough_knots(fit_rows, rows)

    def _check_before_reading(self) -> None:
        """Refuse any parameters that are bad whatever the columns, before a long pass."""

    def _check_formula(self, formula: Parsed, *, has_intercept: bool) -> None:
        """Refuse a formula that says what this estimator would not do."""
        if has_intercept != getattr(self, "fit_intercept", has_intercept):
            raise ValueError(
                f"the formula has {'an' if has_intercept else 'no'} intercept, so it needs "
                f"fit_intercept={has_intercept}"
            )
        if formula.offsets and "offset" not in self._roles:
            raise ValueError(f"{self._name} takes no offset. {_WHO_TAKES['offset']}")
        if (splines := formula.smooth_names) and not self._learns_smoothness:
            raise ValueError(
                f"{self._name} has no evidence to learn the smoothness of {splines[0]} from. Use "
                "BayesianRegression, or a fixed curve such as poly(x, 3)"
            )

    def _check_features(self, features: FeatureSet) -> None:
        """Refuse moments that were scanned with columns that this estimator cannot fit."""
        if self._needs_features and not features.width:
            raise ValueError("these moments have no features, and this fit needs at least one")
        if design := features.design:
            self._check_formula(design.parsed, has_intercept=design.has_intercept)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
        absorb: Any = None,
        offset: Any = None,
        trials: Any = None,
    ) -> float:
        """Return R² on these rows, averaged over the targets. One row has none: that is NaN.

        For another family than the Gaussian it is D², the share of the deviance that is explained.
        A model with a formula needs no ``y``: it takes the left side from ``X``.

        Parameters
        ----------
        X
            As in `Posterior.predict`.
        y : array or frame of shape (n,) or (n, k)
            The true values.
        sample_weight
            As in `BayesianRegression.fit`.
        groups, absorb, offset
            As in `Posterior.predict`.
        trials
            As in `BayesianRegression.fit`. By default, it is the column of X that the fit named.
        """
        table, y, sample_weight = self._to_score(X, y, sample_weight)
        roles = self._given(groups=groups, absorb=absorb, offset=offset, trials=trials)
        if not (fit := self._fit).is_gaussian:
            return deviance_explained(
                observed_rows(fit, table, y, sample_weight, roles, self._name)
            )
        return r_squared(
            self.predict(table, **roles), y, sample_weight, self._schema, self._forecast_rules
        )

    def _to_score(self, X: object, y: object, sample_weight: object) -> tuple[Any, Any, Any]:
        """Return the same three arguments, with their rows paired."""
        features = self._schema.features
        y = paired(X, targets_for(X, y, features), "y")
        sample_weight = paired(X, sample_weight, "sample_weight")
        check_rows(y=y, sample_weight=sample_weight)
        return for_scoring(X, features, sample_weight), y, sample_weight

    def summary(self, level: float = 0.9) -> Summary:
        """Return a table of the coefficients, with their errors and intervals if they have any.

        It shows each level of a categorical as its difference from the first. In a hierarchical
        model, a coefficient that varies by group, or whose feature is constant within groups,
        takes its degrees of freedom from the number of groups.

        The notes below the table count the rows that were dropped, and name any columns that were
        left out.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
        with self._lock:
            notes = [dropped_note(self.n_dropped_)] if self.n_dropped_ else []
            return self._summarise(level, notes)

    def _summarise(self, level: float, notes: list[str]) -> Summary:
        return summarise(self._fit, self._title, level, notes=notes)

    def _saved_attributes(self) -> set[str]:
        """A parameter that a subclass sets, and does not take, is not in the state."""
        private = {name for name in super()._saved_attributes() if name.startswith("_")}
        return private | self._defaults().keys()

    def _holds_rows(self) -> bool:
        return bool(self._fitted and self._fitted.holds_rows())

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
        fitted = self._fitted and self._fitted.state(self._result_state)
        recipe = {"recipe": self._recipe.state()} if self._recipe else {}
        return {"params": self.get_params(deep=False), "fitted": fitted} | recipe

    def _restore(self, state: State) -> None:
        # An argument that is newer than the state takes its default, in a subclass too.
        for cls in reversed(type(self).__mro__):
            if issubclass(cls, _Estimator) and cls in (*self._classes.values(), type(self)):
                vars(self).update(cls._defaults())
        self.set_params(**state["params"])
        if "recipe" in state:
            self._recipe = Recipe.from_state(state["recipe"])
        if state["fitted"] is not None:
            self._fitted = Fitted.from_state(
                state["fitted"], self._restore_result, self._defaults()
            )


class _LinearEstimator(_Estimator):
    """An estimator with one set of coefficients."""

    @property
    def coef_(self) -> Floats:
        """Of shape (d,), or (k, d) for k targets."""
        fit = self._result.spelt_out()
        return fit.by_target(fit.estimate.coef())

    @property
    def intercept_(self) -> Any:
        """Zero without an intercept."""
        fit = self._result.spelt_out()
        return fit.by_target(fit.estimate.intercept())
