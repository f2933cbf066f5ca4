"""The first rows of a table, kept beside its cross-products for the questions that those can't settle."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble


class ExactRows(NamedTuple):
    columns: DoubleDouble  # [1 X y] without rounding, as (columns, rows)
    weights: Array | None
    cells: Array  # the group or fold of each row
    is_whole_table: bool

    def factor(self) -> DoubleDouble:
        """F such that F Fᵀ is the cross-products: each row times the root of its weight."""
        return self.columns if self.weights is None else self.columns * DoubleDouble(self.weights).sqrt()


class KeptRows(NamedTuple):
    """Which rows each matrix of a stack of cross-products was summed from."""

    fetch: Callable[[], ExactRows]  # few fits call it, and it keeps its result
    cells: Array  # the group or fold of each matrix
    is_complement: bool = False  # each matrix has the rows of all the other cells

    def of_all_cells(self) -> "KeptRows":
        return KeptRows(self.fetch, np.array(-1), is_complement=True)

    def of_group(self, group: int) -> ExactRows:
        rows = self.fetch()
        chosen = (rows.cells == self.cells[group]) != self.is_complement
        if chosen.all():
            return rows
        weights = None if rows.weights is None else rows.weights[chosen]
        return ExactRows(rows.columns[:, chosen], weights, rows.cells[chosen], rows.is_whole_table)

    def typical_sizes(self, columns: slice) -> Array:
        """(groups, columns): the geometric mean of the nonzero |x|, which a far row hardly moves; or NaN."""
        return self._geometric_means(np.abs(self.fetch().columns.hi[columns]))

    def typical_weights(self) -> Array:
        weights = self.fetch().weights
        return np.ones(len(self.cells)) if weights is None else self._geometric_means(weights[None])[:, 0]

    def least_weight(self) -> float:
        """Of any cell."""
        weights = self.fetch().weights
        return 1.0 if weights is None else float(weights.min())

    def _geometric_means(self, columns: Array) -> Array:
        cells, is_nonzero = self.fetch().cells, columns > 0
        logs = np.log(np.where(is_nonzero, columns, 1))
        return np.asarray(np.exp(self._sums(logs, cells) / self._sums(is_nonzero, cells)))

    def _sums(self, columns: Array, cells: Array) -> Array:
        length = max(cells.max(), self.cells.max()) + 2  # the last is empty, and is cell -1
        sums = np.stack([np.bincount(cells, column, length)[self.cells] for column in columns], axis=-1)
        return np.asarray(columns.sum(axis=-1) - sums) if self.is_complement else sums
