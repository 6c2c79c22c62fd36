"""Which rows of a log a checkpoint has learned already.

A log is known by its rows, and not by its name. So it may be renamed, copied, compressed, or sent
through a pipe from its first row again, and only the rows at its end are new.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats
from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._columns.schema import CATEGORY, DATE
from bayeslin._columns.values import exact_times
from bayeslin._io.row_blocks import RowBlock
from bayeslin._persist.state import require_intact

_TELLING_ROWS = 16  # two logs that start with so many varied rows in common are the same log
_FEW_CHANGES = 3  # fewer are enough for an input that is nothing but the start of a log
_ENDING_ROWS = 8
_ODD = np.uint64(0x9E3779B97F4A7C15)  # a multiplier that spreads bits well


class Log(NamedTuple):
    """The first rows of a file or a pipe, as checksums."""

    path: str  # empty for a pipe, and once another file has taken the name
    rows: int
    checksums: dict[int, int]  # of the first 1, 2, 4, 8... rows, and of all of them
    ending: int = 0  # a hash of the last few rows, or 0 if they are not all different

    def state(self) -> list[Any]:
        middle = [checksum for count, checksum in self.checksums.items() if 1 < count < self.rows]
        ends = self.checksums[1], self.checksums[self.rows]
        return [self.path, self.rows, *ends, self.ending, *middle]

    @classmethod
    def from_state(cls, state: list[Any]) -> "Log":
        is_intact = isinstance(state, list) and len(state) >= 4 and isinstance(state[0], str)
        require_intact(is_intact and {*map(type, state[1:])} == {int}, "the checkpoint's list")
        path, rows, first, last, *rest = state
        middle = {2 << k: checksum for k, checksum in enumerate(rest[1:])}
        return cls(path, rows, {1: first, **middle, rows: last}, *rest[:1])


class _Reading:
    """The checksums of a source's rows so far."""

    def __init__(self, path: str) -> None:
        self.log = Log(path, 0, {0: 0})
        self.changes: list[int] = []  # the first few rows that differ from the row before, from 1
        self.endings = self._hashes = np.empty(0, np.uint64)

    def add(self, block: RowBlock) -> None:
        before, self._cells = self.log, _cells(block)
        self.start, self._start_checksum = before.rows, before.checksums[before.rows]
        end = self.start + block.n_rows
        checksums = {n: value for n, value in before.checksums.items() if n.bit_count() == 1}
        counts = [1 << k for k in range(self.start.bit_length(), end.bit_length())]
        checksums |= {count: self.checksum(count) for count in [*counts, end]}
        hashes = np.concatenate([self._hashes, _row_hashes(self._cells)])
        changes = np.flatnonzero(hashes[1:] != hashes[:-1]) + end - len(hashes) + 2
        self.changes += changes[changes > self.start][: _TELLING_ROWS - len(self.changes)].tolist()
        self._hashes = hashes[-_ENDING_ROWS:]
        if len(hashes) >= _ENDING_ROWS:
            self.endings = np.convolve(hashes, _powers(_ENDING_ROWS), "valid")
        is_varied = len(set(self._hashes.tolist())) == _ENDING_ROWS
        self.log = Log(before.path, end, checksums, int(self.endings[-1]) if is_varied else 0)

    def checksum(self, count: int) -> int:
        """Return the checksum of the first `count` rows, which must end in the latest block."""
        return zlib.crc32(self._cells[: count - self.start].data, self._start_checksum)

    def compare(self, log: Log) -> tuple[int, bool]:
        """Return how many first rows are known to be the log's, and whether a later one is not."""
        shared = 0
        for count, checksum in log.checksums.items():
            if count > self.log.rows:
                break
            if count > self.start and checksum != self.checksum(count):
                return shared, True
            shared = count
        return shared, False

    def has_name_of(self, log: Log) -> bool:
        return bool(log.path) and log.path == self.log.path

    def is_surely(self, log: Log, shared: int) -> bool:
        """Return whether so many first rows in common with a log can be no coincidence."""
        needed = 1 if self.has_name_of(log) else _TELLING_ROWS - 1
        if needed == 1 and log.rows > 2 and 2 not in log.checksums:
            return True  # format 2 has too few checksums to tell how many rows are shared
        return len(self.changes) >= needed and self.changes[needed - 1] <= shared


