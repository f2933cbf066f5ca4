"""One sheet of a workbook as a grid of cells.

calamine reads the values. What it does not tell, or only by reading the sheet twice, comes from the sheet's own XML:
percentages, merged cells and hidden rows. It also fills in the whole rectangle around the cells in use, so a sheet
with a far cell has its gaps closed up first.
"""

import copy
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import chain, product
from math import nan
from operator import call
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from isal import isal_zlib
from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from fitcli.arrays import Array
from fitcli.data.sources import Stream
from fitcli.errors import DataError, UsageError, listed, quote
from fitcli.threads import ordered_map

_WIDEST_GAP = 3  # of empty rows or columns, in a sheet whose gaps are closed up
_FAR_ROWS, _MOST_STRAYS = 10_000, 5
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, IndexError, ValueError, OverflowError)


class Sheet(NamedTuple):
    """The arrays have a row for each row of the sheet, and a column for each column."""

    cells: Array  # Python's own values, and None where a cell is empty
    numbers: Array  # the cells that are numbers, and NaN elsewhere
    is_percent: Array
    row_numbers: Array  # as the sheet shows them
    hidden_rows: list[int]  # by those numbers
    merges: list[tuple[int, slice]]  # a column, and some of its rows that are one cell
    remarks: list[str]


class _Formatting:
    """How a sheet is shown, by its own numbers for rows and columns, which start at 1."""

    def __init__(self) -> None:
        self.percentages: list[tuple[int, int]] = []  # a row and a column
        self.merges: list[tuple[int, int, int]] = []  # a column, and the first and last of its rows
        self.hidden_rows: list[int] = []


def read_sheet(stream: Stream, wanted: str | None) -> Sheet:
    """The first visible sheet that has numbers in several rows, unless one is named."""
    try:
        is_visible, load = _opened(stream.seekable_copy())
        names = list(is_visible)
        if wanted is not None:
            return load(_find_sheet(wanted, names, stream.name))
        for name in filter(is_visible.__getitem__, names):
            sheet = load(name)
            if np.isfinite(sheet.numbers).any(axis=1).sum() > 1:
                break
        else:
            sheet = load(name := names[0])
    except _DAMAGE as error:
        raise DataError(
            f"{stream.name} is damaged, or is not a workbook: {error}", "unpack it if it is a zip archive"
        ) from error
    if len(names) > 1:
        sheet.remarks.append(f"read sheet {quote(name)} of {len(names)} (see --sheet)")
    return sheet


def _opened(file: Any) -> tuple[dict[str, bool], Callable[[str], Sheet]]:
    """Whether each sheet is visible, by its name, and a way to load one."""
    is_open_document = zipfile.is_zipfile(file) and "content.xml" in (archive := zipfile.ZipFile(file)).namelist()
    if is_open_document and not _is_plain_ods(content := archive.read("content.xml")):
        sheets = _ods_sheets(content)
        return {name: sheet.is_visible for name, sheet in sheets.items()}, lambda name: sheets[name].sheet()
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    is_visible = {sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in workbook.sheets_metadata}
    return is_visible, partial(_load, workbook, file)


def _find_sheet(wanted: str, names: list[str], source: str) -> str:
    """By its name in any letter case, or else by its position from 1."""
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    by_folded = {name.strip().casefold(): name for name in names}
    if found := (by_position | by_folded).get(wanted.strip().casefold()):
        return found
    raise UsageError(f"{source} has no sheet {quote(wanted)}", f"its sheets are {listed(map(quote, names))}")


def _load(workbook: CalamineWorkbook, file: Any, name: str) -> Sheet:
    try:
        xlsx = _XlsxSheet(file, name)
    except (KeyError, zipfile.BadZipFile, ElementTree.ParseError):
        return _load_without_xml(workbook, name)
    if xlsx.is_sparse():
        compact, row_numbers, column_numbers = xlsx.compact_copy()
        cells, rows, columns = _grid(_values(CalamineWorkbook.from_filelike(compact), name))
        return _sheet(cells, row_numbers[rows - 1], column_numbers[columns - 1], xlsx.formatting())
    tasks: list[Callable[[], Any]] = [partial(_values, workbook, name), xlsx.formatting]  # side by side
    loaded, formatting = ordered_map(call, tasks)
    return _sheet(*_grid(loaded), formatting)


