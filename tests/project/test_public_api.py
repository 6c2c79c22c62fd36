"""The public names and signatures are promises. public_api.txt may grow, but no line may break."""

import os
from pathlib import Path

from helpers import run_python
from public_api import MODULES, members, public_objects, signature

import bayeslin as bl


def surface():
    for name, item in public_objects():
        yield name + signature(item)
        for member, value in members(item) if isinstance(item, type) else ():
            yield f"{name}.{member}{signature(value)}"


def test_names_and_signatures_are_pinned():
    pinned = Path(__file__).with_name("public_api.txt").read_text("utf-8").splitlines()
    assert list(surface()) == [
        line for line in pinned if "river" in MODULES or not line.startswith("river.")
    ]


def test_results_have_these_attributes():
    X, y = [[0.0], [1.0], [3.0]], [0.0, 2.0, 3.0]
    parts = bl.bias_variance(bl.Ridge(), lambda _: (X, y), X, y, noise_variance=1, n_datasets=2)
    for result, names in [
        (
            bl.LeastSquares().fit(X, y).summary(),
            "names coef stderr lower upper p_value level redundant",
        ),
        (bl.OnlineRegression().run(X, y), "mean std dof coef intercept coef_std intercept_std"),
        (bl.lasso_path(X, y), "alphas coef intercept dual_gap"),
        (parts, "bias2 variance noise expected_loss"),
    ]:
        assert {name for name in vars(result) if not name.startswith("_")} == set(names.split())


def test_the_import_loads_nothing_heavy():
    loaded = run_python('import sys; print(*{name.split(".")[0] for name in sys.modules})').split()
    assert "numpy" in loaded
    assert not {
        "scipy",
        "sklearn",
        "narwhals",
        "pandas",
        "polars",
        "pyarrow",
        "matplotlib",
        "dask",
        "pyspark",
        "tqdm",
    } & set(loaded)


def test_a_missing_extra_says_what_to_install(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n1,2\n")
    code = """
        import os, sys
        sys.modules.update(pyarrow=None, matplotlib=None, dask=None, pyspark=None)
        model = bl.BayesianRegression().fit([[0], [1], [3]], [0, 2, 3])
        for call in [
            lambda: bl.scan(os.environ["ROWS"], "y"),
            lambda: bl.plot.coefficients(model),
            lambda: bl.dask.moments([[1]], [1]),
            lambda: bl.spark.scan(None, "y"),
        ]:
            try:
                call()
            except ImportError as error:
                print(error)
    """
    lines = run_python(code, os.environ | {"ROWS": str(tmp_path / "rows.csv")}).splitlines()
    for extra, line in zip(["io", "plot", "dask", "spark"], lines, strict=True):
        assert f'pip install ".[{extra}]"' in line
