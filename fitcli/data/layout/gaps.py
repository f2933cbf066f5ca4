"""The lines between and under a table's rows: comments, repeated headers, notes, and the start of another table.

numpy finds the records of a chunk that may be such lines, and only those and their neighbours are split in Python.
"""

import codecs
import math
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.data.layout.header import find_header, has_numbers_for_names, has_years_for_names
from fitcli.data.layout.lines import SplitLine, is_failed_reading, label_pattern, read_value
from fitcli.data.layout.records import GAP, NEWLINE, QUOTE, Chunk, Records, find_quotes, separator
from fitcli.data.layout.runs import find_runs
from fitcli.data.layout.table_layout import (
    BLANK,
    COMMENT,
    NOTE,
    REMARKED,
    REPEAT,
    WRONG_WIDTH,
    SkippedLines,
    TableEnd,
    TableLayout,
    by_reason,
    summary_reason,
)
from fitcli.data.sources import encode
from fitcli.errors import DataError, counted

_SKIPPED_ANYWHERE = {"comment": COMMENT, "repeat": REPEAT}
_FAULT = r"\b(ERROR|WARNING|(?i:bad|invalid|corrupt(ed)?|timeout|garbage))\b"
_CLOSING = r"(?i)\W*(end( of (data|file))?|eof|eod|done)\W*$|(sources?|notes?):|copyright\b"  # and never a title
_NOTE = _CLOSING + r"|\W*(end|done|finished|elapsed)\b|[*©\x1a]|```|\(\d+ rows?\)|[-+=_~]{3,}$"
_RESULT = r"(?i)(elapsed|trailer)\b|([a-z].*)?[:=]$"  # a name that one value follows


class Gaps:
    """The runs of lines that are not rows, down to the end of the table or of some lines."""

    def __init__(
        self,
        lines: Sequence[SplitLine],
        suspects: Iterable[int],
        layout: TableLayout,
        row_above: SplitLine | None = None,
    ) -> None:
        """Only the lines at the indices in `suspects`, and their neighbours, are looked at."""
        self._lines, self._layout, self._row_above = lines, layout, row_above
        self.spans: list[range] = []  # of indices
        self.stop = len(lines)  # the index after the table's last line
        self.table_end: TableEnd | None = None  # where another table follows
        stop = 0
        for index in suspects:
            if index < stop or not self._is_in_gap(index):
                continue
            start = index
            while start > stop and self._is_in_gap(start - 1):
                start -= 1
            stop, next_table = self._end_of_gap(start)
            if next_table is not None:
                stop = next(at for at in range(start, stop + 1) if lines[at].number >= next_table)
                while stop > start and (lines[stop - 1].is_blank or _is_title(lines[stop - 1], layout)):
                    stop -= 1
                self.stop, self.table_end = stop, TableEnd(lines[stop].number - 1, next_table)
            self.spans.append(range(start, stop))
            if self.table_end:
                return

    def _is_in_gap(self, index: int) -> bool:
        return self._layout.role(self._lines[index]) != "row"

    def _end_of_gap(self, start: int) -> tuple[int, int | None]:
        """The index of the next row, and the line of any table that starts on the way there."""
        lines, stop, limit = self._lines, start, start
        while stop == limit < len(lines):  # a table of another width is all one gap, and need not be read to its end
            limit = min(stop + max(limits.HEAD_LINES, stop - start), len(lines))
            stop = next((at for at in range(stop, limit) if not self._is_in_gap(at)), limit)
            row_above = lines[start - 1] if start else self._row_above
            gap = _Gap([lines[at] for at in range(start, stop)], row_above, self._layout)
            if (next_table := gap.next_table(lines[stop] if stop < limit else None)) is not None:
                return stop, next_table
        return stop, None

    def reasons_to_skip(self, is_last: bool, summaries: Collection[int] = ()) -> dict[int, str]:
        """By index, as `summaries` is. `is_last` says that no rows follow these lines. What stays may be damaged."""
        roles = {index: self._layout.role(self._lines[index]) for span in self.spans for index in span}
        reasons = {index: _SKIPPED_ANYWHERE[role] for index, role in roles.items() if role in _SKIPPED_ANYWHERE}
        for span in self.spans:  # each of some files that were joined may end in a note
            above_repeat = range(span.start, next((at for at in span if roles[at] == "repeat"), span.start))
            reasons = {at: NOTE for at in above_repeat if _is_marked_as_note(self._lines[at], self._layout)} | reasons
        if not is_last:
            return reasons
        start = next((at + 1 for at in reversed(range(self.stop)) if at not in roles and at not in summaries), 0)
        notes: dict[int, str] = {}
        is_apart = has_notes = False
        for index in range(start, self.stop):
            line = self._lines[index]
            if index in summaries or index in reasons:
                is_apart = is_apart or roles.get(index) != "comment"
            elif line.is_blank:
                notes[index], is_apart = BLANK, True
            elif has_notes or _is_note(line, is_apart, self._layout):
                notes[index], has_notes = NOTE, True
            else:  # a damaged row, so the lines above it are not at the end
                notes, is_apart = {}, False
        return reasons | notes


