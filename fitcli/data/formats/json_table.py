"""JSON objects as rows. A nested key is named by its path, as in req.bytes.

Arrow parses a chunk with the types that the first rows had. One that it refuses, for a number in quotes among bare
ones or a damaged line, is parsed line by line.
"""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.json

from fitcli import limits
from fitcli.data.cells.objects import from_objects
from fitcli.data.columns import named_columns
from fitcli.data.formats.json_records import Chunk, cut_lines, cut_objects
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, EmptySource
from fitcli.data.formats.typed import SAMPLE_ROWS, Batch, TypedReader, described
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, decode
from fitcli.errors import DataError
from fitcli.threads import ordered_map

Path = tuple[str, ...]
_CHUNK_BYTES = 1 << 20
_PROBES, _PROBE_BYTES = 16, 1 << 15  # of the rest of a large file, for keys that start late
_DEEPEST = 16  # anything nested deeper is one cell of text
_LONG_ID = 10**15  # a whole number that a double may not hold


def _load(line: bytes | bytearray) -> Any:
    try:
        return orjson.loads(line)
    except ValueError:  # Python writes NaN, and some logs are not UTF-8
        return json.loads(decode(line))


def _records(data: bytes | bytearray) -> Iterator[dict[str, Any]]:
    """Only the lines that are sound: the others are refused when their turn comes."""
    for line in data.splitlines():
        with suppress(ValueError, RecursionError):
            if isinstance(record := _load(line), dict):
                yield record


def _cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _value_at(record: Any, path: Path) -> Any:
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return _cell(record)


def _arrow_type(values: list[Any]) -> Any:
    """None where Arrow has no type that holds them all as they are."""
    types = set(map(type, values))
    if types == {int} and max(map(abs, values)) > _LONG_ID:
        return pa.int64()
    if types <= {int, float}:
        return pa.float64()
    return {str: pa.string(), bool: pa.bool_()}.get(types.pop()) if len(types) == 1 else None


def _fields(types: dict[Path, Any]) -> list[tuple[str, Any]]:
    inner: dict[str, dict[Path, Any]] = {}
    for path, arrow_type in types.items():
        inner.setdefault(path[0], {})[path[1:]] = arrow_type
    return [
        (
            key,
            below[()] if len(below) == 1 and () in below else pa.struct(_fields({p: t for p, t in below.items() if p})),
        )
        for key, below in inner.items()
    ]


def _parsed_by_arrow(chunk: Chunk, types: dict[Path, Any], other_keys: str) -> Any:
    """None if it can't be."""
    if None in types.values() or not chunk.data[:100].lstrip().startswith(b"{"):
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(chunk.data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1),
            pyarrow.json.ParseOptions(pa.schema(_fields(types)), unexpected_field_behavior=other_keys),
        )
    except (pa.ArrowException, UnicodeError):
        return None
    return table.to_batches()[0] if table.num_rows == len(chunk.lines) else None


