"""Curves under other losses than least squares: Huber's, and the likelihood of a family whose mean the curve is.

Each is minimised by iteratively reweighted least squares, on the curve's own scale, where its linear parameters stay
linear. The rest of the package works on the scale of the family's link, and sees the linear predictor link(curve).
"""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family, Loss
from fitcli.core.numerics.matrix import Batch, Matrix
from fitcli.core.predictors import Jacobian, Predictor
from fitcli.fitting.curves.curve import Curve
from fitcli.formula.expression import Expression

_LARGEST_LINK = 750  # every mean has reached its limit here, to the last digit, and every loss is still finite
_OVERSHOOT = 1e-5  # a fit that presses against an end of the mean's range may pass it by this much
_TOWARD_THE_MEAN = 0.1  # the first weights take each y this far toward the mean of all, which keeps it off the ends
# Shares of the least gap between a y and an end of the range. The last is the fit's, and the others lead up to it.
MARGINS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9)
_LEAST_MARGIN = 1e-14  # as a share of the end, so that 1 - margin is not 1


def _ends(family: Family) -> tuple[float, float]:
    low, high = family.mean(np.array([-np.inf, np.inf])).tolist()
    return low, high


def _link_slope(loss: Loss, z: Array, mean: Array) -> Array:
    """dz/dμ. For a variance V(μ), the gradient in z is (μ - y) μ′/V, and the information is μ′²/V."""
    return np.asarray(loss.gradient(z, np.zeros(1)) / mean / loss.information(z, mean))


class LinkedPredictor(NamedTuple):
    """z = link(μ), for a predictor of the mean μ. It is NaN where μ is outside the family's range."""

    of_mean: Predictor
    family: Family

    def evaluate(self, x: Matrix, points: Array) -> Array:
        means = self.of_mean.evaluate(x, points)
        inside = np.clip(means, *_ends(self.family))
        z = np.clip(self.family.link(inside), -_LARGEST_LINK, _LARGEST_LINK)
        return np.where(np.abs(means - inside) <= _OVERSHOOT, z, np.nan)

    def jacobian(self, x: Matrix, point: Array) -> Jacobian:
        z = self.evaluate(x, point)
        slopes = _link_slope(self.family.losses[0](), z, self.family.mean(z))
        slopes = np.where(np.isfinite(slopes) & (np.abs(z) < _LARGEST_LINK), slopes, 0.0)
        return self.of_mean.jacobian(x, point).mapped(lambda of_mean: of_mean * slopes)


def linked(of_mean: Predictor, family: Family) -> Predictor:
    return of_mean if family.is_in_units_of_y else LinkedPredictor(of_mean, family)


def curve_predictor(expression: Expression, family: Family) -> Predictor:
    return linked(Curve(expression), family)


class RobustLoss(NamedTuple):
    """A loss of the residual, such as Huber's."""

    loss: Loss

    def costs(self, fitted: Array, rows: Batch) -> Array:
        return 2 * self.loss.weighted_value(fitted, rows)

    def weights(self, fitted: Array, rows: Batch) -> Array:
        """Those for which least squares has the loss's own gradient."""
        misses = fitted - rows.y
        plain = rows.weighted(np.ones(len(misses)))
        return np.where(misses == 0, plain, self.loss.weighted_gradient(fitted, rows) / misses)


class Likelihood:
    """A family's loss as a function of the mean μ. Its weights are 1/V(μ), as in Fisher's scoring.

    Nothing keeps a curve inside the range of a mean, and the best curve may touch its end: a decay through counts that
    end in zeros often does. So from a small margin inside each end, the loss goes on as a steep parabola.
    """

    def __init__(self, family: Family, loss: Loss, y: Array, margin: float = MARGINS[-1]) -> None:
        """`y` is a sample, which gives the margin its units."""
        self._family, self._loss, self._y = family, loss, y
        self._ends = low, high = _ends(family)
        gaps = np.minimum(y - low, high - y)
        width = margin * gaps.min(where=gaps > 0, initial=1.0)
        self._inside = low + width, min(high - width, high * (1 - _LEAST_MARGIN))

    def with_margin(self, margin: float) -> "Likelihood":
        return Likelihood(self._family, self._loss, self._y, margin)

    def costs(self, fitted: Array, rows: Batch) -> Array:
        """Each row's deviance, but for a constant."""
        inside = np.clip(fitted, *self._inside)
        costs = self._loss.value(self._family.link(inside), rows.y)
        if (beyond := fitted - inside).any():
            costs = costs + beyond * (inside - rows.y + beyond / 2) * self._inverse_variances(inside)
        return 2 * rows.weighted(costs)

    def weights(self, fitted: Array, rows: Batch) -> Array:
        return rows.weighted(self._inverse_variances(np.clip(fitted, *self._inside)))

    def _inverse_variances(self, means: Array) -> Array:
        z = self._family.link(means)
        return np.asarray(self._loss.information(z, means) * _link_slope(self._loss, z, means) ** 2)

    def weighted_at_first(self, rows: Batch) -> Batch:
        """For a search by least squares, before there is any fit."""
        return rows._replace(weights=self.weights(rows.y + _TOWARD_THE_MEAN * (rows.y.mean() - rows.y), rows))

    def is_at_end(self, fitted: Array) -> Array:
        return np.asarray((fitted <= self._inside[0]) | (fitted >= self._inside[1]))

    def is_impossible(self, fitted: Array, y: Array) -> Array:
        """As a count above 0 is, where the mean is 0."""
        return np.asarray(self.is_at_end(fitted) & (y != np.where(fitted <= self._inside[0], *self._ends)))


CurveLoss = RobustLoss | Likelihood
