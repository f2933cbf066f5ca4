"""The readings that a column may have, and the defaults that choose among those that its cells leave open."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells import dates, numbers, units
from fitcli.data.cells.dates import DAY_FIRST, DECIMAL_MONTHS, MONTH_FIRST, MONTHS, TIME_ALONE, WITHOUT_YEAR, YEAR_FIRST
from fitcli.data.cells.hints import digit_formats, lacks_trailing_zeros, possible_formats, suggests
from fitcli.data.cells.readings import HOURS, MINUTES, SERIAL, Reading, read_text
from fitcli.data.cells.shapes import Cells, shapes_of
from fitcli.data.columns import Column
from fitcli.data.midnight import Midnights
from fitcli.data.options import ReadOptions

_FAR_AHEAD, _AHEAD_FOR_A_BIRTH = 45, 35  # as years of this century
_YEARS_BEFORE_THE_FIRST = 10  # room in the century for rows that are a little older than any seen so far
_FAR_LARGER = 10  # times
_CODES_FOR_MISSING = (999, 9999, 99999)


class EarlierReading(NamedTuple):
    """How a column was read in an earlier file, or in a saved model's training."""

    reading: Reading
    file: str | None = None  # None for a model
    midnights: Midnights | None = None  # of a log, which may run on into the next file


def candidates(column: Column, options: ReadOptions, earlier: Reading | None) -> list[Reading]:
    """The readings that the column's kind and first cells allow. The most usual comes first."""
    kind = earlier.kind if earlier else column.kind
    if kind == "date":
        formats, orders = _date_styles(column, options, earlier)
        by_format = [_date_reading(column, earlier, date_format=each) for each in formats]
        return by_format + [_date_reading(column, earlier, order=each) for each in orders]
    if kind == "duration":
        return [Reading("duration", date_format=_duration_format(column, options, earlier))]
    unit: str | None = column.unit
    # Bare numbers are taken to be in the unit that the column had, and a sheet's fractions can stand for bare ones.
    if earlier and (earlier.unit is None or (unit and (earlier.unit or unit != units.FRACTION))):
        unit = earlier.unit
    mark = options.decimal or numbers.first_mark(column.cells)
    readings = [Reading("number", decimal=each, unit=unit) for each in ([mark] if mark else numbers.MARKS)]
    if not (earlier or options.decimal or column.given):
        readings += [_date_reading(column, None, date_format=each) for each in possible_formats(column.cells)]
    return readings


def fits(date_format: str, cells: Sequence[str]) -> bool:
    """Whether at least half of some cells have the shape of a format."""
    shapes = shapes_of(cells)
    if date_format == MINUTES:
        shapes = [shape for shape in shapes if shape.count(":") < 2] or shapes
    if date_format == SERIAL:
        return 2 * sum(numbers.unit_of(shape) == "" for shape in shapes) >= len(shapes)
    return 2 * sum(dates.spelling(shape, date_format) is not None for shape in shapes) >= len(shapes)


# Numbers


def may_mark_thousands(cells: Sequence[str], smallest_whole: float = 0) -> bool:
    """Whether 1.234 may well be a thousand and more, as it may beside 812. Smaller whole numbers are passed over."""
    whole = _sizes(cell for cell in cells if "." not in cell)
    whole = [size for size in whole if size >= smallest_whole and size not in _CODES_FOR_MISSING]
    pointed = _sizes(cell for cell in cells if "." in cell)
    if not (whole and pointed):
        return False
    hundreds = max((size for size in whole if 100 <= size < 1000), default=0)
    if hundreds and not smallest_whole and any(re.search(r"\.\d\d0", cell) for cell in cells):
        return True  # whoever writes 1.500 for one and a half would not write 950 without its decimals
    return bool(np.median(whole) > _FAR_LARGER * np.median(pointed) or hundreds > _FAR_LARGER * max(pointed))


def _sizes(cells: Iterable[str]) -> list[float]:
    return [abs(value) for cell in cells if (value := numbers.read_quantity(cell, "."))]


def mark_after_training(trained: Reading, cells: Sequence[str], expects_points: bool) -> str | None:
    """The decimal mark of new data whose cells fit both, given the one in training. None if the user must say."""
    other_mark = "," if trained.decimal == "." else "."
    if not any(other_mark in cell for cell in cells):
        return trained.decimal
    if expects_points and other_mark == ".":  # a plain number, unless it may be copied from the training data
        return None if trained.has_thousands or may_mark_thousands(cells) else "."
    return trained.decimal if trained.has_thousands else None


