"""X, y and sample_weight, in any form that users have them, as the core's views."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arrays import real_array, require_matrix
from bayeslin._base.errors import BayeslinWarning, WrongTypeError, warn
from bayeslin._columns.formula.evaluation import target_columns
from bayeslin._columns.formula.nodes import COLUMN
from bayeslin._columns.frame_rows import Features, Where, frame_rows
from bayeslin._columns.frames import Frame, frame_of
from bayeslin._columns.gaps import Gappy, Mask, missing_rows, unmasked
from bayeslin._columns.labels import check_rows
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._columns.rules import STRICT, Rules, Typical
from bayeslin._columns.scales import set_scale_aside, with_scales
from bayeslin._columns.schema import FeatureSet, Schema, listed, missing_column, unnamed
from bayeslin._columns.sparse import read_sparse
from bayeslin._columns.tables import by_labels
from bayeslin._columns.values import Values

_NEARLY_ALL = 0.9  # of the rows: no one means to lose so many to one column


class Batch(NamedTuple):
    """Checked shapes, but unchecked values: the pass that reads those checks them."""

    features: Features
    y: _core.Rows
    weight: _core.Rows | None
    data: _core.Data
    schema: Schema
    source: object  # X, ready to be read again
    n_rows: int

    @property
    def is_wide(self) -> bool:
        return self.schema.features.width > self.n_rows

    @property
    def n_dropped(self) -> int:
        kept = self.features.kept
        return 0 if kept is None else len(kept) - self.n_rows

    def _data(self, rows: _core.Rows, weight: _core.Rows | None) -> _core.Data:
        data, scales = _core.Data(rows, self.y, weight), self.features.scales
        return data.scaled(scales) if scales else data

    def with_features(self, feature_set: FeatureSet) -> _core.Data:
        if feature_set == self.schema.features:
            return self.data
        return self._data(read_features(self.source, feature_set).rows, self.weight)

    def weighted(self, factors: NDArray[Any]) -> _core.Data:
        """The same rows, with their weights multiplied by `factors`."""
        weights = factors * self.weight.to_array()[:, 0] if self.weight else factors
        return self._data(self.features.rows, array_rows(weights, "sample_weight"))

    def fitted_rows(self) -> "Batch":
        """For a learner that can gain no feature: a row whose level has none loses its weight."""
        if self.features.unfitted is None:
            return self
        weights = self.weight.to_array()[:, 0] if self.weight else np.ones(self.n_rows)
        weight = array_rows(without_unfitted(weights, self.features.unfitted), "sample_weight")
        return self._replace(weight=weight, data=self._data(self.features.rows, weight))

    def summable(self) -> "Batch":
        """A forecast's `fitted_rows`, with an indicator in every row, as moments need."""
        if self.features.unfitted is None or not self.weight or not isinstance(self.source, Frame):
            return self
        frame = self.source._replace(weights=self.weight.to_array()[:, 0], is_forecast=False)
        rows = frame_rows(frame, self.schema.features, Where()).rows
        return self._replace(data=self._data(rows, self.weight))


def without_unfitted(weights: NDArray[Any], unfitted: Any) -> NDArray[Any]:
    # A bad weight stays, for the core to refuse.
    if (left_out := unfitted & (weights > 0) & np.isfinite(weights)).any():
        warn(
            f"row {left_out.argmax()} has a level that had only rows of weight 0 in fitting, and "
            "so has no coefficient. Nothing is learned from such rows. Give the level some weight "
            "in the first rows, or use partial_fit",
            BayeslinWarning,
        )
    return np.where(left_out, 0, weights)


def array_rows(array: NDArray[Any], name: str) -> _core.Rows:
    return _core.Rows(name, len(array), [(array, None)], [], 0)


