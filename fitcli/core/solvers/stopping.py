"""When descent stops. A flat gradient proves nothing, so the rule measures the distance to a minimum."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.solvers.driver import Status, Steps

TOLERANCE = 1e-8  # two digits past the six that are shown, so that those round as the exact answer's do
SIX_DIGITS = 5e-7
NOISY_TOLERANCE = 1e-5  # of J, for mini-batches
_BLOW_UP = 1e5
_NEGLIGIBLE = 1e-5  # a θ this far below its natural size counts as zero


class Goal(NamedTuple):
    theta: Array
    cost: float  # NaN where it is not known
    stable_step: float = np.inf  # the largest α that can settle there


class Distance(NamedTuple):
    sizes: Array  # the natural size of each θ
    fold: Array | None  # moves the share of redundant terms to those that they repeat

    def __call__(self, thetas: Array, goal: Goal) -> Array:
        """The largest relative error among the parameters of each iterate."""
        folded = thetas if self.fold is None else thetas @ self.fold.T
        allowed = np.maximum(np.abs(goal.theta), _NEGLIGIBLE * self.sizes)
        return np.asarray((np.abs(folded - goal.theta) / allowed).max(axis=-1))


Locate = Callable[[Steps, Array], Goal | None]  # the minimum that some steps and their θ are near, if any


class _Checkpoint(NamedTuple):
    number: int
    cost: float
    speed: float


class DescentRule:
    def __init__(
        self,
        locate: Locate,
        distance: Distance,
        alpha: float,
        most: int,
        patience: int,
        noisy: bool,
        floor: float,
        separated_below: float,
    ) -> None:
        """`patience` is the number of steps after which a hopeless run may be given up; `floor` is a J that is
        as good as zero; a J under `separated_below` proves that the classes are separated."""
        self._locate, self._distance, self._alpha = locate, distance, alpha
        self._most, self._patience, self._noisy, self._floor = most, patience, noisy, floor
        self._separated_below = separated_below
        self._first_cost: float | None = None
        self._previous: Array | None = None
        self._checkpoint: _Checkpoint | None = None

    def stop(self, steps: Steps, thetas: Array) -> tuple[int, Status] | None:
        if self._first_cost is None:
            self._first_cost = max(float(steps.costs[0]), self._floor)
        sound = np.isfinite(steps.costs) & (steps.costs <= _BLOW_UP * self._first_cost)
        if not sound.all():
            return int(sound.argmin()), "diverged"
        if steps.costs[-1] < self._separated_below:
            return len(thetas) - 1, "separated"
        goal = self._locate(steps, thetas)
        if goal is not None and (arrived := self._arrived(steps, thetas, goal, TOLERANCE)).any():
            return int(arrived.argmax()), "converged"
        status = None if self._noisy and goal else self._review(steps, thetas, goal)
        return (len(thetas) - 1, status) if status else None

    def verdict(self, steps: Steps, thetas: Array) -> Status:
        goal = self._locate(steps, thetas)
        if goal and self._arrived(steps, thetas, goal, SIX_DIGITS)[-1]:
            return "converged"
        rose = self._first_cost is not None and steps.costs[-1] > self._first_cost
        return "diverged" if goal and rose and self._alpha >= goal.stable_step else "iteration_limit"

    def _arrived(self, steps: Steps, thetas: Array, goal: Goal, tolerance: float) -> Array:
        if self._noisy and not np.isnan(goal.cost):
            return np.asarray(steps.costs - goal.cost <= NOISY_TOLERANCE * goal.cost + self._floor)
        # Beside a huge intercept, θ can have its digits while the line still misses the data, so J must agree too.
        is_high = steps.costs - goal.cost > tolerance * goal.cost + self._floor
        return np.asarray((self._distance(thetas, goal) <= tolerance) & ~is_high)

    def _review(self, steps: Steps, thetas: Array, goal: Goal | None) -> Status | None:
        """Now and then, compare with the last look: is the run circling, stuck, or too slow to ever finish?"""
        before = steps.points[-2] if len(thetas) > 1 else self._previous
        self._previous, last = steps.points[-1], self._checkpoint
        number = int(steps.numbers[-1])
        if before is None or (last and number - last.number < max(self._patience // 10, number // 10)):
            return None
        now = self._checkpoint = _Checkpoint(number, steps.costs[-1], float(np.linalg.norm(self._previous - before)))
        if last is None:
            return None
        if goal is None:
            if last.cost - now.cost >= 1e-4 * now.cost or number < self._patience:
                return None
            swings = not self._noisy and (np.diff(steps.costs) > 1e-6 * now.cost).sum() > len(steps.costs) / 5
            return "diverged" if swings else "stalled"
        error = float(self._distance(thetas[-1], goal))
        if self._alpha >= goal.stable_step * (1 - 1e-12) and now.speed >= last.speed * (1 - 1e-6):
            return "diverged"
        if now.speed >= last.speed and error <= SIX_DIGITS:
            return "converged"  # rounding allows no more
        rate = np.log(np.divide(last.speed, now.speed)) / (number - last.number)
        if number >= self._patience and not np.log(error / TOLERANCE) < rate * (self._most - number):
            return "iteration_limit"
        return None


class Extrapolation:
    """Where no direct solve can find the minimum, it is inferred from how fast the steps shrink."""

    def __init__(self, stable_step: float, hidden_rate: float) -> None:
        """`hidden_rate` is that of a decay which may be too slow to show in the steps; infinite if there is none."""
        self._stable_step, self._hidden_rate = stable_step, hidden_rate
        self._recent: list[Array] = []
        self._seen = -1

    def __call__(self, steps: Steps, thetas: Array) -> Goal | None:
        self._recent = [*self._recent, *thetas[steps.numbers > self._seen]][-21:]
        self._seen = max(self._seen, int(steps.numbers[-1]))
        if len(self._recent) < 21:
            return None
        first, middle, last = self._recent[::10]
        early, late = np.linalg.norm(middle - first), np.linalg.norm(last - middle)
        if late <= 1e-15 * np.linalg.norm(last):
            return Goal(last, np.nan, self._stable_step)
        if late >= early:
            return None
        strides_left = max(late / (early - late), 1 / (10 * self._hidden_rate))
        return Goal(last + (last - middle) * strides_left, np.nan, self._stable_step)
