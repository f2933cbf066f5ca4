"""The normal equation, solved from cross-products for any number of groups at once."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array, identities, norm
from fitcli.core.numerics.accuracy import (
    DOUBLE_DOUBLE_ERROR,
    DOUBLE_ERROR,
    Doubts,
    condition_number,
    doubts_about,
    input_noise,
    squares_yardstick,
    underflows,
)
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble, power_of_two
from fitcli.core.numerics.gram import ROUNDING, Gram
from fitcli.core.numerics.least_squares_fit import LeastSquares, WorkingFit, in_raw_units, without_dropped_terms
from fitcli.core.numerics.products import last_pivots

# Cholesky's method in doubles is used where the least eigenvalue of the scaled matrix is above either of these.
_LEAST_EIGENVALUE = 1e-3  # the covariance factor then keeps 13 digits
_LEAST_EIGENVALUE_A_TERM = 1e-2  # divided by the terms, since a category of k levels has an eigenvalue near 1/k
_LEAST_SPLIT = 32  # under this many columns, halving an inverse saves nothing


class Whitening(NamedTuple):
    """Each field has a leading axis of groups."""

    cov_factor: DoubleDouble  # upper triangular W with Wᵀ G W = I on the columns that are kept, and zero on the rest
    error: Array  # of W Wᵀ as the inverse of G, relative in every direction
    dropped: Array
    repeats: Array | None  # the identity, but a dropped column holds a combination of columns that vanishes


def whitening_of(gram: DoubleDouble, noise: Array, exactly: bool = False) -> Whitening:
    """The inverse Cholesky factor of each matrix, in doubles where that is safe and else in double-double.

    A column is dropped where what earlier ones leave of it is within the `noise` of rounding in the input.
    """
    width = gram.shape[-1]
    at = np.arange(width)
    unit = power_of_two(np.sqrt(np.abs(gram.hi[:, at, at])))
    scales, noise = 1 / unit[:, :, None] / unit[:, None, :], noise / unit
    rounded = gram.hi * scales
    is_easy = np.zeros(len(noise), bool) if exactly else _is_well_conditioned(rounded, noise)
    cov_factor, dropped, repeats = DoubleDouble.zeros(gram.shape), np.zeros(noise.shape, bool), None
    cov_factor.hi[is_easy] = upper_inverse(np.linalg.cholesky(rounded[is_easy]).mT)
    if not is_easy.all():
        is_hard = ~is_easy
        combinations, inverse_squares = _orthogonal_combinations(gram[is_hard].scaled(scales[is_hard]), noise[is_hard])
        cov_factor[is_hard] = combinations * inverse_squares.sqrt()[:, None, :]
        dropped[is_hard] = inverse_squares.hi == 0
        if dropped.any():
            repeats = identities(noise)
            repeats[is_hard] = np.where(dropped[is_hard, None, :], combinations.hi, np.eye(width))
            repeats *= unit[:, None, :] / unit[:, :, None]
    # Rounding is magnified by the inverse of the least eigenvalue, which is at most κ².
    growth = condition_number(cov_factor.hi, np.sqrt(np.abs(rounded[:, at, at]))) ** 2
    in_doubles = DOUBLE_ERROR * np.minimum(growth, 1 / _least_eigenvalue(width))
    error = np.sqrt(width) * np.where(is_easy, in_doubles, DOUBLE_DOUBLE_ERROR * growth)
    return Whitening(cov_factor.scaled(1 / unit[:, :, None]), error, dropped, repeats)


def _least_eigenvalue(width: int) -> float:
    return min(_LEAST_EIGENVALUE_A_TERM / width, _LEAST_EIGENVALUE)


def _is_well_conditioned(gram: Array, noise: Array) -> Array:
    """Whether every combination of the columns is far above both their noise and the rounding of doubles."""
    width = gram.shape[-1]
    at, shifted = np.arange(width), gram.copy()
    shifted[:, at, at] -= np.maximum(_least_eigenvalue(width) * gram[:, at, at], width * noise**2)
    return last_pivots(shifted) > 0


def upper_inverse(upper: Array) -> Array:
    """Of a triangular matrix, by halves, since numpy's general inverse spends most of its time on the zeros."""
    half = upper.shape[-1] // 2
    if half < _LEAST_SPLIT:
        return np.linalg.inv(upper)
    inverse = np.zeros(upper.shape)
    first = inverse[..., :half, :half] = upper_inverse(upper[..., :half, :half])
    second = inverse[..., half:, half:] = upper_inverse(upper[..., half:, half:])
    inverse[..., :half, half:] = -first @ upper[..., :half, half:] @ second
    return inverse


