"""Moments and predictions for Spark DataFrames, on the executors that hold their rows."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import bayeslin
from bayeslin._base.arguments import Floats
from bayeslin._base.errors import import_extra
from bayeslin._columns.frames import library_of
from bayeslin._columns.rules import Levels
from bayeslin._columns.schema import MAX_LEVELS
from bayeslin._io.spark_frames import by_position, is_spark_frame, partition_number
from bayeslin._io.spread import in_partition
from bayeslin._models.conformal.batch import Conformal
from bayeslin._models.online.conformal import OnlineConformal
from bayeslin._persist.state import Stored
from bayeslin._results.formula import Formula
from bayeslin._results.questions import fit_of

__all__ = ["predict", "scan"]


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
    missing_values: Sequence[str] | None = None,
) -> Any:
    """Compute the moments of a Spark DataFrame in one pass, in which no row reaches the driver.

    Partitions may be empty, or hold different levels of a categorical, and are added in a fixed
    tree. With ``by`` the result is `GroupedMoments`, and a group's rows may lie in any partitions.

    Parameters
    ----------
    frame : pyspark.sql.DataFrame
        The table, with both the features and the target.
    target, formula, by, features, categorical, weight, noise_scale, missing, precise, levels
        As in `bayeslin.scan`.
    max_levels, missing_values
        As in `bayeslin.scan`.

    Examples
    --------
    >>> from pyspark.sql import SparkSession
    >>> rows = [("a", 1.0), ("a", 2.0), ("b", 5.0), ("b", 6.0)]
    >>> rents = SparkSession.builder.getOrCreate().createDataFrame(rows, ["town", "rent"])
    >>> model = bl.LeastSquares().fit_moments(bl.spark.scan(rents, "rent"))
    >>> model.coef_names_.tolist(), model.coef_.round(6)
    (['town=b'], array([4.]))
    """
    options = dict(locals())
    _require_frame(options.pop("frame"), "bayeslin.scan")
    return bayeslin.scan(frame, **options)


def predict(model: Any, frame: Any, level: float = 0.9, *, prefix: str = "", **options: Any) -> Any:
    """Return the frame with each row's forecast in new columns, lazily.

    The model is copied as it is now. A forecast that is not defined is null.

    Parameters
    ----------
    model : fitted estimator, Posterior or OnlineRegression
        What to predict with.
    frame : pyspark.sql.DataFrame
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
    pyspark.sql.DataFrame
        It has all the columns of ``frame``, and ``mean``, ``std``, ``lower`` and ``upper``. A model
        without intervals gives only ``mean``, and a conformal one no ``std``. Several targets give
        ``rent_mean`` and so on.

    Examples
    --------
    >>> from pyspark.sql import SparkSession
    >>> model = bl.LeastSquares().fit({"area": [1, 2, 3, 4]}, [3.1, 4.9, 7.2, 8.8])
    >>> flats = SparkSession.builder.getOrCreate().createDataFrame([(5,)], ["area"])
    >>> {name: round(x, 1) for name, x in bl.spark.predict(model, flats).first().asDict().items()}
    {'area': 5, 'mean': 10.8, 'std': 0.3, 'lower': 9.9, 'upper': 11.8}
    """
    _require_frame(frame, "model.forecast")
    if not isinstance(model, Stored) or not hasattr(model, "predict"):
        raise TypeError(f"model must be a bayeslin model with predict, not {type(model).__name__}")
    types, plain = import_extra("pyspark.sql.types", "spark"), by_position(frame)
    empty = frame.sparkSession.createDataFrame([], plain.schema).limit(0).toArrow()
    # This checks the columns, and solves a pending partial_fit here instead of on every executor.
    found = _forecasts(model, empty.rename_columns(frame.columns), level, options)
    added = [prefix + name for name in found]
    taken = {name.lower() for name in frame.columns}
    if both := [name for name in added if name.lower() in taken]:
        raise ValueError(f"the frame already has a column {both[0]!r}. Give a prefix")
    fields = [types.StructField(f"added{j}", types.DoubleType()) for j in range(len(added))]
    work = partial(_with_forecasts, copy.deepcopy(model), frame.columns, level, options)
    result = plain.mapInArrow(work, types.StructType([*plain.schema, *fields]))
    return result.toDF(*frame.columns, *added)


def _require_frame(frame: object, instead: str) -> None:
    import_extra("pyspark", "spark")
    if not is_spark_frame(frame):
        advice = "Pass its to_spark()" if hasattr(frame, "to_spark") else f"Use {instead}"
        kind = f"{library_of(frame)}.{type(frame).__name__}"
        raise TypeError(f"frame must be a pyspark.sql.DataFrame, not {kind}. {advice}")


def _forecasts(model: Any, rows: Any, level: float, options: dict[str, Any]) -> dict[str, Floats]:
    if fit_of(model).has_intervals:
        forecast = model.forecast(rows, level, **options)
        parts = {part: getattr(forecast, part) for part in ("mean", "std", "lower", "upper")}
        if isinstance(model, Conformal | OnlineConformal):
            del parts["std"]
    else:
        groups = {name: value for name, value in options.items() if name == "groups"}
        parts = {"mean": model.predict(rows, **groups)}
        if unused := sorted(options.keys() - groups.keys()):
            kind = type(model).__name__
            raise TypeError(f"{unused[0]} needs a model with intervals, unlike {kind}")
    if parts["mean"].ndim == 1 or (count := parts["mean"].shape[1]) == 1:
        return {part: values.ravel() for part, values in parts.items()}
    targets = model._schema.target_names or [f"y{t}" for t in range(count)]
    return {
        f"{target}_{part}": values[:, t]
        for t, target in enumerate(targets)
        for part, values in parts.items()
    }


def _with_forecasts(
    model: Any, names: list[str], level: float, options: dict[str, Any], batches: Iterable[Any]
) -> Iterator[Any]:
    arrow, first_row = import_extra("pyarrow", "spark"), 0
    for batch in batches:
        with in_partition(partition_number(), first_row):
            found = _forecasts(model, batch.rename_columns(names), level, options)
        for j, values in enumerate(found.values()):
            batch = batch.append_column(f"added{j}", arrow.array(values, mask=np.isnan(values)))
        first_row += len(batch)
        yield batch
