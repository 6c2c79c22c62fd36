"""Moments and predictions for Spark DataFrames, on the executors that hold their rows."""

from collections.abc import Iterable, Iterator, Sequence
from types import GenericAlias
from typing import Any

import numpy as np

import bayeslin
from bayeslin._base.errors import import_extra
from bayeslin._columns.frames import library_of
from bayeslin._forecast_columns import ForecastColumns, new_names
from bayeslin._io.spark_frames import by_position, is_spark_frame, partition_number
from bayeslin._io.spread import in_partition

__all__ = ["predict", "scan"]


def scan(frame: Any, target: str | Sequence[str] | None = None, **options: Any) -> Any:
    """Compute the moments of a Spark DataFrame in one pass, in which no row reaches the driver.

    Partitions may be empty, or hold different levels of a categorical, and are added in a fixed
    tree. With ``by`` the result is `GroupedMoments`, and a group's rows may lie in any partitions.

    Parameters
    ----------
    frame : pyspark.sql.DataFrame
        The table, with both the features and the target.
    target
        As in `bayeslin.scan`.
    **options
        Those of `bayeslin.scan`, such as ``formula``, ``features``, ``by`` and ``missing``.

    Examples
    --------
    >>> from pyspark.sql import SparkSession
    >>> rows = [("a", 1.0), ("a", 2.0), ("b", 5.0), ("b", 6.0)]
    >>> rents = SparkSession.builder.getOrCreate().createDataFrame(rows, ["town", "rent"])
    >>> model = bl.LeastSquares().fit_moments(bl.spark.scan(rents, "rent"))
    >>> model.coef_names_.tolist(), model.coef_.round(6)
    (['town=b'], array([4.]))
    """
    _require_frame(frame, "bayeslin.scan")
    return bayeslin.scan(frame, target, **options)


def predict(model: Any, frame: Any, level: float = 0.9, *, prefix: str = "", **options: Any) -> Any:
    """Return the frame with each row's forecast in new columns, lazily.

    The model is copied as it is now, and only the columns that it reads pass through Python.
    A forecast that is not defined is null.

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
    forecasts = ForecastColumns(model, level, options)
    places = forecasts.places_in(frame.columns)
    names, plain = [frame.columns[j] for j in places], by_position(frame)
    used = [plain.columns[j] for j in places]
    empty = frame.sparkSession.createDataFrame([], plain.select(used).schema).limit(0).toArrow()
    found = list(forecasts.of(empty.rename_columns(names)))  # a missing column is refused now
    added = new_names(found, prefix, frame.columns)
    functions = import_extra("pyspark.sql.functions", "spark")

    def forecast(batches: Iterable[Any]) -> Iterator[Any]:
        return _forecasts(forecasts, names, batches)

    # Spark tells the kind of a function by its annotations, which need pyarrow.
    arrays = GenericAlias(Iterator, import_extra("pyarrow", "spark").Array)
    forecast.__annotations__ = {"batches": arrays, "return": arrays}
    fields = ", ".join(f"f{j} double" for j in range(len(added)))
    column = functions.arrow_udf(forecast, fields)(functions.struct(*used))
    result = plain.withColumn("forecast", column).select(*plain.columns, "forecast.*")
    return result.toDF(*frame.columns, *added)


def _require_frame(frame: object, instead: str) -> None:
    import_extra("pyspark", "spark")
    if not is_spark_frame(frame):
        advice = "Pass its to_spark()" if hasattr(frame, "to_spark") else f"Use {instead}"
        kind = f"{library_of(frame)}.{type(frame).__name__}"
        raise TypeError(f"frame must be a pyspark.sql.DataFrame, not {kind}. {advice}")


def _forecasts(
    forecasts: ForecastColumns, names: list[str], batches: Iterable[Any]
) -> Iterator[Any]:
    arrow, first_row = import_extra("pyarrow", "spark"), 0
    for batch in batches:
        with in_partition(partition_number(), first_row):
            found = forecasts.of(arrow.table(batch.flatten(), names=names))
        columns = [arrow.array(values, mask=np.isnan(values)) for values in found.values()]
        first_row += len(batch)
        yield arrow.StructArray.from_arrays(columns, [f"f{j}" for j in range(len(columns))])
