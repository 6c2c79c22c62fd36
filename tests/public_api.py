"""The public names, their members and their signatures."""

import inspect
import sys
from collections.abc import Iterator
from typing import Any

import bayeslin as bl

# The river extra needs Python 3.11.
MODULES = ["dask", "spark", "plot"] + ["river"] * (sys.version_info >= (3, 11))


def public_objects() -> Iterator[tuple[str, Any]]:
    for prefix, module in [("", bl), *((f"{name}.", getattr(bl, name)) for name in MODULES)]:
        for name in sorted(module.__all__, key=str.lower):
            if not name.startswith("_"):
                yield prefix + name, getattr(module, name)


def members(cls: type) -> Iterator[tuple[str, Any]]:
    """The public methods and properties that this package gives a class."""
    for name in dir(cls):
        is_ours = any(
            name in vars(base) for base in cls.__mro__ if base.__module__.startswith("bayeslin")
        )
        value = getattr(cls, name, None)
        if (
            is_ours
            and not name.startswith("_")
            and (callable(value) or isinstance(value, property))
        ):
            yield name, value


def signature(function: Any) -> str:
    """Without annotations, which vary with Python. Users do not make results, so they have none."""
    if isinstance(function, property) or function in (
        bl.Posterior,
        bl.Summary,
        bl.Trace,
        bl.DriftFit,
        bl.Forecast,
        bl.LeftOut,
        bl.Contrast,
        bl.LassoPath,
        bl.BiasVariance,
        bl.Comparison,
        bl.ConformalTrace,
        bl.Diagnosis,
        bl.Finding,
        bl.Formula,
    ):
        return ""
    if inspect.isclass(function) and issubclass(function, Warning):
        return ""
    found = inspect.signature(function.__init__ if inspect.isclass(function) else function)
    kept = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(found.replace(parameters=kept, return_annotation=found.empty))
