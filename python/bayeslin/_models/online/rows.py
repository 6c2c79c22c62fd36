"""Rows for a stream, with their targets and roles, and the core's results for those rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, integer
from bayeslin._base.arrays import real_array
from bayeslin._base.labelled import axis_labels
from bayeslin._columns.chunks import array_rows, without_unfitted
from bayeslin._columns.frames import Where
from bayeslin._columns.gaps import unmasked
from bayeslin._columns.labels import check_rows, paired
from bayeslin._columns.meanings import with_text_read
from bayeslin._columns.roles import read_roles, spread_scalars
from bayeslin._columns.schema import CATEGORY, DATE, unnamed
from bayeslin._columns.series import column_of
from bayeslin._columns.targets import target_parts, targets_for
from bayeslin._columns.text.notation import PLAIN, Notation
from bayeslin._columns.text.reader import read_text
from bayeslin._columns.times import Times, is_duration, nanoseconds, read_time, read_times
from bayeslin._columns.values import Columns, Values
from bayeslin._models.online.encoding import Encoded, encode
from bayeslin._models.online.settings import Settings
from bayeslin._models.online.state import StreamState
from bayeslin._results.trace import Trace

Delay = tuple[int, float]  # in rows, and in nanoseconds
NO_DELAY: Delay = (0, 0.0)


class StreamRows(NamedTuple):
    """Rows that are only to be forecast have no `y`."""

    x: Encoded
    y: NDArray[Any] | None = None
    weights: NDArray[Any] | None = None
    scales: NDArray[Any] | None = None
    times: Times | None = None
    delay: Delay = NO_DELAY
    groups: Columns | None = None
    labels: Any = None  # the index of a pandas y

    def feed(self) -> _core.Feed:
        """Return the rows as the core takes them. Those that it must not learn have no weight."""
        x, y, weights = self.x, self.y, self.weights
        if y is None:
            y = weights = np.broadcast_to(0.0, x.rows.rows)
        elif x.is_marked:
            weights = np.ones(x.rows.rows) if weights is None else weights
            for mark in (x.blank, x.unseen):
                if mark is not None:  # a bad weight stays, for the core to refuse
                    weights = np.where(mark & (weights > 0) & np.isfinite(weights), 0, weights)
            weights = weights if x.unfitted is None else without_unfitted(weights, x.unfitted)
        weight = None if weights is None else array_rows(weights, "sample_weight")
        data = _core.Data(x.rows, array_rows(y, "y"), weight)
        scales = None if self.scales is None else array_rows(self.scales, "noise_scale")
        indicators = x.features.indicators if x.features and x.unseen is not None else []
        ticks, ticks_a_second = self.times or (None, 1)
        return _core.Feed(data, scales, ticks, ticks_a_second, self.delay, indicators)

    def forecasts(self, arrays: Any = None) -> tuple[Floats, Floats, Floats]:
        """Mark the core's means, stds and degrees of freedom. With no arrays, all are NaN."""
        mean, std, dof = np.full((3, self.x.rows.rows), np.nan) if arrays is None else arrays
        if self.x.unfitted is not None:
            std[self.x.unfitted] = np.inf
        if self.x.blank is not None:
            mean[self.x.blank] = std[self.x.blank] = np.nan
        return mean, std, dof

    def trace(
        self, arrays: tuple[Floats, Floats] | None, settings: Settings, *, with_coefs: bool
    ) -> Trace:
        """Return what the core's run gave as a trace. With no arrays, no row has a forecast."""
        found = self._linear_trace(arrays, with_coefs)
        if not settings.family:
            return found
        linear, normal = (found.mean, found.std, found.dof), np.broadcast_to(np.inf, len(found.dof))
        mean, std = settings.responses(linear, include_noise=True)
        return replace(
            found, mean=mean, std=std, dof=normal, _family=settings.family, _linear=linear
        )

    def _linear_trace(self, arrays: tuple[Floats, Floats] | None, with_coefs: bool) -> Trace:
        rows, features = self.x.rows, self.x.features or unnamed(0)
        mean, std, dof = self.forecasts(arrays and arrays[0])
        times = self.times.datetimes() if self.times else None
        if not with_coefs:
            return Trace(mean, std, dof, None, None, features, self.labels, _times=times)
        values, stds = arrays[1] if arrays else np.full((2, rows.rows, features.width + 1), np.nan)
        if np.isnan(mean).any():
            rows = array_rows(rows.to_array()[~np.isnan(mean)], "X")
        profile = _core.Profile.of_rows(_core.Data(rows, rows, None)) if rows.columns else None
        deviation = np.array(profile.deviation if profile else [])
        estimates = values[:, 1:], values[:, 0], features, self.labels, stds[:, 1:], stds[:, 0]
        return Trace(mean, std, dof, *estimates, times, deviation)


