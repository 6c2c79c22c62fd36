"""Keys that come one by one, each with its place in the order of arrival."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.errors import WrongTypeError
from bayeslin._columns.keys import (
    _DATES,
    _INTEGERS,
    _MOMENT,
    _TEXT,
    _TIME,
    _WHOLE,
    Keys,
    _as_text,
    _combined,
    _distinct,
    _integers,
    _kind,
    _objects,
    _parsed,
    read_keys,
)
from bayeslin._columns.values import from_objects
from bayeslin._persist.state import State, require_intact

Slots = NDArray[np.int64]
_PLAIN = {_INTEGERS: int, _TEXT: str}


class Arrivals(NamedTuple):
    """Some distinct keys and their places, of which those from the book's length on are new."""

    slots: Slots
    new: list[Any]
    names: tuple[str, ...]
    kinds: list[str]


class KeyBook:
    """The first keys settle whether each column holds integers, text or dates."""

    def __init__(self) -> None:
        self.slots: dict[Any, int] = {}  # by an int, a str or a datetime, or a tuple of them
        self._spellings: dict[Any, int] = {}  # the same, by other forms that have been seen
        self.names: tuple[str, ...] = ()
        self._kinds: list[str] = []
        self._sorted: tuple[Keys, Slots] | None = None

    def __len__(self) -> int:
        return len(self.slots)

    def find(self, keys: Keys) -> Arrivals:
        """Changes nothing."""
        names, kinds = keys.names, [_kind(levels) for levels in keys.levels]
        if self.slots:
            names, kinds = self.names, self._kinds
            keys = Keys(names, [], keys.places)._aligned(keys)
        columns = [
            _as_kind(levels, kind, name)[places].tolist()
            for levels, kind, name, places in zip(
                keys.levels, kinds, names, keys.places.T, strict=True
            )
        ]
        listed = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        slots = np.array([self.slots.get(key, -1) for key in listed], dtype=np.int64)
        new = np.flatnonzero(slots < 0)
        slots[new] = len(self) + np.arange(len(new))
        return Arrivals(slots, [listed[j] for j in new.tolist()], names, kinds)

    def find_one(self, key: Any) -> Arrivals:
        """The same, for one key as a user spells it."""
        if (slot := self.slots.get(key, self._spellings.get(key))) is not None:
            return Arrivals(np.array([slot]), [], self.names, self._kinds)
        is_plain = type(key) is int or (type(key) is str and key.isascii())
        if is_plain and [_PLAIN.get(kind) for kind in self._kinds] == [type(key)]:
            return Arrivals(np.array([len(self)]), [key], self.names, self._kinds)
        found = self.find(keys_of([key]))
        if not found.new:
            self._spellings[key] = int(found.slots[0])
        return found

    def add(self, arrivals: Arrivals) -> None:
        if arrivals.new:
            self.names, self._kinds, self._sorted = arrivals.names, arrivals.kinds, None
            places = range(len(self), len(self) + len(arrivals.new))
            self.slots.update(zip(arrivals.new, places, strict=True))

    def sorted(self) -> tuple[Keys, Slots]:
        """The keys in order, and the place of each."""
        if not self.slots:
            return Keys(["groups"], [np.empty(0, np.int64)], np.empty((0, 1), np.int32)), np.empty(
                0, np.int64
            )
        if self._sorted is None:
            listed = list(self.slots)
            columns = [listed] if len(self._kinds) == 1 else zip(*listed, strict=True)
            numbered = [
                _distinct(_as_array(column, kind))
                for column, kind in zip(columns, self._kinds, strict=True)
            ]
            keys, codes = _combined(self.names, numbered)
            self._sorted = keys, np.argsort(codes)
        return self._sorted

    def state(self) -> State:
        keys, slots = self.sorted()
        return {"keys": keys.state() if self.slots else None, "slots": slots}

    @classmethod
    def from_state(cls, state: State) -> "KeyBook":
        book, slots = cls(), state["slots"]
        if state["keys"] is not None:
            found = book.find(Keys.from_state(state["keys"]))
            is_vector = (
                isinstance(slots, np.ndarray) and slots.dtype == np.int64 and slots.ndim == 1
            )
            require_intact(
                is_vector and np.array_equal(np.sort(slots), found.slots), "the keys' order"
            )
            book.add(found._replace(new=[found.new[j] for j in np.argsort(slots).tolist()]))
        return book


def keys_of(listed: Sequence[Any]) -> Keys:
    """The distinct ones among keys that are each one value, or a tuple of them."""
    rows = [key if isinstance(key, tuple) else (key,) for key in listed]
    if len({len(row) for row in rows}) != 1:
        raise ValueError("the keys must be one or more, and all tuples of one length if any is")
    names = ["group"] if len(rows[0]) == 1 else [f"group{j}" for j in range(len(rows[0]))]
    columns = zip(names, zip(*rows, strict=True), strict=True)
    return read_keys({name: from_objects(list(own), name) for name, own in columns}, len(rows))[0]


def _as_kind(levels: NDArray[Any], kind: str, name: str) -> NDArray[Any]:
    """A text file, or a categorical, may spell a number or a date."""
    if _kind(levels) == kind or not len(levels):
        return levels
    texts = _as_text(levels)
    if kind == _TEXT:
        return _objects(texts)
    pattern = _WHOLE if kind == _INTEGERS else _MOMENT
    own = _parsed(texts) if all(map(pattern.fullmatch, texts)) else levels
    if _kind(own) == kind and len(set(own.tolist())) == len(own):
        return own
    raise WrongTypeError(f"{name} holds {_kind(levels)} here, but held {kind} before")


def _as_array(column: Sequence[Any], kind: str) -> NDArray[Any]:
    if kind == _DATES:
        return np.array(column, dtype=_TIME)
    objects = _objects(column)
    return objects if kind == _TEXT else _integers(objects)
