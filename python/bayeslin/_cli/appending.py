"""Writing CSV a block at a time, after whatever an earlier run left in the output."""

import io
import mmap
import os
import stat
from typing import Any

from bayeslin._cli.outputs import write_tables


class Appender:
    """Writes each table in one piece. A file that has the same header gets no second one.

    If the run `resumes`, half a line that a kill left at the end of such a file is removed. No
    checkpoint covers that row, so it is written again if its input is read again.
    """

    def __init__(self, sink: Any, *, resumes: bool) -> None:
        self._sink, self._resumes = sink, resumes
        self._header_size: int | None = None

    def write(self, table: Any) -> None:
        start = b""
        if self._header_size is None:
            header = _as_csv(table.slice(0, 0))
            self._header_size, start = len(header), self._start(header)
        self._sink.write(start + _as_csv(table)[self._header_size :])
        self._sink.flush()

    def _start(self, header: bytes) -> bytes:
        """Return what must come before the first row."""
        try:
            status = os.fstat(descriptor := self._sink.fileno())
        except io.UnsupportedOperation:
            return header
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            return header
        try:  # a shell opens the output only for writing
            with (
                open(f"/dev/fd/{descriptor}", "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                has_header, end = header.startswith(data[: len(header)]), data.rfind(b"\n") + 1
        except OSError:
            return b"\n" + header
        if end < status.st_size and has_header and (self._resumes or not end):
            os.ftruncate(descriptor, end)
            self._sink.seek(0, os.SEEK_END)
            return b"" if end else header
        return (b"\n" if end < status.st_size else b"") + (b"" if has_header else header)


def _as_csv(table: Any) -> bytes:
    write_tables([table], text := io.BytesIO(), as_parquet=False)
    return text.getvalue()
