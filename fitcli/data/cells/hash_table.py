"""A dictionary from text to whole numbers that looks up a whole Arrow array at once.

Arrow forgets its hash table after each call, and a Python dict costs an object for each key that is looked up.
Either would make a column of a million labels several times as slow to read as one of numbers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.shapes import bytes_of

_ABSENT = -1
_SLOTS_A_KEY = 4  # at least, so that few keys need a second probe
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # times 2^64: the usual multiplier for hashing
_SPACES = np.uint64(int.from_bytes(b" " * 8))
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)  # masks, by how many bytes they keep


class TextTable:
    """Texts that differ only in trailing spaces are one key. For one thread at a time."""

    def __init__(self) -> None:
        self._by_width: dict[int, _WordTable] = {}

    def look_up(self, texts: Any, values_for: Callable[[list[bytes]], list[int]]) -> Array:
        """The value of each of some distinct texts. `values_for` gives those of the texts not seen before."""
        data, bounds = bytes_of(texts)
        lengths = np.diff(bounds)
        widths = (lengths + 7) // 8
        values = np.empty(len(texts), np.int32)
        for width in np.flatnonzero(np.bincount(widths)).tolist():
            rows = np.flatnonzero(widths == width)
            keys = _words(data, bounds[rows], lengths[rows], max(width, 1))
            table = self._by_width.get(width) or self._by_width.setdefault(width, _WordTable(keys.shape[1]))
            values[rows], is_new = table.get(keys)
            if is_new.any():
                new_keys = keys[is_new]
                values[rows[is_new]] = found = values_for(new_keys.view(f"V{8 * keys.shape[1]}")[:, 0].tolist())
                table.add(new_keys, np.array(found, np.int32))
        return values


def _words(data: Array, starts: Array, lengths: Array, width: int) -> Array:
    """Each text as a row of 8-byte words, padded with spaces."""
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    word_at = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))  # the word that starts at each byte
    offsets = 8 * np.arange(width)
    masks = _FIRST_BYTES.take(np.minimum(lengths[:, None] - offsets, 8))
    return np.asarray(word_at[starts[:, None] + offsets] & masks | _SPACES & ~masks)


class _WordTable:
    """Open addressing with linear probing, for keys of one width. Each round moves all unplaced keys one slot on."""

    def __init__(self, width: int) -> None:
        self._multipliers = np.cumprod(np.full(width, _GOLDEN_RATIO))
        self._keys, self._values = np.zeros((1, width), np.uint64), np.zeros(1, np.int32)  # with room to grow
        self._count = 0
        self._slots = np.full(_SLOTS_A_KEY, _ABSENT, np.int32)  # each holds a row of the keys

    def _first_slots(self, keys: Array) -> Array:
        """A product's high bits depend on all the lower ones, so the shifts bring the high bits down to be mixed in."""
        hashes = (keys ^ keys >> 29) @ self._multipliers
        hashes = (hashes ^ hashes >> 32) * _GOLDEN_RATIO
        return np.asarray(hashes >> 65 - len(self._slots).bit_length(), np.intp)

    def get(self, keys: Array) -> tuple[Array, Array]:
        """The values, and which keys have none."""
        slots = self._first_slots(keys)
        entries = self._slots.take(slots)
        rows = np.flatnonzero(self._are_others(entries, keys))
        while len(rows):
            slots[rows] += 1
            entries[rows] = self._slots.take(slots[rows], mode="wrap")
            rows = rows[self._are_others(entries[rows], keys[rows])]
        return self._values.take(entries), entries == _ABSENT

    def _are_others(self, entries: Array, keys: Array) -> Array:
        return np.asarray((entries != _ABSENT) & (self._keys.take(entries, axis=0) != keys).any(axis=1))

    def add(self, keys: Array, values: Array) -> None:
        start, self._count = self._count, self._count + len(keys)
        is_full = self._count > len(self._keys)
        if is_full:
            room = 1 << self._count.bit_length()
            self._keys, self._values = np.resize(self._keys, (room, keys.shape[1])), np.resize(self._values, room)
            self._slots = np.full(_SLOTS_A_KEY * room, _ABSENT, np.int32)
        self._keys[start : self._count], self._values[start : self._count] = keys, values
        self._place(np.arange(0 if is_full else start, self._count))

    def _place(self, entries: Array) -> None:
        slots = self._first_slots(self._keys[entries])
        while len(entries):
            is_free = self._slots[slots] == _ABSENT
            self._slots[slots[is_free]] = entries[is_free]  # where several want one slot, one of them gets it
            lost = self._slots[slots] != entries
            entries, slots = entries[lost], (slots[lost] + 1) % len(self._slots)
