"""Proximal Newton: a smooth loss plus the lasso, as a series of lasso problems on its quadratic model."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.lasso import LassoFit, solve_lasso
from fitcli.core.solvers.newton import MOST_STEPS, ROUNDING_STEP, margin_changes
from fitcli.core.solvers.objective import Derivatives, RowObjective

_MOST_HALVINGS = 80
_COST_ROUNDING = 1e-12  # the share by which J may seem to rise on a good step
_SHORT_STEP = 1e-6  # in standard errors; the step is then taken, which squares what is left
_SMALL_MOVE = 1e-3  # a flat J gives a short step that still moves far, so this bounds it as a share of the point
_SMALL_CHANGE = 1e-5  # of any row's margin
_MOST_IDLE_STEPS = 10  # in a row that have to be cut and then gain nothing; rounding rules the model by then
_SIX_DIGITS = 1e-6
_SLOPE_ROUNDING = 1e-14  # of the terms of a slope


class SparseMinimum(NamedTuple):
    point: Array  # in the coordinates given, with exact zeros
    iterations: int
    is_converged: bool
    is_unique: bool


def _model_minimum(found: Derivatives, strengths: Array, point: Array) -> LassoFit:
    """Of the quadratic model at a point, plus the lasso.

    The lasso's solver is given H θ − g, in whose rounding a light row's pull can drown beside a heavy one's.
    So its answer is corrected, and then checked, by slopes that come from g itself.
    """
    hessian = found.hessian
    model = solve_lasso(hessian, hessian @ point - found.gradient, strengths, point)
    theta, signs = model.theta.copy(), np.sign(model.theta)
    is_free = (signs != 0) | (strengths == 0)
    misses = found.gradient + hessian @ (theta - point) + strengths * signs
    try:
        theta[is_free] -= np.linalg.solve(hessian[np.ix_(is_free, is_free)], misses[is_free])
    except np.linalg.LinAlgError:  # the free terms repeat each other, and the solver has dealt with that
        return model
    if ((np.sign(theta) != signs) & (strengths > 0)).any():
        is_rounding = np.abs(theta - model.theta).max() <= _SIX_DIGITS * np.abs(theta).max()
        return model._replace(is_converged=model.is_converged and bool(is_rounding))
    slopes = found.gradient + hessian @ (theta - point)
    rounding = _SLOPE_ROUNDING * (np.abs(found.gradient) + np.abs(hessian) @ np.abs(theta - point))
    is_held = np.abs(slopes) <= strengths * (1 + _SIX_DIGITS) + rounding
    return model._replace(theta=theta, is_converged=model.is_converged and bool((is_free | is_held).all()))


def proximal_newton(
    objective: RowObjective, coordinates: Coordinates, lasso: Array, start: Array, dispersion: float
) -> SparseMinimum:
    """`lasso` is λj/m on each raw θ. Each of the `coordinates` must be a multiple of its θ, but for the intercept."""
    frame, strengths = coordinates.to_working(np.eye(len(start))).T, lasso / coordinates.scale

    def cost_at(point: Array) -> float:
        return objective.cost(DoubleDouble(frame @ point)) + float(np.abs(point) @ strengths)

    def moves_some_row(point: Array, step: Array) -> bool:
        """A far or heavy row that is being left behind keeps the steps short, though the minimum is not near."""
        if objective.family.separation is None:
            return False
        worst, best = margin_changes(objective, objective.family.separation, frame @ point, frame @ step)
        return max(best, -worst) > _SMALL_CHANGE

    point, previous_length, idle_steps = start, np.inf, 0
    for iteration in range(1, MOST_STEPS + 1):
        found = objective.derivatives(frame @ point, frame)
        if not np.isfinite(found.hessian).all():
            break
        model = _model_minimum(found, strengths, point)
        step = model.theta - point
        length = np.sqrt(abs(step @ found.hessian @ step) * objective.rows.size / dispersion)
        is_short = length < (_SHORT_STEP if length < previous_length / 2 else ROUNDING_STEP)
        is_small = np.abs(step).max() <= _SMALL_MOVE * max(np.abs(point).max(), np.sqrt(dispersion))
        if is_short and is_small and not moves_some_row(point, step):
            return SparseMinimum(model.theta, iteration, model.is_converged, model.is_unique)
        previous_length, cost = length, found.cost + float(np.abs(point) @ strengths)
        for _ in range(_MOST_HALVINGS):
            if (reached := cost_at(point + step)) <= cost * (1 + _COST_ROUNDING):
                break
            step = step / 2
        is_cut = not np.array_equal(step, model.theta - point)
        idle_steps = idle_steps + 1 if is_cut and not reached < cost * (1 - _COST_ROUNDING) else 0
        if idle_steps == _MOST_IDLE_STEPS:
            break
        point = point + step
    return SparseMinimum(point, iteration, is_converged=False, is_unique=True)
