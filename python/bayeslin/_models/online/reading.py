"""What a stream is given, as the core's feed: with gaps, new levels and names, times and scales."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats, integer
from bayeslin._base.arrays import real_array
from bayeslin._base.labelled import axis_labels
from bayeslin._base.messages import Message, Option
from bayeslin._columns.asides import Aside, set_aside, times_in
from bayeslin._columns.frame_rows import _TYPICAL, Part, Where, frame_parts
from bayeslin._columns.frames import Frame, frame_of
from bayeslin._columns.gaps import Mask, missing_rows, unmasked
from bayeslin._columns.inputs import (
    _with_weights,
    array_rows,
    read_features,
    read_targets,
    read_weights,
    targets_for,
    without_unfitted,
)
from bayeslin._columns.labels import check_rows
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._columns.schema import CATEGORY, Column, FeatureSet, Schema, missing_column, unnamed
from bayeslin._columns.series import column_of
from bayeslin._columns.tables import by_labels
from bayeslin._columns.times import Times, is_duration, nanoseconds, read_times
from bayeslin._columns.values import Values
from bayeslin._models.online.formulas import term_rows
from bayeslin._models.online.settings import Settings
from bayeslin._results.trace import Trace


class Encoded(NamedTuple):
    rows: _core.Rows
    features: FeatureSet
    blank: Mask | None = None  # rows that lack a level. The core finds those that lack a number
    unseen: Mask | None = None  # rows whose level is taken for a typical one
    unfitted: Mask | None = None  # rows whose level had no weight in the fit that came before
    firsts: list[int] | None = (
        None  # if there are new features: the row that first names each, or -1
    )
    is_undecided: bool = False  # they are the first rows, and one column has no value to judge by

    @property
    def is_plain(self) -> bool:
        return all(part is None for part in self[2:6]) and not self.is_undecided


class Fed(NamedTuple):
    feed: _core.Feed
    x: Encoded
    weight: _core.Rows | None
    times: Times | None
    groups: Aside | None = None
    is_plain: bool = False  # it has nothing but features

    def forecasts(self, arrays: Any) -> tuple[Floats, Floats, Floats]:
        """The core's means, stds and degrees of freedom, with what only Python knows."""
        mean, std, dof = arrays
        if self.x.unfitted is not None:
            std[self.x.unfitted] = np.inf
        if self.x.blank is not None:
            mean[self.x.blank] = std[self.x.blank] = np.nan
        return mean, std, dof

    def trace(self, arrays: tuple[Floats, Floats] | None, y: object, *, with_coefs: bool) -> Trace:
        """With no arrays, no row has a forecast."""
        n_rows, features = self.x.rows.rows, self.x.features
        forecasts, estimates = arrays or (
            np.full((3, n_rows), np.nan),
            np.full((2, n_rows, features.width + 1), np.nan),
        )
        mean, std, dof = self.forecasts(forecasts)
        values, stds = estimates
        coef, intercept = (values[:, 1:], values[:, 0]) if with_coefs else (None, None)
        coef_std, intercept_std = (stds[:, 1:], stds[:, 0]) if with_coefs else (None, None)
        labels, times = axis_labels(y, 0), self.times.datetimes() if self.times else None
        private = times, self._deviation(np.isnan(mean)) if with_coefs else None
        return Trace(
            mean, std, dof, coef, intercept, features, labels, coef_std, intercept_std, *private
        )

    def _deviation(self, gaps: Mask) -> Floats:
        rows = self.x.rows
        if gaps.any():
            rows = array_rows(rows.to_array()[~gaps], "X")
        if not rows.columns:
            return np.empty(0)
        return np.array(_core.Profile.of_rows(_core.Data(rows, rows, None)).deviation)


def read_delay(delay: object) -> tuple[int, float]:
    """In rows, and in nanoseconds."""
    if is_duration(delay):
        return 0, nanoseconds(delay, "delay", or_zero=True)
    return integer(delay, "delay", least=0), 0.0


def scalar(value: object, name: str) -> float:
    if type(value) is float:
        return value
    array = real_array(value, name)
    if array.size != 1:
        raise ValueError(
            f"{name} must be one number, but has shape {array.shape}. For many rows, use run"
        )
    return float(array.item())


def label(y: Any, settings: Settings) -> float:
    if settings.skips and type(y) is not float and not np.ndim(y):
        y = _with_gaps([y])
    return scalar(y, "y")


def _with_gaps(y: Any) -> Any:
    """With NaN for None, and for what a mask hides."""
    if isinstance(y, list | tuple) and not any(np.ndim(value) for value in y[:1]):
        return values.array if not (values := column_of(y, "y")).levels else y
    return unmasked(y)


