"""Grouping cells that differ only in their digits, so that each group is analysed once."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_LEADING_ZERO = re.compile(r"0(?<![\d.,]0)")  # it tells 0.125 from 1.125, and 07 from 17
_DIGITS_AS_NINES = bytes.maketrans(b"012345678", b"9" * 9)


def by_shape(cells: Sequence[str]) -> tuple[list[str], NDArray[np.intp]]:
    """Return one cell of each shape, and the number of each cell's shape. No cell has a NUL."""
    if len(cells) <= 1:
        return list(cells), np.zeros(len(cells), dtype=np.intp)
    joined = _LEADING_ZERO.sub("\1", "\0".join(cells)).encode(errors="surrogatepass")
    shapes = joined.translate(_DIGITS_AS_NINES).split(b"\0")
    examples = dict(zip(shapes, cells, strict=True))
    numbers = {shape: j for j, shape in enumerate(examples)}
    return list(examples.values()), np.fromiter(map(numbers.__getitem__, shapes), np.intp)
