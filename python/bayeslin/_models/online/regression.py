"""Bayesian linear regression, row by row."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._base.arguments import Floats, integer
from bayeslin._base.messages import Message, Option
from bayeslin._columns.chunks import array_rows
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import DENSE_LEVELS, Schema
from bayeslin._columns.weights import require_counts
from bayeslin._models.online.base import _OnlineModel
from bayeslin._models.online.encoding import Encoded, encode_one
from bayeslin._models.online.formulas import stream_plan
from bayeslin._models.online.rows import OneRow, StreamRows, first_forecast, read_one
from bayeslin._models.online.settings import AUTO, MAX_FEATURES, Duration, Settings
from bayeslin._models.online.state import StreamState
from bayeslin._persist.state import State
from bayeslin._results.fit import FORGETS, Fit
from bayeslin._results.formula import Formula
from bayeslin._results.posterior import Posterior, as_posterior, line_posterior, posterior_of
from bayeslin._results.questions import Parameters, fit_of
from bayeslin._results.report import summarise
from bayeslin._results.responses import stream_family
from bayeslin._results.summary import Summary, Uncertainty
from bayeslin._results.trace import Trace
from bayeslin._results.updating import only_posterior, start_stream

_AT_ONCE = 0


class OnlineRegression(_OnlineModel, Parameters):
    """Bayesian regression on a stream, at O(d²) a row, for one target.

    With no arguments it learns the noise, under a prior too weak to matter in any units.

    Parameters
    ----------
    n_features : int, optional
        The number of features. By default, taken from the first row.
    formula : str or Formula, optional
        Makes the features from named columns. No term may need to learn from the rows first.
    family : "gaussian", "binomial", "poisson" or "gamma"
        The kind of outcome. The last three match each row's moments, under a mild default prior.
    link : str, optional
        A binomial's may be "probit" or "cloglog", in place of "logit".
    prior_precision : float, or array of shape (d,) or (d, d), optional
        Λ₀, the inverse of the prior covariance of the coefficients. A Gaussian stream needs
        ``noise_variance`` beside it.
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
    missing : "raise", "skip" or "drop"
        The last two both learn nothing from a row with a gap. If it is in x, the forecast is NaN.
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
    coef_, intercept_, noise_variance_, dispersion_, posterior_, n_samples_, half_life_, drift_

    Examples
    --------
    >>> online = bl.OnlineRegression()
    >>> for x in range(5):
    ...     mean, std = online.update([x], 1 + 2 * x)
    >>> round(mean, 6), online.coef_.round(6)
    (9.0, array([2.]))
    """

    def __init__(
        self,
        n_features: int | None = None,
        *,
        formula: str | Formula | None = None,
        family: str = "gaussian",
        link: str | None = None,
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
        max_levels: int = DENSE_LEVELS,
        max_features: int = MAX_FEATURES,
    ) -> None:
        plan = None if formula is None else stream_plan(formula)
        if plan and n_features is not None:
            raise ValueError("a formula makes the features, so n_features does not apply")
        if plan and plan.has_intercept and not fit_intercept:
            raise ValueError("the formula has an intercept, so it needs fit_intercept=True")
        settings = Settings(
            formula=plan and plan.parsed.text,
            family=family,
            link=link,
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
        if settings.family and settings.drifts and prior_precision is None and alpha is None:
            raise ValueError(
                Message(
                    Option("drift"),
                    " under a family needs ",
                    Option("prior_precision"),
                    ", such as 1 for standardised features. Or set ",
                    Option("half_life"),
                    ' to "auto"',
                )
            )
        if settings.family and noise_variance is not None:
            raise ValueError(
                "a family says itself how its rows vary, so it takes no noise_variance"
            )
        if plan and plan.given:
            columns = (column._replace(drops_first=False) for column in plan.given.columns)
            self._current = StreamState(settings, None, None).ready_for(
                plan.given.with_columns(columns)
            )[0]
            return
        if n_features is None:
            n_features = next(iter(settings.sizes()), None)
        elif settings.grows:
            raise ValueError("grow takes the features from the rows, so n_features does not apply")
        least = 0 if settings.drifts else 1
        size = 1 if n_features is None else integer(n_features, "n_features", least=least)
        size = 0 if plan and not plan.inputs and not plan.takes_rest else size
        stream = settings.new_stream(size, keeps_rows=True)  # which checks the rest
        self._current = StreamState(settings, None if n_features is None else stream, None)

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
        fit = fit_of(as_posterior(p, "p"))
        part, features = (
            only_posterior(fit, "OnlineRegression", takes_family=True),
            fit.schema.features,
        )
        if grow and features.design:
            raise ValueError("p has a formula, which fixes the features, so grow does not apply")
        if grow and features.preparation.fills is not None:
            raise ValueError("p imputes gaps, which fixes the features, so grow does not apply")
        if grow and drift is not None and not fit.is_gaussian:
            raise ValueError(
                "drift under a family needs a prior for each feature, so grow does not apply"
            )
        knows_noise = (
            not part.learns_noise or not fit.is_gaussian or not isinstance(drift, str | None)
        )
        if knows_noise and part.dof <= 0:
            raise ValueError("drift needs the noise variance, which p has too few rows to know")
        settings = Settings(
            noise_variance=part.noise_variance if knows_noise else None,
            family=fit.likelihood.name,
            link=fit.likelihood.link,
            fit_intercept=part.has_intercept,
            half_life=half_life,
            drift=drift,
            method=method,
            missing=missing,
            grow=grow,
            unseen=unseen or ("raise" if grow else fit.rules.unseen),
        ).ordered_by(features)
        stream = start_stream(fit, settings.options(), settings.drift(features.width))
        return stream_of(StreamState(settings, stream, features), cls)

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
        current = self._current
        if (
            time is None
            and noise_scale is None
            and delay is _AT_ONCE
            and (stream := current.direct) is not None
            and (found := stream.update(x, y, weight, current.encoder))
        ):
            return found
        return self._update(x, read_one(current, y, weight, time, noise_scale, delay))

    def _update(self, x: Any, row: OneRow) -> tuple[float, float]:
        current = self._current
        if current.direct is not None and (
            found := current.direct.update_with(x, *row, current.encoder)
        ):
            return found
        with self._changing():
            encoded = encode_one(x, self._current, row.y, row.weight)
            if not encoded.is_plain:
                return first_forecast(self._learn(row.rows(encoded)))
            vector = encoded.rows.to_array()[0]
            return self._feed(encoded, lambda stream, _: stream.update_with(vector, *row, None))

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
        roles = {"weight": sample_weight, "time": time, "noise_scale": noise_scale}
        return self._run(X, y, roles, delay=delay, coefs=coefs, smooth=smooth)

    def _groups_in(self, X: Any, groups: object) -> None:
        if groups is not None:
            raise TypeError("OnlineRegression takes no groups. Use OnlinePerGroup")

    def _feed(self, x: Encoded, feed: Callable[[_core.Stream, _core.Growth | None], Any]) -> Any:
        """Call `feed` with the core's stream for these rows. The first rows fix the columns."""
        assert x.features
        after, growth = self._current.ready_for(x.features, x.firsts)
        stream = after.started
        n_rows = stream.rows()
        try:
            return feed(stream, growth)
        finally:  # an interrupt, or a warning turned into an error, may come after the rows are in
            if stream.rows() > n_rows and stream.features() == x.features.width:
                self._current = after

    def _learn(self, rows: StreamRows, *, coefs: bool = False, smooth: bool = False) -> Trace:
        if not rows.x.features or not rows.x.rows.rows:
            return rows.trace(None, self._current.settings, with_coefs=coefs)
        before, feed = self._current, rows.feed()
        is_first = not before.known
        if is_first and rows.weights is not None and not before.settings.values["noise_variance"]:
            require_counts(array_rows(rows.weights, "sample_weight"))
        arrays = self._feed(rows.x, lambda stream, growth: stream.run(feed, coefs, smooth, growth))
        return rows.trace(arrays, self._current.settings, with_coefs=coefs)

    def _forecast_rows(self, rows: StreamRows, with_std: bool, with_noise: bool) -> Any:
        assert rows.x.features
        state, growth = self._current.ready_for(rows.x.features, rows.x.firsts, keeps_rows=False)
        stream = state.started.widened(growth) if growth else state.started
        has_roles = rows.times is not None or rows.scales is not None
        if has_roles or state.settings.family or state.settings.skips or rows.x.is_marked:
            return stream.predict_feed(rows.feed(), with_noise)[0]
        return stream.predict(rows.x.rows, with_std, with_noise)

    @property
    def _fit(self) -> Fit:
        return fit_of(self.posterior_)

    def summary(self, level: float = 0.9) -> Summary:
        """Return a table of the coefficients as they are now, with intervals at ``level``.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
        with self._lock:
            stream, settings = self._current.started, self._current.settings
            title = "Online regression"
            facts = {"n": stream.weight(), "noise std": stream.noise_variance() ** 0.5}
            if settings.family:
                facts = {"n": stream.weight(), "dispersion": stream.dispersion()}
            if settings.values["half_life"] == AUTO:
                facts["half-life"] = stream.half_life()
            notes = [f"With {', '.join(shown)}"] if (shown := settings.shown()) else []
            if stream.features():
                return summarise(fit_of(self.posterior_), title, level, [facts], notes)
            coef, std = stream.estimates().T
            schema, errors = Schema(self._current.columns), Uncertainty(std, stream.dof(), level)
        return Summary(title, schema, ["intercept"], coef, [facts], uncertainty=errors, notes=notes)

    @property
    def coef_(self) -> Floats:
        """The coefficients as they are now, of shape (d,)."""
        return self._current.started.coef()

    @property
    def intercept_(self) -> float:
        """Zero without an intercept."""
        return self._current.started.intercept()

    @property
    def noise_variance_(self) -> float:
        """σ². Infinite while there are too few rows to learn it."""
        if self._current.settings.family:
            raise AttributeError("a stream with a family has dispersion_, and no noise_variance_")
        return self._current.started.noise_variance()

    @property
    def dispersion_(self) -> float:
        """Under a family, the factor on the variance that it gives a row."""
        if not self._current.settings.family:
            raise AttributeError("dispersion_ needs a family")
        return self._current.started.dispersion()

    @property
    def n_samples_(self) -> float:
        """The weight of the rows in effect, after any forgetting."""
        return stream.weight() if (stream := self._current.stream) else 0.0

    @property
    def posterior_(self) -> Posterior:
        """A snapshot, which later rows do not change."""
        with self._lock:
            current = self._current
            line, schema = current.started.posterior(), Schema(current.columns)
            names = current.settings.family
            family = stream_family(*names, current.started.dispersion()) if names else None
        rules = current.settings.table_rules._replace(declared=(), max_levels=DENSE_LEVELS)
        found = line_posterior(line, schema, rules, family)
        if len(current.settings.shown()) > bool(names):
            return posterior_of(fit_of(found)._replace(details={FORGETS: True}))
        return found

    @property
    def half_life_(self) -> float:
        """With ``half_life="auto"``, the one in favour now, in rows. It is infinite for none."""
        if self._current.settings.values["half_life"] != AUTO:
            raise AttributeError('half_life_ needs half_life="auto"')
        return self._current.started.half_life()

    @property
    def drift_(self) -> Floats:
        """With ``drift``, the variance of the step of each of [b, w]: as stated, or as learned."""
        if not self._current.settings.drifts:
            raise AttributeError("drift_ needs drift")
        return self._current.started.drift()

    def __repr__(self) -> str:
        settings = self._current.settings
        shown = [f"method={settings.values['method']!r}", f"n_samples={self.n_samples_:g}"]
        return f"<OnlineRegression {', '.join(settings.shown() + shown)}>"

    def _holds_rows(self) -> bool:
        return (stream := self._current.stream) is not None and stream.holds_rows()

    def _state(self) -> State:
        return self._current.state() | {"progress": self._progress}

    def _restore(self, state: State) -> None:
        self._current, self._progress = StreamState.from_state(state), state["progress"]


def stream_of(
    state: StreamState, cls: type[OnlineRegression] = OnlineRegression
) -> OnlineRegression:
    stream = cls.__new__(cls)
    stream._current = state
    return stream
