"""Where a function of one variable takes each of many values, and how far around a point a condition holds."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array

Function = Callable[[Array], Array]  # of a flat array
Condition = Callable[[Array, Array], Array]  # of some points, and the number of the case that each belongs to

_EPSILON = float(np.finfo(float).eps)
_POINTS_A_CALL = 256  # a call on this many points costs little more than one on a single point
_MOST_ROUNDS = 80  # enough to halve any cell of the grid down to neighbouring doubles, unless it ends at zero
_FLAT = 1e-9  # a step below this share of the function's usual spread may be rounding, so it shows no direction
_JUMP = 1e-3  # of that spread: a crossing that misses by more is a pole or a step, and no solution
_AS_GOOD_AS_ZERO = 1e-100  # times its start: a stretch that ends this near zero was stopped only by overflow there


def search_grid(low: float, high: float, fineness: int = 1000) -> Array:
    """Even inside the range, and ever coarser outward, with points that close in on zero for logs and poles."""
    width = high - low or abs(low) or 1.0
    outward = width * np.geomspace(1e-4, 1e15, fineness)
    decades = np.append(np.geomspace(1e-300, 1e-16, fineness // 10), np.geomspace(1e-15, 1, fineness))
    near_zero = decades * max(abs(low), abs(high), width)
    parts = [low - outward, np.linspace(low, high, 2 * fineness + 1), high + outward, near_zero, -near_zero]
    return np.union1d(np.concatenate(parts), [0.0])


def last_holding(holds: Condition, inside: Array, outside: Array) -> Array:
    """The last point, going from each `inside` to its `outside`, at which a condition still holds.

    This is bisection, except that a few cases are each cut into many parts at once.
    """
    cases = np.arange(len(inside))
    cuts = max(_POINTS_A_CALL // max(len(inside), 1), 1)
    shares = np.arange(1, cuts + 1) / (cuts + 1)
    for _ in range(_MOST_ROUNDS):
        if (np.nextafter(inside, outside) == outside).all():
            break
        trials = inside[:, None] + (outside - inside)[:, None] * shares
        is_held = holds(trials.ravel(), cases.repeat(cuts)).reshape(trials.shape)
        held = np.logical_and.accumulate(is_held, axis=1).sum(axis=1)
        points = np.column_stack([inside, trials, outside])
        inside, outside = points[cases, held], points[cases, held + 1]
    return inside


def stretch_ends(holds: Condition, grid: Array, starts: Array) -> tuple[Array, Array]:
    """The ends of the interval around each start on which its condition holds; infinite where it never stops."""
    count = len(starts)
    cases, directions = np.tile(np.arange(count), 2), np.repeat([-1, 1], count)
    first = np.append(np.searchsorted(grid, starts, "left") - 1, np.searchsorted(grid, starts, "right"))
    failing = _first_failures(lambda x, walk: holds(x, cases[walk]), grid, first, directions)
    ends = directions * np.inf
    walks = np.flatnonzero((failing >= 0) & (failing < len(grid)))
    before = grid.take(failing[walks] - directions[walks], mode="clip")
    inside = np.where(failing[walks] == first[walks], starts[cases[walks]], before)
    ends[walks] = last_holding(lambda x, at: holds(x, cases[walks[at]]), inside, grid[failing[walks]])
    ends[np.abs(ends) < _AS_GOOD_AS_ZERO * np.abs(starts[cases])] = 0.0
    return ends[:count], ends[count:]


def _first_failures(holds: Condition, grid: Array, first: Array, directions: Array) -> Array:
    """Walk along the grid from each `first` index to where the condition fails, or off the grid's end."""
    places, going = first.copy(), np.arange(len(first))
    stride = max(_POINTS_A_CALL // max(len(first), 1), 4)
    while len(going):
        ahead = places[going, None] + directions[going, None] * np.arange(stride)
        is_held = holds(grid.take(ahead.ravel(), mode="clip"), going.repeat(stride)).reshape(ahead.shape)
        is_held &= (ahead >= 0) & (ahead < len(grid))
        held = np.logical_and.accumulate(is_held, axis=1).sum(axis=1)
        places[going] += directions[going] * held
        going = going[held == stride]
        stride = min(2 * stride, max(_POINTS_A_CALL**2 // max(len(going), 1), 4))  # a walk that went far may go farther
    return places


class _MonotoneBranch(NamedTuple):
    """A stretch on which the function only rises or only falls."""

    x: Array
    y: Array


class Branches:
    """The branches of a function that touch a range, each followed outward until it turns, breaks or levels off."""

    def __init__(self, function: Function, low: float, high: float) -> None:
        self._function, self._low, self._high = function, low, high
        x = search_grid(low, high)
        y = function(x)
        inside = y[(x >= low) & (x <= high) & np.isfinite(y)]
        self._spread = float(np.abs(inside - np.median(inside)).mean()) if len(inside) else 0.0
        x = np.union1d(x, np.append(self._edges(x, y), self._peaks(x, y)))
        y = function(x)
        self.all = [_MonotoneBranch(x[first : last + 1], y[first : last + 1]) for first, last in self._spans(x, y)]

    def _spans(self, x: Array, y: Array) -> list[tuple[int, int]]:
        """The first and last index of each branch that touches the range."""
        steps, directions = self._clear_steps(y)
        gaps = np.cumsum(~np.isfinite(y))  # equal at two points with no undefined value between them
        spans: list[tuple[int, int]] = []
        for number in np.unique(gaps[np.isfinite(y) & (x >= self._low) & (x <= self._high)]):
            defined = np.flatnonzero((gaps == number) & np.isfinite(y))
            own = gaps[steps] == number
            if not own.any():
                continue
            # Toward an end of the grid the function may level off, and it never reaches that level.
            first = defined[0] if defined[0] > 0 else steps[own][0]
            last = defined[-1] if defined[-1] < len(x) - 1 else steps[own][-1] + 1
            spans += pairwise([first, *_turns(y, steps[own], directions[own]), last])
        return [(first, last) for first, last in spans if x[last] > self._low and x[first] < self._high]

    def _clear_steps(self, y: Array) -> tuple[Array, Array]:
        """The cells over which the function plainly moves, and which way."""
        rises = np.diff(y)
        noise = _FLAT * self._spread + 8 * _EPSILON * np.abs(y[1:])
        steps = np.flatnonzero(np.isfinite(rises) & (np.abs(rises) > noise))
        return steps, np.sign(rises[steps])

    def _edges(self, x: Array, y: Array) -> Array:
        """The last points at which the function is defined."""
        is_defined = np.isfinite(y)
        cells = np.flatnonzero(is_defined[:-1] != is_defined[1:])
        inside, outside = x[cells + is_defined[cells + 1]], x[cells + is_defined[cells]]
        wanted = (inside != 0) & (outside != 0)  # the grid already closes in on zero
        return last_holding(lambda at, case: np.isfinite(self._function(at)), inside[wanted], outside[wanted])

    def _peaks(self, x: Array, y: Array) -> Array:
        """The turning points inside the range, and the nearest on each side, found by ever finer grids."""
        turns = np.array(_turns(y, *self._clear_steps(y)), int)
        first, last = np.searchsorted(x[turns], [self._low, self._high])
        turns = turns[max(first - 1, 0) : last + 1]
        if not len(turns):
            return np.empty(0)
        left, right, signs = x[turns - 1], x[turns + 1], np.sign(y[turns] - y[turns - 1])
        cases = np.arange(len(turns))
        for _ in range(8):  # each narrows the bracket 32 times, and a peak is flat to rounding long before the last
            points = np.linspace(left, right, 65, axis=1)
            heights = self._function(points.ravel()).reshape(points.shape) * signs[:, None]
            best = np.where(np.isfinite(heights), heights, -np.inf).argmax(axis=1).clip(1, 63)
            left, right = points[cases, best - 1], points[cases, best + 1]
        return np.asarray(points[cases, best])

    def solutions(self, goals: Array) -> tuple[Array, Array]:
        """Pairs of a goal's index and an x, in order: every x inside the range, or else one that continues a branch.

        Where the branches at both ends lead to a goal, it is the one that leaves the range nearer to that goal.
        """
        which, x = self._crossings(goals)
        slack = _FLAT * (self._high - self._low)
        is_inside = (x >= self._low - slack) & (x <= self._high + slack)
        at_low, at_high = self._function(np.array([self._low, self._high]))
        distances = np.where(is_inside, -1.0, np.abs(goals[which] - np.where(x < self._low, at_low, at_high)))
        least = np.full(len(goals), np.inf)
        np.fmin.at(least, which, distances)
        chosen = np.flatnonzero(distances == least[which])
        chosen = chosen[np.lexsort((x[chosen], which[chosen]))]
        which, x = which[chosen], x[chosen]
        is_repeat = np.zeros(len(x), bool)  # two branches that meet at a goal both find it
        is_repeat[1:] = (which[1:] == which[:-1]) & (x[1:] == x[:-1])
        return which[~is_repeat], x[~is_repeat]

    def _crossings(self, goals: Array) -> tuple[Array, Array]:
        """Pairs of a goal's index and an x at which the function meets it, on any branch."""
        if not self.all:
            return np.empty(0, int), np.empty(0)
        brackets = [self._brackets(branch, goals) for branch in self.all]
        which, signs, short, past = (np.concatenate(part) for part in zip(*brackets, strict=True))
        wanted = goals[which]
        x = last_holding(lambda at, case: signs[case] * (self._function(at) - wanted[case]) >= 0, past, short)
        rounding = 8 * _EPSILON * np.abs(wanted)
        is_met = np.abs(self._function(x) - wanted) <= _JUMP * (self._spread + np.abs(wanted)) + rounding
        return which[is_met], x[is_met]

    def _brackets(self, branch: _MonotoneBranch, goals: Array) -> tuple[Array, Array, Array, Array]:
        """The goals that a branch reaches, the branch's direction, and for each goal an x short of it and one past."""
        sign = np.sign(branch.y[-1] - branch.y[0])
        heights, wanted = np.maximum.accumulate(sign * branch.y), sign * goals
        touch = 64 * _EPSILON * (self._spread + np.abs(goals))  # a turning point this near a goal meets it
        which = np.flatnonzero((wanted >= heights[0] - touch) & (wanted <= heights[-1] + touch))
        wanted, touch = wanted[which], touch[which]
        past = np.searchsorted(heights, wanted)
        short = past - 1
        for end, is_at_end in ((0, wanted <= heights[0] + touch), (-1, wanted >= heights[-1] - touch)):
            short[is_at_end] = past[is_at_end] = end
        return which, np.full(len(which), sign), branch.x[short], branch.x[past]


def _turns(y: Array, steps: Array, directions: Array) -> list[int]:
    """The index of the highest or lowest point between each two clear steps that go opposite ways."""
    turns = []
    for at in np.flatnonzero(directions[:-1] != directions[1:]).tolist():
        first, last = int(steps[at]) + 1, int(steps[at + 1])
        turns.append(first + int(np.nan_to_num(directions[at] * y[first : last + 1], nan=-np.inf).argmax()))
    return turns