def read_rows(X: Any, state: StreamState, roles: Mapping[str, Any], y: Any = None) -> StreamRows:
    """Read rows with their `roles`, each an array or a column's name. `y` is for its labels."""
    time = roles.get("time")
    table, found = read_roles(X, roles if isinstance(time, str) else {**roles, "time": None}, y)
    x = encode(table, state, found.numbers("weight"))
    found = spread_scalars(found, x.rows.rows)
    if (notation := x.features.notation if x.features else PLAIN) != PLAIN:
        found = with_text_read(found, notation)
    if isinstance(time, str):
        time = found.columns["time"][time]
    elif time is not None:
        check_rows(y=y, time=(time := paired(X, time, "time")))
    times = None if time is None else times_of(time, notation)
    weights, scales = found.numbers("weight"), found.numbers("noise_scale")
    return StreamRows(x, None, weights, scales, times, groups=found.columns.get("groups"))


def read_labelled_rows(
    X: Any, y: Any, state: StreamState, roles: Mapping[str, Any], delay: object = 0
) -> StreamRows:
    """Read rows that are to be learned. Under a formula, y is by default worked out from X."""
    settings = state.settings
    if X is None and settings.drifts:
        X = np.empty((np.size(y), 0))
    y = paired(X, y, "y")
    rows, labels = read_rows(X, state, roles, y), axis_labels(y, 0)
    features = rows.x.features
    if y is None and settings.formula and not features:
        y = np.full(rows.x.rows.rows, np.nan)
    y = targets_for(X, _with_gaps(y) if settings.skips else y, features)
    ((targets, _),), _ = target_parts(y, unnamed(0), unnamed(0).bare_schema)
    if len(targets) != rows.x.rows.rows:
        raise ValueError(f"X has {rows.x.rows.rows} rows, but y has {len(targets)}")
    return rows._replace(y=targets, delay=read_delay(delay), labels=labels)


def times_of(value: Any, notation: Notation = PLAIN) -> Times:
    """Read a vector of times, whose text means what it does in a file."""
    if type(value) is np.ndarray and value.dtype.kind == "M":
        return read_times(value)
    values = value if isinstance(value, Values) else column_of(value, "time")
    if values.kind == CATEGORY:
        values = read_text(values, "time", DATE, notation, Where())
    return read_times(values)


class OneRow(NamedTuple):
    """What `update` is given beside x, in the order in which the core takes it."""

    y: float
    weight: float
    scale: float | None
    time: tuple[int, int] | None  # in seconds and nanoseconds
    delay: Delay

    def rows(self, x: Encoded) -> StreamRows:
        y, weight, scale = (None if each is None else np.array([each]) for each in self[:3])
        return StreamRows(x, y, weight, scale, self.time and times_at(*self.time), self.delay)


def read_one(
    state: StreamState, y: Any, weight: object, time: Any, noise_scale: object, delay: object
) -> OneRow:
    if state.settings.skips and type(y) is not float and not np.ndim(y):
        y = _with_gaps([y])
    if isinstance(time, str):
        time = times_of([time], state.features.notation if state.features else PLAIN).datetimes()[0]
    return OneRow(
        y if type(y) is float else _scalar(y, "y"),
        weight if type(weight) is float else _scalar(weight, "weight"),
        None if noise_scale is None else _scalar(noise_scale, "noise_scale"),
        None if time is None else read_time(time),
        read_delay(delay),
    )


def first_forecast(trace: Trace) -> tuple[float, float]:
    return float(trace.mean[0]), float(trace.std[0])


def times_at(seconds: int, rest: int) -> Times:
    """Return one time as a vector. Nanoseconds reach only the year 2262, so it may do without."""
    ticks_a_second = 10**9 if rest % 1000 else 10**6
    return Times(
        np.array([seconds * ticks_a_second + rest * ticks_a_second // 10**9]), ticks_a_second
    )


def read_delay(delay: object) -> Delay:
    if type(delay) is int and not delay:
        return NO_DELAY
    if is_duration(delay):
        return 0, nanoseconds(delay, "delay", or_zero=True)
    return integer(delay, "delay", least=0), 0.0


def _scalar(value: object, name: str) -> float:
    if isinstance(value, float):
        return value
    array = real_array(value, name)
    if array.size != 1:
        raise ValueError(
            f"{name} must be one number, but has shape {array.shape}. For many rows, use run"
        )
    return float(array.item())


def _with_gaps(y: Any) -> Any:
    """Return y with NaN for None, and for what a mask hides."""
    if isinstance(y, list | tuple) and not any(np.ndim(value) for value in y[:1]):
        return values.array if not (values := column_of(y, "y")).levels else y
    return unmasked(y)
