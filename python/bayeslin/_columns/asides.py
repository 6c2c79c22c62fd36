"""Former names of what is in `roles`, until their last users have switched."""

from collections.abc import Mapping
from typing import Any

from bayeslin._base.libraries import frame_kind
from bayeslin._columns.roles import has_columns, read_roles, with_default
from bayeslin._columns.values import Values

__all__ = ["has_columns", "with_default"]

Aside = dict[str, Values]


def set_aside(X: Any, **arguments: object) -> tuple[Any, dict[str, Aside]]:
    X, roles = read_roles(X, arguments)
    return X, dict(roles.columns)


def times_in(X: Any, time: Any) -> Any:
    if not isinstance(time, str):
        return time
    values = set_aside(X, time=time)[1]["time"][time]
    return X[time] if frame_kind(X) else values


def all_columns(asides: Mapping[str, Aside]) -> Aside:
    columns: Aside = {}
    for argument, aside in asides.items():
        for name, values in aside.items():
            columns[f"{name} of {argument}" if name in columns else name] = values
    return columns


def take_rows(asides: Mapping[str, Aside], rows: Any) -> Mapping[str, Aside]:
    if rows is None:
        return asides
    return {
        argument: {name: values.take(rows) for name, values in aside.items()}
        for argument, aside in asides.items()
    }
