"""Terms, which are products of variables and categories; the formula that lists them; and the roles of others."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial, reduce
from itertools import combinations_with_replacement
from typing import Literal, NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.errors import UsageError
from fitcli.formula.expression import BINDING, Expression, call, column, number

TargetKind = Literal["number", "positive", "count", "two classes", "many classes"]


class Variable(NamedTuple):
    """A column, or under the name that a report gives it, an expression of columns."""

    name: str
    derivation: Expression | None = None

    @property
    def expression(self) -> Expression:
        return self.derivation or column(self.name)

    @property
    def columns(self) -> list[str]:
        """But for those that are only in its `level_tests`."""
        return [node.name for node in self.derivation.inputs if not node.args] if self.derivation else [self.name]

    @property
    def level_tests(self) -> list[Expression]:
        """Such as g == 'a', whose values come from the labels."""
        return [node for node in self.derivation.inputs if node.args] if self.derivation else []

    @property
    def lacks_knots(self) -> bool:
        """Whether it is a column of a spline whose rows have not been read yet."""
        return self.derivation is not None and self.derivation.op == "ns" and len(self.derivation.args) == 3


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

    @classmethod
    def of_categories(cls, *names: str) -> "Term":
        return cls(tuple(Factor(Variable(name), 0) for name in names))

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
    def level_tests(self) -> list[Expression]:
        return list(dict.fromkeys(test for factor in self.factors for test in factor.variable.level_tests))

    @property
    def tested_columns(self) -> list[str]:
        """Those that its `level_tests` compare. They are read as labels, and are not among its `columns`."""
        return list(dict.fromkeys(test.args[0].name for test in self.level_tests))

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
        """`values_of` takes the name of a column, or the text of a test of a level."""
        names = (node.text if node.args else node.name for node in self.expression.inputs)
        return self.expression.evaluate({name: values_of(name) for name in names}, strict=True)

    def undo(self, values: Array) -> Array | None:
        """The column's values from the term's, where there is one way back. An even power gives its positive root."""
        if len(self.factors) > 1 or len(self.columns) != 1:
            return None
        return _undone(self.factors[0].expression, values)


class Roles(dict[str, Term]):
    """The term that each of --target, --weights, --by and the like was given, by the option's name.

    A role that labels the rows, such as "by", "cluster" or a target of classes, is a term of categories.
    """

    @property
    def target(self) -> Term:
        return self["target"]

    @property
    def weights(self) -> Term | None:
        """The term that the weights come from, which under --sigma is σ."""
        return self.get("sigma") or self.get("weights")

    @property
    def where(self) -> Expression | None:
        return self["where"].expression if "where" in self else None

    @property
    def columns(self) -> set[str]:
        """Those that have a role. One that is only in --where may still be a feature, so it is not here."""
        return {name for term in self.without("where").values() for name in (*term.columns, *term.tested_columns)}

    def without(self, *roles: str) -> "Roles":
        return Roles({role: term for role, term in self.items() if role not in roles})


class Formula(NamedTuple):
    """The right side of a model. For a curve, the terms are the columns that it uses."""

    terms: tuple[Term, ...]
    intercept: bool
    baselines: tuple[tuple[str, str], ...] = ()  # (category, level), where the user chose the first level
    is_default: bool = False  # whether fitcli chose the features
    curve: Expression | None = None
    fitted_weights: Expression | None = None  # a rule of the column "fitted", as 1/fitted^2
    uncertain_x: Expression | None = None  # the part of the curve whose errors --sigma-x gives
    effects: tuple[str, ...] = ()  # the columns whose levels are absorbed, in place of an intercept
    bases: tuple[tuple[str, str], ...] = ()  # (a factor's label, the poly() or ns() that it is a column of)
    without_baseline: tuple[tuple[int, str], ...] = ()  # (term, category): see `kept_baselines`

    @property
    def label(self) -> str:
        terms = " + ".join(term.label() for term in self.terms) or "1"
        return f"{terms} | {' + '.join(self.effects)}" if self.effects else terms

    @property
    def has_constant(self) -> bool:
        return self.intercept or bool(self.effects)

    @property
    def is_wide(self) -> bool:
        return len(self.terms) > limits.DIRECT_TERMS

    def first_date(self, dates: Collection[str]) -> str | None:
        """Of some columns, the first that the terms use as a time, and not merely as a label."""
        factors = (factor for term in self.terms for factor in term.factors)
        variables = (factor.variable for factor in factors if factor.power or factor.variable.derivation)
        return next((name for variable in variables for name in variable.columns if name in dates), None)

    def with_variables(self, replacements: Mapping[Variable, Variable]) -> "Formula":
        terms = (
            Term(tuple(Factor(replacements.get(variable, variable), power) for variable, power in term.factors))
            for term in self.terms
        )
        return self._replace(terms=tuple(terms))

    def whole_terms(self) -> dict[frozenset[str], tuple[str, list[int]]]:
        """The terms as R counts them, where poly() or ns() is one: by their factors, a label and the parts' places."""
        bases, wholes = dict(self.bases), dict[frozenset[str], tuple[str, list[int]]]()
        for place, term in enumerate(self.terms):
            names = [f"cat({f.label()})" if f.is_category else bases.get(f.label(), f.label()) for f in term.factors]
            key, label, places = frozenset(names), term.label(), []
            if key in wholes:
                label = ":".join(
                    f.label() if f.is_category else name for f, name in zip(term.factors, names, strict=True)
                )
                places = wholes[key][1]
            wholes[key] = label, [*places, place]
        return wholes

    def kept_baselines(self) -> list[tuple[int, str]]:
        """Each (term, category) that has a column for the baseline that the user named, as x:g has without x.

        Where fixed effects absorb x, one level must go after all, and `without_baseline` makes it that one.
        """
        named = dict(self.baselines)
        return [
            (place, name)
            for place, (term, contrasts, is_centred) in enumerate(
                zip(self.terms, self.contrasted(), self.centred(), strict=True)
            )
            for name, is_contrasted in zip(term.categories, contrasts, strict=True)
            if name in named and not is_contrasted and not (is_centred and term.numeric)
        ]

    def contrasted(self) -> list[tuple[bool, ...]]:
        """For each category of each term, whether its first level is left out as the baseline.

        As in R, it is where the rest of the term is in the model, or is the sum of an earlier term's levels.
        """
        if not any(factor.is_category for term in self.terms for factor in term.factors):
            return [() for _ in self.terms]
        present = {term.key for term in self.terms} | ({frozenset[Factor]()} if self.has_constant else set())
        present |= {Term.of_categories(name).key for name in self.effects}
        flags = []
        for term in self.terms:
            flags.append(tuple(term.key - {factor} in present for factor in term.factors if factor.is_category))
            if len(term.categories) == 1:
                present.add(frozenset(term.numeric))
        return flags

    def centred(self) -> list[bool]:
        """Which terms may have their variables measured from an origin: those whose lower terms all come first.

        (x - c)² holds some x and some 1, so it spans the same models as x² only beside those.
        """
        done = {(frozenset[Factor](), frozenset[str]())} if self.has_constant else set()
        flags = []
        for term, contrasts in zip(self.terms, self.contrasted(), strict=True):
            coding = frozenset(name for name, flag in zip(term.categories, contrasts, strict=True) if flag)
            is_product = len(term.factors) > 1 or term.factors[0].power > 1
            # With thousands of products the change of basis would itself be a square matrix.
            is_centred = not (is_product and self.is_wide) and all(
                (_lowered(term, factor), coding) in done for factor in term.numeric
            )
            flags.append(is_centred)
            if is_centred:
                done.add((term.key, coding))
        return flags


