"""The last guard against a total that has no known label: a row that holds the sums of all the rows above it."""

import numpy as np

from fitcli.arrays import Array
from fitcli.data.blocks import Block, Places
from fitcli.errors import DataError

_COLUMNS = 2
_FEWEST_TERMS = 500  # of a sum, zeros aside; with fewer a row of data might match it
_FAR_OUT = 2  # a total is this many times any number above it
_EXACT, _ROUNDED = 1e-9, 1e-3  # by how much it may miss in one column, or in each of two


class RunningSums:
    """Of one file."""

    def __init__(self, slots: list[int]) -> None:
        """`slots` are the rows of a block's numbers that could be summed."""
        self._slots = slots[:_COLUMNS]
        self._sums, self._peaks, self._terms = np.zeros((3, len(self._slots)))

    def check(self, block: Block, fitted: Places) -> None:
        """Each block in turn. A total that is not among the `fitted` rows does no harm."""
        columns = [block.numbers[slot] for slot in self._slots]
        peaks = np.maximum(-block.low[self._slots], block.high[self._slots])
        if np.isnan(peaks).any():
            columns = [np.where(np.isnan(column), 0, column) for column in columns]
            peaks = np.array([max(-column.min(initial=0), column.max(initial=0)) for column in columns])
        is_in_doubt = (peaks > np.maximum(_FAR_OUT * self._peaks, abs(self._sums) / 2)).any()
        for row in self._totals(np.array(columns)) if is_in_doubt else ():
            if block.places.lines[row] in fitted.lines:
                raise DataError(
                    f"{block.places.of(row)} holds the sums of the rows above it",
                    "remove such rows, or leave them out with --where; in text or a workbook, label them Total",
                )
        self._sums += [column.sum() for column in columns]
        self._peaks = np.maximum(self._peaks, peaks)
        self._terms += [np.count_nonzero(column != 0) for column in columns]

    def _totals(self, values: Array) -> list[int]:
        above = values[:, :-1]
        sums = np.cumsum(np.column_stack([self._sums, above]), axis=1)
        terms = np.cumsum(np.column_stack([self._terms, above != 0]), axis=1)
        peaks = np.maximum.accumulate(np.column_stack([self._peaks, abs(above)]), axis=1)
        misses, are_far = abs(values - sums), (abs(values) > _FAR_OUT * peaks) & (terms >= _FEWEST_TERMS)
        do_vary = abs(sums) < terms * peaks * (1 - _EXACT)  # a sum of ones is a count, which data may well hold
        are_exact = (are_far & do_vary & (misses < _EXACT * abs(sums))).any(axis=0)
        are_close = are_far.any(axis=0) & ((misses < _ROUNDED * abs(sums)).sum(axis=0) == _COLUMNS)
        return list(map(int, np.flatnonzero(are_exact | are_close)))
