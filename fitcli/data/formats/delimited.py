"""Delimited text: the layout is found once, and then Arrow parses each chunk."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells.shapes import binary_array
from fitcli.data.columns import with_cells
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, EmptySource, Parsed
from fitcli.data.formats.text_parser import FEW_QUOTED_COLUMNS, TextParser
from fitcli.data.layout.chunks import Cutter, Feed
from fitcli.data.layout.cleaning import ChunkLines, numbered_header
from fitcli.data.layout.records import QUOTE, Chunk, Records, for_arrow, has_comments, separator
from fitcli.data.layout.skipped import WRONG_WIDTH, SkippedLines, skipped_remarks
from fitcli.data.layout.summaries import SummaryFinder
from fitcli.data.layout.tables import choose_table, several_tables, up_to_next_table
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, decode, encode
from fitcli.errors import DataError

_FEW_COLUMNS_CHUNK_BYTES = 4 << 20  # a smaller one is so little work that the threads mostly wait for each other


class DelimitedReader:
    def __init__(self, stream: Stream, options: ReadOptions, row_word: str = "line") -> None:
        self.stream, self.row_word, self._options = stream, row_word, options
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

    @property
    def remarks(self) -> list[str]:
        skipped = skipped_remarks([self._layout.skipped_above(), *self._skipped.values()], self.row_word)
        return [*skipped, *self._layout.remarks(), *self._summaries.remarks()]

    def pieces(self, positions: list[int]) -> Iterator[Chunk]:
        if len(positions) <= FEW_QUOTED_COLUMNS * len(self.columns):
            self._cutter.size = self._options.block_bytes or max(self._cutter.size, _FEW_COLUMNS_CHUNK_BYTES)
            self._cutter.keeps_newlines = True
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
                self.columns[at] = with_cells(self.columns[at], distinct, self._options)

    def size_of(self, piece: Chunk) -> int:
        return len(piece.data)

    def parse(self, piece: Chunk, types: dict[int, Any], mark: str = ".", every_row: bool = False) -> Parsed:
        chunk = for_arrow(piece, self.delimiter, self._layout.dialect.most_cells)
        if self._would_arrow_object(chunk, types):
            batch = self._parser.read(chunk, types, mark)
            if batch is not None and batch.num_rows == chunk.line_count:
                return self._parsed(chunk, batch, range(chunk.line, chunk.line + chunk.line_count))
        chunk_lines = ChunkLines(chunk, self._layout)
        if end := chunk_lines.gaps.table_end:
            raise several_tables(self._layout, end.next_table)
        chunk, lines, skipped, remarks = chunk_lines.cleaned(every_row)
        self._skipped[chunk.line], self._expects_odd_lines = skipped, len(lines) + 1 < chunk.line_count
        batch = self._parser.read(chunk, types, mark)
        if batch is None:
            batch = self._parser.read(chunk, dict.fromkeys(types, pa.binary()), mark)
        if batch is None or batch.num_rows != len(lines):
            raise DataError(
                f"{self.stream.name}: can't split the rows from line {chunk.line} on into cells",
                "check their quotes, or name the --delimiter",
            )
        ragged = skipped.get(WRONG_WIDTH, SkippedLines()).total
        return self._parsed(chunk, batch, lines)._replace(ragged=ragged, remarks=remarks)

    def _would_arrow_object(self, chunk: Chunk, types: dict[int, Any]) -> bool:
        """To any line that is no row, so that it may go first. It refuses a wrong width, and a word among numbers."""
        if self._expects_odd_lines or chunk.is_last or chunk.summaries:
            return False
        strict = [at for at, kind in types.items() if pa.types.is_primitive(kind)]
        header = numbered_header(self._layout)
        if not strict or (header and header in chunk.data):
            return False
        return 0 in strict or not has_comments(chunk.data, chunk.punctuation)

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

    def _quoted(self, chunk: Chunk, position: int, text: bytes) -> Array | None:
        wanted = b'"' + text + b'"'
        if QUOTE not in chunk.data or wanted not in chunk.data:
            return None
        records = Records(chunk, self._between)
        starts = records.cell_starts(position)
        letters = records.view.take(starts[:, None] + np.arange(len(wanted)), mode="clip")
        return np.asarray((letters == np.frombuffer(wanted, np.uint8)).all(axis=1))
