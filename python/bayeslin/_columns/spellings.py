"""A level or a key is the same one however it arrives: padded, as a number, or as a date."""

import datetime
import re
from collections.abc import Collection

from bayeslin._columns.schema import as_number
from bayeslin._columns.text.numbers import duration_days
from bayeslin._columns.values import Values

_NANOSECONDS = re.compile(r"(?<=\.\d{6})\d+")


def spelt_like(values: Values, known: Collection[str], name: str, *, were_numbers: bool) -> Values:
    """Return levels under the names that the `known` ones have for the same values.

    A text file may have 01, 1.50, True or 2024-01-01 00:00:00. Text never becomes another number,
    since 1 and 01 may be two codes.
    """
    unknown = set(values.levels).difference(known)
    if not unknown:
        return values
    meaning = _number_or_time if were_numbers else _text_or_time
    spellings: dict[object, list[str]] = {}
    for level in known:
        spellings.setdefault(meaning(level), []).append(level)
    respelt = {}
    for level in unknown:
        days = None if were_numbers else spellings.get(as_number(level))  # of a duration
        matches = spellings.get(meaning(level)) or days or [level.strip()]
        respelt[level] = level.strip() if level.strip() in matches else matches[0]
        if were_numbers and len(matches) > 1 and values.levels.index(level) in values.array:
            raise ValueError(
                f"{name} has the number {level}, which may be {matches[0]!r} or {matches[1]!r}. "
                "Pass that column as text"
            )
    return values._replace(levels=[respelt.get(level, level) for level in values.levels])


def _text_or_time(level: str) -> object:
    time = _time_of(text := level.strip())
    return text if time is None else time


def _number_or_time(level: str) -> object:
    if (number := as_number(text := level.strip())) is not None:
        return int(text) if text.lstrip("-").isdecimal() else number
    truth = {"false": 0, "true": 1}.get(text.lower())
    return _text_or_time(text) if truth is None else truth


def _time_of(level: str) -> tuple[datetime.datetime, str] | float | None:
    """Return the moment that a level spells, with any digits beyond microseconds, or its days."""
    if not level[:2].lstrip("-")[:1].isdigit():
        return None
    if (days := duration_days(level)) is not None:
        return days
    if not re.match(r"\d{4}-\d\d-\d\d", level):
        return None
    try:
        moment = datetime.datetime.fromisoformat(_NANOSECONDS.sub("", level).replace("Z", "+00:00"))
    except ValueError:
        return None
    aware = moment if moment.tzinfo else moment.replace(tzinfo=datetime.timezone.utc)
    return aware, "".join(_NANOSECONDS.findall(level)).rstrip("0")
