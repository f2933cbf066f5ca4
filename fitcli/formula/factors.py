"""An expression as a factor: whole powers are kept apart, since those can be centred and multiplied exactly."""

from fitcli import limits
from fitcli.errors import UsageError
from fitcli.formula.expression import FUNCTIONS, Expression, call, number
from fitcli.formula.terms import Factor, variable_of


def factor_of(node: Expression) -> Factor:
    """The spellings of one thing, such as 1/x^2 and x^-2, give one factor."""
    if node.op == "^" and node.args[1].op == "number":
        return raised(factor_of(node.args[0]), node.args[1].value)
    if node.op == "/" and node.args[0] == number(1):
        return raised(factor_of(node.args[1]), -1)
    if node.op in FUNCTIONS:
        node = call(node.op, factor_of(node.args[0]).expression)
    return Factor(variable_of(node))


def raised(factor: Factor, exponent: float) -> Factor:
    total = factor.power * exponent
    if not 0 < abs(total) <= limits.POWER:
        raise UsageError(f"the power of {factor.variable.name} must be within ±{limits.POWER}, and not 0")
    if exponent > 0 and float(exponent).is_integer():
        return Factor(factor.variable, int(total))
    if exponent == -1:
        return Factor(variable_of(call("^", factor.variable.expression, number(total))))
    return Factor(variable_of(call("^", factor.expression, number(exponent))))
