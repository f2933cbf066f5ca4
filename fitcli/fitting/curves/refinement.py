"""From a good start to its local minimum on all the rows, with one pass over them for each step."""

from itertools import chain, islice
from typing import Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array, over_rows
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.solvers.marquardt import RANK_TOLERANCE, Box, Directions, Linearised, lengths, marquardt
from fitcli.fitting.curves.losses import CurveLoss
from fitcli.fitting.curves.projection import EPSILON, Separable
from fitcli.fitting.curves.search import moves_to_corner
from fitcli.formula.derivatives import finite_derivative
from fitcli.formula.expression import Expression

_MANY_ROWS = 50_000  # from here on, passes are worth saving
_MOST_STEPS, _MOST_STEPS_ON_MANY_ROWS = 500, 100
# Each of these is a share of the cost, to compare with the gain that a Gauss-Newton step promises.
_VISIBLE = 1e-13  # above this, the cost itself can tell a good step from a bad one
CONVERGED = 1e-10  # the point is then within 1e-5 residual lengths of the minimum, as R's nls asks
_EXACT = 1e-22  # the estimates then have some 10 digits
_WELL_CONDITIONED = 1e-6  # the least eigenvalue of the scaled JᵀJ at which Cholesky still keeps 9 digits
_JUMP_ROWS = 64  # of the sample, within which a jump is placed among all the rows
_NUMBERS_A_ROW = 8  # sizes the slabs, so that a formula's intermediate arrays stay in the cache


class CurveObjective:
    """Reduces all the rows, at a point, to a problem with as many rows as there are free parameters."""

    def __init__(self, form: Separable, rows: Rows, box: Box, loss: CurveLoss | None, y_length: float) -> None:
        """`loss` is None for least squares. `y_length` is about √(Σ w y²). Points have every parameter."""
        self.form, self.rows, self.box = form, rows, box
        self._loss, self.y_length = loss, y_length
        self.floor = (EPSILON * y_length) ** 2  # a cost that is only rounding
        self._tries_cholesky = rows.size >= _MANY_ROWS

    def linearise(self, point: Array) -> Linearised:
        """Its cost is 2 Σ w loss, and its Jacobian is Rᵀ for J = QR, with zeros for the parameters that are held."""
        reduced = self._by_cholesky(point) if self._tries_cholesky else None
        cost, triangle = reduced or self._by_qr(point)
        jacobian, residuals = np.zeros((len(point), len(point))), np.zeros(len(point))
        if np.isfinite(cost) and np.isfinite(triangle).all():
            jacobian[self.form.free, : len(triangle)] = triangle[:, :-1].T
            residuals[: len(triangle)] = triangle[:, -1]
        else:
            cost = np.inf
        return Linearised(point[None].copy(), np.array([cost]), jacobian[None], residuals[None])

    def noise(self, at: Linearised) -> float:
        """How long the residuals can be from the rounding of y and of the parameters alone."""
        return float(4 * EPSILON * (self.y_length + np.dot(np.abs(at.points[0]), lengths(at.jacobians[0]))))

    def directions(self, at: Linearised) -> Directions:
        return Directions(at, lengths(at.jacobians), self.box)

    def with_linear_solved(self, at: Linearised, to_beat: float) -> Linearised:
        """A step that looks bad is often good once the linear parameters have followed it."""
        for _ in range(3):  # more than once only if they were so far off that the correction cancelled their digits
            if not to_beat <= at.costs[0] < np.inf or not self.form.linear:
                break
            linear_only = at.jacobians.copy()
            linear_only[:, self.form.nonlinear] = 0
            directions = self.directions(at._replace(jacobians=linear_only))
            if at.costs[0] * (1 - _VISIBLE) - directions.decrements[0] >= to_beat:
                break
            at = self.linearise(self.box.clip(at.points + directions.gauss_newton())[0])
        return at

    def row_costs(self, batch: Batch, point: Array) -> Array:
        fitted = self.form.curve.evaluate(batch.x, point)
        return self._loss.costs(fitted, batch) if self._loss else batch.weighted((batch.y - fitted) ** 2)

    def _slab(self, batch: Batch, point: Array) -> tuple[Array, Array]:
        """The cost of some rows, and their weighted [J r], transposed."""
        values = self.form.curve.values(batch.x.dense, dict(enumerate(point)))
        fitted = values(self.form.expression)
        matrix = np.empty((len(self.form.free) + 1, len(batch.y)))
        for index, position in enumerate(self.form.free):
            matrix[index] = finite_derivative(values, self.form.slopes[position])
        np.subtract(batch.y, fitted, out=matrix[-1])
        if self._loss is None:
            if batch.weights is not None:
                matrix *= np.sqrt(batch.weights)
            return over_rows(matrix[-1], matrix[-1]), matrix
        matrix *= np.sqrt(self._loss.weights(fitted, batch))
        return self._loss.costs(fitted, batch).sum(), matrix

    def _by_qr(self, point: Array) -> tuple[float, Array]:
        def of_slab(slab: Batch) -> tuple[float, Array]:
            cost, matrix = self._slab(slab, point)
            return float(cost), _triangle(matrix.T)

        def of_batch(batch: Batch) -> tuple[float, Array]:
            return _merged([of_slab(slab) for slab in batch.slabs(_NUMBERS_A_ROW)])

        cost, triangle = _merged(list(self.rows.each(of_batch)))
        return cost, triangle[: len(self.form.free)]

    def _by_cholesky(self, point: Array) -> tuple[float, Array] | None:
        """Quicker than QR, but it squares the condition number. None once that has proved too much."""

        def of_slab(slab: Batch) -> tuple[Array, Array]:
            cost, matrix = self._slab(slab, point)
            return cost, np.vecdot(matrix[:-1, None], matrix)

        cost, products = self.rows.sums(lambda batch: batch.sums(of_slab, _NUMBERS_A_ROW))
        if not np.isfinite(cost):
            return np.inf, products
        scales = np.sqrt(np.diagonal(products))
        scaled = products[:, :-1] / scales / scales[:, None]
        is_in_range = np.isfinite(scaled).all() and (scales > 1e-140).all()  # no square overflowed or underflowed
        if not is_in_range or (np.linalg.eigvalsh(scaled) < _WELL_CONDITIONED).any():
            self._tries_cholesky = False
            return None
        lower = np.linalg.cholesky(scaled)
        return float(cost), np.column_stack([lower.T * scales, np.linalg.solve(lower, products[:, -1] / scales)])


