"""The keys of groups: columns of integers, text or dates, as sorted keys and a code a row."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.errors import WrongTypeError
from bayeslin._columns.schema import CATEGORY, DATE, level_text
from bayeslin._columns.spellings import spelt_like
from bayeslin._columns.values import Values, exact_times, from_objects
from bayeslin._persist.state import State, require_intact

Codes = NDArray[np.int32]
UNSEEN = -1  # the code of a key that is not among the known ones

_INTEGERS, _TEXT, _DATES = "integers", "text", "dates"
_TIME, _FINE_TIME = "datetime64[us]", "datetime64[ns]"  # the second only if some key needs it
_FINE_DATES = "nanoseconds"  # the saved kind of the second
_WHOLE = re.compile(r"0|-?[1-9][0-9]*")  # as an integer is printed, so 007 is not one
_ANY_WHOLE = re.compile(r"([-+]?[0-9]+)(\.0*)?")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?)?")


class Keys:
    """Distinct keys in sorted order. With several columns each is a tuple. Immutable.

    `levels` holds each column's distinct values, sorted, and `places` has a row for each key, with
    its place in each column's levels.
    """

    def __init__(self, names: Sequence[str], levels: Sequence[NDArray[Any]], places: Codes) -> None:
        self.names, self.levels, self.places = tuple(names), tuple(levels), places

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, code: int) -> Any:
        """Return one key, as Python's int, str, date or datetime, or a tuple of them."""
        pairs = zip(self._shown, self.places[code], strict=True)
        key = tuple(levels.item(place) for levels, place in pairs)
        return key if len(key) > 1 else key[0]

    @cached_property
    def _shown(self) -> list[NDArray[Any]]:
        return [_for_users(levels) for levels in self.levels]

    @property
    def text_columns(self) -> list[str]:
        """The columns whose keys are text, which a reader of new rows must not take for numbers."""
        return [
            name
            for name, levels in zip(self.names, self.levels, strict=True)
            if _kind(levels) == _TEXT
        ]

    def columns(self) -> dict[str, NDArray[Any]]:
        """Return each column's part of every key."""
        return {name: self._shown[j][self.places[:, j]] for j, name in enumerate(self.names)}

    def array(self) -> NDArray[Any]:
        """Return the keys as users see them: int64, datetime64, or objects for text and tuples."""
        first, *others = self.columns().values()
        if not others:
            return first
        tuples = zip(first.tolist(), *(column.tolist() for column in others), strict=True)
        return np.fromiter(tuples, dtype=object, count=len(self))

    def labels(self) -> list[str]:
        """Return the keys as text, for tables."""
        texts = [_as_text(levels[self.places[:, j]]) for j, levels in enumerate(self.levels)]
        return [", ".join(parts) for parts in zip(*texts, strict=True)]

    def index(self, key: object) -> int:
        """Return the code of one key, in any spelling of a column, or raise KeyError."""
        parts = key if isinstance(key, tuple) else (key,)
        try:
            columns = {str(j): from_objects([part], "key") for j, part in enumerate(parts)}
            code = int(self.codes_of(columns, 1)[0])
        except (TypeError, ValueError):
            code = UNSEEN
        if code == UNSEEN:
            raise KeyError(key)
        return code

    def codes_of(self, columns: Mapping[str, Values], n_rows: int, first_row: int = 0) -> Codes:
        """Return the codes of new rows, with UNSEEN for a key that is not here."""
        keys, codes = read_keys(columns, n_rows, first_row, as_given=True)
        return recoded(codes, self.find(keys))

    def find(self, other: "Keys") -> Codes:
        """Return the code here of each key of `other`, or UNSEEN."""
        other = self._aligned(other)
        if not len(self) or not len(other):
            return np.full(len(other), UNSEEN, dtype=np.int32)
        columns = [self._places_of(j, other)[other.places[:, j]] for j in range(len(self.names))]
        if len(columns) == 1:
            return columns[0]
        places = np.column_stack(columns)
        codes = _search(self._ranks, self._rank(places))
        codes[(places == UNSEEN).any(axis=1)] = UNSEEN
        return codes

    def union(self, other: "Keys") -> tuple["Keys", Codes, Codes]:
        """Return the keys of both sides, and the new codes of these keys and of the other's."""
        other = self._aligned(other)
        kinds = list(map(_kind, self.levels))
        # Text is merged sooner than it is looked up.
        is_quick = _TEXT not in kinds and kinds == list(map(_kind, other.levels))
        if is_quick and (found := self.find(other)).min(initial=0) != UNSEEN:
            return self, np.arange(len(self), dtype=np.int32), found
        columns = []
        for j, name in enumerate(self.names):
            levels, codes = _distinct(_together(self.levels[j], other.levels[j], name))
            places = np.concatenate([self.places[:, j], other.places[:, j] + len(self.levels[j])])
            columns.append((levels, codes[places]))
        keys, codes = _combined(self.names, columns)
        return keys, codes[: len(self)], codes[len(self) :]

    def take(self, kept: NDArray[Any]) -> "Keys":
        """Return some of the keys, which are given by a mask or by rising codes."""
        numbered = [_core.number_keys(column) for column in self.places[kept].T]
        levels = [column[used] for column, (used, _) in zip(self.levels, numbered, strict=True)]
        return Keys(self.names, levels, np.column_stack([codes for _, codes in numbered]))

    def of_columns(self, names: Sequence[str]) -> tuple["Keys", Codes]:
        """Return the keys that some of the columns make, and each present key's code among them."""
        if tuple(names) == self.names:
            return self, np.arange(len(self), dtype=np.int32)
        chosen = map(self.names.index, names)
        return _combined(names, [(self.levels[j], self.places[:, j].copy()) for j in chosen])

    def renamed(self, names: Sequence[str]) -> "Keys":
        return Keys(names, self.levels, self.places)

    def _aligned(self, other: "Keys") -> "Keys":
        """Return `other` with its columns in this order, if it has the same names."""
        if len(other.names) != len(self.names):
            raise ValueError(
                f"the keys have {len(other.names)} column(s) here, but had {len(self.names)} "
                f"before: {list(self.names)}"
            )
        if other.names == self.names or set(other.names) != set(self.names):
            return other
        order = [other.names.index(name) for name in self.names]
        return Keys(self.names, [other.levels[j] for j in order], other.places[:, order])

    def _places_of(self, j: int, other: "Keys") -> Codes:
        """Return the place among column j's levels of each level of the other's column j."""
        known, new, name = self.levels[j], other.levels[j], other.names[j]
        if _kind(known) == _kind(new) == _TEXT and 8 * len(new) > len(known):
            levels, codes = _distinct(np.concatenate([known, new]))
            if len(levels) == len(known):  # with so many, this is quicker than a dict
                return codes[len(known) :]
        if _kind(known) == _TEXT:
            places, texts = self._text_places[j], _as_text(new)
            found = [places.get(text, UNSEEN) for text in texts]
            if UNSEEN in found and (
                _kind(new) != _TEXT or self._has_padding[j] or _is_padded(texts)
            ):
                values = Values(CATEGORY, np.arange(len(texts)), texts)
                values = spelt_like(values, places, name, were_numbers=_kind(new) == _INTEGERS)
                found = [places.get(text, UNSEEN) for text in values.levels]
            return np.array(found, dtype=np.int32)
        if _kind(new) == _kind(known):
            return _search(known, new)
        texts = [text.strip() for text in _as_text(new)]
        if _kind(known) == _INTEGERS:
            matches = [_ANY_WHOLE.fullmatch(text) for text in texts]
            readable = {i: str(int(match[1])) for i, match in enumerate(matches) if match}
        else:
            readable = {i: text for i, text in enumerate(texts) if _MOMENT.fullmatch(text)}
        if not readable:
            raise _other_kind(name, new, known)
        codes = np.full(len(new), UNSEEN, dtype=np.int32)
        codes[list(readable)] = _search(known, _parsed(list(readable.values())))
        return codes

    @cached_property
    def _has_padding(self) -> list[bool]:
        """Keys that an earlier release saved may have spaces around them."""
        return [_is_padded(list(places)) for places in self._text_places]

    @cached_property
    def _text_places(self) -> list[dict[str, int]]:
        texts: list[Any] = [
            levels.tolist() if _kind(levels) == _TEXT else [] for levels in self.levels
        ]
        return [{text: place for place, text in enumerate(listed)} for listed in texts]

    def _rank(self, places: Codes) -> NDArray[Any]:
        """Return one number for each row of places, which sorts as the rows do."""
        is_small = math.prod(map(len, self.levels)) < 2**63
        ranks = np.zeros(len(places), dtype=np.int64 if is_small else object)
        for levels, column in zip(self.levels, places.T, strict=True):
            ranks = ranks * len(levels) + column.astype(ranks.dtype)
        return ranks

    @cached_property
    def _ranks(self) -> NDArray[Any]:
        return self._rank(self.places)

    def state(self) -> State:
        def saved(levels: NDArray[Any]) -> object:
            return levels.tolist() if levels.dtype == object else levels.view(np.int64)

        return {
            "names": list(self.names),
            "kinds": [
                _FINE_DATES if each.dtype == _FINE_TIME else _kind(each) for each in self.levels
            ],
            "levels": [saved(levels) for levels in self.levels],
            "places": self.places,
        }

    @classmethod
    def from_state(cls, state: State) -> "Keys":
        names, places = state["names"], state["places"]
        levels = [_restored(*pair) for pair in zip(state["kinds"], state["levels"], strict=True)]
        is_named = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
        is_table = isinstance(places, np.ndarray) and places.dtype == np.int32 and places.ndim == 2
        require_intact(is_named and is_table, "the list of keys")
        require_intact(0 < len(names) == len(levels) == places.shape[1], "the list of keys")
        for distinct, column in zip(levels, places.T, strict=True):
            is_each_used = np.array_equal(_core.number_keys(column)[0], np.arange(len(distinct)))
            require_intact(is_each_used and _is_rising(distinct), "the list of keys")
        keys = cls(names, levels, places)
        require_intact(_is_rising(keys._ranks), "the order of the keys")
        return keys


