"""A block of rows, as the rest of the program sees a file."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.labels import Labels
from fitcli.errors import DataError


class Places(NamedTuple):
    """Where the rows of a block came from."""

    source: str
    word: str
    lines: range | Array

    def of(self, row: int) -> str:
        return f"{self.source}, {self.word} {self.lines[row]}" if self.word else self.source

    def line_array(self) -> Array:
        return np.arange(self.lines.start, self.lines.stop) if isinstance(self.lines, range) else self.lines

    def take(self, rows: Array) -> "Places":
        return self._replace(lines=self.line_array()[rows])


class Echo(NamedTuple):
    """The input's own text, to be written out again. The arrays are Arrow's."""

    texts: list[Any]  # of each column; None for one that was read as plain numbers
    cells: Callable[[], list[Any]]  # of every column, which may take a second parse
    lines: Callable[[], Any] | None  # whole rows, where the input has them as CSV already


class BadCells(NamedTuple):
    """Cells that could not be read, for a caller that may yet leave their rows out."""

    mask: Array  # of the same shape as the block's numbers
    error: Callable[[int, int], DataError]  # for a row and a column of the mask


class Block(NamedTuple):
    numbers: Array  # a row for each column asked for as numbers; NaN is missing
    labels: list[Labels]
    places: Places
    low: Array  # of each row of `numbers`; NaN where one is missing
    high: Array
    ragged: int  # rows that are not in the block at all
    echo: Echo | None = None
    # For each row of `numbers` that holds time stamps, what rounding to a double of days took off each value.
    remainders: Mapping[int, Array] = MappingProxyType({})
    bad_cells: BadCells | None = None  # only where they are deferred
    blank: Callable[[], Array] | None = None  # where every row is kept, those that a fit would not see

    def holding(self, numbers: Array) -> "Block":
        low, high = extremes(numbers)
        return self._replace(numbers=numbers, low=low, high=high)

    def take(self, rows: Array) -> "Block":
        bad = self.bad_cells
        return self._replace(
            numbers=self.numbers[:, rows],
            labels=[labels.take(rows) for labels in self.labels],
            places=self.places.take(rows),
            remainders={slot: rest[rows] for slot, rest in self.remainders.items()},
            bad_cells=bad and BadCells(bad.mask[:, rows], lambda slot, row: bad.error(slot, int(rows[row]))),
        )


def extremes(values: Array) -> tuple[Array, Array]:
    """The least and the greatest of each row, which are NaN if it has any."""
    return values.min(axis=1, initial=np.inf), values.max(axis=1, initial=-np.inf)
