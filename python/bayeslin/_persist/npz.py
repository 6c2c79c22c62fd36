"""Named numeric arrays in an .npz file. Reading never allocates more than the file holds."""

import math
import os
import re
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_MAGIC = b"\x93NUMPY\x01\x00"
# numpy's own parser evaluates the header as Python, and takes any dtype.
_HEADER = re.compile(
    r"\{'descr': '(\|[biu]1|[<>][iuf][248])', 'fortran_order': (True|False), "
    r"'shape': \(([\d, ]*)\), \} *\n"
)
_PIECE = 1 << 22


def can_hold(dtype: "np.dtype[Any]") -> bool:
    """Floats wider than 64 bits are left out, because their layout depends on the platform."""
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def write_arrays(path: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            # A bare ZipInfo has a fixed date, so equal objects give equal files.
            entry = zipfile.ZipInfo(f"{name}.npy")
            with archive.open(entry, "w", force_zip64=array.nbytes > 1 << 30) as member:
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
            dtype, shape, is_fortran = _read_header(member, name)
            size = math.prod(shape) * dtype.itemsize
            if size != entry.file_size - member.tell() or max(shape, default=0) > self._size:
                raise ValueError(
                    f"the array {name!r} claims a shape, {shape}, that it does not fill"
                )
            raw = np.empty(size, dtype=np.uint8)
            # Reading to the end also makes zipfile test the checksum.
            for start in range(0, size, _PIECE):
                piece = member.read(_PIECE)
                if len(piece) != min(_PIECE, size - start):
                    raise ValueError(f"the array {name!r} is cut short")
                raw[start : start + _PIECE] = np.frombuffer(piece, dtype=np.uint8)
        array = raw.view(dtype).reshape(shape, order="F" if is_fortran else "C")
        return array.astype(dtype.newbyteorder("="), copy=False)


def _read_header(member: IO[bytes], name: str) -> "tuple[np.dtype[Any], tuple[int, ...], bool]":
    magic, length = member.read(len(_MAGIC)), int.from_bytes(member.read(2), "little")
    header = _HEADER.fullmatch(member.read(length).decode("latin-1"))
    if magic != _MAGIC or not header:
        raise ValueError(f"{name!r} is not an array of numbers")
    shape = tuple(int(size) for size in header[3].replace(",", " ").split())
    return np.dtype(header[1]), shape, header[2] == "True"
