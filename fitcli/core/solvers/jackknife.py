"""Many small folds at once, as in leave-one-out.

Leaving out a few rows hardly changes the Hessian. So every fold starts from the fit to all the rows, and takes Newton's
steps with that fit's Hessian and its own gradient (the chord method). Each step cuts the error by about the leverage
of the rows left out, and one numpy call serves many folds.
"""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Loss
from fitcli.core.families.linear import NORMAL_MAD
from fitcli.core.numerics.matrix import SLAB
from fitcli.core.solvers.newton import view_at
from fitcli.core.solvers.objective import RowObjective
from fitcli.progress import Progress

_MOST_LEVERAGE = 0.5  # of a fold's rows together; under 1, the other rows still determine every parameter
_MOST_STEPS = 50
_SHORT_STEP = 1e-9  # in standard errors


class Jackknife:
    """The rows of `objective` are one batch, whose role "cell" has their folds. `point` is its minimum.

    With `rescales`, each fold finds its own robust SD for the loss.
    """

    def __init__(self, objective: RowObjective, point: Array, frame: Array, *, rescales: bool) -> None:
        self._objective, self._rescales = objective, rescales
        self._batch = batch = objective.rows.fetch(objective.rows.numbers[0])
        self._folds = batch.roles["cell"]
        curvature = view_at(objective, point, frame).curvature
        factor = curvature.cov_factor / np.sqrt(objective.weight)  # along its columns, the Hessian of m J is I
        self._z, self._x = objective.predictor.evaluate(batch.x, point), batch.x.times(factor.T)
        self._theta, self._theta_moves = objective.basis.to_raw(point), objective.basis.to_raw(factor.T)
        leverages = objective.loss.weighted_hessian(self._z, batch) * (self._x**2).sum(axis=0)
        self._is_small = (np.bincount(self._folds, leverages) < _MOST_LEVERAGE) & curvature.is_positive_definite
        gradients = objective.loss.weighted_gradient(self._z, batch) * self._x
        self._standard_error = np.sqrt((gradients**2).sum(axis=1).mean())

    def held_out_losses(self, scoring: Loss, progress: Progress) -> Array:
        """Each fold's total loss under the fit to the others. NaN for a fold that must be fitted by itself."""
        losses, folds = np.full(len(self._is_small), np.nan), np.flatnonzero(self._is_small)
        count = max(SLAB // len(self._z), 1)
        for start in range(0, len(folds), count):
            progress("cross-validating", start, len(losses))
            some = folds[start : start + count]
            is_held_out = self._folds == some[:, None]
            z, is_converged = self._fits(is_held_out)
            totals = scoring.weighted_value(z, self._batch).sum(axis=1, where=is_held_out)
            losses[some[is_converged]] = totals[is_converged]
        return losses

    def _fits(self, is_held_out: Array) -> tuple[Array, Array]:
        """The linear predictor of every row under each fold's fit, and which fits converged."""
        loss, ridge = self._objective.loss, self._objective.ridge
        moves = np.zeros((len(is_held_out), len(self._x)))
        for _ in range(_MOST_STEPS):
            z = self._z + moves @ self._x
            if self._rescales:
                loss = loss.at_scale(self._robust_sds(z, is_held_out))  # type: ignore[arg-type]
            gradients = np.where(is_held_out, 0, loss.weighted_gradient(z, self._batch)) @ self._x.T
            if ridge is not None:
                gradients += (ridge * (self._theta + moves @ self._theta_moves)) @ self._theta_moves.T
            is_converged = np.abs(gradients).max(axis=1) <= _SHORT_STEP * self._standard_error
            if is_converged.all():
                break
            moves -= gradients
        return z, is_converged

    def _robust_sds(self, z: Array, is_held_out: Array) -> Array:
        """(folds, 1): the median size of each fold's training residuals, over that of a standard normal."""
        sizes = np.sort(np.where(is_held_out, np.inf, np.abs(self._batch.root_weighted(z - self._batch.y))))
        counts = np.count_nonzero(~is_held_out, axis=1, keepdims=True)
        low, high = (np.take_along_axis(sizes, middle, axis=1) for middle in ((counts - 1) // 2, counts // 2))
        return np.asarray((low + high) / 2 / NORMAL_MAD)
