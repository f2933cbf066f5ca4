"""One or more files as one table, read once, in blocks, in threads."""

import csv
import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from fitcli.data.blocks import Block, Wanted
from fitcli.data.cells.convert import BlockMaker
from fitcli.data.cells.readings import Doubt, Evidence, Readings
from fitcli.data.columns import Columns, Kind
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, Reader
from fitcli.data.formats.text import DelimitedReader
from fitcli.data.options import ReadOptions
from fitcli.data.sources import ENCODING_HINT, Stream, as_utf8, encode, is_undecodable, open_stream
from fitcli.data.spool import Spool
from fitcli.errors import DataError, FitError, UsageError, listed, quote
from fitcli.progress import Progress, unwatched
from fitcli.threads import ordered_map, prompt_map

Result = TypeVar("Result")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def _refuse(options: ReadOptions, fields: Sequence[str], name: str, kind: str) -> None:
    for field in fields:
        if getattr(options, field) is not None:
            raise UsageError(f"--{field} can't apply to {name}, which is {kind}")


def _open(path: str, options: ReadOptions, alone: bool) -> Reader:
    """Among several files an option may be meant for another, so only a lone file refuses one."""
    stream = open_stream(path)
    start = stream.peek(4)
    if start == b"PAR1" and not stream.peek(5)[4:].isalnum() and stream.peek(5)[4:] not in b",;\t |":
        from fitcli.data.formats.parquet import ParquetReader

        _refuse(options, ("delimiter", "header", "skip", "sheet", "encoding") * alone, stream.name, "Parquet")
        return ParquetReader(stream, options)
    if start in _WORKBOOK_STARTS:
        from fitcli.data.formats.workbook import sheet_as_text

        _refuse(options, ("delimiter", "encoding") * alone, stream.name, "a workbook")
        text, remarks = sheet_as_text(stream, options.sheet, options.decimal or ".")
        reader = DelimitedReader(text, options._replace(delimiter=","))
        reader.row_word = "row"
        reader.remarks[:0] = remarks
        return reader
    _refuse(options, ("sheet",) * alone, stream.name, "not a workbook")
    return DelimitedReader(as_utf8(stream, options.encoding), options)


class Table:
    def __init__(self, first: Reader, others: Sequence[str], options: ReadOptions, progress: Progress) -> None:
        self._first, self._others, self._options, self._progress = first, others, options, progress
        self.name = first.stream.name
        self.columns = Columns(first.columns, self.name)
        self.is_empty = not others and not first.has_rows
        self.skips_bad_rows = options.skip_bad_rows
        self.notices: list[str] = []

    @classmethod
    def open(cls, paths: Sequence[str], options: ReadOptions, progress: Progress = unwatched) -> "Table":
        first = _open(paths[0], options, len(paths) == 1)
        while len(paths) > 1 and not first.has_rows:  # only rows can show what the columns hold
            first.stream.origin.close()
            first, paths = _open(paths[1], options, False), paths[1:]
        if (
            options.date_format
            and first.has_rows
            and all(column.kind not in ("date", "empty") for column in first.columns)
        ):
            raise UsageError(
                f"--date-format can't apply: no column of {first.stream.name} is written {options.date_format}"
            )
        return cls(first, paths[1:], options, progress)

    @classmethod
    def of_cells(cls, name: str, cells: dict[str, str], options: ReadOptions) -> "Table":
        """One row given on the command line, read as it would be in a file."""
        text = io.StringIO()
        csv.writer(text).writerows([cells.keys(), cells.values()])
        options = options._replace(delimiter=",", header=True)
        reader = DelimitedReader(Stream(io.BytesIO(encode(text.getvalue())), name), options)
        reader.row_word = ""
        return cls(reader, (), options, unwatched)

    def adopt(self, kinds: Mapping[str, Kind], needed: Collection[str]) -> None:
        """Read columns under a saved model's names for them, and as the kind that they were in training."""
        for name in dict.fromkeys([*needed, *kinds]):
            column = self.columns.named(name)
            if column is None and name in needed:
                garbled = not name.isascii() and any(map(is_undecodable, self.columns.positions))
                hint = f"it has {listed(map(quote, self.columns.positions))}"
                if self._first.row_word == "":
                    raise UsageError(f"the model needs a value for {quote(name)}", f"add --at {name}=VALUE")
                raise DataError(
                    f"{self.name} has no column {quote(name)}, which the model needs",
                    ENCODING_HINT if garbled else hint,
                )
            if column is not None:
                at = self.columns.positions[name] = self.columns.positions[column.name]
                self.columns.all[at] = column._replace(kind=kinds.get(name, column.kind))

    def scan(
        self,
        numbers: Sequence[str],
        labels: Sequence[str],
        work: Callable[[Block], Result],
        echo: Sequence[str] = (),
        keeps_every_row: bool = False,
        lenient: Collection[str] = (),
    ) -> Iterator[Result]:
        """The result of `work` on each block of the named columns, in file order."""
        read_as: dict[str, str] = {}
        for number in range(1 + len(self._others)):
            reader = _open(self._others[number - 1], self._options, False) if number else self._first
            columns = Columns(reader.columns, reader.stream.name)
            positions = [[self._position(name, columns) for name in names] for names in (numbers, labels, echo)]
            wanted = Wanted(
                positions[0], positions[1], positions[2], keeps_every_row, tuple(name in lenient for name in numbers)
            )
            if echo and len(reader.columns) > len(echo):
                reader.remarks.append(f"left out the columns that {self.name} lacks")
            for name, at in zip(numbers, wanted.numbers, strict=True):
                is_date = self.columns[name].kind == "date"
                if is_date != (reader.columns[at].kind == "date"):  # the first file says what a column is
                    reader.columns[at] = reader.columns[at]._replace(kind="date" if is_date else "number")
            named = dict(zip(wanted.numbers, numbers, strict=True))
            earlier = {at: read_as[name] for at, name in named.items() if name in read_as}
            readings = Readings(reader, wanted.numbers, self._options, earlier)
            source = reader.stream.origin
            for result in _Scan(reader, BlockMaker(reader, wanted, readings, self._options), readings, work):
                self._progress(f"reading {source.name}", source.fetched, source.size)
                yield result
            source.close()
            read_as |= {name: readings.known[at] for at, name in named.items() if at in readings.known}
            if remarks := reader.remarks + readings.remarks():
                self.notices.append(f"{source.name}: {'; '.join(remarks)}")

    def _position(self, name: str, columns: Columns) -> int:
        if (column := columns.named(name)) is None:
            raise DataError(
                f"{columns.source} has no column {quote(name)}, which {self.name} has",
                f"its columns are {listed(quote(column.name) for column in columns.all)}",
            )
        return columns.positions[column.name]


