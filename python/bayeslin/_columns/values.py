"""One column as numbers, days or codes, and its making from numpy and from Python's objects."""

import datetime
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arrays import native
from bayeslin._base.errors import WrongTypeError
from bayeslin._columns.schema import CATEGORY, DATE, NUMBER, level_text

WHOLE_FLOATS = 2**53  # float64 holds every integer below this
_SMALL_CODES = 256  # integers below this are their own codes, which saves a sort
_ENDLESS_DAYS = 10**8  # DuckDB's infinite date is the largest int32, and no true one comes near
_LARGEST_TICK = np.iinfo(np.int64).max  # its infinite timestamp, in any unit
_TICKS_A_DAY = {"D": 1, "s": 86_400, "ms": 864 * 10**5, "us": 864 * 10**8, "ns": 864 * 10**11}
_MICROSECONDS_A_DAY = _TICKS_A_DAY["us"]
_PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}


class Values(NamedTuple):
    """One column. A missing number is NaN, and a missing category has the code -1."""

    kind: str
    array: NDArray[Any]  # numbers, days since 1970 UTC, or codes
    levels: Sequence[str] = ()  # what the codes name, in any order; some may be unused
    is_declared: bool = False  # its type says that it is categorical, even if it holds numbers
    integers: NDArray[Any] | None = None  # exact integers or datetime64, if `array` may be rounded
    is_ordered: bool = False  # its type says that `levels` are in order
    zone: str | None = None  # the name of the zone that dates came in
    offsets: NDArray[Any] | None = None  # or else each date's offset from UTC, in days

    def take(self, rows: Any) -> "Values":
        integers = None if self.integers is None else self.integers[rows]
        offsets = None if self.offsets is None else self.offsets[rows]
        return self._replace(array=self.array[rows], integers=integers, offsets=offsets)

    def with_gaps(self, gaps: NDArray[np.bool_]) -> "Values":
        if self.kind == CATEGORY:
            return self._replace(array=np.where(gaps, -1, self.array.astype(np.int32, copy=False)))
        marked = self._replace(array=np.where(gaps, np.nan, self.array))
        return marked.keeping(self.array.copy) if self.array.dtype.kind in "iu" else marked

    def keeping(self, integers: Callable[[], NDArray[Any]]) -> "Values":
        """Attach the integers that these floats were made from, if any may have been rounded."""
        is_rounded = (np.abs(self.array) >= WHOLE_FLOATS).any()
        return self._replace(integers=integers()) if is_rounded else self


Columns = dict[str, Values]
Mask = NDArray[np.bool_]
Part = tuple[NDArray[Any], Any]  # an array, and what the core's Rows needs to know of it


def categories(
    codes: NDArray[Any], levels: Sequence[Any], *, is_declared: bool, is_ordered: bool = False
) -> Values:
    is_plain = set(map(type, levels)) == {str} and "".join(levels).isascii()
    texts = levels if is_plain else [level_text(level) for level in levels]
    return Values(CATEGORY, codes, texts, is_declared, None, is_ordered)


def exact_times(values: Values) -> NDArray[Any]:
    """Return a column of dates as datetime64, to its last digit, with NaT in its gaps."""
    is_time = np.isfinite(days := values.array)
    if values.integers is not None:
        times = values.integers
    else:
        whole = np.floor(days := np.where(is_time, days, 0))
        rest = (days - whole) * _MICROSECONDS_A_DAY
        # Far from 1970 the days' rounding passes a microsecond, and must not spoil a round time.
        round_rest = np.round(rest, -3)
        is_round = np.abs(rest - round_rest) <= np.abs(np.spacing(days)) * _MICROSECONDS_A_DAY
        rest = np.where(is_round, round_rest, np.round(rest)).astype(np.int64)
        times = (whole.astype(np.int64) * _MICROSECONDS_A_DAY + rest).view("datetime64[us]")
    return times if is_time.all() else np.where(is_time, times, np.array("NaT", times.dtype))


