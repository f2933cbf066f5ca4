"""Choices among rows that depend only on a row's number, and so not on blocks or threads."""

import numpy as np

from fitcli.arrays import Array, Strip
from fitcli.dataset.pages import Page

SAMPLE_ROWS = 2000
RUN_ROWS = 2000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _scrambled(numbers: Array, seed: int) -> Array:
    """The SplitMix64 hash."""
    bits = (numbers.astype(np.uint64) + np.uint64((seed * 0x632BE59BD9B4E019 + 1) % 2**64)) * _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def fold_numbers(start: int, count: int, folds: int, seed: int) -> Array:
    """Each run of `folds` rows is dealt to the folds in a random order, so they stay even without knowing m."""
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
        priorities = np.arange(start, start + values.length, dtype=np.uint64) * _GOLDEN
        chosen = np.flatnonzero(priorities <= self._threshold)
        return priorities[chosen], values.columns(chosen), codes[:, chosen]

    def add(self, candidates: tuple[Array, Array, Array]) -> None:
        self._parts.append(candidates)
        # Small arrays that stay would split up the free memory, so that it grew with the input.
        if len(self._parts) > 4 or sum(len(part[0]) for part in self._parts) > 2 * SAMPLE_ROWS:
            self._thin()

    def _thin(self) -> None:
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
    """The last rows of the input, one after another."""

    def __init__(self) -> None:
        self._parts: list[tuple[Array, Array]] = []

    def of_page(self, page: Page) -> tuple[Array, Array]:
        last = np.arange(max(page.values.length - RUN_ROWS, 0), page.values.length)
        return page.values.columns(last), page.codes[:, last]  # copies, which let the page be freed

    def add(self, part: tuple[Array, Array]) -> None:
        self._parts.append(part)
        while sum(values.shape[1] for values, _ in self._parts[1:]) >= RUN_ROWS:
            del self._parts[0]

    def rows(self) -> tuple[Array, Array]:
        """The values and the codes."""
        values, codes = (np.hstack(field)[:, -RUN_ROWS:] for field in zip(*self._parts, strict=True))
        return values, codes
