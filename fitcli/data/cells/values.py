"""One column of a piece, read in a given way."""

from typing import Any

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells import dates, numbers
from fitcli.data.cells.date_formats import DAY_FIRST
from fitcli.data.cells.readings import MINUTES, PACKED, SERIAL, Reading
from fitcli.data.cells.shapes import Cells, Values, values_of
from fitcli.data.cells.typed import as_text, parts_of, stored_kind, stored_values

_LARGEST_SERIAL = 150_000  # the year 2310; anything larger is some other way of writing a date


def read_text(cells: Cells, reading: Reading) -> Values:
    """NaN where a cell does not fit the reading."""
    if reading.kind == "number":
        return Values(numbers.read_numbers(cells, reading.decimal or ".", reading.unit))
    if reading.date_format == SERIAL:
        serials = numbers.read_numbers(cells, ".", "")
        if any("," in shape for shape in cells.shapes):  # which is a decimal comma, unless it marks the thousands
            is_whole_date = (serials > 10_000) & (serials < _LARGEST_SERIAL)
            serials = np.where(is_whole_date, serials, numbers.read_numbers(cells, ",", ""))
        return Values(_serial_days(serials))
    if reading.kind == "duration" and reading.date_format in (None, MINUTES):
        from fitcli.data.cells.durations import read_durations

        return Values(read_durations(cells, minutes_first=reading.date_format == MINUTES))
    style = reading.date_format or reading.order or DAY_FIRST
    found = dates.read_dates(cells, style, reading.first_year or dates.USUAL_FIRST_YEAR)
    return found if reading.kind == "date" else Values(found.numbers)


def _serial_days(serials: Array) -> Array:
    return np.where((serials > 0) & (serials < _LARGEST_SERIAL), serials - dates.SERIAL_OF_1970, np.nan)


def _is_stored_as(arrow_type: Any, reading: Reading) -> bool:
    """Whether such cells are values already. Any others are read from their text, if only to be refused."""
    kind = "number" if pa.types.is_boolean(arrow_type) else stored_kind(arrow_type)
    if kind == "number" and reading.date_format == SERIAL:
        return True
    return kind == reading.kind


def _what_matters(reading: Reading, shapes: list[str]) -> Reading:
    """Without what can't change how cells of these shapes are parsed, so that rivals need not parse them again."""
    if reading.order and all(dates.spelling(each, reading.order) == dates.spelling(each, DAY_FIRST) for each in shapes):
        return reading._replace(order=DAY_FIRST)
    if reading.decimal and not any("." in shape or "," in shape for shape in shapes):
        return reading._replace(decimal=".")
    return reading


class ColumnPiece:
    """The work that every reading shares is done once."""

    def __init__(self, array: Any, missing_spellings: tuple[str, ...], stored_unit: str | None) -> None:
        self._array, self._missing_spellings, self._stored_unit = array, missing_spellings, stored_unit
        self._parts = parts_of(array)
        self._texts: dict[tuple[int, ...], tuple[Cells, Array]] = {}
        self._found: dict[Reading, Values] = {}
        self.missing = np.ones(len(array), bool)  # known once it has been read

    @property
    def shapes(self) -> list[str]:
        return [shape for cells, _ in self._texts.values() for shape in cells.shapes]

    def texts(self, rows: Array) -> list[str]:
        text = as_text(self._array)
        return [text[row].as_py().decode("utf-8", "surrogateescape").strip() for row in rows.tolist()]

    def read(self, reading: Reading) -> Values:
        are_packed = reading.date_format == PACKED and self._array.type == pa.int64() and not self._array.null_count
        are_packed = are_packed and not any(map(str.isdecimal, self._missing_spellings))
        if are_packed and (days := dates.packed_days(values_of(self._array, np.int64))) is not None:
            self.missing[:] = False
            return Values(days)
        written = tuple(at for at, part in enumerate(self._parts) if not _is_stored_as(part.type, reading))
        found = [self._read_stored(part, reading) for at, part in enumerate(self._parts) if at not in written]
        if written:
            found.append(self._read_written(written, reading))
        values, remainders = found[0]
        for more, more_remainders in found[1:]:
            values = np.where(np.isnan(values), more, values)
            if more_remainders is not None:
                remainders = more_remainders if remainders is None else remainders + more_remainders
        if reading.day_starts is not None:
            values = np.where(values < reading.day_starts, values + 1, values)
        return Values(values, remainders)

    def _read_stored(self, part: Any, reading: Reading) -> Values:
        found = stored_values(part)
        self.missing &= np.isnan(found.numbers)
        if reading.kind == "number" and self._stored_unit is not None:
            return Values(numbers.in_unit(found.numbers, self._stored_unit, reading.unit))
        is_serial = reading.date_format == SERIAL and not pa.types.is_temporal(part.type)
        return Values(_serial_days(found.numbers)) if is_serial else found

    def _read_written(self, written: tuple[int, ...], reading: Reading) -> Values:
        if written not in self._texts:
            cells = Cells.of(as_text(*(self._parts[at] for at in written)))
            self._texts[written] = cells, cells.missing(self._missing_spellings)
        cells, missing = self._texts[written]
        self.missing &= missing
        key = _what_matters(reading, cells.shapes)
        if key not in self._found:
            self._found[key] = read_text(cells, reading)
            self._found[key].numbers[missing] = np.nan
        return self._found[key]
