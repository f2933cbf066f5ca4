"""What one row costs, as a function of its score z = θ·x. Nothing here overflows at any z."""

from typing import Protocol

import numpy as np

from fitcli.arrays import Array

_LARGEST_EXPONENT = 709


def sigmoid(z: Array) -> Array:
    small = np.exp(-np.abs(z))
    return np.asarray(np.where(z < 0, small, 1) / (1 + small))


class Loss(Protocol):
    name: str
    convex: bool
    greatest_curvature: float

    def hypothesis(self, z: Array) -> Array: ...

    def value(self, z: Array, y: Array) -> Array: ...

    def slope(self, z: Array, y: Array) -> Array: ...

    def curvature(self, z: Array, y: Array) -> Array: ...


class Squared:
    """(z - y)² / 2"""

    name, convex, greatest_curvature = "squared", True, 1.0

    def hypothesis(self, z: Array) -> Array:
        return z

    def value(self, z: Array, y: Array) -> Array:
        return np.asarray((z - y) ** 2 / 2)

    def slope(self, z: Array, y: Array) -> Array:
        return np.asarray(z - y)

    def curvature(self, z: Array, y: Array) -> Array:
        return np.ones_like(z)


class LogLoss:
    """-y log h - (1 - y) log(1 - h), which is log(1 + exp(s)) for s = z signed against the row's class."""

    name, convex, greatest_curvature = "log", True, 0.25

    def hypothesis(self, z: Array) -> Array:
        return sigmoid(z)

    def value(self, z: Array, y: Array) -> Array:
        against = z * (1 - 2 * y)
        if against.max(initial=0) < _LARGEST_EXPONENT:
            return np.asarray(np.log1p(np.exp(against, out=against), out=against))
        return np.asarray(np.maximum(np.log1p(np.exp(np.minimum(against, _LARGEST_EXPONENT))), against))

    def slope(self, z: Array, y: Array) -> Array:
        sign = 1 - 2 * y
        return np.asarray(sign / (1 + np.exp(np.minimum(-sign * z, _LARGEST_EXPONENT))))

    def curvature(self, z: Array, y: Array) -> Array:
        small = np.exp(-np.abs(z))
        return np.asarray(small / (1 + small) ** 2)


class SquaredSigmoid:
    """(h - y)² / 2, written with the miss e = |h - y|, whose own slope is ±e(1 - e)."""

    name, convex, greatest_curvature = "squared", False, 0.0771

    def hypothesis(self, z: Array) -> Array:
        return sigmoid(z)

    def value(self, z: Array, y: Array) -> Array:
        return np.asarray(LOG_LOSS.slope(z, y) ** 2 / 2)

    def slope(self, z: Array, y: Array) -> Array:
        return np.asarray(LOG_LOSS.slope(z, y) * LOG_LOSS.curvature(z, y))

    def curvature(self, z: Array, y: Array) -> Array:
        miss = np.abs(LOG_LOSS.slope(z, y))
        return np.asarray(LOG_LOSS.curvature(z, y) * miss * (2 - 3 * miss))


LOG_LOSS = LogLoss()
LOSSES: dict[tuple[str, str], Loss] = {
    ("linear", "squared"): Squared(),
    ("logistic", "log"): LOG_LOSS,
    ("logistic", "squared"): SquaredSigmoid(),
}
