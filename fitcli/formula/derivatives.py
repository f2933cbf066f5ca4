"""The exact derivative of an expression, as another expression."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from fitcli.arrays import Array
from fitcli.formula.expression import (
    CALENDAR,
    COMPARISONS,
    LOGIC,
    ONE,
    TWO,
    ZERO,
    Expression,
    Values,
    call,
    column,
    number,
)

STEPS = {*COMPARISONS, *LOGIC, *CALENDAR, "floor", "sign"}  # flat between their jumps, so their derivative is 0
_HALF = number(0.5)

# The derivative of f = function(u), with respect to u.
_OF_FUNCTIONS: dict[str, Callable[[Expression, Expression], Expression]] = {
    "sqrt": lambda u, f: _HALF / f,
    "exp": lambda u, f: f,
    "log": lambda u, f: ONE / u,
    "log2": lambda u, f: number(1 / math.log(2)) / u,
    "log10": lambda u, f: number(1 / math.log(10)) / u,
    "abs": lambda u, f: call("sign", u),
    "nan_to_zero": lambda u, f: ONE,
    "sin": lambda u, f: call("cos", u),
    "cos": lambda u, f: -call("sin", u),
    "tan": lambda u, f: ONE + f * f,
    "asin": lambda u, f: ONE / call("sqrt", (ONE - u) * (ONE + u)),
    "acos": lambda u, f: -ONE / call("sqrt", (ONE - u) * (ONE + u)),
    "atan": lambda u, f: ONE / (ONE + u * u),
    "sinh": lambda u, f: call("cosh", u),
    "cosh": lambda u, f: call("sinh", u),
    "tanh": lambda u, f: ONE / call("cosh", u) ** TWO,  # 1 - f² would cancel in the tails
    "erf": lambda u, f: number(2 / math.sqrt(math.pi)) * call("exp", -(u * u)),
    "erfc": lambda u, f: number(-2 / math.sqrt(math.pi)) * call("exp", -(u * u)),
    "gamma": lambda u, f: f * call("polygamma", ZERO, u),
}


@lru_cache(maxsize=1 << 14)
def derivative(f: Expression, variable: Expression) -> Expression:
    """With respect to a parameter or a column. At a corner it is the mean of the slopes on its two sides."""
    if f is variable:
        return ONE
    if f.op in STEPS or variable.name not in (f.parameters if variable.op == "parameter" else f.columns):
        return ZERO
    if f.op in ("voigt", "voigt_dispersion"):
        parts = zip(_voigt_partials(f), f.args, strict=True)
        return sum((partial * derivative(arg, variable) for partial, arg in parts), ZERO)
    u, v = f.args[0], f.args[-1]
    du, dv = derivative(u, variable), derivative(v, variable)
    match f.op:
        case "neg":
            return -du
        case "+":
            return du + dv
        case "-":
            return du - dv
        case "*":
            return du * v + u * dv
        case "/":
            return du / v + f * (-dv / v)
        case "^":
            return v * u ** (v - ONE) * du + f * call("log", u) * dv
        case "min" | "max":
            takes_u = _HALF + _HALF * call("sign", v - u if f.op == "min" else u - v)
            return takes_u * du + (ONE - takes_u) * dv
        case "polygamma":
            return call("polygamma", u + ONE, v) * dv
    return _OF_FUNCTIONS[f.op](u, f) * du


def derivative_along(f: Expression, part: Expression) -> Expression:
    """With respect to a part of f, such as log(x), through which alone its column enters."""
    stand_in = column("\0")
    return derivative(f.substitute({part: stand_in}).simplify(), stand_in).substitute({stand_in: part})


def _voigt_partials(f: Expression) -> tuple[Expression, Expression, Expression]:
    """In x, σ and γ, of the Voigt profile V or its dispersion D.

    V + iD is an analytic function of x + iγ, with the derivative (i/π - (x + iγ)(V + iD))/σ². It falls as 1/s when
    all three arguments grow by a factor s, which gives the derivative in σ.
    """
    x, sigma, gamma = f.args
    profile, dispersion = call("voigt", *f.args), call("voigt_dispersion", *f.args)
    real = (gamma * dispersion - x * profile) / sigma**TWO
    imaginary = (number(1 / math.pi) - x * dispersion - gamma * profile) / sigma**TWO
    in_x, in_gamma = (real, -imaginary) if f is profile else (imaginary, real)
    return in_x, -(f + x * in_x + gamma * in_gamma) / sigma, in_gamma


def corners(f: Expression) -> list[Expression]:
    """The expressions at whose zeros f has a corner or a jump that its parameters can move, as x - k in abs(x - k)."""
    found = []
    for node in f.nodes():
        if node.parameters and node.op in ("abs", "min", "max", *COMPARISONS):
            found.append(node.args[0] if node.op == "abs" else node.args[0] - node.args[1])
    return list(dict.fromkeys(found))


def finite_derivative(values: Values, slope: Expression) -> Array:
    """The value of a derivative, with its limit where the chain rule gives 0 × ∞, and 0 where it has none."""
    found = values(slope)
    if np.isfinite(found.sum()):
        return found
    given = {node: value for node, value in values.known.items() if node.is_input or not node.args}
    limit = _Limits(given)(slope)
    return np.where(np.isfinite(limit), limit, 0.0)


class _Limits(Values):
    """Here 0 × ∞ is 0. That is the limit of the chain rule at a dose of 0, and where an exponential has saturated."""

    def compute(self, node: Expression) -> Any:
        value = super().compute(node)
        if node.op == "*":
            left, right = (self.known[arg] for arg in node.args)
            return np.where((left == 0) | (right == 0), 0.0, value)
        return value
