"""Timing peers that live in environments of their own. tools/install_peers.py makes those."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).resolve().parents[1] / ".venv-peers"


class Peer:
    """Calling it runs the job once. `answer()` ends the worker, and returns its last result."""

    def __init__(self, package, job, folder, **data):
        python, note = FOLDER / package / "bin" / "python", FOLDER / f"{package}.skipped"
        if note.exists() or not python.exists():
            pytest.skip(f"{package}: {note.read_text() if note.exists() else 'not installed'}")
        np.savez(folder / "job.npz", **data)
        self._folder = folder
        with open(folder / "errors.txt", "w") as errors:
            self._worker = subprocess.Popen(
                [python, Path(__file__).with_name("peer_worker.py"), job, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        if not self._worker.stdout.readline():
            self._worker.communicate()
            last_words = (folder / "errors.txt").read_text().strip().splitlines()[-1:]
            pytest.skip(f"{package} does not run: {' '.join(last_words)}")

    def __call__(self):
        print(file=self._worker.stdin, flush=True)
        assert self._worker.stdout.readline() == "done\n"
        return self

    def answer(self):
        self._worker.communicate()
        (self._folder / "job.npz").unlink()
        return np.load(self._folder / "answer.npy")
