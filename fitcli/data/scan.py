"""One file's pieces converted to blocks of numbers and labels, in threads, and given in order."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.blocks import BadCells, Block, Echo, Places, Wanted
from fitcli.data.cells import numbers, units
from fitcli.data.cells.labels import LabelReader, missing_numbers
from fitcli.data.cells.readings import SERIAL, ColumnPiece, Reading
from fitcli.data.cells.shapes import missing_values, shapes_of
from fitcli.data.cells.typed import as_text, matrix_of, stored_kind
from fitcli.data.columns import Column
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, Parsed, Reader
from fitcli.data.infer import FileReadings, Findings
from fitcli.data.notices import bad_cell
from fitcli.data.options import ReadOptions
from fitcli.data.sources import decode
from fitcli.data.spool import Spool
from fitcli.errors import DataError, FitError, quote
from fitcli.threads import ordered_map, prompt_map

_NUMERIC_TYPES = (pa.float64().id, pa.int64().id)
_ISO_SHAPE = r"9999-99-99(?:[T ]99:99(?::99(?:\.9{1,6})?)?(Z|[-+]99:?99)?)?"


def _quickest_type(column: Column, readings: list[Reading], mark: str) -> Any:
    """The Arrow type in which a column of text is sure to be read as its text would be."""
    shapes, reading = set(shapes_of(column.cells)), readings[0]
    if reading.kind == "date" and not any(each.date_format for each in readings):
        iso = [re.fullmatch(_ISO_SHAPE, shape) for shape in shapes]
        if all(iso):
            return pa.timestamp("us", "UTC" if any(match and match[1] for match in iso) else None)
    is_serial = reading.date_format == SERIAL
    if not is_serial and (reading.kind != "number" or reading.unit):
        return pa.binary()
    if len(readings) > 1:  # whole numbers so far: a fraction must be seen as text, to settle its mark
        return pa.int64() if all(shape.lstrip("-").isdecimal() for shape in shapes) else pa.binary()
    is_plain = (is_serial or reading.decimal == mark) and not "".join(shapes).strip(f"9eE+-{mark}")
    return pa.float64() if is_plain else pa.binary()


class BlockMaker:
    """Parses the wanted columns of each piece of one file, and reads them. `make` may run in any thread."""

    def __init__(self, reader: Reader, wanted: Wanted, readings: FileReadings, options: ReadOptions) -> None:
        self._reader, self._wanted, self._readings, self._options = reader, wanted, readings, options
        self.positions = wanted.positions
        self._slots = {at: slot for slot, at in enumerate(self.positions)}
        self._spellings = {at: self._text_reading(at) for at in (*wanted.numbers, *wanted.labels)}
        self._missing_numbers = [
            (slot, value)
            for slot, at in enumerate(wanted.numbers)
            if readings.candidates[at][0].kind == "number"
            for value in missing_numbers(self._spellings[at])
        ]
        self.label_readers = [LabelReader(reader.columns[at], self._label_reading(at)) for at in wanted.labels]
        self._are_plain = [self._is_plain(at) for at in wanted.numbers]
        self._types_for: tuple[int, dict[int, Any], str] = (-1, {}, ".")

    def _text_reading(self, at: int) -> Reading:
        """The spellings of missing in the options, and those that the column had before unless the options differ."""
        before = self._readings.earlier[at].reading if at in self._readings.earlier else Reading("text")
        given, denied = self._options.na, self._options.not_na
        missing = {*given, *(spelling for spelling in before.missing or () if spelling not in denied)}
        kept = {*denied, *(spelling for spelling in before.not_missing or () if spelling not in given)}
        return Reading("text", missing=tuple(sorted(missing)) or None, not_missing=tuple(sorted(kept)) or None)

    def _label_reading(self, at: int) -> Reading:
        """With the decimal mark, by which 1,0 and 1 are one level."""
        column = self._reader.columns[at]
        if (column.kind != "number" and column.levels != ()) or column.stored_unit is not None:
            return self._spellings[at]
        return self._spellings[at]._replace(decimal=self._options.decimal or numbers.first_mark(column.cells))

    def _is_plain(self, at: int) -> bool:
        """Whether the column's doubles and integers need nothing done to them."""
        stored_unit, readings = self._reader.columns[at].stored_unit, self._readings.candidates[at]
        are_numbers = readings[0].kind == readings[-1].kind == "number"
        return are_numbers and units.ratio(stored_unit or "", readings[0].unit) == (1, 1)

    def reading(self, at: int) -> Reading:
        """How a column was read, once every piece has been."""
        spellings = self._spellings[at]
        if at in self._wanted.labels:
            spellings = self.label_readers[self._wanted.labels.index(at)].reading()
        if at not in self._readings.candidates:
            return spellings._replace(decimal=None)
        return self._readings.reading(at)._replace(missing=spellings.missing, not_missing=spellings.not_missing)

    def _types(self, changes: int, readings: dict[int, list[Reading]]) -> tuple[dict[int, Any], str]:
        """What to ask the reader for: a type for each column, and the one decimal mark that Arrow allows."""
        made_at, types, mark = self._types_for
        if made_at != changes:
            marks = [each[0].decimal for each in readings.values() if len(each) == 1]
            mark = max(numbers.MARKS, key=marks.count)
            types = dict.fromkeys(self.positions, pa.binary())
            for at in set(self._wanted.numbers) - set(self._wanted.labels):
                types[at] = _quickest_type(self._reader.columns[at], readings[at], mark)
            if not self._wanted.echo:
                only_labels = set(self._wanted.labels) - set(self._wanted.numbers)
                types |= dict.fromkeys(only_labels, pa.dictionary(pa.int32(), pa.binary()))
            self._types_for = (changes, types, mark)
        return types, mark

    def make(self, piece: Any, findings: Findings) -> Block | None:
        """None where a column can't be read until some later cell settles how; `findings` then says which."""
        changes, readings = self._readings.changes, dict(self._readings.candidates)
        types, mark = self._types(changes, readings)
        parsed = self._reader.parse(piece, types, mark, self._wanted.keeps_every_row)
        findings.remarks.update(parsed.remarks)
        places = Places(self._reader.stream.name, self._reader.row_word, parsed.lines)
        values, remainders, bad_cells = self._numbers(parsed.batch, readings, places, findings)
        if findings.ambiguities:
            return None
        for slot, missing in self._missing_numbers:
            values[slot, values[slot] == missing] = np.nan
        low, high = values.min(axis=1, initial=np.inf), values.max(axis=1, initial=-np.inf)
        complete = not values.size or bool(np.isfinite(low).all() and np.isfinite(high).all())
        labels = [
            levels.read(parsed.batch.column(self._slots[at]), partial(parsed.quoted, at) if parsed.quoted else None)
            for at, levels in zip(self._wanted.labels, self.label_readers, strict=True)
        ]
        block = Block(values, labels, places, low, high, unreadable=0, ragged=parsed.ragged, remainders=remainders)
        if not complete:
            error = partial(self._bad_cell, piece, places, readings | findings.fitting)
            block = self._without_bad_cells(block, bad_cells, error)
        if self._wanted.keeps_every_row:
            echo = self._echo(piece, parsed) if self._wanted.echo else None
            return block._replace(echo=echo, blank=partial(_blank_rows, block, parsed))
        return block if complete else _without_blank_rows(block, parsed)

    def with_days(self, block: Block) -> Block:
        """For each block in turn, since a log's times depend on the midnights before them."""
        for slot, at in enumerate(self._wanted.numbers):
            if (midnights := self._readings.midnights.get(at)) and midnights.are_counted:
                midnights.add_days(block.numbers[slot])
        values = block.numbers
        return block._replace(low=values.min(axis=1, initial=np.inf), high=values.max(axis=1, initial=-np.inf))

    def _without_bad_cells(
        self, block: Block, masks: dict[int, Array], error: Callable[[int, int], DataError]
    ) -> Block:
        """They become missing, unless they are refused."""
        values = block.numbers
        bad = np.isinf(values)
        for slot, mask in masks.items():
            bad[slot] |= mask
        if not bad.any():
            return block
        values[bad] = np.nan
        block = block._replace(low=values.min(axis=1), high=values.max(axis=1))
        bad[list(self._wanted.lenient)] = False
        bad_rows = bad.any(axis=0)
        if not bad_rows.any():
            return block
        if self._wanted.defers_bad_cells:
            return block._replace(bad_cells=BadCells(bad, error))
        if not self._options.skip_bad_rows:
            row = int(bad_rows.argmax())
            raise error(int(bad[:, row].argmax()), row)
        return block._replace(unreadable=int(bad_rows.sum()))

    def _texts(self, piece: Any, positions: list[int], every_row: bool) -> list[Any]:
        parsed = self._reader.parse(piece, dict.fromkeys(positions, pa.binary()), every_row=every_row)
        return list(map(as_text, parsed.batch.columns))

    def _echo(self, piece: Any, parsed: Parsed) -> Echo:
        positions = self._wanted.echo
        arrays = (parsed.batch.column(self._slots[at]) for at in positions)
        in_order = positions == list(range(len(self._reader.columns)))
        return Echo(
            texts=[None if stored_kind(array.type) else as_text(array) for array in arrays],
            cells=partial(self._texts, piece, positions, every_row=True),
            lines=parsed.verbatim if in_order else None,
        )

    def _numbers(
        self, batch: Any, readings: dict[int, list[Reading]], places: Places, findings: Findings
    ) -> tuple[Array, dict[int, Array], dict[int, Array]]:
        """The values, and by their row any remainders and which cells are bad."""
        count = len(self._wanted.numbers)
        if not batch.num_rows:
            return np.empty((count, 0)), {}, {}
        types = batch.schema.types
        plain = [slot for slot in range(count) if types[slot].id in _NUMERIC_TYPES and self._are_plain[slot]]
        if len(plain) == count > 0:
            return matrix_of(batch if count == batch.num_columns else batch.select(plain)), {}, {}
        values, remainders, bad_cells = np.empty((count, batch.num_rows)), {}, {}
        if plain:
            values[plain] = matrix_of(batch.select(plain))
        for slot in sorted(set(range(count)) - set(plain)):
            at = self._wanted.numbers[slot]
            own = ReadOptions(na=self._spellings[at].missing or (), not_na=self._spellings[at].not_missing or ())
            piece = ColumnPiece(batch.column(slot), missing_values(own), self._reader.columns[at].stored_unit)
            values[slot], rest = findings.read(at, piece, readings[at], places)
            bad_cells[slot] = np.isnan(values[slot]) & ~piece.missing
            if rest is not None:
                remainders[slot] = rest
            self._readings.observe(at, piece, values[slot], findings.fitting.get(at, readings[at])[0], findings)
        return values, remainders, bad_cells

    def _bad_cell(
        self, piece: Any, places: Places, readings: dict[int, list[Reading]], slot: int, row: int
    ) -> DataError:
        """The error for one cell, whose text takes a second parse."""
        at = self._wanted.numbers[slot]
        cell = decode(self._texts(piece, [at], self._wanted.keeps_every_row)[0][row].as_py()).strip()
        name = self._reader.columns[at].name
        problem, hint = bad_cell(cell, name, readings[at])
        return DataError(
            f"{places.of(row)}, column {quote(name)}: {quote(cell)} {problem}", hint if places.word else ""
        )


