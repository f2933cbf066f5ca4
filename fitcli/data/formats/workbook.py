"""A sheet of a workbook as CSV text, so that it is read like any other table."""

import csv
import io
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from fitcli.data.sources import Stream, encode
from fitcli.errors import DataError, UsageError, listed, quote


def sheet_as_text(stream: Stream, wanted: str | None, mark: str) -> tuple[Stream, list[str]]:
    try:
        workbook = CalamineWorkbook.from_filelike(stream.seekable_copy())
        names = workbook.sheet_names
        visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        for name in visible if wanted is None else [_find_sheet(wanted, names, stream.name)]:
            rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            if wanted or sum(any(isinstance(cell, float | int) for cell in row) for row in rows[:1000]) > 1:
                break
        else:
            name = names[0]
            rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise DataError(
            f"{stream.name} is damaged, or is not a workbook: {error}", "unpack it if it is a zip archive"
        ) from error
    margin = min((next((at for at, cell in enumerate(row) if cell != ""), len(row)) for row in rows), default=0)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_cell_text(cell, mark) for cell in row[margin:]] for row in rows)
    chosen = [f"read sheet {quote(name)} of {len(names)} (see --sheet)"] * (wanted is None and len(names) > 1)
    return Stream(io.BytesIO(encode(text.getvalue())), stream.name, stream), chosen


def _find_sheet(wanted: str, names: list[str], source: str) -> str:
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    by_folded = {name.strip().casefold(): name for name in names}
    if found := (by_position | by_folded).get(wanted.strip().casefold()):
        return found
    raise UsageError(f"{source} has no sheet {quote(wanted)}", f"its sheets are {listed(map(quote, names))}")


def _cell_text(cell: Any, mark: str) -> str:
    """A line break in a cell becomes a space, so that line numbers are the sheet's row numbers."""
    return (
        repr(cell).removesuffix(".0").replace(".", mark)
        if isinstance(cell, float)
        else " ".join(str(cell).splitlines())
    )
