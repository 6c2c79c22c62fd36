"""Refusing a file that has the same rows as an earlier one, in any order and any format."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from bayeslin._columns.digests import digest_of
from bayeslin._io.folders import File
from bayeslin._io.row_blocks import RowBlock, RowBlocks

_SHORT_ROWS = 4096  # a longer file is first compared by only two columns, which is nearly free


class Copies:
    """The files that have been read.

    They are first compared by their lengths, and by the sums of their columns' bits. Those that
    agree are read again, for a checksum of their rows.
    """

    def __init__(self, read: Callable[[File], RowBlocks]) -> None:
        self._read = read
        self._files: dict[object, list[File]] = defaultdict(list)
        self._digests: dict[tuple[str, int], int] = {}

    def refusing(self, file: File, blocks: Iterable[RowBlock]) -> RowBlocks:
        """Pass on a file's blocks, and raise at their end if the file is a copy."""
        sums, n_rows = dict[str, int](), 0
        for block in blocks:
            n_rows += block.n_rows
            numbers = block.numbers()
            names = sorted(numbers)
            if n_rows > _SHORT_ROWS:
                names = names[:1] + names[-1:]
                sums = {name: sums.get(name, 0) for name in names}
            for name in set(names):
                bits = numbers[name].astype(np.float64, copy=False).view(np.uint64)
                sums[name] = (sums.get(name, 0) + int(bits.sum())) % 2**64
            yield block
        alike = self._files[n_rows, frozenset(sums.items()), frozenset(file.keys.items())]
        for other in alike if n_rows else ():
            are_files = os.path.isfile(other.path) and os.path.isfile(file.path)
            if not are_files or self._digest(other) == self._digest(file):
                raise ValueError(
                    f"{other.path} and {file.path} have the same rows, which would count twice. "
                    "Remove the copy, or name the files to read"
                )
        alike.append(file)

    def _digest(self, file: File) -> int:
        if (key := (file.path, file.stat.st_mtime_ns)) not in self._digests:
            blocks = map(RowBlock.readable, self._read(file._replace(stat=os.stat(file.path))))
            self._digests[key] = sum(map(digest_of, filter(None, blocks))) % 2**64
        return self._digests[key]
