"""Work and its results as bytes, on their way between the processes of one cluster.

Unlike a pickle, a message is never kept, so it may name anything private. The core is named without
its instruction set, since each worker chooses its own.
"""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import MethodType
from typing import Any

from bayeslin import _core
from bayeslin._base.errors import import_extra


class CannotTravel(TypeError):
    """Something in a message cannot leave its process, such as a core object with no state."""


@dataclass
class Remade:
    """A function that cannot travel, and one that can and that makes it again on arrival."""

    function: Callable[..., Any]
    remake: Callable[[], Callable[..., Any]]

    def __call__(self, *args: object) -> Any:
        return self.function(*args)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.remake, ()


def packed(value: object) -> bytes:
    _packer()(buffer := io.BytesIO(), protocol=5).dump(value)
    return buffer.getvalue()


def unpacked(message: bytes) -> Any:
    return pickle.loads(message)


def _is_in_core(value: object) -> bool:
    return getattr(value, "__module__", None) == _core.__name__


def _from_state(kind: Any, state: object) -> object:
    return kind.from_state(state)


def _from_recipe(kind: Any, recipe: tuple[object, ...], isa: str) -> object:
    """Make an object again from its arguments, which must give the same bits as before."""
    if isa != _core.isa:
        raise CannotTravel(f"a {kind.__name__} was made with {isa}, and not {_core.isa}")
    return kind(*recipe)


@cache
def _packer() -> Any:
    def reducer_override(self: Any, value: Any) -> Any:
        if value is _core:
            return import_module, ("bayeslin._core",)
        if isinstance(value, MethodType) and _is_in_core(type(value.__self__)):
            return getattr, (value.__self__, value.__name__)
        if _is_in_core(kind := type(value)):
            if hasattr(kind, "recipe"):
                return _from_recipe, (kind, value.recipe(), _core.isa)
            if not hasattr(kind, "from_state"):
                raise CannotTravel(f"a {kind.__name__} has no state to send")
            return _from_state, (kind, value.state())
        if _is_in_core(value):  # a class or a function
            return getattr, (_core, value.__name__)
        return base.reducer_override(self, value)

    base = import_extra("cloudpickle", "spark").Pickler  # Dask brings it too
    return type("Packer", (base,), {"reducer_override": reducer_override})
