"""Who can enter a race: a function in this process, or a peer in an environment of its own."""

import json
import select
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from install_peers import FOLDER, RSCRIPT
from turns import take_turn

PATIENCE = 120  # seconds that a peer may take over one reply
SLOW_CALL = 5  # seconds; a peer this slow is not asked for more accuracy


class Absent(Exception):
    """A peer has no time to report, for the reason given."""


class Local:
    """A function. `answer` turns its result into what is checked, outside the timing.

    `error` and `per` replace those of the race, for a contestant whose work differs.
    """

    def __init__(self, run, *, answer=lambda result: result, error=None, per=None):
        self._run, self._answer_of = run, answer
        self.error, self.per, self.notes = error, per, {}

    @contextmanager
    def entered(self, error, tol):
        yield

    def turn(self, seconds):
        times, self._result = take_turn(self._run, seconds)
        return times

    def answer(self):
        return self._answer_of(self._result)


class Peer:
    """A job of peer_worker.py, timed inside the environment that install_peers.py gave `package`.

    Of `tolerances`, loosest first, the job gets the first at which it is as accurate as we must be.
    """

    def __init__(self, package, job, *, error=None, per=None, tolerances=(), **data):
        self._package, self._job, self._data, self._tolerances = package, job, data, tolerances
        self.error, self.per, self.notes = error, per, {}

    @contextmanager
    def entered(self, error, tol):
        program, script, note = self._setting()
        if note.exists() or not program.exists():
            raise Absent(note.read_text() if note.exists() else "not installed")
        command = [program, Path(__file__).with_name(script), self._package, self._job]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            tempfile.TemporaryDirectory() as folder,
            subprocess.Popen([*command, folder], **pipes) as self._worker,
        ):
            try:
                self._folder = Path(folder)
                self.version = self._load()
                self._prepare(error, tol)
                yield
            finally:
                self._worker.kill()

    def turn(self, seconds):
        return self._ask("turn", seconds=seconds)

    def answer(self):
        self._ask("save")
        return np.load(self._folder / "answer.npy")

    def _setting(self):
        """The interpreter, its script, and where a note would say why there is none."""
        name = self._package
        return FOLDER / name / "bin/python", "peer_worker.py", FOLDER / f"{name}.skipped"

    def _load(self):
        np.savez(self._folder / "job.npz", **self._data)
        version = self._ask("load")
        (self._folder / "job.npz").unlink()
        return version

    def _prepare(self, error, tol):
        if not self._tolerances:
            self._ask("prepare")
        for tolerance in self._tolerances:
            self._ask("prepare", tol=tolerance)
            self.notes["tolerance"] = tolerance
            if self.turn(0)[0] > SLOW_CALL or error(self.answer()) <= tol:
                break

    def _ask(self, request, **arguments):
        print(json.dumps([request, arguments]), file=self._worker.stdin, flush=True)
        if not select.select([self._worker.stdout], [], [], PATIENCE)[0]:
            self._worker.kill()
            raise Absent(f"stopped after {PATIENCE} s")
        reply = self._worker.stdout.readline()
        assert reply, f"{self._package} failed: its traceback is in the captured stderr"
        return json.loads(reply)


class RPeer(Peer):
    """A job of peer_worker.R. The data are numbers, and the answer is one vector of them."""

    def answer(self):
        self._ask("save")
        return np.fromfile(self._folder / "answer.bin")

    def _setting(self):
        return RSCRIPT, "peer_worker.R", FOLDER / "r.skipped"

    def _load(self):
        for name, values in self._data.items():
            np.asarray(values, dtype=np.float64).ravel("F").tofile(self._folder / f"{name}.bin")
        return self._ask("load", shapes={name: np.shape(own) for name, own in self._data.items()})
