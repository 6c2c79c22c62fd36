"""Columns that are neither features nor targets, such as weights and groups, and their table.

To add a role, add a line to `ROLES`. Every reader then takes it by that name, as an array or as the
name of a column, and every chunk carries it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import number
from bayeslin._base.arrays import real_array
from bayeslin._base.errors import WrongTypeError
from bayeslin._base.messages import Message, Option
from bayeslin._columns.frames import Frame, Where
from bayeslin._columns.keys import Codes, Keys, read_keys
from bayeslin._columns.labels import check_rows, paired
from bayeslin._columns.schema import NUMBER, missing_column
from bayeslin._columns.series import column_of
from bayeslin._columns.tables import by_labels
from bayeslin._columns.values import Columns, Values, concatenated

NUMBERS, KEYS, TIMES = "numbers", "keys", "times"

Layout = dict[str, tuple[str, ...]]  # the columns that make each factor of a role


class Role(NamedTuple):
    holds: str
    noun: str = ""  # one of its values, as errors call it
    limits: tuple[float, float] | None = None  # None if the core checks the values as it reads them


ROLES = {
    "weight": Role(NUMBERS),
    "noise_scale": Role(NUMBERS, "noise scale", _core.scale_limits),
    "offset": Role(NUMBERS, "offset", (-_core.largest_value, _core.largest_value)),
    "trials": Role(NUMBERS, "number of trials", (0, _core.largest_value)),
    "groups": Role(KEYS),
    "by": Role(KEYS),
    "absorb": Role(KEYS),
    "cluster": Role(KEYS),
    "panel": Role(KEYS),
    "time": Role(TIMES),
}

NEEDS_SCALES = Message(
    "this model was fitted with noise scales, so a new row's noise is unknown without its own. "
    "Pass ",
    Option("noise_scale"),
    " for these rows too",
)


class Roles:
    """The columns of each role, for some rows. Keys are numbered once, when first asked for."""

    __slots__ = ("_among_more", "_numbered", "columns", "layouts")

    def __init__(self, columns: Mapping[str, Columns], layouts: Mapping[str, Layout]) -> None:
        self.columns, self.layouts = columns, layouts
        self._numbered: dict[tuple[object, ...], tuple[Keys, Codes]] = {}
        self._among_more: dict[tuple[object, ...], tuple[Keys, Codes]] = {}  # of rows taken out

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def all_columns(self) -> Columns:
        return {name: values for named in self.columns.values() for name, values in named.items()}

    def numbers(self, role: str) -> NDArray[Any] | None:
        columns = self.columns.get(role)
        return next(iter(columns.values())).array if columns else None

    def keys(self, role: str, names: Sequence[str], first_row: int) -> tuple[Keys, Codes]:
        """Return the keys that some of a role's columns make together, and each row's code."""
        columns = {name: self.columns[role][name] for name in names}
        identity = (*names, *map(id, columns.values()))  # two roles may share a column
        if identity not in self._numbered:
            n_rows = len(columns[names[0]].array)
            self._numbered[identity] = read_keys(columns, n_rows, first_row)
        return self._numbered[identity]

    def numbered(self, role: str, names: Sequence[str]) -> tuple[Keys, Codes] | None:
        """Return what `keys` gave, if it has been called here or for rows that held these."""
        identity = (*names, *(id(self.columns[role][name]) for name in names))
        return self._numbered.get(identity) or self._among_more.get(identity)

    def take(self, rows: Any, *, keeps_keys: bool = False) -> "Roles":
        """With `keeps_keys`, the rows' codes need not be looked up again."""
        taken = {
            id(each): each.take(rows) for named in self.columns.values() for each in named.values()
        }
        columns = {
            role: {name: taken[id(values)] for name, values in named.items()}
            for role, named in self.columns.items()
        }
        roles = Roles(columns, self.layouts)
        if not keeps_keys:
            return roles
        for identity, (keys, codes) in self._numbered.items():
            moved = tuple(id(taken[part]) if type(part) is int else part for part in identity)
            roles._among_more[moved] = keys, codes[rows]
        return roles

    def with_weights(self, weights: NDArray[Any]) -> "Roles":
        columns = {**self.columns, "weight": {"sample_weight": Values(NUMBER, weights)}}
        return Roles(columns, {**self.layouts, "weight": {"sample_weight": ("sample_weight",)}})

    def with_offset(self, offset: NDArray[Any]) -> "Roles":
        """Return these roles with a formula's offset, which adds to any that they have."""
        given = self.numbers("offset")
        total = Values(NUMBER, offset if given is None else offset + given)
        columns = {**self.columns, "offset": {"offset": total}}
        return Roles(columns, {"offset": {"offset": ("offset",)}, **self.layouts})

    def without(self, role: str) -> "Roles":
        columns = {other: named for other, named in self.columns.items() if other != role}
        return Roles(columns, {other: self.layouts[other] for other in columns})

    def with_factors(self, role: str, columns: Columns) -> "Roles":
        """Return these roles with a factor more for each column."""
        layout = {**self.layouts.get(role, {}), **{name: (name,) for name in columns}}
        named = {**self.columns.get(role, {}), **columns}
        return Roles({**self.columns, role: named}, {**self.layouts, role: layout})

    def check(self, where: Where) -> None:
        """Refuse the first number that lies outside its role's limits."""
        for role, columns in self.columns.items():
            if ROLES[role].limits:
                for name, values in columns.items():
                    check_limits(role, values.array, name, where)


