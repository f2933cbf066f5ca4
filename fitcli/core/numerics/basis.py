"""The change between the user's terms and the working columns that the numerics prefer.

A working column is a term with each variable measured from an origin inside the data: (x - c)² for x².
Both span the same models, so θ = T φ for a triangular T, but the working columns stay well conditioned
however far the data is from zero.
"""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble


class ChangeOfBasis(NamedTuple):
    """A matrix T that differs from the identity in only a few rows, so that it is never square in memory.

    Centring x in a + b x changes only the intercept, for example, so T has one such row. Calling it multiplies each
    of (..., columns) vectors by T.
    """

    rows: Array
    additions: DoubleDouble  # (..., rows, columns): those rows of T − I

    @classmethod
    def identity(cls, width: int) -> "ChangeOfBasis":
        return cls(np.empty(0, int), DoubleDouble.zeros((0, width)))

    def exactly(self, vectors: DoubleDouble) -> DoubleDouble:
        """The matrix times each of (..., columns) vectors, in double-double."""
        result = vectors.copy()
        if len(self.rows):
            result[..., self.rows] = vectors[..., self.rows] + self.additions.times(vectors)
        return result

    def __call__(self, vectors: Array) -> Array:
        result = vectors.copy()
        result[..., self.rows] += vectors @ self.additions.hi.mT
        return result

    def of_columns(self, matrix: Array) -> Array:
        """The matrix times another."""
        return self(matrix.mT).mT

    def transposed(self, vectors: Array) -> Array:
        """The transposed matrix times each vector, which is how a gradient changes coordinates."""
        return np.asarray(vectors + vectors[..., self.rows] @ self.additions.hi)

    def summand_sizes(self, vector: Array) -> Array:
        """|T| |v|, the size of what is added up in each entry of T v. Its rounding is a share of that."""
        sizes = np.abs(vector)
        sizes[self.rows] += np.abs(self.additions.hi) @ sizes
        return np.asarray(sizes)

    def repeated(self, count: int) -> "ChangeOfBasis":
        """The block-diagonal matrix of `count` copies."""
        rows = (self.rows + self.additions.shape[-1] * np.arange(count)[:, None]).ravel()
        high, low = block_diagonal(self.additions.hi, count), block_diagonal(self.additions.lo, count)
        return ChangeOfBasis(rows, DoubleDouble(high, low))

    def exactly_of_columns(self, matrix: DoubleDouble) -> DoubleDouble:
        result = matrix.copy()
        result[..., self.rows, :] = matrix[..., self.rows, :] + self.additions @ matrix
        return result

    def of_terms(self, terms: Array) -> "ChangeOfBasis":
        """Its rows and columns at some ascending positions, which must include the dense rows."""
        return ChangeOfBasis(np.searchsorted(terms, self.rows), self.additions[..., terms])

    def dense_rows(self) -> DoubleDouble:
        """The rows that differ from the identity's."""
        ones: Array = np.equal.outer(self.rows, np.arange(self.additions.shape[-1])).astype(float)
        return self.additions + ones

    def matrix(self) -> DoubleDouble:
        *leading, _, width = self.additions.shape
        full = DoubleDouble(np.broadcast_to(np.eye(width), (*leading, width, width)).copy())
        full[..., self.rows, :] = self.dense_rows()
        return full


class Basis(NamedTuple):
    """θ = to_raw(φ) and φ = to_working(θ), for the user's parameters θ and the working point φ."""

    to_raw: ChangeOfBasis
    to_working: ChangeOfBasis
    has_intercept: bool
    offsets: Array  # (..., columns): the origin of each column that is a plain variable, else 0
    degrees: Array | None = None  # (columns,): how many numeric factors each has; None if none has more than one

    def of_groups(self, groups: int | slice) -> "Basis":
        raw, working = (
            ChangeOfBasis(change.rows, change.additions[groups]) for change in (self.to_raw, self.to_working)
        )
        return Basis(raw, working, self.has_intercept, self.offsets[groups], self.degrees)

    def of_terms(self, terms: Array) -> "Basis":
        """For a model in which every other θ is zero. `terms` must include any intercept and the dense rows."""
        raw, working = (change.of_terms(terms) for change in (self.to_raw, self.to_working))
        degrees = None if self.degrees is None else self.degrees[terms]
        return Basis(raw, working, self.has_intercept, self.offsets[..., terms], degrees)

    def for_groups(self, count: int) -> "Basis":
        """With a leading axis of that many groups, though they may all share one basis."""
        raw, working = (
            ChangeOfBasis(change.rows, change.additions.broadcast_to((count, *change.additions.shape[-2:])))
            for change in (self.to_raw, self.to_working)
        )
        offsets = np.broadcast_to(self.offsets, (count, self.offsets.shape[-1]))
        return Basis(raw, working, self.has_intercept, offsets, self.degrees)

    def for_classes(self, count: int) -> "Basis":
        """For a model in which each of `count` classes has its own block of parameters for these terms."""
        raw, working = self.to_raw.repeated(count), self.to_working.repeated(count)
        return self._replace(to_raw=raw, to_working=working, offsets=np.tile(self.offsets, count))

    @property
    def is_product(self) -> Array:
        """For each column, whether it is a power or a product of numbers."""
        return np.zeros(self.offsets.shape[-1], bool) if self.degrees is None else self.degrees > 1

    @property
    def penalised(self) -> Array:
        """1 for each parameter that --l2 reaches: all but the intercept."""
        return (np.arange(self.offsets.shape[-1]) >= self.has_intercept).astype(float)


def block_diagonal(block: Array, count: int) -> Array:
    return block if count == 1 else np.kron(np.eye(count), block)
