"""A fit from Parquet on a local Spark session, beside Spark ML on the same session and files."""

import shutil
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from spread_cases import local_spark
from workloads import distance_from

import bayeslin as bl

feature = pytest.importorskip("pyspark.ml.feature")
ml_functions = pytest.importorskip("pyspark.ml.functions")
regression = pytest.importorskip("pyspark.ml.regression")
functions = pytest.importorskip("pyspark.sql.functions")

FEATURES = [f"x{j}" for j in range(32)]
N_FILES = 20
# The last three speed up the way to Python, which Spark ML does not take. docs/spark.md has them.
SETTINGS = {
    "spark.driver.memory": "4g",
    "spark.buffer.size": 2**20,
    "spark.python.unix.domain.socket.enabled": True,
    "spark.driver.extraJavaOptions": "-Darrow.enable_unsafe_memory_access=true",
}


def write(folder, n_rows):
    """Returns the coefficients of least squares, from numpy's normal equations."""
    rng = np.random.default_rng(0)
    planted, gram = rng.standard_normal(len(FEATURES)), 0
    for number in range(N_FILES):
        X = rng.standard_normal((len(FEATURES), n_rows // N_FILES))
        y = planted @ X + rng.standard_normal(X.shape[1])
        table = pa.table([*X, y], names=[*FEATURES, "y"])
        parquet.write_table(table, folder / f"{number:02}.parquet", use_dictionary=False)
        rows = np.vstack([np.ones(len(y)), X, y])
        gram = gram + rows @ rows.T
    return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])[1:]


def ours(frame):
    # So weak a prior leaves the answer of least squares, which is what Spark ML gives.
    model = bl.BayesianRegression(prior_precision=1e-9).fit_moments(bl.spark.scan(frame, "y"))
    assert model.posterior_.covariance.shape == (33, 33)
    return model.coef_


def spark_ml(vectors):
    """The normal equations take one pass, where L-BFGS would take several."""
    return (
        regression.LinearRegression(labelCol="y", solver="normal").fit(vectors).coefficients.values
    )


def assembled(frame):
    assembler = feature.VectorAssembler(inputCols=FEATURES, outputCol="features")
    return spark_ml(assembler.transform(frame))


def from_array(frame):
    vectors = ml_functions.array_to_vector(functions.array(*FEATURES))
    return spark_ml(frame.select(vectors.alias("features"), "y"))


PEERS = {"Spark ML, VectorAssembler": assembled, "Spark ML, array_to_vector": from_array}


@pytest.mark.target
@pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")
def test_spark(race, quick, tmp_path):
    n_rows = 200_000 if quick else 10_000_000
    (folder := tmp_path / "rows").mkdir()
    expected = write(folder, n_rows)
    cores = bl.show_config()["threads"]
    with local_spark(tmp_path, cores, **SETTINGS) as spark:
        whole = spark.read.parquet(str(folder))
        field = {"bayeslin": ours, **PEERS}
        # A slow contestant takes only one turn, so Java's compiler is first warmed up for each.
        sample = spark.read.parquet(*map(str, sorted(folder.iterdir())[:4]))
        for fit in field.values():
            fit(sample)
        race(
            f"Spark, {n_rows:,} x {len(FEATURES)} from Parquet, on {cores} local cores",
            {who: partial(fit, whole) for who, fit in field.items()},
            error=distance_from(expected),
            targets={tuple(PEERS): 3},
        )
    shutil.rmtree(folder)
