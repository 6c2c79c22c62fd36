"""bayeslin.spark, and fit_source, on a real local session. `make test-spark` runs these."""

import datetime
import decimal
import doctest
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import close, exact_ridge, parameters, same_posterior
from pyspark.errors import PythonException
from pyspark.sql import functions as F
from spread_cases import (
    FEATURES,
    FITS,
    check_fit,
    counting_fetches,
    hard_table,
    rents,
    same_moments,
)

import bayeslin as bl
from bayeslin._io.spark_frames import SparkFrame

pytestmark = [
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
    # pyspark leaves the sockets of its results for the collector to close.
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
]
TABLE = rents()
OPTIONS = {"features": FEATURES, "missing": "drop"}


def cut(spark, table, edges):
    """A frame with a partition between each two edges, which may be equal."""
    table = pa.table(table)
    rows = [tuple(row.values()) for row in table.to_pylist()]
    parts = [rows[start:stop] for start, stop in zip((0, *edges), (*edges, None), strict=True)]
    schema = spark.createDataFrame(table.slice(0, 1)).schema
    rdd = spark.sparkContext.parallelize(parts, len(parts)).flatMap(iter)
    frame = spark.createDataFrame(rdd, schema).localCheckpoint()
    assert frame.rdd.getNumPartitions() == len(parts)
    return frame


@pytest.fixture(scope="module")
def frame(spark):
    """Two executors' worth. The first is empty, and only the last has the town Aare."""
    return cut(spark, TABLE, (0, 251, 590))


@pytest.mark.parametrize("precise", [False, True])
def test_a_scan_gives_the_fit_in_memory(frame, precise):
    with counting_fetches(SparkFrame) as tables:
        moments = bl.spark.scan(frame, "rent", weight="count", precise=precise, **OPTIONS)
    assert not tables.called
    assert (moments.n_rows, moments.n_dropped, moments.precise) == (595, 5, precise)
    rows = TABLE.dropna()
    expected = bl.BayesianRegression(noise="constant")  # moments have no residuals to check
    expected.fit(rows[FEATURES], rows["rent"], rows["count"])
    actual = bl.BayesianRegression().fit_moments(moments)
    assert actual.coef_names_.tolist() == expected.coef_names_.tolist()
    assert "town=Aare" in actual.coef_names_
    same_posterior(actual.posterior_, expected.posterior_, 1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("I(rent > 1) ~ size + town", {"family": "binomial"}),
        ("count ~ size + age", {"family": "poisson", "absorb": "agent", "cluster": "agent"}),
        ("I(rent > 1) ~ size + (1 | agent)", {"family": "binomial"}),
        ("rent ~ size + town", {"instruments": {"size": "age"}}),
    ],
)
def test_families_instruments_and_effects(frame, formula, options):
    actual, expected = (bl.fit(formula, rows, missing="drop", **options) for rows in (frame, TABLE))
    # A family's fit stops within 1e-4 standard errors of its optimum.
    close(actual.coef_, expected.coef_, 1e-4)
    close(actual.effects("size", frame).estimate, expected.effects("size", TABLE).estimate, 1e-4)


def test_groups_may_lie_in_any_partitions(frame):
    options = {"by": ["town", "agent"], "features": ["age", "size"], "missing": "drop"}
    actual, expected = bl.spark.scan(frame, "rent", **options), bl.scan(TABLE, "rent", **options)
    assert (list(actual), actual.n_dropped) == (list(expected), 5)
    for key in expected:
        same_moments(actual[key], expected[key])


def test_the_options_of_scan_apply(frame):
    options = {
        "categorical": ["agent"],
        "levels": {"town": ["Sion", "Zug", "Bern", "Aare", "Thun", "Chur"]},
        "missing": "drop",
        "missing_values": ["3"],
    }
    targets = ["rent", "age"]
    same_moments(bl.spark.scan(frame, targets, **options), bl.scan(TABLE, targets, **options))
    options = OPTIONS | {"noise_scale": "count"}
    same_moments(bl.spark.scan(frame, "rent", **options), bl.scan(TABLE, "rent", **options))


