"""The last guard against a total that has no known label: a row that holds the sums of all the rows above it."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.blocks import Block, Places
from fitcli.errors import DataError

SUMMED_COLUMNS = 2
_FEWEST_TERMS = 500  # of a sum; with fewer a row of data might match it
_FAR_OUT = 2  # a total is this many times any number above it
_EXACT, _ROUNDED = 1e-9, 1e-3  # by how much it may miss in one column, or in each of two


class ColumnSums(NamedTuple):
    """An entry for each of a few columns."""

    sums: Array
    peaks: Array  # the largest size of a number
    terms: Array  # how many are not zero

    @classmethod
    def of(cls, block: Block, slots: list[int]) -> "ColumnSums":
        columns = _columns(block, slots)
        peaks = np.maximum(-block.low[slots], block.high[slots])
        if np.isnan(peaks).any():
            peaks = np.array([abs(column).max(initial=0) for column in columns])
        terms = [np.count_nonzero(column != 0) for column in columns]
        return cls(np.array([np.einsum("i->", column) for column in columns]), peaks, np.array(terms))

    def then(self, later: "ColumnSums") -> "ColumnSums":
        return ColumnSums(self.sums + later.sums, np.maximum(self.peaks, later.peaks), self.terms + later.terms)


def refuse_totals(block: Block, slots: list[int], own: ColumnSums, above: ColumnSums, fitted: Places) -> None:
    """`above` is of the file's earlier blocks. A total that is not among the `fitted` rows does no harm."""
    if not (own.peaks > np.maximum(_FAR_OUT * above.peaks, abs(above.sums) / 2)).any():
        return
    for row in np.flatnonzero(_are_totals(np.array(_columns(block, slots)), above)).tolist():
        if block.places.lines[row] in fitted.lines:
            raise DataError(
                f"{block.places.of(row)} holds the sums of the rows above it",
                "remove such rows, or leave them out with --where; in text or a workbook, label them Total",
            )


def _columns(block: Block, slots: list[int]) -> list[Array]:
    """With 0 for a missing value."""
    pairs = ((block.numbers[slot], np.isnan(block.low[slot])) for slot in slots)
    return [np.where(np.isnan(column), 0, column) if has_gaps else column for column, has_gaps in pairs]


def _are_totals(values: Array, above: ColumnSums) -> Array:
    earlier = values[:, :-1]
    sums = np.cumsum(np.column_stack([above.sums, earlier]), axis=1)
    terms = np.cumsum(np.column_stack([above.terms, earlier != 0]), axis=1)
    peaks = np.maximum.accumulate(np.column_stack([above.peaks, abs(earlier)]), axis=1)
    misses, are_far = abs(values - sums), (abs(values) > _FAR_OUT * peaks) & (terms >= _FEWEST_TERMS)
    do_vary = abs(sums) < terms * peaks * (1 - _EXACT)  # a sum of ones is a count, which data may well hold
    are_exact = (are_far & do_vary & (misses < _EXACT * abs(sums))).any(axis=0)
    are_close = are_far.any(axis=0) & ((misses < _ROUNDED * abs(sums)).sum(axis=0) == SUMMED_COLUMNS)
    return np.asarray(are_exact | are_close)
