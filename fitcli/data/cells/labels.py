"""A column of text as levels, and a code for each row.

Labels are text. Only plain decimals that are the same whole number, such as 1, 1.0 and +1, are one level.
"""

import re
import threading
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells import numbers
from fitcli.data.cells.readings import Reading
from fitcli.data.cells.shapes import MISSING, are_valid, bytes_of, values_of
from fitcli.data.cells.typed import as_text
from fitcli.data.columns import Column
from fitcli.data.sources import decode

_NA = "NA"  # missing, or else North America, Namibia or sodium
_NA_CODE = -1  # until the quotes of each row have said which
_MANY_LEVELS = 5000
_LONGEST_CODE = 5  # letters, as in EU and ASEAN
_MINUS_SIGNS = ("-", "--", "---", "–")


class Labels(NamedTuple):
    """Row i has the level `levels[codes[i]]`, and None is missing.

    The blocks of one file share one list of levels, which only grows. So what has been worked out for a level in one
    block holds in the next.
    """

    codes: Array
    levels: list[str | None]
    reader: "LabelReader | None" = None  # unless the labels were computed, as weekdays are

    def take(self, rows: Array) -> "Labels":
        return self._replace(codes=self.codes[rows])

    def are_missing(self) -> Array:
        if self.reader:
            return np.asarray(self.codes == 0)
        return np.array([level is None for level in self.levels]).take(self.codes)

    def equal_to(self, text: str) -> Array:
        """1 in the rows that have this label, 0 in those that have another, and NaN in those that have none."""
        codes = self.reader.codes_of(text) if self.reader else [at for at, v in enumerate(self.levels) if v == text]
        return np.where(self.are_missing(), np.nan, np.isin(self.codes, codes))


def missing_numbers(reading: Reading) -> list[float]:
    """The values among the spellings of missing, so that -200 also stands for -200.0."""
    values = (numbers.read_number(text, "," if "," in text else ".") for text in reading.missing or ())
    return [value for value in values if value is not None]


def _dictionary_encoded(array: Any) -> Any:
    if pa.types.is_dictionary(array.type):
        if len(array.dictionary) <= len(array):
            return array
        array = array.dictionary_decode()
    is_number = pa.types.is_integer(array.type) or array.type == pa.float64()  # only the distinct ones become text
    return (array if is_number else as_text(array)).dictionary_encode()


