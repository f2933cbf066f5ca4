"""Least squares for one group from a factor of its cross-products: its rows, or rows that stand in for them."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.accuracy import DOUBLE_DOUBLE_ERROR, DOUBLE_ERROR, condition_number, squares_yardstick
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble, power_of_two
from fitcli.core.numerics.from_gram import penalty_rows
from fitcli.core.numerics.gram import ROUNDING, ExactRows, Gram
from fitcli.core.numerics.gram_schmidt import Orthogonal, Tolerance, orthogonalise
from fitcli.core.numerics.redundancy import has_far_rows, input_noise, underflows
from fitcli.core.numerics.solution import LeastSquares, Minimum, in_raw_units, without_dropped_terms
from fitcli.core.numerics.vectors import identities, norm, safe_norm
from fitcli.core.numerics.whitening import whitening_of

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
    """`gram`, `basis` and `ridge` are stacks of the one group whose rows these are."""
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
    """Each column is off by u times its norm. That puts u κ into the inverse, and u (κ ‖r‖ + S) into the fitted values.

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
    found = Minimum(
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
    dropped = orthogonal.dropped
    if not dropped.any():
        return None
    repeats = identities(dropped[None])
    repeats[0][np.ix_(~dropped, dropped)] = -orthogonal.slopes.T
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
