"""From what the user asked for and the columns that the table has, to the terms of a model."""

import math
import re
from itertools import combinations_with_replacement
from typing import NamedTuple

from fitcli import limits
from fitcli.data.columns import Column, Columns
from fitcli.errors import DataError, UsageError, listed, quote
from fitcli.formula.parser import TermParser, not_numeric, usable
from fitcli.formula.terms import Factor, Term, Variable


class Roles(NamedTuple):
    """The columns that are not features."""

    target: Term | None = None  # a category, for logistic
    weights: Term | None = None
    weights_are_sigmas: bool = False
    by: str | None = None

    @property
    def columns(self) -> set[str]:
        return {name for term in (self.target, self.weights) if term for name in term.columns} | {self.by or ""}


class Formula(NamedTuple):
    terms: tuple[Term, ...]
    intercept: bool

    @property
    def is_wide(self) -> bool:
        return len(self.terms) > limits.DIRECT_TERMS

    def contrasted(self) -> list[tuple[bool, ...]]:
        """For each category of each term, whether its first level is left out as the baseline.

        As in R, it is where the rest of the term is in the model, or is the sum of an earlier term's levels.
        """
        present = {term.key for term in self.terms} | ({frozenset[Factor]()} if self.intercept else set())
        flags = []
        for term in self.terms:
            flags.append(tuple(term.key - {factor} in present for factor in term.factors if factor.is_category))
            if len(term.categories) == 1:
                present.add(frozenset(term.numeric))
        return flags

    def centred(self) -> list[bool]:
        """Which terms may have their variables measured from an origin: those whose lower terms all come first."""
        done = {(frozenset[Factor](), frozenset[str]())} if self.intercept else set()
        flags = []
        for term, contrasts in zip(self.terms, self.contrasted(), strict=True):
            coding = frozenset(name for name, flag in zip(term.categories, contrasts, strict=True) if flag)
            lower = (
                term.key - {factor} | ({factor._replace(power=factor.power - 1)} if factor.power > 1 else set())
                for factor in term.numeric
            )
            too_many = self.is_wide and (len(term.factors) > 1 or term.factors[0].power > 1)
            flags.append(not too_many and all((key, coding) in done for key in lower))
            if flags[-1]:
                done.add((term.key, coding))
        return flags


def find_roles(
    columns: Columns, target: str | None, is_logistic: bool, weights: str | None, sigma: str | None, by: str | None
) -> Roles:
    parser = TermParser(columns)
    weighting, weight_term = weights or sigma, None
    if weighting:
        weight_term = _numeric(parser.single(weighting, "--sigma" if sigma else "--weights"), columns)
    roles = Roles(None, weight_term, bool(sigma), parser.column(by).name if by else None)
    if target is not None:
        term = parser.single(target, "-y")
    else:
        taken = {roles.by} | (set(weight_term.columns) if weight_term and len(columns.all) > 2 else set())
        filled = [c for c in columns.all if (c.kind != "empty" or c.heading) and c.name not in taken]
        term = Term.plain(Variable(usable((filled or columns.all)[-1], columns.source).name))
    if not is_logistic:
        hint = "name the target with -y, or pass --family logistic if this column has two classes"
        return roles._replace(target=_numeric(term, columns, hint))
    if not term.is_column and not (term.categories and len(term.factors) == 1):
        raise UsageError(f"a logistic target is a column of two classes, not {term.label()}")
    return roles._replace(target=Term((Factor(Variable(term.columns[0]), 0),)))


def _numeric(term: Term, columns: Columns, hint: str = "") -> Term:
    for name in term.columns:
        if name in term.categories or columns[name].kind == "text":
            raise not_numeric(columns[name], columns.source, hint)
    return term


def default_features(columns: Columns, roles: Roles) -> tuple[list[Term], list[str]]:
    """Every other numeric column, or failing that the dates, and a notice of those left out."""
    taken = roles.columns
    others = [c for c in columns.all if c.name not in taken and (c.heading or c.kind != "empty")]
    weighting = [columns[name] for name in dict.fromkeys(roles.weights.columns)] if roles.weights else []
    spare = [c for c in weighting if roles.target and c.name not in roles.target.columns]
    choices = (
        [column for column in pool if column.kind == kind and not column.is_row_label]
        for pool, kind in ((others, "number"), (others, "date"), (spare, "number"))
    )
    chosen = next(filter(None, choices), None)
    if not chosen:
        raise DataError(
            f"{columns.source} has no numeric column to use as a feature; its columns are "
            + listed(f"{quote(column.name)} ({_description(column)})" for column in columns.all),
            "name a category with -x, or check the --delimiter and --decimal",
        )
    names = dict.fromkeys(usable(column, columns.source).name for column in chosen)
    left_out = [f"{column.name} ({_description(column)})" for column in others if column.name not in names]
    notices = [f"left out {listed(left_out)}; choose features with -x"] if left_out else []
    return [Term.plain(Variable(name)) for name in names], notices


def _description(column: Column) -> str:
    words = {"number": "numbers", "date": "dates", "text": "text", "empty": "no values at the start"}
    return "row labels" if column.is_row_label else words[column.kind]


def named_features(columns: Columns, texts: tuple[str, ...], roles: Roles) -> list[Term]:
    parser = TermParser(columns)
    terms = [term for text in texts for term in parser.terms(text)]
    for term in terms:
        if roles.target and len(term.factors) == 1 and term.label() == roles.target.label():
            raise UsageError(
                f"{quote(term.label())} is both the target and a feature",
                "name the target with -y; it defaults to the last column",
            )
    if not any(re.search(r"(?i)cat\s*\(", text) for text in texts):
        for name in dict.fromkeys(name for term in terms for name in term.categories):
            _refuse_garbled_values(columns[name], columns.source)
    return terms


def _refuse_garbled_values(column: Column, source: str) -> None:
    """Cells such as 12 kg, or dates in a form that is not known, must not pass for levels."""
    cells = column.cells
    valued = sum(bool(re.match(r"\W{0,2}\d|[A-Za-z]{3,9}\W{1,2}\d+\W+\d", cell)) for cell in cells)
    if 2 * valued > len(cells) > 2 and 2 * len(set(cells)) > len(cells):
        hint = f"remove any units, give the --date-format, or write cat({column.name}) if these are categories"
        raise not_numeric(column, source, hint)


def build_formula(features: list[Term], degree: int, intercept: bool) -> Formula:
    terms = list({term.key: term for term in features}.values())
    numeric = [term for term in terms if not term.categories]
    count = len(terms) - len(numeric) + math.comb(len(numeric) + degree, degree) - 1
    if count > limits.TERMS:
        size = f"{count:,}" if count < 1e15 else "over 1e15"
        raise UsageError(
            f"--degree {degree} on {len(numeric):,} features makes {size} terms; the limit is {limits.TERMS:,}",
            "lower the degree, or choose fewer features with -x",
        )
    if degree > 1 and not numeric:
        raise UsageError("--degree needs a numeric feature")
    for order in range(2, degree + 1):
        for parts in combinations_with_replacement(numeric, order):
            terms.append(Term.of(factor for part in parts for factor in part.factors))
    if max(factor.power for term in terms for factor in term.factors) > limits.POWER:
        raise UsageError(f"the terms reach a power above the limit of {limits.POWER}")
    return Formula(tuple({term.key: term for term in terms}.values()), intercept)
