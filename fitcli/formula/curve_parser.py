"""The text of --curve to an expression, in which the names that are not columns are parameters."""

import math

from fitcli.data.columns import Columns
from fitcli.errors import UsageError, listed, quote
from fitcli.formula.arithmetic import ArithmeticParser
from fitcli.formula.expression import ROW, Expression, call, column, number, parameter


class _CurveParser(ArithmeticParser):
    """A name that is exactly a column's is data, and any other is a parameter."""

    def _named(self, is_exponent: bool) -> Expression | None:
        start = self.at
        found = self.column(exactly=True)
        if found and not found.name.replace(".", "", 1).isdecimal():
            return column(found.name)
        self.at = start
        return None

    def _other_name(self) -> Expression:
        if (word := self.match(r"[^\W\d]\w*")) is None:
            raise self.fault("expected a name or a number", "a product is written with *, as in 2*x")
        if word[0] in self.columns.positions:
            return column(word[0])
        return {"pi": number(math.pi), "row": ROW}.get(word[0], parameter(word[0]))


def parse_curve(text: str, columns: Columns) -> Expression:
    parser = _CurveParser(text, columns)
    curve = _with_eulers_number(parser.whole())
    parser.check_numeric(curve, 0)
    if not curve.columns:
        raise UsageError(
            f"the curve {quote(text)} names no column of {columns.source}",
            f"a name is data only if it is exactly one of {listed(map(quote, columns.positions), 12)}"
            + ("; -x says which one x stands for" if "x" in curve.parameters else ""),
        )
    return curve


def _with_eulers_number(curve: Expression) -> Expression:
    """e^u is exp(u) where u holds a column. If e also stands elsewhere, as drc's EC50 does, it is a parameter."""
    e = parameter("e")

    def rewritten(node: Expression) -> Expression:
        if node.op == "^" and node.args[0] is e and node.args[1].columns:
            return call("exp", rewritten(node.args[1]))
        return Expression(node.op, tuple(map(rewritten, node.args)), node.value, node.name)

    with_exp = rewritten(curve)
    return curve if "e" in with_exp.parameters else with_exp
