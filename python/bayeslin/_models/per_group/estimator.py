"""PerGroup."""

from collections.abc import Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin._base.arguments import Floats, flag, read_only
from bayeslin._base.errors import ConditioningWarning, warn
from bayeslin._columns.asides import set_aside, take_rows, with_default
from bayeslin._columns.frame_rows import Features
from bayeslin._columns.frames import frame_of
from bayeslin._columns.inputs import read_features
from bayeslin._columns.keys import UNSEEN, Codes, Keys, read_keys, recoded
from bayeslin._columns.levels import warn_of_key_spellings
from bayeslin._columns.rules import Typical
from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._columns.tables import by_labels
from bayeslin._estimators.from_moments import _MomentsEstimator
from bayeslin._estimators.posterior import _PosteriorEstimator
from bayeslin._estimators.protocol import Fitted
from bayeslin._estimators.wrappers import _Wrapper, unfitted_copy
from bayeslin._models.per_group.fits import STATUSES, GroupFits
from bayeslin._persist.state import require_intact
from bayeslin._results.by_key import names_by_key, rebased_by_key
from bayeslin._results.forecast import Forecast
from bayeslin._results.grouped import GroupedMoments, NamedGroups, named_groups_of, require_groups
from bayeslin._results.intervals import interval
from bayeslin._results.moments import Moments
from bayeslin._results.posterior import warn_of_small_residuals
from bayeslin._results.summary import Summary, Uncertainty
from bayeslin._scan.passes import BatchPasses, Passes

Self = TypeVar("Self", bound="PerGroup")


