"""How parameters turn the columns of some rows into the linear predictor z, and how z moves with them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fitcli.arrays import Array, over_rows
from fitcli.core.numerics.matrix import Matrix

_MANY_CLASSES = 6  # from here on, a product for each pair of classes spends most of its time in Python


class Jacobian(Protocol):
    """∂z/∂θ for some rows. With s and c a row's slope and curvature in z, it gives their sums in θ."""

    def times(self, points: Array) -> Array:
        """The change of each row's z along each of some directions."""

    def weigh(self, weights: Array) -> Array:
        """The gradient, Σ s ∂z/∂θ."""

    def gram(self, weights: Array) -> Array:
        """The Hessian, Σ c (∂z/∂θ)(∂z/∂θ)ᵀ."""

    def sums_in_frame(self, frame: Array, slopes: Array, curvatures: Array) -> tuple[Array, Array]:
        """Both, along the columns of `frame`. Each row is moved there before any sum, so that no digit cancels."""

    def mapped(self, function: Callable[[Array], Array]) -> "Jacobian": ...


class Predictor(Protocol):
    def evaluate(self, x: Matrix, points: Array) -> Array:
        """(..., parameters) to (..., rows), or to (..., classes, rows) where a row has a z for each class."""

    def jacobian(self, x: Matrix, point: Array) -> Jacobian: ...


class LinearPredictor:
    """z = Xθ + offset"""

    def evaluate(self, x: Matrix, points: Array) -> Array:
        z = x.times(points)
        return z if x.offset is None else np.asarray(z + x.offset)

    def jacobian(self, x: Matrix, point: Array) -> Matrix:
        return x


LINEAR_PREDICTOR = LinearPredictor()


def _pairs(count: int) -> tuple[tuple[Array, ...], Array]:
    """The two members of each unordered pair, and a square table of the pairs' numbers."""
    members, numbers = np.triu_indices(count), np.empty((count, count), int)
    numbers[members] = numbers.T[members] = np.arange(len(members[0]))
    return members, numbers


class ClassMatrix(NamedTuple):
    """One matrix X serving several classes, each with a block of parameters of its own."""

    x: Matrix
    classes: int

    def times(self, points: Array) -> Array:
        return self.x.times(points.reshape(*points.shape[:-1], self.classes, self.x.width))

    def weigh(self, weights: Array) -> Array:
        return np.concatenate([self.x.weigh(of_class) for of_class in weights])

    def gram(self, weights: Array) -> Array:
        """`weights` is (classes, classes, rows), and is never positive off its diagonal."""
        if self.classes >= _MANY_CLASSES and not len(self.x.slots):
            return self._gram_by_pairs(weights)
        blocks = np.empty((self.classes, self.x.width, self.classes, self.x.width))
        for first in range(self.classes):
            blocks[first, :, first] = self.x.gram(weights[first, first])
            for second in range(first):
                blocks[first, :, second] = blocks[second, :, first] = -self.x.gram(-weights[first, second])
        return blocks.reshape(self.classes * self.x.width, -1)

    def _gram_by_pairs(self, weights: Array) -> Array:
        """In one matrix product, of every pair of classes by every pair of columns."""
        (classes, class_pair), (columns, column_pair) = _pairs(self.classes), _pairs(self.x.width)
        sums = over_rows(weights[classes], (self.x.dense[columns[0]] * self.x.dense[columns[1]]).T)
        return np.asarray(sums[class_pair[:, None, :, None], column_pair[:, None]]).reshape(
            self.classes * self.x.width, -1
        )

    def sums_in_frame(self, frame: Array, slopes: Array, curvatures: Array) -> tuple[Array, Array]:
        framed = self.times(frame.T)  # (directions, classes, rows)
        curved = np.einsum("dar,abr->dbr", framed, curvatures).reshape(len(framed), -1)
        framed = framed.reshape(len(framed), -1)
        return over_rows(framed, slopes.ravel()), over_rows(curved, framed.T)

    def mapped(self, function: Callable[[Array], Array]) -> "ClassMatrix":
        return ClassMatrix(self.x.mapped(function), self.classes)


class ClassPredictor(NamedTuple):
    """A linear predictor for each class but the baseline, whose own is zero."""

    classes: int

    def evaluate(self, x: Matrix, points: Array) -> Array:
        return self.jacobian(x, points).times(points)

    def jacobian(self, x: Matrix, point: Array) -> ClassMatrix:
        return ClassMatrix(x, self.classes)
