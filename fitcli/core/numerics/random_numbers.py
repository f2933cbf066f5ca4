"""Numbers that serve as random ones, yet depend only on a row's number, so that every run gives the same digits."""

import numpy as np

from fitcli.arrays import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
_MIXER = np.uint64(0xBF58476D1CE4E5B9)


def evenly_scattered(numbers: Array) -> Array:
    """In [0, 1): multiples of the golden ratio, which fall in step with no period that the data may have."""
    return _as_share(numbers.astype(np.uint64) * _GOLDEN)


def hashed(numbers: Array) -> Array:
    """In [0, 1), with no linear pattern that a column could share."""
    bits = (numbers + 1).astype(np.uint64) * _GOLDEN
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(29))) * _MIXER
    return _as_share(bits)


def _as_share(bits: Array) -> Array:
    return np.asarray((bits >> np.uint64(11)).view(np.int64) * 2.0**-53)