def _orthogonal_combinations(gram: DoubleDouble, noise: Array) -> tuple[DoubleDouble, DoubleDouble]:
    """Gram-Schmidt in column order, by halves: unit triangular V with Vᵀ G V diagonal, and 1 / that diagonal."""
    groups, width = noise.shape
    if width == 1:
        ones, size = DoubleDouble(np.ones((groups, 1))), gram[:, 0].copy()
        kept = size.hi > noise**2
        size[~kept] = 1.0
        return ones[..., None], (ones / size).where(kept)
    left, right = slice(width // 2), slice(width // 2, None)
    first, first_inverse = _orthogonal_combinations(gram[:, left, left], noise[:, left])
    overlap = first.mT @ gram[:, left, right]
    share = overlap * first_inverse[..., None]
    slopes = first @ share  # of the later columns on the earlier ones
    carried = np.sqrt(noise[:, right] ** 2 + ((noise[:, left, None] * slopes.hi) ** 2).sum(axis=1))
    second, second_inverse = _orthogonal_combinations(gram[:, right, right] - overlap.mT @ share, carried)
    combinations, inverse = DoubleDouble.zeros(gram.shape), DoubleDouble.zeros(noise.shape)
    combinations[:, left, left], combinations[:, right, right] = first, second
    combinations[:, left, right] = -(slopes @ second)
    inverse[:, left], inverse[:, right] = first_inverse, second_inverse
    return combinations, inverse


_MOST_REFINEMENTS = 30  # each at least halves the error, and most gain many digits


def penalty_rows(basis: Basis, ridge: Array) -> DoubleDouble:
    """Ridge is least squares with a row √λj θj = 0 for each parameter. These are those, as (..., terms, rows)."""
    return (basis.to_raw.matrix() * DoubleDouble(ridge[..., None]).sqrt()).mT


def penalised(gram: Gram, basis: Basis, ridge: Array | None) -> Gram:
    """The cross-products with the penalty's rows added."""
    if ridge is None or not np.any(ridge):
        return gram
    products, terms = gram.products.copy(), 1 + np.arange(ridge.shape[-1])
    is_changed = np.isin(terms - 1, basis.to_raw.rows)
    products[..., terms, terms] = products[..., terms, terms] + np.where(is_changed, 0, ridge)
    if ridge[..., is_changed].any():  # any other row of T is a row of the identity
        rows = basis.to_raw.dense_rows() * DoubleDouble(ridge[..., basis.to_raw.rows, None]).sqrt()
        products[..., 1:-1, 1:-1] = products[..., 1:-1, 1:-1] + rows.mT.gram()
    return Gram(products, gram.y_origin, gram.page_error)


def solve_from_gram(gram: Gram, basis: Basis, ridge: Array | None) -> tuple[LeastSquares, Doubts]:
    """Least squares for a stack of groups, with a bound on its error.

    The products are off by `page_error` in every direction, and by u ‖xi‖ ‖xj‖ in each entry.

    With κ the condition number and S² the summands' squares, the second puts u κ² into the inverse, u κ S into the
    fitted values and u S² into the squares.
    """
    whole = penalised(gram, basis, ridge)
    noise = input_noise(gram.norms, basis.offsets, gram.weight)
    if ridge is not None:
        noise = np.where(ridge > 0, np.sqrt(ROUNDING) * whole.norms, noise)
    cov_factor, factor_error, dropped, repeats = whitening_of(whole.xx, noise)
    is_lost = underflows(whole.norms)
    if ridge is not None:  # a penalised term is never redundant, so one that seems so was lost to rounding
        is_lost |= (dropped & (ridge > 0)).any(axis=-1)
        dropped = dropped & (ridge == 0)
    if not dropped.any():
        repeats = None
    doubts = doubts_about(gram, basis, cov_factor.hi, dropped, repeats)
    cov_factor, moving_error = without_dropped_terms(cov_factor, repeats, dropped, whole.norms, basis)

    point, downhill = _refined(whole, cov_factor.hi)
    squares, summand_squares = whole.squares_given(point, downhill), whole.summand_squares(point)
    condition, spread = condition_number(cov_factor.hi, whole.norms), np.sqrt(dropped.shape[-1])
    precision = DOUBLE_DOUBLE_ERROR * spread
    # The length of the gradient, in coordinates where the Hessian is the identity.
    unsolved = norm(np.vecdot(cov_factor.hi.mT, downhill.hi[:, None, :]))
    fitted_error = unsolved + gram.page_error * np.sqrt(squares.hi) + precision * condition * np.sqrt(summand_squares)
    found = WorkingFit(
        point=point,
        squares=squares,
        residual_squares=squares if ridge is None else gram.squares(gram.from_origin(point, +1)),
        cov_factor=cov_factor,
        dropped=dropped,
        repeats=repeats,
        norms=whole.norms,
        factor_error=np.where(is_lost, 1.0, gram.page_error + moving_error + factor_error),
        fitted_error=fitted_error,
        squares_error=np.where(squares.hi > 0, precision, precision + ROUNDING) * summand_squares,
        yardstick=squares_yardstick(gram, squares.hi, point),
    )
    return in_raw_units(found, gram, basis), doubts


def _refined(gram: Gram, cov_factor: Array) -> tuple[DoubleDouble, DoubleDouble]:
    """Solve in doubles, then correct by the exact Xᵀ(y - h) until double-double has no more to give."""
    point, downhill = DoubleDouble.zeros(gram.xy.shape), gram.xy
    floor, previous = ROUNDING * np.sqrt(gram.yy.hi), np.full(len(cov_factor), np.inf)
    for _ in range(_MOST_REFINEMENTS):
        whitened = np.vecdot(cov_factor.mT, downhill.hi[:, None, :])
        size = norm(whitened)
        is_gaining = (size > floor) & (size < previous / 2)
        if not is_gaining.any():
            break
        previous = np.where(is_gaining, size, 0)
        point = point + np.where(is_gaining[:, None], np.vecdot(cov_factor, whitened[:, None, :]), 0)
        downhill = gram.xy - gram.xx.times(point)
    return point, downhill
