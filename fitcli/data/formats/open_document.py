"""OpenDocument sheets, of which calamine would fill in every empty cell, and tell of no merge or percentage."""

import io
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from xml.etree.ElementTree import Element, iterparse

from fitcli.data.formats.sheet_cells import Sheet, closed_up

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
_SHEET, _ROW, _STYLE_TAG = _TABLE + "table", _TABLE + "table-row", _STYLE + "style"
_TYPE, _NUMBER = _OFFICE + "value-type", _OFFICE + "value"
_REPEATS, _SPAN = _TABLE + "number-columns-repeated", _TABLE + "number-rows-spanned"
_ROW_REPEATS = _TABLE + "number-rows-repeated"
_DURATION = r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?"
_MOST_ROWS, _MOST_COLUMNS = 1 << 24, 1 << 14  # of LibreOffice's largest sheets


def is_plain(content: bytes) -> bool:
    """Whether it has no percentage, merged rows or far cell, and so can be left to calamine, which is much faster."""
    after_a_wide_gap = rb'columns-repeated="\d{3}(?:(?!table-row).)*?value-type'
    after_a_long_gap = rb'rows-repeated="\d{3}(?:(?!</table:table>).)*?value-type'
    patterns = (rb'"percentage"', rb'rows-spanned="(?!1")', after_a_wide_gap, after_a_long_gap)
    return not any(re.search(pattern, content, re.DOTALL) for pattern in patterns)


def sheets_in(content: bytes) -> Iterator[tuple[str, bool, Sheet]]:
    """The name of each, whether it is visible, and its cells. Raises ValueError or ParseError if they are damaged."""
    hidden_styles, rows = set(), _Rows()
    for _, element in iterparse(io.BytesIO(content)):
        if element.tag == _ROW:
            rows.add(element)
            element.clear()
        elif element.tag == _STYLE_TAG and element.find(f"*[@{_TABLE}display='false']") is not None:
            hidden_styles.add(element.get(_STYLE + "name"))
        elif element.tag == _SHEET:
            yield (
                element.get(_TABLE + "name", ""),
                element.get(_TABLE + "style-name") not in hidden_styles,
                rows.sheet(),
            )
            rows = _Rows()


class _Rows:
    """Only the rows and columns that hold something are kept."""

    def __init__(self) -> None:
        self._next_number = 1
        self._numbers: list[int] = []
        self._columns: dict[int, list[Any]] = defaultdict(list)  # by number, from 1
        self._percentages: dict[int, set[int]] = defaultdict(set)
        self._merges: list[tuple[int, int, int]] = []  # a column, its first row's place, and its last row's number

    def add(self, row: Element) -> None:
        numbers = range(self._next_number, self._next_number + int(row.get(_ROW_REPEATS, 1)))
        self._next_number, place, end, is_empty = numbers.stop, len(self._numbers), 1, True
        for cell in row:
            start, end = end, end + int(cell.get(_REPEATS, 1))
            if (value := _value_of(cell)) is None:
                continue
            if numbers[-1] > _MOST_ROWS or end - 1 > _MOST_COLUMNS:
                raise ValueError(f"row {numbers[0]} goes beyond the largest sheet")
            is_empty = False
            for column in range(start, end):
                cells = self._columns[column]
                if len(cells) < place:
                    cells += [None] * (place - len(cells))
                cells += [value] * len(numbers)
                if cell.get(_TYPE) == "percentage":
                    self._percentages[column].update(numbers)
                if span := cell.get(_SPAN):
                    self._merges.append((column, place, numbers[0] + int(span) - 1))
        if not is_empty:
            self._numbers += numbers

    def sheet(self) -> Sheet:
        places = closed_up(set(self._columns))
        margin = min(places.values(), default=1)
        at = {number: place - margin for number, place in places.items()}
        filled = {at[number]: cells for number, cells in self._columns.items()}
        columns = [filled.get(position, []) for position in range(max(filled, default=-1) + 1)]
        return Sheet(
            columns=[cells + [None] * (len(self._numbers) - len(cells)) for cells in columns],
            row_numbers=self._numbers,
            merges=[(at[column], top, bisect_right(self._numbers, last) - 1) for column, top, last in self._merges],
            percentages={at[column]: rows for column, rows in self._percentages.items()},
            remarks=[],
        )


def _value_of(cell: Element) -> Any:
    match cell.get(_TYPE):
        case "float" | "percentage" | "currency":
            return float(cell.get(_NUMBER, ""))
        case "date":
            moment = datetime.fromisoformat(text := cell.get(_OFFICE + "date-value", ""))
            return moment if "T" in text else moment.date()
        case "time":
            return _time_of(cell.get(_OFFICE + "time-value", ""))
        case "boolean":
            return cell.get(_OFFICE + "boolean-value", "").capitalize()
    for gap in (part for part in cell.iter() if part.tag in (_TEXT + "s", _TEXT + "tab", _TEXT + "line-break")):
        gap.text = " "
    paragraphs = " ".join("".join(paragraph.itertext()) for paragraph in cell.iterfind(_TEXT + "p"))
    return " ".join((cell.get(_OFFICE + "string-value") or paragraphs).splitlines()) or None


def _time_of(text: str) -> Any:
    """A time of day if it can be one, else a duration."""
    if not (match := re.fullmatch(_DURATION, text)):
        raise ValueError(f"{text!r} is not a time")
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
    length = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    if match[1]:
        return -length
    return length if length.days else (datetime.min + length).time()
