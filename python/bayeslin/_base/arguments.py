"""Checking arguments. Every error names the argument."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arrays import real_array
from bayeslin._base.errors import WrongTypeError
from bayeslin._base.messages import Message, Option

Floats = NDArray[np.float64]
_BOOLEAN = bool | np.bool_
_INTEGER_BOUND = 2**62  # so that the core can add two without overflow


def number(
    value: object,
    name: str,
    *,
    above: float | None = None,
    least: float | None = None,
    below: float | None = None,
    most: float | None = None,
) -> float:
    """Return `value` as a float, or raise unless it is finite and within the given bounds."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not abs(value if isinstance(value, int) else float(value)) <= sys.float_info.max:
        raise ValueError(f"{name} must be finite, not {value}")
    result = float(value)
    for holds, words in (
        (above is None or result > above, f"greater than {above}"),
        (least is None or result >= least, f"at least {least}"),
        (below is None or result < below, f"less than {below}"),
        (most is None or result <= most, f"at most {most}"),
    ):
        if not holds:
            raise ValueError(f"{name} must be {words}, not {value}")
    return result


def integer(value: object, name: str, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise WrongTypeError(f"{name} must be an integer, not {type(value).__name__}")
    if not least <= value < _INTEGER_BOUND:
        bound = f"at least {least}" if value < least else "less than 2**62"
        raise ValueError(f"{name} must be {bound}, not {value}")
    return int(value)


def flag(value: object, name: str) -> bool:
    if not isinstance(value, _BOOLEAN):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(value: object, name: str, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}")
    return value


def finite_array(value: object, name: str) -> Floats:
    """Return a float64 copy of a parameter, or raise if it has NaN or infinity."""
    array = real_array(value, name).astype(np.float64)
    if np.count_nonzero(np.isfinite(array)) < array.size:
        index = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        what = "NaN" if np.isnan(array[index]) else "infinity"
        raise ValueError(f"{name} contains {what}" + (f" at index {list(index)}" if index else ""))
    return array


def one_each(value: object, name: str, count: int, of: str) -> Floats:
    """Return a vector, given one number or one for each of `count` features or targets."""
    array = finite_array(value, name)
    if array.shape not in ((), (count,)):
        raise ValueError(
            f"{name} has shape {array.shape}, but must be a number or have one entry for each of "
            f"the {count} {of}"
        )
    return np.full(count, array) if array.ndim == 0 else array


def require_positive(values: Floats, name: str, *, or_zero: bool = False) -> Floats:
    # On a few values, min() and all() cost several times as much as argmin and count_nonzero.
    if values.size and (
        (least := values.flat[values.argmin()]) < 0 or (least == 0 and not or_zero)
    ):
        bound = "at least 0" if or_zero else "greater than 0"
        raise ValueError(f"{name} must be {bound}, not {least}")
    return values


def penalty_grid(alphas: object) -> Floats:
    grid = np.atleast_1d(finite_array(alphas, "alphas"))
    if grid.ndim != 1 or grid.size == 0:
        raise ValueError(f"alphas must be a list of one penalty or more, not of shape {grid.shape}")
    return require_positive(grid, "alphas")


def prior(precision: object, mean: Floats, name: str = "prior_precision") -> _core.Prior:
    """Return the core's prior, whose precision may be a scalar, a vector or a matrix."""
    size = len(mean)
    values = finite_array(precision, name)
    if values.shape == (size, size):
        return _core.Prior.from_matrix(values, mean)
    if values.shape not in ((), (size,)):
        raise ValueError(
            f"{name} has shape {values.shape}, but there are {size} features: it must be a "
            f"number, or have shape ({size},) or ({size}, {size})"
        )
    return _core.Prior.from_diagonal(np.full(size, values), mean)


def intercept_prior(value: object, fit_intercept: bool) -> Floats:
    """Return the mean and the variance of the intercept's prior, once they are checked."""
    if not fit_intercept:
        raise ValueError(Message(Option("intercept_prior"), " needs a model with an intercept"))
    if (pair := finite_array(value, "intercept_prior")).shape != (2,) or pair[1] <= 0:
        problem = f" must be a mean and a variance greater than 0, not {pair.tolist()}"
        raise ValueError(Message(Option("intercept_prior"), problem))
    return pair


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.setflags(write=False)
    return view
