"""Choosing between plain and precise moments, for rows that cannot be read a second time."""

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.keys import Codes
from bayeslin._columns.schema import FeatureSet

# Judging takes the cube of the columns. Levels are counted far more quickly than that, so they are
# judged only in a narrow model, and many columns are judged only if there are many rows too.
_MOST_WITH_LEVELS = 64
_MOST_WITH_FEW_ROWS = 256
_SAMPLE_SIZE = 4  # times the rows that it takes to judge


def _judged(features: FeatureSet) -> list[int]:
    """Return the features to judge. A first level is left out, since the others imply it."""
    if not features.columns:
        return list(range(features.width))
    left_out = {first for first, _ in features.level_ranges}
    if features.width > _MOST_WITH_LEVELS:
        left_out.update(features.indicators)
    return [j for j in range(features.width) if j not in left_out]


def needs_precise(moments: _core.Moments, features: FeatureSet) -> bool | None:
    """Say whether plain moments lose digits on these rows, or None if plain ones cannot tell."""
    judged = _judged(features)
    size = len(judged) + moments.targets
    if size > _MOST_WITH_FEW_ROWS and moments.rows < _core.rows_to_judge(size):
        return moments.precise
    return moments.needs_precise(judged)


def chunk_needs_precise(chunk: Chunk, plain: _core.Moments) -> bool:
    """Say whether a chunk needs precise moments. Sparse rows never take them by themselves."""
    if chunk.x.is_sparse or not plain.weight:
        return False
    verdict = needs_precise(plain, chunk.schema.features)
    return _sample_needs_precise(chunk) if verdict is None else verdict


def groups_need_precise(chunk: Chunk, codes: Codes) -> bool:
    """Judge the rows as a whole, and within the first group if that has enough of them."""
    if not chunk.n_rows or _sample_needs_precise(chunk):
        return chunk.n_rows > 0
    rows = np.flatnonzero(codes == codes[:1])
    return len(rows) >= rows_to_judge(chunk) and _sample_needs_precise(chunk, rows)


def rows_to_judge(chunk: Chunk) -> int:
    """Return how many rows show the need. Fewer are kept precise, in case they have it."""
    return _core.rows_to_judge(len(_judged(chunk.schema.features)) + chunk.schema.n_targets)


def _sample_needs_precise(chunk: Chunk, rows: NDArray[np.intp] | None = None) -> bool:
    n_rows = chunk.n_rows if rows is None else len(rows)
    spaced = np.arange(0, n_rows, n_rows // (_SAMPLE_SIZE * rows_to_judge(chunk)) + 1)
    sample = chunk.take(spaced if rows is None else rows[spaced])
    try:
        moments = _core.accumulate(sample.data, True)
    except ValueError:
        return False  # the pass over the whole chunk will name the bad value, by its true row
    return bool(needs_precise(moments, chunk.schema.features))


def as_precise(moments: _core.Moments, features: FeatureSet) -> _core.Moments | None:
    """Return the moments in the precise form, or None if they have lost digits already."""
    return moments.as_precise(_judged(features))


def merged(first: _core.Moments, second: _core.Moments, features: FeatureSet) -> _core.Moments:
    """Add moments, as precise ones if the sum needs that and neither part has lost digits.

    The need is looked for if one part is precise, or if a column varies for the first time.
    """
    total = first.merged(second)
    if total.precise:
        return total
    if not (first.precise or second.precise):
        n_constants = first.count_constants()
        if not n_constants or n_constants == total.count_constants():
            return total
        if len(_judged(features)) > _MOST_WITH_FEW_ROWS:
            return total
    if needs_precise(total, features) is False:
        return total
    parts = as_precise(first, features), as_precise(second, features)
    if parts[0] and parts[1] and needs_precise(precise := parts[0].merged(parts[1]), features):
        return precise
    return total
