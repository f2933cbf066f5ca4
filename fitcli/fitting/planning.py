"""What must be read from a table for some specs, and the checks that their options go together."""

from collections.abc import Mapping, Sequence

from fitcli.core.families.registry import FAMILIES, LOSSES
from fitcli.data.cells.readings import Reading
from fitcli.data.table import Table
from fitcli.dataset.dataset import Dataset
from fitcli.dataset.design import Design
from fitcli.dataset.plan import Plan
from fitcli.dataset.read import read
from fitcli.errors import DataError, UsageError
from fitcli.fitting.models import build_model, model_class
from fitcli.formula.encoding import Encoding
from fitcli.formula.expression import Expression, call, parameter
from fitcli.formula.recipe import Recipe
from fitcli.formula.resolve import lesser_roles, resolve
from fitcli.formula.terms import Formula, Term, Variable, variable_of
from fitcli.options.spec import Spec
from fitcli.options.values import either


def plan_models(table: Table, specs: Sequence[Spec]) -> tuple[list[Spec], Plan]:
    """The specs with their family chosen, and a plan of the read with a formula for each.

    The specs may differ only in their terms, curve, loss and penalty.
    """
    if table.is_empty:
        raise DataError(f"{table.name} has no rows of data")
    specs, weights_rule = _without_fitted_weights(specs, table)
    roles, formulas, notices = resolve(table.columns, specs, [_curve(spec, table) for spec in specs])
    family_name = specs[0].family_name or ("logistic" if roles.target.categories else "linear")
    specs = [spec._replace(family_name=family_name) for spec in specs]
    if weights_rule:
        formulas = [formula._replace(fitted_weights=weights_rule) for formula in formulas]
    if "sigma_x" in roles:
        pairs = [_with_uncertain_x(spec, formula, table) for spec, formula in zip(specs, formulas, strict=True)]
        specs, formulas = [spec for spec, _ in pairs], [formula for _, formula in pairs]
    for spec, formula in zip(specs, formulas, strict=True):
        _check_options_suit_family(spec)
        _check_curve_and_fitted_weights(spec, formula)
        _check_loss_suits_family(spec)
    kinds = list(map(model_class, specs, formulas))
    needs_rows = any(kind.needs_rows for kind in kinds) or weights_rule is not None
    if specs[0].errors == "hac":
        dates = {column.name for column in table.columns.all if column.kind == "date"}
        if date := next(filter(None, (formula.first_date(dates) for formula in formulas)), None):
            roles["time"] = Term.plain(Variable(date))
    return specs, Plan(
        formulas=formulas,
        roles=roles,
        gram=any(kind.needs_gram for kind in kinds),
        rows=needs_rows or "effects" in roles,
        few_passes="effects" in roles and not needs_rows,
        target_kind=specs[0].family.target_kind,
        positive=specs[0].positive,
        writes_out=any(map(needs_single_rows, specs, formulas)),
        notices=notices,
    )


def needs_single_rows(spec: Spec, formula: Formula) -> bool:
    """Whether a row with a --frequency of n must be written out n times, as a weight of n would give another result."""
    is_refitted = formula.curve or formula.effects or formula.fitted_weights
    return bool(is_refitted or spec.errors == "hac" or spec.loss.errors == "m-estimator")


def settle_baselines(specs: Sequence[Spec], dataset: Dataset) -> None:
    """Leaves out each baseline that the user named, if its column turns out to add nothing to the model.

    Otherwise the last level would go as the redundant one, and the others would be measured from that.
    """

    def rank(place: int) -> int:
        return int((~build_model(specs[place], Design.of(dataset, place)).dropped).sum())

    for place, spec in enumerate(specs):
        formula = dataset.encodings[place].formula
        for baseline in formula.kept_baselines() if formula.baselines and not (spec.penalty or formula.is_wide) else ():
            whole, whole_rank = dataset.encodings[place], rank(place)
            narrower = whole.formula._replace(without_baseline=(*whole.formula.without_baseline, baseline))
            dataset.encodings[place] = Encoding(narrower, dataset.recipe, dataset.levels)
            if not dataset.encodings[place].names or rank(place) < whole_rank:
                dataset.encodings[place] = whole


