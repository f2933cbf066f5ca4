"""Readings compete for each column of a file, and a cell that fits only some of them rules out the rest.

Pieces are read in parallel, so each gathers its own evidence, which is then taken in file order.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from fitcli.arrays import Array
from fitcli.data.blocks import Places
from fitcli.data.cells import numbers, units
from fitcli.data.cells.candidates import (
    Precedent,
    candidates,
    has_short_years,
    lacks_am_pm,
    may_be_minutes,
    midnights_of,
    unit_conflict,
)
from fitcli.data.cells.customs import Doubt, inherited_mark, likely_dates, looks_grouped
from fitcli.data.cells.date_formats import YEAR_FIRST, order_of
from fitcli.data.cells.midnight import Clock, Midnights
from fitcli.data.cells.readings import HOURS, Reading
from fitcli.data.cells.shapes import Values, shapes_of
from fitcli.data.cells.values import ColumnPiece
from fitcli.data.formats.reader import Reader
from fitcli.data.options import ReadOptions
from fitcli.errors import DataError, quote

_CELLS_A_DOUBT = 100  # that a piece in doubt gives, for a custom to judge by
_MOST_LATER_CELLS = 5000
# In days. Dates that fill their century, or half of it and end after 2050, have likely wrapped around it.
_ALL_OF_A_CENTURY, _HALF_A_CENTURY, _YEAR_2050 = 95 * 365, 50 * 365, 29_220
_MIDNIGHT_HINT = "add the dates, write 25:30 for 01:30 of the next day, or pass --date-format %H:%M for the time of day"


class Evidence:
    """What one piece of a file showed, by column position."""

    def __init__(self) -> None:
        self.survivors: dict[int, list[Reading]] = {}  # where any reading was ruled out
        self.doubts: list[Doubt] = []
        self.cells: dict[int, list[str]] = {}  # a spread of those of a column in doubt
        self.clocks: dict[int, tuple[Clock, Array]] = {}  # with the times themselves
        self.watched: dict[str, Any] = {}  # the cells of the columns that may say whose each day is
        self.cycles: dict[int, Clock] = {}  # the same for dates with no year, in years, and for minutes, in hours
        self.ranges: dict[int, tuple[float, float]] = {}
        self.features: dict[int, set[str]] = {}
        self.remarks: set[str] = set()

    def compete(self, position: int, piece: ColumnPiece, readings: list[Reading], places: Places) -> Values:
        """The values under the first reading that survives. They stand only if no doubt is noted."""
        found = {reading: piece.read(reading) for reading in readings}
        while len(found) > 1:
            fails = np.isnan([values.numbers for values in found.values()])
            deciding = np.flatnonzero(fails.any(axis=0) & ~fails.all(axis=0))
            if not len(deciding):
                break
            found = {each: found[each] for each, failed in zip(found, fails[:, deciding[0]], strict=True) if not failed}
            self.survivors[position] = list(found)
        for first, second in combinations(found, 2):
            differing = np.flatnonzero(np.abs(found[first].numbers - found[second].numbers) > 0)
            if len(differing):
                present = np.flatnonzero(~piece.missing)
                spread = present[:: len(present) // _CELLS_A_DOUBT + 1]
                self.cells[position] = piece.texts(np.union1d(spread, differing[:1]))
                (cell,) = piece.texts(differing[:1])
                self.doubts.append(Doubt(position, (first, second), places.of(differing[0]), cell))
        return next(iter(found.values()))


class Contest:
    def __init__(
        self, reader: Reader, used: list[int], options: ReadOptions, precedents: Mapping[int, Precedent]
    ) -> None:
        self._reader, self._options, self.precedents = reader, options, precedents
        self.readings: dict[int, list[Reading]] = {}  # each list is replaced, never changed, as workers hold them
        self.changes = 0
        self.features: dict[int, set[str]] = {at: set() for at in used}
        self.remarks: set[str] = set()
        self.midnights: dict[int, Midnights] = {}
        self._cycles: dict[int, Clock] = {}
        self.ranges: dict[int, tuple[float, float]] = {}
        self._doubts: dict[tuple[int, tuple[Reading, Reading]], Doubt] = {}
        self._later_cells: dict[int, list[str]] = {}
        for at in used:
            self._enter(at)

    def _enter(self, at: int) -> None:
        column, precedent = self._reader.columns[at], self.precedents.get(at)
        if precedent and (conflict := unit_conflict(column, precedent, is_typed_in=not self._reader.row_word)):
            raise self._error(at, f" {conflict}", "write it the same way in both, so that the numbers are on one scale")
        self.readings[at] = readings = candidates(column, self._options, precedent)
        self._refuse_unclear_times(at)
        if midnights := midnights_of(column, readings[0], precedent, self._reader.columns):
            self.midnights[at] = midnights
        is_training = precedent is None or precedent.source
        if is_training and any(has_short_years(reading, column.cells) for reading in readings):
            self.ranges[at] = (np.inf, -np.inf)
        self._settle_early(at)
        if [reading.decimal for reading in self.readings[at]] == [","]:  # Arrow may read these with no more ado
            self.features[at] = numbers.features_of(shapes_of(column.cells), ",", readings[0].unit)

    def _refuse_unclear_times(self, at: int) -> None:
        """Dates and times whose first cells show that no reading of them can be trusted."""
        column, precedent, reading = self._reader.columns[at], self.precedents.get(at), self.readings[at][0]
        if column.has_swapped_dates:
            hint = "the spreadsheet may have read the others with day and month swapped; import them again as text"
            raise self._error(at, f": dates such as {quote(column.cells[0])} are text, and the others are not", hint)
        is_told = HOURS in (self._options.date_format, column.given) or (
            precedent and precedent.reading.date_format == HOURS
        )
        if not is_told and may_be_minutes(column, reading):
            problem = f": {quote(column.cells[0])} could be hours and minutes, or minutes and seconds"
            raise self._error(at, problem, "pass --date-format %H:%M or --date-format %M:%S")
        if lacks_am_pm(column, reading):
            hint = "add am and pm, or pass --date-format %H:%M if they are lengths of time"
            raise self._error(at, ": the times go from 12 to 1 o'clock", hint)

    def _settle_early(self, at: int) -> None:
        """Where the first cells are enough for a custom to go by, no piece need wait."""
        column, readings = self._reader.columns[at], self.readings[at]
        if [reading.kind for reading in readings] == ["number", "number"]:
            marked = [cell for cell in column.cells if "." in cell or "," in cell]
            mark = self._customary_mark(at, doubting_delimiters=(";", "\t")) if marked else None
            if mark and all(mark in cell for cell in marked):
                self._keep(at, [reading for reading in readings if reading.decimal == mark])
        elif readings[-1].order == YEAR_FIRST and at not in self.precedents:
            days = {cell[: len("24/01/15")] for cell in column.cells}
            if len(days) > 2:
                self._keep(at, likely_dates(readings, column.cells))

    def _keep(self, at: int, readings: list[Reading]) -> None:
        if readings and readings != self.readings[at]:
            self.readings[at] = readings
            self.changes += 1

    def admits(self, evidence: Evidence) -> bool:
        """False for a piece that was read in a way that earlier cells rule out."""
        return all(set(survivors) & set(self.readings[at]) for at, survivors in evidence.survivors.items())

    def learn(self, evidence: Evidence) -> None:
        """Once for each piece, in order."""
        for at, survivors in evidence.survivors.items():
            self._keep(at, [reading for reading in self.readings[at] if reading in survivors])
            if len(survivors) == 1:
                self._marks_shown.add(survivors[0].decimal)
        for doubt in evidence.doubts:
            self._doubts.setdefault((doubt.position, doubt.rivals), doubt)
        for at, cells in evidence.cells.items():
            self._later_cells[at] = [*self._later_cells.get(at, ()), *cells][:_MOST_LATER_CELLS]
        for at, (clock, times) in evidence.clocks.items():
            self.midnights[at].learn(clock, times, evidence.watched)

    def note(self, evidence: Evidence) -> None:
        """What a piece showed when it was read for good."""
        for at, features in evidence.features.items():
            self.features[at] |= features
        for at, (low, high) in evidence.ranges.items():
            self.ranges[at] = min(self.ranges[at][0], low), max(self.ranges[at][1], high)
        for at, (clock, _) in evidence.clocks.items():
            self.midnights[at].last_time = clock.last
        for at, later in evidence.cycles.items():
            self._cycles[at] = self._cycles[at].then(later) if at in self._cycles else later
        self.remarks |= evidence.remarks

    @property
    def doubts(self) -> list[Doubt]:
        """Those whose rivals are both still in the running."""
        return [doubt for (at, rivals), doubt in self._doubts.items() if set(rivals) <= set(self.readings[at])]

    @property
    def is_open(self) -> bool:
        """Whether pieces have to wait."""
        return bool(self.doubts) or any(midnights.are_in_doubt for midnights in self.midnights.values())

    @property
    def counts_midnights(self) -> bool:
        return any(midnights.are_counted for midnights in self.midnights.values())

    def settle_by_custom(self) -> None:
        for midnights in self.midnights.values():
            midnights.settle()
        for at in dict.fromkeys(doubt.position for doubt in self.doubts):
            self._keep(at, self._customary(at))

    def _customary(self, at: int) -> list[Reading]:
        """A column that can't decide follows the file's other columns, or the way that it was read before."""
        readings = self.readings[at]
        before = self.precedents[at].reading if at in self.precedents else None
        if readings[0].kind == "number":
            if readings[-1].kind == "date":
                return readings
            mark = self._customary_mark(at, doubting_delimiters=(";",))
            return [reading for reading in readings if reading.decimal == mark]
        if before and before.date_format and readings[0].date_format == before.date_format:
            return readings[:1]
        order = (before.order or order_of(before.date_format or "")) if before else None
        neighbours = {each[0].order for each in self.readings.values() if len(each) == 1} - {None}
        if order is None and len(neighbours) == 1:
            (order,) = neighbours
        following = [reading for reading in readings if order and reading.order == order]
        return following or likely_dates(readings, self._cells_seen(at))

    def _cells_seen(self, at: int) -> list[str]:
        first_cells = self._reader.columns[at].cells
        known = set(first_cells)
        return [*first_cells, *(cell for cell in self._later_cells.get(at, ()) if cell not in known)]

    @cached_property
    def _marks_shown(self) -> set[str | None]:
        """By any column's first cells. `learn` adds those of later ones."""
        return {numbers.first_mark(column.cells) for column in self._reader.columns if column.kind == "number"}

    def _customary_mark(self, at: int, doubting_delimiters: tuple[str, ...]) -> str | None:
        marks = self._marks_shown - {None}
        cells, precedent = self._cells_seen(at), self.precedents.get(at)
        if len(marks) == 1 and (marks == {","} or precedent or not looks_grouped(cells, is_contested=True)):
            return marks.pop()
        if precedent and precedent.reading.decimal:
            if precedent.source:
                return precedent.reading.decimal
            has_commas_between = self._reader.delimiter == "," and len(self._reader.columns) > 1
            return inherited_mark(
                precedent.reading, cells, expects_points=has_commas_between or not self._reader.row_word
            )
        if self._reader.delimiter in doubting_delimiters or any("," in cell for cell in cells):
            return None
        return None if looks_grouped(cells) else "."

    def question(self) -> DataError:
        doubt = self.doubts[0]
        return doubt.question(self._reader.columns[doubt.position].name)

    def check(self) -> None:
        """Refuse what only the whole column shows to have been misread."""
        for at, (low, high) in self.ranges.items():
            if high - low > (_HALF_A_CENTURY if high > _YEAR_2050 else _ALL_OF_A_CENTURY):
                raise self._error(at, ": can't tell the century of its two-digit years", "write the years in full")
        for at, cycle in self._cycles.items():
            clock = cycle.oldest_first
            if at in self.precedents or not cycle.lead:
                continue
            if self.readings[at][0].kind == "date" and clock.is_one_night:
                hint = "add the years, or sort the rows if only the day of the year matters"
                raise self._error(at, ": the dates pass New Year, and have no year", hint)
            if self.readings[at][0].kind == "duration" and clock.is_round_the_clock:
                hint = "add the hours, or sort the rows if these are lengths of time"
                raise self._error(at, ": the minutes pass the hour, and have no hours", hint)
        for at, midnights in self.midnights.items():
            if midnights.are_unknown:
                raise self._error(at, ": the times pass midnight, and their days are unknown", _MIDNIGHT_HINT)

    def _error(self, at: int, problem: str, hint: str) -> DataError:
        return DataError(f"{self._reader.stream.name}, column {quote(self._reader.columns[at].name)}{problem}", hint)

    def winner(self, at: int) -> Reading:
        """What the survivors agree on, and for the rest what was known before."""
        first, *others = self.readings[at]
        before = self.precedents[at].reading if at in self.precedents else Reading(first.kind)
        unsettled = [
            field for field in first._fields if any(getattr(first, field) != getattr(o, field) for o in others)
        ]
        reading = first._replace(**{field: getattr(before, field) for field in unsettled})
        if at in self.midnights:
            reading = self.midnights[at].recorded_in(reading)
        if before.has_thousands or numbers.THOUSANDS_MARKS in self.features[at]:
            reading = reading._replace(has_thousands=True)
        if at in self.precedents:
            return reading._replace(unit=before.unit, may_be_shares=before.may_be_shares)
        if reading.unit in ("", units.FRACTION):
            return reading._replace(may_be_shares=self._reader.columns[at].may_be_shares)
        return reading
