"""Dates and times as days since 1970-01-01 UTC, whatever the zone and locale of the machine.

The ways of writing them are patterns over the shape of a cell, in which every digit is a 9.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.shapes import LONGEST_VALUE, Cells, Numbers, byte_offset
from fitcli.errors import UsageError

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = ORDERS = ("day first", "month first", "year first")
TIME_ALONE = "time alone"
WITHOUT_YEAR = ("%b %d %H:%M:%S", "%b %d %H:%M:%S.%f", "%b %d %H:%M")  # as system logs are stamped
DECIMAL_MONTHS = "%Y.%o"  # as a number, October 2022 is 2022.1
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MONTHS = "january february march april may june july august september october november december"
MONTHS = {"sept": 9} | {
    spelled: number for number, name in enumerate(_MONTHS.split(), 1) for spelled in (name, name[:3])
}
# CST, BST and IST are left out, since each is the name of more than one zone.
ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
ZONE_HOURS |= {"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}

_ZONE_NAME = f"(?P<zone_name>{'|'.join(ZONE_HOURS)})"
_WEEKDAY = rf"(?P<weekday_name>{'|'.join(WEEKDAYS)})[a-z]*"
_MONTH_NAME = "(?P<month_name>[a-z]{3,9})"
_OFFSET = "(?P<zone_sign>[-+])(?P<zone_hour>99|9$)(?::?(?P<zone_minute>99)(?::?(?P<zone_second>99))?)?"
_DIRECTIVES = {
    "Y": "(?P<year>9999)",
    "y": "(?P<year>99)",
    "m": "(?P<month>99?)",
    "o": "(?:(?P<month>99)|(?P<tens_of_months>9))",
    "q": "(?P<quarter>9)",
    "b": _MONTH_NAME,
    "B": _MONTH_NAME,
    "d": " ?(?P<day>99?)",
    "j": "(?P<day_of_year>9{1,3})",
    "G": "(?P<year>9999)",
    "V": "(?P<iso_week>99?)",
    "U": "(?P<sunday_week>99?)",
    "W": "(?P<monday_week>99?)",
    "a": _WEEKDAY,
    "A": _WEEKDAY,
    "u": "(?P<weekday>9)",
    "w": "(?P<weekday>9)",
    "H": "(?P<hour>99?)",
    "I": "(?P<hour>99?)",
    "M": "(?P<minute>99?)",
    "S": "(?P<second>99?)",
    "f": "(?P<fraction>9{1,9})9*",
    "p": r"(?P<half>[ap])\.?m\.?",
    "s": "(?P<unix_second>9{9,11})",
    "z": f"(?:{_ZONE_NAME}|(?:utc|gmt)?{_OFFSET})",
    "Z": _ZONE_NAME,
    "%": "%",
}
_SHORTHANDS = {
    "c": "%a %b %d %H:%M:%S %Y",
    "x": "%m/%d/%y",
    "D": "%m/%d/%y",
    "F": "%Y-%m-%d",
    "X": "%H:%M:%S",
    "T": "%H:%M:%S",
    "R": "%H:%M",
    "r": "%I:%M:%S %p",
    "e": "%d",
    "k": "%H",
    "l": "%I",
    "h": "%b",
    "P": "%p",
    "n": " ",
    "t": " ",
}
_CLOCK = "%H:(?P<minute>99)(?::(?P<second>99)(?:[.,]%f)?)?"
_TIME = rf"{_CLOCK}(?:\s?%p)?(?: ?%z(?: (?<=9 )[a-z]{{3,4}})?)?"  # Go writes the zone's name after its offset
_ANY_YEAR = "(?P<year>99(?:99)?)"
_NTH = "%d(?:st|nd|rd|th)?"
_DIGITS_ALONE = {
    DAY_FIRST: f"%d(?P<gap>[-/.])%m(?P=gap){_ANY_YEAR}",
    MONTH_FIRST: f"%m(?P<gap>[-/.])%d(?P=gap){_ANY_YEAR}",
    YEAR_FIRST: "%y(?P<gap>[-/.])%m(?P=gap)%d",
}
_DAYS_IN_WORDS = (
    rf"{_NTH}\.?[-/ ]?%b\.?,?[-/ ]?{_ANY_YEAR}",
    rf"%b\.?[-/ ]{_NTH}(?:, ?|[-/ ]){_ANY_YEAR}",
    "%Y[-/ ]%b[-/ ]%d",
)
_OTHERS = (
    "%Y[-/](?P<month>99)",
    "%YM%m",
    "%m[-/]%Y",
    rf"%b\.?(?:[-/ ']| ')?{_ANY_YEAR}",
    "%Y[- ]%b",
    "%Y[-/. ]?Q%q",
    f"(?:Q(?=9[-/ '])|(?=9Q))%qQ?[-/ ']?{_ANY_YEAR}",
    "%G-?W%V(?:-?%u)?",
    "%Y(?P<month>99)(?P<day>99)T(?P<hour>99)(?P<minute>99)(?P<second>99)%z?",
    f"%a %b %d {_CLOCK}(?: %z)? %Y",
)


@cache
def compiled(template: str) -> re.Pattern[str]:
    return re.compile(re.sub("%(.)", lambda found: _DIRECTIVES[found[1]], template), re.IGNORECASE)


@cache
def templates(style: str) -> list[str]:
    """The commonest first, since each is compiled only when it is reached. A style is an order or a format."""
    if style == TIME_ALONE:
        return [_TIME, "%I ?%p"]
    if style not in ORDERS:
        return [_template_of(style)]
    days = ("%Y(?P<gap>[-/.])%m(?P=gap)%d", _DIGITS_ALONE[style], *_DAYS_IN_WORDS)
    # Web servers and SAS put a colon after the year, but the 10 in Mar 14 10:00:00 is an hour.
    return [*(rf"(?:%a,? )?{day}(?:(?:T|(?<! 99):|,? +){_TIME})?" for day in days), *_OTHERS]


def spelled_out(date_format: str) -> str:
    """Without shorthands such as %F, and flags such as the dash in %-d."""
    return re.sub("%[-_0^#:EO]?(.)", lambda found: _SHORTHANDS.get(found[1], "%" + found[1]), date_format.strip())


def _template_of(date_format: str) -> str:
    """A format as a pattern over shapes, whose directives `compiled` then fills in."""
    words = re.sub(r"\d", "9", spelled_out(date_format)).split()
    template = r"\s+".join(map(re.escape, words))
    # With nothing between the parts only the first may be short, as when 01122023 has been stored as a number.
    template = re.sub("(?<=%[YymdHIM])%([mdHMS])", lambda found: _DIRECTIVES[found[1]].replace("9?", "9"), template)
    if "%z" in template:  # the offset decides, and a name beside it is only passed over
        template = template.replace("%Z", "[a-z]{1,5}")
    if has_date(date_format):
        return template
    # The largest part of a duration has no limit.
    return template.replace("%H", "(?P<hour>9{1,6})") if "%H" in template else template.replace("%M", "(?P<minute>9+)")


def has_date(date_format: str) -> bool:
    """False for a format of times alone, such as %M:%S."""
    return not set(re.findall("%(.)", spelled_out(date_format))) <= set("HIMSfpzZ%")


def lacks_year(date_format: str | None) -> bool:
    return date_format is not None and "%" in date_format and not re.search("%[YyGs]", spelled_out(date_format))


def order_of(date_format: str) -> str | None:
    """Which of the ORDERS a format has, if any."""
    parts = "".join(re.findall("%([dmYy])", spelled_out(date_format)))
    return {"dmY": DAY_FIRST, "dmy": DAY_FIRST, "mdY": MONTH_FIRST, "mdy": MONTH_FIRST, "ymd": YEAR_FIRST}.get(parts)


def format_grammar(date_format: str, option: str = "--date-format") -> re.Pattern[str]:
    """Refuses a format that can't be followed."""
    try:
        if not re.search("%[A-Za-z]", spelled_out(date_format)):
            raise KeyError(date_format)
        return compiled(_template_of(date_format))
    except (KeyError, re.error) as error:
        raise UsageError(
            f"can't follow {option} {date_format}", "write it as for strptime, like %d/%m/%Y, each part once"
        ) from error


