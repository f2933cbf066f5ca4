"""A piece of a file converted to a block of numbers and labels."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.blocks import Block, Echo, Places, Wanted
from fitcli.data.cells import dates, numbers
from fitcli.data.cells.labels import LabelReader
from fitcli.data.cells.readings import Doubt, Evidence, Readings
from fitcli.data.cells.shapes import MISSING_VALUES, Cells, shape_of
from fitcli.data.formats.reader import Parsed, Reader
from fitcli.data.options import ReadOptions
from fitcli.data.sources import ENCODING_HINT, decode, is_undecodable
from fitcli.errors import DataError, quote

_NUMERIC_TYPES = (pa.float64().id, pa.int64().id)
_ISO_SHAPE = r"9999-99-99(?:[T ]99:99(?::99(?:\.9{1,6})?)?(Z|[-+]99:?99)?)?"


class BlockMaker:
    def __init__(self, reader: Reader, wanted: Wanted, readings: Readings, options: ReadOptions) -> None:
        self._reader, self._wanted, self._readings, self._options = reader, wanted, readings, options
        self._missing = (*MISSING_VALUES, *options.na)
        spelled = (numbers.read_number(text, "," if "," in text else ".") for text in options.na)
        self._missing_values = [value for value in spelled if value is not None]
        columns = reader.columns
        self._is_date = [columns[at].kind == "date" for at in wanted.numbers]
        self._levels = [
            LabelReader(columns[at].kind == "number", readings.known.get(at), options, self._missing_values)
            for at in wanted.labels
        ]
        self.positions = wanted.positions
        self._slots = {at: slot for slot, at in enumerate(self.positions)}
        self._types_for: tuple[int, dict[int, Any], str] = (-1, {}, ".")

    def _types(self, known: dict[int, str]) -> tuple[dict[int, Any], str]:
        """The quickest Arrow type in which each column is sure to be read as its text would be."""
        settled, types, mark = self._types_for
        if settled != len(known):
            marks = [known[at] for at in self._wanted.numbers if known.get(at) in numbers.MARKS]
            mark = max(numbers.MARKS, key=marks.count)
            types = dict.fromkeys(self._wanted.positions, pa.binary())
            for at in self._wanted.numbers:
                if at not in self._wanted.labels:
                    types[at] = self._number_type(at, known.get(at), mark)
            if not self._wanted.echo:
                types |= dict.fromkeys(
                    set(self._wanted.labels) - set(self._wanted.numbers), pa.dictionary(pa.int32(), pa.binary())
                )
            self._types_for = (len(known), types, mark)
        return types, mark

    def _number_type(self, at: int, reading: str | None, mark: str) -> Any:
        column = self._reader.columns[at]
        shapes = set(shape_of("\0".join(column.cells)).split("\0")) if column.cells else set()
        if column.kind == "date":
            iso = [re.fullmatch(_ISO_SHAPE, shape) for shape in shapes]
            if not all(iso) or (shapes and self._options.date_format):
                return pa.binary()
            return pa.timestamp("us", "UTC" if any(match and match[1] for match in iso) else None)
        if reading is None:  # whole numbers so far: a fraction must be seen as text, to settle its mark
            return pa.int64() if all(shape.lstrip("-").isdecimal() for shape in shapes) else pa.binary()
        is_plain = reading == mark and not "".join(shapes).strip(f"9eE+-{mark}")
        return pa.float64() if is_plain else pa.binary()

    def make(self, piece: Any, evidence: Evidence) -> Block | None:
        """None where a column can't be read until some later cell settles how; `evidence` then says which."""
        known = dict(self._readings.known)
        types, mark = self._types(known)
        parsed = self._reader.parse(piece, types, mark, self._wanted.keeps_every_row)
        evidence.remarks.update(parsed.remarks)
        places = Places(self._reader.stream.name, self._reader.row_word, parsed.lines)
        values, bad_cells = self._numbers(parsed.batch, known, places, evidence)
        if evidence.doubts:
            return None
        for missing in self._missing_values:
            values[(values == missing) & ~np.array(self._is_date, bool)[:, None]] = np.nan
        low, high = values.min(axis=1, initial=np.inf), values.max(axis=1, initial=-np.inf)
        complete = not values.size or bool(np.isfinite(low).all() and np.isfinite(high).all())
        unreadable = 0
        if not complete:
            bad = np.isinf(values)
            for slot, mask in bad_cells.items():
                bad[slot] |= mask
            values[bad] = np.nan
            bad[list(self._wanted.lenient)] = False
            if bad.any():
                if not self._options.skip_bad_rows:
                    raise self._bad_cell(piece, bad, places, known | evidence.found)
                unreadable = int(bad.any(axis=0).sum())
                low, high = values.min(axis=1), values.max(axis=1)
        labels = [
            levels.read(parsed.batch.column(self._slots[at]))
            for at, levels in zip(self._wanted.labels, self._levels, strict=True)
        ]
        block = Block(values, labels, places, low, high, unreadable, parsed.ragged)
        if self._wanted.keeps_every_row:
            return block._replace(echo=self._echo(piece, parsed)) if self._wanted.echo else block
        return block if complete else _without_blank_rows(block, parsed)

    def _echo(self, piece: Any, parsed: Parsed) -> Echo:
        positions = self._wanted.echo

        def cells() -> list[Any]:
            return list(self._reader.parse(piece, dict.fromkeys(positions, pa.binary()), every_row=True).batch.columns)

        arrays = (parsed.batch.column(self._slots[at]) for at in positions)
        in_order = positions == list(range(len(self._reader.columns)))
        return Echo(
            [array if array.type == pa.binary() else None for array in arrays],
            cells,
            parsed.verbatim if in_order else None,
        )

    def _numbers(
        self, batch: Any, known: dict[int, str], places: Places, evidence: Evidence
    ) -> tuple[Array, dict[int, Array]]:
        count = len(self._wanted.numbers)
        typed = [slot for slot, kind in enumerate(batch.schema.types[:count]) if kind.id in _NUMERIC_TYPES]
        if not batch.num_rows:
            return np.empty((count, 0)), {}
        if len(typed) == count > 0:
            return _matrix(batch if count == batch.num_columns else batch.select(typed)), {}
        values, bad_cells = np.empty((count, batch.num_rows)), {}
        if typed:
            values[typed] = _matrix(batch.select(typed))
        for slot in sorted(set(range(count)) - set(typed)):
            array, at = batch.column(slot), self._wanted.numbers[slot]
            if pa.types.is_timestamp(array.type):
                microseconds = _matrix(pa.record_batch([array.view(pa.int64())], ["moment"]))
                values[slot] = microseconds / dates.MICROSECONDS_A_DAY
                continue
            cells = Cells.of(array)
            missing = cells.missing(self._missing)
            values[slot] = self._read(cells, missing, at, known.get(at), places, evidence)
            values[slot, missing] = np.nan
            bad_cells[slot] = np.isnan(values[slot]) & ~missing
        return values, bad_cells

    def _read(
        self, cells: Cells, missing: Array, at: int, reading: str | None, places: Places, evidence: Evidence
    ) -> Array:
        is_date = self._reader.columns[at].kind == "date"
        read, choices = (dates.read_dates, dates.ORDERS) if is_date else (numbers.read_numbers, numbers.MARKS)
        values = read(cells, reading or choices[0])
        if reading is None:
            other = read(cells, choices[1])
            deciding = np.flatnonzero((np.isnan(values) != np.isnan(other)) & ~missing)
            differing = np.flatnonzero((np.abs(values - other) > 0) & ~missing)
            if len(deciding):
                second = bool(np.isnan(values[deciding[0]]))
                reading = evidence.found[at] = choices[second]
                values = other if second else values
            elif len(differing):
                evidence.doubts[at] = Doubt(places.of(differing[0]), cells.text(differing[0]).strip())
        if not is_date and at not in evidence.doubts:
            evidence.features[at] = numbers.features_of(cells.shapes, reading or choices[0])
        return values

    def _bad_cell(self, piece: Any, bad: Array, places: Places, known: dict[int, str]) -> DataError:
        row = int(bad.any(axis=0).argmax())
        at = self._wanted.numbers[int(bad[:, row].argmax())]
        column = self._reader.columns[at]
        text = self._reader.parse(piece, {at: pa.binary()}, every_row=self._wanted.keeps_every_row).batch.column(0)
        cell = decode(text[row].as_py()).strip()
        problem, hint = ("is not a number", "correct the cell, name it as missing with --na, or pass --skip-bad-rows")
        values = [numbers.read_number(cell, mark) for mark in numbers.MARKS]
        if is_undecodable(cell):
            hint = ENCODING_HINT
        elif column.kind == "date":
            problem = "is not a date" + (f" when read as {known[at]}" if at in known else "")
            hint = "correct the cell, give the --date-format, or pass --skip-bad-rows"
        elif "inf" in cell.lower() or any(value and np.isinf(value) for value in values):
            problem = "is not a finite number"
        elif at in known and any(value is not None for value in values):
            problem = f"is not a number with the column's decimal mark, {quote(known[at])}"
            hint = "correct the cell, give the mark with --decimal, or pass --skip-bad-rows"
        return DataError(
            f"{places.of(row)}, column {quote(column.name)}: {quote(cell)} {problem}", hint if places.word else ""
        )


def _matrix(batch: Any) -> Array:
    tensor = np.asarray(batch.to_tensor(null_to_nan=True, row_major=False)).T
    return tensor if tensor.flags.writeable else tensor.copy()


def _without_blank_rows(block: Block, parsed: Parsed) -> Block:
    """Rows of bare separators are not rows, so they don't count as dropped."""
    if parsed.blank is None or not np.isnan(block.low).all():
        return block
    suspects = np.flatnonzero(np.isnan(block.numbers).all(axis=0))
    if not len(suspects):
        return block
    keep = np.delete(np.arange(block.numbers.shape[1]), suspects[parsed.blank(suspects)])
    return block._replace(
        numbers=block.numbers[:, keep],
        labels=[labels.take(keep) for labels in block.labels],
        places=block.places.take(keep),
    )
