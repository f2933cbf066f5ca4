"""Infers how a column is read: in the one way that fits all its cells.

A column starts with some candidates, and a cell that fits only some of them rules out the rest, however late it
comes. Pieces are read in parallel, so each gives its own `Findings`, which the `ColumnReader` takes in file order. If
two candidates remain that give different numbers, a default chooses one, or else the user is asked.
"""

import re
from collections.abc import Collection
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data import midnight
from fitcli.data.blocks import Places
from fitcli.data.candidates import (
    EarlierReading,
    candidates,
    has_short_years,
    likely_dates,
    mark_after_training,
    may_be_minutes,
    may_mark_thousands,
    unit_conflict,
)
from fitcli.data.cells import numbers, units
from fitcli.data.cells.dates import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, lacks_year, order_of
from fitcli.data.cells.readings import HOURS, MINUTES, SERIAL, ColumnPiece, Reading
from fitcli.data.cells.shapes import Numbers, shape_of, shapes_of
from fitcli.data.columns import ELAPSED, Column, as_option
from fitcli.data.formats.reader import Reader
from fitcli.data.midnight import Clock, Midnights, SeveralDays
from fitcli.errors import DataError, quote

_CELLS_FROM_A_PIECE, _MOST_LATER_CELLS = 100, 5000  # of an ambiguous column, for the defaults to judge by
# In days. Dates that fill their century, or half of it and end after 2050, have likely wrapped around it.
_ALL_OF_A_CENTURY, _HALF_A_CENTURY, _YEAR_2050 = 95 * 365, 50 * 365, 29_220
_ISO_SHAPE = r"9999-99-99(?:[T ]99:99(?::99(?:\.9{1,6})?)?(Z|[-+]99:?99)?)?"


class Ambiguity(NamedTuple):
    """A cell that two readings give different numbers for."""

    readings: tuple[Reading, Reading]
    place: str
    cell: str

    def question(self, name: str) -> DataError:
        """The error that asks for the option that would decide."""
        first, second = self.readings
        hint = "pass " + " or ".join(f"--date-format '{self._format_of(reading)}'" for reading in self.readings)
        if second.kind == "number":
            point, comma = (numbers.read_quantity(self.cell, mark) for mark in numbers.MARKS)
            choice, hint = f"be {point:g} or {comma:g}", f"pass --decimal . for {point:g}, or --decimal , for {comma:g}"
        elif first.kind == "number":
            choice = "be a number or a month"
            hint = f"pass --date-format '{second.date_format}' for months, or --decimal . for numbers"
        elif {first.order, second.order} == {DAY_FIRST, MONTH_FIRST}:
            choice = "have the day or the month first"
        else:
            choice = "have the year first or last" if second.order == YEAR_FIRST else "be either of two dates"
        where = f"{self.place}, column {quote(name)}"
        return DataError(f"{where}: {quote(self.cell)} could {choice}, and no other cell decides", hint)

    def _format_of(self, reading: Reading) -> str:
        """The cell's format, as for strptime, if it is read so."""
        match = re.search(r"9+([-/.])9+\1(9+)(.*)", shape_of(self.cell))
        if reading.date_format or match is None:
            return reading.date_format or "FORMAT"
        gap, last, rest = match.groups()
        year = "%Y" if len(last) == 4 else "%y"
        parts = {DAY_FIRST: ("%d", "%m", year), MONTH_FIRST: ("%m", "%d", year), YEAR_FIRST: ("%y", "%m", "%d")}
        has_half = re.search("(?i)[ap]m", rest)
        rest = re.sub("(?i)[ap]m", "%p", re.sub("[-+]99:?99$", "%z", rest))
        for directive in ("%I" if has_half else "%H", "%M", "%S", "%f"):
            rest = re.sub("9+", directive, rest, count=1)
        return gap.join(parts[reading.order or DAY_FIRST]) + rest


