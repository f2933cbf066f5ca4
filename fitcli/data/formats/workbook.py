"""A workbook's sheet as a table. A copy in CSV shows where the table is, and the values come from the cells."""

import io
import re
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells import units
from fitcli.data.cells.dates import duration_text
from fitcli.data.cells.objects import from_numpy, from_objects
from fitcli.data.columns import Column
from fitcli.data.formats.delimited import DelimitedReader
from fitcli.data.formats.reader import SAMPLE_ROWS, Parsed, TypedReader, TypedRows, described
from fitcli.data.formats.sheets import Sheet, read_sheet
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, encode
from fitcli.errors import counted

_ROOM_ABOVE_PERCENTAGES = 2  # 1.2 beside 95% has only lost its format
_ROWS_A_BLOCK = 2048  # of the copy in CSV


class WorkbookReader(TypedReader):
    text_is_quoted = False

    def __init__(self, stream: Stream, options: ReadOptions) -> None:
        super().__init__(stream, options)
        self._sheet = sheet = read_sheet(stream, options.sheet)
        csv_options = options._replace(delimiter=",", decimal=None, live=False, block_bytes=None)
        text = DelimitedReader(Stream(_as_csv(sheet), stream.name), csv_options, row_word="row")
        found = [text.parse(piece, {0: pa.binary()}, every_row=True).lines for piece in text.pieces([0])]
        self._rows = np.concatenate([np.zeros(0, int), *found]) - 1
        self.has_rows = bool(len(self._rows))
        for at in np.flatnonzero(sheet.is_percent.any(axis=0)).tolist():
            self._expose_other_scale(at)
        for at, rows in sheet.merges:
            for grid in (sheet.cells, sheet.numbers, sheet.is_percent):
                grid[rows, at] = grid[rows.start, at]
        self.columns = [self._described(at, column) for at, column in enumerate(text.columns)]
        self.remarks = [*sheet.remarks, *text.remarks]
        if hidden := np.count_nonzero(np.isin(self._rows + 1, sheet.hidden_rows)):
            self.remarks.append(f"included {counted(int(hidden), 'row')} that the sheet filters out or hides")

    def _expose_other_scale(self, at: int) -> None:
        """Where 35 stands beside 30%, the rarer kind becomes the text that it shows, and so is refused as in a CSV."""
        cells, numbers = self._sheet.cells[:, at], self._sheet.numbers[:, at]
        rows = self._rows[np.abs(numbers[self._rows]) > 0]
        is_percent = self._sheet.is_percent[rows, at]
        percent, bare = rows[is_percent], rows[~is_percent]
        largest_fraction = np.max(_ROOM_ABOVE_PERCENTAGES * np.abs(numbers[percent]), initial=1)
        too_large = bare[np.abs(numbers[bare]) > largest_fraction]
        if len(percent) >= len(bare):
            cells[too_large] = [str(cell).removesuffix(".0") for cell in cells[too_large]]
            numbers[too_large] = np.nan
        elif len(too_large):
            cells[percent] = [f"{100 * cell:g}%" for cell in cells[percent]]
            numbers[percent] = np.nan

    def _described(self, at: int, column: Column) -> Column:
        """A column with its kind and its unit, from its first cells that are not empty."""
        rows = self._rows[~_are_empty(self._sheet, self._rows, at)][:SAMPLE_ROWS]
        cells = self._sheet.cells[rows, at].tolist()
        column = described(column, from_objects(cells), self.options)
        if column.kind == "date":
            return column._replace(has_swapped_dates=_are_half_converted(cells))
        if column.stored_unit is None:
            return column
        sizes = np.abs(self._sheet.numbers[rows, at])
        rows, sizes = rows[sizes > 0], sizes[sizes > 0]
        are_percentages = 2 * self._sheet.is_percent[rows, at].sum() >= max(len(rows), 1)
        return column._replace(
            stored_unit=units.FRACTION if are_percentages else "", stored_peak=max(sizes.tolist(), default=None)
        )

    def pieces(self, positions: list[int]) -> Iterator[Array]:
        size = self.batch_rows(positions)
        return (self._rows[start : start + size] for start in range(0, len(self._rows), size))

    def size_of(self, piece: Array) -> int:
        return 0  # the sheet is in memory already

    def batch_of(self, piece: Array, positions: list[int]) -> TypedRows:
        return TypedRows(piece + 1, {at: self._array(piece, at) for at in positions})

    def _array(self, rows: Array, at: int) -> Any:
        """Python's objects are slow to convert, so numbers that stand alone are taken as they are."""
        numbers = self._sheet.numbers[rows, at]
        if np.array_equal(np.isnan(numbers), _are_empty(self._sheet, rows, at)):
            return from_numpy(numbers)
        return from_objects(self._sheet.cells[rows, at].tolist())

    def parse(self, piece: Array, types: dict[int, Any], mark: str = ".", every_row: bool = False) -> Parsed:
        def blank(among: Array) -> Array:
            return np.array([all(cell is None for cell in row) for row in self._sheet.cells[piece[among]]])

        return super().parse(piece, types)._replace(blank=blank)


def _are_empty(sheet: Sheet, rows: Array, at: int) -> Array:
    """Which of some cells of a column are empty. Only those that are no numbers need a look."""
    empty: Array = np.isnan(sheet.numbers[rows, at])
    empty[empty] = [cell is None for cell in sheet.cells[rows[empty], at].tolist()]
    return empty


def _as_csv(sheet: Sheet) -> io.BytesIO:
    """A line for each row of the sheet, so that line numbers are row numbers."""
    text = io.BytesIO()
    empty = b'""' if sheet.cells.shape[1] == 1 else b""  # a lone empty cell is not a blank line
    for start in range(0, len(sheet.cells), _ROWS_A_BLOCK):
        rows = slice(start, start + _ROWS_A_BLOCK)
        # orjson writes numbers ten times as fast as Python does. It leaves a null where each other cell is to go.
        numbers = np.ascontiguousarray(sheet.numbers[rows])
        lines = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].replace(b"],[", b"\n") + b"\n"
        lines = lines.replace(b".0,", b",").replace(b".0\n", b"\n")
        if others := sheet.cells[rows][~np.isfinite(numbers)].tolist():
            texts = {cell: empty if cell is None else _csv_cell(cell) for cell in set(others)}
            lines = lines.replace(b"null", b"%b") % tuple(map(texts.__getitem__, others))
        text.write(lines)
    text.seek(0)
    return text


def _csv_cell(cell: Any) -> bytes:
    text = encode(duration_text(cell / timedelta(days=1)) if isinstance(cell, timedelta) else str(cell))
    return b'"%b"' % text.replace(b'"', b'""') if b'"' in text or b"," in text else text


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
