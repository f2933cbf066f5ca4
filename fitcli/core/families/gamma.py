"""A y above zero whose SD is in proportion to its mean, with h = exp z."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family, Fitted, Loss, Measures
from fitcli.core.numerics.matrix import Batch, Rows

SERIES_FROM = 100  # where a few terms of the asymptotic series for log Γ and ψ reach the last digit


def log_gamma_less_stirling(x: Array) -> Array:
    """log Γ(x) − (x − 1/2) log x + x − log √(2π), which for a large x would cancel."""
    from scipy.special import gammaln

    series = (1 / 12 - (1 / 360 - 1 / (1260 * x**2)) / x**2) / x
    return np.asarray(np.where(x < SERIES_FROM, gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2, series))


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


class Gamma(Family):
    name = "gamma"
    losses = (GammaDeviance,)
    target_kind = "positive"
    options = ("offset", "l1")
    headline_measure = "deviance"
    mean_function = "exp"
    ratio = "mean_ratio"
    mean_range = "an amount above 0"

    def mean(self, z: Array) -> Array:
        return np.asarray(np.exp(z))

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(mean))

    def starting_intercept(self, rows: Rows) -> float:
        """The fit of the intercept alone: the log of the mean of y / exp(offset)."""

        def sums(batch: Batch) -> tuple[Array, Array]:
            y = batch.y if batch.x.offset is None else batch.y * np.exp(-batch.x.offset)
            return batch.total(y), batch.total(np.ones(len(y)))

        total, weight = rows.sums(sums)
        return float(np.log(total / weight)) if 0 < total < np.inf else 0.0

    def measures(self, fitted: Fitted) -> Measures:
        """As those of R's `glm`, whose AIC takes the mean deviance as the dispersion and counts it as a parameter."""
        loss, weight = GammaDeviance(), float(fitted.counts.weight)
        intercept = self.starting_intercept(fitted.rows) if fitted.has_intercept else 0.0

        def sums(batch: Batch) -> tuple[Array, ...]:
            y, z = batch.y, fitted.linear_predictor(batch)
            null_z = np.asarray(intercept + (0.0 if batch.x.offset is None else batch.x.offset))
            per_row = loss.value(z, y), loss.value(null_z, y), loss.gradient(z, y) ** 2, np.log(y), (y - np.exp(z)) ** 2
            return tuple(map(batch.total, per_row))

        cost, null_cost, pearson, log_y, squares = fitted.rows.sums(lambda batch: batch.sums(sums, 8))
        # With shape k, −log f(y) = k loss + log y + log Γ(k) − k log k + k.
        shape = weight / (2 * cost)
        of_shape = np.log(2 * np.pi / shape) / 2 + log_gamma_less_stirling(shape)
        return {
            "deviance": float(2 * cost),
            "null_deviance": float(2 * null_cost),
            "aic": float(2 * (weight / 2 + log_y + weight * of_shape + fitted.rank + 1)),
            "dispersion": fitted.counts.per_degree_of_freedom(float(pearson), fitted.rank),
            "rmse": float(np.sqrt(squares / weight)),
        }
