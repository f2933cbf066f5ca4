"""Newton's method, the rule that stops it, and the certificate that J has no minimum."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Separation
from fitcli.core.numerics.matrix import Batch
from fitcli.core.numerics.normal_equation import upper_inverse
from fitcli.core.solvers.driver import Iterates, LocalQuadratic, Status, Stop
from fitcli.core.solvers.objective import RowObjective

_SAFE_MARGIN = 100  # such a row costs e⁻¹⁰⁰, so it can afford to lose some
_SETTLED_MARGIN = 700  # such a row no longer pulls on θ, however far its x
_CLEAR_GAIN = 0.05  # Newton's step raises a margin that runs off by about 1, or for a probit by 1 over the margin
_UNMOVED = 1e-3  # it changes the margins of the other rows by far less than this
_SUM_ROUNDING = 1e-7  # the share of the terms of z that may fail to cancel, as the direction comes from squares
_NULL_EIGENVALUE = 1e-13  # of cross-products scaled to a unit diagonal


def _margin_changes(objective: RowObjective, separation: Separation, point: Array, step: Array) -> tuple[float, float]:
    """The worst and the best change that a step makes to a margin, beyond rounding, among rows that still pull."""

    def extremes(batch: Batch) -> tuple[float, float]:
        jacobian = objective.predictor.jacobian(batch.x, point)
        margins = separation.margins(objective.predictor.evaluate(batch.x, point), batch.y)
        changes = separation.margins(jacobian.times(step), batch.y)
        lowest = np.minimum(margins, margins + changes)
        rounding = _SUM_ROUNDING * jacobian.mapped(np.abs).times(np.abs(step))
        worst = (changes + rounding).min(initial=0, where=lowest < _SAFE_MARGIN)
        return worst, changes.max(initial=0, where=lowest < _SETTLED_MARGIN)

    lows, highs = zip(*objective.rows.each(extremes), strict=True)
    return float(min(lows)), float(max(highs))


def largest_margin_change(objective: RowObjective, point: Array, step: Array) -> float:
    """The most that a step changes any row's margin, or 0 for a family that has no margins.

    Where a loss flattens out, a far or heavy row can move a long way in a step that is short in standard errors.
    """
    if objective.family.separation is None:
        return 0.0
    worst, best = _margin_changes(objective, objective.family.separation, point, step)
    return max(best, -worst)


def escape_direction(objective: RowObjective, separation: Separation, point: Array, step: Array) -> Array | None:
    """The part of Newton's step along which J falls for ever, if there is one.

    A row with a far x also gains from the step while the others barely move. But those others then determine every
    direction between them, whereas under separation their matrix has a null space, and the step lies in it.
    """
    worst, best = _margin_changes(objective, separation, point, step)
    if best < _CLEAR_GAIN or worst < -_UNMOVED:
        return None

    def unmoved_products(batch: Batch) -> tuple[Array]:
        jacobian = objective.predictor.jacobian(batch.x, point)
        is_unmoved = np.abs(separation.margins(jacobian.times(step), batch.y)) < _UNMOVED
        return (jacobian.gram(separation.margin_curvature(is_unmoved, batch.y)),)

    (products,) = objective.rows.sums(unmoved_products)
    sizes = np.sqrt(np.diagonal(products))
    is_used = sizes > 0  # a column that is zero in all those rows is in the null space as it is
    sizes = sizes[is_used]
    values, vectors = np.linalg.eigh(products[np.ix_(is_used, is_used)] / sizes / sizes[:, None])
    null_space = vectors[:, values < _NULL_EIGENVALUE * len(values)]
    direction = step.copy()
    direction[is_used] = null_space @ ((step[is_used] * sizes) @ null_space) / sizes
    worst, best = _margin_changes(objective, separation, point, direction)
    return direction if best > _CLEAR_GAIN and worst > -_SUM_ROUNDING else None


MOST_STEPS = 400  # a far row's margin grows by only 1 a step, and the largest numbers allowed need about 330

_MOST_INFLATION = 1e5  # of a variance by the other columns; past it a summed Hessian loses too many digits
_FLAT_SHARE = 1e-12  # of the largest eigenvalue, under which another can't be told from rounding
_FLAT = 1e-20  # the same where all are small; the frame keeps them near 1
_LEAST_CURVATURE = 1e-200  # keeps a step finite
_COST_ROUNDING = 1e-13  # the share by which J may seem to rise on a good step
_COST_ROUNDING_AT_WORST = 1e-9  # the same where large terms cancel, if the gradient shows the progress
_LINE_SLOPE = 0.01  # a line search ends when J's slope is this share of its slope at the start
_MOST_LINE_TRIALS = 100

# Lengths of a step, in standard errors. The last step is added to the answer, which squares what is left.
_SHORT_STEP = 3e-6
_SHORT_STEP_NEAR_A_KNOWN_MINIMUM = 3e-4
ROUNDING_STEP = 1e-3  # the most that rounding may explain, once the steps have stopped shrinking
_VANISHED_STEP = 1e-15

# The most that a step may change any row's linear predictor. A short step can still move a far row a long way.
_SMALL_CHANGE = 1e-8
_SIX_DIGITS_CHANGE = 1e-7
_ROUNDING_CHANGE = 1e-3


def _whitening(hessian: Array) -> tuple[Array, bool]:
    """W with Wᵀ H W = I, and whether H is clearly positive definite.

    If it is, W is triangular, which turns no direction into another, so a far row's tiny pull is not lost in their
    rounding. If not, each eigenvalue counts by its size, so that the step goes downhill where J is not convex.
    """
    triangular = None
    with suppress(np.linalg.LinAlgError):
        triangular = upper_inverse(np.linalg.cholesky(hessian).T)
        # Every eigenvalue lies between 1 / ‖W‖² and the trace, which mostly spares the work of finding them.
        if (triangular**2).sum() * max(_FLAT_SHARE * np.trace(hessian), _FLAT) < 1:
            return triangular, True
    values, vectors = np.linalg.eigh(hessian)
    floor = max(_FLAT_SHARE * np.abs(values).max(initial=0), _FLAT)
    if triangular is not None and (values > floor).all():
        return triangular, True
    return vectors / np.sqrt(np.maximum(np.abs(values), floor)), False


def local_quadratic(
    objective: RowObjective, point: Array, frame: Array, *, by_row: bool = False, separation: Separation | None = None
) -> LocalQuadratic:
    """J's quadratic approximation at a point, along the columns of `frame`. Its cost is infinite if J overflows."""
    found = objective.derivatives(point, frame, by_row=by_row, separation=separation)
    if not (np.isfinite(found.cost) and np.isfinite(found.hessian).all()):
        return LocalQuadratic(
            cost=np.inf,
            step=np.zeros(len(point)),
            decrement=np.inf,
            is_positive_definite=False,
            cov_factor=frame,
            all_margins_positive=False,
            by_row=by_row,
        )
    diagonal = np.diagonal(found.hessian)  # empty if no term can be estimated
    if objective.loss.is_convex and (diagonal < _FLAT_SHARE * diagonal.max(initial=0)).any():
        # The curvature collapses along one direction when a far row stops pulling, and the frame must follow it.
        scale = 1 / np.sqrt(np.maximum(diagonal, _LEAST_CURVATURE))
        frame = frame * scale
        found = found._replace(gradient=found.gradient * scale, hessian=found.hessian * scale * scale[:, None])
    whitening, is_positive_definite = _whitening(found.hessian)
    slope, cov_factor = found.gradient @ whitening, frame @ whitening
    if found.diagonal is not None and ((cov_factor**2).sum(axis=1) * found.diagonal).max() > _MOST_INFLATION:
        return local_quadratic(objective, point, frame, by_row=True, separation=separation)
    return LocalQuadratic(
        cost=found.cost,
        step=-cov_factor @ slope,
        decrement=float(slope @ slope),
        is_positive_definite=is_positive_definite,
        cov_factor=cov_factor,
        all_margins_positive=found.all_margins_positive,
        by_row=by_row,
    )


