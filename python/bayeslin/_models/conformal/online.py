"""Conformal intervals for a stream."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, number
from bayeslin._base.arrays import real_array
from bayeslin._columns.asides import times_in
from bayeslin._columns.gaps import unmasked
from bayeslin._columns.inputs import read_targets, read_weights
from bayeslin._columns.schema import unnamed
from bayeslin._columns.times import is_duration, nanoseconds, one_time, read_times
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
        What the stream's own ``run`` returned.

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
    _waiting: Floats  # rows whose labels are not yet known, as the tracker takes them
    _waiting_times: NDArray[np.int64]  # in microseconds, or zeros for rows without times

    def __init__(self, stream: Any, level: float = 0.9) -> None:
        from statistics import NormalDist

        is_stream = isinstance(stream, Stored) and hasattr(stream, "run")
        if not is_stream or isinstance(stream, OnlineConformal):
            advice = ". For a batch estimator, use Conformal" * hasattr(stream, "fit")
            raise TypeError(
                "stream must be an OnlineRegression or an OnlinePerGroup, not "
                f"{type(stream).__name__}{advice}"
            )
        self._stream, self._level = stream, number(level, "level", above=0, below=1)
        self._tracker = _core.Tracker(self._level, -NormalDist().inv_cdf((1 - self._level) / 2))
        self._waiting, self._waiting_times = np.empty((0, 5)), np.empty(0, dtype=np.int64)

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

    @property
    def _has_keys(self) -> bool:
        return hasattr(type(self._stream), "keys_")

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
            if options.get("delay") and self._has_keys:
                time = options.get("time")
                self._require_one_clock(options["delay"], None if time is None else one_time(time))
            mean, std = self._stream.update(x, y, weight=weight, **options)
            if type(y) is not float:
                y = np.nan if y is None else real_array(unmasked(y), "y").item()
            row = mean, std, y if weight else np.nan
            if not options.get("delay") and not len(self._waiting):
                return self._tracker.update(*row)
            times = None if options.get("time") is None else one_time(options["time"])
            lower, upper = self._run_late(np.array([row]), times, options.get("delay", 0))
        return mean, lower.item(), upper.item()

    def _require_one_clock(self, delay: Any, time: Any) -> None:
        """A bank's keys each keep their own time, but they share the ends."""
        if not is_duration(delay):
            raise ValueError(
                "a delay in rows counts each key's own, but the ends of OnlineConformal learn from "
                "all the keys in turn. Give time, and the delay as a duration"
            )
        if time is None or np.isnat(times := read_times(time).datetimes()).any():
            return  # which the bank refuses
        ticks = np.concatenate([self._waiting_times[-1:], _ticks(times)[1]])
        if (is_back := ticks[1:] < ticks[:-1]).any():
            raise ValueError(
                f"time runs backwards at row {is_back.argmax() + len(times) - len(is_back)}. With "
                "a delay, OnlineConformal needs the rows of all the keys in order of time, or its "
                "ends would learn from labels that are not yet known"
            )

    def _run_late(self, rows: Floats, times: Any, delay: Any) -> Floats:
        """The ends of rows of a mean, a std and a label. Labels not yet known then wait."""
        first, count = len(self._waiting), len(rows)
        ticks, no_earlier = np.zeros((2, count), np.int64) if times is None else _ticks(times)
        all_ticks = np.concatenate([self._waiting_times, no_earlier])
        if is_duration(delay):
            lag = min(math.ceil(nanoseconds(delay, "delay", or_zero=True) / 1000), 2**62)
            known = np.searchsorted(np.maximum.accumulate(all_ticks), ticks - lag, side="right")
        else:
            known = np.arange(first, first + count) - min(int(delay), first + count)
        table = np.concatenate([self._waiting, np.pad(rows, [(0, 0), (0, 2)])])
        self._tracker, table, learned = self._tracker.run_late(table, known)
        if not delay and count:  # the last row's label is known too
            self._tracker.update(*table[-1, :3])
            learned = len(table)
        self._waiting, self._waiting_times = table[learned:].copy(), all_ticks[learned:].copy()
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
        with self._changing():
            if options.get("delay") and self._has_keys:
                self._require_one_clock(options["delay"], times_in(X, options.get("time")))
            trace = self._stream.run(X, y, sample_weight=sample_weight, **options)
            if y is None:
                y = self.formula_.target(X)
            if type(y) is not np.ndarray:
                y = read_targets(unmasked(y), unnamed(1), None)[0].to_array()
            labels = real_array(y, "y").reshape(-1)
            if weights := read_weights(unmasked(sample_weight), len(labels)):
                labels = np.where(weights.to_array()[:, 0] > 0, labels, np.nan)
            if options.get("delay") or len(self._waiting):
                rows = np.column_stack([trace.mean, trace.std, labels])
                lower, upper = self._run_late(rows, trace._times, options.get("delay", 0))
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
            Only this object's own.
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
            held = f", which have held {self.coverage_:.1%} of the rows" * bool(self._tracker.rows)
        summary._notes.append(f"Forecasts have conformal {100 * self._level:g}% intervals{held}.")
        return summary

    def __repr__(self) -> str:
        return f"<OnlineConformal level={self._level:g} of {self._stream!r}>"

    def _holds_rows(self) -> bool:
        return len(self._waiting) > 0

    def _state(self) -> State:
        return {
            "stream": self._stream,
            "level": self._level,
            "tracker": self._tracker.state(),
            "waiting": self._waiting,
            "waiting_times": self._waiting_times,
        }

    def _restore(self, state: State) -> None:
        require_intact(isinstance(state["stream"], Stored), "the stream")
        OnlineConformal.__init__(self, state["stream"], state["level"])
        self._tracker = _core.Tracker.from_state(state["tracker"])
        rows, times = state["waiting"], state["waiting_times"]
        require_intact(
            all(type(own) is np.ndarray for own in (rows, times))
            and (rows.dtype, times.dtype, times.ndim) == (np.float64, np.int64, 1)
            and rows.shape == (len(times), 5),
            "the list of late labels",
        )
        self._waiting, self._waiting_times = rows, times


def _ticks(times: NDArray[np.datetime64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """In microseconds, rounded down and up. A label takes the later, so that it is never early."""
    ticks = (whole := times.astype("M8[us]")).view(np.int64)
    return ticks, ticks + (whole < times)
