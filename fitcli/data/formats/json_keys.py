"""The keys that some JSON objects have, and the types in which Arrow can read them."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.json

from fitcli import limits
from fitcli.data.formats.json_records import Chunk
from fitcli.data.formats.typed import SAMPLE_ROWS
from fitcli.data.sources import decode
from fitcli.errors import DataError

Path = tuple[str, ...]
_DEEPEST = 16  # anything nested deeper is one cell of text
_LONG_ID = 10**15  # a whole number that a double may not hold


def load(line: bytes) -> Any:
    try:
        return orjson.loads(line)
    except ValueError:  # Python writes NaN, and some logs are not UTF-8
        return json.loads(decode(line))


def records_in(chunk: Chunk, holding: bytes = b"") -> Iterator[dict[str, Any]]:
    """Only the lines that are sound: the others are refused when their turn comes."""
    for line in io.BytesIO(chunk.data):
        if holding in line:
            with suppress(ValueError, RecursionError):
                if isinstance(record := load(line), dict):
                    yield record


def as_cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


class Keys:
    """The first values of each path."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.samples: dict[Path, list[Any]] = {}

    def note(self, record: dict[str, Any], above: Path = ()) -> None:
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

    def types(self) -> dict[Path, Any]:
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


def _fields(types: dict[Path, Any]) -> list[tuple[str, Any]]:
    inner: dict[str, dict[Path, Any]] = {}
    for path, arrow_type in types.items():
        inner.setdefault(path[0], {})[path[1:]] = arrow_type
    return [(key, below[()] if () in below else pa.struct(_fields(below))) for key, below in inner.items()]


def parsed_by_arrow(chunk: Chunk, types: dict[Path, Any], other_keys: str) -> dict[Path, Any] | None:
    """None if it can't be. `other_keys` is "ignore" or "error"."""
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
