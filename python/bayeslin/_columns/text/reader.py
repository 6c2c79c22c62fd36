"""Turning a column of text into numbers, dates or levels, or refusing it by its first bad cell."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin._base.messages import Message, Option
from bayeslin._columns.frames import Where
from bayeslin._columns.schema import CATEGORY, DATE, NUMBER, as_number, level_text
from bayeslin._columns.text import dates
from bayeslin._columns.text.kinds import kind_of, kind_of_key
from bayeslin._columns.text.notation import DATE_ORDERS, PLAIN, Notation, Spelling, TextOptions
from bayeslin._columns.text.numbers import (
    BOOLEAN,
    PLAINLY_A_QUANTITY,
    Numbers,
    is_currency,
    shown_decimal,
)
from bayeslin._columns.values import Values, as_categories, from_numpy
from bayeslin._columns.zones import written_offsets

_GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "#NA", "<NA>", "\\N", "?"]
# Among text these may well be levels, so they are missing only among numbers and dates.
_NUMBER_GAPS = [
    *["na", "n.a.", "None", "nil", "NaT", "missing", "-", "--", "\u2013", "\u2014", ".", ".."],
    *["-nan", "+nan", "nan(ind)", "-nan(ind)", "nan(snan)", "1.#QNAN", "-1.#QNAN", "-1.#IND"],
    *["#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!", "#NAME?"],
]
# Exporters write '007 or ="007" to keep a spreadsheet from changing the digits.
_GUARDED = re.compile(r"""(?:="|['=])([-+]?(?:\d[\d.,]*|inf))['"]?""")
# Pasted text brings invisible characters, and East Asian keyboards bring wide ones.
_TYPOGRAPHY = dict.fromkeys([*range(0x200B, 0x2010), *range(0x202A, 0x202F), 0xFEFF]) | {
    code: code - 0xFEE0 for code in range(0xFF01, 0xFF3B)
}
_OR_CATEGORICAL = Message(", or list the column in ", Option("categorical"))
_SHOWN_CHARACTERS = 60
_MOST_LABELS = 2
_NO_OPTIONS, _UNSETTLED = TextOptions(), Spelling()


def shortened(text: str) -> str:
    """Return the start of `text` in quotes, for an error."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")


def read_text(
    values: Values,
    name: str,
    kind: str,
    notation: Notation,
    where: Where,
    levels: Collection[str] = (),
) -> Values:
    """Read a column that a model is to predict from, as the model's own table was read."""
    if values.kind == kind != CATEGORY and not notation.missing_values:
        return values
    reader = TextReader(remembered=notation, kinds={name: kind}, levels={name: levels})
    reader.hold_to_remembered()
    return reader.read(name, values, where)


class NotLevels(Exception):
    """A column that was presumed to hold levels has cells that look like numbers or dates."""


class _Cells(NamedTuple):
    """The different cells of a column that are not missing."""

    name: str
    texts: list[str]
    codes: NDArray[Any]  # each row's place among `texts`, or -1
    where: Where

    def refuse(self, is_bad: Any, *advice: str | Option) -> None:
        """Raise for the first row whose text is bad, if there is one."""
        if np.any(is_bad):
            row = int(np.append(is_bad, False)[self.codes].argmax())
            problem = f"has {shortened(self.texts[self.codes[row]])}"
            raise self.where.error(problem, row, self.name, Message(*advice))


