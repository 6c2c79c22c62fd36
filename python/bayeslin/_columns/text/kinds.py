"""Deciding whether a column of text holds numbers, dates or levels."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayeslin._columns.schema import CATEGORY, DATE, NUMBER
from bayeslin._columns.text.dates import PLAINLY_A_DATE, parse_as_stated, parse_dates
from bayeslin._columns.text.notation import DATE_ORDERS
from bayeslin._columns.text.numbers import BOOLEAN, PLAINLY_A_QUANTITY, Form, Numbers

_SAMPLE_CELLS = 1000  # so many different cells show whether a column is mostly words or dates
_NUMBERS_PER_WORD = 4  # with more different numbers for each word, the words are typos or gaps
_FEW_GRADES = 12  # a scale such as 1, 2, 3 and "other" has no more steps than this
_MAY_BE_A_VALUE = re.compile(r"\d|\0(?i:true|false|-?inf)")
_WHOLE_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.0)?")
_VERSION = re.compile(r"\d\.\d\d?\.\d\d?|\d\d\.\d\.\d\d?")
_RANGE = re.compile(r"[<>≤≥]=? ?\d.*|\d+ ?\+.*|\d+ ?([-\u2013]|to|or) ?\w.*")


def kind_of(cells: Sequence[str], counts: NDArray[np.intp], date_format: str | None) -> str:
    """Return the kind of a column that has each of these `cells` so many times.

    A column with a few bad cells still has the kind of the others, so that those are refused.
    """
    step = max(-(-len(cells) // _SAMPLE_CELLS), 1)
    sample, weights = cells[::step], counts[::step]
    if not _MAY_BE_A_VALUE.search("\0" + "\0".join(sample)):
        return CATEGORY
    numbers = Numbers(sample)
    is_number = _are_quantities(numbers.forms)[numbers.shapes]
    n_dates = weights[_are_dates(sample, numbers, date_format)].sum()
    if 2 * n_dates >= weights.sum() + is_number.all():
        return DATE
    is_compound = np.array([bool(PLAINLY_A_QUANTITY.fullmatch(cell)) for cell in numbers.examples])
    if 2 * weights[is_compound[numbers.shapes]].sum() > weights.sum():
        return NUMBER  # so that it is refused
    if not _are_measurements(numbers, is_number, weights):
        return CATEGORY
    forms = [form for form in Numbers(cells).forms if form.marks]
    are_codes = any(form.is_code for form in forms) and all(form.is_whole for form in forms)
    return CATEGORY if are_codes else NUMBER


def kind_of_key(cells: Sequence[str], date_format: str | None) -> str:
    """Return the kind of a column that names groups, in which no cell is a typo or a quantity."""
    numbers = Numbers(cells)
    if date_format and not np.isnat(parse_as_stated(cells, date_format).times).any():
        return DATE
    if all(form.unit == BOOLEAN for form in numbers.forms):
        return NUMBER
    is_whole = (_WHOLE_NUMBER.fullmatch(cell) for cell in numbers.examples)
    if all(is_whole) and not any("." in cell and cell.rstrip("0")[-1] != "." for cell in cells):
        return NUMBER
    return DATE if all(map(PLAINLY_A_DATE.fullmatch, numbers.examples)) else CATEGORY


def _are_dates(
    cells: Sequence[str], numbers: Numbers, date_format: str | None
) -> NDArray[np.bool_]:
    found = np.array([bool(PLAINLY_A_DATE.fullmatch(cell)) for cell in numbers.examples])
    found = found[numbers.shapes]
    if date_format:
        found |= ~np.isnat(parse_as_stated(cells, date_format).times)
    for order in DATE_ORDERS:
        if not found.all():
            found |= ~np.isnat(parse_dates(cells, order).times)
    # 3.9.18 may be a version, so such cells are dates only if they all are, with the day first.
    if not date_format and any(map(_VERSION.fullmatch, numbers.examples)):
        found &= not np.isnat(parse_dates(cells, "dmy").times).any()
    return found


def _are_quantities(forms: Sequence[Form]) -> NDArray[np.bool_]:
    """Letters after a number are a unit in 10 kg and in 3 rooms, but not in 1st or in 12B."""
    has_one_unit = len({form.unit for form in forms} - {""}) == 1

    def is_quantity(form: Form) -> bool:
        if form.unit in ("", BOOLEAN):
            return bool(form.marks)
        if has_one_unit:
            has_fractions = not all(each.is_whole for each in forms)
            return form.has_known_unit or form.is_unit_apart or has_fractions
        is_one_letter = len(form.unit) == 1 and form.unit.isalpha() and not form.is_unit_apart
        return form.has_known_unit and not (is_one_letter and form.is_whole)

    return np.array([is_quantity(form) for form in forms])


def _are_measurements(
    numbers: Numbers, is_number: NDArray[np.bool_], counts: NDArray[np.intp]
) -> bool:
    words = [cell for cell, flag in zip(numbers.cells, is_number, strict=True) if not flag]
    n_numbers = len(numbers.cells) - len(words)
    are_whole = all(form.is_whole for form in numbers.forms if form.marks)
    if not words:  # accounts write a debt as 50- or (50), but a column of those is one of labels
        return not (are_whole and all(cell[-1] in "-)" for cell in numbers.examples))
    if are_whole and n_numbers <= _FEW_GRADES:
        repeats = counts[~is_number].min() > 1 and counts[is_number].sum() > 2 * n_numbers
        if repeats or all(map(_RANGE.fullmatch, words)):
            return False
    is_majority = 2 * counts[is_number].sum() >= counts.sum()
    return bool(is_majority or n_numbers > _NUMBERS_PER_WORD * len(words))
