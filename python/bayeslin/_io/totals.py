"""Rows that sum up the others, and would pass for data."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from bayeslin._columns.schema import NUMBER
from bayeslin._columns.values import Values
from bayeslin._io.records import Dialect, Passage, records
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock

_TOTAL = re.compile(r"(?i)((grand )?totals?|sum):?")
_MARGIN = "All"  # pandas' label. Its numbers come from rows that the table no longer has
# These may also be true levels, so the numbers must agree.
SUMMARY = re.compile(
    r"(?im)^(.* total|(sub[- ]?)?total.*|sum|all|overall|average|mean|(ins)?gesamt\w*|summe):?$"
)
_LAST_LINE_BYTES = 2**16  # a longer line is no line of totals
_ROUNDING = 1e-3  # of a sum or a mean that was written out


def has_label(levels: Iterable[str]) -> bool:
    return bool(SUMMARY.search("\n".join(levels)))


def check_last_line(
    passage: Passage, whole: RowBlock | None, dialect: Dialect, path: str, request: Request
) -> None:
    """`passage` is the last of a text file. `whole` is its rows, if the file has no others.

    The label may be in a column that is not in use.
    """
    last_line = passage.standard[-_LAST_LINE_BYTES:].rstrip(b"\r\n").splitlines()[-1]
    cells = [cell.strip() for cell in next(records(last_line, dialect, 1)).cells]
    place = next((j for j, cell in enumerate(cells) if SUMMARY.fullmatch(cell)), None)
    if place is None:
        return
    label, rows = cells[place], records(passage.raw, dialect, passage.line)
    labelled = (row.line for row in rows if label in map(str.strip, row.cells[place : place + 1]))
    if len(lines := list(islice(labelled, 2))) != 1:
        return
    if place == 0 and _TOTAL.fullmatch(label):
        raise ValueError(
            f"{path} ends with {label!r} at line {lines[0]}, which seems to sum the other rows. "
            "Remove that line, or move it up if it is a row like any other"
        )
    if whole:
        is_last = np.arange(whole.n_rows) == whole.n_rows - 1
        is_summary = _summarises(whole, is_last, ~is_last, label, request)
    else:
        is_summary = label == _MARGIN or bool(_TOTAL.fullmatch(label))
    if is_summary:
        _warn(path, label, f"line {lines[0]}", request)


def check_labels(whole: RowBlock, columns: Iterable[Values], request: Request) -> None:
    """Totals and subtotals anywhere among the `whole` rows of a file, by their labels."""
    for values in columns:
        if has_label(values.levels):
            codes = [j for j, level in enumerate(values.levels) if SUMMARY.fullmatch(level)]
            each = [values.array == code for code in codes]
            labelled = np.isin(values.array, codes)
            for marked in filter(np.any, [labelled, *each]):
                label = values.levels[values.array[row := int(marked.argmax())]]
                if _summarises(whole, marked, ~labelled, label, request):
                    _warn(whole.where.name, label, whole.where.row(row), request)
                    return


def _summarises(
    block: RowBlock,
    marked: NDArray[np.bool_],
    others: NDArray[np.bool_],
    label: str,
    request: Request,
) -> bool:
    """Whether the numbers of the `marked` rows are made from those of the `others`."""
    is_last = marked.sum() == 1 and marked[-1]
    sums, means, within = [], [], []
    for values in map(block.column, filter(request.wants_values, block.names)):
        if values.kind == NUMBER:
            numbers = values.array.astype(np.float64)
            own, rest = (numbers[rows & np.isfinite(numbers)] for rows in (marked, others))
            if len(own) and len(rest) > len(own) and rest.any():
                sums.append(abs(own.sum() - rest.sum()) <= _ROUNDING * abs(own.sum()))
                means.append(abs(own[0] - rest.mean()) <= _ROUNDING * np.ptp(rest))
                within.append(rest.min() <= own[0] <= rest.max())
    if not sums:
        return False
    if is_last:
        return any(sums) or all(within if label == _MARGIN else means)
    return all(sums)


def _warn(path: str, label: str, place: str, request: Request) -> None:
    request.warn_once(
        "total",
        f"{path} has {label!r} at {place}, which was read as data but seems to summarise other "
        "rows. If so, remove it",
    )
