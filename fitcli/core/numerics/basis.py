"""The change between the user's terms and the working columns that the numerics prefer.

A working column is a term with each variable measured from an origin inside the data: (x - c)² for x².
Both span the same models, so θ = T φ for a triangular T, but the working columns stay well conditioned
however far the data is from zero.
"""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble


class Shear(NamedTuple):
    """The identity matrix plus a few dense rows, so that it is never square in memory."""

    rows: Array
    strip: DoubleDouble  # (..., rows, columns)

    def exactly(self, vectors: DoubleDouble) -> DoubleDouble:
        """The matrix times each of (..., columns) vectors, in double-double."""
        result = vectors.copy()
        if len(self.rows):
            result[..., self.rows] = vectors[..., self.rows] + self.strip.times(vectors)
        return result

    def __call__(self, vectors: Array) -> Array:
        result = vectors.copy()
        result[..., self.rows] += vectors @ self.strip.hi.mT
        return result

    def of_columns(self, matrix: Array) -> Array:
        """The matrix times another."""
        return self(matrix.mT).mT

    def transposed(self, vectors: Array) -> Array:
        """The transposed matrix times each vector, which is how a gradient changes coordinates."""
        return np.asarray(vectors + vectors[..., self.rows] @ self.strip.hi)

    def exactly_of_columns(self, matrix: DoubleDouble) -> DoubleDouble:
        result = matrix.copy()
        result[..., self.rows, :] = matrix[..., self.rows, :] + self.strip @ matrix
        return result

    def of_terms(self, terms: Array) -> "Shear":
        """Its rows and columns at some ascending positions, which must include the dense rows."""
        return Shear(np.searchsorted(terms, self.rows), self.strip[..., terms])

    def dense_rows(self) -> DoubleDouble:
        """The rows that differ from the identity's."""
        ones: Array = np.equal.outer(self.rows, np.arange(self.strip.shape[-1])).astype(float)
        return self.strip + ones

    def matrix(self) -> DoubleDouble:
        *leading, _, width = self.strip.shape
        full = DoubleDouble(np.broadcast_to(np.eye(width), (*leading, width, width)).copy())
        full[..., self.rows, :] = self.dense_rows()
        return full


class Basis(NamedTuple):
    """θ = to_raw(φ) and φ = to_working(θ), for the user's parameters θ and the working point φ."""

    to_raw: Shear
    to_working: Shear
    has_intercept: bool
    offsets: Array  # (..., columns): the origin of each column that is a plain variable, else 0
    degrees: Array | None = None  # (columns,): how many numeric factors each has; None if none has more than one

    def of_groups(self, groups: int | slice) -> "Basis":
        raw, working = (Shear(shear.rows, shear.strip[groups]) for shear in (self.to_raw, self.to_working))
        return Basis(raw, working, self.has_intercept, self.offsets[groups], self.degrees)

    def of_terms(self, terms: Array) -> "Basis":
        """For a model in which every other θ is zero. `terms` must include any intercept and the dense rows."""
        raw, working = (shear.of_terms(terms) for shear in (self.to_raw, self.to_working))
        degrees = None if self.degrees is None else self.degrees[terms]
        return Basis(raw, working, self.has_intercept, self.offsets[..., terms], degrees)

    def for_groups(self, count: int) -> "Basis":
        """With a leading axis of that many groups, though they may all share one basis."""
        raw, working = (
            Shear(shear.rows, shear.strip.broadcast_to((count, *shear.strip.shape[-2:])))
            for shear in (self.to_raw, self.to_working)
        )
        offsets = np.broadcast_to(self.offsets, (count, self.offsets.shape[-1]))
        return Basis(raw, working, self.has_intercept, offsets, self.degrees)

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


def repeated_shear(shear: Shear, count: int) -> Shear:
    """The block-diagonal matrix of `count` copies."""
    width = shear.strip.shape[-1]
    rows = (shear.rows + width * np.arange(count)[:, None]).ravel()
    return Shear(rows, DoubleDouble(block_diagonal(shear.strip.hi, count), block_diagonal(shear.strip.lo, count)))


def repeated_basis(basis: Basis, count: int) -> Basis:
    """For a model with a run of the same terms for each of `count` classes."""
    if count == 1:
        return basis
    return basis._replace(
        to_raw=repeated_shear(basis.to_raw, count),
        to_working=repeated_shear(basis.to_working, count),
        offsets=np.tile(basis.offsets, count),
    )
