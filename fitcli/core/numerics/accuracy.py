"""What the digits of a least-squares fit are counted against.

The squares are measured against themselves, unless the fit is all but perfect; that size is called the yardstick. A
standard error is measured against itself. θj is measured against the larger of itself and its unit error times the
root of the yardstick, which is the change in θj that would double the squares.
"""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram

TRUSTED_DIGITS = 6  # as many as a screen shows

# The error of a computed product or factor as a share of its columns' norms, for each √terms. Each is a few units in
# the last place; tests/core/test_least_squares.py holds the bounds that follow from them against exact fractions.
DOUBLE_ERROR = 4e-16
DOUBLE_DOUBLE_ERROR = 1e-31

# A fit is all but perfect if its squares are below each of these shares. They are then mostly the rounding of the
# input, so their error is measured against the least of the three, and not against themselves.
_PERFECT_OF_SUMMANDS = 1e-22  # of the terms that cancel in the residuals
_PERFECT_OF_TARGET = 1e-10  # of Σ w y², or any fit with huge terms would pass for perfect
_PERFECT_OF_TYPICAL_ROW = 1e-4  # of one usual w y², or any fit through a far row would


def digits_of(relative_error: Array) -> Array:
    """None are right where something overflowed, and a double holds no more than its own."""
    return np.asarray(-np.log10(np.fmin(relative_error + DOUBLE_ERROR, 1)))


def share(error: Array, size: Array) -> Array:
    """error / size, where no error is no share of anything."""
    return np.where(error == 0, 0, error / size)


def condition_number(cov_factor: Array, norms: Array) -> Array:
    """Of X with columns of length 1, in the Frobenius norm of its inverse: the root of the sum of the VIFs."""
    scaled = cov_factor * norms[..., None]
    return np.asarray(np.sqrt(np.einsum("...ij,...ij->...", scaled, scaled)))


def perfect_fit_squares(summand_squares: Array, target_squares: Array) -> Array:
    return np.asarray(np.minimum(_PERFECT_OF_SUMMANDS * summand_squares, _PERFECT_OF_TARGET * target_squares))


def squares_yardstick(gram: Gram, squares: Array, point: DoubleDouble) -> Array:
    """What an error in the squares is measured against: themselves, unless the fit is all but perfect."""
    perfect = perfect_fit_squares(gram.summand_squares(point), gram.yy.hi)
    if gram.kept and (squares < perfect).any():
        typical = gram.kept.typical_weights() * gram.kept.typical_sizes(slice(-1, None))[:, 0] ** 2
        perfect = np.fmin(perfect, _PERFECT_OF_TYPICAL_ROW * typical)
    return np.asarray(np.maximum(squares, perfect))


def prediction_digits(point: DoubleDouble, gram: Gram) -> Array:
    """`point` is from the origin of y."""
    return digits_of(DOUBLE_ERROR * np.sqrt(share(gram.summand_squares(point), gram.yy.hi)))
