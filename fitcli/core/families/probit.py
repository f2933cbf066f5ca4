"""A y of two classes, or a share of successes, with h = Φ(z), the normal distribution function."""

from collections.abc import Callable

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Loss
from fitcli.core.families.logistic import Logistic


def _mills_ratio(margin: Array) -> Array:
    """φ / Φ, which is the derivative of log Φ, with its digits kept in both tails."""
    from scipy.special import erfcx

    return np.asarray(np.sqrt(2 / np.pi) / erfcx(-margin / np.sqrt(2)))


def _curvature(margin: Array) -> Array:
    """The second derivative of −log Φ. Far below zero the sum cancels, so it is kept within its bounds."""
    ratio = _mills_ratio(margin)
    return np.asarray(np.clip(ratio * (ratio + margin), 0, 1))


class ProbitLoss(Loss):
    """−y log Φ(z) − (1 − y) log Φ(−z)"""

    name = "log"
    shape = "one bowl"
    errors = "likelihood"
    greatest_curvature = 1.0
    settings_used = ("has_trials",)
    is_canonical = False

    def _by_class(self, function: Callable[[Array], Array], z: Array, y: Array, failure_sign: int = 1) -> Array:
        """y f(z) ± (1 − y) f(−z). For a y of 0 or 1 only one of the two terms is needed."""
        if self.settings.has_trials:
            return np.asarray(y * function(z) + failure_sign * (1 - y) * function(-z))
        return np.asarray((y + failure_sign * (1 - y)) * function(z * (2 * y - 1)))

    def value(self, z: Array, y: Array) -> Array:
        from scipy.special import log_ndtr

        return -self._by_class(log_ndtr, z, y)

    def gradient(self, z: Array, y: Array) -> Array:
        return -self._by_class(_mills_ratio, z, y, failure_sign=-1)

    def hessian(self, z: Array, y: Array) -> Array:
        return self._by_class(_curvature, z, y)

    def information(self, z: Array, y: Array) -> Array:
        """φ² / (h (1 − h))"""
        return np.asarray(_mills_ratio(z) * _mills_ratio(-z))


class Probit(Logistic):
    name = "probit"
    losses = (ProbitLoss,)
    mean_function = "Φ"
    ratio = None

    def mean(self, z: Array) -> Array:
        from scipy.special import ndtr

        return np.asarray(ndtr(z))

    def link(self, mean: Array) -> Array:
        from scipy.special import ndtri

        return np.asarray(ndtri(mean))
