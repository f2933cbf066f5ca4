"""A formula with parameters, as something that predicts."""

from collections.abc import Mapping, Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Matrix
from fitcli.formula.derivatives import derivative, finite_derivative
from fitcli.formula.expression import Expression, Values, parameter


class Curve:
    """An expression whose columns and parameters go by position, each in order of first appearance.

    `columns` is (columns, ..., rows), as `Matrix.dense` is, and `points` is (..., parameters). The axes between
    broadcast, so one call serves many points on the same rows, or many groups that each have rows and a point.
    """

    def __init__(self, expression: Expression) -> None:
        self.expression = expression
        self.parameters = expression.parameters
        self.inputs = expression.inputs
        self.columns = [node.label for node in self.inputs]
        self.leaves = [parameter(name) for name in self.parameters]
        self.simplified = expression.simplify()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Curve) and self.expression is other.expression

    def __hash__(self) -> int:
        return hash(self.expression)

    def values(self, columns: Array, parameters: Mapping[int, Array]) -> Values:
        """For evaluating any part of the curve, or any derivative, that needs only those parameters."""
        known = dict(zip(self.inputs, columns, strict=True))
        return Values(known | {self.leaves[position]: value for position, value in parameters.items()})

    def values_at(self, columns: Array, points: Array) -> Values:
        return self.values(columns, {j: points[..., j, None] for j in range(len(self.parameters))})

    def evaluate(self, x: Matrix, points: Array) -> Array:
        """(..., rows). NaN or infinite for a row outside the curve's domain."""
        fitted = np.empty(np.broadcast_shapes((*points.shape[:-1], 1), x.dense.shape[1:]))
        fitted[...] = self.values_at(x.dense, points)(self.simplified)
        return fitted

    def evaluate_each(self, x: Matrix, points: Array, owners: Array) -> Array:
        """The curve at each row with the point that `owners` gives it. `points` is (points, parameters)."""
        return self.evaluate(Matrix.of_dense(x.dense[..., None]), points[owners])[:, 0]

    def linearise(self, columns: Array, points: Array) -> tuple[Array, Array]:
        """The curve, as (..., rows), and its Jacobian, as (..., parameters, rows), which is always finite."""
        values = self.values_at(columns, points)
        *leading, rows = np.broadcast_shapes((*points.shape[:-1], 1), columns.shape[1:])
        fitted = np.empty((*leading, rows))
        fitted[...] = values(self.simplified)
        jacobian = np.empty((*leading, len(self.parameters), rows))
        for position, leaf in enumerate(self.leaves):
            jacobian[..., position, :] = finite_derivative(values, derivative(self.simplified, leaf))
        return fitted, jacobian

    def jacobian(self, x: Matrix, point: Array) -> Matrix:
        return Matrix.of_dense(self.linearise(x.dense, point)[1])

    def positions(self, part: Expression) -> frozenset[int]:
        """Of the parameters that a part of the curve holds."""
        return frozenset(map(self.parameters.index, part.parameters))

    def names(self, positions: Sequence[int]) -> str:
        """Some parameters, for a sentence."""
        *others, last = (self.parameters[position] for position in sorted(positions))
        return f"{', '.join(others)} and {last}" if others else last
