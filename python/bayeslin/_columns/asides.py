"""Arguments that give one value a row, such as groups: each an array, or a column of the frame."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bayeslin._base.libraries import frame_kind
from bayeslin._columns.frames import Frame
from bayeslin._columns.labels import check_rows
from bayeslin._columns.schema import missing_column
from bayeslin._columns.series import column_of
from bayeslin._columns.tables import by_labels
from bayeslin._columns.values import Values

Aside = dict[str, Values]  # an argument's columns, by name


def set_aside(X: Any, **arguments: object) -> tuple[Any, dict[str, Aside]]:
    """X without the columns that the arguments name, and the columns of each that is not None.

    An argument is a name, a list of names, an array, or a mapping from names to arrays. A lone
    array takes the argument's name. The caller checks the lengths, once it knows that of X.
    """
    given = {argument: value for argument, value in arguments.items() if value is not None}
    frame, asides = None, {}
    named: Aside = {}
    for argument, value in given.items():
        if (names := _names_in(value)) is None:
            arrays = value if isinstance(value, Mapping) else {argument: value}
            check_rows(X=X, **{str(name): own for name, own in arrays.items() if name != "X"})
            asides[argument] = {
                str(name): column_of(own, str(name)) for name, own in arrays.items()
            }
            continue
        frame = frame or by_labels(X, None, "X")
        if not isinstance(frame, Frame):
            raise TypeError(
                f"{argument} is text, which names columns, but X has no column names. Pass a "
                f"frame, or give {argument} as an array"
            )
        for name in names:
            if name not in frame.names:
                error = str(missing_column(name, frame.names, "X"))
                raise ValueError(
                    f"{error}{'' if error.endswith('?') else '.'} In {argument}, text or a list of "
                    "text names columns: pass values as an array"
                )
        named |= {name: frame.column(frame.names.index(name)) for name in {*names} - {*named}}
        asides[argument] = {name: named[name] for name in names}
    if isinstance(frame, Frame):
        X = frame._replace(labels=[*frame.labels, *named], matrix=lambda: None, original=X)
    return X, asides


def has_columns(X: Any, names: Iterable[str]) -> bool:
    return isinstance(frame := by_labels(X, None, "X"), Frame) and {*names} <= {*frame.names}


def times_in(X: Any, time: Any) -> Any:
    """The argument `time`, or the column that it names: as X has it, so that no digit is lost."""
    if not isinstance(time, str):
        return time
    values = set_aside(X, time=time)[1]["time"][time]
    return X[time] if frame_kind(X) else values


def with_default(value: object, argument: str, X: Any, names: Sequence[str]) -> object:
    """An argument of a forecast. By default it is the columns that it named in the fit."""
    if value is not None:
        return value
    if not has_columns(X, names):
        hint = f", or X must have the columns {list(names)}" * (argument not in names)
        raise ValueError(f"{argument} must be given, as it was in fitting{hint}")
    return list(names)


def all_columns(asides: Mapping[str, Aside]) -> Aside:
    """As `read_batch` takes them, to count their gaps."""
    columns: Aside = {}
    for argument, aside in asides.items():
        for name, values in aside.items():
            columns[f"{name} of {argument}" if name in columns else name] = values
    return columns


def take_rows(asides: Mapping[str, Aside], rows: Any) -> Mapping[str, Aside]:
    """Some rows of every column, or all of them if `rows` is None."""
    if rows is None:
        return asides
    return {
        argument: {name: values.take(rows) for name, values in aside.items()}
        for argument, aside in asides.items()
    }


def _names_in(value: object) -> list[str] | None:
    if isinstance(value, str):
        return [value]
    is_list = isinstance(value, list) and value and all(isinstance(item, str) for item in value)
    return list(value) if is_list and isinstance(value, list) else None
