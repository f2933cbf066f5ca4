"""The readings that compete for a column, given its first cells and how it was read before."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fitcli.data.cells import dates, numbers, units
from fitcli.data.cells.centuries import first_year
from fitcli.data.cells.date_formats import DAY_FIRST, DECIMAL_MONTHS, MONTH_FIRST, TIME_ALONE, WITHOUT_YEAR, YEAR_FIRST
from fitcli.data.cells.digit_dates import (
    digit_formats,
    lacks_trailing_zeros,
    names_quarters,
    names_weeks,
    possible_formats,
)
from fitcli.data.cells.midnight import Midnights
from fitcli.data.cells.readings import HOURS, MINUTES, SERIAL, Reading
from fitcli.data.cells.shapes import Cells, shapes_of
from fitcli.data.cells.values import read_text
from fitcli.data.columns import Column
from fitcli.data.options import ReadOptions

_NAMES_A_LENGTH = r"(?i)durat|dauer|elapsed|length|spent|(?<![a-z])((run|cpu|wait|lead)[ _]?time|uptime)"
_NAMES_MINUTES = r"""(?ix) (?<![a-z:]) (pace(?!.*h:m) | mm?:ss? | min:sec | min/(km|mi|mile)) (?![a-z])
    | ^(mins | minutes | (lap|5.?km?)(.?time)? | (song|track).?(length|duration))$"""
_NAMES_HOURS = r"(?i)hour|stunde|(?<![a-z])(hrs?|hh?)(?![a-z])"
_FEWEST_CLOCK_STEPS, _LONGEST_STEP = 4, 3  # hours; so many short steps round the dial seldom come by chance
_MOST_WATCHED_COLUMNS = 20  # for a subject beside times of day; each has to be read


class Precedent(NamedTuple):
    """How a column was read in training, or in an earlier file."""

    reading: Reading
    source: str | None = None  # the earlier file
    midnights: Midnights | None = None  # of its times of day


def candidates(column: Column, options: ReadOptions, precedent: Precedent | None) -> list[Reading]:
    """The customary one comes first."""
    before = precedent.reading if precedent else None
    kind = before.kind if before else column.kind
    if column.given and kind == "date":
        return [_date_reading(column, before, date_format=column.given)]
    if kind == "date":
        return _date_readings(column, options, before)
    if kind == "duration":
        return [_duration_reading(column, options, precedent)]
    unit: str | None = column.unit
    # Bare numbers are taken to be in the unit that the column had, and a sheet's fractions can stand for bare ones.
    if before and (before.unit is None or (unit and (before.unit or unit != units.FRACTION))):
        unit = before.unit
    mark = options.decimal or numbers.first_mark(column.cells)
    readings = [Reading("number", decimal=each, unit=unit) for each in ([mark] if mark else numbers.MARKS)]
    if not before and not options.decimal and not column.given:
        readings += [_date_reading(column, date_format=each) for each in possible_formats(column.cells)]
    return readings


def fits(date_format: str | None, cells: Sequence[str]) -> bool:
    """Whether most of some cells have the shape of a format."""
    if date_format is None:
        return False
    shapes = shapes_of(cells)
    if date_format == MINUTES:
        shapes = [shape for shape in shapes if shape.count(":") < 2] or shapes
    if date_format == SERIAL:
        return 2 * sum(numbers.unit_of(shape) == "" for shape in shapes) >= len(shapes)
    return 2 * sum(dates.spelling(shape, date_format) is not None for shape in shapes) >= len(shapes)


def _date_readings(column: Column, options: ReadOptions, before: Reading | None) -> list[Reading]:
    cells = column.cells
    if fits(options.date_format, cells):
        return [_date_reading(column, before, date_format=options.date_format)]
    formats = [before.date_format] if before and before.date_format and fits(before.date_format, cells) else []
    shapes = set(shapes_of(cells))
    if cells and fits(SERIAL, cells):  # digits alone, which no order of day and month can read
        formats += [each for each in digit_formats(column.name, cells, options) if each not in formats]
        if formats:
            return [_date_reading(column, before, date_format=each) for each in formats]
    orders = [DAY_FIRST, MONTH_FIRST]
    has_short_ends = any(re.match(r"99([-/.])99?\1(?:99?)(?!9)", shape) for shape in shapes)
    if has_short_ends or (before and before.order == YEAR_FIRST):
        orders.append(YEAR_FIRST)
    if before and before.order == TIME_ALONE:
        orders.append(TIME_ALONE)
    if sole_formats := _sole_formats(column, is_training=not before):
        formats, orders = sole_formats, []
    by_format = [_date_reading(column, before, date_format=each) for each in formats]
    return by_format + [_date_reading(column, before, order=order) for order in orders]


def _sole_formats(column: Column, is_training: bool) -> list[str]:
    """The formats of dates that no order of day and month would read rightly."""
    cells, shapes = column.cells, set(shapes_of(column.cells))
    if shapes == {"9999-99"} and names_weeks(column.name):
        return ["%G-%V"]
    if not is_training or not cells:
        return []
    if shapes == {"9999-99"} and names_quarters(column.name) and "02" in (ends := {cell[-2:] for cell in cells}):
        return ["%Y-0%q"] if max(ends) <= "04" else []
    months = {re.sub("^[A-Za-z]{3,9}([-/ ])99?$", r"%b\1", shape) for shape in shapes}
    if len(months) == 1 and (month := months.pop()).startswith("%b"):
        return [f"{month}%y", f"{month}%d"]  # Jan-24: a month, or a day
    return [each for each in WITHOUT_YEAR if cells[0][0].isalpha() and fits(each, cells)]


def _date_reading(
    column: Column, before: Reading | None = None, date_format: str | None = None, order: str | None = None
) -> Reading:
    if date_format == "%Y.%m" and lacks_trailing_zeros(column.cells):
        date_format = DECIMAL_MONTHS
    reading = Reading("date", date_format=date_format, order=order, first_year=dates.USUAL_FIRST_YEAR)
    if before:
        return reading._replace(first_year=before.first_year)
    if not has_short_years(reading, column.cells):
        return reading
    days = read_text(Cells.of_texts(column.cells), reading).numbers
    years = days[~np.isnan(days)].astype("i8").astype("M8[D]").astype("M8[Y]").astype(int) + 1970
    in_row_order = [year for year, _ in groupby((years % 100).tolist())]
    return reading._replace(first_year=first_year(in_row_order, column.name))


def has_short_years(reading: Reading, cells: Sequence[str]) -> bool:
    style = reading.date_format or reading.order
    if reading.kind != "date" or style in (None, SERIAL):
        return False
    return any(how.has_short_year for shape in set(shapes_of(cells)) if (how := dates.spelling(shape, style)))


def _duration_reading(column: Column, options: ReadOptions, precedent: Precedent | None) -> Reading:
    before = precedent.reading if precedent else Reading("duration")
    formats = [each for each in (options.date_format, before.date_format) if fits(each, column.cells)]
    date_format = column.given or (formats[0] if formats else _format_of_two_parts(column))
    is_from_model = precedent is not None and precedent.source is None
    return Reading("duration", date_format=date_format, day_starts=before.day_starts if is_from_model else None)


def _format_of_two_parts(column: Column) -> str | None:
    """What 58:00 means, where it can't be left to each cell's own shape."""
    cells = column.cells
    if re.search(_NAMES_MINUTES, column.name) or any(re.fullmatch(r"\d+:\d\d[.,]\d+", cell) for cell in cells):
        return MINUTES
    leading = [int(cell[:-3]) for cell in cells if re.fullmatch(r"\d\d?:\d\d", cell)]
    if leading and len(leading) == len(cells) and 24 < max(leading) < 60:
        return HOURS  # so that a later 1:01:00, which shows them to be minutes, is refused
    hours = [int(found[1]) for cell in cells if (found := re.fullmatch(r"(\d{1,6}):\d\d:\d\d", cell))]
    # A race or ps leaves out hours that are 0. A log that leaves out seconds has like hours in both forms.
    are_minutes = leading and hours and min(hours) > 0 and max(leading) > min(max(hours) + 1, 24)
    return MINUTES if are_minutes else None


def midnights_of(
    column: Column, reading: Reading, precedent: Precedent | None, beside: list[Column]
) -> Midnights | None:
    """None unless the order of the rows may have to say which day each time is on."""
    if precedent and precedent.midnights:
        return precedent.midnights
    is_fixed_by_model = precedent and not precedent.source and not precedent.reading.counts_midnights
    if is_fixed_by_model or not _are_times_of_day(column, reading):
        return None
    is_training = precedent is None or bool(precedent.source)
    others = [other for other in beside if other is not column and other.kind != "empty"] if is_training else []
    # A source's stored values have no cells to judge by.
    in_runs = [other.name for other in others if 2 * len(list(groupby(other.cells))) <= len(other.cells)]
    return Midnights(
        are_times_of_day=bool(reading.date_format),
        is_beside_dates=any(other.kind == "date" and len(set(other.cells)) != 1 for other in others),
        watched=in_runs[:_MOST_WATCHED_COLUMNS],
    )


def _are_times_of_day(column: Column, reading: Reading) -> bool:
    """Whether durations are written as a clock shows them."""
    if reading.kind != "duration" or not column.cells or re.search(_NAMES_A_LENGTH, column.name):
        return False
    if reading.date_format:
        return bool(re.search("%-?[HIklTRXr]", reading.date_format))
    return bool(re.fullmatch(r"\d\d?(:\d\d(?![.,]).*| ?[aApP].*)", column.cells[0]))


def lacks_am_pm(column: Column, reading: Reading) -> bool:
    """Whether times run in order on a 12-hour clock, as 11:30, 12:15 and 1:00 do."""
    if reading.date_format or not _are_times_of_day(column, reading):
        return False
    found = [re.fullmatch(r"(0?[1-9]|1[0-2]):(\d\d)(:\d\d)?", cell) for cell in column.cells]
    if not all(found):
        return False
    steps = np.diff([int(time[1]) + int(time[2]) / 60 for time in found if time])
    is_within_one_turn = (steps % 12).sum() < 12 and (steps % 12 <= _LONGEST_STEP).all()
    return bool(np.count_nonzero(steps) >= _FEWEST_CLOCK_STEPS and steps.min() < 0 and is_within_one_turn)


def may_be_minutes(column: Column, reading: Reading) -> bool:
    """Whether lengths such as 25:03 are as likely a race's minutes as hours, which are mostly kept to five minutes."""
    is_open = reading.kind == "duration" and reading.date_format == HOURS and not re.search(_NAMES_HOURS, column.name)
    return is_open and any(cell[-1] not in "05" for cell in column.cells)


def unit_conflict(column: Column, before: Precedent, is_typed_in: bool) -> str | None:
    """Why a column's numbers can't be put on the scale that it had before, if so."""
    wanted = before.reading.unit
    if before.reading.kind != "number" or wanted is None or (column.stored_unit is None and not column.cells):
        return None
    found = column.unit
    if {found, wanted} == {units.FRACTION, ""}:  # a sheet's 30% is the bare 0.3, and never the bare 30
        may_be_shares = {found: column.may_be_shares, wanted: before.reading.may_be_shares}
        is_one_scale = may_be_shares[""] is not False or may_be_shares[units.FRACTION] is False
    else:
        is_one_scale = bool(units.ratio(found, wanted)) or (not found and (wanted != units.PERCENT or is_typed_in))
    if is_one_scale:
        return None
    where = before.source or "the model's training data"
    return f"has {_unit_words(found)}, but had {_unit_words(wanted)} in {where}"


def _unit_words(unit: str) -> str:
    if unit in (units.PERCENT, units.FRACTION):
        return "percentages (%)"
    return f"the unit {unit}" if unit else "bare numbers"
