"""The text of --curve to an expression: a named curve of one x, or a formula whose unknown names are parameters."""

import math
import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.columns import Column, Columns
from fitcli.errors import DataError, UsageError, listed, quote
from fitcli.formula.column_choice import is_label
from fitcli.formula.expression import ROW, Expression, call, column, number, parameter
from fitcli.formula.expression_parser import TIME_KINDS, ArithmeticParser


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


class NamedCurve(NamedTuple):
    formula: str
    above: tuple[str, str] | None = None  # in the canonical form, the first of these parameters is the larger
    takes_doses: bool = False
    derived: tuple[str, ...] = ()  # as --derive takes them


NAMED_CURVES = {
    "exponential": NamedCurve("a*exp(-x/tau) + c"),
    "biexponential": NamedCurve("a1*exp(-x/tau1) + a2*exp(-x/tau2) + c", above=("tau2", "tau1")),
    "power": NamedCurve("a*x^b"),
    "michaelis-menten": NamedCurve("vmax*x/(km + x)"),
    "4pl": NamedCurve("top + (bottom - top)/(1 + (x/ec50)^hill)", above=("top", "bottom"), takes_doses=True),
    "5pl": NamedCurve(
        "top + (bottom - top)/(1 + (x/c)^hill)^asymmetry",
        takes_doses=True,
        derived=("ec50 = c*(2^(1/asymmetry) - 1)^(1/hill)",),
    ),
    "growth": NamedCurve("capacity/(1 + exp(-rate*(x - midpoint)))"),
    "gompertz": NamedCurve("capacity*exp(-exp(-rate*(x - midpoint)))"),
    "gaussian": NamedCurve("height*exp(-(x - centre)^2/(2*width^2)) + c"),
    "lorentzian": NamedCurve("height/(1 + ((x - centre)/width)^2) + c"),
    "broken-stick": NamedCurve("level + before*min(x - knot, 0) + after*max(x - knot, 0)"),
    "sine": NamedCurve("amplitude*sin(2*pi*x/period + phase) + c"),
}
_FITTED = Column("fitted", "number")
_X = Column("x", "number")  # what -x stands in for
_DOSES_SEEN = 1000
_LOG_DOSE_GAPS = range(3, 24)
_EVEN_GAPS = 1.5  # the logarithms of 1, 2, 5, 10 are as even as this
_LARGEST_LOG_DOSE = 15
_USUAL_PARAMETERS = set("abcdek")


def curve_name(text: str) -> str | None:
    """The name of the curve, unless the text is a formula."""
    name = text.strip().lower()
    return name if name in NAMED_CURVES else None


def curve_expression(
    text: str, features: tuple[str, ...], columns: Columns, target: str | None, taken: Collection[str] = ()
) -> Expression:
    """`taken` has the columns that options such as --weights use up. y defaults to the last other."""
    if len(features) > 1:
        raise UsageError("a curve takes one -x", "a formula can name several columns itself")
    x = _feature(features[0], columns) if features else None
    if name := curve_name(text):
        formula = parse_curve(NAMED_CURVES[name].formula, Columns([_X], name))
        return formula.substitute({column("x"): x or _only_other_column(name, columns, target, taken)})
    _refuse_near_misses(text, columns)
    if x and "x" not in columns.positions:
        expression = parse_curve(text, Columns([*columns.all, _X], columns.source)).substitute({column("x"): x})
    else:
        expression = parse_curve(text, columns)
    if x and x not in expression.nodes():
        raise UsageError(f"the curve {quote(text)} does not use -x {features[0]}", "write that column in the formula")
    if not expression.parameters:
        raise UsageError(
            f"the curve {quote(text)} has no parameter to fit", "any name that is not a column's is a parameter"
        )
    return expression


def log_dose_advice(x: Expression, doses: Array, lowest: float, highest: float) -> str | None:
    """For the x of a dose-response curve, which on logarithms of doses fits well, with a meaningless EC50 and hill.

    No dose is negative. A dilution series is spread by ratios, so it is only its logarithms that are evenly spaced.
    `doses` may be only the first of them.
    """
    gaps = np.diff(sorted(set(doses[:_DOSES_SEEN].tolist())))[1:]  # the lowest may be a control
    is_even = len(gaps) in _LOG_DOSE_GAPS and gaps.max() < _EVEN_GAPS * gaps.min() and highest <= _LARGEST_LOG_DOSE
    if lowest < 0:
        sign = "is negative"
    elif re.search(r"(?i)(?<![a-z])(?:log|ln(?![a-z]))", x.name):
        sign = "is named like a logarithm"
    elif is_even:
        sign = "is evenly spaced, as their logarithms would be"
    else:
        return None
    return f"the curve takes doses, but {x.name} {sign}; if it is their log10, pass -x '10^{x.text}'"


