"""How one column is read, and its cells read in that way.

A saved model keeps each column's reading, so that new data is read as its training data was.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells import dates, numbers
from fitcli.data.cells.dates import DAY_FIRST
from fitcli.data.cells.shapes import Cells, Numbers
from fitcli.data.cells.typed import as_text, parts_of, stored_kind, stored_values
from fitcli.data.sources import decode
from fitcli.errors import UsageError

SERIAL = "serial"  # in place of a date format: a spreadsheet's count of days
HOURS = "%H:%M"
MINUTES = "%M:%S"  # a format that also takes 1:01:00, for the cells that reach an hour
_LARGEST_SERIAL = 150_000  # the year 2310; anything larger is some other way of writing a date
_CHOICES = {
    "kind": ("number", "date", "duration", "text"),
    "decimal": numbers.MARKS,
    "order": (*dates.ORDERS, dates.TIME_ALONE),
}


class Reading(NamedTuple):
    """A field is None where it does not apply, or where no cell depended on it."""

    kind: Literal["number", "date", "duration", "text"]
    decimal: str | None = None
    has_thousands: bool | None = None  # true if thousands were marked
    unit: str | None = None  # such as "ms", "%" or "$"; empty for bare numbers; None passes over % and $
    may_be_shares: bool | None = None  # whether the numbers are as small as 0.3, which a sheet may show as 30%
    date_format: str | None = None  # as for strptime, or SERIAL
    order: str | None = None  # one of dates.ORDERS; or TIME_ALONE, for times on 1970-01-01
    first_year: int | None = None  # of the hundred that two-digit years stand for
    day_starts: float | None = None  # in days: an earlier time of day is one after midnight
    counts_midnights: bool | None = None  # true for a log of several days
    may_pause: bool | None = None  # true if such a log may pause for over six hours
    missing: tuple[str, ...] | None = None  # spellings beyond the usual ones
    not_missing: tuple[str, ...] | None = None

    def to_json(self) -> dict[str, Any]:
        given = {field: value for field, value in self._asdict().items() if value is not None}
        return {field: list(value) if isinstance(value, tuple) else value for field, value in given.items()}

    @classmethod
    def from_json(cls, value: object) -> "Reading":
        if not isinstance(value, Mapping) or "kind" not in value:
            raise ValueError("a column's reading must be an object with a kind")
        for field, entry in value.items():
            if not _is_valid(field, entry):
                raise ValueError(f"a column's reading can't have {entry!r} as its {field}")
        fields: dict[str, Any] = {
            field: tuple(entry) if isinstance(entry, list) else entry for field, entry in value.items()
        }
        return cls(**fields)


def _is_valid(field: object, entry: object) -> bool:
    """Whether a model file may have this entry in a reading."""
    match field, entry:
        case ("has_thousands" | "may_be_shares" | "counts_midnights" | "may_pause", bool()) | ("unit", str()):
            return True
        case "date_format", str(text):
            with suppress(UsageError):
                return text == SERIAL or bool(dates.format_grammar(text))
        case "first_year", int(year):
            return 1800 <= year <= 2100
        case "day_starts", float(time):
            return 0 <= time <= 1
        case "missing" | "not_missing", list(spellings):
            return all(isinstance(spelling, str) for spelling in spellings)
    return entry in _CHOICES.get(str(field), ())


def read_text(cells: Cells, reading: Reading) -> Numbers:
    """NaN where a cell does not fit the reading."""
    if reading.kind == "number":
        return Numbers(numbers.read_numbers(cells, reading.decimal or ".", reading.unit))
    if reading.date_format == SERIAL:
        serials = numbers.read_numbers(cells, ".", "")
        if any("," in shape for shape in cells.shapes):  # which is a decimal comma, unless it marks the thousands
            is_whole_date = (serials > 10_000) & (serials < _LARGEST_SERIAL)
            serials = np.where(is_whole_date, serials, numbers.read_numbers(cells, ",", ""))
        return Numbers(_serial_days(serials))
    if reading.kind == "duration" and reading.date_format in (None, MINUTES):
        from fitcli.data.cells.durations import read_durations

        return Numbers(read_durations(cells, minutes_first=reading.date_format == MINUTES))
    style = reading.date_format or reading.order or DAY_FIRST
    found = dates.read_dates(cells, style, reading.first_year or dates.USUAL_FIRST_YEAR)
    return found if reading.kind == "date" else Numbers(found.numbers)


def _serial_days(serials: Array) -> Array:
    return np.where((serials > 0) & (serials < _LARGEST_SERIAL), serials - dates.SERIAL_OF_1970, np.nan)


def _is_stored_as(arrow_type: Any, reading: Reading) -> bool:
    """Whether such cells are values already. Any others are read from their text, if only to be refused."""
    kind = "number" if pa.types.is_boolean(arrow_type) else stored_kind(arrow_type)
    if kind == "number" and reading.date_format == SERIAL:
        return True
    return kind == reading.kind


def _what_matters(reading: Reading, shapes: list[str]) -> Reading:
    """Without what can't change how these shapes are parsed, so that other candidates need not parse them again."""
    if reading.order and all(dates.spelling(each, reading.order) == dates.spelling(each, DAY_FIRST) for each in shapes):
        return reading._replace(order=DAY_FIRST)
    if reading.decimal and not any("." in shape or "," in shape for shape in shapes):
        return reading._replace(decimal=".")
    return reading


class ColumnPiece:
    """One column of one piece of a file. The work that its candidate readings share is done once."""

    def __init__(self, array: Any, missing_spellings: tuple[str, ...], stored_unit: str | None) -> None:
        self._array, self._missing_spellings, self._stored_unit = array, missing_spellings, stored_unit
        self._parts = parts_of(array)
        self._texts: dict[tuple[int, ...], tuple[Cells, Array]] = {}
        self._found: dict[Reading, Numbers] = {}
        self.missing = np.ones(len(array), bool)  # known once it has been read

    @property
    def shapes(self) -> list[str]:
        return [shape for cells, _ in self._texts.values() for shape in cells.shapes]

    def texts(self, rows: Array) -> list[str]:
        """Some cells as they are written."""
        text = as_text(self._array)
        return [decode(text[row].as_py()).strip() for row in rows.tolist()]

    def read(self, reading: Reading) -> Numbers:
        """NaN where a cell is missing or does not fit. A workbook's column may mix stored values with text."""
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
        return Numbers(values, remainders)

    def _read_stored(self, part: Any, reading: Reading) -> Numbers:
        found = stored_values(part)
        self.missing &= np.isnan(found.numbers)
        if reading.kind == "number" and self._stored_unit is not None:
            return Numbers(numbers.in_unit(found.numbers, self._stored_unit, reading.unit))
        is_serial = reading.date_format == SERIAL and not pa.types.is_temporal(part.type)
        return Numbers(_serial_days(found.numbers)) if is_serial else found

    def _read_written(self, written: tuple[int, ...], reading: Reading) -> Numbers:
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