class PerGroup(_Wrapper[GroupFits]):
    """A separate fit for each group, from one pass over the rows and one threaded call.

    It equals a loop of separate fits, on one encoding taken from all the rows. A degenerate group
    never stops the rest: ``status_`` marks it, and there is one warning for all. ``each[key]`` is
    that group's fitted estimator.

    Parameters
    ----------
    estimator : BayesianRegression, LeastSquares, Ridge, Lasso or ElasticNet
        It is not changed. Its ``unseen``, ``missing``, ``levels`` and ``max_levels`` apply.

    Attributes
    ----------
    keys_, coef_, intercept_, n_samples_, status_, stderr_, noise_variance_
        Each has a row for each group, in the order of the sorted keys.

    Examples
    --------
    >>> rows = {"x": [0, 1, 2, 0, 1, 2], "shop": ["a", "a", "a", "b", "b", "b"]}
    >>> each = bl.PerGroup(bl.LeastSquares()).fit(rows, [1, 3, 5, 4, 3, 2], groups="shop")
    >>> each.keys_.tolist(), each.coef_.round(6).tolist()
    (['a', 'b'], [[2.0], [-1.0]])
    >>> each.predict({"x": 3, "shop": "b"}).round(6)
    array([1.])
    """

    _asides = ("groups",)

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _template(self) -> _MomentsEstimator[Any]:
        if not isinstance(self.estimator, _MomentsEstimator):
            _MomentsEstimator._group_model(self.estimator, Schema(FeatureSet(1)))  # it refuses
        self.estimator._require_no_formula()
        template: _MomentsEstimator[Any] = unfitted_copy(self.estimator)
        template._check_early(template._group_model)
        return template

    def fit(
        self: Self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
    ) -> Self:
        """Fit each group, and return this estimator. The rows may come in any order.

        Parameters
        ----------
        X, y, sample_weight
            As in `BayesianRegression.fit`.
        groups : array of shape (n,), str, list of str, or dict of arrays
            Integers, text or dates; or the name of a column of X, which is then no feature.
            Several columns make a tuple of each key.
        """
        with self._changing():
            rows = BatchPasses.read(X, y, sample_weight, self._rules, groups=require_groups(groups))
            self._fitted = self._fit_source(rows)._replace(n_dropped=rows.n_dropped)
        return self

    def fit_moments(self: Self, moments: GroupedMoments) -> Self:
        """Fit on the rows behind these `GroupedMoments` alone, and return this estimator.

        Parameters
        ----------
        moments : GroupedMoments
            From ``scan(..., by=...)``, or from `GroupedMoments.update`.
        """
        named = named_groups_of(moments)
        with self._changing():
            self._check_features(named.schema.features)
            named = named.with_features(self._rules.declare(named.schema.features))
            fitted = self._fit_groups(self._template(), named, None)
            self._fitted = fitted._replace(n_dropped=moments.n_dropped)
        return self

    def _fit_source(self, rows: Passes) -> Fitted:
        require_groups(rows.asides.get("groups"))
        template = self._template()
        return self._fit_groups(template, rows.grouped("groups", precise=rows.starts_precise), rows)

    @staticmethod
    def _fit_groups(
        template: _MomentsEstimator[Any], moments: NamedGroups, rows: Passes | None
    ) -> Fitted:
        if not moments.core.features:
            raise ValueError("there are no features, and a fit needs at least one")
        warn_of_key_spellings(moments.keys)
        return Fitted(moments.schema, None, GroupFits.fit(template, moments, rows))

    def __getitem__(self, key: object) -> Any:
        fits = self._result
        return self._group(fits, fits.keys.index(key))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys_.tolist())

    def _group(self, fits: GroupFits, code: int) -> Any:
        rules = {name: self._rule(name) for name in ("unseen", "missing")}
        own = unfitted_copy(fits.template).set_params(**rules)
        return own.fit_moments(Moments._of(fits.group(code), precise=False))

    def _shaped(self, values: NDArray[Any]) -> NDArray[Any]:
        return values[:, 0] if self._schema.is_vector else values

    @property
    def _coef_features(self) -> FeatureSet:
        return self._result.features

    @property
    def keys_(self) -> NDArray[Any]:
        """Sorted: int64, datetime64, or objects for text and tuples."""
        return self._result.keys.array()

    @property
    def coef_(self) -> Floats:
        """Of shape (groups, d), or (groups, k, d) for k targets."""
        return read_only(self._shaped(self._result.parameters[..., :-1]))

    @property
    def intercept_(self) -> Floats:
        """Zero without an intercept."""
        return read_only(self._shaped(self._result.parameters[..., -1]))

    @property
    def n_samples_(self) -> Floats:
        """The sum of each group's weights."""
        return self._result.moments.core.weights()

    @property
    def status_(self) -> NDArray[np.object_]:
        """``"ok"``, or what is wrong with the group, such as ``"constant-column"``."""
        return STATUSES[self._result.status]

    @property
    def _forecast_keys(self) -> list[Keys]:
        return [self._result.keys]

    @property
    def _has_intervals(self) -> bool:
        return isinstance(self._result.template, _PosteriorEstimator)

    def _with_posteriors(self, what: str, error: type[Exception] = TypeError) -> GroupFits:
        if not self._has_intervals:
            name = type(self._result.template).__name__
            raise error(f"{what} needs BayesianRegression or LeastSquares, not {name}")
        return self._result

    @property
    def stderr_(self) -> Floats:
        """Standard errors or posterior deviations, shaped like ``coef_``. Found when first read."""
        deviations = self._with_posteriors("stderr_", AttributeError).uncertainty()[0]
        return read_only(self._shaped(deviations[..., :-1]))

    @property
    def noise_variance_(self) -> Floats:
        """Each group's σ². Infinite if it has too few rows to learn it."""
        fits = self._with_posteriors("noise_variance_", AttributeError)
        return read_only(self._shaped(fits.uncertainty()[1]))

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        include_noise: bool = True,
        *,
        groups: Any = None,
    ) -> Any:
        """Predict each row by its own group's fit: the mean, or (mean, std).

        Parameters
        ----------
        X, return_std, include_noise
            As in `Posterior.predict`.
        groups : optional
            Each row's key, as `fit` takes it. By default, the columns of X that the fit named. A
            new key is an error.
        """
        mean, std, _ = self._forecast(X, groups, flag(return_std, "return_std"), include_noise)
        return (mean, std) if return_std else mean

    def predict_interval(
        self, X: ArrayLike, level: float = 0.9, include_noise: bool = True, *, groups: Any = None
    ) -> tuple[Floats, Floats]:
        """Return (lower, upper) for each row, from its own group's fit.

        Parameters
        ----------
        X, level, include_noise
            As in `Posterior.predict_interval`.
        groups
            As in `PerGroup.predict`.
        """
        forecast = self.forecast(X, level, include_noise, groups=groups)
        return forecast.lower, forecast.upper

    def forecast(
        self, X: ArrayLike, level: float = 0.9, include_noise: bool = True, *, groups: Any = None
    ) -> Forecast:
        """Return each row's mean, std and interval, from its own group's fit.

        Parameters
        ----------
        X, level, include_noise
            As in `Posterior.predict_interval`.
        groups
            As in `PerGroup.predict`.
        """
        mean, std, half_widths = self._forecast(X, groups, True, include_noise)
        half_width = half_widths(level) * std
        return Forecast(mean, std, mean - half_width, mean + half_width, level)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
    ) -> float:
        """Return R² over all these rows together.

        Parameters
        ----------
        X
            As in `Posterior.predict`.
        y : array or frame of shape (n,) or (n, k)
            The true values.
        sample_weight
            As in `BayesianRegression.fit`.
        groups
            As in `PerGroup.predict`.
        """
        return self._score(X, y, sample_weight, groups=groups)

    def _forecast(
        self, X: Any, groups: object, with_std: bool, include_noise: bool
    ) -> tuple[Floats, Any, Any]:
        """The means, the stds, and a function from a level to each row's quantile."""
        fits = self._with_posteriors("an interval") if with_std else self._result
        include_noise = flag(include_noise, "include_noise")
        X, asides = set_aside(X, groups=with_default(groups, "groups", X, fits.keys.names))
        features = read_features(
            X,
            fits.features,
            owner="PerGroup",
            rules=self._forecast_rules,
            typical=partial(_marking_rows, fits.features),
            asides=asides["groups"],
        )
        rows = features.rows
        keys, codes = read_keys(take_rows(asides, features.kept)["groups"], rows.rows)
        if (places := fits.keys.find(keys)).min(initial=0) == UNSEEN:
            unseen = keys[int(places.argmin())]
            raise ValueError(
                f"groups has the key {unseen!r}, which was not seen in fitting. "
                "Leave its rows out, or use HierarchicalRegression, which predicts new groups"
            )
        mean, std = fits.core.means(fits.parameters, rows, recoded(codes, places)), None
        if with_std:
            std, dof, trusts_noise, moves = fits.core.stds(rows, codes, places, include_noise)
            _warn_of_doubts(trusts_noise=trusts_noise, moves_constants=moves)
        if features.draws:
            self._fill_new_levels(fits, X, features, places[codes], mean, std, include_noise)

        def whole(values: Floats) -> Floats:
            return self._shaped(features.with_gaps(values))

        def quantiles(level: float) -> Floats:
            return whole(interval(np.zeros(1), np.ones_like(dof), dof, level)[1].T[codes])

        return whole(mean), None if std is None else whole(features.unbounded(std)), quantiles

    def _fill_new_levels(
        self,
        fits: GroupFits,
        X: Any,
        features: Features,
        codes: Codes,
        mean: Floats,
        std: Floats | None,
        include_noise: bool,
    ) -> None:
        """What is typical differs between groups, so each predicts its own such rows."""
        frame, kept = by_labels(X, fits.features.names, "X"), features.kept
        columns = {name: frame.column(frame.names.index(name)) for name in fits.features.names}
        numbers = np.arange(frame.n_rows) if kept is None else np.flatnonzero(kept)
        is_new = np.any([draw.rows for draw in features.draws], axis=0)
        rows = np.flatnonzero(is_new & ~np.isnan(mean[:, 0]))
        rows = rows[np.argsort(codes[rows], kind="stable")]
        for own in filter(len, np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1)):
            table = frame_of({name: columns[name].take(numbers[own]) for name in columns}, len(own))
            model = self._group(fits, codes[own[0]])
            if std is None:
                mean[own] = model.predict(table).reshape(len(own), -1)
            else:
                both = model.predict(table, True, include_noise)
                mean[own], std[own] = (part.reshape(len(own), -1) for part in both)

    def summary(self, level: float = 0.9) -> Summary:
        """Return a table of every group's coefficients, with intervals if the estimator has them.

        Its rows are named ``key: coefficient``.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
        fits, schema = self._result, self._schema
        template, width = fits.template, fits.features.width
        has_intercept = template.get_params()["fit_intercept"]
        schema = schema.with_features(fits.features)

        def by_target(values: Floats) -> Floats:
            ordered = values[..., [width] * has_intercept + [*range(width)]]
            flat = ordered.transpose(1, 0, 2).reshape(schema.n_targets, -1)
            return flat[0] if schema.is_vector else flat

        uncertainty = shown = None
        if isinstance(template, _PosteriorEstimator):
            deviations, _, dof = fits.uncertainty()
            each_dof = by_target(np.broadcast_to(dof[..., np.newaxis], deviations.shape))
            uncertainty = Uncertainty(
                by_target(deviations), each_dof, level, template._has_p_values
            )
            is_fitted = ~np.isnan(fits.parameters[:, 0, 0])
            shown = rebased_by_key(
                lambda code: self._group(fits, code)._posterior if is_fitted[code] else None,
                len(fits.keys),
                schema,
                has_intercept=has_intercept,
            )
        facts = {"n": self.n_samples_.sum(), "groups": len(fits.keys)}
        notes = [f"Groups with {status}: {which}" for status, which in fits.faults().items()]
        return Summary(
            f"{type(template).__name__} by {', '.join(fits.keys.names)}",
            schema,
            names_by_key(fits.keys.labels(), fits.features, has_intercept=has_intercept),
            by_target(fits.parameters),
            [facts | {"ok": int((fits.status == 0).sum())}] * schema.n_targets,
            uncertainty=uncertainty,
            shown=shown,
            notes=notes,
        )

    def _result_state(self, result: GroupFits) -> object:
        return result.state()

    def _restore_result(self, state: Any, schema: Schema) -> GroupFits:
        fits = GroupFits.from_state(state)
        require_intact(fits.moments.schema == schema, "the list of columns")
        return fits


def _marking_rows(features: FeatureSet) -> Typical:
    """A stand-in, with which the `draws` of the features are the rows that have a new level."""
    zeros = np.zeros((1, features.width))
    return Typical(zeros[0], zeros, zeros + 1)


def _warn_of_doubts(*, trusts_noise: bool, moves_constants: bool) -> None:
    if not trusts_noise:
        warn_of_small_residuals()
    if moves_constants:
        warn(
            "a feature that was constant in a group has another value here. Nothing is known of "
            "its effect there, so this result depends on its units. status_ marks such groups",
            ConditioningWarning,
        )
