"""One file's pieces converted to blocks of numbers and labels, in threads, and given in order."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.blocks import BadCells, Block, Echo, Places, extremes
from fitcli.data.candidates import EarlierReading
from fitcli.data.cells import numbers
from fitcli.data.cells.labels import LabelReader, missing_numbers
from fitcli.data.cells.readings import ColumnPiece, Reading
from fitcli.data.cells.shapes import missing_values
from fitcli.data.cells.typed import as_text, matrix_of, stored_kind
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, Parsed, Reader
from fitcli.data.infer import ColumnReader, Findings
from fitcli.data.notices import bad_cell, reading_remarks
from fitcli.data.options import ReadOptions
from fitcli.data.sources import decode
from fitcli.data.spool import Spool
from fitcli.errors import DataError, FitError, quote
from fitcli.threads import ordered_map, prompt_map

Result = TypeVar("Result")
_PLAIN_TYPES = (pa.float64().id, pa.int64().id)


class Wanted(NamedTuple):
    """The positions of the columns to read, and what is to become of rows that are blank or have a bad cell."""

    numbers: list[int]
    labels: list[int]
    echo: list[int]
    keeps_every_row: bool
    lenient: list[bool]  # for each of the numbers, whether a bad cell counts as missing
    defers_bad_cells: bool


class _Attempt(NamedTuple):
    """A piece as it was read with the candidates that remained at the time."""

    piece: Any
    findings: dict[ColumnReader, Findings]  # of the columns that Arrow did not give as plain numbers
    result: Any = None
    error: FitError | None = None
    block: Block | None = None  # in place of the result, if its times still need their days


class FileScan(Generic[Result]):
    """The result of `work` on each block of a file. Pieces wait, on disk if need be, while a reading is in doubt."""

    def __init__(
        self, reader: Reader, wanted: Wanted, earlier: Mapping[int, EarlierReading], work: Callable[[Block], Result]
    ) -> None:
        self._reader, self._wanted, self._work = reader, wanted, work
        self._positions = list(dict.fromkeys([*wanted.numbers, *wanted.labels, *wanted.echo]))
        self._spellings = {at: _spellings_of_missing(reader.options, earlier.get(at)) for at in self._positions}
        self._numbers = {at: ColumnReader(reader.columns[at], reader, earlier.get(at)) for at in wanted.numbers}
        self._labels = {at: LabelReader(reader.columns[at], self._label_reading(at)) for at in wanted.labels}
        self._last_types: tuple[list[list[Reading]] | None, dict[int, Any], str] = (None, {}, ".")

    def _label_reading(self, at: int) -> Reading:
        """With the decimal mark, by which 1,0 and 1 are one level."""
        column = self._reader.columns[at]
        if (column.kind != "number" and column.levels != ()) or column.stored_unit is not None:
            return self._spellings[at]
        return self._spellings[at]._replace(decimal=self._reader.options.decimal or numbers.first_mark(column.cells))

    def __iter__(self) -> Iterator[Result]:
        waiting: Spool[Any] = Spool(LOOK_AHEAD_BYTES)
        each = prompt_map if self._reader.stream.origin.size is None else ordered_map
        for attempt in each(self._attempt, self._reader.pieces(self._positions)):
            if not all(column.agrees_with(findings) for column, findings in attempt.findings.items()):
                attempt = self._attempt(attempt.piece)
            for column, findings in attempt.findings.items():
                column.narrow(findings)
            if self._reader.options.live:
                self._decide(asks=True)
            if not self._is_undecided and not len(waiting):
                yield self._result(attempt)
                continue
            waiting.append(attempt.piece, self._reader.size_of(attempt.piece))
            if waiting.bytes > LOOK_AHEAD_BYTES:
                self._decide(asks=False)
            if not self._is_undecided:
                yield from map(self._result, ordered_map(self._attempt, waiting))
                waiting = Spool(LOOK_AHEAD_BYTES)
        self._decide(asks=True)
        yield from map(self._result, ordered_map(self._attempt, waiting))
        for column in self._numbers.values():
            column.check()

    @property
    def _is_undecided(self) -> bool:
        return any(column.is_undecided for column in self._numbers.values())

    @property
    def _counts_midnights(self) -> bool:
        return any(column.midnights and column.midnights.are_counted for column in self._numbers.values())

    def _decide(self, asks: bool) -> None:
        """Applies the defaults. If it `asks`, a column that they leave ambiguous is an error."""
        for column in self._numbers.values():
            column.apply_defaults(neighbours=self._numbers.values())
            if asks and column.ambiguity:
                raise column.ambiguity.question(column.name)

    def _attempt(self, piece: Any) -> _Attempt:
        """In any thread."""
        findings: dict[ColumnReader, Findings] = {}
        try:
            block = self._block(piece, findings)
            if block is None or self._counts_midnights:
                return _Attempt(piece, findings, block=block)
            return _Attempt(piece, findings, result=self._work(block))
        except FitError as error:  # it stands only if the pieces before this one agree with its reading
            return _Attempt(piece, findings, error=error)

    def _result(self, attempt: _Attempt) -> Result:
        """For each piece in turn, once its readings are decided."""
        lacks_days = self._counts_midnights and attempt.block is None
        if lacks_days or any(
            each.ambiguities for each in attempt.findings.values()
        ):  # it was read before that was settled
            attempt = self._attempt(attempt.piece)
        if attempt.error:
            raise attempt.error
        result: Result = attempt.result if attempt.block is None else self._work(self._with_days(attempt.block))
        for column, findings in attempt.findings.items():
            column.record(findings)
        return result

    def _with_days(self, block: Block) -> Block:
        """A log's times depend on the midnights in the blocks before."""
        for column, values in zip(self._numbers.values(), block.numbers, strict=True):
            if column.midnights and column.midnights.are_counted:
                column.midnights.add_days(values)
        return block.holding(block.numbers)

    def _types(self, candidates: list[list[Reading]]) -> tuple[dict[int, Any], str]:
        """The quickest type for each column, and the one decimal mark that Arrow allows. They seldom change."""
        last_candidates, types, mark = self._last_types
        if candidates != last_candidates:
            marks = [each[0].decimal for each in candidates if len(each) == 1]
            mark = max(numbers.MARKS, key=marks.count)
            as_labels = pa.binary() if self._wanted.echo else pa.dictionary(pa.int32(), pa.binary())
            types = dict.fromkeys(self._positions, pa.binary()) | dict.fromkeys(self._labels, as_labels)
            for (at, column), own in zip(self._numbers.items(), candidates, strict=True):
                types[at] = pa.binary() if at in self._labels else column.quickest_type(own, mark)
            self._last_types = candidates, types, mark
        return types | {at: pa.binary() for at, labels in self._labels.items() if labels.has_many_levels}, mark

    def _block(self, piece: Any, findings: dict[ColumnReader, Findings]) -> Block | None:
        """None where a column can't be read until some later cell settles how; `findings` then says which."""
        wanted, candidates = self._wanted, [column.candidates for column in self._numbers.values()]
        parsed = self._reader.parse(piece, *self._types(candidates), every_row=wanted.keeps_every_row)
        places = Places(self._reader.stream.name, self._reader.row_word, parsed.lines)
        values, remainders = self._values(parsed.batch, places, findings)
        if any(each.ambiguities for each in findings.values()):
            return None
        labels = [self._labels[at].read(parsed.column(at), partial(parsed.quoted, at)) for at in wanted.labels]
        block = Block(values, labels, places, *extremes(values), ragged=parsed.ragged, remainders=remainders)
        is_complete = not values.size or bool(np.isfinite([block.low, block.high]).all())
        if not is_complete:
            block = self._without_bad_cells(block, partial(self._bad_cell, piece, places, findings))
        if wanted.keeps_every_row:
            echo = self._echo(piece, parsed) if wanted.echo else None
            return block._replace(echo=echo, blank=partial(_blank_rows, block, parsed))
        if is_complete or not np.isnan(block.low).all() or not (blank := _blank_rows(block, parsed)).any():
            return block
        return block.take(np.flatnonzero(~blank))  # they are not rows, so they don't count as dropped

    def _values(
        self, batch: Any, places: Places, findings: dict[ColumnReader, Findings]
    ) -> tuple[Array, dict[int, Array]]:
        """The numbers, with NaN for a missing cell and infinity for a bad one; and by their row, any remainders."""
        count, columns, remainders = len(self._numbers), self._numbers.values(), dict[int, Array]()
        values = np.empty((count, batch.num_rows))
        if not values.size:
            return values, remainders
        types = batch.schema.types
        plain = {slot for slot, column in enumerate(columns) if column.is_plain and types[slot].id in _PLAIN_TYPES}
        if len(plain) == count:
            values = matrix_of(batch if count == batch.num_columns else batch.select(sorted(plain)))
        elif plain:
            values[sorted(plain)] = matrix_of(batch.select(sorted(plain)))
        for slot, (at, column) in enumerate(self._numbers.items()):
            spellings = self._spellings[at]
            if slot not in plain:
                missing = missing_values(spellings.missing or (), spellings.not_missing or ())
                piece = ColumnPiece(batch.column(slot), missing, self._reader.columns[at].stored_unit)
                values[slot], rest, findings[column] = column.read(piece, places)
                values[slot, np.isnan(values[slot]) & ~piece.missing] = np.inf
                if rest is not None:
                    remainders[slot] = rest
            if spellings.missing and column.candidates[0].kind == "number":
                values[slot, np.isin(values[slot], missing_numbers(spellings))] = np.nan
        return values, remainders

    def _without_bad_cells(self, block: Block, error: Callable[[int, int], DataError]) -> Block:
        """They become missing, unless they are refused."""
        bad = np.isinf(block.numbers)
        if not bad.any():
            return block
        block.numbers[bad] = np.nan
        block = block.holding(block.numbers)
        bad[self._wanted.lenient] = False
        if bad.any() and self._wanted.defers_bad_cells:
            return block._replace(bad_cells=BadCells(bad, error))
        if bad.any() and not self._reader.options.skip_bad_rows:
            row, slot = np.argwhere(bad.T)[0].tolist()
            raise error(slot, row)
        return block

    def _texts(self, piece: Any, positions: list[int]) -> list[Any]:
        """Some columns as they are written, which takes a second parse."""
        types = dict.fromkeys(positions, pa.binary())
        parsed = self._reader.parse(piece, types, every_row=self._wanted.keeps_every_row)
        return list(map(as_text, parsed.batch.columns))

    def _echo(self, piece: Any, parsed: Parsed) -> Echo:
        positions = self._wanted.echo
        return Echo(
            texts=[None if stored_kind(array.type) else as_text(array) for array in map(parsed.column, positions)],
            cells=partial(self._texts, piece, positions),
            lines=parsed.verbatim if positions == list(range(len(self._reader.columns))) else None,
        )

    def _bad_cell(
        self, piece: Any, places: Places, findings: dict[ColumnReader, Findings], slot: int, row: int
    ) -> DataError:
        at, column = list(self._numbers.items())[slot]
        cell, name = decode(self._texts(piece, [at])[0][row].as_py()).strip(), column.name
        problem, hint = bad_cell(cell, name, findings[column].fitting if column in findings else column.candidates)
        where = f"{places.of(row)}, column {quote(name)}"
        return DataError(f"{where}: {quote(cell)} {problem}", hint if places.word else "")

    # Once every piece has been read

    def reading(self, at: int) -> EarlierReading:
        """How a column was read, for a later file or a saved model to follow."""
        file = self._reader.stream.origin.name
        text = self._labels[at].reading() if at in self._labels else self._spellings[at]
        if (column := self._numbers.get(at)) is None:
            return EarlierReading(text._replace(decimal=None), file)
        reading = column.reading()._replace(missing=text.missing, not_missing=text.not_missing)
        return EarlierReading(reading, file, column.midnights)

    def remarks(self) -> list[str]:
        of_labels = [remark for labels in self._labels.values() for remark in labels.remarks()]
        return [*reading_remarks(self._numbers.values()), *of_labels]


def _spellings_of_missing(options: ReadOptions, earlier: EarlierReading | None) -> Reading:
    """Those in the options, and those that the column had before unless the options differ."""
    before = earlier.reading if earlier else Reading("text")
    missing = {*options.na, *(spelling for spelling in before.missing or () if spelling not in options.not_na)}
    kept = {*options.not_na, *(spelling for spelling in before.not_missing or () if spelling not in options.na)}
    return Reading("text", missing=tuple(sorted(missing)) or None, not_missing=tuple(sorted(kept)) or None)


def _blank_rows(block: Block, parsed: Parsed) -> Array:
    """Which rows hold nothing but separators."""
    blank = np.asarray(np.isnan(block.numbers).all(axis=0))
    suspects = np.flatnonzero(blank)
    blank[suspects] = parsed.blank(suspects) if parsed.blank and len(suspects) else False
    return blank
