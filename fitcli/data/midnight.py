"""Whether times of day pass midnight, which only the order of the rows, or their bunching, can show."""

import re
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.hints import suggests
from fitcli.data.cells.readings import Reading, read_text
from fitcli.data.cells.shapes import Cells
from fitcli.data.columns import ELAPSED, Column

_SURE_JUMP = 0.74  # of a day: 18:00 to 00:00 is a step of six hours, but 20:00 to 06:00 may be the next day's shift
_FEWEST_STEPS_A_DAY = 3  # with fewer, rows in no order would often pass for a log
_JITTER = 5 / 1440  # five minutes: a busy log writes some of its lines a little late
_WIDE_GAP_HOURS, _FEWEST_BUNCHED_HOURS = 12, 3  # of times that lie around midnight, as bedtimes do
_FEWEST_DIAL_STEPS, _LONGEST_DIAL_STEP = 4, 3  # hours; so many short steps round the dial seldom come by chance

# What times that go round the clock several times are. "log" is a default, and "elapsed" is the user's word.
SeveralDays = Literal["log", "elapsed", "times of day", "unknown"]


class StepCounts(NamedTuple):
    """How many of the steps from row to row that go one way are longer than each of some lengths."""

    total: int
    over_jitter: int
    pauses: int  # over six hours, as the gap between two runs may be
    midnights: int  # over half a day, so that the short way round the clock is the other one
    sure_midnights: int

    @classmethod
    def of(cls, steps: Array) -> "StepCounts":
        lengths = (0, _JITTER, 1 - _SURE_JUMP, 0.5, _SURE_JUMP)
        return cls(*(int(np.count_nonzero(steps > length)) for length in lengths))


class Clock(NamedTuple):
    """A summary of a run of times, in days. With another unit it serves any cycle, such as a year."""

    first: float
    last: float
    forward: StepCounts
    back: StepCounts
    hours: frozenset[int]  # -1 and 25 stand for any beyond a day

    @classmethod
    def of(cls, times: Array) -> "Clock | None":
        times = times[np.isfinite(times)]
        if not len(times):
            return None
        hours = np.clip(times * 24 + (1 + 1e-9), 0, 26).astype(np.intp)  # from 1; rounding must not cost an hour
        hours[times > 1] = 26
        seen = frozenset((np.flatnonzero(np.bincount(hours)) - 1).tolist())
        steps = np.diff(times)
        return cls(float(times[0]), float(times[-1]), StepCounts.of(steps), StepCounts.of(-steps), seen)

    def after(self, earlier: "Clock | None") -> "Clock":
        """The summary of both runs together."""
        if earlier is None:
            return self
        between = np.array([self.first - earlier.last])
        forward = StepCounts(*map(sum, zip(earlier.forward, StepCounts.of(between), self.forward, strict=True)))
        back = StepCounts(*map(sum, zip(earlier.back, StepCounts.of(-between), self.back, strict=True)))
        return Clock(earlier.first, self.last, forward, back, earlier.hours | self.hours)

    @property
    def lead(self) -> int:
        """How many more short steps go forward than back."""
        return (self.forward.total - self.forward.midnights) - (self.back.total - self.back.midnights)

    @property
    def oldest_first(self) -> "Clock":
        """The same run, in reverse if it is newest first."""
        is_reversed = self.lead <= -_FEWEST_STEPS_A_DAY
        return Clock(self.last, self.first, self.back, self.forward, self.hours) if is_reversed else self

    @property
    def _fits_a_day(self) -> bool:
        """No clock shows both 0:00 and 24:00, though a time course may."""
        return self.hours.isdisjoint({-1, 25}) and not {0, 24} <= self.hours

    @property
    def is_in_order(self) -> bool:
        """Whether every step back is a little one, or long enough to be one over midnight."""
        return self._fits_a_day and self.back.over_jitter == self.back.midnights

    @property
    def is_one_night(self) -> bool:
        """It passes midnight once and ends within a day."""
        return self.is_in_order and self.back.midnights == 1 and self.last < self.first

    @property
    def is_round_the_clock(self) -> bool:
        """It passes midnight, and never pauses for long."""
        return self.is_in_order and 0 < self.back.midnights == self.back.sure_midnights and not self.forward.pauses

    @property
    def may_pass_midnight(self) -> bool:
        """Whether its few steps back are all long ones, or its times lie around midnight with a wide gap at noon."""
        if not self._fits_a_day or not self.back.total:
            return False
        are_rare = 0 < _FEWEST_STEPS_A_DAY * self.back.midnights <= self.forward.total
        if self.is_one_night or (are_rare and self.back.over_jitter == self.back.sure_midnights):
            return True
        hours = sorted(self.hours)
        hugs_midnight = hours[0] + 24 - hours[-1] <= 2 and len(hours) >= _FEWEST_BUNCHED_HOURS
        return hugs_midnight and int(np.diff(hours).max()) >= _WIDE_GAP_HOURS


def are_clock_times(column: Column, reading: Reading) -> bool:
    """Whether durations are written as a clock shows them, so that they may pass midnight."""
    if column.given:
        return column.given == ELAPSED
    if reading.kind != "duration" or not column.cells or suggests(column.name, "length"):
        return False
    if reading.date_format:
        return bool(re.search("%-?[HIklTRXr]", reading.date_format))
    return bool(re.fullmatch(r"\d\d?(:\d\d(?![.,]).*| ?[aApP].*)", column.cells[0]))


