"""Refusing rows that would count twice: a row of totals, and a copy of another file."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._columns.digests import digest_of
from bayeslin._columns.schema import CATEGORY, NUMBER
from bayeslin._columns.values import Values
from bayeslin._io.folders import File
from bayeslin._io.row_blocks import RowBlock, RowBlocks

_ROUNDING = 1e-3  # of a sum or a mean that was written out
_DOUBLING = 2.1  # in a series that doubles, each term is nearly the sum of those before it
_SAMPLE_ROWS = 256  # the first rows show how large an ordinary value is


def _readable(block: RowBlock) -> dict[str, Values]:
    """Return the columns that have values. The error of any other is left to whoever uses it."""
    columns = {}
    for name in block.names:
        with suppress(KeyError, ValueError, TypeError):
            columns[name] = block.column(name)
    return columns


class _ColumnSum:
    """The sum of a column of numbers, its first values, and its last."""

    def __init__(self) -> None:
        self.total, self.count, self.last = 0.0, 0, np.nan
        self.sample, self._n_sampled = np.full(_SAMPLE_ROWS, np.nan), 0

    def add(self, numbers: Floats) -> None:
        sampled = numbers[: _SAMPLE_ROWS - self._n_sampled]
        self.sample[self._n_sampled :][: len(sampled)] = sampled
        self._n_sampled += len(sampled)
        self.last = float(numbers[-1])
        if np.isnan(total := numbers.sum(dtype=np.float64)):
            numbers = numbers[~np.isnan(numbers)]
            total = numbers.sum(dtype=np.float64)
        self.total, self.count = self.total + float(total), self.count + len(numbers)


def refusing_totals(blocks: Iterable[RowBlock]) -> RowBlocks:
    """Pass on a file's blocks, and raise before the last if an end row sums up the other rows."""
    sums: dict[str, _ColumnSum] = defaultdict(_ColumnSum)
    held, first, n_rows = None, ("", False), 0
    for block in filter(lambda block: block.n_rows, blocks):
        if held:
            yield held
        else:
            first = block.where.row(0), _has_label(block, 0)
        held, n_rows = block, n_rows + block.n_rows
        with np.errstate(all="ignore"):
            for name, values in _readable(block).items():
                if values.kind == NUMBER:
                    sums[name].add(values.array)
    if held is None:
        return
    for row in (-1, 0) if n_rows > 2 and sums else ():
        is_labelled = _has_label(held, -1) if row else first[1]
        with np.errstate(all="ignore"):
            found = _summary_in(list(sums.values()), row, n_rows, is_labelled=is_labelled)
        if found:
            place = held.where.row(held.n_rows - 1) if row else first[0]
            raise ValueError(
                f"{held.where.name} has a row at {place} that holds the {found} of the other rows. "
                "Remove it, or move it among the others if it is a row like any other"
            )
    yield held


def _has_label(block: RowBlock, row: int) -> bool:
    """Return whether a row has a level that no other row has."""
    levels = (values.array for values in _readable(block).values() if values.kind == CATEGORY)
    return any(np.count_nonzero(codes == codes[row]) == 1 for codes in levels)


def _summary_in(sums: list[_ColumnSum], row: int, n_rows: int, *, is_labelled: bool) -> str | None:
    """Return "totals" or "means" if the first or the last row holds those, beyond mere chance."""
    value = np.array([each.last if row else each.sample[0] for each in sums])
    rest = np.array([each.total for each in sums]) - value
    samples = np.array([each.sample[:n_rows] for each in sums])
    others = samples[:, :-1] if row else samples[:, 1:]
    least, most = np.fmin.reduce(others, axis=1), np.fmax.reduce(others, axis=1)
    n_terms, excess = (np.abs(others) > 0).sum(axis=1), np.abs(value) / np.maximum(most, -least)
    # A column tells nothing if it has a gap in this row, or hardly any number to add up.
    tells = np.isfinite(value) & (n_terms >= 2)
    is_sum = tells & (np.abs(value - rest) <= _ROUNDING * np.abs(value))
    if (is_sum & (n_terms >= 4) & (excess > _DOUBLING)).any():
        return "totals"  # the other cells of the row may be rates or means
    # Sums of two numbers may be chance, above all in a row that goes on counting, as 3 after 1, 2.
    is_counter = (np.diff(samples, n=2) == 0).all(axis=1) & (samples[:, 0] != samples[:, 1])
    least_terms = 2 if is_labelled and not is_counter.any() else 3
    if not (tells & ~is_counter & (n_terms >= least_terms)).any():
        return None
    # Small whole numbers of both signs often add up to one of themselves.
    if is_sum[tells].all() and (is_sum & ((excess > 1) | (value != np.round(value)))).any():
        return "totals"
    if not is_labelled:
        return None
    follows_subtotals = np.abs(2 * value - rest) <= _ROUNDING * np.abs(value)
    if (follows_subtotals & (excess > 1) & (n_terms >= 6))[tells].all():
        return "totals"
    mean = rest / (np.array([each.count for each in sums]) - 1)
    tells &= most > least
    is_mean = np.abs(value - mean) <= _ROUNDING * (most - least)
    return "means" if row and n_rows > 3 and tells.sum() > 1 and is_mean[tells].all() else None


class Copies:
    """Refuses a file that has the same rows as an earlier one, in any order and any format.

    Files are first compared by the sums of their columns' bits, which cost almost nothing. Only
    those that agree in that are read again, for a checksum of their rows.
    """

    def __init__(self, read: Callable[[File], RowBlocks]) -> None:
        self._read = read
        self._files: dict[object, list[File]] = defaultdict(list)
        self._digests: dict[tuple[str, int], int] = {}

    def refusing(self, file: File, blocks: Iterable[RowBlock]) -> RowBlocks:
        sums: dict[str, int] = defaultdict(int)
        n_rows = 0
        for block in blocks:
            n_rows += block.n_rows
            for name, values in _readable(block).items():
                if values.kind != CATEGORY:
                    bits = values.array.astype(np.float64, copy=False).view(np.uint64)
                    sums[name] = (sums[name] + int(bits.sum())) % 2**64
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
            blocks = map(_readable, self._read(file._replace(stat=os.stat(file.path))))
            self._digests[key] = sum(map(digest_of, filter(None, blocks))) % 2**64
        return self._digests[key]