class LabelReader:
    """The labels of one column of one file. Python sees each distinct cell once, whichever thread meets it first."""

    def __init__(self, column: Column, reading: Reading) -> None:
        self._column, self._reading = column, reading
        self.declared_order: Sequence[str] = column.levels or ()
        self._levels: list[str | None] = [None]
        self._code_of_level: dict[str | None, int] = {None: 0}
        self._code_of_cell, self._lock = TextTable(), threading.Lock()

        self._missing_numbers = missing_numbers(reading)
        self._kept = {*(reading.not_missing or ()), *self.declared_order}
        if "+" in column.cells or "++" in column.cells:
            self._kept.update(_MINUS_SIGNS)
        self._missing = (set(MISSING) - self._kept) | {"", *(reading.missing or ())}
        # A saved model's category, or --as, may make text of a column of numbers.
        self._holds_numbers = column.kind == "number" or column.levels == ()
        self._na_may_be_a_name = column.kind in ("text", "empty") and _NA not in (*self._kept, *(reading.missing or ()))
        self._missing_seen: set[str] = set()
        self._na_was_dropped = False

    def read(self, array: Any, quoted: Callable[[bytes], Array | bool]) -> Labels:
        """`quoted` says which cells were in quotes, where NA is a name like any other."""
        if self.has_many_levels and array.type == pa.binary():
            codes = self._look_up(array)
        else:
            array = _dictionary_encoded(array)
            code_of_index, indices = self._look_up(array.dictionary), array.indices
            rows = values_of(indices if indices.type == pa.int32() else indices.cast(pa.int32()), np.int32)
            if indices.null_count:
                code_of_index, rows = np.append(code_of_index, np.int32(0)), np.where(are_valid(indices), rows, -1)
            codes = code_of_index.take(rows)
        if _NA_CODE in codes:
            self._settle_na(codes, quoted(_NA.encode()))
        return Labels(codes, self._levels, self)

    @property
    def has_many_levels(self) -> bool:
        """Few cells of a block then repeat, so Arrow's search for the distinct ones is wasted."""
        return len(self._levels) > _MANY_LEVELS

    def _look_up(self, cells: Any) -> Array:
        with self._lock:
            return self._code_of_cell.look_up(as_text(cells), self._new_codes)

    def _new_codes(self, cells: list[bytes]) -> list[int]:
        texts = [decode(cell).strip() for cell in cells]
        levels = map(self._level, texts)
        return [
            _NA_CODE if text == _NA and self._na_may_be_a_name else self._code(level)
            for text, level in zip(texts, levels, strict=True)
        ]

    def _code(self, level: str | None) -> int:
        code = self._code_of_level.setdefault(level, len(self._levels))
        if code == len(self._levels):
            self._levels.append(level)
        return code

    def _level(self, text: str) -> str | None:
        if text in self._missing:
            self._missing_seen.add(text)
            return None
        if not self._holds_numbers or (text.isdecimal() and not self._missing_numbers):
            return text if text.isascii() else unicodedata.normalize("NFC", text)
        mark = self._reading.decimal or ("," if re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", text) else ".")
        if self._missing_numbers and numbers.read_number(text, mark) in self._missing_numbers:
            return None
        return _plain_decimal(text, mark) or unicodedata.normalize("NFC", text)

    def _settle_na(self, codes: Array, in_quotes: Array | bool) -> None:
        is_na = codes == _NA_CODE
        is_name = is_na & in_quotes
        if (is_na & ~is_name).any():
            self._na_was_dropped = True
        codes[is_na] = 0
        if is_name.any():
            with self._lock:
                codes[is_name] = self._code(_NA)

    def codes_of(self, typed: str) -> list[int]:
        """Those of the levels that the user's text stands for. Programs write a truth value in different cases."""
        text = typed.strip()
        spellings = {text, self._level(text)}
        if text.lower() in ("true", "false"):
            spellings |= {text.lower(), text.upper(), text.capitalize()}
        return [code for each in spellings if (code := self._code_of_level.get(each))]

    def reading(self) -> Reading:
        """With the spellings of missing that turned out to be levels."""
        kept = {*(self._reading.not_missing or ()), *(self._code_of_level.keys() & MISSING)}
        if self._na_was_dropped:
            kept.discard(_NA)
        return self._reading._replace(not_missing=tuple(sorted(map(str, kept))) or None)

    def remarks(self) -> list[str]:
        name, remarks = self._column.name, []
        if self._na_may_be_a_name and _NA in self._code_of_level:
            remarks.append(f'kept "NA" as a level of {name} (--na NA makes it missing)')
        # Beside words such as Male and Female, NA is plainly missing; beside EU and AS it may be a code.
        if self._na_was_dropped and any(
            each and len(each) <= _LONGEST_CODE and each.isupper() for each in self._levels
        ):
            remarks.append(f"took NA as missing in {name} (--not-na NA makes it a level)")
        if "+" in self._code_of_level and "-" in self._missing_seen:
            remarks.append(f"took - as missing in {name} (--not-na=- makes it a level)")
        return remarks


def _plain_decimal(text: str, mark: str) -> str | None:
    """1.0 and +1 as 1, and 1,5 as 1.5. The version 3.10 keeps its zero. None for other text, such as 007 or 1E2."""
    found = re.fullmatch(rf"(?:\+|([-−]))?(0|[1-9][0-9]*)(?:[{mark}]([0-9]*))?", text)
    if found is None:
        return None
    minus, whole, fraction = found.groups("")
    digits = f"{whole}.{fraction}" if fraction.strip("0") else whole
    return f"-{digits}" if minus and digits != "0" else digits


_ABSENT = -1
_SLOTS_A_KEY = 4  # at least, so that few keys need a second probe
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # times 2^64: the usual multiplier for hashing
_SPACES = np.uint64(int.from_bytes(b" " * 8))
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)  # masks, by how many bytes they keep


class TextTable:
    """A dictionary from text to whole numbers that looks up a whole Arrow array at once, for one thread at a time.

    Arrow forgets its hash table after each call, and a Python dict costs an object for each key that is looked up.
    Either is far slower for a million labels. Texts that differ only in trailing spaces are one key.
    """

    def __init__(self) -> None:
        self._by_width: dict[int, _WordTable] = {}

    def look_up(self, texts: Any, values_for: Callable[[list[bytes]], list[int]]) -> Array:
        """The value of each text. `values_for` gives those of the texts not seen before."""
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
                new_texts = list(dict.fromkeys(new_keys.view(f"V{8 * keys.shape[1]}")[:, 0].tolist()))
                distinct = np.frombuffer(b"".join(new_texts), np.uint64).reshape(len(new_texts), -1)
                table.add(distinct, np.array(values_for(new_texts), np.int32))
                values[rows[is_new]], _ = table.get(new_keys)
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