def _load_without_xml(workbook: CalamineWorkbook, name: str) -> Sheet:
    """xls, xlsb and plain ods, of which only calamine's word is taken."""
    formatting = _Formatting()
    try:
        loaded = workbook.get_sheet_by_name(name, load_merged_cells=True)
        formatting.merges = [(left + 1, top + 1, bottom + 1) for (top, left), (bottom, _) in loaded.merged_cell_ranges]
    except MergedCellsNotSupported:  # in ods
        loaded = _values(workbook, name)
    return _sheet(*_grid(loaded), formatting)


def _values(workbook: CalamineWorkbook, name: str) -> Any:
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _grid(loaded: Any) -> tuple[Array, Array, Array]:
    """The cells of one of calamine's sheets, and the numbers of their rows and of their columns."""
    (_, left), (bottom, right) = loaded.start or (0, 0), loaded.end or (-1, -1)
    rows, columns = np.arange(bottom + 1) + 1, np.arange(left, right + 1) + 1
    cells = np.fromiter(chain.from_iterable(loaded.iter_rows(empty_as_none=True)), object, len(rows) * len(columns))
    return cells.reshape(len(rows), len(columns)), rows, columns


def _sheet(cells: Array, rows: Array, columns: Array, formatting: _Formatting) -> Sheet:
    """Cells under the sheet's own numbers for `rows` and `columns`, cleaned, and without their empty margins."""
    only_numbers = (cell if type(cell) is float or type(cell) is int else nan for cell in cells.flat)
    numbers = np.fromiter(only_numbers, float, cells.size).reshape(cells.shape)
    is_filled = ~np.isnan(numbers)
    for at in range(len(columns)):
        others = np.flatnonzero(~is_filled[:, at])
        cells[others, at] = cleaned = _cleaned(cells[others, at].tolist())
        is_filled[others, at] = [cell is not None for cell in cleaned]
    strays = _stray_rows(is_filled, rows)
    is_filled[strays] = False
    remarks = [f"skipped a stray cell in row {row}" for row in rows[strays]]
    height, across = _span(is_filled.any(axis=1)).stop, _span(is_filled.any(axis=0))
    cells, numbers, rows, columns = cells[:height, across], numbers[:height, across], rows[:height], columns[across]

    is_percent = np.zeros(cells.shape, bool)
    marked = np.array(formatting.percentages, int).reshape(-1, 2)
    marked = marked[np.isin(marked[:, 0], rows) & np.isin(marked[:, 1], columns)]
    is_percent[np.searchsorted(rows, marked[:, 0]), np.searchsorted(columns, marked[:, 1])] = True
    merges = [
        (int(np.searchsorted(columns, column)), slice(*np.searchsorted(rows, [top, bottom + 1])))
        for column, top, bottom in formatting.merges
        if column in columns and top < bottom and top <= rows[-1]
    ]
    return Sheet(cells, numbers, is_percent, rows, formatting.hidden_rows, merges, remarks)


def _span(flags: Any) -> slice:
    """From the first that is set to the last."""
    found = np.flatnonzero(flags)
    return slice(found[0], found[-1] + 1) if len(found) else slice(0, 0)


def _stray_rows(is_filled: Array, rows: Array) -> Array:
    """A few lone cells far below the others are slips: Ctrl-Down jumps to the sheet's last row."""
    counts = is_filled.sum(axis=1)
    last = np.flatnonzero(counts)[-_MOST_STRAYS - 1 :]
    for place in range(1, len(last)):
        if rows[last[place]] - rows[last[place - 1]] > _FAR_ROWS and (counts[last[place:]] == 1).all():
            return last[place:]
    return last[:0]