SECONDS_A_DAY = 86_400
MICROSECONDS_A_DAY = SECONDS_A_DAY * 10**6
NANOSECONDS_A_DAY = SECONDS_A_DAY * 10**9
USUAL_FIRST_YEAR = 1969  # POSIX reads two-digit years as 1969 to 2068
SERIAL_OF_1970 = 25_569  # spreadsheets count days from 1899-12-30
_DATE_PARTS = frozenset({"year", "month", "month_name", "day", "day_of_year"})


class TimeSpelling(NamedTuple):
    """Where the cells of one shape keep each part of a moment or of a duration."""

    spans: dict[str, tuple[int, int]]  # in bytes, of the parts that are digits
    words: dict[str, str]

    @classmethod
    def first_in(cls, shape: str, patterns: Iterable[re.Pattern[str]]) -> "TimeSpelling | None":
        """By the first of the patterns that the whole shape fits. Their groups are named for the parts."""
        start, end = len(shape) - len(shape.lstrip()), len(shape.rstrip())
        for pattern in patterns if len(shape) <= LONGEST_VALUE else ():
            if match := pattern.fullmatch(shape, start, end):
                words = {name: text.lower() for name, text in match.groupdict().items() if text}
                if words.get("month_name", "jan") in MONTHS:
                    spans = {name: match.span(name) for name, text in words.items() if text.isdigit()}
                    in_bytes = {name: (byte_offset(shape, a), byte_offset(shape, b)) for name, (a, b) in spans.items()}
                    return cls(in_bytes, words)
        return None

    @property
    def has_short_year(self) -> bool:
        return self.words.get("year") == "99"

    def part(self, digits_at: Callable[[int], Array], name: str, default: int = 0) -> Array:
        """One part of some cells, as whole numbers. A "fraction" of a second is in nanoseconds."""
        if name not in self.spans:
            return np.array(default)
        start, end = self.spans[name]
        number: Array = digits_at(start).astype(np.int32 if end - start < 5 else np.int64)
        for offset in range(start + 1, end):
            number *= 10
            number += digits_at(offset)
        return number * 10 ** (9 - (end - start)) if name == "fraction" else number


