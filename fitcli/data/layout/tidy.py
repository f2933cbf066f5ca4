"""A chunk that Arrow can't take as it is, without what is not a row of the table."""

import codecs
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.layout.body import is_comment
from fitcli.data.layout.header import Header
from fitcli.data.layout.records import QUOTE, Chunk, Records, split_record
from fitcli.data.layout.strays import find_strays
from fitcli.data.sources import decode, encode
from fitcli.errors import DataError, counted


class Tidied(NamedTuple):
    data: bytes
    lines: Array  # of each row that stays
    ragged: int
    remarks: tuple[str, ...]


class Tidier:
    """numpy finds the records that are odd, and only those are looked at one by one."""

    def __init__(self, source: str, between: str, header: Header, skips_bad_rows: bool) -> None:
        self._source, self._between, self._header, self._skips_bad_rows = source, between, header, skips_bad_rows
        columns = header.columns
        self._width = len(columns)
        self._least_width = max((at for at, c in enumerate(columns, 1) if c.heading or c.kind != "empty"), default=1)

    def __call__(self, chunk: Chunk, every_row: bool) -> Tidied:
        """With `every_row`, one that has no values stays: bare separators, or an empty line in a single column."""
        data, width = chunk.data, self._width
        records, view = Records.of(chunk, self._between), np.frombuffer(data, np.uint8)
        empty = records.are_empty(view)
        keep = ~empty | (every_row and width == 1)
        odd = (records.widths(data, self._between) != width) | empty | self._may_be_no_row(view, records.starts)
        parts, copied, ragged, remarks = [], 0, 0, self._rows_in_quotes(chunk, records)
        for index in np.flatnonzero(odd & keep):
            start, end = records.starts[index], records.ends[index]
            text = decode(data[start:end]).rstrip("\r\n")
            cells = split_record(text.removeprefix("\ufeff"), self._between)
            mended = b""
            if cells == self._header.cells and any(column.kind != "text" for column in self._header.columns):
                remarks.add("skipped a repeat of the header")
            elif is_comment(text, cells[0], self._header.columns[0].kind == "text" and len(cells) == width):
                remarks.add("skipped comment lines")
            elif not any(cells) and not (every_row and len(cells) == width):
                pass
            elif len(cells) >= self._least_width and not any(cells[width:]):
                mended = self._at_full_width(text, len(cells))
            elif self._skips_bad_rows:
                ragged += 1
            else:
                raise self._wrong_width(records.lines[index], cells)
            keep[index] = bool(mended)
            parts += [data[copied:start], mended]
            copied = end
        tidied = b"".join([*parts, data[copied:]])
        if (empty & ~keep).any():
            again, view = Records.of(Chunk(tidied, 0, 0), self._between), np.frombuffer(tidied, np.uint8)
            tidied = view[np.repeat(~again.are_empty(view), again.ends - again.starts)].tobytes()
        return Tidied(tidied, records.lines[keep], ragged, tuple(sorted(remarks)))

    def _rows_in_quotes(self, chunk: Chunk, records: Records) -> set[str]:
        """Ditto marks are refused. Other quotes may well be meant, so they get a remark."""
        found = list(find_strays(chunk, records, self._between, self._header.columns))
        for first, last, are_ditto_marks in found:
            if are_ditto_marks:
                raise DataError(
                    f'{self._source}, line {first}: a lone " here and another on line {last} enclose whole rows',
                    "if they are ditto marks, write out the value",
                )
        return {"read quoted text that looks like rows as one cell; check for stray quotes"} if found else set()

    def _may_be_no_row(self, view: Array, starts: Array) -> Array:
        """The records that start like a comment or like the header."""
        suspects = np.isin(view[starts], [ord("#"), codecs.BOM_UTF8[0]])
        if self._header.cells:
            rows, firsts = np.arange(len(starts)), starts + (view[starts] == QUOTE)
            for offset, byte in enumerate(encode(self._header.cells[0].partition('"')[0])[:16]):
                rows = rows[view.take(firsts[rows] + offset, mode="clip") == byte]
            if not self._header.cells[0]:
                rows = rows[np.isin(view[firsts], [ord(self._between), QUOTE])]
            suspects[rows] = True
        return suspects

    def _at_full_width(self, text: str, count: int) -> bytes:
        """With trailing separators added or taken away."""
        lacking = self._width - count
        text = text + self._between * lacking if lacking >= 0 else text.rsplit(self._between, -lacking)[0]
        return encode(text or '""') + b"\n"

    def _wrong_width(self, line: int, cells: list[str]) -> DataError:
        hint = "the row may be cut off" if len(cells) < self._width else "a cell may need quotes"
        hint += ": correct it, or pass --skip-bad-rows"
        if len(cells) > 1 and all(cell[:1].isalpha() for cell in cells):
            hint += f"; if a table starts here, pass --skip {line - 1}"
        sizes = f"{counted(len(cells), 'cell')}, but the table has {counted(self._width, 'column')}"
        return DataError(f"{self._source}, line {line} has {sizes}", hint)
