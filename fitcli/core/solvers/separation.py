"""The proof that J has no minimum: a direction that raises some rows' margins, and leaves the rest exactly alone."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Separation
from fitcli.core.numerics.matrix import Batch
from fitcli.core.solvers.objective import RowObjective

_SAFE_MARGIN = 100  # such a row costs e⁻¹⁰⁰, so it can afford to lose some
_SETTLED_MARGIN = 700  # such a row no longer pulls on θ, however far its x
_CLEAR_GAIN = 0.1  # Newton's step raises a margin that runs off by about 1
_UNMOVED = 1e-3  # it changes the margins of the other rows by far less than this
_SUM_ROUNDING = 1e-7  # the share of a score's terms that may fail to cancel, as the direction comes from squares
_NULL_EIGENVALUE = 1e-13  # of cross-products scaled to a unit diagonal


def margin_changes(objective: RowObjective, separation: Separation, point: Array, step: Array) -> tuple[float, float]:
    """The worst and the best change that a step makes to a margin, beyond rounding, among rows that still pull."""

    def extremes(batch: Batch) -> tuple[float, float]:
        jacobian = objective.predictor.jacobian(batch.x, point)
        margins = separation.margins(objective.predictor.scores(batch.x, point), batch.y)
        changes = separation.margins(jacobian.times(step), batch.y)
        lowest = np.minimum(margins, margins + changes)
        rounding = _SUM_ROUNDING * jacobian.mapped(np.abs).times(np.abs(step))
        worst = (changes + rounding).min(initial=0, where=lowest < _SAFE_MARGIN)
        return worst, changes.max(initial=0, where=lowest < _SETTLED_MARGIN)

    lows, highs = zip(*objective.rows.each(extremes), strict=True)
    return float(min(lows)), float(max(highs))


def escape_direction(objective: RowObjective, separation: Separation, point: Array, step: Array) -> Array | None:
    """The part of Newton's step along which J falls for ever, if there is one.

    A row with a far x also gains from the step while the others barely move. But those others then determine every
    direction between them, whereas under separation their matrix has a null space, and the step lies in it.
    """
    worst, best = margin_changes(objective, separation, point, step)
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
    worst, best = margin_changes(objective, separation, point, direction)
    return direction if best > _CLEAR_GAIN and worst > -_SUM_ROUNDING else None
