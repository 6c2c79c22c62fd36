"""Moments and predictions for Dask arrays and frames, on whichever scheduler is current."""

import copy
import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

import bayeslin
from bayeslin._base.arguments import flag
from bayeslin._base.errors import import_extra
from bayeslin._base.shuffles import is_dask_array
from bayeslin._columns.doubts import as_one_part
from bayeslin._columns.labels import check_rows
from bayeslin._columns.levels import warn_of_spellings
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS
from bayeslin._io.spread import dask_tree, in_partition
from bayeslin._persist.state import Stored
from bayeslin._results.formula import Formula
from bayeslin._results.moments import Moments
from bayeslin._results.questions import Predicts, fit_of
from bayeslin._scan.partitions import (
    Partitions,
    is_frame,
    matched,
    may_match,
    with_shuffles_alike,
    with_whole_rows,
)
from bayeslin._scan.split import joined_features

__all__ = ["moments", "predict", "scan"]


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
        They and ``y`` may be in Dask or in memory, and be chunked in any way. Rows are matched by
        position, never by index, with a warning if their indexes disagree.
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
    leaf = partial(
        _moments_of_rows, names=[*given], shared=shared, precise=flag(precise, "precise")
    )
    tables = with_shuffles_alike(tables)
    total: Moments | None = None
    # Partitions of unknown lengths usually match, and then counting their rows would waste a pass.
    if may_match(tables):
        total = _total(partial(leaf, was_cut=False), [table.blocks for table in tables])
    if total is None:
        total = _total(partial(leaf, was_cut=True), matched(tables))
    if total is None:
        raise ValueError("the partitions do not have the lengths that Dask gave for them")
    return total


def scan(
    frame: Any,
    target: str | Sequence[str] | None = None,
    *,
    formula: str | Formula | None = None,
    by: str | Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    weight: str | None = None,
    noise_scale: str | None = None,
    missing: str = "raise",
    precise: bool = False,
    levels: Levels | None = None,
    max_levels: int = MAX_LEVELS,
) -> Any:
    """Compute the moments of a Dask frame, with columns chosen by name, in one pass.

    Partitions may be empty, or hold different levels of a categorical. With ``by`` the result is
    `GroupedMoments`, and no rows are shuffled: a group's may lie in any partitions.

    Parameters
    ----------
    frame : Dask frame
        The table, with both the features and the target.
    target, formula, by, features, categorical, weight, noise_scale, missing, precise, levels
        As in `bayeslin.scan`.
    max_levels
        As in `bayeslin.scan`.

    Examples
    --------
    >>> import dask.dataframe as dd, pandas as pd
    >>> rents = pd.DataFrame({"town": ["a", "a", "b", "b"], "rent": [1.0, 2.0, 5.0, 6.0]})
    >>> m = bl.dask.scan(dd.from_pandas(rents, npartitions=2), "rent")
    >>> model = bl.LeastSquares().fit_moments(m)
    >>> model.coef_names_.tolist(), model.coef_.round(6)
    (['town=b'], array([4.]))
    """
    options = dict(locals())
    import_extra("dask", "dask")
    if not is_frame(options.pop("frame")) or frame.ndim != 2:
        raise TypeError(
            f"frame must be a Dask frame, not {_type_name(frame)}. For others, use bayeslin.scan"
        )
    return bayeslin.scan(frame, **options)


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
    if not isinstance(model, Stored) or not hasattr(model, "predict"):
        raise TypeError(f"model must be a bayeslin model with predict, not {_type_name(model)}")
    options: dict[str, Any] = {}
    if flag(return_std, "return_std"):
        if isinstance(model, Predicts) and not fit_of(model).has_stds:
            raise TypeError(
                f"return_std needs a model with intervals from a std, unlike {_type_name(model)}"
            )
        options = {"return_std": True, "include_noise": flag(include_noise, "include_noise")}
        if noise_scale is not None:
            if not np.isscalar(noise_scale):
                raise TypeError("with Dask, noise_scale must name a column of X, or be one number")
            options["noise_scale"] = noise_scale
    if is_dask_array(X):
        X = with_whole_rows(X, "X")
    # This checks the columns, and solves a pending partial_fit here instead of on every worker.
    shape = model.predict(np.empty((0, X.shape[1])) if is_dask_array(X) else X._meta).shape
    width = 1 if len(shape) == 1 else shape[1]
    total_width = width * (1 + return_std)
    shared = import_extra("dask", "dask").delayed(copy.deepcopy(model), traverse=False, pure=False)

    if is_dask_array(X):
        chunks, meta = (X.chunks[0], (total_width,)), np.empty((0, 0))
        both = X.map_blocks(_predict_block, shared, options=options, chunks=chunks, meta=meta)
        starts = range(0, total_width, width)
        halves = [both[:, j] if len(shape) == 1 else both[:, j : j + width] for j in starts]
    else:
        meta = _predict_partition(X._meta, model, options)
        both = X.map_partitions(_predict_partition, shared, options=options, meta=meta)
        halves = []
        for j, name in enumerate(["mean", "std"][: 1 + return_std]):
            columns = list(meta.columns[j * width : (j + 1) * width])
            if len(shape) == 1:
                halves.append(both[columns[0]].rename(name))
            else:
                names = dict(zip(columns, _target_names(model, width), strict=True))
                halves.append(both[columns].rename(columns=names))
    return tuple(halves) if return_std else halves[0]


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


def _target_names(model: Any, count: int) -> Sequence[object]:
    return model._schema.target_names or range(count)


class _Share(NamedTuple):
    """What some of the partitions send."""

    moments: Moments


def _moments_of_rows(
    number: int,
    *tables: Any,
    names: list[str],
    shared: dict[str, Any],
    precise: bool,
    was_cut: bool,
) -> _Share | None:
    """None if the tables have different lengths."""
    if len({len(table) for table in tables}) > 1:
        return None
    named = dict(zip(names, tables, strict=True))
    with in_partition(number):
        if was_cut:  # labels that only count the rows of each old partition may now look shuffled
            check_rows(**named)
        total = Moments(precise).update(**named, **shared)
        return _Share(total)


def _add(*shares: _Share | None) -> _Share | None:
    known = [share for share in shares if share is not None]
    if len(known) < len(shares):
        return None
    parts = [share.moments for share in known]
    joined_features([part._named.schema.features for part in parts if part._named], MAX_LEVELS)
    with as_one_part():
        return _Share(reduce(add, parts))


def _total(leaf: Callable[..., _Share | None], tables: list[list[Any]]) -> Moments | None:
    if (total := dask_tree(leaf, _add, tables)) is None:
        return None
    # A warning on a worker would come once for each partition, and go to the worker's log.
    if named := total.moments._named:
        warn_of_spellings(named.schema.features)
    return total.moments


def _predict_block(
    rows: Any, model: Any, options: dict[str, Any], block_id: Sequence[int | None] = (None,)
) -> Any:
    """The means, and then any stds, side by side."""
    with in_partition(block_id[0]):
        predicted = model.predict(rows, **options)
    return np.column_stack(predicted if options else [predicted])


def _predict_partition(
    rows: Any, model: Any, options: dict[str, Any], partition_info: Any = None
) -> Any:
    values = _predict_block(rows, model, options, [partition_info and partition_info["number"]])
    return sys.modules["pandas"].DataFrame(values, index=rows.index).add_prefix("column ")
