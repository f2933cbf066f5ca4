"""Expressions and terms as plain JSON. Reading checks everything, and raises ValueError at a fault."""

import sys
from typing import Any

from fitcli import limits
from fitcli.formula.expression import BINARY, ROW, UNARY, Expression, call, number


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
        _require(isinstance(item, list) and len(item) in (2, 3) and isinstance(item[0], str), "expression")
        _require(item[0] != "quoted" and item[0] in (UNARY if len(item) == 2 else BINARY), "operator")
        return call(item[0], *map(read, item[1:]))

    return read(value)
