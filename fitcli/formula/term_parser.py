"""The text of -f or -x to a formula, in R's notation: + adds a term, - takes one out, : multiplies and * crosses."""

from itertools import combinations

from fitcli import limits
from fitcli.data.columns import Columns, why_not_numeric
from fitcli.errors import DataError, UsageError, quote
from fitcli.formula.column_choice import all_other_terms, find_column, holds_garbled_values, usable
from fitcli.formula.expression import BINDING, CALENDAR, COMPARISONS, FUNCTIONS, Expression, call, column, number
from fitcli.formula.expression_parser import ArithmeticParser
from fitcli.formula.terms import Factor, Formula, Roles, Term, Variable, build_formula, variable_of
from fitcli.options.spec import Spec


class FactorParser(ArithmeticParser):
    """Reads what terms are products of: arithmetic, categories, poly() and ns()."""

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
        """An expression as a factor: a category if it is text or a calendar function, and else a power."""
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
        """Takes the inside of cat(), and notes any baseline."""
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
        """Takes the inside of poly(): x, x², and so on."""
        x = self._numeric_factor()
        degree = self.match(r",\s*(?:degree\s*=\s*)?([0-9]{1,9})\s*(?:,\s*raw\s*=\s*T(?:RUE)?\s*)?(?=\))")
        if degree is None or not 1 <= int(degree[1]) <= limits.POWER:
            raise self.fault(f"poly() needs a degree from 1 to {limits.POWER}", "as in poly(x,3)")
        self.expect(")")
        powers = [_to_power(x, power) for power in range(1, int(degree[1]) + 1)]
        self.bases |= {power.label(): f"poly({x.label()}, {len(powers)})" for power in powers}
        return powers

    def _spline(self) -> list[Factor]:
        """Takes the inside of ns(): a factor for each column of its basis, as yet without knots."""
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
    """A whole, positive power stays one of the same variable. Any other makes a new variable."""
    total = factor.power * exponent
    if not 0 < abs(total) <= limits.POWER:
        raise UsageError(f"the power of {factor.variable.name} must be within ±{limits.POWER}, and not 0")
    if exponent > 0 and float(exponent).is_integer():
        return Factor(factor.variable, int(total))
    if exponent == -1:
        return Factor(variable_of(call("^", factor.variable.expression, number(total))))
    return Factor(variable_of(call("^", factor.expression, number(exponent))))


_BARE_DIGIT = r"([01])(?=\s*(?:$|[-+,)|]))"
_NOT_AS_IN_R = "for R's (a + b)^2 write a*b, and for its g/x write g + g:x; I((a + b)^2) is the square of a sum"


