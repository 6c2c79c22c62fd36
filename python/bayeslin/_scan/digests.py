"""A checksum of the rows of a pass, by which a later pass knows that it found the same ones."""

import zlib
from collections.abc import Mapping

import numpy as np

from bayeslin._columns.schema import CATEGORY
from bayeslin._columns.values import Values

_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


class Digest:
    """The sum of a hash of each row, so that neither their order nor the blocks matter."""

    def __init__(self) -> None:
        self.value = 0

    def add(self, value: int) -> None:
        self.value = (self.value + value) % 2**64

    def __call__(self, columns: Mapping[str, Values]) -> None:
        rows = np.zeros(len(next(iter(columns.values())).array), dtype=np.uint64)
        for name in sorted(columns):
            values = columns[name]
            if values.kind == CATEGORY:
                rows += np.array([*map(_hash, values.levels), 0], dtype=np.uint64)[values.array]
            else:
                rows += values.array.astype(np.float64, copy=False).view(np.uint64)
            # A product carries only upwards, and a float's sign is on top.
            rows ^= rows >> np.uint64(32)
            rows *= _ODD
        self.add(int(rows.sum()))


def _hash(level: str) -> int:
    """Python's own differs from one process to the next."""
    return zlib.crc32(level.encode("utf-8", "surrogatepass"), 1)
