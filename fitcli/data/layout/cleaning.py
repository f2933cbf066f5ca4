"""A chunk that Arrow can't take as it is, without the lines that are not rows.

numpy finds the records that may be odd, and only those and their neighbours are split in Python.
"""

import codecs
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.layout.gaps import Gaps
from fitcli.data.layout.lines import SplitLine
from fitcli.data.layout.records import GAP, NEWLINE, QUOTE, Chunk, Records, find_quotes, separator
from fitcli.data.layout.skipped import (
    BLANK,
    COMMENT,
    REMARKED,
    REPEAT,
    WRONG_WIDTH,
    SkippedLines,
    by_reason,
    summary_reason,
)
from fitcli.data.layout.table_layout import TableLayout
from fitcli.data.sources import encode
from fitcli.errors import DataError, counted

_PROBED_COLUMNS = 3  # of values, in which a word makes a line suspect
_FEWEST_LINES_A_BLANK = 3  # with fewer the file is double-spaced, and a blank line sets nothing apart


class CleanChunk(NamedTuple):
    chunk: Chunk
    lines: Array  # of each row that stays
    skipped: dict[str, SkippedLines]
    remarks: tuple[str, ...]


class ChunkLines(Sequence[SplitLine]):
    """The records of a chunk, each split when it is first asked for."""

    def __init__(self, chunk: Chunk, layout: TableLayout) -> None:
        """The chunk's data is as `for_arrow` gives it."""
        self._chunk, self._layout, self._shape = chunk, layout, layout.shape
        self._records = records = Records(chunk, separator(layout.dialect.delimiter))
        self._split: dict[int, SplitLine] = {}
        self._are_blank, self._are_comments = records.are_blank, records.are_comments
        suspects, after_blank = self._suspects(), np.append(False, self._are_blank[:-1])
        self._repeats = self._plain_repeats(suspects)
        suspects[self._repeats] = False
        # Under a plain header, a comment starts a table only after a blank line.
        suspects &= ~(self._are_blank | (self._are_comments & ~after_blank & layout.has_plain_header))
        if _FEWEST_LINES_A_BLANK * np.count_nonzero(after_blank) <= len(self):
            suspects[:-1] |= self._may_head_a_table(after_blank)[1:]  # the blank line, as the gap
        suspects[-1] |= chunk.is_last  # where notes may be
        row_above = layout.dialect.split(chunk.line - 1, chunk.record_above)
        self.gaps = Gaps(self, np.flatnonzero(suspects).tolist(), layout, row_above)

    def __len__(self) -> int:
        return len(self._records.starts)

    def __getitem__(self, index: int) -> SplitLine:  # type: ignore[override]
        if index not in self._split:
            self._split[index] = self._layout.dialect.split(int(self._records.lines[index]), self._records.text(index))
        return self._split[index]

    def _suspects(self) -> Array:
        """The records that may not be rows, going by their widths and the first bytes of a few cells."""
        records, shape = self._records, self._shape
        suspects = (records.widths < shape.least_width) | (records.widths > shape.width)
        suspects |= np.isin(records.first_bytes(records.starts), [ord("#"), codecs.BOM_UTF8[0]])
        for at in self._probed_columns:
            rows = np.flatnonzero(records.widths > at)
            starts = records.cell_starts(at, rows)
            first, second = records.first_bytes(starts), records.view.take(starts + 1, mode="clip")
            is_missing = (first == ord("N")) & np.isin(second, list(b"A/"))  # NA is common, and no name
            suspects[rows] |= (first >= ord("A")) & (first != ord(records.between)) & ~is_missing
        if header := numbered_header(self._layout):
            places = [found.start() for found in re.finditer(re.escape(header), self._chunk.data)]
            suspects[records.ends.searchsorted(places, side="right")] = True
        return np.asarray(suspects)

    def _plain_repeats(self, suspects: Array) -> list[int]:
        """The headers that come again right under a full row. Like ones are split once, as they may be thousands."""
        records = self._records
        are_full = ~suspects & (records.view[records.stops - 1] != ord(records.between)) & ~self._are_blank
        indices = np.flatnonzero(suspects[1:] & are_full[:-1] & ~self._are_comments[1:]) + 1
        texts = {index: records.text(index) for index in indices.tolist()}
        last_with = {text: index for index, text in texts.items()}
        headers = {text for text, index in last_with.items() if self._layout.role(self[index]) == "repeat"}
        return [index for index, text in texts.items() if text in headers]

    def _may_head_a_table(self, among: Array) -> Array:
        """Which of some records could be a title or a header of numbers: a value is empty, or is like 1 or 2024."""
        records, found = self._records, np.zeros(len(self), bool)
        for at in self._probed_columns:
            rows = np.flatnonzero(among & ~self._are_blank & (records.widths > at))
            starts = records.cell_starts(at, rows)
            first = records.first_bytes(starts)
            is_short = records.cell_ends.next_from(starts) - starts <= len('"2024"')
            found[rows] |= (
                (first < ord("-")) | (first == ord(records.between)) | (is_short & np.isin(first, list(b"12")))
            )
        return found

    @cached_property
    def _probed_columns(self) -> list[int]:
        """A few columns of values, if possible those that don't start with a letter, as Jan 5 and USD 5 do."""
        shape = self._shape
        usual = {at: next(row for row in shape.rows if row.kinds[at] == shape.kinds[at]) for at in shape.value_columns}
        return ([at for at, row in usual.items() if row.cells[at][:1] < "A"] or shape.value_columns)[:_PROBED_COLUMNS]

    def cleaned(self, every_row: bool) -> CleanChunk:
        """With `every_row`, one that has no values stays: bare separators, or an empty line in a single column."""
        records, shape, chunk = self._records, self._shape, self._chunk
        remarks = self._check_quotes()
        indices = records.lines.searchsorted([line for line, _ in chunk.summaries]).tolist()
        summaries = {index: summary_reason(label) for index, (_, label) in zip(indices, chunk.summaries, strict=True)}
        reasons = dict.fromkeys(np.flatnonzero(self._are_comments).tolist(), COMMENT) | dict.fromkeys(
            self._repeats, REPEAT
        )
        reasons |= self.gaps.reasons_to_skip(chunk.is_last, summaries) | summaries
        for index in [index for span in self.gaps.spans for index in span if index not in reasons]:
            line = self[index]
            if line.is_blank and not (every_row and len(line.cells) == shape.width):
                reasons[index] = BLANK
            elif not shape.has_width(line):
                if not self._layout.dialect.options.skip_bad_rows:
                    raise self._wrong_width(line)
                reasons[index] = WRONG_WIDTH
        keep = ~self._are_blank | ((records.widths == shape.width) & every_row)
        keep[list(reasons)] = False
        if shape.is_spaced:
            reasons |= dict.fromkeys(np.flatnonzero(keep & (records.widths > shape.width)).tolist(), REMARKED)
        numbers = records.lines[list(reasons)].tolist()
        skipped = by_reason((number, 1, reason) for number, reason in zip(numbers, reasons.values(), strict=True))
        if not (keep & ~self._are_blank & (records.widths == shape.width)).all():
            chunk = chunk.holding(self._at_full_width(keep))
        return CleanChunk(chunk, records.lines[keep], skipped, remarks)

    def _at_full_width(self, keep: Array) -> bytes:
        """The records to keep, with trailing cells added or taken away."""
        records, width = self._records, self._shape.width
        stops, too_wide = records.stops.copy(), records.widths > width
        stops[too_wide] = records.cell_starts(width, too_wide) - 1
        # Each record has three parts: its cells, what is cut off, and its line end.
        lengths = np.column_stack([stops - records.starts, records.ends - 1 - stops, np.ones_like(stops)])
        kept = records.view[np.repeat(np.column_stack([keep, np.zeros_like(keep), keep]).ravel(), lengths.ravel())]
        sizes = (stops - records.starts)[keep]
        if width == 1:  # Arrow would pass over an empty line
            filler, lacking = QUOTE, np.where(sizes == 0, 2, 0)
        else:
            filler, lacking = ord(records.between), np.maximum(width - records.widths[keep], 0)
        if lacking.any():
            kept = np.insert(kept, np.repeat(np.cumsum(sizes + 1) - 1, lacking), filler)
        return bytes(kept.data)

    def _wrong_width(self, line: SplitLine) -> DataError:
        width = self._shape.width
        cause = "the row may be cut off" if len(line.cells) < width else "a cell may need quotes"
        return DataError(
            f"{self._layout.source}, {self._layout.row_word} {line.number} has {counted(len(line.cells), 'cell')}, "
            f"but the table has {counted(width, 'column')}",
            f"{cause}: correct it, or pass --skip-bad-rows",
        )

    def _check_quotes(self) -> tuple[str, ...]:
        """Two stray quotes make one cell of the rows between them. Ditto marks are refused, and others get a remark."""
        data, between, width = self._chunk.data, self._records.between, self._shape.width
        if len(self) == self._chunk.line_count or width == 1:
            return ()
        inner = b" \t" if between == GAP else encode(between)  # gaps inside quotes have not been squeezed
        view, (opens, closes, _) = self._records.view, find_quotes(data, between)
        newlines, separators = np.flatnonzero(view == NEWLINE), np.flatnonzero(np.isin(view, list(inner)))
        firsts, lasts = newlines.searchsorted(opens), newlines.searchsorted(closes)
        counts = separators.searchsorted(closes) - separators.searchsorted(opens)
        hold_rows = np.flatnonzero((lasts > firsts) & (counts == (lasts - firsts) * (width - 1)))
        for at in hold_rows.tolist():
            inside = data[opens[at] + 1 : closes[at]].strip(b"" if between == GAP else b" ")
            if {inside[0], inside[-1]} <= {*inner, *b"\r\n"} and data[opens[at] - 1] != QUOTE:  # each alone in a cell
                raise DataError(
                    f'{self._layout.source}, line {self._chunk.line + firsts[at]}: a lone " here and another on line '
                    f"{self._chunk.line + lasts[at]} enclose whole rows",
                    "if they are ditto marks, write out the value",
                )
        return ("read quoted text that looks like rows as one cell; check for stray quotes",) if len(hold_rows) else ()


def numbered_header(layout: TableLayout) -> bytes:
    """How to find a header again that has numbers for names, and so would pass for a row. Empty for any other."""
    names = layout.header.names
    if names is None or not names.value_count:
        return b""
    if names.kinds[0] == "text":
        return encode(names.cells[0])
    return encode(GAP.join(names.cells) if layout.dialect.is_spaced else names.text)