class TermsParser(FactorParser):
    """Reads the right side of a model, and keeps what its texts have said.

    Each method takes one level of precedence: a sum of crossings (*) of interactions (:) of operands.
    """

    def __init__(self, columns: Columns, has_positions: bool, roles: Roles | None = None) -> None:
        """A full stop stands for the columns that have none of the `roles`, and until those are known, for none."""
        super().__init__("", columns, has_positions)
        self._roles = roles
        self.terms: list[Term] = []
        self.effects: list[str] = []  # the columns behind a |
        self.notices: list[str] = []
        self.has_intercept = True
        self.is_crossed = self._has_full_stop = False

    def read(self, text: str, start: int = 0) -> None:
        """Adds the terms of one -x, or those of -f from `start` on."""
        self.text, self.at, self._has_full_stop = text, start, False
        if self.has_positions and "~" in text and "~" not in self.columns.letters:
            raise self.fault("-x takes terms, not a formula,", "give a formula with -f", text.index("~"))
        terms = self._sum([])
        while self.take(","):
            terms = self._sum(terms)
        self.terms += terms
        if self.peek(*COMPARISONS):
            raise self.fault("a comparison among terms goes inside I()", "as in I(age > 65)")
        if self.take("|"):
            self.effects += self._effects()
        self.finish()

    def _effects(self) -> list[str]:
        """Columns joined by +. Each is a category, whatever it holds."""
        names: list[str] = []
        while not names or self.take("+", ","):
            if self.is_done:
                raise self.fault("expected a column to absorb", "as in y ~ x | firm + year")
            at, found = self.at, self.column()
            factors = [Factor(Variable(found.name))] if found else self.special_factors()
            variable, power = factors[-1] if factors else self.factor(self.expression(BINDING["^"]), at)
            if variable.derivation or power > 1 or self.peek(":", "*", "^", "[", "|", "~"):
                hint = "put it before the |, as in cat(a):cat(b), or add it to the data as a column"
                raise self.fault("only columns can be absorbed,", hint, at)
            names.append(variable.name)
        return names

    def _sum(self, terms: list[Term]) -> list[Term]:
        """Adds to the terms so far."""
        names_before, ones = self.names_seen, []
        sign: str | None = "-" if not self.is_at_name() and self.take("-") else "+"
        while sign:
            at, digit = self.at, self._bare_digit()
            if digit == "1" and sign == "+" and self.has_positions:
                ones.append(len(terms))
            elif digit:
                self.has_intercept = sign + digit in ("+1", "-0")  # as in R, the last word holds
            elif sign == "+":
                terms += self._crossing()
                self._check_count(len(terms))
            else:
                terms = self._without(terms, self._crossing(), at)
            sign = self.take("+", "-")
            if sign == "+" and not self.is_at_name() and self.match(r"-\s*(?=[01]\s*(?:$|[-+,)|]))"):  # R's + -1
                sign = "-"
        if ones and self.names_seen == names_before:  # as in -x 1 and -x 1+2
            terms.insert(ones[0], Term((self.factor(number(1), self.at),)))
        elif ones:
            self.notices.append("1 + is the intercept; write `1` in backticks for the first column")
        return terms

    def _bare_digit(self) -> str | None:
        """Takes a 0 or 1 that stands alone. Among -x's terms a column of that name wins."""
        if self.has_positions and self.is_at_name():
            return None
        digit = self.match(_BARE_DIGIT)
        return digit[1] if digit else None

    def _without(self, terms: list[Term], unwanted: list[Term], at: int) -> list[Term]:
        keys, labels = {term.key for term in unwanted}, {term.label() for term in unwanted}
        left = [term for term in terms if term.key not in keys and term.label() not in labels]
        if len(left) == len(terms) and not self._has_full_stop:
            problem = f"- takes out a term, but {quote(unwanted[0].label() if unwanted else '')} is not in the model"
            raise self.fault(problem, "a difference is written I(a - b)", at)
        return left

    def _crossing(self) -> list[Term]:
        at, names_before = self.at, self.names_seen
        terms, sides = self._interaction(), 1
        named_sides = int(self.names_seen > names_before)
        while self.take("*"):
            names_before, others = self.names_seen, self._interaction()
            sides, named_sides = sides + 1, named_sides + int(self.names_seen > names_before)
            if 0 < named_sides < sides:  # 2*x must not pass for the second column crossed with x
                raise self.fault("* crosses terms, and a number is none,", "a multiple is written I(2*x)", at)
            if len(terms) == len(others) == 1 and _could_be_multiplied(terms[0]) and _could_be_multiplied(others[0]):
                a, b = terms[0].label(), others[0].label()
                self.notices.append(f"{a}*{b} is {a} + {b} + {a}:{b}; write {a}:{b} for the product alone")
            terms, self.is_crossed = [*terms, *others, *self._products(terms, others)], True
        return terms

    def _interaction(self) -> list[Term]:
        terms = self._operand()
        while self.take(":"):
            terms = self._products(terms, self._operand())
        return terms

    def _products(self, terms: list[Term], others: list[Term]) -> list[Term]:
        self._check_count(len(terms) * len(others))
        products = [Term.of([*term.factors, *other.factors]) for term in terms for other in others]
        if any(len(product.factors) > limits.INTERACTION_FACTORS for product in products):
            raise self.fault(
                f"an interaction passes the limit of {limits.INTERACTION_FACTORS} variables",
                "--degree 2 gives all pairs, and I(a*b*c) is one product",
            )
        return products

    def _check_count(self, count: int) -> None:
        if count > limits.TERMS:
            raise UsageError(f"{quote(self.text)} makes more terms than the limit of {limits.TERMS:,}")

    def _operand(self) -> list[Term]:
        if self.is_done or (self.peek("+", "-", ",", ")") and not self.is_at_name()):
            raise self.fault("a term is missing", "terms are joined by +, as in x + log(z) + x:z")
        if factors := self.special_factors():
            return [Term((factor,)) for factor in factors]
        if not self.is_at_name():
            if self.match(r"\.(?![\w.])"):
                self._has_full_stop, self.names_seen = True, self.names_seen + 1
                if self.peek("^"):
                    raise self.fault("^ is always a power, and can't cross terms,", _NOT_AS_IN_R)
                terms, left_out = all_other_terms(self.columns, self._roles) if self._roles else ([], [])
                self.notices += left_out
                return terms
            if self.peek("(") and not self._is_at_arithmetic_bracket():
                return self._group()
        at = self.at
        try:
            return [Term((self.factor(self._quotient(), at),))]
        except DataError as error:  # a column of text, as in R's g/x and (x + g)^2
            is_as_in_r = self.text[at:].startswith("(") or "/" in self.text[at : self.at]
            raise DataError(str(error), _NOT_AS_IN_R) if is_as_in_r else error from None

    def _quotient(self) -> Expression:
        """Takes the arithmetic that needs no I() among terms, which is / and ^."""
        at, is_bracketed = self.at, self.peek("(")
        node = self.expression(BINDING["^"])
        if is_bracketed and node.op == "^" and len(added := _added(node.args[0])) > 1:
            pairs = " + ".join(f"{a.text}*{b.text}" for a, b in combinations(added[:3], 2))
            raise UsageError(
                f"{node.text} could be a power of the sum, or as in R the terms and their interactions",
                f"write I({node.text}) for the power, or {pairs}{' + ...' if added[3:] else ''} for all pairs",
            )
        while self.take("/"):
            node = self.joined("/", node, self.expression(BINDING["^"]), at=at)
        return node

    def _group(self) -> list[Term]:
        """Terms in brackets, or a comparison, which is one term."""
        self.enter()
        self.expect("(")
        at, terms = self.at, self._sum([])
        if self.peek(*COMPARISONS):
            self.at = at
            terms = [Term((self.factor(self.expression(), at),))]
        self.expect(")")
        self.leave()
        return terms

    def _is_at_arithmetic_bracket(self) -> bool:
        """Whether / or ^ follows the bracket that opens here."""
        depth, is_quoted = 0, False
        for position in range(self.at, len(self.text)):
            letter = self.text[position]
            is_quoted ^= letter == "`"
            if not is_quoted and letter in "()":
                depth += 1 if letter == "(" else -1
            if depth == 0:
                return self.text[position + 1 :].lstrip().startswith(("/", "^", "**"))
        return False


