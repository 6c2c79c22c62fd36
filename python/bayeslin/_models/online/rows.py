"""One row that the core could not take as it came."""

from typing import Any

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._base.arrays import real_array
from bayeslin._columns.frame_rows import Where, frame_rows
from bayeslin._columns.frames import Frame
from bayeslin._columns.gaps import unmasked
from bayeslin._columns.inputs import array_rows, targets_for
from bayeslin._columns.schema import FeatureSet
from bayeslin._columns.tables import row_by_labels
from bayeslin._columns.times import one_time
from bayeslin._models.online.reading import Encoded, Fed, encode, feed_of
from bayeslin._models.online.settings import Settings


def _require_one_row(shape: tuple[int, ...], *, may_be_empty: bool = False) -> None:
    if shape[:-1] != (1,) or not (shape[-1] or may_be_empty):
        raise ValueError(f"x must be one row, but has shape {shape}. For many rows, use run")


class LoneRow:
    """A vector with or without labels, a mapping, or a frame of one row."""

    values: Floats | None = None  # unless it needs what only a feed can do
    _x: Encoded | None

    def __init__(
        self, x: Any, known: FeatureSet | None, settings: Settings, y: float, weight: float
    ) -> None:
        x = () if x is None and settings.drifts else x
        if hasattr(x, "tocsr"):
            _require_one_row(x.shape if x.ndim > 1 else (1, *x.shape))
            x = x.toarray()
        table = row_by_labels(x, known.names if known else None, "x")
        if isinstance(table, Frame) and known and not known.columns:
            table = frame_rows(table, known, Where("x")).rows.to_array()
        if isinstance(table, Frame) or settings.formula or (known and known.design):
            self._x = encode(table, known, settings, 0.0 if known and weight == 0 else None, "x")
            self.features = self._x.features
            if not np.isnan(y):
                targets_for(table, y, self.features)  # which refuses the bare column
            if not settings.skips:
                self._x.rows.check()
            array = self._x.rows.to_array()
        else:
            array = np.atleast_2d(real_array(unmasked(table) if settings.skips else table, "x"))
            self.features = known or FeatureSet(array.shape[-1])
            self._x = None
            if not known:
                settings.rules.declared_among([], "x")
        _require_one_row(array.shape, may_be_empty=settings.drifts)
        if not self._x or self._x.is_plain:
            self.values = array[0].astype(np.float64)

    def feed(self, y: float, weight: float, time: Any, noise_scale: Any, delay: object) -> Fed:
        x = self._x or Encoded(array_rows(np.array([self.values]), "x"), self.features)
        times = None if time is None else one_time(time)
        return feed_of(x, np.array([y]), weight, times, noise_scale, delay)
