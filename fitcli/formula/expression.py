"""One tree for all arithmetic: terms, weights, conditions, curves and their derivatives."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from fitcli.arrays import Array
from fitcli.formula import calendar
from fitcli.formula.splines import spline_column

Operation = Callable[..., Any]

_HIGH_ROOT = 0.05  # below this exponent, even the largest double gives a power of under 16 digits


def _special(name: str) -> Operation:
    """A function of scipy.special, which is slow to import."""

    def function(*operands: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*operands)

    return function


FUNCTIONS: dict[str, Operation] = {
    "log": np.log,
    "log10": np.log10,
    "log2": np.log2,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
    "floor": np.floor,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "erf": _special("erf"),
    "erfc": _special("erfc"),
    "gamma": _special("gamma"),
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


def _power(base: Array, exponent: Array) -> Any:
    """A high root of a base that has overflowed is undefined, as it would have had an ordinary size."""
    powers = base ** (exponent if exponent.ndim else float(exponent))  # numpy has quick ways with a plain 2, 0.5 or -1
    is_high_root = np.abs(exponent) < _HIGH_ROOT
    return np.where(is_high_root & np.isinf(base), np.nan, powers) if is_high_root.any() else powers


def _voigt_dispersion(x: Array, sigma: Array, gamma: Array) -> Any:
    """Im w(z)/(σ√(2π)), for the Faddeeva function w at z = (x + iγ)/(σ√2). The Voigt profile is the real part."""
    return _special("wofz")((x + 1j * gamma) / (sigma * math.sqrt(2))).imag / (sigma * math.sqrt(2 * math.pi))


# What a user can write, by the number of its arguments.
OPERATIONS: dict[int, dict[str, Operation]] = {
    1: {**FUNCTIONS, **CALENDAR, "neg": np.negative, "not": lambda truth: 1 - truth, "quoted": lambda value: value},
    2: {
        "+": np.add,
        "-": np.subtract,
        "*": np.multiply,
        "/": np.divide,
        "^": _power,
        "min": np.minimum,
        "max": np.maximum,
        "and": _both,
        "or": _either,
        **{sign: _comparison(holds) for sign, holds in COMPARISONS.items()},
    },
    3: {"voigt": _special("voigt_profile")},
}
_ONLY_IN_DERIVATIVES: dict[str, Operation] = {
    "sign": np.sign,
    "nan_to_zero": lambda value: np.where(np.isnan(value), 0.0, value),
    "polygamma": _special("polygamma"),
    "voigt_dispersion": _voigt_dispersion,
}
_COMPUTE: dict[str, Operation] = (
    OPERATIONS[1] | OPERATIONS[2] | OPERATIONS[3] | _ONLY_IN_DERIVATIVES | {"ns": spline_column}
)
# How tightly each operator binds. Names, numbers and calls bind tightest.
BINDING = {"or": 1, "and": 2, "not": 3, **dict.fromkeys(COMPARISONS, 4), "+": 5, "-": 5, "*": 6, "/": 6}
BINDING |= {"neg": 7, "^": 8}
_TIGHTEST = 9


class Expression:
    """A leaf, or a key of OPERATIONS with its arguments. It is never changed.

    The leaves are "number", "column", "parameter", and "row" for the row's number. "quoted" is text in quotes:
    its argument is the number that it stands for, as with a date, and a level has none.

    Equal expressions are one object. So they compare and hash at once, and a part that repeats is computed once.
    """

    op: str
    args: tuple["Expression", ...]
    value: float  # of a number
    name: str  # of any other leaf, or the quoted text
    columns: list[str]  # in order of first appearance, with "row" where it uses the row's number
    parameters: list[str]  # in order of first appearance

    _made: ClassVar[WeakValueDictionary[tuple[Any, ...], "Expression"]] = WeakValueDictionary()

    def __new__(cls, op: str, args: tuple["Expression", ...] = (), value: float = 0.0, name: str = "") -> "Expression":
        if known := cls._made.get((op, args, value, name)):
            return known
        node = super().__new__(cls)
        node.op, node.args, node.value, node.name = op, args, value, name
        node.columns = [name] if op in ("column", "row") else _in_order([arg.columns for arg in args])
        node.parameters = [name] if op == "parameter" else _in_order([arg.parameters for arg in args])
        return cls._made.setdefault((op, args, value, name), node)

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self.op, self.args, self.value, self.name)

    def __repr__(self) -> str:
        return f"Expression({self.text})"

    def __add__(self, other: "Expression") -> "Expression":
        return simplified("+", self, other)

    def __sub__(self, other: "Expression") -> "Expression":
        return simplified("-", self, other)

    def __mul__(self, other: "Expression") -> "Expression":
        return simplified("*", self, other)

    def __truediv__(self, other: "Expression") -> "Expression":
        return simplified("/", self, other)

    def __pow__(self, other: "Expression") -> "Expression":
        return simplified("^", self, other)

    def __neg__(self) -> "Expression":
        return simplified("neg", self)

    def nodes(self) -> Iterator["Expression"]:
        """Itself and all below it, from left to right."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting.extend(reversed(node.args))

    @property
    def is_condition(self) -> bool:
        return self.op in COMPARISONS or self.op in LOGIC

    @property
    def is_level_test(self) -> bool:
        """As g == 'a' is."""
        return self.op in COMPARISONS and self.args[1].op == "quoted" and not self.args[1].args

    @property
    def is_input(self) -> bool:
        """Whether the table gives its values. Only the reader sees labels, so it works out the tests of levels."""
        return self.op in ("column", "row") or self.is_level_test

    @property
    def inputs(self) -> list["Expression"]:
        """In order of first appearance."""
        return [node for node in _parts_in_order(self) if node.is_input]

    def substitute(self, replacements: Mapping["Expression", "Expression"]) -> "Expression":
        if self in replacements:
            return replacements[self]
        return Expression(self.op, tuple(arg.substitute(replacements) for arg in self.args), self.value, self.name)

    def simplify(self) -> "Expression":
        return simplified(self.op, *(arg.simplify() for arg in self.args)) if self.args else self

    def evaluate(self, values: Mapping[str, Any], strict: bool = False) -> Array:
        """`values` has an array or a number for each column and parameter, and they broadcast together.

        A test of a level goes by its text. With `strict`, an infinity on the way makes the result NaN:
        exp(log(0)) is as undefined as log(0).
        """
        given = [*self.inputs, *map(parameter, self.parameters)]
        known = {node: np.asarray(values[node.text if node.args else node.name], float) for node in given}
        return np.asarray((_StrictValues if strict else Values)(known)(self))

    @property
    def text(self) -> str:
        """With the fewest brackets that parse back to the same tree."""
        return _written(self, is_label=False)[0]

    @property
    def label(self) -> str:
        """For a report: names have no backticks, exponents are rounded, and x^-2 is 1/x^2."""
        return _written(self, is_label=True)[0]