def test_a_deep_tree_has_the_bits_of_dasks(spark):
    """66 partitions take two rounds on the executors. Eight in a row, a whole branch, are empty."""
    import dask.dataframe as dd

    edges = [*range(10, 90, 10), *[80] * 8, *range(100, 590, 10)]
    bounds = [slice(*own) for own in zip((0, *edges), (*edges, None), strict=True)]
    in_dask = dd.from_map(lambda own: TABLE.iloc[own], bounds, meta=TABLE[:0])
    actual = bl.spark.scan(cut(spark, TABLE, edges), "rent", **OPTIONS)
    same_moments(actual, bl.scan(TABLE, "rent", **OPTIONS))
    assert actual.scatter.tobytes() == bl.dask.scan(in_dask, "rent", **OPTIONS).scatter.tobytes()


def typed_table(n=80):
    rng = np.random.default_rng(3)
    counts = rng.integers(-999, 999, (8, n))
    seconds = 1_700_000_000 + 40_000 * counts[:2]
    columns = {
        "a.b": rng.normal(size=n),
        "A.b": rng.normal(size=n),
        "`odd` name": rng.normal(size=n).astype(np.float32),
        "float": rng.normal(size=n).astype(np.float32),
        "key": 2**62 + counts[2] % 3,
        "long": counts[3],
        "short": counts[4].astype(np.int16),
        "flag": counts[5] > 0,
        "price": [decimal.Decimal(int(count)).scaleb(-2) for count in counts[6]],
        "day": [datetime.date(2024, 2, 29) + datetime.timedelta(int(k)) for k in counts[7]],
        "instant": pd.to_datetime(seconds[0], unit="s", utc=True).tz_convert("America/New_York"),
        "y": rng.normal(size=n),
    }
    arrays = {name: pa.array(values) for name, values in columns.items()}
    arrays["instant"] = arrays["instant"].cast(pa.timestamp("us", "America/New_York"))
    arrays["clock"] = pa.array(seconds[1] * 10**6, pa.timestamp("us"))
    with_nulls = [[None if i == j else i for i in range(n)] for j in range(len(arrays))]
    return pa.table(
        [a.take(rows) for a, rows in zip(arrays.values(), with_nulls, strict=True)], names=[*arrays]
    )


@pytest.fixture(scope="module")
def typed(spark):
    """With a null in each column, and names that Spark's own parser would trip on."""
    table = typed_table()
    plain = table.rename_columns([f"c{j}" for j in range(table.num_columns)])
    schema = spark.createDataFrame(plain).schema
    schema.fields[-1].dataType = spark.sql("select timestamp_ntz'2020-01-01'").schema[0].dataType
    return spark.createDataFrame(plain, schema).toDF(*table.column_names), table


def test_every_type_is_read_as_it_is_in_memory(typed):
    actual, expected = (
        scan(source, "y", by="key", missing="drop")
        for scan, source in zip((bl.spark.scan, bl.scan), typed, strict=True)
    )
    assert list(actual) == [2**62, 2**62 + 1, 2**62 + 2]
    assert actual.n_dropped == 13
    actual, expected = actual.pooled(), expected.pooled()
    np.testing.assert_allclose(actual.mean, expected.mean, rtol=1e-12)
    scale = np.sqrt(np.outer(*[expected.scatter.diagonal()] * 2))
    close(actual.scatter / scale, expected.scatter / scale)


@pytest.mark.parametrize("name", FITS)
def test_fit_source_gives_the_fit_in_memory(name, frame):
    check_fit(name, frame, TABLE, SparkFrame)


def test_a_formula_learns_from_all_the_partitions(frame):
    formula = "rent ~ s(size) + scale(age) * town"
    with counting_fetches(SparkFrame) as tables:
        actual = bl.fit(formula, frame, missing="drop")
    assert not tables.called
    expected = bl.fit(formula, TABLE, missing="drop")
    assert actual.coef_names_.tolist() == expected.coef_names_.tolist()
    # The search for the smoothness stops short of the last digits.
    close(actual.coef_, expected.coef_, 1e-6)
    check_columns(bl.spark.predict(actual, frame).toArrow(), {"mean": actual.predict(TABLE)})


def test_least_squares_keeps_every_digit_from_parquet(spark, tmp_path):
    table = hard_table()
    for j in range(2):
        table[j::2].to_parquet(tmp_path / f"{j}.parquet", index=False)
    model = bl.LeastSquares().fit_source(spark.read.parquet(str(tmp_path)), "y")
    close(parameters(model), exact_ridge(table.drop(columns="y"), table["y"]), 1e-14)


