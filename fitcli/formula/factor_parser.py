"""Text to the factors that terms are made of: arithmetic, categories, poly() and ns()."""

from fitcli import limits
from fitcli.data.columns import Columns
from fitcli.errors import UsageError
from fitcli.formula.arithmetic import ArithmeticParser
from fitcli.formula.expression import CALENDAR, FUNCTIONS, Expression, call, column, number
from fitcli.formula.lookup import find_column, usable
from fitcli.formula.terms import Factor, Term, Variable, variable_of


class FactorParser(ArithmeticParser):
    def __init__(self, text: str, columns: Columns, has_positions: bool) -> None:
        """With `has_positions`, 2 and log(2) speak of the second column."""
        super().__init__(text, columns)
        self.has_positions = has_positions
        self.baselines: dict[str, str] = {}
        self.bases: dict[str, str] = {}  # the poly() or ns() that a factor is a column of, by the factor's label
        self.chosen_categories: set[str] = set()  # the columns inside cat()
        self.names_seen = 0  # factors that found a column by name, not by position

    def single(self) -> Term:
        """A target or a weight, in which + and * are arithmetic."""
        factors: list[Factor] = []
        while not factors or self.take(":"):
            at, choices = self.at, self.special_factors()
            if choices and len(choices) > 1:
                raise self.fault("expected one term, not several,", at=at)
            factors += choices or [self.factor(self.expression(), at)]
        if any(factor.variable.level_tests for factor in factors):
            raise self.fault("only terms, curves and --where can compare levels", "a target takes --positive LEVEL", 0)
        return Term.of(factors)

    def is_at_name(self) -> bool:
        start = self.at
        found, self.at = self.column(), start
        return found is not None

    def special_factors(self) -> list[Factor] | None:
        """Takes cat(...), poly(...) or ns(...), if that comes next."""
        if self.is_at_name():
            return None
        if self.match(r"(?:(?i:cat|factor|as\.factor)|C)\s*\("):
            return [self._category()]
        if self.match(r"(?i)poly\s*\("):
            return self._powers()
        if self.match(r"(?:splines::)?ns\s*\("):
            return self._spline()
        return None

    def factor(self, node: Expression, at: int) -> Factor:
        if node.op == "quoted":
            self.check_numeric(node, at)
        if node.columns:
            self.names_seen += 1
        elif by_position := self.with_column(node):
            node = by_position
        elif node.op == "number" and self.has_positions:
            node = column(find_column(node.text, self.columns).name)  # which says what columns there are
        else:
            raise self.fault("a term needs a column", "arithmetic among terms goes inside I(), as in I(2*x + 1)", at)
        if self.kind_of(node) == "text" or node.op in CALENDAR:
            return Factor(variable_of(node), 0)
        return _factor_of(node)

    def with_column(self, node: Expression) -> Expression | None:
        """In 2, log(2), 2^3 and 1/2 there is nothing but the 2 that could be a column."""
        if node.op == "number":
            found = self.columns.find(node.text) if self.has_positions else self.columns.named(node.text)
            return column(usable(found, self.columns.source).name) if found else None
        is_reciprocal = node.op == "/" and node.args[0] == number(1)
        if not (is_reciprocal or node.op in FUNCTIONS or node.op == "^"):
            return None
        args, place = list(node.args), 1 if is_reciprocal else 0
        if (inner := self.with_column(args[place])) is None:
            return None
        args[place] = inner
        return self.joined(node.op, *args, at=self.at)

    def _category(self) -> Factor:
        at = self.at
        if found := self.column():
            variable = Variable(found.name)
        else:
            variable, power = self.factor(self.expression(), at)
            if power > 1 or variable.expression.op not in ("column", *CALENDAR):
                raise self.fault("a category is a column, or its weekday, month or hour,", at=at)
        self.names_seen += found is not None
        self.chosen_categories.add(variable.name)
        if self.take(","):
            level = self.match(r"""(?s)(?:base|ref)\s*=\s*(?:([`'"])(.*?)\1|([^)]*[^)\s]))""")
            if level is None:
                raise self.fault("expected base=LEVEL", f"as in cat({variable.name}, base=LEVEL)")
            baseline = level[2] if level[1] else level[3]
            if self.baselines.setdefault(variable.name, baseline) != baseline:
                raise self.fault(f"{variable.name} is given two baselines", at=at)
        self.expect(")")
        return Factor(variable, 0)

    def _numeric_factor(self) -> Factor:
        """Takes the first argument of poly() or ns(), where hour(d) is a number."""
        at = self.at
        variable, power = self.factor(self.expression(), at)
        self.check_numeric(variable.expression, at)
        return Factor(variable, max(power, 1))

    def _powers(self) -> list[Factor]:
        x = self._numeric_factor()
        degree = self.match(r",\s*(?:degree\s*=\s*)?([0-9]{1,9})\s*(?:,\s*raw\s*=\s*T(?:RUE)?\s*)?(?=\))")
        if degree is None or not 1 <= int(degree[1]) <= limits.POWER:
            raise self.fault(f"poly() needs a degree from 1 to {limits.POWER}", "as in poly(x,3)")
        self.expect(")")
        powers = [_to_power(x, power) for power in range(1, int(degree[1]) + 1)]
        self.bases |= {power.label(): f"poly({x.label()}, {len(powers)})" for power in powers}
        return powers

    def _spline(self) -> list[Factor]:
        x = self._numeric_factor()
        found = self.match(r",\s*(?:df\s*=\s*)?([0-9]{1,9})\s*(?=\))")
        if found is None or not 1 <= (df := int(found[1])) <= limits.SPLINE_DF:
            hint = "as in ns(x, 4); the knots are always quantiles of x"
            raise self.fault(f"ns() needs degrees of freedom from 1 to {limits.SPLINE_DF}", hint)
        self.expect(")")
        columns = [call("ns", x.expression, number(df), number(place)) for place in range(1, df + 1)]
        self.bases |= {each.label: f"ns({x.label()}, {df})" for each in columns}
        return [Factor(variable_of(each)) for each in columns]


def _factor_of(node: Expression) -> Factor:
    """Whole powers are kept apart, since those can be centred. Spellings such as 1/x^2 and x^-2 give one factor."""
    if node.op == "^" and node.args[1].op == "number":
        return _to_power(_factor_of(node.args[0]), node.args[1].value)
    if node.op == "/" and node.args[0] == number(1):
        return _to_power(_factor_of(node.args[1]), -1)
    if node.op in FUNCTIONS:
        node = call(node.op, _factor_of(node.args[0]).expression)
    return Factor(variable_of(node))


def _to_power(factor: Factor, exponent: float) -> Factor:
    total = factor.power * exponent
    if not 0 < abs(total) <= limits.POWER:
        raise UsageError(f"the power of {factor.variable.name} must be within ±{limits.POWER}, and not 0")
    if exponent > 0 and float(exponent).is_integer():
        return Factor(factor.variable, int(total))
    if exponent == -1:
        return Factor(variable_of(call("^", factor.variable.expression, number(total))))
    return Factor(variable_of(call("^", factor.expression, number(exponent))))
