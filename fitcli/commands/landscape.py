"""J along one or two parameters, with the others held."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.driver import History
from fitcli.core.solvers.objective import inverse_factor_along
from fitcli.errors import DataError
from fitcli.fitting.models.base import Model
from fitcli.fitting.solution import Solution
from fitcli.formula.expression import Expression
from fitcli.rounding import multiple, round_step

PICTURE_POINTS = {1: 161, 2: 61}  # along each axis, by the number of axes
_BUMPY_PICTURE_POINTS = {1: 1601, 2: 161}  # a J that is not convex may have cliffs and narrow valleys
_BUMPY_PICTURE_WORK = 10_000_000  # numbers touched for all of those points
_DEAR_PICTURE_POINTS = 15
_DEAR_WORK = 100_000  # numbers touched for each point
_FLATTENING_SIZES = 8  # natural sizes of a parameter, which is far enough for a sigmoid to flatten
_WAVE_REACHES = 6  # widths of its own valley
_NEAREST_TO_ZERO = 0.25  # of a divisor's value; nearer to zero, J is a wall or a blur
_FLAT_SIZES = 1e6  # J that needs this many to rise is flat
_LEAST_REACH = 1e-12  # of the centre, so that the points of a grid differ


class Surface(NamedTuple):
    parameters: list[str]  # theta0, theta1, ...
    terms: list[str]
    grids: list[Array]
    costs: Array  # an axis for each parameter
    lowest: Array | None = None  # where the minimum along these parameters truly is
    path: Array | None = None  # of descent, a row for each step
    is_of_curve: bool = False  # whose `terms` are the names of its parameters
    is_convex: bool = True

    @property
    def holds_lowest(self) -> bool:
        if self.lowest is None:
            return False
        return all(grid[0] <= at <= grid[-1] for grid, at in zip(self.grids, self.lowest, strict=True))

    @property
    def grid_minimum(self) -> tuple[list[float], float]:
        at = np.unravel_index(np.where(np.isnan(self.costs), np.inf, self.costs).argmin(), self.costs.shape)
        return [float(grid[index]) for grid, index in zip(self.grids, at, strict=True)], float(self.costs[at])


def even_grid(low: float, high: float, count: int) -> Array:
    """Unlike linspace, this gives 0.3 and not 0.30000000000000004."""
    steps = np.arange(count)
    grid = (low * steps[::-1] + high * steps) / (count - 1)
    if not np.isfinite(grid).all():
        return np.asarray(low * (steps[::-1] / (count - 1)) + high * (steps / (count - 1)))
    tidy = np.round(grid, 14 - math.floor(math.log10(max(abs(low), abs(high), 1e-280))))
    grid = np.where(np.abs(tidy - grid) < 1e-6 * abs(high - low) / count, tidy, grid)
    grid[[0, -1]] = low, high
    return np.asarray(grid + 0.0)


def _wave_arguments(node: Expression) -> Sequence[Expression]:
    return node.args if node.op in ("sin", "cos") else ()


def _divisors(node: Expression) -> Sequence[Expression]:
    """Such as tau in t/tau, or width in x/(2*width^2); not one in a sum, which may be zero without harm."""
    factors, found = list(node.args[1:]) if node.op == "/" else [], []
    while factors:
        factor = factors.pop()
        if factor.op == "parameter":
            found.append(factor)
        elif factor.op in ("*", "^"):
            factors += factor.args if factor.op == "*" else factor.args[:1]
    return found


def _exact_theta(model: Model, minimum: Solution) -> DoubleDouble:
    """With the digits past a double's, which J needs where large terms cancel."""
    return model.basis.to_raw.exactly(minimum.point).where(minimum.theta != 0)


def _minimum(model: Model) -> Solution | None:
    try:
        return model.true_minimum
    except DataError:  # a curve may have no value where its parameters are held
        return None


