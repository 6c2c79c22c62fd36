"""Time each job at its usual size and at ten times that, and report how the time grows.

A job whose time grows more than tenfold has a cliff. Run `python benchmarks/growth.py [PATTERN]`.
"""

import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import bayeslin as bl

ROWS = 200_000
FOLDER = Path(tempfile.mkdtemp())


def table(rows, levels=10, groups=1000, keys=int, tails=False):
    """Two numbers, a categorical `c`, and the keys `g` and `h` of two crossed factors."""
    rng = np.random.default_rng(0)
    c, g, h = (rng.integers(count, size=rows) for count in (levels, groups, groups // 2))
    x, z = rng.normal(size=(2, rows))
    noise = rng.standard_t(3, rows) if tails else rng.normal(size=rows)
    y = np.sin(x) + z + rng.normal(size=levels)[c] + np.cos(g) + np.sin(h) + noise
    names = pd.Categorical.from_codes(c, [f"level {level:06}" for level in range(levels)])
    if keys is str:
        g = pd.array([f"key {key}" for key in range(groups)], dtype="string[pyarrow]")[g]
    elif keys is np.datetime64:
        g = g.astype("datetime64[m]")
    return pd.DataFrame({"y": y, "x": x, "z": z, "c": names, "g": g, "h": h})


def as_file(rows, suffix):
    path = FOLDER / f"rows{suffix}"
    rows.to_csv(path, index=False) if suffix == ".csv" else rows.to_parquet(path)
    return path


def fit(formula, rows, model=None, **options):
    return lambda: bl.fit(formula, rows, model, **options)


def after(fitting, question):
    model = fitting()
    return lambda: question(model)


def hashed(rows):
    rng = np.random.default_rng(0)
    columns = rng.integers(2**20, size=10 * rows)
    X = sparse.csr_array(
        (np.ones(10 * rows), columns, np.arange(0, 10 * rows + 1, 10)), shape=(rows, 2**20)
    )
    y = rng.normal(size=rows)
    return lambda: bl.Lasso(2 / rows).fit(X, y)


def by_levels(job):
    return lambda k: job(table(ROWS, levels=100 * k))


def by_many_levels(job, levels):
    return lambda k: job(table(5 * ROWS, levels=levels * k))


def by_keys(job, keys):
    return lambda k: job(table(100_000 * k, groups=20_000 * k, keys=keys))


def by_rows(job):
    return lambda k: job(table(100_000 * k))


LINE, MIXED, CROSSED = "y ~ x + z + c", "y ~ x + z + c + (1 | g)", "y ~ x + (1 | g) + (1 | h)"
OLS = bl.LeastSquares()
OF_LEVELS = {
    "default": lambda t: fit(LINE, t),
    "least squares": lambda t: fit(LINE, t, OLS),
    "summary": lambda t: after(fit(LINE, t), lambda model: model.summary()),
    "intervals": lambda t: after(fit(LINE, t), lambda model: model.forecast(t)),
    "HC1": lambda t: fit(LINE, t, OLS, covariance="HC1"),
    "clusters": lambda t: fit(LINE, t, OLS, cluster="g"),
    "diagnose": lambda t: after(fit(LINE, t), lambda model: bl.diagnose(model, t)),
}
OF_FEW_LEVELS = {
    "HC3": lambda t: fit(LINE, t, OLS, covariance="HC3"),
    "HAC": lambda t: fit(LINE, t, OLS, covariance="HAC"),
    "absorbed": lambda t: fit(LINE, t, OLS, absorb="g"),
    "mixed": lambda t: fit(MIXED, t),
    "mixed intervals": lambda t: after(fit(MIXED, t), lambda model: model.forecast(t)),
    "crossed": lambda t: fit(CROSSED + " + c", t),
    "x * c": lambda t: fit("y ~ x * c", t),
    "ridge": lambda t: fit(LINE, t, bl.Ridge()),
    "lasso": lambda t: fit(LINE, t, bl.Lasso(1e-4)),
}
OF_KEYS = {
    "mixed": lambda t: fit("y ~ x + (1 | g)", t),
    "mixed, Parquet": lambda t: fit("y ~ x + (1 | g)", as_file(t, ".parquet")),
    "mixed, CSV": lambda t: fit("y ~ x + (1 | g)", as_file(t, ".csv")),
    "absorbed and clustered": lambda t: fit("y ~ x", t, OLS, absorb="g", cluster="g"),
    "absorbed, Parquet": lambda t: fit("y ~ x", as_file(t, ".parquet"), OLS, absorb="g"),
    "per group": lambda t: fit("y ~ x", t, bl.PerGroup(bl.Ridge()), groups="g"),
    "crossed": lambda t: fit(CROSSED, t),
    "crossed intervals": lambda t: after(fit(CROSSED, t), lambda model: model.forecast(t)),
    "forecast": lambda t: after(fit("y ~ x + (1 | g)", t), lambda model: model.forecast(t)),
}
OF_ROWS = {
    "splines": lambda t: fit("y ~ s(x) + s(z) + c", t),
    "student": lambda t: fit(LINE, t, noise="student"),
    "varying": lambda t: fit(LINE, t, noise="varying"),
    "LassoCV": lambda t: fit(LINE, t, bl.LassoCV()),
    "RidgeCV": lambda t: fit(LINE, t, bl.RidgeCV()),
    "conformal": lambda t: fit(LINE, t, bl.Conformal(bl.Ridge())),
    "stream": lambda t: fit(LINE, t, bl.OnlineRegression()),
}
JOBS = {
    **{f"100 levels: {name}": by_levels(job) for name, job in (OF_LEVELS | OF_FEW_LEVELS).items()},
    "100 levels: heavy tails": lambda k: fit(LINE, table(ROWS, levels=100 * k, tails=True)),
    "10 levels: s(x, by=c)": lambda k: fit("y ~ c + s(x, by=c, k=8)", table(ROWS, levels=10 * k)),
    "500 levels: default": by_many_levels(OF_LEVELS["default"], 500),
    **{f"10,000 levels: {name}": by_many_levels(job, 10_000) for name, job in OF_LEVELS.items()},
    "10,000 levels: Parquet": by_many_levels(lambda t: fit(LINE, as_file(t, ".parquet")), 10_000),
    **{f"20,000 text keys: {name}": by_keys(job, str) for name, job in OF_KEYS.items()},
    "20,000 whole keys: mixed": by_keys(OF_KEYS["mixed"], int),
    "20,000 dates as keys: mixed": by_keys(OF_KEYS["mixed"], np.datetime64),
    **{f"100,000 rows: {name}": by_rows(job) for name, job in OF_ROWS.items()},
    "2,000 hashed rows: lasso": lambda k: hashed(2000 * k),
}


def seconds(call):
    """The best of a few calls, or one call if it is long."""
    times = []
    while len(times) < 3 and sum(times) < 0.4:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bl.BayeslinWarning)
    fit(LINE, table(1000, groups=10))()  # this pays for the imports
    print(f"{'job':48}{'1x, s':>9}{'10x, s':>9}{'growth':>8}")
    for name, job in JOBS.items():
        if re.search(sys.argv[1] if len(sys.argv) > 1 else "", name):
            usual, large = (seconds(job(k)) for k in (1, 10))
            print(f"{name:48}{usual:9.3f}{large:9.3f}{large / usual:8.1f}", flush=True)
