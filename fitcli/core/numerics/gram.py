"""The cross-products of [1 X y]: all that squared error needs to know of the rows."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble

ROUNDING = 1e-30  # what double-double sums leave of a true zero, as a share of their terms


class Gram(NamedTuple):
    """Any leading axes are groups or folds. X is in working columns, and y is measured from `y_origin`."""

    products: DoubleDouble
    y_origin: Array

    def of_groups(self, groups: int | slice) -> "Gram":
        return Gram(self.products[groups], self.y_origin[groups])

    @property
    def weight(self) -> Array:
        return self.products.hi[..., 0, 0]

    @property
    def xx(self) -> DoubleDouble:
        return self.products[..., 1:-1, 1:-1]

    @property
    def xy(self) -> DoubleDouble:
        return self.products[..., 1:-1, -1]

    @property
    def yy(self) -> DoubleDouble:
        return self.products[..., -1, -1]

    @property
    def means(self) -> Array:
        return np.asarray(self.products.hi[..., 0, 1:-1] / self.weight[..., None])

    def centred(self, columns: slice) -> DoubleDouble:
        sums = self.products[..., 0, columns]
        means = sums / self.products[..., 0, :1]
        return self.products[..., columns, columns] - sums[..., :, None] * means[..., None, :]

    def null_squares(self, has_intercept: bool) -> DoubleDouble:
        """Σ w (y - h)² for the model with no terms."""
        squares = self.centred(slice(-1, None))[..., 0, 0] if has_intercept else self.yy
        return squares.where(squares.hi > ROUNDING * self.yy.hi)

    def from_origin(self, point: DoubleDouble, sign: int = -1) -> DoubleDouble:
        """A point's intercept measured from the origin of y, or back again. Without an intercept that is 0."""
        moved = point.copy()
        moved[..., 0] = point[..., 0] + sign * self.y_origin
        return moved

    def squares(self, point: DoubleDouble) -> DoubleDouble:
        """Σ w (y - h)² at a point in working coordinates."""
        point = self.from_origin(point)
        return self.squares_given(point, self.xy - self.xx.times(point))

    def squares_given(self, point: DoubleDouble, slope: DoubleDouble) -> DoubleDouble:
        """The same, for a point from the origin of y whose Xᵀ(y - h) is known."""
        squares = self.yy - (point * (self.xy + slope)).sum(-1)
        sizes = np.diagonal(self.xx.hi, axis1=-2, axis2=-1)
        return squares.where(squares.hi > ROUNDING * (self.yy.hi + (point.hi**2 * sizes).sum(-1)))
