"""How each column is read: its decimal mark, or whether the day or the month comes first.

A column is read one way throughout, and its first cell that fits only one way decides which.
"""

import re
from typing import NamedTuple

from fitcli.data.cells import dates, numbers
from fitcli.data.cells.shapes import shape_of
from fitcli.data.columns import Column
from fitcli.data.formats.reader import Reader
from fitcli.data.options import ReadOptions
from fitcli.errors import DataError, listed, quote


class Doubt(NamedTuple):
    """A cell that means one thing or another."""

    place: str
    cell: str


class Evidence:
    """What one piece of a file showed, by column position."""

    def __init__(self) -> None:
        self.found: dict[int, str] = {}
        self.doubts: dict[int, Doubt] = {}
        self.features: dict[int, set[str]] = {}
        self.remarks: set[str] = set()


def first_mark(column: Column) -> str | None:
    for cell in column.cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in numbers.MARKS if numbers.read_number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


def _looks_grouped(column: Column) -> bool:
    """Whoever writes 1.500 for one and a half would not write 950 without its decimals."""
    text = "\n".join(column.cells)
    return bool(re.search(r"(?m)^\D*[1-9]\d\d\D*$", text) and re.search(r"\.\d\d0", text))


class Readings:
    def __init__(self, reader: Reader, used: list[int], options: ReadOptions, earlier: dict[int, str]) -> None:
        """`earlier` is how some of the same columns were read in the files before this one."""
        self._reader, self._used, self._earlier = reader, used, earlier
        self.known: dict[int, str] = {}
        self._features: dict[int, set[str]] = {}
        self._remarks: set[str] = set()
        for at, column in enumerate(reader.columns):
            if column.kind == "date":
                reading = options.date_format
            else:
                reading = options.decimal or (first_mark(column) if column.kind == "number" else None)
            if reading:
                self.known[at] = reading
        for at in used:
            column = reader.columns[at]
            if column.kind == "number":
                self._settle_plain_fractions(at, column)
            if self.known.get(at) == ",":
                self._features[at] = numbers.features_of([shape_of(cell) for cell in column.cells], ",")

    def _settle_plain_fractions(self, at: int, column: Column) -> None:
        """1.234 among numbers with decimal points needs no search of the file."""
        if at not in self.known and (marked := [cell for cell in column.cells if "." in cell or "," in cell]):
            is_customary = self._reader.delimiter not in (";", "\t") and not _looks_grouped(column)
            mark = self._usual_mark(at) or ("." if is_customary else None)
            if mark and all(mark in cell for cell in marked):
                self.known[at] = mark

    def _usual_mark(self, at: int) -> str | None:
        marks = {*self.known.values()} & {*numbers.MARKS}
        return marks.pop() if len(marks) == 1 else self._earlier.get(at)

    def learn(self, evidence: Evidence) -> bool:
        """Take in a piece's evidence; False where it was read in a way that earlier cells rule out."""
        agrees = [self.known.setdefault(at, reading) == reading for at, reading in evidence.found.items()]
        for at, features in evidence.features.items():
            self._features.setdefault(at, set()).update(features)
        self._remarks |= evidence.remarks
        return all(agrees)

    def settle_by_custom(self, at: int, doubt: Doubt) -> None:
        """A column that can't decide follows the file's other columns, and a point is a decimal point
        unless semicolons suggest otherwise."""
        if at in self.known:
            return
        if self._reader.columns[at].kind == "date":
            orders = {*self.known.values()} & {*dates.ORDERS}
            reading = orders.pop() if len(orders) == 1 else self._earlier.get(at)
        else:
            is_customary = "," not in doubt.cell and self._reader.delimiter != ";"
            reading = self._usual_mark(at) or (
                "." if is_customary and not _looks_grouped(self._reader.columns[at]) else None
            )
        if reading:
            self.known[at] = reading

    def question(self, at: int, doubt: Doubt) -> DataError:
        column = self._reader.columns[at]
        where = f"{doubt.place}, column {quote(column.name)}: {quote(doubt.cell)}"
        if column.kind == "date":
            shape = shape_of(doubt.cell).split()[0]
            gap = next(letter for letter in shape if letter != "9")
            rest = gap + ("%Y" if "9999" in shape else "%y")
            rest += ("", " %H:%M", " %H:%M:%S")[min(doubt.cell.count(":"), 2)]
            return DataError(
                f"{where} could have the day or the month first, and no other cell decides",
                f"pass --date-format '%d{gap}%m{rest}' or --date-format '%m{gap}%d{rest}'",
            )
        point, comma = (numbers.read_number(doubt.cell, mark) for mark in numbers.MARKS)
        return DataError(
            f"{where} could be {point:g} or {comma:g}, and no other cell decides",
            f"pass --decimal . for {point:g}, or --decimal , for {comma:g}",
        )

    def remarks(self) -> list[str]:
        """What was read as something other than plain numbers."""
        names: dict[str, list[str]] = {}
        for at in self._used:
            column = self._reader.columns[at]
            features = sorted(self._features.get(at, ()))
            if column.kind == "date":
                order = f", {self.known[at]}," if self.known.get(at) in dates.ORDERS else ""
                features = [f"dates{order} as days since 1970-01-01 (UTC)"]
            for feature in features:
                names.setdefault(feature, []).append(column.name)
        return [*sorted(self._remarks), *(f"read {what} in {listed(where, 3)}" for what, where in names.items())]
