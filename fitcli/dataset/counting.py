"""Small summaries of each group or fold: how many rows it has, and over what range."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.measures import Counts
from fitcli.dataset.pages import Page, padded_sum
from fitcli.formula.recipe import Recipe


class RowCounts:
    def __init__(self, recipe: Recipe) -> None:
        self._weights_row = recipe.weights_row
        self._totals = Counts(np.zeros(0), np.zeros(0), np.zeros(0))

    def of_page(self, page: Page) -> Counts:
        def summed(per_row: Array) -> Array:
            return np.array([per_row.sum()]) if page.cells is None else np.bincount(page.cells, per_row)

        rows = np.array([page.values.length] if page.cells is None else np.bincount(page.cells), float)
        if self._weights_row is None:
            return Counts(rows=rows, weight=rows.copy(), log_weight=np.zeros(0))
        weights = page.values.rows([self._weights_row])[0]
        return Counts(rows=rows, weight=summed(weights), log_weight=summed(np.log(weights)))

    def add(self, counts: Counts) -> None:
        self._totals = Counts(*map(padded_sum, self._totals, counts))

    def totals(self, cells: int) -> Counts:
        return Counts(*(padded_sum(np.zeros(cells), field) for field in self._totals))


class GroupRanges:
    """The least and the greatest value of each numeric column, as (columns, groups)."""

    def __init__(self, columns: int) -> None:
        self._low, self._high = np.empty((columns, 0)), np.empty((columns, 0))

    def of_page(self, page: Page) -> tuple[Array, Array]:
        assert page.cells is not None
        shape = (len(self._low), page.cells.max() + 1)
        low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
        for row, values in enumerate(page.values.whole()[: len(low)]):
            np.minimum.at(low[row], page.cells, values)
            np.maximum.at(high[row], page.cells, values)
        return low, high

    def add(self, ranges: tuple[Array, Array]) -> None:
        low, high = ranges
        groups = low.shape[1]
        self._make_room(groups)
        self._low[:, :groups] = np.minimum(self._low[:, :groups], low)
        self._high[:, :groups] = np.maximum(self._high[:, :groups], high)

    def _make_room(self, groups: int) -> None:
        if (lacking := groups - self._low.shape[1]) > 0:
            self._low = np.pad(self._low, ((0, 0), (0, lacking)), constant_values=np.inf)
            self._high = np.pad(self._high, ((0, 0), (0, lacking)), constant_values=-np.inf)

    def of_group(self, group: int) -> tuple[Array, Array]:
        self._make_room(group + 1)
        return self._low[:, group], self._high[:, group]