def _in_order(lists: list[list[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))


ROW = Expression("row", name="row")


def number(value: float) -> Expression:
    return Expression("number", value=float(value) + 0.0)  # which turns -0 into 0


def column(name: str) -> Expression:
    return Expression("column", name=name)


def parameter(name: str) -> Expression:
    return Expression("parameter", name=name)


def call(op: str, *args: Expression) -> Expression:
    """An operator or a function, as in call("+", a, b) and call("exp", a)."""
    return Expression(op, args)


ZERO, ONE, TWO = number(0), number(1), number(2)


def simplified(op: str, *args: Expression) -> Expression:
    """As `call`, with constants folded, and without the zeros and ones that differentiation leaves behind."""
    if all(arg.op == "number" for arg in args):
        with np.errstate(all="ignore"):
            return number(_COMPUTE[op](*(np.float64(arg.value) for arg in args)))
    first, last = args[0], args[-1]
    if (op, first) in (("*", ZERO), ("/", ZERO)) or (op, last) == ("*", ZERO):
        return ZERO
    if (op, first) in (("+", ZERO), ("*", ONE)):
        return last
    if (op, last) in (("+", ZERO), ("-", ZERO), ("*", ONE), ("/", ONE), ("^", ONE)):
        return first
    if (op, first) == ("-", ZERO):
        return -last
    if op == first.op == "neg":
        return first.args[0]
    return Expression(op, args)


@lru_cache(maxsize=1 << 12)
def _parts_in_order(whole: Expression) -> list[Expression]:
    """Each distinct part once, after its own parts. A derivative may be too deep for recursion."""
    done: dict[Expression, None] = {}
    waiting = [whole]
    while waiting:
        node = waiting[-1]
        if missing := [arg for arg in reversed(node.args) if arg not in done and not node.is_input]:
            waiting += missing
        else:
            done[waiting.pop()] = None
    return list(done)


class Values:
    """The values of any expressions of some inputs and parameters. Each keeps the smallest shape that broadcasts."""

    def __init__(self, known: dict[Expression, Array]) -> None:
        """`known` gains each part as it is computed. More parameters may be added to it later."""
        self.known = known

    def __call__(self, whole: Expression) -> Array:
        known = self.known
        for node in _parts_in_order(whole):
            if node not in known:
                known[node] = self.compute(node) if node.op != "number" else np.asarray(node.value)
        return known[whole]

    def compute(self, node: Expression) -> Any:
        return _COMPUTE[node.op](*map(self.known.get, node.args))


class _StrictValues(Values):
    def compute(self, node: Expression) -> Any:
        def operand(arg: Expression) -> Array:
            return np.where(np.isinf(self.known[arg]), np.nan, self.known[arg]) if arg.args else self.known[arg]

        return _COMPUTE[node.op](*map(operand, node.args))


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
    if node.op == "ns":
        x, df, place = (operand(arg, 0) for arg in node.args[:3])
        return f"ns({x}, {df})[{place}]", _TIGHTEST
    if node.op not in BINDING:
        return f"{node.op}({', '.join(operand(arg, 0) for arg in node.args)})", _TIGHTEST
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
