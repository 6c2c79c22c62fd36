"""Parameters with an entry for each feature or target, matched by their labels if they have any."""

from typing import Any

import numpy as np

from bayeslin._base.arguments import Floats, finite_array, one_each
from bayeslin._base.labelled import LabelledArray, apart
from bayeslin._columns.labels import in_order
from bayeslin._columns.schema import FeatureSet, Schema


def for_features(value: object, name: str, features: FeatureSet) -> Floats:
    return one_each(in_order(value, features.labels, name), name, features.width, "features")


def for_targets(value: object, name: str, schema: Schema) -> Floats:
    return one_each(in_order(value, schema.target_names, name), name, schema.n_targets, "targets")


def for_both(value: Any, name: str, schema: Schema) -> list[Floats]:
    """Read a vector over the features, which is one for all the targets, or one for each."""
    features = schema.features
    values, axes = apart(value)
    if isinstance(value, list | tuple) and not axes and any(apart(row)[1] for row in value):
        rows = list(value)
    elif np.ndim(values) != 2:
        return [for_features(value, name, features)]
    else:
        of_rows, of_columns = [*axes, None, None][:2]
        rows = list(values if isinstance(values, list) else finite_array(values, name))
        if of_columns:
            rows = [LabelledArray(row, [of_columns]) for row in rows]
        if of_rows:
            places = LabelledArray(range(len(rows)), [of_rows])
            rows = [rows[j] for j in in_order(places, schema.target_names, name)]
    if len(rows) != schema.n_targets:
        raise ValueError(
            f"{name} has shape {np.shape(values)}, but must have one entry for each of the "
            f"{features.width} features, or a row for each of the {schema.n_targets} targets"
        )
    return [for_features(row, name, features) for row in rows]


def checked_copy(value: object, name: str) -> Floats:
    """Make a float64 copy that keeps its labels, for a model that has no columns yet."""
    values, axes = apart(value)
    array = finite_array(values, name)
    return LabelledArray(array, axes) if axes else array
