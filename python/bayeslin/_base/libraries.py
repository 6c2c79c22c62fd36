"""Recognising the objects of optional libraries, without importing them."""

import sys


def is_a(value: object, library: str, *types: str) -> bool:
    """`isinstance`, for a library that may be absent, or half imported by another thread."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, t, ()) for t in types))
