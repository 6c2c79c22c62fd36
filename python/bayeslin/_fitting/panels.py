"""The order in which HAC errors take the rows: unit by unit of a panel, and period by period."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.errors import WrongTypeError
from bayeslin._base.messages import Message, Option
from bayeslin._columns.roles import Roles, columns_in, joined_roles
from bayeslin._columns.schema import CATEGORY
from bayeslin._columns.values import Values
from bayeslin._results.factors import factor_name

Places = NDArray[np.int64]
_NEW_UNIT = 2**52  # a step that is longer than any lag


class PeriodOrder(NamedTuple):
    order: Places  # the rows that have any weight
    steps: Places  # how many periods each comes after the one before it
    n_periods: int
    unit: str | None  # the factor that no lag crosses


def period_order(blocks: Sequence[Roles], *, is_sampling: bool) -> PeriodOrder:
    """The periods are the distinct times. Without a time, a unit's rows are its periods.

    With no `panel`, the units are those of the first absorbed factor in which no time repeats.
    """
    roles = joined_roles(blocks)
    weights = roles.numbers("weight")
    n_rows = len(next(iter(roles.all_columns().values())).array)
    used = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    if "panel" in roles:
        names = columns_in(roles.layouts["panel"])
        role, factors = "panel", {":".join(names): tuple(names)}
    else:
        role, factors = "absorb", roles.layouts.get("absorb", {})
    units = {name: roles.keys(role, names, 0)[1][used] for name, names in factors.items()}

    if "time" not in roles:
        name, codes = next(iter(units.items()))
        order = np.argsort(codes, kind="stable")
        lengths = np.bincount(codes, None if weights is None or is_sampling else weights[used])
        steps = _steps(codes[order], np.arange(len(used)))
        return PeriodOrder(used[order], steps, int(lengths.max()), factor_name(name))

    (times,) = roles.columns["time"].values()
    distinct, periods = np.unique(_sortable(times, used), return_inverse=True)
    if len(distinct) == len(used) and role == "absorb":  # one series, perhaps with seasons absorbed
        return PeriodOrder(used[np.argsort(periods)], np.ones_like(used), len(used), None)
    for name, codes in units.items():
        order = np.argsort(codes.astype(np.int64) * len(distinct) + periods, kind="stable")
        steps = _steps(codes[order], periods[order])
        if role == "panel" or steps.all():
            return PeriodOrder(used[order], steps, len(distinct), factor_name(name))
    problem = 'covariance="HAC" has rows that share a time, so they are not one series. Set '
    raise ValueError(Message(problem, Option("panel"), " to the factor that tells them apart"))


def _steps(units: NDArray[Any], periods: Places) -> Places:
    return np.where(np.diff(units, prepend=-1) == 0, np.diff(periods, prepend=0), _NEW_UNIT)


def _sortable(times: Values, used: Places) -> NDArray[Any]:
    if times.kind == CATEGORY:
        raise WrongTypeError("time must hold numbers or dates, not text or categories")
    if not np.isfinite(times.array[used]).all():
        raise ValueError("time has a missing or infinite value")
    return (times.array if times.integers is None else times.integers)[used]
