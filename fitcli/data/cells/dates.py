"""Dates and times as days since 1970-01-01 UTC, whatever the machine's zone and locale."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.shapes import LONGEST_VALUE, Cells, byte_offset
from fitcli.errors import UsageError

ORDERS = ("day first", "month first")
MICROSECONDS_A_DAY = 86_400_000_000
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {"sept": 9} | {
    spelled: number for number, name in enumerate(_MONTHS.split(), 1) for spelled in (name, name[:3])
}
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_ZONE = r"(?:z|utc|gmt|(?:utc|gmt)?(?P<zone_sign>[-+])(?P<zone_hour>99)(?::?(?P<zone_minute>99))?)"
_DIRECTIVES = {
    "Y": "(?P<year>9999)",
    "y": "(?P<year>99)",
    "m": "(?P<month>99?)",
    "d": "(?P<day>99?)",
    "j": "(?P<day_of_year>9{1,3})",
    "H": "(?P<hour>99?)",
    "I": "(?P<hour>99?)",
    "M": "(?P<minute>99)",
    "S": "(?P<second>99)",
    "f": "(?P<fraction>9{1,6})9*",
    "p": r"(?P<half>[ap])\.?m\.?",
    "b": r"(?P<month_name>[a-z]{3,9})",
    "B": r"(?P<month_name>[a-z]{3,9})",
    "a": _WEEKDAY,
    "A": _WEEKDAY,
    "z": _ZONE,
    "Z": "(?:z|utc|gmt)",
    "%": "%",
}
_TIME = r"%H:%M(?::%S(?:[.,]%f)?)?(?: ?%p)?(?: ?%z)?"
_ANY_YEAR = "(?P<year>99(?:99)?)"
_NTH = "%d(?:st|nd|rd|th)?"


def _expand(template: str) -> re.Pattern[str]:
    return re.compile(re.sub("%(.)", lambda found: _DIRECTIVES[found[1]], template), re.IGNORECASE)


@cache
def grammars(reading: str) -> list[re.Pattern[str]]:
    """The patterns of one of the ORDERS, or of a format in the manner of strptime."""
    if reading not in ORDERS:
        spelled = reading.strip().replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S").replace("%-", "%")
        try:
            if "%" not in spelled:
                raise KeyError(spelled)
            return [_expand(re.escape(spelled))]
        except (KeyError, re.error) as error:
            codes = " ".join(f"%{code}" for code in _DIRECTIVES if code != "%")
            raise UsageError(
                f"can't follow --date-format {reading}", f"write it like %d/%m/%Y, each part once, from {codes}"
            ) from error
    first, second = ("%d", "%m") if reading == ORDERS[0] else ("%m", "%d")
    days = (
        "%Y(?P<gap>[-/.])%m(?P=gap)%d",
        f"(?!99-99-99(?!9)){first}(?P<gap>[-/.]){second}(?P=gap){_ANY_YEAR}",  # 24-01-15 may start with the year
        rf"{_NTH}\.?[-/ ]?%b\.?,?[-/ ]?{_ANY_YEAR}",
        rf"%b\.?[-/ ]{_NTH}(?:, ?|[-/ ]){_ANY_YEAR}",
        "%Y[-/ ]%b[-/ ]%d",
    )
    others = ("%Y[-/](?P<month>99)", "%m/%Y", r"%b\.?[-/ ]%Y", "%Y%m%dT%H%M%S%z?", _TIME)
    return [_expand(rf"(?:%a,? )?{day}(?:(?:T|:|,? +){_TIME})?") for day in days] + [*map(_expand, others)]


class Spelling(NamedTuple):
    """Where the cells of one shape keep each part of a moment."""

    spans: dict[str, tuple[int, int]]
    words: dict[str, str]


@lru_cache(maxsize=4096)
def spelling(shape: str, reading: str) -> Spelling | None:
    if len(shape) > LONGEST_VALUE or "99" not in shape:
        return None
    start, end = len(shape) - len(shape.lstrip()), len(shape.rstrip())
    for grammar in grammars(reading):
        if match := grammar.fullmatch(shape, start, end):
            parts = {name: text.lower() for name, text in match.groupdict().items() if text}
            if parts.get("month_name", "may") in _MONTH_NUMBERS:
                spans = {
                    name: (byte_offset(shape, match.start(name)), byte_offset(shape, match.end(name)))
                    for name, text in parts.items()
                    if text.isdigit()
                }
                return Spelling(spans, parts)
    return None


def read_dates(cells: Cells, reading: str) -> Array:
    """NaN where a cell is not a date."""
    days = np.full(len(cells.codes), np.nan)
    for shape, rows in cells.by_shape():
        if how := spelling(shape, reading):
            days[rows] = _days(cells.data, cells.bounds[rows].astype(np.intp), how)
    return days


def _days(data: Array, starts: Array, how: Spelling) -> Array:
    def part(name: str, default: int = 0) -> Array:
        if name not in how.spans:
            return np.array(default)
        number = np.zeros(len(starts), np.int32)
        for offset in range(*how.spans[name]):
            number = number * 10 + (data[offset:].take(starts) & 15)
        return number

    year, day, hour = part("year", 1970), part("day", 1), part("hour")
    minute, second = part("minute"), part("second")
    month = part("month", _MONTH_NUMBERS[how.words.get("month_name", "jan")])
    if how.words.get("year") == "99":
        year = year + np.where(year < 69, 2000, 1900)
    valid = (month >= 1) & (month <= 12) & (minute < 60) & (second <= 60)
    valid = valid & ((hour < 24) | (hour * 3600 + minute * 60 + second == 86_400))
    if "half" in how.words:
        valid = valid & (hour <= 12)
        hour = hour % 12 + 12 * (how.words["half"] == "p")
    months, span = (year - 1970) * 12 + month - 1, 1
    if "day_of_year" in how.spans:
        day, span = part("day_of_year"), 12
    first = months.min()
    month_starts = np.arange(first, months.max() + span + 1).astype("M8[M]").astype("M8[D]").astype(np.int64)
    date = month_starts[months - first] + day - 1
    valid = valid & (day >= 1) & (date < month_starts[months - first + span])
    zone = (part("zone_hour") * 60 + part("zone_minute")) * (-1 if how.words.get("zone_sign") == "-" else 1)
    seconds = date * 86_400 + ((hour * 60 + minute - zone) * 60 + second)
    microseconds = seconds * 1_000_000 + part("fraction") * 10 ** (6 - len(how.words.get("fraction", "")))
    return np.where(valid, microseconds / MICROSECONDS_A_DAY, np.nan)


def iso_text(days: float) -> str:
    """A day count as ISO text: the date alone at midnight, else to the second."""
    if not abs(days) < 1e9:
        return "n/a" if np.isnan(days) else f"{days:g} days from 1970-01-01"
    return str(np.datetime64(round(days * 86_400), "s")).removesuffix("T00:00:00")