def unit_conflict(column: Column, earlier: EarlierReading, is_typed_in: bool) -> str | None:
    """Why a column's numbers can't be put on the scale that it had before, if so."""
    wanted = earlier.reading.unit
    if earlier.reading.kind != "number" or wanted is None or (column.stored_unit is None and not column.cells):
        return None
    found = column.unit
    if {found, wanted} == {units.FRACTION, ""}:  # a sheet's 30% is the bare 0.3, and never the bare 30
        may_be_shares = {found: column.may_be_shares, wanted: earlier.reading.may_be_shares}
        is_one_scale = may_be_shares[""] is not False or may_be_shares[units.FRACTION] is False
    else:
        is_one_scale = bool(units.ratio(found, wanted)) or (not found and (wanted != units.PERCENT or is_typed_in))
    if is_one_scale:
        return None
    where = earlier.file or "the model's training data"
    return f"has {_unit_words(found)}, but had {_unit_words(wanted)} in {where}"


def _unit_words(unit: str) -> str:
    if unit in (units.PERCENT, units.FRACTION):
        return "percentages (%)"
    return f"the unit {unit}" if unit else "bare numbers"


# Dates


def _date_styles(column: Column, options: ReadOptions, earlier: Reading | None) -> tuple[list[str], list[str]]:
    """The formats, and the orders of day, month and year, in which a column of dates may be written."""
    cells = column.cells
    if column.given:
        return [column.given], []
    if options.date_format and fits(options.date_format, cells):
        return [options.date_format], []
    formats = [earlier.date_format] if earlier and earlier.date_format and fits(earlier.date_format, cells) else []
    if cells and fits(SERIAL, cells):  # digits alone, which no order can read
        formats += [each for each in digit_formats(column.name, cells, options) if each not in formats]
        if formats:
            return formats, []
    if own_formats := _formats_without_order(column, is_training=not earlier):
        return own_formats, []
    orders = [DAY_FIRST, MONTH_FIRST]
    if earlier and earlier.order in (YEAR_FIRST, TIME_ALONE):
        orders.append(earlier.order)
    elif any(re.match(r"99([-/.])99?\1(?:99?)(?!9)", shape) for shape in set(shapes_of(cells))):
        orders.append(YEAR_FIRST)
    return formats, orders


def _formats_without_order(column: Column, is_training: bool) -> list[str]:
    """Those of weeks, quarters, Jan-24 and system logs, which no order of day and month would read rightly."""
    cells, shapes = column.cells, set(shapes_of(column.cells))
    if shapes == {"9999-99"} and suggests(column.name, "week"):
        return ["%G-%V"]
    if not is_training or not cells:
        return []
    if shapes == {"9999-99"} and suggests(column.name, "quarter"):
        ends = {cell[-2:] for cell in cells}
        return ["%Y-0%q"] if "02" in ends and max(ends) <= "04" else []
    months = {re.sub("^[A-Za-z]{3,9}([-/ ]?)99?$", r"%b\1", shape) for shape in shapes}
    if len(months) == 1 and (month := months.pop()).startswith("%b"):
        return [f"{month}%y", f"{month}%d"]
    return [each for each in WITHOUT_YEAR if cells[0][0].isalpha() and fits(each, cells)]


def _date_reading(
    column: Column, earlier: Reading | None, date_format: str | None = None, order: str | None = None
) -> Reading:
    if date_format == "%Y.%m" and lacks_trailing_zeros(column.cells):
        date_format = DECIMAL_MONTHS
    reading = Reading("date", date_format=date_format, order=order, first_year=dates.USUAL_FIRST_YEAR)
    if earlier:
        return reading._replace(first_year=earlier.first_year)
    if not has_short_years(reading, column.cells):
        return reading
    years = _days(column.cells, reading).astype("i8").astype("M8[D]").astype("M8[Y]").astype(int) + 1970
    return reading._replace(first_year=_first_year(sorted(set((years % 100).tolist())), column.name))


def _days(cells: Sequence[str], reading: Reading) -> Array:
    """Those of the cells that the reading fits."""
    days = read_text(Cells.of_texts(cells), reading).numbers
    return np.asarray(days[~np.isnan(days)])


