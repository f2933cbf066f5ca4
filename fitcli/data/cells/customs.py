"""What to do when the cells leave readings that give different numbers: follow a custom, or ask."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells import numbers
from fitcli.data.cells.date_formats import DAY_FIRST, MONTH_FIRST, MONTHS, YEAR_FIRST
from fitcli.data.cells.readings import Reading
from fitcli.data.cells.shapes import Cells, shape_of
from fitcli.data.cells.values import read_text
from fitcli.errors import DataError, quote

_NEARER_TO_THOUSANDS = 1000**0.5  # 812 is nearer to 1234 than to 1.234, by ratio, once it is this many times 1.234
_PLAINLY_LARGER = 3  # times
_FEWEST_STEPS_IN_ORDER = 7  # eight rows fall in order by chance once in 20,000 times


def looks_grouped(cells: Sequence[str], by_size: bool = True, is_contested: bool = False) -> bool:
    """Whether cells such as 1.234 are likelier thousands than fractions, going by the whole numbers beside them.

    Where other columns contest it with their decimal points, it takes as much as 812 and 950 beside 1.234.
    """
    codes = ("-999", "999") if is_contested else ("-999",)  # for missing
    whole = _sizes(cell for cell in cells if "." not in cell and cell not in codes)
    pointed = _sizes(cell for cell in cells if "." in cell)
    has_hundreds = any(100 <= size < 1000 for size in whole) and not is_contested
    if has_hundreds and any(re.search(r"\.\d\d0", cell) for cell in cells):
        return True  # whoever writes 1.500 for one and a half would not write 950 without its decimals
    are_codes = len(set(whole)) < 3 and min(whole, default=0) >= 1000  # such as 9999
    if not (by_size and pointed and whole) or are_codes or _is_series(cells, len(whole)):
        return False
    typical, usual_whole = float(np.median(pointed)), float(np.median(whole))
    if usual_whole > _NEARER_TO_THOUSANDS * typical and (usual_whole >= 100 or not is_contested):
        return True
    are_all_larger = min(whole) > _PLAINLY_LARGER * max(pointed) and len(set(whole)) > 2
    if are_all_larger and any(size % 5 for size in whole) and not is_contested:  # 12, 45 and 98, but not 10, 20 and 50
        return True
    return has_hundreds and max(whole) > max(10 * typical, *pointed)


def _sizes(cells: Iterable[str]) -> list[float]:
    return [abs(value) for cell in cells if (value := numbers.read_quantity(cell, "."))]


def _is_series(cells: Sequence[str], whole_numbers: int) -> bool:
    """Such as 1, 3.162, 10, 31.623, 100."""
    sizes = _sizes(cells)
    return len(sizes) > 4 and whole_numbers > 1 and sorted(sizes) in (sizes, sizes[::-1])


def likely_dates(readings: list[Reading], cells: Sequence[str]) -> list[Reading]:
    """Without the readings of dates that the run of the cells speaks against."""
    if len(readings) > 1 and any(reading.order == YEAR_FIRST for reading in readings):
        others = [reading for reading in readings if reading.order != YEAR_FIRST]
        return readings if _may_have_year_first(readings, cells) else others
    if all((reading.date_format or "").startswith("%b") for reading in readings) and _are_months(cells):
        return readings[:1]
    return readings


def _may_have_year_first(readings: list[Reading], cells: Sequence[str]) -> bool:
    """Whether dates such as 24/01/15 lie closest together when read so."""
    days = {reading.order: read_text(Cells.of_texts(cells), reading).numbers for reading in readings}
    year_first = days.pop(YEAR_FIRST)
    if any(map(_are_in_order, days.values())) and not _are_in_order(year_first):  # as the 16th of each month is
        return False
    span, other_span = _span(year_first), min(map(_span, days.values()))
    if span == other_span:
        return "-" in cells[0]  # dashes are as usual with the year first as with it last
    are_anniversaries = all(re.match(r"(0?1|3[01])\D", cell) for cell in cells)  # such as each 31/12
    return span < other_span and ("-" in cells[0] or not are_anniversaries)


def _are_months(cells: Sequence[str]) -> bool:
    """Whether cells such as Jan-24 are sure to be months of some years, and not days of one."""
    parts = [(MONTHS.get(cell[:3].lower(), 0), cell[-2:]) for cell in cells]
    # The finer part of a date changes more often from row to row.
    new_months = sum(earlier[0] != later[0] for earlier, later in pairwise(parts))
    new_numbers = sum(earlier[1] != later[1] for earlier, later in pairwise(parts))
    if new_numbers and len(set(parts)) > 2 and parts == sorted(parts):  # they run through one year's calendar
        return False
    return new_months > new_numbers or (new_months == new_numbers and "-" in cells[0])


def _are_in_order(days: Array) -> bool:
    steps = np.diff(days)
    return bool(np.count_nonzero(steps) >= _FEWEST_STEPS_IN_ORDER and ((steps >= 0).all() or (steps <= 0).all()))


def _span(days: Array) -> float:
    days = days[~np.isnan(days)]
    return float(np.ptp(days)) if len(days) else np.inf


def inherited_mark(before: Reading, cells: Sequence[str], expects_points: bool) -> str | None:
    """The decimal mark for new data that can't decide, given the one in training. None is a question."""
    other_mark = "," if before.decimal == "." else "."
    if not any(other_mark in cell for cell in cells):
        return before.decimal
    if expects_points and other_mark == ".":  # a plain number, unless it may be copied from the training data
        return None if before.has_thousands or looks_grouped(cells) else "."
    return before.decimal if before.has_thousands else None


