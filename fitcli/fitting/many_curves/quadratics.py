"""Levenberg-Marquardt on thousands of small problems at once: the groups of --by, or the ends of their profiles.

The problems run along the last axis of every array, so each numpy call does one step of the arithmetic for all of
them. A single curve's search instead affords an SVD for each of its few points. Shapes: p parameters, k problems.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.solvers.marquardt import RANK_TOLERANCE, Box

_UNSEEN_GAIN = 1e-12  # a change in the cost by less than this share may be lost in its rounding
_POOR_GAIN, _GOOD_GAIN = 0.3, 0.7  # as shares of the gain that was promised
_PATIENCE = 6  # steps in a row that gain nothing, as when a parameter runs off along a plateau
_LEAST_SCALE = 1e-6  # of a parameter's entry in the extra row
_TINY = float(np.finfo(float).tiny)


class Quadratics(NamedTuple):
    """Each problem's cost near its point: at point + δ it is about cost - |r|² + |r - R δ|².

    For least squares, the cost is the sum of squares, the Jacobian is QR, and r is Qᵀ times the residuals. For a
    likelihood, the cost is the deviance, and RᵀR is the information.
    """

    points: Array  # (p, k)
    costs: Array  # (k,), infinite where there is none
    triangles: Array  # (p + 1, p, k): the columns of R, and then r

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


def triangulate(columns: Array) -> Array:
    """[J r] as (p + 1, rows, k) to [R Qᵀr] as (p + 1, p, k), by modified Gram-Schmidt. It overwrites `columns`.

    A column that only repeats earlier ones leaves its row of R zero.
    """
    count = len(columns) - 1
    triangles = np.zeros((count + 1, count, columns.shape[-1]))
    for j in range(count):
        length = np.sqrt(np.einsum("nk,nk->k", columns[j], columns[j]))
        removed = np.sqrt(np.einsum("nk,nk->k", triangles[j], triangles[j]))
        unit = columns[j] * np.where(length > RANK_TOLERANCE * removed, 1 / length, 0.0)
        triangles[j:, j] = np.einsum("cnk,nk->ck", columns[j:], unit)
        columns[j + 1 :] -= triangles[j + 1 :, j, None] * unit
    return triangles


def triangulate_safely(columns: Array) -> Array:
    """The same for columns of any size, whose squares might overflow."""
    sizes = np.abs(columns).max(axis=1, keepdims=True, initial=_TINY)
    return np.asarray(triangulate(columns / sizes) * sizes)


def back_substitute(triangles: Array) -> Array:
    """The δ for which R δ = r, with 0 for a parameter whose row of R is zero."""
    steps = triangles[-1].copy()
    for j in reversed(range(len(steps))):
        steps[j] = np.where(triangles[j, j] != 0, steps[j] / triangles[j, j], 0.0)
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
    return triangulate_safely(np.moveaxis(columns, 0, -1))


def column_lengths(triangles: Array) -> Array:
    """(p, k), right even where the squares would overflow."""
    largest = np.abs(triangles[:-1]).max(axis=1, initial=_TINY)
    return np.asarray(largest * np.sqrt(np.square(triangles[:-1] / largest[:, None]).sum(axis=1)))


class Steps:
    """The steps that can be taken from some points. A parameter that is held, or presses on its bound, stays."""

    def __init__(self, at: Quadratics, box: Box, scales: Array, extra_row: Array | None) -> None:
        """`scales` is Marquardt's D: the damping adds λ |D δ|² to the cost."""
        if extra_row is not None:  # on a plateau, the extra row is all that is left of a column
            scales = np.maximum(scales, _LEAST_SCALE * np.abs(extra_row[:-1]))
        self._scales = np.where(scales > 0, scales, 1.0)
        self.costs = total_costs(at, extra_row)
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

    def damped(self, dampings: Array) -> tuple[Array, Array, Array]:
        """The steps, the gains that they promise, and the dampings that would make them about half as long."""
        count, triangles = len(self._scales), self._triangles
        if len(chosen := np.flatnonzero(dampings)):
            ridge = np.eye(count + 1, count)[..., None] * np.sqrt(dampings[chosen])
            triangles = triangles.copy()
            triangles[..., chosen] = triangulate(np.hstack([triangles.take(chosen, axis=-1), ridge]))
        steps = back_substitute(triangles)
        gains, sizes = np.square(triangles[-1]).sum(axis=0), np.square(steps).sum(axis=0)
        return steps / self._scales, gains + dampings * sizes, dampings + gains / sizes


