"""Some columns of a chunk of delimited text, read by Arrow.

Arrow spends most of its time on splitting. Where few columns are wanted it is given only their cells.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fitcli.arrays import Array
from fitcli.data.cells.shapes import DTYPES, arrow_array, binary_array, missing_values, values_of
from fitcli.data.layout.records import RETURN, Chunk, Records, gathered
from fitcli.data.options import ReadOptions
from fitcli.data.sources import encode

FEW_COLUMNS = 1 / 8  # the share up to which finding the wanted cells costs less than splitting all
FEW_QUOTED_COLUMNS = 1 / 4  # the same where the quotes have been found already, which Arrow would do again
FEWEST_BYTES = 1 << 16  # in a smaller chunk nothing is gained
_WHOLE_CHUNK = 1 << 30  # a block size that no chunk reaches


class TextParser:
    def __init__(self, between: str, width: int, options: ReadOptions) -> None:
        self._between, self._width = between, width
        self._missing = [encode(pad + spelling) for spelling in missing_values(options) for pad in ("", " ")]
        self._expects_missing = bool(options.na)
        self._last_options: tuple[Any, Any] = None, None

    def read(self, chunk: Chunk, types: dict[int, Any], mark: str) -> Any:
        """A record batch, or None where a row has the wrong width or a cell is not of its type."""
        if not chunk.data:
            return pa.record_batch([pa.nulls(0, kind) for kind in types.values()], list(map(str, types)))
        share = FEW_QUOTED_COLUMNS if chunk.punctuation else FEW_COLUMNS
        if 0 < len(types) <= share * self._width and len(chunk.data) >= FEWEST_BYTES and not chunk.loose_quotes:
            return self._read_few(chunk, types, mark)
        return self._split_and_convert(chunk.data, None, types, mark)

    def _read_few(self, chunk: Chunk, types: dict[int, Any], mark: str) -> Any:
        records, positions = Records(chunk, self._between), sorted(types)
        if (records.widths != self._width).any():
            return None
        starts, ends = records.spans(positions)
        if mark == "." and not self._expects_missing:
            columns = _cast_columns(records.view, starts, ends, [types[at] for at in positions])
            if columns is not None:
                return pa.record_batch([columns[positions.index(at)] for at in types], list(map(str, types)))
        return self._split_and_convert(gathered(records.view, starts.T, ends.T), positions, types, mark)

    def _split_and_convert(self, data: Any, positions: list[int] | None, types: dict[int, Any], mark: str) -> Any:
        """`positions` are those of the columns in the data, if it does not hold them all."""
        if pa.int64() in types.values() and _has_hex(data):
            types = {at: pa.binary() if kind == pa.int64() else kind for at, kind in types.items()}
        missing = self._missing if self._expects_missing else []  # looking for them costs 4% of a plain fit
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


def _cast_columns(view: Array, starts: Array, ends: Array, kinds: list[Any]) -> list[Any] | None:
    """Columns of plain numbers, read where they lie. None if there is any other."""
    if not DTYPES.keys() >= set(kinds):
        return None
    ends = ends.copy()
    ends[-1] -= view.take(ends[-1] - 1) == RETURN
    columns = [None] * len(kinds)
    for kind in set(kinds):  # all the cells of a kind in one pass, since most of the time goes on fetching them
        slots = [slot for slot, own in enumerate(kinds) if own == kind]
        values = _cast(view, starts[slots], ends[slots], kind)
        if values is None:
            return None
        for slot, column in zip(slots, values.reshape(-1, len(slots)).T, strict=True):
            columns[slot] = arrow_array(column, kind)
    return columns


def _cast(view: Array, starts: Array, ends: Array, kind: Any) -> Array | None:
    if kind == pa.int64() and (view.take(starts + 1, mode="clip") | 0x20 == ord("x")).any():
        return None
    # Every second cell of this array is what lies between two wanted ones, and is marked as null.
    bounds, step = np.empty(2 * starts.size, np.int32), 2 * len(starts)
    for slot in range(len(starts)):
        bounds[2 * slot :: step], bounds[2 * slot + 1 :: step] = starts[slot], ends[slot]
    is_cell = np.zeros(len(bounds) - 1, bool)
    is_cell[0::2] = True
    cells = pa.record_batch([binary_array(view, bounds, is_cell)], ["cells"])
    try:
        # Array.cast would import all of pyarrow.compute, which takes as long as reading 100 MB.
        cast = pa.RecordBatchReader.from_batches(cells.schema, [cells]).cast(pa.schema({"cells": kind}))
        return values_of(cast.read_next_batch()[0], DTYPES[kind])[0::2]
    except pa.ArrowInvalid:
        return None
