"""One or more files, or columns in memory, as one table that is read once, in blocks, in threads."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from fitcli.data.blocks import Block, Wanted
from fitcli.data.candidates import EarlierReading, fits
from fitcli.data.cells.readings import Reading
from fitcli.data.columns import Columns, overruled
from fitcli.data.formats.opening import open_file
from fitcli.data.formats.reader import EmptySource, Reader
from fitcli.data.infer import FileReadings
from fitcli.data.midnight import Midnights
from fitcli.data.notices import reading_remarks
from fitcli.data.options import ReadOptions
from fitcli.data.scan import BlockMaker, Scan
from fitcli.data.sources import ENCODING_HINT, is_undecodable
from fitcli.errors import DataError, UsageError, listed, quote
from fitcli.progress import Progress, unwatched

Result = TypeVar("Result")


def _paths_in(source: Any) -> list[str] | None:
    items = source if isinstance(source, list | tuple) else [source]
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return list(map(os.fspath, items))
    return None


def _columns_of(reader: Reader, options: ReadOptions) -> Columns:
    """With the kinds that --as gives them."""
    columns = Columns(reader.columns, reader.stream.name, getattr(reader, "look_further", None))
    for name, kind in options.as_:
        if column := columns.find(name) or columns.find_late(name):
            columns.all[columns.positions[column.name]] = overruled(column, kind)
    return columns


def _open_unless_empty(path: str, options: ReadOptions, notices: list[str]) -> Reader | None:
    with suppress(EmptySource):
        reader = open_file(path, options, is_alone=False)
        if reader.has_rows:
            return reader
        reader.stream.origin.close()
    notices.append(f"{'stdin' if path == '-' else path} has no rows")
    return None


class Table:
    """The first file gives the columns. The others are opened in turn, and their columns are matched by name."""

    copies = 1  # how many rows in a run stand for one of the source's; more where several targets are stacked

    def __init__(self, first: Reader, others: Sequence[str], options: ReadOptions, progress: Progress) -> None:
        self._first, self._others, self._options, self._progress = first, others, options, progress
        self.name = first.stream.name
        self.columns = _columns_of(first, options)
        self.is_empty = not others and not first.has_rows
        self.skips_bad_rows = options.skip_bad_rows
        self.notices: list[str] = []
        self.readings: dict[str, Reading] = {}  # of each column read, once a scan has ended
        self._earlier: dict[str, EarlierReading] = {}
        self._midnights: dict[str, Midnights] = {}  # a log may run on into the next file

    @classmethod
    def open(cls, source: Any, options: ReadOptions, progress: Progress = unwatched) -> "Table":
        """`source` is some paths, a mapping of columns, or anything with `__arrow_c_stream__`."""
        paths = _paths_in(source)
        if paths is None:
            from fitcli.data.formats.memory import open_in_memory

            table = cls(open_in_memory(source, options), (), options, progress)
        else:
            table = cls._of_files(paths, options, progress)
        table._check_date_format()
        table._check_given_kinds()
        return table

    @classmethod
    def _of_files(cls, paths: list[str], options: ReadOptions, progress: Progress) -> "Table":
        """It starts at the first file with rows, since only rows can show what the columns hold."""
        notices: list[str] = []
        for count, path in enumerate(paths[:-1], 1):
            if first := _open_unless_empty(path, options, notices):
                table = cls(first, paths[count:], options, progress)
                break
        else:
            table = cls(open_file(paths[-1], options, is_alone=len(paths) == 1), (), options, progress)
        table.notices += notices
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

        return cls(typed_in(name, cells, options), (), options, unwatched)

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
        for reader in self._readers():
            columns = self.columns if reader is self._first else _columns_of(reader, self._options)
            wanted = Wanted(
                numbers=self._positions(numbers, columns),
                labels=self._positions(labels, columns),
                echo=self._positions(echo, columns),
                keeps_every_row=keeps_every_row,
                lenient=tuple(name in lenient for name in numbers),
                defers_bad_cells=defers_bad_cells,
            )
            positions = dict(zip([*labels, *numbers], [*wanted.labels, *wanted.numbers], strict=True))
            yield from self._scan_file(reader, wanted, positions, work)

    def _readers(self) -> Iterator[Reader]:
        yield self._first
        for path in self._others:
            if reader := _open_unless_empty(path, self._options, self.notices):
                yield reader

    def _scan_file(
        self, reader: Reader, wanted: Wanted, positions: dict[str, int], work: Callable[[Block], Result]
    ) -> Iterator[Result]:
        earlier = {at: self._earlier[name] for name, at in positions.items() if name in self._earlier}
        midnights = {at: self._midnights[name] for name, at in positions.items() if name in self._midnights}
        readings = FileReadings(reader, wanted.numbers, self._options, earlier, midnights)
        maker = BlockMaker(reader, wanted, readings, self._options)
        source = reader.stream.origin
        for result in Scan(reader, maker, readings, work, self._options.live):
            self._progress(f"reading {source.name}", source.fetched, source.size or None)
            yield result
        source.close()
        for name, at in positions.items():
            self.readings[name] = reading = maker.reading(at)
            if at not in earlier or earlier[at].file:  # later files follow this one
                self._earlier[name] = EarlierReading(reading, source.name)
                if at in readings.midnights:
                    self._midnights[name] = readings.midnights[at]
        remarks = list(reader.remarks)
        if wanted.echo and len(reader.columns) > len(wanted.echo):
            remarks.append(f"left out the columns that {self.name} lacks")
        remarks += reading_remarks(readings, reader.columns)
        remarks += [remark for levels in maker.label_readers for remark in levels.remarks()]
        if remarks:
            self.notices.append(f"{source.name}: {'; '.join(remarks)}")

    def _positions(self, names: Sequence[str], columns: Columns) -> list[int]:
        positions = []
        for name in names:
            if (column := columns.named(name) or columns.find_late(name)) is None:
                raise DataError(
                    f"{columns.source} has no column {quote(name)}, which {self.name} has",
                    f"its columns are {listed(quote(column.name) for column in columns.all)}",
                )
            positions.append(columns.positions[column.name])
        return positions
