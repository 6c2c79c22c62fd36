"""Conformal intervals for a stream."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, number
from bayeslin._base.arrays import real_array
from bayeslin._columns.gaps import unmasked
from bayeslin._columns.inputs import read_targets, read_weights
from bayeslin._columns.schema import unnamed
from bayeslin._persist.state import State, Stored, require_intact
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

    Each end moves out after a miss, and creeps in after every other row.

    Parameters
    ----------
    stream : OnlineRegression or OnlinePerGroup
        It is fed through this object, and is not copied.
    level : float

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

    @property
    def stream(self) -> Any:
        return self._stream

    @property
    def level(self) -> float:
        return self._level

    @property
    def coverage_(self) -> float:
        """The share of the intervals so far that held y, of those where the stream had a std."""
        tracker = self._tracker
        return 1 - tracker.misses / tracker.rows if tracker.rows else np.nan

    def update(
        self, x: ArrayLike | Mapping[str, Any], y: float, weight: float = 1.0, **options: Any
    ) -> tuple[float, float, float]:
        """Learn from one row, and return the (mean, lower, upper) that was forecast before y.

        The arguments are those of the stream's ``update``. A row moves the ends once, whatever its
        weight, unless that is 0 or its y is missing.
        """
        with self._lock:
            mean, std = self._stream.update(x, y, weight=weight, **options)
            if type(y) is not float:
                y = np.nan if y is None else real_array(unmasked(y), "y").item()
            return self._tracker.update(mean, std, y if weight else np.nan)

    def run(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **options: Any
    ) -> ConformalTrace:
        """Do what `update` does for each row in turn, in compiled loops.

        The arguments are those of the stream's ``run``. With ``delay``, the ends too learn only
        from the labels that are known, and in shorter steps.
        """
        with self._changing():
            trace = self._stream.run(X, y, sample_weight=sample_weight, **options)
            if type(y) is not np.ndarray:
                y = read_targets(unmasked(y), unnamed(1), None)[0].to_array()
            labels = real_array(y, "y").reshape(-1)
            if weights := read_weights(unmasked(sample_weight), len(labels)):
                labels = np.where(weights.to_array()[:, 0] > 0, labels, np.nan)
            known = _labels_known(trace, options.get("delay"))
            self._tracker, lower, upper = self._tracker.run(trace.mean, trace.std, labels, known)
        return ConformalTrace(trace.mean, lower, upper, self._level, trace)

    def predict(self, X: ArrayLike, **options: Any) -> Floats:
        """Return the stream's mean for each row, without learning."""
        return self._stream.predict(X, **options)

    def predict_interval(self, X: ArrayLike, **options: Any) -> tuple[Floats, Floats]:
        """Return (lower, upper) for each row at this object's level, without learning."""
        if options.pop("level", self._level) != self._level:
            raise ValueError(f"this OnlineConformal tracks only the level {self._level:g}")
        with self._lock:
            mean, std = self._stream.predict(X, return_std=True, **options)
            return self._tracker.run(mean, std, np.full(len(mean), np.nan), None)[1:]

    def __repr__(self) -> str:
        return f"<OnlineConformal level={self._level:g} of {self._stream!r}>"

    def _state(self) -> State:
        return {"stream": self._stream, "level": self._level, "tracker": self._tracker.state()}

    def _restore(self, state: State) -> None:
        require_intact(isinstance(state["stream"], Stored), "the stream")
        OnlineConformal.__init__(self, state["stream"], state["level"])
        self._tracker = _core.Tracker.from_state(state["tracker"])


def _labels_known(trace: Any, delay: Any) -> NDArray[Any] | None:
    """How many of a run's labels are known when each row is forecast, if they come late."""
    if not delay:
        return None
    if isinstance(delay, int | np.integer) and not isinstance(delay, np.timedelta64):
        return np.arange(len(trace.mean)) - min(int(delay), len(trace.mean))
    lag = delay.to_timedelta64() if hasattr(delay, "to_timedelta64") else np.timedelta64(delay)
    return np.searchsorted(trace._times, trace._times - lag, side="right")