def _triangle(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _merged(parts: list[tuple[float, Array]]) -> tuple[float, Array]:
    if len(parts) == 1:
        return parts[0]
    costs, triangles = zip(*parts, strict=True)
    return sum(costs), _triangle(np.concatenate(triangles))


class Refinement(NamedTuple):
    at: Linearised  # the last point
    has_converged: bool
    ran_out: bool  # of steps
    points: list[Array]  # every iterate, from the start
    costs: list[float]

    @property
    def point(self) -> Array:
        return self.points[-1]

    @property
    def cost(self) -> float:
        return self.costs[-1]

    def followed_by(self, later: "Refinement") -> "Refinement":
        """All of the later one counts as a single step."""
        return later._replace(points=[*self.points, later.point], costs=[*self.costs, later.cost])


# Short first steps keep to the minimum nearest a rough start. So does first solving for the linear parameters.
Opening = Literal["full steps", "short steps", "linear first"]


def refine(
    objective: CurveObjective, start: Array, most: int | None = None, opening: Opening = "full steps"
) -> Refinement:
    """Levenberg-Marquardt while the cost can guide it, and then Gauss-Newton for as long as its steps shrink."""
    has_many_rows = objective.rows.size >= _MANY_ROWS
    if most is None:
        most = _MOST_STEPS_ON_MANY_ROWS if has_many_rows else _MOST_STEPS
    at = objective.linearise(start)
    points, costs = [start], [float(at.costs[0])]
    if not np.isfinite(costs[0]):
        return Refinement(at, has_converged=False, ran_out=False, points=points, costs=costs)

    def measure(trials: Array) -> Linearised:
        return objective.with_linear_solved(objective.linearise(trials[0]), to_beat=costs[-1])

    if opening == "linear first" and most > 0:
        at = min(at, objective.with_linear_solved(at, to_beat=costs[0]), key=lambda each: each.costs[0])
    reach = np.inf if opening == "full steps" else 0.5
    trials = chain([at], marquardt(measure, at, objective.box, _VISIBLE, floor=objective.floor, reach=reach))
    for _ in islice(trials, 3 * most + 50):  # most trials are taken, but a few dozen in a row may not be
        if at.costs[0] < costs[-1]:
            points.append(at.points[0].copy())
            costs.append(float(at.costs[0]))
        if len(points) > most:
            break
    directions = objective.directions(at)
    while len(points) <= most and directions.decrements[0] > _EXACT * costs[-1]:
        point = objective.box.clip(at.points + directions.gauss_newton())[0]
        if has_many_rows and directions.decrements[0] <= _VISIBLE * costs[-1]:
            points.append(point)  # too small a step to change the cost or the errors, so not worth a pass
            costs.append(costs[-1])
            break
        trial = objective.linearise(point)
        if np.sqrt(trial.costs[0]) > np.sqrt(costs[-1]) * (1 + CONVERGED) + objective.noise(at):
            break
        onward = objective.directions(trial)
        if onward.decrements[0] >= directions.decrements[0]:
            break
        at, directions = trial, onward
        points.append(point)
        costs.append(float(at.costs[0]))
    has_converged = np.sqrt(directions.decrements[0]) <= np.sqrt(CONVERGED * costs[-1]) + objective.noise(at)
    return Refinement(at, has_converged=bool(has_converged), ran_out=len(points) > most, points=points, costs=costs)


_TAKES_PART = 1e-4  # a parameter with less than this share in a direction is there only by rounding


def across_jump(objective: CurveObjective, sample: Batch, point: Array, corner: Expression, position: int) -> Array:
    """The point with one jump, such as k's in (x > k), moved to the best of the gaps between the rows near it.

    The search has placed it only among the sample's rows. Each row that the jump passes changes only its own cost.
    """
    curve = objective.form.curve

    def moves(batch: Batch) -> Array:
        return np.broadcast_to(moves_to_corner(curve, batch, point, corner, position), batch.y.shape)

    distances = np.sort(np.abs(moves(sample)))
    reach = 1.01 * distances[min(_JUMP_ROWS, len(distances) - 1)]
    step = np.where(np.arange(len(point)) == position, reach, 0.0)

    def near(batch: Batch) -> Array:
        rows = batch.take(np.flatnonzero(np.abs(moves(batch)) < reach))
        return np.array(
            [moves(rows), objective.row_costs(rows, point + step) - objective.row_costs(rows, point - step)]
        )

    places, changes = np.hstack(list(objective.rows.each(near)))
    order = np.argsort(places, kind="stable")
    places, costs = places[order], np.cumsum(changes[order])
    gaps = np.flatnonzero(np.diff(places) > 0)
    if not len(gaps):
        return point
    best = gaps[costs[gaps].argmin()]
    return objective.box.clip(point + step / reach * (places[best] + places[best + 1]) / 2)


class Information(NamedTuple):
    rank: int
    cov_factor: Array  # (parameters, rank): F Fᵀ is a generalised inverse of JᵀWJ
    undetermined: list[int]  # the parameters that can move, alone or together, without changing the curve
    weakest: list[int]  # those that make up the direction in which the curve changes least


def information(jacobian: Array, positions: list[int]) -> Information:
    """`jacobian` is (parameters, rows), with no fewer rows than `positions`; the other parameters count as known."""
    scales = lengths(jacobian[positions])
    scales[scales == 0] = 1
    axes, singular, _ = np.linalg.svd(jacobian[positions] / scales[:, None], full_matrices=False)
    rank = int(np.sum(singular > RANK_TOLERANCE * singular[:1]))
    cov_factor = np.zeros((len(jacobian), rank))
    cov_factor[positions] = axes[:, :rank] / singular[:rank] / scales[:, None]
    return Information(
        rank=rank,
        cov_factor=cov_factor,
        undetermined=[j for j, axis in zip(positions, axes, strict=True) if lengths(axis[rank:]) > _TAKES_PART],
        weakest=[j for j, axis in zip(positions, axes, strict=True) if abs(axis[-1]) > 0.1],
    )
