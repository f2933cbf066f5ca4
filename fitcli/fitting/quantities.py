"""Functions of the parameters, as --derive and --test write them, and their errors by the delta method.

A quantity g(θ) has the variance ∇gᵀ V ∇g, where V is the covariance of θ. Any leading axes are groups.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array, safe_norm
from fitcli.core.inference.coefficients import COEFFICIENT_FIELDS
from fitcli.core.inference.covariance import Uncertainty
from fitcli.core.inference.distributions import critical_value
from fitcli.core.numerics.basis import Basis
from fitcli.data.columns import Columns
from fitcli.errors import UsageError, listed, quote
from fitcli.fitting.parameters import Parameters, squeezed, theta_symbols
from fitcli.formula.curve_parser import NAMED_CURVES, curve_name
from fitcli.formula.derivatives import derivative
from fitcli.formula.expression import BINDING, ZERO, Expression, number, parameter
from fitcli.formula.expression_parser import ArithmeticParser
from fitcli.options.spec import Spec

_LEVEL = r"\[.*?\](?=:|$)"  # in a name such as region[w]:x
_NAME_END = r"(?<=[^\s(])(?=\s*(?:$|[-+*/^),=<>!&|]))"  # where an operator, a comma or a closing bracket follows
_MOST_SPACES_IN_A_NAME = 20

_Terms = tuple[tuple[str, tuple[str, ...]], ...]  # each with the names of its parameters


class Questions(NamedTuple):
    """The parsed --derive and --test of a model."""

    names: Sequence[str]  # of the parameters
    derived: Mapping[str, Expression]
    hypotheses: Mapping[str, list[Expression]]  # for each text, what it says is 0
    held: Sequence[int] = ()  # the positions of the parameters that are known exactly


def questions_of(spec: Spec, parameters: Parameters, terms: Mapping[str, Sequence[str]] | None = None) -> Questions:
    """Parses the spec's --derive and --test, after the quantities that a named curve derives by itself.

    `terms` has the names of each term's parameters.
    """
    derive = spec.derive
    if name := curve_name(spec.curve or ""):
        derive = (*NAMED_CURVES[name].derived, *derive)
    by_term = tuple((term, tuple(names)) for term, names in (terms or {}).items())
    questions = _parsed(tuple(parameters.names), parameters.has_intercept, by_term, derive, spec.tests)
    return questions._replace(held=list(parameters.held))


@lru_cache(maxsize=8)  # every group asks the same
def _parsed(
    names: tuple[str, ...], has_intercept: bool, terms: _Terms, derive: tuple[str, ...], test: tuple[str, ...]
) -> Questions:
    """The parsed texts, each of which may use the quantities that were derived before it."""
    scope = _Scope(names, has_intercept, terms)
    derived: dict[str, Expression] = {}
    for text in derive:
        for name, expression in _QuantityParser(text, scope).definitions():
            if name in names or name in derived:
                raise UsageError(f"the model already has {quote(name)}", "give the quantity another name")
            members = {name + level: member for level, member in scope.expanded(expression, text).items()}
            for member_name, member in members.items():
                scope.add(member_name, member)
            derived |= members
    hypotheses = {}
    for text in test:
        differences = _QuantityParser(text, scope).differences()
        members_of = (scope.expanded(difference, text).values() for difference in differences)
        hypotheses[text.strip()] = list(dict.fromkeys(member for members in members_of for member in members))
    return Questions(names, derived, hypotheses)


class _Scope:
    """The names that an expression may use. One without its level, as region for region[w], means each level."""

    def __init__(self, names: Sequence[str], has_intercept: bool, terms: _Terms) -> None:
        self._names, self._symbols = names, theta_symbols(len(names), has_intercept)
        self._exact: dict[str, Expression] = {}
        self._loose: dict[str, set[Expression]] = {}  # whatever the spaces and the letter case
        self._members: dict[Expression, dict[str, Expression]] = {}  # by level
        for name in names:
            self._define(name, parameter(name))
        for term, own_names in terms:
            for name in own_names:
                self._add_member(term, _levels(name) if _stem(name) == term else f"[{name}]", parameter(name))
        for name, symbol in zip(names, self._symbols, strict=True):
            if not terms:
                self.add(name, parameter(name))
            for spelling in (symbol, symbol.replace("theta", "θ")):
                self._define(spelling, parameter(name))

    def _define(self, name: str, meaning: Expression) -> None:
        if self._exact.setdefault(name, meaning) is meaning:
            self._loose.setdefault(squeezed(name), set()).add(meaning)

    def _add_member(self, stem: str, level: str, meaning: Expression) -> None:
        if level:
            placeholder = parameter(f"{stem}[]")
            self._define(stem, placeholder)
            self._members.setdefault(placeholder, {})[level] = meaning

    def add(self, name: str, meaning: Expression) -> None:
        self._define(name, meaning)
        self._add_member(_stem(name), _levels(name), meaning)

    @property
    def longest_name(self) -> int:
        return max(map(len, self._exact))

    def find(self, text: str) -> Expression | None:
        matches = self._loose.get(squeezed(text), set())
        return self._exact.get(text) or (next(iter(matches)) if len(matches) == 1 else None)

    def unknown(self, name: str) -> UsageError:
        known = (f"{symbol} ({name})" for symbol, name in zip(self._symbols, self._names, strict=True))
        hint = f"it has {listed(known, 12)}"
        stem = self.find(_stem(name))
        if stem in self._members:
            hint = f"it has {listed(_stem(name) + level for level in self._members[stem])}; a baseline's effect is 0"
        elif stem:
            hint = f"write {_stem(name)}; to compare the groups of a curve, add --share none"
        return UsageError(f"the model has no parameter {quote(name)}", hint)

    def expanded(self, expression: Expression, text: str) -> dict[str, Expression]:
        """The expression at each level, or at the level "" if it names only single parameters."""
        used = {node: self._members[node] for node in map(parameter, expression.parameters) if node in self._members}
        if not expression.parameters:
            raise UsageError(f"{quote(text)} must depend on a parameter", f"the model has {listed(self._names, 12)}")
        if not used:
            return {"": expression}
        levels, *others = (members.keys() for members in used.values())
        if any(other != levels for other in others):
            raise UsageError(f"{quote(text)} joins terms whose levels differ", "name each level, as in region[w]")
        return {
            level: expression.substitute({node: members[level] for node, members in used.items()}) for level in levels
        }


def _stem(name: str) -> str:
    return re.sub(_LEVEL, "", name)


def _levels(name: str) -> str:
    return "".join(re.findall(_LEVEL, name))


class _QuantityParser(ArithmeticParser):
    """Parses arithmetic on parameters.

    The longest name wins over the syntax, so x^2 is that term's parameter if the model has one.
    """

    def __init__(self, text: str, scope: _Scope) -> None:
        super().__init__(text, Columns([], ""))
        self._scope, self._reach = scope, scope.longest_name + _MOST_SPACES_IN_A_NAME
        self._name_ends = [end.start() for end in re.finditer(_NAME_END, text)]

    def definitions(self) -> list[tuple[str, Expression]]:
        """Parses NAME = EXPR, ... into names and expressions. A quantity without a name goes by its text."""
        definitions: list[tuple[str, Expression]] = []
        while not definitions or self.take(","):
            named, start = self.match(r"([^=<>!,\[`]+?)\s*=(?!=)"), self.at
            expression = self.expression()
            self.check_numeric(expression, start)
            definitions.append((named[1] if named else self.text[start : self.at].strip(), expression))
        self.finish()
        return definitions

    def differences(self) -> list[Expression]:
        """Parses equations such as a = b, c = d = 0 into the differences that they set to zero.

        An expression that stands alone is set against 0.
        """
        differences: list[Expression] = []
        while not differences or self.take(","):
            sides = [self._side()]
            while self.take("==", "="):
                sides.append(self._side())
            last = sides.pop() if len(sides) > 1 else ZERO
            differences += [side - last for side in sides]
        if self.peek("<", ">", "!="):
            raise self.fault("a hypothesis is an equation", "write a = b; the test is two-sided")
        self.finish()
        return differences

    def _side(self) -> Expression:
        start, side = self.at, self.expression(BINDING["+"])
        self.check_numeric(side, start)
        return side

    def _named(self, is_exponent: bool) -> Expression | None:
        if quoted := self.match(r"`(.*?)`"):
            return self._known(quoted[1])
        for end in reversed(self._name_ends):
            spelled = self.text[self.at : end] if end <= self.at + self._reach else ""
            if spelled and not spelled.isdecimal() and (found := self._scope.find(spelled)):
                self.at = end
                return found
        return None

    def _other_name(self) -> Expression:
        if (word := self.match(r"(?:[\w.:]|\[.*?\])+")) is None:
            raise self.fault("expected a name or a number")
        return number(math.pi) if word[0] == "pi" else self._known(word[0])

    def _known(self, name: str) -> Expression:
        if found := self._scope.find(name):
            return found
        raise self._scope.unknown(name)


def values_and_gradients(quantities: Sequence[Expression], names: Sequence[str], theta: Array) -> tuple[Array, Array]:
    """The quantities' values (..., quantities) and gradients (..., quantities, parameters) at θ (..., parameters)."""
    positions = {name: position for position, name in enumerate(names)}
    values = np.empty((*theta.shape[:-1], len(quantities)))
    gradients = np.zeros((*values.shape, len(names)))
    for row, quantity in enumerate(quantities):
        known = {name: theta[..., positions[name]] for name in quantity.parameters}
        values[..., row] = quantity.evaluate(known)
        for name in known:
            gradients[..., row, positions[name]] = derivative(quantity, parameter(name)).evaluate(known)
    return np.where(np.isfinite(values), values, np.nan), gradients


