"""Writing a file whole, or not at all."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def atomic_path(path: "str | os.PathLike[str]") -> Iterator[str]:
    """Yield the path of an empty file, which replaces `path` if the block ends without an error.

    A symbolic link is followed. An existing file keeps its permissions, and a new one gets those
    of the umask. The temporary name does not end as `path` does, so it says nothing of the format.
    """
    given = os.fsdecode(path)
    target = os.path.realpath(given)
    mode = _mode_to_keep(given)
    # Hidden, so that a scan of the folder passes over it; and short, whatever the target's length.
    temporary = os.path.join(os.path.dirname(target), f".bayeslin-{os.urandom(8).hex()}.tmp")
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        os.close(os.open(temporary, flags, 0o666 if mode is None else 0o600))
    except OSError as error:
        raise OSError(error.errno, error.strerror, given) from None
    try:
        yield temporary
        _sync(temporary, os.O_RDWR)
        if mode is not None:
            os.chmod(temporary, mode)
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    with suppress(OSError):  # Windows, and some network file systems, cannot sync a folder
        _sync(os.path.dirname(target), os.O_RDONLY)


def _mode_to_keep(path: str) -> int | None:
    """The permissions of the file at `path`, if there is one. Refuses what must not be replaced."""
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
