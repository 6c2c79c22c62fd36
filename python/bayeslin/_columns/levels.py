"""The warning for levels that are spelt differently, but may be the same."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._columns.keys import Keys
from bayeslin._columns.schema import DENSE_LEVELS, FeatureSet, listed

_GROUPS_SHOWN = 5  # enough to show the pattern
_SHORTEST_WORD = 4  # in a shorter level, such as "Å" or "sí", an accent is likely to be meant


# Not warnings.catch_warnings, which would silence every thread.
_is_part = ContextVar("_is_part", default=False)


@contextmanager
def as_one_part() -> Iterator[None]:
    """Give no warning for a part of the rows, because the caller will warn of the whole."""
    token = _is_part.set(True)
    try:
        yield
    finally:
        _is_part.reset(token)


def warn_of_spellings(features: FeatureSet, *earlier: FeatureSet | None) -> None:
    """Warn of levels that look like one, unless an `earlier` set of features had them all."""
    if not features.columns or features in earlier:
        return
    seen: dict[str, list[set[str]]] = {}
    for column in (column for each in earlier if each for column in each.columns if column.levels):
        seen.setdefault(column.name, []).append(set(column.levels))
    found = []
    for column in (each for each in features.columns if 0 < len(each.levels) <= DENSE_LEVELS):
        before = seen.get(column.name, ())
        if any(levels.issuperset(column.levels) for levels in before):
            continue
        found += [
            f"{listed(group)} in column {column.name!r}"
            for group in _alike(column.levels)
            if not any(levels.issuperset(group) for levels in before)
        ]
    _warn_of("levels", "has its own coefficient", found)


def warn_of_key_spellings(keys: Keys) -> None:
    """Warn of keys that look like one, unless there are so many that they are likely codes."""
    found = [
        f"{listed(group)} in {name!r}"
        for name, levels in zip(keys.names, keys.levels, strict=True)
        if name in keys.text_columns and len(levels) <= DENSE_LEVELS
        for group in _alike(levels.tolist())
    ]
    _warn_of("keys", "is a group of its own", found)


def _alike(levels: Sequence[str]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for level in levels:
        groups.setdefault(_bare(level), []).append(level)
    return [group for group in groups.values() if len(group) > 1]


def _warn_of(kind: str, effect: str, found: list[str]) -> None:
    if found and not _is_part.get():
        more = f"; and {len(found) - _GROUPS_SHOWN} more" if len(found) > _GROUPS_SHOWN else ""
        warn(
            f"these {kind} differ only in case, accents, spaces or punctuation, and each {effect}: "
            f"{'; '.join(found[:_GROUPS_SHOWN])}{more}. If they are the same, give them one "
            "spelling",
            BayeslinWarning,
        )


def _bare(level: str) -> str:
    """Return a level without case, accents or punctuation. The signs in A+, C# and 1.5 stay."""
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
