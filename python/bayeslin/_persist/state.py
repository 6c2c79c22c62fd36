"""The versioned state that pickles and saved files both carry."""

import inspect
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

FORMAT_VERSION = 1

State = dict[str, Any]
_Self = TypeVar("_Self", bound="Stored")


def upgraded(state: State, version: object) -> State:
    """The state as this release lays it out. A new format version adds its migration here."""
    if type(version) is not int or version < 1:
        raise ValueError(f"the saved state is damaged: {version!r} is not a format version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this was saved in format {version}, by a newer bayeslin. This release reads formats "
            f"up to {FORMAT_VERSION}: upgrade bayeslin"
        )
    return state


def require_intact(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"the saved state is damaged: {what} is inconsistent")


class _Turn:
    """Whose turn it is to use an object, in one process."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.is_changing = False


class Stored:
    """An object that can be saved, and that has a lock for calls that change it.

    A state is a dict of None, booleans, numbers, strings, arrays, lists, dicts and other Stored
    objects. Its keys, and the class's name, are part of the saved format.
    """

    _classes: ClassVar[dict[str, type["Stored"]]] = {}
    _turns: dict[int, _Turn]  # a forked child may inherit a lock that no thread of its own holds

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("bayeslin.") and not cls.__name__.startswith("_"):
            Stored._classes[cls.__name__] = cls

    def __new__(cls: type[_Self], *args: Any, **kwargs: Any) -> _Self:
        self = super().__new__(cls)
        self._turns = {}
        return self

    @property
    def _turn(self) -> _Turn:
        return self._turns.get(process := os.getpid()) or self._turns.setdefault(process, _Turn())

    @property
    def _lock(self) -> "threading.RLock":
        return self._turn.lock

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Hold the lock. A change made in the middle of another would be overwritten by it."""
        turn = self._turn
        with turn.lock:
            if turn.is_changing:
                raise RuntimeError(
                    "this object is in the middle of a call, so a signal handler may read it but "
                    "not change it"
                )
            try:
                turn.is_changing = True
                yield
            finally:
                turn.is_changing = False

    def _state(self) -> State:
        raise NotImplementedError

    def _restore(self, state: State) -> None:
        """Become `state`, which is untrusted: check all that a later call relies on."""
        raise NotImplementedError

    def _own_attributes(self) -> set[str]:
        """The attributes that the state accounts for: those declared in this package's classes."""
        ours = [cls for cls in type(self).__mro__ if cls.__module__.split(".")[0] == "bayeslin"]
        return {name for cls in ours for name in inspect.get_annotations(cls)}

    def __getstate__(self) -> State:
        with self._lock:
            own = self._own_attributes()
            # What a subclass or a user has attached.
            extra = {name: value for name, value in vars(self).items() if name not in own}
            return {"format": FORMAT_VERSION, "state": self._state(), "extra": extra}

    def __setstate__(self, pickled: State) -> None:
        self._restore(upgraded(pickled["state"], pickled["format"]))
        vars(self).update(pickled["extra"])
