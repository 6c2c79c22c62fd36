"""Writing a file whole, or not at all."""

import errno
import os
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# What `kill`, a scheduler and a closed terminal send. Windows has no SIGHUP.
_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def atomic_path(path: "str | os.PathLike[str]", *, private: bool = False) -> Iterator[str]:
    """Yield the path of an empty file, which replaces `path` if the block ends without an error.

    A symbolic link is followed. An existing file keeps its permissions, and a new one gets those
    of the umask, but a `private` file is for its owner alone from the moment that it is created.
    The temporary name does not end as `path` does, so it says nothing of the format.
    """
    given = os.fsdecode(path)
    target = os.path.realpath(given)
    with _temporary_for(given, private=private) as (temporary, mode):
        yield temporary
        _sync(temporary, os.O_RDWR)
        if mode is not None:
            os.chmod(temporary, mode & stat.S_IRWXU if private else mode)
        os.replace(temporary, target)
    with suppress(OSError):  # Windows, and some network file systems, cannot sync a folder
        _sync(os.path.dirname(target), os.O_RDONLY)


def require_writable(path: str) -> None:
    """Raise now what `atomic_path` would raise after some long work."""
    with _temporary_for(path):
        pass


@contextmanager
def naming_errors(name: str, alias: str | None = None) -> Iterator[None]:
    """Put `name` in any OSError that names no file, or that names `alias`."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, alias):
            raise
        raise OSError(error.errno, error.strerror, name) from None


@contextmanager
def _temporary_for(path: str, *, private: bool = False) -> Iterator[tuple[str, int | None]]:
    """Yield a new file beside `path`, which ends with the block, and the permissions to keep."""
    mode, folder = _mode_to_keep(path), os.path.dirname(os.path.realpath(path))
    # Hidden, so that a scan of the folder passes over it; and short, whatever the target's length.
    temporary = os.path.join(folder, f".bayeslin-{os.urandom(8).hex()}.tmp")
    with naming_errors(path, temporary), _removed_at_the_end(temporary):
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        os.close(os.open(temporary, flags, 0o666 if mode is None and not private else 0o600))
        yield temporary, mode


@contextmanager
def _removed_at_the_end(path: str) -> Iterator[None]:
    """Remove the file when the block ends, or when a signal with no handler stops the process."""

    def remove() -> None:
        with suppress(OSError):
            os.unlink(path)

    def stop(number: int, _: object) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # a container's first process survives that

    is_main = threading.current_thread() is threading.main_thread()
    taken = [each for each in _STOP_SIGNALS if is_main and signal.getsignal(each) == signal.SIG_DFL]
    try:
        for each in taken:
            signal.signal(each, stop)
        yield
    finally:
        remove()
        for each in taken:
            signal.signal(each, signal.SIG_DFL)


def _mode_to_keep(path: str) -> int | None:
    """Return the permissions of any file at `path`, or raise if it must not be replaced."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        if not os.path.basename(path):
            raise
        return None
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not stat.S_ISREG(mode):
        raise ValueError(f"cannot write to {path!r}: it is a device or a pipe, not a file")
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    return stat.S_IMODE(mode)


def _sync(path: str, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
