"""Times and durations as whole ticks, so that the edge of a window is exact."""

import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.errors import WrongTypeError
from bayeslin._base.libraries import is_a
from bayeslin._columns.schema import DATE
from bayeslin._columns.series import column_of
from bayeslin._columns.values import Values, exact_times

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_NAIVE_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH = _NAIVE_EPOCH.replace(tzinfo=datetime.timezone.utc)
_MICROSECOND = datetime.timedelta(microseconds=1)
_MISSING = np.iinfo(np.int64).min  # numpy's NaT


class Times(NamedTuple):
    ticks: NDArray[np.int64]  # since 1970, in UTC
    ticks_a_second: int

    def datetimes(self) -> NDArray[np.datetime64]:
        units = {ticks: unit for unit, ticks in _TICKS_A_SECOND.items()}
        return self.ticks.view(f"datetime64[{units[self.ticks_a_second]}]")


def is_duration(value: object) -> bool:
    return isinstance(value, datetime.timedelta | np.timedelta64)


def nanoseconds(duration: Any, name: str, *, or_zero: bool = False) -> float:
    """Return the length of a timedelta of Python, numpy or pandas."""
    if isinstance(duration, np.timedelta64):
        if np.datetime_data(duration.dtype)[0] in ("Y", "M", "generic"):
            raise ValueError(f"{name} must have a unit of fixed length, which {duration!r} has not")
        one = np.ones((), np.int64).view(duration.dtype) / np.timedelta64(1, "ns")
        length = np.nan if np.isnat(duration) else float(duration.astype(np.int64) * one)
    else:
        length = float(duration // _MICROSECOND * 1000 + getattr(duration, "nanoseconds", 0))
    if not (length >= 1 or (or_zero and length == 0)):
        raise ValueError(
            f"{name} must be {'at least' if or_zero else 'longer than'} 0, not {duration}"
        )
    return length


def as_duration(length: float) -> np.timedelta64:
    """Return so many nanoseconds as a timedelta, in the finest unit that holds them."""
    for unit, ticks in reversed(_TICKS_A_SECOND.items()):
        if abs(count := round(length / (10**9 // ticks))) < 2**63:
            return np.timedelta64(count, unit)  # type: ignore[call-overload]
    return np.timedelta64(round(length / 86400e9), "D")


def read_times(value: Any) -> Times:
    """Read a vector of times from any library. One with no time zone is in UTC."""
    array = value
    if not (type(value) is np.ndarray and value.dtype.kind == "M" and value.ndim == 1):
        values = value if isinstance(value, Values) else column_of(value, "time")
        gaps = np.isnan(values.array) if values.array.dtype.kind == "f" else values.array < 0
        if values.kind != DATE and not (values.array.dtype.kind == "f" and gaps.all()):
            advice = (
                "text. Convert it, as pandas.to_datetime does"
                if values.levels
                else 'numbers. Convert it: for seconds since 1970, with .astype("datetime64[s]")'
            )
            raise WrongTypeError(f"time must hold dates or times, not {advice}")
        array = exact_times(values)
    unit, count = np.datetime_data(array.dtype)
    if unit not in _TICKS_A_SECOND or count != 1:
        unit = "ns" if unit in ("ms", "us", "ns", "ps", "fs", "as") else "s"
    ticks = np.ascontiguousarray(array, dtype=f"datetime64[{unit}]").view(np.int64)
    return Times(ticks, _TICKS_A_SECOND[unit])


def read_time(value: Any) -> tuple[int, int]:
    """Return one time as its whole seconds and its nanoseconds."""
    if type(value) is datetime.datetime:
        since = value - (_EPOCH if value.tzinfo else _NAIVE_EPOCH)
        return since.days * 86400 + since.seconds, since.microseconds * 1000
    if is_a(value, "pandas", "Timestamp"):
        value = value.to_datetime64()
    ticks, ticks_a_second = read_times(
        np.array([value]) if type(value) is np.datetime64 else [value]
    )
    if ticks[0] == _MISSING:
        raise ValueError("time is missing")
    seconds, rest = divmod(int(ticks[0]), ticks_a_second)
    return seconds, rest * (10**9 // ticks_a_second)
