"""A curve as a graph that can be differentiated, in which equal parts are one node and so are computed once.

Columns and parameters go by position. Operators are numpy's own functions.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from fitcli.arrays import Array

Operator = Callable[..., Any]


class Node:
    """An operator with its operands, or a leaf. Make one with `number`, `column`, `parameter` or `apply`."""

    def __init__(self, operator: Operator | None = None, operands: tuple["Node", ...] = ()) -> None:
        self.operator, self.operands = operator, operands
        self.value: float | None = None  # of a number
        self.parameters: frozenset[int] = frozenset().union(*(operand.parameters for operand in operands))
        self.columns: frozenset[int] = frozenset().union(*(operand.columns for operand in operands))

    def __add__(self, other: "Node") -> "Node":
        return apply(np.add, self, other)

    def __sub__(self, other: "Node") -> "Node":
        return apply(np.subtract, self, other)

    def __mul__(self, other: "Node") -> "Node":
        return apply(np.multiply, self, other)

    def __truediv__(self, other: "Node") -> "Node":
        return apply(np.divide, self, other)

    def __neg__(self) -> "Node":
        return apply(np.negative, self)

    def walk(self) -> Iterator["Node"]:
        """Every part, each after its own parts."""
        for operand in self.operands:
            yield from operand.walk()
        yield self


_remembered = lru_cache(maxsize=1 << 14)  # to forget a node costs time, and nothing else


@_remembered
def number(value: float) -> Node:
    leaf = Node()
    leaf.value = float(value)
    return leaf


@_remembered
def column(position: int) -> Node:
    leaf = Node()
    leaf.columns = frozenset([position])
    return leaf


@_remembered
def parameter(position: int) -> Node:
    leaf = Node()
    leaf.parameters = frozenset([position])
    return leaf


ZERO, ONE, TWO = number(0.0), number(1.0), number(2.0)


@_remembered
def apply(operator: Operator, *operands: Node) -> Node:
    """With constants folded, and without the zeros and ones that differentiation leaves behind."""
    values = [operand.value for operand in operands]
    if None not in values:
        with np.errstate(all="ignore"):
            return number(float(operator(*values)))
    first, last = operands[0], operands[-1]
    if operator is np.multiply and 0 in values:
        return ZERO
    if operator is np.divide and first.value == 0:
        return ZERO
    if (operator, first.value) in ((np.add, 0), (np.multiply, 1)):
        return last
    if (operator, last.value) in ((np.add, 0), (np.subtract, 0), (np.multiply, 1), (np.divide, 1), (np.power, 1)):
        return first
    if operator is np.subtract and first.value == 0:
        return -last
    if operator is np.power and last.value == 2:
        return apply(np.square, first)
    if operator is np.negative and first.operator is np.negative:
        return first.operands[0]
    return Node(operator, operands)


# The derivative of f = operator(u), with respect to u.
_SLOPES: dict[Operator, Callable[[Node, Node], Node]] = {
    np.square: lambda u, f: TWO * u,
    np.sqrt: lambda u, f: number(0.5) / f,
    np.exp: lambda u, f: f,
    np.log: lambda u, f: ONE / u,
    np.log2: lambda u, f: number(1 / np.log(2)) / u,
    np.log10: lambda u, f: number(1 / np.log(10)) / u,
    np.abs: lambda u, f: apply(np.sign, u),
    np.sign: lambda u, f: ZERO,
    np.sin: lambda u, f: apply(np.cos, u),
    np.cos: lambda u, f: -apply(np.sin, u),
    np.tan: lambda u, f: ONE + f * f,
    np.arctan: lambda u, f: ONE / (ONE + u * u),
    np.tanh: lambda u, f: ONE / apply(np.square, apply(np.cosh, u)),  # 1 - f² would cancel in the tails
    np.cosh: lambda u, f: apply(np.sinh, u),
    np.sinh: lambda u, f: apply(np.cosh, u),
}


@_remembered
def derivative(f: Node, position: int) -> Node:
    """With respect to the parameter at that position."""
    if position not in f.parameters:
        return ZERO
    if f.operator is None:
        return ONE
    u, v = f.operands[0], f.operands[-1]
    du, dv = derivative(u, position), derivative(v, position)
    if f.operator is np.negative:
        return -du
    if f.operator in (np.add, np.subtract):
        return apply(f.operator, du, dv)
    if f.operator is np.multiply:
        return du * v + u * dv
    if f.operator is np.divide:
        return du / v + f * (-dv / v)
    if f.operator is np.power:
        return v * apply(np.power, u, v - ONE) * du + f * apply(np.log, u) * dv
    return _SLOPES[f.operator](u, f) * du


def substituted(f: Node, replacements: Mapping[int, Node]) -> Node:
    """With other nodes in the place of some parameters."""
    if f.parameters.isdisjoint(replacements):
        return f
    if f.operator is None:
        return replacements[min(f.parameters)]
    return apply(f.operator, *(substituted(operand, replacements) for operand in f.operands))


@_remembered
def _schedule(f: Node) -> list[Node]:
    """Each distinct part once, after its own parts. A derivative may be too deep for recursion."""
    done: dict[Node, None] = {}
    waiting = [f]
    while waiting:
        if missing := [operand for operand in waiting[-1].operands if operand not in done]:
            waiting += missing
        else:
            done[waiting.pop()] = None
    return list(done)


class Values:
    """The values of nodes for some rows and parameters. Each keeps the smallest shape that broadcasts."""

    def __init__(self, columns: Array, parameters: dict[int, Array]) -> None:
        """`columns` is (columns, rows). A parameter is a number, or (points, 1); more may be added later."""
        self.columns, self.parameters = columns, parameters
        self._known: dict[Node, Array] = {}

    def __call__(self, f: Node) -> Array:
        for part in _schedule(f):
            if part not in self._known:
                self._known[part] = self._compute(part)
        return self._known[f]

    def _compute(self, f: Node) -> Any:
        if f.operator is not None:
            return f.operator(*map(self._known.get, f.operands))
        if f.parameters:
            return self.parameters[min(f.parameters)]
        return self.columns[min(f.columns)] if f.columns else np.float64(f.value)

    def slope(self, f: Node) -> Array:
        """The value of a derivative, which is 0 where it has none."""
        slope = self(f)
        if np.isfinite(slope.sum()):
            return slope
        limit = _Limits(self.columns, self.parameters)(f)
        return np.where(np.isfinite(limit), limit, 0.0)


class _Limits(Values):
    """Here 0 × ∞ is 0. That is the limit of the chain rule at a dose of 0, and where an exponential has saturated."""

    def _compute(self, f: Node) -> Any:
        value = super()._compute(f)
        if f.operator is np.multiply:
            left, right = (self._known[operand] for operand in f.operands)
            return np.where((left == 0) | (right == 0), 0.0, value)
        return value
