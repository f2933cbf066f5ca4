"""Blocks of usable rows recut into pages of a fixed number of rows, with levels numbered in file order.

Everything after this sees the same pages whatever the file's format, its blocks or the number of threads.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array, Strip
from fitcli.data.table import Table
from fitcli.errors import counted
from fitcli.formula.levels import Levels
from fitcli.formula.recipe import Recipe, Usable
from fitcli.formula.terms import Variable

PAGE_NUMBERS = 1 << 18  # enough that threads seldom wait for each other, few enough for the cache
KEPT_PAGE_NUMBERS = 1 << 20  # larger, since the system then supplies their memory in fewer faults
SORTED_PAGE_NUMBERS = 1 << 20  # sorting by group or level pays only on many rows at once
LINES_A_FILE = 1 << 40  # a place is the file's number times this, plus the line


class Page(NamedTuple):
    start: int
    values: Strip
    codes: Array
    places: Array
    origins: Array
    is_whole_table: bool


class Tally:
    """What became of the rows."""

    def __init__(self, variables: int) -> None:
        self.rows = self.missing = self.unreadable = self.weightless = 0
        self.low, self.high = np.full(variables, np.inf), np.full(variables, -np.inf)
        self.dropped_by_group = np.zeros(0, int)
        self.sources: list[str] = []

    @property
    def dropped(self) -> int:
        return self.missing + self.unreadable + self.weightless

    def add(self, usable: Usable) -> None:
        self.rows += usable.values.shape[1]
        self.missing += usable.missing
        self.unreadable += usable.unreadable
        self.weightless += usable.weightless
        self.low, self.high = np.minimum(self.low, usable.low), np.maximum(self.high, usable.high)
        if self.sources[-1:] != [usable.places.source]:
            self.sources.append(usable.places.source)

    def notices(self) -> list[str]:
        reasons = {"a missing value": self.missing, "a bad cell or width": self.unreadable, "weight 0": self.weightless}
        parts = [f"{counted(count, 'row')} with {reason}" for reason, count in reasons.items() if count]
        return [f"dropped {' and '.join(parts)}"] if parts else []


def padded_sum(total: Array, more: Array) -> Array:
    if len(total) < len(more):
        total, more = more, total
    total[: len(more)] += more
    return total


class Pager:
    def __init__(
        self, recipe: Recipe, levels: list[Levels], folds: int, keeps_places: bool, origins: Mapping[Variable, float]
    ) -> None:
        """`levels` has an entry for each of the recipe's labels. `origins` are those that a saved model fixes."""
        self._recipe, self._levels, self._folds, self._keeps_places = recipe, levels, folds, keeps_places
        self._fixed_origins = origins
        self.tally = Tally(len(recipe.terms) + bool(recipe.roles.weights))
        self.origins = np.empty((0, len(self.tally.low)))

    def pages(self, table: Table) -> Iterator[Page]:
        recipe, width = self._recipe, len(self._recipe.working.monomials)
        waiting: list[tuple[Array, Array, Array]] = []
        start = 0
        for usable in table.scan(
            recipe.numbers, recipe.labels, lambda block: recipe.usable(block, table.skips_bad_rows)
        ):
            self.tally.add(usable)
            waiting.append(self._coded(usable))
            # A short last page would have too few rows for its columns, so some are held back to go with it.
            while self.tally.rows - start >= (size := self._page_rows()) + min(size // 2, 2 * width):
                yield self._page(start, _take(waiting, size), False)
                start += size
        if self.tally.rows > start:
            yield self._page(start, _take(waiting, self.tally.rows - start), start == 0)

    def _coded(self, usable: Usable) -> tuple[Array, Array, Array]:
        codes = np.empty((len(self._levels), usable.values.shape[1]), np.int32)
        for row, (levels, labels) in enumerate(zip(self._levels, usable.labels, strict=True)):
            codes[row] = levels.encode(labels, usable.places)
        if usable.dropped_groups:
            groups = self._levels[-1].encode(*usable.dropped_groups)
            self.tally.dropped_by_group = padded_sum(self.tally.dropped_by_group, np.bincount(groups[groups >= 0]))
        places = np.empty((0, codes.shape[1]), np.int64)
        if self._keeps_places:
            places = usable.places.line_array()[None] + (len(self.tally.sources) - 1) * LINES_A_FILE
        return usable.values, codes, places

    def _page_rows(self) -> int:
        recipe, width = self._recipe, max(len(self._recipe.working.monomials), len(self.tally.low))
        if recipe.is_wide:
            return max(2 * PAGE_NUMBERS // width, 16)
        numbers = KEPT_PAGE_NUMBERS if recipe.has_classes else PAGE_NUMBERS
        rows = max(numbers // width, min(8 * width, (16 << 20) // width))
        cells = len(self.origins) if recipe.roles.by else self._folds
        if recipe.categories or cells > 16 or recipe.roles.by:
            rows = max(rows, SORTED_PAGE_NUMBERS // (width + 4), min(32 * cells, (16 << 20) // width))
        return rows

    def _page(self, start: int, parts: list[tuple[Array, Array, Array]], is_whole_table: bool) -> Page:
        values, codes, places = map(Strip, zip(*parts, strict=True))
        if self._recipe.roles.by:
            self._note_first_rows(parts)
        elif not start:
            # The origin is a middle value of the data itself, so a constant column becomes exactly zero.
            some = np.sort(values.columns(np.arange(0, values.length, values.length // 256 + 1)), axis=1)
            self.origins = some[None, :, some.shape[1] // 2].copy()
            for variable, origin in self._fixed_origins.items():
                self.origins[0, self._recipe.row_of(variable)] = origin
        return Page(start, values, codes.whole(), places.whole(), self.origins, is_whole_table)

    def _note_first_rows(self, parts: list[tuple[Array, Array, Array]]) -> None:
        """Each group is measured from its own first row, since groups may lie far apart."""
        for values, codes, _ in parts:
            groups = codes[-1]
            if (lacking := groups.max(initial=-1) + 1 - len(self.origins)) > 0:
                self.origins = np.vstack([self.origins, np.full((lacking, len(values)), np.nan)])
            if not len(values) or not np.isnan(self.origins[:, 0]).any():
                continue
            rows = np.flatnonzero(np.isnan(self.origins[groups, 0]))[::-1]
            self.origins[groups[rows]] = values[:, rows].T


def _take(waiting: list[tuple[Array, Array, Array]], rows: int) -> list[tuple[Array, Array, Array]]:
    taken = []
    while rows:
        values, codes, places = waiting[0]
        taken.append((values[:, :rows], codes[:, :rows], places[:, :rows]))
        if values.shape[1] > rows:
            waiting[0] = (values[:, rows:], codes[:, rows:], places[:, rows:])
            break
        rows -= waiting.pop(0)[0].shape[1]
    return taken
