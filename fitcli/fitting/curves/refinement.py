"""From a good start to its local minimum on all the rows, with one pass over them for each step."""

from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.solvers.marquardt import RANK_TOLERANCE, Box, Quadratics, lengths, minimise, triangulate
from fitcli.fitting.curves.losses import CurveLoss
from fitcli.fitting.curves.projection import EPSILON, Separable
from fitcli.fitting.curves.search import moves_to_corner
from fitcli.formula.derivatives import finite_derivative
from fitcli.formula.expression import ZERO, Expression

_MANY_ROWS = 50_000  # from here on, passes are worth saving
_MOST_STEPS, _MOST_STEPS_FROM_AFAR = 100, 500  # after a search, a minimum is a few steps away
# Each of these is a share of the cost, to compare with the gain that a Gauss-Newton step promises.
_VISIBLE = 1e-13  # above this, the cost itself can tell a good step from a bad one
CONVERGED = 1e-10  # the point is then within 1e-5 residual lengths of the minimum, as R's nls asks
_EXACT = 1e-22  # the estimates then have some 10 digits
_LEAST_SHRINKING = 0.8  # if a step leaves more of the promise than this, the last digits are not worth their steps
_WELL_CONDITIONED = 1e-6  # the least eigenvalue of the scaled JᵀJ at which Cholesky still keeps 9 digits
TAKES_PART = 1e-4  # a parameter with less than this share in a direction is there only by rounding
_JUMP_ROWS = 64  # of the sample, within which a jump is placed among all the rows
_NUMBERS_A_ROW = 8  # sizes the slabs, so that a formula's intermediate arrays stay in the cache


def linearised_rows(form: Separable, loss: CurveLoss | None, rows: Batch, points: Array) -> tuple[Array, Array]:
    """The cost of some rows, and their weighted [J r] as (p + 1, rows), with zeros for the parameters that are held.

    The points and all the arrays of the rows may have one more axis, their last, for a batch of problems.
    """
    values = form.curve.values(rows.x.dense, dict(enumerate(points)))
    fitted, columns = values(form.expression), np.empty((len(points) + 1, *rows.y.shape))
    for position in range(len(points)):
        columns[position] = values(form.slopes.get(position, ZERO))
    np.subtract(rows.y, fitted, out=columns[-1])
    if not np.isfinite(columns.sum()):
        _take_limits(form, columns, rows, points)
    weights = loss.weights(fitted, rows) if loss else rows.weights
    if weights is not None:
        columns *= np.sqrt(weights)
    costs = loss.costs(fitted, rows).sum(axis=0) if loss else np.einsum("n...,n...->...", columns[-1], columns[-1])
    return costs, columns


def _take_limits(form: Separable, columns: Array, rows: Batch, points: Array) -> None:
    """Mends the derivatives that came out as 0 × ∞, as at a dose of 0. That is slow, so only those cells get it."""
    is_broken = ~np.isfinite(columns.sum(axis=0)) & np.isfinite(columns[-1].sum(axis=0))
    if not is_broken.any():
        return

    def at_broken(arrays: Array) -> Array:
        return np.broadcast_to(arrays, (len(arrays), *is_broken.shape))[:, is_broken]

    values = form.curve.values(at_broken(rows.x.dense), dict(enumerate(at_broken(points[:, None]))))
    for position in form.free:
        columns[position, is_broken] = finite_derivative(values, form.slopes[position])


