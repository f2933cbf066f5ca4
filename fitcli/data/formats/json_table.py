"""JSON objects as rows. A nested key is named by its path, as in req.bytes.

The stream is cut into chunks that have one object a line. Arrow parses a chunk with the types that the first rows
had. One that it refuses, for a number in quotes among bare ones or a damaged line, is parsed line by line.
"""

import io
import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.json

from fitcli import limits
from fitcli.arrays import Array
from fitcli.data.cells.shapes import values_of
from fitcli.data.cells.typed import from_objects
from fitcli.data.columns import named_columns
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, SAMPLE_ROWS, EmptySource, Reader, TypedRows, described
from fitcli.data.layout.chunks import Feed
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, decode, encode
from fitcli.data.spool import Spool
from fitcli.errors import DataError
from fitcli.threads import ordered_map

KeyPath = tuple[str, ...]  # ("req", "bytes") for {"req": {"bytes": 5}}

_CHUNK_BYTES = 1 << 20
_MOST_CHUNKS_BY_LINE = 4  # in looking ahead; of any more that Arrow refuses, only the start is looked at
_MOST_SPOOLED_BYTES = 2 << 30  # of a pipe, in search of a key that may only be misspelled
_DEEPEST = 16  # anything nested deeper is one cell of text
_LONG_ID = 10**15  # a whole number that a double may not hold
_LONG_DIGITS = re.compile(rb":\s*-?[0-9]{16}")
_NEWLINE, _SPACE, _QUOTE, _OPEN, _CLOSE = b'\n "{}'


class _JsonChunk(NamedTuple):
    data: bytes | bytearray  # one object a line, and a line end after the last
    lines: range | Array  # where in the file each of its lines began
    arrays: dict[KeyPath, Any] | None = None  # if it was parsed in looking ahead


class JsonReader(Reader):
    row_word = "line"

    def __init__(self, stream: Stream, options: ReadOptions, is_a_line_each: bool) -> None:
        super().__init__(stream, options)
        self._cut = _cut_lines if is_a_line_each else _cut_objects
        self._chunks = self._chunks_of(stream)
        self._ahead = deque(islice(self._chunks, 1))
        self._spooled: Spool[_JsonChunk] = Spool(0)
        self._keys = _KeySamples(stream.name)
        self._paths: list[KeyPath] = []
        if not self._ahead:
            raise EmptySource(f"{stream.name} has no rows of data")
        first = list(islice(_records_in(self._ahead[0]), SAMPLE_ROWS))
        for record in first:
            self._keys.note(record)
        if not options.live:
            self._look_ahead()
        if len(first) == len(self._ahead) == 1:
            _refuse_document(first[0], stream.name)
        self._add_columns()
        if not self.columns:
            self._parsed_by_line(self._ahead[0], [])  # which names a damaged line
            raise EmptySource(f"{stream.name} has no JSON objects with keys")
        self.has_rows = True

    def _chunks_of(self, stream: Stream) -> Iterator[_JsonChunk]:
        feed = Feed(stream, is_live=self.options.live)
        feed.skip_lines(self.options.skip or 0)
        return self._cut(feed, self.options.block_bytes or _CHUNK_BYTES)

    def _add_columns(self) -> None:
        """A column for each path seen since the last call. Those before keep their positions."""
        self._types = self._keys.types()
        self._paths = list(dict.fromkeys([*self._paths, *self._types]))
        named = named_columns([".".join(path).strip() for path in self._paths])
        for column, path in list(zip(named, self._paths, strict=True))[len(self.columns) :]:
            sample = from_objects(list(map(_as_cell, self._keys.samples[path])))
            self.columns.append(described(column, sample, self.options))

    def _look_ahead(self) -> None:
        """For keys that the first rows lack, or have only nulls for. Arrow tells which chunks have any."""
        chunks, seen = [self._ahead.pop()], 0
        while seen < LOOK_AHEAD_BYTES and (chunk := next(self._chunks, None)):
            chunks.append(chunk)
            seen += len(chunk.data)
        as_at_first = partial(_parsed_by_arrow, types=self._keys.types(), other_keys="error")
        for chunk, parsed in zip(chunks, ordered_map(as_at_first, chunks), strict=True):
            arrays = parsed or _parsed_by_arrow(chunk, self._keys.types(), other_keys="error")
            if arrays is None:
                is_costly = sum(piece.arrays is None for piece in self._ahead) >= _MOST_CHUNKS_BY_LINE
                start = 0 if self._ahead else SAMPLE_ROWS
                for record in islice(_records_in(chunk), start, SAMPLE_ROWS if is_costly else None):
                    self._keys.note(record)
            self._ahead.append(chunk._replace(arrays=arrays))

    def look_further(self, name: str) -> None:
        """Add the column of a key that starts beyond the look-ahead, if there is one."""
        key = encode(name.rpartition(".")[2]) + b'"'
        for chunk in () if self.options.live else self._later_chunks():
            if key in chunk.data:
                for record in islice(_records_in(chunk, holding=key), SAMPLE_ROWS):
                    self._keys.note(record)
                if any(".".join(path) == name for path in self._keys.samples):
                    break
        self._add_columns()

    def _later_chunks(self) -> Iterator[_JsonChunk]:
        """Those beyond the look-ahead, without using them up. A file is read twice, and a pipe is kept on disk."""
        if self.stream.size is not None and self.stream.name != "stdin":
            with open(self.stream.name, "rb") as file:
                yield from self._chunks_of(Stream(file, self.stream.name))
            return
        yield from self._spooled
        while self._spooled.bytes < _MOST_SPOOLED_BYTES and (chunk := next(self._chunks, None)):
            self._spooled.append(chunk, len(chunk.data))
            yield chunk

    def pieces(self, positions: list[int]) -> Iterator[_JsonChunk]:
        while self._ahead:
            yield self._ahead.popleft()
        yield from chain(self._spooled, self._chunks)

    def size_of(self, piece: _JsonChunk) -> int:
        return len(piece.data)

    def rows_of(self, piece: _JsonChunk, positions: list[int]) -> TypedRows:
        types = {self._paths[at]: self._types.get(self._paths[at]) for at in positions}
        # A key that has had no value yet is likeliest to get numbers, and lists are to be shown as JSON.
        types = {path: pa.float64() if each == pa.null() else each for path, each in types.items()}
        if any(each is None or pa.types.is_list(each) for each in types.values()):
            return self._parsed_by_line(piece, positions)
        arrays = piece.arrays
        if arrays is None or any(path not in arrays or arrays[path].type != types[path] for path in types):
            arrays = _parsed_by_arrow(piece, types, "ignore")
        if arrays is None or (any(_may_be_rounded(arrays[path]) for path in types) and _LONG_DIGITS.search(piece.data)):
            return self._parsed_by_line(piece, positions)
        return TypedRows(piece.lines, {at: arrays[self._paths[at]] for at in positions})

    def _parsed_by_line(self, chunk: _JsonChunk, positions: list[int]) -> TypedRows:
        records, lines, damaged = [], [], 0
        for text, line in zip(bytes(chunk.data).split(b"\n"), chunk.lines, strict=False):
            if not text.strip():
                continue
            try:
                record = _load(text)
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
        return TypedRows(np.array(lines, np.int64), arrays, damaged)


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