class JsonReader(TypedReader):
    row_word = "line"

    def __init__(self, stream: Stream, options: ReadOptions, is_a_line_each: bool) -> None:
        super().__init__(stream, options)
        cut = cut_lines if is_a_line_each else cut_objects
        self._chunks = cut(stream, options.block_bytes or _CHUNK_BYTES, options.live)
        self._ahead: deque[Chunk] = deque(islice(self._chunks, 1))
        self._samples: dict[Path, list[Any]] = {}
        if not self._ahead:
            raise EmptySource(f"{stream.name} has no rows of data")
        first = list(islice(_records(self._ahead[0].data), SAMPLE_ROWS))
        for record in first:
            self._note(record)
        if not options.live:
            self._look_ahead(is_a_line_each)
        if len(first) == len(self._ahead) == 1:
            self._refuse_document(first[0])
        if not self._samples:
            self._parsed_by_line(self._ahead[0], [])
            raise EmptySource(f"{stream.name} has no JSON objects with keys")
        # A key that is null in some rows and an object in others is no column itself.
        parents = {path[:depth] for path in self._samples for depth in range(len(path))}
        self._paths = [path for path, values in self._samples.items() if values or path not in parents]
        self._types = [None if path in parents else _arrow_type(self._samples[path]) for path in self._paths]
        self.has_rows = True
        for column, path in zip(
            named_columns([".".join(path).strip() for path in self._paths]), self._paths, strict=True
        ):
            self.columns.append(described(column, from_objects(list(map(_cell, self._samples[path]))), options))

    def _note(self, record: dict[str, Any], above: Path = ()) -> None:
        for key, value in record.items():
            path = (*above, key)
            if isinstance(value, dict) and len(path) < _DEEPEST:
                self._note(value, path)
                continue
            values = self._samples.setdefault(path, [])
            if value is not None and len(values) < SAMPLE_ROWS:
                values.append(value)
        if len(self._samples) > limits.COLUMNS:
            raise DataError(
                f"{self.stream.name} has more different keys than the limit of {limits.COLUMNS:,}",
                "pick some with jq -c '{x, y}'",
            )

    def _look_ahead(self, is_a_line_each: bool) -> None:
        """For keys that the first rows lack, or have only nulls for."""
        seen = 0
        while seen < LOOK_AHEAD_BYTES and (chunk := next(self._chunks, None)):
            self._ahead.append(chunk)
            seen += len(chunk.data)
        known = {path: self._known_type(values) for path, values in self._samples.items()}

        def is_familiar(chunk: Chunk) -> bool:
            return _parsed_by_arrow(chunk, known, other_keys="error") is not None

        for chunk, has_no_news in zip(self._ahead, ordered_map(is_familiar, self._ahead), strict=True):
            if not has_no_news:
                for record in islice(_records(chunk.data), SAMPLE_ROWS if chunk is self._ahead[0] else 0, None):
                    self._note(record)
                known = {path: self._known_type(values) for path, values in self._samples.items()}
        if is_a_line_each and (self.stream.size or 0) > self.stream.fetched:
            self._probe_the_rest(self.stream.size or 0)

    @staticmethod
    def _known_type(values: list[Any]) -> Any:
        if values and all(isinstance(value, list) for value in values):
            items = _arrow_type([item for value in values for item in value])
            return None if items is None else pa.list_(items)
        return _arrow_type(values) if values else pa.null()

    def _probe_the_rest(self, size: int) -> None:
        file = self.stream.raw
        position = file.tell()
        for start in np.linspace(position, max(size - _PROBE_BYTES, position), _PROBES).astype(int).tolist():
            file.seek(start)
            for record in _records(file.read(_PROBE_BYTES).partition(b"\n")[2]):
                self._note(record)
        file.seek(position)

    def _refuse_document(self, record: dict[str, Any]) -> None:
        """One object that holds the whole table, in some way of its own."""
        values = list(record.values())
        holds_rows = [
            key for key, value in record.items() if isinstance(value, list) and isinstance((value or [0])[0], dict)
        ]
        holds_columns = all(isinstance(each, list) or (isinstance(each, dict) and "0" in each) for each in values)
        if holds_rows or (values and holds_columns):
            raise DataError(
                f"{self.stream.name} is one JSON object, not an object for each row",
                f"take the rows out with jq -c '.{holds_rows[0]}[]'"
                if holds_rows
                else 'in pandas, use orient="records"',
            )

    def pieces(self, positions: list[int]) -> Iterator[Chunk]:
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._chunks

    def size_of(self, piece: Chunk) -> int:
        return len(piece.data)

    def batch_of(self, piece: Chunk, positions: list[int]) -> Batch:
        types = {self._paths[at]: self._types[at] for at in positions}
        batch = _parsed_by_arrow(piece, types, other_keys="ignore")
        if batch is None:
            return self._parsed_by_line(piece, positions)
        arrays = {}
        for at in positions:
            outermost, *inner = self._paths[at]
            array = batch.column(outermost)
            for key in inner:
                array = array.flatten()[array.type.get_field_index(key)]
            arrays[at] = array
        return Batch(piece.lines, arrays)

    def _parsed_by_line(self, piece: Chunk, positions: list[int]) -> Batch:
        records, lines, damaged = [], [], 0
        for text, line in zip(piece.data.split(b"\n"), piece.lines, strict=False):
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
                raise DataError(
                    f"{self.stream.name}, line {line} {problem}",
                    "it may be cut off: correct it, or pass --skip-bad-rows",
                )
        arrays = {at: from_objects([_value_at(record, self._paths[at]) for record in records]) for at in positions}
        return Batch(np.array(lines, np.int64), arrays, damaged)
