"""Tables that the caller holds: a mapping of columns, a data frame, or any stream of Arrow batches."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from fitcli.data.cells.objects import from_numpy, from_objects
from fitcli.data.cells.typed import parts_of
from fitcli.data.columns import Column, named_columns
from fitcli.data.formats.opening import LAYOUT_OPTIONS, refuse
from fitcli.data.formats.typed import SAMPLE_ROWS, Batch, TypedReader, described, flat_batch, flat_schema, row_labels
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream
from fitcli.errors import DataError, UsageError, counted, quote

_NAME = "data"
_SAMPLES_TRIED = 1000  # in search of the first values of a column that starts empty


def open_in_memory(source: Any, options: ReadOptions) -> TypedReader:
    refuse(options, (*LAYOUT_OPTIONS, "encoding"), _NAME, "in memory")
    if isinstance(source, Mapping):
        return ColumnsReader(_NAME, list(source.items()), options)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _pandas_reader(source, options)
    if isinstance(source, np.ndarray) and source.dtype.names:
        return ColumnsReader(_NAME, [(name, source[name]) for name in source.dtype.names], options)
    if hasattr(source, "__arrow_c_stream__"):
        return ArrowStreamReader(source, options)
    hint = 'name the columns, as in {"x": x, "y": y}'
    raise UsageError(
        f"data must be a path, a list of paths, a mapping of columns or a data frame, not {type(source).__name__}",
        "collect() it first" if hasattr(source, "collect") else hint,
    )


def typed_in(name: str, cells: dict[str, str], options: ReadOptions) -> TypedReader:
    """One row of text from the command line."""
    reader = ColumnsReader(name, [(heading, [cell]) for heading, cell in cells.items()], options)
    reader.row_word, reader.text_is_quoted = "", False
    return reader


def _pandas_reader(frame: Any, options: ReadOptions) -> TypedReader:
    """Column by column, since pandas' own stream converts the whole frame at once, unused columns too."""
    columns, index = list(frame.items()), frame.index
    labels = []
    if type(index).__name__ != "RangeIndex" or index.name is not None:
        for level, name in enumerate(index.names):
            heading = "index" if name is None else name
            if heading not in frame.columns:
                labels.append((heading, index.get_level_values(level)))
    reader = ColumnsReader(_NAME, [*columns, *labels], options)
    reader.columns[len(columns) :] = [column._replace(is_row_label=True) for column in reader.columns[len(columns) :]]
    return reader


def _described(column: Column, sample: Any, options: ReadOptions) -> Column:
    """In Python, True and False are the numbers 1 and 0."""
    parts = parts_of(sample)
    if any(pa.types.is_boolean(part.type) for part in parts) and all(pa.types.is_primitive(p.type) for p in parts):
        return column._replace(kind="number", cells=("false", "true"), stored_unit="")
    return described(column, sample, options)


def _sliceable(name: str, values: Any) -> Any:
    """A column as something that can give a run of its rows without a copy of the rest."""
    where = f"column {quote(name)} of {_NAME}"
    is_pandas = hasattr(values, "array") and hasattr(values, "dtype")
    if is_pandas:
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
        if str(values.dtype).startswith("period"):
            values = values.to_timestamp().to_numpy()
    elif hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return pa.chunked_array(values if hasattr(values, "__arrow_c_stream__") else [values])
    elif hasattr(values, "__array__"):
        values = np.asanyarray(values)
    elif isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise UsageError(f"{where} must be a list or an array, not {type(values).__name__}")
    elif len(values) and isinstance(values[0], list | tuple | np.ndarray):
        raise UsageError(f"{where} must have one dimension, but its first item is a sequence")
    elif not isinstance(values, list | tuple | range):
        values = list(values)
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise UsageError(f"{where} must have one dimension, not the shape {values.shape}", "give each its own name")
        if values.dtype.kind in "cV":
            raise UsageError(f"{where} holds {values.dtype}, which is not real numbers, dates or text")
    return values