def _closed_up(used: Iterable[int]) -> Array:
    """The numbers of the rows or columns to keep: those in use, and the start of each gap."""
    return np.unique(np.add.outer([0, *used], range(_WIDEST_GAP + 1)))[1:]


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
_MOST_EMPTY_CELLS = 500_000  # calamine takes 32 bytes for each cell of the rectangle around those in use
_XML_BYTES_A_CELL = 4  # a generous bound: a cell takes some 30
_BLOCK_BYTES = 1 << 18
_CELL = rb'(<(?:\w+:)?c\s(?:[^>]*?\s)?r=")([A-Z]+)(\d+)"'


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number


def _column_letters(number: int) -> bytes:
    return _column_letters((number - 1) // 26) + bytes([ord("A") + (number - 1) % 26]) if number else b""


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
        """The XML, cut between tags. It is inflated by ISA-L, which is several times as fast as zipfile's zlib."""
        if self._part.compress_type != zipfile.ZIP_DEFLATED:
            yield self._zip.read(self._part)
            return
        deflated = copy.copy(self._part)
        deflated.compress_type, deflated.file_size = zipfile.ZIP_STORED, deflated.compress_size
        del deflated.CRC  # which is of the inflated bytes
        inflater, rest = isal_zlib.decompressobj(-zlib.MAX_WBITS), b""
        # calamine reads the same bytes, and reports any damage.
        with self._zip.open(deflated) as part, suppress(isal_zlib.error):  # type: ignore[arg-type]
            while data := part.read(_BLOCK_BYTES):
                block, end_of_tag, rest = (rest + inflater.decompress(data)).rpartition(b">")
                yield block + end_of_tag

    def is_sparse(self) -> bool:
        """Whether the stated size, or else the first cells, span far more than the XML could fill."""
        with self._zip.open(self._part) as part:
            places = re.findall(rb'(?:dimension ref="\w+:| r=")([A-Z]+)(\d+)"', part.read(_BLOCK_BYTES))
        width = max(map(_column_number, {letters for letters, _ in places}), default=0)
        height = max((int(row) for _, row in places), default=0)
        return width * height > _MOST_EMPTY_CELLS + self._part.file_size / _XML_BYTES_A_CELL

    def compact_copy(self) -> tuple[io.BytesIO, Array, Array]:
        """The workbook with this sheet's wide gaps closed up, and the numbers that its rows and columns had."""
        xml = self._zip.read(self._part)
        places = re.findall(_CELL, xml)
        rows = _closed_up({int(row) for _, _, row in places})
        columns = _closed_up(map(_column_number, {letters for _, letters, _ in places}))
        new_rows = {row: new for new, row in enumerate(rows.tolist(), 1)}
        new_letters = {_column_letters(column): _column_letters(new) for new, column in enumerate(columns.tolist(), 1)}
        xml = re.sub(_CELL, lambda cell: b'%b%b%d"' % (cell[1], new_letters[cell[2]], new_rows[int(cell[3])]), xml)
        xml = re.sub(rb'(dimension ref=")[^"]*', rb"\1A1", xml, count=1)
        compact = io.BytesIO()
        with zipfile.ZipFile(compact, "w") as archive:
            for part in self._zip.infolist():
                is_other_sheet = posixpath.dirname(part.filename) == posixpath.dirname(self._part.filename)
                content = xml if part is self._part else b"" if is_other_sheet else self._zip.read(part)
                archive.writestr(part.filename, content)
        compact.seek(0)
        return compact, rows, columns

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

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
_DURATION = r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?"
_MOST_ROWS, _MOST_COLUMNS = 1 << 24, 1 << 14  # of LibreOffice's largest sheets


def _is_plain_ods(content: bytes) -> bool:
    """Whether it has no `_Formatting` and no far cell, and so can be left to calamine, which is much faster."""
    after_a_wide_gap = rb'columns-repeated="\d{3}(?:(?!table-row).)*?value-type'
    after_a_long_gap = rb'rows-repeated="\d{3}(?:(?!</table:table>).)*?value-type'
    formatting = (rb'"percentage"', rb'rows-spanned="(?!1")', rb'table:visibility="[fc]')
    return not any(re.search(each, content, re.DOTALL) for each in (*formatting, after_a_wide_gap, after_a_long_gap))


class _OdsSheet:
    """The cells that hold something, gathered row by row."""

    def __init__(self) -> None:
        self.is_visible = True
        self._next_row = 1
        self._rows: list[int] = []
        self._columns: list[int] = []
        self._values: list[Any] = []
        self._formatting = _Formatting()

    def add(self, row: ElementTree.Element) -> None:
        """One element may stand for many rows or cells that are alike."""
        rows = range(self._next_row, self._next_row + int(row.get(_TABLE + "number-rows-repeated", 1)))
        self._next_row, columns, count = rows.stop, range(1), len(self._values)
        for cell in row:
            columns = range(columns.stop, columns.stop + int(cell.get(_TABLE + "number-columns-repeated", 1)))
            if (value := _ods_value(cell)) is None:
                continue
            if rows[-1] > _MOST_ROWS or columns[-1] > _MOST_COLUMNS:
                raise ValueError(f"row {rows[0]} goes beyond the largest sheet")
            for row_number, column in product(rows, columns):
                self._rows.append(row_number)
                self._columns.append(column)
                self._values.append(value)
            if cell.get(_OFFICE + "value-type") == "percentage":
                self._formatting.percentages += product(rows, columns)
            if span := cell.get(_TABLE + "number-rows-spanned"):
                self._formatting.merges += [(column, rows[0], rows[0] + int(span) - 1) for column in columns]
        if len(self._values) > count and row.get(_TABLE + "visibility", "visible") != "visible":
            self._formatting.hidden_rows += rows

    def sheet(self) -> Sheet:
        rows, columns = _closed_up(set(self._rows)), _closed_up(set(self._columns))
        cells = np.full((len(rows), len(columns)), None)
        places = np.searchsorted(rows, self._rows), np.searchsorted(columns, self._columns)
        cells[places] = np.array(self._values, object)
        return _sheet(cells, rows, columns, self._formatting)


def _ods_sheets(content: bytes) -> dict[str, _OdsSheet]:
    """By their names. It raises ValueError or ParseError if they are damaged."""
    sheets, hidden_styles, sheet = {}, set(), _OdsSheet()
    row_tag, style_tag, sheet_tag = _TABLE + "table-row", _STYLE + "style", _TABLE + "table"
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if element.tag == row_tag:
            sheet.add(element)
            element.clear()
        elif element.tag == style_tag and element.find(f"*[@{_TABLE}display='false']") is not None:
            hidden_styles.add(element.get(_STYLE + "name"))
        elif element.tag == sheet_tag:
            sheet.is_visible = element.get(_TABLE + "style-name") not in hidden_styles
            sheets[element.get(_TABLE + "name", "")], sheet = sheet, _OdsSheet()
    return sheets


def _ods_value(cell: ElementTree.Element) -> Any:
    match cell.get(_OFFICE + "value-type"):
        case "float" | "percentage" | "currency":
            return float(cell.get(_OFFICE + "value", ""))
        case "date":
            moment = datetime.fromisoformat(text := cell.get(_OFFICE + "date-value", ""))
            return moment if "T" in text else moment.date()
        case "time":
            return _ods_time(cell.get(_OFFICE + "time-value", ""))
        case "boolean":
            return cell.get(_OFFICE + "boolean-value", "").capitalize()
    for gap in (part for part in cell.iter() if part.tag in (_TEXT + "s", _TEXT + "tab", _TEXT + "line-break")):
        gap.text = " "
    paragraphs = " ".join("".join(paragraph.itertext()) for paragraph in cell.iterfind(_TEXT + "p"))
    return cell.get(_OFFICE + "string-value") or paragraphs or None


def _ods_time(text: str) -> Any:
    """A time of day if it can be one, else a duration."""
    if not (match := re.fullmatch(_DURATION, text)):
        raise ValueError(f"{text!r} is not a time")
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
    length = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    if match[1]:
        return -length
    return length if length.days else (datetime.min + length).time()
