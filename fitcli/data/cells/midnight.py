"""Whether times of day pass midnight, which only the order of the rows, or their bunching, can show."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array

_SURE_JUMP = 0.74  # of a day: 18:00 to 00:00 is a step of six hours, but 20:00 to 06:00 may be the next day's shift
_FEWEST_STEPS_A_DAY = 3  # with fewer, rows in no order would often pass for a log
_WIDE_GAP_HOURS = 12
_FEWEST_BUNCHED_HOURS = 3


class Steps(NamedTuple):
    """Those from row to row that go one way."""

    number: int
    shortest: float  # in days; 1 if there are none

    @classmethod
    def of(cls, steps: Array) -> "Steps":
        return cls(int(np.count_nonzero(steps > 0)), float(np.where(steps > 0, steps, 1).min(initial=1)))

    def plus(self, other: "Steps") -> "Steps":
        return Steps(self.number + other.number, min(self.shortest, other.shortest))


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
        steps = np.diff(times)
        hours = np.floor(np.clip(times * 24 + 1e-9, -1, 25)).astype(np.int8)  # rounding must not cost an hour
        seen = np.flatnonzero(np.bincount(hours + 1)) - 1
        return cls(float(times[0]), float(times[-1]), Steps.of(steps), Steps.of(-steps), frozenset(seen.tolist()))

    def then(self, later: "Clock") -> "Clock":
        between = np.array([later.first - self.last])
        return Clock(
            first=self.first,
            last=later.last,
            forward=self.forward.plus(Steps.of(between)).plus(later.forward),
            back=self.back.plus(Steps.of(-between)).plus(later.back),
            hours=self.hours | later.hours,
        )

    @property
    def _are_times_of_day(self) -> bool:
        """No clock shows both 0:00 and 24:00, though a time course may."""
        return self.hours.isdisjoint({-1, 25}) and not {0, 24} <= self.hours

    @property
    def is_one_night(self) -> bool:
        """A log in order, which passes midnight once and ends within a day."""
        passes_once = self.back.number == 1 and self.back.shortest > 0.5
        return self._are_times_of_day and passes_once and self.last < self.first

    @property
    def may_pass_midnight(self) -> bool:
        if not self._are_times_of_day or not self.back.number:
            return False
        # In a log, oldest first or newest first, the only steps the wrong way are those at midnight.
        rare, usual = sorted([self.forward, self.back])
        is_log = 0 < _FEWEST_STEPS_A_DAY * rare.number <= usual.number and rare.shortest > _SURE_JUMP
        if is_log or self.is_one_night:
            return True
        hours = sorted(self.hours)
        hugs_midnight = hours[0] + 24 - hours[-1] <= 2 and len(hours) >= _FEWEST_BUNCHED_HOURS
        return hugs_midnight and int(np.diff(hours).max()) >= _WIDE_GAP_HOURS
