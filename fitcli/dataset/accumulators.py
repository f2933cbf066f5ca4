"""What is kept of the rows beside their cross-products: counts, ranges, samples, and the rows themselves."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array, Strip
from fitcli.core.inference.measures import Counts
from fitcli.data.spool import Spool, memory_budget
from fitcli.dataset.pages import KEPT_PAGE_NUMBERS, Page, padded_sum
from fitcli.formula.recipe import Recipe


class RowCounts:
    """For each group or fold, the number of rows, Σ w and Σ log w, with each row repeated by its frequency.

    It also counts the rows as they were read, without those repeats.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._weights_row, self._frequency_row = recipe.weights_row, recipe.value_rows.get("frequency")
        self._totals = [np.zeros(0) for _ in range(4)]

    def of_page(self, page: Page) -> list[Array]:
        def summed(per_row: Array) -> Array:
            return np.array([per_row.sum()]) if page.cells is None else np.bincount(page.cells, per_row)

        read = np.array([page.values.length] if page.cells is None else np.bincount(page.cells), float)
        if self._weights_row is None:
            return [read.copy(), read.copy(), np.zeros(0), read]
        weights = page.values.rows([self._weights_row])[0]
        if self._frequency_row is None:
            return [read.copy(), summed(weights), summed(np.log(weights)), read]
        frequency = page.values.rows([self._frequency_row])[0]
        return [summed(frequency), summed(weights), summed(frequency * np.log(weights / frequency)), read]

    def add(self, counts: list[Array]) -> None:
        self._totals = list(map(padded_sum, self._totals, counts))

    def totals(self, cells: int) -> tuple[Counts, Array]:
        *counts, read = (padded_sum(np.zeros(cells), field) for field in self._totals)
        return Counts(*counts), read.astype(int)


class GroupRanges:
    """The least and the greatest value of each numeric column, as (columns, groups)."""

    def __init__(self, columns: int) -> None:
        self._low, self._high = np.empty((columns, 0)), np.empty((columns, 0))

    def of_page(self, page: Page) -> tuple[Array, Array]:
        assert page.cells is not None
        shape = (len(self._low), page.cells.max() + 1)
        low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
        for row, values in enumerate(page.values.whole()[: len(low)]):
            np.minimum.at(low[row], page.cells, values)
            np.maximum.at(high[row], page.cells, values)
        return low, high

    def add(self, ranges: tuple[Array, Array]) -> None:
        low, high = ranges
        groups = low.shape[1]
        self._make_room(groups)
        self._low[:, :groups] = np.minimum(self._low[:, :groups], low)
        self._high[:, :groups] = np.maximum(self._high[:, :groups], high)

    def _make_room(self, groups: int) -> None:
        if (lacking := groups - self._low.shape[1]) > 0:
            self._low = np.pad(self._low, ((0, 0), (0, lacking)), constant_values=np.inf)
            self._high = np.pad(self._high, ((0, 0), (0, lacking)), constant_values=-np.inf)

    def of_group(self, group: int) -> tuple[Array, Array]:
        self._make_room(group + 1)
        return self._low[:, group], self._high[:, group]


SAMPLE_ROWS = 2000
RUN_ROWS = 2000
_RUNS_IN_THE_BUDGET = 32
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _scrambled(numbers: Array, seed: int) -> Array:
    """The SplitMix64 hash."""
    bits = (numbers.astype(np.uint64) + np.uint64((seed * 0x632BE59BD9B4E019 + 1) % 2**64)) * _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def fold_numbers(start: int, count: int, folds: int, seed: int) -> Array:
    """The folds of `count` rows, from row number `start`.

    Each run of `folds` rows is dealt out in a random order, so the folds stay even though the total is not known.
    """
    first, last = start // folds, (start + count - 1) // folds + 1
    keys = _scrambled(np.arange(first * folds, last * folds), seed).reshape(-1, folds)
    return np.argsort(keys, axis=1).ravel()[start - first * folds :][:count].astype(np.int32)