def working_gradients(gradients: Array, held: Sequence[int], basis: Basis, without_error: Array) -> Array:
    """The gradients in working coordinates, which are those of the covariance.

    They are NaN for a quantity that depends on a parameter whose error is unknown.
    """
    gradients = gradients.copy()
    gradients[..., list(held)] = 0
    is_unknown = ((gradients != 0) & without_error[..., None, :]).any(axis=-1) | ~np.isfinite(gradients).all(axis=-1)
    return np.where(is_unknown[..., None], np.nan, basis.to_raw.transposed(gradients))


def derived_table(
    questions: Questions,
    estimates: Array,
    basis: Basis,
    uncertainty: Uncertainty | None,
    *,
    level: float,
    without_error: Array,
) -> Array:
    """The estimates, errors and Wald intervals of the derived quantities, as (..., quantities, COEFFICIENT_FIELDS).

    There is no t or p, as 0 is seldom of interest.
    """
    values, gradients = values_and_gradients(list(questions.derived.values()), questions.names, estimates)
    table = np.full((*values.shape, len(COEFFICIENT_FIELDS)), np.nan)
    table[..., 0] = values
    if uncertainty is not None:
        errors = safe_norm(working_gradients(gradients, questions.held, basis, without_error) @ uncertainty.cov_factor)
        errors[np.isnan(values)] = np.nan
        reach = critical_value(level, uncertainty.degrees_of_freedom[..., None]) * errors
        table[..., 1], table[..., -2], table[..., -1] = errors, values - reach, values + reach
    return table


def derived_notices(questions: Questions, derived: Array, table: Array) -> Iterator[str]:
    """Notices of why a derived quantity has no value, or has no standard error though the fit has some."""
    for (name, quantity), (value, error, *_) in zip(questions.derived.items(), derived.tolist(), strict=True):
        if math.isnan(value):
            yield f"{name} has no value{where_undefined(quantity, questions.names, table[:, 0])}"
        elif math.isnan(error) and not np.isnan(table[:, 1]).all():
            lacking = [each for each in quantity.parameters if np.isnan(table[questions.names.index(each), 1])]
            reason = (
                f"there is none for {listed(lacking)}" if lacking else "its slope is infinite, or precision ran out"
            )
            yield f"{name} has no standard error, as {reason}"


def where_undefined(quantity: Expression, names: Sequence[str], estimates: Array) -> str:
    """The reason why a quantity has no value, as a clause to end a sentence with."""
    values = {name: float(estimates[names.index(name)]) for name in quantity.parameters}
    if lacking := [name for name, value in values.items() if math.isnan(value)]:
        return f", as there is no estimate for {listed(lacking)}"
    return f" where {listed(f'{name} = {value:.6g}' for name, value in values.items())}"
