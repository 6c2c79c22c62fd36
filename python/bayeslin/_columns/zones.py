"""The local clock of times that have a zone, which a daily or weekly curve follows."""

import datetime
import re
from collections.abc import Sequence
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._columns.values import Values

AS_WRITTEN = "as written"  # the zone of times that each state an offset, and name no zone
_WRITTEN_OFFSET = r":\d\d(?:[.,]\d+)? ?(?:UTC|GMT)?(?P<offset>[-+]\d\d(?::?\d\d)?)$"
_UTC = ("UTC", "Etc/UTC", "Z", "+00:00")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
_DAY = datetime.timedelta(1)
_MILLISECONDS_A_DAY = 86_400_000
_KNOWN_DAYS = (-700_000, 2_900_000)  # Python's datetime holds these, in any zone


def zone_of(times: Values) -> str | None:
    """Return the clock that a fit on these times follows, or None for UTC."""
    if times.zone:
        return None if times.zone in _UTC else times.zone
    return None if times.offsets is None else AS_WRITTEN


def offset_days(text: str) -> float:
    """Return the length of an offset such as -05:00, +0530 or +02."""
    minutes = 60 * int(text[1:3]) + (int(text[-2:]) if len(text) > 3 else 0)
    return (-minutes if text[0] == "-" else minutes) / 1440


def written_offsets(cells: Sequence[str]) -> Floats | None:
    """Return the offset that each cell states, or None if the first and the last state none."""
    search = re.compile(_WRITTEN_OFFSET).search
    if not any(map(search, (*cells[:1], *cells[-1:]))):
        return None
    return np.array([offset_days(found[1]) if (found := search(cell)) else 0 for cell in cells])


def local_days(times: Values, zone: str) -> Floats:
    """Return the days since 1970 that a clock in this zone shows at these times."""
    days = times.array.astype(np.float64, copy=False)
    # Rounding gives a time the same bits, whichever way its offset was found.
    return np.round((days + _offsets(times, zone)) * _MILLISECONDS_A_DAY) / _MILLISECONDS_A_DAY


def _offsets(times: Values, zone: str) -> Floats | float:
    if zone == AS_WRITTEN and not times.zone:
        return 0 if times.offsets is None else np.nan_to_num(times.offsets)
    name = times.zone if zone == AS_WRITTEN and times.zone else zone
    if name in _UTC or name[0] in "+-":
        return 0 if name in _UTC else offset_days(name)
    try:
        clock = ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        raise ValueError(f"the time zone {name!r} is unknown here. Install tzdata") from None

    def offsets_at(moments: Floats) -> Floats:
        local = ((_EPOCH + day * _DAY).astimezone(clock) for day in moments.tolist())
        return np.array([(time.utcoffset() or 0 * _DAY) / _DAY for time in local])

    # Only on a day when the clocks change is each row looked up.
    known = np.clip(np.nan_to_num(times.array), *_KNOWN_DAYS)
    starts = np.unique(np.floor(known))
    places = np.searchsorted(starts, known, "right") - 1
    at_start = offsets_at(starts)
    offsets, changes = at_start[places], (at_start != offsets_at(starts + 1))[places]
    offsets[changes] = offsets_at(known[changes] + 1e-9)  # past the rounding of a round hour
    return offsets
