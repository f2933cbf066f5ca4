"""JSON objects as rows. A nested key is named by its path, as in req.bytes.

Arrow parses a chunk with the types that the first rows had. One that it refuses, for a number in quotes among bare
ones or a damaged line, is parsed line by line.
"""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fitcli.data.cells.objects import from_objects
from fitcli.data.columns import named_columns
from fitcli.data.formats.json_keys import Keys, Path, as_cell, load, parsed_by_arrow, records_in
from fitcli.data.formats.json_records import Chunk, cut_lines, cut_objects
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, EmptySource
from fitcli.data.formats.typed import SAMPLE_ROWS, Batch, TypedReader, described
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, encode
from fitcli.data.spool import Spool
from fitcli.errors import DataError
from fitcli.threads import ordered_map

_CHUNK_BYTES = 1 << 20
_MOST_CHUNKS_BY_LINE = 4  # in looking ahead; of any more that Arrow refuses, only the start is looked at
_MOST_SPOOLED_BYTES = 2 << 30  # of a pipe, in search of a key that may only be misspelled


class _Piece(NamedTuple):
    chunk: Chunk
    arrays: dict[Path, Any] | None = None  # if it was parsed in looking ahead


def _value_at(record: Any, path: Path) -> Any:
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return as_cell(record)


def _refuse_document(record: dict[str, Any], source: str) -> None:
    """One object that holds the whole table, in some way of its own."""
    lists = {key: value for key, value in record.items() if isinstance(value, list)}
    numbered = [key for key, value in record.items() if isinstance(value, dict) and "0" in value]
    problem = f"{source} is one JSON object, not an object for each row"
    for key, items in lists.items():
        if items and isinstance(items[0], dict):
            raise DataError(problem, f"take the rows out with jq -c '.{key}[]'")
    if record and len(lists) + len(numbered) == len(record):
        raise DataError(problem, 'in pandas, write it with orient="records"')


class JsonReader(TypedReader):
    row_word = "line"

    def __init__(self, stream: Stream, options: ReadOptions, is_a_line_each: bool) -> None:
        super().__init__(stream, options)
        self._cut = cut_lines if is_a_line_each else cut_objects
        self._chunks = self._cut(stream, options.block_bytes or _CHUNK_BYTES, options)
        self._ahead = deque(map(_Piece, islice(self._chunks, 1)))
        self._spooled: Spool[Chunk] = Spool(0)
        self._keys = Keys(stream.name)
        self._paths: list[Path] = []
        if not self._ahead:
            raise EmptySource(f"{stream.name} has no rows of data")
        first = list(islice(records_in(self._ahead[0].chunk), SAMPLE_ROWS))
        for record in first:
            self._keys.note(record)
        if not options.live:
            self._look_ahead()
        if len(first) == len(self._ahead) == 1:
            _refuse_document(first[0], stream.name)
        self._add_columns()
        if not self.columns:
            self._parsed_by_line(self._ahead[0].chunk, [])  # which names a damaged line
            raise EmptySource(f"{stream.name} has no JSON objects with keys")
        self.has_rows = True

    def _add_columns(self) -> None:
        self._types = self._keys.types()
        self._paths = list(dict.fromkeys([*self._paths, *self._types]))
        named = named_columns([".".join(path).strip() for path in self._paths])
        for column, path in list(zip(named, self._paths, strict=True))[len(self.columns) :]:
            sample = from_objects(list(map(as_cell, self._keys.samples[path])))
            self.columns.append(described(column, sample, self.options))

    def _look_ahead(self) -> None:
        """For keys that the first rows lack, or have only nulls for. Arrow tells which chunks have any."""
        chunks, seen = [self._ahead.pop().chunk], 0
        while seen < LOOK_AHEAD_BYTES and (chunk := next(self._chunks, None)):
            chunks.append(chunk)
            seen += len(chunk.data)
        as_at_first = partial(parsed_by_arrow, types=self._keys.types(), other_keys="error")
        for chunk, parsed in zip(chunks, ordered_map(as_at_first, chunks), strict=True):
            arrays = parsed or parsed_by_arrow(chunk, self._keys.types(), other_keys="error")
            if arrays is None:
                is_costly = sum(piece.arrays is None for piece in self._ahead) >= _MOST_CHUNKS_BY_LINE
                start = 0 if self._ahead else SAMPLE_ROWS
                for record in islice(records_in(chunk), start, SAMPLE_ROWS if is_costly else None):
                    self._keys.note(record)
            self._ahead.append(_Piece(chunk, arrays))

    def look_further(self, name: str) -> None:
        """Add the column of a key that starts beyond the look-ahead, if there is one."""
        key = encode(name.rpartition(".")[2]) + b'"'
        for chunk in () if self.options.live else self._later_chunks():
            if key in chunk.data:
                for record in islice(records_in(chunk, holding=key), SAMPLE_ROWS):
                    self._keys.note(record)
                if any(".".join(path) == name for path in self._keys.samples):
                    break
        self._add_columns()

    def _later_chunks(self) -> Iterator[Chunk]:
        """Those beyond the look-ahead, without using them up. A file is read twice, and a pipe is kept on disk."""
        if self.stream.size is not None and self.stream.name != "stdin":
            with open(self.stream.name, "rb") as file:
                yield from self._cut(Stream(file, self.stream.name), _CHUNK_BYTES, self.options)
            return
        yield from self._spooled
        while self._spooled.bytes < _MOST_SPOOLED_BYTES and (chunk := next(self._chunks, None)):
            self._spooled.append(chunk, len(chunk.data))
            yield chunk

    def pieces(self, positions: list[int]) -> Iterator[_Piece]:
        while self._ahead:
            yield self._ahead.popleft()
        yield from map(_Piece, chain(self._spooled, self._chunks))

    def size_of(self, piece: _Piece) -> int:
        return len(piece.chunk.data)

    def batch_of(self, piece: _Piece, positions: list[int]) -> Batch:
        types = {self._paths[at]: self._types.get(self._paths[at]) for at in positions}
        # A key that has had no value yet is likeliest to get numbers, and lists are to be shown as JSON.
        types = {path: pa.float64() if each == pa.null() else each for path, each in types.items()}
        if any(each is None or pa.types.is_list(each) for each in types.values()):
            return self._parsed_by_line(piece.chunk, positions)
        arrays = piece.arrays
        if arrays is None or any(path not in arrays or arrays[path].type != types[path] for path in types):
            arrays = parsed_by_arrow(piece.chunk, types, "ignore")
        if arrays is None:
            return self._parsed_by_line(piece.chunk, positions)
        return Batch(piece.chunk.lines, {at: arrays[self._paths[at]] for at in positions})

    def _parsed_by_line(self, chunk: Chunk, positions: list[int]) -> Batch:
        records, lines, damaged = [], [], 0
        for text, line in zip(bytes(chunk.data).split(b"\n"), chunk.lines, strict=False):
            if not text.strip():
                continue
            try:
                record = load(text)
                problem = None if isinstance(record, dict) else "is JSON, but not an object"
            except (ValueError, RecursionError) as error:
                problem = f"is not valid JSON: {getattr(error, 'msg', 'it is too long or too deep')}"
            if problem is None:
                records.append(record)
                lines.append(line)
            elif self.options.skip_bad_rows:
                damaged += 1
            else:
                raise DataError(f"{self.stream.name}, line {line} {problem}", "correct it, or pass --skip-bad-rows")
        arrays = {at: from_objects([_value_at(record, self._paths[at]) for record in records]) for at in positions}
        return Batch(np.array(lines, np.int64), arrays, damaged)
