"""Refusing a file in which some rows sum up the others, and so would count them twice."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._columns.schema import CATEGORY, DATE, NUMBER
from bayeslin._io.row_blocks import RowBlock, RowBlocks

_ROUNDING = 1e-3  # of a sum or a mean that was written out
_EXACT = 1e-9  # subtotals must agree this closely, because many runs of rows are tried
_DOUBLING = 2.1  # in a series that doubles, each term is nearly the sum of those before it
_SAMPLE_ROWS = 256  # so many show how large an ordinary value is
_FOOTER_ROWS = 3  # a row of means, or a note, may follow the totals
_SHORT_ROWS = 100_000  # a longer file is read again if its sums turn out to be needed
_MOST_GROUPS = 8  # so many subtotals settle the matter
_TINY = np.finfo(np.float64).tiny


class _Sums:
    """The sum and the count of the numbers in each column."""

    def __init__(self, blocks: Iterable[RowBlock] = ()) -> None:
        self.totals, self.counts = defaultdict[str, float](float), Counter[str]()
        for block in blocks:
            self.add(block)

    def add(self, block: RowBlock) -> None:
        for name, numbers in block.numbers().items():
            with np.errstate(all="ignore"):
                if np.isnan(total := numbers.sum(dtype=np.float64)):
                    numbers = numbers[~np.isnan(numbers)]
                    total = numbers.sum(dtype=np.float64)
            self.totals[name] += float(total)
            self.counts[name] += len(numbers)


def refusing_totals(blocks: Iterable[RowBlock], again: Callable[[], RowBlocks] | None) -> RowBlocks:
    """Pass on a file's blocks, and raise before the last if an end row sums up other rows.

    Sums cost a pass over each column. So they are completed only if an end row stands out by its
    size or its label. A long file, or one with no text for a label, is then read `again`.
    """
    sums: _Sums | None = _Sums()
    first, held, n_rows = None, None, 0
    for block in filter(lambda block: block.n_rows, blocks):
        if held and first:
            if again and n_rows > (_SHORT_ROWS if first.has_text else _SAMPLE_ROWS):
                sums = None
            if sums:
                sums.add(held)
            yield held
        first = first or _End(block, is_last=False)
        held, n_rows = block, n_rows + block.n_rows
    if held is None or first is None:
        return
    if n_rows > 2:
        ends = [_End(held, is_last=True, first=first if n_rows > held.n_rows else None), first]
        stands_out = any(end.stands_out for end in ends)
        if sums and (stands_out or n_rows <= _SAMPLE_ROWS or any(end.has_label for end in ends)):
            sums.add(held)
        else:
            sums = _Sums(again()) if again and stands_out else None
        for end in ends:
            end.refuse(sums)
    yield held


class _End:
    """The numbers in the first or the last few rows of a file. `rows` runs from the end inwards."""

    def __init__(self, block: RowBlock, *, is_last: bool, first: "_End | None" = None) -> None:
        step, row, columns = -1 if is_last else 1, -is_last, block.readable()
        numbers = {
            name: each.array[::step] for name, each in columns.items() if each.kind == NUMBER
        }
        self.names, self._is_last = list(numbers), is_last
        self._where, self._places = block.where, range(block.n_rows)[::step]
        levels = [each.array for each in columns.values() if each.kind == CATEGORY]
        dates = [each.array for each in columns.values() if each.kind == DATE]
        self.has_text = bool(levels)
        self.has_label = any(np.count_nonzero(codes == codes[row]) == 1 for codes in levels)
        has_levels = any(codes[row] >= 0 for codes in levels)
        has_date = any(np.isfinite(days[row]) for days in dates)
        self._looks_ordinary = has_date or (has_levels and not self.has_label)

        rows = np.array([column[:_SAMPLE_ROWS] for column in numbers.values()], dtype=np.float64)
        self.rows = rows.reshape(len(rows), min(block.n_rows, _SAMPLE_ROWS))
        if first and first.names == self.names and block.n_rows < _SAMPLE_ROWS:
            self.rows = np.hstack([self.rows, first.rows[:, ::-1]])
        # Each of the outermost rows is so many times as large as the largest further in.
        sizes, depths = np.abs(self.rows), range(min(_FOOTER_ROWS if is_last else 1, block.n_rows))
        with np.errstate(all="ignore"):
            self._excess = [
                sizes[:, depth] / np.fmax.reduce(sizes[:, depth + 1 :], axis=1, initial=_TINY)
                for depth in depths
            ]
            self._has_subtotals = _has_subtotals(self.rows, list(numbers.values()))
        self.stands_out = any(
            np.count_nonzero(np.abs(numbers[self.names[j]]) > sizes[j, depth] / _DOUBLING)
            <= depth + 1
            for depth, j in np.argwhere(np.array(self._excess) > _DOUBLING)
        )

    def refuse(self, sums: _Sums | None) -> None:
        depth, found = (sums and self._summary(sums)) or (0, None)
        if found:
            problem = (
                f"the {found} of the other rows. Remove it, or move it among the others if it is a "
                "row like any other"
            )
        elif self._has_subtotals:
            problem = (
                "a subtotal of the rows beside it, as other rows do. Remove the subtotals, or if "
                "they are to count as data, pass the table as a frame"
            )
        else:
            return
        place = self._where.row(self._places[depth])
        raise ValueError(f"{self._where.name} has a row at {place} that holds {problem}")

    @np.errstate(all="ignore")
    def _summary(self, sums: _Sums) -> tuple[int, str | None]:
        """Return how far in a row lies that holds "totals" or "means", and which, if either."""
        totals = np.array([sums.totals[name] for name in self.names])
        for depth, excess in enumerate(self._excess):
            value, rest = self.rows[:, depth], totals - np.nansum(self.rows[:, : depth + 1], axis=1)
            n_terms = (np.abs(self.rows[:, depth + 1 :]) > 0).sum(axis=1)
            is_sum = np.abs(value - rest) <= _ROUNDING * np.abs(value)
            if (is_sum & np.isfinite(value) & (n_terms >= 4) & (excess > _DOUBLING)).any():
                return depth, "totals"  # one such column will do, as the others may be rates
        return 0, self._summary_in_all_columns(totals, sums)

    def _summary_in_all_columns(self, totals: Floats, sums: _Sums) -> str | None:
        """Return "totals" or "means" if the end row holds those, beyond mere chance."""
        value, others, excess = self.rows[:, 0], self.rows[:, 1:], self._excess[0]
        rest = totals - value
        n_terms = (np.abs(others) > 0).sum(axis=1)
        # A column tells nothing if it has a gap in this row, or hardly any number to add up.
        tells = np.isfinite(value) & (n_terms >= 2)
        is_sum = tells & (np.abs(value - rest) <= _ROUNDING * np.abs(value))
        # A sum of two may be chance, above all in a row that goes on counting, as 3 after 1 and 2.
        steps = np.diff(self.rows)
        is_counter = ((steps == steps[:, :1]) & (steps != 0)).all(axis=1)
        least_terms = 2 if self.has_label and not is_counter.any() else 3
        if self._looks_ordinary or not (tells & ~is_counter & (n_terms >= least_terms)).any():
            return None
        # Small whole numbers of both signs often add up to one of themselves.
        if is_sum[tells].all() and (is_sum & ((excess > 1) | (value != np.round(value)))).any():
            return "totals"
        if not self.has_label:
            return None
        follows_subtotals = np.abs(2 * value - rest) <= _ROUNDING * np.abs(value)
        if (follows_subtotals & (excess > 1) & (n_terms >= 6))[tells].all():
            return "totals"
        mean = rest / (np.array([sums.counts[name] for name in self.names]) - 1)
        spread = np.fmax.reduce(others, axis=1) - np.fmin.reduce(others, axis=1)
        is_mean = (np.abs(value - mean) <= _ROUNDING * spread)[tells & (spread > 0)]
        has_means = self._is_last and others.shape[1] > 2 and len(is_mean) > 1 and is_mean.all()
        return "means" if has_means else None


def _has_subtotals(rows: Floats, columns: list[Floats]) -> bool:
    """Return whether `columns` start with groups that are each led by their sum, beyond chance.

    `rows` holds their first values, from which most columns are ruled out at once.
    """
    reached = np.nancumsum(rows[:, 1:], axis=1) / rows[:, :1]
    is_candidate = (np.abs(reached[:, 1:] - 1) <= _EXACT).any(axis=1) | (reached < 1).all(axis=1)
    chances: dict[tuple[int, ...], float] = defaultdict(lambda: 1.0)
    for j in np.flatnonzero(is_candidate & (rows[:, 0] > 0) & ~(rows < 0).any(axis=1)):
        places = np.flatnonzero(columns[j][:_SHORT_ROWS] > 0)
        starts, chance = _groups(columns[j][places].astype(np.float64))
        if len(starts) > 2:
            # It is far less likely still that chance groups take in every row.
            is_whole = starts[-1] == len(places)
            leaders = tuple(places[starts[:-1]].tolist())
            chances[leaders] *= chance
            if chances[leaders] < (1e-3 if is_whole else 1e-7):
                return True
    return False


def _groups(values: Floats) -> tuple[list[int], float]:
    """Split positive values into runs that start with the sum of the rest, for as long as they do.

    Return the edges of the runs, and about how likely they are to arise by chance.
    """
    running, edges, chance = np.cumsum(values), [0], 1.0
    while edges[-1] < len(values) and len(edges) <= _MOST_GROUPS:
        total, before = values[start := edges[-1]], running[start]
        last = int(np.searchsorted(running, before + total * (1 - _EXACT)))
        if last == len(values) or running[last] > before + total * (1 + _EXACT):
            break
        if (n_terms := last - start) > 1:
            if values[start + 1] == values[start + 2 : last + 2].sum():
                break  # every term of a series such as Fibonacci's is the sum of its neighbours
            chance *= np.mean(values == total) / n_terms
        edges.append(last + 1)
    return edges, chance