def _could_be_multiplied(term: Term) -> bool:
    """Whether someone might mean * as a plain product. With a category or an indicator, crossing is what is meant."""
    return not any(factor.is_category or factor.variable.expression.is_condition for factor in term.factors)


def _added(node: Expression) -> list[Expression]:
    """The parts of a sum that hold a column and are not subtracted."""
    if node.op not in ("+", "-"):
        return [node] if node.columns else []
    return _added(node.args[0]) + (_added(node.args[1]) if node.op == "+" else [])


def parse_single(text: str, columns: Columns, option: str) -> Term:
    """One term, for a target, a weight, an offset or a number of trials."""
    parser = FactorParser(text, columns, has_positions=True)
    term = parser.single()
    if parser.peek(","):
        raise parser.fault(f"{option} takes one term, but another starts")
    if parser.peek("~"):
        raise parser.fault(f"{option} takes one term, not a formula,", "give a formula with -f")
    parser.finish()
    if term.level_tests and option != "-y":
        raise UsageError(
            f"{option} can't compare levels, as {quote(text)} does", "add its values to the data as a column"
        )
    return term


def parse_constant(text: str, columns: Columns) -> Expression | None:
    """Arithmetic on numbers alone, in which 2 is never the second column."""
    parser = FactorParser(text, columns, has_positions=False)
    if parser.special_factors() or (node := parser.expression()).columns or not parser.is_done:
        return None
    parser.check_numeric(node, 0)
    return node


def parse_target(formula: str, columns: Columns) -> tuple[Term | None, int]:
    """The left side of 'y ~ terms', which may be left out, and where the terms start."""
    parser = FactorParser(formula, columns, has_positions=False)
    if "~" not in formula:
        raise parser.fault("a formula needs a ~", "as in 'y ~ x + z'", len(formula))
    target = None if parser.peek("~") and not parser.is_at_name() else parser.single()
    parser.expect("~")
    return target, parser.at


def parse_terms(columns: Columns, spec: Spec, roles: Roles | None = None) -> TermsParser:
    """A parser that has read the right side of -f, or each -x."""
    parser = TermsParser(columns, has_positions=spec.formula is None, roles=roles)
    if spec.formula is not None:
        parser.read(spec.formula, start=parse_target(spec.formula, columns)[1])
    for text in spec.features:
        parser.read(text)
    return parser


def named_formula(columns: Columns, spec: Spec, roles: Roles) -> tuple[Formula, list[str]]:
    """The formula of -f or -x, and notices of how it was read."""
    parsed = parse_terms(columns, spec, roles)
    terms, effects = parsed.terms, tuple(dict.fromkeys(parsed.effects))
    if spec.formula is not None or parsed.is_crossed:
        terms.sort(key=lambda term: len(term.factors))  # as R does: main effects, then pairs, and so on
    intercept = spec.intercept and parsed.has_intercept
    if effects and not terms:
        raise UsageError(
            "the model has no terms beside its absorbed effects", "to see a mean for each level, use cat()"
        )
    if roles.target.label() in effects:
        raise UsageError(f"{quote(roles.target.label())} is both the target and an absorbed effect")
    if not terms and not intercept:
        raise UsageError("the model has no terms and no intercept")
    _check_terms(terms, columns, roles, parsed.chosen_categories)
    formula = build_formula(terms, spec.degree, intercept and not effects)
    baselines, bases = parsed.baselines.items(), (parsed.bases | dict(formula.bases)).items()
    return formula._replace(baselines=tuple(baselines), effects=effects, bases=tuple(bases)), parsed.notices


def _check_terms(terms: list[Term], columns: Columns, roles: Roles, chosen_categories: set[str]) -> None:
    """Refuses the target as a term, and as a category a column whose numbers merely failed to be read."""
    target = roles.target.label()
    if any(len(term.factors) == 1 and term.label() == target for term in terms):
        raise UsageError(
            f"{quote(target)} is both the target and a feature",
            "name the target with -y; it defaults to the last column",
        )
    for name in dict.fromkeys(name for term in terms for name in term.categories):
        if name in columns.positions and name not in chosen_categories and holds_garbled_values(columns[name]):
            hint = f"write cat({name}) if these are categories"
            raise why_not_numeric(columns[name], columns.source, hint)
