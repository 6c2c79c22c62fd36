"""Dates and times written as text."""

import datetime
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.messages import Message, Option
from bayeslin._columns.text.shapes import by_shape

# Spreadsheets put these years of two digits in the 1900s, and C and Python put them in the 2000s.
_DISPUTED_YEARS = range(30, 69)
_NANOSECOND_YEARS = np.array(["1678", "2262"], dtype="datetime64[us]")

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_NAME, _DAY = r"(?P<name>[a-z]{3,9})\.?", r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_DAYS = [
    r"(?P<y>\d{4})(?:[-/.]|\. |年)(?P<m>\d\d?)(?:[-/.]|\. |月)(?P<d>\d\d?)[.日]?",
    r"(?P<first>\d\d?)(?:[-/.]|\. )(?P<second>\d\d?)(?:[-/.]|\. )(?P<y>\d{4})",
    r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(?P<third>\d\d)",
    r"(?P<compact>)(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)"
    r"(?:T?(?P<compact_H>\d\d)(?P<compact_M>\d\d)(?P<compact_S>\d\d)Z?$)?",
    rf"{_DAY}[-/ ]?{_NAME}(?:[-/ ]|, )?(?P<y>\d{{4}}|\d\d)",
    rf"{_NAME}[- ]{_DAY}(?:[- ]|, ?)(?P<y>\d{{4}}|\d\d)",
    rf"(?P<y>\d{{4}})[- ]{_NAME}(?:[- ]{_DAY})?",
    rf"{_NAME}[- ](?P<y>\d{{4}})",
    r"(?P<compact>)(?P<y>\d{4})[-/M](?P<m>\d\d)",
    r"(?P<compact>)(?P<m>\d\d?)/(?P<y>\d{4})",
    r"(?P<y>\d{4})[- ]?Q(?P<quarter>\d)",
    r"Q(?P<quarter>\d)[- ](?P<y>\d{4})",
]
_TIME = (
    r"(?:(?:[T:]|,? +(?:at )?)(?P<H>\d\d?):(?P<M>\d\d)"
    r"(?::(?P<S>\d\d)(?:[.,](?P<fraction>\d{1,9})\d*)?)?"
    r"(?:\s?(?P<half>[AP])M)? ?(?:Z|UTC|GMT)?"
    r"(?:(?P<zone>[-+])(?P<zone_H>\d\d)(?::?(?P<zone_M>\d\d))?)?)?"
)
# Text like this is a date even if it cannot be read, and so must not become a level.
PLAINLY_A_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?\.?[- ][^\W\d]{3,9}\.?[- ]\d{4}"
    rf"|\d{{4}}-W\d\d(-\d)?|(?i:{'|'.join(_MONTH_NUMBERS)})-\d\d"
    r"|\d\d? de \w+ de \d{4}|\w{3} \w{3} +\d\d? \d\d:\d\d:\d\d( \w+)? \d{4})([T ]\d\d?:\d\d.*)?"
)
_NUMERIC_FORMAT = re.compile(r"%([dmYy])[-/.]%([dm])[-/.]%([dYy])([ T]%[HI]:%M(:%S)?( %p)?)?")
_PROBE = datetime.datetime(2023, 11, 24, 15, 47, 58, tzinfo=datetime.timezone.utc)


class Dates(NamedTuple):
    times: NDArray[Any]  # in UTC, and NaT where a cell is no date
    lacks_century: NDArray[np.bool_]


@cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(_WEEKDAY + day + _TIME, re.IGNORECASE | re.ASCII) for day in _DAYS]


def parse_dates(cells: Sequence[str], order: str) -> Dates:
    """Read the common spellings. `order` says what the numbers of a date such as 03/04/05 are."""
    examples, shapes = by_shape(cells)
    times = np.full(len(cells), "NaT", dtype="datetime64[us]")
    nanoseconds, lacks_century = np.zeros(len(cells), np.int64), np.zeros(len(cells), bool)
    for shape, example in enumerate(examples):
        if found := next(filter(None, (each.fullmatch(example) for each in _patterns())), None):
            rows = np.flatnonzero(shapes == shape)
            alike = [cells[row] for row in rows.tolist()]
            times[rows], nanoseconds[rows], lacks_century[rows] = _parse_alike(alike, found, order)
    is_beyond = (times < _NANOSECOND_YEARS[0]) | (times >= _NANOSECOND_YEARS[1])
    if nanoseconds.any() and not is_beyond.any():
        times = times + nanoseconds.astype("timedelta64[ns]")
    return Dates(times, lacks_century)


