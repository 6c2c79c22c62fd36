"""A billion generated rows through a cluster of worker processes, in flat memory."""

import os
import pickle
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from helpers import two_worker_cluster

import bayeslin as bl

PLANTED = np.array([3.0, 1.0, -2.0, 0.5])  # the intercept first
PARTITION_ROWS = 1_000_000


def fit(n_rows):
    generator = da.random.default_rng(0)
    X = generator.random((n_rows, len(PLANTED) - 1), chunks=(PARTITION_ROWS, -1))
    noise = generator.standard_normal(n_rows, chunks=PARTITION_ROWS)
    y = X.map_blocks(np.dot, PLANTED[1:], drop_axis=1, dtype=float) + noise + PLANTED[0]
    moments = bl.dask.moments(X, y)
    assert moments.n_rows == n_rows
    return moments, bl.BayesianRegression().fit_moments(moments)


def worker_peak_megabytes(client):
    def peak(pid):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    return max(map(peak, client.run(os.getpid).values()))


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from Linux")
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # distributed's own sockets
def test_a_billion_rows(race, quick, tmp_path):
    n_rows = 2 * 10**7 if quick else 10**9
    cluster = two_worker_cluster(tmp_path)
    with cluster, Client(cluster) as client:
        fit(max(n_rows // 10, 10 * PARTITION_ROWS))
        smaller_peak = worker_peak_megabytes(client)
        work = f"Dask, {n_rows:,} generated rows x {len(PLANTED) - 1}, on two workers"
        moments, model = race(
            work,
            {"bayeslin": lambda: fit(n_rows)},
            error=lambda answer: np.abs(answer[1].coef_ - PLANTED[1:]).max(),
            tol=14 / np.sqrt(n_rows),  # four standard errors
            once=True,
        )["bayeslin"]
        peak = worker_peak_megabytes(client)
    # At this level, all four intervals hold in more than 99% of data sets.
    summary = model.summary(level=0.999)
    race.note(
        megabytes=peak,
        megabytes_on_fewer_rows=smaller_peak,
        bytes_a_partition=len(pickle.dumps(moments, protocol=5)),
        worst_error_in_stderrs=float(np.max(np.abs(summary.coef - PLANTED) / summary.stderr)),
    )
    assert np.all((summary.lower < PLANTED) & (summary.upper > PLANTED))
    assert summary.stderr.max() < 4 / np.sqrt(n_rows)
    assert peak < 1.3 * smaller_peak
