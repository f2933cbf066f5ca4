"""When a term is redundant: what the earlier terms leave of it is within the rounding of the input.

That is judged by the columns' norms, which can mislead in two ways. A far or heavy row can make up all of a norm. And
each power of x is nearer than the last to a sum of the earlier ones, though no rounding of x could make it one.
"""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.vectors import norm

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
    return np.asarray(((norms > 0) & (norms < _LEAST_NORM)).any(axis=-1))


def has_far_rows(gram: Gram, basis: Basis) -> Array:
    """For each group, as far as the kept rows show. Rows so small that their squares vanish count too."""
    if gram.kept is None:
        return np.zeros(len(gram.norms), bool)
    typical = gram.kept.typical_sizes(slice(1, -1)) * np.sqrt(gram.kept.least_weight())
    noise = input_noise(gram.norms, basis.offsets, gram.weight)
    has_vanished = (gram.norms == 0) & (typical > 0)
    is_drowned = (gram.norms > _FAR * typical) & (noise > _LOUD_NOISE * typical)
    return np.asarray((is_drowned | has_vanished).any(axis=-1))


def doubts_about(gram: Gram, basis: Basis, cov_factor: Array, dropped: Array, repeats: Array | None) -> Doubts:
    """`cov_factor` and `repeats` are in working coordinates."""
    high_powers: Array = np.zeros(len(dropped), bool)
    if repeats is None:
        return Doubts(far_rows=high_powers, high_powers=high_powers)
    if basis.is_product.any():
        norms, noise = gram.norms[:, None, :], input_noise(gram.norms, basis.offsets, gram.weight)[:, None, :]
        conditions = norm(cov_factor.mT * norms)[:, None, :]
        is_suspect = is_gradual(np.abs(repeats.mT) * norms, conditions, norm(repeats.mT * noise))
        high_powers = np.asarray((is_suspect & dropped & basis.is_product).any(axis=-1))
    return Doubts(far_rows=has_far_rows(gram, basis) & dropped.any(axis=-1), high_powers=high_powers)
