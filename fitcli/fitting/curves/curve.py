"""A formula with parameters, as something that predicts."""

from collections.abc import Collection, Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Matrix
from fitcli.fitting.curves import calculus
from fitcli.fitting.curves.calculus import Node, Operator, Values
from fitcli.formula.expression import FUNCTIONS, Expression

_OPERATORS: dict[str, Operator] = {
    **FUNCTIONS,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "neg": np.negative,
}


class Curve:
    """`x.dense` holds the curve's columns, and a point its parameters, each in order of first appearance."""

    def __init__(self, expression: Expression, held: Collection[int] = ()) -> None:
        """The parameters that are `held` have no slope, so that descent leaves them where they are."""
        self.expression, self._held = expression, held
        self.parameters = expression.parameters
        self.columns = expression.columns
        self.text = expression.text
        self.node = self._node(expression)

    def evaluate(self, x: Matrix, points: Array) -> Array:
        """(..., parameters) to (..., rows). NaN or infinite for a row outside the curve's domain."""
        values = Values(x.dense, {j: points[..., j, None] for j in range(len(self.parameters))})
        scores = np.empty((*points.shape[:-1], x.dense.shape[-1]))
        scores[...] = values(self.node)
        return scores

    def jacobian(self, x: Matrix, point: Array) -> Matrix:
        values = Values(x.dense, dict(enumerate(point)))
        slopes = np.empty((len(point), x.dense.shape[-1]))
        for position in range(len(point)):
            slopes[position] = values.slope(calculus.derivative(self.node, position))
        slopes[list(self._held)] = 0
        return Matrix.of_dense(slopes)

    def names(self, positions: Sequence[int]) -> str:
        """Some parameters, for a sentence."""
        *others, last = (self.parameters[position] for position in sorted(positions))
        return f"{', '.join(others)} and {last}" if others else last

    def _node(self, expression: Expression) -> Node:
        if expression.op == "number":
            return calculus.number(expression.value)
        if expression.op == "quoted":  # a date
            return self._node(expression.args[0])
        if expression.op == "parameter":
            return calculus.parameter(self.parameters.index(expression.name))
        if not expression.args:
            return calculus.column(self.columns.index(expression.name))
        return calculus.apply(_OPERATORS[expression.op], *map(self._node, expression.args))
