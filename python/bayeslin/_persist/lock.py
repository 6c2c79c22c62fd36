"""Threads, signal handlers and forked children that share an object take turns with it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

_Self = TypeVar("_Self", bound="Locked")


class _Turn:
    """Whose turn it is to use an object, in one process."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.is_changing = False


class Locked:
    """An object with a lock, which calls that change it hold."""

    _turns: dict[int, _Turn]  # a forked child may inherit a lock that no thread of its own holds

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
