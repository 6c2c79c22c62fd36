"""Deciding what a column of a text file holds, and turning its cells into values."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayeslin._base.arguments import Floats
from bayeslin._base.messages import Message, Option
from bayeslin._columns.frame_rows import Where
from bayeslin._columns.schema import CATEGORY, DATE, NUMBER, level_text
from bayeslin._columns.series import from_arrow
from bayeslin._columns.values import Values
from bayeslin._io import dates
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import without_codes
from bayeslin._io.totals import SUMMARY

_GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "#NA", "<NA>", "\\N", "?"]
# Among text these may well be levels, so they are missing only among numbers and dates.
_NUMBER_GAPS = [
    *["na", "n.a.", "None", "nil", "NaT", "missing", "-", "--", "\u2013", "\u2014", ".", ".."],
    *["-nan", "+nan", "nan(ind)", "-nan(ind)", "nan(snan)", "1.#QNAN", "-1.#QNAN", "-1.#IND"],
    *["#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!", "#NAME?"],
]
_SPACES = " '\u2019\u00a0\u202f\u2009"
_OR_CATEGORICAL = Message(" or the column in ", Option("categorical"))
# '007 and ="007", as spreadsheets keep the zeros, and the digits of other scripts.
_WRITTEN_AS_TEXT = r"""^(['="]+[-+]?\d[\d.,]*['"]*|-?[^\P{Nd}\d][\p{Nd}.,．٫]*)$"""
_INVISIBLE = r"\x{200B}-\x{200F}\x{202A}-\x{202E}\x{FEFF}"  # text that is pasted brings these
_NUL_ADVICE = ", which holds a NUL character. Remove it"
_UNITS = "$€£¥₹%"
_SHOWN_CHARACTERS = 60
_NUMBERS_PER_WORD = 4  # with more different numbers for each word, the words are taken for gaps


def _number_pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d?\d?([{thousands}{_SPACES}]\d\d\d)+"
    lakhs = r"|[1-9]\d?(,\d\d)+,\d\d\d" if thousands == "," else ""
    digits = rf"(\d+|{grouped}{lakhs})([{decimal}]\d*)?|[{decimal}]\d+"
    return rf"^[+-]?(({digits})([eE][+-]?\d+)?|(?i:inf|infinity))$"


NUMBER_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def gap_spellings(request: Request, kind: str) -> list[str]:
    if request.text.missing_values is not None:
        return ["", *request.text.missing_values]
    return _GAPS if kind == CATEGORY else _GAPS + _NUMBER_GAPS


def shortened(text: str) -> str:
    """In quotes, for an error."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")


def _mask(flags: Any) -> NDArray[np.bool_]:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _matches(text: Any, pattern: str) -> NDArray[np.bool_]:
    return _mask(pc.match_substring_regex(text, pattern))


def _bare(text: Any) -> Any:
    """Without currency or percent signs, and with a plain minus."""
    if not _matches(text, rf"[{_UNITS}{_INVISIBLE}(\x{{2212}}\x{{2013}}]|-$|^'").any():
        return text
    for pattern, replacement in [
        (f"[{_INVISIBLE}]", ""),
        (r"\x{2212}|^\x{2013}", "-"),
        (r"^'([-+])", r"\1"),  # exporters guard a sign, lest a spreadsheet take it for a formula
        (rf"^([-+(]?)[{_UNITS[:-1]}][{_SPACES}]*|[{_SPACES}]*[{_UNITS}](\)?)$", r"\1\2"),
        (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),
    ]:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


class ColumnReader:
    """One column of one file. The first cells that are not missing settle how all are read."""

    def __init__(
        self,
        name: str,
        request: Request,
        decimal: str | None,
        *,
        doubts_point: bool = False,
        is_key: bool = False,
    ) -> None:
        """`decimal` is the mark that the rest of the file shows. Where it shows none, 1.234 is
        taken to have a point, unless `doubts_point`. Folders have their own name for a gap, so
        where the column `is_key`, NA is a level like any other."""
        self._name, self._request = name, request
        if request.text.date_format:
            dates.check_format(request.text.date_format)
        self._kind = CATEGORY if request.kinds.get(name) == CATEGORY else None
        self._is_declared = self._kind == CATEGORY
        self._may_be_text = name not in request.kinds
        self._is_boolean = False
        self._decimal, self._file_decimal = request.text.decimal, decimal
        self._doubts_point = doubts_point
        self._level_gaps = gap_spellings(request, CATEGORY)
        if is_key and request.text.missing_values is None:
            self._level_gaps = [""]
        self._is_key = is_key
        self._unit: str | None = None
        self._date_format = dates.ISO

    def _likely_decimal(self) -> str | None:
        return self._decimal or self._file_decimal or (None if self._doubts_point else ".")

    def direct_type(self, decimal: str) -> Any:
        """What the parser can convert the cells to by itself, given its decimal mark."""
        if self._kind == CATEGORY:
            return pa.dictionary(pa.int32(), pa.string())
        if self._is_boolean:
            return pa.bool_()
        is_plain = self._kind == NUMBER and not self._unit and self._likely_decimal() == decimal
        return pa.float64() if is_plain else pa.string()

    def read(self, cells: Any, where: Where) -> Values:
        """`cells` are text, or of the `direct_type`."""
        if self._kind == CATEGORY:
            return self._levels(cells, where)
        if cells.type != pa.string():
            return self._without_codes(from_arrow(cells, self._name).array)
        text = pc.utf8_trim_whitespace(cells)
        gaps = pa.array([gap.lower() for gap in gap_spellings(self._request, NUMBER)])
        text = pc.if_else(pc.is_in(pc.ascii_lower(text), gaps), None, text)
        if self._kind is None:
            if text.null_count == len(text):
                # "None" or "-" alone does not show whether it is a level or a gap among numbers.
                if self._may_be_text and self._levels(cells, where).array.max() >= 0:
                    if self._is_key:
                        return self._levels(cells, where)
                    advice = Message(
                        ", and no value yet. List it in ", Option("missing_values"), _OR_CATEGORICAL
                    )
                    cell = pc.utf8_trim_whitespace(cells)
                    self._refuse(self._levels(cells, where).array >= 0, cell, where, advice)
                return Values(NUMBER, np.full(len(text), np.nan))
            self._kind = self._request.kinds[self._name] = self._decide(text, where)
        if self._kind == CATEGORY:
            return self._levels(cells, where)
        if self._kind == DATE:
            days = dates.as_days(text, self._date_format)
            advice = Message(
                f", among dates in the form {self._date_format}. Correct it, or set ",
                Option("date_format"),
            )
            self._refuse(np.isnan(days), text, where, advice)
            if (doubtful := dates.in_doubtful_century(days, self._date_format)).any():
                row = int(doubtful.argmax())
                self._request.warn_once(
                    "century",
                    f"{where.name} has {text[row].as_py()!r} at {where.row(row)}, column "
                    f"{self._name!r}, which was read as {np.datetime64(int(days[row]), 'D')}. "
                    "Years of two digits are taken to lie from 1969 to 2068: write all four",
                )
            return Values(DATE, days)
        return self._without_codes(self._numbers(text, where))

    def _refuse(self, bad: NDArray[np.bool_], text: Any, where: Where, advice: str) -> None:
        if (bad := bad & _mask(text.is_valid())).any():
            row = int(bad.argmax())
            value = text[row].as_py()
            if "\0" in value:
                advice = _NUL_ADVICE
            elif SUMMARY.fullmatch(value):
                advice = Message(advice, ". If that row sums up the others, remove it")
            raise where.error(f"has {shortened(value)}", row, self._name, advice)

    def _decide(self, text: Any, where: Where) -> str:
        present, expected = text.drop_null(), self._request.kinds.get(self._name)
        half, stated = len(present) / 2, self._request.text.date_format
        is_number = _matches(_bare(present), "|".join(NUMBER_PATTERNS.values()))
        if stated and self._is_written_as(present, stated, is_number):
            self._date_format = stated
            return DATE
        if expected == DATE or (
            not is_number.all() and _matches(present, dates.DATE_PATTERN).sum() >= half
        ):
            self._date_format, *rivals = dates.likely_formats(text)
            if rivals:
                first, second = (
                    dates.as_days(text, form) for form in (self._date_format, rivals[0])
                )
                differ = first != second
                advice = Message(
                    ", which is an ambiguous date. Set ",
                    Option("date_format"),
                    f" to {self._date_format!r} or {rivals[0]!r}",
                )
                self._refuse(differ if differ.any() else ~differ, text, where, advice)
            return DATE
        self._is_boolean = bool(_matches(present, "^(?i:true|false)$").sum() > half)
        if expected == NUMBER or self._is_boolean or is_number.sum() >= half:
            return NUMBER
        # Many different numbers beside a word or two are measurements, and a spelling of a gap.
        parts = (present.filter(pa.array(part)) for part in (is_number, ~is_number))
        numbers, words = (len(pc.unique(part)) for part in parts)
        if numbers > _NUMBERS_PER_WORD * words:
            return NUMBER
        if (marked := _matches(present, _WRITTEN_AS_TEXT)).sum() + is_number.sum() > half:
            self._request.warn_once(
                "marked",
                f"column {self._name!r} of {where.name} has numbers that are written as text, such "
                f"as {present[int(marked.argmax())].as_py()!r}, so they were read as levels. "
                "Write them plainly, or list the column in ",
                Option("categorical"),
            )
        return CATEGORY

    @staticmethod
    def _is_written_as(text: Any, form: str, is_number: NDArray[np.bool_]) -> bool:
        fits = ~np.isnan(dates.as_days(text, form))
        if is_number.any():  # %Y%m%d would also take a number with too few digits
            width = len(dates.example(form))
            fits &= ~is_number | (pc.utf8_length(text).to_numpy() == width)
        return bool(fits.sum() > len(text) / 2)

    def _numbers(self, text: Any, where: Where) -> Floats:
        if self._is_boolean:
            is_true, is_false = _matches(text, "^(?i:true|1)$"), _matches(text, "^(?i:false|0)$")
            advice = Message(
                ", among true and false. Correct it, or list the column in ", Option("categorical")
            )
            self._refuse(~(is_true | is_false), text, where, advice)
            return np.where(is_true | is_false, is_true, np.nan)
        if not self._unit and not _matches(text, r"[^-+\d]").any():
            try:
                numbers = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
                self._unit = ""
                return numbers
            except pa.ArrowInvalid:
                pass  # a misplaced sign, which is reported below

        bare = _bare(text)
        fits = {mark: _matches(bare, pattern) for mark, pattern in NUMBER_PATTERNS.items()}
        mark = self._settle_decimal(text, bare, fits, where)
        advice = Message(", among numbers. Correct it, or list it in ", Option("missing_values"))
        if self._may_be_text:
            advice = Message(advice, _OR_CATEGORICAL)
        other = fits["." if mark == "," else ","]
        bad = ~fits[mark] & _mask(text.is_valid())
        if bad.any() and other[bad.argmax()]:
            advice = Message(
                f", among numbers whose decimal mark is {mark!r}. Correct it, or set ",
                Option("decimal"),
            )
        self._refuse(bad, text, where, advice)
        self._check_unit(text, where)
        plain = pc.replace_substring_regex(bare, f"[{_SPACES}{'.' if mark == ',' else ','}]", "")
        plain = pc.replace_substring(plain, ",", ".") if mark == "," else plain
        numbers = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return numbers / 100 if self._unit == "%" else numbers

    def _settle_decimal(
        self, text: Any, bare: Any, fits: dict[str, NDArray[np.bool_]], where: Where
    ) -> str:
        if not self._decimal:
            points, commas = (fits["."] & ~fits[","]).sum(), (fits[","] & ~fits["."]).sum()
            if points or commas:
                self._decimal = "." if points >= commas else ","
        if mark := self._decimal or self._file_decimal:
            return mark
        doubtful = _matches(bare, "[.,]" if self._doubts_point else ",") & fits["."]
        advice = Message(
            ", where the mark may be decimal or may group thousands. Set ",
            Option("decimal"),
            " to '.' or ','",
        )
        self._refuse(doubtful, text, where, advice)
        return "."

    def _check_unit(self, text: Any, where: Where) -> None:
        if self._unit is None:
            first = text.drop_null()[0].as_py()
            self._unit = next((unit for unit in _UNITS if unit in first), "")
        differs = _matches(text, f"[{_UNITS.replace(self._unit, '')}]")
        if self._unit == "%":
            differs |= ~_matches(text, "%")
        unit = f"in {self._unit}" if self._unit else "without a unit"
        self._refuse(differs, text, where, f", among numbers {unit}. Write them all alike")

    def _without_codes(self, numbers: Floats) -> Values:
        return without_codes(Values(NUMBER, numbers), self._request.text.missing_values)

    def _levels(self, cells: Any, where: Where) -> Values:
        coded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
        gaps, known = self._level_gaps, self._request.levels.get(self._name, ())
        places: dict[str, int] = {}
        recode = []
        for cell in coded.dictionary.to_pylist():
            level = level_text(cell.strip())
            if "\0" in level:
                text = cells.cast(pa.string())
                self._refuse(_mask(pc.equal(text, cell)), text, where, _NUL_ADVICE)
            if level in gaps and level not in known:
                recode.append(-1)
                continue
            if self._is_declared and level not in known:
                level = _as_in_a_frame(level, known)
            recode.append(places.setdefault(level, len(places)))
        codes = np.array(recode, dtype=np.int32).take(coded.indices.to_numpy())
        return Values(CATEGORY, codes, list(places), True)


def _as_in_a_frame(level: str, known: Any) -> str:
    """The name that this level would have, had the column been read as numbers."""
    if match := re.fullmatch(r"(-?\d+)(?:\.0+|,00?)", level):
        return match[1]
    truth = {"true": "1", "false": "0"}.get(level.lower())
    return truth if truth and truth in known else level
