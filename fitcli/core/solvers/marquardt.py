"""Levenberg-Marquardt in its trust-region form, for many starting points at once.

Each step minimises |r - J δ|² among the steps whose scaled length |D δ| is within a radius. The radius grows while
the linear model predicts the cost well, and shrinks when it does not. Shapes: k points, p parameters, n rows.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array

RANK_TOLERANCE = 1e-13  # with columns of length 1, a singular value under this is rounding
_UNSEEN_GAIN = 1e-15  # a fall in the cost by less than this share is lost in its rounding
_POOR_GAIN, _GOOD_GAIN = 0.25, 0.7  # as shares of the gain that the linear model promised
_DAMPINGS = np.append(0.0, 2.0 ** np.arange(-86, 12))  # from RANK_TOLERANCE² to where the step is the gradient's


class Box(NamedTuple):
    """The lowest and the highest value that each parameter may take."""

    low: Array
    high: Array

    def clip(self, points: Array) -> Array:
        return np.asarray(np.minimum(np.maximum(points, self.low), self.high))

    def holding(self, position: int, value: float) -> "Box":
        is_held = np.arange(len(self.low)) == position
        return Box(np.where(is_held, value, self.low), np.where(is_held, value, self.high))

    def take(self, parameters: list[int]) -> "Box":
        return Box(self.low[parameters], self.high[parameters])


class Linearised(NamedTuple):
    """The problem around each of some points: the cost at point + δ is about cost - |r|² + |r - J δ|²."""

    points: Array  # (k, p)
    costs: Array  # (k,), infinite where there is none
    jacobians: Array  # (k, p, n), finite
    residuals: Array  # (k, n), finite

    def take(self, chosen: Array) -> "Linearised":
        return Linearised(*(field[chosen] for field in self))


def lengths(vectors: Array) -> Array:
    """Euclidean lengths along the last axis, right even where the squares would overflow or underflow."""
    largest = np.abs(vectors).max(axis=-1, initial=np.finfo(float).tiny)
    shrunk = vectors / largest[..., None]
    return np.asarray(largest * np.sqrt(np.vecdot(shrunk, shrunk)))


class Directions:
    """The singular value decomposition of each J D⁻¹, from which a step of any length is cheap."""

    def __init__(self, at: Linearised, scales: Array, box: Box) -> None:
        """`scales` is D. A parameter that presses against its bound takes no part."""
        self._scales = np.where(scales > 0, scales, 1.0)
        scaled = at.jacobians / self._scales[..., None]
        downhill = np.vecdot(scaled, at.residuals[:, None])
        self.is_pressed = np.where(downhill > 0, at.points >= box.high, at.points <= box.low)
        scaled[self.is_pressed] = 0
        self._axes, singular, row_axes = np.linalg.svd(scaled, full_matrices=False)
        is_real = singular > RANK_TOLERANCE * singular[:, :1]
        self._singular = np.where(is_real, singular, 1.0)
        self._pulls = np.where(is_real, np.vecdot(row_axes, at.residuals[:, None]), 0.0)
        self.decrements = np.vecdot(self._pulls, self._pulls)  # the gain that the Gauss-Newton step promises

    def gauss_newton(self) -> Array:
        return self._in_parameters(self._pulls / self._singular)

    def within(self, radii: Array) -> tuple[Array, Array, Array]:
        """The least damped step inside each radius, its scaled length, and the gain that it promises."""
        singular = self._singular[:, None]
        choices = self._pulls[:, None] * singular / (singular**2 + _DAMPINGS[:, None])
        sizes = np.sqrt(np.vecdot(choices, choices))
        first_inside = np.minimum((sizes > radii[:, None]).sum(axis=1), len(_DAMPINGS) - 1)
        each = np.arange(len(radii))
        size = sizes[each, first_inside]
        shortened = np.fmin(radii / size, 1.0)
        step = choices[each, first_inside] * shortened[:, None]
        change = step * self._singular
        return self._in_parameters(step), size * shortened, np.vecdot(change, 2 * self._pulls - change)

    def _in_parameters(self, along_axes: Array) -> Array:
        step = np.vecdot(self._axes, along_axes[:, None]) / self._scales
        return np.where(self.is_pressed, 0.0, step)


def marquardt(
    measure: Callable[[Array], Linearised], start: Linearised, box: Box, tolerance: float, floor: float, reach: float
) -> Iterator[Linearised]:
    """The best points so far, after each trial step. It updates `start` in place and yields that.

    A point rests once Gauss-Newton promises to gain less than `tolerance` × cost + `floor`, or once no step gains
    anything. The first radius is `reach` × √cost.
    """
    best = start
    scales = np.zeros(best.points.shape)
    radii = reach * np.sqrt(best.costs)
    moving = np.flatnonzero(np.isfinite(best.costs))
    while len(moving):
        at = best.take(moving)
        # A column that has just shrunk keeps some of its scale, or its parameter would leap onto the plateau.
        scales[moving] = np.maximum(scales[moving] / 2, lengths(at.jacobians))
        directions = Directions(at, scales[moving], box)
        steps, sizes, promised = directions.within(radii[moving])
        goes_on = (directions.decrements > tolerance * at.costs + floor) & (promised > _UNSEEN_GAIN * at.costs)
        if not goes_on.any():
            return
        moving, sizes, promised = moving[goes_on], sizes[goes_on], promised[goes_on]
        trial = measure(box.clip(at.points + steps)[goes_on])
        gains = best.costs[moving] - trial.costs
        growth = np.where(gains > _GOOD_GAIN * promised, 4.0, 1.5)
        radii[moving] = sizes * np.where(gains > _POOR_GAIN * promised, growth, 0.35)
        is_better = gains > 0
        for field, tried in zip(best, trial, strict=True):
            field[moving[is_better]] = tried[is_better]
        yield best