def lacks_am_pm(column: Column, reading: Reading) -> bool:
    """Whether times run in order on a 12-hour clock, as 11:30, 12:15 and 1:00 do."""
    if reading.date_format or not are_clock_times(column, reading):
        return False
    found = [re.fullmatch(r"(0?[1-9]|1[0-2]):(\d\d)(:\d\d)?", cell) for cell in column.cells]
    if not all(found):
        return False
    steps = np.diff([int(time[1]) + int(time[2]) / 60 for time in found if time])
    is_within_one_turn = (steps % 12).sum() < 12 and (steps % 12 <= _LONGEST_DIAL_STEP).all()
    return bool(np.count_nonzero(steps) >= _FEWEST_DIAL_STEPS and steps.min() < 0 and is_within_one_turn)


def several_days_of(column: Column, reading: Reading, table: list[Column]) -> SeveralDays | None:
    """They are a log, unless another column may say which day, or whose, each is. None if they are no clock's."""
    if not are_clock_times(column, reading):
        return None
    others = [other for other in table if other is not column and other.kind != "empty"]
    if column.given:
        return "elapsed"
    steps = np.diff(read_text(Cells.of_texts(column.cells), reading).numbers)
    is_first_day = not (np.abs(steps) > 0.5).any()  # on which a column of dates has only one
    has_dates = any(other.kind == "date" and (is_first_day or len(set(other.cells)) != 1) for other in others)
    if reading.date_format or has_dates:
        return "times of day"
    # A subject's name comes in runs. So may a source's stored values, which have no cells to judge by.
    has_runs = any(2 * len(list(groupby(other.cells))) <= len(other.cells) for other in others)
    return "unknown" if has_runs else "log"


class Midnights:
    """Decides whether a column of times is a log and, if it is, counts the midnights that each row comes after."""

    def __init__(self, several_days: SeveralDays, has_format: bool) -> None:
        self._several_days, self._has_format = several_days, has_format
        self._clock: Clock | None = None  # of the rows looked at
        self._may_be_newest_first = True  # the rows then wait, since the days count from the oldest
        self.are_counted: bool | None = None  # None before the first midnight, or in doubt
        self.last_time = 0.0  # of the rows handed on
        self._day, self._direction = 0, 1

    def learn(self, later: Clock) -> None:
        """Takes in the next rows, before they are handed on."""
        self._clock = clock = later.after(self._clock)
        self._may_be_newest_first &= clock.lead <= 0 and clock.forward.over_jitter == clock.forward.midnights
        if self.are_counted is None and not (clock.is_in_order or self._may_be_newest_first):
            self.are_counted = False
        if self.are_counted is None and clock.is_round_the_clock and clock.back.midnights > 1:
            self.settle()  # no later row can make it anything else, and rows that wait are parsed twice

    @property
    def are_in_doubt(self) -> bool:
        if self.are_counted is not None or self._clock is None:
            return False
        return self._may_be_newest_first or self._clock.back.midnights > 0

    def _is_log(self, clock: Clock) -> bool:
        if self._several_days == "elapsed":
            return clock.is_in_order
        return clock.is_one_night or (clock.is_round_the_clock and self._several_days == "log")

    def settle(self) -> None:
        """Decides from the rows so far, if they have passed a midnight."""
        if self._clock and self.are_in_doubt and (midnights := self._clock.oldest_first.back.midnights):
            clock = self._clock.oldest_first
            if clock is not self._clock:
                self._day, self._direction, self.last_time = midnights, -1, self._clock.first
            self.are_counted = self._is_log(clock)
        self._may_be_newest_first = False

    @property
    def are_unknown(self) -> bool:
        """Whether the times pass midnight in some way that was not followed."""
        if self._clock is None:
            return False
        clock = self._clock.oldest_first
        if self.are_counted or (self._several_days == "elapsed" and clock.back.total):
            return not self._is_log(clock)
        if self._several_days == "unknown" and clock.is_round_the_clock:
            return True
        # A date beside a bedtime does not say on which side of midnight that is.
        are_dated = self._several_days == "times of day" and clock.is_in_order and not clock.forward.midnights
        return clock.may_pass_midnight and not (self._has_format or are_dated)

    @property
    def may_be_a_log(self) -> bool:
        return self._clock is not None and self._clock.oldest_first.is_in_order

    def add_days(self, times: Array) -> None:
        """In place, to each block in turn."""
        steps = self._direction * np.diff(times[(present := np.isfinite(times))], prepend=self.last_time)
        days = self._day + self._direction * np.cumsum(steps < -0.5)
        times[present] += days
        self._day = int(days[-1]) if len(days) else self._day

    def recorded_in(self, reading: Reading) -> Reading:
        """For new data. One night's times need no order: the day starts in the hours that the log left out."""
        if self.are_counted and self._clock and self._clock.oldest_first.is_one_night:
            return reading._replace(day_starts=(self._clock.last + self._clock.first) / 2)
        if self._several_days == "elapsed":
            return reading._replace(counts_midnights=True, may_pause=True)
        return reading._replace(counts_midnights=True) if self.are_counted else reading
