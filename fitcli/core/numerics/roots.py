"""Where a smooth function of one variable is zero, and how far around a zero a condition holds."""

from collections.abc import Callable

import numpy as np

from fitcli.arrays import Array

Function = Callable[[Array], Array]
_BISECTIONS = 120


def search_grid(low: float, high: float) -> Array:
    """Fine inside the range, and ever coarser outward, with points that close in on zero for logs and poles."""
    width = high - low or abs(low) or 1.0
    outward = width * np.geomspace(1e-4, 1e15, 3000)
    near_zero = np.geomspace(1e-300, 1, 1500) * max(abs(low), abs(high), width)
    parts = [low - outward, np.linspace(low, high, 4001), high + outward, near_zero, -near_zero, np.zeros(1)]
    return np.unique(np.concatenate(parts))


def bisect(holds: Function, inside: Array, outside: Array) -> Array:
    """The last point, going from each `inside` to its `outside`, at which a condition still holds."""
    for _ in range(_BISECTIONS):
        middle = inside / 2 + outside / 2
        good = holds(middle)
        inside, outside = np.where(good, middle, inside), np.where(good, outside, middle)
    return inside


def _turning_points(function: Function, grid: Array, values: Array) -> Array:
    rises = np.sign(np.diff(values))
    at = np.flatnonzero(rises[:-1] * rises[1:] < 0)[:1000]
    low, high, sign = grid[at], grid[at + 2], rises[at]
    for _ in range(60 if len(at) else 0):
        left, right = low + (high - low) / 3, high - (high - low) / 3
        peak_is_right = sign * function(left) < sign * function(right)
        low, high = np.where(peak_is_right, left, low), np.where(peak_is_right, high, right)
    return np.asarray(low / 2 + high / 2)


def zeros(function: Function, grid: Array, tolerance: float) -> Array:
    """Each zero that the grid brackets or that a turning point touches. A pole changes sign too, but is no zero."""
    grid = np.union1d(grid, _turning_points(function, grid, function(grid)))
    values = function(grid)
    clear = np.flatnonzero(~(np.abs(values) <= tolerance))
    before, after = clear[:-1], clear[1:]
    turn = np.sign(values[before]) * np.sign(values[after])
    touches = (turn > 0) & (after > before + 1)
    touching = grid[before[touches] + 1] / 2 + grid[after[touches] - 1] / 2
    before, after = before[turn < 0], after[turn < 0]
    found = bisect(lambda x: function(x) * np.sign(values[before]) >= 0, grid[before], grid[after])
    left = np.abs(function(found))
    is_zero = left <= tolerance + 1e-4 * np.minimum(np.abs(values[before] - values[after]), 1e14 * tolerance)
    return np.union1d(found[is_zero], touching)


def stretch_around(holds: Function, grid: Array, start: float) -> tuple[float, float]:
    """The ends of the interval around `start` on which a condition holds; infinite where it never stops."""
    failing = grid[~holds(grid)]
    ends = []
    for beyond, endless in ((failing[failing < start][-1:], -np.inf), (failing[failing > start][:1], np.inf)):
        if not len(beyond):
            ends.append(endless)
            continue
        between = np.append(grid[(grid - start) * (beyond - grid) > 0], start)
        nearest = between[np.abs(between - beyond).argmin()]
        ends.append(float(bisect(holds, np.array([nearest]), beyond)[0]))
    return ends[0], ends[1]