class CurveObjective:
    """Reduces all the rows, at a point, to a problem with as many rows as there are free parameters."""

    def __init__(self, form: Separable, rows: Rows, box: Box, loss: CurveLoss | None, y_length: float) -> None:
        """`loss` is None for least squares. `y_length` is about √(Σ w y²). Points have every parameter."""
        self.form, self.rows, self.box = form, rows, box
        self._loss, self.y_length = loss, y_length
        self.floor = (EPSILON * y_length) ** 2  # a cost that is only rounding
        self._tries_cholesky = rows.size >= _MANY_ROWS

    def linearise(self, point: Array) -> Quadratics:
        """A batch of one. Its cost is 2 Σ w loss, and the parameters that are held have columns of zeros."""
        cost, columns = (self._by_cholesky(point) if self._tries_cholesky else None) or self._by_qr(point)
        if not (np.isfinite(cost) and np.isfinite(columns).all()):
            cost, columns = np.inf, np.zeros(columns.shape)
        return Quadratics(point[:, None].copy(), np.array([cost]), triangulate(columns[..., None]))

    def noise(self, at: Quadratics) -> float:
        """How long the residuals can be from the rounding of y and of the parameters alone."""
        return float(4 * EPSILON * (self.y_length + np.dot(np.abs(at.points[:, 0]), lengths(at.triangles[:-1, :, 0]))))

    def gauss_newton(self, at: Quadratics, moving: list[int] | slice = slice(None)) -> tuple[Array, float]:
        """The step of all the parameters or of some, and the gain that it promises. One that presses on a bound stays.

        The SVD tells a direction that is only rounding from a weak one more surely than the triangle does.
        """
        point, jacobian, residuals = at.points[:, 0], at.triangles[:-1, :, 0], at.triangles[-1, :, 0]
        is_pressed = np.where(jacobian @ residuals > 0, point >= self.box.high, point <= self.box.low)
        scales = np.full(len(point), np.inf)
        scales[moving] = lengths(jacobian[moving])
        scales[is_pressed | (scales == 0)] = np.inf
        scaled = jacobian.T / scales
        step = np.linalg.lstsq(scaled, residuals, rcond=RANK_TOLERANCE)[0]
        return step / scales, float(np.square(scaled @ step).sum())

    def with_linear_solved(self, at: Quadratics, to_beat: float) -> Quadratics:
        """A step that looks bad is often good once the linear parameters have followed it."""
        for _ in range(3):  # more than once only if they were so far off that the correction cancelled their digits
            if not to_beat <= at.costs[0] < np.inf or not self.form.linear:
                break
            step, gain = self.gauss_newton(at, self.form.linear)
            if at.costs[0] * (1 - _VISIBLE) - gain >= to_beat:
                break
            at = self.linearise(self.box.clip(at.points[:, 0] + step))
        return at

    def row_costs(self, batch: Batch, point: Array) -> Array:
        fitted = self.form.curve.evaluate(batch.x, point)
        return self._loss.costs(fitted, batch) if self._loss else batch.weighted((batch.y - fitted) ** 2)

    def _by_qr(self, point: Array) -> tuple[float, Array]:
        """The cost, and a few rows of [J r] that stand for all: each slab's triangle."""

        def of_slab(slab: Batch) -> tuple[Array, Array]:
            cost, columns = linearised_rows(self.form, self._loss, slab, point)
            return cost, np.asarray(np.linalg.qr(columns.T, mode="r")).T

        batches = self.rows.each(lambda batch: [of_slab(slab) for slab in batch.slabs(_NUMBERS_A_ROW)])
        costs, triangles = zip(*chain.from_iterable(batches), strict=True)
        return float(sum(costs)), np.hstack(triangles)

    def _by_cholesky(self, point: Array) -> tuple[float, Array] | None:
        """Quicker than QR, but it squares the condition number. None once that has proved too much."""

        def of_slab(slab: Batch) -> tuple[Array, Array]:
            cost, columns = linearised_rows(self.form, self._loss, slab, point)
            return cost, np.vecdot(columns[:-1, None], columns)

        cost, products = self.rows.sums(lambda batch: batch.sums(of_slab, _NUMBERS_A_ROW))
        if not np.isfinite(cost):
            return np.inf, products.T
        free = self.form.free
        scales = np.sqrt(np.diagonal(products))[free]
        scaled = products[np.ix_(free, free)] / scales / scales[:, None]
        is_in_range = np.isfinite(scaled).all() and (scales > 1e-140).all()  # no square overflowed or underflowed
        if not is_in_range or (np.linalg.eigvalsh(scaled) < _WELL_CONDITIONED).any():
            self._tries_cholesky = False
            return None
        return float(cost), np.linalg.solve(np.linalg.cholesky(scaled), products[free] / scales[:, None]).T


class Refinement(NamedTuple):
    at: Quadratics  # the last point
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

    @property
    def jacobian(self) -> Array:
        """Rᵀ for J = QR, which has a row for each parameter."""
        return self.at.triangles[:-1, :, 0]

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
        most = _MOST_STEPS if has_many_rows or opening == "full steps" else _MOST_STEPS_FROM_AFAR
    at = objective.linearise(start)
    points, costs = [start], [float(at.costs[0])]
    if not np.isfinite(costs[0]):
        return Refinement(at, has_converged=False, ran_out=False, points=points, costs=costs)

    def measure(trials: Array, problems: Array) -> Quadratics:
        return objective.with_linear_solved(objective.linearise(trials[:, 0]), to_beat=costs[-1])

    def has_run_out(lowest: Quadratics) -> bool:
        if lowest.costs[0] < costs[-1]:
            points.append(lowest.points[:, 0].copy())
            costs.append(float(lowest.costs[0]))
        return len(points) > most

    if opening == "linear first" and most > 0:
        at = min(at, objective.with_linear_solved(at, to_beat=costs[0]), key=lambda each: each.costs[0])
    if not has_run_out(at):
        at, _ = minimise(
            measure,
            at,
            objective.box,
            most_steps=3 * most + 50,  # most trials are taken, but a few dozen in a row may not be
            tolerances=objective.floor,
            share=_VISIBLE,
            reach=np.inf if opening == "full steps" else 0.5,
            may_cross_walls=False,  # beyond which may lie another minimum
            until=has_run_out,
        )
    step, promised = objective.gauss_newton(at)
    while len(points) <= most and promised > _EXACT * costs[-1]:
        point = objective.box.clip(at.points[:, 0] + step)
        if has_many_rows and promised <= _VISIBLE * costs[-1]:
            points.append(point)  # too small a step to change the cost or the errors, so not worth a pass
            costs.append(costs[-1])
            break
        trial = objective.linearise(point)
        if np.sqrt(trial.costs[0]) > np.sqrt(costs[-1]) * (1 + CONVERGED) + objective.noise(at):
            break
        next_step, next_promised = objective.gauss_newton(trial)
        if next_promised >= promised * (_LEAST_SHRINKING if promised <= _VISIBLE * costs[-1] else 1):
            break
        at, step, promised = trial, next_step, next_promised
        points.append(point)
        costs.append(float(at.costs[0]))
    has_converged = np.sqrt(promised) <= np.sqrt(CONVERGED * costs[-1]) + objective.noise(at)
    return Refinement(at, has_converged=bool(has_converged), ran_out=len(points) > most, points=points, costs=costs)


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
        undetermined=[j for j, axis in zip(positions, axes, strict=True) if lengths(axis[rank:]) > TAKES_PART],
        weakest=[j for j, axis in zip(positions, axes, strict=True) if abs(axis[-1]) > 0.1],
    )