class Sample:
    """The rows of lowest priority, where priority is the row's number times the golden ratio, modulo 1.

    That spreads them evenly over the whole input, and over any pattern that repeats in it.
    """

    def __init__(self) -> None:
        self._parts: list[tuple[Array, Array, Array]] = []
        self._threshold = np.uint64(2**64 - 1)

    def of_page(self, page: Page) -> tuple[Array, Array, Array]:
        return self.candidates(page.start, page.values, page.codes)

    def candidates(self, start: int, values: Strip, codes: Array) -> tuple[Array, Array, Array]:
        """The priorities, values and codes of the rows that may yet belong to the sample."""
        priorities = np.arange(start, start + values.length, dtype=np.uint64) * _GOLDEN
        chosen = np.flatnonzero(priorities <= self._threshold)
        return priorities[chosen], values.columns(chosen), codes[:, chosen]

    def add(self, candidates: tuple[Array, Array, Array]) -> None:
        self._parts.append(candidates)
        # Small arrays that stay would split up the free memory, so that it grew with the input.
        if len(self._parts) > 4 or sum(len(part[0]) for part in self._parts) > 2 * SAMPLE_ROWS:
            self._thin()

    def _thin(self) -> None:
        """Keeps only the SAMPLE_ROWS rows of lowest priority."""
        priorities, values, codes = (np.concatenate(field, axis=-1) for field in zip(*self._parts, strict=True))
        if len(priorities) > SAMPLE_ROWS:
            self._threshold = np.partition(priorities, SAMPLE_ROWS - 1)[SAMPLE_ROWS - 1]
        kept = priorities <= self._threshold
        self._parts = [(priorities[kept], values[:, kept], codes[:, kept])]

    def rows(self) -> tuple[Array, Array]:
        """The values and the codes, in the order of the input."""
        self._thin()
        return self._parts[0][1:]


class TailRun:
    """The last RUN_ROWS rows of each group, in which to test for serial correlation.

    If those would exceed the budget, they are kept only for the first groups.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._group_row = recipe.group_row
        self._room = max(memory_budget() // _RUNS_IN_THE_BUDGET // (8 * recipe.height + 4), 8 * RUN_ROWS)
        self._parts: list[tuple[Array, Array]] = []
        self.watched = limits.GROUPS  # the groups whose codes are below this

    def _groups(self, codes: Array) -> Array:
        return np.zeros(codes.shape[1], np.int32) if self._group_row is None else codes[self._group_row]

    def of_page(self, page: Page) -> tuple[Array, Array]:
        if self._group_row is not None:
            return page.values.whole(), page.codes
        last = np.arange(max(page.values.length - RUN_ROWS, 0), page.values.length)
        return page.values.columns(last), page.codes[:, last]  # copies, which let the page be freed

    def add(self, part: tuple[Array, Array]) -> None:
        if self._group_row is None and part[1].shape[1] == RUN_ROWS:
            self._parts.clear()
        self._parts.append(part)
        if sum(codes.shape[1] for _, codes in self._parts) > (RUN_ROWS if self._group_row is None else 2 * self._room):
            self.thin()

    def thin(self) -> None:
        """Sorts the rows by group, keeps each group's last, and drops the last groups if the rest is too large."""
        values, codes = (np.hstack(field) for field in zip(*self._parts, strict=True))
        groups = self._groups(codes)
        counts = np.bincount(groups)[: self.watched]
        totals = np.cumsum(np.minimum(counts, RUN_ROWS))
        if totals[-1] > self._room:
            self.watched = int(np.searchsorted(totals, self._room))
            counts = counts[: self.watched]
        rows = np.flatnonzero(groups < self.watched)
        rows = rows[np.argsort(groups[rows].astype(np.min_scalar_type(len(counts))), kind="stable")]
        rows = rows[np.repeat(np.cumsum(counts), counts) - np.arange(len(rows)) <= RUN_ROWS]
        self._parts = [(values.take(rows, 1), codes.take(rows, 1))]

    def rows(self, groups: slice) -> tuple[Array, Array, Array]:
        """The values, the codes and the group of the rows of some groups, once the last page is thinned."""
        ((values, codes),) = self._parts
        own = self._groups(codes)
        start, end = np.searchsorted(own, np.array([groups.start, groups.stop], np.int32))
        return values[:, start:end], codes[:, start:end], own[start:end]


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
    """Batches of rows in the order of the input: in memory up to a budget, and past that in a temporary file."""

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
        """The page as it is stored, cut up if it is long, so that the work on one batch stays small."""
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
        """The rows of each group in turn, gathered in as few passes as the budget allows.

        A group that exceeds the budget by itself comes as None.
        """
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
