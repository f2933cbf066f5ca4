"""What one piece of a file shows of how its columns are written."""

from itertools import combinations

import numpy as np

from fitcli.data.blocks import Places
from fitcli.data.cells.customs import Doubt
from fitcli.data.cells.midnight import Clock
from fitcli.data.cells.readings import Reading
from fitcli.data.cells.shapes import Values
from fitcli.data.cells.values import ColumnPiece

_CELLS_A_DOUBT = 100  # that a piece in doubt gives, for a custom to judge by


class Evidence:
    """By column position."""

    def __init__(self) -> None:
        self.survivors: dict[int, list[Reading]] = {}  # where any reading was ruled out
        self.doubts: list[Doubt] = []
        self.cells: dict[int, list[str]] = {}  # a spread of those of a column in doubt
        self.clocks: dict[int, Clock | None] = {}
        self.ranges: dict[int, tuple[float, float]] = {}
        self.features: dict[int, set[str]] = {}
        self.remarks: set[str] = set()

    def compete(self, position: int, piece: ColumnPiece, readings: list[Reading], places: Places) -> Values:
        """The values under the first reading that survives. They stand only if no doubt is noted."""
        found = {reading: piece.read(reading) for reading in readings}
        while len(found) > 1:
            fails = np.isnan([values.numbers for values in found.values()])
            deciding = np.flatnonzero(fails.any(axis=0) & ~fails.all(axis=0))
            if not len(deciding):
                break
            found = {each: found[each] for each, failed in zip(found, fails[:, deciding[0]], strict=True) if not failed}
            self.survivors[position] = list(found)
        for first, second in combinations(found, 2):
            differing = np.flatnonzero(np.abs(found[first].numbers - found[second].numbers) > 0)
            if len(differing):
                present = np.flatnonzero(~piece.missing)
                spread = present[:: len(present) // _CELLS_A_DOUBT + 1]
                self.cells[position] = piece.texts(np.union1d(spread, differing[:1]))
                (cell,) = piece.texts(differing[:1])
                self.doubts.append(Doubt(position, (first, second), places.of(differing[0]), cell))
        return next(iter(found.values()))
