"""Rows in memory, in any form that users have them, as a chunk."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arrays import real_array, require_matrix
from bayeslin._columns.census import FEW_VALUES, Census, add_advice
from bayeslin._columns.chunks import Chunk, array_rows
from bayeslin._columns.formula.evaluation import offset_in
from bayeslin._columns.frame_rows import frame_rows, matrix_rows
from bayeslin._columns.frames import Frame, Where, frame_of
from bayeslin._columns.gaps import (
    empty_column,
    filled,
    gaps_in,
    missing_rows,
    no_rows_left,
    unmasked,
)
from bayeslin._columns.labels import paired
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._columns.meanings import as_first_read, as_fitted, refuse_identifiers, with_text_read
from bayeslin._columns.preparation import AS_GIVEN, Preparation
from bayeslin._columns.roles import NO_ROLES, Roles, read_roles, spread_scalars
from bayeslin._columns.rules import STRICT, Rules, Typical
from bayeslin._columns.schema import NUMBER, FeatureSet, Schema, unnamed
from bayeslin._columns.sparse import read_sparse
from bayeslin._columns.tables import by_labels, needs_names
from bayeslin._columns.targets import target_parts, targets_for
from bayeslin._columns.text.notation import PLAIN
from bayeslin._columns.values import Columns, Mask, Part, Values, from_numpy

_X = Where()
_FLOAT64 = np.dtype(np.float64)


class _Reading(NamedTuple):
    name: str
    owner: str
    sparse: str | None
    rules: Rules
    typical: Callable[[], Typical] | None
    forecasts: bool
    may_grow: bool
    is_whole_fit: bool  # these are all the rows, so they can show what to leave out or fill in


def read_features(
    X: Any,
    known: FeatureSet | None = None,
    *,
    sparse: str | None = None,
    name: str = "X",
    owner: str = "the model",
    rules: Rules = STRICT,
    typical: Callable[[], Typical] | None = None,
    **given: object,
) -> Chunk:
    """Read rows that are to be forecast, with the roles that are `given`.

    `sparse` is "csr", "csc" or "any" to accept sparse input, in that form. `typical` is called if
    the rules take unseen levels.
    """
    X, roles = read_roles(X, given) if given else (X, NO_ROLES)
    if known and roles is NO_ROLES:
        if _is_ready(X, known, rules):
            return Chunk(_core.Rows(name, len(X), [(X, None)], [], 0), known.bare_schema)
        if type(X) in (dict, list) and known.encoder and (rows := known.encoder.rows(X)):
            return Chunk(rows, known.bare_schema)
    reading = _Reading(name, owner, sparse, rules, typical, known is not None, False, False)
    chunk = _read(by_labels(X, known.names if known else None, name), [], roles, known, reading)
    return chunk if known else require_features(chunk)


def _is_ready(X: Any, known: FeatureSet, rules: Rules) -> bool:
    """Return whether the core can take X as it is. This is the path of the quickest forecasts."""
    return _is_floats(X, 2) and X.shape[1] == known.width and known.takes_arrays and not rules.drops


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
    **given: object,
) -> Chunk:
    """Read rows with their targets, and with the roles that are `given`. X may have no columns.

    With `may_grow`, more rows may follow, and a level that `known` lacks becomes a feature.
    `forecasts` says that each row is forecast, and none summed. The other arguments are as in
    `read_features`.
    """
    has_roles = given and any(value is not None for value in given.values())
    if rules is STRICT and not has_roles and (chunk := _plain_chunk(X, y, sample_weight, known)):
        return chunk
    features = known.features if known else None
    y = paired(X, targets_for(X, y, features), "y")
    if sample_weight is not None:
        given["weight"] = unmasked(sample_weight) if rules.drops else sample_weight
    table, roles = read_roles(X, given, y)
    table = by_labels(table, features.names if features else None, "X")
    is_whole_fit = not (known or may_grow or forecasts)
    reading = _Reading("X", owner, sparse, rules, typical, forecasts, may_grow, is_whole_fit)
    targets, schema = target_parts(unmasked(y) if rules.drops else y, features or unnamed(0), known)
    chunk = _read(table, targets, roles, features, reading)
    if schema.features is not chunk.schema.features:
        schema = Schema(chunk.schema.features, *schema[1:])
    chunk.set_targets(chunk.y_parts, schema)
    return chunk


def _plain_chunk(X: Any, y: Any, weights: Any, known: Schema | None) -> Chunk | None:
    """Return the chunk of arrays that the core can take as they are, for the quickest fits."""
    if not (_is_floats(X, 2) and _is_floats(y, 1) and (weights is None or _is_floats(weights, 1))):
        return None
    schema = unnamed(X.shape[1]).bare_schema
    if known and known != schema:
        return None
    x, targets, roles, weight = array_rows(X, "X"), array_rows(y, "y"), NO_ROLES, None
    if weights is not None:
        roles, weight = NO_ROLES.with_weights(weights), array_rows(weights, "sample_weight")
    data = _core.Data(x, targets, weight)
    return Chunk(x, schema, [(X, None)], None, roles, None, (), data, targets, [(y, None)], X)


def _is_floats(array: Any, ndim: int) -> bool:
    return type(array) is np.ndarray and array.ndim == ndim and array.dtype is _FLOAT64


def require_features(chunk: Chunk) -> Chunk:
    """Refuse rows that have no features, in the words that scikit-learn expects."""
    if not (features := chunk.schema.features).n_columns:
        raise ValueError(
            f"{chunk.name} has 0 feature(s) (shape=({chunk.n_rows}, 0)) while a minimum of 1 is "
            f"required.{features.left_out_note}"
        )
    return chunk


def _read(
    table: Any, targets: list[Part], roles: Roles, known: FeatureSet | None, reading: _Reading
) -> Chunk:
    """Return the rows that are kept. Their targets are in `y_parts`, and not yet in `data`."""
    if not isinstance(table, Frame):
        table = _matrix_or_frame(table, known, reading)
    is_frame = isinstance(table, Frame)
    if roles is not NO_ROLES:
        roles = spread_scalars(roles, table.n_rows if is_frame else table.shape[0])
        roles = with_text_read(roles, known.notation if known else PLAIN)
    if is_frame:
        chunk = _read_frame(table, targets, roles, known, reading)
    else:
        chunk = _read_matrix(table, targets, roles, reading)
    offset = chunk.numbers("offset")  # a formula's
    if (kept := chunk.kept) is not None:
        chunk.x = chunk.x.renumbered(np.flatnonzero(kept))
        targets = [(array[kept], kind) for array, kind in targets]
        roles = roles.take(kept)
    if roles is not NO_ROLES:
        roles.check(_X if kept is None else _X.among(kept))
    if offset is not None:
        roles = roles.with_offset(offset)
    chunk.roles, chunk.y_parts, chunk.name = roles, targets, reading.name
    if chunk.schema.features is not known:
        _match(chunk, known, reading)
    return chunk


def _matrix_or_frame(X: Any, known: FeatureSet | None, reading: _Reading) -> Any:
    """Return X as a matrix, or as a frame if its gaps are imputed or may be written as codes."""
    if known and known.design:
        raise needs_names(reading.name)
    is_sparse = reading.sparse and hasattr(X, "nnz") and hasattr(X, "tocsr")
    if not is_sparse:
        X = real_array(unmasked(X) if reading.rules.drops else X, reading.name)
    require_matrix(X.shape, reading.name)
    if not (known.preparation.changes_numbers if known else reading.rules.imputes):
        return X
    if is_sparse:
        raise ValueError(f"{reading.name} is sparse, so its gaps cannot be imputed or recoded")
    names = known.names if known else unnamed(X.shape[1]).coef_names
    if known and (len(names) != X.shape[1] or known.indicators):
        raise _other_width(X.shape[1], len(names), known, reading)
    return Frame(names, len(X), lambda j: from_numpy(X[:, j], names[j]))


def _read_matrix(X: Any, targets: list[Part], roles: Roles, reading: _Reading) -> Chunk:
    is_dense, kept, schema = isinstance(X, np.ndarray), None, unnamed(X.shape[1]).bare_schema
    if reading.rules.drops:
        if is_dense:
            gaps = np.isnan(X).any(axis=1)
        else:
            X, gaps = X.tocsr(), np.zeros(X.shape[0], dtype=bool)
            gaps[np.searchsorted(X.indptr, np.flatnonzero(X.data != X.data), "right") - 1] = True
        kept = _complete_rows(gaps, {}, targets, roles, reading)
        X = X if kept is None else X[kept]
    if is_dense:
        chunk = Chunk(array_rows(X, reading.name), schema, [(X, None)], kept)
    else:
        chunk = Chunk(read_sparse(X, reading.sparse or ""), schema, (), kept)
    chunk.table = X
    return chunk


def _read_frame(
    frame: Frame, targets: list[Part], roles: Roles, known: FeatureSet | None, reading: _Reading
) -> Chunk:
    rules, where = reading.rules, Where(reading.name)
    is_named = known is not None and bool(known.columns or known.design)
    if known and not known.n_columns and (is_named or reading.forecasts):
        names = []
    else:
        names = known.names if known and is_named else frame.data_names
    if (
        not rules.drops
        and not rules.declared
        and (chunk := matrix_rows(frame, names, known, where))
    ):
        return chunk
    columns, preparation = frame.read(names, where.name), AS_GIVEN
    if known:
        columns, preparation = as_fitted(columns, known, where), known.preparation
        if known.notation.missing_values and not rules.drops and preparation.fills is None:
            _refuse_gaps(columns, where)
    else:
        columns, preparation = as_first_read(columns, rules, where)
    weights, kept, n_rows = roles.numbers("weight"), None, frame.n_rows
    weights = frame.weights if weights is None else weights
    if reading.is_whole_fit:
        preparation = _prepared(columns, preparation, n_rows, targets, roles, reading)
        for name, _ in preparation.left_out:
            columns.pop(name, None)
    elif rules.imputes and preparation.fills is None and not known:
        raise ValueError(
            'missing="impute" takes its means from all the rows at once. Use fit, or fit_source'
        )
    elif reading.may_grow and not known:
        texts = {name: values for name, values in columns.items() if values.levels}
        refuse_identifiers(frame_of(texts, n_rows), (), rules, where.name)
    if rules.drops:
        needed = {} if rules.imputes else columns
        kept = _complete_rows(missing_rows(needed, n_rows), needed, targets, roles, reading)
    if kept is not None:
        columns = {name: values.take(kept) for name, values in columns.items()}
        weights = None if weights is None else weights[kept]
        n_rows, where = int(kept.sum()), where.among(kept)
    try:
        chunk = _encode(filled(columns, preparation), n_rows, weights, known, where, reading)
    except ValueError as error:
        if reading.is_whole_fit:
            add_advice(error, advice_on(columns, targets, roles, rules) if kept is None else "")
        raise
    if not known and preparation is not AS_GIVEN:
        chunk.schema = chunk.schema.features.prepared(preparation).bare_schema
    chunk.kept, chunk.table = kept, frame_of(columns, n_rows)
    return chunk


def _refuse_gaps(columns: Columns, where: Where) -> None:
    """Raise for the first gap. The core would call it NaN, though the user may have given -999."""
    for name, values in columns.items():
        if (gaps := gaps_in(values)).any():
            raise where.error("has a missing value, or the code for one,", int(gaps.argmax()), name)


def _prepared(
    columns: Columns,
    preparation: Preparation,
    n_rows: int,
    targets: list[Part],
    roles: Roles,
    reading: _Reading,
) -> Preparation:
    """Decide which columns of a fit to leave out, and how to fill the gaps of the others."""
    rules, weights = reading.rules, None
    if not rules.imputes:
        columns = {name: text for name, text in columns.items() if len(text.levels) >= FEW_VALUES}
        if not columns:
            return preparation
    else:
        weights = roles.numbers("weight")
        kept = _complete_rows(np.zeros(n_rows, dtype=bool), {}, targets, roles, reading)
        if kept is not None:
            columns = {name: values.take(kept) for name, values in columns.items()}
            weights, n_rows = None if weights is None else weights[kept], int(kept.sum())
    optional = columns.keys() - {column.name for column in rules.declared}
    found = Census.of(columns, n_rows, weights).preparation(columns, optional, rules)
    return found._replace(
        notation=preparation.notation, left_out=preparation.left_out + found.left_out
    )


def _encode(
    columns: Columns,
    n_rows: int,
    weights: NDArray[Any] | None,
    known: FeatureSet | None,
    where: Where,
    reading: _Reading,
) -> Chunk:
    name, owner, _, rules, typical, forecasts, may_grow, _ = reading
    # A stream can gain no level later, so all of its first rows name levels, whatever they weigh.
    # With no levels, and no way to gain any, every later row would be refused.
    if weights is not None and not known and (forecasts or not (may_grow or weights.any())):
        weights = None
    frame = frame_of(columns, n_rows, weights, is_forecast=forecasts)
    averages = known and (rules.unseen == "average" or known.preparation.fills is not None)
    stand_in = typical() if typical and known and averages and known.indicators else None
    chunk = frame_rows(frame, known, where, may_grow=may_grow, rules=rules, typical=stand_in)
    if known and not known.columns and chunk.schema.features.indicators:
        raise ValueError(f"{name} has text or categories, but {owner} was fitted on an array")
    if known and known.design and known.design.parsed.offsets:
        chunk.roles = NO_ROLES.with_offset(offset_in(known.design, frame, where))
    return chunk


def _match(chunk: Chunk, known: FeatureSet | None, reading: _Reading) -> None:
    """Check a chunk's features against the `known` ones, by position if one side has no names."""
    found = chunk.schema.features
    if not known and reading.rules.declared:
        reading.rules.declared_among(found.names, reading.name)
    if not known or (known.columns and found.columns):
        warn_of_spellings(found, known)
        return
    if known.n_columns:
        require_features(chunk)
    if found.width != known.width:
        raise _other_width(found.width, known.width, known, reading)
    chunk.schema = known.bare_schema