def _parse_alike(cells: list[str], found: re.Match[str], order: str) -> tuple[Any, Any, Any]:
    """Return the times, their odd nanoseconds, and which lack a century, for cells of one shape."""
    digits = np.array(cells).view(np.int32).reshape(len(cells), -1) - ord("0")
    groups = {name: text for name, text in found.groupdict().items() if text is not None}
    spans = {name: found.span(name) for name in groups}
    if "third" in spans:
        spans |= zip(order, (spans["first"], spans["second"], spans["third"]), strict=True)
    elif "first" in spans and order != "ymd":
        spans |= zip(order, (spans["first"], spans["second"]), strict=False)
    elif "first" in spans:
        return np.datetime64("NaT", "us"), 0, False
    for name in "HMS":  # a pattern cannot have two groups of one name
        if f"compact_{name}" in spans:
            spans[name] = spans[f"compact_{name}"]

    def number(name: str, default: int = 0) -> Any:
        start, stop = spans.get(name, (0, 0))
        powers = 10 ** np.arange(stop - start, dtype=np.int64)[::-1]
        return digits[:, start:stop] @ powers + (0 if name in spans else default)

    year, day, hour = number("y"), number("d", 1), number("H")
    month = number("m", _MONTH_NUMBERS.get(groups.get("name", "").lower(), 0))
    if "quarter" in spans:
        month = 3 * number("quarter") - 2
    is_short = spans["y"][1] - spans["y"][0] == 2
    lacks_century = is_short & (year >= _DISPUTED_YEARS.start) & (year < _DISPUTED_YEARS.stop)
    if is_short:
        year = year + np.where(year < _DISPUTED_YEARS.stop, 2000, 1900)
    is_valid = (month >= 1) & (month <= 12) & (hour < 24) & (number("M") < 60) & (number("S") < 60)
    if "compact" in groups:  # with any other year, these digits are more likely a number
        is_valid &= (year >= 1900) & (year < 2100)
    if "half" in groups:
        is_valid &= hour <= 12
        hour = hour % 12 + (12 if groups["half"] in "pP" else 0)
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = months + (day - 1).astype("timedelta64[D]")
    is_valid &= days.astype("datetime64[M]") == months
    offset = (60 * number("zone_H") + number("zone_M")) * (-1 if groups.get("zone") == "-" else 1)
    seconds = 60 * (60 * hour + number("M") - offset) + number("S")
    fraction = number("fraction") * 10 ** (9 - len(groups.get("fraction", "")))
    times = days + (seconds * 10**6 + fraction // 1000).astype("timedelta64[us]")
    return np.where(is_valid, times, np.datetime64("NaT", "us")), fraction % 1000, lacks_century


def may_be_compact(numbers: NDArray[Any]) -> bool:
    """Return whether some of these numbers may be dates such as 20240130."""
    return bool(((numbers >= 19000101) & (numbers <= 20991231)).any())


def format_like(cell: str, order: str) -> str:
    """Return the `date_format` that reads a date of three numbers in this order."""
    *_, mark, last = re.findall(r"\d+|\D+", cell)[:5]
    return mark.join("%Y" if part == "y" and len(last) == 4 else f"%{part}" for part in order)


def parse_as_stated(cells: Sequence[str], date_format: str) -> Dates:
    """Read dates in the user's format. ISO 8601 needs no format, so it is read too."""
    found = _NUMERIC_FORMAT.fullmatch(date_format)
    if found and (order := "".join(found.group(1, 2, 3)).lower()) in ("dmy", "mdy", "ymd"):
        return parse_dates(cells, order)
    times = np.array([_strptime(cell, date_format) for cell in cells], dtype="datetime64[us]")
    years = times.astype("datetime64[Y]").astype(np.int64) + 1970
    is_short = bool(re.search("(?<!%C)%[yDx]", date_format))
    lacks_century = np.isin(years - 2000, _DISPUTED_YEARS) & is_short
    iso = [cell if re.match(r"\d{4}-\d\d-\d\d", cell) else "" for cell in cells]
    if np.isnat(times).all() and any(iso):
        return parse_dates(iso, "ymd")
    return Dates(times, lacks_century)


def _strptime(cell: str, date_format: str) -> datetime.datetime | None:
    spelt_out = {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%T": "%H:%M:%S", "%R": "%H:%M", "%Z": "UTC"}
    form = date_format.replace("%C%y", "%Y")
    form = re.sub("%.", lambda code: spelt_out.get(code[0], code[0]), form)
    try:
        time = datetime.datetime.strptime(cell, form)
    except ValueError:
        return None
    # strptime takes a day 366 or a week 53 from the next year, and %Y%m%d from seven digits.
    has_its_year = all(time.strftime(year) in cell for year in re.findall("%[GYy]", form))
    if not has_its_year or (cell.isdigit() and len(cell) != len(time.strftime(form))):
        return None
    return time.astimezone(datetime.timezone.utc).replace(tzinfo=None) if time.tzinfo else time


@cache
def check_format(date_format: str) -> None:
    """Refuse a format with a code that strptime accepts and then ignores."""
    example = _PROBE.strftime(date_format)
    time = _strptime(example, date_format)
    is_applied = time and time.replace(tzinfo=_PROBE.tzinfo).strftime(date_format) == example
    if not is_applied or ("%p" in date_format and "%I" not in date_format):
        raise ValueError(
            Message(
                Option("date_format"),
                f" {date_format!r} has a code that cannot be applied. A week needs its year and a "
                "weekday, as in '%G-W%V-%u', and %p needs %I",
            )
        )