# Keys and their types


def _may_be_rounded(array: Any) -> bool:
    """Whether some doubles are large enough to have been long ids."""
    return bool(array.type == pa.float64() and (np.abs(values_of(array, np.float64)) > _LONG_ID).any())


def _load(line: bytes) -> Any:
    if _LONG_DIGITS.search(line):  # orjson would round a whole number of over 64 bits
        return json.loads(decode(line))
    try:
        return orjson.loads(line)
    except ValueError:  # Python writes NaN, and some logs are not UTF-8
        return json.loads(decode(line))


def _records_in(chunk: _JsonChunk, holding: bytes = b"") -> Iterator[dict[str, Any]]:
    """Only the lines that are sound: the others are refused when their turn comes."""
    for line in io.BytesIO(chunk.data):
        if holding in line:
            with suppress(ValueError, RecursionError):
                if isinstance(record := _load(line), dict):
                    yield record


def _as_cell(value: Any) -> Any:
    """A list or an object that is no column of its own is kept as JSON text."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _value_at(record: Any, path: KeyPath) -> Any:
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return _as_cell(record)


class _KeySamples:
    """The first values of each path."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.samples: dict[KeyPath, list[Any]] = {}

    def note(self, record: dict[str, Any], above: KeyPath = ()) -> None:
        """Add the values of an object, which lies at the path `above` in its row."""
        for key, value in record.items():
            path = (*above, key)
            if isinstance(value, dict) and len(path) < _DEEPEST:
                self.note(value, path)
                continue
            values = self.samples.setdefault(path, [])
            if value is not None and len(values) < SAMPLE_ROWS:
                values.append(value)
        if len(self.samples) > limits.COLUMNS:
            raise DataError(
                f"{self._source} has more different keys than the limit of {limits.COLUMNS:,}",
                "pick some with jq -c '{x, y}'",
            )

    def types(self) -> dict[KeyPath, Any]:
        """A key that is null in some rows and an object in others is no column itself."""
        parents = {path[:depth] for path in self.samples for depth in range(len(path))}
        return {
            path: None if path in parents else _arrow_type(values)
            for path, values in self.samples.items()
            if values or path not in parents
        }


def _arrow_type(values: list[Any]) -> Any:
    """None where Arrow has no type that holds them all as they are."""
    types = set(map(type, values))
    if not types:
        return pa.null()
    if types == {int} and max(map(abs, values)) > _LONG_ID:
        return pa.int64()
    if types <= {int, float}:
        return pa.float64()
    if types == {list}:
        items = [item for value in values for item in value]
        item_type = None if list in map(type, items) else _arrow_type(items)
        return None if item_type is None else pa.list_(item_type)
    return {str: pa.string(), bool: pa.bool_()}.get(types.pop()) if len(types) == 1 else None