class Landscape:
    """J as a function of one or two parameters."""

    def __init__(self, model: Model, indices: list[int], minimum: Solution | None, holds: dict[int, float]) -> None:
        """The other parameters stay at the `minimum`, or if there is none, where descent starts."""
        self._model, self._indices, self._has_holds = model, indices, bool(holds)
        self._is_curve = model.curve is not None
        self.theta = DoubleDouble(model.start(None)) if minimum is None else _exact_theta(model, minimum)
        for index, value in holds.items():
            self.theta[index] = value
        self._base = model.basis.to_working.exactly(self.theta)
        units = np.zeros((len(indices), len(model.names)))
        units[range(len(indices)), indices] = 1
        self._directions = model.basis.to_working(units)
        self.lowest = self.theta.hi[indices] if minimum else None
        if holds:
            self.lowest = None if (lowest := _minimum(self.section)) is None else lowest.theta[indices]

    @cached_property
    def section(self) -> Model:
        """The model in which only these parameters are free."""
        values = enumerate(self.theta.hi.tolist())
        return self._model.holding({index: value for index, value in values if index not in self._indices})

    def least_cost(self) -> float:
        """J at `lowest`; NaN where there is none."""
        if self.lowest is None:
            return np.nan
        if not self._has_holds:
            return self._model.objective.cost(self._base)
        return float(self.surface(list(self.lowest[:, None])).costs.item())

    def _reach(self, centre: Array) -> Array:
        """How far to look on each side of the centre."""
        model = self._model
        sizes = model.sizes[self._indices]
        if self.lowest is None and self._is_curve:  # J is flat along a parameter that ran off, so its size is no guide
            return np.where(centre == 0, 1.0, 2 * np.abs(centre))
        if self.lowest is None or not model.spec.loss.is_convex:
            return np.asarray(_FLATTENING_SIZES * sizes + np.abs(centre))
        if model.frame is None:
            return np.asarray(2 * sizes)
        point = self._base.hi + (centre - self.theta.hi[self._indices]) @ self._directions
        inverse_factor = inverse_factor_along(model.broad_hessian(point), self._directions)
        reach = model.predictor_scale * len(self._indices) * np.linalg.norm(inverse_factor, axis=1)
        reach = np.where((reach > 0) & (reach < _FLAT_SIZES * sizes), reach, sizes)
        # A wave has other valleys to show: a phase on both sides, and a period as far again as it is from zero.
        is_in_wave = self._are_within(_wave_arguments)
        reach = np.where(is_in_wave, np.maximum(reach * _WAVE_REACHES / len(self._indices), np.abs(centre)), reach)
        reach = np.where(is_in_wave & self._are_within(_divisors), np.abs(centre), reach)
        # Zero is worth a look too, if it is near.
        return np.where(np.abs(centre) < 10 * reach, np.maximum(reach, np.abs(centre)), reach)

    def _are_within(self, parts_of: Callable[[Expression], Sequence[Expression]]) -> Array:
        """Which of the swept parameters lie in such a part of some node of a curve."""
        nodes = self._model.curve.nodes() if self._model.curve else []
        names = {name for node in nodes for part in parts_of(node) for name in part.parameters}
        return np.array([self._model.names[index] in names for index in self._indices])

    def default_ranges(self, path: Array | None) -> list[tuple[float, float, int]]:
        """Round ends around the minimum and any path, wide enough to show J rise, and a count of round points."""
        centre = self.theta.hi[self._indices] if self.lowest is None else self.lowest
        reach = np.maximum(self._reach(centre), _LEAST_REACH * np.abs(centre))
        low, high = centre - reach, centre + reach
        is_divisor = self._are_within(_divisors)
        low = np.where(is_divisor & (centre > 0), np.maximum(low, _NEAREST_TO_ZERO * centre), low)
        high = np.where(is_divisor & (centre < 0), np.minimum(high, _NEAREST_TO_ZERO * centre), high)
        if path is not None:
            seen = path[(np.abs(path - centre) <= 3 * np.maximum(reach, np.abs(path[0] - centre))).all(axis=1)]
            low, high = (
                np.minimum(low, seen.min(axis=0) - reach / 20),
                np.maximum(high, seen.max(axis=0) + reach / 20),
            )
        ranges = []
        for start, end in zip(low.tolist(), high.tolist(), strict=True):
            step = round_step(end - start, 20)
            first, last = math.floor(start / step + 1e-6), math.ceil(end / step - 1e-6)
            ranges.append((multiple(first, step), multiple(last, step), last - first + 1))
        return ranges

    def surface(self, grids: list[Array], path: Array | None = None) -> Surface:
        centre = self.theta[self._indices]
        offsets = [grid - high - low for grid, high, low in zip(grids, centre.hi, centre.lo, strict=True)]
        steps = np.stack(np.meshgrid(*offsets, indexing="ij"), axis=-1)
        costs = self._model.objective.along(self._base, self._directions, steps.reshape(-1, len(grids)))
        names = [self._model.parameters.symbols[index] for index in self._indices]
        terms = [self._model.names[index] for index in self._indices]
        return Surface(
            parameters=names,
            terms=terms,
            grids=grids,
            costs=costs.reshape(steps.shape[:-1]),
            lowest=self.lowest,
            path=path,
            is_of_curve=self._is_curve,
            is_convex=self._model.is_convex,
        )

    def picture_points(self) -> int:
        """Fine enough for a smooth picture, unless each point costs a pass over many rows."""
        axes, work = len(self._indices), self._model.objective.work
        if not self._model.is_convex and _BUMPY_PICTURE_POINTS[axes] ** axes * work <= _BUMPY_PICTURE_WORK:
            return _BUMPY_PICTURE_POINTS[axes]
        is_dear = work > _DEAR_WORK and self._model.needs_rows
        return _DEAR_PICTURE_POINTS if is_dear else PICTURE_POINTS[axes]


def surface_under(model: Model, history: History) -> Surface:
    """The contours of the first two parameters, with descent's path over them."""
    landscape = Landscape(model, list(range(history.thetas.shape[1])), model.true_minimum, {})
    ranges = landscape.default_ranges(history.thetas)
    return landscape.surface(
        [even_grid(low, high, landscape.picture_points()) for low, high, _ in ranges], history.thetas
    )
