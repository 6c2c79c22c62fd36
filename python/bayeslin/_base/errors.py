"""Warnings and errors."""

import sys
import warnings
from functools import cache
from importlib import import_module
from types import FrameType, ModuleType


class BayeslinWarning(UserWarning):
    """A result may not be trustworthy. The message says what to do.

    Examples
    --------
    >>> issubclass(bl.ConditioningWarning, bl.BayeslinWarning)
    True
    """


class ConditioningWarning(BayeslinWarning):
    """The data is too ill-conditioned for the method in use."""


class ConvergenceWarning(BayeslinWarning):
    """A solver stopped short, or the best penalty lies at the edge of its grid."""


class TooLargeError(MemoryError, ValueError):
    """The job cannot fit in the memory that this process may use."""


class WrongTypeError(TypeError, ValueError):
    """A wrong type, where scikit-learn's callers expect a ValueError."""


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's, when that is not loaded."""


def not_fitted(message: str) -> Exception:
    exceptions = sys.modules.get("sklearn.exceptions")
    error: Exception = (exceptions.NotFittedError if exceptions else NotFittedError)(message)
    return error


def warn(message: str, category: type[BayeslinWarning]) -> None:
    """Warn at the line that called into this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("bayeslin."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


_STREAM_WARNINGS = {
    "lost accuracy": (
        "Sherman-Morrison has lost accuracy on this stream: the features are nearly dependent, or "
        'the prior is very weak for their scale. Use method="cholesky"'
    ),
    "tiny feature": (
        "a feature moves by less than 1e-140, which is too little to square, so it counts as "
        "constant. Rescale the data"
    ),
    "prior matters": (
        "the features are so nearly dependent that even the default prior biases their "
        'coefficients. Use method="cholesky", and if that is not enough, state a tiny alpha'
    ),
}


def warn_of_stream(kind: str) -> None:
    """Give a stream's warning. The core calls this, so that an update need not return a flag."""
    warn(_STREAM_WARNINGS[kind], ConditioningWarning)


@cache
def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"this needs {package}, from the extra bayeslin[{extra}]. Install it with "
            f'`pip install ".[{extra}]"` in a clone of bayeslin'
        ) from error
