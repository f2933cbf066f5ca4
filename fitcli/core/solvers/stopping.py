"""When descent stops. A flat gradient proves nothing, so the rule measures the distance to a minimum."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.solvers.driver import Iterates, Status, Stop

TOLERANCE = 1e-8  # two digits past the six that are shown, so that those round as the exact answer's do
SIX_DIGITS = 5e-7
NOISY_TOLERANCE = 1e-5  # of J, for mini-batches
_BLOW_UP = 1e5  # times the first J
_NEGLIGIBLE = 1e-5  # a θ this far below its natural size counts as zero
_LEAST_FALL = 1e-4  # the share of J that a run must gain between two reviews, where no minimum is in sight
_SWING = 1e-6  # a rise of J, or a loss of speed, by less than this share is rounding
_AT_THE_LIMIT = 1 - 1e-12  # α counts as unstable from this share of its limit


class Goal(NamedTuple):
    """The minimum that descent is heading for."""

    theta: Array
    cost: float | None  # where it is known
    stable_step: float = np.inf  # the largest α that can settle there


class Distance(NamedTuple):
    """Measures how far iterates are from a minimum."""

    sizes: Array  # the natural size of each θ
    fold: Array | None  # moves the share of redundant terms to those that they repeat

    def folded(self, thetas: Array) -> Array:
        return thetas if self.fold is None else np.asarray(thetas @ self.fold.T)

    def __call__(self, thetas: Array, goal: Goal) -> Array:
        """The largest relative error among the parameters of each iterate."""
        allowed = np.maximum(np.abs(goal.theta), _NEGLIGIBLE * self.sizes)
        return np.asarray((np.abs(self.folded(thetas) - goal.theta) / allowed).max(axis=-1))


Locate = Callable[[Iterates, Array], Goal | None]  # the minimum that some steps and their θ are near, if any


class _Checkpoint(NamedTuple):
    number: int
    cost: float
    speed: float  # the length of a step


class DescentRule:
    """Stops descent when it is within the tolerance of a minimum, when J blows up, or when it could never finish."""

    def __init__(
        self,
        *,
        locate: Locate,
        distance: Distance,
        alpha: float,
        most: int,
        patience: int,
        is_noisy: bool = False,
        zero_cost: float = 0.0,
        separated_below: float = 0.0,
    ) -> None:
        """After `patience` steps a hopeless run may be given up. A J under `zero_cost` is as good as zero, and one
        under `separated_below` proves that the classes are separated."""
        self._locate, self._distance, self._alpha = locate, distance, alpha
        self._most, self._patience, self._is_noisy = most, patience, is_noisy
        self._zero_cost, self._separated_below = zero_cost, separated_below
        self._first_cost: float | None = None
        self._previous: Iterates | None = None
        self._checkpoint: _Checkpoint | None = None

    def stop(self, steps: Iterates, thetas: Array) -> Stop | None:
        if self._first_cost is None:
            self._first_cost = max(float(steps.costs[0]), self._zero_cost)
        is_sound = np.isfinite(steps.costs) & (steps.costs <= _BLOW_UP * self._first_cost)
        if not is_sound.all():
            return Stop(int(is_sound.argmin()), "diverged")
        if steps.costs[-1] < self._separated_below:
            return Stop(len(thetas) - 1, "separated")
        goal = self._locate(steps, thetas)
        if goal is not None and (arrived := self._arrived(steps, thetas, goal, TOLERANCE)).any():
            return Stop(int(arrived.argmax()), "converged")
        status = None if self._is_noisy and goal else self._review(steps, thetas, goal)
        return Stop(len(thetas) - 1, status) if status else None

    def verdict(self, steps: Iterates, thetas: Array) -> Status:
        goal = self._locate(steps, thetas)
        if goal and self._arrived(steps, thetas, goal, SIX_DIGITS)[-1]:
            return "converged"
        rose = self._first_cost is not None and steps.costs[-1] > self._first_cost
        return "diverged" if goal and rose and self._alpha >= goal.stable_step else "iteration_limit"

    def _arrived(self, steps: Iterates, thetas: Array, goal: Goal, tolerance: float) -> Array:
        is_near = np.asarray(self._distance(thetas, goal) <= tolerance)
        if goal.cost is None:
            return is_near
        excess = steps.costs - goal.cost - self._zero_cost
        if self._is_noisy:
            return np.asarray(excess <= NOISY_TOLERANCE * goal.cost)
        # Beside a huge intercept, θ can have its digits while the line still misses the data, so J must agree too.
        return np.asarray(is_near & (excess <= tolerance * goal.cost))

    def _review(self, steps: Iterates, thetas: Array, goal: Goal | None) -> Status | None:
        """Now and then, compare with the last look: is the run circling, stuck, or too slow to ever finish?"""
        before = steps.cut(slice(-1)) if len(thetas) > 1 else self._previous
        self._previous, last = steps, self._checkpoint
        number = int(steps.numbers[-1])
        if before is None or (last and number - last.number < max(self._patience, number) // 10):
            return None
        speed = np.linalg.norm(steps.points[-1] - before.points[-1]) / (number - before.numbers[-1])
        now = self._checkpoint = _Checkpoint(number, steps.costs[-1], float(speed))
        if last is None:
            return None
        if goal is None:
            if last.cost - now.cost >= _LEAST_FALL * now.cost or number < self._patience:
                return None
            rises = np.count_nonzero(np.diff(steps.costs) > _SWING * now.cost)
            return "diverged" if not self._is_noisy and rises > len(steps.costs) / 5 else "stalled"
        error = float(self._distance(thetas[-1], goal))
        if self._alpha >= goal.stable_step * _AT_THE_LIMIT and now.speed >= last.speed * (1 - _SWING):
            return "diverged"
        if now.speed >= last.speed and error <= SIX_DIGITS:
            return "converged"  # rounding allows no more
        if now.speed > last.speed * (1 - _SWING) and goal.cost is not None and now.cost < last.cost:
            # On a straight side of the loss the steps keep their length, and J falls at a steady pace.
            pace = (last.cost - now.cost) / (number - last.number)
            if now.cost - goal.cost < pace * (self._most - number):
                return None
        # The steps shrink as the error does, so at this rate the error falls by exp(rate × the steps left).
        rate = np.log(np.divide(last.speed, now.speed)) / (number - last.number)
        can_finish = np.log(error / TOLERANCE) < rate * (self._most - number)
        return "iteration_limit" if number >= self._patience and not can_finish else None


class Extrapolation:
    """Where no direct solve can find the minimum, it is inferred from how fast the steps shrink."""

    _STRIDE = 10  # steps between the three iterates that give the rate
    _STILL = 1e-15  # a move by this share of θ is rounding

    def __init__(self, stable_step: float, hidden_rate: float | None = None) -> None:
        """`hidden_rate` is that of a decay which may be too slow to show in the steps."""
        self._stable_step, self._hidden_rate = stable_step, hidden_rate
        self._recent: list[Array] = []
        self._seen = -1

    def __call__(self, steps: Iterates, thetas: Array) -> Goal | None:
        needed = 2 * self._STRIDE + 1
        self._recent = [*self._recent, *thetas[steps.numbers > self._seen]][-needed:]
        self._seen = max(self._seen, int(steps.numbers[-1]))
        if len(self._recent) < needed:
            return None
        first, middle, last = self._recent[:: self._STRIDE]
        early, late = np.linalg.norm(middle - first), np.linalg.norm(last - middle)
        if late <= self._STILL * np.linalg.norm(last):
            return Goal(last, None, self._stable_step)
        if late >= early:
            return None
        strides_left = float(late / (early - late))  # the sum of a geometric series
        if self._hidden_rate:
            strides_left = max(strides_left, 1 / (self._STRIDE * self._hidden_rate))
        return Goal(last + (last - middle) * strides_left, None, self._stable_step)
