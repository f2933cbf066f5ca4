"""How many digits of a least-squares fit are right, and when a term is redundant.

The sum of squares is measured against itself, unless the fit is all but perfect; that size is called the yardstick.
A standard error is measured against itself. θj is measured against the larger of itself and its unit error times the
square root of the yardstick, which is the change in θj that would double the squares.

A term is redundant when what the earlier terms leave of it is within the rounding of the input. That is judged by the
columns' norms, which can mislead in two ways. A far or heavy row can make up all of a norm. And each power of x is
nearer than the last to a sum of the earlier ones, though no rounding of x could make it one.
"""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array, norm
from fitcli.core.numerics.basis import Basis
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
    """−log₁₀ of a relative error: 0 where something overflowed, and at most those of a double."""
    return np.asarray(-np.log10(np.fmin(relative_error + DOUBLE_ERROR, 1)))


def share(error: Array, size: Array) -> Array:
    """error / size, where no error is no share of anything."""
    return np.where(error == 0, 0, error / size)


def condition_number(cov_factor: Array, norms: Array) -> Array:
    """The condition number of X with columns of length 1, taken as √Σ VIF, the Frobenius norm of its inverse."""
    scaled = cov_factor * norms[..., None]
    return np.asarray(np.sqrt(np.einsum("...ij,...ij->...", scaled, scaled)))


def perfect_fit_squares(summand_squares: Array, target_squares: Array) -> Array:
    """The sum of squares below which a fit is all but perfect."""
    return np.asarray(np.minimum(_PERFECT_OF_SUMMANDS * summand_squares, _PERFECT_OF_TARGET * target_squares))


def squares_yardstick(gram: Gram, squares: Array, point: DoubleDouble) -> Array:
    """What an error in the squares is measured against: themselves, unless the fit is all but perfect."""
    perfect = perfect_fit_squares(gram.summand_squares(point), gram.yy.hi)
    if gram.kept and (squares < perfect).any():
        typical = gram.kept.typical_weights() * gram.kept.typical_sizes(slice(-1, None))[:, 0] ** 2
        perfect = np.fmin(perfect, _PERFECT_OF_TYPICAL_ROW * typical)
    return np.asarray(np.maximum(squares, perfect))


def prediction_digits(point: DoubleDouble, gram: Gram) -> Array:
    """The digits, against the size of y, that doubles keep of x θ. `point` is from the origin of y."""
    return digits_of(DOUBLE_ERROR * np.sqrt(share(gram.summand_squares(point), gram.yy.hi)))


_INPUT_ROUNDING = 1e-14  # spreadsheets keep 15 digits, so a column of sums is exact only to about this
_LAST_PLACE = 2.5e-16  # of a double
_PLAIN_SPREAD = 1e-3  # whole numbers near 1e15 are exact, so noise from an offset stays this far below the spread
_FAR = 1e3  # times a typical entry: a norm below this is made of ordinary rows
_LOUD_NOISE = 1e-8  # of a typical entry: more noise than this in a norm could hide what the usual rows say
_LEAST_NORM = 1e-146  # below this, the low half of its square underflows
_CLEAR_GAP = 1e-2  # see `is_gradual`


class Doubts(NamedTuple):
    """For each group, the reasons why its dropped terms may not be redundant."""

    far_rows: Array
    high_powers: Array


def input_noise(norms: Array, offsets: Array, weight: Array) -> Array:
    """The norm of what could be rounding in each term."""
    offset = np.abs(offsets) * np.sqrt(weight)[..., None]
    from_offset = np.minimum(_INPUT_ROUNDING * offset, np.maximum(_PLAIN_SPREAD * norms, _LAST_PLACE * offset))
    return np.asarray(_INPUT_ROUNDING * norms + from_offset)


def is_gradual(summands: Array, conditions: Array, noise: Array) -> Array:
    """Whether a term may have sunk into its noise by degrees, as powers do. A true repeat falls there at once.

    From one power to the next the condition number is at most squared, so look at that of the terms on which the repeat
    rests. `summands` is |coefficient| times norm for each of them, and `conditions` their condition numbers.
    """
    size = norm(summands)
    condition = (summands * conditions).max(axis=-1, initial=0) / size
    return np.asarray(condition**2 * noise / size > _CLEAR_GAP)


def underflows(norms: Array) -> Array:
    """For each group, whether some column is too small to be squared in double-double."""
    return np.asarray(((norms > 0) & (norms < _LEAST_NORM)).any(axis=-1))


def has_far_rows(gram: Gram, basis: Basis) -> Array:
    """For each group, whether a few far rows make up a column's norm, as far as the kept rows show.

    Rows so small that their squares vanish count too.
    """
    if gram.kept is None:
        return np.zeros(len(gram.norms), bool)
    typical = gram.kept.typical_sizes(slice(1, -1)) * np.sqrt(gram.kept.least_weight())
    noise = input_noise(gram.norms, basis.offsets, gram.weight)
    has_vanished = (gram.norms == 0) & (typical > 0)
    is_drowned = (gram.norms > _FAR * typical) & (noise > _LOUD_NOISE * typical)
    return np.asarray((is_drowned | has_vanished).any(axis=-1))


def doubts_about(gram: Gram, basis: Basis, cov_factor: Array, dropped: Array, repeats: Array | None) -> Doubts:
    """Which groups' dropped terms need a check on the rows. `cov_factor` and `repeats` are in working coordinates."""
    high_powers: Array = np.zeros(len(dropped), bool)
    if repeats is None:
        return Doubts(far_rows=high_powers, high_powers=high_powers)
    if basis.is_product.any():
        norms, noise = gram.norms[:, None, :], input_noise(gram.norms, basis.offsets, gram.weight)[:, None, :]
        conditions = norm(cov_factor.mT * norms)[:, None, :]
        is_suspect = is_gradual(np.abs(repeats.mT) * norms, conditions, norm(repeats.mT * noise))
        high_powers = np.asarray((is_suspect & dropped & basis.is_product).any(axis=-1))
    return Doubts(far_rows=has_far_rows(gram, basis) & dropped.any(axis=-1), high_powers=high_powers)