def concatenated(parts: Sequence[Values]) -> Values:
    """Join the blocks of one column. The result may list a level more than once."""
    if any(part.kind == CATEGORY for part in parts):
        parts = [part if part.kind == CATEGORY else as_categories(part) for part in parts]
        starts = np.cumsum([0, *(len(part.levels) for part in parts)])
        pairs = zip(parts, starts, strict=False)
        codes = [np.where(part.array < 0, -1, part.array + start) for part, start in pairs]
        levels = [level for part in parts for level in part.levels]
        return parts[-1]._replace(array=np.concatenate(codes), levels=levels)
    if any(part.kind == DATE for part in parts):
        times = _from_times(np.concatenate([exact_times(part) for part in parts]))
        if all(part.offsets is None for part in parts):
            return times._replace(zone=parts[-1].zone)
        offsets = [np.zeros(len(p.array)) if p.offsets is None else p.offsets for p in parts]
        return times._replace(offsets=np.concatenate(offsets))
    exact = [part.array if part.integers is None else part.integers for part in parts]
    whole = Values(parts[-1].kind, np.concatenate([part.array for part in parts]))
    if whole.array.dtype.kind != "f":
        return whole
    return whole.keeping(lambda: np.concatenate([part.astype(object) for part in exact]))


def coded(codes: NDArray[Any], dictionary: Values, *, is_ordered: bool) -> Values:
    """Return a categorical whose levels have the names that a plain column would give them."""
    levels = as_categories(dictionary)
    texts = [levels.levels[code] if code >= 0 else "" for code in levels.array.tolist()]
    places = np.append(np.where(levels.array < 0, -1, np.arange(len(texts))), -1)
    return Values(CATEGORY, places.astype(np.int32)[codes], texts, True, None, is_ordered)


def as_categories(values: Values) -> Values:
    """Return numbers or dates as the levels of a categorical."""
    if values.kind == CATEGORY:
        return values._replace(is_declared=True)
    array = values.array
    if values.kind == DATE:
        times, codes = np.unique(exact_times(values), return_inverse=True)
        texts = np.datetime_as_string(times, unit="auto").tolist()
        return Values(CATEGORY, np.where(np.isnat(times)[codes], -1, codes), texts, True)
    if values.integers is not None:
        gaps = np.isnan(array)
        levels, codes = np.unique(np.where(gaps, 0, values.integers), return_inverse=True)
        return categories(codes, levels.tolist(), is_declared=True).with_gaps(gaps)
    if array.dtype.kind not in "iu":
        array = array.astype(np.float64, copy=False)
    elif array.size and array.min() >= 0 and (count := int(array.max()) + 1) <= _SMALL_CODES:
        return Values(CATEGORY, array.astype(np.int32), list(map(str, range(count))), True)
    levels, codes = np.unique(array, return_inverse=True)
    if len(levels) and np.isnan(levels[-1]):
        levels, codes = levels[:-1], np.where(codes == len(levels) - 1, -1, codes)
    return categories(codes, levels.tolist(), is_declared=True)


def from_numpy(array: NDArray[Any], name: str) -> Values:
    kind = array.dtype.kind
    if array.ndim != 1:
        raise WrongTypeError(f"column {name!r} holds arrays, which are not numbers, dates or text")
    if hasattr(array, "mask"):
        if kind == "O":
            return from_objects(array.tolist(), name)  # which puts None in the gaps
        return from_numpy(np.asarray(array), name).with_gaps(np.ma.getmaskarray(array))
    if kind in "fiub":
        return Values(NUMBER, native(array))
    if kind == "M":
        return _from_times(native(array))
    if kind == "m":
        if np.datetime_data(array.dtype)[0] in ("Y", "M"):
            raise WrongTypeError(f"column {name!r} holds months or years, whose days vary")
        return Values(NUMBER, array / np.timedelta64(1, "D"))
    if kind == "c":
        raise WrongTypeError(f"Complex data not supported: column {name!r} must be real")
    return from_objects(array.tolist(), name)


def _from_times(times: NDArray[Any]) -> Values:
    unit, count = np.datetime_data(times.dtype)
    if unit not in _TICKS_A_DAY or count != 1:
        times = times.astype(
            "datetime64[ns]" if unit.endswith("s") and unit != "s" else "datetime64[s]"
        )
    ticks = times.view(np.int64)
    ticks_a_day = _TICKS_A_DAY[np.datetime_data(times.dtype)[0]]
    days, limit = ticks / float(ticks_a_day), min(_ENDLESS_DAYS * ticks_a_day, _LARGEST_TICK)
    if ticks.size and not -limit < ticks[ticks.argmin()] <= ticks[ticks.argmax()] < limit:
        days[ticks >= limit], days[ticks <= -limit], days[np.isnat(times)] = np.inf, -np.inf, np.nan
    return Values(DATE, days, integers=times)


