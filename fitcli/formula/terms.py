"""Terms: products of powers of functions of columns, and of categories."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array

FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "log": np.log,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "sin": np.sin,
    "cos": np.cos,
}
_INVERSES: dict[str, Callable[[Array], Array]] = {
    "log": np.exp,
    "log10": lambda values: 10.0**values,
    "sqrt": lambda values: np.maximum(values, 0) ** 2,
    "exp": np.log,
}


class Variable(NamedTuple):
    """A column after some steps, each a function's name or an exponent."""

    column: str
    steps: tuple[str | float, ...] = ()

    def label(self, power: int = 1) -> str:
        text, is_bare = self.column, True
        for step in (*self.steps, *[power] * (power != 1)):
            if isinstance(step, str):
                text, is_bare = f"{step}({text})", True
            else:
                text = (text if is_bare else f"({text})") + f"^{abs(step):g}" * (abs(step) != 1)
                text, is_bare = "1/" * (step < 0) + text, False
        return text

    def evaluate(self, values: Array) -> Array:
        for step in self.steps:
            values = FUNCTIONS[step](values) if isinstance(step, str) else values**step
            if len(self.steps) > 1:  # exp(log(0)) is as undefined as log(0)
                values = np.where(np.isinf(values), np.nan, values)
        return values


class Factor(NamedTuple):
    variable: Variable
    power: int = 1  # 0 marks a category

    @property
    def is_category(self) -> bool:
        return self.power == 0


class Term(NamedTuple):
    factors: tuple[Factor, ...]

    @classmethod
    def of(cls, factors: Iterable[Factor]) -> "Term":
        powers: dict[tuple[Variable, bool], int] = {}
        for factor in factors:
            key = (factor.variable, factor.is_category)
            powers[key] = powers.get(key, 0) + factor.power
        return cls(tuple(Factor(variable, power) for (variable, _), power in powers.items()))

    @classmethod
    def plain(cls, variable: Variable) -> "Term":
        return cls((Factor(variable),))

    @property
    def key(self) -> frozenset[Factor]:
        return frozenset(self.factors)

    @property
    def numeric(self) -> list[Factor]:
        return [factor for factor in self.factors if factor.power]

    @property
    def categories(self) -> list[str]:
        return [factor.variable.column for factor in self.factors if factor.is_category]

    @property
    def columns(self) -> list[str]:
        return [factor.variable.column for factor in self.factors]

    @property
    def is_column(self) -> bool:
        return len(self.factors) == 1 and self.factors[0].power == 1 and not self.factors[0].variable.steps

    def label(self, levels: Iterable[str] = ()) -> str:
        """With a level for each category, the name of one column of the term."""
        brackets = iter(f"[{level}]" for level in levels)
        return ":".join(
            factor.variable.column + next(brackets, "") if factor.is_category else factor.variable.label(factor.power)
            for factor in self.factors
        )

    def evaluate(self, column: Callable[[str], Array]) -> Array:
        first, *rest = (f.variable.evaluate(column(f.variable.column)) ** f.power for f in self.factors)
        for values in rest:
            first = first * values
        return np.asarray(first)

    def undo(self, values: Array) -> Array | None:
        """The column's values from the term's, where there is one way back. An even power gives its positive root."""
        if len(self.factors) > 1:
            return None
        variable, power = self.factors[0]
        for step in reversed((*variable.steps, float(power))):
            if not isinstance(step, str):
                is_odd = step % 2 == 1
                values = np.sign(values) * np.abs(values) ** (1 / step) if is_odd else values ** (1 / step)
            elif step in _INVERSES:
                values = _INVERSES[step](values)
            else:
                return None
        return values
