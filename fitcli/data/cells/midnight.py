"""Whether times of day pass midnight, which only the order of the rows, or their bunching, can show."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.readings import Reading

_SURE_JUMP = 0.74  # of a day: 18:00 to 00:00 is a step of six hours, but 20:00 to 06:00 may be the next day's shift
_FEWEST_STEPS_A_DAY = 3  # with fewer, rows in no order would often pass for a log
_JITTER = 5 / 1440  # five minutes: a busy log writes some of its lines a little late
_ONE_STEP = 1.5  # nearer to one than to two
_WIDE_GAP_HOURS = 12
_FEWEST_BUNCHED_HOURS = 3


class Steps(NamedTuple):
    """Those from row to row that go one way."""

    number: int
    shortest: float  # in days; 1 if there are none
    longest: float

    @classmethod
    def of(cls, steps: Array, beyond: float = 0) -> "Steps":
        onward = steps.compress(steps > beyond)
        return cls(len(onward), float(onward.min(initial=1)), float(onward.max(initial=0)))

    def are_midnights(self, among: int) -> bool:
        """Whether they are as long and as rare as that, beside some number of steps the other way."""
        return 0 < _FEWEST_STEPS_A_DAY * self.number <= among and self.shortest > _SURE_JUMP

    def plus(self, other: "Steps") -> "Steps":
        return Steps(self.number + other.number, min(self.shortest, other.shortest), max(self.longest, other.longest))


class Clock(NamedTuple):
    """A summary of a run of times, in days."""

    first: float
    last: float
    forward: Steps
    back: Steps  # by more than jitter
    slips: int  # the other steps back
    hours: frozenset[int]  # -1 and 25 stand for any beyond a day

    @classmethod
    def of(cls, times: Array) -> "Clock | None":
        times = times[np.isfinite(times)]
        if not len(times):
            return None
        hours = np.clip(times * 24 + (1 + 1e-9), 0, 26).astype(np.intp)  # from 1; rounding must not cost an hour
        seen = np.flatnonzero(np.bincount(hours)) - 1
        steps = np.diff(times)
        back = Steps.of(-steps, beyond=_JITTER)
        return cls(
            first=float(times[0]),
            last=float(times[-1]),
            forward=Steps.of(steps),
            back=back,
            slips=int(np.count_nonzero(steps < 0)) - back.number,
            hours=frozenset(seen.tolist()),
        )

    def then(self, later: "Clock") -> "Clock":
        between = Clock.of(np.array([self.last, later.first]))
        assert between is not None
        return Clock(
            first=self.first,
            last=later.last,
            forward=self.forward.plus(between.forward).plus(later.forward),
            back=self.back.plus(between.back).plus(later.back),
            slips=self.slips + between.slips + later.slips,
            hours=self.hours | later.hours,
        )

    @property
    def _are_times_of_day(self) -> bool:
        """No clock shows both 0:00 and 24:00, though a time course may."""
        return self.hours.isdisjoint({-1, 25}) and not {0, 24} <= self.hours

    @property
    def could_be_log(self) -> bool:
        """Whether every step back is long enough to be one over midnight."""
        return self._are_times_of_day and self.back.shortest > 0.5

    @property
    def is_one_night(self) -> bool:
        """A log in order, which passes midnight once and ends within a day."""
        return self.could_be_log and self.back.number == 1 and self.last < self.first

    @property
    def is_round_the_clock(self) -> bool:
        """A log in order, with no pause so long that it may be the gap between two runs."""
        return self.could_be_log and self.back.shortest > _SURE_JUMP and self.forward.longest < 1 - _SURE_JUMP

    @property
    def is_whole_days(self) -> bool:
        """It ends one step before the time at which it began, as it would if each subject went round the clock."""
        step = max(self.forward.longest, 1 - self.back.shortest)
        return 0 < (self.first - self.last) % 1 < _ONE_STEP * step

    @property
    def may_pass_midnight(self) -> bool:
        if not self._are_times_of_day or not (self.back.number or self.slips):
            return False
        # In a log, oldest first or newest first, the only steps the wrong way are those at midnight.
        is_oldest_first = self.back.are_midnights(among=self.forward.number)
        is_newest_first = self.forward.are_midnights(among=self.back.number + self.slips)
        if is_oldest_first or is_newest_first or self.is_one_night:
            return True
        hours = sorted(self.hours)
        hugs_midnight = hours[0] + 24 - hours[-1] <= 2 and len(hours) >= _FEWEST_BUNCHED_HOURS
        return hugs_midnight and int(np.diff(hours).max()) >= _WIDE_GAP_HOURS


class Midnights:
    """Decides whether a column of times is a log and, if it is, counts the midnights that each row comes after."""

    def __init__(self, *, is_one_day_at_most: bool, is_beside_dates: bool, may_have_subjects: bool) -> None:
        self._is_one_day_at_most = is_one_day_at_most  # as where a --date-format asks for the time of day
        self._is_beside_dates, self._may_have_subjects = is_beside_dates, may_have_subjects
        self.clock: Clock | None = None  # of the rows looked at
        self.are_counted: bool | None = None  # None while no time has gone back, or in doubt
        self.last_time = 0.0  # of the rows handed on
        self._count = 0

    def learn(self, later: Clock) -> None:
        self.clock = self.clock.then(later) if self.clock else later
        if self.are_counted is None and not self.clock.could_be_log:
            self.are_counted = False

    @property
    def are_in_doubt(self) -> bool:
        return self.are_counted is None and self.clock is not None and self.clock.back.number > 0

    @property
    def _is_time_of_day(self) -> bool:
        """Another column gives each of several days, so this one gives the hour."""
        is_of_several_days = self.clock is not None and self.clock.is_round_the_clock and self.clock.back.number > 1
        return self._is_one_day_at_most or (self._is_beside_dates and is_of_several_days)

    @property
    def _is_log(self) -> bool:
        clock = self.clock
        if clock is None or clock.is_one_night:
            return clock is not None
        may_be_repeats = self._may_have_subjects and clock.is_whole_days
        return clock.is_round_the_clock and not self._is_time_of_day and not may_be_repeats

    def settle(self) -> None:
        if self.are_in_doubt:
            self.are_counted = self._is_log

    @property
    def are_unknown(self) -> bool:
        """Whether the times pass midnight in some way that was not followed."""
        if self.are_counted:
            return not self._is_log
        return self.clock is not None and self.clock.may_pass_midnight and not self._is_time_of_day

    def add_days(self, times: Array) -> None:
        """In place, to each block in turn."""
        present = np.flatnonzero(np.isfinite(times))
        if len(present):
            days = self._count + np.cumsum(np.diff(times[present], prepend=self.last_time) < -0.5)
            times[present] += days
            self._count = int(days[-1])

    def recorded_in(self, reading: Reading) -> Reading:
        """For new data. One night's times need no order: the day starts in the hours that the log left out."""
        if not self.are_counted or self.clock is None:
            return reading
        if self.clock.is_one_night:
            return reading._replace(day_starts=(self.clock.last + self.clock.first) / 2)
        return reading._replace(counts_midnights=True)