@lru_cache(maxsize=4096)
def spelling(shape: str, style: str) -> TimeSpelling | None:
    """`style` is one of the ORDERS, TIME_ALONE, or a format as for strptime."""
    return TimeSpelling.first_in(shape, map(compiled, templates(style)))


def split_days(ticks: Array, ticks_a_day: int) -> Numbers:
    """Whole numbers of some part of a second as days, with what rounding to a double took off each."""
    days = ticks / ticks_a_day
    whole_days = ticks // ticks_a_day
    rest = ticks - whole_days * ticks_a_day
    return Numbers(days, (whole_days - days) + rest / ticks_a_day if rest.any() else None)


def read_dates(cells: Cells, style: str, first_year: int = USUAL_FIRST_YEAR) -> Numbers:
    """NaN where a cell is not a date."""
    days, remainders = np.full(len(cells.codes), np.nan), np.zeros(len(cells.codes))
    for shape, rows, digits_at in cells.by_shape():
        if how := spelling(shape, style):
            days[rows], remainders[rows] = _Parts(digits_at, how).moments(first_year)
    return Numbers(days, remainders if remainders.any() else None)


class _Parts:
    """The year, month, hour and so on of the cells of one shape. Each step narrows `valid`."""

    def __init__(self, digits_at: Callable[[int], Array], how: TimeSpelling) -> None:
        self._part, self._how = partial(how.part, digits_at), how
        self._valid = np.ones(len(digits_at(0)), bool)

    def moments(self, first_year: int) -> tuple[Array, Array]:
        """The days since 1970-01-01, and what rounding to a double took off each."""
        date, time = self._date(first_year), self._seconds()
        if not time.any() and "fraction" not in self._how.words:
            return np.where(self._valid, date, np.nan), np.array(0.0)
        seconds = date * SECONDS_A_DAY + time
        microseconds, nanoseconds = np.divmod(self._part("fraction"), 1000)
        days, remainders = split_days(seconds * 10**6 + microseconds, MICROSECONDS_A_DAY)
        rest = nanoseconds / NANOSECONDS_A_DAY + (0 if remainders is None else remainders)
        return np.where(self._valid, days, np.nan), np.where(self._valid, rest, 0)

    def _date(self, first_year: int) -> Array:
        words, year = self._how.words, self._part("year", 1970)
        if self._how.has_short_year:
            year = first_year + (year - first_year) % 100
        weeks = [name for name in ("iso_week", "sunday_week", "monday_week") if name in words]
        if weeks and "day" not in words:
            return self._day_in_week(year, weeks[0])
        month = self._part("month", MONTHS[words.get("month_name", "jan")])
        day, months_long = self._part("day", 1), 1
        if "day_of_year" in words:
            month, day, months_long = np.array(1), self._part("day_of_year"), 12
        elif "tens_of_months" in words:
            month = 10 * self._part("tens_of_months")
        elif "quarter" in words:
            month = 3 * self._part("quarter") - 2
        first, after = _month_starts((year - 1970) * 12 + month - 1, months_long)
        self._valid &= (month >= 1) & (month <= 12) & (day >= 1) & (first + day <= after)
        return np.asarray(first + day - 1)

    def _day_in_week(self, year: Array, numbering: str) -> Array:
        """The week's first day unless the cell names another."""
        new_year, _ = _month_starts((year - 1970) * 12, 12)
        first_weekday = 6 if numbering == "sunday_week" else 0  # Monday is 0, so 1970-01-01 is 3
        # An ISO year's first week holds January 4; the other two count from the first Sunday or Monday.
        in_first_week = new_year + (3 if numbering == "iso_week" else 6)
        first_week = in_first_week - (in_first_week + 3 - first_weekday) % 7
        named = self._how.words.get("weekday_name")
        weekday = self._part("weekday", 1 + (WEEKDAYS.index(named) if named else first_weekday)) - 1
        week = self._part(numbering)
        self._valid &= (week <= 53) & (week >= (numbering == "iso_week")) & (weekday < 7)
        return np.asarray(first_week + 7 * (week - 1) + (weekday - first_weekday) % 7)

    def _seconds(self) -> Array:
        words = self._how.words
        hour, minute, second = self._part("hour"), self._part("minute"), self._part("second")
        if "hour" in words:
            self._valid &= minute < 60
        if "minute" in words:
            self._valid &= second <= 61  # leap seconds
        if not _DATE_PARTS.isdisjoint(words):
            self._valid &= (hour < 24) | (hour * 3600 + minute * 60 + second == SECONDS_A_DAY)
        if "half" in words:
            self._valid &= hour <= (23 if words["half"] == "p" else 12)
            hour = hour % 12 + (12 if words["half"] == "p" else 0)
        zone = (self._part("zone_hour") * 60 + self._part("zone_minute")) * 60 + self._part("zone_second")
        if words.get("zone_sign") == "-":
            zone = -zone
        zone = zone + 3600 * ZONE_HOURS.get(words.get("zone_name", ""), 0)
        return np.asarray((hour * 60 + minute) * 60 + second - zone + self._part("unix_second"))