def clipped(points: Array, box: Box) -> Array:
    return np.asarray(np.clip(points, box.low[:, None], box.high[:, None]))


def total_costs(at: Quadratics, extra_row: Array | None) -> Array:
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
    damping: float = 0.0,
    extra_row: ExtraRow | None = None,
) -> tuple[Quadratics, Array]:
    """The lowest point that each problem reached, and what Gauss-Newton still promises to gain there.

    A problem rests once that is no more than its tolerance plus `share` of its cost, or once no step gains anything.
    The square of the residual in `extra_row` is minimised too, but is not in the costs that are returned.
    """
    moving = np.flatnonzero(np.isfinite(start.costs))
    best, decrements = Quadratics(*(field.copy() for field in start)), np.full(len(start.costs), np.inf)
    scales, dampings = np.zeros(start.points.shape), np.full(len(start.costs), damping)
    idle_steps = np.zeros(len(start.costs), int)

    def extra(at: Quadratics, problems: Array) -> Array | None:
        return extra_row(at.points, problems) if extra_row else None

    def tried(points: Array, problems: Array) -> tuple[Quadratics, Array]:
        trial = objective(clipped(points, box), problems)
        return trial, total_costs(trial, extra(trial, problems))

    for steps_left in reversed(range(most_steps + 1)):
        at = best.take(moving)
        # A column that has just shrunk keeps some of its scale, or its parameter would leap onto the plateau.
        scales[:, moving] = own_scales = np.maximum(scales.take(moving, axis=1) / 2, column_lengths(at.triangles))
        steps = Steps(at, box, own_scales, extra(at, moving))
        enough = np.broadcast_to(tolerances, decrements.shape)[moving] + share * steps.costs
        decrements[moving] = np.where(np.isfinite(steps.costs), steps.decrements, np.inf)
        moves, promised, halving = steps.damped(dampings[moving])
        is_stuck = ((dampings[moving] > 1) & (promised <= enough)) | (idle_steps[moving] >= _PATIENCE)
        going_on = np.flatnonzero((decrements[moving] > enough) & ~is_stuck & np.isfinite(promised))
        if not len(going_on) or not steps_left:
            break
        moving, costs, enough = moving[going_on], steps.costs[going_on], enough[going_on]
        promised, halving = promised[going_on], halving[going_on]
        trial, trial_costs = tried((at.points + moves).take(going_on, axis=1), moving)
        to_beat = costs * (1 + _UNSEEN_GAIN * (promised < _UNSEEN_GAIN * costs))

        # In a bent valley a step lands on the wall, from where a second step often reaches a lower part of the floor.
        if len(again := np.flatnonzero((trial_costs >= to_beat) & np.isfinite(trial_costs))):
            wall, problems = trial.take(again), moving[again]
            wall_scales = np.maximum(scales.take(problems, axis=1), column_lengths(wall.triangles))
            from_wall = Steps(wall, box, wall_scales, extra(wall, problems))
            moves = from_wall.damped(halving[again])[0]
            floor, trial_costs[again] = tried(wall.points + moves, problems)
            trial.put(again, floor)

        is_better = trial_costs < to_beat
        idle_steps[moving] = np.where(costs - trial_costs > enough, 0, idle_steps[moving] + 1)
        best.put(moving[is_better], trial.take(np.flatnonzero(is_better)))
        is_good = is_better & (to_beat - trial_costs > _GOOD_GAIN * promised)
        is_fair = is_better & (to_beat - trial_costs > _POOR_GAIN * promised)
        dampings[moving] = np.select(
            [is_good, is_fair, is_better], [dampings[moving] / 7, dampings[moving], halving], 4 * halving
        )
    return best, decrements