def _is_note(line: SplitLine, is_apart: bool, layout: TableLayout) -> bool:
    """Mere labels could be a row that is cut off or lacks its values, so a note needs a blank line or a sentence."""
    shape, first = layout.shape, line.cells[0]
    is_full, is_alone, word_count = shape.has_width(line), len(line.filled) == 1, len(line.text.split())
    is_named_value = len(line.filled) == 2 and 0 in shape.value_columns and first[:1].isalpha()  # such as slope,2.03
    if _is_marked_as_note(line, layout) or (is_apart and is_named_value and not is_failed_reading(first)):
        return True
    if shape.role(line) == "damaged" or (layout.feed.lacks_last_line_end and not is_full and not is_apart):
        return False
    if not shape.words_and_values(line)[0]:  # its words are all where labels are
        if is_apart:
            return not is_full or (is_alone and (word_count > 2 or not first))
        return is_alone and not is_full and (word_count > 3 or ": " in first)
    if shape.width == 1:
        return is_apart or word_count > 2
    is_sentence = shape.kinds[0] != "text" and (shape.is_spaced or word_count > shape.width + 1)
    return not is_full or is_alone or is_apart or is_sentence


def _is_marked_as_note(line: SplitLine, layout: TableLayout) -> bool:
    shape, first = layout.shape, line.cells[0]
    is_full, starts_with_value = shape.has_width(line), 0 in shape.value_columns
    is_no_row = shape.role(line) == "words" or not is_full
    if re.match(_RESULT, first) and line.value_count < 2:
        return is_no_row or starts_with_value
    is_no_row = is_no_row or (starts_with_value and ": " in first)  # as in Source: ONS, 2024
    return is_no_row and bool(re.match(_NOTE, first if is_full else line.text.strip(' "')))


def _is_title(line: SplitLine, layout: TableLayout) -> bool:
    is_short = len(line.filled) == 1 < layout.shape.width or not layout.shape.has_width(line)
    return is_short and layout.role(line) == "words" and not re.match(_CLOSING, line.text)


