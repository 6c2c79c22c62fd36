"""PerGroup."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats, read_only
from bayeslin._columns.levels import warn_of_key_spellings
from bayeslin._columns.rules import STRICT
from bayeslin._columns.schema import Schema
from bayeslin._columns.weights import COUNTS
from bayeslin._estimators.attributes import _LeastSquaresAttributes
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.from_moments import NOT_BY_GROUP, _MomentsEstimator
from bayeslin._estimators.posterior import _PosteriorEstimator
from bayeslin._estimators.protocol import _Estimator
from bayeslin._estimators.wrappers import _Wrapper
from bayeslin._models.per_group.fits import GroupFits
from bayeslin._models.per_group.keyed import STATUSES, KeyedFits
from bayeslin._models.per_group.separate import SeparateFits
from bayeslin._persist.state import require_intact
from bayeslin._results.by_key import names_by_key, rebased_by_key
from bayeslin._results.family import NEEDS_ROWS, FittedFamily
from bayeslin._results.fit import Fit
from bayeslin._results.grouped import GroupedMoments, NamedGroups, named_groups_of, require_groups
from bayeslin._results.questions import Forecasts
from bayeslin._results.report import family_notes
from bayeslin._results.summary import Summary, Uncertainty
from bayeslin._scan.held import in_memory
from bayeslin._scan.source import Source
from bayeslin._scan.statistics import GroupMoments

Self = TypeVar("Self", bound="PerGroup")


class PerGroup(_Wrapper, Forecasts):
    """A separate fit for each group, from one pass over the rows and one threaded call.

    It equals a loop of separate fits, on one encoding taken from all the rows. A degenerate group
    never stops the rest: ``status_`` marks it, and there is one warning for all. ``each[key]`` is
    that group's fitted estimator. Each row is predicted by its own group's fit, so a new key is an
    error. The rows of ``summary`` are named ``key: coefficient``.

    Under a family other than the Gaussian, the rows are held in memory and fitted group by group.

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

    _roles = ("groups", "noise_scale", "offset", "trials")
    _inner_name, _refusal = "estimator", NOT_BY_GROUP

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _can_wrap(self, inner: _Estimator) -> bool:
        return isinstance(inner, _MomentsEstimator)

    def _template(self) -> _MomentsEstimator:
        template: _MomentsEstimator = self._new_inner()
        template._check_early(template._group_model)
        return template

    def fit_moments(self: Self, moments: GroupedMoments) -> Self:
        """Fit on the rows behind these `GroupedMoments` alone, and return this estimator.

        Parameters
        ----------
        moments : GroupedMoments
            From ``scan(..., by=...)``, or from `GroupedMoments.update`.
        """
        named = named_groups_of(moments)
        with self._changing():
            self._likelihood.require_gaussian("fit_moments", NEEDS_ROWS)
            self._check_features(named.schema.features)
            named = named.with_features(self._rules.declare(named.schema.features))
            fitted = self._fit_groups(self._template(), named, None)
            self._fitted = fitted._replace(n_dropped=moments.n_dropped)
        return self

    def _fit_rows(self, rows: Source) -> Fitted:
        require_groups(rows.roles.get("groups"))
        if not self._likelihood.is_gaussian:
            inner = self._new_inner()
            inner._check_before_reading()
            chunk = in_memory(rows, self._weight_kind).chunk
            kind = rows.weights.weighting.kind if rows.weights else COUNTS
            return Fitted(chunk.schema, None, SeparateFits.fit(inner, chunk, kind).as_fit())
        template = self._template()
        return self._fit_groups(
            template,
            rows.reduce(
                GroupMoments("groups", rows.starts_precise or (False if rows.can_repeat else None))
            ),
            rows,
        )

    @staticmethod
    def _fit_groups(
        template: _MomentsEstimator, moments: NamedGroups, rows: Source | None
    ) -> Fitted:
        if not moments.core.features:
            raise ValueError("there are no features, and a fit needs at least one")
        warn_of_key_spellings(moments.keys)
        kind = rows.weights.weighting.kind if rows and rows.weights else template._weight_kind
        if not isinstance(template, _PosteriorEstimator):
            kind = COUNTS  # so that a stated penalty keeps its meaning
        return Fitted(moments.schema, None, GroupFits.fit(template, moments, rows, kind).as_fit())

    @property
    def _fits(self) -> KeyedFits:
        estimate = self._result.estimate
        assert isinstance(estimate, KeyedFits)
        return estimate

    @property
    def _has_stds(self) -> bool:
        return isinstance(self.estimator, _PosteriorEstimator)

    def __getitem__(self, key: object) -> Any:
        fits = self._fits
        model = fits.model(fits.keys.index(key), self._forecast_rules)
        if family := self._result.family:
            fit = model._result
            family = (fit.family or family)._replace(columns=family.columns)
            model._fitted = Fitted(model._schema, None, fit._replace(family=family))
        return model

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys_.tolist())

    def _shaped(self, values: NDArray[Any]) -> NDArray[Any]:
        return values[:, 0] if self._schema.is_vector else values

    @property
    def keys_(self) -> NDArray[Any]:
        """Sorted: int64, datetime64, or objects for text and tuples."""
        return self._fits.keys.array()

    @property
    def coef_(self) -> Floats:
        """Of shape (groups, d), or (groups, k, d) for k targets."""
        return read_only(self._shaped(self._fits.parameters[..., :-1]))

    @property
    def intercept_(self) -> Floats:
        """Zero without an intercept."""
        return read_only(self._shaped(self._fits.parameters[..., -1]))

    @property
    def n_samples_(self) -> Floats:
        """Each group's number of rows, which under counts is the sum of its weights."""
        return self._fits.counts()

    @property
    def status_(self) -> NDArray[np.object_]:
        """``"ok"``, or what is wrong with the group, such as ``"constant-column"``."""
        return STATUSES[self._fits.status]

    def _uncertainty(self, attribute: str) -> tuple[Floats, Floats, Floats]:
        if not (fits := self._fits).has_covariance:
            name = type(fits.template).__name__
            raise AttributeError(
                f"{attribute} needs BayesianRegression or LeastSquares, not {name}"
            )
        return fits.uncertainty()

    @property
    def stderr_(self) -> Floats:
        """Standard errors or posterior deviations, shaped like ``coef_``. Found when first read."""
        deviations = self._uncertainty("stderr_")[0]
        return read_only(self._shaped(deviations[..., :-1]))

    @property
    def noise_variance_(self) -> Floats:
        """Each group's σ². Infinite if it has too few rows to learn it."""
        return read_only(self._shaped(self._uncertainty("noise_variance_")[1]))

    def _summarise(self, level: float, notes: list[str]) -> Summary:
        fits, schema = self._fits, self._schema
        template, width = fits.template, fits.features.width
        has_intercept = fits.has_intercept
        schema = schema.with_features(fits.features)

        def by_target(values: Floats) -> Floats:
            ordered = values[..., [width, *range(width)] if has_intercept else range(width)]
            flat = ordered.transpose(1, 0, 2).reshape(schema.n_targets, -1)
            return flat[0] if schema.is_vector else flat

        uncertainty = shown = None
        if fits.has_covariance:
            deviations, _, dof = fits.uncertainty()
            each_dof = by_target(np.broadcast_to(dof[..., np.newaxis], deviations.shape))
            uncertainty = Uncertainty(
                by_target(deviations),
                each_dof,
                level,
                isinstance(template, _LeastSquaresAttributes),
            )
            is_fitted = ~np.isnan(fits.parameters[:, 0, 0])
            shown = rebased_by_key(
                lambda code: fits.model(code, STRICT) if is_fitted[code] else None,
                len(fits.keys),
                schema,
                has_intercept=has_intercept,
            )
        facts = {"n": self.n_samples_.sum(), "groups": len(fits.keys)}
        faults = [f"Groups with {status}: {which}" for status, which in fits.faults().items()]
        return Summary(
            f"{type(template).__name__} by {', '.join(fits.keys.names)}",
            schema,
            names_by_key(fits.keys.labels(), fits.features, has_intercept=has_intercept),
            by_target(fits.parameters),
            [facts | {"ok": int((fits.status == 0).sum())}] * schema.n_targets,
            uncertainty=uncertainty,
            shown=shown,
            notes=[*family_notes(self._result), *faults, *notes],
        )

    def _result_state(self, result: Fit) -> object:
        return result.estimate.state() | {"family": result.family and result.family.state()}

    def _restore_result(self, state: Any, schema: Schema) -> Fit:
        is_separate, saved = "fits" in state, state.get("family")
        fits = (
            SeparateFits.from_state(state, schema) if is_separate else GroupFits.from_state(state)
        )
        fit = fits.as_fit()._replace(family=FittedFamily.from_state(saved) if saved else None)
        require_intact(fits.schema == schema, "the list of columns")
        require_intact(is_separate != fit.is_gaussian, "the family")
        return fit
