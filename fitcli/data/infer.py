"""Infers how each column of a file is read: in the one way that fits all its cells.

A column starts with some candidates, and a cell that fits only some of them rules out the rest, however late it
comes. Pieces are read in parallel, so each gathers its own `Findings`, which `FileReadings` takes in file order. If
two candidates remain that give different numbers, a default chooses one, or else the user is asked.
"""

import re
from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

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
from fitcli.data.cells.readings import HOURS, MINUTES, ColumnPiece, Reading
from fitcli.data.cells.shapes import Numbers, shape_of, shapes_of
from fitcli.data.columns import ELAPSED, as_option
from fitcli.data.formats.reader import Reader
from fitcli.data.midnight import Clock, Midnights, SeveralDays
from fitcli.data.options import ReadOptions
from fitcli.errors import DataError, quote

_CELLS_FROM_A_PIECE, _MOST_LATER_CELLS = 100, 5000  # of an ambiguous column, for the defaults to judge by
# In days. Dates that fill their century, or half of it and end after 2050, have likely wrapped around it.
_ALL_OF_A_CENTURY, _HALF_A_CENTURY, _YEAR_2050 = 95 * 365, 50 * 365, 29_220


class Ambiguity(NamedTuple):
    """A cell that two readings give different numbers for."""

    position: int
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
    """What one piece of a file showed, by column position."""

    def __init__(self) -> None:
        self.fitting: dict[int, list[Reading]] = {}  # where any candidate was ruled out
        self.ambiguities: list[Ambiguity] = []
        self.cells: dict[int, list[str]] = {}  # a spread of those of an ambiguous column
        self.clocks: dict[int, Clock] = {}  # of times of day, of minutes, and of dates with no year
        self.ranges: dict[int, tuple[float, float]] = {}  # of dates with two-digit years
        self.features: dict[int, set[str]] = {}  # for the notices, such as "decimal commas"
        self.remarks: set[str] = set()

    def read(self, position: int, piece: ColumnPiece, readings: list[Reading], places: Places) -> Numbers:
        """The values under the first reading that fits. They stand only if no ambiguity is noted."""
        found = {reading: piece.read(reading) for reading in readings}
        while len(found) > 1:
            fails = np.isnan([each.numbers for each in found.values()])
            deciding = np.flatnonzero(fails.any(axis=0) & ~fails.all(axis=0))
            if not len(deciding):
                break
            found = {each: found[each] for each, failed in zip(found, fails[:, deciding[0]], strict=True) if not failed}
            self.fitting[position] = list(found)
        for first, second in combinations(found, 2):
            differing = np.flatnonzero(np.abs(found[first].numbers - found[second].numbers) > 0)
            if len(differing):
                present = np.flatnonzero(~piece.missing)
                spread = present[:: len(present) // _CELLS_FROM_A_PIECE + 1]
                self.cells[position] = piece.texts(np.union1d(spread, differing[:1]))
                (cell,) = piece.texts(differing[:1])
                self.ambiguities.append(Ambiguity(position, (first, second), places.of(differing[0]), cell))
        return next(iter(found.values()))


class FileReadings:
    """The candidates that remain for each column of one file that is read as numbers."""

    def __init__(
        self,
        reader: Reader,
        positions: list[int],
        options: ReadOptions,
        earlier: Mapping[int, EarlierReading],
        midnights: Mapping[int, Midnights],
    ) -> None:
        """`midnights` are those of an earlier file, whose log this one may continue."""
        self._reader, self._options, self.earlier, self.midnights = reader, options, earlier, dict(midnights)
        self.candidates: dict[int, list[Reading]] = {}  # each list is replaced, never changed, as workers hold them
        self.changes = 0  # how often that has happened
        self.features: dict[int, set[str]] = {at: set() for at in positions}
        self.remarks: set[str] = set()
        self._cycles: dict[int, Clock] = {}
        self._ranges: dict[int, tuple[float, float]] = {}
        self._ambiguities: dict[tuple[int, tuple[Reading, Reading]], Ambiguity] = {}
        self._later_cells: dict[int, list[str]] = {}
        for at in positions:
            self._start(at)

    def _start(self, at: int) -> None:
        """What a column's first cells show."""
        column, earlier = self._reader.columns[at], self.earlier.get(at)
        if earlier and (conflict := unit_conflict(column, earlier, is_typed_in=not self._reader.row_word)):
            raise self._error(at, f" {conflict}", "write it the same way in both, so that the numbers are on one scale")
        self.candidates[at] = readings = candidates(column, self._options, earlier.reading if earlier else None)
        self._refuse_unclear_times(at)
        trained = earlier.reading if earlier and not earlier.file else None
        self._start_clock(at, trained)
        if not trained and any(has_short_years(reading, column.cells) for reading in readings):
            self._ranges[at] = (np.inf, -np.inf)
        self._apply_sure_defaults(at)
        if [reading.decimal for reading in self.candidates[at]] == [","]:  # Arrow may read these with no more ado
            self.features[at] = numbers.features_of(shapes_of(column.cells), ",", readings[0].unit)

    def _start_clock(self, at: int, trained: Reading | None) -> None:
        """Times of day pass midnight as they did in a model's training, or else as their own order shows."""
        column, reading = self._reader.columns[at], self.candidates[at][0]
        several_days: SeveralDays | None = None
        if column.given or not trained:
            several_days = midnight.several_days_of(column, reading, self._reader.columns)
        elif trained.day_starts is not None:
            self.candidates[at] = [reading._replace(day_starts=trained.day_starts)]
        elif trained.may_pause:
            several_days = "elapsed"
        elif trained.counts_midnights and midnight.are_clock_times(column, reading):
            several_days = "log"
        if several_days and at not in self.midnights:
            self.midnights[at] = Midnights(several_days, has_format=bool(reading.date_format))

    def _refuse_unclear_times(self, at: int) -> None:
        """Dates and times whose first cells show that no reading of them can be trusted."""
        column, earlier, reading = self._reader.columns[at], self.earlier.get(at), self.candidates[at][0]
        if column.has_swapped_dates:
            hint = "the spreadsheet may have read the others with day and month swapped; import them again as text"
            raise self._error(at, f": dates such as {quote(column.cells[0])} are text, and the others are not", hint)
        is_told = self._options.date_format == HOURS or (earlier and earlier.reading.date_format == HOURS)
        if not is_told and may_be_minutes(column, reading):
            problem = f": {quote(column.cells[0])} could be hours and minutes, or minutes and seconds"
            raise self._error(at, problem, "pass --date-format %H:%M or --date-format %M:%S")
        if midnight.lacks_am_pm(column, reading):
            hint = "add am and pm, or pass --date-format %H:%M if they are lengths of time"
            raise self._error(at, ": the times go from 12 to 1 o'clock", hint)

    def _apply_sure_defaults(self, at: int) -> None:
        """Where the first cells are enough for a default to go by, no piece need wait."""
        column, readings = self._reader.columns[at], self.candidates[at]
        if [reading.kind for reading in readings] == ["number", "number"]:
            marked = [cell for cell in column.cells if "." in cell or "," in cell]
            mark = self._default_mark(at, doubting_delimiters=(";", "\t")) if marked else None
            if mark and all(mark in cell for cell in marked):
                self._keep(at, [reading for reading in readings if reading.decimal == mark])
        elif readings[-1].order == YEAR_FIRST and at not in self.earlier:
            days = {cell[: len("24/01/15")] for cell in column.cells}
            if len(days) > 2:
                self._keep(at, likely_dates(readings, column.cells))

    def _keep(self, at: int, readings: list[Reading]) -> None:
        if readings and readings != self.candidates[at]:
            self.candidates[at] = readings
            self.changes += 1

    # Piece by piece

    def observe(self, at: int, piece: ColumnPiece, values: Array, reading: Reading, findings: Findings) -> None:
        """Adds to a piece's findings what the notices, and the checks of a whole column, need. In any thread."""
        turns = None  # the values as shares of the day, hour or year round which they may go
        if reading.kind == "number":
            findings.features[at] = numbers.features_of(piece.shapes, reading.decimal or ".", reading.unit)
        elif at in self.midnights:
            turns = values
        elif reading.date_format == MINUTES and not self._reader.columns[at].given:
            turns = values * 24
        elif reading.kind == "date" and lacks_year(reading.date_format):
            turns = values / 365
        if turns is not None and (clock := Clock.of(turns)):
            findings.clocks[at] = clock
        if at in self._ranges and not np.isnan(values).all():
            findings.ranges[at] = float(np.nanmin(values)), float(np.nanmax(values))

    def agrees_with(self, findings: Findings) -> bool:
        """False for a piece that was read in a way that earlier cells rule out."""
        return all(set(fitting) & set(self.candidates[at]) for at, fitting in findings.fitting.items())

    def narrow(self, findings: Findings) -> None:
        """Drops the candidates that a piece rules out. Once for each piece, in order."""
        for at, fitting in findings.fitting.items():
            self._keep(at, [reading for reading in self.candidates[at] if reading in fitting])
            if len(fitting) == 1:
                self._marks_shown.add(fitting[0].decimal)
        for ambiguity in findings.ambiguities:
            self._ambiguities.setdefault((ambiguity.position, ambiguity.readings), ambiguity)
        for at, cells in findings.cells.items():
            self._later_cells[at] = [*self._later_cells.get(at, ()), *cells][:_MOST_LATER_CELLS]
        for at in findings.clocks.keys() & self.midnights.keys():
            self.midnights[at].learn(findings.clocks[at])

    def record(self, findings: Findings) -> None:
        """What a piece showed when it was read for good."""
        for at, features in findings.features.items():
            self.features[at] |= features
        for at, (low, high) in findings.ranges.items():
            self._ranges[at] = min(self._ranges[at][0], low), max(self._ranges[at][1], high)
        for at, clock in findings.clocks.items():
            if at in self.midnights:
                self.midnights[at].last_time = clock.last
            else:
                self._cycles[at] = clock.after(self._cycles.get(at))
        self.remarks |= findings.remarks

    @property
    def _open_ambiguities(self) -> list[Ambiguity]:
        """Those whose two readings are both still candidates."""
        return [each for (at, pair), each in self._ambiguities.items() if set(pair) <= set(self.candidates[at])]

    @property
    def is_undecided(self) -> bool:
        """Whether pieces have to wait."""
        return bool(self._open_ambiguities) or any(each.are_in_doubt for each in self.midnights.values())

    @property
    def counts_midnights(self) -> bool:
        return any(midnights.are_counted for midnights in self.midnights.values())

    # Where the cells do not decide

    def apply_defaults(self) -> None:
        """An ambiguous column follows the file's other columns, or the way that it was read before."""
        for midnights in self.midnights.values():
            midnights.settle()
        for at in dict.fromkeys(ambiguity.position for ambiguity in self._open_ambiguities):
            readings = self.candidates[at]
            if readings[0].kind == "date":
                self._keep(at, self._default_dates(at))
            elif readings[-1].kind == "number":
                mark = self._default_mark(at, doubting_delimiters=(";",))
                self._keep(at, [reading for reading in readings if reading.decimal == mark])

    def decide(self) -> None:
        """Applies the defaults, and asks about any column that they leave ambiguous."""
        self.apply_defaults()
        for ambiguity in self._open_ambiguities:
            raise ambiguity.question(self._reader.columns[ambiguity.position].name)

    def _default_dates(self, at: int) -> list[Reading]:
        readings, before = self.candidates[at], self.earlier[at].reading if at in self.earlier else Reading("date")
        if before.date_format and readings[0].date_format == before.date_format:
            return readings[:1]
        order = before.order or order_of(before.date_format or "")
        neighbours = {each[0].order for each in self.candidates.values() if len(each) == 1} - {None}
        if order is None and len(neighbours) == 1:
            (order,) = neighbours
        following = [reading for reading in readings if order and reading.order == order]
        return following or likely_dates(readings, self._cells_seen(at))

    def _default_mark(self, at: int, doubting_delimiters: tuple[str, ...]) -> str | None:
        """The other columns' decimal mark, else the earlier one, else a point. None if the user must say."""
        marks, cells, earlier = self._marks_shown - {None}, self._cells_seen(at), self.earlier.get(at)
        if len(marks) == 1 and (marks == {","} or earlier or not may_mark_thousands(cells, smallest_whole=100)):
            return marks.pop()
        if earlier and earlier.reading.decimal:
            if earlier.file:
                return earlier.reading.decimal
            has_commas_between = self._reader.delimiter == "," and len(self._reader.columns) > 1
            expects_points = has_commas_between or not self._reader.row_word
            return mark_after_training(earlier.reading, cells, expects_points)
        if self._reader.delimiter in doubting_delimiters or any("," in cell for cell in cells):
            return None
        return None if may_mark_thousands(cells) else "."

    def _cells_seen(self, at: int) -> list[str]:
        first_cells = self._reader.columns[at].cells
        known = set(first_cells)
        return [*first_cells, *(cell for cell in self._later_cells.get(at, ()) if cell not in known)]

    @cached_property
    def _marks_shown(self) -> set[str | None]:
        """By any column's first cells. `narrow` adds those of later ones."""
        return {numbers.first_mark(column.cells) for column in self._reader.columns if column.kind == "number"}

    # At the end of the file

    def check(self) -> None:
        """Refuses what only the whole column shows to have been misread."""
        for at in filter(self._may_hold_lists, self.candidates):
            name = self._reader.columns[at].name
            hint = f"pass {as_option(name, 'number')} if they are decimal commas, or write cat({name})"
            raise self._error(at, ": a few cells have commas, but other columns have decimal points", hint)
        for at, (low, high) in self._ranges.items():
            if high - low > (_HALF_A_CENTURY if high > _YEAR_2050 else _ALL_OF_A_CENTURY):
                raise self._error(at, ": can't tell the century of its two-digit years", "write the years in full")
        for at, cycle in self._cycles.items():
            if at in self.earlier or not cycle.lead:
                continue
            if self.candidates[at][0].kind == "date" and cycle.oldest_first.is_one_night:
                hint = "add the years, or sort the rows if only the day of the year matters"
                raise self._error(at, ": the dates pass New Year, and have no year", hint)
            if self.candidates[at][0].kind == "duration" and cycle.oldest_first.is_round_the_clock:
                as_lengths = as_option(self._reader.columns[at].name, MINUTES)
                hint = f"add the hours, or pass {as_lengths} if these are lengths of time"
                raise self._error(at, ": the minutes pass the hour, and have no hours", hint)
        for at, midnights in self.midnights.items():
            if midnights.are_unknown:
                raise self._error(at, ": the times pass midnight, and their days are unknown", self._midnight_hint(at))

    def _may_hold_lists(self, at: int) -> bool:
        """Whether 18,19 in a CSV file is as likely two whole numbers as one decimal."""
        column = self._reader.columns[at]
        is_told = at in self.earlier or column.given or self._options.decimal
        if is_told or self._reader.delimiter != "," or numbers.DECIMAL_COMMAS not in self.features[at]:
            return False
        return "." in self._marks_shown and 2 * sum("," in cell for cell in column.cells) < len(column.cells)

    def _midnight_hint(self, at: int) -> str:
        column = self._reader.columns[at]
        clock_format = "%H:%M:%S" if column.cells and column.cells[0].count(":") > 1 else HOURS
        as_log = f", or {as_option(column.name, ELAPSED)} for one log" if self.midnights[at].may_be_a_log else ""
        return f"add the dates; or pass {as_option(column.name, clock_format)} for the time of day{as_log}"

    def _error(self, at: int, problem: str, hint: str) -> DataError:
        return DataError(f"{self._reader.stream.name}, column {quote(self._reader.columns[at].name)}{problem}", hint)

    def reading(self, at: int) -> Reading:
        """What the remaining candidates agree on, and for the rest what was known before."""
        first, *others = self.candidates[at]
        before = self.earlier[at].reading if at in self.earlier else Reading(first.kind)
        unsettled = [name for name in first._fields if any(getattr(first, name) != getattr(o, name) for o in others)]
        reading = first._replace(**{name: getattr(before, name) for name in unsettled})
        if at in self.midnights:
            reading = self.midnights[at].recorded_in(reading)
        if before.has_thousands or numbers.THOUSANDS_MARKS in self.features[at]:
            reading = reading._replace(has_thousands=True)
        if at in self.earlier:
            return reading._replace(unit=before.unit, may_be_shares=before.may_be_shares)
        if reading.unit in ("", units.FRACTION):
            return reading._replace(may_be_shares=self._reader.columns[at].may_be_shares)
        return reading
