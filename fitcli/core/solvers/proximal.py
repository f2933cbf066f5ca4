"""Proximal Newton: a smooth loss plus the lasso, as a series of lasso problems on its quadratic model."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.lasso import solve_lasso
from fitcli.core.solvers.objective import RowObjective

_MOST_STEPS = 400
_MOST_HALVINGS = 80
_COST_ROUNDING = 1e-12  # the share by which J may seem to rise on a good step
_SHORT_STEP = 1e-6  # in standard errors; the step is then taken, which squares what is left
_ROUNDING_STEP = 1e-3  # the most that rounding may explain, once the steps have stopped shrinking
_SMALL_MOVE = 1e-3  # a flat J gives a short step that still moves far, so this bounds it as a share of the point


class SparseMinimum(NamedTuple):
    point: Array  # in the coordinates given, with exact zeros
    iterations: int
    is_converged: bool
    is_unique: bool


def proximal_newton(
    objective: RowObjective, coordinates: Coordinates, lasso: Array, start: Array, dispersion: float
) -> SparseMinimum:
    """`lasso` is λj/m on each raw θ. Each of the `coordinates` must be a multiple of its θ, but for the intercept."""
    frame, strengths = coordinates.to_working(np.eye(len(start))).T, lasso / coordinates.scale

    def cost_at(point: Array) -> float:
        return objective.cost(DoubleDouble(frame @ point)) + float(np.abs(point) @ strengths)

    point, previous_length = start, np.inf
    for iteration in range(1, _MOST_STEPS + 1):
        found = objective.derivatives(frame @ point, frame)
        if not np.isfinite(found.hessian).all():
            break
        model = solve_lasso(found.hessian, found.hessian @ point - found.gradient, strengths, point)
        step = model.theta - point
        length = np.sqrt(abs(step @ found.hessian @ step) * objective.rows.size / dispersion)
        is_short = length < (_SHORT_STEP if length < previous_length / 2 else _ROUNDING_STEP)
        if is_short and np.abs(step).max() <= _SMALL_MOVE * max(np.abs(point).max(), np.sqrt(dispersion)):
            return SparseMinimum(model.theta, iteration, model.is_converged, model.is_unique)
        previous_length, cost = length, found.cost + float(np.abs(point) @ strengths)
        for _ in range(_MOST_HALVINGS):
            if cost_at(point + step) <= cost * (1 + _COST_ROUNDING):
                break
            step = step / 2
        point = point + step
    return SparseMinimum(point, iteration, is_converged=False, is_unique=True)
