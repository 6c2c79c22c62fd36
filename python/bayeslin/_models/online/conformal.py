"""Conformal intervals for a stream."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, number
from bayeslin._columns.times import Times, read_times
from bayeslin._models.online.bank import OnlinePerGroup
from bayeslin._models.online.base import _OnlineModel
from bayeslin._models.online.rows import NO_DELAY, Delay, StreamRows, read_one, times_at
from bayeslin._persist.state import State, Stored, require_intact
from bayeslin._results.forecast import Forecast, without_std
from bayeslin._results.formula import Formula
from bayeslin._results.summary import Summary
from bayeslin._results.trace import Trace


@dataclass(frozen=True, eq=False)
class ConformalTrace:
    """What `OnlineConformal.run` saw, row by row.

    Attributes
    ----------
    mean, lower, upper : ndarray of shape (n,)
        The forecast of each row and its interval, made before its y was seen.
    level : float
    trace : Trace
        What the stream's ``run`` returned.

    Examples
    --------
    >>> result = bl.OnlineConformal(bl.OnlineRegression()).run([[0.0], [1.0]], [5.0, 6.0])
    >>> result.upper
    array([inf, inf])
    """

    mean: Floats
    lower: Floats
    upper: Floats
    level: float
    trace: Trace

    def __repr__(self) -> str:
        return f"<ConformalTrace n_rows={len(self.mean)}>"


class OnlineConformal(Stored):
    """Intervals for a stream that hold their level in the long run, however the rows drift.

    Each end moves out when y falls beyond it, and creeps in when y does not.

    Parameters
    ----------
    stream : OnlineRegression or OnlinePerGroup
        It is fed through this object, and is not copied.
    level : float
        The share of the intervals that are to hold y.

    Attributes
    ----------
    stream, level, coverage_

    Notes
    -----
    For any sequence of rows at all, the share of T intervals that miss is at most
    1 - ``level`` + 550 / T, if labels are not delayed. To keep that promise an end can be infinite.
    Coverage over short stretches, or within a group, is measured and not guaranteed.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, noise = rng.normal(size=(4000, 1)), np.repeat([1, 10], 2000) * rng.normal(size=4000)
    >>> live = bl.OnlineConformal(bl.OnlineRegression(), level=0.9)
    >>> result = live.run(X, X[:, 0] + noise)
    >>> round(live.coverage_, 2)
    0.9
    """

    _stream: Any
    _level: float
    _tracker: _core.Tracker
    _waiting: Floats  # the mean, std, label and two ends of each row whose label is not yet known
    _waiting_times: NDArray[np.datetime64]  # the start of 1970 for rows without times

    def __init__(self, stream: Any, level: float = 0.9) -> None:
        from statistics import NormalDist

        if not isinstance(stream, _OnlineModel):
            advice = ". For a batch estimator, use Conformal" if hasattr(stream, "fit") else ""
            raise TypeError(
                "stream must be an OnlineRegression or an OnlinePerGroup, not "
                f"{type(stream).__name__}{advice}"
            )
        if stream._current.settings.family:
            raise ValueError("OnlineConformal is for Gaussian streams, and this one has a family")
        self._stream, self._level = stream, number(level, "level", above=0, below=1)
        self._tracker = _core.Tracker(self._level, -NormalDist().inv_cdf((1 - self._level) / 2))
        self._waiting, self._waiting_times = np.empty((0, 5)), np.empty(0, dtype="M8[s]")

    @property
    def stream(self) -> Any:
        """The stream that this object feeds."""
        return self._stream

    @property
    def level(self) -> float:
        """The share of the intervals that are to hold y."""
        return self._level

    @property
    def coverage_(self) -> float:
        """The share of the intervals so far that held y, of those where the stream had a std."""
        tracker = self._tracker
        return 1 - tracker.misses / tracker.rows if tracker.rows else np.nan

    @property
    def formula_(self) -> Formula:
        """The stream's formula, if it has one, from the first rows on."""
        formula: Formula = self._stream.formula_
        return formula

    def update(
        self, x: ArrayLike | Mapping[str, Any], y: float | None, weight: float = 1.0, **options: Any
    ) -> tuple[float, float, float]:
        """Learn from one row, and return the (mean, lower, upper) that was forecast before y.

        A row moves the ends once, whatever its weight, unless that is 0 or its y is missing.

        Parameters
        ----------
        x, y, weight
            As in `OnlineRegression.update`.
        **options
            Those of the stream's ``update``, such as ``time``, ``delay`` and ``group``.
        """
        with self._lock:
            if options.get("delay") or len(self._waiting):
                return self._update_late(x, y, weight, options)
            mean, std = self._stream.update(x, y, weight=weight, **options)
            if type(y) is not float:
                y = read_one(self._stream._current, y, 1.0, None, None, 0).y
            return self._tracker.update(mean, std, y if weight else np.nan)

    def _update_late(
        self, x: Any, y: Any, weight: float, options: Any
    ) -> tuple[float, float, float]:
        time, delay = options.get("time"), options.get("delay", 0)
        row = read_one(self._stream._current, y, weight, time, None, delay)
        times = row.time and times_at(*row.time)
        self._require_one_clock(times, row.delay)
        mean, std = self._stream.update(x, y, weight=weight, **options)
        table = np.array([[mean, std, row.y if weight else np.nan]])
        lower, upper = self._run_late(table, times, row.delay)
        return mean, lower.item(), upper.item()

    def _require_one_clock(self, times: Times | None, delay: Delay) -> None:
        """Each key of a bank keeps a separate time, but all of them move the same ends."""
        if delay == NO_DELAY or not isinstance(self._stream, OnlinePerGroup):
            return
        if delay[0]:
            raise ValueError(
                "a delay in rows counts each key's own, but the ends of OnlineConformal learn from "
                "all the keys in turn. Give time, and the delay as a duration"
            )
        if times is None or np.isnat(times.datetimes()).any():
            return  # the bank refuses these
        joined = np.concatenate([self._waiting_times[-1:], times.datetimes()])
        if (is_back := joined[1:] < joined[:-1]).any():
            raise ValueError(
                f"time runs backwards at row {is_back.argmax() + len(times.ticks) - len(is_back)}. "
                "With a delay, OnlineConformal needs the rows of all the keys in order of time, or "
                "its ends would learn from labels that are not yet known"
            )

    def _run_late(self, rows: Floats, times: Times | None, delay: Delay) -> Floats:
        """Return the ends of rows of a mean, a std and a label. Labels not yet known then wait."""
        first, count = len(self._waiting), len(rows)
        new_times = times.datetimes() if times else np.zeros(count, "M8[s]")
        all_times = np.concatenate([self._waiting_times, new_times])
        if delay[1]:
            ticks, ticks_a_second = read_times(all_times)
            lag = min(math.ceil(delay[1] / (10**9 // ticks_a_second)), 2**62)
            known = np.searchsorted(np.maximum.accumulate(ticks), ticks[first:] - lag, side="right")
        else:
            known = np.arange(first, first + count) - min(delay[0], first + count)
        table = np.concatenate([self._waiting, np.pad(rows, [(0, 0), (0, 2)])])
        self._tracker, table, learned = self._tracker.run_late(table, known)
        if delay == NO_DELAY and count:  # the last row's label is known too
            self._tracker.update(*table[-1, :3])
            learned = len(table)
        self._waiting, self._waiting_times = table[learned:].copy(), all_times[learned:].copy()
        return table[first:, 3:].T

    def run(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **options: Any,
    ) -> ConformalTrace:
        """Do what `update` does for each row in turn, in compiled loops.

        With ``delay``, the ends too learn only from the labels that are known, in shorter steps.

        Parameters
        ----------
        X, y, sample_weight
            As in `OnlineRegression.run`.
        **options
            Those of the stream's ``run``, such as ``time``, ``delay`` and ``groups``.
        """
        roles = {name: options.pop(name, None) for name in ("groups", "time", "noise_scale")}
        seen: list[StreamRows] = []

        def check(rows: StreamRows) -> None:
            self._require_one_clock(rows.times, rows.delay)
            seen.append(rows)

        with self._changing():
            trace = self._stream._run(X, y, roles | {"weight": sample_weight}, check, **options)
            (rows,) = seen
            labels = np.asarray(rows.y, dtype=np.float64).reshape(-1)
            if rows.weights is not None:
                labels = np.where(rows.weights > 0, labels, np.nan)
            if rows.delay != NO_DELAY or len(self._waiting):
                table = np.column_stack([trace.mean, trace.std, labels])
                lower, upper = self._run_late(table, rows.times, rows.delay)
            else:
                self._tracker, lower, upper = self._tracker.run(trace.mean, trace.std, labels)
        return ConformalTrace(trace.mean, lower, upper, self._level, trace)

    def predict(self, X: ArrayLike, **options: Any) -> Floats:
        """Return the stream's mean for each row, without learning.

        Parameters
        ----------
        X
            As in `Posterior.predict`.
        **options
            Those of the stream's ``predict``, such as ``time`` and ``groups``.
        """
        return self._stream.predict(X, **options)

    def predict_interval(
        self, X: ArrayLike, level: float | None = None, **options: Any
    ) -> tuple[Floats, Floats]:
        """Return (lower, upper) for each row, without learning.

        Parameters
        ----------
        X, level, **options
            As in `OnlineConformal.forecast`.
        """
        forecast = self.forecast(X, level, **options)
        return forecast.lower, forecast.upper

    def forecast(self, X: ArrayLike, level: float | None = None, **options: Any) -> Forecast:
        """Return each row's mean and interval, without learning. Its std is NaN.

        Parameters
        ----------
        X, **options
            As in `OnlineConformal.predict`.
        level : float, optional
            It may only be this object's ``level``.
        """
        if level not in (None, self._level):
            raise ValueError(f"this OnlineConformal tracks only the level {self._level:g}")
        if not options.get("include_noise", True):
            raise ValueError(
                "conformal intervals are for new observations. For include_noise=False, use those "
                "of the stream"
            )
        with self._lock:
            mean, std = self._stream.predict(X, return_std=True, **options)
            ends = self._tracker.run(mean, std, np.full(len(mean), np.nan))[1:]
        return without_std(mean, ends, self._level)

    def summary(self, level: float = 0.9) -> Summary:
        """Return the stream's summary. The intervals of its coefficients are not conformal.

        Parameters
        ----------
        level : float
            The probability of each coefficient's interval.
        """
        with self._lock:
            summary: Summary = self._stream.summary(level)
            held = (
                f", which have held {self.coverage_:.1%} of the rows" if self._tracker.rows else ""
            )
        summary._notes.append(f"Forecasts have conformal {100 * self._level:g}% intervals{held}.")
        return summary

    def __repr__(self) -> str:
        return f"<OnlineConformal level={self._level:g} of {self._stream!r}>"

    def _holds_rows(self) -> bool:
        return len(self._waiting) > 0

    def _state(self) -> State:
        ticks, ticks_a_second = read_times(self._waiting_times)
        return {
            "stream": self._stream,
            "level": self._level,
            "tracker": self._tracker.state(),
            "waiting": self._waiting,
            "waiting_times": ticks,
            "ticks_a_second": ticks_a_second,
        }

    def _restore(self, state: State) -> None:
        require_intact(isinstance(state["stream"], Stored), "the stream")
        OnlineConformal.__init__(self, state["stream"], state["level"])
        self._tracker = _core.Tracker.from_state(state["tracker"])
        rows, times = state["waiting"], state["waiting_times"]
        require_intact(
            all(type(each) is np.ndarray for each in (rows, times))
            and (rows.dtype, times.dtype, times.ndim) == (np.float64, np.int64, 1)
            and rows.shape == (len(times), 5),
            "the list of late labels",
        )
        self._waiting, self._waiting_times = rows, Times(times, state["ticks_a_second"]).datetimes()
