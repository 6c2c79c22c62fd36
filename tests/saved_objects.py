"""The objects that the tests of saved files share, and a way to take a file apart."""

import json
import runpy
from pathlib import Path

import numpy as np

WRITER = Path(__file__).resolve().parents[1] / "tools" / "write_saved_fixtures.py"
_writer = runpy.run_path(str(WRITER))
SAVED, rows, objects = _writer["SAVED"], _writer["rows"], _writer["objects"]
results, carried_on, MAKERS = _writer["results"], _writer["carried_on"], _writer["makers"]()


def taken_apart(path):
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    return json.loads(arrays.pop("manifest").tobytes()), arrays


def put_together(path, manifest, arrays, savez=np.savez):
    text = manifest if isinstance(manifest, str) else json.dumps(manifest)
    with open(path, "wb") as file:
        savez(file, manifest=np.frombuffer(text.encode(), dtype=np.uint8), **arrays)
