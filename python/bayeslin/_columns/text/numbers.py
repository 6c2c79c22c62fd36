"""Numbers written as text, with their signs, grouped thousands and units."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslin._base.arguments import Floats
from bayeslin._columns.text.shapes import by_shape

BOOLEAN = "true and false"  # stands for the unit of a column of those words

_SPACES = " '\u2019\u00a0\u202f\u2009"
_CURRENCY = r"[A-Z]{0,2}[$¢£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN"
_CURRENCY += r"|(?:[kK]r|R[sp])\.?(?=\s)|[円元원]"
_SIGN = r"[-+\u2212\u2013]"
_NUMBER = re.compile(
    rf"(?P<bracket>\()?(?P<sign>{_SIGN})?(?:(?P<currency>{_CURRENCY})\s*(?P<late_sign>-)?)?"
    rf"(?P<digits>[.,]?\d(?:[\d.,]|[{_SPACES}]\d)*(?:[eE][-+]?\d+)?|(?i:inf|infinity)$)"
    rf"(?:(?P<trailing_sign>-)|(?P<space>\s*)(?P<unit>{_CURRENCY}|[%‰°℃℉㎡/]|[^\W\d_])"
    r"(?P<rest>(?:[^\W\d_]|[/°%²³]|(?<=sq|cu|fl)\.? ){0,11}(?:(?<!/)[23])?\.?)"
    r"(?: old| ago| per [a-z]+)?)?(?(bracket)\))"
)
_UNITS = re.compile(
    rf"{_CURRENCY}|[%‰℃℉㎡]|°[CF]?|[kKMB]|bn|(?i:[kmcµμn]?[gmls][²³23]?|lb|oz|ft|in|mi|yd|ha|mph|"
    r"k[pm]h|km/h|m/s|k?cal|[kmg]?(wh?|hz|pa)|[kmgt]i?b|sec|min|h|hr|day|week|month|yr|year|px|hp"
    r"|(sq|cu|fl)\.? ?[a-z]+)"
)


# Text like this is a quantity that cannot be read as one number, and so must not become a level:
# ~10, 1h 30m, 5'10", 4.5/5 and 1 1/2.
PLAINLY_A_QUANTITY = re.compile(
    r"[~≈] ?\d.*|\d+ ?(?:[dhm]|hrs?|hours?|min|ft|st|lbs?)( \d+ ?[a-z]+){1,2}|\d+' ?\d+(\"|'')?"
    r"|\d+\.\d+ ?/ ?\d+|\d+ \d+/\d+"
)


_DURATION = re.compile(r"(-?\d+) days?,? \+?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def duration_days(cell: str) -> float | None:
    """Return the days in a duration as pandas and Python print it, such as 1 days 02:00:00."""
    if not (found := _DURATION.fullmatch(cell)):
        return None
    days, hours, minutes, seconds = map(float, found.groups())
    return (((days * 24 + hours) * 60 + minutes) * 60 + seconds) / 86_400


def _digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d?\d?([{thousands}{_SPACES}]\d\d\d)+"
    if thousands == ",":
        grouped += r"|[1-9]\d?(,\d\d)+,\d\d\d"  # lakhs and crores
    digits = rf"(\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"({digits})([eE][+-]?\d+)?|(?i:inf|infinity)")


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}
_AS_PYTHON = {
    ".": str.maketrans("", "", _SPACES + ","),
    ",": str.maketrans(",", ".", _SPACES + "."),
}


class Form(NamedTuple):
    """How a cell writes its number. Cells that differ only in their digits have the same form."""

    marks: str = ""  # the decimal marks with which it can be read; none if it is no number
    digits: slice = slice(0)
    sign: float = 1.0
    unit: str = ""
    is_unit_apart: bool = False  # a space comes before the unit
    is_whole: bool = False  # it has nothing but digits, apart from its sign and unit
    is_code: bool = False  # it is all digits, and starts with a zero that a number would not have

    @property
    def has_known_unit(self) -> bool:
        return bool(_UNITS.fullmatch(self.unit) or re.match(_CURRENCY, self.unit + " "))


def form_of(cell: str) -> Form:
    if cell.lower() in ("true", "false"):
        return Form(".,", unit=BOOLEAN)
    if not (found := _NUMBER.fullmatch(cell)):
        return Form(".,", unit="day") if _DURATION.fullmatch(cell) else Form()
    signs = list(filter(None, found.group("bracket", "sign", "late_sign", "trailing_sign")))
    if len(signs) > 1:
        return Form()
    digits, unit = found["digits"], found["unit"] or ""
    if rest := found["rest"]:
        unit += rest.removesuffix(".").removesuffix("s" if len(rest) > 1 else "")
    return Form(
        marks="".join(mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits)),
        digits=slice(*found.span("digits")),
        sign=-1.0 if signs and signs != ["+"] else 1.0,
        unit=(found["currency"] or "") + unit,
        is_unit_apart=bool(found["space"]),
        is_whole=digits.isdecimal(),
        is_code=cell.isdecimal() and cell[0] == "0" and len(cell) > 1,
    )


def is_number(cell: str) -> bool:
    form = form_of(cell)
    return bool(form.marks) and (not form.unit or form.has_known_unit)


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(rf"(?:{_CURRENCY}) ", unit + " "))


def shown_decimal(forms: Sequence[Form]) -> str | None:
    """Return the decimal mark, if some numbers can be read with only that one, and none with only
    the other."""
    marks = {form.marks for form in forms if len(form.marks) == 1}
    return marks.pop() if len(marks) == 1 else None


def _in_digits(cell: str, decimal: str) -> str:
    """Return the number that a duration, or the word true or false, stands for."""
    if cell[0] in "tTfF":
        return str(int(cell[0] in "tT"))
    return str(duration_days(cell)).replace(".", decimal)


class Numbers:
    """Some cells, and the form of each."""

    def __init__(self, cells: Sequence[str]) -> None:
        self.cells = cells
        self.examples, self.shapes = by_shape(cells)
        self.forms = [form_of(example) for example in self.examples]

    def values(self, decimal: str) -> Floats:
        """Return the number in each cell. All must be readable with this decimal mark."""
        forms, table = self.forms, _AS_PYTHON[decimal]
        parts = [form.digits for form in forms]
        pairs = zip(self.cells, self.shapes.tolist(), strict=True)
        digits = [cell[parts[shape]] or _in_digits(cell, decimal) for cell, shape in pairs]
        plain = "\0".join(digits).translate(table).split("\0")
        divisors = np.array([form.sign * (100 if form.unit == "%" else 1) for form in forms])
        return np.fromiter(map(float, plain), np.float64) / divisors[self.shapes]