def read_features(
    X: Any,
    known: FeatureSet | None = None,
    *,
    sparse: str | None = None,
    name: str = "X",
    owner: str = "the model",
    rules: Rules = STRICT,
    typical: Callable[[], Typical] | None = None,
    asides: Mapping[str, Values] | None = None,
    noise_scale: object = None,
) -> Features:
    """Read X. `sparse` is "csr", "csc" or "any" to accept sparse input, in that form.

    `typical` is called if the rules take unseen levels. If they drop gaps, those in `asides` count.
    """
    if noise_scale is not None:
        X, noise_scale, asides = set_scale_aside(X, noise_scale, asides)
    encoder = known.encoder if known and type(X) in (dict, list) and not asides else None
    if known and encoder and (rows := encoder.rows(X)):
        features = Features(rows, known)
        return features if noise_scale is None else with_scales(features, noise_scale)
    table, kept = by_labels(X, known.names if known else None, name), None
    if rules.missing == "drop":
        gappy = Gappy(table, known.names if known else None, name, sparse=bool(sparse))
        table = gappy.rows(kept := _kept(gappy.gaps, asides))
    if known and isinstance(table, Frame):
        table = table._replace(is_forecast=True)
    reading = _Reading(name, owner, sparse, False, rules, typical, kept)
    features = _features_of(table, known, reading)
    warn_of_spellings(features.feature_set, known)
    return features if noise_scale is None else with_scales(features, noise_scale)


class _Reading(NamedTuple):
    name: str
    owner: str
    sparse: str | None
    may_grow: bool
    rules: Rules
    typical: Callable[[], Typical] | None
    kept: Mask | None
    bare: bool = False  # X may have no columns


def _kept(gaps: Mask, asides: Mapping[str, Values] | None) -> Mask | None:
    for name, values in (asides or {}).items():
        if len(values.array) != len(gaps):
            raise ValueError(f"X has {len(gaps)} rows, but {name} has {len(values.array)}")
        gaps = gaps | missing_rows({name: values}, len(gaps))
    return ~gaps if gaps.any() else None


def _features_of(X: Any, known: FeatureSet | None, reading: _Reading) -> Features:
    name, owner, sparse, may_grow, rules, typical, kept, bare = reading
    bare = bare or bool(known and not known.n_columns)
    if isinstance(X, Frame):
        if X.is_forecast and known and not known.n_columns:
            X = frame_of({}, X.n_rows)
        where = (
            Where(name) if kept is None else Where(name, lambda i: f"row {kept.nonzero()[0][i]}")
        )
        averages = rules.unseen == "average" and known and known.indicators
        stand_in = typical() if typical and averages else None
        features = frame_rows(X, known, where, may_grow=may_grow, rules=rules, typical=stand_in)
        if known and not known.columns and features.feature_set.indicators:
            raise ValueError(f"{name} has text or categories, but {owner} was fitted on an array")
    elif known and known.design:
        raise _needs_names(name)
    elif sparse and hasattr(X, "nnz") and hasattr(X, "tocsr"):
        features = Features(read_sparse(X, sparse), unnamed(X.shape[1]))
    else:
        array = real_array(X, name)
        require_matrix(array.shape, name)
        features = Features(array_rows(array, name), unnamed(array.shape[1]))

    if kept is not None:
        features = features._replace(rows=features.rows.renumbered(kept.nonzero()[0]), kept=kept)
    found = features.feature_set
    if rules.declared and not known:
        rules.declared_among(found.names, name)
    if not found.n_columns and not bare:
        raise ValueError(
            f"{name} has 0 feature(s) (shape=({features.rows.rows}, 0)) while a minimum of 1 is "
            "required."
        )
    if not known or found is known or (known.columns and found.columns):
        return features
    if found.width != known.width:
        raise ValueError(
            f"{name} has {found.width} features, but {owner} is expecting {known.width} features "
            "as input" + (", or a frame with its columns" if known.indicators else "")
        )
    return features._replace(feature_set=known)


def _needs_names(name: str) -> TypeError:
    return TypeError(
        f"the model has a formula, so {name} must have named columns: pass a frame or a dict"
    )