def _as_arrow(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return from_numpy(values)
    if isinstance(values, list | tuple | range):
        return from_objects(values)
    try:
        array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError):  # one of pandas' own types that Arrow has none for
        return from_objects(list(values))
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _first_described(column: Column, values: Any, options: ReadOptions) -> Column:
    for start in range(0, len(values), SAMPLE_ROWS)[:_SAMPLES_TRIED]:
        some = values[start : start + SAMPLE_ROWS]
        are_objects = isinstance(some, list | tuple) or (isinstance(some, np.ndarray) and some.dtype == object)
        if are_objects and all(cell is None or (isinstance(cell, float) and math.isnan(cell)) for cell in some):
            continue
        if (found := _described(column, _as_arrow(some), options)).kind != "empty":
            return found
    return column


class ColumnsReader(TypedReader):
    """A piece is a range of rows, so nothing is converted until a thread needs it."""

    def __init__(self, name: str, columns: list[tuple[Any, Any]], options: ReadOptions) -> None:
        super().__init__(Stream(io.BytesIO(), name), options)
        if not columns:
            raise DataError(f"{name} has no columns")
        named = named_columns([str(heading).strip() for heading, _ in columns])
        self._values = [_sliceable(column.name, values) for column, (_, values) in zip(named, columns, strict=True)]
        self._rows = self.stream.size = len(self._values[0])
        for column, values in zip(named, self._values, strict=True):
            if len(values) != self._rows:
                raise DataError(
                    f"the columns of {name} differ in length: {quote(named[0].name)} has "
                    f"{counted(self._rows, 'row')}, and {quote(column.name)} has {len(values):,}"
                )
        self.has_rows = self._rows > 0
        self.columns = [_first_described(*pair, options) for pair in zip(named, self._values, strict=True)]

    def pieces(self, positions: list[int]) -> Iterator[range]:
        size = self.batch_rows(positions)
        for start in range(0, self._rows, size):
            self.stream.fetched = start
            yield range(start, min(start + size, self._rows))

    def size_of(self, piece: range) -> int:
        return len(piece)

    def batch_of(self, piece: range, positions: list[int]) -> Batch:
        arrays = {at: _as_arrow(self._values[at][piece.start : piece.stop]) for at in positions}
        return Batch(range(piece.start + 1, piece.stop + 1), arrays)


class ArrowStreamReader(TypedReader):
    def __init__(self, source: Any, options: ReadOptions) -> None:
        super().__init__(Stream(io.BytesIO(), _NAME), options)
        self.stream.size = 0  # unknown, but unlike a pipe it is read in the caller's thread, as a database may need
        try:
            stream = pa.RecordBatchReader.from_stream(source)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise UsageError(f"{_NAME} is not a table of named columns: {error}") from error
        schema = flat_schema(stream.schema)
        if not len(schema):
            raise DataError(f"{_NAME} has no columns")
        batches = self._filled(stream)
        first = next(batches, None)
        self._batches = chain([] if first is None else [first], batches)
        self.has_rows = first is not None
        labels = row_labels(schema)
        for at, column in enumerate(named_columns([name.strip() for name in schema.names])):
            if first is not None:
                column = _first_described(column, first.column(at), options)
            self.columns.append(column._replace(is_row_label=schema.names[at] in labels))

    def _filled(self, stream: Any) -> Iterator[Any]:
        try:
            yield from (flat_batch(batch) for batch in stream if batch.num_rows)
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{_NAME} could not be read to its end: {error}") from error

    def pieces(self, positions: list[int]) -> Iterator[Batch]:
        size, line = self.batch_rows(positions), 1
        for batch in self._batches:
            for start in range(0, batch.num_rows, size):
                some = batch.slice(start, size)
                yield Batch(range(line, line + some.num_rows), {at: some.column(at) for at in positions})
                line += some.num_rows
