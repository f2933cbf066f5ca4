"""Some columns of a chunk of delimited text, read by Arrow."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.csv

from fitcli.data.cells.shapes import missing_values
from fitcli.data.layout.records import Chunk
from fitcli.data.options import ReadOptions
from fitcli.data.sources import encode

_WHOLE_CHUNK = 1 << 30  # a block size that no chunk reaches
_INTEGER = pa.int64().id


class TextParser:
    def __init__(self, between: str, width: int, options: ReadOptions) -> None:
        self._between, self._width = between, width
        self._splitting = (
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(width))), use_threads=False, block_size=_WHOLE_CHUNK
            ),
            pyarrow.csv.ParseOptions(delimiter=between),
        )
        self._missing = [encode(pad + spelling) for spelling in missing_values(options) for pad in ("", " ")]
        self._expects_missing = bool(options.na)
        self._last_conversion: tuple[Any, Any] = None, None

    @staticmethod
    def safe_types(data: bytes | bytearray, types: dict[int, Any]) -> dict[int, Any]:
        """Arrow would read 0x10 as an integer."""
        if all(kind.id != _INTEGER for kind in types.values()):
            return types
        if not any(letter in data and re.search(letter + b"(?<=0.)", data) for letter in (b"x", b"X")):
            return types
        return {at: pa.binary() if kind.id == _INTEGER else kind for at, kind in types.items()}

    def read(self, chunk: Chunk, types: dict[int, Any], mark: str) -> Any:
        """A record batch, or None where a row has the wrong width or a cell is not of its type."""
        if not chunk.data:
            return pa.record_batch([pa.nulls(0, kind) for kind in types.values()], list(map(str, types)))
        return self._convert(chunk.data, types, mark)

    def _convert(self, data: Any, types: dict[int, Any], mark: str) -> Any:
        missing = self._missing if self._expects_missing else []  # looking for them costs a tenth of the time
        # Arrow takes a millisecond to learn 500 columns, so one chunk's options serve the next.
        asked = ([*types.items()], mark, missing)  # the order of the columns counts
        last_asked, conversion = self._last_conversion
        if asked != last_asked:
            named = {str(position): kind for position, kind in types.items()}
            conversion = pyarrow.csv.ConvertOptions(
                column_types=named, include_columns=list(named), null_values=missing, decimal_point=mark
            )
            self._last_conversion = asked, conversion
        try:
            table = pyarrow.csv.read_csv(pa.py_buffer(data), *self._splitting, conversion)
        except pa.ArrowInvalid:
            self._expects_missing = True
            return None if missing else self._convert(data, types, mark)
        return next(iter(table.combine_chunks().to_batches()), None)
