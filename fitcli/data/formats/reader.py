"""What every format provides: columns, pieces to work on in parallel, and a way to parse a piece."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells.hints import digit_formats, names_a_date
from fitcli.data.cells.numbers import first_mark
from fitcli.data.cells.shapes import are_valid, arrow_array, binary_list, values_of
from fitcli.data.cells.typed import as_text, parts_of, stored_kind
from fitcli.data.columns import Column, Kind, as_category, kinds_of, majority, named_columns, with_cells
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, decode
from fitcli.errors import DataError

LOOK_AHEAD_BYTES = 16 << 20  # how far to search for a cell that settles what the first rows leave open
SAMPLE_ROWS = 1000  # from which a typed column is described
_BATCH_CELLS = 1 << 18


class EmptySource(DataError):
    """A file that holds no table at all, which is no fault in one of several."""


class Parsed(NamedTuple):
    """Some rows of some columns."""

    batch: Any  # an Arrow record batch of the columns asked for, in that order, and named by their positions
    lines: range | Array  # of each row
    quoted: Callable[[int, bytes], Array | bool]  # which cells at a position are some text in quotes
    ragged: int = 0  # rows dropped for having too many or too few cells
    blank: Callable[[Array], Array] | None = None  # which of some rows hold nothing but separators
    verbatim: Callable[[], Any] | None = None  # each row as a line of CSV, where the file has it so already

    def column(self, position: int) -> Any:
        return self.batch.column(str(position))


class TypedRows(NamedTuple):
    """The piece of a source that stores its cells by type."""

    lines: range | Array
    arrays: dict[int, Any]  # by the column's position
    damaged: int = 0  # rows that were left out


class Reader:
    """A subclass describes the columns, and gives the pieces. Stored numbers and times never pass through text."""

    row_word = "row"  # what an error calls a position
    delimiter = ""
    text_is_quoted = True  # where a source has a null of its own, the text NA was meant as text

    def __init__(self, stream: Stream, options: ReadOptions) -> None:
        self.stream, self.options = stream, options
        self.columns: list[Column] = []
        self.remarks: list[str] = []
        self.has_rows = False

    def pieces(self, positions: list[int]) -> Iterator[Any]:
        """The whole table in order, with at least the columns at these positions. Called once."""
        raise NotImplementedError

    def parse(self, piece: Any, types: dict[int, Any], mark: str = ".", every_row: bool = False) -> Parsed:
        """The columns at some positions, in any thread. Only delimited text takes on the Arrow types asked for."""
        lines, arrays, damaged = self.rows_of(piece, list(types))
        columns = [_with_infinities_as_text(arrays[at]) for at in types]
        batch = pa.RecordBatch.from_arrays(columns, list(map(str, types)))
        return Parsed(batch, lines, quoted=lambda at, text: self.text_is_quoted, ragged=damaged)

    def rows_of(self, piece: Any, positions: list[int]) -> TypedRows:
        """For a subclass whose pieces still need work, which is then done in the threads."""
        return TypedRows(*piece)

    def batch_rows(self, positions: list[int]) -> int:
        return self.options.block_bytes or max(_BATCH_CELLS // max(len(positions), 1), 1024)

    def size_of(self, piece: Any) -> int:
        """The bytes that it takes to keep a piece waiting."""
        return sum(array.nbytes for array in piece.arrays.values()) if isinstance(piece, TypedRows) else len(piece)

    def look_further(self, name: str) -> None:
        """Appends to `columns` any of this name that starts late in the source."""

    def all_remarks(self) -> list[str]:
        """They are complete once every piece is parsed."""
        return self.remarks

    @cached_property
    def marks_shown(self) -> set[str | None]:
        """The decimal marks that any column's first cells show. Those of later cells are added as they are read."""
        return {first_mark(column.cells) for column in self.columns if column.kind == "number"}


