"""Newton's method, and how it tells a minimum from classes that a plane separates."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch
from fitcli.core.solvers.driver import Curvature, Status, Steps
from fitcli.core.solvers.objective import Derivatives, RowObjective

MOST_STEPS = 200
_MOST_INFLATION = 1e5  # of a variance by the other columns; past it a summed Hessian loses too many digits
_MOST_SHRINKS = 60
_MOST_SUSPICIONS = 15
_SETTLED_MARGIN = 100  # such a row costs e⁻¹⁰⁰


def _curvature(found: Derivatives, frame: Array) -> Curvature:
    """Taking each eigenvalue's size makes the step go downhill where J is not convex."""
    values, vectors = np.linalg.eigh(found.hessian)
    floor = max(1e-12 * np.abs(values).max(initial=0), 1e-20)
    whitening = vectors / np.sqrt(np.maximum(np.abs(values), floor))
    slope, root = found.gradient @ whitening, frame @ whitening
    return Curvature(-root @ slope, float(slope @ slope), bool((values > floor).all()), root, found.misclassified)


def curvature_at(
    objective: RowObjective, point: Array, frame: Array, by_row: bool = False
) -> tuple[float, Curvature, bool]:
    """J, Newton's view of it, and whether the rows had to be moved into the frame one by one."""
    found = objective.derivatives(point, frame, by_row)
    if not (np.isfinite(found.cost) and np.isfinite(found.hessian).all()):
        return np.inf, Curvature(np.zeros(len(point)), np.inf, False, frame, found.misclassified), by_row
    curvature = _curvature(found, frame)
    if found.diagonal is not None and ((curvature.root**2).sum(axis=1) * found.diagonal).max() > _MOST_INFLATION:
        return curvature_at(objective, point, frame, by_row=True)
    return found.cost, curvature, by_row


def newton_steps(objective: RowObjective, start: Array, frame: Array) -> Iterator[Steps]:
    """The columns of `frame` span the steps. It is renewed at each one, to keep the Hessian near the identity."""
    point = start
    cost, curvature, by_row = curvature_at(objective, point, frame)
    for number in count():
        yield Steps(np.array([number]), point[None], np.array([cost]), curvature)
        frame = curvature.root if curvature.is_positive_definite or by_row else frame
        for shrinks in range(_MOST_SHRINKS):
            trial = point + curvature.step / 2.0 ** (shrinks * (1 + shrinks / 8))
            tried = curvature_at(objective, trial, frame, by_row)
            if tried[0] <= cost * (1 + 1e-13):
                point, (cost, curvature, by_row) = trial, tried
                break


class NewtonRule:
    """With separated classes the promised fall in J dies away while the steps stay large.

    The step is then itself the proof: along it no row's fit gets worse and some get better. A strong but
    finite effect always has a row that gets worse.
    """

    def __init__(self, objective: RowObjective, has_minimum: bool = False) -> None:
        self._objective = objective
        self._may_separate = not (has_minimum or objective.l2)
        self._has_minimum = has_minimum
        self._previous, self._suspicions = np.inf, 0

    def stop(self, steps: Steps, thetas: Array) -> tuple[int, Status] | None:
        curvature = steps.curvature
        assert curvature is not None
        if self._may_separate and not curvature.misclassified:
            return 0, "separated"
        promised = curvature.decrement * self._objective.rows.size  # the step's length², in standard errors
        previous, self._previous = self._previous, promised
        if self._has_minimum and curvature.is_positive_definite and promised < 1e-7:
            return 0, "converged"
        if promised > 1e-11:
            return None
        worst, best, harms = self._margin_changes(steps.points[0], curvature.step)
        # A wild outlier gains at a cost to the other rows that is tiny but real, and it stops gaining sooner.
        self._suspicions = self._suspicions + 1 if self._may_separate and best > 0.1 and worst > -1e-7 else 0
        if self._suspicions > (_MOST_SUSPICIONS if harms else 0):
            return 0, "separated"
        if curvature.is_positive_definite and max(best, -worst) < (1e-8 if promised < previous / 2 else 1e-3):
            return 0, "converged"
        return (0, "stalled") if promised < 1e-30 else None

    def verdict(self, steps: Steps, thetas: Array) -> Status:
        curvature = steps.curvature
        assert curvature is not None
        worst, best, _ = self._margin_changes(steps.points[0], curvature.step)
        return "converged" if curvature.is_positive_definite and max(best, -worst) < 1e-7 else "iteration_limit"

    def _margin_changes(self, point: Array, step: Array) -> tuple[float, float, bool]:
        """Among rows that still pull on θ: the worst and the best change that a step makes to a margin, and
        whether any loses more than rounding explains."""

        def extremes(batch: Batch) -> tuple[float, float, bool]:
            margins, changes = batch.x.times(np.array([point, step])) * (2 * batch.y - 1)
            rounding = 1e-7 * batch.x.mapped(np.abs).times(np.abs(step)) + 1e-14
            pulling = np.minimum(margins, margins + changes) < _SETTLED_MARGIN
            changes = changes * pulling
            return changes.min(initial=0), changes.max(initial=0), bool((changes < -rounding).any())

        lows, highs, harms = zip(*self._objective.rows.each(extremes), strict=True)
        return min(lows), max(highs), any(harms)
