"""Tables that the caller holds: a mapping of columns, a data frame, or any stream of Arrow batches."""

import io
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fitcli.data.cells.typed import from_numpy, from_objects, parts_of
from fitcli.data.columns import Column, named_columns
from fitcli.data.formats.opening import LAYOUT_OPTIONS, refuse
from fitcli.data.formats.reader import (
    LOOK_AHEAD_BYTES,
    SAMPLE_ROWS,
    Reader,
    TypedRows,
    as_declared,
    columns_in,
    described,
    flat_batch,
    flat_schema,
    needs_cells,
)
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream
from fitcli.errors import DataError, UsageError, counted, quote
from fitcli.threads import close_at_end

_NAME = "data"
_WIDE_INTEGERS = ("Int128", "UInt128")


def open_in_memory(source: Any, options: ReadOptions) -> Reader:
    """Libraries are known by their attributes, since importing one to check would be slow."""
    refuse(options, (*LAYOUT_OPTIONS, "encoding"), _NAME, "in memory")
    if isinstance(source, Mapping):
        return _mapping_reader(source, options)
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


def typed_in(name: str, cells: dict[str, str], options: ReadOptions) -> Reader:
    """One row of text from the command line."""
    reader = ColumnsReader(name, [(heading, [cell]) for heading, cell in cells.items()], options)
    reader.row_word, reader.text_is_quoted = "", False
    return reader


def _mapping_reader(source: Mapping[Any, Any], options: ReadOptions) -> Reader:
    """Rows are matched by position, unless pandas Series differ in their indexes. Then it is by label, as in pandas."""
    indexes = [values.index for values in source.values() if hasattr(values, "iloc") and values.ndim == 1]
    if all(index.equals(indexes[0]) for index in indexes):
        return ColumnsReader(_NAME, list(source.items()), options)
    if len(indexes) < len(source) or not all(index.is_unique for index in indexes):
        cause = "other columns have no index" if len(indexes) < len(source) else "some labels repeat"
        raise DataError(
            f"the rows of {_NAME} can't be matched: its Series have different indexes, and {cause}",
            "put the columns in one data frame, or match them by position with .to_numpy()",
        )
    labels = indexes[0].append(indexes[1:]).unique()
    # pandas' nullable integers keep long ids whole where a Series lacks a label.
    nullable = {name: each.convert_dtypes() if each.dtype.kind in "iu" else each for name, each in source.items()}
    reader = ColumnsReader(_NAME, [(name, each.reindex(labels)) for name, each in nullable.items()], options)
    reader.remarks.append("matched the rows of its Series by their indexes, which differ")
    return reader


def _pandas_reader(frame: Any, options: ReadOptions) -> Reader:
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


def _with_arrow_types(source: Any) -> Any:
    """Arrow refuses a polars frame or series that has 128-bit integers. As text they keep every digit."""
    if not type(source).__module__.startswith("polars."):
        return source
    if hasattr(source, "dtype"):
        return source.cast(str) if str(source.dtype) in _WIDE_INTEGERS else source
    return source.cast({name: str for name, dtype in source.schema.items() if str(dtype) in _WIDE_INTEGERS})


def _sliceable(name: str, values: Any) -> Any:
    """A column as something that can give a run of its rows without a copy of the rest."""
    where = f"column {quote(name)} of {_NAME}"
    is_pandas = hasattr(values, "array") and hasattr(values, "dtype")
    if is_pandas:
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
        if str(values.dtype).startswith("period"):
            values = values.to_timestamp().to_numpy()
    elif hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return pa.chunked_array(_with_arrow_types(values) if hasattr(values, "__arrow_c_stream__") else [values])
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
    """Some rows of a column as one Arrow array."""
    if isinstance(values, np.ndarray):
        return from_numpy(values)
    if isinstance(values, list | tuple | range):
        return from_objects(values)
    try:
        array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError):  # one of pandas' own types that Arrow has none for
        return from_objects(list(values))
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _samples(values: Any) -> Iterator[Any]:
    """A column as short Arrow arrays. Python's objects are slow to convert, so runs of None and NaN are left out."""
    for start in range(0, len(values), SAMPLE_ROWS):
        some = values[start : start + SAMPLE_ROWS]
        are_objects = isinstance(some, list | tuple) or (isinstance(some, np.ndarray) and some.dtype == object)
        if not are_objects or not all(cell is None or (isinstance(cell, float) and math.isnan(cell)) for cell in some):
            yield _as_arrow(some)