def from_texts(items: list[Any]) -> Values:
    """Return a column in which whatever is not text is a gap."""
    places: dict[str, int] = {}
    codes = [
        places.setdefault(item, len(places)) if isinstance(item, str) else -1 for item in items
    ]
    return categories(np.array(codes, dtype=np.int32), list(places), is_declared=False)


def from_objects(items: list[Any], name: str) -> Values:
    """Read a column of Python objects, which must all be numbers, all dates or all text."""
    if (types := set(map(type, items))) <= _PLAIN_NUMBERS:
        return _numbers(items, name)
    if types == {str}:
        return from_texts(items)
    kinds = [_kind_of(item, name) for item in items]
    kind = next(iter(Counter(filter(None, kinds)).most_common(1)), (NUMBER,))[0]
    for row, found in enumerate(kinds):
        if found not in (None, kind):
            raise WrongTypeError(
                f"column {name!r} mixes types: row {row} holds {items[row]!r} among {kind} values"
            )
    pairs = zip(items, kinds, strict=True)
    if kind == CATEGORY:
        return from_texts(items)
    if kind == DATE:
        dates = [item if found else None for item, found in pairs]
        return _with_zone(_from_times(_in_one_unit(list(map(_as_time, dates)))), dates)
    return _numbers([_as_number(item, name) if found else np.nan for item, found in pairs], name)


def zone_name(zone: object) -> str | None:
    """Return the name of a zone of Python or of pytz, if it has one."""
    if zone is datetime.timezone.utc:
        return "UTC"
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _with_zone(times: Values, dates: list[Any]) -> Values:
    zones = [getattr(date, "tzinfo", None) for date in dates]
    if not (names := {zone_name(zone) for zone in zones if zone}):
        return times
    if len(names) == 1 and None not in names:
        return times._replace(zone=names.pop())
    pairs = zip(dates, zones, strict=True)
    offsets = [date.utcoffset() / datetime.timedelta(1) if zone else 0 for date, zone in pairs]
    return times._replace(offsets=np.array(offsets))


def _numbers(items: list[Any], name: str) -> Values:
    try:
        array = np.array(items, dtype=np.float64)
    except OverflowError:
        raise ValueError(
            f"column {name!r} holds an integer that is too large for float64"
        ) from None

    def exact() -> NDArray[Any]:
        pairs = zip(items, array.tolist(), strict=True)
        return np.array([int(n) if x.is_integer() else x for n, x in pairs], dtype=object)

    if len(items) == 1 and abs(array[0]) < WHOLE_FLOATS:  # a stream's row, which must be quick
        return Values(NUMBER, array)
    return Values(NUMBER, array).keeping(exact)


def _kind_of(item: Any, name: str) -> str | None:
    if isinstance(item, str):
        return CATEGORY
    if item is None or type(item).__name__ in ("NAType", "MaskedConstant") or np.any(item != item):
        return None
    if isinstance(item, datetime.date | np.datetime64) or type(item).__name__ == "Period":
        return DATE
    is_real = hasattr(item, "__float__") and np.ndim(item) == 0 and not np.iscomplexobj(item)
    if is_real or isinstance(item, datetime.timedelta):
        return NUMBER
    raise WrongTypeError(
        f"column {name!r} holds a {type(item).__name__}, which is not a number, a date or text"
    )


def _in_one_unit(times: list[np.datetime64]) -> NDArray[Any]:
    """Use the finest unit, unless that is nanoseconds and a time lies beyond their range."""
    finest = np.array(times)
    if finest.dtype != "datetime64[ns]":
        return finest
    coarse = np.array([time.astype("datetime64[us]") for time in times])
    return finest if np.array_equal(finest.astype(coarse.dtype), coarse, equal_nan=True) else coarse


def _as_time(item: Any) -> np.datetime64:
    if type(item).__name__ == "Period":
        return np.datetime64(item.asfreq("us", "start").ordinal, "us")
    if hasattr(item, "to_datetime64"):  # a Timestamp, which may have nanoseconds
        return item.to_datetime64()
    if isinstance(item, datetime.datetime) and item.tzinfo:
        return np.datetime64(item.replace(tzinfo=None), "us") - np.timedelta64(item.utcoffset())
    return np.datetime64("NaT", "D") if item is None else np.datetime64(item)


def _as_number(item: Any, name: str) -> Any:
    if isinstance(item, np.timedelta64):
        return from_numpy(np.array([item]), name).array[0]
    if isinstance(item, datetime.timedelta):
        return item / datetime.timedelta(1)
    return item if hasattr(item, "__int__") else float(item)
