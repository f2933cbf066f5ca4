"""Places in a chunk as one bit for each byte, so that they can be counted without being listed."""

import numpy as np

from fitcli.arrays import Array

_ONE = np.uint64(1)
# For each byte and each n, the place of the byte's nth set bit.
_BYTE_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_NTH_BIT = np.argsort(1 - _BYTE_BITS, axis=1, kind="stable").astype(np.uint8).ravel()
_EACH_BYTE = np.uint64(0x0101010101010101)
_TOP_BITS = np.uint64(0x8080808080808080)


def pack(mask: Array) -> Array:
    """64 places to a word, with room for the place after the last."""
    words = np.empty(len(mask) // 64 + 1, "<u8")
    words[-1] = 0
    words.view(np.uint8)[: (len(mask) + 7) // 8] = np.packbits(mask, bitorder="little")
    return words


def of_byte(data: bytes | bytearray, byte: int) -> Array:
    return pack(np.frombuffer(data, np.uint8) == byte)


def between_pairs(words: Array) -> Array:
    """The places from the first set bit to the second, from the third to the fourth, and so on: a running xor."""
    running = words.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        running ^= running << np.uint64(shift)
    ends_inside = np.bitwise_xor.accumulate(running.view(np.int64) >> 63)  # all ones, or all zeros
    running[1:] ^= ends_inside[:-1].view(np.uint64)
    return running


def moved_up(words: Array) -> Array:
    """Each bit at the next place, with the first place set."""
    moved = words << _ONE
    moved[1:] |= words[:-1] >> np.uint64(63)
    moved[0] |= _ONE
    return moved


def places(words: Array) -> Array:
    at = np.flatnonzero(words != 0)
    some = words[at]
    if (some & (some - _ONE)).any():  # a word holds several
        return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little").view(bool))
    return np.asarray((at << 6) + _lowest_bit(some))


def _lowest_bit(words: Array) -> Array:
    return np.asarray(np.bitwise_count((words - _ONE) & ~words))


def are_set(words: Array, places: Array) -> Array:
    return np.asarray((words.view(np.uint8)[places >> 3] >> (places & 7).astype(np.uint8)) & 1, bool)


class Marks:
    """Some places, which can be numbered (rank) and found by number (select)."""

    def __init__(self, words: Array) -> None:
        self._words = words
        self._counts = np.bitwise_count(words)
        self._through = np.cumsum(self._counts, dtype=np.int32)  # the marks up to the end of each word

    def before(self, places: Array) -> Array:
        """How many marks come before each place."""
        at = places >> 6
        return np.asarray(self._through[at] - np.bitwise_count(self._words[at] >> (places & 63).astype(np.uint64)))

    def nth(self, numbers: Array) -> Array:
        """The places of the marks with these numbers, from 0."""
        if 2 * len(numbers) > len(self._words):  # listing each mark's word then costs less than searching
            at = np.repeat(np.arange(len(self._words), dtype=np.int32), self._counts).take(numbers).astype(np.intp)
        else:
            at = np.searchsorted(self._through, numbers.astype(np.int32, copy=False), side="right")

        words = self._words[at]
        within = (numbers - self._through[at] + self._counts[at]).astype(np.uint64)
        # Byte k of `totals` counts the marks in bytes 0 to k. Those with no more than `within` are passed over.
        totals = np.bitwise_count(words.view(np.uint8)).view(np.uint64) * _EACH_BYTE
        shifts = (np.bitwise_count(((within * _EACH_BYTE | _TOP_BITS) - totals) & _TOP_BITS) << 3).astype(np.uint64)
        within -= (totals << np.uint64(8)) >> shifts & np.uint64(255)
        in_byte = _NTH_BIT[(((words >> shifts & np.uint64(255)) << np.uint64(3)) + within).view(np.int64)]
        return np.asarray((at << 6) + shifts.view(np.int64) + in_byte)

    def next_from(self, places: Array) -> Array:
        """The first mark at or after each place. There must be one."""
        at = places >> 6
        words = self._words[at] >> (places & 63).astype(np.uint64)
        found = places + _lowest_bit(words)
        later = np.flatnonzero(words == 0)
        words = self._words[at[later] + 1]
        found[later] = ((at[later] + 1) << 6) + _lowest_bit(words)
        far = later[words == 0]
        found[far] = self.nth(self._through[at[far]])
        return np.asarray(found)
