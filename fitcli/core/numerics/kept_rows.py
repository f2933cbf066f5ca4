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