def _fields(types: dict[KeyPath, Any]) -> list[tuple[str, Any]]:
    """The fields of an Arrow schema, with a struct for the paths that share a first key."""
    inner: dict[str, dict[KeyPath, Any]] = {}
    for path, arrow_type in types.items():
        inner.setdefault(path[0], {})[path[1:]] = arrow_type
    return [(key, below[()] if () in below else pa.struct(_fields(below))) for key, below in inner.items()]


def _parsed_by_arrow(chunk: _JsonChunk, types: dict[KeyPath, Any], other_keys: str) -> dict[KeyPath, Any] | None:
    """An array for each path, or None if Arrow refuses the chunk. `other_keys` is "ignore" or "error"."""
    if not types or any(each is None for each in types.values()) or not chunk.data[:100].lstrip().startswith(b"{"):
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(chunk.data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1),
            pyarrow.json.ParseOptions(pa.schema(_fields(types)), unexpected_field_behavior=other_keys),
        )
    except (pa.ArrowException, UnicodeError):
        return None
    if table.num_rows != len(chunk.lines):
        return None
    (batch,), arrays = table.to_batches(), {}
    for path in types:
        array = batch.column(path[0])
        for key in path[1:]:
            array = array.flatten()[array.type.get_field_index(key)]
        arrays[path] = array
    return arrays


# Cutting a stream into chunks


def _cut_lines(feed: Feed, size: int) -> Iterator[_JsonChunk]:
    """For an object on each line."""
    rest = bytearray()
    while not feed.has_ended:
        data = _with_more(feed, rest, size)
        end = data.rfind(b"\n") + 1
        rest = data[end:]
        del data[end:]
        if count := int(np.count_nonzero(np.frombuffer(data, np.uint8) == _NEWLINE)):
            yield _JsonChunk(data, range(feed.line, feed.line + count))
            feed.line += count


def _cut_objects(feed: Feed, size: int) -> Iterator[_JsonChunk]:
    """For objects in an array, or spread over several lines as jq prints them."""
    rest, open_arrays = bytearray(), 0
    while not feed.has_ended:
        rest = data = _with_more(feed, rest, size)
        starts, ends = _objects(data)
        if len(ends):
            rest, view = data[ends[-1] :], np.frombuffer(data, np.uint8)[: ends[-1]]
            newlines = np.flatnonzero(view == _NEWLINE)
            view[newlines] = _SPACE
            open_arrays += _blank_between(view, starts, ends)
            yield _JsonChunk(np.insert(view, ends, _NEWLINE).tobytes(), feed.line + np.searchsorted(newlines, starts))
            feed.line += len(newlines)
    if left := rest.lstrip(b" \t\r\n,[]"):
        line = feed.line + rest[: len(rest) - len(left)].count(b"\n")
        yield _JsonChunk(left.replace(b"\n", b" ") + b"\n", range(line, line + 1))  # for the parser to refuse
    elif open_arrays + rest.count(b"[") > rest.count(b"]"):
        raise DataError(f"{feed.name} is cut off: its JSON array is never closed", "copy or download it again")


def _with_more(feed: Feed, rest: bytearray, size: int) -> bytearray:
    """What was left over, and the next bytes."""
    if len(rest) > limits.LINE_BYTES:
        raise DataError(
            f"{feed.name}, line {feed.line}: a JSON object is longer than the limit of {limits.LINE_BYTES >> 20} MB",
            "each row must be an object of its own; jq -c '.KEY[]' takes rows out of a larger one",
        )
    feed.put_back(rest, wants_more=bool(rest))
    return feed.take(len(rest) + max(size, len(rest)))


def _objects(data: bytearray) -> tuple[Array, Array]:
    """Where each whole outermost object starts and ends."""
    unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
    view = np.frombuffer(unescaped, np.uint8)
    braces = np.flatnonzero((view == _OPEN) | (view == _CLOSE))
    braces = braces[np.searchsorted(np.flatnonzero(view == _QUOTE), braces) % 2 == 0]
    opens = view[braces] == _OPEN
    depths = np.cumsum(np.where(opens, 1, -1))
    ends = braces[~opens & (depths == 0)] + 1
    return braces[opens & (depths == 1)][: len(ends)], ends


def _blank_between(view: Array, starts: Array, ends: Array) -> int:
    """Blank the commas and brackets between objects, and count the arrays that open there and don't close."""
    gap_starts = np.insert(ends[:-1], 0, 0)
    lengths = starts - gap_starts
    between = np.arange(lengths.sum()) + np.repeat(gap_starts - (np.cumsum(lengths) - lengths), lengths)
    found = view[between]
    view[between[np.isin(found, list(b",[]"))]] = _SPACE
    return int(np.count_nonzero(found == ord("[")) - np.count_nonzero(found == ord("]")))
