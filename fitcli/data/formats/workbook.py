"""A workbook's sheet as a table. A copy in CSV shows where the table is, and the values come from the cells.

calamine reads the values. What it does not tell, or only by reading the sheet twice, comes from the sheet's own XML:
percentages, merged cells and hidden rows.
"""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import chain, product
from math import nan
from operator import call
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import orjson
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from fitcli.arrays import Array
from fitcli.data.cells import units
from fitcli.data.cells.dates import duration_text
from fitcli.data.cells.typed import from_numpy, from_objects
from fitcli.data.columns import Column
from fitcli.data.formats.delimited import DelimitedReader
from fitcli.data.formats.reader import SAMPLE_ROWS, Parsed, Reader, TypedRows, described
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, encode
from fitcli.errors import DataError, UsageError, counted, listed, quote
from fitcli.threads import ordered_map

_MOST_EMPTY_CELLS = 1_000_000  # calamine takes 32 bytes for each cell of the rectangle around those in use
_XML_BYTES_A_CELL = 4  # a generous bound: a cell takes some 30
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, IndexError, ValueError, OverflowError)


class Sheet(NamedTuple):
    """The arrays have a row for each row of the sheet, and a column for each column."""

    cells: Array  # Python's own values, and None where a cell is empty
    numbers: Array  # the cells that are numbers, and NaN elsewhere
    is_percent: Array
    hidden_rows: list[int]  # counted from 1
    merges: list[tuple[int, slice]]  # a column, and some of its rows that are one cell
    remarks: list[str]


class _Formatting:
    """How a sheet is shown, by its own numbers for rows and columns, which start at 1."""

    def __init__(self) -> None:
        self.percentages: list[tuple[int, int]] = []  # a row and a column
        self.merges: list[tuple[int, int, int]] = []  # a column, and the first and last of its rows
        self.hidden_rows: list[int] = []


class _FarCell(Exception):
    """A cell so far from the others that the rectangle around them would not fit in memory."""


def _refuse_far_cell(height: int, width: int, cells: float) -> None:
    if height * width > _MOST_EMPTY_CELLS + cells:
        raise _FarCell(f"reaches row {height:,} and column {width:,}, but is nearly empty")


def read_sheet(stream: Stream, wanted: str | None) -> Sheet:
    """The first visible sheet that has numbers in several rows, unless one is named."""
    file = stream.seekable_copy()
    try:
        ods = _ods_formatting(file)  # first, as calamine loads all of an ods file on opening it
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
        names = [sheet.name for sheet in workbook.sheets_metadata]
        if wanted is not None:
            return _load(workbook, file, _find_sheet(wanted, names, stream.name), ods)
        for name in [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]:
            sheet = _load(workbook, file, name, ods)
            if np.isfinite(sheet.numbers).any(axis=1).sum() > 1:
                break
        else:
            sheet = _load(workbook, file, name := names[0], ods)
    except _FarCell as error:
        raise DataError(
            f"{stream.name} has a sheet that {error}", "delete the stray cell; Ctrl-End goes to the sheet's last one"
        ) from error
    except _DAMAGE as error:
        raise DataError(
            f"{stream.name} is damaged, or is not a workbook: {error}", "unpack it if it is a zip archive"
        ) from error
    if len(names) > 1:
        sheet.remarks.append(f"read sheet {quote(name)} of {len(names)} (see --sheet)")
    return sheet


def _find_sheet(wanted: str, names: list[str], source: str) -> str:
    """By its name in any letter case, or else by its position from 1."""
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    by_folded = {name.strip().casefold(): name for name in names}
    if found := (by_position | by_folded).get(wanted.strip().casefold()):
        return found
    raise UsageError(f"{source} has no sheet {quote(wanted)}", f"its sheets are {listed(map(quote, names))}")


def _load(workbook: CalamineWorkbook, file: Any, name: str, ods: dict[str, _Formatting] | None) -> Sheet:
    values = partial(workbook.get_sheet_by_name, name, load_merged_cells=False)
    if ods is not None:
        return _sheet(values(), ods.get(name, _Formatting()))
    try:
        xlsx = _XlsxSheet(file, name)
    except (KeyError, zipfile.BadZipFile, ElementTree.ParseError):  # xls and xlsb, where only merges are known
        loaded, formatting = workbook.get_sheet_by_name(name, load_merged_cells=True), _Formatting()
        formatting.merges = [(left + 1, top + 1, bottom + 1) for (top, left), (bottom, _) in loaded.merged_cell_ranges]
        return _sheet(loaded, formatting)
    xlsx.refuse_far_cell()
    tasks: list[Callable[[], Any]] = [values, xlsx.formatting]  # side by side
    return _sheet(*ordered_map(call, tasks))


