"""The one read of the data. Each page is reduced in a worker thread, and the results are added in file order."""

from typing import Any, Protocol

from fitcli.data.table import Table
from fitcli.dataset.counting import GroupRanges, RowCounts
from fitcli.dataset.dataset import Dataset, Kept, Labelling
from fitcli.dataset.pages import Page, Pager, Tally
from fitcli.dataset.plan import Plan
from fitcli.dataset.sampling import Sample, TailRun, fold_numbers
from fitcli.dataset.screening import Screen
from fitcli.dataset.store import RowStore
from fitcli.dataset.sums import Sums
from fitcli.errors import DataError, counted, listed, quote
from fitcli.formula.levels import Classes, Clusters, Groups, ManyClasses, OneAgainstTheRest, levels_of
from fitcli.formula.recipe import Recipe
from fitcli.threads import ordered_map


class Accumulator(Protocol):
    def of_page(self, page: Page, /) -> Any:
        """Runs in any thread, in any order."""

    def add(self, result: Any, /) -> None:
        """Is given each page's result in turn."""


def read(table: Table, plan: Plan) -> Dataset:
    if table.is_empty:
        raise DataError(f"{table.name} has no rows of data")
    times = {name for name in table.columns.positions if table.columns[name].kind == "date"}
    recipe = Recipe(plan.formulas, plan.roles, times, subtracts_offset=plan.target_kind == "number")
    labelling, kept = _labelling(recipe, plan), _accumulators(recipe, plan)
    screen, pager = Screen(table, recipe, plan), Pager(recipe, labelling.all, plan)
    accumulators: list[Accumulator] = [each for each in kept if each is not None]

    def reduced(page: Page) -> list[Any]:
        page = _completed(page, recipe, plan)
        return [accumulator.of_page(page) for accumulator in accumulators]

    pages = pager.pages(screen.blocks())
    if kept.sums and not (plan.folds or plan.roles.by or recipe.has_classes):
        pages = kept.sums.watching(pages)
    for results in ordered_map(reduced, pages):
        for accumulator, result in zip(accumulators, results, strict=True):
            accumulator.add(result)
    tally = pager.tally
    if not tally.rows:
        raise _no_rows(table, recipe, tally, screen.notices())
    recipe.check_magnitudes(tally.low, tally.high, table.name)
    dataset = Dataset(table, plan, recipe=recipe, labelling=labelling, tally=tally, origins=pager.origins, kept=kept)
    dataset.notices = [*table.notices, *screen.notices(), *_notices(dataset, labelling, table.name)]
    return dataset


def _labelling(recipe: Recipe, plan: Plan) -> Labelling:
    roles, like = plan.roles, plan.like
    categories = {
        variable.name: levels_of(variable, like.levels[variable.name] if like else None)
        for variable in recipe.category_variables
    }
    classes = None
    if roles.target and recipe.has_classes:
        kind = ManyClasses if plan.target_kind == "many classes" else OneAgainstTheRest if plan.positive else Classes
        classes = kind(roles.target.label(), like.classes if like else None)
    return Labelling(
        categories=categories,
        classes=classes,
        groups=Groups(roles.by) if roles.by else None,
        clusters=Clusters(roles.cluster) if roles.cluster else None,
    )


def _accumulators(recipe: Recipe, plan: Plan) -> Kept:
    return Kept(
        counts=RowCounts(recipe),
        sums=Sums(recipe, plan.formulas) if plan.gram and not recipe.is_wide else None,
        store=RowStore(recipe, plan.few_passes) if plan.rows or plan.places else None,
        sample=Sample() if plan.sample else None,
        run=TailRun() if plan.run else None,
        group_ranges=GroupRanges(len(recipe.numbers)) if plan.roles.by and (plan.rows or plan.group_ranges) else None,
    )


def _completed(page: Page, recipe: Recipe, plan: Plan) -> Page:
    """With what several accumulators share."""
    groups = None if recipe.group_row is None else page.codes[recipe.group_row]
    cells = fold_numbers(page.start, page.values.length, plan.folds, plan.seed) if plan.folds else groups
    if not (plan.rows or plan.places):
        return page._replace(cells=cells)
    if groups is None:
        columns = recipe.working.joined(page.values, page.origins.T)
    else:
        columns = recipe.working.rounded(page.values.whole(), page.origins[groups].T)
    return page._replace(cells=cells, columns=columns)


def _dropping(tally: Tally, recipe: Recipe) -> list[str]:
    notices = [f"--where left out {counted(tally.filtered, 'row')}"] if tally.filtered else []
    if reasons := tally.reasons(has_trials=recipe.trials_row is not None):
        notices.append(f"dropped {' and '.join(reasons)}")
    return notices


def _notices(dataset: Dataset, labelling: Labelling, source: str) -> list[str]:
    notices = _dropping(dataset.tally, dataset.recipe)
    for levels in dataset.levels.values():
        if len(levels.names) == 1:
            if not all(encoding.names for encoding in dataset.encodings):
                raise DataError(f"{source}: the model has no terms, since {levels.column} has only one level")
            notices.append(
                f"{levels.column} has only one level, {quote(levels.names[0])}, so its effect can't be known"
            )
    if labelling.classes and dataset.classes and len(labelling.classes.names) > len(dataset.classes):
        rest = (quote(name) for name in labelling.classes.in_order() if name != dataset.classes[1])
        notices.append(f"fitted {quote(dataset.classes[1])} against the rest: {listed(rest)}")
    return notices + [notice for levels in labelling.all for notice in levels.notices()]


def _no_rows(table: Table, recipe: Recipe, tally: Tally, doubts: list[str]) -> DataError:
    reasons = _dropping(tally, recipe)
    if not reasons:
        return DataError(f"{table.name} has no rows of data")
    empty = [quote(name) for name in recipe.required if table.columns[name].kind == "empty"]
    hint = "choose columns with -y and -x" if tally.dropped else "check the condition"
    if empty:
        hint = f"there are no values in {listed(empty)}; {hint}"
    return DataError(f"{table.name} has no usable rows: {'; '.join(reasons)}", "; ".join([*doubts, hint]))
