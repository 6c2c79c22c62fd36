"""`noise_scale`: one number, an array, or a column of the frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import number
from bayeslin._base.errors import WrongTypeError
from bayeslin._base.messages import Message, Option
from bayeslin._columns.asides import set_aside
from bayeslin._columns.frame_rows import Features
from bayeslin._columns.schema import NUMBER
from bayeslin._columns.values import Values

_NAME = "noise_scale"
NEEDS_SCALES = Message(
    "this model was fitted with noise scales, so a new row's noise is unknown without its own. "
    "Pass ",
    Option("noise_scale"),
    " for these rows too",
)
Asides = Mapping[str, Values] | None


def set_scale_aside(X: Any, noise_scale: object, asides: Asides) -> tuple[Any, Any, Asides]:
    """X without any column that it names; its number or its array; and the asides with it."""
    if not isinstance(noise_scale, str) and np.isscalar(noise_scale):
        return X, number(noise_scale, _NAME, above=0), asides
    X, found = set_aside(X, noise_scale=noise_scale)
    if len(columns := list(found[_NAME].values())) != 1:
        raise ValueError(f"{_NAME} must be one column, not {len(columns)}")
    if columns[0].kind != NUMBER:
        raise WrongTypeError(f"{_NAME} must hold real numbers, not text, categories or dates")
    return X, columns[0].array, {**(asides or {}), _NAME: columns[0]}


def with_scales(features: Features, scale: Any) -> Features:
    """With the checked scales of the rows that were kept."""
    kept = features.kept
    n_rows = features.rows.rows if kept is None else len(kept)
    if np.ndim(scale) and len(scale) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {_NAME} has {len(scale)}")
    scale = np.broadcast_to(scale, n_rows)
    rows = _core.Rows(
        _NAME, features.rows.rows, [(scale if kept is None else scale[kept], None)], [], 0
    )
    rows = rows if kept is None else rows.renumbered(kept.nonzero()[0])
    rows.check_scales()
    return features._replace(scales=rows)
