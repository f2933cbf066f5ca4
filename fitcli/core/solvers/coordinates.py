"""The coordinates in which descent takes its steps: the user's columns, standardised or as they are."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis, ChangeOfBasis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.penalty import column_spreads


class Moments(NamedTuple):
    """The centre and the spread of each column, by which descent standardises it."""

    working_means: Array
    spreads: Array  # of the user's columns: about the mean, or about zero where there is no intercept

    @classmethod
    def of_gram(cls, gram: Gram, basis: Basis) -> "Moments":
        return cls(gram.means, column_spreads(gram, basis, about_mean=basis.has_intercept))

    @classmethod
    def of_rows(cls, rows: Rows, *, about_mean: bool) -> "Moments":
        """For a model too wide for cross-products, whose working columns are the user's less a constant."""

        def sums(batch: Batch) -> tuple[Array, ...]:
            weights = batch.weighted(np.ones(len(batch.y)))
            return weights.sum(), batch.x.weigh(weights), batch.x.mapped(np.square).weigh(weights)

        weight, first, second = rows.sums(sums)
        means = first / weight
        variances = second / weight - means**2 if about_mean else second / weight
        return cls(means, np.sqrt(np.maximum(variances, 0)))


class Coordinates(NamedTuple):
    """For descent's own point u, and v = u / scale, the working point is `working(v)` and θ is `raw(v)`."""

    scale: Array
    working: ChangeOfBasis
    raw: ChangeOfBasis
    is_free: Array | bool = True  # a step moves only these coordinates

    @classmethod
    def scaled(cls, basis: Basis, scale: Array) -> "Coordinates":
        """Each θ times a factor of its own; with factors of 1 these are the textbook's coordinates."""
        return cls(scale, basis.to_working, ChangeOfBasis.identity(len(scale)))

    @classmethod
    def standardised(cls, basis: Basis, moments: Moments, ridge: Array | float = 0.0) -> "Coordinates":
        """`ridge` is λj/m, which adds to a column's curvature as its variance does."""
        scale = np.sqrt(moments.spreads**2 + ridge) * basis.penalised
        scale[scale == 0] = 1
        if not basis.has_intercept:
            return cls.scaled(basis, scale)
        # The intercept's row is formed from the working means, so that a large offset never enters it.
        back = basis.to_working
        others = back.rows > 0
        inner = ChangeOfBasis(back.rows[others], back.additions[others])
        centring = -inner.transposed(moments.working_means * basis.penalised)
        working = ChangeOfBasis(np.append(0, inner.rows), DoubleDouble(np.vstack([centring, inner.additions.hi])))
        means = back.transposed(moments.working_means) * basis.penalised
        return cls(scale, working, ChangeOfBasis(np.zeros(1, int), DoubleDouble(-means[None])))

    def repeated(self, count: int) -> "Coordinates":
        """For a model with a block of these parameters for each of `count` classes."""
        return Coordinates(np.tile(self.scale, count), self.working.repeated(count), self.raw.repeated(count))

    def to_working(self, points: Array) -> Array:
        return self.working(points / self.scale)

    def to_theta(self, points: Array) -> Array:
        return self.raw(points / self.scale)

    def from_theta(self, theta: Array) -> Array:
        """`raw` is I + S with S S = 0, so its inverse is I − S."""
        return np.asarray((2 * theta - self.raw(theta)) * self.scale)

    def pull_back(self, gradients: Array) -> Array:
        """Gradients, or rows of the design, from working coordinates to these."""
        return np.asarray(self.working.transposed(gradients) / self.scale)

    def sizes(self, predictor_scale: float) -> Array:
        """How large each θ would be if its term moved the linear predictor by so much."""
        return self.raw.summand_sizes(predictor_scale / self.scale)
