"""Least mean squares."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, flag, integer, number
from bayeslin._base.messages import Message, Option
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.inputs import read_chunk, require_features
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet
from bayeslin._estimators.fitted import Fitted
from bayeslin._estimators.point import _PointEstimator, point_fit
from bayeslin._persist.state import require_intact
from bayeslin._results.fit import Fit
from bayeslin._scan.batches import RunningSample, WholeBatches
from bayeslin._scan.source import MemorySource, Source
from bayeslin._scan.statistics import Each

Self = TypeVar("Self", bound="LMS")
_NO_WEIGHT = "there is nothing to fit: sample_weight is zero for all rows"
_FEWEST_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 10, 100, 5000


class _Scales(NamedTuple):
    """What standardising needs to know of the rows so far, with the features that it describes."""

    core: _core.LmsScales
    features: FeatureSet

    @classmethod
    def of(cls, chunk: Chunk) -> "_Scales":
        return cls(_core.LmsScales.of_rows(chunk.data), chunk.schema.features)

    def with_features(self, features: FeatureSet) -> _core.LmsScales:
        if (sources := features.sources_in(self.features)) is None:
            return self.core
        table, width = self.core.table, self.features.width
        of_features = np.column_stack([table[:, :width], np.zeros(len(table))])[:, sources]
        return _core.LmsScales(np.column_stack([of_features, table[:, width:]]))

    def reweighted(self, weighting: object) -> "_Scales":
        """Return these scales, which the size of the weights does not change."""
        return self

    def merged(self, other: "_Scales") -> "_Scales":
        features = self.features.joined(other.features)
        return _Scales(self.with_features(features) + other.with_features(features), features)


class LMS(_PointEstimator):
    """The least-mean-squares rule, w += η Σ (y - xᵀw) x, summed over each mini-batch.

    It needs O(d) memory, and O(non-zeros) time for a sparse row. Rows are taken in the order given,
    and a row's weight multiplies its term. ``fit`` starts afresh.

    With no stated rate, the rule runs on features that it has centred and scaled, and ``coef_`` is
    in the units of X. A stated rate applies the rule to X as it is.

    Parameters
    ----------
    learning_rate : float, optional
        η. By default, a quarter of the inverse of the largest Σ‖x‖² of any batch so far, for x
        standardised. A rate that diverges is an error that suggests a stable one.
    batch_size : int
        A batch does not span calls or epochs, so the last of each may be short.
    n_epochs : int, optional
        Passes over the rows in ``fit`` and ``fit_source``. By default 10, or with no stated rate,
        up to 100 if the rows are few. ``partial_fit`` makes one.
    normalized : bool
        Divide each row's term by its ‖x‖².
    fit_intercept : bool
        The intercept is the coefficient of a feature that is always 1, and counts in ‖x‖².
    unseen, missing, levels, max_levels
        As in `BayesianRegression`.

    Attributes
    ----------
    coef_, intercept_, learning_rate_

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> bl.LMS().fit(X, X @ [1.0, -2.0]).coef_.round(3)
    array([ 1., -2.])
    """

    _title = "LMS"
    _sparse_form = "csr"
    _detail_names = ("learning_rate", "largest_target", "largest_energy")

    def __init__(
        self,
        learning_rate: float | None = None,
        *,
        batch_size: int = 1,
        n_epochs: int | None = None,
        normalized: bool = False,
        fit_intercept: bool = True,
        unseen: str = "raise",
        missing: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
    ) -> None:
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_epochs = n_epochs
        self.normalized = normalized
        self.fit_intercept = fit_intercept
        self._set_rules(unseen, missing, levels, max_levels)

    def _fit_arrays(self, source: MemorySource) -> Fitted:
        chunk, options = source.chunk, self._options(self._epochs(source.chunk.n_rows))
        if chunk.weight and not chunk.weight.to_array().any():
            raise ValueError(_NO_WEIGHT)
        fitted = self._trained(None, chunk, options)
        self._check_progress(fitted, chunk.data, chunk.n_rows)
        return fitted

    def partial_fit(
        self: Self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over these rows, from the present coefficients.

        Parameters
        ----------
        X, y, sample_weight
            As in `BayesianRegression.fit`.
        """
        with self._changing():
            known = self._fitted.schema if self._fitted else None
            owner, rules = type(self).__name__, self._rules
            chunk = read_chunk(X, y, sample_weight, known, sparse="csr", owner=owner, rules=rules)
            if known or require_features(chunk).n_rows > 0:
                fitted = self._trained(self._fitted, chunk, self._options(1))
                self._keep(fitted, fitted.n_dropped + chunk.n_dropped)
        return self

    def _fit_rows(self, rows: Source) -> Fitted:
        epochs, options = self._epochs(_FEWEST_STEPS), self._options(1)
        if epochs > 1:
            rows.require_repeat(f"LMS makes n_epochs={epochs} passes")
        is_measured = self.learning_rate is None and rows.can_repeat
        scales = rows.reduce(Each(_Scales.of)) if is_measured else None
        epochs = self._epochs(rows.n_seen - rows.n_dropped) if is_measured else epochs
        fitted: Fitted | None = None
        has_weight, n_rows, sample = False, 0, RunningSample(_core.lms_sample)

        def train(chunk: Chunk) -> None:
            nonlocal fitted, has_weight
            fitted = self._trained(fitted, chunk, options, scales, are_new=not n_rows)
            has_weight = has_weight or not chunk.weight or bool(chunk.weight.to_array().any())
            if not n_rows:  # which the first epoch counts
                sample.add(chunk)

        for _ in range(epochs):
            batches = WholeBatches(int(self.batch_size), train)
            rows.ordered(batches.add)
            batches.finish()
            n_rows = sample.n_seen
        if not has_weight:
            raise ValueError(_NO_WEIGHT)
        assert fitted
        self._check_progress(fitted, sample.data, n_rows)
        return fitted

    def _epochs(self, n_rows: int) -> int:
        if self.n_epochs is not None:
            return integer(self.n_epochs, "n_epochs", least=1)
        if self.learning_rate is not None:
            return _FEWEST_EPOCHS
        return min(max(_FEWEST_STEPS // n_rows, _FEWEST_EPOCHS), _MOST_EPOCHS)

    def _options(self, epochs: int) -> _core.LmsOptions:
        rate = self.learning_rate
        return _core.LmsOptions(
            None if rate is None else number(rate, "learning_rate", above=0),
            integer(self.batch_size, "batch_size", least=1),
            epochs,
            flag(self.normalized, "normalized"),
            flag(self.fit_intercept, "fit_intercept"),
        )

    def _trained(
        self,
        before: Fitted | None,
        chunk: Chunk,
        options: _core.LmsOptions,
        scales: _Scales | None = None,
        *,
        are_new: bool = True,
    ) -> Fitted:
        """Train on a chunk. If the `scales` of all the rows are not given, it adds to the last."""
        schema, data = chunk.schema, chunk.data
        targets, profile = schema.n_targets, None
        earlier = _scales_of(before.result) if before and before.result else None
        # A model that began on the features as they are goes on that way.
        if self.learning_rate is None and not scales and (earlier or not before):
            scales = earlier.merged(_Scales.of(chunk)) if earlier else _Scales.of(chunk)
        standard = scales.with_features(schema.features) if scales else None
        if before and before.result:
            coef, profile = np.asarray(before.result.estimate.coef()), before.result.profile()
            # A new level was zero in every row so far, so its coefficient has not moved.
            if (sources := schema.features.sources_in(before.schema.features)) is not None:
                coef = np.column_stack([coef, np.zeros(targets)])[:, sources]
                if profile:
                    mean, deviation = (
                        np.append(old, 0)[sources] for old in (profile.mean, profile.deviation)
                    )
                    profile = _core.Profile(profile.weight, mean, deviation)
            state = _state_of(before.result, coef, keeps_energy=bool(scales) == bool(earlier))
        else:
            zeros = np.zeros(targets)
            level = standard.target_means(targets) if standard and self.fit_intercept else zeros
            state = _core.Lms(np.zeros((schema.features.width, targets)), level, zeros, 0.0)
        state = state.trained(data, options, standard)
        details = {
            "learning_rate": np.full(targets, float(self.learning_rate or state.default_rate)),
            "largest_target": state.largest_target,
            "largest_energy": np.full(targets, state.largest_energy),
        }
        if standard:
            details["scales"] = np.broadcast_to(standard.table, (targets, *standard.table.shape))
        # A profile costs a pass, and is needed only for the shares of a categorical's levels.
        if are_new and schema.features.indicators and (profile or not before):
            added = _core.Profile.of_rows(data)
            profile = profile + added if profile else added
        fit = point_fit(
            schema,
            state.coef.T,
            state.intercept,
            has_intercept=self.fit_intercept,
            profile=profile,
            **details,
        )
        return Fitted(schema, None, fit, None, before.n_dropped if before else 0)

    def _check_progress(self, fitted: Fitted, data: _core.Data, n_rows: int) -> None:
        """Refuse a fit at the default rate if more training would explain much more of y."""
        assert fitted.result
        if not (scales := _scales_of(fitted.result)):
            return
        state = _state_of(fitted.result, np.asarray(fitted.result.estimate.coef()))
        slowest = state.shortfall(data, n_rows, self._options(self._epochs(n_rows)), scales.core)
        if slowest is None:
            return
        features = fitted.schema.features
        if slowest == features.width:
            name = "the intercept"
        else:
            name = repr(features.labels[slowest] if features.columns else f"x{slowest}")
        raise ValueError(
            Message(
                f"LMS has stopped far short of the least-squares fit: it is still learning {name}. "
                "Raise ",
                Option("n_epochs"),
                ", or use LeastSquares",
            )
        )

    @property
    def learning_rate_(self) -> Any:
        """The rate of the last step."""
        return self._detail("learning_rate")


def _scales_of(fit: Fit) -> _Scales | None:
    if "scales" not in fit.details:
        return None
    table = fit.details["scales"][0]
    require_intact(table.ndim == 2 and table.dtype.kind == "f", "the scales")
    require_intact(
        table.shape[1] == fit.schema.features.width + fit.schema.n_targets + 1, "the scales"
    )
    return _Scales(_core.LmsScales(table), fit.schema.features)


def _state_of(fit: Fit, coef: Floats, *, keeps_energy: bool = True) -> _core.Lms:
    """The energy of standardised rows says nothing of the rows as they are."""
    intercept, details = np.asarray(fit.estimate.intercept()), fit.details
    energy = details["largest_energy"][0] if keeps_energy else 0.0
    return _core.Lms(coef.T, intercept, details["largest_target"], energy)
