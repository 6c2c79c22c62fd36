"""Rows that bring a stream new columns or levels."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayeslin import _core
from bayeslin._base.messages import Message, Option
from bayeslin._columns.frame_rows import frame_parts
from bayeslin._columns.frames import Frame, Where, frame_of
from bayeslin._columns.gaps import missing_rows
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._columns.meanings import as_first_read, as_fitted
from bayeslin._columns.preparation import Preparation
from bayeslin._columns.schema import CATEGORY, Column, FeatureSet
from bayeslin._columns.values import Columns, Mask, Part, Values
from bayeslin._models.online.settings import Settings

# The core needs one feature. If the first rows name none, this one stands in. It has always been
# zero, so the first true feature can take its place.
_STAND_IN = Column("(no feature yet)")


class Growing:
    """Reads a frame column by column, and adds to the `known` features what they lack.

    If the stream grows, a name that a row leaves out is zero there, and is no gap. Otherwise these
    are its first rows, and they may have gaps.
    """

    features: FeatureSet | None  # None if these are the first rows, and too empty to settle them
    blank: Mask | None  # the rows that lack a level
    firsts: list[int] | None  # if there are new features: the row that first names each, or -1

    def __init__(
        self, frame: Frame, known: FeatureSet | None, settings: Settings, name: str
    ) -> None:
        self._settings, self._where, n_rows = settings, Where(name), frame.n_rows
        self._blank = np.zeros(n_rows, dtype=bool)
        before = {each.name: each for each in known.columns if each != _STAND_IN} if known else {}
        new = [each for each in frame.data_names if each not in before]
        declared = {column.name: column for column in settings.rules.declared}
        given, preparation = self._read(frame, known, new)
        present = _rows_by_name(frame.original) if settings.grows else {}
        columns, parts, firsts = [], [], []
        for each in [*before, *new]:
            absent = np.full(n_rows, each not in given or each in present)
            absent[present.get(each, [])] = False
            column = before.get(each) or declared.get(each)
            if found := self._column(each, given.get(each), column, absent):
                columns.append(found[0])
                parts.append(found[1])
                firsts += _first_rows(*found, before.get(each), absent) if settings.grows else []
        if settings.grows and not columns and (known or not self._blank.any()):
            columns, parts, firsts = [_STAND_IN], [(np.zeros(n_rows), None)], [-1]
        elif known and not before:
            firsts[firsts.index(min(firsts))] = -1
        features = FeatureSet(columns, None, preparation)
        features = known if known and features.columns == known.columns else features
        is_settled = columns and (settings.grows or len(columns) == len(new))
        if not is_settled and n_rows and not self._blank.any():
            raise ValueError(f"{name} has no columns, and the stream has none yet")
        if settings.grows and features is not known:
            _require_few(features, settings.values["max_features"])
        warn_of_spellings(features, known)
        self.rows = _core.Rows(name, n_rows, parts, features.coef_names, 0)
        self.features = features if is_settled else None
        self.blank = self._blank if self._blank.any() else None
        self.firsts = firsts if max(firsts, default=-1) >= 0 else None

    def _read(
        self, frame: Frame, known: FeatureSet | None, new: list[str]
    ) -> tuple[Columns, Preparation]:
        """Return the frame's columns, and how they and the known ones are written."""
        rules, where = self._settings.rules, self._where
        if not self._settings.grows:
            declared = rules.declared_among(new, where.name)
            if rules.unseen == "average":  # the caller reads these, as they may have new levels
                new = [name for name in new if name not in declared]
        columns, preparation = as_first_read(frame.read(new, where.name), rules, where)
        if not known:
            return columns, preparation
        old = frame.read([name for name in frame.names if name in known.inputs_by_name], where.name)
        return columns | as_fitted(old, known, where), known.preparation.joined(preparation)

    def _column(
        self, name: str, values: Values | None, before: Column | None, absent: Mask
    ) -> tuple[Column, Part] | None:
        """Return a column with its rows, or None if it is new and has no values."""
        n_rows = len(absent)
        gaps = absent if values is None else missing_rows({name: values}, n_rows)
        gaps = gaps if self._settings.skips else gaps & absent
        if values is None or gaps.all():
            self._blank |= gaps & ~absent
            if before and before.kind == CATEGORY:
                return before, (np.full(n_rows, -1, np.int32), before.width)
            return before and (before, (np.zeros(n_rows), None))
        has_levels = values.kind == CATEGORY or values.is_declared or (before and before.levels)
        if has_levels and gaps.any():
            self._blank |= gaps & ~absent
            values = values.take(np.where(gaps, gaps.argmin(), np.arange(n_rows)))
        ((array, count),), features, _ = frame_parts(
            frame_of({name: values}, n_rows),
            FeatureSet([before]) if before else None,
            self._where,
            may_grow=True,
            rules=self._settings.rules._replace(declared=()),
        )
        if count is not None:
            array[gaps] = -1
        elif absent.any():
            array = np.where(absent, 0.0, array)
        return features.columns[0], (array, count)


def _rows_by_name(records: object) -> dict[str, list[int]]:
    """Return the rows that have each name, if these are a list of dicts."""
    rows: dict[str, list[int]] = {}
    if isinstance(records, Sequence) and records and isinstance(records[0], Mapping):
        for number, record in enumerate(records):
            for name in record:
                rows.setdefault(str(name), []).append(number)
    return rows


def _first_rows(column: Column, part: Part, before: Column | None, absent: Mask) -> list[int]:
    """Return for each feature of a column the row that first names it, or -1 if it is not new."""
    if column == before:
        return [-1] * column.width
    firsts = np.full(column.width + 1, absent.argmin())
    if column.levels and not column.is_fixed:
        codes, rows = np.unique(part[0], return_index=True)
        firsts[codes] = rows  # the last place takes the code -1
    old = set(before.keys if before else ())
    return [
        -1 if key in old else row for key, row in zip(column.keys, firsts.tolist(), strict=False)
    ]


def _require_few(features: FeatureSet, most: int) -> None:
    if features.width > most:
        widest = max(features.columns, key=lambda column: column.width)
        cause = (
            f", of which {widest.width:,} are levels of {widest.name!r}" if widest.width > 1 else ""
        )
        raise ValueError(
            Message(
                f"the stream would grow to {features.width:,} features{cause}, past its limit of "
                f"{most:,}. Leave out what is an identifier, or raise ",
                Option("max_features"),
            )
        )
