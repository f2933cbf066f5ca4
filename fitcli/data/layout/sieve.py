"""A chunk that Arrow can't take as it is, without the lines that are not rows.

numpy finds the records that may be odd, and only those and their neighbours are split and classified.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.layout.gaps import find_gaps, reasons_to_skip
from fitcli.data.layout.labels import label_of
from fitcli.data.layout.records import QUOTE, Chunk, Records, separator
from fitcli.data.layout.rows import Row
from fitcli.data.layout.samples import Sight
from fitcli.data.layout.screen import Screen
from fitcli.data.layout.skipped import BLANK, REMARKED, WRONG_WIDTH, Lines, by_reason
from fitcli.data.layout.strays import find_strays
from fitcli.data.layout.summaries import LAST_ROWS
from fitcli.data.layout.suspects import Misfits, find_followers, find_loners, find_suspects
from fitcli.data.sources import decode
from fitcli.errors import DataError, counted


class Sifted(NamedTuple):
    data: bytes
    lines: Array  # of each row that stays
    skipped: dict[str, Lines]
    remarks: tuple[str, ...]


class Sieve(Sequence[Row]):
    """The records of a chunk, each classified when it is first asked for."""

    def __init__(self, chunk: Chunk, screen: Screen) -> None:
        """The chunk's data is as `for_arrow` gives it."""
        layout = screen.layout
        self._chunk, self._layout, self._between = chunk, layout, separator(layout.dialect.delimiter)
        self._records = Records(chunk, self._between)
        self._widths = self._records.widths
        self._are_blank = self._records.stops - self._records.starts < self._widths  # nothing but separators
        misfits = Misfits.of(self._records, self._are_blank, layout.shape)
        # A follower shares the fate of the record above it.
        self._shown = np.flatnonzero(~find_followers(self._records, self._are_blank, misfits))
        self._rows: dict[int, Row] = {}
        suspects = find_suspects(chunk, self._records, self._are_blank, screen)
        if layout.summaries:
            suspects |= np.isin(self._records.lines, list(layout.summaries))
        self._loners: dict[int, str] = {}
        for reason, are_loners in find_loners(self._records, suspects | self._are_blank, misfits, layout).items():
            self._loners |= dict.fromkeys(np.flatnonzero(are_loners[self._shown]).tolist(), reason)
            suspects &= ~are_loners
        suspects = suspects[self._shown]
        suspects[-2 * LAST_ROWS :] |= chunk.is_closing
        self.gaps = find_gaps(self, np.flatnonzero(suspects).tolist(), layout)

    def __len__(self) -> int:
        return len(self._shown)

    def __getitem__(self, index: int) -> Row:  # type: ignore[override]
        if index not in self._rows:
            records, at = self._records, self._shown[index]
            text = decode(self._chunk.data[records.starts[at] : records.stops[at]])
            self._rows[index] = self._layout.dialect.row(int(records.lines[at]), text)
        return self._rows[index]

    @property
    def has_new_labels(self) -> bool:
        """Whether a summary may be of a form that has no verdict yet."""
        rows = (self[index] for span in self.gaps.spans for index in span)
        labels = (label_of(row, self._layout.shape) for row in rows if not self._layout.is_marked(row))
        return any(label and label.form not in self._layout.levels for label in labels)

    def reasons_to_skip(self) -> dict[int, str]:
        sight = Sight(self, self._layout, self._chunk.earlier)
        return self._loners | reasons_to_skip(sight, self.gaps, self._chunk.is_closing)

    def sift(self, reasons: dict[int, str], every_row: bool) -> Sifted:
        """With `every_row`, one that has no values stays: bare separators, or an empty line in a single column."""
        shape = self._layout.shape
        remarks = self._rows_in_quotes()
        for index in [index for span in self.gaps.spans for index in span if index not in reasons]:
            row = self[index]
            if row.is_blank:
                if not (every_row and len(row.cells) == shape.width):
                    reasons[index] = BLANK
            elif not shape.has_width(row):
                if not self._layout.dialect.options.skip_bad_rows:
                    raise self._wrong_width(row)
                reasons[index] = WRONG_WIDTH
        keep = np.ones(len(self), bool)
        keep[list(reasons)] = False
        if shape.is_spaced:
            reasons |= dict.fromkeys(
                np.flatnonzero(keep & (self._widths[self._shown] > shape.width)).tolist(), REMARKED
            )
        counts = np.diff(self._shown, append=len(self._widths))
        keep = np.repeat(keep, counts)
        keep &= ~self._are_blank | ((self._widths == shape.width) & every_row)
        lines = self._records.lines
        firsts, counts = lines[self._shown[list(reasons)]].tolist(), counts[list(reasons)].tolist()
        skipped = by_reason(zip(firsts, counts, reasons.values(), strict=True))
        return Sifted(self._at_full_width(keep), lines[keep], skipped, remarks)

    def _at_full_width(self, keep: Array) -> bytes:
        """The records to keep, with trailing cells added or taken away."""
        view, starts, ends, width = (
            self._records.view,
            self._records.starts,
            self._records.ends,
            self._layout.shape.width,
        )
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

    def _rows_in_quotes(self) -> tuple[str, ...]:
        """Ditto marks are refused. Other quotes may well be meant, so they get a remark."""
        if len(self._widths) == self._chunk.line_count or self._layout.shape.width == 1:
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
