"""Moments and predictions for Dask arrays and frames, on whichever scheduler is current."""

import copy
import enum
import sys
from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

import bayeslin
from bayeslin._base.arguments import flag
from bayeslin._base.errors import import_extra
from bayeslin._columns.frames import Where, as_frame, frame_of
from bayeslin._columns.levels import as_one_part, warn_of_spellings
from bayeslin._columns.preparation import Preparation
from bayeslin._columns.schema import CATEGORY, MAX_LEVELS
from bayeslin._columns.text.notation import TextOptions
from bayeslin._columns.text.reader import NotLevels, TextReader
from bayeslin._forecast_columns import ForecastColumns, new_names
from bayeslin._io.request import Request
from bayeslin._io.spread import DaskFrame, dask_tree, in_partition
from bayeslin._results.moments import Moments, named_moments_of
from bayeslin._scan.partitions import (
    Partitions,
    is_dask_array,
    is_frame,
    labels_agree,
    matched,
    may_match,
    paired_by_label,
    require_one_order,
    with_whole_rows,
)
from bayeslin._scan.split import joined_features

__all__ = ["forecast", "moments", "predict", "scan"]


def moments(
    X: Any, y: Any, sample_weight: Any = None, *, noise_scale: Any = None, precise: bool = False
) -> Moments:
    """Compute the moments of a Dask array or frame, where its partitions are.

    Partitions are added in a fixed tree, so the result does not depend on the scheduler.

    Parameters
    ----------
    X : Dask array or frame of shape (n, d)
        The features.
    y : array, series or frame of shape (n,) or (n, k)
        The target, or k of them.
    sample_weight, noise_scale : array or series of shape (n,), optional
        As in `Moments.update`, so ``noise_scale`` may also name a column of ``X``.
        They and ``y`` may be in Dask or in memory, and be chunked in any way. Rows are paired as
        they are in memory: by label if both sides have the same labels, and otherwise by position.
    precise : bool
        As in `Moments`.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.random.default_rng(0).normal(size=(10_000, 2), chunks=(1000, 2))
    >>> y = 3 + X @ np.array([1.0, -2.0])
    >>> bl.Ridge(1e-9).fit_moments(bl.dask.moments(X, y)).coef_.round(6)
    array([ 1., -2.])
    """
    _require_table(X, "Moments().update")
    if y is None:
        raise ValueError("y must be given, not None")
    given = {"X": X, "y": y, "sample_weight": sample_weight, "noise_scale": noise_scale}
    shared = {"noise_scale": given.pop("noise_scale")} if np.isscalar(noise_scale) else {}
    given = {name: value for name, value in given.items() if value is not None}
    tables = [Partitions.of(value, name) for name, value in given.items()]
    require_one_order(tables)
    precise = flag(precise, "precise")
    leaf = partial(_moments_of_rows, names=list(given), shared=shared, precise=precise)
    request = Request([], takes_rest=True, kinds={}, text=TextOptions())
    if not is_frame(X) or not (frame := DaskFrame(X, request)).text_columns:
        total = _total(partial(leaf, reader=None), tables)
        assert total is not None
        return total if precise else total._plain_if_enough()
    leaf = partial(leaf, reader=request.reader)
    total = frame.with_text_settled(request, partial(_total, leaf, tables))
    if not total.n_rows:
        return total
    named = named_moments_of(total)
    schema = named.schema.with_features(
        named.schema.features.prepared(Preparation(request.notation))
    )
    total = Moments._of(named._replace(schema=schema), precise=precise)
    return total if precise else total._plain_if_enough()


def scan(frame: Any, target: str | Sequence[str] | None = None, **options: Any) -> Any:
    """Compute the moments of a Dask frame, with columns chosen by name, in one pass.

    Partitions may be empty, or hold different levels of a categorical. With ``by`` the result is
    `GroupedMoments`, and no rows are shuffled: a group's may lie in any partitions.

    Parameters
    ----------
    frame : Dask frame
        The table, with both the features and the target.
    target
        As in `bayeslin.scan`.
    **options
        Those of `bayeslin.scan`, such as ``formula``, ``features``, ``by`` and ``missing``.

    Examples
    --------
    >>> import dask.dataframe as dd, pandas as pd
    >>> rents = pd.DataFrame({"town": ["a", "a", "b", "b"], "rent": [1.0, 2.0, 5.0, 6.0]})
    >>> m = bl.dask.scan(dd.from_pandas(rents, npartitions=2), "rent")
    >>> model = bl.LeastSquares().fit_moments(m)
    >>> model.coef_names_.tolist(), model.coef_.round(6)
    (['town=b'], array([4.]))
    """
    _require_frame(frame, "bayeslin.scan")
    return bayeslin.scan(frame, target, **options)