def read_like(table: Table, plan: Plan, readings: Mapping[str, Reading]) -> Dataset:
    """Reads new rows, such as a validation set, with the levels and column readings of the dataset in `plan.like`."""
    if table.is_empty:
        raise DataError(f"{table.name} has no rows of data")
    table.adopt(readings, Recipe(plan.formulas, plan.roles).required)
    return read(table, plan)


def _curve(spec: Spec, table: Table) -> Expression | None:
    if spec.curve is None:
        return None
    from fitcli.formula.curve_parser import curve_expression

    taken = lesser_roles(table.columns, {role: text for role, text in spec.roles.items() if role != "where"}).columns
    return curve_expression(spec.curve, spec.features, table.columns, spec.roles.get("target"), taken)


def _without_fitted_weights(specs: Sequence[Spec], table: Table) -> tuple[Sequence[Spec], Expression | None]:
    """Splits off a --weights that depends on the fitted value, such as 1/fitted^2.

    Returns the specs with unit weights in its place, and its expression; or the specs as they are, and None.
    """
    if "fitted" not in (text := specs[0].roles.get("weights", "")):
        return specs, None
    from fitcli.formula.curve_parser import fitted_weights

    if (rule := fitted_weights(text, table.columns)) is None:
        return specs, None
    return [spec._replace(roles={**spec.roles, "weights": "I(1)"}) for spec in specs], rule


def _with_uncertain_x(spec: Spec, formula: Formula, table: Table) -> tuple[Spec, Formula]:
    """The spec and formula for --sigma-x.

    A line becomes a curve, since with errors in x its residuals are not linear in its slope.
    """
    from fitcli.formula.curve_parser import uncertain_x

    if formula.curve:
        return spec, formula._replace(uncertain_x=uncertain_x(formula.curve, spec.features, table.columns))
    if len(formula.terms) != 1 or formula.terms[0].categories or formula.effects or spec.penalty:
        raise UsageError("--sigma-x needs a line or a curve in one x", "choose one -x, or write the model as a --curve")
    x = formula.terms[0].expression
    line = call("*", parameter("slope"), x)
    line = call("+", parameter("intercept"), line) if formula.intercept else line
    terms = tuple(Term.plain(variable_of(node)) for node in line.inputs)
    return spec._replace(curve=line.text), Formula(terms, intercept=False, curve=line, uncertain_x=x)


def _check_curve_and_fitted_weights(spec: Spec, formula: Formula) -> None:
    family = spec.family
    if formula.curve and not family.has_one_predictor:
        raise UsageError(f"--curve can't apply to a {family.name} model, which has no single mean")
    if formula.curve and "offset" in spec.roles:
        raise UsageError("--offset can't apply to a curve, which is the mean itself", "write the exposure into it")
    if formula.curve and not family.is_in_units_of_y and spec.loss_name not in (None, family.losses[0].name):
        raise UsageError(f"--loss {spec.loss_name} can't apply to a curve in a {family.name} model")
    if formula.fitted_weights and not family.is_in_units_of_y:
        raise UsageError(f"weights from the fitted value can't apply to a {family.name} model, which has its own")
    if formula.fitted_weights and (formula.effects or formula.is_wide):
        raise UsageError("weights from the fitted value can't apply to absorbed effects, or to so many terms")


def _check_options_suit_family(spec: Spec) -> None:
    asked = {**spec.roles, "positive": spec.positive, "l1": spec.penalty.l1 or None}
    for option, value in asked.items():
        takers = [family.name for family in FAMILIES.values() if option in family.options]
        if value is not None and takers and spec.family.name not in takers:
            raise UsageError(
                f"--{option} can't apply to a {spec.family.name} model", f"it goes with --family {either(takers)}"
            )


def _check_loss_suits_family(spec: Spec) -> None:
    family, name = spec.family.name, spec.loss_name
    if name and (family, name) not in LOSSES:
        takers = either(other for other, loss in LOSSES if loss == name)
        option = "--quantile" if spec.loss_settings.quantile else f"--loss {name}"
        raise UsageError(f"{option} can't apply to a {family} model", f"it goes with --family {takers}")
    if "trials" in spec.roles and "has_trials" not in spec.loss.settings_used:
        raise UsageError(f"--trials can't apply to {spec.loss.name} loss")