def _sheet(loaded: Any, formatting: _Formatting) -> Sheet:
    """One of calamine's sheets, cleaned, from its first row and without the empty columns at its sides."""
    (_, left), (bottom, right) = loaded.start or (0, 0), loaded.end or (-1, -1)
    height, width = bottom + 1, right + 1 - left
    cells = np.fromiter(chain.from_iterable(loaded.iter_rows(empty_as_none=True)), object, height * width)
    only_numbers = (cell if type(cell) is float or type(cell) is int else nan for cell in cells)
    cells, numbers = cells.reshape(height, width), np.fromiter(only_numbers, float, cells.size).reshape(height, width)
    is_filled = ~np.isnan(numbers)
    for at in range(width):
        others = np.flatnonzero(~is_filled[:, at])
        cells[others, at] = cleaned = _cleaned(cells[others, at].tolist())
        is_filled[others, at] = [cell is not None for cell in cleaned]
    rows, columns = _span(is_filled.any(axis=1)), _span(is_filled.any(axis=0))
    cells, numbers = cells[: rows.stop, columns], numbers[: rows.stop, columns]

    first_column, is_percent = left + columns.start + 1, np.zeros(cells.shape, bool)
    marked = np.array(formatting.percentages, int).reshape(-1, 2) - (1, first_column)
    is_percent[tuple(marked[((marked >= 0) & (marked < cells.shape)).all(axis=1)].T)] = True
    merges = [
        (column - first_column, slice(top - 1, bottom))
        for column, top, bottom in formatting.merges
        if 0 <= column - first_column < cells.shape[1] and top < bottom and top <= len(cells)
    ]
    return Sheet(cells, numbers, is_percent, formatting.hidden_rows, merges, remarks=[])


def _span(flags: Any) -> slice:
    """From the first that is set to the last."""
    found = np.flatnonzero(flags)
    return slice(found[0], found[-1] + 1) if len(found) else slice(0, 0)


def _cleaned(cells: list[Any]) -> list[Any]:
    """Text is put on one line. TRUE and FALSE are words, as they would be in a CSV."""
    cells = [cell if type(cell) not in (str, bool) else " ".join(str(cell).splitlines()) or None for cell in cells]
    types = set(map(type, cells))
    return _with_durations(cells, time in types) if types & {date, datetime} else cells


def _with_durations(cells: list[Any], has_times: bool) -> list[Any]:
    """A time past 24 hours is stored as 1.25 days, and calamine gives that as a date in the calendar's first year."""
    years = {cell.year for cell in cells if isinstance(cell, date)}
    first = min(years)
    is_history = not years.isdisjoint(range(first + 1, first + 11))
    if is_history or not (first == 1900 or (first == 1904 and has_times)):
        return cells

    def as_duration(cell: Any) -> Any:
        if isinstance(cell, time):
            return datetime.combine(date.min, cell) - datetime.min
        if not isinstance(cell, date) or cell.year != first:
            return cell
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        if first == 1904:
            return moment - datetime(1904, 1, 1)
        # The calendar of 1900 counts a 29th of February that never was.
        return moment - datetime(1899, 12, 31) + timedelta(days=1 if moment.month > 2 else 0)

    return list(map(as_duration, cells))


# xlsx

_PERCENT_FORMATS = ("9", "10")  # built in, as 0% and 0.00%
_BLOCK_BYTES = 1 << 18
_FILLED_CELL = rb' r="([A-Z]+)(\d+)"[^>/]*><(?!/)'


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number


def _extent(pattern: bytes, xml: bytes) -> tuple[int, int]:
    """The last row and the last column among the places, such as B7, that a pattern finds."""
    places = re.findall(pattern, xml)
    width = max(map(_column_number, {letters for letters, _ in places}), default=0)
    return max((int(row) for _, row in places), default=0), width


