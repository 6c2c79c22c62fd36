"""Former names of what is in `roles`, until their last users have switched."""

from collections.abc import Mapping
from typing import Any

from bayeslin._columns.roles import NEEDS_SCALES, read_roles
from bayeslin._columns.values import Values

__all__ = ["NEEDS_SCALES"]
Asides = Mapping[str, Values] | None


def set_scale_aside(X: Any, noise_scale: object, asides: Asides) -> tuple[Any, Any, Asides]:
    X, roles = read_roles(X, {"noise_scale": noise_scale})
    (values,) = roles.all_columns().values()
    if not values.array.ndim:
        return X, float(values.array), asides
    return X, values.array, {**(asides or {}), "noise_scale": values}
