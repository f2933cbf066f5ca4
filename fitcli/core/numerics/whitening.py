"""The inverse square root of a matrix of cross-products, and the columns that repeat earlier ones."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble, power_of_two
from fitcli.core.numerics.products import last_pivots


class Whitening(NamedTuple):
    """Each field has a leading axis of groups."""

    root: Array  # upper triangular W with Wᵀ G W = I on the columns that are kept, and zero on the rest
    dropped: Array
    repeats: Array | None  # the identity, but a dropped column holds a combination of columns that vanishes


def whiten(gram: DoubleDouble, noise: Array) -> Whitening:
    """A column is dropped where what earlier ones leave of it is within the `noise` of rounding in the input."""
    width = gram.shape[-1]
    at = np.arange(width)
    unit = power_of_two(np.sqrt(np.abs(gram.hi[:, at, at])))
    gram, noise = gram.scaled(1 / unit[:, :, None] / unit[:, None, :]), noise / unit
    margin = gram.hi.copy()
    margin[:, at, at] -= np.maximum(min(1e-2 / width, 1e-3) * margin[:, at, at], width * noise**2)
    easy = last_pivots(margin) > 0
    root, dropped, repeats = np.zeros(gram.shape), np.zeros(noise.shape, bool), None
    root[easy] = _upper_inverse(np.linalg.cholesky(gram.hi[easy]).mT)
    if not easy.all():
        combinations, inverse_sizes = _orthogonalise(gram[~easy], noise[~easy])
        root[~easy] = combinations.hi * np.sqrt(inverse_sizes.hi)[:, None, :]
        dropped[~easy] = inverse_sizes.hi == 0
        if dropped.any():
            repeats = np.broadcast_to(np.eye(width), gram.shape).copy()
            repeats[~easy] = np.where(dropped[~easy, None, :], combinations.hi, np.eye(width))
            repeats *= unit[:, None, :] / unit[:, :, None]
    return Whitening(root / unit[:, :, None], dropped, repeats)


def _upper_inverse(upper: Array) -> Array:
    """By halves, since numpy's general inverse spends most of its time on the zeros."""
    half = upper.shape[-1] // 2
    if half < 32:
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
        return ones[..., None], (ones / size).scaled(kept)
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
