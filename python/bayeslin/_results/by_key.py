"""A table with rows for each key's every coefficient."""

from collections.abc import Callable, Sequence

import numpy as np

from bayeslin._columns.schema import FeatureSet, Schema
from bayeslin._results.contrasts import Rebased, rebased
from bayeslin._results.posterior import Posterior


def names_by_key(labels: Sequence[str], features: FeatureSet, *, has_intercept: bool) -> list[str]:
    own = ["intercept"] * has_intercept + features.coef_names
    return [f"{label}: {name}" for label in labels for name in own]


def rebased_by_key(
    posterior_of: Callable[[int], Posterior | None],
    n_keys: int,
    schema: Schema,
    *,
    has_intercept: bool,
) -> Rebased | None:
    """`rebased` for each key in turn. One that has no posterior has NaN."""
    features = schema.features
    reduced = features.without_first_levels(has_intercept=has_intercept)
    if reduced.width == features.width:
        return None
    places = list(range(reduced.width + has_intercept))
    both = np.full((2, schema.n_targets, n_keys, len(places)), np.nan)
    for code in range(n_keys):
        if posterior := posterior_of(code):
            stderr = np.array([part.deviations() for part in posterior._parts])
            own = rebased(posterior._parts, features, stderr)
            assert own
            places, both[:, :, code] = own.places, (own.coef, own.stderr)
    starts = (features.width + has_intercept) * np.arange(n_keys)
    coef, stderr = both.reshape(2, schema.n_targets, -1)
    return Rebased(reduced, np.add.outer(starts, places).ravel().tolist(), coef, stderr)
