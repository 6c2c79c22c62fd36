"""Making sure that no file is read twice, by another path or as a copy."""

import hashlib
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from bayeslin._io.decoding import open_text
from bayeslin._io.folders import BACKUP, File
from bayeslin._io.request import Request

_SUFFIXES = re.compile(
    r"(?i)(\.(csv|tsv|txt|parquet|pq|feather|arrows?|gz|bz2|xz|zst|lz4|zip|snappy))+$"
)
_COPY = re.compile(r"(?i)^copy of |[-_. ]+(copy|backup|bak|old|orig)( \d+)?$| \([^(]*\bcopy\b.*\)$")
_NUMBERED = re.compile(r" ?\(\d+\)$|\.[ct]sv\.\d+$")  # as downloads are, equal or not
_COMPARED_BYTES = 2**16


class DistinctFiles:
    """The files of one pass. If they `arrive` one by one, a path may be reused for other rows."""

    def __init__(self, request: Request, *, arrive: bool) -> None:
        self._request, self._arrive = request, arrive
        self._keys_of: dict[object, list[dict[str, str]]] = defaultdict(list)
        self._namesakes: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._starts: dict[str, bytes] = {}  # so that many namesakes are each opened once

    def new(self, files: Sequence[File]) -> list[File]:
        """Those not met before, in order. An original is preferred to a link or a copy."""

        def rank(j: int) -> tuple[int, bool, int]:
            path = os.path.abspath(files[j].path)
            return -len(files[j].keys), os.path.realpath(path) != path, len(Path(path).name)

        ranked = sorted(range(len(files)), key=rank)
        kept = [j for j in ranked if not (self._was_met(files[j]) or self._is_copy(files[j]))]
        return [files[j] for j in sorted(kept)]

    def _was_met(self, file: File) -> bool:
        stat, start = file.stat, 0
        if self._arrive and os.path.isfile(file.path):  # a file's time is too coarse to tell
            with open(file.path, "rb") as stream:
                start = zlib.crc32(stream.read(_COMPARED_BYTES))
        place = stat.st_dev, stat.st_ino or os.path.realpath(file.path)
        met = self._keys_of[place, stat.st_size, stat.st_mtime_ns, start]
        # Stores that keep equal files once link them into several partitions, as different rows.
        if any(keys == file.keys or keys.keys() != file.keys.keys() for keys in met):
            return True
        met.append(file.keys)
        return False

    def _is_copy(self, file: File) -> bool:
        folder, name = os.path.split(os.path.abspath(file.path))
        stem = _NUMBERED.sub("", _COPY.sub("", _stem(name)))
        if not file.size:
            return False
        namesakes = self._namesakes[folder, stem]
        others = [other for other in namesakes if other != file.path]
        self._starts.pop(file.path, None)
        alike = (other for other in others if self._start(other) == self._start(file.path))
        if any(_digest(other) == _digest(file.path) for other in alike):
            return True
        others = [] if _NUMBERED.search(_stem(name)) else others
        others = [other for other in others if not _NUMBERED.search(_stem(other))]
        if others and BACKUP.search(name):
            self._request.warn_once(
                "backup", f"{file.path} was not read: it is a backup of {others[0]}"
            )
            return True
        if others:
            self._request.warn_once(
                "copy",
                f"{others[0]} and {file.path} were both read. If one is a copy of the other, its "
                "rows count twice: name the files to read",
            )
        namesakes.append(file.path)
        return False

    def _start(self, path: str) -> bytes:
        if path not in self._starts:
            self._starts[path] = _digest(path, n_reads=1)
        return self._starts[path]


def _stem(name: str) -> str:
    return _SUFFIXES.sub("", BACKUP.sub("", name))


def _digest(path: str, n_reads: int | None = None) -> bytes:
    """Of the content, once decompressed."""
    digest = hashlib.sha256()
    try:
        with open(path, "rb") as raw, open_text(raw, path, "latin-1") as read:
            for data in islice(iter(lambda: read(_COMPARED_BYTES), b""), n_reads):
                digest.update(data)
    except (OSError, ValueError):
        return os.fsencode(path)  # like no other, so it is read, and its fault is reported
    return digest.digest()