class _Attempt(NamedTuple):
    piece: Any
    evidence: Evidence
    result: Any = None
    error: FitError | None = None


class _Scan(Generic[Result]):
    """One file's results in order. Pieces wait, on disk if need be, while a column's reading is open."""

    def __init__(self, reader: Reader, maker: BlockMaker, readings: Readings, work: Callable[[Block], Result]) -> None:
        self._reader, self._maker, self._readings, self._work = reader, maker, readings, work

    def _attempt(self, piece: Any) -> _Attempt:
        evidence = Evidence()
        try:
            block = self._maker.make(piece, evidence)
            return _Attempt(piece, evidence, None if block is None else self._work(block))
        except FitError as error:  # it stands only if the pieces before this one agree with its reading
            return _Attempt(piece, evidence, error=error)

    def _result(self, attempt: _Attempt) -> Result:
        if not self._readings.learn(attempt.evidence) or attempt.evidence.doubts:
            attempt = self._attempt(attempt.piece)
            self._readings.learn(attempt.evidence)
        if attempt.error:
            raise attempt.error
        result: Result = attempt.result
        return result

    def __iter__(self) -> Iterator[Result]:
        readings = self._readings
        waiting: Spool[Any] = Spool(LOOK_AHEAD_BYTES)
        doubts: dict[int, Doubt] = {}
        each = prompt_map if self._reader.stream.origin.size is None else ordered_map
        for attempt in each(self._attempt, self._reader.pieces(self._maker.positions)):
            readings.learn(attempt.evidence)
            doubts = {at: doubt for at, doubt in (attempt.evidence.doubts | doubts).items() if at not in readings.known}
            if not doubts and not len(waiting):
                yield self._result(attempt)
                continue
            waiting.append(attempt.piece, self._reader.size_of(attempt.piece))
            if waiting.bytes > LOOK_AHEAD_BYTES:
                for at, doubt in doubts.items():
                    readings.settle_by_custom(at, doubt)
            if all(at in readings.known for at in doubts):
                yield from map(self._result, ordered_map(self._attempt, waiting))
                waiting = Spool(LOOK_AHEAD_BYTES)
        for at, doubt in doubts.items():
            readings.settle_by_custom(at, doubt)
            if at not in readings.known:
                raise readings.question(at, doubt)
        yield from map(self._result, ordered_map(self._attempt, waiting))