def predict(
    model: Any,
    X: Any,
    return_std: bool = False,
    include_noise: bool = True,
    *,
    noise_scale: str | float | None = None,
) -> Any:
    """Predict each row of a Dask array or frame, lazily.

    The model is copied as it is now, and enters the graph once, however many partitions there are.

    Parameters
    ----------
    model : fitted estimator, Posterior or OnlineRegression
        What to predict with.
    X : Dask array or frame of shape (n, d)
        The rows to predict.
    return_std, include_noise : bool
        As in `Posterior.predict`.
    noise_scale : str or float, optional
        For the std: a column of a frame, or one scale for all the rows.

    Returns
    -------
    mean, or (mean, std)
        Dask arrays for an array. For a frame, Dask series with its index, or with several targets,
        Dask frames.

    Examples
    --------
    >>> import dask.array as da
    >>> model = bl.LeastSquares().fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> bl.dask.predict(model, da.arange(4.0, chunks=2)[:, None]).compute().round(6)
    array([1., 3., 5., 7.])
    """
    _require_table(X, "model.predict")
    options: dict[str, Any] = {}
    if flag(return_std, "return_std"):
        options = {"include_noise": flag(include_noise, "include_noise")}
        if noise_scale is not None:
            if not np.isscalar(noise_scale):
                raise TypeError("with Dask, noise_scale must name a column of X, or be one number")
            options["noise_scale"] = noise_scale
    parts = ["mean", "std"] if return_std else ["mean"]
    forecasts = ForecastColumns(model, None, options, parts)
    width = len(forecasts.targets)
    if is_dask_array(X):
        X = with_whole_rows(X, "X")
        forecasts.of(np.empty((0, X.shape[1])))  # a wrong number of columns is refused now
        chunks, meta = (X.chunks[0], (width * len(parts),)), np.empty((0, 0))
        both = X.map_blocks(_predict_block, _shared(forecasts), chunks=chunks, meta=meta)
        results = [
            both[:, j] if forecasts.is_vector else both[:, j :: len(parts)]
            for j in range(len(parts))
        ]
    else:
        # Dask computes a shuffle once for all that take columns from it. Given the whole frame, it
        # would compute it again for the caller's own columns, whose rows would then be in another
        # order. So the function is given two selections, of which neither can be the whole.
        first, *rest = (X.columns[j] for j in forecasts.places_in(X.columns))
        selections = [X[[first]], X[rest]] if rest else [X[first]]
        meta = _predict_selections(forecasts, *(each._meta for each in selections))
        both = sys.modules["dask.dataframe"].map_partitions(
            _predict_selections, _shared(forecasts), *selections, meta=meta, align_dataframes=False
        )
        results = []
        for j, part in enumerate(parts):
            columns = list(meta.columns[j :: len(parts)])
            names = dict(zip(columns, forecasts.target_names or range(width), strict=True))
            results.append(
                both[columns[0]].rename(part)
                if forecasts.is_vector
                else both[columns].rename(columns=names)
            )
    return tuple(results) if return_std else results[0]


def forecast(
    model: Any, frame: Any, level: float = 0.9, *, prefix: str = "", **options: Any
) -> Any:
    """Return the frame with each row's forecast in new columns, lazily.

    A row and its forecast are made together, so nothing that is done later can part them.

    Parameters
    ----------
    model : fitted estimator, Posterior or OnlineRegression
        What to predict with. It is copied as it is now.
    frame : Dask frame
        The rows to predict. Columns are matched by name.
    level : float
        The probability of each interval.
    prefix : str
        Put before the name of each new column.
    **options
        As in the model's ``forecast``: ``include_noise``, and ``groups`` or ``noise_scale`` as the
        names of columns.

    Returns
    -------
    Dask frame
        It has all the columns of ``frame``, and ``mean``, ``std``, ``lower`` and ``upper``. A model
        without intervals gives only ``mean``, and a conformal one no ``std``. Several targets give
        ``rent_mean`` and so on.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> model = bl.LeastSquares().fit({"area": [1, 2, 3, 4]}, [3.1, 4.9, 7.2, 8.8])
    >>> bl.dask.forecast(model, dd.from_dict({"area": [5]}, 1)).compute().round(1)
       area  mean  std  lower  upper
    0     5  10.8  0.3    9.9   11.8
    """
    _require_frame(frame, "model.forecast")
    forecasts = ForecastColumns(model, level, options)
    new_names(list(forecasts.of(frame._meta)), prefix, frame.columns)
    meta = _with_forecasts(frame._meta, forecasts, prefix)
    return frame.map_partitions(_with_forecasts, _shared(forecasts), prefix, meta=meta)


