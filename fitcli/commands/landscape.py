"""J along one or two parameters, with the others held."""

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.driver import History
from fitcli.core.solvers.objective import inverse_factor_along
from fitcli.errors import DataError, NoAnswerError
from fitcli.fitting.models.base import Model
from fitcli.fitting.solution import Solution, precision_failure
from fitcli.formula.expression import Expression
from fitcli.options.spec import Method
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
_CLOSEST_VIEW = 0.3  # of the usual reach
_LEAST_REACH = 1e-12  # of the centre, so that the points of a grid differ


class Surface(NamedTuple):
    parameters: list[str]  # theta0, theta1, ...
    terms: list[str]
    indices: list[int]  # of those parameters in θ
    grids: list[Array]
    costs: Array  # an axis for each parameter
    lowest: Array | None = None  # where the minimum along these parameters truly is
    coordinates: Coordinates | None = None  # those of the grids, where they are descent's own and not θ
    is_of_curve: bool = False  # whose `terms` are the names of its parameters
    is_convex: bool = True
    is_of_sample: bool = False  # J is that of the rows that plots show, as a pass over them all is too slow

    @property
    def ends(self) -> Array:
        """The low end of each axis, and then the high ends."""
        return np.array([grid[[0, -1]] for grid in self.grids]).T

    def place(self, thetas: Array) -> Array:
        """Where each whole θ lies along the axes."""
        return _place(thetas, self.coordinates, self.indices)

    def moved(self, theta: Array, place: Array) -> Array:
        """θ after a move to that place."""
        point = theta.copy() if self.coordinates is None else self.coordinates.from_theta(theta)
        point[self.indices] = place
        return point if self.coordinates is None else self.coordinates.to_theta(point)

    def contains(self, places: Array) -> Array:
        low, high = self.ends
        return np.asarray(((low <= places) & (places <= high)).all(axis=-1))

    @property
    def holds_lowest(self) -> bool:
        return self.lowest is not None and bool(self.contains(self.lowest))

    @property
    def grid_minimum(self) -> tuple[list[float], float]:
        at = np.unravel_index(np.where(np.isnan(self.costs), np.inf, self.costs).argmin(), self.costs.shape)
        return [float(grid[index]) for grid, index in zip(self.grids, at, strict=True)], float(self.costs[at])


def _place(thetas: Array, coordinates: Coordinates | None, indices: list[int]) -> Array:
    return (thetas if coordinates is None else coordinates.from_theta(thetas))[..., indices]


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
    """The parameters that divide, as tau does in t/tau. One in a sum is left out, as it may be zero without harm."""
    factors, found = list(node.args[1:]) if node.op == "/" else [], []
    while factors:
        factor = factors.pop()
        if factor.op == "parameter":
            found.append(factor)
        elif factor.op in ("*", "^"):
            factors += factor.args if factor.op == "*" else factor.args[:1]
    return found


def _exact_theta(model: Model, minimum: Solution) -> DoubleDouble:
    """θ at the minimum, with the digits past a double's, which J needs where large terms cancel."""
    return model.basis.to_raw.exactly(minimum.point).where(minimum.theta != 0)


def require_precision(model: Model) -> None:
    """Refuse a model whose J would have no correct digits away from its minimum."""
    if failure := precision_failure(model.digits()):
        raise NoAnswerError(*failure)


def minimum_if_any(model: Model) -> Solution | None:
    """The true minimum, or None. Too few rows to fit are no error here, nor is a curve that has no value."""
    try:
        return model.true_minimum
    except DataError:
        return None


def gradient_at(model: Model, point: DoubleDouble) -> Array:
    """The gradient of J in θ, at a point in working coordinates."""
    return model.basis.to_working.transposed(model.objective.gradient(point))


