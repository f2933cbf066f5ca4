"""The coordinates in which descent takes its steps: the user's columns, standardised or as they are."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis, Shear
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import ROUNDING, Gram
from fitcli.core.numerics.matrix import Batch, Rows


class Moments(NamedTuple):
    working_means: Array
    spreads: Array  # of the user's columns: about the mean, or about zero where there is no intercept
    y_spread: float  # never zero, since it serves as a unit
    y_squares: float  # Σ w y², about the mean where there is an intercept

    @classmethod
    def of_summary(cls, summary: Gram, basis: Basis) -> "Moments":
        squares = (summary.centred(slice(1, -1)) if basis.has_intercept else summary.xx).hi.copy()
        if basis.has_intercept:
            squares[0] = squares[:, 0] = 0
        back = basis.to_working.transposed
        variances = np.diagonal(back(back(squares).T)) / summary.weight
        y_variance = summary.null_squares(basis.has_intercept).hi / summary.weight
        y_spread = float(np.sqrt(y_variance)) or abs(float(summary.y_origin)) or 1.0
        return cls(summary.means, np.sqrt(np.maximum(variances, 0)), y_spread, float(y_variance * summary.weight))

    @classmethod
    def of_rows(cls, rows: Rows, basis: Basis) -> "Moments":
        """For a model too wide for a summary, whose working columns are the user's less a constant."""

        def sums(batch: Batch) -> tuple[Array, ...]:
            weights = batch.weighted(np.ones(len(batch.y)))
            return (
                weights.sum(),
                batch.x.weigh(weights),
                batch.x.mapped(np.square).weigh(weights),
                batch.total(batch.y),
            )

        weight, first, second, y_sum = rows.sums(sums)
        means, y_mean = first / weight, y_sum / weight * basis.has_intercept
        (y_squares,) = rows.sums(lambda batch: (batch.total((batch.y - y_mean) ** 2),))
        variances = second / weight - means**2 * basis.has_intercept
        y_squares = y_squares * (y_squares > ROUNDING * weight * y_mean**2)
        return cls(
            means, np.sqrt(np.maximum(variances, 0)), float(np.sqrt(y_squares / weight)) or 1.0, float(y_squares)
        )


class Coordinates(NamedTuple):
    """With v = u / scale, the working point is `working(v)` and θ is `raw(v)`."""

    scale: Array
    working: Shear
    raw: Shear

    @classmethod
    def of(cls, basis: Basis, moments: Moments, standardised: bool, ridge: float) -> "Coordinates":
        """`ridge` is λ/m, which adds to a column's curvature as its variance does."""
        width = len(moments.spreads)
        unmoved = Shear(np.empty(0, int), DoubleDouble.zeros((0, width)))
        if not standardised:
            return cls(np.ones(width), basis.to_working, unmoved)
        scale = np.sqrt(moments.spreads**2 + ridge) * basis.penalised
        scale[scale == 0] = 1
        if not basis.has_intercept:
            return cls(scale, basis.to_working, unmoved)
        # The intercept's row is formed from the working means, so that a large offset never enters it.
        back = basis.to_working
        others = back.rows > 0
        inner = Shear(back.rows[others], back.strip[others])
        centring = -inner.transposed(moments.working_means * basis.penalised)
        working = Shear(np.append(0, inner.rows), DoubleDouble(np.vstack([centring, inner.strip.hi])))
        means = back.transposed(moments.working_means) * basis.penalised
        return cls(scale, working, Shear(np.zeros(1, int), DoubleDouble(-means[None])))

    def to_working(self, points: Array) -> Array:
        return self.working(points / self.scale)

    def to_theta(self, points: Array) -> Array:
        return self.raw(points / self.scale)

    def from_theta(self, theta: Array) -> Array:
        return np.asarray((2 * theta - self.raw(theta)) * self.scale)

    def pull_back(self, gradients: Array) -> Array:
        """Gradients, or rows of the design, from working coordinates to these."""
        return np.asarray(self.working.transposed(gradients) / self.scale)

    def sizes(self, y_spread: float) -> Array:
        """How large each θ would be if its term moved the score by the spread of y."""
        sizes = y_spread / self.scale
        sizes[self.raw.rows] += np.abs(self.raw.strip.hi) @ sizes
        return sizes
