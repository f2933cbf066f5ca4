"""One or more files, or columns in memory, as one table that is read once, in blocks, in threads."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

from fitcli.data.blocks import Block
from fitcli.data.candidates import EarlierReading, fits
from fitcli.data.cells.readings import Reading
from fitcli.data.columns import Columns, overruled
from fitcli.data.formats.opening import open_file
from fitcli.data.formats.reader import EmptySource, Reader
from fitcli.data.options import ReadOptions
from fitcli.data.scan import FileScan, Wanted
from fitcli.data.sources import ENCODING_HINT, is_undecodable
from fitcli.errors import DataError, UsageError, listed, quote
from fitcli.progress import Progress, unwatched

Result = TypeVar("Result")


def _paths_in(source: Any) -> list[str] | None:
    items = source if isinstance(source, list | tuple) else [source]
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return list(map(os.fspath, items))
    return None


def _columns_of(reader: Reader) -> Columns:
    """With the kinds that --as gives them."""
    columns = Columns(reader.columns, reader.stream.name, reader.look_further)
    for name, kind in reader.options.as_:
        if column := columns.find(name) or columns.find_late(name):
            columns.all[columns.positions[column.name]] = overruled(column, kind)
    return columns


def _files_with_rows(paths: list[str], options: ReadOptions, notices: list[str]) -> Iterator[Reader]:
    """Each is opened when its turn comes. The last is given even if it has no rows, unless another had some."""
    has_rows = False
    for count, path in enumerate(paths, 1):
        if count == len(paths) and not has_rows:
            yield open_file(path, options, is_alone=len(paths) == 1)
        elif reader := _open_unless_empty(path, options):
            has_rows = True
            yield reader
        else:
            notices.append(f"{'stdin' if path == '-' else path} has no rows")


def _open_unless_empty(path: str, options: ReadOptions) -> Reader | None:
    with suppress(EmptySource):
        reader = open_file(path, options, is_alone=False)
        if reader.has_rows:
            return reader
        reader.stream.origin.close()
    return None


class Table:
    """The first file with rows gives the columns. The others' columns are matched to those by name."""

    copies = 1  # how many rows in a run stand for one of the source's; more where several targets are stacked

    def __init__(self, readers: Iterator[Reader], notices: list[str], progress: Progress = unwatched) -> None:
        self._first, self._others, self.notices, self._progress = next(readers), readers, notices, progress
        self.name, self._options = self._first.stream.name, self._first.options
        self.columns = _columns_of(self._first)
        self.is_empty, self.skips_bad_rows = not self._first.has_rows, self._options.skip_bad_rows
        self.readings: dict[str, Reading] = {}  # of each column read, once a scan has ended
        self._earlier: dict[str, EarlierReading] = {}

    @classmethod
    def open(cls, source: Any, options: ReadOptions, progress: Progress = unwatched) -> "Table":
        """`source` is some paths, a mapping of columns, or anything with `__arrow_c_stream__`."""
        notices: list[str] = []
        if paths := _paths_in(source):
            table = cls(_files_with_rows(paths, options, notices), notices, progress)
        else:
            from fitcli.data.formats.memory import open_in_memory

            table = cls(iter([open_in_memory(source, options)]), notices, progress)
        table._check_date_format()
        table._check_given_kinds()
        return table

    def _check_date_format(self) -> None:
        """A format that no column has is most likely mistyped."""
        date_format = self._options.date_format
        timed = [column for column in self.columns.all if column.kind in ("date", "duration", "empty")]
        if date_format and self._first.has_rows and not any(fits(date_format, column.cells) for column in timed):
            examples = [f"{column.name} has {quote(column.cells[0])}" for column in timed if column.cells]
            raise UsageError(
                f"--date-format can't apply: no column of {self.name} is written {date_format}", listed(examples, 3)
            )

    def _check_given_kinds(self) -> None:
        for name, kind in self._options.as_:
            if (column := self.columns.find(name)) is None:
                raise UsageError(
                    f"--as can't apply: {self.name} has no column {quote(name)}",
                    f"it has {listed(map(quote, self.columns.positions), 12)}",
                )
            if column.given != kind:
                raise UsageError(f"--as gives {quote(column.name)} two kinds: {kind} and {column.given}")

    @classmethod
    def of_cells(cls, name: str, cells: dict[str, str], options: ReadOptions) -> "Table":
        """One row given on the command line, read as it would be in a file."""
        from fitcli.data.formats.memory import typed_in

        return cls(iter([typed_in(name, cells, options)]), notices=[])

    def adopt(self, readings: Mapping[str, Reading], needed: Collection[str]) -> None:
        """Find columns under a saved model's names for them, and read them as they were in training."""
        for name in dict.fromkeys([*needed, *readings]):
            column = self.columns.named(name) or (self.columns.find_late(name) if name in needed else None)
            if column is None:
                if name in needed:
                    raise self._lacks(name)
                continue
            at = self.columns.positions[name] = self.columns.positions[column.name]
            if name in readings:
                reading = readings[name]
                self._earlier[name] = self._earlier[column.name] = EarlierReading(reading)
                if column.given and reading.kind not in ("text", column.kind):
                    raise UsageError(f"--as can't apply: the model needs {quote(name)} as a {reading.kind}")
                if reading.kind != "text":
                    self.columns.all[at] = column._replace(kind=reading.kind)

    def _lacks(self, name: str) -> UsageError | DataError:
        if not self._first.row_word:
            return UsageError(f"the model needs a value for {quote(name)}", f"add --at {name}=VALUE")
        is_garbled = not name.isascii() and any(map(is_undecodable, self.columns.positions))
        return DataError(
            f"{self.name} has no column {quote(name)}, which the model needs",
            ENCODING_HINT if is_garbled else f"it has {listed(map(quote, self.columns.positions))}",
        )

    def scan(
        self,
        numbers: Sequence[str],
        labels: Sequence[str],
        work: Callable[[Block], Result],
        echo: Sequence[str] = (),
        keeps_every_row: bool = False,
        lenient: Collection[str] = (),
        defers_bad_cells: bool = False,
    ) -> Iterator[Result]:
        """The result of `work` on each block of the named columns, in file order."""
        for reader in chain([self._first], self._others):
            columns = self.columns if reader is self._first else _columns_of(reader)
            positions = {name: self._position(name, columns) for name in (*labels, *numbers)}
            wanted = Wanted(
                numbers=[positions[name] for name in numbers],
                labels=[positions[name] for name in labels],
                echo=[self._position(name, columns) for name in echo],
                keeps_every_row=keeps_every_row,
                lenient=[name in lenient for name in numbers],
                defers_bad_cells=defers_bad_cells,
            )
            earlier = {at: self._earlier[name] for name, at in positions.items() if name in self._earlier}
            scan, source = FileScan(reader, wanted, earlier, work), reader.stream.origin
            for result in scan:
                self._progress(f"reading {source.name}", source.fetched, source.size or None)
                yield result
            source.close()
            for name, at in positions.items():
                own = scan.reading(at)
                self.readings[name] = own.reading
                if at not in earlier or earlier[at].file:  # later files follow this one, unless they follow a model
                    self._earlier[name] = own
            has_extra_columns = echo and len(reader.columns) > len(echo)
            left_out = [f"left out the columns that {self.name} lacks"] if has_extra_columns else []
            if remarks := [*reader.all_remarks(), *left_out, *scan.remarks()]:
                self.notices.append(f"{source.name}: {'; '.join(remarks)}")

    def _position(self, name: str, columns: Columns) -> int:
        if (column := columns.named(name) or columns.find_late(name)) is None:
            raise DataError(
                f"{columns.source} has no column {quote(name)}, which {self.name} has",
                f"its columns are {listed(quote(column.name) for column in columns.all)}",
            )
        return columns.positions[column.name]