def _type_name(value: object) -> str:
    return f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"


def _require_table(X: Any, instead: str) -> None:
    import_extra("dask", "dask")
    if not (is_dask_array(X) or is_frame(X)):
        raise TypeError(
            f"X must be a Dask array or frame, not {_type_name(X)}. In memory, use {instead}"
        )
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, rows and features, not {X.ndim}")


def _require_frame(frame: Any, instead: str) -> None:
    import_extra("dask", "dask")
    if not is_frame(frame) or frame.ndim != 2:
        raise TypeError(
            f"frame must be a Dask frame, not {_type_name(frame)}. For others, use {instead}"
        )


class _Setback(enum.Enum):
    """Why a partition has no moments, and the pass must be made again in another way."""

    LENGTHS = enum.auto()
    LABELS = enum.auto()
    TEXT = enum.auto()


def _total(leaf: Any, tables: list[Partitions]) -> Moments | None:
    """Return the moments of all the partitions, or None if their text is not yet settled."""
    total: Moments | _Setback = _Setback.LENGTHS
    # Partitions of unknown lengths usually match, and then counting their rows would waste a pass.
    if may_match(tables):
        total = dask_tree(leaf, _add, [table.blocks for table in tables])
    if total is _Setback.LENGTHS:
        total = dask_tree(leaf, _add, matched(tables))
    if total is _Setback.LABELS:
        total = dask_tree(leaf, _add, matched(paired_by_label(tables)))
    if total is _Setback.TEXT:
        return None
    if isinstance(total, _Setback):
        raise ValueError(f"the {total.name.lower()} of the partitions differ from pass to pass")
    # A warning on a worker would come once for each partition, and go to the worker's log.
    if named := total._named:
        warn_of_spellings(named.schema.features)
    return total


def _moments_of_rows(
    number: int,
    *blocks: Any,
    reader: TextReader | None,
    names: list[str],
    shared: dict[str, Any],
    precise: bool,
) -> Moments | _Setback:
    if len({len(block) for block in blocks}) > 1:
        return _Setback.LENGTHS
    if not labels_agree(blocks):
        return _Setback.LABELS
    named = {
        name: block.reset_index(drop=True) if hasattr(block, "iloc") else block
        for name, block in zip(names, blocks, strict=True)
    }
    with in_partition(number):
        try:
            named["X"] = (
                _with_text_read(named["X"], copy.deepcopy(reader)) if reader else named["X"]
            )
        except NotLevels:
            return _Setback.TEXT
        return Moments(precise).update(**named, **shared)


def _with_text_read(rows: Any, reader: TextReader) -> Any:
    """Return a partition in which text is numbers, dates or declared levels, as in the others."""
    frame, columns = as_frame(rows, "X"), {}
    assert frame
    for j, name in enumerate(frame.names):
        values = reader.read(name, frame.column(j), Where())
        columns[name] = values._replace(is_declared=values.kind == CATEGORY)
    return frame_of(columns, frame.n_rows)


def _add(*parts: Any) -> Moments | _Setback:
    for setback in _Setback:
        if any(part is setback for part in parts):
            return setback
    joined_features([part._named.schema.features for part in parts if part._named], MAX_LEVELS)
    with as_one_part():
        return reduce(add, parts)


def _shared(forecasts: ForecastColumns) -> Any:
    """Return the model as one node of the graph, however many partitions use it."""
    return import_extra("dask", "dask").delayed(forecasts, traverse=False, pure=False)


def _predict_block(rows: Any, forecasts: ForecastColumns, block_id: Any = (None,)) -> Any:
    with in_partition(block_id[0]):
        return np.column_stack(list(forecasts.of(rows).values()))


def _predict_selections(
    forecasts: ForecastColumns, *selections: Any, partition_info: Any = None
) -> Any:
    pandas = sys.modules["pandas"]
    rows = pandas.concat([each.reset_index(drop=True) for each in selections], axis=1)
    with in_partition(partition_info and partition_info["number"]):
        return pandas.DataFrame(forecasts.of(rows), index=selections[0].index)


def _with_forecasts(
    rows: Any, forecasts: ForecastColumns, prefix: str, partition_info: Any = None
) -> Any:
    with in_partition(partition_info and partition_info["number"]):
        return rows.assign(**{prefix + name: values for name, values in forecasts.of(rows).items()})
