"""R² of some predictions."""

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._columns.chunks import array_rows
from bayeslin._columns.inputs import read_chunk, read_targets, read_weights
from bayeslin._columns.rules import Rules
from bayeslin._columns.schema import Schema, unnamed


def r_squared(
    predicted: Floats, y: object, sample_weight: object, schema: Schema, rules: Rules
) -> float:
    """Return R², averaged over the targets. Rows that `rules` drop are left out."""
    if rules.drops:
        known = schema.with_features(unnamed(schema.n_targets))
        columns = predicted.reshape(len(predicted), schema.n_targets)
        chunk = read_chunk(columns, y, sample_weight, known, rules=rules._replace(missing="drop"))
        rows, targets, weights = chunk.x, chunk.y, chunk.weight
    else:
        rows, targets = array_rows(predicted, "X"), read_targets(y, schema.features, schema)[0]
        weights = read_weights(sample_weight, rows.rows)
    score = _core.r_squared(_core.Data(rows, targets, weights))
    if (np.count_nonzero(weights.to_array()) if weights else rows.rows) < 2:
        warn(
            "R² is not defined on one row, so the score is NaN. Score more rows, or use the "
            "squared error",
            BayeslinWarning,
        )
        return np.nan
    return score
