"""The terms of -x or -f as a checked formula."""

from collections.abc import Callable
from functools import cache

from fitcli.data.columns import Columns, why_not_numeric
from fitcli.errors import UsageError, quote
from fitcli.formula.defaults import all_other_terms, holds_garbled_values
from fitcli.formula.parser import Terms, parse_target, parse_terms
from fitcli.formula.terms import Formula, Roles, Term, build_formula
from fitcli.options.spec import Spec


def _parsed(columns: Columns, spec: Spec, others: Callable[[], list[Term]]) -> list[Terms]:
    if spec.formula is None:
        return [parse_terms(text, columns, others) for text in spec.features]
    return [parse_terms(spec.formula, columns, others, start=parse_target(spec.formula, columns)[1])]


def named_columns(columns: Columns, spec: Spec) -> set[str]:
    """Those that the terms spell out, which can be known before the target is."""
    return {name for part in _parsed(columns, spec, list) for term in part.terms for name in term.columns}


def named_effects(columns: Columns, spec: Spec) -> list[str]:
    """The columns behind a |."""
    return list(dict.fromkeys(name for part in _parsed(columns, spec, list) for name in part.effects))


def named_formula(columns: Columns, spec: Spec, roles: Roles) -> tuple[Formula, list[str]]:
    notices: list[str] = []

    @cache
    def others() -> list[Term]:
        terms, left_out = all_other_terms(columns, roles)
        notices.extend(left_out)
        return terms

    parts = _parsed(columns, spec, others)
    terms = [term for part in parts for term in part.terms]
    if spec.formula is not None or any(part.is_crossed for part in parts):
        terms.sort(key=lambda term: len(term.factors))  # as R does: main effects, then pairs, and so on
    intercept = spec.intercept and all(part.intercept is not False for part in parts)
    effects = tuple(dict.fromkeys(name for part in parts for name in part.effects))
    if effects and not terms:
        raise UsageError(
            "the model has no terms beside its absorbed effects", "to see a mean for each level, use cat()"
        )
    if roles.target.label() in effects:
        raise UsageError(f"{quote(roles.target.label())} is both the target and an absorbed effect")
    if not terms and not intercept:
        raise UsageError("the model has no terms and no intercept")
    _check(terms, columns, roles, chosen_categories={name for part in parts for name in part.chosen_categories})
    baselines = {name: level for part in parts for name, level in part.baselines.items()}
    formula = build_formula(terms, spec.degree, intercept and not effects)
    bases = {label: name for part in parts for label, name in part.bases.items()} | dict(formula.bases)
    formula = formula._replace(baselines=tuple(baselines.items()), effects=effects, bases=tuple(bases.items()))
    return formula, notices + [notice for part in parts for notice in part.notices]


def _check(terms: list[Term], columns: Columns, roles: Roles, chosen_categories: set[str]) -> None:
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