class Doubt(NamedTuple):
    """A cell that two readings give different numbers for."""

    position: int
    rivals: tuple[Reading, Reading]
    place: str
    cell: str

    def question(self, name: str) -> DataError:
        where = f"{self.place}, column {quote(name)}: {quote(self.cell)}"
        first, second = self.rivals
        if first.kind == second.kind == "number":
            point, comma = (numbers.read_quantity(self.cell, mark) for mark in numbers.MARKS)
            return DataError(
                f"{where} could be {point:g} or {comma:g}, and no other cell decides",
                f"pass --decimal . for {point:g}, or --decimal , for {comma:g}",
            )
        if first.kind == "number":
            return DataError(
                f"{where} could be a number or a month, and no other cell decides",
                f"pass --date-format '{second.date_format}' for months, or --decimal . for numbers",
            )
        if {first.order, second.order} == {DAY_FIRST, MONTH_FIRST}:
            choice = "have the day or the month first"
        elif YEAR_FIRST in (first.order, second.order):
            choice = "have the year first or last"
        else:
            choice = "be either of two dates"
        formats = (f"--date-format '{self._format_of(reading)}'" for reading in self.rivals)
        return DataError(f"{where} could {choice}, and no other cell decides", "pass " + " or ".join(formats))

    def _format_of(self, reading: Reading) -> str:
        if reading.date_format:
            return reading.date_format
        match = re.search(r"9+([-/.])9+\1(9+)(.*)", shape_of(self.cell))
        if match is None:
            return "FORMAT"
        gap, last, rest = match.groups()
        year = "%Y" if len(last) == 4 else "%y"
        parts = {DAY_FIRST: ("%d", "%m", year), MONTH_FIRST: ("%m", "%d", year), YEAR_FIRST: ("%y", "%m", "%d")}
        has_half = re.search("(?i)[ap]m", rest)
        rest = re.sub("(?i)[ap]m", "%p", re.sub("[-+]99:?99$", "%z", rest))
        for directive in ("%I" if has_half else "%H", "%M", "%S", "%f"):
            rest = re.sub("9+", directive, rest, count=1)
        return gap.join(parts[reading.order or DAY_FIRST]) + rest
