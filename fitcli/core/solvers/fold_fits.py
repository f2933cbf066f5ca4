"""Cross-validation of a smooth loss with one Hessian for all the folds.

Leaving out a fold hardly changes the Hessian, but for its size, if the fold is small or the table is tall. So every
fold starts from the fit to all the rows, and takes Newton's steps with that fit's Hessian and its own gradient (the
chord method). One pass over the rows then serves many folds, and a few passes suffice.
"""

import numpy as np

from fitcli.arrays import Array, over_rows
from fitcli.core.families.family import Loss
from fitcli.core.families.linear import NORMAL_MAD
from fitcli.core.numerics.matrix import Batch
from fitcli.core.penalty import Strengths
from fitcli.core.solvers.active_set import quadratic_lasso
from fitcli.core.solvers.objective import RowObjective

_MOST_STEPS = 20
_SHORT_STEP = 0.1  # in standard errors
_SMALL_ERROR = 1e-8  # of a held-out loss, as a share of it


class FoldFits:
    """`point` is the minimum on all the rows, whose role "cell" is their fold. Fits move along the columns of `frame`.

    Under a lasso, column j must move θj by 1, and no other θ that has a penalty. With `rescales`, each fold finds
    its own robust SD for the loss, and the rows must be one batch.
    """

    def __init__(self, objective: RowObjective, point: Array, frame: Array, *, rescales: bool) -> None:
        self._objective, self._point, self._frame, self._rescales = objective, point, frame, rescales
        self._theta, self._theta_moves = objective.basis.to_raw(point), objective.basis.to_raw(frame.T)
        found = objective._replace(ridge=None).derivatives(point, frame)
        self._mean_gradient, self._mean_hessian = found.gradient, found.hessian
        # About the variance of a row of weight 1, which turns the length of a step into standard errors.
        self._variance = 2 * found.cost if objective.family.is_in_units_of_y else 1.0
        self._variance *= objective.weight / objective.rows.size

    def held_out_losses(self, folds: Array, weights: Array, strengths: Strengths, scoring: Loss) -> Array:
        """Each fold's total loss under the fit to the others, or NaN where that did not converge.

        `weights` and `strengths` are those of each fold's training rows.
        """
        lasso, ridge = (
            None if part is None else np.broadcast_to(part, (len(folds), len(self._theta))) for part in strengths
        )
        hessians = weights[:, None, None] * self._mean_hessian
        if ridge is not None:
            hessians += (self._theta_moves * ridge[:, None, :]) @ self._theta_moves.T
        try:
            inverses = np.linalg.inv(hessians)
        except np.linalg.LinAlgError:
            return np.full(len(folds), np.nan)

        def steps_from(moves: Array, gradients: Array) -> Array:
            thetas = self._theta + moves @ self._theta_moves
            if ridge is not None:
                gradients = gradients + (ridge * thetas) @ self._theta_moves.T
            if lasso is None:
                return np.asarray(-np.vecdot(inverses, gradients[:, None, :]))
            return np.array(list(map(_lasso_step, hessians, gradients, lasso, thetas)))

        # A penalty weighs more on fewer rows. The mean gradient allows for that, with no pass over the rows.
        moves = steps_from(np.zeros(hessians.shape[:2]), weights[:, None] * self._mean_gradient)
        losses, lengths = np.full(len(folds), np.nan), np.zeros(len(folds))
        for _ in range(_MOST_STEPS):
            gradients, held_losses, held_gradients = self._sums(folds, moves, scoring)
            steps = steps_from(moves, gradients)
            # Each step is shorter than the last by about the same factor, which says how long the next would be.
            # By Cauchy-Schwarz, that times the length of the held-out gradient bounds the change in its loss.
            lengths, previous = _lengths(steps, hessians), lengths
            error = lengths * np.fmin(lengths / previous, 1) * _lengths(held_gradients, inverses)
            is_converged = (error <= _SMALL_ERROR * held_losses) & (lengths <= _SHORT_STEP * np.sqrt(self._variance))
            losses[is_converged] = (held_losses + np.vecdot(held_gradients, steps))[is_converged]
            moves += steps
            if not np.isnan(losses).any():
                break
        return losses

    def _sums(self, folds: Array, moves: Array, scoring: Loss) -> tuple[Array, ...]:
        """For each fold: the gradient of its training rows, and the loss and gradient of its own."""
        objective, points = self._objective, self._point + moves @ self._frame.T

        def sums(batch: Batch) -> tuple[Array, ...]:
            z, x = objective.predictor.evaluate(batch.x, points), batch.x.times(self._frame.T)
            is_held_out = batch.roles["cell"] == folds[:, None]
            held = is_held_out.astype(float)
            own_z = np.einsum("fr,fr->r", z, held)  # 0 for the rows of other folds, which count for nothing
            loss = objective.loss
            if self._rescales:
                loss = loss.at_scale(_robust_sds(batch, z, is_held_out))  # type: ignore[arg-type]
            return (
                over_rows(loss.weighted_gradient(z, batch) * (1 - held), x.T),
                over_rows(held, scoring.weighted_value(own_z, batch)),
                over_rows(held, (x * scoring.weighted_gradient(own_z, batch)).T),
            )

        return objective.rows.sums(sums if self._rescales else lambda batch: batch.sums(sums, 4 * len(folds)))


def _lasso_step(hessian: Array, gradient: Array, l1: Array, theta: Array) -> Array:
    """To the minimum of the quadratic model plus the lasso."""
    start = np.where(l1 > 0, theta, 0)  # a θ without a penalty may be measured from anywhere
    found = quadratic_lasso(hessian, hessian @ start - gradient, l1, start)
    return np.asarray(found.theta.hi - start if found.is_converged else np.nan * start)


def _lengths(vectors: Array, matrices: Array) -> Array:
    """√(vᵀ M v) for each pair."""
    return np.asarray(np.sqrt(np.vecdot(vectors, np.vecdot(matrices, vectors[:, None, :]))))


def _robust_sds(batch: Batch, z: Array, is_held_out: Array) -> Array:
    """(folds, 1): the median size of each fold's training residuals, over that of a standard normal."""
    sizes = np.sort(np.where(is_held_out, np.inf, np.abs(batch.sqrt_weighted(z - batch.y))))
    counts = np.count_nonzero(~is_held_out, axis=1, keepdims=True)
    low, high = (np.take_along_axis(sizes, middle, axis=1) for middle in ((counts - 1) // 2, counts // 2))
    return np.asarray((low + high) / 2 / NORMAL_MAD)