def read_keys(
    columns: Mapping[str, Values], n_rows: int, first_row: int = 0, *, as_given: bool = False
) -> tuple[Keys, Codes]:
    """Return the keys that the columns make together, and each row's code.

    Text that spells only integers, or only dates, becomes those. But keys that are only to be
    looked up among others keep their text `as_given`, and it is not sorted.
    """
    if not columns:
        raise ValueError("the keys have no columns")
    numbered = []
    for name, values in columns.items():
        if len(values.array) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but {name} has {len(values.array)}")
        numbered.append(_numbered(values, name, first_row, as_given))
    return _combined(list(columns), numbered)


def places_among(kept: NDArray[np.bool_]) -> Codes:
    """Return each key's code among the `kept` ones, or UNSEEN."""
    places: Codes = kept.cumsum(dtype=np.int32) * kept - 1
    return places


def recoded(codes: Codes, places: Codes) -> Codes:
    """Return `places[codes]`, which costs nothing if no code moves."""
    return codes if np.array_equal(places, np.arange(len(places))) else places.take(codes)


def _combined(
    names: Sequence[str], columns: Sequence[tuple[NDArray[Any], Codes]]
) -> tuple[Keys, Codes]:
    first, codes = columns[0]
    places = np.arange(len(first), dtype=np.int32)[:, None]
    for levels, column in columns[1:]:
        pairs, codes = _core.number_keys(codes * np.int64(len(levels)) + column)
        earlier, last = np.divmod(pairs, max(len(levels), 1))
        places = np.column_stack([places[earlier], last.astype(np.int32)])
    return Keys(names, [levels for levels, _ in columns], places), codes


