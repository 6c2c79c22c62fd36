"""HierarchicalRegression: a line for each group, with a prior that is learned from the others."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, choice, flag, integer, read_only
from bayeslin._base.errors import TooLargeError
from bayeslin._columns.asides import set_aside, take_rows, with_default
from bayeslin._columns.inputs import read_features
from bayeslin._columns.keys import UNSEEN, Keys
from bayeslin._columns.rules import Levels, Typical
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema
from bayeslin._estimators.protocol import Fitted, _Estimator
from bayeslin._models.hierarchical.cells import read_cells, require_one_target
from bayeslin._models.hierarchical.factors import LONE, Layout, Varying, read_layout
from bayeslin._models.hierarchical.fit import GroupFit, Settings
from bayeslin._results.contrasts import Contrast, Weights, combination
from bayeslin._results.curves import as_facts, effective_dofs
from bayeslin._results.evidence import Evidence
from bayeslin._results.forecast import Forecast
from bayeslin._results.grouped import GroupedMoments, named_groups_of, require_groups
from bayeslin._results.intervals import interval
from bayeslin._results.posterior import Posterior
from bayeslin._results.summary import Summary, Uncertainty
from bayeslin._scan.passes import BatchPasses, Passes, SourcePasses

Columns = Sequence[str | int]
_DOF_STEPS = 1024  # to a doubling of the degrees of freedom


class HierarchicalRegression(_Estimator[GroupFit]):
    """A line for each group, drawn towards the population's as far as the group's rows are few.

    The model is y = b + Xw + Σ Zu + ε, where each group's effects u are drawn from N(0, Ψ), and Ψ
    is learned from all the groups. It is also known as a linear mixed model. The rows are read
    once, and the search works on a small summary of each group.

    Parameters
    ----------
    varying : list of str or int, or dict from factor to such a list, optional
        The columns whose slopes vary by group. The intercept always does. Positions count the
        columns of X that are not groups.
    method : {"reml", "ml"}
        Restricted or plain maximum likelihood. Compare different features only under ``"ml"``.
    covariance : {"full", "diagonal"}
        Whether a group's effects may be correlated. A diagonal Ψ depends on where each varying
        column has its zero.
    fit_intercept : bool
        Whether there is a b. The groups have intercepts either way.
    max_iter : int
        The most steps of the search for Ψ, from each of its starts.
    unseen, missing, levels, max_levels
        For the features, as in `BayesianRegression`. A new group is always welcome.

    Attributes
    ----------
    coef_, intercept_, stderr_, noise_variance_, log_likelihood_, n_iter_
    group_keys_, group_effect_names_, group_covariance_, group_effects_, group_effects_std_

    Examples
    --------
    >>> shops = np.repeat(["a", "b", "c"], 3)
    >>> table = {"price": [1, 2, 3] * 3, "shop": shops}
    >>> sales = [9.1, 7.8, 7.2, 12.0, 11.3, 9.9, 6.2, 4.9, 4.1]
    >>> model = bl.HierarchicalRegression().fit(table, sales, groups="shop")
    >>> model.coef_.round(2), model.group_effects_["shop"].round(2).ravel()
    (array([-1.02]), array([-0.02,  3.01, -2.98]))
    >>> model.forecast({"price": [2, 2], "shop": ["b", "new"]}).std.round(1)
    array([0.2, 3.5])
    """

    _learns_smoothness = True
    _asides: ClassVar[tuple[str, ...]] = ("groups",)

    def __init__(
        self,
        varying: Columns | Mapping[str, Columns] | None = None,
        *,
        method: str = "reml",
        covariance: str = "full",
        fit_intercept: bool = True,
        max_iter: int = 200,
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.varying, self.method, self.covariance = varying, method, covariance
        self.fit_intercept, self.max_iter = fit_intercept, max_iter
        self._set_rules(unseen, missing, levels, max_levels)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _settings(self, layout: Layout) -> Settings:
        return Settings(
            choice(self.method, "method", ("reml", "ml")) == "reml",
            choice(self.covariance, "covariance", ("full", "diagonal")) == "diagonal",
            flag(self.fit_intercept, "fit_intercept"),
            integer(self.max_iter, "max_iter", least=1),
            Varying(self.varying, list(layout)),
            layout,
        )

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
    ) -> "HierarchicalRegression":
        """Fit on these rows alone, and return this estimator.

        Parameters
        ----------
        X : array or frame of shape (n, d)
            It may have no columns.
        y : array of shape (n,)
            The target.
        sample_weight : array of shape (n,), optional
            Frequencies: weight 3 is the row three times, and weight 0 is no row.
        groups : array of shape (n,), str, list of str, or dict of arrays
            Integers, text or dates, for the factor ``"group"``; or names of columns of X, each of
            which is then a factor and no feature. Factors may be crossed or nested. Where inner
            keys repeat, join the names in a tuple: ``["school", ("school", "class")]`` makes the
            factors ``"school"`` and ``"school:class"``.
        """
        with self._changing():
            columns, layout = read_layout(require_groups(groups))
            settings = self._settings(layout)
            rows = BatchPasses.read(X, y, sample_weight, self._rules, bare=True, groups=columns)
            self._fitted = _fit_rows(rows, settings)._replace(n_dropped=rows.n_dropped)
        return self

    def fit_source(
        self, source: object, target: str | Sequence[str] | None = None, **options: Any
    ) -> "HierarchicalRegression":
        """Fit on a table of any size, in memory that grows with the groups and not with the rows.

        With several factors, it grows with the combinations of their groups that occur.
        One pass is enough, unless the noise is so small that precise moments are wanted.

        Parameters
        ----------
        source, target
            As in `scan`.
        **options
            The other arguments of `scan`, and ``groups``, which names columns as in `fit`.
        """
        groups = require_groups(options.pop("groups", None))
        columns, layout = read_layout(groups)
        options["groups"] = columns if isinstance(columns, list) else groups  # which is refused
        rows = self._source_passes(source, target, **options)
        with self._changing():
            self._fitted = self._fit_source(rows, layout)._replace(n_dropped=rows.n_dropped)
        return self

    def _fit_source(self, rows: SourcePasses, layout: Layout | None = None) -> Fitted:
        layout = layout or read_layout(require_groups(rows.asides.get("groups")))[1]
        return _fit_rows(rows, self._settings(layout))

    def fit_moments(self, moments: GroupedMoments) -> "HierarchicalRegression":
        """Fit one factor on the rows behind these moments alone, and return this estimator.

        Parameters
        ----------
        moments : GroupedMoments
            From ``scan(..., by=...)``, or from `GroupedMoments.update`.
        """
        named = named_groups_of(moments)
        with self._changing():
            require_one_target(named.schema)
            named = named.with_features(self._rules.declare(named.schema.features))
            if named.keys.names == ("groups",):  # as GroupedMoments calls a lone array
                named = named._replace(keys=named.keys.renamed([LONE]))
            self._check_features(named.schema.features)
            settings = self._settings({":".join(named.keys.names): named.keys.names})
            fit = GroupFit.of_moments(named, settings)
            fit.warn_of_doubts(precise=moments.precise)
            schema = named.schema._replace(is_vector=True)
            self._fitted = Fitted(schema, None, fit, n_dropped=moments.n_dropped)
        return self

    @property
    def _coef_features(self) -> FeatureSet:
        return self._result.features

    @property
    def _forecast_keys(self) -> list[Keys]:
        return list(self._result.factors.values())

    @property
    def coef_(self) -> Floats:
        """The population's slopes w. A redundant feature has 0."""
        return read_only(self._result.core.coef)

    @property
    def intercept_(self) -> float:
        """The population's intercept b. Zero without one."""
        return self._result.core.intercept()

    @property
    def stderr_(self) -> Floats:
        """Shaped like ``coef_``. Infinite for a coefficient that the data does not determine."""
        return read_only(self._result.core.deviations()[1:])

    @property
    def noise_variance_(self) -> float:
        """σ², the variance of a row about its own group's line."""
        return self._result.core.noise

    @property
    def log_likelihood_(self) -> float:
        """At its maximum, and restricted under REML. -2 times it is lme4's criterion."""
        return -0.5 * self._result.core.criterion

    @property
    def edf_(self) -> dict[str, float]:
        """Each spline's effective degrees of freedom, as in `BayesianRegression`."""
        core, features = (fit := self._result).core, fit.features
        precision = core.penalties / core.noise if len(core.penalties) else np.zeros(features.width)
        return effective_dofs(features, precision, core.deviations()[1:])

    @property
    def n_iter_(self) -> int:
        """How often the search worked out the likelihood, over all its starts."""
        return self._result.core.evaluations

    def _by_factor(self, read: Callable[[GroupFit, int], NDArray[Any]]) -> dict[str, NDArray[Any]]:
        fit = self._result
        return {name: read_only(read(fit, f)) for f, name in enumerate(fit.factors)}

    @property
    def group_keys_(self) -> dict[str, NDArray[Any]]:
        """For each factor, the keys of its G groups, in sorted order."""
        return {name: read_only(keys.array()) for name, keys in self._result.factors.items()}

    @property
    def group_effect_names_(self) -> dict[str, NDArray[np.object_]]:
        """For each factor, the names of its q effects: ``"intercept"``, and then the slopes."""

        def names(fit: GroupFit, f: int) -> NDArray[Any]:
            slopes = np.array(fit.features.coef_names, dtype=object)[fit.core.factors()[f][1]]
            return np.array(["intercept", *slopes], dtype=object)

        return self._by_factor(names)

    @property
    def group_covariance_(self) -> dict[str, Floats]:
        """For each factor, Ψ, of shape (q, q). A variance may be zero, and a correlation ±1."""

        def covariance(fit: GroupFit, f: int) -> Floats:
            root = fit.core.noise**0.5 * fit.core.factors()[f][2]
            return root @ root.T

        return self._by_factor(covariance)

    @property
    def group_effects_(self) -> dict[str, Floats]:
        """For each factor, of shape (G, q): how far each group's line is from the population's."""
        return self._by_factor(lambda fit, f: fit.core.group_effects(f).T)

    @property
    def group_effects_std_(self) -> dict[str, Floats]:
        """Their posterior standard deviations, which hold the uncertainty of b and w too."""
        return self._by_factor(lambda fit, f: fit.core.group_deviations(f).T)

    def _predict(
        self, X: Any, groups: Any, with_std: bool, include_noise: bool
    ) -> tuple[Floats, Floats, Floats]:
        """Each row's mean, and if asked its std and degrees of freedom."""
        fit, include_noise = self._result, flag(include_noise, "include_noise")
        groups = with_default(groups, "groups", X, fit.key_columns)
        X, asides = set_aside(X, groups=read_layout(groups)[0])
        features = read_features(
            X,
            fit.features,
            owner=type(self).__name__,
            rules=self._forecast_rules,
            typical=lambda: Typical(fit.core.centre),
            asides=asides["groups"],
        )
        codes = fit.codes_of(take_rows(asides, features.kept)["groups"], features.rows.rows)
        mean, std, dof = fit.core.predict(features.rows, codes, with_std, include_noise)
        if with_std:
            std, dof = features.with_gaps(features.unbounded(std)), features.with_gaps(dof)
        return features.with_gaps(mean), std, dof

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        include_noise: bool = True,
        *,
        groups: Any = None,
    ) -> Any:
        """Return the mean of each row, or (mean, std).

        Parameters
        ----------
        X
            As in `Posterior.predict`.
        return_std : bool
            Also return the standard deviation. It holds the joint uncertainty of b, w and the
            group's effects, or for a group never seen, Ψ in place of the last.
        include_noise : bool
            True for a new observation, and False for the group's line.
        groups : optional
            Each row's groups, as `fit` takes them. By default, the columns of X that have the names
            of the fit's groups.
        """
        mean, std, _ = self._predict(X, groups, flag(return_std, "return_std"), include_noise)
        return (mean, std) if return_std else mean

    def forecast(
        self, X: ArrayLike, level: float = 0.9, include_noise: bool = True, *, groups: Any = None
    ) -> Forecast:
        """Return each row's mean, std and central interval of probability ``level``.

        Intervals are Student-t. For a new group they rest on Ψ, and so are wider if it was learned
        from few groups.

        Parameters
        ----------
        X, level
            As in `Posterior.predict_interval`.
        include_noise, groups
            As in `HierarchicalRegression.predict`.
        """
        mean, std, dof = self._predict(X, groups, True, include_noise)
        return Forecast(mean, std, *_row_intervals(mean, std, dof, level), level)

    def predict_interval(
        self, X: ArrayLike, level: float = 0.9, include_noise: bool = True, *, groups: Any = None
    ) -> tuple[Floats, Floats]:
        """Return (lower, upper) for each row, as ``forecast`` does.

        Parameters
        ----------
        X, level
            As in `Posterior.predict_interval`.
        include_noise, groups
            As in `HierarchicalRegression.predict`.
        """
        forecast = self.forecast(X, level, include_noise, groups=groups)
        return forecast.lower, forecast.upper

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
    ) -> float:
        """Return R² on these rows. One row has none: that is NaN.

        Parameters
        ----------
        X
            As in `Posterior.predict`.
        y : array or frame of shape (n,) or (n, k)
            The true values.
        sample_weight
            As in `BayesianRegression.fit`.
        groups
            As in `HierarchicalRegression.predict`.
        """
        return self._score(X, y, sample_weight, groups=groups)

    def contrast(self, weights: Weights, level: float = 0.9) -> Contrast:
        """Return a weighted sum of the population's b and w, with its std and interval.

        The interval has the fewest degrees of freedom that ``summary`` gives any of its terms.

        Parameters
        ----------
        weights, level
            As in `Posterior.contrast`.
        """
        core, features = (fit := self._result).core, fit.features
        row = combination(weights, features, has_intercept=core.has_intercept)
        row = row if core.has_intercept else np.r_[0.0, row]
        estimate, std = core.contrast(row)
        dof = core.dofs[row != 0].min(initial=np.inf)
        lower, upper = interval(np.array(estimate), np.array(std), dof, level)
        return Contrast(estimate, std, float(lower), float(upper), level)

    def posterior_for(self, key: object) -> Posterior:
        """Return the `Posterior` of one group's own line, given the learned variances.

        Its parameters are b and w plus the group's effects.

        Parameters
        ----------
        key : a key, or dict from factor to key
            With several factors, a dict. A factor that it leaves out stands for a new group. A key
            that the fit has not seen raises KeyError.
        """
        factors = self._result.factors
        if not isinstance(key, Mapping):
            if len(factors) > 1:
                raise TypeError(f"key must be a dict from factor to key: there are {list(factors)}")
            key = dict.fromkeys(factors, key)
        if unknown := [name for name in key if name not in factors]:
            raise ValueError(f"there is no factor {unknown[0]!r}. The factors are {list(factors)}")
        codes = [keys.index(key[name]) if name in key else UNSEEN for name, keys in factors.items()]
        fitted = self._require_fitted()
        part, prior = fitted.result.core.line(codes)
        schema = fitted.schema.with_features(fitted.result.features)
        return Posterior._of([part], schema, prior)._under(self._forecast_rules)

    def _population_prior(self) -> Posterior:
        """The line of a group never seen: Ψ, and the uncertainty of b and w."""
        return self.posterior_for({})

    def summary(self, level: float = 0.9) -> Summary:
        """Return a table of the population's coefficients, with each factor's spread below it.

        A coefficient that varies by group, or whose feature is constant within groups, takes the
        degrees of freedom of its t interval from the number of groups.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
        with self._lock:
            fit, schema = self._result, self._schema
            names, covariances = self.group_effect_names_, self.group_covariance_
        core, first = fit.core, int(not fit.core.has_intercept)
        criterion = "restricted log-likelihood" if fit.restricted else "log-likelihood"
        return Summary(
            "Hierarchical regression",
            schema.with_features(fit.features),
            ["intercept", *fit.features.coef_names][first:],
            np.r_[core.intercept(), core.coef][first:],
            [
                {"n": core.weight, "noise std": core.noise**0.5, criterion: -0.5 * core.criterion}
                | as_facts(self.edf_)
            ],
            uncertainty=Uncertainty(core.deviations()[first:], core.dofs[first:], level),
            redundant=[fit.features.coef_names[j] for j in core.dropped],
            notes=[
                note
                for name, keys in fit.factors.items()
                for note in _spread(name, len(keys), names[name], covariances[name])
            ],
        )

    def _evidence(self) -> Evidence | str:
        return self._result.evidence(self._schema.target_names)

    def _result_state(self, result: GroupFit) -> object:
        return result.state()

    def _restore_result(self, state: Any, schema: Schema) -> GroupFit:
        return GroupFit.from_state(state, schema)


def _fit_rows(rows: Passes, settings: Settings) -> Fitted:
    """From the plain summary, or from precise moments if those are wanted and can be had."""

    def from_precise() -> tuple[Schema, GroupFit]:
        named = rows.grouped("groups", precise=True)
        require_one_target(named.schema)
        return named.schema, GroupFit.of_moments(named, settings)

    if precise := rows.precise:
        schema, fit = from_precise()
    else:
        cells = read_cells(rows, settings.varying)
        schema, features = cells.schema, settings.coef_features(cells.schema.features)
        summary, keys = cells.to_fit(features)
        del cells
        fit = GroupFit.of(summary, features, keys, settings)
        if fit.wants_precise and rows.can_repeat:
            del summary
            with suppress(TooLargeError):  # the plain fit then says how far to trust it
                (schema, fit), precise = from_precise(), True
    fit.warn_of_doubts(precise=precise)
    return Fitted(schema._replace(is_vector=True), None, fit)


def _row_intervals(mean: Floats, std: Floats, dof: Floats, level: float) -> tuple[Floats, Floats]:
    """A t quantile is slow, so rows share them: each takes its dof rounded down to a grid."""
    steps = np.floor(_DOF_STEPS * np.log2(np.nan_to_num(dof, nan=1.0))).astype(np.int64)
    used, places = _core.number_keys(steps)
    zeros = np.zeros(len(used))
    quantiles = interval(zeros, zeros + 1, np.exp2(used / _DOF_STEPS), level)[1]
    with np.errstate(invalid="ignore"):
        half_width = np.where(std == 0, 0, quantiles[places] * std)
    return mean - half_width, mean + half_width


def _spread(factor: str, count: int, names: NDArray[Any], covariance: Floats) -> list[str]:
    stds = np.sqrt(np.diag(covariance))
    spreads = ", ".join(f"{name} {std:.6g}" for name, std in zip(names, stds, strict=True))
    correlations = ", ".join(
        f"{names[i]} and {names[j]} {covariance[i, j] / stds[i] / stds[j]:.3f}"
        for i, j in combinations(range(len(names)), 2)
        if covariance[i, j]
    )
    notes = [f"Std between the {count:,} groups of {factor}: {spreads}"]
    return notes + [f"Correlation over {factor}: {correlations}"] * bool(correlations)
