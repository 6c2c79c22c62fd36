"""y, in any form that users have it, or as the left side of a formula."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arrays import real_array
from bayeslin._base.errors import WrongTypeError
from bayeslin._columns.classes import as_outcomes, labelled_outcomes, labels_in, text_target
from bayeslin._columns.formula.evaluation import target_columns
from bayeslin._columns.formula.nodes import COLUMN
from bayeslin._columns.frames import Frame, Where, frame_of
from bayeslin._columns.schema import CATEGORY, NUMBER, FeatureSet, Schema, listed
from bayeslin._columns.tables import by_labels, needs_names
from bayeslin._columns.text.reader import read_text
from bayeslin._columns.values import Part, Values

FOR_TWO_LABELS = 'For a yes or a no, use family="binomial", and give a stream 0 and 1'


def target_parts(
    y: object, features: FeatureSet, known: Schema | None
) -> tuple[list[Part], Schema]:
    """Return the arrays of y, and the schema that they make with these features."""
    if y is None:
        raise ValueError("this call requires y to be passed, but the target y is None")
    y = labelled_outcomes(y, features.preparation.labels)
    # One target is taken whatever its name, as a Series is.
    wanted = known.target_names if known and known.n_targets > 1 else None
    if isinstance(y := by_labels(y, wanted, "y"), Frame):
        columns = y.read(wanted or y.data_names, "y")
        for name, values in columns.items():
            if values.levels:
                raise WrongTypeError(
                    f"y must hold real numbers, but its column {name!r} holds text or categories"
                )
        parts: list[Part] = [(values.array, None) for values in columns.values()]
        names, n_targets, is_vector = tuple(columns), len(columns), False
    else:
        array = _numbers_of(y)
        if array.ndim not in (1, 2):
            raise ValueError(f"y must have one or two dimensions, but has shape {array.shape}")
        parts, label, is_vector = [(array, None)], getattr(y, "name", None), array.ndim == 1
        names = (label,) if isinstance(label, str) and label and is_vector else ()
        n_targets = 1 if is_vector else array.shape[1]
    if n_targets == 0:
        raise ValueError("y has no columns")
    if not known:
        return parts, Schema(features, n_targets, is_vector, names)
    if known.n_targets != n_targets:
        raise ValueError(f"y has {n_targets} targets, but {known.n_targets} are expected")
    if features.notation.missing_values and not features.design:
        given = (Values(NUMBER, array) for array, _ in parts)
        parts = [(read_text(y, "y", NUMBER, features.notation, Where()).array, None) for y in given]
    return parts, known.with_features(features)


def _numbers_of(y: object) -> NDArray[Any]:
    try:
        return real_array(y, "y")
    except WrongTypeError as error:
        if (text := text_target(y)) and len(labels_in(text)) == 2:
            raise WrongTypeError(f"{error}. {FOR_TWO_LABELS}") from None
        raise


def targets_in(X: object, known: FeatureSet) -> NDArray[np.float64]:
    """Return the left side of a formula, for rows that have its columns too. A gap stays one."""
    assert known.design
    if not isinstance(table := by_labels(X, known.design.parsed.target_columns, "X"), Frame):
        raise needs_names("X")
    kinds, given = known.design.kinds, table.read(known.design.parsed.target_columns, "X")
    for name, values in given.items():
        if (labels := known.preparation.labels) and values.kind == CATEGORY:
            levels = read_text(values, name, CATEGORY, known.notation, Where(), labels)
            return as_outcomes(levels, labels, name, Where())
        given[name] = read_text(values, name, kinds[name], known.notation, Where())
    columns = target_columns(known.design, frame_of(given, table.n_rows), Where(), allows_gaps=True)
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def targets_for(X: object, y: Any, known: FeatureSet | None) -> Any:
    """Return y, which under a formula is its left side, and is worked out from X if it is None.

    The bare column of a transformed target, such as price for log(price), is refused.
    """
    if not known or not known.design:
        return y
    if y is None:
        return targets_in(X, known)
    parsed = known.design.parsed
    names = parsed.target_columns
    if all(node.kind == COLUMN for node in parsed.targets) or len(names) != len(parsed.targets):
        return y
    if not isinstance(table := by_labels(X, known.names, "X"), Frame) or {*names} - {*table.names}:
        return y
    given, columns = np.asarray(y), [values.array for values in table.read(names, "X").values()]
    if given.dtype.kind not in "fiu":
        return y

    def is_given(values: NDArray[Any]) -> bool:
        return np.array_equal(given.ravel(), values.astype(np.float64).ravel(), equal_nan=True)

    if is_given(np.column_stack(columns)) and not is_given(targets_in(table, known)):
        left = " + ".join(node.name for node in parsed.targets)
        raise ValueError(
            f"y holds the column {listed(names)}, but the model is of {left}. Pass that instead: "
            "formula_.target gives it"
        )
    return y
