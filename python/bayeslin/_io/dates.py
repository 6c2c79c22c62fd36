"""Dates written as text. Each function takes trimmed Arrow strings, with nulls for gaps."""

import datetime
import re
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats
from bayeslin._base.messages import Message, Option

ISO = "ISO 8601"

_YEAR_1000 = -365 * 970  # %Y also takes two digits, as a year of the first century
_YEAR_2040 = 25_567  # from 40 to 68, a year is as likely to be of the last century
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
_PROBE = datetime.datetime(2023, 11, 24, 15, 47, 58, tzinfo=datetime.timezone.utc)
_SAMPLE_DATES = 500  # each format is tried on about so many

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAYS = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",
    rf"\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?",
    rf"{_MONTH} \d\d?,? \d{{4}}",
]
DATE_PATTERN = rf"^({'|'.join(_DAYS)})([T ]\d\d?:\d\d.*)?$"

_FORMATS = [
    ISO,
    *(
        mark.join(f"%{part}" for part in order)
        for mark in "/.-"
        for order in ["Ymd", "dmY", "mdY", "dmy", "mdy", "ymd"]
    ),
    *["%d %b %Y", "%d-%b-%Y", "%d %b %y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y"],
]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", "T%H:%M:%S"]
_ISO_PATTERN = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?))$"

# Older versions of Arrow read 31 February as a day in March.
_ROLLS_OVER = pc.strptime("2023-02-31", "%Y-%m-%d", "s", error_is_null=True).is_valid


def example(form: str) -> str:
    return _PROBE.strftime(form)


@cache
def check_format(form: str) -> None:
    """Parsers accept some codes and then ignore them, as with a week that has no day."""
    codes = set(re.findall("%[-_]?(.)", form))
    try:
        day = as_days(pa.array([example(form)]), form)[0]
        again = _EPOCH + datetime.timedelta(seconds=round(day * 86_400))
        is_applied = again.strftime(form) == example(form)
    except ValueError:
        is_applied = False
    if not is_applied or "s" in codes or ("p" in codes and codes.isdisjoint("Il")):
        raise ValueError(
            Message(
                Option("date_format"),
                f" {form!r} has a code that cannot be applied. A week needs its year and a "
                "weekday, as in '%G-W%V-%u', and %p needs %I",
            )
        )


def in_doubtful_century(days: Floats, form: str) -> NDArray[np.bool_]:
    return (days >= _YEAR_2040) & bool(re.search("%[yDx]", form))


def as_days(text: Any, form: str) -> Floats:
    """Days since 1970 UTC, or NaN where `form` does not fit. A time may follow the date."""
    if form == ISO:
        return _days(_from_iso(text))
    days = np.full(len(text), np.nan)
    for time in _TIMES[:1] if re.search("%[HIT]", form) else _TIMES:
        parsed = _days(_parsed(text, form + time))
        days = np.where(np.isnan(days) & (parsed > _YEAR_1000), parsed, days)
        if np.isnan(days).sum() == text.null_count:
            break
    return days


def _parsed(text: Any, form: str) -> Any:
    form = form.replace("%Z", "UTC")  # the name of any other zone would be ignored
    if re.search("%[GVUWj]", form):  # which Arrow ignores
        coded = text.dictionary_encode()
        found = [_in_python(cell, form) for cell in coded.dictionary.to_pylist()]
        return pa.array(found, pa.timestamp("s")).take(coded.indices)
    times = pc.strptime(text, form, "s", error_is_null=True)
    if not _ROLLS_OVER:
        return times

    def is_impossible(cell: str) -> bool:
        try:
            datetime.datetime.strptime(cell, form)
        except ValueError as error:
            return "range" in str(error)
        return False

    is_doubtful = pc.and_(
        pc.less_equal(pc.day(times), 4), pc.match_substring_regex(text, "29|3[01]")
    )
    impossible = list(filter(is_impossible, pc.unique(text.filter(is_doubtful)).to_pylist()))
    return pc.if_else(pc.is_in(text, pa.array(impossible, text.type)), None, times)


def _in_python(cell: str, form: str) -> datetime.datetime | None:
    try:
        time = datetime.datetime.strptime(cell, form)
    except ValueError:
        return None
    # A day 366 or a week 53 that the year lacks is taken from the next year.
    return time if all(time.strftime(year) in cell for year in re.findall("%[GYy]", form)) else None


def _days(times: Any) -> Floats:
    array = times.to_numpy(zero_copy_only=False)
    return (array - np.datetime64(0, "D")) / np.timedelta64(1, "D")


def _from_iso(text: Any) -> Any:
    for zone in (None, "UTC"):
        try:
            return text.cast(pa.timestamp("us", zone))
        except pa.ArrowInvalid:
            continue
    # Arrow wants a zone on every value or on none, and no more digits than its unit holds.
    for pattern, replacement in [
        (r"(\.\d{6})\d+", r"\1"),
        (r" ?(UTC|GMT)$", "Z"),
        (r" ([+-]\d\d:?\d\d)$", r"\1"),
        (r"^(\d{4}-\d\d-\d\d)$", r"\1T00:00"),
        (r"([T ]\d\d:[\d:.]+)$", r"\1Z"),
    ]:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return _cast_valid(pc.if_else(pc.match_substring_regex(text, _ISO_PATTERN), text, None))


def _cast_valid(text: Any) -> Any:
    """Valid up to the first impossible date, such as 30 February, and null from there on."""
    kind = pa.timestamp("us", "UTC")
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        if len(text) == 1:
            return pa.nulls(1, kind)
    head, tail = text[: len(text) // 2], text[len(text) // 2 :]
    try:
        return pa.concat_arrays([head.cast(kind), _cast_valid(tail)])
    except pa.ArrowInvalid:
        return pa.concat_arrays([_cast_valid(head), pa.nulls(len(tail), kind)])


def likely_formats(text: Any) -> list[str]:
    """The formats that fit the most values. More than one means that the text is ambiguous."""
    text = pc.unique(text.drop_null())
    if pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d($|[T ]\d\d:[^M]*$)").true_count == len(
        text
    ):
        return [ISO]
    text = text[:: max(len(text) // _SAMPLE_DATES, 1)]
    readings = {form: as_days(text, form) for form in _FORMATS}
    fewest = min(np.isnan(days).sum() for days in readings.values())
    best = [form for form, days in readings.items() if np.isnan(days).sum() == fewest]
    if fewest == len(text) or best[0] == ISO:
        return [ISO]
    return best
