"""A table, the fits to try on it, and a Spark session: what the tests of clusters share."""

import os
import sys
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd
from helpers import close

import bayeslin as bl

FEATURES = ["size", "town", "age"]

# Each estimator, the arguments that name columns, and whether any rows come to the caller.
FITS = {
    "bayesian": (bl.BayesianRegression, {"weight": "count"}, False),
    "least squares": (bl.LeastSquares, {"weight": "count"}, False),
    "sampled": (
        lambda: bl.LeastSquares(covariance="HC1", weight_kind="sampling"),
        {"weight": "count"},
        False,
    ),
    "sampled groups": (
        lambda: bl.HierarchicalRegression(weight_kind="sampling"),
        {"weight": "count", "groups": "agent"},
        False,
    ),
    "panel": (lambda: bl.LeastSquares(covariance="HAC"), {"panel": "agent", "time": "week"}, True),
    "ridge": (bl.Ridge, {}, False),
    "ridge cv": (lambda: bl.RidgeCV(np.logspace(-6, 4, 21)), {"weight": "count"}, False),
    "lasso": (lambda: bl.Lasso(0.05, tol=1e-12), {}, False),
    "lasso cv": (lambda: bl.LassoCV(cv=3, tol=1e-12), {}, False),
    "hierarchical": (bl.HierarchicalRegression, {"groups": "agent"}, False),
    "per group": (lambda: bl.PerGroup(bl.BayesianRegression()), {"groups": "agent"}, False),
    "error bars": (bl.BayesianRegression, {"noise_scale": "count"}, False),
    "student": (lambda: bl.BayesianRegression(noise="student"), {}, False),
    "varying": (lambda: bl.BayesianRegression(noise="varying", covariance="HC3"), {}, False),
    "absorbed": (bl.LeastSquares, {"absorb": ["agent", "count"], "cluster": "agent"}, False),
    "two-way": (bl.BayesianRegression, {"absorb": "count", "cluster": ["agent", "week"]}, False),
    "robust": (lambda: bl.LeastSquares(covariance="HC2"), {"absorb": "agent"}, False),
    "newey-west": (lambda: bl.LeastSquares(covariance="HAC"), {}, True),
    "student groups": (
        lambda: bl.HierarchicalRegression(noise="student"),
        {"groups": "agent"},
        False,
    ),
    "lms": (lambda: bl.LMS(n_epochs=2), {}, True),
}


def rents(n=600):
    """Sorted by town, of which the last has a few rows at the very end.

    There are five, because the lasso's solution for an even number of levels need not be unique.
    """
    rng = np.random.default_rng(7)
    towns = np.sort(rng.choice(["Bern", "Chur", "Sion", "Thun"], n))
    towns[-5:] = "Aare"
    agents = rng.integers(0, 12, n)
    size, age = rng.normal(size=(2, n))
    rent = 1 + 2 * size - age + (towns == "Chur") + rng.normal(size=12)[agents] + rng.normal(size=n)
    columns = {"size": size, "town": towns, "age": age, "rent": rent, "agent": agents}
    table = pd.DataFrame(columns | {"count": rng.integers(1, 4, n), "week": np.arange(n) // 7})
    table.loc[[3, 4, 290], "size"] = np.nan
    table.loc[[17, 411], "town"] = None
    return table


@contextmanager
def counting_fetches(kind):
    """Records each pass that brings the rows of a frame to this process."""
    with mock.patch.object(kind, "tables", autospec=True, side_effect=kind.tables) as tables:
        yield tables


def check_fit(name, frame, table, kind):
    make, columns, fetches = FITS[name]
    options = {"features": FEATURES, "missing": "drop"} | columns
    with counting_fetches(kind) as tables:
        actual = make().fit_source(frame, "rent", **options)
    assert tables.called == fetches
    expected = make().fit_source(table, "rent", **options)
    assert actual.coef_names_.tolist() == expected.coef_names_.tolist()
    assert actual.n_dropped_ == 5
    assert np.abs(expected.coef_).max() > 0.5
    # The search for a hierarchical model's variances stops short of the last digits.
    tol = 1e-6 if "groups" in columns and name != "per group" else 1e-9
    for result in ("coef_", "intercept_", "noise_variance_", "mse_path_", "stderr_"):
        if hasattr(expected, result):
            close(getattr(actual, result), getattr(expected, result), tol)


def hard_table(n=300):
    """Powers of one column, on which least squares needs precise moments and then residuals."""
    x = np.linspace(1, 2, n)
    table = pd.DataFrame({f"x{k}": x**k for k in range(1, 8)})
    return table.assign(y=table.sum(axis=1) + np.cos(40 * x))


def same_moments(actual, expected):
    assert repr(actual) == repr(expected)
    close(actual.n_samples, expected.n_samples)
    close(actual.mean, expected.mean)
    close(actual.scatter, expected.scatter)


@contextmanager
def local_spark(folder, cores=2, **settings):
    """A session that listens on loopback alone, and whose Java process has ended afterwards."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    } | settings
    with mock.patch.dict(os.environ, SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable):
        session = SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()
    gateway = SparkContext._gateway
    try:
        yield session
    finally:
        session.stop()
        gateway.shutdown()
        gateway.proc.communicate(timeout=60)  # it ends when its input does
        SparkContext._gateway = SparkContext._jvm = None
