"""A column of text as levels and a code for each row."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells import numbers
from fitcli.data.cells.readings import Reading
from fitcli.data.cells.shapes import MISSING, are_valid, values_of
from fitcli.data.cells.typed import as_text
from fitcli.data.columns import Column
from fitcli.data.sources import decode

_MAY_BE_A_NAME = "NA"  # North America, Namibia, sodium
_MINUS_SIGNS = ("-", "--", "---", "–")


class Labels(NamedTuple):
    codes: Array
    levels: list[str | None]  # None is missing; two codes may share a level

    def take(self, rows: Array) -> "Labels":
        return self._replace(codes=self.codes[rows])


def missing_numbers(reading: Reading) -> list[float]:
    """The values among the spellings of missing, so that -200 also stands for -200.0."""
    values = (numbers.read_number(text, "," if "," in text else ".") for text in reading.missing or ())
    return [value for value in values if value is not None]


def _coded(array: Any) -> tuple[list[bytes], Array]:
    """The distinct cells as text, and which of them each row has."""
    if pa.types.is_integer(array.type) or array.type == pa.float64():  # so that only the distinct ones become text
        array = array.dictionary_encode()
    elif not pa.types.is_dictionary(array.type) or len(array.dictionary) > len(array):
        array = as_text(array).dictionary_encode()
    cells, indices = as_text(array.dictionary).to_pylist(), array.indices
    codes = values_of(indices if indices.type == pa.int32() else indices.cast(pa.int32()), np.int32)
    if indices.null_count:
        return [*cells, b""], np.where(are_valid(indices), codes, np.int32(len(cells)))
    return cells, codes


class LabelReader:
    """Each distinct cell of a column as a level, worked out once."""

    def __init__(self, column: Column, reading: Reading) -> None:
        self._column, self._reading = column, reading
        self._missing_numbers = missing_numbers(reading)
        self._kept = set(reading.not_missing or ())
        if "+" in column.cells or "++" in column.cells:
            self._kept.update(_MINUS_SIGNS)
        self._missing = (set(MISSING) - self._kept) | set(reading.missing or ())
        self._known_level = cache(self._level)
        self._signs_seen: set[str] = set()
        self._may_hold_na = column.kind in ("text", "empty") and _MAY_BE_A_NAME not in (reading.missing or ())
        self._na_was_kept = self._na_was_dropped = self._has_codes = False

    def _level(self, cell: bytes) -> str | None:
        text = unicodedata.normalize("NFC", decode(cell).strip())
        if text in ("+", *_MINUS_SIGNS):
            self._signs_seen.add(text)
        level: str | None = None if text in self._missing else text
        if level and self._column.kind == "number" and (self._missing_numbers or not text.isdecimal()):
            mark = self._reading.decimal or ("," if re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", text) else ".")
            value = numbers.read_number(text, mark)
            if value in self._missing_numbers:
                level = None
            elif value is not None and not text.isdecimal():
                # 1, 1.0 and +1 are one level, but 007 and version 3.10 stay themselves.
                is_whole = value.is_integer() and abs(value) < 1e15
                level = str(int(value)) if is_whole else text.replace(mark, ".")
        if level and len(level) <= 5 and level.isupper():
            self._has_codes = True
        return level

    def read(self, array: Any, quoted: Callable[[bytes], Array | None] | None) -> Labels:
        """`quoted` says which cells were in quotes, where NA is a name like any other."""
        cells, codes = _coded(array)
        levels = list(map(self._known_level, cells))
        if self._may_hold_na and None in levels:
            is_na = np.array([not level and cell.strip() == b"NA" for cell, level in zip(cells, levels, strict=True)])
            if is_na.any():
                return self._with_quoted_na(Labels(codes, levels), is_na[codes], quoted(b"NA") if quoted else None)
        return Labels(codes, levels)

    def _with_quoted_na(self, labels: Labels, is_na: Array, in_quotes: Array | None) -> Labels:
        is_name = np.zeros_like(is_na) if in_quotes is None else is_na & in_quotes
        if (is_na & ~is_name).any():
            self._na_was_dropped = True
        if not is_name.any():
            return labels
        self._na_was_kept = True
        return Labels(np.where(is_name, np.int32(len(labels.levels)), labels.codes), [*labels.levels, _MAY_BE_A_NAME])

    def reading(self) -> Reading:
        """With the spellings of missing that turned out to be levels."""
        kept = {*(self._reading.not_missing or ()), *(self._kept & self._signs_seen)}
        if self._na_was_kept and not self._na_was_dropped:
            kept.add(_MAY_BE_A_NAME)
        return self._reading._replace(not_missing=tuple(sorted(kept)) or None)

    def remarks(self) -> list[str]:
        name, remarks = self._column.name, []
        if self._na_was_kept:
            remarks.append(f'kept "NA" as a level of {name} (--na NA makes it missing)')
        # Beside words such as Male and Female, NA is plainly missing; beside EU and AS it may be a code.
        if self._na_was_dropped and self._has_codes:
            remarks.append(f"took NA as missing in {name} (--not-na NA makes it a level)")
        if {"+", "-"} <= self._signs_seen and "-" in self._missing:
            remarks.append(f"took - as missing in {name} (--not-na=- makes it a level)")
        return remarks