def read_feed(
    X: Any,
    y: Any,
    sample_weight: object,
    known: FeatureSet | None,
    settings: Settings,
    *,
    learns: bool = True,
    time: Any = None,
    noise_scale: Any = None,
    groups: Any = None,
    delay: object = 0,
    name: str = "X",
) -> Fed:
    """Rows to learn from, or else only to forecast. Each aside is an array or a column's name."""
    if X is None and settings.drifts and learns:
        X = np.empty((np.size(y), 0))
    named = {
        key: own
        for key, own in (("time", time), ("noise_scale", noise_scale))
        if isinstance(own, str)
    }
    table, asides = set_aside(X, **named, groups=groups)
    time = times_in(X, time)
    if "noise_scale" in named:
        if (scales := asides["noise_scale"][noise_scale]).levels:
            raise TypeError(f"noise_scale must hold numbers, but column {noise_scale!r} holds text")
        noise_scale = scales.array
    x = encode(table, known, settings, sample_weight if known else None, name)
    if not learns:
        targets = np.broadcast_to(0.0, x.rows.rows)
    elif y is None and settings.formula and not x.features.design:
        targets = np.zeros(x.rows.rows)
    else:
        targets = targets_for(X, _with_gaps(y) if settings.skips else y, x.features)
    fed = feed_of(x, targets, sample_weight if learns else 0.0, time, noise_scale, delay)
    others = {
        key: own for key, own in (("time", time), ("noise_scale", noise_scale)) if key not in named
    }
    check_rows(X=X, y=y, sample_weight=sample_weight, **others)
    is_plain = time is None and noise_scale is None and x.unseen is None and not settings.skips
    return fed._replace(groups=asides.get("groups"), is_plain=is_plain)


def feed_of(
    x: Encoded, y: object, sample_weight: object, time: Any, noise_scale: object, delay: object
) -> Fed:
    targets, n_rows = read_targets(y, x.features, Schema(x.features))[0], x.rows.rows
    weight = read_weights(sample_weight, n_rows)
    data = _core.Data(x.rows, targets, weight)
    if x.blank is not None or x.unseen is not None or x.unfitted is not None:
        data = _core.Data(x.rows, targets, array_rows(_weights_left(weight, x), "sample_weight"))
    times = None if time is None else read_times(time)
    ticks, ticks_a_second = times or (None, 1)
    feed = _core.Feed(
        data,
        None if noise_scale is None else _scale_rows(noise_scale, n_rows),
        ticks,
        ticks_a_second,
        read_delay(delay),
        [] if x.unseen is None else x.features.indicators,
    )
    return Fed(feed, x, weight, times)


def _scale_rows(noise_scale: object, n_rows: int) -> _core.Rows:
    array = real_array(noise_scale, "noise_scale")
    if array.ndim > 1:
        raise ValueError(f"noise_scale must have one dimension, but has shape {array.shape}")
    return array_rows(array if array.ndim else np.broadcast_to(array, n_rows), "noise_scale")


def _weights_left(weight: _core.Rows | None, x: Encoded) -> NDArray[Any]:
    weights = weight.to_array()[:, 0] if weight else np.ones(x.rows.rows)
    for rows in (x.blank, x.unseen):
        if rows is not None:  # a bad weight stays, for the core to refuse
            weights = np.where(rows & (weights > 0) & np.isfinite(weights), 0, weights)
    return weights if x.unfitted is None else without_unfitted(weights, x.unfitted)


def encoder_of(features: FeatureSet | None, settings: Settings) -> _core.RecordEncoder | None:
    encoder = features.encoder if features else None
    return encoder.sparse() if encoder and settings.grows else encoder


def encode(
    X: Any, known: FeatureSet | None, settings: Settings, weights: object, name: str
) -> Encoded:
    if settings.formula or (known and known.design):
        terms, features, blank, lacking = term_rows(X, known, settings, weights, name)
        unseen, unfitted = (
            (lacking, None) if settings.rules.unseen == "average" else (None, lacking)
        )
        return Encoded(terms, features, blank, unseen, unfitted, is_undecided=not features.design)
    encoder = encoder_of(known, settings) if type(X) in (dict, list) else None
    if known and encoder and (rows := encoder.rows(X)):
        return Encoded(rows, known)
    if known and known.width and not known.columns:
        plain = unmasked(X) if settings.skips else X
        return Encoded(
            read_features(plain, known, sparse="csr", name=name, owner="the stream").rows, known
        )
    if settings.grows and known and known.columns and isinstance(X, Mapping) and not X:
        X = Frame([], 1, [].__getitem__)
    table = by_labels(X, known.names if known else None, name)
    is_named = isinstance(table, Frame) and (not known or known.columns)
    if isinstance(table, Frame) and weights is not None and not settings.grows:
        table = _with_weights(table, weights, fixes_levels=False)
    if settings.drifts and not (known and known.width):
        shape = (
            (table.n_rows, len(table.data_names)) if isinstance(table, Frame) else np.shape(table)
        )
        if len(shape) == 2 and shape[1] == 0:
            return Encoded(_core.Rows(name, shape[0], [], [], 0), unnamed(0))
    if is_named and (settings.grows or settings.skips or settings.rules.unseen != "raise"):
        encoded = _Columns(table, known, settings, name).encoded(_records_in(X))
        warn_of_spellings(encoded.features, known)
        return encoded
    if not isinstance(table, Frame) and not hasattr(table, "tocsr"):
        table = real_array(unmasked(table) if settings.skips else table, name)
    found = read_features(
        table, known, sparse="csr", name=name, owner="the stream", rules=settings.rules
    )
    return Encoded(found.rows, found.feature_set, unfitted=found.unfitted)