class Landscape:
    """J as a function of one or two parameters."""

    def __init__(
        self,
        model: Model,
        indices: list[int],
        minimum: Solution | None,
        holds: dict[int, float],
        sample: Batch | None = None,
    ) -> None:
        """The other parameters stay at the `minimum`, or if there is none, where descent starts.

        Given a `sample` of the rows, it stands for them where each J would need a pass over them all.
        """
        self._model, self._indices, self._has_holds = model, indices, bool(holds)
        self._is_curve = model.curve is not None
        self._objective = model.objective
        if sample and model.needs_rows and len(sample.y) < model.rows.size and not model.penalty.l1:
            self._objective = model.on_rows().on(Rows.of(sample))
        self.theta = DoubleDouble(model.start(None)) if minimum is None else _exact_theta(model, minimum)
        for index, value in holds.items():
            self.theta[index] = value
        self._base = model.basis.to_working.exactly(self.theta)
        self._units = np.zeros((len(indices), len(model.names)))
        self._units[range(len(indices)), indices] = 1
        self._lowest_theta = self.theta.hi if minimum else None
        if holds:
            self._lowest_theta = None if (lowest := minimum_if_any(self.section)) is None else lowest.theta

        # The axes: where the base lies on them, the working direction of each, and its natural size.
        self._coordinates: Coordinates | None = None
        self._origin, self._directions = self.theta[indices], model.basis.to_working(self._units)
        self._sizes = model.sizes[indices]

    def as_descended(self, model: Model, method: Method) -> "Landscape | None":
        """The same J on the axes along which descent on `model` steps; None if those would show the same shape."""
        if method.name != "gd" or not method.standardises or len(self._indices) < 2:
            return None
        other, coordinates = copy(self), model.coordinates(method)
        other._coordinates, other._directions = coordinates, coordinates.to_working(self._units)
        other._origin = DoubleDouble(other._place(self.theta.hi))
        other._sizes = np.full(len(self._indices), model.predictor_scale)
        return other

    def _place(self, thetas: Array) -> Array:
        return _place(thetas, self._coordinates, self._indices)

    @property
    def lowest(self) -> Array | None:
        """Where the minimum along the axes is."""
        return None if self._lowest_theta is None else self._place(self._lowest_theta)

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
        model, sizes = self._model, self._sizes
        if self.lowest is None and self._is_curve:  # J is flat along a parameter that ran off, so its size is no guide
            return np.where(centre == 0, 1.0, 2 * np.abs(centre))
        if self.lowest is None or not model.spec.loss.is_convex:
            return np.asarray(_FLATTENING_SIZES * sizes + np.abs(centre))
        if model.frame is None:
            return np.asarray(2 * sizes)
        point = self._base.hi + (centre - self._origin.hi) @ self._directions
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

    def default_ranges(self, runs: Iterable[History]) -> list[tuple[float, float, int]]:
        """Round ends around the minimum and the runs, wide enough to show J rise, and a count of round points."""
        centre = self._origin.hi if self.lowest is None else self.lowest
        reach = np.maximum(self._reach(centre), _LEAST_REACH * np.abs(centre))
        paths = [self._place(run.thetas) for run in runs if np.isfinite(run.costs[0])]
        if paths and len(self._indices) == 2 and self._model.is_convex:  # a short path is shown closer up
            share = max((np.abs(path[0] - centre) / reach).max() for path in paths)
            reach = reach * np.clip(2 * share, _CLOSEST_VIEW, 1)
        low, high = centre - reach, centre + reach
        is_divisor = self._are_within(_divisors)
        low = np.where(is_divisor & (centre > 0), np.maximum(low, _NEAREST_TO_ZERO * centre), low)
        high = np.where(is_divisor & (centre < 0), np.minimum(high, _NEAREST_TO_ZERO * centre), high)
        for path in paths:
            seen = path[(np.abs(path - centre) <= 3 * np.maximum(reach, np.abs(path[0] - centre))).all(axis=1)]
            low = np.minimum(low, seen.min(axis=0) - reach / 20)
            high = np.maximum(high, seen.max(axis=0) + reach / 20)
        if self._coordinates and not is_divisor.any():  # on equal scales, a step is seen to cross the contours squarely
            margin = ((high - low).max() - (high - low)) / 2
            low, high = low - margin, high + margin
        ranges = []
        for start, end in zip(low.tolist(), high.tolist(), strict=True):
            step = round_step(end - start, 20)
            first, last = math.floor(start / step + 1e-6), math.ceil(end / step - 1e-6)
            ranges.append((multiple(first, step), multiple(last, step), last - first + 1))
        return ranges

    def surface(self, grids: list[Array]) -> Surface:
        centre = self._origin
        offsets = [grid - high - low for grid, high, low in zip(grids, centre.hi, centre.lo, strict=True)]
        steps = np.stack(np.meshgrid(*offsets, indexing="ij"), axis=-1)
        costs = self._objective.along(self._base, self._directions, steps.reshape(-1, len(grids)))
        return Surface(
            parameters=[self._model.parameters.symbols[index] for index in self._indices],
            terms=[self._model.names[index] for index in self._indices],
            indices=self._indices,
            grids=grids,
            costs=costs.reshape(steps.shape[:-1]),
            lowest=self.lowest,
            coordinates=self._coordinates,
            is_of_curve=self._is_curve,
            is_convex=self._model.is_convex,
            is_of_sample=self._objective is not self._model.objective,
        )

    def map_under(self, runs: Iterable[History]) -> Surface:
        """J on a grid that is fine enough to draw, and wide enough for the runs."""
        return self.surface([even_grid(low, high, self.picture_points()) for low, high, _ in self.default_ranges(runs)])

    def picture_points(self) -> int:
        """The points along each axis: enough for a smooth picture, unless each costs a pass over many rows."""
        axes, work = len(self._indices), self._objective.work
        if not self._model.is_convex and _BUMPY_PICTURE_POINTS[axes] ** axes * work <= _BUMPY_PICTURE_WORK:
            return _BUMPY_PICTURE_POINTS[axes]
        is_dear = work > _DEAR_WORK and self._model.needs_rows
        return _DEAR_PICTURE_POINTS if is_dear else PICTURE_POINTS[axes]
