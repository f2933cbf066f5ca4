"""Gram-Schmidt on the rows themselves, which loses half as many digits as cross-products do and forms no square."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble, power_of_two
from fitcli.core.numerics.redundancy import is_gradual
from fitcli.core.numerics.vectors import norm, safe_norm

_BLOCK = 32  # columns that meet the earlier ones in one matrix product
_SHRINKAGE = 10.0  # a column that shrinks by more has magnified its rounding, and is projected again
_EXACT_ZERO = 1e-29  # what double-double leaves of an exact repeat, as a share of its summands


class Tolerance(NamedTuple):
    """Each field has an entry for each column."""

    noise: Array  # the norm of what could be rounding in the input
    is_product: Array
    is_needed: Array  # known not to be redundant, so dropped only if nothing at all is left of it

    @classmethod
    def keeping_all(cls, columns: int) -> "Tolerance":
        return cls(noise=np.zeros(columns), is_product=np.zeros(columns, bool), is_needed=np.ones(columns, bool))


class Orthogonal(NamedTuple):
    vectors: DoubleDouble  # Q, as (rank, rows)
    cov_factor: DoubleDouble  # W, as (columns, rank): Q = Wᵀ columns
    dropped: Array
    slopes: Array  # (dropped columns, rank): each as a sum of the kept columns


def orthogonalise(columns: DoubleDouble, tolerance: Tolerance, in_doubles: bool = False) -> Orthogonal:
    """In column order, so that of two terms that repeat each other the later is dropped."""
    units = power_of_two(safe_norm(columns.hi))
    columns = columns.scaled(1 / units[:, None])
    sweep = _Sweep(columns.hi if in_doubles else columns, tolerance._replace(noise=tolerance.noise / units))
    sweep.run()
    kept, rows = sweep.kept, columns.shape[1]
    found = _as_double_double(sweep.found[: len(kept)])
    cov_factor = DoubleDouble.zeros((len(units), len(kept)))
    cov_factor[kept] = found[:, rows : rows + len(kept)].mT.scaled(1 / units[kept, None])
    dropped = np.ones(len(units), bool)
    dropped[kept] = False
    slopes = sweep.slopes[dropped, : len(kept)] * units[dropped, None] / units[kept]
    return Orthogonal(found[:, :rows], cov_factor, dropped, slopes)


class _Sweep:
    """Each vector is followed by its coefficients on the kept columns, so one subtraction updates both.

    The arithmetic is that of `columns`: doubles or double-double.
    """

    def __init__(self, columns: Any, tolerance: Tolerance) -> None:
        self._columns, self._tolerance = columns, tolerance
        self._zeros: Callable[[tuple[int, int]], Any] = (
            DoubleDouble.zeros if isinstance(columns, DoubleDouble) else np.zeros
        )
        self._count, self._rows = columns.shape
        self._most = min(columns.shape)
        self._conditions = np.zeros(self._most)  # of each kept column and those before it
        self.kept: list[int] = []
        self.found = self._zeros((self._most, self._rows + self._most))
        self.slopes = np.zeros((self._count, self._most))

    def run(self) -> None:
        for start in range(0, self._count, _BLOCK):
            if len(self.kept) == self._rows:  # the kept columns span everything
                found = _rounded(self.found)
                self.slopes[start:] = (_rounded(self._columns[start:]) @ found[:, : self._rows].T) @ found[
                    :, self._rows :
                ]
                return
            self._add_block(np.arange(start, min(start + _BLOCK, self._count)))

    def _add_block(self, positions: Array) -> None:
        block = self._zeros((len(positions), self._rows + self._most))
        block[:, : self._rows] = self._columns[positions]
        block = self._projected(self._projected(block, 0), 0)  # twice is enough (Kahan and Parlett)
        first_lengths = np.zeros(self._count)
        first_lengths[positions] = norm(_rounded(block)[:, : self._rows])
        while len(positions):
            lengths, coefficients = norm(_rounded(block)[:, : self._rows]), _rounded(block)[:, self._rows :]
            is_redundant = self._is_redundant(positions, lengths, coefficients[:, : len(self.kept)])
            first = len(positions) if is_redundant.all() else int(is_redundant.argmin())
            self.slopes[positions[:first]] = -coefficients[:first]
            if first == len(positions):
                return
            vector = block[first : first + 1]
            if lengths[first] * _SHRINKAGE < first_lengths[positions[first]]:
                vector = self._projected(vector, 0)
            self._keep(int(positions[first]), vector[0].copy())
            block, positions = self._projected(block[first + 1 :], len(self.kept) - 1), positions[first + 1 :]

    def _projected(self, block: Any, start: int) -> Any:
        """Less its parts along the vectors found, from `start` on."""
        found = self.found[start : len(self.kept)]
        if not (found.shape[0] and block.shape[0]):
            return block
        overlaps = block[:, : self._rows] @ found[:, : self._rows].mT
        return block - (overlaps * found if found.shape[0] == 1 else overlaps @ found)

    def _keep(self, position: int, vector: Any) -> None:
        rank = len(self.kept)
        vector[self._rows + rank] = 1.0
        squares = (vector[: self._rows] * vector[: self._rows]).sum(0)
        self.found[rank] = vector / (squares.sqrt() if isinstance(squares, DoubleDouble) else np.sqrt(squares))
        self._conditions[rank] = norm(_rounded(self.found[rank, self._rows :]))
        self.kept.append(position)

    def _is_redundant(self, positions: Array, lengths: Array, coefficients: Array) -> Array:
        if len(self.kept) == self._rows:
            return np.ones(len(positions), bool)
        noise = np.hypot(self._tolerance.noise[positions], norm(coefficients * self._tolerance.noise[self.kept]))
        is_product = self._tolerance.is_product[positions]
        if is_product.any():
            is_suspect = is_gradual(np.abs(coefficients), self._conditions[: len(self.kept)], noise)
            noise = np.where(is_product & is_suspect, _EXACT_ZERO * np.hypot(1, norm(coefficients)), noise)
        return np.asarray(lengths <= np.where(self._tolerance.is_needed[positions], 0, noise))


def _rounded(numbers: Any) -> Array:
    return numbers.hi if isinstance(numbers, DoubleDouble) else numbers


def _as_double_double(numbers: Any) -> DoubleDouble:
    return numbers if isinstance(numbers, DoubleDouble) else DoubleDouble(numbers)