def _blank_rows(block: Block, parsed: Parsed) -> Array:
    """Which rows hold nothing but separators."""
    blank = np.asarray(np.isnan(block.numbers).all(axis=0))
    suspects = np.flatnonzero(blank)
    blank[suspects] = parsed.blank(suspects) if parsed.blank and len(suspects) else False
    return blank


def _without_blank_rows(block: Block, parsed: Parsed) -> Block:
    """They are not rows, so they don't count as dropped."""
    if not np.isnan(block.low).all():
        return block
    keep = np.flatnonzero(~_blank_rows(block, parsed))
    return block if len(keep) == block.numbers.shape[1] else block.take(keep)


Result = TypeVar("Result")


class _Attempt(NamedTuple):
    piece: Any
    findings: Findings
    result: Any = None
    error: FitError | None = None
    block: Block | None = None  # in place of the result, if its times still need their days


class Scan(Generic[Result]):
    """Pieces wait, on disk if need be, while a column's reading is in doubt."""

    def __init__(
        self, reader: Reader, maker: BlockMaker, readings: FileReadings, work: Callable[[Block], Result], is_live: bool
    ) -> None:
        self._reader, self._maker, self._readings, self._work, self._is_live = reader, maker, readings, work, is_live

    def _attempt(self, piece: Any) -> _Attempt:
        """Reads a piece with the candidates that remain so far. In any thread."""
        findings = Findings()
        try:
            block = self._maker.make(piece, findings)
            if self._readings.counts_midnights:
                return _Attempt(piece, findings, block=block)
            return _Attempt(piece, findings, None if block is None else self._work(block))
        except FitError as error:  # it stands only if the pieces before this one agree with its reading
            return _Attempt(piece, findings, error=error)

    def _result(self, attempt: _Attempt) -> Result:
        """For each piece in turn, once its readings are decided."""
        lacks_days = self._readings.counts_midnights and attempt.block is None
        if attempt.findings.ambiguities or lacks_days:  # the reading was settled while the piece was being read
            attempt = self._attempt(attempt.piece)
        if attempt.error:
            raise attempt.error
        result: Result = attempt.result if attempt.block is None else self._work(self._maker.with_days(attempt.block))
        self._readings.record(attempt.findings)
        return result

    def __iter__(self) -> Iterator[Result]:
        readings = self._readings
        waiting: Spool[Any] = Spool(LOOK_AHEAD_BYTES)
        each = prompt_map if self._reader.stream.origin.size is None else ordered_map
        for attempt in each(self._attempt, self._reader.pieces(self._maker.positions)):
            if not readings.agrees_with(attempt.findings):
                attempt = self._attempt(attempt.piece)
            readings.narrow(attempt.findings)
            if self._is_live:
                readings.decide()
            if not readings.is_undecided and not len(waiting):
                yield self._result(attempt)
                continue
            waiting.append(attempt.piece, self._reader.size_of(attempt.piece))
            if waiting.bytes > LOOK_AHEAD_BYTES:
                readings.apply_defaults()
            if not readings.is_undecided:
                yield from map(self._result, ordered_map(self._attempt, waiting))
                waiting = Spool(LOOK_AHEAD_BYTES)
        readings.decide()
        yield from map(self._result, ordered_map(self._attempt, waiting))
        readings.check()