def _other_width(found: int, wanted: int, known: FeatureSet, reading: _Reading) -> ValueError:
    hint = ", or a frame with its columns" if known.indicators else ""
    return ValueError(
        f"{reading.name} has {found} features, but {reading.owner} is expecting {wanted} features "
        f"as input{hint}"
    )


def _complete_rows(
    gaps: Mask, columns: Columns, targets: list[Part], roles: Roles, reading: _Reading
) -> Mask | None:
    """Return the rows that have none of these gaps, nor any in a target or a role. None is all."""
    for array, _ in targets:
        if len(array) != len(gaps):
            raise ValueError(f"X has {len(gaps)} rows, but y has {len(array)}")
        gaps |= np.isnan(array).any(axis=tuple(range(1, array.ndim)))
    for role_columns in roles.columns.values():
        gaps |= missing_rows(role_columns, len(gaps))
    if reading.is_whole_fit and gaps.size and gaps.all():
        raise ValueError(
            f"there are no rows to fit{no_rows_left(len(gaps), empty_column(columns))}"
        )
    return ~gaps if gaps.any() else None


def advice_on(columns: Columns, targets: Any, roles: Roles, rules: Rules) -> str:
    """Return the rest of a fit's error, which lists every column in trouble."""
    others = roles.all_columns()
    for array, _ in targets[:1]:
        if array.ndim == 1:
            others["y"] = Values(NUMBER, array)
    lengths = {len(values.array) for values in (others | columns).values()}
    if len(lengths) != 1:
        return ""
    return Census.of(columns | others, lengths.pop()).advice(columns, rules)


def for_scoring(X: Any, known: FeatureSet, sample_weight: object) -> Any:
    """Return X for `predict`, such that a row of weight 0 may have any level, as in fitting."""
    if sample_weight is None or not known.indicators:
        return X
    if (weights := real_array(sample_weight, "sample_weight")).all():
        return X
    if not isinstance(table := by_labels(X, known.names, "X"), Frame):
        return table
    if weights.shape not in ((), (table.n_rows,)):
        return X  # they are refused where the rows are paired
    return table._replace(original=X, weights=np.broadcast_to(weights, table.n_rows))
