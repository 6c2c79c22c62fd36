"""The one pass that adds up a fit's forecasts over each segment of some rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats
from bayeslin._columns.frames import Frame, Where
from bayeslin._columns.gaps import gaps_in
from bayeslin._columns.keys import Codes
from bayeslin._columns.schema import CATEGORY, NUMBER, as_number, sorted_levels
from bayeslin._columns.values import Values, as_categories
from bayeslin._results.averages import BlockSums
from bayeslin._results.fit import Fit
from bayeslin._results.group_shares import GroupShares
from bayeslin._results.mixed import MixedEstimate
from bayeslin._results.variable import ZERO_AND_ONE, Variable

Segment = tuple[str, ...]  # a level of each column of `by`
_DATA = Where("data")


class SegmentSums:
    """Sums at some `values`. If those are None, it takes the slope, or for a yes/no column 0 and 1.

    Each segment has its weight, and a table of the sums that `BlockSums` describes.
    """

    def __init__(
        self,
        fit: Fit,
        variable: Variable,
        values: Values | None,
        by: Sequence[str],
        weight: str | None,
    ) -> None:
        self._fit, self._variable, self._by, self._weight = fit, variable, by, weight
        self._is_open, self.values = values is None, values or ZERO_AND_ONE
        self.is_slope = self._is_open and not variable.may_be_yes_or_no
        estimate = fit.estimate
        self.shares = GroupShares(estimate) if isinstance(estimate, MixedEstimate) else None
        self._places: dict[Segment, int] = {}
        self.n_rows = self.n_left_out = 0
        self._weights: dict[Segment, float] = {}
        self._at_values: dict[Segment, Floats] = {}
        self._slopes: dict[Segment, Floats] = {}
        self._orders: dict[str, Sequence[str]] = {}
        self._numeric: set[str] = set()

    def add(self, frame: Frame, is_whole: bool) -> None:
        others = frame.read([*self._by, *filter(None, [self._weight])], "data")
        query = self._fit.read(frame._replace(labels=[*frame.labels, *others]), {}, "the model")
        if (kept := query.chunk.kept) is not None:
            others = {name: values.take(kept) for name, values in others.items()}
            self.n_left_out += query.chunk.n_dropped
            query = query._replace(chunk=query.chunk.without_gaps())
        if not query.chunk.n_rows:
            return
        segments, codes = self._segments([others[name] for name in self._by])
        weights = self._row_weights(others[self._weight]) if self._weight else None
        sums = BlockSums(self._fit, self._variable, query, weights, (codes, len(segments)))
        self.n_rows += query.chunk.n_rows - sums.n_unknown
        self.n_left_out += sums.n_unknown
        _add_to(self._weights, segments, sums.weight)
        if self.shares:
            places = [self._places.setdefault(each, len(self._places)) for each in segments]
            self.shares.add(query, sums.row_weights, codes, np.array(places))
        columns = self._variable.columns_in(query.chunk)
        if self._is_open and not self.is_slope:
            self.is_slope = not _is_yes_or_no(columns[self._variable.name])
        if not self.is_slope:
            _add_to(self._at_values, segments, sums.at_values(self.values, columns))
        if self.is_slope or (self._is_open and not is_whole):  # a later block may hold a 2
            _add_to(self._slopes, segments, sums.slope(columns))

    def _row_weights(self, values: Values) -> Floats:
        if values.kind != NUMBER:
            raise ValueError(f"the weights in column {self._weight!r} must be numbers")
        weights = values.array.astype(np.float64)
        if (is_bad := ~((weights >= 0) & (weights < np.inf))).any():
            row = int(is_bad.argmax())
            raise _DATA.error(f"has the weight {weights[row]:g}", row, str(self._weight))
        return weights

    def _segments(self, columns: Sequence[Values]) -> tuple[list[Segment], Codes | None]:
        segments: list[Segment] = [()]
        codes = None
        for name, values in zip(self._by, columns, strict=True):
            if (gaps := gaps_in(values)).any():
                raise _DATA.error("has a missing value", int(gaps.argmax()), name)
            self._numeric.update([name] if values.kind == NUMBER else [])
            self._orders[name] = values.levels if values.is_ordered else ()
            levels = as_categories(values)
            joint, count = levels.array.astype(np.int64), len(levels.levels)
            found, codes = _core.number_keys(
                joint if codes is None else codes * np.int64(count) + joint
            )
            segments = [
                (*segments[k // count], levels.levels[k % count].strip()) for k in found.tolist()
            ]
        return segments, codes

    def means(self) -> tuple[list[tuple[Any, ...]], Floats, NDArray[np.intp]]:
        """Return the segments in order, as users gave them, and each one's sums over its weight.

        Last come their numbers in `shares`.
        """
        if not (segments := [each for each, weight in self._weights.items() if weight > 0]):
            raise ValueError("data has no rows to average over")
        declared = {column.name: column.levels for column in self._fit.schema.features.inputs}
        for j, name in reversed(list(enumerate(self._by))):
            levels = sorted_levels(
                {each[j] for each in segments}, self._orders[name] or declared.get(name, ())
            )
            ranks = {level: rank for rank, level in enumerate(levels)}
            segments.sort(key=lambda each: ranks[each[j]])
        sums = self._slopes if self.is_slope else self._at_values
        shown = [tuple(map(self._shown, self._by, each)) for each in segments]
        means = np.array([sums[each] / self._weights[each] for each in segments])
        return shown, means, np.array([self._places.get(each, 0) for each in segments])

    def _shown(self, name: str, level: str) -> Any:
        if name not in self._numeric or (number := as_number(level)) is None:
            return level
        return int(level) if level.removeprefix("-").isdigit() else number


def _is_yes_or_no(values: Values) -> bool:
    is_number = values.kind != CATEGORY
    return is_number and all(
        ((part == 0) | (part == 1)).all() for part in (values.array[:16], values.array)
    )


def _add_to(totals: dict[Segment, Any], segments: Sequence[Segment], sums: Floats) -> None:
    for segment, of_segment in zip(segments, sums, strict=True):
        totals[segment] = totals.get(segment, 0) + of_segment
