"""Text to terms, in R's notation: + adds a term, - takes one out, : multiplies and * crosses."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

from fitcli import limits
from fitcli.data.columns import Columns
from fitcli.errors import DataError, UsageError, quote
from fitcli.formula.expression import BINDING, COMPARISONS, Expression, number
from fitcli.formula.factor_parser import FactorParser
from fitcli.formula.terms import Factor, Term, Variable

_BARE_DIGIT = r"([01])(?=\s*(?:$|[-+,)|]))"
_NOT_AS_IN_R = "for R's (a + b)^2 write a*b, and for its g/x write g + g:x; I((a + b)^2) is the square of a sum"


class Terms(NamedTuple):
    """What some text says of a model."""

    terms: list[Term]
    intercept: bool | None  # None where the text is silent
    baselines: dict[str, str]
    bases: dict[str, str]
    chosen_categories: set[str]
    is_crossed: bool
    effects: list[str]  # the columns behind a |
    notices: list[str]


class _TermsParser(FactorParser):
    def __init__(self, text: str, columns: Columns, has_positions: bool, others: Callable[[], list[Term]]) -> None:
        """`others` gives the terms that a full stop stands for."""
        super().__init__(text, columns, has_positions)
        self._others = others
        self._intercept: bool | None = None
        self._is_crossed = self._has_full_stop = False
        self._notices: list[str] = []

    def terms(self) -> Terms:
        if self.has_positions and "~" in self.text and "~" not in self.columns.letters:
            raise self.fault("-x takes terms, not a formula,", "give a formula with -f", self.text.index("~"))
        terms = self._sum([])
        while self.take(","):
            terms = self._sum(terms)
        if self.peek(*COMPARISONS):
            raise self.fault("a comparison among terms goes inside I()", "as in I(age > 65)")
        effects = self._effects() if self.take("|") else []
        self.finish()
        notices = list(dict.fromkeys(self._notices))
        return Terms(
            terms=terms,
            intercept=self._intercept,
            baselines=self.baselines,
            bases=self.bases,
            chosen_categories=self.chosen_categories,
            is_crossed=self._is_crossed,
            effects=effects,
            notices=notices,
        )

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
                self._intercept = sign + digit in ("+1", "-0")  # as in R, the last word holds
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
            self._intercept = self._intercept is not False
            self._notices.append("1 + is the intercept; write `1` in backticks for the first column")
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
            if len(terms) == len(others) == 1 and not terms[0].categories and not others[0].categories:
                a, b = terms[0].label(), others[0].label()
                self._notices.append(f"{a}*{b} is {a} + {b} + {a}:{b}; write {a}:{b} for the product alone")
            terms, self._is_crossed = [*terms, *others, *self._products(terms, others)], True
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
                return list(self._others())
            if self.peek("(") and not self._is_at_arithmetic_bracket():
                return self._group()
        at = self.at
        try:
            return [Term((self.factor(self._quotient(), at),))]
        except DataError as error:  # a column of text, as in R's g/x and (x + g)^2
            is_as_in_r = self.text[at:].startswith("(") or "/" in self.text[at : self.at]
            raise DataError(str(error), _NOT_AS_IN_R) if is_as_in_r else error from None

    def _quotient(self) -> Expression:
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


def _added(node: Expression) -> list[Expression]:
    """The parts of a sum that hold a column and are not subtracted."""
    if node.op not in ("+", "-"):
        return [node] if node.columns else []
    return _added(node.args[0]) + (_added(node.args[1]) if node.op == "+" else [])


def parse_terms(
    text: str, columns: Columns, others: Callable[[], list[Term]] = list, start: int | None = None
) -> Terms:
    """The text of -x, or from `start` on, that of -f."""
    parser = _TermsParser(text, columns, has_positions=start is None, others=others)
    parser.at = start or 0
    return parser.terms()


def parse_single(text: str, columns: Columns, option: str) -> Term:
    """One term, for a target, a weight, an offset or a number of trials."""
    parser = FactorParser(text, columns, has_positions=True)
    term = parser.single()
    if parser.peek(","):
        raise parser.fault(f"{option} takes one term, but another starts")
    if parser.peek("~"):
        raise parser.fault(f"{option} takes one term, not a formula,", "give a formula with -f")
    parser.finish()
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