class _XlsxSheet:
    """The XML of a sheet. It raises KeyError or BadZipFile for a workbook of another kind."""

    def __init__(self, file: Any, name: str) -> None:
        self._zip = zipfile.ZipFile(file)
        sheets = {sheet.get("name"): sheet for sheet in self._tree("xl/workbook.xml").iterfind(".//{*}sheet")}
        links = {link.get("Id"): link.get("Target", "") for link in self._tree("xl/_rels/workbook.xml.rels")}
        link = next((value for key, value in sheets[name].attrib.items() if key.endswith("}id")), None)
        self._part = self._zip.getinfo(posixpath.normpath(posixpath.join("/xl", links[link]))[1:])

    def _tree(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._zip.read(path))

    def _blocks(self) -> Iterator[bytes]:
        """The XML, cut between tags."""
        with self._zip.open(self._part) as part:
            rest = b""
            while data := part.read(_BLOCK_BYTES):
                block, end_of_tag, rest = (rest + data).rpartition(b">")
                yield block + end_of_tag

    def refuse_far_cell(self) -> None:
        """The stated size counts cells that have only a format, so where it is too large the cells are looked at."""
        most_cells = self._part.file_size / _XML_BYTES_A_CELL
        height, width = _extent(rb'(?:dimension ref="\w+:| r=")([A-Z]+)(\d+)"', next(self._blocks(), b""))
        if height * width > _MOST_EMPTY_CELLS + most_cells:
            _refuse_far_cell(*_extent(_FILLED_CELL, self._zip.read(self._part)), most_cells)

    def formatting(self) -> _Formatting:
        """Searching the text is far quicker than parsing it, and few blocks hold anything that is searched for."""
        found, styles = _Formatting(), b"|".join(self._percent_styles())
        for block in self._blocks():
            if styles:
                cells = re.findall(rb' r="([A-Z]+)(\d+)"[^>]*? s="(?:%b)"' % styles, block)
                found.percentages += [(int(row), _column_number(letters)) for letters, row in cells]
            if b"g" in block and b"mergeCell" in block:  # a search for one rare letter is the quickest
                areas = re.findall(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"', block)
                found.merges += [(_column_number(letters), int(top), int(bottom)) for letters, top, bottom in areas]
            if b"h" in block and b"hidden=" in block:
                found.hidden_rows += map(int, re.findall(rb'row(?=[^>]* hidden="[1t])[^>]*? r="(\d+)"', block))
        return found

    def _percent_styles(self) -> list[bytes]:
        """The numbers of the styles that show a cell as a percentage."""
        if "xl/styles.xml" not in self._zip.namelist():
            return []
        styles = self._tree("xl/styles.xml")
        formats = {*_PERCENT_FORMATS} | {
            each.get("numFmtId")
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
            if "%" in re.sub(r'"[^"]*"|[\\_*].', "", each.get("formatCode", ""))  # in quotes it is only a label
        }
        cell_styles = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        return [b"%d" % at for at, style in cell_styles if style.get("numFmtId") in formats]


# OpenDocument

_OFFICE, _TABLE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table"))
_ODS_FORMATTING = (  # and what may be a far cell. Most files have none, and are spared a slow parse.
    rb'"percentage"',
    rb'rows-spanned="(?!1")',
    rb'table:visibility="[fc]',
    rb'(?s)columns-repeated="\d{3}(?:(?!table-row).)*?value-type',
    rb'(?s)rows-repeated="\d{3}(?:(?!</table:table>).)*?value-type',
)


def _ods_formatting(file: Any) -> dict[str, _Formatting] | None:
    """By the names of the sheets that have any. None for a workbook of another kind."""
    if not zipfile.is_zipfile(file) or "content.xml" not in (archive := zipfile.ZipFile(file)).namelist():
        return None
    content = archive.read("content.xml")
    if not any(re.search(pattern, content) for pattern in _ODS_FORMATTING):
        return {}
    sheets, found, rows, width = {}, _Formatting(), range(1), 0
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if element.tag == _TABLE + "table":
            sheets[element.get(_TABLE + "name", "")] = found
            found, rows, width = _Formatting(), range(1), 0
        elif element.tag == _TABLE + "table-row":
            rows = _repeated(element, "rows", after=rows)
            width = _note_ods_row(element, rows, width, found, len(content) / _XML_BYTES_A_CELL)
            element.clear()
    return sheets


def _repeated(element: ElementTree.Element, what: str, after: range) -> range:
    """One element may stand for many rows or columns that are alike."""
    return range(after.stop, after.stop + int(element.get(f"{_TABLE}number-{what}-repeated", 1)))


def _note_ods_row(row: ElementTree.Element, rows: range, width: int, found: _Formatting, most_cells: float) -> int:
    """Adds a row's formatting to what was found, and gives the width of the sheet so far."""
    columns, is_filled = range(1), False
    for cell in row:
        columns = _repeated(cell, "columns", after=columns)
        if kind := cell.get(_OFFICE + "value-type"):
            width, is_filled = max(width, columns[-1]), True
            _refuse_far_cell(rows[-1], width, most_cells)
        if kind == "percentage":
            found.percentages += product(rows, columns)
        if span := cell.get(_TABLE + "number-rows-spanned"):
            found.merges += [(column, rows[0], rows[0] + int(span) - 1) for column in columns]
    if is_filled and row.get(_TABLE + "visibility", "visible") != "visible":
        found.hidden_rows += rows
    return width


_ROOM_ABOVE_PERCENTAGES = 2  # 1.2 beside 95% has only lost its format
_ROWS_A_BLOCK = 2048  # of the copy in CSV


class WorkbookReader(Reader):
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
        self.remarks = [*sheet.remarks, *text.all_remarks()]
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

    def rows_of(self, piece: Array, positions: list[int]) -> TypedRows:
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