def line_search(objective: RowObjective, point: Array, local: LocalQuadratic) -> float:
    """The share of a step that was too long at which J is about least, by bisection on its slope."""
    step, short, long, shrink = local.step, 0.0, 1.0, 0.5
    best_share, best_cost = 0.0, local.cost
    for _ in range(_MOST_LINE_TRIALS):
        if not short:  # the step may be too long by any factor, so look ever further down
            share, shrink = long * shrink, max(shrink**2, 1e-16)
        else:
            share = np.sqrt(short * long) if long > 4 * short else (short + long) / 2
        if not short < share < long:
            break
        cost, gradient = objective.cost_and_gradient(point + share * step)
        slope, has_fallen = gradient @ step, cost <= best_cost * (1 + _COST_ROUNDING)
        if has_fallen:
            best_share, best_cost = share, cost
            if abs(slope) <= _LINE_SLOPE * local.decrement:
                break
        short, long = (share, long) if has_fallen and slope < 0 else (short, share)
    return best_share


def _is_progress(before: LocalQuadratic, after: LocalQuadratic) -> bool:
    is_nearer = after.decrement < before.decrement / 2
    return after.cost <= before.cost * (1 + (_COST_ROUNDING_AT_WORST if is_nearer else _COST_ROUNDING))


def newton_steps(
    objective: RowObjective, start: Array, frame: Array, separation: Separation | None = None
) -> Iterator[Iterates]:
    """The columns of `frame` span the steps. It is renewed at each one, to keep the Hessian near the identity."""
    point, local = start, local_quadratic(objective, start, frame, separation=separation)
    for number in count():
        yield Iterates(np.array([number]), point[None], np.array([local.cost]), local)
        if local.is_positive_definite or local.by_row:
            frame = local.cov_factor
        step = local.step
        tried = local_quadratic(objective, point + step, frame, by_row=local.by_row, separation=separation)
        if not _is_progress(local, tried):
            step = line_search(objective, point, local) * step
            tried = local_quadratic(objective, point + step, frame, by_row=local.by_row, separation=separation)
        point, local = point + step, tried


