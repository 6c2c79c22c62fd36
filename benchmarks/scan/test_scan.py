"""A scan beside pyarrow merely streaming the same file, and the memory that a scan takes."""

import sys

import numpy as np
import pyarrow as pa
import pytest
from contestants import Local
from helpers import run_python
from pyarrow import csv, parquet

import bayeslin as bl

PART_ROWS = 100_000


def part(n_categoricals):
    """Twenty features, and a target that is an exact function of them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20 - n_categoricals, PART_ROWS)).round(4)
    columns = {f"x{j}": x for j, x in enumerate(X)}
    y = X.sum(axis=0)
    for j in range(n_categoricals):
        codes = rng.integers(0, 10, PART_ROWS)
        columns[f"c{j}"] = pa.array([f"level {code}" for code in range(10)]).take(codes)
        y += codes
    return pa.table(columns | {"y": y.round(4)})


def write(path, table, n_rows):
    """Copies of `table`. Parquet gets row groups of a million rows, as pyarrow writes them."""
    if path.suffix == ".csv":
        writer = csv.CSVWriter(path, table.schema)
    else:
        text = [name for name in table.column_names if name.startswith("c")]
        writer = parquet.ParquetWriter(path, table.schema, use_dictionary=text)
    with writer:
        for first in range(0, n_rows, 10 * PART_ROWS):
            copies = min(n_rows - first, 10 * PART_ROWS) // PART_ROWS
            writer.write_table(pa.concat_tables([table] * copies))
    return path


def stream(path):
    if path.suffix == ".csv":
        return sum(len(batch) for batch in csv.open_csv(path))
    return sum(len(batch) for batch in parquet.ParquetFile(path, pre_buffer=False).iter_batches())


def coef_error(moments):
    model = bl.LeastSquares().fit_moments(moments)
    planted = [1 if name[0] == "x" else int(name[-1]) for name in model.coef_names_]
    return np.abs(model.coef_ - planted).max()


@pytest.fixture(
    scope="module",
    params=[("parquet", 0), ("parquet", 4), ("csv", 0), ("csv", 4)],
    ids="{0[0]}-{0[1]}".format,
)
def file(request, quick, tmp_path_factory):
    form, n_categoricals = request.param
    n_rows = 200_000 if quick else 500_000 if form == "csv" else 2_000_000
    path = write(tmp_path_factory.mktemp("scan") / f"data.{form}", part(n_categoricals), n_rows)
    kinds = f"{n_categoricals} of them text" if n_categoricals else "all numbers"
    yield path, n_rows, f"Scan {'CSV' if form == 'csv' else 'Parquet'}, {n_rows:,} x 20, {kinds}"
    path.unlink()


def test_scan(race, file):
    path, n_rows, work = file
    reading = Local(lambda: stream(path), error=lambda count: abs(count - n_rows))
    answers = race(
        work,
        {"bayeslin": lambda: bl.scan(path, "y"), "pyarrow, reading only": reading},
        error=coef_error,
        targets={"pyarrow, reading only": 1 / 1.3},
    )
    assert answers["bayeslin"].n_rows == n_rows


def scan_in_new_process(path):
    """The rows that it counted, and its peak megabytes, with its imports."""
    code = f"""
        print(bl.scan({str(path)!r}, "y").n_rows)
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    n_rows, kilobytes = map(int, run_python(code).split())
    return n_rows, kilobytes / 1024


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from Linux")
@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_memory(race, quick, tmp_path, form):
    n_rows, path = 2_000_000 if quick else 8_000_000, tmp_path / f"data.{form}"
    n_few = 800_000  # a tenth of the full size, and enough blocks to fill every buffer
    counted, small = scan_in_new_process(write(path, part(0), n_few))
    assert counted == n_few
    write(path, part(0), n_rows)
    work = f"Scan {'CSV' if form == 'csv' else 'Parquet'} in a new process, {n_rows:,} x 20"
    _, large = race(
        work,
        {"bayeslin": lambda: scan_in_new_process(path)},
        error=lambda answer: abs(answer[0] - n_rows),
        once=True,
    )["bayeslin"]
    path.unlink()
    race.note(megabytes=large, megabytes_for_800_000_rows=small)
    assert large < 500
    assert large < 1.3 * small
