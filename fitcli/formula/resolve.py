"""From what the user typed and the columns that the table has, to roles and formulas."""

import math
from collections.abc import Mapping, Sequence

from fitcli.data.columns import Columns, why_not_numeric
from fitcli.errors import UsageError, quote
from fitcli.formula.column_choice import (
    default_features,
    default_target,
    find_column,
    holds_truths,
    look_past_words,
    looks_like_a_value,
    split_names,
)
from fitcli.formula.expression import Expression
from fitcli.formula.terms import Factor, Formula, Roles, Term, Variable, build_formula, variable_of
from fitcli.options.spec import Spec


def resolve(
    columns: Columns, specs: Sequence[Spec], curves: Sequence[Expression | None]
) -> tuple[Roles, list[Formula], list[str]]:
    """The roles that the specs share, a formula for each spec, and notices. `curves` has each spec's, if it has one."""
    first = specs[0]
    if "where" in first.roles:
        look_past_words(columns)
    roles = lesser_roles(columns, first.roles)
    # A comparison may have hundreds of candidates, but few distinct right sides to parse.
    sides = [(spec.formula, spec.features, spec.degree, curve) for spec, curve in zip(specs, curves, strict=True)]
    distinct = dict(zip(sides, specs, strict=True))
    target, effects, in_features = _named(columns, list(distinct.values()))
    if effects:
        roles["effects"] = Term.of_categories(*effects)
    notices: list[str] = []
    if target is None:
        in_curves = {name for curve in curves if curve for name in curve.columns}
        target, notices = default_target(columns, roles, in_curves, in_features)
    roles["target"] = _of_its_kind(target, columns, first)
    formulas = {}
    for side, spec in distinct.items():
        formulas[side], more = _curve_formula(curve, roles) if (curve := side[-1]) else _formula(columns, spec, roles)
        notices += more
    return roles, [formulas[side] for side in sides], list(dict.fromkeys(notices))


def _single(text: str, columns: Columns, option: str) -> Term:
    """The one term of an option such as -y or --weights."""
    if columns.named(text):  # the usual case, which need not load the parser
        return Term.plain(Variable(find_column(text, columns).name))
    from fitcli.formula.term_parser import parse_single

    return parse_single(text, columns, option)


def _numeric(term: Term, columns: Columns, hint: str = "") -> Term:
    """Outside the features, hour(d) is a number."""
    for name in term.columns:
        if name in term.categories or (name in columns.positions and columns[name].kind == "text"):
            raise why_not_numeric(columns[name], columns.source, hint)
    return Term.of(Factor(variable, max(power, 1)) for variable, power in term.factors)


def _constant(text: str, columns: Columns, option: str) -> Term | None:
    """The term of an option that was given a number, as in --sigma 2; None if it names a column."""
    if columns.named(text):
        return None
    from fitcli.formula.term_parser import parse_constant

    if (constant := parse_constant(text, columns)) is None:
        return None
    value = float(constant.evaluate({}, strict=True))
    if not math.isfinite(value) or (value <= 0 and option != "--offset"):
        raise UsageError(f"{option} must be finite{'' if option == '--offset' else ' and above zero'}, not {text}")
    return Term.plain(variable_of(constant))


def _labelling(text: str, columns: Columns, role: str) -> Term:
    """A list of columns, as categories."""
    names = dict.fromkeys(find_column(name, columns).name for name in split_names(text, columns))
    if role == "cluster" and len(names) > 2:
        raise UsageError(f"--cluster takes one or two columns, not {len(names)}")
    return Term.of_categories(*names)


def lesser_roles(columns: Columns, texts: Mapping[str, str]) -> Roles:
    """All but the target."""
    roles = Roles()
    for role, text in texts.items():
        if role == "where":
            from fitcli.formula.expression_parser import parse_condition

            roles[role] = Term.plain(variable_of(parse_condition(text, columns)))
        elif role == "cv_by":
            roles[role] = Term.of_categories(find_column(text, columns).name)
        elif role in ("by", "cluster"):
            roles[role] = _labelling(text, columns, role)
        elif role != "target":
            option = "--" + role.replace("_", "-")
            roles[role] = _constant(text, columns, option) or _numeric(_single(text, columns, option), columns)
    return roles


def _named(columns: Columns, specs: Sequence[Spec]) -> tuple[Term | None, list[str], set[str]]:
    """What the texts spell out: any target, the columns that are absorbed, and the columns in the terms."""
    targets, effects, in_features = list[Term](), list[str](), set[str]()
    for spec in (spec for spec in specs if spec.features or spec.formula is not None):
        from fitcli.formula.term_parser import parse_target, parse_terms

        if spec.formula is not None and spec.features:
            raise UsageError("-f gives the terms, so -x can't go with it")
        if spec.formula is not None and (target := parse_target(spec.formula, columns)[0]):
            targets.append(target)
        if not spec.curve:
            parsed = parse_terms(columns, spec)
            effects += [name for name in dict.fromkeys(parsed.effects) if name not in effects]
            in_features.update(name for term in parsed.terms for name in term.columns)
    if (text := specs[0].roles.get("target")) is not None:
        if targets:
            raise UsageError("-f names the target, so -y can't go with it")
        targets.append(_single(text, columns, "-y"))
    if other := next((target for target in targets if target.key != targets[0].key), None):
        raise UsageError(f"the formulas must share one target, but have {targets[0].label()} and {other.label()}")
    return next(iter(targets), None), effects, in_features


def _of_its_kind(target: Term, columns: Columns, spec: Spec) -> Term:
    """The target as numbers, or as a category of classes."""
    kind = "count" if "trials" in spec.roles else spec.family.target_kind if spec.family_name else None
    variable, power = target.factors[0]
    is_one_column = len(target.factors) == 1 and power <= 1 and variable.derivation is None
    if kind in ("two classes", "many classes"):
        if not (is_one_column or (len(target.factors) == 1 and variable.expression.is_condition)):
            raise UsageError(f"a target of classes is a column or a comparison, not {target.label()}")
        return Term((Factor(variable, 0),))
    hint = "name the target with -y, or pass --family logistic if this column has two classes"
    if is_one_column and (columns[variable.name].kind == "text" or holds_truths(columns[variable.name])):
        words = {cell.casefold() for cell in columns[variable.name].cells}
        are_words = not any(map(looks_like_a_value, words))
        if kind is None and are_words and len(words) <= 2:  # a sorted file starts with only one of them
            return Term((Factor(variable, 0),))
        if are_words and len(words) > 2:
            hint = "name the target with -y, or pass --family multinomial if this column holds classes"
    return _numeric(target, columns, hint)


def _curve_formula(curve: Expression, roles: Roles) -> tuple[Formula, list[str]]:
    terms = tuple(Term.plain(variable_of(node)) for node in curve.inputs)
    if roles.target in terms:
        raise UsageError(f"{quote(roles.target.label())} is both the target and in the curve")
    return Formula(terms, intercept=False, curve=curve), []


def _formula(columns: Columns, spec: Spec, roles: Roles) -> tuple[Formula, list[str]]:
    if spec.features or spec.formula is not None:
        from fitcli.formula.term_parser import named_formula

        return named_formula(columns, spec, roles)
    features, notices = default_features(columns, roles)
    return build_formula(features, spec.degree, spec.intercept)._replace(is_default=True), notices
