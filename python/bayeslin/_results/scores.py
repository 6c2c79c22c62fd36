"""R² of some predictions."""

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._columns.gaps import unmasked
from bayeslin._columns.inputs import read_chunk
from bayeslin._columns.rules import STRICT, Rules
from bayeslin._columns.schema import Schema
from bayeslin._columns.targets import target_parts

_DROP = Rules(missing="drop")


def r_squared(
    predicted: Floats, y: object, sample_weight: object, schema: Schema, rules: Rules
) -> float:
    """Return R², averaged over the targets. Rows that `rules` drop are left out."""
    parts = target_parts(unmasked(y) if rules.drops else y, schema.features, schema)[0]
    targets = parts[0][0] if len(parts) == 1 else np.column_stack([array for array, _ in parts])
    columns = predicted.reshape(len(predicted), schema.n_targets)
    if sample_weight is not None and np.isnan(columns).any():
        # A row of weight 0 does not count, even if the fit cannot determine its prediction.
        columns = np.where(np.reshape(np.asarray(sample_weight), (-1, 1)) == 0, 0, columns)
    rules = _DROP if rules.drops else STRICT
    chunk = read_chunk(columns, targets, sample_weight, rules=rules, may_grow=True)
    score, weights = _core.r_squared(chunk.data), chunk.numbers("weight")
    if (chunk.n_rows if weights is None else np.count_nonzero(weights)) < 2:
        warn(
            "R² is not defined on one row, so the score is NaN. Score more rows, or use the "
            "squared error",
            BayeslinWarning,
        )
        return np.nan
    return score
