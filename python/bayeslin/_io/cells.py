"""A column of a text file's cells as values.

`TextReader` says what cells mean, one different cell at a time. Arrow is much quicker at plain
numbers and times, in which nearly every cell differs, so it converts a column of nothing else.
"""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin._columns.frames import Where
from bayeslin._columns.schema import CATEGORY, DATE, NUMBER
from bayeslin._columns.series import from_arrow
from bayeslin._columns.text.dates import may_be_compact
from bayeslin._columns.text.reader import TextReader
from bayeslin._columns.values import WHOLE_FLOATS, Values
from bayeslin._columns.zones import offset_days

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DATE_AND_TIME = re.compile(r"\S+ \d\d?:\d\d(?P<seconds>:\d\d)?(?P<half> [AP]M)?")
_NANOSECONDS_A_DAY = 86_400 * 10**9
_LAST_NANOSECOND_DAY = 106_750


def read_cells(name: str, cells: Any, reader: TextReader, where: Where) -> Values:
    """Read an Arrow array of text, of codes for text, or of numbers that the parser converted."""
    if cells.type == pa.string():
        converted = _converted(name, cells, reader)
        if converted is not None and getattr(converted.type, "tz", None):
            times = from_arrow(converted, name)._replace(zone=None, offsets=_offsets(cells))
            return reader.read(name, times, where)
        cells = cells.dictionary_encode() if converted is None else converted
    is_text = pa.types.is_dictionary(cells.type)
    return reader.read(name, _as_levels(cells) if is_text else from_arrow(cells, name), where)


def _offsets(times: Any) -> Any:
    """Return the offset from UTC at the end of each ISO time, or None if they all end in Z."""
    if pc.all(pc.ends_with(times, "Z")).as_py():
        return None
    ends = _as_levels(pc.utf8_slice_codeunits(times, -6).dictionary_encode())
    found = [re.search(r"[-+]\d\d(:?\d\d)?$", end) for end in ends.levels]
    days = [offset_days(each[0]) if each else 0 for each in found]
    return np.array([*days, 0])[ends.array]


def _as_levels(coded: Any) -> Values:
    return Values(CATEGORY, coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist())


def _converted(name: str, text: Any, reader: TextReader) -> Any:
    kind = reader.kinds.get(name)
    text = pc.if_else(pc.is_in(text, pa.array(reader.gap_spellings(NUMBER))), None, text)
    if kind == CATEGORY or name in reader.lone_words or text.null_count == len(text):
        return None
    first = text[pc.index(text.is_valid(), True).as_py()].as_py()
    if kind != NUMBER and not reader.date_format and _ISO_DATE.match(first):
        earliest, latest = pc.min_max(text).as_py().values()
        if earliest < "1678" or latest >= "2262":  # older pyarrow lets nanoseconds overflow
            return None
        times = _cast(text, pa.timestamp("ns", "UTC" if re.search(":.*[-+Z]", first) else None))
        if times is not None:
            reader.kinds[name] = DATE
        return times
    if kind == DATE and (found := _DATE_AND_TIME.fullmatch(first)):
        form = ("%I:%M" if found["half"] else "%H:%M") + (":%S" if found["seconds"] else "")
        return _dates_with_times(name, text, form + (" %p" if found["half"] else ""), reader)
    return _plain_numbers(name, text, reader) if reader.may_be_plain(name) else None


def _cast(text: Any, kind: Any) -> Any:
    try:
        text[:64].cast(kind)  # Arrow would word an error for every bad cell
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def _dates_with_times(name: str, text: Any, time_format: str, reader: TextReader) -> Any:
    """Read the dates and the times of day apart, because there are few different dates."""
    with suppress(ValueError):
        parts = pc.split_pattern(text, " ", max_splits=1)
        times = pc.strptime(pc.list_element(parts, 1), time_format, "s").cast(pa.int64())
        dates = _as_levels(pc.list_element(parts, 0).dictionary_encode())
        days = reader.read(name, dates, Where()).array
        if np.nanmax(np.abs(days)) < _LAST_NANOSECOND_DAY:
            seconds = times.fill_null(0).to_numpy() % 86_400
            ticks = np.nan_to_num(days).astype(np.int64) * _NANOSECONDS_A_DAY + seconds * 10**9
            return pa.array(ticks, pa.timestamp("ns"), mask=np.isnan(days))
    return None


def _plain_numbers(name: str, text: Any, reader: TextReader) -> Any:
    if (decimal := reader.likely_decimal(name)) != ".":
        text = pc.replace_substring(text, ".", "?")
        text = pc.replace_substring(text, ",", ".") if decimal else text
    if (converted := _cast(text, pa.float64())) is None:
        return None
    numbers = converted.drop_null().to_numpy()
    is_whole = (numbers == np.floor(numbers)).all()
    if np.isnan(numbers).any() or (is_whole and np.abs(numbers).max() >= WHOLE_FLOATS):
        return None
    if name in reader.keys and not is_whole:
        return None
    if is_whole and reader.is_inferred(name):
        has_codes = pc.match_substring_regex(text.filter(pc.starts_with(text, "0")), r"^0\d")
        if has_codes.true_count or (name not in reader.kinds and may_be_compact(numbers)):
            return None
    reader.settle_as_plain(name, None if is_whole else decimal)
    return converted