NO_ROLES = Roles({}, {})


def joined_roles(parts: Sequence[Roles]) -> Roles:
    columns = {
        role: {name: concatenated([part.columns[role][name] for part in parts]) for name in named}
        for role, named in parts[0].columns.items()
    }
    return Roles(columns, parts[0].layouts)


def check_limits(role: str, numbers: NDArray[Any], name: str, where: Where) -> None:
    _, noun, limits = ROLES[role]
    assert limits
    least, most = limits
    # On a few values, min() and max() cost several times as much. Both of these stop at a NaN.
    if not numbers.size or (
        least <= float(numbers[numbers.argmin()]) and float(numbers[numbers.argmax()]) <= most
    ):
        return
    row = int(np.argmin((numbers >= np.float64(least)) & (numbers <= np.float64(most))))
    value = float(numbers[row])
    rule = "greater than 0" if value <= 0 < least else f"between {least:g} and {most:g}"
    if name == role:  # it came as an array
        raise ValueError(f"{role} is {value:g} at {where.row(row)}, but must be {rule}")
    raise where.error(f"has the {noun} {value:g}", row, name, f", which must be {rule}")


def layout_in(value: object) -> Layout | None:
    """Return the factors that a name or a list of names makes, or None if `value` is neither.

    A tuple in the list joins its columns into one factor.
    """
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not items:
        return None
    layout = {}
    for item in items:
        names = item if isinstance(item, tuple) else (item,)
        if not names or not all(isinstance(name, str) for name in names):
            return None
        layout[":".join(names)] = names
    return layout


def columns_in(layout: Layout) -> list[str]:
    return list(dict.fromkeys(name for names in layout.values() for name in names))


def read_roles(X: Any, given: Mapping[str, object], y: object = None) -> tuple[Any, Roles]:
    """Return X without the columns that the roles name, and the roles that are not None.

    A role is given as a name, a list of names, an array, or a mapping from names to arrays. A lone
    array takes the name of its role. One number stands for every row: see `spread_scalars`.
    Arrays are paired with X by their row labels, and must then agree with each other and with `y`.
    """
    for value in given.values():
        if value is not None:
            break
    else:
        return X, NO_ROLES
    frame = None
    named: Columns = {}
    columns: dict[str, Columns] = {}
    layouts: dict[str, Layout] = {}
    arrays: dict[str, object] = {}
    for role, value in given.items():
        if value is None:
            continue
        if type(value) is np.ndarray or role == "weight" or (layout := layout_in(value)) is None:
            columns[role] = _given_columns(X, role, value, arrays)
            layouts[role] = {name: (name,) for name in columns[role]}
        else:
            frame = frame or _frame_for(X, role)
            names = columns_in(layout)
            _require_named(frame, names, role)
            named |= frame.read([name for name in names if name not in named], "X")
            columns[role], layouts[role] = {name: named[name] for name in names}, layout
        if role != "weight" and ROLES[role].holds == NUMBERS:
            _require_numbers(columns[role], role)
    if arrays and (len(arrays) > 1 or y is not None):
        check_rows(y=y, **arrays)
    if frame:
        original = frame.original if isinstance(X, Frame) else X
        X = frame._replace(labels=[*frame.labels, *named], original=original)
    return X, Roles(columns, layouts) if columns else NO_ROLES