class Findings:
    """What one piece of a file showed of one column."""

    def __init__(self, candidates: list[Reading]) -> None:
        self.candidates = self.fitting = candidates  # those that it was read with, and those that its cells leave
        self.ambiguities: list[Ambiguity] = []
        self.cells: list[str] = []  # a spread of them, if it is ambiguous
        self.clock: Clock | None = None  # of times of day, of minutes, and of dates with no year
        self.extremes: list[float] = []  # of dates with two-digit years
        self.features: set[str] = set()  # for the notices, such as "decimal commas"

    def read(self, piece: ColumnPiece, places: Places) -> Numbers:
        """The values under the first reading that fits. They stand only if no ambiguity is noted."""
        found = {reading: piece.read(reading) for reading in self.candidates}
        while len(found) > 1:
            fails = np.isnan([each.numbers for each in found.values()])
            deciding = np.flatnonzero(fails.any(axis=0) & ~fails.all(axis=0))
            if not len(deciding):
                break
            found = {each: found[each] for each, failed in zip(found, fails[:, deciding[0]], strict=True) if not failed}
        self.fitting = list(found)
        for first, second in combinations(found, 2):
            differing = np.flatnonzero(np.abs(found[first].numbers - found[second].numbers) > 0)
            if len(differing):
                present = np.flatnonzero(~piece.missing)
                spread = present[:: len(present) // _CELLS_FROM_A_PIECE + 1]
                self.cells = piece.texts(np.union1d(spread, differing[:1]))
                (cell,) = piece.texts(differing[:1])
                self.ambiguities.append(Ambiguity((first, second), places.of(differing[0]), cell))
        return found[self.fitting[0]]


class ColumnReader:
    """One column of one file that is read as numbers, with the candidates that remain for it."""

    def __init__(self, column: Column, reader: Reader, earlier: EarlierReading | None) -> None:
        self.column, self.name, self._reader, self.earlier = column, column.name, reader, earlier
        if earlier and (conflict := unit_conflict(column, earlier, is_typed_in=not reader.row_word)):
            raise self._error(f" {conflict}", "write it the same way in both, so that the numbers are on one scale")
        # This list is replaced and never changed, as other threads hold it.
        self.candidates = candidates(column, reader.options, earlier.reading if earlier else None)
        self._before = earlier.reading if earlier else Reading(self.candidates[0].kind)
        self.features: set[str] = set()
        self.midnights = earlier.midnights if earlier else None
        self._cycle: Clock | None = None  # of minutes, or of dates with no year
        self._extremes: list[float] = []
        self._ambiguities: dict[tuple[Reading, Reading], Ambiguity] = {}
        self._later_cells: list[str] = []

        self._refuse_unclear_times()
        trained = earlier.reading if earlier and not earlier.file else None
        self._start_clock(trained)
        self._has_short_years = not trained and any(has_short_years(each, column.cells) for each in self.candidates)
        self._apply_sure_defaults()
        first, last = self.candidates[0], self.candidates[-1]
        if first.decimal == ",":  # Arrow may read these with no more ado
            self.features = numbers.features_of(self._shapes, ",", first.unit)
        is_in_its_unit = units.ratio(column.stored_unit or "", first.unit) == (1, 1)
        self.is_plain = first.kind == last.kind == "number" and is_in_its_unit  # so doubles can be taken as they are

    @cached_property
    def _shapes(self) -> list[str]:
        return list(set(shapes_of(self.column.cells)))

    def _error(self, problem: str, hint: str) -> DataError:
        return DataError(f"{self._reader.stream.name}, column {quote(self.name)}{problem}", hint)

    def _refuse_unclear_times(self) -> None:
        """Dates and times whose first cells show that no reading of them can be trusted."""
        column, reading = self.column, self.candidates[0]
        if column.has_swapped_dates:
            hint = "the spreadsheet may have read the others with day and month swapped; import them again as text"
            raise self._error(f": dates such as {quote(column.cells[0])} are text, and the others are not", hint)
        is_told = HOURS in (self._reader.options.date_format, self._before.date_format)
        if not is_told and may_be_minutes(column, reading):
            problem = f": {quote(column.cells[0])} could be hours and minutes, or minutes and seconds"
            raise self._error(problem, "pass --date-format %H:%M or --date-format %M:%S")
        if midnight.lacks_am_pm(column, reading):
            hint = "add am and pm, or pass --date-format %H:%M if they are lengths of time"
            raise self._error(": the times go from 12 to 1 o'clock", hint)

    def _start_clock(self, trained: Reading | None) -> None:
        """Times of day pass midnight as they did in a model's training, or else as their own order shows."""
        column, reading = self.column, self.candidates[0]
        several_days: SeveralDays | None = None
        if column.given or not trained:
            several_days = midnight.several_days_of(column, reading, self._reader.columns)
        elif trained.day_starts is not None:
            self.candidates = [reading._replace(day_starts=trained.day_starts)]
        elif trained.may_pause:
            several_days = "elapsed"
        elif trained.counts_midnights and midnight.are_clock_times(column, reading):
            several_days = "log"
        if several_days and not self.midnights:
            self.midnights = Midnights(several_days, has_format=bool(reading.date_format))

    def _apply_sure_defaults(self) -> None:
        """Where the first cells are enough for a default to go by, no piece need wait."""
        cells, readings = self.column.cells, self.candidates
        if [reading.kind for reading in readings] == ["number", "number"]:
            marked = [cell for cell in cells if "." in cell or "," in cell]
            mark = self._default_mark(doubting_delimiters=(";", "\t")) if marked else None
            if mark and all(mark in cell for cell in marked):
                self._keep([reading for reading in readings if reading.decimal == mark])
        elif readings[-1].order == YEAR_FIRST and not self.earlier:
            days = {cell[: len("24/01/15")] for cell in cells}
            if len(days) > 2:
                self._keep(likely_dates(readings, cells))

    def _keep(self, readings: list[Reading]) -> None:
        self.candidates = [reading for reading in self.candidates if reading in readings] or self.candidates

    # Piece by piece

    def quickest_type(self, readings: list[Reading], mark: str) -> Any:
        """The Arrow type in which the column is sure to be read as its text would be, given its decimal mark."""
        shapes, reading = self._shapes, readings[0]
        if reading.kind == "date" and not any(each.date_format for each in readings):
            iso = [re.fullmatch(_ISO_SHAPE, shape) for shape in shapes]
            if all(iso):
                return pa.timestamp("us", "UTC" if any(match and match[1] for match in iso) else None)
        is_serial = reading.date_format == SERIAL
        if not is_serial and (reading.kind != "number" or reading.unit):
            return pa.binary()
        if len(readings) > 1:  # whole numbers so far: a fraction must be seen as text, to settle its mark
            return pa.int64() if all(shape.lstrip("-").isdecimal() for shape in shapes) else pa.binary()
        is_plain = (is_serial or reading.decimal == mark) and not "".join(shapes).strip(f"9eE+-{mark}")
        return pa.float64() if is_plain else pa.binary()

    def read(self, piece: ColumnPiece, places: Places) -> tuple[Array, Array | None, Findings]:
        """A piece's values and any remainders, with what they showed. In any thread."""
        findings = Findings(self.candidates)
        values, remainders = findings.read(piece, places)
        reading = findings.fitting[0]
        if reading.kind == "number":
            findings.features = numbers.features_of(piece.shapes, reading.decimal or ".", reading.unit)
        elif self.midnights:
            findings.clock = Clock.of(values)
        elif reading.date_format == MINUTES and not self.column.given:
            findings.clock = Clock.of(values * 24)
        elif reading.kind == "date" and lacks_year(reading.date_format):
            findings.clock = Clock.of(values / 365)
        if self._has_short_years and not np.isnan(values).all():
            findings.extremes = [np.nanmin(values), np.nanmax(values)]
        return values, remainders, findings

    def agrees_with(self, findings: Findings) -> bool:
        """False for a piece that was read in a way that earlier cells rule out."""
        return any(reading in self.candidates for reading in findings.fitting)

    def narrow(self, findings: Findings) -> None:
        """Drops the candidates that a piece rules out. Once for each piece, in order."""
        self._keep(findings.fitting)
        if len(findings.candidates) > len(findings.fitting) == 1:
            self._reader.marks_shown.add(findings.fitting[0].decimal)
        for ambiguity in findings.ambiguities:
            self._ambiguities.setdefault(ambiguity.readings, ambiguity)
        self._later_cells += findings.cells[: _MOST_LATER_CELLS - len(self._later_cells)]
        if self.midnights and findings.clock:
            self.midnights.learn(findings.clock)

    def record(self, findings: Findings) -> None:
        """What a piece showed when it was read for good."""
        self.features |= findings.features
        if extremes := self._extremes + findings.extremes:
            self._extremes = [min(extremes), max(extremes)]
        if findings.clock and self.midnights:
            self.midnights.last_time = findings.clock.last
        elif findings.clock:
            self._cycle = findings.clock.after(self._cycle)

    @property
    def ambiguity(self) -> Ambiguity | None:
        """The first whose two readings are both still candidates."""
        return next((each for pair, each in self._ambiguities.items() if set(pair) <= set(self.candidates)), None)

    @property
    def is_undecided(self) -> bool:
        """Whether pieces have to wait."""
        return bool((self._ambiguities and self.ambiguity) or (self.midnights and self.midnights.are_in_doubt))

    # Where the cells do not decide

    def apply_defaults(self, neighbours: Collection["ColumnReader"]) -> None:
        """An ambiguous column follows the file's other columns, or the way that it was read before."""
        if self.midnights:
            self.midnights.settle()
        if self.ambiguity and self.candidates[0].kind == "date":
            self._keep(self._default_dates(neighbours))
        elif self.ambiguity and self.candidates[-1].kind == "number":
            mark = self._default_mark(doubting_delimiters=(";",))
            self._keep([reading for reading in self.candidates if reading.decimal == mark])

    def _default_dates(self, neighbours: Collection["ColumnReader"]) -> list[Reading]:
        readings, before = self.candidates, self._before
        if before.date_format and readings[0].date_format == before.date_format:
            return readings[:1]
        order = before.order or order_of(before.date_format or "")
        orders_shown = {each.candidates[0].order for each in neighbours if len(each.candidates) == 1} - {None}
        if order is None and len(orders_shown) == 1:
            (order,) = orders_shown
        following = [reading for reading in readings if order and reading.order == order]
        return following or likely_dates(readings, self._cells_seen())

    def _default_mark(self, doubting_delimiters: tuple[str, ...]) -> str | None:
        """The other columns' decimal mark, else the earlier one, else a point. None if the user must say."""
        reader, earlier = self._reader, self.earlier
        marks, cells = reader.marks_shown - {None}, self._cells_seen()
        if len(marks) == 1 and (marks == {","} or earlier or not may_mark_thousands(cells, smallest_whole=100)):
            return marks.pop()
        if earlier and earlier.reading.decimal:
            if earlier.file:
                return earlier.reading.decimal
            has_commas_between = reader.delimiter == "," and len(reader.columns) > 1
            return mark_after_training(earlier.reading, cells, expects_points=has_commas_between or not reader.row_word)
        if reader.delimiter in doubting_delimiters or any("," in cell for cell in cells):
            return None
        return None if may_mark_thousands(cells) else "."

    def _cells_seen(self) -> list[str]:
        known = set(self.column.cells)
        return [*self.column.cells, *(cell for cell in self._later_cells if cell not in known)]

    # At the end of the file

    def check(self) -> None:
        """Refuses what only the whole column shows to have been misread."""
        name, cells, kind = self.name, self.column.cells, self.candidates[0].kind
        if self._may_hold_lists():
            hint = f"pass {as_option(name, 'number')} if they are decimal commas, or write cat({name})"
            raise self._error(": a few cells have commas, but other columns have decimal points", hint)
        low, high = self._extremes or (0, 0)
        if high - low > (_HALF_A_CENTURY if high > _YEAR_2050 else _ALL_OF_A_CENTURY):
            raise self._error(": can't tell the century of its two-digit years", "write the years in full")
        if self._cycle and self._cycle.lead and not self.earlier:
            if kind == "date" and self._cycle.oldest_first.is_one_night:
                hint = "add the years, or sort the rows if only the day of the year matters"
                raise self._error(": the dates pass New Year, and have no year", hint)
            if kind == "duration" and self._cycle.oldest_first.is_round_the_clock:
                hint = f"add the hours, or pass {as_option(name, MINUTES)} if these are lengths of time"
                raise self._error(": the minutes pass the hour, and have no hours", hint)
        if self.midnights and self.midnights.are_unknown:
            clock_format = "%H:%M:%S" if cells and cells[0].count(":") > 1 else HOURS
            as_log = f", or {as_option(name, ELAPSED)} for one log" if self.midnights.may_be_a_log else ""
            hint = f"add the dates; or pass {as_option(name, clock_format)} for the time of day{as_log}"
            raise self._error(": the times pass midnight, and their days are unknown", hint)

    def _may_hold_lists(self) -> bool:
        """Whether 18,19 in a CSV file is as likely two whole numbers as one decimal."""
        reader, cells = self._reader, self.column.cells
        is_told = self.earlier or self.column.given or reader.options.decimal
        if is_told or reader.delimiter != "," or numbers.DECIMAL_COMMAS not in self.features:
            return False
        return "." in reader.marks_shown and 2 * sum("," in cell for cell in cells) < len(cells)

    def reading(self) -> Reading:
        """What the remaining candidates agree on, and for the rest what was known before."""
        (first, *others), before = self.candidates, self._before
        unsettled = [name for name in first._fields if any(getattr(first, name) != getattr(o, name) for o in others)]
        reading = first._replace(**{name: getattr(before, name) for name in unsettled})
        if self.midnights:
            reading = self.midnights.recorded_in(reading)
        if before.has_thousands or numbers.THOUSANDS_MARKS in self.features:
            reading = reading._replace(has_thousands=True)
        if self.earlier:
            return reading._replace(unit=before.unit, may_be_shares=before.may_be_shares)
        if reading.unit in ("", units.FRACTION):
            return reading._replace(may_be_shares=self.column.may_be_shares)
        return reading
