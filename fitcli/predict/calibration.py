"""One model solved for one variable, with every other held still: the x for each reading, and its interval."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Matrix
from fitcli.core.numerics.roots import Branches, search_grid, stretch_ends
from fitcli.fitting.saved_model import SavedFit
from fitcli.predict.answers import Band

Cause = Literal["slope", "plateau", "distance"]
_INTERVAL_FINENESS = 200  # the grid need only show where a band first lets go of a reading; bisection does the rest
_FAR = 1e9  # widths of the data, by which a curve that levels off has done so
_LEVEL = 1e-3  # of its rise over the data: what such a curve may still move after that


class Solved(NamedTuple):
    """An entry for each solution. An end is infinite where the interval has none, and NaN without an interval."""

    reading: Array  # the index of the reading that it is for
    x: Array
    low: Array
    high: Array


class Calibration:
    def __init__(self, model: SavedFit, variable: str, fixed: Mapping[str, float], codes: Sequence[int]) -> None:
        """`fixed` holds the other numbers, and `codes` the level of each category."""
        self._model, self._predictor = model, model.predictor
        self._variable, self._fixed, self._codes = variable, fixed, codes
        self._low, self._high = model.ranges[variable]
        self._branches = Branches(self._scores, self._low, self._high)

    def _matrix(self, x: Array) -> Matrix:
        transform = self._model.transform
        numbers = np.empty((len(transform.numbers), len(x)))
        for row, name in enumerate(transform.numbers):
            numbers[row] = x if name == self._variable else self._fixed[name]
        return transform.matrix_at(numbers, self._codes)

    def _scores(self, x: Array) -> Array:
        return self._predictor.evaluate(self._matrix(x), self._model.point)

    def solve(self, goals: Array, band: Band | None, weights: Callable[[Array, Array], Array]) -> Solved:
        """`goals` are scores. `weights` gives the weight that each of some readings would have at an x."""
        readings, x = self._branches.solutions(goals)
        if band is None or not len(x):
            return Solved(readings, x, low=np.full(len(x), np.nan), high=np.full(len(x), np.nan))

        def is_plausible(at: Array, solution: Array) -> Array:
            matrix, reading = self._matrix(at), readings[solution]
            misses = self._predictor.evaluate(matrix, self._model.point) - goals[reading]
            return np.asarray(np.abs(misses) <= band.reach(matrix, weights(at, reading)))

        # Between two solutions the model is farthest from the reading where it turns, so the grid has those points.
        turns = [end for branch in self._branches.all for end in branch.x[[0, -1]]]
        grid = np.union1d(search_grid(self._low, self._high, _INTERVAL_FINENESS), turns)
        low, high = stretch_ends(is_plausible, grid, x)
        if (np.isinf(low) | np.isinf(high)).any() and self.cause_of_no_end(band) == "slope":
            # The plausible x may be two rays with a gap between them (Fieller's case). The gap's edge bounds nothing.
            every = np.arange(len(x))
            far_low, far_high = (is_plausible(np.full(len(x), end), every) for end in (min(turns), max(turns)))
            is_open = (np.isinf(low) & far_high) | (np.isinf(high) & far_low)
            low, high = np.where(is_open, -np.inf, low), np.where(is_open, np.inf, high)
        own_weights = weights(x, readings)
        is_weighed = (own_weights > 0) & np.isfinite(own_weights)
        return Solved(readings, x, np.where(is_weighed, low, np.nan), np.where(is_weighed, high, np.nan))

    def cause_of_no_end(self, band: Band) -> Cause:
        """Why an interval may be unbounded."""
        x = np.linspace(self._low, self._high, 101)
        x = x[np.isfinite(self._scores(x))]
        scores = self._scores(x)
        rise = scores.max() - scores.min()
        if rise <= band.reach_of_difference(self._matrix(x[[scores.argmin(), scores.argmax()]])):
            return "slope"
        far = (self._high - self._low) * np.array([_FAR, _FAR**1.5])
        for ends in (self._low - far, self._high + far):
            if np.abs(np.diff(self._scores(ends))) <= _LEVEL * rise:
                return "plateau"
        return "distance"

    def limit_toward(self, goal: float) -> float | None:
        """The score nearest to a goal that has no solution; None if the model doesn't move with the variable."""
        ends = np.array([end for branch in self._branches.all for end in branch.y[[0, -1]]])
        return float(ends[np.abs(ends - goal).argmin()]) if len(ends) else None