def _records_in(X: Any) -> Sequence[Any] | None:
    X = X.original if isinstance(X, Frame) else X
    return X if isinstance(X, Sequence) and X and isinstance(X[0], Mapping) else None


class _Columns:
    """A frame, column by column."""

    def __init__(
        self, frame: Frame, known: FeatureSet | None, settings: Settings, name: str
    ) -> None:
        self._frame, self._known, self._settings, self._where = frame, known, settings, Where(name)
        self._places = {own: j for j, own in enumerate(frame.names)}
        self._blank, self._lacking = np.zeros((2, frame.n_rows), dtype=bool)

    def encoded(self, records: Sequence[Any] | None) -> Encoded:
        frame, known, settings = self._frame, self._known, self._settings
        before = {column.name: column for column in known.columns} if known else {}
        new = [own for own in frame.data_names if own not in before]
        names = [*before, *new] if settings.grows or not known else list(before)
        if not settings.grows and not known:
            settings.rules.declared_among(names, self._where.name)
        declared = {column.name: column for column in settings.rules.declared}
        present = _rows_by_name(records) if records and settings.grows else {}
        columns, parts, firsts, is_undecided = [], [], [], False
        for name in names:
            absent = np.full(frame.n_rows, name not in self._places or name in present)
            absent[present.get(name, [])] = False
            if found := self._column(name, before.get(name) or declared.get(name), absent):
                columns.append(found[0])
                parts.append(found[1])
                firsts += _first_rows(*found, before.get(name), absent) if settings.grows else []
            is_undecided |= not found and not known and not (settings.grows and len(new) > 1)
        features = known if known and tuple(columns) == known.columns else FeatureSet(columns)
        if settings.grows and features is not known:
            _require_few(features, settings)
        is_undecided |= not known and not columns
        if is_undecided and frame.n_rows and not self._blank.any():
            raise ValueError(f"{self._where.name} has no columns, and the stream has none yet")
        lacking = self._lacking if self._lacking.any() else None
        averages = settings.rules.unseen == "average"
        return Encoded(
            _core.Rows(self._where.name, frame.n_rows, parts, features.coef_names, 0),
            features,
            self._blank if self._blank.any() else None,
            lacking if averages else None,
            None if averages else lacking,
            firsts if firsts and max(firsts) >= 0 else None,
            is_undecided,
        )

    def _column(self, name: str, before: Column | None, absent: Mask) -> tuple[Column, Part] | None:
        """None for a new column with no values."""
        frame, settings, n_rows = self._frame, self._settings, self._frame.n_rows
        if name not in self._places and not settings.grows:
            raise missing_column(name, frame.names, self._where.name)
        if name in self._places:
            values = frame.column(self._places[name])
        else:
            values = Values("number", np.full(n_rows, np.nan))
        gaps = missing_rows({name: values}, n_rows)
        gaps = gaps if settings.skips else gaps & absent
        has_levels = values.kind == CATEGORY or values.is_declared or (before and before.levels)
        if has_levels or gaps.all():
            self._blank |= gaps & ~absent
        if gaps.all():
            nothing = np.full(n_rows, -1, np.int32) if has_levels else np.zeros(n_rows)
            return before and (before, (nothing, before.width if has_levels else None))
        if has_levels and gaps.any():
            values = values.take(np.where(gaps, gaps.argmin(), np.arange(n_rows)))
        averages = settings.rules.unseen == "average"
        alone = frame_of({name: values}, n_rows, frame.weights)._replace(
            is_forecast=not settings.grows
        )
        (part,), features, lacking = frame_parts(
            alone,
            FeatureSet([before]) if before else None,
            self._where,
            may_grow=settings.grows or averages,
            rules=settings.rules._replace(declared=()),
        )
        array, count = part
        if count is None:
            return features.columns[0], (
                np.where(absent, 0.0, array) if absent.any() else array,
                None,
            )
        array[gaps] = -1
        if lacking:
            self._lacking |= (rows := lacking[0] & ~gaps)
            if averages:
                array[rows], count = _TYPICAL, np.full(count, -1 / count)
        return features.columns[0], (array, count)


def _rows_by_name(records: Sequence[Any]) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for number, record in enumerate(records):
        for name in record:
            rows.setdefault(str(name), []).append(number)
    return rows


def _first_rows(column: Column, part: Part, before: Column | None, absent: Mask) -> list[int]:
    """For each of the column's features, the row that first names it, or -1 if it is not new."""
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


def _require_few(features: FeatureSet, settings: Settings) -> None:
    if features.width > (most := settings.values["max_features"]):
        widest = max(features.columns, key=lambda column: column.width)
        cause = f", of which {widest.width:,} are levels of {widest.name!r}" * (widest.width > 1)
        raise ValueError(
            Message(
                f"the stream would grow to {features.width:,} features{cause}, past its limit of "
                f"{most:,}. Leave out what is an identifier, or raise ",
                Option("max_features"),
            )
        )
