"""Some columns of a chunk of delimited text, read by Arrow.

Arrow spends most of its time on splitting. Where few columns are wanted it is given only their cells.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fitcli.arrays import Array
from fitcli.data.cells.shapes import binary_array, missing_values, values_of
from fitcli.data.layout.records import NEWLINE, RETURN, Chunk, Records
from fitcli.data.options import ReadOptions
from fitcli.data.sources import encode

FEW_COLUMNS = 1 / 8  # the share up to which finding the wanted cells costs less than splitting all
FEWEST_BYTES = 1 << 16  # in a smaller chunk nothing is gained
BYTES_BEFORE_CASTS = 96 << 20  # Arrow's casts are quicker still, but take as long to import as they save on this much
_WHOLE_CHUNK = 1 << 30  # a block size that no chunk reaches
_DTYPES = {pa.int64(): np.int64, pa.float64(): np.float64}


class TextParser:
    def __init__(self, between: str, width: int, options: ReadOptions, file_size: int | None = None) -> None:
        self._between, self._width = between, width
        self._missing = [encode(pad + spelling) for spelling in missing_values(options) for pad in ("", " ")]
        self._expects_missing = bool(options.na)
        self._last_options: tuple[Any, Any] = None, None
        self._file_size, self._bytes_seen = file_size, 0

    def read(self, chunk: Chunk, types: dict[int, Any], mark: str) -> Any:
        """A record batch, or None where a row has the wrong width or a cell is not of its type."""
        if not chunk.data:
            return pa.record_batch([pa.nulls(0, kind) for kind in types.values()], list(map(str, types)))
        if not 0 < len(types) <= FEW_COLUMNS * self._width or len(chunk.data) < FEWEST_BYTES or chunk.loose_quotes:
            return self._split_and_convert(chunk.data, None, types, mark)
        records, positions = Records(chunk, self._between), sorted(types)
        if (records.widths != self._width).any():
            return None
        starts, ends = records.spans(positions)
        self._bytes_seen += len(chunk.data)
        is_large = (self._file_size or self._bytes_seen) > BYTES_BEFORE_CASTS
        if is_large and mark == "." and not self._expects_missing:
            columns = [_cast(records, starts[:, slot], ends[:, slot], types[at]) for slot, at in enumerate(positions)]
            if all(column is not None for column in columns):
                return pa.record_batch([columns[positions.index(at)] for at in types], list(map(str, types)))
        return self._split_and_convert(_gathered(records.view, starts, ends), positions, types, mark)

    def _split_and_convert(self, data: Any, positions: list[int] | None, types: dict[int, Any], mark: str) -> Any:
        """`positions` are those of the columns in the data, if it does not hold them all."""
        if pa.int64() in types.values() and _has_hex(data):
            types = {at: pa.binary() if kind == pa.int64() else kind for at, kind in types.items()}
        missing = self._missing if self._expects_missing else []  # looking for them costs a tenth of the time
        # Arrow takes a millisecond to learn 500 columns, so one chunk's options serve the next.
        asked = (positions, [*types.items()], mark, missing)  # the order of the columns counts
        last_asked, options = self._last_options
        if asked != last_asked:
            names = list(map(str, positions or range(self._width)))
            named = {str(position): kind for position, kind in types.items()}
            options = (
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_WHOLE_CHUNK),
                pyarrow.csv.ParseOptions(delimiter=self._between, ignore_empty_lines=positions is None),
                pyarrow.csv.ConvertOptions(
                    column_types=named, include_columns=list(named), null_values=missing, decimal_point=mark
                ),
            )
            self._last_options = asked, options
        try:
            table = pyarrow.csv.read_csv(pa.py_buffer(data), *options)
        except pa.ArrowInvalid:
            self._expects_missing = True
            return None if missing else self._split_and_convert(data, positions, types, mark)
        return next(iter(table.combine_chunks().to_batches()), None)


def _has_hex(data: bytes | bytearray) -> bool:
    """Arrow would read 0x10 as an integer."""
    return any(letter in data and re.search(letter + b"(?<=0.)", data) for letter in (b"x", b"X"))


def _gathered(view: Array, starts: Array, ends: Array) -> bytes:
    """Some cells of each row, as delimited text of their own."""
    lengths = (ends - starts + 1).ravel()  # each with what ends it
    bounds = np.cumsum(lengths, dtype=np.int32)
    shifts = (ends.ravel() + 1 - bounds).astype(np.int32)
    text = view.take(np.repeat(shifts, lengths) + np.arange(bounds[-1], dtype=np.int32))
    text[bounds.reshape(starts.shape)[:, -1] - 1] = NEWLINE
    return bytes(text.data)


def _cast(records: Records, starts: Array, ends: Array, kind: Any) -> Any:
    """A column of plain numbers, read where they lie. None for any other."""
    view = records.view
    if kind not in _DTYPES or (kind == pa.int64() and (view.take(starts + 1, mode="clip") | 0x20 == ord("x")).any()):
        return None
    # Every second cell of this array is what lies between two of the column's, and is marked as null.
    bounds = np.empty(2 * len(starts), np.int32)
    bounds[0::2], bounds[1::2] = starts, ends - (view[ends - 1] == RETURN)
    is_cell = np.zeros(len(bounds) - 1, bool)
    is_cell[0::2] = True
    try:
        values = values_of(binary_array(view, bounds, is_cell).cast(kind), _DTYPES[kind])[0::2].copy()
    except pa.ArrowInvalid:
        return None
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