def _with_infinities_as_text(array: Any) -> Any:
    """Databases store the dates infinity and -infinity as the largest integers. As text, they are bad cells."""
    if not (pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)):
        return array
    ticks, valid = values_of(array, f"i{array.type.byte_width}"), are_valid(array)
    is_infinite = valid & (np.abs(ticks) == np.iinfo(ticks.dtype).max)
    if not is_infinite.any():
        return array
    finite = arrow_array(ticks, array.type, valid & ~is_infinite)
    signs = arrow_array((ticks > 0).astype(np.int8), pa.int8(), is_infinite)
    words = binary_list([b"-infinity", b"infinity"]).take(signs)
    return pa.UnionArray.from_sparse(arrow_array(is_infinite.astype(np.int8), pa.int8()), [finite, words])


def needs_cells(column: Column, arrow_type: Any, options: ReadOptions) -> bool:
    """Whether the type alone fails to say what a column holds."""
    if pa.types.is_dictionary(arrow_type):
        return True
    kind = stored_kind(arrow_type)
    if kind == "number":
        return bool(options.date_format) or names_a_date(column.name)
    return pa.types.is_time(arrow_type) or (kind is None and not pa.types.is_nested(arrow_type))


def described(column: Column, sample: Any, options: ReadOptions) -> Column:
    """A column with its kind, from its first rows. There need be none unless it `needs_cells`."""
    if pa.types.is_dictionary(sample.type):
        # A polars Categorical has no order, and lists its labels as they came. Only it has such indices.
        has_order = sample.type.ordered or sample.type.index_type != pa.uint32()
        column = column._replace(cells=[cell for cell in _cells(sample) if cell])
        return as_category(column, _cells(sample.dictionary) if has_order else ())
    parts = parts_of(sample)
    if len(parts) == 1 and pa.types.is_nested(sample.type):
        return column._replace(kind="text")
    stored = [part for part in parts if stored_kind(part.type)]
    written = [part for part in parts if not stored_kind(part.type)]
    cells = _cells(*written) if written else []
    column = with_cells(column, cells, options)
    kinds: list[Kind] = [column.kind if kind != "empty" else kind for kind in kinds_of(cells, options)]
    for part in stored:
        kinds += [stored_kind(part.type) or "text"] * max(len(part) - part.null_count, len(parts) == 1)
    kind = majority(kinds)
    main = next((part for part in stored if stored_kind(part.type) == kind and part.null_count < len(part)), None)
    if main is None and written:
        return column._replace(kind=kind)
    if main is not None and needs_cells(column, main.type, options):
        shown = [cell for cell in _cells(main) if cell]
        if kind == "duration":
            return column._replace(kind=kind, cells=shown)
        if digit_formats(column.name, shown, options):
            return with_cells(column, shown, options)
    if main is not None and kind == "number" and column.cells:  # a stored 812 casts doubt on the text 1.234
        column = column._replace(cells=[*column.cells, *filter(str.isdecimal, _cells(main))])
    return column._replace(kind=kind, stored_unit="" if kind == "number" else None)


def as_declared(column: Column, arrow_type: Any, options: ReadOptions) -> Column:
    """A column that has shown no values yet is what its type says, which for strings is text."""
    if column.kind != "empty":
        return column
    if arrow_type in (pa.string(), pa.large_string(), pa.string_view()):
        return column._replace(kind="text")
    return described(column, pa.nulls(0, arrow_type), options)


def _cells(*parts: Any) -> list[str]:
    return [decode(cell).strip() for cell in as_text(*parts).to_pylist()]


def _flattened(table: Any) -> Any:
    """An Arrow table in which each field of a struct is a column, named by its path as in req.bytes."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def flat_schema(schema: Any) -> Any:
    """The schema of the flattened table."""
    return _flattened(pa.Table.from_batches([], schema)).schema


def flat_batch(batch: Any) -> Any:
    """A record batch that has rows, flattened."""
    return _flattened(pa.Table.from_batches([batch])).to_batches()[0]


def columns_in(schema: Any) -> list[Column]:
    """Those of a flat schema, as yet of no kind. Any that pandas made of an index are row labels."""
    try:
        labels = json.loads((schema.metadata or {}).get(b"pandas", "{}"))["index_columns"]
    except (ValueError, KeyError, TypeError):
        labels = []
    named = zip(schema.names, named_columns([name.strip() for name in schema.names]), strict=True)
    return [column._replace(is_row_label=name in labels) for name, column in named]
