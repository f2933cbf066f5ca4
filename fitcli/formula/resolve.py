"""From what the user typed and the columns that the table has, to roles and formulas."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fitcli.data.columns import Columns, why_not_numeric
from fitcli.errors import UsageError, quote
from fitcli.formula import defaults
from fitcli.formula.expression import Expression
from fitcli.formula.lookup import find_column, holds_truths, look_past_words
from fitcli.formula.roles import Roles, TargetKind
from fitcli.formula.terms import Factor, Formula, Term, Variable, build_formula, variable_of


class Wording(NamedTuple):
    """The options that describe a model, as they were typed."""

    formula: str | None = None
    target: str | None = None
    features: tuple[str, ...] = ()
    degree: int = 1
    intercept: bool = True
    weights: str | None = None
    sigma: str | None = None
    offset: str | None = None
    trials: str | None = None
    by: str | None = None
    cluster: str | None = None
    where: str | None = None
    curve: Expression | None = None
    target_kind: TargetKind | None = None  # None decides from the data


class Resolved(NamedTuple):
    roles: Roles
    formulas: list[Formula]
    notices: list[str]


def resolve(columns: Columns, wordings: Sequence[Wording]) -> Resolved:
    """The wordings may differ only in their formula, features, degree and curve."""
    if wordings[0].where is not None:
        look_past_words(columns)
    roles = _lesser_roles(columns, wordings[0])
    target, notices = _named_target(columns, wordings), list[str]()
    if target is None:
        in_curves = {name for wording in wordings if wording.curve for name in wording.curve.columns}
        target, notices = defaults.default_target(columns, roles, in_curves, _in_features(columns, wordings))
    roles = roles._replace(target=_of_its_kind(target, columns, wordings[0]))
    notices += _position_notices(columns, wordings[0])
    formulas = []
    for wording in wordings:
        formula, more = _formula(columns, wording, roles)
        formulas.append(formula)
        notices += more
    return Resolved(roles, formulas, list(dict.fromkeys(notices)))


def _single(text: str, columns: Columns, option: str) -> Term:
    if columns.named(text):  # the usual case, which need not load the parser
        return Term.plain(Variable(find_column(text, columns).name))
    from fitcli.formula.parser import parse_single

    return parse_single(text, columns, option)


def _numeric(term: Term, columns: Columns, hint: str = "") -> Term:
    """Outside the features, hour(d) is a number."""
    for name in term.columns:
        if name in term.categories or (name in columns.positions and columns[name].kind == "text"):
            raise why_not_numeric(columns[name], columns.source, hint)
    return Term.of(Factor(variable, max(power, 1)) for variable, power in term.factors)


def _constant(text: str, columns: Columns, option: str) -> Term | None:
    if columns.named(text):
        return None
    from fitcli.formula.parser import parse_constant

    if (constant := parse_constant(text, columns)) is None:
        return None
    value = float(constant.evaluate({}, strict=True))
    if not math.isfinite(value) or (value <= 0 and option != "--offset"):
        raise UsageError(f"{option} must be finite{'' if option == '--offset' else ' and above zero'}, not {text}")
    return Term.plain(variable_of(constant))


def _position_notices(columns: Columns, wording: Wording) -> list[str]:
    """--trials 3 reads like a number of trials, but is the third column if there is one."""
    notices = []
    for option, text in (("--trials", wording.trials), ("--offset", wording.offset)):
        if text and not columns.named(text) and (found := columns.find(text)):
            notices.append(f"{option} {text} is the column {found.name}; write 'I({text})' for the number itself")
    return notices


def _lesser_roles(columns: Columns, wording: Wording) -> Roles:
    """All but the target."""

    def term(text: str | None, option: str) -> Term | None:
        if text is None:
            return None
        return _constant(text, columns, option) or _numeric(_single(text, columns, option), columns)

    where = None
    if wording.where is not None:
        from fitcli.formula.arithmetic import parse_condition

        where = parse_condition(wording.where, columns)
    return Roles(
        weights=term(wording.sigma, "--sigma") if wording.sigma else term(wording.weights or None, "--weights"),
        weights_are_sigmas=bool(wording.sigma),
        offset=term(wording.offset, "--offset"),
        trials=term(wording.trials, "--trials"),
        by=find_column(wording.by, columns).name if wording.by else None,
        cluster=find_column(wording.cluster, columns).name if wording.cluster else None,
        where=where,
    )


def _named_target(columns: Columns, wordings: Sequence[Wording]) -> Term | None:
    targets = []
    for wording in wordings:
        if wording.formula is None:
            continue
        from fitcli.formula.parser import parse_target

        if wording.features:
            raise UsageError("-f gives the terms, so -x can't go with it")
        if target := parse_target(wording.formula, columns)[0]:
            targets.append(target)
    if wordings[0].target is not None:
        if targets:
            raise UsageError("-f names the target, so -y can't go with it")
        return _single(wordings[0].target, columns, "-y")
    if other := next((target for target in targets if target.key != targets[0].key), None):
        raise UsageError(f"the formulas must share one target, but have {targets[0].label()} and {other.label()}")
    return targets[0] if targets else None


def _in_features(columns: Columns, wordings: Sequence[Wording]) -> set[str]:
    """The columns that the user's terms name."""
    names: set[str] = set()
    for wording in wordings:
        if not wording.curve and (wording.features or wording.formula is not None):
            from fitcli.formula.features import named_columns

            names |= named_columns(columns, wording)
    return names


def _of_its_kind(target: Term, columns: Columns, wording: Wording) -> Term:
    """The target as numbers, or as a category of classes."""
    kind = "count" if wording.trials else wording.target_kind
    variable, power = target.factors[0]
    is_one_column = len(target.factors) == 1 and power <= 1 and variable.derivation is None
    if kind in ("two classes", "many classes"):
        if not (is_one_column or (len(target.factors) == 1 and variable.expression.is_condition)):
            raise UsageError(f"a target of classes is a column or a comparison, not {target.label()}")
        return Term((Factor(variable, 0),))
    hint = "name the target with -y, or pass --family logistic if this column has two classes"
    if is_one_column and (columns[variable.name].kind == "text" or holds_truths(columns[variable.name])):
        words = {cell.casefold() for cell in columns[variable.name].cells}
        are_words = not any(map(defaults.looks_like_a_value, words))
        if kind is None and are_words and len(words) <= 2:  # a sorted file starts with only one of them
            return Term((Factor(variable, 0),))
        if are_words and len(words) > 2:
            hint = "name the target with -y, or pass --family multinomial if this column holds classes"
    return _numeric(target, columns, hint)


def _formula(columns: Columns, wording: Wording, roles: Roles) -> tuple[Formula, list[str]]:
    if wording.curve:
        leaves = dict.fromkeys(node for node in wording.curve.nodes() if node.op in ("column", "row"))
        terms = tuple(Term.plain(variable_of(leaf)) for leaf in leaves)
        if roles.target in terms:
            raise UsageError(f"{quote(roles.target.label())} is both the target and in the curve")
        return Formula(terms, intercept=False), []
    if wording.features or wording.formula is not None:
        from fitcli.formula.features import named_formula

        return named_formula(columns, wording, roles)
    features, notices = defaults.default_features(columns, roles)
    return build_formula(features, wording.degree, wording.intercept)._replace(is_default=True), notices
