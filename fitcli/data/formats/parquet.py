"""Parquet, whose columns come typed. Those that hold text are read as a CSV's would be."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from fitcli.data.cells.shapes import binary_list
from fitcli.data.columns import Column, Kind, named_columns, with_cells
from fitcli.data.formats.reader import Parsed
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, decode
from fitcli.errors import DataError

_BATCH_CELLS = 1 << 18
_SAMPLE_ROWS = 1000


class ParquetReader:
    row_word = "row"
    delimiter = ""

    def __init__(self, stream: Stream, options: ReadOptions) -> None:
        self.stream, self._options = stream, options
        self.remarks: list[str] = []
        with self._damage_named():
            self._file = pyarrow.parquet.ParquetFile(stream.seekable_copy(), buffer_size=1 << 16, pre_buffer=False)
            self.has_rows = bool(self._file.metadata.num_rows)
            self._schema = self._file.schema_arrow
            pandas_index = json.loads((self._schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
            self.columns = [
                self._described(column, field)._replace(is_row_label=field.name in pandas_index)
                for column, field in zip(
                    named_columns([name.strip() for name in self._schema.names]), self._schema, strict=True
                )
            ]

    @contextmanager
    def _damage_named(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{self.stream.name} can't be read as Parquet; it may be cut off: {error}") from error

    def _described(self, column: Column, field: Any) -> Column:
        if kind := _typed_kind(field.type):
            return column._replace(kind=kind)
        if pa.types.is_nested(field.type):
            return column._replace(kind="text")
        first = next(self._file.iter_batches(_SAMPLE_ROWS, columns=[field.name]), None)
        cells = _as_text(first.column(0)).to_pylist() if first else []
        return with_cells(column, [decode(cell).strip() for cell in cells], self._options)

    def pieces(self, positions: list[int]) -> Iterator[tuple[int, Any]]:
        names = [self._schema.names[position] for position in positions]
        rows = self._options.block_bytes or max(_BATCH_CELLS // len(names), 1024)
        start = 1
        with self._damage_named():
            for batch in self._file.iter_batches(rows, columns=names, use_threads=True):
                self.stream.fetched = (self.stream.size or 0) * start // self._file.metadata.num_rows
                yield start, batch
                start += batch.num_rows

    def size_of(self, piece: tuple[int, Any]) -> int:
        return int(piece[1].nbytes)

    def parse(self, piece: tuple[int, Any], types: dict[int, Any], mark: str = ".", every_row: bool = False) -> Parsed:
        start, batch = piece
        arrays = []
        with self._damage_named():
            for position, wanted in types.items():
                array, column = batch.column(self._schema.names[position]), self.columns[position]
                if column.kind != _typed_kind(array.type) or not pa.types.is_primitive(wanted):
                    arrays.append(_as_text(array))
                elif column.kind == "date":
                    arrays.append(array.cast(pa.timestamp("us", getattr(array.type, "tz", None)), safe=False))
                elif pa.types.is_decimal(array.type):
                    arrays.append(array.cast(pa.string()).cast(pa.float64()))  # the direct cast misrounds
                else:
                    arrays.append(array if array.type == pa.float64() else array.cast(pa.float64(), safe=False))
        return Parsed(pa.record_batch(arrays, list(map(str, types))), range(start, start + batch.num_rows))


def _typed_kind(arrow_type: Any) -> Kind | None:
    if pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type):
        return "number"
    return "date" if pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type) else None


def _as_text(array: Any) -> Any:
    if pa.types.is_nested(array.type):
        return binary_list([b"" if cell is None else str(cell).encode() for cell in array.to_pylist()])
    text = array if pa.types.is_binary(array.type) else array.cast(pa.string()).cast(pa.binary())
    return text.fill_null(binary_list([b""])[0])
