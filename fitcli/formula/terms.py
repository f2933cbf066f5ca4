"""Terms: products of powers of variables, and of categories."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.formula.expression import BINDING, Expression, call, column, number


class Variable(NamedTuple):
    """A column, or under the name that a report gives it, an expression of columns."""

    name: str
    derivation: Expression | None = None

    @property
    def expression(self) -> Expression:
        return self.derivation or column(self.name)

    @property
    def columns(self) -> list[str]:
        return self.derivation.columns if self.derivation else [self.name]

    def evaluate(self, values_of: Callable[[str], Array]) -> Array:
        if self.derivation is None:
            return values_of(self.name)
        return self.derivation.evaluate({name: values_of(name) for name in self.columns}, strict=True)


def variable_of(expression: Expression) -> Variable:
    if expression.op == "column":
        return Variable(expression.name)
    reads_as_one_term = expression.op not in BINDING or expression.op in ("/", "^")
    return Variable(expression.label if reads_as_one_term else f"I({expression.label})", expression)


class Factor(NamedTuple):
    variable: Variable
    power: int = 1  # 0 marks a category

    @property
    def is_category(self) -> bool:
        return self.power == 0

    @property
    def expression(self) -> Expression:
        base = self.variable.expression
        return base if self.power <= 1 else call("^", base, number(self.power))

    def label(self) -> str:
        return self.variable.name if self.power <= 1 else self.expression.label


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
        """The same for a:b and b:a."""
        return frozenset(self.factors)

    @property
    def numeric(self) -> list[Factor]:
        return [factor for factor in self.factors if factor.power]

    @property
    def categories(self) -> list[str]:
        return [factor.variable.name for factor in self.factors if factor.is_category]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.factors for name in factor.variable.columns))

    @property
    def expression(self) -> Expression:
        return reduce(partial(call, "*"), (factor.expression for factor in self.factors))

    @property
    def is_column(self) -> bool:
        return len(self.factors) == 1 and self.factors[0].power == 1 and self.factors[0].variable.derivation is None

    def label(self, levels: Iterable[str] = ()) -> str:
        """With a level for each category, the name of one column of the term."""
        brackets = (f"[{level}]" for level in levels)
        return ":".join(
            factor.label() + next(brackets, "") if factor.is_category else factor.label() for factor in self.factors
        )

    def evaluate(self, values_of: Callable[[str], Array]) -> Array:
        first, *rest = (factor.variable.evaluate(values_of) ** factor.power for factor in self.factors)
        for values in rest:
            first = first * values
        return np.asarray(first)

    def undo(self, values: Array) -> Array | None:
        """The column's values from the term's, where there is one way back. An even power gives its positive root."""
        from fitcli.formula.undoing import undone

        if len(self.factors) > 1 or len(self.columns) != 1:
            return None
        return undone(self.factors[0].expression, values)
