"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from bayeslin._columns.frames import Where
from bayeslin._columns.schema import CATEGORY, NUMBER
from bayeslin._columns.text.numbers import is_number
from bayeslin._io.request import Request, folded

SAMPLE_ROWS = 200  # far more than any title has


class Header(NamedTuple):
    """Of two headers, the one with the greater `merit` is more likely the true one."""

    row: int
    first_below: int  # the row at which the values start
    names: list[str]  # one for each cell of a row, and "" where the header has none
    merit: tuple[float, ...]

    @property
    def n_wanted(self) -> float:
        return self.merit[0]


def find_header(rows: Sequence[list[str]], wanted: Collection[str], *, is_first: bool) -> Header:
    """Return the first row that names the most `wanted` columns, and is as wide as the table."""
    # Titles come first, so the later rows say more of the width.
    widths = Counter(map(len, rows[len(rows) // 3 :]))
    width = max(widths, key=lambda width: (widths[width], width))
    filled = Counter(width - cells.count("") for cells in rows if len(cells) == width)
    usual = max(filled, key=lambda count: (filled[count], count))

    wanted, merits, is_in_table = set(map(folded, wanted)), [], False
    for index, cells in enumerate(rows[:1] if is_first else rows):
        fits = _fits(cells, rows[index + 1 :], width)
        is_full = fits and len(cells) - cells.count("") >= max(usual - 1, min(usual, 2))
        is_full &= all(len(below) == width for below in rows[index + 1 : index + 2])
        if is_in_table and any(map(is_number, cells)):
            continue
        n_wanted = len(wanted.intersection(map(folded, cells)))
        # A header that the rows do not fit is still better than a row taken for the header.
        merits.append((n_wanted, is_full, fits, -index))
        if n_wanted == len(wanted) and is_full:
            break
        is_in_table |= is_full
    n_wanted, _, fits, place = max(merits)
    names, below = rows[-place], rows[1 - place :]
    agreement = (sum(len(cells) == width for cells in below) + fits) / (len(below) + 1)
    names = (names + [""] * width)[:width] if fits else names
    # A rule under the header, or a row of units that are all dashes, holds nothing.
    is_ruled = len(names) > 1 and any(
        re.fullmatch(r"[-=\u2013]+", "".join(row)) for row in below[:1]
    )
    return Header(
        -place, 1 - place + is_ruled, names, (n_wanted, fits, width > 1, agreement, place)
    )


def _fits(names: list[str], below: Sequence[list[str]], width: int) -> bool:
    """Return whether the rows fit these names. Either may end with spare delimiters."""
    if len(names) >= width:
        return not any(names[width:])
    rows = [cells for cells in below if len(cells) == width]
    if 2 * sum(any(cells[len(names) :]) for cells in rows) > len(rows):
        return False
    # R writes row names under no name. If its last column is empty, its rows look the same.
    firsts = [cells[0] for cells in rows]
    are_row_names = len(set(firsts)) == len(firsts) and not any(
        is_number(cell) and not cell.isdigit() for cell in firsts
    )
    return not are_row_names


def refuse_numbers_as_names(header: Header, path: str, place: str) -> None:
    if not header.n_wanted and all(is_number(name) for name in header.names if name):
        raise ValueError(f"{path} has numbers at {place}, where a header should name the columns")


def refuse_units(
    rows: Sequence[list[str]], places: Mapping[str, int], where: Where, request: Request
) -> None:
    """Raise if the first of the `rows` below the header has words above columns of numbers."""
    if len(rows) < 2 or any(is_number(cell) or re.match(r"\d+[-/.:]\d", cell) for cell in rows[0]):
        return
    gaps = {gap.lower() for gap in request.reader.gap_spellings(NUMBER)}
    for name, j in places.items():
        if request.wants_values(name) and request.reader.kinds.get(name) != CATEGORY:
            first, *rest = ("".join(cells[j : j + 1]) for cells in rows)
            rest = [cell for cell in rest if cell.lower() not in gaps]
            is_word = first.lower() not in gaps and not is_number(first)
            if is_word and rest and all(map(is_number, rest)):
                advice = (
                    ", in a row that has no numbers. If that is a row of units or a second header, "
                    "remove it"
                )
                raise where.error(f"has {first!r}", 0, name, advice)
