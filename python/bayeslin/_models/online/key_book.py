"""A bank's keys, each with its slot: its place in the order in which the keys came."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arguments import integer
from bayeslin._base.errors import WrongTypeError
from bayeslin._base.messages import Message, Option
from bayeslin._columns.keys import Codes, Keys, read_keys
from bayeslin._columns.schema import CATEGORY
from bayeslin._columns.spellings import spelt_like
from bayeslin._columns.values import Columns, Values, from_numpy, from_objects
from bayeslin._models.online.rows import times_of
from bayeslin._persist.state import State, require_intact

Slots = NDArray[np.int64]

_INTEGERS, _TEXT, _DATES = "integers", "text", "dates"
_WHOLE = re.compile(r"\s*([-+]?[0-9]+)(\.0*)?\s*")
_ONE_ROW = np.zeros(1, np.int32)


class Routes(NamedTuple):
    """Row i belongs to the key in `slots[codes[i]]`. Slots from the book's length on are `new`."""

    codes: Codes
    slots: Slots
    new: list[Any]
    names: tuple[str, ...]
    kinds: list[str]


class KeyBook:
    """The first keys settle whether each column holds integers, text or dates.

    A key that comes later in another form is looked up as that kind. Finding keys adds none.
    """

    def __init__(self, max_keys: int) -> None:
        self.max_keys = integer(max_keys, "max_keys", least=1)
        self.slots: dict[Any, int] = {}  # by an int, a str or a time, or a tuple of them
        self.names: tuple[str, ...] = ()
        self._kinds: list[str] = []
        self._other_forms: dict[Any, int] = {}  # the slots of keys as `of_one` has been given them
        self._by_stem: dict[int, dict[str, set[str]]] = {}  # a column's texts, once they are needed
        self._sorted: tuple[Keys, Slots] | None = None

    def __len__(self) -> int:
        return len(self.slots)

    def of_one(self, key: Any) -> Routes:
        if hasattr(key, "_fields"):  # a namedtuple equals a tuple, but is read by its names
            return self.of_list([key])
        if (slot := self.slots.get(key, self._other_forms.get(key))) is not None:
            return Routes(_ONE_ROW, np.array([slot]), [], self.names, self._kinds)
        is_text = type(key) is str and key.isascii() and key == key.strip() and not self._by_stem
        if self._kinds == [_INTEGERS if type(key) is int else is_text and _TEXT]:
            return Routes(_ONE_ROW, np.array([len(self)]), [key], self.names, self._kinds)
        if not (routes := self.of_list([key])).new:
            self._other_forms[key] = int(routes.slots[0])
        return routes

    def of_list(self, listed: Sequence[Any]) -> Routes:
        """Find keys that are each one value, or a tuple of them."""
        rows = [key if isinstance(key, tuple) else (key,) for key in listed]
        if len({len(row) for row in rows}) != 1:
            raise ValueError("the keys must be one or more, and all tuples of one length if any is")
        names = ["group"] if len(rows[0]) == 1 else [f"group{j}" for j in range(len(rows[0]))]
        names = list(getattr(rows[0], "_fields", names))
        columns = zip(names, zip(*rows, strict=True), strict=True)
        return self.of_columns({name: from_objects(list(each), name) for name, each in columns})

    def of_columns(self, columns: Columns | None) -> Routes:
        assert columns
        n_rows = len(next(iter(columns.values())).array)
        keys, codes = read_keys(columns, n_rows, as_given=True)
        if self.slots:
            return self.of_keys(keys, codes)
        # A categorical holds its integers and dates as text. Any other text stays text.
        kinds = [
            _kind(read_keys({name: values}, n_rows)[0].levels[0] if values.is_declared else levels)
            for (name, values), levels in zip(columns.items(), keys.levels, strict=True)
        ]
        return self.of_keys(keys, codes, kinds)

    def of_keys(self, keys: Keys, codes: Codes = _ONE_ROW, kinds: Sequence[str] = ()) -> Routes:
        """Columns are matched by name if they have the book's names, and otherwise in order."""
        names = self.names or keys.names
        kinds = self._kinds or list(kinds or map(_kind, keys.levels))
        if len(keys.names) != len(names):
            raise ValueError(
                f"the keys have {len(keys.names)} column(s) here, but had {len(names)} before: "
                f"{list(names)}"
            )
        order = map(keys.names.index, names) if {*names} == {*keys.names} else range(len(names))
        columns = [
            self._as_kind(keys.levels[given], kinds[j], j, names[j])[keys.places[:, given]].tolist()
            for j, given in enumerate(order)
        ]
        listed = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        are_integers = {*kinds, *map(_kind, keys.levels)} == {_INTEGERS}
        if not are_integers and len(distinct := dict.fromkeys(listed)) < len(listed):
            # Two spellings have turned out to be one key.
            places = {key: place for place, key in enumerate(distinct)}
            codes, listed = np.array([places[key] for key in listed], np.int32)[codes], list(places)
        slots = np.array([self.slots.get(key, -1) for key in listed], dtype=np.int64)
        new = np.flatnonzero(slots < 0)
        slots[new] = len(self) + np.arange(len(new))
        return Routes(codes, slots, [listed[j] for j in new.tolist()], names, kinds)

    def _as_kind(self, levels: NDArray[Any], kind: str, j: int, name: str) -> NDArray[Any]:
        """Return the levels of column j as the book spells them."""
        given = _kind(levels)
        if not len(levels) or kind == given == _INTEGERS:
            return levels
        if kind == _TEXT:
            return np.array(self._as_texts(levels, j, name), dtype=object)
        try:
            if kind == _DATES and given != _INTEGERS:
                return _hashable(times_of(levels).datetimes())
            if given == _TEXT and all(matches := list(map(_WHOLE.fullmatch, levels))):
                return np.array([int(match[1]) for match in matches if match], dtype=object)
        except ValueError:
            pass
        raise WrongTypeError(f"{name} holds {given} here, but held {kind} before")

    def _as_texts(self, levels: NDArray[Any], j: int, name: str) -> Sequence[str]:
        if (given := _kind(levels)) == _TEXT and j not in self._by_stem:
            return list(map(str.strip, levels.tolist()))
        texts = _texts(levels)
        by_stem = self._stems(j)
        near = {text for each in texts for text in by_stem.get(_stem(each), ())}
        values = Values(CATEGORY, np.arange(len(texts)), texts)
        return spelt_like(values, near, name, were_numbers=given == _INTEGERS).levels

    def _stems(self, j: int) -> dict[str, set[str]]:
        if j not in self._by_stem:
            self._by_stem[j] = {}
            self._index(self.slots)
        return self._by_stem[j]

    def _index(self, keys: Iterable[Any]) -> None:
        for j, by_stem in self._by_stem.items():
            for text in keys if len(self._kinds) == 1 else (key[j] for key in keys):
                by_stem.setdefault(_stem(text), set()).add(text)

    def within_limit(self, routes: Routes) -> Routes:
        if (count := len(self) + len(routes.new)) > self.max_keys:
            raise ValueError(
                Message(
                    f"the bank would grow to {count:,} keys, past its limit of {self.max_keys:,}. "
                    "Check that the key is not an identifier of the row, or raise ",
                    Option("max_keys"),
                )
            )
        return routes

    def add(self, routes: Routes) -> None:
        if routes.new:
            self.names, self._kinds, self._sorted = routes.names, routes.kinds, None
            places = range(len(self), len(self) + len(routes.new))
            self.slots.update(zip(routes.new, places, strict=True))
            self._index(routes.new)

    def allow_text(self, name: str, texts: Sequence[str]) -> None:
        """Make a column of integers one of text, if it is to take text such as 3a or 007 too."""
        j = self.names.index(name) if name in self.names else None
        if j is None or self._kinds[j] != _INTEGERS:
            return
        if all((found := _WHOLE.fullmatch(text)) and str(int(found[1])) == text for text in texts):
            return
        columns = self._columns()
        columns[j] = list(map(str, columns[j]))
        listed = columns[0] if len(columns) == 1 else zip(*columns, strict=True)
        self.slots = {key: slot for slot, key in enumerate(listed)}
        self._kinds, self._sorted = [*self._kinds[:j], _TEXT, *self._kinds[j + 1 :]], None

    def _columns(self) -> list[Sequence[Any]]:
        return [list(self.slots)] if len(self._kinds) == 1 else list(zip(*self.slots, strict=True))

    def sorted(self) -> tuple[Keys, Slots]:
        """Return the keys in order, and the slot of each."""
        if self._sorted is None:
            named = zip(self.names, self._columns(), self._kinds, strict=True)
            columns = {name: _values(column, kind, name) for name, column, kind in named}
            columns = columns or {"groups": from_objects([], "groups")}
            keys, codes = read_keys(columns, len(self), as_given=True)
            self._sorted = keys, np.argsort(codes)
        return self._sorted

    def state(self) -> State:
        keys, slots = self.sorted()
        return {
            "max_keys": self.max_keys,
            "keys": keys.state() if self.slots else None,
            "slots": slots,
        }

    @classmethod
    def from_state(cls, state: State) -> "KeyBook":
        book, slots = cls(state["max_keys"]), state["slots"]
        if state["keys"] is None:
            return book
        keys = Keys.from_state(state["keys"])
        is_vector = isinstance(slots, np.ndarray) and slots.dtype == np.int64 and slots.ndim == 1
        is_order = is_vector and np.array_equal(np.sort(slots), np.arange(len(keys)))
        require_intact(is_order, "the keys' order")
        columns, order = [], np.argsort(slots)
        for j, levels in enumerate(keys.levels):
            levels = _hashable(levels) if _kind(levels) == _DATES else levels
            columns.append(levels[keys.places[order, j]].tolist())
            if _kind(levels) == _TEXT and any(text != text.strip() for text in levels):
                book._by_stem[j] = {}  # formats 1 and 2 kept the spaces around a key
        listed = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        book.add(Routes(_ONE_ROW, slots, listed, keys.names, list(map(_kind, keys.levels))))
        return book


