"""Whether times of day pass midnight, which only the order of the rows, or their bunching, can show."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.readings import Reading
from fitcli.data.cells.shapes import index_array, values_of
from fitcli.data.cells.typed import as_text

_SURE_JUMP = 0.74  # of a day: 18:00 to 00:00 is a step of six hours, but 20:00 to 06:00 may be the next day's shift
_FEWEST_STEPS_A_DAY = 3  # with fewer, rows in no order would often pass for a log
_JITTER = 5 / 1440  # five minutes: a busy log writes some of its lines a little late
_WIDE_GAP_HOURS = 12
_FEWEST_BUNCHED_HOURS = 3


class Steps(NamedTuple):
    """How many of the steps from row to row that go one way are longer than each of some lengths."""

    total: int
    over_jitter: int
    pauses: int  # over six hours, as the gap between two runs may be
    midnights: int  # over half a day, so that the short way round the clock is the other one
    sure_midnights: int

    @classmethod
    def of(cls, steps: Array) -> "Steps":
        lengths = (0, _JITTER, 1 - _SURE_JUMP, 0.5, _SURE_JUMP)
        return cls(*(int(np.count_nonzero(steps > length)) for length in lengths))


class Clock(NamedTuple):
    """A summary of a run of times, in days."""

    first: float
    last: float
    forward: Steps
    back: Steps
    hours: frozenset[int]  # -1 and 25 stand for any beyond a day

    @classmethod
    def of(cls, times: Array) -> "Clock | None":
        times = times[np.isfinite(times)]
        if not len(times):
            return None
        hours = np.clip(times * 24 + (1 + 1e-9), 0, 26).astype(np.intp)  # from 1; rounding must not cost an hour
        hours[times > 1] = 26
        seen = np.flatnonzero(np.bincount(hours)) - 1
        steps = np.diff(times)
        return cls(float(times[0]), float(times[-1]), Steps.of(steps), Steps.of(-steps), frozenset(seen.tolist()))

    def then(self, later: "Clock") -> "Clock":
        between = np.array([later.first - self.last])
        forward = Steps(*map(sum, zip(self.forward, Steps.of(between), later.forward, strict=True)))
        back = Steps(*map(sum, zip(self.back, Steps.of(-between), later.back, strict=True)))
        return Clock(self.first, later.last, forward, back, self.hours | later.hours)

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
    def _are_times_of_day(self) -> bool:
        """No clock shows both 0:00 and 24:00, though a time course may."""
        return self.hours.isdisjoint({-1, 25}) and not {0, 24} <= self.hours

    @property
    def is_in_order(self) -> bool:
        """Whether every step back is a little one, or long enough to be one over midnight."""
        return self._are_times_of_day and self.back.over_jitter == self.back.midnights

    @property
    def is_one_night(self) -> bool:
        """It passes midnight once and ends within a day."""
        return self.is_in_order and self.back.midnights == 1 and self.last < self.first

    @property
    def is_round_the_clock(self) -> bool:
        return self.is_in_order and 0 < self.back.midnights == self.back.sure_midnights and not self.forward.pauses

    @property
    def may_pass_midnight(self) -> bool:
        if not self._are_times_of_day or not self.back.total:
            return False
        are_rare = 0 < _FEWEST_STEPS_A_DAY * self.back.midnights <= self.forward.total
        if self.is_one_night or (are_rare and self.back.over_jitter == self.back.sure_midnights):
            return True
        hours = sorted(self.hours)
        hugs_midnight = hours[0] + 24 - hours[-1] <= 2 and len(hours) >= _FEWEST_BUNCHED_HOURS
        return hugs_midnight and int(np.diff(hours).max()) >= _WIDE_GAP_HOURS


class Midnights:
    """Decides whether a column of times is a log and, if it is, counts the midnights that each row comes after.

    A column that changes at each midnight and nowhere else names the day or the subject, so the times are times of day.
    """

    def __init__(self, *, are_times_of_day: bool, is_beside_dates: bool, watched: list[str]) -> None:
        self._are_times_of_day, self._is_beside_dates = are_times_of_day, is_beside_dates
        self.watched = watched  # the columns that may be such a one
        self._changes: dict[str, Counter[int]] = {name: Counter() for name in watched}  # by the days that time jumps
        self._last_cells: dict[str, Any] = {}
        self._clock: Clock | None = None  # of the rows looked at
        self._may_be_newest_first = True  # the rows then wait, since the days count from the oldest
        self.are_counted: bool | None = None  # None before the first midnight, or in doubt
        self.last_time = 0.0  # of the rows handed on
        self._day, self._direction = 0, 1

    def learn(self, later: Clock, times: Array, beside: dict[str, Any]) -> None:
        """`beside` has the cells of the watched columns."""
        last_time = self._clock.last if self._clock else later.first
        self._clock = clock = self._clock.then(later) if self._clock else later
        self._may_be_newest_first &= clock.lead <= 0 and clock.forward.over_jitter == clock.forward.midnights
        if self.are_counted is None and not (clock.is_in_order or self._may_be_newest_first):
            self.are_counted = False
        if self.are_counted is None:
            for name in beside.keys() & self._changes.keys():
                self._watch(name, as_text(beside[name]), times, last_time)
                if self._changes[name].total() > clock.back.midnights + clock.forward.midnights + 1:
                    del self._changes[name]
            if clock.is_round_the_clock and clock.back.midnights > 1 and not self._changes:
                self.settle()  # no later row can make it anything else, and rows that wait are parsed twice

    def _watch(self, name: str, cells: Any, times: Array, last_time: float) -> None:
        present = np.flatnonzero(np.isfinite(times))
        cells = cells.take(index_array(present))
        are_new = np.diff(values_of(cells.dictionary_encode().indices, np.int32), prepend=0) != 0
        are_new[0] = cells[0] != self._last_cells.get(name, cells[0])
        self._changes[name].update(np.rint(np.diff(times[present], prepend=last_time)[are_new]).astype(int).tolist())
        self._last_cells[name] = cells[-1]

    @property
    def are_in_doubt(self) -> bool:
        if self.are_counted is not None or self._clock is None:
            return False
        return self._may_be_newest_first or self._clock.back.midnights > 0

    def settle(self) -> None:
        if self._clock and self.are_in_doubt and (midnights := self._clock.oldest_first.back.midnights):
            clock = self._clock.oldest_first
            if clock is not self._clock:
                self._day, self._direction, self.last_time = midnights, -1, self._clock.first
            changes = self._changes.values()
            self._are_times_of_day |= any(each.total() == each[-self._direction] == midnights for each in changes)
            self._are_times_of_day |= self._is_beside_dates and clock.is_round_the_clock and midnights > 1
            may_be_subjects = any(
                each[-self._direction] == midnights or 0 < each.total() <= midnights for each in changes
            )
            is_log = clock.is_round_the_clock and not self._are_times_of_day and not may_be_subjects
            self.are_counted = clock.is_one_night or is_log
        self._may_be_newest_first = False

    @property
    def are_unknown(self) -> bool:
        """Whether the times pass midnight in some way that was not followed."""
        if self._clock is None:
            return False
        clock = self._clock.oldest_first
        if self.are_counted:
            return not (clock.is_one_night or (clock.is_round_the_clock and not self._are_times_of_day))
        return clock.may_pass_midnight and not self._are_times_of_day

    def add_days(self, times: Array) -> None:
        """In place, to each block in turn."""
        steps = self._direction * np.diff(times[(present := np.isfinite(times))], prepend=self.last_time)
        days = self._day + self._direction * np.cumsum(steps < -0.5)
        times[present] += days
        self._day = int(days[-1]) if len(days) else self._day

    def recorded_in(self, reading: Reading) -> Reading:
        """For new data. One night's times need no order: the day starts in the hours that the log left out."""
        if not self.are_counted or self._clock is None:
            return reading
        if self._clock.oldest_first.is_one_night:
            return reading._replace(day_starts=(self._clock.last + self._clock.first) / 2)
        return reading._replace(counts_midnights=True)
