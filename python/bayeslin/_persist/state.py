"""The versioned state that pickles and saved files both carry, and its migrations."""

import inspect
from typing import ClassVar

from bayeslin._persist.lock import Locked
from bayeslin._persist.migrations import MIGRATIONS
from bayeslin._persist.migrations import State as State

FORMAT_VERSION = 3


def readable_version(version: object) -> int:
    if type(version) is not int or version < 1:
        raise ValueError(f"the saved state is damaged: {version!r} is not a format version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this was saved in format {version}, by a newer bayeslin. This release reads formats "
            f"up to {FORMAT_VERSION}: upgrade bayeslin"
        )
    return version


def require_intact(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"the saved state is damaged: {what} is inconsistent")


class Stored(Locked):
    """An object that can be saved.

    A state is a dict of None, booleans, numbers, strings, arrays, lists, dicts and other Stored
    objects. Its keys, and the class's name, are part of the saved format.

    A change to a state's layout needs an entry in migrations.py.
    """

    _classes: ClassVar[dict[str, type["Stored"]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("bayeslin.") and not cls.__name__.startswith("_"):
            Stored._classes[cls.__name__] = cls

    @classmethod
    def _upgraded(cls, state: State, version: object) -> State:
        """Return the state as this release lays it out."""
        saved = readable_version(version)
        steps = [
            step
            for base in reversed(cls.__mro__)
            if base.__module__.startswith("bayeslin.")
            for step in MIGRATIONS.get(base.__name__, {}).items()
        ]
        for since, migrate in sorted(steps, key=lambda step: step[0]):
            if saved < since:
                state = migrate(state)
        return state

    def _state(self) -> State:
        raise NotImplementedError

    def _restore(self, state: State) -> None:
        """Become `state`, which is untrusted: check all that a later call relies on."""
        raise NotImplementedError

    def _holds_rows(self) -> bool:
        """Return whether rows of data can be read or worked out from this object's state.

        `save` then makes the file private. It asks each Stored object inside the state too.
        """
        return False

    def _saved_attributes(self) -> set[str]:
        """Return the attributes that the state accounts for: those that our classes declare."""
        ours = [cls for cls in type(self).__mro__ if cls.__module__.split(".")[0] == "bayeslin"]
        return {name for cls in ours for name in inspect.get_annotations(cls)}

    def __getstate__(self) -> State:
        with self._lock:
            saved = self._saved_attributes()
            # A subclass or a user may have attached others.
            extra = {name: value for name, value in vars(self).items() if name not in saved}
            return {"format": FORMAT_VERSION, "state": self._state(), "extra": extra}

    def __setstate__(self, pickled: State) -> None:
        vars(self).setdefault("_turns", {})  # pickle's protocols 0 and 1 do not call __new__
        self._restore(self._upgraded(pickled["state"], pickled["format"]))
        vars(self).update(pickled["extra"])
