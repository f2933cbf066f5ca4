"""The one read of the data. Each page is reduced in a worker thread, and the results are added in file order."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.data.table import Table
from fitcli.dataset.accumulators import GroupRanges, RowCounts, RowStore, Sample, TailRun, fold_numbers
from fitcli.dataset.dataset import Dataset, Kept
from fitcli.dataset.pages import Page, Pager, Tally
from fitcli.dataset.plan import Plan
from fitcli.dataset.screening import RowScreen, Usable
from fitcli.dataset.sums import Sums
from fitcli.errors import DataError, counted, listed, quote
from fitcli.formula.levels import ClassLevels, Clusters, Groups, JoinedGroups, Levels, levels_of
from fitcli.formula.recipe import Recipe
from fitcli.threads import ordered_map


def read(table: Table, plan: Plan) -> Dataset:
    """Screen each block, cut the usable rows into pages, and give each page to all the accumulators."""
    if table.is_empty:
        raise DataError(f"{table.name} has no rows of data")
    times = {name for name in table.columns.positions if table.columns[name].kind == "date"}
    recipe = Recipe(plan.formulas, plan.roles, times, subtracts_offset=plan.target_kind == "number")
    screen = RowScreen(table, recipe, plan)
    blocks = screen.blocks()
    if plan.time or any(variable.lacks_knots for variable in recipe.variables):
        plan, blocks = _with_quantiles(plan, recipe, blocks, table.name)
        recipe = Recipe(plan.formulas, plan.roles, times, subtracts_offset=plan.target_kind == "number")
    levels, kept = _levels(table, recipe, plan), _accumulators(recipe, plan)
    pager = Pager(recipe, levels, plan)
    accumulators: list[Any] = [each for each in kept if each is not None]

    def reduced(page: Page) -> list[Any]:
        page = _completed(page, recipe, plan)
        return [accumulator.of_page(page) for accumulator in accumulators]

    pages = pager.pages(blocks)
    if kept.sums and not (plan.folds or "by" in plan.roles or recipe.has_classes):
        pages = kept.sums.detecting_close_fit(pages)
    for results in ordered_map(reduced, pages):
        for accumulator, result in zip(accumulators, results, strict=True):
            accumulator.add(result)
    tally = pager.tally
    if not tally.rows:
        raise _no_rows(table, recipe, tally, screen.notices())
    if kept.run:
        kept.run.thin()
    recipe.check_magnitudes(tally.low, tally.high, table.name)
    dataset = Dataset(table, plan, recipe=recipe, levels=levels, tally=tally, origins=pager.origins, kept=kept)
    dataset.notices = [*table.notices, *plan.notices, *screen.notices(), *_notices(dataset, levels)]
    return dataset


def _with_quantiles(plan: Plan, recipe: Recipe, blocks: Iterator[Usable], source: str) -> tuple[Plan, Iterator[Usable]]:
    """The plan with its splines' knots and its spans of time filled in, and the blocks to be read again."""
    from fitcli.dataset.quantiles import SpooledRows

    rows = SpooledRows(blocks, recipe)
    if not rows.count:
        return plan, rows.blocks({})
    if knotted := rows.with_knots(source):
        plan = plan._replace(formulas=[formula.with_variables(knotted) for formula in plan.formulas])
        if "by" in plan.roles:
            plan = plan._replace(notices=[*plan.notices, "the knots of ns() are quantiles of all the groups together"])
    if plan.time:
        starts = rows.span_starts(recipe.numbers.index(plan.time), plan.folds + 1)
        plan = plan._replace(folds=len(starts) + 1, span_starts=starts.tolist())
    return plan, rows.blocks(knotted)


def _folds(page: Page, recipe: Recipe, plan: Plan) -> Array:
    """The fold of each row: its span of time, or else a random one, which is shared within a --cv-by group."""
    if plan.time:
        times = page.values.rows([recipe.numbers.index(plan.time)])[0]
        return np.asarray(np.searchsorted(plan.span_starts, times, side="right"), np.int32)
    if "cv_by" in recipe.code_rows:
        groups = page.codes[recipe.code_rows["cv_by"][0]]
        return np.asarray(fold_numbers(0, int(groups.max()) + 1, plan.folds, plan.seed)[groups])
    return fold_numbers(page.start, page.values.length, plan.folds, plan.seed)