class NewtonRule:
    """Newton's method has converged when its step is short, both in standard errors and for every row.

    Where J has no minimum the step is short in standard errors too, but goes on moving some rows.
    """

    def __init__(
        self, objective: RowObjective, *, dispersion: float = 1.0, has_minimum: bool = False, has_holds: bool = False
    ) -> None:
        """`dispersion` is the variance of a row's gradient over the loss's curvature: 1 for a likelihood."""
        self._objective, self._dispersion, self._has_minimum = objective, dispersion, has_minimum
        self._has_holds = has_holds  # θ can't then be scaled up, so rows all on their own side prove nothing
        may_separate = not has_minimum and objective.ridge is None
        self.separation = objective.family.separation if may_separate else None
        self.escape: Array | None = None  # under partial separation, a direction along which J falls for ever
        self._previous_length = np.inf
        self._previous_point: Array | None = None

    def _length(self, local: LocalQuadratic) -> float:
        return float(np.sqrt(local.decrement * self._objective.rows.size / self._dispersion))

    def stop(self, steps: Iterates, thetas: Array) -> Stop | None:
        assert steps.quadratic is not None
        status = self._status(steps.points[0], steps.quadratic)
        return Stop(0, status) if status else None

    def _status(self, point: Array, local: LocalQuadratic) -> Status | None:
        """How the method ends at this point, or None if it should go on."""
        if self.separation and local.all_margins_positive and not self._has_holds:
            return "separated"
        length, curves_upward = self._length(local), local.is_positive_definite
        is_shrinking = length < self._previous_length / np.sqrt(2)
        is_stuck = np.array_equal(point, self._previous_point) if self._previous_point is not None else False
        self._previous_length, self._previous_point = length, point
        if self._has_minimum and curves_upward and length < _SHORT_STEP_NEAR_A_KNOWN_MINIMUM:
            return "converged"
        if length > (_SHORT_STEP if is_shrinking else ROUNDING_STEP):
            return "stalled" if is_stuck else None
        change = largest_margin_change(self._objective, point, local.step)
        if curves_upward and change < (_SMALL_CHANGE if is_shrinking else _ROUNDING_CHANGE):
            return "converged"
        if self.separation and length <= _SHORT_STEP:
            self.escape = escape_direction(self._objective, self.separation, point, local.step)
            if self.escape is not None:
                return "separated"
        is_on_plateau = length < _VANISHED_STEP and not self._objective.loss.is_convex
        return "stalled" if is_stuck or is_on_plateau else None

    def verdict(self, steps: Iterates, thetas: Array) -> Status:
        local = steps.quadratic
        assert local is not None
        is_short = self._length(local) < (ROUNDING_STEP if self._objective.family.separation else _SHORT_STEP)
        change = largest_margin_change(self._objective, steps.points[0], local.step) if is_short else np.inf
        return "converged" if change < _SIX_DIGITS_CHANGE and local.is_positive_definite else "iteration_limit"