def _numbered(
    values: Values, name: str, first_row: int, as_given: bool
) -> tuple[NDArray[Any], Codes]:
    """Return a column's sorted levels and its codes. Only the distinct values are converted."""

    def refuse_gaps(gaps: NDArray[np.bool_]) -> None:
        if gaps.any():
            raise ValueError(
                f"{name} has a missing key at row {first_row + gaps.argmax()}. Every row needs a "
                "group: drop such rows, or give them a key of their own"
            )

    def refuse_others(is_bad: NDArray[np.bool_]) -> None:
        if is_bad.any():
            row = is_bad.argmax()
            raise WrongTypeError(
                f"{name} holds {values.array[row]} at row {first_row + row}, but keys are "
                "integers, text or dates. Round it, or pass it as text"
            )

    array = values.array
    if values.kind == DATE:
        refuse_gaps(np.isnan(array))
        refuse_others(np.isinf(array))
        times, codes = _distinct(exact_times(values))
        return _in_key_units(times), codes
    if values.integers is not None:
        refuse_gaps(np.isnan(array))
        array = values.integers
    if array.dtype == object:
        found, codes = _distinct(array)
    else:
        kind = {"f": np.float64, "u": np.uint64}.get(array.dtype.kind, np.int64)
        bits, codes = _core.number_keys(array.astype(kind, copy=False).view(np.int64))
        found = bits.view(kind)
    if values.kind == CATEGORY:
        if found.min(initial=0) < 0:
            refuse_gaps(array < 0)
        texts = list(map(values.levels.__getitem__, found.tolist()))
        if as_given:
            return _objects(texts), codes
        texts = list(map(str.strip, texts))
        is_spelt = all(map(_WHOLE.fullmatch, texts)) or all(map(_MOMENT.fullmatch, texts))
        found = _parsed(texts) if is_spelt else _objects(texts)
    elif found.dtype.kind == "i":  # these are sorted already
        return found, codes
    elif found.dtype.kind in "fO":
        numbers = found.astype(np.float64)
        if (is_broken := ~np.isfinite(numbers) | (numbers != np.floor(numbers))).any():
            refuse_gaps(np.isnan(numbers)[codes])
            refuse_others(is_broken[codes])
    levels, places = _distinct(_integers(found) if _kind(found) == _INTEGERS else found)
    return levels, recoded(codes, places)


