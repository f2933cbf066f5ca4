"""Levenberg-Marquardt on a batch of problems: one fit, the starts of a search, many groups, or the ends of profiles.

Each step minimises |r - J δ|² among the steps whose scaled length |D δ| is within a radius. The radius grows while
the linear model predicts the cost well, and shrinks when it does not.

The problems run along the last axis of every array, so each numpy call does one step of the arithmetic for all of
them. Shapes: p parameters, k problems.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array

RANK_TOLERANCE = 1e-13  # as a share of a column's length, what is left of it under this is rounding
_UNSEEN_GAIN = 1e-12  # a change in the cost by less than this share may be lost in its rounding
_NO_GAIN = 1e-15  # and one by less than this share is sure to be
_POOR_GAIN, _GOOD_GAIN = 0.25, 0.7  # as shares of the gain that was promised
_AFTER_POOR, _AFTER_FAIR, _AFTER_GOOD = 0.35, 1.5, 4.0  # the next radius, in lengths of the last step
# A step that gains under these shares of the cost and of Gauss-Newton's promise is creeping along an endless valley.
_CREEP_GAIN, _CREEP_PACE = 1e-7, 1e-3
_PATIENCE = 6  # such steps in a row
_SPEEDING_UP = 3  # but one that gains this many times as much as the last does not count
_SAFE_SQUARES = 1e200  # a column whose sum of squares is within this factor of 1 neither overflows nor underflows
_DAMPINGS = np.append(0.0, 2.0 ** np.arange(-86, 12))  # from RANK_TOLERANCE² to where the step is the gradient's
_MOST_SVDS = 64  # for more problems than this, an SVD for each costs more than its better steps save
_LEAST_SCALE = 1e-6  # of a parameter's entry in the extra row
_TINY = float(np.finfo(float).tiny)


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


class Quadratics(NamedTuple):
    """Each problem's cost near its point: at point + δ it is about cost - |r|² + |r - R δ|².

    For least squares, the cost is the sum of squares, the Jacobian is QR, and r is Qᵀ times the residuals. For a
    likelihood, the cost is the deviance, and RᵀR is the information.
    """

    points: Array  # (p, k)
    costs: Array  # (k,), infinite where there is none
    triangles: Array  # (p + 1, p, k): the columns of R, and then r

    @classmethod
    def unfilled(cls, points: Array) -> "Quadratics":
        return cls(points, np.empty(points.shape[1]), np.empty((len(points) + 1, *points.shape)))

    def take(self, chosen: Array) -> "Quadratics":
        return Quadratics(*(field.take(chosen, axis=-1) for field in self))

    @classmethod
    def joined(cls, parts: Iterable["Quadratics"]) -> "Quadratics":
        return cls(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))

    def put(self, places: Array, others: "Quadratics") -> None:
        for field, other in zip(self, others, strict=True):
            field[..., places] = other


# Each takes points (p, k), and the number of the problem that each belongs to.
Objective = Callable[[Array, Array], Quadratics]
ExtraRow = Callable[[Array, Array], Array]  # (p + 1, k): one more row of the Jacobian, and then its residual


def lengths(vectors: Array) -> Array:
    """Euclidean lengths along the last axis, right even where the squares would overflow or underflow."""
    largest = np.abs(vectors).max(axis=-1, initial=np.finfo(float).tiny)
    shrunk = vectors / largest[..., None]
    return np.asarray(largest * np.sqrt(np.vecdot(shrunk, shrunk)))


def _are_safe(squares: Array) -> bool:
    return bool(squares.min(initial=1.0) > 1 / _SAFE_SQUARES and squares.max(initial=1.0) < _SAFE_SQUARES)


def triangulate(columns: Array) -> Array:
    """[J r] as (p + 1, rows, k) to [R Qᵀr] as (p + 1, p, k), by modified Gram-Schmidt.

    It overwrites `columns`, and leaves in the last what J can't explain of r. A column that only repeats earlier ones
    leaves its row of R zero.
    """
    count, jacobian = len(columns) - 1, columns[:-1]
    squares = np.einsum("pnk,pnk->pk", jacobian, jacobian)
    if is_extreme := not _are_safe(squares):
        sizes = np.abs(jacobian).max(axis=1, keepdims=True, initial=_TINY)
        jacobian /= sizes
        squares = np.einsum("pnk,pnk->pk", jacobian, jacobian)
    least = RANK_TOLERANCE**2 * squares
    triangles = np.zeros((count + 1, count, columns.shape[-1]))
    for j, column in enumerate(jacobian):
        products = np.einsum("cnk,nk->ck", columns[j:], column)
        square = np.where(products[0] > least[j], products[0], np.inf)
        triangles[j:, j] = products / np.sqrt(square)
        for later, overlap in zip(columns[j + 1 :], products[1:] / square, strict=True):
            later -= overlap * column
    if is_extreme:
        triangles[:-1] *= sizes
    return triangles


def back_substitute(triangles: Array) -> Array:
    """The δ for which R δ = r, with 0 for a parameter whose row of R is zero."""
    steps, diagonal = triangles[-1].copy(), np.diagonal(triangles).T
    diagonal = np.where(diagonal == 0, np.inf, diagonal)
    for j in reversed(range(len(steps))):
        steps[j] /= diagonal[j]
        steps[:j] -= triangles[j, :j] * steps[j]
    return np.asarray(steps)


def cov_factors(triangles: Array) -> Array:
    """R⁻¹ as (p, p, k). Times its transpose, it is the covariance for a unit variance."""
    count = len(triangles) - 1
    units = np.broadcast_to(np.eye(count)[..., None], (count, *triangles.shape[1:]))
    return np.stack([back_substitute(np.vstack([triangles[:-1], unit[None]])) for unit in units], axis=1)


def from_hessians(hessians: Array, downhill: Array) -> Array:
    """Triangles for which RᵀR is each of the matrices (k, p, p), and Rᵀr each of the vectors (k, p)."""
    scales = np.sqrt(np.maximum(np.diagonal(hessians, axis1=1, axis2=2), _TINY))
    values, vectors = np.linalg.eigh(np.nan_to_num(hessians / scales[:, None] / scales[..., None]))
    roots = np.sqrt(np.where(values > RANK_TOLERANCE, values, 0.0))
    residuals = np.where(roots > 0, np.einsum("kpn,kp->kn", vectors, downhill / scales) / roots, 0.0)
    columns = np.hstack([vectors * roots[:, None] * scales[..., None], residuals[:, None]])
    return triangulate(np.moveaxis(columns, 0, -1))


def column_lengths(triangles: Array) -> Array:
    """(p, k), right even where the squares would overflow."""
    squares = np.einsum("pnk,pnk->pk", triangles[:-1], triangles[:-1])
    return np.sqrt(squares) if _are_safe(squares) else lengths(triangles[:-1].mT)


class Steps:
    """The steps that can be taken from some points. A parameter that is held, or presses on its bound, stays."""

    def __init__(self, at: Quadratics, box: Box, scales: Array, extra_row: Array | None) -> None:
        """`scales` is Marquardt's D."""
        if extra_row is not None:  # on a plateau, the extra row is all that is left of a column
            scales = np.maximum(scales, _LEAST_SCALE * np.abs(extra_row[:-1]))
        self._scales = np.where(scales > 0, scales, 1.0)
        self.costs = _total_costs(at, extra_row)
        columns = at.triangles.copy() if extra_row is None else np.hstack([at.triangles, extra_row[:, None]])
        columns[:-1] /= self._scales[:, None]
        is_bounded = bool(np.isfinite(box).any())
        if is_bounded:
            downhill = np.einsum("pnk,nk->pk", columns[:-1], columns[-1])
            is_pressed = np.where(downhill > 0, at.points >= box.high[:, None], at.points <= box.low[:, None])
            columns[:-1] *= ~is_pressed[:, None]
        self._triangles = triangulate(columns) if is_bounded or extra_row is not None else columns
        self.decrements = np.square(self._triangles[-1]).sum(axis=0)  # the gain that Gauss-Newton promises

    def gauss_newton(self) -> Array:
        return np.asarray(back_substitute(self._triangles) / self._scales)

    def within(self, radii: Array) -> tuple[Array, Array, Array]:
        """The least damped steps whose lengths |D δ| are within the radii, those lengths, and the promised gains."""
        steps, gains = back_substitute(self._triangles), self.decrements.copy()
        sizes = np.sqrt(np.square(steps).sum(axis=0))
        if len(long := np.flatnonzero(~(sizes <= radii) & np.isfinite(self._triangles.sum(axis=(0, 1))))):
            triangles = self._triangles.take(long, axis=-1)
            if len(long) <= _MOST_SVDS:
                steps[:, long], sizes[long], gains[long] = _damped(triangles, radii[long])
            else:
                steps[:, long], sizes[long], gains[long] = _roughly_damped(triangles, radii[long], sizes[long])
        return steps / self._scales, sizes, gains


