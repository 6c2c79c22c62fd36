"""A checksum of rows, by which a later pass knows that it found the same ones."""

import zlib
from collections.abc import Mapping

import numpy as np

from bayeslin._columns.schema import CATEGORY
from bayeslin._columns.values import Values

_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


def digest_of(columns: Mapping[str, Values]) -> int:
    """Return the sum of a hash of each row, modulo 2**64, which their order does not change."""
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
    return int(rows.sum())


def _hash(level: str) -> int:
    """Python's hash differs from one process to the next."""
    return zlib.crc32(level.encode("utf-8", "surrogatepass"), 1)
