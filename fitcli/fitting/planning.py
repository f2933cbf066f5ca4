"""From specs and the names of a table's columns to what must be read, and the checks of what goes with what."""

from collections.abc import Mapping, Sequence

from fitcli.core.families.registry import FAMILIES, LOSSES
from fitcli.data.cells.readings import Reading
from fitcli.data.table import Table
from fitcli.dataset.dataset import Dataset
from fitcli.dataset.plan import Plan
from fitcli.dataset.read import read
from fitcli.errors import DataError, UsageError
from fitcli.fitting.models import model_class
from fitcli.formula.expression import Expression
from fitcli.formula.recipe import Recipe
from fitcli.formula.resolve import resolve
from fitcli.formula.terms import Formula, Term, Variable
from fitcli.options.spec import Spec
from fitcli.options.values import either


def plan_models(table: Table, specs: Sequence[Spec]) -> tuple[list[Spec], Plan]:
    """The specs with their family chosen, and a plan with a formula for each.

    They may differ in their terms, curve, loss and penalty.
    """
    if table.is_empty:
        raise DataError(f"{table.name} has no rows of data")
    roles, formulas, notices = resolve(table.columns, specs, [_curve(spec, table) for spec in specs])
    family_name = specs[0].family_name or ("logistic" if roles.target.categories else "linear")
    specs = [spec._replace(family_name=family_name) for spec in specs]
    for spec in specs:
        _refuse_foreign_options(spec)
        _refuse_foreign_loss(spec)
    kinds = list(map(model_class, specs, formulas))
    needs_rows = any(kind.needs_rows for kind in kinds)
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
        writes_out=any(map(_needs_single_rows, specs, formulas)),
        notices=notices,
    )


def _needs_single_rows(spec: Spec, formula: Formula) -> bool:
    """Whether a row's frequency would give another result as a weight than as so many rows."""
    return bool(formula.curve or formula.effects or spec.errors == "hac" or spec.loss.errors == "m-estimator")


def read_like(table: Table, plan: Plan, readings: Mapping[str, Reading]) -> Dataset:
    """New rows for a plan that is `like` an earlier one, read as that one's were."""
    if table.is_empty:
        raise DataError(f"{table.name} has no rows of data")
    table.adopt(readings, Recipe(plan.formulas, plan.roles).required)
    return read(table, plan)


def _curve(spec: Spec, table: Table) -> Expression | None:
    if spec.curve is None:
        return None
    from fitcli.formula.curve_parser import curve_expression

    taken = [text for role, text in spec.roles.items() if role not in ("target", "where")]
    return curve_expression(spec.curve, spec.features, table.columns, spec.roles.get("target"), taken)


def _refuse_foreign_options(spec: Spec) -> None:
    """Those that only other families take."""
    asked = {**spec.roles, "positive": spec.positive, "curve": spec.curve, "l1": spec.penalty.l1 or None}
    for option, value in asked.items():
        takers = [family.name for family in FAMILIES.values() if option in family.options]
        if value is not None and takers and spec.family.name not in takers:
            raise UsageError(
                f"--{option} can't apply to a {spec.family.name} model", f"it goes with --family {either(takers)}"
            )


def _refuse_foreign_loss(spec: Spec) -> None:
    family, name = spec.family.name, spec.loss_name
    if name and (family, name) not in LOSSES:
        takers = either(other for other, loss in LOSSES if loss == name)
        option = "--quantile" if spec.loss_settings.quantile else f"--loss {name}"
        raise UsageError(f"{option} can't apply to a {family} model", f"it goes with --family {takers}")
    if "trials" in spec.roles and "has_trials" not in spec.loss.settings_used:
        raise UsageError(f"--trials can't apply to {spec.loss.name} loss")
