"""A stream's checkpoint: the model, and how far it has read each file. One write holds both."""

import os
import time
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import bayeslin as bl
from bayeslin._columns.schema import CATEGORY
from bayeslin._io.row_blocks import RowBlock
from bayeslin._persist.state import State, require_intact

Model = bl.OnlineRegression | bl.OnlinePerGroup


class Checkpoint:
    """With no path, it only counts the rows."""

    def __init__(self, model: Model, path: str | None, roles: State, seconds: float) -> None:
        self._model, self._path, self._seconds = model, path, seconds
        saved = model._progress or {"roles": roles, "rows": 0, "files": []}
        self.roles, self.rows = saved["roles"], saved["rows"]
        # By path: its rows so far, the checksum of the first, and that of them all.
        self._files: dict[str, list[int]] = {path: numbers for path, *numbers in saved["files"]}
        self._reading: tuple[str, list[int]] | None = None
        self._saved_at, self._saved_rows = time.monotonic(), self.rows
        self._is_settled = True  # the model and these counts agree
        self._must_stop = False

    def new_rows(self, path: str, blocks: Iterable[RowBlock]) -> Iterator[RowBlock]:
        """The blocks of a file, without the rows that have been learned."""
        name = os.path.realpath(path)
        learned, first, checksum = self._files.get(name, (0, 0, 0))
        done = total = 0
        for block in blocks:
            cells = _cells(block)
            if not done and first != zlib.crc32(cells[0]):  # another file has taken that name
                learned, first = 0, zlib.crc32(cells[0])
            old = min(max(learned - done, 0), block.n_rows)
            if old and done + old == learned and zlib.crc32(cells[:old], total) != checksum:
                raise _changed(path, learned)
            done, total = done + block.n_rows, zlib.crc32(cells, total)
            if old < block.n_rows:
                self._reading = name, [done, first, total]
                yield _from_row(block, old)
                self._reading = None
        if 0 < done < learned:
            raise _changed(path, learned)

    def stop(self, *_: object) -> None:
        """A first signal stops between two blocks, where there is a state to save."""
        if self._is_settled or self._must_stop:
            raise KeyboardInterrupt
        self._must_stop = True

    def begin(self) -> None:
        """The model is about to take a block."""
        self._is_settled = False

    def finish(self, n_rows: int) -> None:
        """It has taken these rows, which may be none, and their forecasts are written."""
        self.rows += n_rows
        if self._reading and n_rows:
            self._files[self._reading[0]] = self._reading[1]
        self._is_settled = True
        if self._must_stop:
            raise KeyboardInterrupt
        if time.monotonic() - self._saved_at >= self._seconds:
            self.save()

    def save(self) -> None:
        if self._path and self._is_settled and self.rows > self._saved_rows:
            files = [[path, *numbers] for path, numbers in self._files.items()]
            self._model._progress = {"roles": self.roles, "rows": self.rows, "files": files}
            bl.save(self._model, self._path)
            self._saved_at, self._saved_rows = time.monotonic(), self.rows


def load_checkpoint(path: str) -> Model:
    model = bl.load(path)
    if not isinstance(model, Model):
        raise ValueError(f"{path} holds {type(model).__name__}, which is not a stream")
    progress: Any = model._progress
    if progress is not None:
        kinds = {"roles": dict, "rows": int, "files": list}
        is_whole = (
            isinstance(progress, dict)
            and {key: type(own) for key, own in progress.items()} == kinds
        )
        require_intact(is_whole, "the checkpoint's progress")
        for file in progress["files"]:
            require_intact(list(map(type, file)) == [str, int, int, int], "the checkpoint's files")
    return model


def _changed(path: str, learned: int) -> ValueError:
    return ValueError(
        f"the checkpoint has learned {learned:,} rows of {path}, and they have changed since. Only "
        "add rows at its end, or give the new rows another name, or start a new checkpoint"
    )


def _cells(block: RowBlock) -> Any:
    """A number for each cell, row by row, which is the same however the file is cut into blocks."""
    cells = np.empty((block.n_rows, len(block.names)))
    for j, name in enumerate(sorted(block.names)):
        values = block.column(name)
        if values.kind == CATEGORY:
            codes = [zlib.crc32(level.encode(errors="replace")) for level in values.levels]
            cells[:, j] = np.array([*codes, np.nan])[values.array]
        else:
            cells[:, j] = values.array
    return np.nan_to_num(cells, nan=-np.pi, copy=False)


def _from_row(block: RowBlock, first: int) -> RowBlock:
    if not first:
        return block
    cell = block.cell
    return block._replace(
        n_rows=block.n_rows - first,
        column=lambda name: block.column(name).take(slice(first, None)),
        where=block.where._replace(row=lambda row: block.where.row(first + row)),
        verbatim={name: column.slice(first) for name, column in block.verbatim.items()},
        cell=cell and (lambda row, name: cell(first + row, name)),
    )
