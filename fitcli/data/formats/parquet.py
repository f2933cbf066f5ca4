"""Parquet: one file, or a folder of parts whose sub-folders, such as year=2024, are columns too."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fitcli.data.cells.shapes import binary_list, index_array
from fitcli.data.columns import Column, named_columns, with_cells
from fitcli.data.formats.parquet_times import decoders
from fitcli.data.formats.typed import (
    SAMPLE_ROWS,
    Batch,
    TypedReader,
    described,
    flat_batch,
    flat_schema,
    needs_cells,
    row_labels,
)
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, encode
from fitcli.errors import DataError, counted, quote

_MOST_PARTS_LOOKED_AT = 100
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def _damage_named(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{name} can't be read as Parquet; it may be cut off: {error}") from error


class _File:
    def __init__(self, source: Any, name: str) -> None:
        self.name = name
        with _damage_named(name):
            # Spark's INT96 time stamps would wrap around as nanoseconds.
            self._file = pyarrow.parquet.ParquetFile(
                source, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            self.rows: int = self._file.metadata.num_rows
            self.schema = flat_schema(self._file.schema_arrow)
            self._headings: list[str] = self.schema.names
            self._decoders = decoders(self._file.schema, self.schema)
        self.columns = named_columns([heading.strip() for heading in self._headings])

    def batches(self, positions: list[int], rows: int) -> Iterator[tuple[int, dict[int, Any]]]:
        """The number of rows in each, and the arrays by position."""
        headings = list(dict.fromkeys(self._headings[at] for at in positions))
        # Arrow gives every column of a name, so a repeated one is told by how many came before it.
        repeats = {at: self.schema.get_all_field_indices(self._headings[at]) for at in positions}
        with _damage_named(self.name):
            for batch in map(flat_batch, self._file.iter_batches(rows, columns=headings, use_threads=True)):
                found = batch.schema.get_all_field_indices
                arrays = {
                    at: batch.column(found(self._headings[at])[sorted(repeats[at]).index(at)]) for at in positions
                }
                for at in arrays.keys() & self._decoders.keys():
                    arrays[at] = self._decoders[at](arrays[at])
                yield batch.num_rows, arrays

    def described(self, options: ReadOptions) -> list[Column]:
        labels, types = row_labels(self.schema), self.schema.types
        columns = []
        for at, column in enumerate(self.columns):
            sample = pa.nulls(0, types[at])
            if at in self._decoders or needs_cells(column, types[at], options):
                sample = self._first_values(at) or sample
            with _damage_named(self.name):
                columns.append(described(column, sample, options)._replace(is_row_label=self._headings[at] in labels))
        return columns

    def _first_values(self, at: int) -> Any:
        for (_, arrays), _ in zip(self.batches([at], SAMPLE_ROWS), range(SAMPLE_ROWS), strict=False):
            if arrays[at].null_count < len(arrays[at]):
                return arrays[at]
        return None


class ParquetReader(TypedReader):
    def __init__(self, stream: Stream, options: ReadOptions) -> None:
        super().__init__(stream, options)
        self._file = _File(stream.seekable_copy(), stream.name)
        self.has_rows = self._file.rows > 0
        self.columns = self._file.described(options)

    def pieces(self, positions: list[int]) -> Iterator[Batch]:
        start = 1
        for rows, arrays in self._file.batches(positions, self.batch_rows(positions)):
            self.stream.fetched = (self.stream.size or 0) * start // self._file.rows
            yield Batch(range(start, start + rows), arrays)
            start += rows


class _Part(NamedTuple):
    path: str
    partitions: dict[str, str]


def _parts(folder: str) -> Iterator[_Part]:
    """Names that start with a dot or an underscore are a writer's own notes, as _SUCCESS is."""

    def refuse(error: OSError) -> None:
        raise DataError(f"can't read {error.filename}: {error.strerror}") from error

    for place, folders, files in os.walk(folder, onerror=refuse):
        if "_delta_log" in folders:
            raise DataError(f"{folder} is a Delta table, whose parts may hold deleted rows", "export it as Parquet")
        folders[:] = sorted(name for name in folders if "=" in name or not name.startswith((".", "_")))
        steps = (step.partition("=") for step in os.path.relpath(place, folder).split(os.sep) if "=" in step)
        partitions = {unquote(key): "" if value == _NO_PARTITION else unquote(value) for key, _, value in steps}
        for name in sorted(files):
            if not name.startswith((".", "_")):
                yield _Part(os.path.join(place, name), partitions)


class FolderReader(TypedReader):
    """Rows are numbered through all the parts, in the order of their paths."""

    def __init__(self, folder: str, options: ReadOptions) -> None:
        super().__init__(Stream(io.BytesIO(), folder), options)
        parts = list(_parts(folder))
        self._parts = [part for part in parts if self._is_parquet(part.path)]
        others = [part.path for part in parts if part not in self._parts] if len(self._parts) < len(parts) else []
        if not self._parts:
            raise DataError(f"can't read {folder}: it is a directory with no Parquet parts", "name the files in it")
        if damaged := [path for path in others if path.endswith((".parquet", ".parq", ".pq"))]:
            raise DataError(f"{damaged[0]} can't be read as Parquet")
        self.remarks.append(f"read {counted(len(self._parts), 'Parquet part')}")
        if others:
            self.remarks.append(f"left out {counted(len(others), 'other file')}, such as {others[0]}")
        self.stream.size = len(self._parts)
        files = (_File(part.path, part.path) for part in self._parts)
        filled = (file for file in files if file.rows)
        first = next(filled, None)
        self.has_rows = first is not None
        self.columns = first.described(options) if first else []
        # A column may be all null in the first parts.
        for _ in range(_MOST_PARTS_LOOKED_AT):
            if all(column.kind != "empty" for column in self.columns) or (file := next(filled, None)) is None:
                break
            later = {column.name: column for column in file.described(options)}
            self.columns = [later.get(each.name, each) if each.kind == "empty" else each for each in self.columns]
        stored = {column.name for column in self.columns}
        keys = dict.fromkeys(key for part in self._parts for key in part.partitions if key not in stored)
        # First, so that the last column is still the default target.
        self.columns[:0] = [
            with_cells(column, [part.partitions.get(column.heading, "") for part in self._parts], options)
            for column in named_columns(list(keys))
        ]

    @staticmethod
    def _is_parquet(path: str) -> bool:
        with _damage_named(path), open(path, "rb") as file:
            return file.read(4) == b"PAR1"

    def pieces(self, positions: list[int]) -> Iterator[Batch]:
        start = 1
        for part in self._parts:
            self.stream.fetched += 1
            file = _File(part.path, part.path)
            own = {column.name: at for at, column in enumerate(file.columns)}
            names = {at: self.columns[at].name for at in positions}
            for name in names.values():
                if file.rows and name not in own and name not in part.partitions:
                    raise DataError(f"{part.path} has no column {quote(name)}, which other parts have")
            stored = [own[name] for name in names.values() if name in own]
            for rows, arrays in file.batches(stored or [0], self.batch_rows(positions)):
                first_row = index_array(np.zeros(rows))
                yield Batch(
                    range(start, start + rows),
                    {
                        at: arrays[own[name]]
                        if name in own
                        else binary_list([encode(part.partitions[name])]).take(first_row)
                        for at, name in names.items()
                    },
                )
                start += rows