def _damped(triangles: Array, radii: Array) -> tuple[Array, Array, Array]:
    """With R = U S Vᵀ, a damping of λ gives the step V (S² + λ)⁻¹ S Uᵀr. So one SVD serves for trying every λ."""
    left, singular, right = np.linalg.svd(triangles[:-1].T)
    is_real = singular > RANK_TOLERANCE * singular[:, :1]
    singular, pulls = np.where(is_real, singular, 1.0), np.einsum("knp,nk->kp", left, triangles[-1]) * is_real
    choices = singular[..., None] ** 2 + _DAMPINGS
    np.divide((pulls * singular)[..., None], choices, out=choices)  # (k, p, dampings), along the columns of V
    sizes = np.sqrt(np.einsum("kpd,kpd->kd", choices, choices))
    each, first_inside = np.arange(len(radii)), np.minimum((sizes > radii[:, None]).sum(axis=1), len(_DAMPINGS) - 1)
    sizes = sizes[each, first_inside]
    steps = choices[each, :, first_inside] * np.fmin(radii / sizes, 1.0)[:, None]
    changes = steps * singular
    return np.einsum("kqp,kq->pk", right, steps), np.fmin(radii, sizes), np.vecdot(changes, 2 * pulls - changes)


def _roughly_damped(triangles: Array, radii: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """Damped steps without an SVD, from the `sizes` of the undamped ones.

    If such a step lay along one singular vector, S would be |r|/size, and λ = S² (size/radius - 1) would be right.
    A step that is still too long is cut back to the radius.
    """
    count, residuals = len(triangles) - 1, triangles[-1]
    dampings = np.square(residuals).sum(axis=0) / sizes**2 * (sizes / radii - 1)
    steps = back_substitute(triangulate(np.hstack([triangles, np.eye(count + 1, count)[..., None] * dampings**0.5])))
    sizes = np.sqrt(np.square(steps).sum(axis=0))
    steps *= np.fmin(radii / sizes, 1.0)
    changes = np.einsum("pnk,pk->nk", triangles[:-1], steps)
    return steps, np.fmin(radii, sizes), (changes * (2 * residuals - changes)).sum(axis=0)


def clipped(points: Array, box: Box) -> Array:
    return box.clip(points.T).T


def _total_costs(at: Quadratics, extra_row: Array | None) -> Array:
    if extra_row is None:
        return at.costs
    return np.where(np.isfinite(extra_row).all(axis=0), at.costs + np.square(extra_row[-1]), np.inf)


def minimise(
    objective: Objective,
    start: Quadratics,
    box: Box,
    *,
    most_steps: int,
    tolerances: Array | float = 0.0,
    share: float = 0.0,
    reach: float = np.inf,
    may_cross_walls: bool = True,
    extra_row: ExtraRow | None = None,
    until: Callable[[Quadratics], bool] | None = None,
) -> tuple[Quadratics, Array]:
    """The lowest point that each problem reached, and what Gauss-Newton still promises to gain there.

    A problem rests once that is no more than its tolerance plus `share` of its cost, or once its steps gain next to
    nothing. The first radius is `reach` × √cost. The square of the residual in `extra_row` is minimised too, but is not
    in the costs that are returned. `until` sees the lowest points after each step, and may stop them all.
    """
    moving = np.flatnonzero(np.isfinite(start.costs))
    best, decrements = Quadratics(*(field.copy() for field in start)), np.full(len(start.costs), np.inf)
    scales, radii = np.zeros(start.points.shape), np.where(start.costs > 0, reach * np.sqrt(start.costs), np.inf)
    idle_steps, last_progress = np.zeros((2, len(start.costs)))
    tolerances = np.broadcast_to(tolerances, decrements.shape)

    def extra(at: Quadratics, problems: Array) -> Array | None:
        return extra_row(at.points, problems) if extra_row else None

    def tried(points: Array, problems: Array) -> tuple[Quadratics, Array]:
        trial = objective(clipped(points, box), problems)
        return trial, _total_costs(trial, extra(trial, problems))

    for steps_left in reversed(range(most_steps + 1)):
        at = best.take(moving)
        # A column that has just shrunk keeps some of its scale, or its parameter would leap onto the plateau.
        scales[:, moving] = own_scales = np.maximum(scales.take(moving, axis=1) / 2, column_lengths(at.triangles))
        steps = Steps(at, box, own_scales, extra(at, moving))
        enough = tolerances[moving] + share * steps.costs
        decrements[moving] = np.where(np.isfinite(steps.costs), steps.decrements, np.inf)
        is_resting = ~(decrements[moving] > enough) | (idle_steps[moving] >= _PATIENCE)
        moves, sizes, promised = steps.within(np.where(is_resting, np.inf, radii[moving]))
        is_stuck = promised < np.minimum(steps.decrements, _NO_GAIN * steps.costs)
        going_on = np.flatnonzero(~is_resting & ~is_stuck & np.isfinite(promised + sizes))
        if not len(going_on) or not steps_left:
            break
        moving, costs, enough = moving[going_on], steps.costs[going_on], enough[going_on]
        promised, sizes = promised[going_on], sizes[going_on]
        trial, trial_costs = tried((at.points + moves).take(going_on, axis=1), moving)
        to_beat = costs * (1 + _UNSEEN_GAIN * (promised < _UNSEEN_GAIN * costs))

        # In a bent valley a step lands on the wall, from where a second step often reaches a lower part of the floor.
        if may_cross_walls and len(again := np.flatnonzero((trial_costs >= to_beat) & np.isfinite(trial_costs))):
            wall, problems = trial.take(again), moving[again]
            wall_scales = np.maximum(scales.take(problems, axis=1), column_lengths(wall.triangles))
            from_wall = Steps(wall, box, wall_scales, extra(wall, problems))
            moves = from_wall.within(sizes[again] / 2)[0]
            floor, trial_costs[again] = tried(wall.points + moves, problems)
            trial.put(again, floor)

        is_better = trial_costs < to_beat
        progress = np.where(is_better, costs - trial_costs, promised)
        is_negligible = progress <= enough + np.minimum(_CREEP_GAIN * costs, _CREEP_PACE * decrements[moving])
        is_speeding_up = progress > np.maximum(_SPEEDING_UP * last_progress[moving], _UNSEEN_GAIN * costs)
        idle_steps[moving] = np.where(is_negligible, idle_steps[moving] + ~is_speeding_up, 0)
        last_progress[moving] = progress
        best.put(moving[is_better], trial.take(np.flatnonzero(is_better)))
        gains = to_beat - trial_costs
        growth = np.where(gains > _GOOD_GAIN * promised, _AFTER_GOOD, _AFTER_FAIR)
        radii[moving] = sizes * np.where(gains > _POOR_GAIN * promised, growth, _AFTER_POOR)
        if until and until(best):
            break
    return best, decrements