def spread_scalars(roles: Roles, n_rows: int) -> Roles:
    """Repeat for each row any role that was given as one number, and check every length."""
    has_scalar = False
    for named in roles.columns.values():
        for name, values in named.items():
            if not values.array.ndim:
                has_scalar = True
            elif len(values.array) != n_rows:
                raise ValueError(f"X has {n_rows} rows, but {name} has {len(values.array)}")
    if not has_scalar:
        return roles
    columns = {
        role: {name: _repeated(values, n_rows) for name, values in named.items()}
        for role, named in roles.columns.items()
    }
    return Roles(columns, roles.layouts)


def _repeated(values: Values, n_rows: int) -> Values:
    return values if values.array.ndim else Values(NUMBER, np.broadcast_to(values.array, n_rows))


def _given_columns(X: Any, role: str, value: Any, labelled: dict[str, object]) -> Columns:
    """Arrays that may have row labels are also put in `labelled`."""
    if role == "weight":
        if type(value) is not np.ndarray:
            value = labelled["sample_weight"] = paired(X, value, "sample_weight")
        array = real_array(value, "sample_weight")
        if array.ndim > 1:
            raise ValueError(f"sample_weight must have one dimension, but has shape {array.shape}")
        return {"sample_weight": Values(NUMBER, array)}
    if ROLES[role].holds == NUMBERS and np.isscalar(value):
        is_positive = (limits := ROLES[role].limits) and limits[0] > 0
        scalar = number(value, role, above=0 if is_positive else None)
        return {role: Values(NUMBER, np.array(scalar))}
    arrays = value if isinstance(value, Mapping) else {role: value}
    if not arrays:
        raise ValueError(f"{role} has no factors. Leave it out")
    columns = {}
    for label, given in arrays.items():
        name = str(label)
        labelled[name if name == role else f"{name} of {role}"] = array = paired(X, given, name)
        columns[name] = column_of(array, name)
    return columns


def _frame_for(X: Any, role: str) -> Frame:
    if not isinstance(frame := by_labels(X, None, "X"), Frame):
        raise TypeError(
            f"{role} is text, which names columns, but X has no column names. Pass a frame, or "
            f"give {role} as an array"
        )
    return frame


def _require_named(frame: Frame, names: Sequence[str], role: str) -> None:
    for name in names:
        if name not in frame.names:
            error = str(missing_column(name, frame.names, "X"))
            raise ValueError(
                f"{error}{'' if error.endswith('?') else '.'} In {role}, text or a list of text "
                "names columns: pass values as an array"
            )


def _require_numbers(columns: Columns, role: str) -> None:
    if len(columns) != 1:
        raise ValueError(f"{role} must be one column, not {len(columns)}")
    if next(iter(columns.values())).kind != NUMBER:
        raise WrongTypeError(f"{role} must hold real numbers, not text, categories or dates")


def has_columns(X: Any, names: Sequence[str]) -> bool:
    return isinstance(frame := by_labels(X, None, "X"), Frame) and {*names} <= {*frame.names}


def with_default(value: object, role: str, X: Any, names: Sequence[str]) -> object:
    """Return a role for a forecast. By default it is the columns that it named in the fit."""
    if value is not None:
        return value
    if not has_columns(X, names):
        hint = "" if role in names else f", or X must have the columns {list(names)}"
        raise ValueError(f"{role} must be given, as it was in fitting{hint}")
    return list(names)