class Logs:
    """All that a checkpoint has learned from."""

    def __init__(self, state: list[Any]) -> None:
        self._logs = list(map(Log.from_state, state))
        self._by_first_row: dict[int, list[int]] = {}
        self._by_path = {log.path: place for place, log in enumerate(self._logs)}
        for place, log in enumerate(self._logs):
            self._by_first_row.setdefault(log.checksums[1], []).append(place)

    def state(self) -> list[Any]:
        """A short log with no name is kept only while it is the latest, so that few pile up."""
        latest = self._logs[-1:]
        kept = (log for log in self._logs if log.path or log.rows >= _TELLING_ROWS or log in latest)
        return [log.state() for log in kept]

    def record(self, place: int, log: Log) -> None:
        """Note that these rows are learned, at a place that `new_rows` gave."""
        if place == len(self._logs):
            self._logs.append(log)
            self._by_first_row.setdefault(log.checksums[1], []).append(place)
        if (earlier := self._at(log.path)) is not None:
            self._logs[earlier] = self._logs[earlier]._replace(path="")
        self._logs[place] = log._replace(path=log.path or self._logs[place].path)
        self._by_path[log.path] = place

    def _at(self, path: str) -> int | None:
        place = self._by_path.get(path)
        return place if path and place is not None and self._logs[place].path == path else None

    def new_rows(
        self, read: Callable[[], Iterable[RowBlock]], path: str, name: str
    ) -> Iterator[tuple[RowBlock, int, Log]]:
        """Yield each block of new rows, with what to `record` once it has been learned.

        `path` is empty for a pipe, and only a file may be `read` twice.
        """
        reading, blocks = _Reading(path), iter(read())
        place, held = self._identify(reading, blocks, name)
        learned = 0
        if place is None:
            place = len(self._logs)
            self._refuse_trimmed(read, path, name)
        else:
            learned = self._logs[place].rows
            self.record(place, self._logs[place]._replace(path=path))
        for block, log in held:
            if log.rows > learned:
                yield _from_row(block, max(learned - log.rows + block.n_rows, 0)), place, log
        for block in blocks:
            reading.add(block)
            yield block, place, reading.log

    def _identify(
        self, reading: _Reading, blocks: Iterator[RowBlock], name: str
    ) -> tuple[int | None, list[tuple[RowBlock, Log]]]:
        """Read until it is clear which log this is, if any.

        Return the log's place, and the blocks that were read and may hold new rows.
        """
        held: list[tuple[RowBlock, Log]] = []
        rivals: list[int] = []
        found, is_found_surely, sure_rows = None, False, 0
        for block in blocks:
            reading.add(block)
            held.append((block, reading.log))
            if not reading.start:
                rivals = self._by_first_row.get(reading.checksum(1), [])
            undecided = []
            for place in sorted(rivals, key=lambda place: self._logs[place].rows):
                log = self._logs[place]
                shared, differs = reading.compare(log)
                if is_sure := reading.is_surely(log, shared):
                    sure_rows = max(sure_rows, shared)
                if shared == log.rows and not differs:
                    found, is_found_surely = place, is_sure or reading.has_name_of(log)
                elif not differs:
                    undecided.append(place)
            held = [each for each in held if each[1].rows > sure_rows]
            if not (rivals := undecided):
                break
        learned = 0 if found is None else self._logs[found].rows
        is_cut_short = rivals and found is None and len(reading.changes) >= _FEW_CHANGES
        if sure_rows > learned or is_cut_short:
            raise _changed(name)
        if learned and not is_found_surely:
            warn(
                f"{name} starts with the same {learned:,} row(s) as an earlier input, so those "
                "were not learned again",
                BayeslinWarning,
            )
        return found, held

    def _refuse_trimmed(self, read: Callable[[], Iterable[RowBlock]], path: str, name: str) -> None:
        """Raise if a file starts in a new way, but still has the last rows of the old one."""
        place, reading = self._at(path), _Reading(path)
        if place is not None and (ending := np.uint64(self._logs[place].ending)):
            for block in read():
                reading.add(block)
                if ending in reading.endings:
                    raise _changed(name)


def _changed(name: str) -> ValueError:
    return ValueError(
        f"the checkpoint has learned rows of {name}, and they have changed since, or some are "
        "gone. Only add rows at the end of a log, or put the new rows alone in another file, or "
        "start a new checkpoint"
    )


def _cells(block: RowBlock) -> Floats:
    """Return a number for each cell, which is the same however the rows are cut into blocks."""
    cells = np.empty((block.n_rows, len(block.names)))
    for j, name in enumerate(sorted(block.names)):
        values = block.column(name)
        if values.kind == CATEGORY:
            codes = [zlib.crc32(level.encode(errors="replace")) for level in values.levels]
            cells[:, j] = np.array([*codes, np.nan])[values.array]
        elif values.kind == DATE:  # its days are rounded differently for each unit of time
            since = exact_times(values).astype("M8[us]") - np.datetime64(0, "us")
            cells[:, j] = since / np.timedelta64(1, "D")
        else:
            cells[:, j] = values.array
    cells[np.isnan(cells)] = -np.pi
    return cells


def _powers(count: int) -> NDArray[np.uint64]:
    return np.full(count, _ODD).cumprod()


def _row_hashes(cells: Floats) -> NDArray[np.uint64]:
    bits = cells.view(np.uint64)
    return (bits ^ (bits >> np.uint64(32))) @ _powers(cells.shape[1]) * _ODD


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
