"""Parquet: one file, or a folder of parts whose sub-folders, such as year=2024, are columns too."""

import base64
import io
import json
import os
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fitcli.data.cells.dates import MONTHS, WEEKDAYS
from fitcli.data.cells.shapes import are_valid, arrow_array, binary_list, index_array, values_of
from fitcli.data.columns import Column, as_category, named_columns, with_cells
from fitcli.data.formats.reader import (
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
from fitcli.data.sources import Stream, encode
from fitcli.errors import DataError, counted, quote

# In search of the first values of a column that starts with nulls.
_MOST_SAMPLES_LOOKED_AT, _MOST_PARTS_LOOKED_AT = 1000, 100
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_WRITERS_NOTES = (".", "_")  # how their names start, as in _SUCCESS
# These tables keep old parts beside the current ones. Each is known by what lies in its top folder.
_VERSIONED_TABLES = {"a Delta table": "_delta_log", "an Iceberg table": "metadata/*.metadata.json*"}


@contextmanager
def _damage_named(name: str) -> Iterator[None]:
    """Turn Arrow's errors into one that names the file."""
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        raise DataError(
            f"{name} has a column of a type that can't be read: {error}", "save it without that column, or cast it"
        ) from error
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{name} can't be read as Parquet; it may be cut off: {error}") from error


def _categories(metadata: dict[bytes, bytes]) -> set[str]:
    """The columns that were written as dictionaries. Arrow restores only those of strings, and loses others' order."""
    if b"ARROW:schema" not in metadata:
        return set()
    written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
    return {field.name for field in written if pa.types.is_dictionary(field.type)}


class _ParquetFile:
    def __init__(self, source: Any, name: str) -> None:
        self.name = name
        with _damage_named(name):
            # Spark's INT96 time stamps would wrap around as nanoseconds.
            self._file = pyarrow.parquet.ParquetFile(
                source, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            self.rows: int = self._file.metadata.num_rows
            self.schema = flat_schema(self._file.schema_arrow)
            self._headings: list[str] = self.schema.names
            self._categories = _categories(self._file.metadata.metadata or {})
            self._decoders = _decoders(self._file.schema, self.schema)
        self.columns = columns_in(self.schema)

    def batches(self, positions: list[int], rows: int) -> Iterator[tuple[int, dict[int, Any]]]:
        """The number of rows in each, and the arrays by position."""
        headings = list(dict.fromkeys(self._headings[at] for at in positions))
        # Arrow gives every column of a name, so a repeated one is told by how many came before it.
        repeats = {at: sorted(self.schema.get_all_field_indices(self._headings[at])).index(at) for at in positions}
        with _damage_named(self.name):
            for batch in map(flat_batch, self._file.iter_batches(rows, columns=headings, use_threads=True)):
                found = batch.schema.get_all_field_indices
                arrays = {at: batch.column(found(self._headings[at])[repeats[at]]) for at in positions}
                for at in arrays.keys() & self._decoders.keys():
                    arrays[at] = self._decoders[at](arrays[at])
                yield batch.num_rows, arrays

    def described(self, at: int, options: ReadOptions) -> Column:
        """A column with its kind. Its first values are read only if its type doesn't tell."""
        column, arrow_type = self.columns[at], self.schema.field(at).type
        if self._headings[at] in self._categories and not pa.types.is_dictionary(arrow_type):
            return as_category(column)
        if at not in self._decoders and not needs_cells(column, arrow_type, options):
            return described(column, pa.nulls(0, arrow_type), options)
        samples = (arrays[at] for _, arrays in islice(self.batches([at], SAMPLE_ROWS), _MOST_SAMPLES_LOOKED_AT))
        with _damage_named(self.name):
            found = (described(column, sample, options) for sample in samples if sample.null_count < len(sample))
            return next((each for each in found if each.kind != "empty"), column)


class ParquetReader(Reader):
    def __init__(self, stream: Stream, options: ReadOptions) -> None:
        super().__init__(stream, options)
        self._file = file = _ParquetFile(stream.seekable_copy(), stream.name)
        self.has_rows = file.rows > 0
        types = file.schema.types
        self.columns = [as_declared(file.described(at, options), each, options) for at, each in enumerate(types)]

    def pieces(self, positions: list[int]) -> Iterator[TypedRows]:
        start = 1
        for rows, arrays in self._file.batches(positions, self.batch_rows(positions)):
            self.stream.fetched = (self.stream.size or 0) * start // self._file.rows
            yield TypedRows(range(start, start + rows), arrays)
            start += rows


# A folder of parts


class _Part(NamedTuple):
    path: str
    partitions: dict[str, str]  # {"year": "2024"} for a part under year=2024/


class FolderReader(Reader):
    """Rows are numbered through all the parts, in the order of their paths. The first part gives the columns."""

    def __init__(self, folder: str, options: ReadOptions) -> None:
        super().__init__(Stream(io.BytesIO(), folder), options)
        self._parts = self._parquet_parts(folder)
        self.stream.size = len(self._parts)
        first = next(self._files(), None)
        self.has_rows = first is not None
        stored = [column.name for column in first.columns] if first else []
        keys = dict.fromkeys(key for part in self._parts for key in part.partitions if key not in stored)
        # Partitions go first, so that the last column is still the default target.
        self.columns = [
            with_cells(column, [part.partitions.get(column.heading, "") for part in self._parts], options)
            for column in named_columns(list(keys))
        ]
        self.columns += self._described(stored)

    def _parquet_parts(self, folder: str) -> list[_Part]:
        """Other files are left out with a notice, unless their names say that they are damaged parts."""
        parts, others = [], []
        for part in _files_under(folder):
            with _damage_named(part.path), open(part.path, "rb") as file:
                is_parquet = file.read(4) == b"PAR1"
            if is_parquet:
                parts.append(part)
            elif part.path.endswith((".parquet", ".parq", ".pq")):
                raise DataError(f"{part.path} can't be read as Parquet")
            else:
                others.append(part.path)
        if not parts:
            raise DataError(f"can't read {folder}: it is a directory with no Parquet parts", "name the files in it")
        self.remarks.append(f"read {counted(len(parts), 'Parquet part')}")
        if others:
            self.remarks.append(f"left out {counted(len(others), 'other file')}, such as {others[0]}")
        return parts

    def _files(self) -> Iterator[_ParquetFile]:
        """The parts that have rows, each opened when its turn comes."""
        return (file for part in self._parts if (file := _ParquetFile(part.path, part.path)).rows)

    def _described(self, names: list[str]) -> list[Column]:
        """Each column as it is in the first part that has values for it."""
        found: dict[str, tuple[Column, Any]] = {}  # with its Arrow type
        wanted = set(names)
        for count, file in enumerate(self._files(), 1):
            for at, name in enumerate(column.name for column in file.columns):
                if name in wanted:
                    found[name] = file.described(at, self.options), file.schema.field(at).type
                    if found[name][0].kind != "empty" or count >= _MOST_PARTS_LOOKED_AT:
                        wanted.remove(name)
            if not wanted:
                break
        return [as_declared(*found[name], self.options) for name in names]

    def look_further(self, name: str) -> None:
        """Add the columns that only later parts have."""
        known = {column.name for column in self.columns}
        names = dict.fromkeys(column.name for file in self._files() for column in file.columns)
        self.columns += self._described([each for each in names if each not in known])

    def pieces(self, positions: list[int]) -> Iterator[TypedRows]:
        names = {at: self.columns[at].name for at in positions}
        start, lacking = 1, Counter[str]()
        for part in self._parts:
            self.stream.fetched += 1
            file = _ParquetFile(part.path, part.path)
            own = {column.name: at for at, column in enumerate(file.columns)}
            stored = [own[name] for name in names.values() if name in own]
            lacking.update(name for name in names.values() if file.rows and name not in own | part.partitions)
            for rows, arrays in file.batches(stored or [0], self.batch_rows(positions)):
                columns = {
                    at: arrays[own[name]] if name in own else _repeated(part.partitions.get(name, ""), rows)
                    for at, name in names.items()
                }
                yield TypedRows(range(start, start + rows), columns)
                start += rows
        self.remarks += [f"{quote(name)} is missing from {counted(count, 'part')}" for name, count in lacking.items()]


def _repeated(cell: str, rows: int) -> Any:
    return binary_list([encode(cell)]).take(index_array(np.zeros(rows)))


def _files_under(folder: str) -> list[_Part]:
    """In the order of their paths. Links are followed last, so a folder with two names is read once, under its own."""
    files, seen, waiting = [], set(), deque([folder])
    while waiting:
        place = waiting.popleft()
        if (real_path := os.path.realpath(place)) in seen:
            continue
        seen.add(real_path)
        refuse_versioned_table(place)
        steps = (step.partition("=") for step in os.path.relpath(place, folder).split(os.sep) if "=" in step)
        partitions = {unquote(key): "" if value == _NO_PARTITION else unquote(value) for key, _, value in steps}
        try:
            names = sorted(os.listdir(place))
        except OSError as error:
            raise DataError(f"can't read {place}: {error.strerror}") from error
        for name in names:
            path = os.path.join(place, name)
            if name.startswith(_WRITERS_NOTES) and not ("=" in name and os.path.isdir(path)):
                continue
            if not os.path.isdir(path):
                files.append(_Part(path, partitions))
            elif os.path.islink(path):
                waiting.append(path)
            else:
                waiting.appendleft(path)
    return sorted(files, key=lambda part: Path(part.path).parent.parts)


def refuse_versioned_table(path: str) -> None:
    """For a part or a folder that lies anywhere in a table that keeps old parts."""
    place = Path(path).resolve()
    for above in (place, *place.parents):
        for table, mark in _VERSIONED_TABLES.items():
            if any(above.glob(mark)):
                raise DataError(
                    f"{path} belongs to {table}, whose parts may hold replaced or deleted rows", "export it as Parquet"
                )


# Times that Arrow leaves raw: a database's intervals, and pandas' periods

# A period is a count from 1970: of how many of which of numpy's units.
_PERIODS = {"Y": (12, "M"), "A": (12, "M"), "Q": (3, "M"), "M": (1, "M"), "W": (7, "D"), "D": (1, "D")}
_PERIODS |= {"h": (1, "h"), "min": (1, "m"), "s": (1, "s")}
_WEEK_ZERO = -10  # the day on which it starts, if weeks end on Sundays
# How far a period is moved by ending with another month than December, or another day than Sunday.
_SHIFTS = {name.upper(): month - 12 for name, month in MONTHS.items()}
_SHIFTS |= {name.upper(): _WEEK_ZERO + day % 7 for day, name in enumerate(WEEKDAYS, 1)}


def _decoders(stored_schema: Any, arrow_schema: Any) -> dict[int, Callable[[Any], Any]]:
    """For each column of such times, by its position, a function that gives them as Arrow's own."""
    intervals = {column.path for column in stored_schema if column.converted_type == "INTERVAL"}
    found: dict[int, Callable[[Any], Any]] = {}
    for at, field in enumerate(arrow_schema):
        if field.name in intervals:
            found[at] = _intervals
        base, _, ending = _frequency(field).lstrip("0123456789").partition("-")
        if base in _PERIODS:
            length, unit = _PERIODS[base]
            found[at] = partial(_period_starts, length=length, shift=_SHIFTS.get(ending, 0), unit=unit)
    return found


def _frequency(field: Any) -> str:
    """Empty for what is no period. Arrow knows the type itself only if the caller has used pandas."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return str(getattr(field.type, "freq", ""))


def _period_starts(array: Any, length: int, shift: int, unit: str) -> Any:
    """Period k starts k·length + shift units after 1970-01-01."""
    counts = getattr(array, "storage", array)
    starts = (length * values_of(counts, np.int64) + shift).astype(f"M8[{unit}]").astype("M8[s]")
    return arrow_array(starts.view(np.int64), pa.timestamp("s"), are_valid(counts))


def _intervals(array: Any) -> Any:
    """Parquet stores an interval as 12 bytes."""
    stored = values_of(array, [("months", "<i4"), ("days", "<i4"), ("milliseconds", "<u4")])
    parts = stored.astype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])
    parts["nanoseconds"] *= 10**6
    return arrow_array(parts.view("V16"), pa.month_day_nano_interval(), are_valid(array))