def _month_starts(months: Array, later: int) -> tuple[Array, Array]:
    """The first days of some months since 1970, and of those `later` months on, by way of a short table."""
    first = months.min()
    starts = np.arange(first, months.max() + later + 1).astype("M8[M]").astype("M8[D]").astype(np.int64)
    index = (months - first).astype(np.intp)
    return starts.take(index), starts[later:].take(index)


def iso_text(days: float) -> str:
    """A day count as ISO text: the date alone at midnight, and milliseconds only where there are some."""
    if not abs(days) < 1e9:
        return "n/a" if np.isnan(days) else f"{days:g} days from 1970-01-01"
    text = str(np.datetime64(round(days * SECONDS_A_DAY * 1000), "ms"))
    return text.removesuffix(".000").removesuffix("T00:00:00")


def duration_text(days: float) -> str:
    """As hours:minutes:seconds, where the hours may pass 24."""
    if not abs(days) < 1e9:
        return "n/a" if np.isnan(days) else f"{days:g} days"
    # Under a second, milliseconds alone would leave too few digits.
    digits = 6 if abs(days) * SECONDS_A_DAY < 1 else 3
    ticks = round(days * SECONDS_A_DAY * 10**digits)
    seconds, fraction = divmod(abs(ticks), 10**digits)
    text = f"{'-' if ticks < 0 else ''}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:0{digits}}".removesuffix("000") if fraction else text


def value_text(value: float, kind: str) -> str:
    """A number as a cell of that kind of column."""
    if kind == "date":
        return iso_text(value)
    return duration_text(value) if kind == "duration" else f"{value:.10g}"