def _is_padded(texts: list[str]) -> bool:
    return texts != list(map(str.strip, texts))


def _distinct(items: NDArray[Any]) -> tuple[NDArray[Any], Codes]:
    if items.dtype != object:
        levels, codes = _core.number_keys(items.view(np.int64))
        return levels.view(items.dtype), codes
    if len(items) and isinstance(items[0], str):
        firsts, codes = _core.number_texts(items.tolist())
        return items[firsts], codes
    order = np.array(sorted(range(len(items)), key=items.tolist().__getitem__), dtype=np.intp)
    ordered, is_first = items[order], np.ones(len(items), dtype=bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    places = np.empty(len(items), dtype=np.int32)
    places[order] = is_first.cumsum() - 1
    return ordered[is_first], places


def _objects(items: Sequence[object]) -> NDArray[Any]:
    return np.fromiter(items, dtype=object, count=len(items))


def _integers(whole: NDArray[Any]) -> NDArray[Any]:
    """Return whole numbers as int64, or as Python's integers if that cannot hold them."""
    if not len(whole) or -(2**63) <= int(whole.min()) <= int(whole.max()) < 2**63:
        return whole.astype(np.int64, copy=False)
    return _objects([int(item) for item in whole.tolist()])


def _in_key_units(times: NDArray[Any]) -> NDArray[Any]:
    is_fine = times.dtype == _FINE_TIME and (times.view(np.int64) % 1000).any()
    return times if is_fine else times.astype(_TIME)


def _parsed(texts: Sequence[str]) -> NDArray[Any]:
    """Convert texts that all spell integers, or that all spell dates."""
    if not texts or _WHOLE.fullmatch(texts[0]):
        return _integers(_objects([int(text) for text in texts]))
    try:
        return _in_key_units(np.array(texts, dtype="datetime64"))
    except ValueError:  # such as a 13th month
        return _objects(texts)


def _kind(levels: NDArray[Any]) -> str:
    if levels.dtype.kind == "M":
        return _DATES
    return _TEXT if len(levels) and isinstance(levels[0], str) else _INTEGERS


def _for_users(levels: NDArray[Any]) -> NDArray[Any]:
    """Return whole days as dates. Times with nanoseconds stay numpy's, as datetime has none."""
    if _kind(levels) != _DATES:
        return levels
    if levels.dtype == _FINE_TIME:
        return _objects(list(levels))
    days = levels.astype("datetime64[D]")
    return days if (days == levels).all() else levels


def _as_text(levels: NDArray[Any]) -> list[str]:
    if _kind(levels) == _DATES:
        return list(map(str, np.datetime_as_string(levels, unit="auto").tolist()))
    return levels.tolist() if _kind(levels) == _TEXT else list(map(level_text, levels.tolist()))


def _search(known: NDArray[Any], new: NDArray[Any]) -> Codes:
    if known.dtype != new.dtype and not _kind(known) == _kind(new) == _DATES:
        known, new = known.astype(object), new.astype(object)
    places = np.minimum(np.searchsorted(known, new), len(known) - 1)
    return np.where(known[places] == new, places, UNSEEN).astype(np.int32)


def _together(first: NDArray[Any], second: NDArray[Any], name: str) -> NDArray[Any]:
    """Join the levels of two columns. Beside text, integers and dates become text."""
    if not len(first) or not len(second):
        return first if len(first) else second
    if _kind(first) == _kind(second):
        return np.concatenate([first, second])
    if _TEXT not in (_kind(first), _kind(second)):
        raise _other_kind(name, second, first)
    return _objects(_as_text(first) + _as_text(second))


def _other_kind(name: str, new: NDArray[Any], known: NDArray[Any]) -> Exception:
    return WrongTypeError(f"{name} holds {_kind(new)} here, but held {_kind(known)} before")


def _is_rising(items: NDArray[Any]) -> bool:
    return bool((items[1:] > items[:-1]).all())


def _restored(kind: object, saved: Any) -> NDArray[Any]:
    if isinstance(saved, list):
        wanted = {_TEXT: str, _INTEGERS: int}.get(str(kind))
        require_intact(wanted and all(type(item) is wanted for item in saved), "a key")
        return _objects(saved)
    is_vector = isinstance(saved, np.ndarray) and saved.dtype == np.int64 and saved.ndim == 1
    dtypes = {_INTEGERS: "int64", _DATES: _TIME, _FINE_DATES: _FINE_TIME}
    require_intact(is_vector and kind in list(dtypes), "a key")
    levels: NDArray[Any] = saved.view(dtypes[str(kind)])
    return levels
