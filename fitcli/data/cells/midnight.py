"""Whether times of day pass midnight, which only the order of the rows, or their bunching, can show."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array

_JUMP = 0.74  # of a day: 18:00 to 00:00 is a step of six hours, and not a jump back
_WIDE_GAP_HOURS = 8
_FEWEST_BUNCHED_HOURS = 3


class Clock(NamedTuple):
    """A summary of a run of times, in days."""

    first: float
    last: float
    steps_forward: int
    steps_back: int
    midnights: int
    hours: frozenset[int]

    @classmethod
    def of(cls, times: Array) -> "Clock | None":
        times = times[np.isfinite(times)]
        if not len(times):
            return None
        steps = np.diff(times)
        is_jump = np.abs(steps) > _JUMP
        hours = np.bincount(np.clip(np.floor(times * 24 + 1e-9), -1, 25).astype(int) + 1)
        return cls(
            first=float(times[0]),
            last=float(times[-1]),
            steps_forward=int(np.count_nonzero((steps > 0) & ~is_jump)),
            steps_back=int(np.count_nonzero((steps < 0) & ~is_jump)),
            midnights=int(np.count_nonzero(is_jump)),
            hours=frozenset((np.flatnonzero(hours) - 1).tolist()),
        )

    def then(self, later: "Clock") -> "Clock":
        between = Clock.of(np.array([self.last, later.first]))
        assert between is not None
        runs = (self, between, later)
        return Clock(
            first=self.first,
            last=later.last,
            steps_forward=sum(run.steps_forward for run in runs),
            steps_back=sum(run.steps_back for run in runs),
            midnights=sum(run.midnights for run in runs),
            hours=self.hours | later.hours,
        )

    @property
    def _are_times_of_day(self) -> bool:
        return min(self.hours) >= 0 and max(self.hours) <= 24

    @property
    def is_one_night(self) -> bool:
        """A log in order, which passes midnight once and ends within a day."""
        is_log = self.midnights == 1 and not self.steps_back
        return self._are_times_of_day and is_log and self.last < self.first

    @property
    def may_pass_midnight(self) -> bool:
        if not self._are_times_of_day or not self.midnights:
            return False
        if not (self.steps_forward and self.steps_back):  # a log, newest first or last
            return self.steps_forward + self.steps_back > 0
        hours = sorted(self.hours)
        hugs_midnight = hours[0] + 24 - hours[-1] <= 2 and len(hours) >= _FEWEST_BUNCHED_HOURS
        return hugs_midnight and int(np.diff(hours).max()) >= _WIDE_GAP_HOURS