class _Gap:
    """Lines that are not rows, in which another table may start."""

    def __init__(self, lines: list[SplitLine], row_above: SplitLine | None, layout: TableLayout) -> None:
        self._layout, self._shape, self._row_above = layout, layout.shape, row_above
        self._lines = [line for line in lines if not line.is_blank]
        self._first_blank = min((line.number for line in lines if line.is_blank), default=math.inf)
        self._titles = [line for line in self._lines if _is_title(line, layout)]
        self._own_names = [name.casefold() for name in layout.names if name]

    def next_table(self, row_below: SplitLine | None) -> int | None:
        """The line of its header, or of its first row."""
        if not self._shape.value_columns or (self._lines and all(map(self._layout.repeats_heading, self._lines))):
            return None
        for line in [*self._lines, row_below] if row_below else self._lines[:-1]:
            if self._has_numbers_for_names(line):
                return line.number
        # The rows of a table that is unlike this one lie in the gap.
        for run in find_runs(self._lines, self._layout.dialect) if len(self._lines) > 1 else ():
            has_width = self._shape.has_width(run.rows[0])
            if run.is_table and run.names and (has_width or run.names == self._own_names):
                return self._start_above(run.rows[0], run.above)
            if run.is_table and not has_width and (run.names or self._is_apart(run.line)):
                return run.line
        return self._start_above(row_below, self._lines) if row_below and self._lines else None

    def _is_titled(self, number: int) -> bool:
        return bool(self._titles) and self._titles[0].number < number

    def _is_apart(self, number: int) -> bool:
        return self._first_blank < number or self._is_titled(number)

    def _has_numbers_for_names(self, line: SplitLine) -> bool:
        """Whether it heads a table with other years, or a grid with 1, 2, 3, as a plate reader's results are."""
        if line.value_count < 2 or not has_numbers_for_names(line) or self._layout.repeats_heading(line):
            return False
        if self._layout.role(line) == "words" and self._shape.role(line) == "row":
            return True  # it starts with the header's first name
        numbers = [cell for cell, kind in zip(line.cells, line.kinds, strict=True) if kind == "number"]
        has_corner = line.kinds != self._shape.kinds or "<>" in line.cells
        is_grid = has_corner and numbers == [str(count + 1) for count in range(len(numbers))]
        are_years = line.cells[0].isalpha() and has_years_for_names(line, self._shape)
        return self._is_apart(line.number) and (is_grid or are_years)

    def _start_above(self, row: SplitLine, above: list[SplitLine]) -> int | None:
        """Where the table of a row that could be this one's starts, if it is another."""
        layout = self._layout
        header = find_header(above, row, self._shape)
        if header.names and self._could_be_names(header.names):
            top = next(line for line in header.lines if line not in self._titles or line is header.names)
            return top.number if header.names.number > layout.first_line and self._heads(header.names, row) else None
        # With no names of its own it takes a blank line and a title, which gnuplot writes as a comment.
        titles = [title for title in self._titles if not self._could_be_a_row(title)]
        if not layout.has_plain_header and not any(map(layout.repeats_heading, above)):
            titles += [line for line in above if re.fullmatch(r"\s*#\s*\S+ \D+", line.text) and not line.value_count]
        is_titled = titles and self._first_blank < titles[-1].number
        return row.number if is_titled and not self._is_interruption(titles[-1], row) else None

    def _could_be_a_row(self, title: SplitLine) -> bool:
        """One that lacks its values, or labels a section. Site B can't be one among s1, s2 and s3."""
        shape, patterns = self._shape, self._shape.label_patterns(0)
        has_sections = any(len(line.filled) == 1 for line in (*self._layout.above[-1:], *self._layout.rows[:1]))
        is_unlike = shape.kinds[0] == "text" and len(patterns) == 1 and label_pattern(title.cells[0]) not in patterns
        return shape.has_width(title) and (has_sections or not is_unlike)

    def _could_be_names(self, line: SplitLine) -> bool:
        """Distinct words over the columns of values, and no label like those of the rows."""
        shape, (words, _) = self._shape, self._shape.words_and_values(line)
        if line.is_comment() or (words and not set(line.filled).isdisjoint(self._layout.names)):
            return True
        for at, (cell, kind) in enumerate(zip(line.cells, shape.kinds, strict=False)):
            if kind == "text" and label_pattern(cell) in shape.label_patterns(at):
                return False
        are_distinct = min(2, shape.width) <= len(line.filled) == len(set(line.filled))
        return are_distinct and shape.role(line) == "words" and any(re.search(r"\w", word) for word in words)

    def _heads(self, names: SplitLine, row: SplitLine) -> bool:
        """Whether words that could be names start another table."""
        folded, is_apart = [name.casefold() for name in names.filled], self._is_apart(names.number)
        if folded == self._own_names:
            return self._is_titled(names.number)  # without a title of its own, the same header continues the table
        shares_name, is_break = not set(folded).isdisjoint(self._own_names), not self._is_interruption(names, row)
        if names.is_comment() and self._layout.has_plain_header:  # it is likelier to be only a comment
            return is_apart and is_break and (shares_name or not self._shape.is_spaced)
        fewest_words = 2 if names.number > self._layout.first_line + 1 else 3  # under one row, nothing shows a break
        has_words = len(self._shape.words_and_values(names)[0]) >= fewest_words
        return shares_name or self._is_titled(names.number) or (is_break and (is_apart or has_words))

    def _is_interruption(self, words: SplitLine, row: SplitLine) -> bool:
        """Whether words that could head a table are a damaged row: they tell of a fault, or the numbers carry on."""
        shape, options, last = self._shape, self._layout.dialect.options, self._row_above
        if shape.role(row) != "row" or (options.table and not options.skip_bad_rows):
            return False  # with --table, the user has said that there are several
        if re.search(_FAULT, words.text):
            return True
        if last is None or not shape.has_width(last):
            return False
        earlier = [*(other for other in shape.rows if other.number < last.number), last, row]
        are_in_range = []
        for at in shape.number_columns:
            mark = shape.decimal_mark(at)
            *values, value = (read_value(other.cells[at], mark) for other in earlier)
            values = [each for each in values if not math.isnan(each)] or [math.nan]
            directions = {later > former for former, later in pairwise(values) if later != former}
            if len(directions) == 1 and len(values) > 2:  # an ordered column, such as a time, settles it
                return value == values[-1] or {value > values[-1]} == directions
            low, high = min(values), max(values)
            are_in_range.append(not (value < 2 * low - high or value > 2 * high - low))
        return all(are_in_range) and not self._is_apart(words.number + 1)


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
        self._suspect_indices = np.flatnonzero(suspects).tolist()

    def find_gaps(self) -> Gaps:
        """They are not kept here, as a cycle of references would hold the chunk's memory until a collection."""
        row_above = self._layout.dialect.split(self._chunk.line - 1, self._chunk.record_above)
        return Gaps(self, self._suspect_indices, self._layout, row_above)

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

    def cleaned(self, gaps: Gaps, every_row: bool) -> CleanChunk:
        """With `every_row`, one that has no values stays: bare separators, or an empty line in a single column."""
        records, shape, chunk = self._records, self._shape, self._chunk
        remarks = self._check_quotes()
        indices = records.lines.searchsorted([line for line, _ in chunk.summaries]).tolist()
        summaries = {index: summary_reason(label) for index, (_, label) in zip(indices, chunk.summaries, strict=True)}
        reasons = dict.fromkeys(np.flatnonzero(self._are_comments).tolist(), COMMENT) | dict.fromkeys(
            self._repeats, REPEAT
        )
        reasons |= gaps.reasons_to_skip(chunk.is_last, summaries) | summaries
        for index in [index for span in gaps.spans for index in span if index not in reasons]:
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
