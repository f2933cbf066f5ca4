"""A y above zero whose SD is in proportion to its mean, with h = exp z."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Fitted, LogLink, Loss
from fitcli.core.inference.distributions import log_gamma_less_stirling
from fitcli.core.numerics.matrix import Batch, Rows


class GammaDeviance(Loss):
    """Half the deviance: y/h − 1 − log(y/h)."""

    name = "deviance"
    shape = "one bowl"
    errors = "pearson"
    greatest_curvature = None
    is_canonical = False

    def value(self, z: Array, y: Array) -> Array:
        log_ratio = np.log(y) - z
        return np.asarray(np.expm1(log_ratio) - log_ratio)

    def gradient(self, z: Array, y: Array) -> Array:
        return np.asarray(-np.expm1(np.log(y) - z))

    def hessian(self, z: Array, y: Array) -> Array:
        return np.asarray(y * np.exp(-z))

    def information(self, z: Array, y: Array) -> Array:
        return np.ones_like(z)


class Gamma(LogLink):
    name = "gamma"
    losses = (GammaDeviance,)
    target_kind = "positive"
    ratio = "mean_ratio"
    mean_range = "an amount above 0"

    def null_intercept(self, rows: Rows) -> float:
        """The log of the mean of y / exp(offset)."""

        def sums(batch: Batch) -> tuple[Array, Array]:
            y = batch.y if batch.x.offset is None else batch.y * np.exp(-batch.x.offset)
            return batch.total(y), batch.total(np.ones(len(y)))

        total, weight = rows.sums(sums)
        return float(np.log(total / weight))

    def saturated_loss(self, y: Array, loss: Loss) -> Array:
        """With shape k, −log f(y) = k loss + log y + log Γ(k) − k log k + k. This is the part that is free of k."""
        return np.asarray(np.log(y))

    def aic(self, fitted: Fitted, total_loss: float, saturated_loss: float) -> float:
        """As in R, 1/k is taken to be the mean deviance, and counts as a parameter."""
        weight = fitted.counts.weight
        shape = np.divide(weight, 2 * total_loss)
        of_shape = np.log(2 * np.pi / shape) / 2 + log_gamma_less_stirling(shape)
        return float(2 * (weight / 2 + saturated_loss + weight * of_shape + fitted.rank + 1))
