"""One tree for all arithmetic: terms, weights, conditions and curves."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.formula import calendar

FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "log": np.log,
    "log10": np.log10,
    "log2": np.log2,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "atan": np.arctan,
    "tanh": np.tanh,
}
CALENDAR: dict[str, Callable[[Array], Array]] = {
    "weekday": calendar.weekday,
    "month": calendar.month,
    "hour": calendar.hour,
}
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
LOGIC = ("and", "or", "not")


# A condition is 1 where it holds, 0 where it fails, and NaN where a missing value leaves it open, as in R and SQL.
def _comparison(holds: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda left, right: np.where(np.isnan(left) | np.isnan(right), np.nan, holds(left, right))


def _both(left: Array, right: Array) -> Array:
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def _either(left: Array, right: Array) -> Array:
    return np.where((left == 1) | (right == 1), 1.0, left + right)


UNARY: dict[str, Callable[[Array], Array]] = {
    **FUNCTIONS,
    **CALENDAR,
    "neg": operator.neg,
    "not": lambda truth: 1 - truth,
    "quoted": lambda value: value,
}
BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "and": _both,
    "or": _either,
    **{sign: _comparison(holds) for sign, holds in COMPARISONS.items()},
}
# How tightly each operator binds. Names, numbers and calls bind tightest.
BINDING = {"or": 1, "and": 2, "not": 3, **dict.fromkeys(COMPARISONS, 4), "+": 5, "-": 5, "*": 6, "/": 6}
BINDING |= {"neg": 7, "^": 8}
_TIGHTEST = 9


class Expression(NamedTuple):
    """A leaf, or a key of UNARY or BINARY with its arguments.

    The leaves are "number", "column", "parameter", and "row" for the row's number. "quoted" is text in quotes:
    its argument is the number that it stands for, as with a date, and a level has none.
    """

    op: str
    args: tuple["Expression", ...] = ()
    value: float = 0.0  # of a number
    name: str = ""  # of any other leaf, or the quoted text

    def nodes(self) -> Iterator["Expression"]:
        """Itself and all below it, from left to right."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting.extend(reversed(node.args))

    @property
    def columns(self) -> list[str]:
        """In order of first appearance, with "row" where it uses the row's number."""
        return list(dict.fromkeys(node.name for node in self.nodes() if node.op in ("column", "row")))

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(node.name for node in self.nodes() if node.op == "parameter"))

    @property
    def is_condition(self) -> bool:
        return self.op in COMPARISONS or self.op in LOGIC

    def substitute(self, replacements: Mapping["Expression", "Expression"]) -> "Expression":
        if self in replacements:
            return replacements[self]
        return self._replace(args=tuple(arg.substitute(replacements) for arg in self.args))

    def evaluate(self, values: Mapping[str, Any], strict: bool = False) -> Array:
        """`values` has an array or a number for each column and parameter, and they broadcast together.

        With `strict`, an infinity on the way makes the result NaN: exp(log(0)) is as undefined as log(0).
        """
        if self.op == "number":
            return np.asarray(self.value)
        if not self.args:
            return np.asarray(values[self.name], float)
        operands = []
        for arg in self.args:
            operand = arg.evaluate(values, strict)
            operands.append(np.where(np.isinf(operand), np.nan, operand) if strict and arg.args else operand)
        if self.op == "^" and self.args[1].op == "number":
            return np.asarray(operands[0] ** self.args[1].value)  # numpy has quick ways with a plain 2, 0.5 or -1
        return np.asarray(UNARY[self.op](*operands) if len(operands) == 1 else BINARY[self.op](*operands))

    @property
    def text(self) -> str:
        """With the fewest brackets that parse back to the same tree."""
        return _written(self, is_label=False)[0]

    @property
    def label(self) -> str:
        """For a report: names have no backticks, exponents are rounded, and x^-2 is 1/x^2."""
        return _written(self, is_label=True)[0]


ROW = Expression("row", name="row")


def number(value: float) -> Expression:
    return Expression("number", value=float(value))


def column(name: str) -> Expression:
    return Expression("column", name=name)


def parameter(name: str) -> Expression:
    return Expression("parameter", name=name)


def call(op: str, *args: Expression) -> Expression:
    """An operator or a function, as in call("+", a, b) and call("exp", a)."""
    return Expression(op, args)


def _written(node: Expression, is_label: bool) -> tuple[str, int]:
    """The text, and how tightly it binds."""

    def operand(arg: Expression, least: int) -> str:
        text, binding = _written(arg, is_label)
        return text if binding >= least else f"({text})"

    if node.op == "number":
        text = "pi" if node.value == math.pi else repr(node.value).removesuffix(".0")
        return text, BINDING["neg"] if text.startswith("-") else _TIGHTEST
    if node.op == "quoted":
        return (f'"{node.name}"' if "'" in node.name else f"'{node.name}'"), _TIGHTEST
    if not node.args:
        is_plain = is_label or (node.name.isidentifier() and node.name not in LOGIC)
        return (node.name if is_plain else f"`{node.name}`"), _TIGHTEST
    if node.op not in BINDING:
        return f"{node.op}({operand(node.args[0], 0)})", _TIGHTEST
    binding = BINDING[node.op]
    if len(node.args) == 1:
        return ("-" if node.op == "neg" else "not ") + operand(node.args[0], binding), binding
    left, right = node.args
    if node.op == "^":
        base = operand(left, _TIGHTEST)
        if is_label and right.op == "number":
            power = base if abs(right.value) == 1 else f"{base}^{abs(right.value):g}"
            return (f"1/{power}", BINDING["/"]) if right.value < 0 else (power, binding)
        return f"{base}^{operand(right, BINDING['neg'])}", binding
    sign = node.op if node.op in "*/" else f" {node.op} "
    least_left = binding + 1 if node.op in COMPARISONS else binding
    return operand(left, least_left) + sign + operand(right, binding + 1), binding