def _kind(levels: NDArray[Any]) -> str:
    if levels.dtype.kind == "M":
        return _DATES
    return _TEXT if len(levels) and isinstance(levels[0], str) else _INTEGERS


def _texts(levels: NDArray[Any]) -> list[str]:
    is_time = _kind(levels) == _DATES
    return list(
        map(str, np.datetime_as_string(levels, unit="auto") if is_time else levels.tolist())
    )


def _stem(text: str) -> str:
    """Return what every spelling of one number or time has in common."""
    return text.strip().lstrip("+0").partition(".")[0][:10]


def _hashable(times: NDArray[Any]) -> NDArray[Any]:
    """Return Python's datetimes, but numpy's for the times that need nanoseconds."""
    whole = times.astype("M8[us]")
    keys = whole.astype(object)
    for place in np.flatnonzero(whole != times).tolist():
        keys[place] = times[place]
    return keys


def _values(column: Sequence[Any], kind: str, name: str) -> Values:
    if kind == _TEXT:
        places = {text: place for place, text in enumerate(sorted(set(column)))}
        return Values(CATEGORY, np.array([places[text] for text in column]), list(places))
    if kind == _INTEGERS:
        return from_objects(list(column), name)
    is_fine = any(isinstance(time, np.datetime64) for time in column)
    return from_numpy(np.array(column, dtype="M8[ns]" if is_fine else "M8[us]"), name)
