"""Numbers that serve as random ones, yet depend only on a row's number, so that every run gives the same digits."""

import numpy as np

from fitcli.arrays import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
_MIXER = np.uint64(0xBF58476D1CE4E5B9)
_DRAWS_AT_ONCE = 8  # arrays, since a call to numpy costs more than hashing a short one


def evenly_scattered(numbers: Array) -> Array:
    """In [0, 1): multiples of the golden ratio, which fall in step with no period that the data may have."""
    return _as_share(numbers.astype(np.uint64) * _GOLDEN)


def hashed(numbers: Array) -> Array:
    """In [0, 1), with no linear pattern that a column could share."""
    bits = (numbers + 1).astype(np.uint64) * _GOLDEN
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(29))) * _MIXER
    return _as_share(bits)


class RandomDraws:
    """Seeded random arrays of one length. numpy's generator takes longer to import than a small fit takes."""

    def __init__(self, count: int, seed: int = 0) -> None:
        self.count = count
        self._next = seed << 32  # each seed hashes a run of numbers of its own
        self._spare: list[Array] = []

    def between(self, low: float = 0.0, high: float = 1.0) -> Array:
        if not self._spare:
            numbers = self._next + np.arange(_DRAWS_AT_ONCE * self.count)
            self._spare = list(hashed(numbers).reshape(_DRAWS_AT_ONCE, self.count))
            self._next += len(numbers)
        return low + (high - low) * self._spare.pop()

    def factors(self, low: float, high: float) -> Array:
        """Evenly spread in their logarithm."""
        return np.asarray(np.exp(self.between(np.log(low), np.log(high))))

    def signs(self) -> Array:
        return np.where(self.between() < 0.5, -1.0, 1.0)

    def one_of(self, *options: Array) -> Array:
        """Each element is that of one of the options."""
        return np.asarray(np.choose(self.between(0, len(options)).astype(np.intp), options))

    def positions(self, chances: Array) -> Array:
        """Each position of `chances`, about as often as it says."""
        running = np.cumsum(chances)
        return np.asarray(np.searchsorted(running[:-1], self.between() * running[-1], side="right"))


def _as_share(bits: Array) -> Array:
    return np.asarray((bits >> np.uint64(11)).view(np.int64) * 2.0**-53)
