"""Bayesian linear regression, row by row."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, flag, integer
from bayeslin._base.errors import not_fitted
from bayeslin._columns.rules import Levels, table_rules
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, Schema, added_weightless
from bayeslin._columns.times import read_time
from bayeslin._models.online.formulas import stream_plan
from bayeslin._models.online.reading import (
    Fed,
    encoder_of,
    label,
    read_delay,
    read_feed,
    scalar,
)
from bayeslin._models.online.rows import LoneRow
from bayeslin._models.online.settings import AUTO, MAX_FEATURES, Duration, Settings
from bayeslin._persist.state import State, Stored, added, in_turn, require_intact
from bayeslin._results.contrasts import Contrast, Weights
from bayeslin._results.forecast import Forecast
from bayeslin._results.formula import Formula
from bayeslin._results.intervals import interval
from bayeslin._results.moments import column_names
from bayeslin._results.posterior import Posterior, as_posterior
from bayeslin._results.summary import Summary, Uncertainty
from bayeslin._results.trace import Trace
from bayeslin._results.weights import warn_of_weights, weights_problem

Result = TypeVar("Result")
_AT_ONCE = 0
_NEW_OPTIONS = added(
    "options",
    clock_half_life=0.0,
    clock_window=0.0,
    missing="raise",
    grow=False,
    unseen="raise",
    levels=[],
    max_levels=MAX_LEVELS,
    max_features=MAX_FEATURES,
)


class OnlineRegression(Stored):
    """Exact Bayesian linear regression on a stream, at O(d²) a row, for one target.

    With no arguments it learns the noise, under a prior too weak to matter in any units.

    Parameters
    ----------
    n_features : int, optional
        The number of features. By default, taken from the first row.
    formula : str or Formula, optional
        Makes the features from named columns. No term may need to learn from the rows first.
    prior_precision : float, or array of shape (d,) or (d, d), optional
        Λ₀, the inverse of the prior covariance of the coefficients. It needs ``noise_variance``.
    noise_variance : float, optional
        σ². By default it is learned, and intervals are Student-t.
    prior_mean : float, or array of shape (d,), optional
        m₀, the prior mean of the coefficients; zero by default.
    alpha : float, or array of shape (d,), optional
        The prior as a ridge penalty, Λ₀σ², in place of ``prior_precision``.
    fit_intercept : bool
        Whether the model has an intercept. It is never penalised.
    intercept_prior : (mean, variance), optional
        A Gaussian prior for the intercept, which is otherwise flat. It needs ``noise_variance``.
    half_life : float, timedelta or "auto", optional
        Discount each row by 0.5 ** (age / half_life). The prior does not fade. A number counts
        rows, whatever their weights. "auto" averages several, by how well they have forecast.
    window : int or timedelta, optional
        Keep exactly the last ``window`` rows, or those of the last so long.
    drift : float, array of shape (d + 1,), or "auto", optional
        The variance of the step that each of [b, w] takes in a day, if rows come with times, and
        otherwise before each row: the Kalman filter. Unless "auto", it needs ``noise_variance``.
    method : "cholesky" or "sherman-morrison"
        The first stays exact on hard data. The second is faster, forgets only by a half-life in
        rows, and warns when it has lost accuracy.
    missing : "raise" or "skip"
        "skip" learns nothing from a row with a gap. If the gap is in x, its forecast is NaN.
    grow : bool
        A new name or level becomes a feature that was zero until now. A name left out is zero.
    unseen : "raise" or "average"
        "average" forecasts a new level as a typical one, and learns nothing from its row.
    levels : dict, optional
        Maps a column to all of its levels, in order, so that they need not be in the first rows.
    max_levels, max_features : int
        A categorical with more levels is refused, and so is growth to more features.

    Attributes
    ----------
    coef_, intercept_, noise_variance_, posterior_, n_samples_, half_life_, drift_

    Examples
    --------
    >>> online = bl.OnlineRegression()
    >>> for x in range(5):
    ...     mean, std = online.update([x], 1 + 2 * x)
    >>> round(mean, 6), online.coef_.round(6)
    (9.0, array([2.]))
    """

    _settings: Settings
    _stream: _core.Stream | None  # made once the number of features is known
    _has_formula: bool
    _direct: _core.Stream | None  # the same, if it can be given a row as that comes
    _feature_set: FeatureSet | None  # None until the first rows say what their columns are
    _encoder: _core.RecordEncoder | None  # of those
    _progress: State | None = None  # how far `bayeslin stream` has read, if this is its checkpoint
    _migrations = {2: in_turn(added_weightless("encoding"), _NEW_OPTIONS, added(progress=None))}  # noqa: RUF012

    def __init__(
        self,
        n_features: int | None = None,
        *,
        formula: str | Formula | None = None,
        prior_precision: ArrayLike | None = None,
        noise_variance: float | None = None,
        prior_mean: ArrayLike | None = None,
        alpha: ArrayLike | None = None,
        fit_intercept: bool = True,
        intercept_prior: tuple[float, float] | None = None,
        half_life: float | Duration | str | None = None,
        window: int | Duration | None = None,
        drift: ArrayLike | str | None = None,
        method: str = "cholesky",
        missing: str = "raise",
        grow: bool = False,
        unseen: str = "raise",
        levels: Levels | None = None,
        max_levels: int = MAX_LEVELS,
        max_features: int = MAX_FEATURES,
    ) -> None:
        plan = None if formula is None else stream_plan(formula)
        if plan and n_features is not None:
            raise ValueError("a formula makes the features, so n_features does not apply")
        if plan and plan.has_intercept and not fit_intercept:
            raise ValueError("the formula has an intercept, so it needs fit_intercept=True")
        settings = Settings(
            formula=plan and plan.parsed.text,
            prior_precision=prior_precision,
            noise_variance=noise_variance,
            prior_mean=prior_mean,
            alpha=alpha,
            fit_intercept=plan.has_intercept if plan else fit_intercept,
            intercept_prior=intercept_prior,
            half_life=half_life,
            window=window,
            drift=drift,
            method=method,
            missing=missing,
            grow=grow,
            unseen=unseen,
            levels=levels,
            max_levels=max_levels,
            max_features=max_features,
        )
        if plan and plan.given:
            features = plan.given.with_columns(
                own._replace(drops_first=False) for own in plan.given.columns
            )
            settings = settings.ordered_by(features)
            self._become(settings, settings.new_stream(features.width, keeps_rows=True), features)
            return
        if n_features is None:
            n_features = next(iter(settings.sizes()), None)
        elif settings.grows:
            raise ValueError("grow takes the features from the rows, so n_features does not apply")
        least = 0 if settings.drifts else 1
        size = 1 if n_features is None else integer(n_features, "n_features", least=least)
        size = 0 if plan and not plan.inputs and not plan.takes_rest else size
        stream = settings.new_stream(size, keeps_rows=True)  # which checks the rest
        self._become(settings, None if n_features is None else stream, None)

    def _become(
        self, settings: Settings, stream: _core.Stream | None, features: FeatureSet | None
    ) -> None:
        encoder = encoder_of(features, settings)
        self._has_formula = bool(settings.formula or (features and features.design))
        self._direct = None if self._has_formula else stream
        vars(self).update(
            _settings=settings, _stream=stream, _feature_set=features, _encoder=encoder
        )

    @classmethod
    def _of(
        cls, settings: Settings, stream: _core.Stream | None, features: FeatureSet | None
    ) -> "OnlineRegression":
        online = cls.__new__(cls)
        online._become(settings, stream, features)
        return online

    @classmethod
    def from_posterior(
        cls,
        p: Posterior,
        half_life: float | Duration | str | None = None,
        method: str = "cholesky",
        *,
        drift: ArrayLike | str | None = None,
        missing: str = "raise",
        grow: bool = False,
        unseen: str | None = None,
    ) -> "OnlineRegression":
        """Carry on from a posterior: fit the history in one pass, then go live.

        The rows behind it fade like any others. Its prior stays, as a ridge penalty, and learned
        noise goes on learning, unless ``drift`` is stated. ``unseen`` is by default the model's.

        Parameters
        ----------
        p : Posterior
            A fitted model's ``posterior_``.
        half_life, method, drift, missing, grow, unseen
            As in `OnlineRegression`.
        """
        part, features = as_posterior(p, "p")._only_part("OnlineRegression"), p._schema.features
        if grow and features.design:
            raise ValueError("p has a formula, which fixes the features, so grow does not apply")
        is_known = not part.learns_noise or not isinstance(drift, str | None)
        if is_known and part.dof <= 0:
            raise ValueError("drift needs the noise variance, which p has too few rows to know")
        online = cls(
            noise_variance=part.noise_variance if is_known else None,
            fit_intercept=part.has_intercept,
            half_life=half_life,
            drift=drift,
            method=method,
            missing=missing,
            grow=grow,
            unseen=unseen or ("raise" if grow else p._rules.unseen),
        )
        settings = online._settings.ordered_by(features)
        online._become(
            settings, p._stream(settings.options(), settings.drift(features.width)), features
        )
        return online

    def _ready_for(
        self, features: FeatureSet, firsts: list[int] | None = None, *, keeps_rows: bool
    ) -> tuple[Settings, _core.Stream, _core.Growth | None]:
        """The settings, the stream, and how it must grow to have these features.

        A prior with labels takes the order of the first columns.
        """
        settings, stream = self._settings, self._stream
        if not stream or (settings.is_labelled and not self._known_features()):
            if firsts:  # it starts with what the first row names
                start = min(firsts)
                firsts = [-1 if row == start else row for row in firsts]
            settings = settings.ordered_by(features)
            stream = settings.new_stream(
                firsts.count(-1) if firsts else features.width, keeps_rows=keeps_rows
            )
        grows = firsts and max(firsts) >= 0
        return (
            settings,
            stream,
            _core.Growth(firsts, settings.beliefs(features.width)) if firsts and grows else None,
        )

    def _feed(
        self,
        features: FeatureSet,
        firsts: list[int] | None,
        feed: Callable[[_core.Stream, _core.Growth | None], Result],
    ) -> Result:
        """Feed rows. The first that are accepted fix the columns."""
        settings, stream, growth = self._ready_for(features, firsts, keeps_rows=True)
        n_rows = stream.rows()
        # An interrupt, or a warning turned into an error, may come after the rows are in.
        try:
            return feed(stream, growth)
        finally:
            if stream.rows() > n_rows and stream.features() == features.width:
                self._become(settings, stream, features)

    def _known_features(self) -> FeatureSet | None:
        # Rows that came as plain arrays leave no feature set behind.
        if self._feature_set is None and self._stream is not None and self._stream.rows() > 0:
            return FeatureSet(self._stream.features())
        return self._feature_set

    def update(
        self,
        x: ArrayLike | Mapping[str, Any],
        y: float | None,
        weight: float = 1.0,
        *,
        time: Any = None,
        noise_scale: float | None = None,
        delay: int | Duration = _AT_ONCE,
    ) -> tuple[float, float]:
        """Learn from one row, and return the (mean, std) that was forecast before seeing y.

        Parameters
        ----------
        x : array of shape (d,), or a mapping from column names to values
            A float64 array is the fastest, and a plain dict is close.
        y : float
            The row's target.
        weight : float
            A frequency: weight 3 is the row three times.
        time : datetime, optional
            When the row came. A half-life or a window that is a duration needs it.
        noise_scale : float, optional
            The row's noise is this many times σ.
        delay
            As in `OnlineRegression.run`.

        Notes
        -----
        Where the rows so far cannot bound the forecast, its std is infinite and its mean finite.
        """
        stream = self._direct
        is_plain = time is None and noise_scale is None and delay is _AT_ONCE
        if (
            is_plain
            and stream is not None
            and (found := stream.update(x, y, weight, self._encoder))
        ):
            return found
        return self._update(x, y, weight, time, noise_scale, delay)

    def _update(
        self, x: Any, y: object, weight: object, time: Any, noise_scale: Any, delay: object
    ) -> tuple[float, float]:
        stream, scale = (
            self._direct,
            None if noise_scale is None else scalar(noise_scale, "noise_scale"),
        )
        extras: Any = scale, None if time is None else read_time(time), read_delay(delay)
        numbers = label(y, self._settings), scalar(weight, "weight")
        if stream is not None and (
            found := stream.update_with(x, *numbers, self._encoder, *extras)
        ):
            return found
        with self._changing():
            row = LoneRow(x, self._known_features(), self._settings, *numbers)
            if row.values is None:
                fed = row.feed(*numbers, time, noise_scale, delay)
                trace = self._run(fed, None, with_coefs=False, smooths=False)
                return float(trace.mean[0]), float(trace.std[0])
            found = self._feed(
                row.features,
                None,
                lambda own, _: own.update_with(row.values, *numbers, None, *extras),
            )
        assert found
        return found

    def run(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        coefs: bool = False,
        time: Any = None,
        noise_scale: ArrayLike | str | None = None,
        delay: int | Duration = 0,
        smooth: bool = False,
    ) -> Trace:
        """Do what `update` does for each row in turn, in one compiled loop.

        Parameters
        ----------
        X : array or frame of shape (n, d), or list of dicts
            The rows, in the order in which they came.
        y : array of shape (n,)
            The target. With a formula it is the left side, and by default is worked out from X.
        sample_weight
            As in `BayesianRegression.fit`.
        coefs : bool
            Also record the estimates after each row, and their standard deviations.
        time : array of n datetimes, or the name of a column of X
            They may repeat, but not run backwards. One with no time zone is in UTC.
        noise_scale : array of shape (n,), or the name of a column of X
            A row's noise has the variance σ² times its square.
        delay : int or timedelta
            The rows, or the time, that pass before a label is known. The stream holds each label
            back until then, also from one call to the next.
        smooth : bool
            With ``drift``: record the estimates at each row given all the rows, later ones too.
            The forecasts are not affected.
        """
        smooths = flag(smooth, "smooth")
        if smooths and not self._settings.drifts:
            raise ValueError(
                "smooth needs drift: other streams have no model of how the coefficients move"
            )
        with_coefs = flag(coefs, "coefs") or smooths
        with self._changing():
            known, settings = self._known_features(), self._settings
            fed = read_feed(
                X,
                y,
                sample_weight,
                known,
                settings,
                time=time,
                noise_scale=noise_scale,
                delay=delay,
            )
            trace = self._run(fed, y, with_coefs=with_coefs, smooths=smooths)
            if (
                fed.weight
                and len(trace.mean)
                and not known
                and not settings.values["noise_variance"]
            ):
                total = float(fed.weight.to_array().sum())
                warn_of_weights(
                    weights_problem(total, len(trace.mean), fed.x.features.width, fed.weight)
                )
        return trace

    def _run(self, fed: Fed, y: object, *, with_coefs: bool, smooths: bool) -> Trace:
        features = fed.x.features
        if not self._known_features() and (fed.x.is_undecided or not fed.x.rows.rows):
            return fed.trace(None, y, with_coefs=with_coefs)

        def feed(stream: _core.Stream, growth: _core.Growth | None) -> tuple[Floats, Floats]:
            if growth or smooths:
                return stream.run_in_stages(fed.feed, with_coefs, smooths, growth)
            return stream.run(fed.feed, with_coefs)

        return fed.trace(self._feed(features, fed.x.firsts, feed), y, with_coefs=with_coefs)

    def _forecast(
        self, X: Any, with_std: bool, include_noise: bool, time: Any, noise_scale: Any
    ) -> tuple[Floats, Floats, Any]:
        with_noise = flag(include_noise, "include_noise") and with_std
        with self._lock:
            known = self._known_features()
            fed = read_feed(
                X,
                None,
                None,
                known,
                self._settings,
                learns=False,
                time=time,
                noise_scale=noise_scale,
            )
            if fed.x.is_undecided:
                return fed.forecasts(np.full((3, fed.x.rows.rows), np.nan))
            _, stream, growth = self._ready_for(fed.x.features, fed.x.firsts, keeps_rows=False)
            stream = stream.widened(growth) if growth else stream
            if not fed.is_plain:
                return fed.forecasts(stream.predict_feed(fed.feed, with_noise)[0])
            arrays = stream.predict(fed.x.rows, with_std, with_noise)
        return fed.forecasts(arrays) if with_std else arrays

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        include_noise: bool = True,
        *,
        time: Any = None,
        noise_scale: ArrayLike | str | None = None,
    ) -> Any:
        """Return each row's mean, or (mean, std), without learning.

        Each row is forecast as if it came next: at its ``time``, or else at that of the last row.

        Parameters
        ----------
        X, return_std, include_noise, noise_scale
            As in `Posterior.predict`.
        time : array of n datetimes, or the name of a column of X, optional
            When each row is to be forecast. By default, at the time of the last row learned.
        """
        mean, std, _ = self._forecast(
            X, flag(return_std, "return_std"), include_noise, time, noise_scale
        )
        return (mean, std) if return_std else mean

    def predict_interval(
        self,
        X: Any,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        time: Any = None,
        noise_scale: ArrayLike | str | None = None,
    ) -> tuple[Floats, Floats]:
        """Return (lower, upper) for each row, without learning.

        Parameters
        ----------
        X, level, include_noise, noise_scale
            As in `Posterior.predict_interval`.
        time
            As in `OnlineRegression.predict`.
        """
        return interval(*self._forecast(X, True, include_noise, time, noise_scale), level)

    def forecast(
        self,
        X: Any,
        level: float = 0.9,
        include_noise: bool = True,
        *,
        time: Any = None,
        noise_scale: ArrayLike | str | None = None,
    ) -> Forecast:
        """Return each row's mean, std and interval, without learning.

        Parameters
        ----------
        X, level, include_noise, noise_scale
            As in `Posterior.predict_interval`.
        time
            As in `OnlineRegression.predict`.
        """
        mean, std, dof = self._forecast(X, True, include_noise, time, noise_scale)
        return Forecast(mean, std, *interval(mean, std, dof, level), level)

    def contrast(self, weights: Weights, level: float = 0.9) -> Contrast:
        """Return a weighted sum of the parameters, with its interval.

        Parameters
        ----------
        weights, level
            As in `Posterior.contrast`.
        """
        return self.posterior_.contrast(weights, level)

    def summary(self, level: float = 0.9) -> Summary:
        """Return a table of the coefficients as they are now, with intervals at ``level``.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
        with self._lock:
            stream, title = self._started, "Online regression"
            facts = {"n": stream.weight(), "noise std": stream.noise_variance() ** 0.5}
            if self._settings.values["half_life"] == AUTO:
                facts["half-life"] = stream.half_life()
            notes = [f"With {', '.join(shown)}"] if (shown := self._settings.shown()) else []
            if stream.features():
                return self.posterior_._summary(title, level, [facts], notes=notes)
            coef, std = stream.estimates().T
            uncertainty = Uncertainty(std, stream.dof(), level)
        return Summary(
            title,
            Schema(self._columns),
            ["intercept"],
            coef,
            [facts],
            uncertainty=uncertainty,
            notes=notes,
        )

    @property
    def _started(self) -> _core.Stream:
        if self._stream is None:
            raise not_fitted("this stream has had no rows, and was not given n_features")
        return self._stream

    @property
    def _columns(self) -> FeatureSet:
        return self._feature_set or FeatureSet(self._started.features())

    @property
    def coef_(self) -> Floats:
        """The coefficients as they are now, of shape (d,)."""
        return self._started.coef()

    @property
    def intercept_(self) -> float:
        """Zero without an intercept."""
        return self._started.intercept()

    @property
    def noise_variance_(self) -> float:
        """σ². Infinite while there are too few rows to learn it."""
        return self._started.noise_variance()

    @property
    def n_samples_(self) -> float:
        """The weight of the rows in effect, after any forgetting."""
        return self._stream.weight() if self._stream else 0.0

    @property
    def posterior_(self) -> Posterior:
        """A snapshot, which later rows do not change."""
        with self._lock:
            part, stream_prior = self._started.posterior()
            posterior = Posterior._of([part], Schema(self._columns), stream_prior)
        missing = "drop" if self._settings.skips else "raise"
        return posterior._under(table_rules(self._settings.rules.unseen, missing))

    @property
    def half_life_(self) -> float:
        """With ``half_life="auto"``, the one in favour now, in rows. It is infinite for none."""
        if self._settings.values["half_life"] != AUTO:
            raise AttributeError('half_life_ needs half_life="auto"')
        return self._started.half_life()

    @property
    def drift_(self) -> Floats:
        """With ``drift``, the variance of the step of each of [b, w]: as stated, or as learned."""
        if not self._settings.drifts:
            raise AttributeError("drift_ needs drift")
        return self._started.drift()

    @property
    def formula_(self) -> Formula:
        """The formula, if there is one, from the first rows on."""
        return Formula._of(self._feature_set or FeatureSet(0))

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X, before any encoding."""
        return self._columns.n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns of X, if they had names."""
        return column_names(self._columns)

    @property
    def coef_names_(self) -> NDArray[np.object_]:
        """The name of each coefficient: a column's, or ``column=level`` for an indicator."""
        return np.array(self._columns.coef_names, dtype=object)

    def __repr__(self) -> str:
        method = self._settings.values["method"]
        shown = [*self._settings.shown(), f"method={method!r}", f"n_samples={self.n_samples_:g}"]
        return f"<OnlineRegression {', '.join(shown)}>"

    def _holds_rows(self) -> bool:
        return self._stream is not None and self._stream.holds_rows()

    def _state(self) -> State:
        features = self._feature_set
        return {
            "options": self._settings.values,
            "stream": self._stream and self._stream.state(),
            "encoding": features.state() if features and features.width else None,
            "progress": self._progress,
        }

    def _restore(self, state: State) -> None:
        stream = None if state["stream"] is None else _core.Stream.from_state(state["stream"])
        settings = Settings.from_state(state["options"])
        # The options are checked by making a stream, which must be no larger than the saved one.
        size = stream.features() if stream else 1
        require_intact(set(settings.sizes()) <= {stream and size}, "the stream's prior")
        settings.new_stream(size, keeps_rows=False)
        require_intact(not stream or stream.is_like(settings.options()), "the stream's options")
        features = None if state["encoding"] is None else FeatureSet.from_state(state["encoding"])
        require_intact(not features or (stream and size == features.width), "the stream")
        self._become(settings, stream, features)
        self._progress = state["progress"]
