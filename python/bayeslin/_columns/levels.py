"""Levels that are spelt differently, but may be the same."""

import datetime
import re
import unicodedata
from collections.abc import Sequence

from bayeslin._columns.doubts import doubt
from bayeslin._columns.keys import Keys
from bayeslin._columns.schema import MAX_LEVELS, FeatureSet, as_number, listed
from bayeslin._columns.values import Values

_GROUPS_SHOWN = 5  # enough to show the pattern
_SHORTEST_WORD = 4  # in a shorter level, such as "Å" or "sí", an accent is likely to be meant
_DURATION = re.compile(r"(-?\d+) days?,? \+?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def spelt_like(values: Values, known: Sequence[str], *, were_numbers: bool) -> Values:
    """Levels under the names that another source gave to the same values.

    A text file may have 01, 1.50, True or 2024-01-01 00:00:00. Text never becomes another number,
    since 1 and 01 may be two codes.
    """
    unknown = set(values.levels).difference(known)
    meanings = {level: _meaning(level) for level in unknown}
    if all(meaning is None for meaning in meanings.values()):
        return values
    spellings: dict[object, list[str]] = {}
    for level in known:
        meaning = _meaning(level) if were_numbers else _time_of(level)
        spellings.setdefault(meaning, []).append(level)
    spellings.pop(None, None)
    matches = [spellings.get(meanings.get(level), ()) for level in values.levels]
    pairs = zip(values.levels, matches, strict=True)
    return values._replace(levels=[own[0] if len(own) == 1 else level for level, own in pairs])


def _meaning(level: str) -> object:
    if (number := as_number(level)) is not None:
        return int(level) if level.lstrip("-").isdecimal() else number
    return {"false": 0, "true": 1}.get(level.lower(), _time_of(level))


def _time_of(level: str) -> datetime.datetime | float | None:
    """The moment, or the number of days, that a level spells."""
    if found := _DURATION.fullmatch(level):
        days, hours, minutes, seconds = map(float, found.groups())
        length = datetime.timedelta(days, seconds, minutes=minutes, hours=hours)
        return length / datetime.timedelta(1)
    if not re.match(r"\d{4}-\d\d-\d\d", level):
        return None
    try:
        moment = datetime.datetime.fromisoformat(level.replace("Z", "+00:00"))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=datetime.timezone.utc)


def warn_of_spellings(features: FeatureSet, *earlier: FeatureSet | None) -> None:
    """Warn of levels that look like one, unless an `earlier` set of features had them all."""
    if not features.columns or features in earlier:
        return
    seen = [column for own in earlier if own for column in own.columns if column.levels]
    found = []
    for column in (column for column in features.columns if column.levels):
        before = [set(own.levels) for own in seen if own.name == column.name]
        if any(levels.issuperset(column.levels) for levels in before):
            continue
        found += [
            f"{listed(group)} in column {column.name!r}"
            for group in _alike(column.levels)
            if not any(levels.issuperset(group) for levels in before)
        ]
    _warn_of("levels", "has its own coefficient", found)


def warn_of_key_spellings(keys: Keys) -> None:
    """The same for groups. More keys than a column may have levels are likely to be codes."""
    found = [
        f"{listed(group)} in {name!r}"
        for name, levels in zip(keys.names, keys.levels, strict=True)
        if name in keys.text_columns and len(levels) <= MAX_LEVELS
        for group in _alike(levels.tolist())
    ]
    _warn_of("keys", "is a group of its own", found)


def _alike(levels: Sequence[str]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for level in levels:
        groups.setdefault(_bare(level), []).append(level)
    return [group for group in groups.values() if len(group) > 1]


def _warn_of(kind: str, effect: str, found: list[str]) -> None:
    if found:
        more = f"; and {len(found) - _GROUPS_SHOWN} more" * (len(found) > _GROUPS_SHOWN)
        doubt(
            f"these {kind} differ only in case, accents, spaces or punctuation, and each {effect}: "
            f"{'; '.join(found[:_GROUPS_SHOWN])}{more}. If they are the same, give them one "
            "spelling"
        )


def _bare(level: str) -> str:
    """A level without what typing varies. Signs, as in A+ and C#, and a number's marks stay."""
    if level.isascii() and level.isalnum():
        return level.lower()
    text = re.sub(r"[\u200b\ufeff]", "", unicodedata.normalize("NFKC", level)).casefold().strip()
    if not any(map(str.isalpha, text)):
        return text
    if len(text) >= _SHORTEST_WORD:
        text = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    text = re.sub(r"^(['\"])(.+)\1$", r"\2", text)
    text = re.sub(r"[\s.,;:!]+$", "", text).replace("’", "'")
    # Marks between two letters only part words: St. Albans, New-York, U.S.A.
    text = re.sub(r"(?<=[^\W\d_])[\s.,_'-]+(?=[^\W\d_])", "", text)
    return " ".join(text.split())