def _described(column: Column, values: Any, options: ReadOptions) -> Column:
    """A column with its kind, from its first values. In Python, True and False are the numbers 1 and 0."""
    for sample in _samples(values):
        types = [part.type for part in parts_of(sample)]
        if any(map(pa.types.is_boolean, types)) and all(map(pa.types.is_primitive, types)):
            return column._replace(kind="number", cells=("false", "true"), stored_unit="")
        if sample.null_count == len(sample) and needs_cells(column, sample.type, options):
            continue
        if (found := described(column, sample, options)).kind != "empty":
            return found
    return column


class ColumnsReader(Reader):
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
        self.columns = [_described(*pair, options) for pair in zip(named, self._values, strict=True)]

    def pieces(self, positions: list[int]) -> Iterator[range]:
        size = self.batch_rows(positions)
        for start in range(0, self._rows, size):
            self.stream.fetched = start
            yield range(start, min(start + size, self._rows))

    def rows_of(self, piece: range, positions: list[int]) -> TypedRows:
        arrays = {at: _as_arrow(self._values[at][piece.start : piece.stop]) for at in positions}
        return TypedRows(range(piece.start + 1, piece.stop + 1), arrays)


class ArrowStreamReader(Reader):
    def __init__(self, source: Any, options: ReadOptions) -> None:
        try:
            stream = pa.RecordBatchReader.from_stream(_with_arrow_types(source))
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise UsageError(f"{_NAME} is not a table of named columns: {error}") from error
        super().__init__(Stream(stream, _NAME), options)
        close_at_end(self.stream)  # a database's connection is blocked for as long as its result is open
        self.stream.size = 0  # unknown, but unlike a pipe it is read in the caller's thread, as a database may need
        schema = flat_schema(stream.schema)
        if not len(schema):
            raise DataError(f"{_NAME} has no columns")
        self.columns = columns_in(schema)
        self._batches = self._filled(stream)
        self._ahead: deque[Any] = deque()
        self._describe_columns()
        self.has_rows = bool(self._ahead)
        self.columns = [as_declared(*pair, options) for pair in zip(self.columns, schema.types, strict=True)]

    def _filled(self, stream: Any) -> Iterator[Any]:
        """The batches that have rows."""
        try:
            yield from (flat_batch(batch) for batch in stream if batch.num_rows)
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{_NAME} could not be read to its end: {error}") from error

    def _describe_columns(self) -> None:
        """From the first batch, and from a few more while some column has had only nulls."""
        seen = 0
        for batch in self._batches:
            seen += batch.nbytes if self._ahead else 0
            self._ahead.append(batch)
            self.columns = [
                _described(column, values, self.options) if column.kind == "empty" else column
                for column, values in zip(self.columns, batch.columns, strict=True)
            ]
            if seen > LOOK_AHEAD_BYTES or all(column.kind != "empty" for column in self.columns):
                break

    def pieces(self, positions: list[int]) -> Iterator[TypedRows]:
        size, line = self.batch_rows(positions), 1
        while (batch := self._ahead.popleft() if self._ahead else next(self._batches, None)) is not None:
            for start in range(0, batch.num_rows, size):
                some = batch.slice(start, size)
                yield TypedRows(range(line, line + some.num_rows), {at: some.column(at) for at in positions})
                line += some.num_rows
