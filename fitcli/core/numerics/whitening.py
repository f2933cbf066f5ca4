"""The inverse square root of a matrix of cross-products, and the columns that repeat earlier ones."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.accuracy import DOUBLE_DOUBLE_ERROR, DOUBLE_ERROR, condition_number
from fitcli.core.numerics.double_double import DoubleDouble, power_of_two
from fitcli.core.numerics.products import last_pivots
from fitcli.core.numerics.vectors import identities

# Cholesky's method in doubles is used where the least eigenvalue of the scaled matrix is above either of these.
_LEAST_EIGENVALUE = 1e-3  # the root then keeps 13 digits
_LEAST_EIGENVALUE_A_TERM = 1e-2  # divided by the terms, since a category of k levels has an eigenvalue near 1/k
_LEAST_SPLIT = 32  # under this many columns, halving an inverse saves nothing


class Whitening(NamedTuple):
    """Each field has a leading axis of groups."""

    cov_factor: DoubleDouble  # upper triangular W with Wᵀ G W = I on the columns that are kept, and zero on the rest
    error: Array  # of W Wᵀ as the inverse of G, relative in every direction
    dropped: Array
    repeats: Array | None  # the identity, but a dropped column holds a combination of columns that vanishes


def whiten(gram: DoubleDouble, noise: Array) -> tuple[Array, Array, Array | None]:
    """The root, dropped columns and repeats of `whitening_of`, for a caller that works in doubles."""
    found = whitening_of(gram, noise)
    return found.cov_factor.hi, found.dropped, found.repeats


def whitening_of(gram: DoubleDouble, noise: Array, exactly: bool = False) -> Whitening:
    """A column is dropped where what earlier ones leave of it is within the `noise` of rounding in the input."""
    width = gram.shape[-1]
    at = np.arange(width)
    unit = power_of_two(np.sqrt(np.abs(gram.hi[:, at, at])))
    scales, noise = 1 / unit[:, :, None] / unit[:, None, :], noise / unit
    rounded = gram.hi * scales
    is_easy = np.zeros(len(noise), bool) if exactly else _is_well_conditioned(rounded, noise)
    cov_factor, dropped, repeats = DoubleDouble.zeros(gram.shape), np.zeros(noise.shape, bool), None
    cov_factor.hi[is_easy] = _upper_inverse(np.linalg.cholesky(rounded[is_easy]).mT)
    if not is_easy.all():
        is_hard = ~is_easy
        combinations, inverse_squares = _orthogonalise(gram[is_hard].scaled(scales[is_hard]), noise[is_hard])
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


def _upper_inverse(upper: Array) -> Array:
    """By halves, since numpy's general inverse spends most of its time on the zeros."""
    half = upper.shape[-1] // 2
    if half < _LEAST_SPLIT:
        return np.linalg.inv(upper)
    inverse = np.zeros(upper.shape)
    first = inverse[:, :half, :half] = _upper_inverse(upper[:, :half, :half])
    second = inverse[:, half:, half:] = _upper_inverse(upper[:, half:, half:])
    inverse[:, :half, half:] = -first @ upper[:, :half, half:] @ second
    return inverse


def _orthogonalise(gram: DoubleDouble, noise: Array) -> tuple[DoubleDouble, DoubleDouble]:
    """Gram-Schmidt in column order, by halves: unit triangular V with Vᵀ G V diagonal, and 1 / that diagonal."""
    groups, width = noise.shape
    if width == 1:
        ones, size = DoubleDouble(np.ones((groups, 1))), gram[:, 0].copy()
        kept = size.hi > noise**2
        size[~kept] = 1.0
        return ones[..., None], (ones / size).where(kept)
    left, right = slice(width // 2), slice(width // 2, None)
    first, first_inverse = _orthogonalise(gram[:, left, left], noise[:, left])
    overlap = first.mT @ gram[:, left, right]
    share = overlap * first_inverse[..., None]
    slopes = first @ share  # of the later columns on the earlier ones
    carried = np.sqrt(noise[:, right] ** 2 + ((noise[:, left, None] * slopes.hi) ** 2).sum(axis=1))
    second, second_inverse = _orthogonalise(gram[:, right, right] - overlap.mT @ share, carried)
    combinations, inverse = DoubleDouble.zeros(gram.shape), DoubleDouble.zeros(noise.shape)
    combinations[:, left, left], combinations[:, right, right] = first, second
    combinations[:, left, right] = -(slopes @ second)
    inverse[:, left], inverse[:, right] = first_inverse, second_inverse
    return combinations, inverse
