"""Named numeric arrays in an .npz file. Reading never allocates more than the file holds."""

import math
import os
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_ZIP64_BYTES = 2**30  # safely below the 2 GiB that zipfile allows a plain member


def can_hold(dtype: "np.dtype[Any]") -> bool:
    """Floats wider than 64 bits are left out, because their layout depends on the platform."""
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def write_arrays(path: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            # A bare ZipInfo has a fixed date, so equal objects give equal files.
            entry = zipfile.ZipInfo(f"{name}.npy")
            with archive.open(entry, "w", force_zip64=array.nbytes > _ZIP64_BYTES) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


class Reader:
    """The arrays of an open file. Each can be taken once, so none can be multiplied."""

    def __init__(self, file: IO[bytes]) -> None:
        self._size = file.seek(0, os.SEEK_END)
        self._archive = zipfile.ZipFile(file)
        entries = self._archive.infolist()
        self._entries = {entry.filename.removesuffix(".npy"): entry for entry in entries}
        self._unclaimed_bytes = self._size

    @property
    def untaken(self) -> list[str]:
        return list(self._entries)

    def take(self, name: str) -> NDArray[Any]:
        if name not in self._entries:
            raise ValueError(f"the array {name!r} is missing")
        entry = self._entries.pop(name)
        if entry.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"the array {name!r} is compressed, and save never compresses")
        self._unclaimed_bytes -= entry.file_size
        if self._unclaimed_bytes < 0 or not 0 <= entry.header_offset < self._size:
            raise ValueError(f"the array {name!r} claims more bytes than the file holds")
        with self._archive.open(entry) as member:
            if np.lib.format.read_magic(member) != (1, 0):
                raise ValueError(f"the array {name!r} is not in version 1.0 of the .npy format")
            shape, is_f, dtype = np.lib.format.read_array_header_1_0(member)
            if not can_hold(dtype):
                raise ValueError(f"{name!r} is not an array of numbers")
            is_filled = math.prod(shape) * dtype.itemsize == entry.file_size - member.tell()
            if not is_filled or not all(0 <= length <= self._size for length in shape):
                raise ValueError(
                    f"the array {name!r} claims a shape, {shape}, that it does not fill"
                )
            # Reading to the end also makes zipfile test the checksum.
            array = np.ndarray(shape, dtype, bytearray(member.read()), order="F" if is_f else "C")
        return array.astype(dtype.newbyteorder("="), copy=False)
