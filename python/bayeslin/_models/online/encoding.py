"""A stream's features as the core's rows.

This is the reader of every model, with one difference. A stream forecasts each row, and time passes
for each, so a row with a gap or an unknown level stays in its place and is marked.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arrays import real_array
from bayeslin._columns.chunks import Chunk, array_rows
from bayeslin._columns.frames import Frame
from bayeslin._columns.gaps import unmasked
from bayeslin._columns.inputs import read_features
from bayeslin._columns.meanings import refuse_identifiers
from bayeslin._columns.rules import Typical
from bayeslin._columns.schema import FeatureSet, unnamed
from bayeslin._columns.tables import by_labels, row_by_labels
from bayeslin._columns.targets import targets_for
from bayeslin._columns.values import Mask
from bayeslin._models.online.formulas import first_features
from bayeslin._models.online.growth import Growing
from bayeslin._models.online.settings import Settings
from bayeslin._models.online.state import StreamState


class Encoded(NamedTuple):
    rows: _core.Rows
    features: FeatureSet | None  # None if these are the first rows, and too empty to settle them
    blank: Mask | None = (
        None  # rows with a gap. The core itself finds those that only lack a number
    )
    unseen: Mask | None = None  # rows whose level is taken for a typical one
    unfitted: Mask | None = None  # rows whose level had no weight in the fit that came before
    firsts: list[int] | None = (
        None  # if there are new features: the row that first names each, or -1
    )

    @property
    def is_marked(self) -> bool:
        return self.blank is not None or self.unseen is not None or self.unfitted is not None

    @property
    def is_plain(self) -> bool:
        """Whether the core needs nothing of the rows but their numbers."""
        return self.features is not None and self.firsts is None and not self.is_marked


def encode(X: Any, state: StreamState, weights: Any = None, name: str = "X") -> Encoded:
    """Read the features of some rows. A row whose entry in `weights` is 0 may have any level."""
    known, settings = state.known, state.settings
    if known and state.encoder and type(X) in (dict, list) and (rows := state.encoder.rows(X)):
        return Encoded(rows, known)
    if settings.grows and isinstance(X, Mapping) and not X:
        X = [X]
    table = by_labels(X, known.names if known else None, name)
    if settings.formula and not known and not (known := first_features(table, settings, name)):
        return _undecided(table.n_rows, name)
    if not isinstance(table, Frame):
        return _read(unmasked(table) if settings.skips else table, known, settings, name)
    if known and known.width and not known.columns:  # it has learned from arrays
        return _read(table, known, settings, name)
    may_be_unseen = settings.rules.declared and settings.rules.unseen == "average"
    is_first = not known and table.data_names
    if is_first and not settings.grows:
        refuse_identifiers(table, (), settings.rules, name)
    if settings.grows or (is_first and (settings.skips or may_be_unseen)):
        grown = Growing(table if table is X else table._replace(original=X), known, settings, name)
        if not grown.features:
            return _undecided(table.n_rows, name)
        if not may_be_unseen:
            return Encoded(grown.rows, grown.features, grown.blank, firsts=grown.firsts)
        known = grown.features
    if known and weights is not None and np.shape(weights) in ((), (table.n_rows,)):
        table = table._replace(weights=np.broadcast_to(weights, table.n_rows))
    return _read(table, known, settings, name)


def _read(table: Any, known: FeatureSet | None, settings: Settings, name: str) -> Encoded:
    """Read rows that bring no new feature, unless they are the first."""
    is_frame = isinstance(table, Frame)
    if settings.drifts and not (known and known.width):  # only a level may drift
        shape = (table.n_rows, len(table.data_names)) if is_frame else np.shape(table)
        if shape[1:] == (0,) or (known and known.design and is_frame):
            return Encoded(_core.Rows(name, shape[0], [], [], 0), known or unnamed(0))
    # The core skips a gap in a plain number by itself, and without a copy.
    has_terms = known and not known.is_numeric and (is_frame or known.preparation.changes_numbers)
    chunk = read_features(
        table,
        known,
        sparse="csr",
        name=name,
        owner="the stream",
        rules=settings.table_rules if has_terms else settings.rules,
        typical=partial(_typical, known) if known else None,
    )
    return _in_their_places(chunk) if has_terms else Encoded(chunk.x, chunk.schema.features)


def _undecided(n_rows: int, name: str) -> Encoded:
    return Encoded(_core.Rows(name, n_rows, [], [], 0), None)


def _typical(features: FeatureSet) -> Typical:
    """The core knows a new level by the -1 / k in each of its column's k indicators."""
    widths = [column.width for column in features.columns]
    return Typical(np.repeat(-1 / np.maximum(widths, 1), widths))


def _in_their_places(chunk: Chunk) -> Encoded:
    """Mark the rows with a typical level, and put back those that were dropped for a gap."""
    rows, parts, features, kept = chunk.x, chunk.x_parts, chunk.schema.features, chunk.kept
    typical = [codes < -1 for codes, shares in parts if isinstance(shares, np.ndarray)]
    marks = [np.any(typical, axis=0) if typical else None, chunk.unfitted]
    if kept is None:
        return Encoded(rows, features, None, marks[0], marks[1])
    # Such a row is neither forecast nor learned, so any other row can stand in for it.
    places = np.maximum(np.cumsum(kept) - 1, 0)
    if chunk.n_rows:
        parts = [(array[places], kind) for array, kind in parts]
    else:
        parts, marks = [(np.broadcast_to(0.0, (len(kept), features.width)), None)], [None, None]
    rows = _core.Rows(chunk.name, len(kept), parts, features.coef_names, 0)
    unseen, unfitted = (None if mark is None else mark[places] & kept for mark in marks)
    return Encoded(rows, features, ~kept, unseen, unfitted)


def encode_one(x: Any, state: StreamState, y: float = np.nan, weight: float = 1.0) -> Encoded:
    """Read one row: a vector with or without labels, a mapping, or a frame."""
    known, settings = state.known, state.settings
    if hasattr(x, "tocsr"):
        _require_one_row(x.shape if x.ndim > 1 else (1, *x.shape), state)
        x = x.toarray()
    table = row_by_labels(
        () if x is None and settings.drifts else x, known.names if known else None, "x"
    )
    if not isinstance(table, Frame):
        table = np.atleast_2d(real_array(unmasked(table) if settings.skips else table, "x"))
        _require_one_row(table.shape, state)
        if state.direct is not None and not settings.rules.declared:
            return Encoded(array_rows(table, "x"), known or unnamed(table.shape[1]))
    encoded = encode(table, state, 0.0 if weight == 0 else None, "x")
    if encoded.features:
        _require_one_row((encoded.rows.rows, encoded.features.width), state)
    if not np.isnan(y):
        targets_for(table, y, encoded.features)  # which refuses price in place of log(price)
    if not settings.skips:
        encoded.rows.check()  # so that an error names the column
    return encoded


def _require_one_row(shape: tuple[int, ...], state: StreamState) -> None:
    if shape[:-1] != (1,) or not (shape[-1] or state.settings.drifts):
        raise ValueError(f"x must be one row, but has shape {shape}. For many rows, use run")