def has_short_years(reading: Reading, cells: Sequence[str]) -> bool:
    style = reading.date_format or reading.order
    if reading.kind != "date" or style in (None, SERIAL):
        return False
    return any(how.has_short_year for shape in set(shapes_of(cells)) if (how := dates.spelling(shape, style)))


def _first_year(years: list[int], name: str) -> int:
    """The start of the hundred years that keep some sorted two-digit years together: 55 and 83 are not 72 apart."""
    if not years:
        return dates.USUAL_FIRST_YEAR
    gap_before = {later % 100: later - earlier for earlier, later in pairwise([*years, years[0] + 100])}
    usual_start = next((year for year in years if year >= dates.USUAL_FIRST_YEAR % 100), years[0])
    start = max(gap_before, key=gap_before.__getitem__)
    if gap_before[start] < 2 * gap_before[usual_start]:  # too little to overrule the usual century
        start = usual_start
    # In the usual century, 49 to 60 would all lie far ahead, and so would a birth in 45.
    is_ahead = years[-1] >= _AHEAD_FOR_A_BIRTH if suggests(name, "birth") else start >= _FAR_AHEAD
    are_past = is_ahead and start == years[0] and years[-1] < dates.USUAL_FIRST_YEAR % 100
    if start == usual_start and not are_past:
        return dates.USUAL_FIRST_YEAR
    return 1900 + start - min(gap_before[start] // 2, _YEARS_BEFORE_THE_FIRST)


def likely_dates(readings: list[Reading], cells: Sequence[str]) -> list[Reading]:
    """Without the rarer reading of 15/01/24 or Jan-24, unless the column as a whole speaks for it."""
    if len(readings) > 1 and readings[-1].order == YEAR_FIRST:
        *spans, year_first = (np.ptp(days) if len(days := _days(cells, each)) else np.inf for each in readings)
        # The true dates lie closest together. With dashes, the year is as often first as last.
        may_be_year_first = year_first <= min(spans) if "-" in cells[0] else year_first < min(spans)
        return readings if may_be_year_first else readings[:-1]
    if all((reading.date_format or "").startswith("%b") for reading in readings) and _are_months(cells):
        return readings[:1]
    return readings


def _are_months(cells: Sequence[str]) -> bool:
    """Whether cells such as Jan-24 are sure to be months of some years, and not days of one."""
    parts = [(MONTHS.get(cell[:3].lower(), 0), cell[-2:]) for cell in cells]
    # The finer part of a date changes more often from row to row.
    new_months = sum(earlier[0] != later[0] for earlier, later in pairwise(parts))
    new_numbers = sum(earlier[1] != later[1] for earlier, later in pairwise(parts))
    if new_numbers and len(set(parts)) > 2 and parts == sorted(parts):  # they run through one year's calendar
        return False
    return new_months > new_numbers or (new_months == new_numbers and "-" in cells[0])


# Durations


def _duration_format(column: Column, options: ReadOptions, earlier: Reading | None) -> str | None:
    """None leaves each cell to its own shape, in which 58:00 is hours and minutes."""
    cells = column.cells
    if column.given and "%" in column.given:
        return column.given
    for known in (options.date_format, earlier.date_format if earlier else None):
        if known and fits(known, cells):
            return known
    if suggests(column.name, "minutes") or any(re.fullmatch(r"\d+:\d\d[.,]\d+", cell) for cell in cells):
        return MINUTES
    leading = [int(cell[:-3]) for cell in cells if re.fullmatch(r"\d\d?:\d\d", cell)]
    if leading and len(leading) == len(cells) and 24 < max(leading) < 60:
        return HOURS  # so that a later 1:01:00, which shows them to be minutes, is refused
    hours = [int(found[1]) for cell in cells if (found := re.fullmatch(r"(\d{1,6}):\d\d:\d\d", cell))]
    # A race or ps leaves out hours that are 0. A log that leaves out seconds has like hours in both forms.
    are_minutes = leading and hours and min(hours) > 0 and max(leading) > min(max(hours) + 1, 24)
    return MINUTES if are_minutes else None


def may_be_minutes(column: Column, reading: Reading) -> bool:
    """Whether lengths such as 25:03 are as likely a race's minutes as hours, which are mostly kept to five minutes."""
    is_open = reading.date_format == HOURS and not column.given and not suggests(column.name, "hours")
    return is_open and any(cell[-1] not in "05" for cell in column.cells)