def targets_in(X: object, known: FeatureSet) -> NDArray[np.float64]:
    """The left side of a formula, for rows that have its columns too. A gap stays one."""
    assert known.design
    if not isinstance(table := by_labels(X, known.design.parsed.target_columns, "X"), Frame):
        raise _needs_names("X")
    columns = target_columns(known.design, table, Where(), allows_gaps=True)
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def targets_for(X: object, y: Any, known: FeatureSet | None) -> Any:
    """Under a formula y is its left side: worked out if it is None, and never the bare column."""
    if not known or not known.design:
        return y
    if y is None:
        return targets_in(X, known)
    parsed = known.design.parsed
    names = parsed.target_columns
    if all(node.kind == COLUMN for node in parsed.targets) or len(names) != len(parsed.targets):
        return y
    if not isinstance(table := by_labels(X, known.names, "X"), Frame) or {*names} - {*table.names}:
        return y
    given, columns = np.asarray(y), [table.column(table.names.index(name)).array for name in names]
    if given.dtype.kind not in "fiu":
        return y

    def is_given(values: NDArray[Any]) -> bool:
        return np.array_equal(given.ravel(), values.astype(np.float64).ravel(), equal_nan=True)

    if is_given(np.column_stack(columns)) and not is_given(targets_in(table, known)):
        left = " + ".join(node.name for node in parsed.targets)
        raise ValueError(
            f"y holds the column {listed(names)}, but the model is of {left}. Pass that instead: "
            "formula_.target gives it"
        )
    return y


def _read_target_frame(frame: Frame, known: tuple[str, ...]) -> tuple[_core.Rows, tuple[str, ...]]:
    names = known if len(known) > 1 else tuple(frame.data_names)
    parts, places = [], {name: j for j, name in enumerate(frame.names)}
    for name in names:
        if name not in places:
            raise missing_column(name, frame.names, "y")
        values = frame.column(places[name])
        if values.levels:
            raise WrongTypeError(
                f"y must hold real numbers, but its column {name!r} holds text or categories"
            )
        parts.append((values.array, None))
    return _core.Rows("y", frame.n_rows, list(parts), list(names), 0), names


def read_targets(
    y: object, features: FeatureSet, known: Schema | None
) -> tuple[_core.Rows, Schema]:
    if y is None:
        raise ValueError("this call requires y to be passed, but the target y is None")
    # One target is taken whatever its name, as a Series is.
    wanted = known.target_names if known and known.n_targets > 1 else None
    if isinstance(y := by_labels(y, wanted, "y"), Frame):
        rows, names = _read_target_frame(y, known.target_names if known else ())
        n_targets, is_vector = len(names), False
    else:
        array = real_array(y, "y")
        if array.ndim not in (1, 2):
            raise ValueError(f"y must have one or two dimensions, but has shape {array.shape}")
        rows, name = array_rows(array, "y"), getattr(y, "name", None)
        names = (name,) if isinstance(name, str) and name and array.ndim == 1 else ()
        is_vector = array.ndim == 1
        n_targets = 1 if is_vector else array.shape[1]
    if n_targets == 0:
        raise ValueError("y has no columns")
    if known and known.n_targets != n_targets:
        raise ValueError(f"y has {n_targets} targets, but {known.n_targets} are expected")
    if known:
        return rows, known.with_features(features)
    return rows, Schema(features, n_targets, is_vector, names)


def read_weights(sample_weight: object, n_rows: int) -> _core.Rows | None:
    if sample_weight is None:
        return None
    array = real_array(sample_weight, "sample_weight")
    if array.ndim > 1:
        raise ValueError(f"sample_weight must have one dimension, but has shape {array.shape}")
    return array_rows(array if array.ndim else np.broadcast_to(array, n_rows), "sample_weight")


def _with_weights(frame: Frame, sample_weight: object, *, fixes_levels: bool) -> Frame:
    weights = real_array(sample_weight, "sample_weight")
    if weights.shape not in ((), (frame.n_rows,)):
        return frame  # it is refused where the rows are paired
    if fixes_levels and not weights.any():
        return frame  # with no levels, and no way to gain any, every later row would be refused
    return frame._replace(weights=np.broadcast_to(weights, frame.n_rows))


def for_scoring(X: Any, known: FeatureSet, sample_weight: object) -> Any:
    """X for `predict`, such that a row of weight 0 may have any level, as it might in fitting."""
    if sample_weight is None or not known.indicators:
        return X
    if real_array(sample_weight, "sample_weight").all():
        return X
    if not isinstance(table := by_labels(X, known.names, "X"), Frame):
        return table
    return _with_weights(table, sample_weight, fixes_levels=False)


