"""Least squares for one group by Gram-Schmidt on its rows, which loses half as many digits as cross-products do."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitcli.arrays import Array, identities, norm, safe_norm
from fitcli.core.numerics.accuracy import (
    DOUBLE_DOUBLE_ERROR,
    DOUBLE_ERROR,
    condition_number,
    has_far_rows,
    input_noise,
    is_gradual,
    squares_yardstick,
    underflows,
)
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble, power_of_two
from fitcli.core.numerics.gram import ROUNDING, ExactRows, Gram
from fitcli.core.numerics.least_squares_fit import LeastSquares, WorkingFit, in_raw_units, without_dropped_terms
from fitcli.core.numerics.normal_equation import penalty_rows, whitening_of

_BLOCK = 32  # columns that meet the earlier ones in one matrix product
_MOST_SHRINKAGE = 10.0  # a column that shrinks by more has magnified its rounding, and is projected again
_EXACT_ZERO = 1e-29  # what double-double leaves of an exact repeat, as a share of its summands


class Tolerance(NamedTuple):
    """When a column counts as redundant. Each field has an entry for each column."""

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
    coefficients_on_kept: Array  # (dropped columns, rank): each as a sum of the kept columns


def orthogonalise(columns: DoubleDouble, tolerance: Tolerance, in_doubles: bool = False) -> Orthogonal:
    """Orthonormal vectors that span the columns. Of two terms that repeat each other, the later is dropped."""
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
    coefficients_on_kept = sweep.coefficients_on_kept[dropped, : len(kept)] * units[dropped, None] / units[kept]
    return Orthogonal(found[:, :rows], cov_factor, dropped, coefficients_on_kept)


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
        self.coefficients_on_kept = np.zeros((self._count, self._most))

    def run(self) -> None:
        for start in range(0, self._count, _BLOCK):
            if len(self.kept) == self._rows:  # the kept columns span everything
                found = _rounded(self.found)
                self.coefficients_on_kept[start:] = (
                    _rounded(self._columns[start:]) @ found[:, : self._rows].T
                ) @ found[:, self._rows :]
                return
            self._add_block(np.arange(start, min(start + _BLOCK, self._count)))

    def _add_block(self, positions: Array) -> None:
        """Takes the vectors found so far out of some columns at once, then keeps or drops each in turn."""
        block = self._zeros((len(positions), self._rows + self._most))
        block[:, : self._rows] = self._columns[positions]
        block = self._projected(self._projected(block, 0), 0)  # twice is enough (Kahan and Parlett)
        first_lengths = np.zeros(self._count)
        first_lengths[positions] = norm(_rounded(block)[:, : self._rows])
        while len(positions):
            lengths, coefficients = norm(_rounded(block)[:, : self._rows]), _rounded(block)[:, self._rows :]
            is_redundant = self._is_redundant(positions, lengths, coefficients[:, : len(self.kept)])
            first = len(positions) if is_redundant.all() else int(is_redundant.argmin())
            self.coefficients_on_kept[positions[:first]] = -coefficients[:first]
            if first == len(positions):
                return
            vector = block[first : first + 1]
            if lengths[first] * _MOST_SHRINKAGE < first_lengths[positions[first]]:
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
        """Scales what is left of a column to length 1, and adds it to the vectors found."""
        rank = len(self.kept)
        vector[self._rows + rank] = 1.0
        squares = (vector[: self._rows] * vector[: self._rows]).sum(0)
        self.found[rank] = vector / (squares.sqrt() if isinstance(squares, DoubleDouble) else np.sqrt(squares))
        self._conditions[rank] = norm(_rounded(self.found[rank, self._rows :]))
        self.kept.append(position)

    def _is_redundant(self, positions: Array, lengths: Array, coefficients: Array) -> Array:
        """Whether what is left of each column is within its own noise and that of the columns taken from it."""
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


_REFINEMENTS = 4  # each gains the digits that the factor has, which is 8 or more where it is trusted
_ZERO_SQUARES = 1e-8  # of a perfect fit's yardstick: residuals of 1e-15 of their summands
_OFFSET_SHARE = 1e-3  # an entry far below its variable's origin is rounding, and no measure of its column


class _FactorErrors(NamedTuple):
    """Of a factor that was made from cross-products."""

    relative: float  # in every direction
    lost: Array  # for each term that seemed to repeat others, the most that could truly have been left of it


def independent_terms(rows: ExactRows, basis: Basis) -> Array:
    """The terms that some rows show not to be redundant.

    Scaling a row changes no rank, so the weights are left out and far rows are brought to the size of the rest.
    """
    columns, offsets = rows.columns[:-1], basis.offsets[0]
    sizes = np.abs(columns.hi) + _OFFSET_SHARE * np.abs(np.append(0, offsets))[:, None]
    upper_quartiles = [np.quantile(size[size > 0], 0.75, method="lower") if size.any() else 1 for size in sizes]
    columns = columns.scaled(1 / power_of_two((sizes / np.array(upper_quartiles)[:, None]).max(axis=0)))
    lengths = safe_norm(columns.hi)
    noise = input_noise(lengths[1:], offsets, lengths[0] ** 2)
    tolerance = Tolerance(noise, basis.is_product, is_needed=np.zeros(len(noise), bool))
    return ~orthogonalise(columns[1:], tolerance).dropped


def solve_from_rows(
    rows: ExactRows, gram: Gram, basis: Basis, ridge: Array | None, in_doubles: bool = False
) -> LeastSquares:
    """Least squares from the rows. `gram`, `basis` and `ridge` are stacks of the one group whose rows these are."""
    noise = input_noise(gram.norms, basis.offsets, gram.weight)[0]
    is_needed = np.zeros(len(noise), bool) if ridge is None else ridge[0] > 0
    if ridge is None and has_far_rows(gram, basis)[0]:
        is_needed = independent_terms(rows, basis)
    tolerance = Tolerance(noise, basis.is_product, is_needed)
    return _solve(rows.factor(), tolerance, gram, basis, ridge, in_doubles=in_doubles)


def solve_from_cholesky(gram: Gram, basis: Basis, ridge: Array) -> LeastSquares:
    """For a penalty that is ill-conditioned in working coordinates, on data that is not and whose rows are gone.

    The rows of the data's Cholesky factor stand in for them.
    """
    noise = np.sqrt(ROUNDING) * gram.norms
    cov_factor, factor_error, dropped, repeats = whitening_of(gram.xx, noise, exactly=True)
    lost = np.zeros(noise.shape) if repeats is None else np.where(dropped, norm(repeats.mT * noise), 0)
    units = power_of_two(np.sqrt(np.diagonal(gram.products.hi[0])))[:, None]
    terms = len(dropped[0])
    factor = DoubleDouble.zeros((terms + 2, terms + 1))
    scaled_products = gram.products[0, :, 1:-1].scaled(1 / units / units[1:-1].T)
    factor[:, :-1] = (scaled_products @ cov_factor[0].scaled(units[1:-1])).scaled(units)
    unexplained = gram.yy[0] - (factor[-1] * factor[-1]).sum(0)
    factor[-1, -1] = unexplained.where(unexplained.hi > 0).sqrt()
    errors = _FactorErrors(relative=gram.page_error + factor_error[0], lost=lost)
    return _solve(factor, Tolerance.keeping_all(terms), gram, basis, ridge, factor_errors=errors)


def _solve(
    factor: DoubleDouble,
    tolerance: Tolerance,
    gram: Gram,
    basis: Basis,
    ridge: Array | None,
    in_doubles: bool = False,
    factor_errors: _FactorErrors | None = None,
) -> LeastSquares:
    """Least squares from F with F Fᵀ the cross-products of [1 X y], with a bound on its error.

    Each column is off by u times its norm. That puts u κ into the inverse, and u (κ ‖r‖ + S) into the fitted values.

    κ is the condition number, and S² the summands' squares.
    """
    x, y, data_rows = factor[1:-1], factor[-1], factor.shape[1]
    if ridge is not None:
        x = DoubleDouble.joined([x, penalty_rows(basis, ridge)[0]])
        y = DoubleDouble.joined([y, DoubleDouble.zeros(ridge[0].shape)])
    orthogonal = orthogonalise(x, tolerance, in_doubles)
    cov_factor, dropped, repeats = orthogonal.cov_factor[None], orthogonal.dropped[None], _repeats(orthogonal)
    norms = safe_norm(x.hi)[None]
    cov_factor, moving_error = without_dropped_terms(cov_factor, repeats, dropped, norms, basis)
    point, residuals, unsolved = _refined(x, y, orthogonal.vectors, cov_factor[0], in_doubles)

    each_square = residuals * residuals
    squares, summands = each_square.sum(0)[None], np.hypot(norm(point.hi * norms), norm(y.hi))
    yardstick = squares_yardstick(gram, squares.hi, point[None])
    is_zero = squares.hi < _ZERO_SQUARES * yardstick
    spread = np.sqrt(cov_factor.shape[-1])
    precision = DOUBLE_ERROR if in_doubles else DOUBLE_DOUBLE_ERROR
    factor_error = precision * spread * condition_number(cov_factor.hi, norms) + moving_error
    fitted_error = unsolved + DOUBLE_DOUBLE_ERROR * spread * summands
    squares_error = np.where(is_zero, squares.hi, 0)
    if factor_errors:
        factor_error += factor_errors.relative + condition_number(cov_factor.hi, factor_errors.lost)
        fitted_error += norm(point.hi * factor_errors.lost)
        squares_error += DOUBLE_DOUBLE_ERROR * spread * gram.summand_squares(point[None])
    fitted_error += factor_error * np.sqrt(squares.hi)
    squares_error += fitted_error * (2 * np.sqrt(squares.hi) + fitted_error)
    is_lost = (dropped & tolerance.is_needed).any(axis=-1) | underflows(norms)
    found = WorkingFit(
        point=point[None],
        squares=squares.where(~is_zero),
        residual_squares=each_square[:data_rows].sum(0)[None].where(~is_zero),
        cov_factor=cov_factor,
        dropped=dropped,
        repeats=repeats,
        norms=norms,
        factor_error=np.where(is_lost, 1.0, factor_error),
        fitted_error=fitted_error,
        squares_error=squares_error,
        yardstick=yardstick,
    )
    return in_raw_units(found, gram, basis)


def _repeats(orthogonal: Orthogonal) -> Array | None:
    """The matrix that `LeastSquares.repeats` describes, or None if no term was dropped."""
    dropped = orthogonal.dropped
    if not dropped.any():
        return None
    repeats = identities(dropped[None])
    repeats[0][np.ix_(~dropped, dropped)] = -orthogonal.coefficients_on_kept.T
    return repeats


def _refined(
    x: DoubleDouble, y: DoubleDouble, vectors: DoubleDouble, cov_factor: DoubleDouble, in_doubles: bool
) -> tuple[DoubleDouble, DoubleDouble, Array]:
    """The point, its residuals, and the length of what the terms could still explain of those."""

    def times(matrix: DoubleDouble, vector: DoubleDouble) -> DoubleDouble:
        return DoubleDouble(matrix.hi @ vector.hi) if in_doubles else matrix.times(vector)

    used = np.flatnonzero(cov_factor.hi.any(axis=1))
    point, residuals = DoubleDouble.zeros(x.shape[:1]), y
    if not len(used):
        return point, residuals, np.zeros(())
    x, cov_factor = x[used].mT, cov_factor[used]
    overlaps = times(vectors, residuals)
    for _ in range(_REFINEMENTS):
        point[used] = point[used] + times(cov_factor, overlaps)
        residuals = y - x.times(point[used])
        overlaps = times(vectors, residuals)
        if norm(overlaps.hi) <= ROUNDING * norm(y.hi):
            break
    return point, residuals, norm(overlaps.hi)
