"""Cells by their shape: the text with every digit turned into 9.

A million cells have a few dozen shapes. Python reads each shape once, and numpy applies what it found to
all the cells of that shape, so the grammar of numbers and dates is written once and never run per cell.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.sources import decode, encode

MISSING = (
    *("", "NA", "na", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "-nan", "null", "NULL", "Null", "<NA>"),
    *("?", "-", "--", "---", ":", "–", "—", ".", "..", "***", "****", "*****", "\\N"),
    *("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!", "#ERROR!"),
    *("#" * width for width in range(4, 13)),  # a number too wide for its spreadsheet column
)
MISSING_VALUES = (*MISSING, "None", "NaT", "Nan")  # as levels of a category, these are words like any other
LONGEST_VALUE = 400
DTYPES = {pa.int64(): np.int64, pa.float64(): np.float64}
_NINES = bytes.maketrans(b"012345678", b"9" * 9)


class Numbers(NamedTuple):
    """A column as numbers."""

    numbers: Array
    remainders: Array | None = None  # what rounding to a double took off each time stamp


def missing_values(added: Sequence[str], kept: Sequence[str]) -> tuple[str, ...]:
    """The spellings of a missing number or date, with those of --na, and without those of --not-na."""
    return tuple(spelling for spelling in (*MISSING_VALUES, *added) if spelling not in kept)


def shape_of(cell: str) -> str:
    """By way of bytes, whose `translate` is several times as fast."""
    return cell.encode("utf-8", "surrogatepass").translate(_NINES).decode("utf-8", "surrogatepass")


def shapes_of(cells: Sequence[str]) -> list[str]:
    """Quicker than one by one."""
    shapes = shape_of("\0".join(cells)).split("\0")
    return shapes if len(shapes) == len(cells) else list(map(shape_of, cells))


def byte_offset(shape: str, position: int) -> int:
    return len(encode(shape[:position]))


def values_of(array: Any, dtype: Any) -> Array:
    """An Arrow array's values without a copy. `to_numpy` would import pandas where that is installed."""
    return np.frombuffer(array.buffers()[1] or b"", dtype)[array.offset : array.offset + len(array)]


def bytes_of(array: Any) -> tuple[Array, Array]:
    """The bytes of a binary array, and where each cell starts and the last one ends."""
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32)[array.offset : array.offset + len(array) + 1]
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def _bitmap(valid: Array | None) -> Any:
    return None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))


def arrow_array(values: Array, arrow_type: Any, valid: Array | None = None) -> Any:
    """The reverse of `values_of`. `pa.array` would import pandas too."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(arrow_type, len(values), [_bitmap(valid), pa.py_buffer(data)])


def are_valid(array: Any) -> Array:
    """Which cells of an Arrow array are not null."""
    if not array.null_count:
        return np.ones(len(array), bool)
    bits = np.frombuffer(array.buffers()[0], np.uint8)[array.offset // 8 :]
    return np.unpackbits(bits, count=array.offset % 8 + len(array), bitorder="little")[array.offset % 8 :].view(bool)


def binary_array(data: Any, bounds: Array, valid: Array | None = None) -> Any:
    buffers = [_bitmap(valid), pa.py_buffer(bounds.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, buffers)


def binary_list(items: list[bytes]) -> Any:
    return binary_array(b"".join(items), np.cumsum([0, *map(len, items)]))


def index_array(indices: Array) -> Any:
    return arrow_array(indices.astype(np.int32), pa.int32())


def _are_all_alike(data: Array, bounds: Array) -> bool:
    """Whether all the cells have the same bytes."""
    width = int(bounds[1]) if len(bounds) > 1 else 0
    if not width or len(data) != width * (len(bounds) - 1):
        return False
    return bool((np.diff(bounds) == width).all() and (data[width:] == data[:-width]).all())


class Cells(NamedTuple):
    """The bytes of some cells, as `bytes_of` gives them, and their shapes."""

    data: Array
    bounds: Array
    codes: Array  # of each cell's shape
    shapes: list[str]

    @classmethod
    def of(cls, array: Any) -> "Cells":
        data, bounds = bytes_of(array)
        nines = (data - np.uint8(ord("0")) < 10).view(np.uint8) * np.uint8(ord("9"))
        shaped = np.maximum(data, nines)
        if _are_all_alike(shaped, bounds):  # as dates and times mostly are, and far quicker to see than to hash
            return cls(data, bounds, np.zeros(len(array), np.intp), [decode(shaped[: bounds[1]].tobytes())])
        coded = binary_array(shaped, bounds).dictionary_encode()
        shapes = [decode(shape) for shape in coded.dictionary.to_pylist()]
        return cls(data, bounds, values_of(coded.indices, np.int32).astype(np.intp), shapes)

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> "Cells":
        return cls.of(binary_list(list(map(encode, texts))))

    def by_shape(self) -> Iterator[tuple[str, Array | slice, Callable[[int], Array]]]:
        """Each shape, the rows that have it, and a function that gives their digits at some offset in the cell."""
        if len(self.shapes) == 1:
            table = self.data.reshape(len(self.codes), -1)
            yield self.shapes[0], slice(None), lambda offset: table[:, offset] & 15
            return
        order = np.argsort(self.codes.astype(np.min_scalar_type(len(self.shapes))), kind="stable")
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.shapes)))
        for shape, rows in zip(self.shapes, np.split(order, ends[:-1]), strict=False):
            yield shape, rows, partial(self._digits, self.bounds[rows].astype(np.intp))

    def _digits(self, starts: Array, offset: int) -> Array:
        return np.asarray(self.data[offset:].take(starts) & 15)

    def missing(self, spellings: tuple[str, ...]) -> Array:
        """Which cells have one of the spellings, whatever their outer spaces."""
        found = np.zeros(len(self.codes), bool)
        by_shape: dict[str, list[str]] = {}
        for spelling in spellings:
            by_shape.setdefault(shape_of(spelling), []).append(spelling)
        for code, shape in enumerate(self.shapes):
            for spelling in by_shape.get(shape.strip(), ()):
                rows = np.flatnonzero(self.codes == code)
                wanted = np.frombuffer(encode(shape.replace(shape.strip(), spelling)), np.uint8)
                same = self.data[self.bounds[rows, None] + np.arange(len(wanted))] == wanted
                found[rows[same.all(axis=1)]] = True
        return found
