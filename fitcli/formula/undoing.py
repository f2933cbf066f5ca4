"""From the values of an expression of one column back to the column's, one operation at a time."""

from collections.abc import Callable

import numpy as np

from fitcli.arrays import Array
from fitcli.formula.expression import Expression


def _root(values: Array, exponent: float) -> Array:
    is_odd = exponent % 2 == 1
    return np.asarray(np.sign(values) * np.abs(values) ** (1 / exponent) if is_odd else values ** (1 / exponent))


_INVERSES: dict[str, Callable[[Array], Array]] = {
    "log": np.exp,
    "log10": lambda values: 10.0**values,
    "log2": np.exp2,
    "sqrt": lambda values: np.maximum(values, 0) ** 2,
    "exp": np.log,
    "tanh": np.arctanh,
    "atan": lambda values: np.where(np.abs(values) < np.pi / 2, np.tan(values), np.nan),
    "sinh": np.arcsinh,
    "asin": lambda values: np.where(np.abs(values) <= np.pi / 2, np.sin(values), np.nan),
    "acos": lambda values: np.where((values >= 0) & (values <= np.pi), np.cos(values), np.nan),
    "neg": np.negative,
}
# u from v = u op c, and from v = c op u.
_LEFT_OPERAND: dict[str, Callable[[Array, float], Array]] = {
    "+": lambda v, c: v - c,
    "-": lambda v, c: v + c,
    "*": lambda v, c: v / c,
    "/": lambda v, c: v * c,
    "^": _root,
}
_RIGHT_OPERAND: dict[str, Callable[[Array, float], Array]] = {
    "+": lambda v, c: v - c,
    "-": lambda v, c: c - v,
    "*": lambda v, c: v / c,
    "/": lambda v, c: c / v,
    "^": lambda v, c: np.log(v) / np.log(c),
}


def undone(node: Expression, values: Array) -> Array | None:
    """None where several values of the column give the same result, or no rule leads back."""
    if not node.args:
        return values
    if len(node.args) == 1:
        return undone(node.args[0], _INVERSES[node.op](values)) if node.op in _INVERSES else None
    if node.op not in _LEFT_OPERAND:
        return None
    left, right = node.args
    if not right.columns:
        return undone(left, _LEFT_OPERAND[node.op](values, _constant(right)))
    if not left.columns:
        return undone(right, _RIGHT_OPERAND[node.op](values, _constant(left)))
    is_odds = node.op == "/" and right.op == "-" and right.args[1] == left and not right.args[0].columns
    if is_odds:  # v = u/(c - u), as inside a logit
        return undone(left, _constant(right.args[0]) / (1 + 1 / values))
    return None


def _constant(node: Expression) -> float:
    return np.float64(node.evaluate({}))  # which, unlike Python's float, may be divided by zero
