"""What text in quotes means beside the thing that it is compared with: a level, a date, or a length of time."""

import re
from datetime import UTC, datetime, timedelta
from typing import Protocol

from fitcli.data.columns import Columns, why_not_numeric
from fitcli.errors import UsageError, listed, quote
from fitcli.formula import calendar
from fitcli.formula.expression import CALENDAR, Expression, call, number

DATE_HINT = "write it as '2026-02-01' or '2026-02-01 13:30'"
_DAY = timedelta(days=1)
_LARGEST_EXACT_INTEGER = 2**53  # in a double
_LONG_WHOLE_NUMBER = re.compile(r"-?[0-9]{16,}")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


class _Parser(Protocol):
    """What a comparison needs of the parser that met it."""

    text: str
    at: int
    columns: Columns

    def kind_of(self, node: Expression) -> str | None: ...

    def joined(self, op: str, *args: Expression, at: int) -> Expression: ...

    def fault(self, problem: str, hint: str = "", at: int | None = None) -> UsageError: ...


def compared(parser: _Parser, op: str, left: Expression, right: Expression, at: int) -> Expression:
    """The comparison, with any quoted text on its right."""
    if left.op == "quoted" or not left.columns:
        op, left, right = _MIRRORED[op], right, left
    kind = parser.kind_of(left)
    if op in ("==", "!=") and kind == "number":
        right = _with_every_digit(parser, left, right, at)
    if right.op != "quoted":
        if kind == "date" and not right.columns:  # 2026-02-01 would be the number 2023
            raise parser.fault("a date must be in quotes", f"as in {left.text} {op} '2026-02-01'", at)
        return parser.joined(op, left, right, at=at)
    value: float | None
    if left.op in CALENDAR:
        value = calendar.value_of(left.op, right.name)
        hint = f"choose from {listed(calendar.LEVELS[left.op].values(), 12)}"
    elif kind == "duration":
        value, hint = _length_in_days(right.name), "write it as '1:30' or '1:30:00', from the hours"
    elif kind == "date" or (left.args and any(parser.kind_of(node) == "date" for node in left.nodes())):
        value, hint = date_in_days(right.name), DATE_HINT
    elif kind is not None and op in ("==", "!="):
        return call(op, left, right)
    elif kind == "text" and parser.columns[left.name].levels is not None:
        raise why_not_numeric(parser.columns[left.name], parser.columns.source)
    else:
        raise parser.fault("a level can only be compared with a column, by == or !=", "numbers take no quotes", at)
    if value is None:
        raise parser.fault(f"{quote(right.name)} can't be a value of {left.label}", hint, at)
    return call(op, left, Expression("quoted", (number(value),), name=right.name))


def _with_every_digit(parser: _Parser, left: Expression, right: Expression, at: int) -> Expression:
    """A long identifier as text, since as a double it would equal its neighbours too."""
    if right.op == "column" and any(map(_LONG_WHOLE_NUMBER.fullmatch, parser.columns[left.name].cells)):
        raise parser.fault(f"{left.text} holds numbers too long to compare exactly with another column", at=at)
    if right.op != "number" or abs(right.value) < _LARGEST_EXACT_INTEGER:
        return right
    spelled = (found for found in _LONG_WHOLE_NUMBER.findall(parser.text, 0, parser.at) if float(found) == right.value)
    return next((Expression("quoted", name=digits) for digits in reversed(list(spelled))), right)


def date_in_days(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)) / _DAY


def _length_in_days(text: str) -> float | None:
    parts = re.fullmatch(r"(-?)([0-9]{1,9}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?", text.strip())
    if parts is None:
        return None
    days = timedelta(hours=int(parts[2]), minutes=int(parts[3]), seconds=float(parts[4] or 0)) / _DAY
    return -days if parts[1] else days
