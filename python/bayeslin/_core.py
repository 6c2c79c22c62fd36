"""Becomes the compiled module for the best instruction set that this processor has."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_ISAS = ("baseline", "avx2", "avx512")


def _load() -> ModuleType:
    supported = _ISAS[: import_module("bayeslin._probe").level + 1]
    built = [isa for isa in _ISAS if find_spec(f"bayeslin._core_{isa}")]
    usable = [isa for isa in built if isa in supported]
    isa = os.environ.get("BAYESLIN_ISA", "").strip().lower()
    if not isa and not usable:
        raise ImportError(f"this build of bayeslin has no module for this processor, only {built}")
    if isa and isa not in usable:
        if isa not in _ISAS:
            reason = "is not an instruction set that bayeslin knows"
        elif isa not in supported:
            reason = "is not supported by this processor"
        else:
            reason = "is not in this build"
        raise ImportError(f"BAYESLIN_ISA={isa} {reason}. Choose from: {', '.join(usable)}")
    module = import_module(f"bayeslin._core_{isa or usable[-1]}")
    vars(module).update(isa=isa or usable[-1], usable_isas=usable)
    return module


sys.modules[__name__] = _load()
