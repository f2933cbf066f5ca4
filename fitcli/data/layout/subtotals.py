"""Rows that equal a running sum, whatever their labels."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.data.layout.claims import ROUNDED_ROWS, Group, claims_of, column_numbers, evidence
from fitcli.data.layout.rows import Row, Shape

_SUMMED_COLUMNS = 3
_CHAINED = 12  # the evidence, in bits, that a chain of subtotals needs in all
_CHANCE_BITS = 2  # off each link, so that many weak ones don't add up
_CHAINED_SHARE = 0.5  # of a long table's first rows, which its groups must cover
_CLOSING_ROWS = 4  # that may follow them in a short one


class Sums:
    """The last numeric columns of some rows."""

    def __init__(self, rows: Sequence[Row], shape: Shape) -> None:
        self._rows, self._shape = rows, shape
        columns = [column_numbers(rows, at)[0] for at in shape.numeric[-_SUMMED_COLUMNS:]]
        self._values = np.array([[number or 0.0 for number in column] for column in columns], ndmin=2)

    def totals_from(self, start: int) -> set[int]:
        """The rows that equal, in any column, the sum of those since `start`."""
        values = self._values[:, start:]
        return set((start + np.flatnonzero(_are_half_of_sum(values, values).any(axis=0))).tolist())

    def chained(self, indices: list[int], is_complete: bool) -> set[int]:
        """The subtotals among some rows, if group follows group with each one's sums under it, or each above it."""
        values = self._values[:, indices] if self._values.size else np.empty((0, 0))
        fewest_rows = len(indices) - _CLOSING_ROWS if is_complete else _CHAINED_SHARE * len(indices)
        for is_above in (False, True):
            groups = [indices[span] for span in _groups(values, is_above)]
            if len(groups) > 1 and sum(map(len, groups)) >= fewest_rows:
                totals = [group.pop(0 if is_above else -1) for group in groups]
                # A column that has one sum in every group is a design, as packs of 2, 3 and 5 are.
                is_design = any(len(set(column)) == 1 and column[0] for column in self._values[:, totals].tolist())
                if not is_design and sum(map(self._evidence, totals, groups)) >= _CHAINED:
                    return set(totals)
        return set()

    def _evidence(self, total: int, parts: list[int]) -> float:
        group = Group([self._rows[at] for at in parts], len(parts))
        bits = evidence(list(claims_of(self._rows[total], group, self._shape)), ["sum"])
        return bits - math.log2(len(parts)) - _CHANCE_BITS  # any of its rows might have matched instead


def _groups(values: Array, is_above: bool) -> Iterator[slice]:
    """From the top, each shortest run of rows whose first or last row holds the sums of the others."""
    start, (columns, count) = 0, values.shape
    while start < count:
        rest = values[:, start:]
        ends = np.flatnonzero(_are_half_of_sum(rest[:, :1] if is_above else rest, rest).sum(axis=0) >= min(columns, 2))
        if len(ends) and ends[0] == 1 and (rest[:, 0] != rest[:, 1]).any():  # nothing is rounded in a sum of one
            ends = ends[1:]
        if not len(ends):
            return
        yield slice(start, start := start + int(ends[0]) + 1)


def _are_half_of_sum(totals: Array, values: Array) -> Array:
    """Some rows together with their total add up to twice that total."""
    return np.asarray(abs(np.cumsum(values, axis=1) - 2 * totals) < ROUNDED_ROWS * abs(totals))
