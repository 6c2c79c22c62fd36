"""Running R, for the tests that have it."""

import json
import subprocess

import numpy as np
from install_peers import RSCRIPT


def in_r(folder, tables, calls):
    """Return the numbers that each call gives, with its table as `d`."""
    lines = []
    for number, (rows, call) in enumerate(zip(tables, calls, strict=True)):
        rows.to_csv(folder / f"{number}.csv", index=False)
        lines += [
            f'd <- read.csv("{number}.csv")',
            f"found[[{number + 1}]] <- I(c(local({{{call}}})))",
        ]
    ending = 'cat(jsonlite::toJSON(lapply(found, unname), digits = NA), file = "found.json")'
    (folder / "fit.R").write_text("\n".join(["found <- list()", *lines, ending]))
    done = subprocess.run([RSCRIPT, "fit.R"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [np.array(each, dtype=float) for each in json.loads((folder / "found.json").read_text())]