def test_a_stored_pandas_index_is_no_feature(spark, tmp_path):
    table = TABLE[["size", "rent"]].dropna()
    table.to_parquet(tmp_path / "a.parquet")
    frame = spark.read.parquet(str(tmp_path))
    assert "__index_level_0__" in frame.columns
    same_moments(bl.spark.scan(frame, "rent"), bl.scan(table, "rent"))


def test_summaries_may_pass_the_limit_on_results(spark):
    """Each of the three has 700 levels, and so takes 4 MB, where the session allows 2."""
    rows = spark.range(4200, numPartitions=3).selectExpr("id % 700 as k", "sin(id) as y")
    expected = bl.scan(rows.toArrow(), "y", categorical=["k"])
    same_moments(bl.spark.scan(rows, "y", categorical=["k"]), expected)


def test_a_partition_may_pass_the_limit_on_results(spark):
    """Its rows take 3 MB, and a model that learns from them in order fetches them all."""
    ids = np.arange(20_000)
    columns = [f"(id + {j}) % 7 / 7d as x{j}" for j in range(19)]
    rows = spark.range(len(ids), numPartitions=1).selectExpr(*columns, "id % 5 as y")
    table = pd.DataFrame({f"x{j}": (ids + j) % 7 / 7 for j in range(19)} | {"y": ids % 5})
    actual, expected = (bl.LMS(n_epochs=1).fit_source(each, "y") for each in (rows, table))
    close(actual.coef_, expected.coef_)


def test_text_is_judged_over_all_the_partitions(spark):
    table = pd.DataFrame({"code": [*["10001", "94105"] * 9, "02134", "02134"], "y": range(20)})
    same_moments(bl.spark.scan(cut(spark, table, (18,)), "y"), bl.scan(table, "y"))


def test_predictions_pass_over_columns_that_they_do_not_use(spark, frame):
    from pyspark.ml.functions import array_to_vector

    model = bl.Ridge(missing="drop").fit_source(TABLE, "rent", features=["age"])
    odd = frame.select(
        "*",
        array_to_vector(F.array("age", "rent")).alias("vector"),
        F.expr("interval '1-2' year to month").alias("span"),
        F.struct("age", "age").alias("pair"),
        "town",
    )
    result = bl.spark.predict(model, odd)
    assert result.schema.fields[:-1] == odd.schema.fields
    check_columns(result.select("mean").toArrow(), {"mean": model.predict(TABLE)})


def test_a_frame_with_no_rows_has_empty_moments(frame):
    assert bl.spark.scan(frame.limit(0), "rent").n_rows == 0
    with pytest.raises(ValueError, match="no rows to fit"):
        bl.Ridge().fit_source(frame.where("age > 99"), "rent")


def test_bad_input_is_refused_with_our_own_errors(spark, frame):
    with pytest.raises(ValueError, match=r'^in partition 1, .*row 3\b.*"drop"'):
        bl.spark.scan(frame, "rent", features=["size"])
    with pytest.raises(ValueError, match="'town' of the frame has more than 4 levels"):
        bl.spark.scan(frame, "rent", max_levels=4, **OPTIONS)
    with pytest.raises(ValueError, match=r"no column 'rant'\. Did you mean 'rent'"):
        bl.spark.scan(frame, "rant")
    with pytest.raises(ValueError, match="two columns named 'age'"):
        bl.spark.scan(frame.select("age", "age", "rent"), "rent")
    with pytest.raises(TypeError, match="'both' of the frame has several values in a row"):
        bl.spark.scan(frame.withColumn("both", F.array("age", "size")), "rent")
    with pytest.raises(TypeError, match="is a stream"):
        bl.spark.scan(spark.readStream.format("rate").load(), "value")
    with pytest.raises(TypeError, match=r"not pandas\.DataFrame\. Use bayeslin\.scan"):
        bl.spark.scan(TABLE, "rent")
    with pytest.raises(TypeError, match=r"use bayeslin\.spark"):
        bl.Ridge().fit(frame, TABLE["rent"])