class TextReader:
    """Reads the text of one table, a block of a column at a time.

    The first cells that show a column's kind, decimal mark, unit or order of day and month settle
    it for all that follow. What a model has `remembered` decides where the cells are ambiguous.
    `kinds` has the columns whose kind is known in advance, and `levels` a model's levels.
    The text of `keys` stays text, from the first block that is not all whole numbers or all dates.
    """

    def __init__(
        self,
        options: TextOptions = _NO_OPTIONS,
        remembered: Notation = PLAIN,
        kinds: Mapping[str, str] | None = None,
        levels: Mapping[str, Collection[str]] | None = None,
        keys: Collection[str] = (),
    ) -> None:
        self.options, self.remembered = options, remembered
        self.keys = set(keys).difference(kinds or ())
        self.kinds, self._given = dict(kinds or {}), set(kinds or ())
        self.spellings: dict[str, Spelling] = {}
        self.decimal = options.decimal  # for the columns that have not shown their own
        self.point_may_group = False  # whether 1.234 is ambiguous when no other number shows a mark
        self._marks_differ = False
        self.lone_words: dict[str, str] = {}  # of the columns that have had nothing else so far
        self.late_codes: set[str] = set()  # columns that were read as numbers until a leading zero
        self.presumed: Collection[str] = ()  # columns that are in `kinds` as levels, unseen
        self.may_be_labels: Collection[str] = ()  # of numbers, or else of two words for yes and no
        self._levels, self._remembered = levels or {}, dict(remembered.columns)
        self.date_format = options.date_format or remembered.date_format
        if self.date_format:
            dates.check_format(self.date_format)
        codes = options.missing_values
        self._codes = remembered.missing_values if codes is None else tuple(codes)

    @property
    def notation(self) -> Notation:
        decimal, columns = self.decimal or self.remembered.decimal, {}
        for name, (mark, unit, order) in self.spellings.items():
            if mark not in (None, decimal) or unit or order:
                columns[name] = Spelling(mark, unit or None, order)
        delimiter, encoding = self.options.delimiter, self.options.encoding
        listed = tuple(sorted(columns.items()))
        found = Notation(delimiter, decimal, self.date_format, encoding, self._codes, listed)
        return found.joined(self.remembered)

    def hold_to_remembered(self) -> None:
        """Let no cell overrule the model, so that a row means the same among any other rows."""
        for name in self.kinds:
            mark, _, order = self._recalled(name)
            self.spellings[name] = Spelling(mark or self.remembered.decimal, None, order)

    def gap_spellings(self, kind: str) -> list[str]:
        if self._codes is not None:
            return ["", *self._codes]
        return _GAPS if kind == CATEGORY else _GAPS + _NUMBER_GAPS

    def spelling(self, name: str) -> Spelling:
        return self.spellings.get(name, _UNSETTLED)

    def _recalled(self, name: str) -> Spelling:
        return self._remembered.get(name, _UNSETTLED)

    def may_be_plain(self, name: str) -> bool:
        """Return whether the column may hold numbers with no unit, which any parser can read."""
        has_unit = self.spelling(name).unit or self._recalled(name).unit
        is_open = name in self.kinds or not self.date_format
        return self.kinds.get(name, NUMBER) == NUMBER and is_open and not has_unit

    def start_file(self, decimal: str | None, *, point_may_group: bool) -> None:
        """Begin a file whose first rows show this decimal mark, or none.

        It keeps the mark of the files before it unless it shows the other. Once files have
        differed, each must show its own.
        """
        if decimal and not self.options.decimal:
            earlier = self.decimal or next(
                filter(None, (each.decimal for each in self.spellings.values())), decimal
            )
            self._marks_differ |= decimal != earlier
        if self._marks_differ:
            self.spellings = {
                name: each._replace(decimal=None) for name, each in self.spellings.items()
            }
        self.decimal = decimal if self._marks_differ else self.decimal or decimal
        self.point_may_group = point_may_group or self._marks_differ

    def settle_as_plain(self, name: str, decimal: str | None) -> None:
        """Note that a parser has found plain numbers, with this mark if any had a fraction."""
        self.kinds[name] = NUMBER
        self.spellings[name] = Spelling(self.spelling(name).decimal or decimal, "")

    def decimal_of(self, name: str) -> str | None:
        """Return the decimal mark of a column, if it has been stated, shown or remembered."""
        return (
            self.options.decimal
            or self.spelling(name).decimal
            or self.decimal
            or self._recalled(name).decimal
            or self.remembered.decimal
        )

    def likely_decimal(self, name: str) -> str | None:
        return self.decimal_of(name) or (None if self.point_may_group else ".")

    def is_inferred(self, name: str) -> bool:
        """Return whether the kind of this column is left to its cells."""
        return name not in self._given

    def read(self, name: str, values: Values, where: Where) -> Values:
        """Return what `values` mean. Numbers and dates only lose the codes for a missing value."""
        kind = self.kinds.get(name)
        if values.kind == NUMBER and kind == DATE and dates.may_be_compact(values.array):
            values = as_categories(values)
        if values.kind == NUMBER and kind == CATEGORY and np.isnan(values.array).all():
            values = Values(CATEGORY, np.full(len(values.array), -1, np.int32))
        if values.kind != CATEGORY:
            return self._without_codes(values)
        if name in self.presumed and self._kind_of(self._cells(name, values, where)) != CATEGORY:
            raise NotLevels(name)
        if kind == CATEGORY and not self.is_inferred(name):
            return as_categories(self._as_levels(name, values, where))
        if kind == CATEGORY or (kind is None and values.is_declared):
            return self._as_levels(name, values, where)
        cells = self._cells(name, values, where)
        if not cells.texts:
            return self._without_values(name, values, where)
        if name in self.may_be_labels and self._are_labels(cells):
            return self._as_levels(name, values, where)
        if name in self.keys:
            kind = self.kinds[name] = kind_of_key(cells.texts, self.date_format)
        elif kind is None:
            kind = self.kinds[name] = self._kind_of(cells)
        if kind == CATEGORY:
            return self._as_levels(name, values, where)
        if word := self.lone_words.get(name):
            advice = f", after rows that held only {word!r}. List that in "
            cells.refuse(
                [True] * len(cells.texts), advice, Option("missing_values"), _OR_CATEGORICAL
            )
        if kind == DATE:
            times = self._dates(cells)
            values = from_numpy(np.append(times, np.array(["NaT"], times.dtype))[cells.codes], name)
            if (offsets := written_offsets(cells.texts)) is None:
                return values
            return values._replace(offsets=np.append(offsets, 0)[cells.codes])
        return self._without_codes(self._numbers(cells))

    def _are_labels(self, cells: _Cells) -> bool:
        if cells.name in self.spellings or len(cells.texts) > _MOST_LABELS:
            return False
        return not any(form.marks for form in Numbers(cells.texts).forms)

    def _kind_of(self, cells: _Cells) -> str:
        return kind_of(cells.texts, np.bincount(cells.codes + 1)[1:], self.date_format)

    def _without_values(self, name: str, values: Values, where: Where) -> Values:
        """A word such as None alone does not show whether it is a level or a gap among numbers."""
        levels = self._as_levels(name, values, where)
        if name not in self.kinds and (levels.array >= 0).any():
            self.lone_words[name] = levels.levels[levels.array.max()]
            return levels
        return Values(self.kinds.get(name, NUMBER), np.full(len(values.array), np.nan))

    def _without_codes(self, values: Values) -> Values:
        """A code such as -999 is matched by its value, so -999.0 is missing too."""
        if not self._codes or values.kind != NUMBER:
            return values
        texts = [code.replace(",", ".") if self.decimal == "," else code for code in self._codes]
        numbers = [number for number in map(as_number, texts) if number is not None]
        # A float32 column holds the code as float32 rounds it.
        dtype = values.array.dtype if values.array.dtype.kind == "f" else None
        is_code = np.isin(values.array, np.array(numbers, dtype=dtype))
        return values.with_gaps(is_code) if is_code.any() else values

    def _trimmed(self, name: str, values: Values, where: Where) -> list[str]:
        texts = list(map(str.strip, values.levels))
        joined = "\n" + "\n".join(texts)
        if "\0" in joined:
            is_used = np.isin(np.arange(len(texts)), values.array)
            has_nul = is_used & ["\0" in text for text in texts]
            advice = ", which holds a NUL character. Remove it"
            _Cells(name, texts, values.array, where).refuse(has_nul, advice)
        if "\n'" in joined or "\n=" in joined:
            texts = [found[1] if (found := _GUARDED.fullmatch(text)) else text for text in texts]
        return texts if joined.isascii() else list(map(level_text, texts))

    def _cells(self, name: str, values: Values, where: Where) -> _Cells:
        texts = self._trimmed(name, values, where)
        if not all(map(str.isascii, texts)):
            texts = [text.translate(_TYPOGRAPHY) for text in texts]
        gaps = {gap.lower() for gap in self.gap_spellings(NUMBER)}
        is_kept = np.zeros(len(texts) + 1, dtype=bool)
        is_kept[values.array] = True
        is_kept &= [*(text.lower() not in gaps for text in texts), False]
        places = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
        kept = [texts[j] for j in np.flatnonzero(is_kept).tolist()]
        return _Cells(name, kept, places[values.array], where)

    def _as_levels(self, name: str, values: Values, where: Where) -> Values:
        texts, known = self._trimmed(name, values, where), self._levels.get(name, ())
        # A categorical type has its own way to mark a gap, so NA is a level there.
        spellings = (self._codes or ()) if values.is_declared else self.gap_spellings(CATEGORY)
        gaps = {gap for gap in spellings if gap not in known}
        if not self.is_inferred(name):
            texts = [text if text in known else _as_in_a_frame(text, known) for text in texts]
        if texts == values.levels and gaps.isdisjoint(texts):
            return values
        places: dict[str, int] = {}
        recode = [-1 if text in gaps else places.setdefault(text, len(places)) for text in texts]
        codes = np.array([*recode, -1], dtype=np.int32)[values.array]
        return values._replace(array=codes, levels=list(places))

    def _numbers(self, cells: _Cells) -> Values:
        name, numbers = cells.name, Numbers(cells.texts)
        forms, shapes = numbers.forms, numbers.shapes
        advice = Message(
            ", among numbers. Correct it or remove its row, or list it in ",
            Option("missing_values"),
        )
        if self.is_inferred(name):
            advice = Message(advice, " or the column in ", Option("categorical"))
        if not any(form.marks for form in forms) and name not in self.spellings:
            advice = Message(", which must hold numbers")
        if self.is_inferred(name) and any(map(PLAINLY_A_QUANTITY.fullmatch, numbers.examples)):
            advice = Message(", which is not one number. Write it as one", _OR_CATEGORICAL)
        cells.refuse(np.array([not form.marks for form in forms])[shapes], advice)
        are_whole = all(form.is_whole for form in forms) and not self.spelling(name).decimal
        if self.is_inferred(name) and are_whole and any(form.is_code for form in forms):
            self.late_codes.add(name)
            cells.refuse(
                np.array([form.is_code for form in forms])[shapes],
                ", whose leading zero makes it a code, among numbers. List the column in ",
                Option("categorical"),
            )
        mark = self._settle_decimal(cells, numbers)
        self._settle_unit(cells, numbers)
        parsed = np.append(numbers.values(mark), np.nan)

        def integers() -> NDArray[Any]:
            pairs = zip([*cells.texts, "0"], parsed.tolist(), strict=True)
            exact = [int(text) if re.fullmatch(r"-?\d{1,300}", text) else x for text, x in pairs]
            return np.array(exact, dtype=object)[cells.codes]

        return Values(NUMBER, parsed[cells.codes]).keeping(integers)

    def _settle_decimal(self, cells: _Cells, numbers: Numbers) -> str:
        name, forms, shapes = cells.name, numbers.forms, numbers.shapes
        spelling = self.spelling(name)
        only = [np.array([form.marks == mark for form in forms])[shapes].sum() for mark in ".,"]
        shown = ("." if only[0] >= only[1] else ",") if any(only) else None
        mark = self.options.decimal or spelling.decimal or shown or self.decimal_of(name)
        if mark is None:  # then 1,234 is ambiguous, and 1.234 may be
            marks = set(",." if self.point_may_group else ",")
            cells.refuse(
                np.array([not marks.isdisjoint(cell) for cell in numbers.examples])[shapes],
                ", where the mark may be decimal or may group thousands. Set ",
                Option("decimal"),
                " to '.' or ','",
            )
        mark = mark or "."
        cells.refuse(
            np.array([mark not in form.marks for form in forms])[shapes],
            f", among numbers whose decimal mark is {mark!r}. Correct it, or set ",
            Option("decimal"),
        )
        if not all(form.is_whole or form.unit == BOOLEAN for form in forms):
            self.spellings[name] = spelling._replace(decimal=mark)
            self.decimal = self.decimal or shown_decimal(forms)
        return mark

    def _settle_unit(self, cells: _Cells, numbers: Numbers) -> None:
        name, forms = cells.name, numbers.forms
        spelling, remembered = self.spelling(name), self._recalled(name).unit
        unit = remembered or spelling.unit
        if unit is None:
            counts = np.bincount(numbers.shapes[cells.codes[cells.codes >= 0]])
            totals = {form.unit: 0 for form in forms}
            for form, count in zip(forms, counts, strict=True):
                totals[form.unit] += count
            unit = max(totals, key=lambda each: (is_currency(each), totals[each]))
        allowed = {unit, ""} if is_currency(unit) or remembered not in (None, "%") else {unit}
        is_bad = np.array([form.unit not in allowed for form in forms])[numbers.shapes]
        if unit == BOOLEAN:
            is_bad &= [text not in ("0", "1") for text in cells.texts]
        elif not self.is_inferred(name) and not remembered:
            is_word = [
                bool(form.unit) and not (form.has_known_unit or form.is_unit_apart)
                for form in forms
            ]
            is_bad |= np.array(is_word)[numbers.shapes]
        among = BOOLEAN if unit == BOOLEAN else f"numbers in {unit}" if unit else "numbers"
        advice = _OR_CATEGORICAL if self.is_inferred(name) else ""
        cells.refuse(is_bad, f", among {among}. Write them all alike", advice)
        self.spellings[name] = spelling._replace(unit=unit)

    def _dates(self, cells: _Cells) -> NDArray[Any]:
        spelling = self.spelling(cells.name)
        if self.date_format:
            found = dates.parse_as_stated(cells.texts, self.date_format)
        elif spelling.date_order:
            found = dates.parse_dates(cells.texts, spelling.date_order)
        else:
            found = self._settle_date_order(cells)
        order = self.spelling(cells.name).date_order
        form = self.date_format or (order and "/".join(order))
        cells.refuse(
            np.isnat(found.times),
            f", among dates in the form {form}" if form else ", among dates",
            ". Correct it or remove its row, or set ",
            Option("date_format"),
            _OR_CATEGORICAL if self.is_inferred(cells.name) else "",
        )
        advice = ", whose year may lie in either century. Write all four digits of the years"
        cells.refuse(found.lacks_century, advice)
        return found.times

    def _settle_date_order(self, cells: _Cells) -> dates.Dates:
        """Take the order of day, month and year under which the most cells are dates."""
        readings = {order: dates.parse_dates(cells.texts, order) for order in DATE_ORDERS}
        n_bad = {order: np.isnat(found.times).sum() for order, found in readings.items()}
        best, *rivals = (order for order in DATE_ORDERS if n_bad[order] == min(n_bad.values()))
        remembered = self._recalled(cells.name).date_order
        if remembered and remembered in (best, *rivals):
            best, rivals = remembered, []
        for rival in rivals:
            differ = readings[best].times.view(np.int64) != readings[rival].times.view(np.int64)
            if differ.any():
                cell = cells.texts[differ.argmax()]
                cells.refuse(
                    differ,
                    ", which is an ambiguous date. Set ",
                    Option("date_format"),
                    f" to {dates.format_like(cell, best)!r} or {dates.format_like(cell, rival)!r}",
                )
        if not rivals:
            self.spellings[cells.name] = Spelling(date_order=best)
        return readings[best]


def _as_in_a_frame(level: str, known: Collection[str]) -> str:
    """Return the name that this level would have, had its column been read as numbers."""
    if found := re.fullmatch(r"(-?\d+)(?:\.0+|,00?)", level):
        return found[1]
    truth = {"true": "1", "false": "0"}.get(level.lower())
    return truth if truth and truth in known else level
