"""A workbook. A sketch of the sheet in CSV shows where its table is, and the values come from the cells themselves."""

import csv
import io
import re
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import islice
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells import units
from fitcli.data.cells.dates import duration_text
from fitcli.data.cells.objects import from_objects
from fitcli.data.columns import Column
from fitcli.data.formats.reader import SAMPLE_ROWS, Parsed, TypedReader, TypedRows, described
from fitcli.data.formats.sheet_cells import Sheet
from fitcli.data.formats.sheets import read_sheet
from fitcli.data.formats.text import DelimitedReader
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, encode

_NUMBERS = {float, int}
_ROOM_ABOVE_PERCENTAGES = 2  # 1.2 beside 95% has only lost its format


def _sketch_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, timedelta):
        return duration_text(cell / timedelta(days=1))
    return "" if cell is None else str(cell)


def _sketch(sheet: Sheet) -> io.BytesIO:
    """A line for each row of the sheet, so that line numbers are row numbers."""
    text, last = io.StringIO(), 0
    writer = csv.writer(text, lineterminator="\n")
    for number, row in zip(sheet.row_numbers, zip(*sheet.columns, strict=True), strict=False):
        text.write("\n" * (number - last - 1))
        if _NUMBERS.issuperset(map(type, row)):  # most rows, which orjson writes ten times as fast
            text.write((orjson.dumps(row).decode()[1:-1] + "\n").replace(".0,", ",").replace(".0\n", "\n"))
        else:
            writer.writerow(map(_sketch_cell, row))
        last = number
    return io.BytesIO(encode(text.getvalue()))


def _are_half_converted(cells: list[Any]) -> bool:
    """A sheet that expects the month first makes dates of 01/03 to 12/03, wrongly, and leaves 13/03 on as text."""
    dates = [cell for cell in cells if isinstance(cell, date)]
    days, months = {cell.day for cell in dates}, {cell.month for cell in dates}
    texts = (re.match(r"(\d\d?)[-/.](\d\d?)[-/.]\d\d", cell) for cell in cells if isinstance(cell, str))
    parts = [sorted(map(int, text.groups())) for text in texts if text]
    are_only_late_days = len(parts) > 1 and all(day > 12 for _, day in parts)
    # Once swapped, the stored days are the months of the texts, and change no more often than the stored months.
    are_days_months = any(month in days for month, _ in parts) and max(days) <= 12 and len(days) <= len(months)
    return are_only_late_days and are_days_months


class WorkbookReader(TypedReader):
    text_is_quoted = False

    def __init__(self, stream: Stream, options: ReadOptions) -> None:
        super().__init__(stream, options)
        self._sheet = sheet = read_sheet(stream, options.sheet)
        sketch_options = options._replace(delimiter=",", decimal=None, live=False, block_bytes=None)
        sketch = DelimitedReader(Stream(_sketch(sheet), stream.name), sketch_options, row_word="row")
        found = [sketch.parse(piece, {0: pa.binary()}, every_row=True).lines for piece in sketch.pieces([0])]
        lines = np.concatenate([np.zeros(0, np.int64), *found])
        self._lines = lines[np.isin(lines, sheet.row_numbers)]
        self._rows = np.searchsorted(sheet.row_numbers, self._lines)
        for at in sheet.percentages.keys() & range(len(sheet.columns)):
            self._expose_other_scale(at)
        self._fill_merged_cells()
        self.has_rows = bool(len(self._rows))
        self.remarks = [*sheet.remarks, *sketch.remarks]
        self.columns = [self._described(at, column) for at, column in enumerate(sketch.columns)]

    def _expose_other_scale(self, at: int) -> None:
        """Where 35 stands beside 30%, the rarer kind becomes the text that it shows, and so is refused as in a CSV."""
        cells, shown = self._sheet.columns[at], self._sheet.percentages[at]
        percent: list[int] = []
        bare: list[int] = []
        for row, number in zip(self._rows.tolist(), self._lines.tolist(), strict=True):
            if type(cells[row]) in _NUMBERS and cells[row]:
                (percent if number in shown else bare).append(row)
        largest_fraction = max([1, *(_ROOM_ABOVE_PERCENTAGES * abs(cells[row]) for row in percent)])
        too_large = [row for row in bare if abs(cells[row]) > largest_fraction]
        if len(percent) >= len(bare):
            for row in too_large:
                cells[row] = _sketch_cell(cells[row])
        elif too_large:
            for row in percent:
                cells[row] = f"{100 * cells[row]:g}%"

    def _fill_merged_cells(self) -> None:
        for at, top, bottom in self._sheet.merges:
            cells = self._sheet.columns[at]
            for row in range(top + 1, min(bottom + 1, len(cells))):
                cells[row] = cells[top]

    def _described(self, at: int, column: Column) -> Column:
        cells = self._sheet.columns[at]
        filled = list(islice((row for row in map(int, self._rows) if cells[row] is not None), SAMPLE_ROWS))
        column = described(column, from_objects([cells[row] for row in filled]), self.options)
        if column.kind == "date":
            return column._replace(has_swapped_dates=_are_half_converted([cells[row] for row in filled]))
        if column.stored_unit is None:
            return column
        rows = [row for row in filled if cells[row] and type(cells[row]) in _NUMBERS]
        shown_as_percent = len(self._sheet.percentages.get(at, set()) & {self._sheet.row_numbers[row] for row in rows})
        return column._replace(
            stored_unit=units.FRACTION if 2 * shown_as_percent >= max(len(rows), 1) else "",
            stored_peak=max((abs(cells[row]) for row in rows), default=None),
        )

    def pieces(self, positions: list[int]) -> Iterator[slice]:
        size = self.batch_rows(positions)
        return (slice(start, start + size) for start in range(0, len(self._rows), size))

    def size_of(self, piece: slice) -> int:
        return 0  # the sheet is in memory already

    def batch_of(self, piece: slice, positions: list[int]) -> TypedRows:
        rows, columns = self._rows[piece].tolist(), self._sheet.columns
        return TypedRows(
            self._lines[piece], {at: from_objects(list(map(columns[at].__getitem__, rows))) for at in positions}
        )

    def parse(self, piece: slice, types: dict[int, Any], mark: str = ".", every_row: bool = False) -> Parsed:
        def blank(among: Array) -> Array:
            rows = self._rows[piece][among].tolist()
            return np.array([all(column[row] is None for column in self._sheet.columns) for row in rows])

        return super().parse(piece, types)._replace(blank=blank)
