"""Delimited text: the layout is found once, and then Arrow parses each chunk."""

import threading
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells.shapes import binary_array
from fitcli.data.columns import with_cells
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, EmptySource, Parsed
from fitcli.data.formats.text_parser import FEW_QUOTED_COLUMNS, TextParser
from fitcli.data.layout.chunks import Cutting, cut
from fitcli.data.layout.feed import Feed
from fitcli.data.layout.records import QUOTE, Chunk, Records, for_arrow, has_comments, separator
from fitcli.data.layout.samples import Sampler
from fitcli.data.layout.screen import Screen
from fitcli.data.layout.skipped import WRONG_WIDTH, Lines, skipped_remarks
from fitcli.data.layout.tables import choose_table, several_tables, tables_in, up_to_next_table
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, decode, encode
from fitcli.errors import DataError

if TYPE_CHECKING:
    from fitcli.data.layout.sieve import Sieve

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
        self._screen = Screen(layout)
        self._expects_odd_lines = False  # as the last chunk had, so that Arrow need not be tried first
        self._unsorted: dict[int, Chunk] = {}  # those that are cut, but whose labels may not have been judged yet
        self._judging = threading.Lock()
        self._skipped: dict[int, dict[str, Lines]] = {}  # by the chunk's first line, as one may be parsed twice
        # Arrow pays for each column of each chunk, so a wide table gets larger ones.
        self._cutting = Cutting(options.block_bytes or min(max(len(self.columns) << 13, 2 << 20), 8 << 20))
        self._chunks = self._sampled_chunks(feed)
        self._ahead: deque[Chunk] = deque()
        if not feed.is_live:
            self._look_for_late_values()

    @property
    def remarks(self) -> list[str]:
        skipped = skipped_remarks([self._layout.skipped_above(), *self._skipped.values()], self.row_word)
        return [*skipped, *self._layout.remarks()]

    def pieces(self, positions: list[int]) -> Iterator[Chunk]:
        if len(positions) <= FEW_QUOTED_COLUMNS * len(self.columns):
            self._cutting.size = self._options.block_bytes or max(self._cutting.size, _FEW_COLUMNS_CHUNK_BYTES)
            self._cutting.keeps_newlines = True
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._chunks

    def _sampled_chunks(self, feed: Feed) -> Iterator[Chunk]:
        cutter = up_to_next_table if self._options.table else cut
        sampler = Sampler()
        for chunk in cutter(feed, self._layout, self._cutting):
            self._unsorted[chunk.line] = chunk._replace(earlier=sampler.lines)
            if not self._layout.is_whole:
                sampler.add(chunk.data)
            yield self._unsorted[chunk.line]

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
        layout, chunk = self._layout, self._for_arrow(piece)
        if not self._expects_odd_lines and (batch := self._read_if_clean(chunk, types, mark)) is not None:
            self._unsorted.pop(chunk.line, None)
            return self._parsed(chunk, batch, range(chunk.line, chunk.line + chunk.line_count))
        sieve = self._sieve(chunk)
        if ending := sieve.gaps.ending:
            starts = [*layout.earlier_tables, layout.line, ending.next_table]
            raise several_tables(layout, starts, tables_in(piece, ending.next_table, layout))
        reasons = self._judged_in_order(sieve, chunk.line) if sieve.has_new_labels else sieve.reasons_to_skip()
        self._unsorted.pop(chunk.line, None)
        data, lines, self._skipped[chunk.line], remarks = sieve.sift(reasons, every_row)
        self._expects_odd_lines = len(lines) + 1 < chunk.line_count
        chunk = chunk.holding(data)
        batch = self._parser.read(chunk, types, mark)
        if batch is None:
            batch = self._parser.read(chunk, dict.fromkeys(types, pa.binary()), mark)
        if batch is None or batch.num_rows != len(lines):
            raise DataError(
                f"{self.stream.name}: can't split the rows from line {chunk.line} on into cells",
                "check their quotes, or name the --delimiter",
            )
        ragged = self._skipped[chunk.line].get(WRONG_WIDTH, Lines()).total
        return self._parsed(chunk, batch, lines)._replace(ragged=ragged, remarks=remarks)

    def _judged_in_order(self, sieve: "Sieve", line: int) -> dict[int, str]:
        """The first rows with a label settle it, so the chunks above go first, though other threads have them."""
        with self._judging:
            for earlier in [chunk for chunk in list(self._unsorted.values()) if chunk.line < line]:
                self._sieve(self._for_arrow(earlier)).reasons_to_skip()
                self._unsorted.pop(earlier.line, None)
            return sieve.reasons_to_skip()

    def _sieve(self, chunk: Chunk) -> "Sieve":
        from fitcli.data.layout.sieve import Sieve

        return Sieve(chunk, self._screen)

    def _for_arrow(self, piece: Chunk) -> Chunk:
        return for_arrow(piece, self.delimiter, self._layout.dialect.most_cells)

    def _read_if_clean(self, chunk: Chunk, types: dict[int, Any], mark: str) -> Any:
        """None where some line may be no row. Most such lines stop Arrow, and only the rest are looked for."""
        data, strict = chunk.data, [at for at, kind in types.items() if pa.types.is_primitive(kind)]
        if (
            chunk.is_closing
            or self._screen.header_places(data)
            or (0 not in strict and has_comments(data, chunk.punctuation))
        ):
            return None
        if chunk.line <= max(self._layout.summaries, default=0):
            return None
        batch = self._parser.read(chunk, types, mark, self._screen.probe(chunk, strict))
        return batch if batch is not None and batch.num_rows == chunk.line_count else None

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
