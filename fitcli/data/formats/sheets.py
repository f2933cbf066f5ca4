"""A sheet of a workbook as rows of Python's own values."""

import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from fitcli.data.formats.sheet_cells import Sheet
from fitcli.data.formats.sheet_xml import SheetXml
from fitcli.data.sources import Stream
from fitcli.errors import DataError, UsageError, listed, quote

_ROWS_LOOKED_AT = 1000  # for numbers, in choosing a sheet
_FAR_ROWS = 10_000
_MOST_STRAYS = 5
_WORDS = (str, bool)


def read_sheet(stream: Stream, wanted: str | None) -> Sheet:
    """The first visible sheet that has numbers, unless one is named."""
    try:
        is_visible, load = _opened(stream.seekable_copy())
        names = list(is_visible)
        if wanted is not None:
            return load(_find_sheet(wanted, names, stream.name))
        for name in filter(is_visible.__getitem__, names):
            if _has_values(sheet := load(name)):
                break
        else:
            sheet = load(name := names[0])
    except (CalamineError, zipfile.BadZipFile, zlib.error, IndexError, ParseError, ValueError, OverflowError) as error:
        raise DataError(
            f"{stream.name} is damaged, or is not a workbook: {error}", "unpack it if it is a zip archive"
        ) from error
    if len(names) > 1:
        sheet.remarks.append(f"read sheet {quote(name)} of {len(names)} (see --sheet)")
    return sheet


def _opened(file: Any) -> tuple[dict[str, bool], Callable[[str], Sheet]]:
    """Whether each sheet is visible, by its name, and a way to load one."""
    if zipfile.is_zipfile(file) and "content.xml" in (archive := zipfile.ZipFile(file)).namelist():
        from fitcli.data.formats.open_document import is_plain, sheets_in

        if not is_plain(content := archive.read("content.xml")):
            found = list(sheets_in(content))
            sheets = {name: sheet for name, _, sheet in found}
            return {name: is_visible for name, is_visible, _ in found}, lambda name: _without_strays(sheets[name])
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    is_visible = {sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in workbook.sheets_metadata}
    return is_visible, partial(_load, workbook, file)


def _find_sheet(wanted: str, names: list[str], source: str) -> str:
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    by_folded = {name.strip().casefold(): name for name in names}
    if found := (by_position | by_folded).get(wanted.strip().casefold()):
        return found
    raise UsageError(f"{source} has no sheet {quote(wanted)}", f"its sheets are {listed(map(quote, names))}")


def _has_values(sheet: Sheet) -> bool:
    first_cells = (enumerate(column[:_ROWS_LOOKED_AT]) for column in sheet.columns)
    return len({row for cells in first_cells for row, cell in cells if isinstance(cell, float | int)}) > 1


def _load(workbook: CalamineWorkbook, file: Any, name: str) -> Sheet:
    xml = None
    with suppress(KeyError, zipfile.BadZipFile, ParseError):  # not xlsx
        xml = SheetXml(file, name)
    if xml and xml.is_sparse():
        workbook = CalamineWorkbook.from_filelike(xml.compact_copy())
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # a plain OpenDocument, which has none
        sheet, ranges = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False)
    columns = [_cleaned(column) for column in zip(*rows, strict=True)]
    margin = next((at for at, column in enumerate(columns) if column.count(None) < len(column)), len(columns))
    found = Sheet(
        columns=columns[margin:],
        row_numbers=_row_numbers(len(rows), xml.rows if xml else {}),
        merges=[(left - margin, top, bottom) for (top, left), (bottom, _) in ranges if margin <= left < len(columns)],
        percentages={at - margin: found for at, found in (xml.percentages() if xml else {}).items()},
        remarks=[],
    )
    return _without_strays(found) if xml and xml.rows else found


def _without_strays(sheet: Sheet) -> Sheet:
    """A lone cell far below the others is a slip: Ctrl-Down jumps to the sheet's last row."""
    numbers, count = sheet.row_numbers, len(sheet.row_numbers)
    for row in reversed(range(1, count)):
        if sum(column[row] is not None for column in sheet.columns) > 1:
            break
        if numbers[row] - numbers[row - 1] > _FAR_ROWS:
            count = row
    strays = [row for row in range(count, len(numbers)) if any(column[row] is not None for column in sheet.columns)]
    if len(strays) > _MOST_STRAYS:
        return sheet
    columns = [column[:count] for column in sheet.columns]
    while columns and columns[-1].count(None) == count:
        columns.pop()
    while columns and count > 1 and all(column[count - 1] is None for column in columns):
        count -= 1
    return sheet._replace(
        columns=[column[:count] for column in columns],
        row_numbers=numbers[:count],
        merges=[merge for merge in sheet.merges if merge[0] < len(columns)],
        remarks=[f"skipped a stray cell in row {numbers[row]}" for row in strays],
    )


def _row_numbers(count: int, moved: dict[int, int]) -> Sequence[int]:
    if not moved:
        return range(1, count + 1)
    originals, numbers = {place: number for number, place in moved.items()}, [0]
    for place in range(1, count + 1):
        numbers.append(originals.get(place, numbers[-1] + 1))
    return numbers[1:]


def _cleaned(column: Sequence[Any]) -> list[Any]:
    """Text is put on one line. TRUE and FALSE are words, as they would be in a CSV."""
    cells = [cell if type(cell) not in _WORDS else " ".join(str(cell).splitlines()) or None for cell in column]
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
