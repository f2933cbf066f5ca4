"""Delimited text: the layout is found once, and then Arrow parses each chunk."""

import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fitcli import limits
from fitcli.arrays import Array
from fitcli.data.cells.shapes import MISSING_VALUES, binary_array
from fitcli.data.columns import with_cells
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, Parsed
from fitcli.data.layout.body import find_body
from fitcli.data.layout.footer import without_footer
from fitcli.data.layout.header import find_header
from fitcli.data.layout.records import GAP, RETURN, Chunk, Records, cut, line_too_long, separator, squeeze, unpad_quotes
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, decode, encode
from fitcli.errors import DataError

HEAD_BYTES = 64 << 10
_FEWEST_HEAD_LINES = 8
_WHOLE_CHUNK = 1 << 30  # a block size that no chunk reaches
_WHOLE = pa.int64().id

pa.enable_signal_handlers(False)  # Arrow would start a thread to watch for Ctrl-C in every call


class DelimitedReader:
    row_word = "line"

    def __init__(self, stream: Stream, options: ReadOptions) -> None:
        self.stream, self._options = stream, options
        first_line = 1 + _skip_lines(stream, options.skip or 0)
        if hint := re.match(rb'(?i)"?sep=([^\r\n])"?(?=[\r\n])', stream.peek(9)):
            options = options._replace(delimiter=options.delimiter or decode(hint[1]))
            first_line += _skip_lines(stream, 1)
        lines = _head(stream, first_line)
        body = find_body(lines, options, stream.name)
        if not body.width:
            raise DataError(f"{stream.name} is empty" + " after the lines skipped" * bool(options.skip))
        header = find_header(body, options, stream.name, first_line)
        rows = [row._replace(line=first_line + row.line) for row in header.rows]
        self._header = header._replace(rows=rows)
        self._start = first_line + (header.rows[0].line if rows else len(lines))
        stream.read(sum(map(len, lines[: self._start - first_line])))
        self.columns, self.remarks, self.delimiter = header.columns, header.remarks, body.delimiter
        self.has_rows = bool(stream.peek(HEAD_BYTES).strip())
        self._between = separator(body.delimiter)
        names = [str(position) for position in range(body.width)]
        self._splitting = (
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_WHOLE_CHUNK),
            pyarrow.csv.ParseOptions(delimiter=self._between),
        )
        self._last_conversion: tuple[Any, Any] = None, None
        spellings = (*MISSING_VALUES, *options.na)
        self._missing = [encode(pad + spelling) for spelling in spellings for pad in ("", " ")]
        self._expects_missing = bool(options.na)

        # Arrow pays for each column of each chunk, so a wide table gets larger ones.
        size = options.block_bytes or min(max(len(self.columns) << 13, 2 << 20), 8 << 20)
        chunks = cut(stream, self.delimiter, self._start, size)
        self._chunks = without_footer(chunks, self.delimiter, self._header, self.remarks)
        self._ahead: deque[Chunk] = deque()
        self._look_for_late_values()

    def pieces(self, positions: list[int]) -> Iterator[Chunk]:
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._chunks

    def _look_for_late_values(self) -> None:
        """Judge the columns that start empty by their first values, if those come soon enough."""
        seen = 0
        while seen < LOOK_AHEAD_BYTES:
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
        if self._between == GAP:
            piece = piece._replace(data=squeeze(piece.data, self.delimiter))
        elif piece.loose_quotes:
            piece = piece._replace(data=unpad_quotes(piece.data, self.delimiter))
        data = piece.data
        type_ids = [kind.id for kind in types.values()]
        if _WHOLE in type_ids and any(x in data and re.search(x + b"(?<=0.)", data) for x in (b"x", b"X")):
            # Arrow would read 0x10 as an integer.
            types = {at: pa.binary() if kind.id == _WHOLE else kind for at, kind in types.items()}
        refuses_comments = 0 in types and pa.types.is_primitive(types[0])
        may_have_comments = not refuses_comments and b"#" in data and re.search(rb"(?m)^ *#", data)
        batch = None if may_have_comments else self._read(data, types, mark)
        if batch is not None and batch.num_rows == piece.line_count and not self._may_repeat_header(data, types):
            return self._parsed(data, batch, range(piece.line, piece.line + piece.line_count))
        from fitcli.data.layout.tidy import Tidier

        tidy = Tidier(self.stream.name, self._between, self._header, self._options.skip_bad_rows)
        data, lines, ragged, remarks = tidy(piece, every_row)
        batch = self._read(data, types, mark)
        if batch is None:
            batch = self._read(data, dict.fromkeys(types, pa.binary()), mark)
        if batch is None or batch.num_rows != len(lines):
            raise DataError(
                f"{self.stream.name}: can't split the rows from line {piece.line} on into cells",
                "check their quotes, or name the --delimiter",
            )
        return self._parsed(data, batch, lines)._replace(ragged=ragged, remarks=remarks)

    def _may_repeat_header(self, data: bytes | bytearray, types: dict[int, Any]) -> bool:
        """A repeated header stops Arrow where a column is read as numbers; elsewhere it must be looked for."""
        if not self._header.cells or any(map(pa.types.is_primitive, types.values())):
            return False
        name = encode(max(self._header.cells, key=len))
        return all(byte in data for byte in name) and name in data  # a single byte is found far sooner

    def _read(self, data: bytes | bytearray, types: dict[int, Any], mark: str) -> Any:
        """None where Arrow refuses the chunk."""
        if not data:
            return pa.record_batch([pa.nulls(0, kind) for kind in types.values()], list(map(str, types)))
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
            return None if missing else self._read(data, types, mark)
        return next(iter(table.combine_chunks().to_batches()), None)

    def _parsed(self, data: bytes | bytearray, batch: Any, lines: range | Array) -> Parsed:
        verbatim = partial(self._record_array, data) if self.delimiter == "," else None
        return Parsed(batch, lines, blank=partial(self._blank, data), verbatim=verbatim)

    def _record_array(self, data: bytes | bytearray) -> Any:
        records = Records.of(Chunk(data, 0, 0), self._between)
        view = np.frombuffer(data, np.uint8)
        # Every second cell of this array is a line end, which leaves the records without theirs.
        ends = records.ends - 1 - (view[records.ends - 2] == RETURN)
        return binary_array(data, np.append(np.column_stack([records.starts, ends]), len(data)))[::2]

    def _blank(self, data: bytes | bytearray, rows: Array) -> Array:
        records = Records.of(Chunk(data, 0, 0), self._between)
        nothing = encode(self._between) + b' \t\r\n"'
        starts, ends = records.starts[rows], records.ends[rows]
        blank = np.isin(np.frombuffer(data, np.uint8)[starts], list(nothing))
        blank[blank] = [
            not data[start:end].strip(nothing) for start, end in zip(starts[blank], ends[blank], strict=True)
        ]
        return blank


def _skip_lines(stream: Stream, count: int) -> int:
    left = count
    while left and (ahead := stream.peek(HEAD_BYTES)):
        lines = ahead.splitlines(keepends=True)
        whole = (lines[:-1] or lines)[:left]
        stream.read(sum(map(len, whole)))
        left -= sum(line.endswith((b"\n", b"\r")) for line in whole)
    return count


def _head(stream: Stream, first_line: int) -> list[bytes]:
    """The first whole lines, still unread."""
    size = HEAD_BYTES
    while True:
        ahead = stream.peek(size)
        if b"\0" in ahead:
            raise DataError(
                f"{stream.name} is not a table in text, Parquet or xlsx",
                "unpack it if it is an archive, or name its --encoding",
            )
        lines = ahead.splitlines(keepends=True)
        for number, line in enumerate(lines, first_line):
            if len(line) > limits.LINE_BYTES:
                raise line_too_long(stream.name, number)
        if len(ahead) < size or len(lines) > _FEWEST_HEAD_LINES:
            return (lines if len(ahead) < size else lines[:-1])[: limits.HEAD_LINES]
        size *= 2
