"""Blocks of usable rows recut into pages of a fixed number of rows, with levels numbered in file order.

Everything after this sees the same pages whatever the file's format, its blocks or the number of threads.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array, Strip
from fitcli.dataset.plan import Plan
from fitcli.dataset.screening import Dropped, Usable
from fitcli.errors import DataError
from fitcli.formula.levels import MISSING_CODE, Levels
from fitcli.formula.recipe import Recipe

PAGE_NUMBERS = 1 << 18  # enough that threads seldom wait for each other, few enough for the cache
KEPT_PAGE_NUMBERS = 1 << 20  # larger, since the system then supplies their memory in fewer faults
SORTED_PAGE_NUMBERS = 1 << 20  # sorting by group or level pays only on many rows at once
_MOST_PAGE_NUMBERS = 1 << 24
_ROWS_FOR_ORIGIN = 256
LINES_A_FILE = 1 << 40  # a place is the file's number times this, plus the line


class Page(NamedTuple):
    """Some consecutive usable rows. `start` is the number of usable rows before them."""

    start: int
    values: Strip
    codes: Array
    places: Array | None
    origins: Array  # a row for each group, or just one
    is_whole_table: bool
    cells: Array | None = None  # the group or the fold of each row
    columns: Array | None = None  # the working columns, where the rows are kept


class _Waiting(NamedTuple):
    """Some rows that wait to be put in a page. `places` has one row, or none."""

    values: Array
    codes: Array
    places: Array


class Tally(Dropped):
    """The counts of the rows that were used and dropped, and the range of each variable."""

    def __init__(self, variables: int) -> None:
        super().__init__()
        self.rows = 0
        self.low, self.high = np.full(variables, np.inf), np.full(variables, -np.inf)
        self.is_target_binary = True
        self.dropped_by_group = np.zeros(0, int)
        self.sources: list[str] = []

    def add(self, usable: Usable) -> None:
        self.rows += usable.values.shape[1]
        self.add_counts(usable.others)
        self.low, self.high = np.minimum(self.low, usable.low), np.maximum(self.high, usable.high)
        self.is_target_binary &= usable.is_target_binary
        if self.sources[-1:] != [usable.places.source]:
            self.sources.append(usable.places.source)


def padded_sum(total: Array, more: Array) -> Array:
    """The sum of two vectors, as if the shorter ended in zeros. The longer is overwritten."""
    if len(total) < len(more):
        total, more = more, total
    total[: len(more)] += more
    return total


class Pager:
    """Numbers the levels of usable rows, chooses the origins that columns are measured from, and cuts pages."""

    def __init__(self, recipe: Recipe, levels: list[Levels], plan: Plan) -> None:
        """`levels` has an entry for each of the recipe's rows of codes."""
        self._recipe, self._levels, self._plan = recipe, levels, plan
        self.tally = Tally(recipe.height)
        self.origins = np.empty((0, recipe.height))

    def pages(self, blocks: Iterable[Usable]) -> Iterator[Page]:
        width = len(self._recipe.working.monomials)
        waiting: list[_Waiting] = []
        start = 0
        if "frequency" in self._recipe.roles and (self._plan.writes_out or self._plan.folds):
            blocks = self._written_out(blocks)
        for usable in blocks:
            self.tally.add(usable)
            waiting.append(self._coded(usable))
            # A short last page would have too few rows for its columns, so some are held back to go with it.
            while self.tally.rows - start >= (size := self._page_rows()) + min(size // 2, 2 * width):
                yield self._page(start, _take(waiting, size), is_whole_table=False)
                start += size
        if self.tally.rows > start:
            yield self._page(start, _take(waiting, self.tally.rows - start), is_whole_table=start == 0)

    def _written_out(self, blocks: Iterable[Usable]) -> Iterator[Usable]:
        """The blocks with each row repeated as many times as its frequency, about a page at a time."""
        frequency_row, weights_row = self._recipe.value_rows["frequency"], self._recipe.weights_row
        size = max(PAGE_NUMBERS // self._recipe.height, 1)
        for usable in blocks:
            ends = np.cumsum(usable.values[frequency_row])
            count = int(ends.max(initial=0))
            if self.tally.rows + count > limits.WRITTEN_OUT_ROWS:
                raise DataError(
                    f"this fit must repeat the rows, and --frequency makes over {limits.WRITTEN_OUT_ROWS:,} rows",
                    "--weights has no such limit",
                )
            for start in range(0, count or 1, size):
                rows = np.searchsorted(ends, np.arange(start, min(start + size, count)), side="right")
                values = usable.values.take(rows, axis=1)
                values[weights_row] /= values[frequency_row]
                values[frequency_row] = 1
                labels = [each.take(rows) for each in usable.labels]
                part = usable._replace(values=values, labels=labels, places=usable.places.take(rows))
                yield part._replace(others=Dropped(), dropped_groups=None) if start else part

    def _coded(self, usable: Usable) -> _Waiting:
        """A block with its labels turned into level codes. Its dropped rows are counted by group on the way."""
        codes = np.empty((len(self._levels), usable.values.shape[1]), np.int32)
        for row, (levels, labels) in enumerate(zip(self._levels, usable.labels, strict=True)):
            codes[row] = levels.encode(labels, usable.places)
        if usable.dropped_groups and self._recipe.group_row is not None:
            groups = self._levels[self._recipe.group_row].encode(*usable.dropped_groups)
            counts = np.bincount(groups[groups != MISSING_CODE])
            self.tally.dropped_by_group = padded_sum(self.tally.dropped_by_group, counts)
        places = np.empty((0, codes.shape[1]), np.int64)
        if self._plan.places:
            places = usable.places.line_array()[None] + (len(self.tally.sources) - 1) * LINES_A_FILE
        return _Waiting(usable.values, codes, places)

    def _page_rows(self) -> int:
        """The number of rows for the next page, which depends on the model and on the groups seen so far."""
        recipe, width = self._recipe, max(len(self._recipe.working.monomials), self._recipe.height)
        if recipe.is_wide:
            return max(2 * PAGE_NUMBERS // width, 16)
        is_iterated = recipe.has_classes or not self._plan.gram or self._plan.target_kind != "number"
        most = _MOST_PAGE_NUMBERS // width
        # A page costs a square of sums for each of its cells, so it needs several rows for each column and cell.
        rows = max((KEPT_PAGE_NUMBERS if is_iterated else PAGE_NUMBERS) // width, min(8 * width, most))
        cells = len(self.origins) if "by" in recipe.roles else self._plan.folds
        if recipe.categories or cells > 16 or "by" in recipe.roles:
            rows = max(rows, SORTED_PAGE_NUMBERS // (width + 4), min(32 * cells, most))
        return rows

    def _page(self, start: int, runs: list[_Waiting], is_whole_table: bool) -> Page:
        values, codes, places = map(Strip, zip(*runs, strict=True))
        if self._recipe.group_row is not None:
            for run in runs:
                self._note_first_rows(run.values, run.codes[self._recipe.group_row])
        elif not start:
            self._choose_origin(values)
        return Page(
            start=start,
            values=values,
            codes=codes.whole(),
            places=places.whole()[0] if self._plan.places else None,
            origins=self.origins,
            is_whole_table=is_whole_table,
        )

    def _choose_origin(self, values: Strip) -> None:
        """Sets each variable's origin to a middle value of the data itself, so that a constant column becomes 0."""
        some = np.sort(values.columns(np.arange(0, values.length, values.length // _ROWS_FOR_ORIGIN + 1)), axis=1)
        self.origins = some[None, :, some.shape[1] // 2].copy()
        if self._plan.like:
            for variable in self._recipe.variables:
                self.origins[0, self._recipe.row_of(variable)] = self._plan.like.origins[variable]

    def _note_first_rows(self, values: Array, groups: Array) -> None:
        """Sets the origins of each new group to its first row, since groups may lie far apart.

        They are NaN until that row comes.
        """
        if (lacking := groups.max(initial=-1) + 1 - len(self.origins)) > 0:
            self.origins = np.vstack([self.origins, np.full((lacking, len(values)), np.nan)])
        if len(values) and np.isnan(self.origins[:, 0]).any():
            rows = np.flatnonzero(np.isnan(self.origins[groups, 0]))[::-1]  # backwards, so that the first stays
            self.origins[groups[rows]] = values[:, rows].T


def _take(waiting: list[_Waiting], rows: int) -> list[_Waiting]:
    """Removes so many rows from the front of the queue, and returns them."""
    taken = []
    while rows:
        run = waiting[0]
        taken.append(_Waiting(*(field[:, :rows] for field in run)))
        if run.values.shape[1] > rows:
            waiting[0] = _Waiting(*(field[:, rows:] for field in run))
            break
        rows -= waiting.pop(0).values.shape[1]
    return taken
