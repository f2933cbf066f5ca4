"""The least-squares effects of some factors on several columns at once, from sums by level.

With D the rows' indicators of their levels, the effects A of columns Z solve DᵀWD A = DᵀWZ. The right side is a sum
for each level, and the left a weight for each pair of levels that occur together, so D is never formed. The factor
with the most levels has a diagonal block and is eliminated exactly. Conjugate gradients solve for the others.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from fitcli.arrays import Array

_MOST_DENSE_PAIRS = 1 << 23  # a larger table of pairs of levels is kept sparse
_SLAB_LEVELS = 4096
_TOLERANCE = 1e-13  # of a column's norm, for what the effects may leave in any level
_MOST_STEPS = 100_000


class _PairWeights:
    """The total weight of the rows that have each pair of levels."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._table: Any = np.zeros(shape) if shape[0] * shape[1] <= _MOST_DENSE_PAIRS else None
        self._waiting: list[tuple[Array, Array, Array]] = []

    def add(self, first: Array, second: Array, weights: Array) -> None:
        if isinstance(self._table, np.ndarray):
            np.add.at(self._table.reshape(-1), first * self._shape[1] + second, weights)
            return
        self._waiting.append((first.astype(np.int32), second.astype(np.int32), weights))
        # Merging costs a pass over the table, so it waits for half as many new rows.
        if 2 * sum(len(part[0]) for part in self._waiting) > (0 if self._table is None else self._table.nnz):
            self._merge()

    def _merge(self) -> None:
        from scipy.sparse import csr_array

        first, second, weights = map(np.concatenate, zip(*self._waiting, strict=True))
        more = csr_array((weights, (first, second)), shape=self._shape)
        self._table, self._waiting = more if self._table is None else self._table + more, []

    def table(self) -> Any:
        if self._waiting:
            self._merge()
        return self._table


class LevelSums:
    """Takes the rows batch by batch, and then solves for the effects."""

    def __init__(self, level_counts: list[int], columns: int) -> None:
        self._largest = int(np.argmax(level_counts))
        self._others = [factor for factor in range(len(level_counts)) if factor != self._largest]
        # The levels of all the other factors are numbered one after another.
        self._starts = [0, *accumulate(level_counts[factor] for factor in self._others)]
        self._sums = [np.zeros((columns + 1, count)) for count in level_counts]  # Σ w z, and last Σ w
        self._across = _PairWeights((level_counts[self._largest], self._starts[-1]))
        self._among = _PairWeights((self._starts[-1], self._starts[-1])) if len(self._others) > 1 else None
        self.squares = np.zeros(columns)  # Σ w z²

    def add(self, codes: Array, columns: Array, weights: Array | None) -> None:
        """`codes` is (factors, rows), and `columns` is (columns, rows)."""
        codes = codes.astype(np.intp)
        weighted = columns if weights is None else columns * weights
        weights = np.ones(codes.shape[1]) if weights is None else weights
        self.squares += np.vecdot(weighted, columns)
        for sums, levels in zip(self._sums, codes, strict=True):
            for totals, values in zip(sums, [*weighted, weights], strict=True):
                np.add.at(totals, levels, values)
        others = [codes[factor] + start for factor, start in zip(self._others, self._starts, strict=False)]
        for place, levels in enumerate(others):
            self._across.add(codes[self._largest], levels, weights)
            for earlier in others[:place]:
                assert self._among is not None
                self._among.add(earlier, levels, weights)

    def solve(self) -> tuple[list[Array], bool]:
        """Each factor's effects as (columns, levels), and whether they converged. Only their sums are unique."""
        *sums, weights = self._sums[self._largest]
        inverse_weights = _inverse(weights)[:, None]
        means = np.array(sums).T * inverse_weights
        if not self._others:
            return [means.T.copy()], True

        *other_sums, other_weights = np.hstack([self._sums[factor] for factor in self._others])
        across, among = self._across.table(), self._among.table() if self._among else None
        # What the largest factor takes of the others' indicators. With few levels it is quicker to form it once.
        is_small = isinstance(across, np.ndarray) and across.shape[1] ** 2 <= across.shape[0]
        taken = _weighted_square(across, inverse_weights) if is_small else None

        def reduced_times(effects: Array) -> Array:
            product = other_weights[:, None] * effects
            if among is not None:
                product += among @ effects + among.T @ effects
            return np.asarray(
                product - (across.T @ (across @ effects * inverse_weights) if taken is None else taken @ effects)
            )

        others, is_converged = _conjugate_gradients(
            reduced_times,
            right=np.array(other_sums).T - across.T @ means,
            preconditioner=_inverse(other_weights)[:, None],
            enough=_TOLERANCE**2 * self.squares,
        )
        effects = [part.T.copy() for part in np.split(others, self._starts[1:-1])]
        effects.insert(self._largest, (means - across @ others * inverse_weights).T.copy())
        return effects, is_converged


def _weighted_square(table: Array, weights: Array) -> Array:
    """Tᵀ W T, by slabs of rows, so that the table is not copied whole."""
    slabs = [slice(start, start + _SLAB_LEVELS) for start in range(0, len(table), _SLAB_LEVELS)]
    return np.asarray(sum(table[slab].T @ (table[slab] * weights[slab]) for slab in slabs))


def _inverse(weights: Array) -> Array:
    """A level that these rows lack gets no effect."""
    return np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)


def _conjugate_gradients(
    times: Callable[[Array], Array], *, right: Array, preconditioner: Array, enough: Array
) -> tuple[Array, bool]:
    """Solves A x = b for each column of `right`, until rᵀ M r is `enough` for its residual r.

    A may be singular, as b is in its range. A column stops once it has converged, or rounding would grow unchecked.
    """
    solution, residual = np.zeros(right.shape), right.copy()
    direction = preconditioner * residual
    size = np.einsum("ij,ij->j", residual, direction)
    for _ in range(_MOST_STEPS):
        is_moving = size > enough
        if not is_moving.any():
            return solution, True
        image = times(direction)
        step = np.divide(size, np.einsum("ij,ij->j", direction, image), out=np.zeros(len(size)), where=is_moving)
        solution += step * direction
        residual -= step * image
        scaled = preconditioner * residual
        size, previous = np.einsum("ij,ij->j", residual, scaled), size
        direction = scaled + np.divide(size, previous, out=np.zeros(len(size)), where=is_moving) * direction
        if not np.isfinite(size).all():
            break
    return solution, False
