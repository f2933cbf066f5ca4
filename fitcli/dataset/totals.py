"""The last guard against a total that has no known label: a row that holds the sums of all rows above it, or below.

Where each group has its subtotal, the first or the last of them is such a row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.blocks import Block, Places
from fitcli.errors import DataError

SUMMED_COLUMNS = 2
_FEWEST_TERMS = 500  # of a sum; with fewer a row of data might match it
_FAR_OUT = 2  # a total is this many times any of its terms
_LARGE = 10  # and this many times a usual one, or any if it is rounded
_SAMPLE_STEP = 101  # between the rows that show what is usual
_EXACT, _ROUNDED = 1e-9, 1e-3  # by how much it may miss in one column, or in each of two


class ColumnSums(NamedTuple):
    """An entry for each of a few columns."""

    sums: Array
    peaks: Array  # the largest size of a number
    terms: Array  # how many are not zero

    @classmethod
    def of(cls, columns: list[Array], peaks: Array | None = None) -> "ColumnSums":
        if peaks is None or np.isnan(peaks).any():
            peaks = np.array([abs(column).max(initial=0) for column in columns])
        terms = [np.count_nonzero(column != 0) for column in columns]
        return cls(np.array([np.einsum("i->", column) for column in columns]), peaks, np.array(terms))

    def then(self, later: "ColumnSums") -> "ColumnSums":
        return ColumnSums(self.sums + later.sums, np.maximum(self.peaks, later.peaks), self.terms + later.terms)

    def are_held_by(self, values: Array) -> Array:
        """The first axis runs over the columns, and any other over rows."""
        misses, size = abs(values - self.sums), abs(self.sums)
        are_far = (abs(values) > _FAR_OUT * self.peaks) & (self.terms >= _FEWEST_TERMS)
        do_vary = size < self.terms * self.peaks * (1 - _EXACT)  # a sum of ones is a count, which data may well hold
        are_exact = (are_far & do_vary & (misses < _EXACT * size)).any(axis=0)
        are_large = are_far & (abs(values) > _LARGE * self.peaks)
        are_close = are_large.any(axis=0) & ((misses < _ROUNDED * size).sum(axis=0) == SUMMED_COLUMNS)
        return np.asarray(are_exact | are_close)


class LargeRow(NamedTuple):
    place: str
    values: Array
    below: ColumnSums


class BlockSums:
    """What can be worked out from a block alone, in any thread. A total that is not `fitted` does no harm."""

    def __init__(self, block: Block, slots: list[int], fitted: Places) -> None:
        self.places, self._fitted = block.places, fitted
        pairs = ((block.numbers[slot], np.isnan(block.low[slot])) for slot in slots)
        self._columns = [np.where(np.isnan(column), 0, column) if has_gaps else column for column, has_gaps in pairs]
        self.whole = ColumnSums.of(self._columns, peaks=np.maximum(-block.low[slots], block.high[slots]))
        rows = {row for pair in zip(self._columns, self.whole.peaks, strict=True) for row in _last_large_rows(*pair)}
        self.large_rows = [self._large_row(row) for row in sorted(rows) if self._is_fitted(row)]

    def _large_row(self, row: int) -> LargeRow:
        return LargeRow(
            place=self.places.of(row),
            values=np.array([column[row] for column in self._columns]),
            below=ColumnSums.of([column[row + 1 :] for column in self._columns]),
        )

    def _is_fitted(self, row: int) -> bool:
        return int(self.places.lines[row]) in self._fitted.lines

    def first_total(self, above: ColumnSums) -> str | None:
        """The place of a row that holds the sums of those above it, earlier blocks included."""
        if not (self.whole.peaks > np.maximum(_FAR_OUT * above.peaks, abs(above.sums) / 2)).any():
            return None
        values = np.array(self._columns)
        running = ColumnSums(
            sums=np.cumsum(np.column_stack([above.sums, values[:, :-1]]), axis=1),
            peaks=np.maximum.accumulate(np.column_stack([above.peaks, abs(values[:, :-1])]), axis=1),
            terms=np.cumsum(np.column_stack([above.terms, values[:, :-1] != 0]), axis=1),
        )
        rows = np.flatnonzero(running.are_held_by(values)).tolist()
        return next((self.places.of(row) for row in rows if self._is_fitted(row)), None)


def _last_large_rows(column: Array, peak: float) -> Iterator[int]:
    """The large rows that may be far out beside all the later ones. Each step at least halves the peak."""
    floor = _LARGE * abs(column[_SAMPLE_STEP // 2 :: _SAMPLE_STEP]).sum() * _SAMPLE_STEP / max(len(column), 1)
    row = -1
    while floor < peak < np.inf:
        row += 1 + int(np.flatnonzero(abs(column[row + 1 :]) >= peak / _FAR_OUT)[-1])
        yield row
        peak = abs(column[row + 1 :]).max(initial=0)


class FileSums:
    """Takes the blocks of one file in order."""

    def __init__(self, column_count: int) -> None:
        self._above = ColumnSums(*np.zeros((3, column_count)))
        self._large_rows: list[LargeRow] = []

    def add(self, block: BlockSums) -> None:
        if place := block.first_total(self._above):
            raise _refusal(place, "above")
        self._above = self._above.then(block.whole)
        earlier = [row._replace(below=row.below.then(block.whole)) for row in self._large_rows]
        self._large_rows = [
            row for row in earlier + block.large_rows if (abs(row.values) > _FAR_OUT * row.below.peaks).any()
        ]

    def finish(self) -> None:
        for row in self._large_rows:
            if row.below.are_held_by(row.values):
                raise _refusal(row.place, "below")


def _refusal(place: str, side: str) -> DataError:
    return DataError(
        f"{place} holds the sums of the rows {side} it",
        "remove such rows, or leave them out with --where; in text or a workbook, label them Total",
    )
