"""What a user is told of how cells were read, and of one that could not be."""

import math
from collections.abc import Iterable

from fitcli.data.cells import numbers, units
from fitcli.data.cells.dates import USUAL_FIRST_YEAR, lacks_year
from fitcli.data.cells.hints import look_like_dates
from fitcli.data.cells.readings import HOURS, MINUTES, SERIAL, Reading
from fitcli.data.cells.shapes import shape_of
from fitcli.data.columns import Column
from fitcli.data.infer import ColumnReader
from fitcli.data.sources import ENCODING_HINT, is_undecodable
from fitcli.errors import listed, quote


def reading_remarks(readers: Iterable[ColumnReader]) -> list[str]:
    """What was read as something other than plain numbers."""
    remarks, names = [], dict[str, list[str]]()
    for reader in readers:
        column, reading = reader.column, reader.reading()
        for feature in sorted(reader.features.union(_features(reading, reader.candidates[0].unit, column))):
            names.setdefault(feature, []).append(column.name)
        if reading.kind == "number" and not (reader.earlier or column.given) and look_like_dates(column.cells):
            remarks.append(f"read {column.name} as numbers; if they are dates, pass --date-format %Y%m%d")
    return [*remarks, *(f"read {what} in {listed(where, 3)}" for what, where in names.items())]


def _features(reading: Reading, own_unit: str | None, column: Column) -> list[str]:
    """What a reading did to the cells, each as it would follow the word "read"."""
    if reading.kind == "date":
        if reading.date_format == SERIAL:
            return ["a spreadsheet's serial dates as days since 1970-01-01"]
        style = reading.order or (reading.date_format if column.cells and column.cells[0].isdecimal() else None)
        features = [f"dates{f', {style},' if style else ''} as days since 1970-01-01 (UTC)"]
        if reading.first_year not in (None, USUAL_FIRST_YEAR):
            features.append(f"two-digit years as {reading.first_year} or later")
        if lacks_year(reading.date_format):
            features.append("dates that have no year as all of one year")
        return features
    if reading.kind == "duration":
        if reading.day_starts is not None:
            return ["times as days, with those after midnight on the next day,"]
        if reading.counts_midnights:
            return ["times as days, adding one at each midnight after the first row,"]
        if reading.date_format == MINUTES:
            return ["minutes:seconds as days"]
        first_shape = shape_of(column.cells[0]) if column.cells else ""
        is_short = reading.date_format in (None, HOURS) and first_shape.lstrip("9") == ":99"
        return ["hours:minutes as days" if is_short else "times and durations as days"]
    if reading.unit == units.FRACTION:
        return ["percentages as stored (5% is 0.05)"] if column.stored_unit == units.FRACTION else []
    if not reading.unit or units.is_currency(reading.unit) or own_unit == units.PERCENT:
        return []
    return [f"numbers as {reading.unit}" if own_unit else f"bare numbers as {reading.unit}"]


def bad_cell(cell: str, name: str, readings: list[Reading]) -> tuple[str, str]:
    """What is wrong with a cell that none of the readings fits, and a hint."""
    reading = readings[0]
    usual_hint = "correct the cell, name it as missing with --na, or pass --skip-bad-rows"
    as_levels = f"write cat({name}) if the values are categories"
    if is_undecodable(cell):
        return "is not a number", ENCODING_HINT
    if reading.kind != "number":
        style = (reading.date_format or reading.order) if len(readings) == 1 else None
        problem = "is not a date" if reading.kind == "date" else "is not a time or a duration"
        if style:
            problem += f" when read as {style}"
        return problem, "correct the cell, give the --date-format, or pass --skip-bad-rows"
    values = [numbers.read_quantity(cell, mark) for mark in numbers.MARKS]
    unit = numbers.unit_of(shape_of(cell))
    if "inf" in cell.lower() or any(value and math.isinf(value) for value in values):
        return "is not a finite number", usual_hint
    if cell.startswith(tuple("<>≤≥")):
        return "is not a number, but a limit", usual_hint
    if unit is not None and units.ratio(unit, reading.unit) is None:
        has = f"the unit or flag {unit}" if unit else "no unit"
        others = f"are in {reading.unit.replace(units.FRACTION, '%')}" if reading.unit else "have none"
        return (
            f"is not a number like the column's others: it has {has}, and they {others}",
            f"write the whole column in one unit, or pass --skip-bad-rows; {as_levels}",
        )
    if len(readings) == 1 and any(value is not None for value in values):
        return (
            f"is not a number with the column's decimal mark, {quote(reading.decimal or '.')}",
            "correct the cell, give the mark with --decimal, or pass --skip-bad-rows",
        )
    return "is not a number", f"{usual_hint}; {as_levels}"
