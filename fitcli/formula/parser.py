"""Text to terms. A column's name always wins over the syntax, and nothing is evaluated."""

import re

from fitcli import limits
from fitcli.data.columns import Column, Columns
from fitcli.data.sources import ENCODING_HINT, is_undecodable
from fitcli.errors import DataError, FitError, UsageError, listed, quote
from fitcli.formula.terms import FUNCTIONS, Factor, Term, Variable

_DEEPEST = 12
_MOST_PIECES_IN_A_NAME = 8
_SYNTAX = "terms are x, x^2, 1/x, poly(x,3), a:b, cat(x), or " + ", ".join(FUNCTIONS) + " of a column"


def _split(text: str, marks: str) -> list[str]:
    """Pieces and the marks between them, in turn, cut only outside brackets and backticks."""
    parts, start, depth, quoted = [], 0, 0, False
    for position, letter in enumerate(text):
        quoted ^= letter == "`"
        depth += 0 if quoted else (letter == "(") - (letter == ")")
        if letter in marks and depth == 0 and not quoted:
            parts += [text[start:position], letter]
            start = position + 1
    return [*parts, text[start:]]


class TermParser:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns

    def terms(self, text: str) -> list[Term]:
        return [term for piece in self._pieces(text, "+,") for term in self._product(piece)]

    def single(self, text: str, option: str) -> Term:
        """One term, for a target or a weight."""
        terms = self.terms(text)
        if len(terms) != 1:
            raise UsageError(f"{option} takes one term, but {quote(text)} is {len(terms)}")
        return terms[0]

    def column(self, text: str) -> Column:
        quoted = re.fullmatch(r"\s*`([^`]*)`\s*", text)
        if column := self._columns.named(text) or self._columns.find(quoted[1] if quoted else text):
            return usable(column, self._columns.source)
        raise self._unknown((quoted[1] if quoted else text).strip())

    def _pieces(self, text: str, marks: str) -> list[str]:
        """Split at the marks, except those inside a column's name."""
        if self._columns.named(text):
            return [text]
        parts, pieces, at = _split(text, marks), [], 0
        while at < len(parts):
            ends = range(min(at + 2 * _MOST_PIECES_IN_A_NAME + 1, len(parts)), at + 1, -2)
            joined = ((end, "".join(parts[at:end])) for end in ends if self._may_hold(parts[at + 1]))
            end = next((end for end, name in joined if self._columns.named(name)), at + 1)
            pieces.append("".join(parts[at:end]))
            at = end + 1
        if not all(piece.strip() for piece in pieces):
            raise UsageError(f"a term is missing in {quote(text)}", _SYNTAX)
        return pieces

    def _may_hold(self, mark: str) -> bool:
        return mark in self._columns.letters

    def _product(self, text: str) -> list[Term]:
        products: list[list[Factor]] = [[]]
        for piece in self._pieces(text, ":"):
            choices = self._factors(piece)
            if len(products) * len(choices) > limits.TERMS:
                raise UsageError(f"{quote(text)} makes more terms than the limit of {limits.TERMS:,}")
            products = [[*factors, choice] for factors in products for choice in choices]
        return [Term.of(factors) for factors in products]

    def _factors(self, text: str) -> list[Factor]:
        call = None if self._columns.named(text) else re.fullmatch(r"(?is)\s*(poly|cat)\s*\((.*)\)\s*", text)
        if not call:
            return [self._factor(text, 0)]
        if call[1].lower() == "cat":
            return [Factor(Variable(self.column(call[2]).name), 0)]
        inner, _, degree = call[2].rpartition(",")
        if not re.fullmatch("[0-9]{1,9}", degree.strip()) or not 1 <= int(degree) <= limits.POWER:
            raise UsageError(f"{quote(text.strip())} needs a degree from 1 to {limits.POWER}", "as in poly(x,3)")
        base = self._numeric(inner, 0)
        return [_raised(base, power) for power in range(1, int(degree) + 1)]

    def _factor(self, text: str, depth: int) -> Factor:
        if depth > _DEEPEST:
            raise UsageError(f"a term is nested more than {_DEEPEST} deep")
        bare = text.strip()
        if not self._columns.named(text):
            if reciprocal := re.fullmatch(r"(?s)1\s*/(.+)", bare):
                return _raised(self._numeric(reciprocal[1], depth), -1)
            if power := re.fullmatch(r"(?s)(.+?)(?:\^|\*\*)\s*(\(\s*)?([-+]?(?:\d+\.?\d*|\.\d+))(?(2)\s*\))", bare):
                return _raised(self._numeric(power[1], depth), float(power[3]))
            call = re.fullmatch(r"(?s)(\w*)\s*\((.*)\)", bare)
            name = call[1].lower().replace("ln", "log") if call else ""
            if call and (name in FUNCTIONS or not name):
                inner = self._numeric(call[2], depth)
                return Factor(_then(inner, name)) if name else inner
        column = self.column(text)
        return Factor(Variable(column.name), int(column.kind != "text"))

    def _numeric(self, text: str, depth: int) -> Factor:
        factor = self._factor(text, depth + 1)
        if factor.is_category:
            raise not_numeric(self._columns[factor.variable.column], self._columns.source)
        return factor

    def _unknown(self, name: str) -> FitError:
        import difflib

        names = list(self._columns.positions)
        if not name.isascii() and (garbled := [known for known in names if is_undecodable(known)]):
            return _undecodable(garbled[0], self._columns.source)
        near = difflib.get_close_matches(name[:200], names)
        hint = f"did you mean {' or '.join(map(quote, near))}?" if near else f"it has {listed(map(quote, names), 12)}"
        if re.search(r"[()^*/]", name):
            hint += f"; {_SYNTAX}"
        return UsageError(f"{self._columns.source} has no column {quote(name)}", hint)


def _then(factor: Factor, step: str | float) -> Variable:
    power = (float(factor.power),) * (factor.power != 1)
    return factor.variable._replace(steps=(*factor.variable.steps, *power, step))


def _raised(factor: Factor, exponent: float) -> Factor:
    total = factor.power * exponent
    if not 0 < abs(total) <= limits.POWER:
        raise UsageError(f"the power of {factor.variable.label()} must be within ±{limits.POWER}, and not 0")
    if exponent > 0 and float(exponent).is_integer():
        return factor._replace(power=int(total))
    if exponent == -1:
        return Factor(_then(factor._replace(power=1), float(total)))
    return Factor(_then(factor, float(exponent)))


def _undecodable(name: str, source: str) -> DataError:
    return DataError(f"{source}: the column name {quote(name)} is not UTF-8 text", ENCODING_HINT)


def usable(column: Column, source: str) -> Column:
    if is_undecodable(column.name):
        raise _undecodable(column.name, source)
    return column


def not_numeric(column: Column, source: str, hint: str = "") -> DataError:
    example = next((cell for cell in column.cells if not re.fullmatch(r"[-+.,\d]+", cell)), "")
    if is_undecodable(example):
        hint = ENCODING_HINT
    return DataError(
        f"{source}, column {quote(column.name)} holds text"
        + f" such as {quote(example)}" * bool(example)
        + ", not numbers",
        hint or "correct the cells, or choose another column",
    )
