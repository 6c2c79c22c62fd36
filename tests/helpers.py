"""Data, exact answers and comparisons that the tests share."""

import pickle
import subprocess
import sys
import textwrap

import mpmath
import numpy as np


def linear_data(rng, n=200, d=5, noise=0.5):
    X = rng.normal(size=(n, d)) * rng.uniform(0.5, 2, d) + rng.normal(size=d)
    return X, 1.5 + X @ rng.normal(size=d) + noise * rng.normal(size=n)


def correlated_data(rng, n, d, non_zeros, correlation=0.5):
    """Standardised features, and a signal with three times the spread of the noise."""
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, d))
    X += np.sqrt(correlation) * rng.normal(size=(n, 1))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    signal = X[:, rng.choice(d, non_zeros, replace=False)] @ rng.normal(size=non_zeros)
    y = signal + signal.std() / 3 * rng.normal(size=n)
    return X, y - y.mean()


def close(actual, expected, tol=1e-10):
    """Equal to within `tol` of the largest expected entry, and of the same shape."""
    expected = np.asarray(expected, dtype=float)
    assert np.shape(actual) == expected.shape
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tol * size, equal_nan=False)


def same_posterior(actual, expected, tol=1e-10):
    close(actual.mean, expected.mean, tol)
    close(actual.covariance, expected.covariance, tol)
    close(actual.noise_variance, expected.noise_variance, tol)
    close(actual.dof, expected.dof, tol)


def exact_ridge(X, y, alpha=0, fit_intercept=True):
    """[b, w] for the float64 data as it is, in 80-digit arithmetic."""
    with mpmath.workdps(80):
        rows = np.column_stack([np.ones(len(X))] * fit_intercept + [X, y])
        columns = [[mpmath.mpf(value) for value in column] for column in rows.T.tolist()]
        size = len(columns) - 1
        gram = mpmath.matrix([[mpmath.fdot(a, b) for b in columns] for a in columns[:-1]])
        for j in range(fit_intercept, size):
            gram[j, j] += alpha
        return np.array(list(mpmath.lu_solve(gram[:, :size], gram[:, size])), dtype=float)


def parameters(model):
    return np.r_[model.intercept_, model.coef_]


def coverage(bounds, y):
    return np.mean((bounds[0] <= y) & (y <= bounds[1]))


def snapshot(obj):
    """Bytes that change if anything in the object does."""
    return pickle.dumps(obj)


def run_python(code, env=None, timeout=600):
    """Runs code in a new process, with `np` and `bl` imported, and returns what it printed."""
    code = "import numpy as np, bayeslin as bl\n" + textwrap.dedent(code)
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=env, timeout=timeout
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def two_worker_cluster(folder, **options):
    """Dask worker processes that listen on loopback alone."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(folder),
        **options,
    )


def added_megabytes(set_up, work):
    """How far `work` raises the peak memory of a new process, above what `set_up` left in use."""
    import pytest

    if sys.platform != "linux" or "asan" in open_maps():
        pytest.skip("peak memory is read from Linux, in a build without sanitizers")
    measure = """
        def megabytes(name):
            lines = open("/proc/self/status").read().splitlines()
            return next(int(line.split()[1]) for line in lines if line.startswith(name)) / 1024
        open("/proc/self/clear_refs", "w").write("5")
        before = megabytes("VmRSS")
    """
    steps = [set_up, measure, work, 'print(megabytes("VmHWM") - before)']
    return float(run_python("\n".join(map(textwrap.dedent, steps))).split()[-1])


def open_maps():
    with open("/proc/self/maps") as maps:
        return maps.read()
