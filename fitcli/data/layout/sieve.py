"""A chunk that Arrow can't take as it is, without the lines that are not rows.

numpy finds the records that may be odd, and only those and their neighbours are split and classified.
"""

import codecs
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.layout.chunks import Sample
from fitcli.data.layout.gaps import Sorted, sort_out
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.records import QUOTE, Chunk, Records, separator
from fitcli.data.layout.rows import Row
from fitcli.data.layout.skipped import REMARKED, WRONG_WIDTH, Lines, by_reason
from fitcli.data.layout.strays import find_strays
from fitcli.data.sources import decode, encode
from fitcli.errors import DataError, counted

_PROBED_COLUMNS = 3
_COMPARED_BYTES = 16


class Sifted(NamedTuple):
    data: bytes
    lines: Array  # of each row that stays
    skipped: dict[str, Lines]
    remarks: tuple[str, ...]


class Sieve(Sequence[Row]):
    """The records of a chunk, each classified when it is first asked for."""

    def __init__(self, chunk: Chunk, layout: Layout) -> None:
        """The chunk's data is as `for_arrow` gives it."""
        self._chunk, self._layout, self._between = chunk, layout, separator(layout.dialect.delimiter)
        self._records = Records(chunk, self._between)
        self._view, self._widths = self._records.view, self._records.widths
        self._are_empty = self._records.stops == self._records.starts
        self._rows: dict[int, Row] = {}

    def __len__(self) -> int:
        return len(self._widths)

    def __getitem__(self, index: int) -> Row:  # type: ignore[override]
        if index not in self._rows:
            text = decode(self._chunk.data[self._records.starts[index] : self._records.ends[index]])
            self._rows[index] = self._layout.dialect.row(int(self._records.lines[index]), text.rstrip("\r\n"))
        return self._rows[index]

    def sort_out(self, closing: Sample | None) -> Sorted:
        shape = self._layout.shape
        misfits = (self._widths < shape.least_width) | (self._widths > shape.width)
        suspects = (
            misfits | self._start_like_no_row() | self._have_words() | self._have_subtotals()
        ) & ~self._are_empty
        return sort_out(self, np.flatnonzero(suspects).tolist(), self._layout, closing)

    def sift(self, found: Sorted, every_row: bool) -> Sifted:
        """With `every_row`, one that has no values stays: bare separators, or an empty line in a single column."""
        shape, reasons = self._layout.shape, dict(found.skipped)
        remarks = self._rows_in_quotes()
        keep = ~self._are_empty | (every_row and shape.width == 1)
        for index in found.odd:
            row = self[index]
            if row.is_blank:
                keep[index] &= every_row and len(row.cells) == shape.width
            elif not shape.has_width(row):
                if not self._layout.dialect.options.skip_bad_rows:
                    raise self._wrong_width(row)
                reasons[index] = WRONG_WIDTH
        keep[list(reasons)] = False
        if shape.is_spaced:
            reasons |= dict.fromkeys(np.flatnonzero(keep & (self._widths > shape.width)).tolist(), REMARKED)
        skipped = by_reason((int(self._records.lines[index]), reasons[index]) for index in sorted(reasons))
        return Sifted(self._at_full_width(keep), self._records.lines[keep], skipped, remarks)

    def _at_full_width(self, keep: Array) -> bytes:
        """The records to keep, with trailing cells added or taken away."""
        view, starts, ends, width = self._view, self._records.starts, self._records.ends, self._layout.shape.width
        stops, too_wide = self._records.stops.copy(), self._widths > width
        stops[too_wide] = self._records.cell_starts(width, too_wide) - 1
        # Each record has three parts: its cells, what is cut off, and its line end.
        lengths = np.column_stack([stops - starts, ends - 1 - stops, np.ones_like(ends)])
        kept = view[np.repeat(np.column_stack([keep, np.zeros_like(keep), keep]).ravel(), lengths.ravel())]
        sizes = (stops - starts)[keep]
        if width == 1:  # Arrow would pass over an empty line
            filler, lacking = QUOTE, np.where(sizes == 0, 2, 0)
        else:
            filler, lacking = ord(self._between), np.maximum(width - self._widths[keep], 0)
        if lacking.any():
            kept = np.insert(kept, np.repeat(np.cumsum(sizes + 1) - 1, lacking), filler)
        return bytes(kept.data)

    def _first_letters(self, starts: Array) -> Array:
        """The positions moved past spaces and an opening quote."""
        starts = starts.copy()
        rows = np.arange(len(starts))
        while len(rows := rows[self._view[starts[rows]] == ord(" ")]):
            starts[rows] += 1
        return np.asarray(starts + (self._view[starts] == QUOTE))

    def _start_like_no_row(self) -> Array:
        """The records that start like a comment, or like a header that has numbers among its names."""
        view, starts = self._view, self._first_letters(self._records.starts)
        suspects = np.isin(view[starts], [ord("#"), codecs.BOM_UTF8[0]])
        if self._layout.header.names:
            rows = np.arange(len(starts))
            first_name = self._layout.header.names.cells[0].partition('"')[0]
            for offset, byte in enumerate(encode(first_name)[:_COMPARED_BYTES]):
                rows = rows[view.take(starts[rows] + offset, mode="clip") == byte]
            if not first_name:
                rows = rows[np.isin(view[starts], [ord(self._between), QUOTE])]
            suspects[rows] = True
        return suspects

    def _have_words(self) -> Array:
        """The records in which more cells start with a letter than with a digit, in a few columns of values."""
        balance = np.zeros(len(self), np.int8)
        for at in self._layout.shape.columns_of_digits()[:_PROBED_COLUMNS]:
            rows = np.flatnonzero(self._widths > at)
            starts = self._first_letters(self._records.cell_starts(at, rows))
            first, second = self._view[starts], self._view.take(starts + 1, mode="clip")
            is_missing = (first == ord("N")) & np.isin(second, list(b"A/"))  # NA is common, and no name
            balance[rows] += (first >= ord("A")) & ~is_missing  # letters, [ and all that is not ASCII
            balance[rows] -= first - np.uint8(ord("0")) < 10
        after_gap = np.append(False, self._are_empty[:-1])
        return np.asarray((balance > 0) | (after_gap & (balance == 0)))

    def _have_subtotals(self) -> Array:
        found = np.zeros(len(self), bool)
        if words := self._layout.subtotal_words:
            matches = re.finditer(encode("(?i)" + "|".join(words)), self._chunk.data)
            found[np.searchsorted(self._records.ends, [match.start() for match in matches], side="right")] = True
        return found

    def _rows_in_quotes(self) -> tuple[str, ...]:
        """Ditto marks are refused. Other quotes may well be meant, so they get a remark."""
        if len(self) == self._chunk.line_count or self._layout.shape.width == 1:
            return ()
        found = list(find_strays(self._chunk, self._between, self._layout.shape))
        for first, last, are_ditto_marks in found:
            if are_ditto_marks:
                raise DataError(
                    f'{self._layout.source}, line {first}: a lone " here and another on line {last} enclose whole rows',
                    "if they are ditto marks, write out the value",
                )
        return ("read quoted text that looks like rows as one cell; check for stray quotes",) if found else ()

    def _wrong_width(self, row: Row) -> DataError:
        width = self._layout.shape.width
        cause = "the row may be cut off" if len(row.cells) < width else "a cell may need quotes"
        return DataError(
            f"{self._layout.source}, {self._layout.row_word} {row.line} has {counted(len(row.cells), 'cell')}, "
            f"but the table has {counted(width, 'column')}",
            f"{cause}: correct it, or pass --skip-bad-rows",
        )
