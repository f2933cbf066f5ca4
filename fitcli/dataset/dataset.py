"""All that is kept from the one read, and the forms in which a fit can have it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.data.table import Table
from fitcli.dataset.accumulators import GroupRanges, RowCounts, RowStore, Sample, Stored, TailRun
from fitcli.dataset.pages import LINES_A_FILE, Tally
from fitcli.dataset.plan import Learned, Plan
from fitcli.dataset.sums import Sums
from fitcli.formula.encoding import Encoding, Transform
from fitcli.formula.levels import ClassLevels, Levels
from fitcli.formula.recipe import Recipe
from fitcli.formula.terms import Variable

Range = tuple[float, float]


class Kept(NamedTuple):
    """An accumulator for each thing that the plan asks for.

    Each has `of_page`, which any thread may call in any order, and `add`, which takes those results in file order.
    """

    counts: RowCounts
    sums: Sums | None
    store: RowStore | None
    sample: Sample | None
    run: TailRun | None
    group_ranges: GroupRanges | None


class Dataset:
    """The rows of a table as some models need them: their cross-products, and the rows themselves if asked for."""

    def __init__(
        self,
        table: Table,
        plan: Plan,
        *,
        recipe: Recipe,
        levels: list[Levels],
        tally: Tally,
        origins: Array,
        kept: Kept,
    ) -> None:
        """`read` makes a dataset. `levels` has an entry for each of the recipe's rows of codes."""
        self.recipe, self.roles, self.tally, self._kept = recipe, plan.roles, tally, kept
        self.readings = table.readings
        self.dates = {name for name, reading in table.readings.items() if reading.kind == "date"} & {*recipe.numbers}
        self.source = table.name
        self.time = plan.time  # the date whose spans are the folds, if they are not random
        self.levels = dict(zip(recipe.categories, levels, strict=False))
        self.role_levels = {role: [levels[row] for row in rows] for role, rows in recipe.code_rows.items()}
        self.groups = None if recipe.group_row is None else levels[recipe.group_row]
        self.counts, self.rows_read = kept.counts.totals(len(self.groups.names) if self.groups else plan.folds or 1)
        self.origins = np.zeros((len(self.groups.names) if self.groups else 1, recipe.height))
        self.origins[: len(origins)] = np.nan_to_num(origins)  # a group may have no usable row
        self.classes: tuple[str, ...] | None = None
        if recipe.class_row is not None and isinstance(classes := levels[recipe.class_row], ClassLevels):
            self.classes, self._y_of_class = classes.coding(plan.positive, table.name)
        encodings = {formula: Encoding(formula, recipe, self.levels) for formula in dict.fromkeys(plan.formulas)}
        self.encodings = [encodings[formula] for formula in plan.formulas]
        self.notices: list[str] = []

    def forget_rows(self) -> None:
        """Frees the rows, the cross-products and any temporary files. What a saved model needs stays."""
        self._kept = Kept(self._kept.counts, None, None, None, None, self._kept.group_ranges)

    @cached_property
    def ranges(self) -> dict[str, Range]:
        return self._ranges(self.tally.low, self.tally.high)

    def group_ranges(self, group: int) -> dict[str, Range]:
        if self.groups is None:
            return self.ranges
        assert self._kept.group_ranges is not None
        return self._ranges(*self._kept.group_ranges.of_group(group))

    def _ranges(self, low: Array, high: Array) -> dict[str, Range]:
        return {name: (float(low[row]), float(high[row])) for row, name in enumerate(self.recipe.numbers)}

    @property
    def target_range(self) -> Range:
        """The least and the greatest y, where classes count as their numbers."""
        if self.classes:
            return 0.0, len(self.classes) - 1.0
        return float(self.tally.low[self.recipe.y_row]), float(self.tally.high[self.recipe.y_row])

    @property
    def is_target_binary(self) -> bool:
        """Whether the target is a numeric column that holds both 0 and 1, and nothing else."""
        return self.roles.target.is_column and self.tally.is_target_binary and self.target_range == (0, 1)

    @property
    def learned(self) -> Learned:
        """The levels, origins and classes with which to encode other rows in the same way.

        Several formulas may differ in their baselines, so the levels then stay in their own order.
        """
        baselines = dict(self.encodings[0].formula.baselines) if len(set(self.encodings)) == 1 else {}
        return Learned(self._levels_in_order(baselines), self._origins_of(0), self.classes)

    def transform(self, encoding: Encoding, group: int = 0) -> Transform:
        """The encoding with its levels and a group's origins, in the form that can be saved and applied to new rows."""
        levels = self._levels_in_order(dict(encoding.formula.baselines))
        return Transform(encoding.formula, levels, self._origins_of(group), self.roles.get("offset"))

    def _levels_in_order(self, baselines: dict[str, str]) -> dict[str, list[str]]:
        return {name: levels.in_order(baselines.get(name)) for name, levels in self.levels.items()}

    def _origins_of(self, group: int) -> dict[Variable, float]:
        recipe = self.recipe
        return {variable: float(self.origins[group, recipe.row_of(variable)]) for variable in recipe.variables}

    def gram(self, encoding: Encoding, outer: slice | None = None) -> Gram | None:
        """The cross-products of the groups or folds in `outer`, which are the leading axis.

        They are None if the plan asked for none, or the model is too wide.
        """
        if self._kept.sums is None:
            return None
        outer = slice(*(outer or slice(None)).indices(len(self.counts.rows)))
        level_counts = [len(levels.names) for levels in self.levels.values()]
        return self._kept.sums.gram(encoding, outer, level_counts, self.origins[outer] if self.groups else self.origins)

    def rows(self, encoding: Encoding, chosen: Callable[[Array], Array] | None = None) -> Rows | None:
        """The rows, if they were kept; `chosen` picks among the numbers of the folds or groups."""
        if self._kept.store is None:
            return None
        batches = self._kept.store

        def fetch(number: int) -> Batch:
            return self._batch(encoding, batches[number].of_cells(chosen) if chosen else batches[number])

        if len(batches) == 1:
            return Rows.of(fetch(0))
        size = int(self.rows_read[chosen(np.arange(len(self.rows_read)))].sum()) if chosen else self.tally.rows
        return Rows(fetch, range(len(batches)), size)

    def group_rows(self, encoding: Encoding) -> Iterator[Rows | None]:
        """The rows of each group in turn, if they were kept."""
        counts = self.rows_read
        if self._kept.store is None:
            yield from (None for _ in counts)
            return
        for group, stored in enumerate(self._kept.store.each_group(counts)):
            yield Rows.of(self._batch(encoding, stored)) if stored else self.rows(encoding, np.array(group).__eq__)

    def sample(self, encoding: Encoding) -> tuple[Array, Batch]:
        """A sample of bounded size, spread evenly over the input: its values, and the same rows as a batch."""
        assert self._kept.sample is not None
        values, codes = self._kept.sample.rows()
        return values, self._batch_of_values(encoding, values, codes)

    def sample_codes(self) -> Array:
        """The level codes of the sampled rows, in the recipe's order."""
        assert self._kept.sample is not None
        return self._kept.sample.rows()[1]

    def sample_groups(self) -> Array:
        codes = self.sample_codes()
        return np.zeros(codes.shape[1], int) if self.recipe.group_row is None else codes[self.recipe.group_row]

    def tail_run(self, encoding: Encoding, groups: slice) -> Batch | None:
        """The last usable rows of each of some groups, in the order of the input; None if they were not kept.

        The role "cell" has each row's group, and "time" any date that the terms use.
        """
        if self._kept.run is None:
            return None
        values, codes, cells = self._kept.run.rows(groups)
        run, roles = self._batch_of_values(encoding, values, codes), {"cell": cells}
        if date := encoding.formula.first_date(self.dates):
            roles["time"] = values[self.recipe.numbers.index(date)]
        return run._replace(roles={**run.roles, **roles}) if len(cells) else None

    @property
    def groups_with_runs(self) -> int:
        """The number of groups whose last rows were kept for `tail_run`."""
        return min(self._kept.run.watched, len(self.counts.rows)) if self._kept.run else 0

    def _batch_of_values(self, encoding: Encoding, values: Array, codes: Array) -> Batch:
        recipe = self.recipe
        origins = self.origins if recipe.group_row is None else self.origins[codes[recipe.group_row]]
        columns = recipe.working.rounded(values, origins.T)
        return self._batch(encoding, Stored(columns, codes, values[list(recipe.kept_rows.values())]))

    def _batch(self, encoding: Encoding, stored: Stored) -> Batch:
        recipe = self.recipe
        roles = dict(zip(recipe.kept_rows, stored.values, strict=True))
        y = roles.pop("target") if recipe.class_row is None else self._y_of_class.take(stored.codes[recipe.class_row])
        x = encoding.matrix(stored.columns, stored.codes, roles.pop("offset", None))
        weights = roles.pop("weights", None)
        for role, rows in recipe.code_rows.items():
            if role not in ("target", "by"):
                roles[role] = stored.codes[rows[0] : rows[-1] + 1]
        if stored.cells is not None:
            roles["cell"] = stored.cells
        return Batch(x, y, weights, stored.places, roles)

    def place(self, number: int) -> tuple[str, int]:
        """The file and the line of a row."""
        return self.tally.sources[number // LINES_A_FILE], number % LINES_A_FILE
