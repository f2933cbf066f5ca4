"""Dates and times as days since 1970-01-01 UTC, whatever the machine's zone and locale."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.date_formats import MONTHS, WEEKDAYS, ZONE_HOURS, compiled, templates
from fitcli.data.cells.shapes import LONGEST_VALUE, Cells, Numbers, byte_offset

SECONDS_A_DAY = 86_400
MICROSECONDS_A_DAY = SECONDS_A_DAY * 10**6
NANOSECONDS_A_DAY = SECONDS_A_DAY * 10**9
USUAL_FIRST_YEAR = 1969  # POSIX reads two-digit years as 1969 to 2068
SERIAL_OF_1970 = 25_569  # spreadsheets count days from 1899-12-30
_DATE_PARTS = frozenset({"year", "month", "month_name", "day", "day_of_year"})


class DateSpelling(NamedTuple):
    """Where the cells of one shape keep each part of a moment."""

    spans: dict[str, tuple[int, int]]
    words: dict[str, str]

    @property
    def has_short_year(self) -> bool:
        return self.words.get("year") == "99"


@lru_cache(maxsize=4096)
def spelling(shape: str, style: str) -> DateSpelling | None:
    """`style` is one of the ORDERS, TIME_ALONE, or a format as for strptime."""
    if len(shape) > LONGEST_VALUE:
        return None
    start, end = len(shape) - len(shape.lstrip()), len(shape.rstrip())
    for template in templates(style):
        if match := compiled(template).fullmatch(shape, start, end):
            parts = {name: text.lower() for name, text in match.groupdict().items() if text}
            if "month_name" not in parts or parts["month_name"] in MONTHS:
                spans = {
                    name: (byte_offset(shape, match.start(name)), byte_offset(shape, match.end(name)))
                    for name, text in parts.items()
                    if text.isdigit()
                }
                return DateSpelling(spans, parts)
    return None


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

    def __init__(self, digits_at: Callable[[int], Array], how: DateSpelling) -> None:
        self._digits_at, self._how = digits_at, how
        self._valid = np.ones(len(digits_at(0)), bool)

    def _part(self, name: str, default: int = 0) -> Array:
        if name not in self._how.spans:
            return np.array(default)
        start, end = self._how.spans[name]
        number: Array = self._digits_at(start).astype(np.int32 if end - start < 5 else np.int64)
        for offset in range(start + 1, end):
            number *= 10
            number += self._digits_at(offset)
        return number

    def moments(self, first_year: int) -> tuple[Array, Array]:
        """The days since 1970-01-01, and what rounding to a double took off each."""
        date, time = self._date(first_year), self._seconds()
        if not time.any() and "fraction" not in self._how.words:
            return np.where(self._valid, date, np.nan), np.array(0.0)
        seconds = date * SECONDS_A_DAY + time
        digits = len(self._how.words.get("fraction", ""))
        microseconds, nanoseconds = np.divmod(self._part("fraction") * 10 ** (9 - digits), 1000)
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