def read_batch(
    X: object,
    y: object,
    sample_weight: object,
    known: Schema | None = None,
    *,
    may_grow: bool = False,
    sparse: str | None = None,
    forecasts: bool = False,
    owner: str = "the model",
    rules: Rules = STRICT,
    typical: Callable[[], Typical] | None = None,
    asides: Mapping[str, Values] | None = None,
    bare: bool = False,
    noise_scale: object = None,
) -> Batch:
    """Read X, y and the weights. `forecasts` says that each row is forecast, and none summed.

    Otherwise a weightless level of `known` becomes a feature once it has weight. `rules`,
    `typical` and `asides` are as in `read_features`, and `features.kept` says which rows were not
    dropped. With `bare`, X may have no columns.
    """
    if not known and isinstance(X, Frame) and X.schema:
        known, may_grow = X.schema, True
    feature_set = known.features if known else None
    y = targets_for(X, y, feature_set)
    table = X
    if noise_scale is not None:
        table, noise_scale, asides = set_scale_aside(X, noise_scale, asides)
    table = by_labels(table, feature_set.names if feature_set else None, "X")
    weights, targets, kept = sample_weight, y, None
    if rules.missing == "drop":
        table, targets, weights, kept = _without_gaps(table, y, weights, known, sparse, asides)
    # A stream can gain no level later, so all of its first rows name levels, whatever they weigh.
    if isinstance(table, Frame) and weights is not None and (known or not forecasts):
        table = _with_weights(table, weights, fixes_levels=not known and not may_grow)
    if isinstance(table, Frame) and forecasts:
        table = table._replace(is_forecast=True)
    reading = _Reading("X", owner, sparse, may_grow, rules, typical, kept, bare)
    features = _features_of(table, feature_set, reading)
    targets, schema = read_targets(targets, features.feature_set, known)
    n_rows = features.rows.rows
    weight = read_weights(weights, n_rows)
    if kept is not None:
        numbers = kept.nonzero()[0]
        picked = [(targets.to_array()[kept], None)]
        labels = [] if schema.is_vector else schema.target_names
        targets = _core.Rows("y", n_rows, picked, labels, 0).renumbered(numbers)
        weight = weight and weight.renumbered(numbers)
    data = _core.Data(features.rows, targets, weight)
    if noise_scale is not None:
        features = with_scales(features, noise_scale)
        assert features.scales
        data = data.scaled(features.scales)
    check_rows(X=X, y=y, sample_weight=sample_weight)
    warn_of_spellings(features.feature_set, feature_set)
    return Batch(features, targets, weight, data, schema, table, n_rows)


def _without_gaps(
    table: Any,
    y: object,
    sample_weight: object,
    known: Schema | None,
    sparse: str | None,
    asides: Mapping[str, Values] | None,
) -> tuple[Any, Any, Any, Mask | None]:
    """X and the weights without the rows that have a gap anywhere; all of y; and the rows kept."""
    gappy = Gappy(table, known.features.names if known else None, "X", sparse=bool(sparse))
    y, n_rows = unmasked(y), len(gappy.gaps)
    targets = read_targets(y, unnamed(1), known)[0]
    weight = read_weights(unmasked(sample_weight), n_rows)
    _core.Data(array_rows(gappy.gaps, "X"), targets, weight)  # which compares the lengths
    gaps = gappy.gaps | np.isnan(targets.to_array()).any(axis=1)
    weights = weight.to_array()[:, 0] if weight else None
    kept = _kept(gaps if weights is None else gaps | np.isnan(weights), asides)
    if kept is not None and not known and kept.mean() < 1 - _NEARLY_ALL:
        name, share = gappy.emptiest_column()
        advice = f". Leave column {name!r} out, or fill it" * (share > _NEARLY_ALL)
        if not kept.any():
            raise ValueError(
                f"there are no rows to fit: all {n_rows:,} have a missing value{advice}"
            )
        if advice:
            warn(f"only {kept.sum():,} of the {n_rows:,} rows have no gap{advice}", BayeslinWarning)
    return gappy.rows(kept), y, weights if weights is None or kept is None else weights[kept], kept