def check_columns(result, expected):
    for name, values in expected.items():
        column = result[name]
        assert column.null_count == np.isnan(values).sum()
        close(np.nan_to_num(column.to_numpy()), np.nan_to_num(values))


@pytest.mark.parametrize("name", ["bayesian", "hierarchical", "per group"])
def test_predictions_are_those_in_memory(name, frame):
    make, columns, _ = FITS[name]
    model = make().set_params(**{"estimator__" * (name == "per group") + "missing": "drop"})
    model.fit_source(TABLE, "rent", **OPTIONS | columns)
    options = {"include_noise": False} | columns if "groups" in columns else {}
    forecast = model.forecast(TABLE, 0.8, **options)
    expected = {name: getattr(forecast, name) for name in ("mean", "std", "lower", "upper")}
    lazy = bl.spark.predict(model, frame, 0.8, **options)
    model.fit_source(TABLE.assign(rent=-TABLE["rent"]), "rent", **OPTIONS | columns)
    result = lazy.toArrow()
    assert result.column_names == [*TABLE, *expected]
    assert result["mean"].null_count == 5
    check_columns(result, expected)


def test_predictions_keep_every_column_as_it_was(typed):
    frame, table = typed
    features = ["a.b", "price", "day", "instant", "clock"]
    model = bl.Ridge(missing="drop").fit_source(table, ["y", "long"], features=features)
    result = bl.spark.predict(model, frame, prefix="fit ")
    assert result.schema.fields[:-2] == frame.schema.fields
    assert result.columns[-2:] == ["fit y_mean", "fit long_mean"]
    result = result.toArrow()
    assert result.select(table.column_names).to_pylist() == table.to_pylist()
    check_columns(result, dict(zip(result.column_names[-2:], model.predict(table).T, strict=True)))


def test_a_stream_and_a_posterior_predict(frame):
    rows, known = TABLE.dropna(), frame.dropna()
    stream = bl.OnlineRegression()
    stream.run(rows[FEATURES], rows["rent"])
    posterior = bl.BayesianRegression().fit(rows[FEATURES], rows["rent"]).posterior_
    for model in (stream, posterior):
        lower, upper = model.predict_interval(rows)
        check_columns(bl.spark.predict(model, known).toArrow(), {"lower": lower, "upper": upper})


def test_conformal_intervals_take_error_bars(frame):
    options = {"noise_scale": "count"}
    actual, expected = (
        bl.Conformal(bl.Ridge(missing="drop")).fit_source(source, "rent", **OPTIONS | options)
        for source in (frame, TABLE)
    )
    result = bl.spark.predict(actual, frame, 0.8, **options).toArrow()
    assert result.column_names == [*TABLE, "mean", "lower", "upper"]
    lower, upper = expected.predict_interval(TABLE, 0.8, **options)
    check_columns(result, {"lower": lower, "upper": upper})


def test_bad_predictions_are_refused(frame):
    model = bl.BayesianRegression().fit_source(TABLE, "rent", **OPTIONS)
    with pytest.raises(ValueError, match="no column 'age'"):
        bl.spark.predict(model, frame.drop("age"))
    with pytest.raises(ValueError, match="level"):
        bl.spark.predict(model, frame, 90)
    with pytest.raises(ValueError, match=r"already has a column 'mean'\. Give a prefix"):
        bl.spark.predict(model, frame.withColumnRenamed("rent", "Mean"))
    with pytest.raises(ValueError, match="fit"):
        bl.spark.predict(bl.Ridge(), frame)
    with pytest.raises(TypeError, match="model must be a fitted estimator"):
        bl.spark.predict(frame, frame)
    with pytest.raises(TypeError, match="noise_scale needs a model with intervals"):
        bl.spark.predict(bl.Ridge().fit_source(TABLE, "rent", **OPTIONS), frame, noise_scale=2)
    with pytest.raises(PythonException, match="in partition 3, counting rows from its start"):
        bl.spark.predict(model, frame.dropna().replace("Aare", "Zug")).collect()


def test_the_code_in_the_manual_runs(spark):
    page, namespace = Path(__file__).parents[2] / "docs" / "spark.md", {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S):
        exec(compile(block, page.name, "exec"), namespace)
    assert namespace["spark"] is spark
    assert doctest.testmod(bl.spark, globs={"bl": bl}) == (0, 9)
