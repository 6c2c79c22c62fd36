"""Rows in memory, in any form that users have them, as a chunk."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arrays import real_array, require_matrix
from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.chunks import array_rows as array_rows
from bayeslin._columns.chunks import without_unfitted as without_unfitted
from bayeslin._columns.frame_rows import frame_rows
from bayeslin._columns.frames import Frame, Where, frame_of
from bayeslin._columns.gaps import emptiest_column, missing_rows, unmasked
from bayeslin._columns.labels import check_rows
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._columns.roles import NO_ROLES, Roles, read_roles, spread_scalars
from bayeslin._columns.rules import STRICT, Rules, Typical
from bayeslin._columns.schema import FeatureSet, Schema, unnamed
from bayeslin._columns.sparse import read_sparse
from bayeslin._columns.tables import by_labels, needs_names
from bayeslin._columns.targets import target_parts
from bayeslin._columns.targets import targets_for as targets_for
from bayeslin._columns.targets import targets_in as targets_in
from bayeslin._columns.values import Mask, Part, Values

_NEARLY_ALL = 0.9  # of the rows: no one means to lose so many to one column


class _Reading(NamedTuple):
    name: str
    owner: str
    sparse: str | None
    rules: Rules
    typical: Callable[[], Typical] | None
    forecasts: bool
    may_grow: bool = False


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
    **given: object,
) -> Chunk:
    """Read rows that are to be forecast, with the roles that are `given`.

    `sparse` is "csr", "csc" or "any" to accept sparse input, in that form. `typical` is called if
    the rules take unseen levels.
    """
    X, roles = read_roles(X, given) if given else (X, NO_ROLES)
    roles = _with_asides(roles, asides)
    encoder = known.encoder if known and type(X) in (dict, list) and roles is NO_ROLES else None
    if known and encoder and (rows := encoder.rows(X)):
        return Chunk(rows, known.bare_schema)
    reading = _Reading(name, owner, sparse, rules, typical, known is not None)
    chunk = _read(by_labels(X, known.names if known else None, name), [], roles, known, reading)[0]
    if not known:
        require_features(chunk)
    return chunk


def read_chunk(
    X: object,
    y: object,
    sample_weight: object = None,
    known: Schema | None = None,
    *,
    may_grow: bool = False,
    sparse: str | None = None,
    forecasts: bool = False,
    owner: str = "the model",
    rules: Rules = STRICT,
    typical: Callable[[], Typical] | None = None,
    asides: Mapping[str, Values] | None = None,
    **given: object,
) -> Chunk:
    """Read rows with their targets, and with the roles that are `given`. X may have no columns.

    With `may_grow`, a level that `known` lacks becomes a feature. `forecasts` says that each row is
    forecast, and none summed. The other arguments are as in `read_features`.
    """
    if not known and isinstance(X, Frame) and X.schema:
        known, may_grow = X.schema, True
    features = known.features if known else None
    y = targets_for(X, y, features)
    drops = rules.missing == "drop"
    if sample_weight is not None:
        given["weight"] = unmasked(sample_weight) if drops else sample_weight
    table, roles = read_roles(X, given) if given else (X, NO_ROLES)
    roles = _with_asides(roles, asides)
    table = by_labels(table, features.names if features else None, "X")
    reading = _Reading("X", owner, sparse, rules, typical, forecasts, may_grow)
    targets, schema = target_parts(unmasked(y) if drops else y, features or unnamed(0), known)
    chunk, targets = _read(table, targets, roles, features, reading)
    chunk = chunk.with_targets(targets, schema.with_features(chunk.schema.features))
    check_rows(X=X, y=y, sample_weight=sample_weight)
    return chunk


def require_features(chunk: Chunk) -> Chunk:
    """Refuse rows that have no features, in the words that scikit-learn expects."""
    if not chunk.schema.features.n_columns:
        raise ValueError(
            f"{chunk.name} has 0 feature(s) (shape=({chunk.n_rows}, 0)) while a minimum of 1 is "
            "required."
        )
    return chunk


def _read(
    table: Any, targets: list[Part], roles: Roles, known: FeatureSet | None, reading: _Reading
) -> tuple[Chunk, list[Part]]:
    """Return the features and the roles of the rows that are kept, and their targets."""
    name, kept = reading.name, None
    if not isinstance(table, Frame):
        table = _matrix(table, known, reading)
    if roles is not NO_ROLES:
        roles = spread_scalars(roles, table.n_rows if isinstance(table, Frame) else table.shape[0])
    if reading.rules.missing == "drop":
        table, kept = _without_gaps(table, targets, roles, known, name)
    where = Where(name)
    if kept is not None:
        targets = [(array[kept], kind) for array, kind in targets]
        roles, where = roles.take(kept), where.among(kept)
    if isinstance(table, Frame):
        chunk = _encode_frame(table, roles.numbers("weight"), known, where, reading)
    elif hasattr(table, "tocsr"):
        chunk = Chunk(read_sparse(table, reading.sparse or ""), unnamed(table.shape[1]).bare_schema)
    else:
        features = unnamed(table.shape[1])
        chunk = Chunk(array_rows(table, name), features.bare_schema, [(table, None)], table=table)
    chunk = _matched(chunk, known, reading)
    if roles is not NO_ROLES or chunk.table is not table:
        roles.check(where)
        chunk = chunk._replace(roles=roles, table=table, name=name)
    if kept is not None:
        chunk = chunk._replace(x=chunk.x.renumbered(np.flatnonzero(kept)), kept=kept)
    warn_of_spellings(chunk.schema.features, known)
    return chunk, targets


def _matrix(X: Any, known: FeatureSet | None, reading: _Reading) -> Any:
    if known and known.design:
        raise needs_names(reading.name)
    if not (reading.sparse and hasattr(X, "nnz") and hasattr(X, "tocsr")):
        X = real_array(unmasked(X) if reading.rules.missing == "drop" else X, reading.name)
    require_matrix(X.shape, reading.name)
    return X


def _encode_frame(
    frame: Frame,
    weights: NDArray[Any] | None,
    known: FeatureSet | None,
    where: Where,
    reading: _Reading,
) -> Chunk:
    name, owner, _, rules, typical, forecasts, may_grow = reading
    if forecasts and known and not known.n_columns:
        frame = frame_of({}, frame.n_rows)
    # A stream can gain no level later, so all of its first rows name levels, whatever they weigh.
    # With no levels, and no way to gain any, every later row would be refused.
    if weights is not None and (known or (not forecasts and (may_grow or weights.any()))):
        frame = frame._replace(weights=weights)
    if forecasts:
        frame = frame._replace(is_forecast=True)
    averages = rules.unseen == "average" and known and known.indicators
    stand_in = typical() if typical and averages else None
    chunk = frame_rows(frame, known, where, may_grow=may_grow, rules=rules, typical=stand_in)
    if known and not known.columns and chunk.schema.features.indicators:
        raise ValueError(f"{name} has text or categories, but {owner} was fitted on an array")
    return chunk


def _matched(chunk: Chunk, known: FeatureSet | None, reading: _Reading) -> Chunk:
    """Where one side has no names, the columns are matched by position."""
    found = chunk.schema.features
    if not known:
        if reading.rules.declared:
            reading.rules.declared_among(found.names, reading.name)
        return chunk
    if found is known or (known.columns and found.columns):
        return chunk
    if known.n_columns:
        require_features(chunk)
    if found.width != known.width:
        hint = ", or a frame with its columns" if known.indicators else ""
        raise ValueError(
            f"{reading.name} has {found.width} features, but {reading.owner} is expecting "
            f"{known.width} features as input{hint}"
        )
    return chunk._replace(schema=known.bare_schema)


def _without_gaps(
    table: Any, targets: list[Part], roles: Roles, known: FeatureSet | None, name: str
) -> tuple[Any, Mask | None]:
    """Return X without the rows that have a gap anywhere, and which rows are kept."""
    columns = {}
    if isinstance(table, Frame):
        columns = table.read(known.names if known and known.names else table.data_names, name)
        gaps = missing_rows(columns, table.n_rows)
    elif hasattr(table, "tocsr"):
        table = table.tocsr()
        gaps = np.zeros(table.shape[0], dtype=bool)
        entries = np.flatnonzero(table.data != table.data)
        gaps[np.searchsorted(table.indptr, entries, side="right") - 1] = True
    else:
        gaps = np.isnan(table).any(axis=1)
    for array, _ in targets:
        if len(array) != len(gaps):
            raise ValueError(f"X has {len(gaps)} rows, but y has {len(array)}")
        gaps |= np.isnan(array).any(axis=tuple(range(1, array.ndim)))
    for role_columns in roles.columns.values():
        gaps |= missing_rows(role_columns, len(gaps))
    kept = ~gaps if gaps.any() else None
    if kept is not None and targets and not known:
        _check_losses(columns, kept)
    if not isinstance(table, Frame):
        return table if kept is None else table[kept], kept
    if kept is not None:
        columns = {name: values.take(kept) for name, values in columns.items()}
    return frame_of(columns, len(gaps) - int(gaps.sum())), kept


def _check_losses(columns: Mapping[str, Values], kept: Mask) -> None:
    if kept.mean() >= 1 - _NEARLY_ALL:
        return
    name, share = emptiest_column(columns, len(kept))
    advice = f". Leave column {name!r} out, or fill it" if share > _NEARLY_ALL else ""
    if not kept.any():
        raise ValueError(
            f"there are no rows to fit: all {len(kept):,} have a missing value{advice}"
        )
    if advice:
        warn(f"only {kept.sum():,} of the {len(kept):,} rows have no gap{advice}", BayeslinWarning)


def read_targets(
    y: object, features: FeatureSet, known: Schema | None
) -> tuple[_core.Rows, Schema]:
    parts, schema = target_parts(y, features, known)
    labels = () if schema.is_vector else schema.target_names
    return _core.Rows("y", len(parts[0][0]), parts, labels, 0), schema


def read_weights(sample_weight: object, n_rows: int) -> _core.Rows | None:
    weights = read_roles(None, {"weight": sample_weight})[1].numbers("weight")
    if weights is None:
        return None
    return array_rows(
        weights if weights.ndim else np.broadcast_to(weights, n_rows), "sample_weight"
    )


def with_weights(frame: Frame, sample_weight: object) -> Frame:
    """Return a frame that knows its rows of weight 0, which make no level."""
    weights = real_array(sample_weight, "sample_weight")
    if weights.shape not in ((), (frame.n_rows,)):
        return frame  # it is refused where the rows are paired
    return frame._replace(weights=np.broadcast_to(weights, frame.n_rows))


def for_scoring(X: Any, known: FeatureSet, sample_weight: object) -> Any:
    """Return X for `predict`, such that a row of weight 0 may have any level, as in fitting."""
    if sample_weight is None or not known.indicators:
        return X
    if real_array(sample_weight, "sample_weight").all():
        return X
    if not isinstance(table := by_labels(X, known.names, "X"), Frame):
        return table
    return with_weights(table, sample_weight)


# Former names, until their last users have switched.

Batch = Chunk
_needs_names = needs_names


def _with_weights(frame: Frame, sample_weight: object, *, fixes_levels: bool) -> Frame:
    is_weightless = fixes_levels and not real_array(sample_weight, "sample_weight").any()
    return frame if is_weightless else with_weights(frame, sample_weight)


def _with_asides(roles: Roles, asides: Mapping[str, Values] | None) -> Roles:
    return Roles({**roles.columns, "by": dict(asides)}, roles.layouts) if asides else roles


def read_batch(*arguments: Any, bare: bool = False, **options: Any) -> Chunk:
    chunk = read_chunk(*arguments, **options)
    is_known = len(arguments) > 3 and arguments[3]
    return chunk if bare or is_known else require_features(chunk)
