"""From specs and the names of a table's columns to what must be read, and which kind of problem will solve it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fitcli.core.families.family import Family, Loss
from fitcli.core.families.registry import FAMILIES, LOSSES
from fitcli.data.cells.readings import Reading
from fitcli.data.table import Table
from fitcli.dataset.dataset import Dataset
from fitcli.dataset.plan import Plan
from fitcli.dataset.read import read
from fitcli.errors import DataError, UsageError
from fitcli.fitting.problems.kinds import problem_kind
from fitcli.fitting.setup import CurveSetup, Setup
from fitcli.fitting.spec import DIRECT, Method, ModelSpec
from fitcli.formula.recipe import Recipe
from fitcli.formula.resolve import Wording, resolve
from fitcli.options.values import either


class Planned(NamedTuple):
    """Some models that can be fitted from one read."""

    plan: Plan
    setups: list[Setup]  # for each spec
    formula_of: list[int]  # for each spec, the place of its formula in the plan
    notices: list[str]

    def read(self, table: Table, **needs: bool | int) -> Dataset:
        """`needs` are fields of the plan: what a command wants kept, beyond what the problems do."""
        plan = self.plan._replace(**{name: value for name, value in needs.items() if value})  # type: ignore[arg-type]
        dataset = read(table, plan._replace(few_passes=not self.plan.rows and plan.few_passes))
        after_table = len(table.notices)
        dataset.notices[after_table:after_table] = self.notices
        return dataset


def plan_models(table: Table, specs: Sequence[ModelSpec]) -> Planned:
    """The specs may differ in their terms, curve, loss and penalty."""
    if table.is_empty:
        raise DataError(f"{table.name} has no rows of data")
    first = specs[0]
    named_family = FAMILIES[first.family] if first.family else None
    curves = [_curve(spec, table) for spec in specs]
    wordings = [_wording(spec, curve, named_family) for spec, curve in zip(specs, curves, strict=True)]
    distinct = list(dict.fromkeys(wordings))
    roles, formulas, notices = resolve(table.columns, distinct)
    assert roles.target is not None
    family = named_family or FAMILIES["logistic" if roles.target.categories else "linear"]
    is_wide = any(formula.is_wide for formula in formulas)
    setups = []
    for spec, curve in zip(specs, curves, strict=True):
        _refuse_foreign_options(spec, family)
        loss = _loss(spec, family)
        kind = problem_kind(family, loss, spec.penalty, is_curve=curve is not None, is_wide=is_wide)
        setups.append(Setup(kind=kind, family=family, loss=loss, penalty=spec.penalty, curve=curve))
    plan = Plan(
        formulas=formulas,
        roles=roles,
        gram=any(setup.kind.needs_gram for setup in setups),
        rows=any(setup.kind.needs_rows for setup in setups),
        target_kind=family.target_kind,
        positive=first.positive,
    )
    return Planned(plan, setups, [distinct.index(wording) for wording in wordings], notices)


def read_like(table: Table, plan: Plan, readings: Mapping[str, Reading]) -> Dataset:
    """New rows for a plan that is `like` an earlier one, read as that one's were."""
    if table.is_empty:
        raise DataError(f"{table.name} has no rows of data")
    table.adopt(readings, Recipe(plan.formulas, plan.roles).required)
    return read(table, plan)


def _curve(spec: ModelSpec, table: Table) -> CurveSetup | None:
    if spec.curve is None:
        return None
    from fitcli.fitting.curves.named import curve_expression

    wording = spec.wording
    taken = [name for name in (wording.weights, wording.sigma, wording.by, wording.cluster) if name]
    expression = curve_expression(spec.curve, wording.features, table.columns, wording.target, taken)
    return CurveSetup(expression, spec.curve, spec.holds, spec.bounds)


def _wording(spec: ModelSpec, curve: CurveSetup | None, family: Family | None) -> Wording:
    wording = spec.wording._replace(target_kind=family.target_kind if family else None)
    return wording._replace(curve=curve.expression, features=()) if curve else wording


def _refuse_foreign_options(spec: ModelSpec, family: Family) -> None:
    asked = {
        "sigma": spec.wording.sigma,
        "offset": spec.wording.offset,
        "trials": spec.wording.trials,
        "positive": spec.positive,
        "curve": spec.curve,
        "l1": spec.penalty.l1 or None,
    }
    for option, value in asked.items():
        if value is not None and option not in family.options:
            takers = either(other.name for other in FAMILIES.values() if option in other.options)
            raise UsageError(f"--{option} can't apply to a {family.name} model", f"it goes with --family {takers}")


def _loss(spec: ModelSpec, family: Family) -> Loss:
    name = spec.loss or family.losses[0].name
    if (family.name, name) not in LOSSES:
        takers = either(other for other, loss in LOSSES if loss == name)
        option = "--quantile" if spec.settings.quantile else f"--loss {name}"
        raise UsageError(f"{option} can't apply to a {family.name} model", f"it goes with --family {takers}")
    kind = LOSSES[family.name, name]
    if spec.settings.has_trials and "has_trials" not in kind.settings_used:
        raise UsageError(f"--trials can't apply to {name} loss")
    return kind(spec.settings)


def settle_methods(methods: Sequence[Method], setup: Setup) -> list[Method]:
    """Each with its name. The options that need steps go to the methods that take some, and must have one."""
    kind, settled = setup.kind, []
    for method in methods:
        name = kind.methods[0] if method.name == DIRECT else method.name or kind.default_method(setup)
        if method.name is None and method.step_options and name not in kind.stepping_methods:
            name = "gd" if "gd" in kind.methods else name
        if name not in kind.methods:
            raise UsageError(
                f"--method {name} can't apply to {kind.description(setup)}",
                f"use --method {either(kind.methods)}, or leave out the method and its options",
            )
        if method.batch_size and not kind.takes_batches(setup):
            raise UsageError(f"--batch-size can't apply to {kind.description(setup)}")
        settled.append(method._replace(name=name) if name in kind.stepping_methods else Method(name))
    if methods[0].step_options and not any(method.step_options for method in settled):
        hint = "use --method gd" if "gd" in kind.methods else f"{kind.description(setup)} is solved in one go"
        raise UsageError(f"{methods[0].step_options[0]} can't apply to --method {settled[0].name}", hint)
    return list(dict.fromkeys(settled))
