"""Delimited text: the layout is found once, and then Arrow parses each chunk.

Arrow spends most of its time on splitting, so where few columns are wanted it is given only their cells.
"""

import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fitcli.arrays import Array
from fitcli.data.cells.shapes import DTYPES, arrow_array, binary_array, missing_values, values_of
from fitcli.data.columns import with_cells
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, EmptySource, Parsed, Reader
from fitcli.data.layout.chunks import Cutter, Feed
from fitcli.data.layout.gaps import ChunkLines, numbered_header
from fitcli.data.layout.records import QUOTE, RETURN, Chunk, Records, for_arrow, gathered, has_comments, separator
from fitcli.data.layout.summaries import SummaryFinder
from fitcli.data.layout.table_layout import WRONG_WIDTH, SkippedLines, skipped_remarks
from fitcli.data.layout.tables import choose_table, several_tables, up_to_next_table
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, decode, encode
from fitcli.errors import DataError

_FEW_COLUMNS_CHUNK_BYTES = 4 << 20  # a smaller one is so little work that the threads mostly wait for each other


class DelimitedReader(Reader):
    def __init__(self, stream: Stream, options: ReadOptions, row_word: str = "line") -> None:
        super().__init__(stream, options)
        self.row_word = row_word
        feed = Feed(stream, is_live=options.live and not stream.origin.raw.seekable(), row_word=row_word)
        layout = choose_table(feed, options)
        if layout is None:
            where = " after the lines skipped" if options.skip else ""
            raise EmptySource(f"{stream.name} is empty{where}")
        self._layout = layout
        self.columns, self.delimiter = layout.columns(), layout.dialect.delimiter
        self.has_rows = bool(layout.rows) or not layout.is_whole
        self._between = separator(self.delimiter)
        self._parser = TextParser(self._between, layout.shape.width, options)
        self._summaries = SummaryFinder(layout.shape, stream.name, row_word, feed.is_live)
        self._expects_odd_lines = False  # as the last chunk had, so that Arrow need not be tried first
        self._skipped: dict[int, dict[str, SkippedLines]] = {}  # by the chunk's first line, as one may be parsed twice
        # Arrow pays for each column of each chunk, so a wide table gets larger ones.
        size = options.block_bytes or min(max(len(self.columns) << 13, 2 << 20), 8 << 20)
        self._cutter = Cutter(feed, self.delimiter, layout.footer_length, size)
        chunks = up_to_next_table(layout, self._cutter) if options.table else iter(self._cutter)
        self._chunks = self._summaries.marked(chunks)
        self._ahead: deque[Chunk] = deque()
        if not feed.is_live:
            self._look_for_late_values()

    def all_remarks(self) -> list[str]:
        skipped = skipped_remarks([self._layout.skipped_above(), *self._skipped.values()], self.row_word)
        return [*skipped, *self._layout.remarks(), *self._summaries.remarks(), *dict.fromkeys(self.remarks)]

    def pieces(self, positions: list[int]) -> Iterator[Chunk]:
        if len(positions) <= FEW_QUOTED_COLUMNS * len(self.columns):
            self._cutter.size = self.options.block_bytes or max(self._cutter.size, _FEW_COLUMNS_CHUNK_BYTES)
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._chunks

    def _look_for_late_values(self) -> None:
        """Judge the columns that start empty by their first values, if those come soon enough."""
        seen = 0
        while seen < LOOK_AHEAD_BYTES and not self._layout.is_whole:
            empty = [at for at, column in enumerate(self.columns) if column.kind == "empty" and column.heading]
            if not empty or (chunk := next(self._chunks, None)) is None:
                return
            self._ahead.append(chunk)
            seen += len(chunk.data)
            batch = self.parse(chunk, dict.fromkeys(empty, pa.binary())).batch
            for at, cells in zip(empty, batch.columns, strict=True):
                distinct = [decode(cell).strip() for cell in cells.unique()[:1000].to_pylist()]
                self.columns[at] = with_cells(self.columns[at], distinct, self.options)

    def size_of(self, piece: Chunk) -> int:
        return len(piece.data)

    def parse(self, piece: Chunk, types: dict[int, Any], mark: str = ".", every_row: bool = False) -> Parsed:
        chunk = for_arrow(piece, self.delimiter, self._layout.dialect.most_cells)
        if self._would_arrow_object(chunk, types):
            batch = self._parser.read(chunk, types, mark)
            if batch is not None and batch.num_rows == chunk.line_count:
                return self._parsed(chunk, batch, range(chunk.line, chunk.line + chunk.line_count))
        chunk_lines = ChunkLines(chunk, self._layout)
        gaps = chunk_lines.find_gaps()
        if end := gaps.table_end:
            raise several_tables(self._layout, end.next_table)
        chunk, lines, skipped, remarks = chunk_lines.cleaned(gaps, every_row)
        self._skipped[chunk.line], self._expects_odd_lines = skipped, len(lines) + 1 < chunk.line_count
        self.remarks += remarks
        batch = self._parser.read(chunk, types, mark)
        if batch is None:
            batch = self._parser.read(chunk, dict.fromkeys(types, pa.binary()), mark)
        if batch is None or batch.num_rows != len(lines):
            raise DataError(
                f"{self.stream.name}: can't split the rows from line {chunk.line} on into cells",
                "check their quotes, or name the --delimiter",
            )
        ragged = skipped.get(WRONG_WIDTH, SkippedLines()).total
        return self._parsed(chunk, batch, lines)._replace(ragged=ragged)

    def _would_arrow_object(self, chunk: Chunk, types: dict[int, Any]) -> bool:
        """To any line that is no row, so that it may go first. It refuses a wrong width, and a word among numbers."""
        if self._expects_odd_lines or chunk.is_last or chunk.summaries:
            return False
        strict = [at for at, kind in types.items() if pa.types.is_primitive(kind)]
        header = numbered_header(self._layout)
        if not strict or (header and header in chunk.data):
            return False
        return 0 in strict or not has_comments(chunk.data)

    def _parsed(self, chunk: Chunk, batch: Any, lines: range | Array) -> Parsed:
        return Parsed(
            batch,
            lines,
            blank=partial(self._blank, chunk),
            verbatim=partial(self._record_array, chunk) if self.delimiter == "," else None,
            quoted=partial(self._quoted, chunk),
        )

    def _record_array(self, chunk: Chunk) -> Any:
        records = Records(chunk, self._between)
        # Every second cell of this array is a line end, which leaves the records without theirs.
        return binary_array(chunk.data, np.append(np.column_stack([records.starts, records.stops]), len(chunk.data)))[
            ::2
        ]

    def _blank(self, chunk: Chunk, rows: Array) -> Array:
        records = Records(chunk, self._between)
        nothing = encode(self._between) + b' \t\r\n"'
        starts, ends = records.starts[rows], records.ends[rows]
        blank = np.isin(records.view[starts], list(nothing))
        blank[blank] = [
            not chunk.data[start:end].strip(nothing) for start, end in zip(starts[blank], ends[blank], strict=True)
        ]
        return blank

    def _quoted(self, chunk: Chunk, position: int, text: bytes) -> Array | bool:
        wanted = b'"' + text + b'"'
        if QUOTE not in chunk.data or wanted not in chunk.data:
            return False
        records = Records(chunk, self._between)
        starts = records.cell_starts(position)
        letters = records.view.take(starts[:, None] + np.arange(len(wanted)), mode="clip")
        return np.asarray((letters == np.frombuffer(wanted, np.uint8)).all(axis=1))


FEW_COLUMNS = 1 / 8  # the share up to which finding the wanted cells costs less than splitting all
FEW_QUOTED_COLUMNS = 1 / 4  # the same where the quotes have been found already, which Arrow would do again
FEWEST_BYTES = 1 << 16  # in a smaller chunk nothing is gained
_WHOLE_CHUNK = 1 << 30  # a block size that no chunk reaches


class TextParser:
    def __init__(self, between: str, width: int, options: ReadOptions) -> None:
        self._between, self._width = between, width
        spellings = missing_values(options.na, options.not_na)
        self._missing = [encode(pad + spelling) for spelling in spellings for pad in ("", " ")]
        self._expects_missing = bool(options.na)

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
        names = list(map(str, positions or range(self._width)))
        named = {str(position): kind for position, kind in types.items()}
        options = (
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_WHOLE_CHUNK),
            pyarrow.csv.ParseOptions(delimiter=self._between, ignore_empty_lines=positions is None),
            pyarrow.csv.ConvertOptions(
                column_types=named, include_columns=list(named), null_values=missing, decimal_point=mark
            ),
        )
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
