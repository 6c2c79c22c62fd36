"""Warnings about labels and levels, which are given once for all the rows and not once a part."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bayeslin._base.errors import BayeslinWarning, warn

# Not warnings.catch_warnings, which would silence every thread.
_is_part = ContextVar("_is_part", default=False)


def doubt(message: str) -> None:
    if not _is_part.get():
        warn(message, BayeslinWarning)


@contextmanager
def as_one_part() -> Iterator[None]:
    """For work on a part of the rows, whose caller will warn of the whole."""
    token = _is_part.set(True)
    try:
        yield
    finally:
        _is_part.reset(token)
