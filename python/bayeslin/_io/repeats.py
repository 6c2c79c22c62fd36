"""Refusing rows that would count twice: a row of totals, and a copy of another file."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import compress

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._columns.digests import digest_of
from bayeslin._columns.schema import CATEGORY, DATE, NUMBER
from bayeslin._columns.values import Values
from bayeslin._io.folders import File
from bayeslin._io.row_blocks import RowBlock, RowBlocks

_ROUNDING = 1e-3  # of a sum or a mean that was written out
_DOUBLING = 2.1  # in a series that doubles, each term is nearly the sum of those before it
_SAMPLE_ROWS = 256  # so many show how large an ordinary value is
_SHORT_ROWS = 100_000
_TINY = np.finfo(np.float64).tiny


def _readable(block: RowBlock) -> dict[str, Values]:
    """Return the columns that have values. The error of any other is left to whoever uses it."""
    columns = {}
    for name in block.names:
        with suppress(KeyError, ValueError, TypeError):
            columns[name] = block.column(name)
    return columns


def _numbers(block: RowBlock) -> dict[str, Floats]:
    return {name: each.array for name, each in _readable(block).items() if each.kind == NUMBER}


class _Sums:
    """The sum and the count of the numbers in each column."""

    def __init__(self, blocks: Iterable[RowBlock] = ()) -> None:
        self.totals, self.counts = defaultdict[str, float](float), Counter[str]()
        for block in blocks:
            self.add(block)

    def add(self, block: RowBlock) -> None:
        for name, numbers in _numbers(block).items():
            with np.errstate(all="ignore"):
                if np.isnan(total := numbers.sum(dtype=np.float64)):
                    numbers = numbers[~np.isnan(numbers)]
                    total = numbers.sum(dtype=np.float64)
            self.totals[name] += float(total)
            self.counts[name] += len(numbers)


def refusing_totals(blocks: Iterable[RowBlock], again: Callable[[], RowBlocks] | None) -> RowBlocks:
    """Pass on a file's blocks, and raise before the last if an end row sums up the other rows.

    A long file that can be read `again` is summed only if such a row stands out by its size.
    """
    sums, n_rows, is_summed = _Sums(), 0, True
    first = held = None
    for block in filter(lambda block: block.n_rows, blocks):
        if held:
            yield held
        first = first or _End(block, 0)
        held, n_rows = block, n_rows + block.n_rows
        if is_summed := n_rows <= _SHORT_ROWS or not again:
            sums.add(block)
    if held is None or first is None:
        return
    ends = [_End(held, -1, first if n_rows > held.n_rows else None), first] if n_rows > 2 else []
    if again and not is_summed and any(end.stands_out for end in ends):
        sums, is_summed = _Sums(again()), True
    for end in ends:
        if is_summed and (found := end.summary(sums)):
            raise ValueError(
                f"{held.where.name} has a row at {end.place()} that holds the {found} of the other "
                "rows. Remove it, or move it among the others if it is a row like any other"
            )
    yield held


class _End:
    """The numbers in the first or the last row of a file, and those of a few other rows."""

    def __init__(self, block: RowBlock, row: int, first: "_End | None" = None) -> None:
        columns, near = _numbers(block), slice(-_SAMPLE_ROWS, None) if row else slice(_SAMPLE_ROWS)
        self.names, self._is_last = list(columns), row < 0
        self.place = partial(block.where.row, row % block.n_rows)
        others = [each for each in _readable(block).values() if each.kind != NUMBER]
        levels = (each.array for each in others if each.kind == CATEGORY)
        self._has_label = any(np.count_nonzero(codes == codes[row]) == 1 for codes in levels)
        has_date = any(each.kind == DATE and np.isfinite(each.array[row]) for each in others)
        has_levels = any(each.kind == CATEGORY and each.array[row] >= 0 for each in others)
        self._looks_ordinary = has_date or (has_levels and not self._has_label)
        # The rows start with the end row, and go inwards.
        rows = [numbers[near][:: -1 if row else 1] for numbers in columns.values()]
        self.rows = np.array(rows, dtype=np.float64).reshape(
            len(rows), min(block.n_rows, _SAMPLE_ROWS)
        )
        if first and first.names == self.names and block.n_rows < _SAMPLE_ROWS:
            self.rows = np.hstack([self.rows, first.rows[:, ::-1]])
        # The row's size is so many times that of the largest of the others.
        largest = np.fmax.reduce(np.abs(self.rows[:, 1:]), axis=1, initial=_TINY)
        with np.errstate(all="ignore"):
            self._excess = np.abs(self.rows[:, 0]) / largest
        self.stands_out = any(
            np.count_nonzero(_DOUBLING * np.abs(columns[name]) > abs(float(columns[name][row])))
            == 1
            for name in compress(self.names, self._excess > _DOUBLING)
        )

    @np.errstate(all="ignore")
    def summary(self, sums: _Sums) -> str | None:
        """Return "totals" or "means" if the row holds those of the others, beyond mere chance."""
        value, others, excess = self.rows[:, 0], self.rows[:, 1:], self._excess
        rest = np.array([sums.totals[name] for name in self.names]) - value
        n_terms = (np.abs(others) > 0).sum(axis=1)
        # A column tells nothing if it has a gap in this row, or hardly any number to add up.
        tells = np.isfinite(value) & (n_terms >= 2)
        is_sum = tells & (np.abs(value - rest) <= _ROUNDING * np.abs(value))
        if (is_sum & (n_terms >= 4) & (excess > _DOUBLING)).any():
            return "totals"  # the other cells of the row may be rates or means
        # A sum of two may be chance, above all in a row that goes on counting, as 3 after 1 and 2.
        steps = np.diff(self.rows)
        is_counter = ((steps == steps[:, :1]) & (steps != 0)).all(axis=1)
        least_terms = 2 if self._has_label and not is_counter.any() else 3
        if self._looks_ordinary or not (tells & ~is_counter & (n_terms >= least_terms)).any():
            return None
        # Small whole numbers of both signs often add up to one of themselves.
        if is_sum[tells].all() and (is_sum & ((excess > 1) | (value != np.round(value)))).any():
            return "totals"
        if not self._has_label:
            return None
        follows_subtotals = np.abs(2 * value - rest) <= _ROUNDING * np.abs(value)
        if (follows_subtotals & (excess > 1) & (n_terms >= 6))[tells].all():
            return "totals"
        mean = rest / (np.array([sums.counts[name] for name in self.names]) - 1)
        spread = np.fmax.reduce(others, axis=1) - np.fmin.reduce(others, axis=1)
        is_mean = (np.abs(value - mean) <= _ROUNDING * spread)[tells & (spread > 0)]
        has_means = self._is_last and others.shape[1] > 2 and len(is_mean) > 1 and is_mean.all()
        return "means" if has_means else None


class Copies:
    """Refuses a file that has the same rows as an earlier one, in any order and any format.

    Files are first compared by the sums of their columns' bits, and long files by only two
    columns. Those that agree are read again, for a checksum of their rows.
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
            numbers = _numbers(block)
            ends = {min(numbers, default=""), max(numbers, default="")}
            for name in numbers if n_rows <= _SHORT_ROWS else ends & numbers.keys():
                bits = numbers[name].astype(np.float64, copy=False).view(np.uint64)
                sums[name] = (sums[name] + int(bits.sum())) % 2**64
            if n_rows > _SHORT_ROWS:
                sums = defaultdict(int, {name: sums[name] for name in ends})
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
