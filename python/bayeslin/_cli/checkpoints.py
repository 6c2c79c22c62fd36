"""A stream's checkpoint: the model, and which rows it has learned. One write holds both."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import bayeslin as bl
from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._cli.logs import Log, Logs
from bayeslin._io.row_blocks import RowBlock
from bayeslin._persist.state import State, require_intact

Model = bl.OnlineRegression | bl.OnlinePerGroup

# Windows has no SIGHUP.
_STOPS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def load_checkpoint(path: str) -> tuple[Model, State | None]:
    """Return the stream, and its progress unless it was saved from Python."""
    model = bl.load(path)
    if not isinstance(model, Model):
        raise ValueError(f"{path} holds {type(model).__name__}, which is not a stream")
    if (progress := model._progress) is not None:
        types = isinstance(progress, dict) and {key: type(item) for key, item in progress.items()}
        require_intact(types == {"roles": dict, "rows": int, "files": list}, "the checkpoint")
    return model, progress


class Checkpoint:
    """Saves the model at most every so many `seconds`. With no path, it only counts the rows."""

    def __init__(self, model: Model, progress: State, path: str | None, seconds: float) -> None:
        self._model, self._path, self._seconds = model, path, seconds
        self._roles, self._logs = progress["roles"], Logs(progress["files"])
        self.rows: int = progress["rows"]
        self._saved_at, self._saved_rows = time.monotonic(), self.rows
        self._lock = threading.Lock()  # held while the model changes, and while it is saved
        self._timer: threading.Timer | None = None
        self._latest: tuple[int, Log] | None = None  # what to record of the block in hand
        self._is_consistent = True  # the model has learned just the rows that are recorded
        self._must_stop = False

    def new_rows(
        self, read: Callable[[], Iterable[RowBlock]], name: str, *, is_file: bool
    ) -> Iterator[RowBlock]:
        """Yield the blocks of one source, without the rows that have been learned."""
        if not self._path:
            yield from read()
            return
        path = os.path.realpath(name) if is_file else ""
        for block, place, log in self._logs.new_rows(read, path, name):
            self._latest = place, log
            yield block

    def learn(
        self, n_rows: int, run: Callable[[], bl.Trace], write: Callable[[bl.Trace], None]
    ) -> None:
        """Run the model over the latest block, and count the block once its forecasts are written.

        If that fails halfway, the model may be ahead of the output, and so it is not saved.
        """
        with self._lock:
            self._is_consistent = False
            try:
                trace = run()
            except (ValueError, TypeError):
                self._is_consistent = True  # a stream that refuses rows has not changed
                raise
            write(trace)
            self.rows += n_rows
            if self._latest:
                self._logs.record(*self._latest)
            self._is_consistent = True
        if self._must_stop:
            raise KeyboardInterrupt
        wait = self._saved_at + self._seconds - time.monotonic()
        if wait <= 0:
            self._save()
        elif self._path and not self._timer:  # a pipe may now fall idle
            self._timer = threading.Timer(min(wait, threading.TIMEOUT_MAX), self._save_when_due)
            self._timer.daemon = True
            self._timer.start()

    @contextmanager
    def saving_at_the_end(self) -> Iterator[None]:
        """Save when the body ends, also by an error or a signal."""
        taken = [each for each in _STOPS if signal.getsignal(each) != signal.SIG_IGN]
        handlers = [signal.signal(each, self._stop) for each in taken]
        try:
            yield
        finally:
            for each, handler in zip(taken, handlers, strict=True):
                signal.signal(each, handler)
            self._save()

    def _stop(self, *_: object) -> None:
        """A first signal waits for the end of the block, when there is a state to save."""
        if self._is_consistent or self._must_stop:
            raise KeyboardInterrupt
        self._must_stop = True

    def _save_when_due(self) -> None:
        try:
            self._save()
        except OSError as error:  # the next save on the main thread will raise it
            warn(f"the checkpoint could not be written: {error}", BayeslinWarning)

    def _save(self) -> None:
        with self._lock:
            timer, self._timer = self._timer, None
            if timer:
                timer.cancel()
            if self._path and self._is_consistent and self.rows > self._saved_rows:
                files = self._logs.state()
                self._model._progress = {"roles": self._roles, "rows": self.rows, "files": files}
                bl.save(self._model, self._path)
                self._saved_at, self._saved_rows = time.monotonic(), self.rows
