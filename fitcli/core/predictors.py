"""How parameters turn the columns of some rows into scores z, and how z moves with them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fitcli.arrays import Array, over_rows
from fitcli.core.numerics.matrix import Matrix


class Jacobian(Protocol):
    """∂z/∂θ for some rows. With s and c a row's slope and curvature in z, it gives their sums in θ."""

    def times(self, points: Array) -> Array:
        """The change of each score along each of some directions."""

    def weigh(self, weights: Array) -> Array:
        """The gradient, Σ s ∂z/∂θ."""

    def gram(self, weights: Array) -> Array:
        """The Hessian, Σ c (∂z/∂θ)(∂z/∂θ)ᵀ."""

    def sums_in_frame(self, frame: Array, slopes: Array, curvatures: Array) -> tuple[Array, Array]:
        """Both, along the columns of `frame`. Each row is moved there before any sum, so that no digit cancels."""

    def mapped(self, function: Callable[[Array], Array]) -> "Jacobian": ...


class Predictor(Protocol):
    def evaluate(self, x: Matrix, points: Array) -> Array:
        """(..., parameters) to (..., rows), or to (..., classes, rows) where a row has several scores."""

    def jacobian(self, x: Matrix, point: Array) -> Jacobian: ...


class LinearPredictor:
    """z = Xθ + offset"""

    def evaluate(self, x: Matrix, points: Array) -> Array:
        scores = x.times(points)
        return scores if x.offset is None else np.asarray(scores + x.offset)

    def jacobian(self, x: Matrix, point: Array) -> Matrix:
        return x


LINEAR_PREDICTOR = LinearPredictor()


class ClassMatrix(NamedTuple):
    """One matrix X serving several classes, each with a run of parameters of its own."""

    x: Matrix
    classes: int

    def times(self, points: Array) -> Array:
        return self.x.times(points.reshape(*points.shape[:-1], self.classes, self.x.width))

    def weigh(self, weights: Array) -> Array:
        return np.concatenate([self.x.weigh(of_class) for of_class in weights])

    def gram(self, weights: Array) -> Array:
        """`weights` is (classes, classes, rows), and is never positive off its diagonal."""
        blocks = np.empty((self.classes, self.x.width, self.classes, self.x.width))
        for first in range(self.classes):
            blocks[first, :, first] = self.x.gram(weights[first, first])
            for second in range(first):
                blocks[first, :, second] = blocks[second, :, first] = -self.x.gram(-weights[first, second])
        return blocks.reshape(self.classes * self.x.width, -1)

    def sums_in_frame(self, frame: Array, slopes: Array, curvatures: Array) -> tuple[Array, Array]:
        framed = self.times(frame.T)  # (directions, classes, rows)
        curved = np.einsum("dar,abr->dbr", framed, curvatures).reshape(len(framed), -1)
        framed = framed.reshape(len(framed), -1)
        return over_rows(framed, slopes.ravel()), over_rows(curved, framed.T)

    def mapped(self, function: Callable[[Array], Array]) -> "ClassMatrix":
        return ClassMatrix(self.x.mapped(function), self.classes)


class ClassPredictor(NamedTuple):
    """A linear score for each class but the baseline, whose score is zero."""

    classes: int

    def evaluate(self, x: Matrix, points: Array) -> Array:
        return self.jacobian(x, points).times(points)

    def jacobian(self, x: Matrix, point: Array) -> ClassMatrix:
        return ClassMatrix(x, self.classes)