def column_notices(expression: Expression) -> list[str]:
    """The c of a*exp(-t/tau) + c is data if the table happens to have such a column."""
    if _USUAL_PARAMETERS.issuperset(expression.columns):
        return []
    names = [name for name in expression.columns if name in _USUAL_PARAMETERS]
    return [f"{name} is a column, so it is data in the curve, and not a parameter" for name in names]


def fitted_weights(text: str, columns: Columns) -> Expression | None:
    """The rule of --weights as an expression of the column "fitted", if it names that and the table has none."""
    if _FITTED.name in columns.positions or not re.search(r"\bfitted\b", text) or columns.named(text):
        return None
    rule = ArithmeticParser(text, Columns([*columns.all, _FITTED], columns.source)).whole()
    if _FITTED.name in rule.columns and len(rule.columns) > 1:
        raise UsageError(f"--weights {quote(text)} can use the fitted value or columns, but not both")
    return rule if _FITTED.name in rule.columns else None


def uncertain_x(curve: Expression, features: tuple[str, ...], columns: Columns) -> Expression:
    """What --sigma-x is the error of: the -x, or else the curve's one numeric column."""
    if features:
        return _feature(features[0], columns)
    numeric = [node for node in curve.inputs if not node.is_level_test]
    if len(numeric) != 1:
        raise UsageError("--sigma-x needs a curve in one x", "name the column that has the errors with -x")
    return numeric[0]


def _feature(text: str, columns: Columns) -> Expression:
    found = columns.find(text)
    parser = ArithmeticParser(text, columns)
    feature = column(found.name) if found else parser.whole()
    parser.check_numeric(feature, 0)
    if not feature.columns or any(node.is_condition for node in feature.nodes()):
        raise UsageError(f"-x must be a column, or arithmetic on columns, not {quote(text)}")
    return feature


def _only_other_column(name: str, columns: Columns, target: str | None, taken: Collection[str]) -> Expression:
    usable = [found for found in columns.all if found.name not in taken and (found.heading or found.kind != "empty")]
    used = _columns_of(target, columns) if target else [found.name for found in usable[-1:]]
    others = [found for found in usable if found.name not in used and not found.is_row_label]
    numeric = [found for found in others if found.kind in ("number", *TIME_KINDS)]
    choices = [found.name for found in numeric if not is_label(found)] or [found.name for found in numeric]
    if not choices and taken:  # as with --weights 1/x
        choices = [found.name for found in columns.all if found.name in taken and found.kind == "number"]
    if len(choices) > 1:
        raise UsageError(f"the {name} curve takes one x", f"choose from {listed(map(quote, choices))} with -x")
    if choices:
        return column(choices[0])
    if len(usable) == 1:
        return ROW
    raise DataError(f"{columns.source} has no numeric column to use as the curve's x", "-x row counts the rows")


def _columns_of(target: str, columns: Columns) -> list[str]:
    found = columns.find(target)
    return [found.name] if found else ArithmeticParser(target, columns).whole().columns


def _refuse_near_misses(text: str, columns: Columns) -> None:
    word = text.strip()
    if (sides := re.fullmatch(r"([^=~<>!`]+)[=~]([^=~]+)", word)) and not {"=", "~"} & columns.letters:
        left, right = (side.strip() for side in sides.groups())
        target = "" if re.fullmatch(r"\w\(\w+\)", left) else f"-y '{left}' "  # f(x) names no column
        raise UsageError("--curve takes only the right side of the equation", f"write {target}--curve '{right}'")
    if word.replace("-", "").isalnum() and not any(part in columns.positions for part in word.split("-")):
        raise UsageError(
            f"{quote(word)} is not a named curve, and names no column of {columns.source}",
            f"give a formula, such as a*exp(-x/tau) + c, or one of {', '.join(NAMED_CURVES)}",
        )
