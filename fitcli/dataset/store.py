"""The rows that a fit keeps: in memory up to a budget, and past that in a temporary file."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.spool import Spool, memory_budget
from fitcli.dataset.pages import KEPT_PAGE_NUMBERS, Page
from fitcli.formula.recipe import Recipe


class Stored(NamedTuple):
    """Some rows as they are kept, along the last axis."""

    columns: Array
    codes: Array
    values: Array  # those of the recipe's `kept_rows`
    places: Array | None = None
    cells: Array | None = None  # the group or the fold

    @classmethod
    def joined(cls, parts: Sequence["Stored"]) -> "Stored":
        fields = zip(*parts, strict=True)
        return cls._make(None if pieces[0] is None else np.concatenate(pieces, axis=-1) for pieces in fields)

    def take(self, rows: Array) -> "Stored":
        # With "clip" numpy skips its check of each index.
        return Stored._make(None if field is None else field.take(rows, axis=-1, mode="clip") for field in self)

    def of_cells(self, chosen: Callable[[Array], Array]) -> "Stored":
        assert self.cells is not None
        return self.take(np.flatnonzero(chosen(self.cells)))


class RowStore:
    """A sequence of batches, in the order of the input."""

    def __init__(self, recipe: Recipe, few_passes: bool) -> None:
        self._recipe, self._few_passes = recipe, few_passes
        self._spool: Spool[Stored] = Spool(memory_budget())
        self._lock = threading.Lock()
        self._order: list[int] = []  # the place of each batch in the spool

    def of_page(self, page: Page) -> list[int]:
        """Stores the rows at once, since a page that waited for its turn would hold memory."""
        with self._lock:
            if self._few_passes and not page.is_whole_table:
                self._spool, self._few_passes = Spool(0), False
        places = []
        for stored in self._batches(page):
            with self._lock:
                places.append(len(self._spool))
                self._spool.append(stored, sum(field.nbytes for field in stored if field is not None))
        return places

    def _batches(self, page: Page) -> list[Stored]:
        """A long page is cut up, so that the work on one batch stays small."""
        assert page.columns is not None
        values = page.values.rows(list(self._recipe.kept_rows.values()))
        whole = Stored(page.columns, page.codes, values, page.places, page.cells)
        width, count = page.columns.shape
        size = max(KEPT_PAGE_NUMBERS // width + 2 * width, 2048)  # with the rows that a last page may hold back
        if count <= size:
            return [whole]
        return [whole.take(np.arange(start, min(start + size, count))) for start in range(0, count, size)]

    def add(self, places: list[int]) -> None:
        self._order += places

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, number: int) -> Stored:
        return self._spool[self._order[number]]

    def each_group(self, counts: Array) -> Iterator[Stored | None]:
        """The rows of each group in turn, gathered in as few passes as the budget allows. None if they exceed it."""
        bytes_at_once = max(memory_budget() // 4, 1 << 20)  # gathering and sorting make copies
        room = bytes_at_once * int(counts.sum()) // self._spool.bytes
        first = 0
        while first < len(counts):
            last = first + int(np.searchsorted(np.cumsum(counts[first:]), room, side="right"))
            if last == first:
                yield None
            else:
                yield from self._gathered(first, counts[first:last])
            first = max(last, first + 1)

    def _gathered(self, first: int, counts: Array) -> Iterator[Stored]:
        def is_wanted(groups: Array) -> Array:
            return (groups >= first) & (groups < first + len(counts))

        joined = Stored.joined([self[number].of_cells(is_wanted) for number in range(len(self))])
        assert joined.cells is not None
        return map(joined.take, np.split(np.argsort(joined.cells, kind="stable"), np.cumsum(counts)[:-1]))