def _levels(table: Table, recipe: Recipe, plan: Plan) -> list[Levels]:
    """Empty levels for each of the recipe's rows of codes, or those that an earlier read has fixed."""
    like = plan.like
    levels = [levels_of(each, like.levels[each.name] if like else None) for each in recipe.category_variables]
    for role, rows in recipe.code_rows.items():
        for name in (recipe.coded[row].name for row in rows):
            if role == "target":
                is_many = plan.target_kind == "many classes"
                most = limits.CLASSES if is_many else limits.LEVELS if plan.positive else 2
                levels.append(ClassLevels(name, like.classes if like else None, most))
            elif role == "by":
                levels.append(Groups(name, declared=table.columns[name].levels or ()))
            else:
                levels.append(Clusters(name))
    if recipe.group_row == len(levels):
        levels.append(JoinedGroups([levels[row] for row in recipe.code_rows["by"]]))
    return levels


def _accumulators(recipe: Recipe, plan: Plan) -> Kept:
    return Kept(
        counts=RowCounts(recipe),
        sums=Sums(recipe, list(dict.fromkeys(plan.formulas))) if plan.gram and not recipe.is_wide else None,
        store=RowStore(recipe, plan.few_passes) if plan.rows or plan.places else None,
        sample=Sample() if plan.sample else None,
        run=TailRun(recipe) if plan.run else None,
        group_ranges=GroupRanges(len(recipe.numbers))
        if "by" in plan.roles and (plan.rows or plan.group_ranges)
        else None,
    )


def _completed(page: Page, recipe: Recipe, plan: Plan) -> Page:
    """The page with what several accumulators need added: each row's group or fold, and the working columns."""
    groups = None if recipe.group_row is None else page.codes[recipe.group_row]
    cells = _folds(page, recipe, plan) if plan.folds else groups
    if not (plan.rows or plan.places):
        return page._replace(cells=cells)
    if groups is None:
        columns = recipe.working.joined(page.values, page.origins.T)
    else:
        columns = recipe.working.rounded(page.values.whole(), page.origins[groups].T)
    return page._replace(cells=cells, columns=columns)


def _dropped_row_notices(tally: Tally, recipe: Recipe) -> list[str]:
    notices = [f"--where left out {counted(tally.filtered, 'row')}"] if tally.filtered else []
    if reasons := tally.reasons(has_trials="trials" in recipe.roles):
        notices.append(f"dropped {' and '.join(reasons)}")
    return notices


def _notices(dataset: Dataset, all_levels: list[Levels]) -> list[str]:
    notices = _dropped_row_notices(dataset.tally, dataset.recipe)
    for levels in dataset.levels.values():
        if len(levels.names) == 1:
            if not all(encoding.names for encoding in dataset.encodings):
                raise DataError(f"{dataset.source}: the model has no terms, since {levels.column} has only one level")
            notices.append(
                f"{levels.column} has only one level, {quote(levels.names[0])}, so its effect can't be known"
            )
    if dataset.classes and len((classes := dataset.role_levels["target"][0]).names) > len(dataset.classes):
        rest = (quote(name) for name in classes.in_order() if name != dataset.classes[1])
        notices.append(f"fitted {quote(dataset.classes[1])} against the rest: {listed(rest)}")
    return notices + [notice for levels in all_levels for notice in levels.notices()]


def _no_rows(table: Table, recipe: Recipe, tally: Tally, doubts: list[str]) -> DataError:
    reasons = _dropped_row_notices(tally, recipe)
    if not reasons:
        return DataError(f"{table.name} has no rows of data")
    empty = [quote(name) for name in recipe.required if table.columns[name].kind == "empty"]
    hint = "choose columns with -y and -x" if tally.dropped else "check the condition"
    if empty:
        hint = f"there are no values in {listed(empty)}; {hint}"
    return DataError(f"{table.name} has no usable rows: {'; '.join(reasons)}", "; ".join([*doubts, hint]))
