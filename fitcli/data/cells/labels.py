"""A column of text as levels and a code for each row."""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells import numbers
from fitcli.data.cells.shapes import MISSING, values_of
from fitcli.data.options import ReadOptions
from fitcli.data.sources import decode


class Labels(NamedTuple):
    codes: Array
    levels: list[str | None]  # None is missing; two codes may share a level

    def take(self, rows: Array) -> "Labels":
        return self._replace(codes=self.codes[rows])


class LabelReader(dict[bytes, str | None]):
    """Each distinct cell of a column as a level, worked out once."""

    def __init__(self, numeric: bool, mark: str | None, options: ReadOptions, missing_values: list[float]) -> None:
        self._numeric, self._mark = numeric, mark
        self._missing, self._missing_values = {*MISSING, *options.na}, missing_values

    def __missing__(self, cell: bytes) -> str | None:
        text = unicodedata.normalize("NFC", decode(cell).strip())
        level: str | None = None if text in self._missing else text
        if level and self._numeric and (self._missing_values or not text.isdecimal()):
            mark = self._mark or ("," if re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", text) else ".")
            value = numbers.read_number(text, mark)
            if value in self._missing_values:
                level = None
            elif value is not None and not text.isdecimal():
                # 1, 1.0 and +1 are one level, but 007 and version 3.10 stay themselves.
                is_whole = value.is_integer() and abs(value) < 1e15
                level = str(int(value)) if is_whole else text.replace(mark, ".")
        self[cell] = level
        return level

    def read(self, array: Any) -> Labels:
        coded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
        return Labels(values_of(coded.indices, np.int32), list(map(self.__getitem__, coded.dictionary.to_pylist())))
