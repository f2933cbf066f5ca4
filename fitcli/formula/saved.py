"""Expressions and terms as plain JSON. Reading checks everything, and raises ValueError at a fault."""

import sys
from typing import Any

from fitcli import limits
from fitcli.formula.expression import CALENDAR, FUNCTIONS, OPERATIONS, ROW, Expression, call, column, number
from fitcli.formula.terms import Factor, Term, Variable, variable_of


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"bad {what}")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def expression_to_json(expression: Expression) -> Any:
    """log(x + 1) is ["log", ["+", {"column": "x"}, 1.0]]."""
    if expression.op == "number":
        return expression.value
    args = [expression_to_json(arg) for arg in expression.args]
    if expression.op == "quoted":
        return {"quoted": expression.name, "value": args[0] if args else None}
    return [expression.op, *args] if args else {expression.op: expression.name}


def expression_from_json(value: Any) -> Expression:
    size = 0

    def read(item: Any) -> Expression:
        nonlocal size
        size += 1
        _require(size <= limits.EXPRESSION_SIZE, "size of an expression")
        if _is_number(item):
            return number(item)
        if isinstance(item, dict) and item.keys() == {"quoted", "value"}:
            text, meaning = item["quoted"], item["value"]
            _require(isinstance(text, str) and (meaning is None or _is_number(meaning)), "quoted text")
            return Expression("quoted", () if meaning is None else (number(meaning),), name=text)
        if isinstance(item, dict) and len(item) == 1:
            [(op, name)] = item.items()
            leaf = Expression(op, name=name)
            _require(isinstance(name, str) and (op in ("column", "parameter") or leaf == ROW), "name in an expression")
            return leaf
        if isinstance(item, list) and item[:1] == ["ns"]:
            df, place, *knots = item[2:]
            _require(
                all(map(_is_number, item[2:])) and len(knots) == df + 1 and place in range(1, len(knots)), "spline"
            )
            _require(knots == sorted(knots) and knots[0] < knots[1] and knots[-2] < knots[-1], "knots")
            return call("ns", *map(read, item[1:]))
        _require(isinstance(item, list) and len(item) - 1 in OPERATIONS and isinstance(item[0], str), "expression")
        _require(item[0] != "quoted" and item[0] in OPERATIONS[len(item) - 1], "operator")
        return call(item[0], *map(read, item[1:]))

    return read(value)


def variable_to_json(variable: Variable) -> dict[str, Any]:
    if variable.derivation is None:
        return {"column": variable.name}
    return {"expression": expression_to_json(variable.derivation)}


def variable_from_json(value: Any) -> Variable:
    """Other keys may stand beside the variable's own."""
    _require(isinstance(value, dict) and ("column" in value) != ("expression" in value), "variable")
    expression = expression_from_json(value["expression"]) if "expression" in value else _after_steps(value)
    levels = sum(node.op == "quoted" and not node.args for node in expression.nodes())
    tests = sum(node.is_level_test and node.args[0].op == "column" for node in expression.nodes())
    _require(not expression.parameters and levels == tests, "expression of a term")
    return variable_of(expression)


def _after_steps(value: dict[str, Any]) -> Expression:
    """A column, to which format 1 may add steps: each is a function's name or an exponent."""
    steps = value.get("steps", [])
    _require(isinstance(value["column"], str), "column")
    _require(isinstance(steps, list) and len(steps) <= limits.EXPRESSION_DEPTH, "step")
    expression = column(value["column"])
    for step in steps:
        _require(step in FUNCTIONS if isinstance(step, str) else _is_number(step) and step != 0, "step")
        expression = call(step, expression) if isinstance(step, str) else call("^", expression, number(step))
    return expression


def term_to_json(term: Term) -> list[dict[str, Any]]:
    return [
        variable_to_json(factor.variable) | ({"category": True} if factor.is_category else {"power": factor.power})
        for factor in term.factors
    ]


def term_from_json(value: Any) -> Term:
    _require(isinstance(value, list) and value, "term")
    term = Term.of(map(_factor_from_json, value))
    _require(all(factor.power <= limits.POWER for factor in term.factors), "power of a term")
    return term


def _factor_from_json(value: Any) -> Factor:
    variable = variable_from_json(value)
    if "category" in value:
        has_levels = variable.expression.op in ("column", *CALENDAR) or variable.expression.is_condition
        _require(value["category"] is True and has_levels, "category")
        return Factor(variable, 0)
    _require(type(value.get("power")) is int and value["power"] > 0, "power of a term")
    return Factor(variable, value["power"])