def _lowered(term: Term, factor: Factor) -> frozenset[Factor]:
    """The key of the term with one power of a factor taken out."""
    others = term.key - {factor}
    return others | {Factor(factor.variable, factor.power - 1)} if factor.power > 1 else others


def build_formula(features: list[Term], degree: int, intercept: bool) -> Formula:
    """Without repeats, and with all products of the numeric features up to the degree."""
    terms = list({term.key: term for term in features}.values())
    numeric = [term for term in terms if not term.categories]
    count = len(terms) - len(numeric) + math.comb(len(numeric) + degree, degree) - 1
    if count > limits.TERMS:
        size = f"{count:,}" if count < 1e15 else "over 1e15"
        raise UsageError(
            f"--degree {degree} on {len(numeric):,} features makes {size} terms; the limit is {limits.TERMS:,}",
            "lower the degree, or choose fewer features with -x",
        )
    if degree > 1 and not numeric:
        raise UsageError("--degree needs a numeric feature")
    for order in range(2, degree + 1):
        for parts in combinations_with_replacement(numeric, order):
            terms.append(Term.of(factor for part in parts for factor in part.factors))
    if any(factor.power > limits.POWER for term in terms for factor in term.factors):
        raise UsageError(f"the terms reach a power above the limit of {limits.POWER}")
    bases = {
        Factor(variable, power * order).label(): f"poly({Factor(variable, power).label()}, {degree})"
        for term in (numeric if degree > 1 else ())
        for variable, power in term.factors
        for order in range(1, degree + 1)
    }
    return Formula(tuple({term.key: term for term in terms}.values()), intercept, bases=tuple(bases.items()))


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


def _undone(node: Expression, values: Array) -> Array | None:
    """From an expression's values back to those of its one column, an operation at a time.

    None where several values of the column give the same result, or no rule leads back.
    """
    if not node.args:
        return values
    if len(node.args) == 1:
        return _undone(node.args[0], _INVERSES[node.op](values)) if node.op in _INVERSES else None
    if node.op not in _LEFT_OPERAND:
        return None
    left, right = node.args
    if not right.columns:
        return _undone(left, _LEFT_OPERAND[node.op](values, _value_of_constant(right)))
    if not left.columns:
        return _undone(right, _RIGHT_OPERAND[node.op](values, _value_of_constant(left)))
    is_odds = node.op == "/" and right.op == "-" and right.args[1] == left and not right.args[0].columns
    if is_odds:  # v = u/(c - u), as inside a logit
        return _undone(left, _value_of_constant(right.args[0]) / (1 + 1 / values))
    return None


def _value_of_constant(node: Expression) -> float:
    return np.float64(node.evaluate({}))  # which, unlike Python's float, may be divided by zero
