"""A table with rows for each key's every coefficient."""

from collections.abc import Callable, Sequence

import numpy as np

from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._results.contrasts import Rebased, rebased
from bayeslin._results.questions import Predicts, fit_of


def names_by_key(labels: Sequence[str], features: FeatureSet, *, has_intercept: bool) -> list[str]:
    names = ["intercept", *features.coef_names] if has_intercept else features.coef_names
    return [f"{label}: {name}" for label in labels for name in names]


def rebased_by_key(
    model_of: Callable[[int], Predicts | None],
    n_keys: int,
    schema: Schema,
    *,
    has_intercept: bool,
) -> Rebased | None:
    """Apply `rebased` to each key's model in turn. A key that has no model gets NaN."""
    features = schema.features
    reduced = features.without_first_levels(has_intercept=has_intercept)
    if reduced.width == features.width:
        return None
    places = list(range(reduced.width + has_intercept))
    both = np.full((2, schema.n_targets, n_keys, len(places)), np.nan)
    for code in range(n_keys):
        if model := model_of(code):
            parts = fit_of(model).estimate.posteriors
            shown = rebased(parts, features, np.array([part.deviations() for part in parts]))
            assert shown
            places, both[:, :, code] = shown.places, (shown.coef, shown.stderr)
    starts = (features.width + has_intercept) * np.arange(n_keys)
    coef, stderr = both.reshape(2, schema.n_targets, -1)
    return Rebased(reduced, np.add.outer(starts, places).ravel().tolist(), coef, stderr)
